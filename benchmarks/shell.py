"""Whole processes that start from a CSV file."""

import tempfile
from pathlib import Path

from benchmarks import data
from benchmarks.timing import HEADER, process_time, row

PEER = """import sys, pandas, statsmodels.formula.api as smf
print(smf.logit(sys.argv[2], pandas.read_csv(sys.argv[1])).fit().summary())"""


def commands(frame, folder):
    frame.to_csv(path := folder / "data.csv", index=False)
    formula, model, size = data.formula_of(frame), folder / "model.json", f"{len(frame):,} rows"
    ours = process_time("-m", "glmstats", "fit", path, formula, "--save", model)
    peer = {"pandas and statsmodels": process_time("-c", PEER, path, formula)}
    yield row(f"`fit`, {size}", ours, peer)
    ours = process_time("-m", "glmstats", "report", path, formula, "-o", folder / "report.html")
    yield row(f"`report`, {size}", ours, peer)
    for command in (
        ["predict", model, path, "-o", folder / "scored.csv"],
        ["audit", path, "--model", model],
    ):
        yield row(f"`{command[0]}`, {size}", process_time("-m", "glmstats", *command))


def table(rng, scale):
    yield HEADER
    yield row("`--help`", process_time("-m", "glmstats", "--help"))
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(data.binary(rng, 500, 4, (3, 5)), Path(folder))
        yield from commands(data.binary(rng, int(1e6 * scale), 6, (4, 20)), Path(folder))
