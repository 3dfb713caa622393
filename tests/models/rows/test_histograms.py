"""A column's distribution, against NumPy on the repeated rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from glmstats.models.rows import histograms
from glmstats.models.rows.histograms import Distribution


@pytest.mark.parametrize("size", [1, 2, 1000, 1001])
@pytest.mark.parametrize("weighting", ["none", "even", "one row has most"])
@pytest.mark.parametrize("decimals", [0, 9])
def test_the_median_and_the_counts_are_of_all_rows(monkeypatch, size, weighting, decimals):
    monkeypatch.setattr(histograms, "_ROWS_FOR_DECILES", 100)
    rng = np.random.default_rng(size)
    values = np.append(rng.lognormal(size=size).round(decimals), np.nan)
    repeats = np.ones(size + 1, dtype=int) if weighting == "none" else rng.integers(1, 5, size + 1)
    if weighting == "one row has most":
        repeats[np.nanargmax(values)] = 10 * size
    distribution = Distribution.of(values, None if weighting == "none" else repeats.astype(float))
    known = values[:-1].repeat(repeats[:-1])
    assert_allclose(distribution.median, np.median(known), rtol=1e-14)
    at_most = [(known <= cut).sum() for cut in (*distribution.cuts, np.inf)]
    assert distribution.counts == (*np.diff(at_most, prepend=0), repeats[-1])
