"""Whether two samples hold the same rows: place by place, or in any order."""

import numpy as np

from glmstats.core.arrays import Matrix, Vector, count, floats, total
from glmstats.models.rows.sample import Sample

#: The fields that two samples must share, with the value that None stands for in each.
_FIELDS = {"y": np.nan, "weights": 1.0, "offset": 0.0, "sets": -1}
#: Values that were read twice agree to this share, and those that were summed in another order to the second.
_AS_READ = 1e-12
_AS_SUMMED = 1e-8
#: Rows with the same predictors can differ by rounding. Keys closer than this are tied.
_TIED = 1e-11


def differences(first: Sample, second: Sample) -> set[str]:
    """Which of "index", "y", "weights", "offset" and "sets" differ, place by place."""
    if first is second:
        return set()
    if len(first.y) != len(second.y):
        return {"index", *_FIELDS}
    differing = set() if first.index.equals(second.index) else {"index"}
    for name, default in _FIELDS.items():
        ours, theirs = (
            default if (values := getattr(sample, name)) is None else values for sample in (first, second)
        )
        if not np.allclose(ours, theirs, _AS_READ, 0):
            differing.add(name)
    return differing


def are_same_rows(first: Sample, first_keys: Vector, second: Sample, second_keys: Vector) -> bool:
    """Whether two samples have the same outcomes and weights at each key, in any order or grouping.

    A key is a number that stands for a row's predictors, such as its prediction.
    """
    totals = [[count(each.y, each.weights), total(each.y, each.weights)] for each in (first, second)]
    if not np.allclose(totals[0], totals[1], _AS_SUMMED, 0):
        return False
    ours = _totals_by_key(first, first_keys)
    theirs = _totals_by_key(second, second_keys)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, _AS_SUMMED, _AS_SUMMED)


def _totals_by_key(sample: Sample, keys: Vector) -> Matrix:
    """The distinct keys in rising order, the weighted outcome at each, and the weight."""
    keys = np.nan_to_num(keys)
    order = np.argsort(keys)
    starts = np.flatnonzero(np.append(True, np.diff(keys[order]) > _TIED))
    weights = sample.or_ones(sample.weights)
    sums = [np.add.reduceat(values[order], starts) for values in (sample.y * weights, weights)]
    return floats([keys[order[starts]], *sums])
