"""Settings for the tests and for the examples in docstrings."""

import os
from collections import Counter

import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("agg")
# The test processes inherit these. Idle threads that spin would take the cores from the other processes.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


#: Without --thorough, each test in these places runs only every so many of its cases. In the crossing, that
#: gives each kind of fit one row option, and each option several kinds.
_SAMPLED = {"tests/crossing/": 10, "tests/test_studies.py": 4}


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="Run every case of the slow tests.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("thorough") or config.getoption("keyword"):
        return
    cases = Counter()
    kept = []
    for item in items:
        test = item.nodeid.partition("[")[0]
        step = next((step for place, step in _SAMPLED.items() if test.startswith(place)), 1)
        if cases[test] % step == 0:
            kept.append(item)
        cases[test] += 1
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")
