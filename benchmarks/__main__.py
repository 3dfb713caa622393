"""Times every public feature, and prints tables, of which docs/performance.md has the main rows.

    pip install ".[bench]"
    python -m benchmarks [--seed N] [--scale F] [TABLE ...]

It needs Rscript with glmnet, rms, mgcv, lme4 and glmmTMB, 8 GB of memory and 9 GB of disk.
"""

import argparse
import subprocess
import sys
import warnings
from importlib import import_module

import numpy as np

TABLES = ("fits", "paths", "shrunk", "refined", "features", "steps", "shell", "growth", "cluster", "verdicts")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=TABLES, metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="Multiplies the large sizes.")
    given = parser.parse_args()
    if len(given.tables) > 1:  # a process for each, so that none inherits another's memory or threads
        for name in given.tables:
            options = [f"--seed={given.seed}", f"--scale={given.scale}"]
            subprocess.run([sys.executable, "-m", "benchmarks", name, *options], check=True)
    else:
        warnings.simplefilter("ignore")
        module = import_module(f"benchmarks.{given.tables[0]}")
        print(f"\n{module.__doc__}\n")
        for line in module.table(np.random.default_rng(given.seed), given.scale):
            print(line, flush=True)
