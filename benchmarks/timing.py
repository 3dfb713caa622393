"""Clocks, memory gauges and the rows of the tables."""

import multiprocessing
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

HEADER = "| Workload | glmstats, ms | Fastest peer | Peer, ms | Ratio |\n|---|--:|---|--:|--:|"
#: A slow peer is stopped after this many seconds.
PATIENCE = 60


def best_time(call, seconds=2.0):
    """The fastest of a few seconds of calls, and the last result. A slow call is made only once."""
    times = []
    while (len(times) < 2 and sum(times) < 5) or (sum(times) < seconds and len(times) < 300):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def patiently(call, *arguments):
    """As ``best_time``, in a process of its own. Past the patience, the result is None."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(_timed, (call, arguments)).get(PATIENCE)
        except multiprocessing.TimeoutError:
            return PATIENCE, None


def _timed(call, arguments):
    warnings.simplefilter("ignore")  # a new process does not inherit the filter
    return best_time(lambda: call(*arguments))


def extra_memory(call):
    """The most bytes that a call holds at once."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def process_time(*arguments):
    return best_time(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True))[0]


def in_r(script, frame):
    """The numbers that a script prints. It finds the frame in ``data``."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(data := Path(folder) / "data.csv", index=False)
        (path := Path(folder) / "script.R").write_text(f"data <- read.csv(commandArgs(TRUE))\n{script}")
        printed = subprocess.check_output(["Rscript", path, data], stderr=subprocess.DEVNULL)
    return [float(each) for each in printed.split()]


def milliseconds(seconds):
    return f"{1e3 * seconds:,.{0 if seconds > 0.02 else 2}f}"


def row(name, ours, peers=None):
    """``peers`` gives each one's seconds by name."""
    if not peers:
        return f"| {name} | {milliseconds(ours)} | | | |"
    peer, theirs = min(peers.items(), key=lambda item: item[1])
    return f"| {name} | {milliseconds(ours)} | {peer} | {milliseconds(theirs)} | {theirs / ours:.1f} |"


def race(name, ours, **peers):
    return row(name, best_time(ours)[0], {peer: best_time(call)[0] for peer, call in peers.items()})
