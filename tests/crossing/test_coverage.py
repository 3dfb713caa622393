"""A small part of the coverage study. It can show only a gross fault, such as limits that hold 65%."""

import pytest
from scipy import stats

from reports.coverage import KINDS, coverage

DRAWS = 20


@pytest.mark.parametrize("kind", KINDS)
def test_95_percent_limits_hold_the_truth(kind):
    shares = coverage(kind, DRAWS)
    assert {"Coefficient", "Effect"} <= set(shares.index)
    # Right limits fall below this in one of the study's 200 cells for one seed in ten.
    assert shares.min() >= stats.binom.ppf(0.0005, DRAWS, 0.95) / DRAWS, shares
    assert shares.mean() > 0.85, shares
