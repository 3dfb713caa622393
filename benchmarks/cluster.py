"""Logistic fits from Parquet, on a local cluster of two worker processes."""

import os
import tempfile
import threading
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster, wait
from scipy.special import expit
lazy from dask_glm import algorithms

import glmstats as gs

FORMULA, COLUMNS, PARTITION = "y ~ .", 20, 250_000


def write(folder, rng, rows):
    slopes = rng.normal(0, COLUMNS**-0.5, COLUMNS)
    for index in range(rows // PARTITION):
        x = rng.standard_normal((PARTITION, COLUMNS))
        frame = (
            pd.DataFrame(x).add_prefix("x").assign(y=1.0 * (rng.random(PARTITION) < expit(x @ slopes - 1)))
        )
        frame.to_parquet(folder / f"{index:04}.parquet", compression=None, use_dictionary=False)
    return sorted(folder.glob("*.parquet"))


@contextmanager
def memory_watch():
    """Samples the resident memory of this process and all its children."""
    readings, done, own = [], threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.05):
            readings.append(sum(each.memory_info().rss for each in (own, *own.children(recursive=True))))

    threading.Thread(target=watch).start()
    try:
        yield readings
    finally:
        done.set()


def timed(call, repeats=2):
    """The fastest call, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def from_parquet(files):
    """A partition for each file. Dask would otherwise join files, as it sees fit for each column."""
    return dd.from_map(pd.read_parquet, files)


def gap(first, second):
    return np.abs(np.asarray(first) - np.asarray(second)).max()


def beside_dask_glm(frame, exact, held):
    """As a peer, where it is installed. It needs Numba, which may not yet run on the latest NumPy.

    Each is given the form that it takes: a frame, or arrays. dask-glm gives no standard errors.
    """
    if find_spec("dask_glm") is None:
        return
    x, y = frame.drop(columns="y").assign(one=1.0), frame.y
    x, y = (held(each.to_dask_array(lengths=(PARTITION,) * frame.npartitions)) for each in (x, y))
    for name, options in ("newton", {"tol": 1e-6}), ("lbfgs", {"tol": 1e-3, "regularizer": None}):
        seconds, found = timed(lambda name=name, options=options: getattr(algorithms, name)(x, y, **options))
        largest = gap(np.roll(found, 1), exact.params)
        yield f"| The same, by dask-glm's `{name}` | {seconds:.1f} | | {largest:.0e} |"


def in_memory(collection):
    wait(collection := collection.persist())
    return collection


def table(rng, scale):
    yield "| Job | Seconds | Reads | Largest gap from the in-memory fit |\n|---|--:|--:|--:|"
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        files = write(Path(folder), rng, rows := int(5e7 * scale))
        with memory_watch() as readings:
            seconds, fit = timed(lambda: gs.logit(FORMULA, dd.read_parquet(files)), 1)
        peak = f"all processes peak at {max(readings) / 1e9:.2f} GB"
        yield f"| {rows:,} × {COLUMNS}, from Parquet; {peak} | {seconds:.1f} | {fit.reads} | |"
        files = files[: len(files) // 5]
        exact, frame = gs.logit(FORMULA, pd.concat(map(pd.read_parquet, files))), from_parquet(files)

        def line(name, frame, repeats=2):
            seconds, fit = timed(lambda: gs.logit(FORMULA, frame), repeats)
            largest = max(gap(fit.params, exact.params), gap(fit.bse / exact.bse, 1))
            return seconds, f"| {name} | {seconds:.1f} | {fit.reads} | {largest:.0e} |"

        seconds, text = line(f"{rows // 5:,} × {COLUMNS}, from Parquet", frame)
        yield text
        yield from beside_dask_glm(frame, exact, lambda array: array)
        yield line(f"{rows // 5:,} × {COLUMNS}, from the workers' memory", in_memory(frame))[1]
        yield from beside_dask_glm(frame, exact, in_memory)
        victim = psutil.Process(next(iter(client.run(os.getpid).values())))
        threading.Timer(seconds / 2, victim.kill).start()
        yield line("From Parquet, with a worker killed halfway", frame, 1)[1]
