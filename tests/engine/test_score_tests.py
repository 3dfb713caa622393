"""Score tests of added columns, against least squares."""

import numpy as np
from numpy.testing import assert_allclose

from glmstats.design.matrix import Design
from glmstats.engine.score_tests import added_columns, whitener


def test_the_statistic_is_the_fall_in_the_sum_of_squares_and_counts_only_new_directions():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 200, 3))
    y = rng.normal(size=200)
    weights = rng.uniform(1, 3, 200)
    z = np.column_stack([1e6 * z, x[:, 0] - z[:, 1], np.zeros(200)])

    def residuals(columns):
        roots = np.sqrt(weights)
        return y - columns @ np.linalg.lstsq(columns * roots[:, None], y * roots)[0]

    added = added_columns(
        Design.of(x),
        lambda rows: z[rows].T,
        [slice(None)],
        scores=weights * residuals(x),
        weights=weights,
        solve=np.linalg.inv((x.T * weights) @ x).dot,
    )
    statistics = added.scores @ whitener(added.variances[0], added.squares)
    assert len(statistics) == 3
    assert_allclose(
        statistics @ statistics, weights @ (residuals(x) ** 2 - residuals(np.hstack([x, z])) ** 2)
    )
