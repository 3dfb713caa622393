"""Averages along one predictor equal those from a pass for each value."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.inference.averages import Averages, means_along


@pytest.mark.parametrize(
    "pure",
    [{}, {"g": {3: 0, 7: 1, 9: 0}}, {"g": {0: 1, 5: 0}}, {"g": {3: 0, 7: 1}, "h": {2: 1}}, {"h": {2: 0}}],
    ids=["none", "levels", "the reference", "two factors", "another factor"],
)
@pytest.mark.parametrize("name", ["g", "x"])
def test_separated_levels_change_no_average(pure, name):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"g": np.arange(3000) % 60, "h": rng.integers(0, 4, 3000), "x": rng.normal(size=3000)}
    )
    rows["y"] = 1 * (rng.logistic(size=3000) < rows.x)
    for factor, levels in pure.items():
        rows["y"] = rows[factor].map(levels).fillna(rows.y)
    fit = gs.logit("y ~ x + C(g) + C(h)", rows)
    values = list(range(60)) if name == "g" else np.linspace(-2, 2, 60).tolist()
    for value, (mean,) in zip(values, means_along(Averages(fit), name, values), strict=True):
        assert_allclose(mean.value, fit.predict(rows.assign(**{name: value})).to_numpy().mean(), atol=1e-12)
        assert_allclose(mean.gradient, Averages(fit).means({name: value})[0].gradient, atol=1e-10)
