"""Slopes and steps of transforms do not depend on the rows beside them, nor on single precision."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.random(300), "z": rng.normal(size=300), "w": np.tile([0.1, 0.05, 0.2], 100)}
    )
    return frame.assign(y=frame.x**2 + frame.w + rng.normal(0, 0.1, 300))


@pytest.mark.parametrize(
    "term", ["ns(x, 3)", "bs(x, 5)", "rcs(x, 4)", "poly(x, 2)", "poly(x, 2, raw=True)", "s(x)"]
)
@pytest.mark.parametrize("x", [0.1, 0.3, 0.7])
def test_a_slope_at_one_value(rows, term, x):
    fit = gs.ols(f"y ~ {term} + z", rows)
    below, above = fit.predict({"x": [x - 1e-5, x + 1e-5], "z": [0, 0]})
    slope = gs.marginal_effects(fit, "x", at={"x": x})["estimate"]
    assert_allclose(slope, (above - below) / 2e-5, rtol=1e-6)


@pytest.mark.parametrize("term", ["cut(w, [0, 0.1, 1])", "cut(w, [0, 0.1, 1], right=False)", "I(w > 0.1)"])
def test_single_precision_values_on_a_break(rows, term):
    double, single = (gs.ols(f"y ~ {term}", rows.astype({"w": kind})) for kind in ("float64", "float32"))
    assert_allclose(single.params, double.params)
    assert_allclose(gs.effects(single)["estimate"], gs.effects(double)["estimate"])


def test_bands_are_a_factor_in_a_shrunk_interaction(rows):
    banded = gs.ols("y ~ cut(x, [0, 0.5, 1]) + z + ti(cut(x, [0, 0.5, 1]), z)", rows)
    named = gs.ols("y ~ b + z + ti(b, z)", rows.assign(b=np.where(rows.x > 0.5, "upper", "lower")))
    assert_allclose(banded.predict(), named.predict(), atol=1e-8)


@pytest.mark.parametrize(("term", "remedy"), [("bs(x, degree=0)", "df or knots"), ("s(x, by=z)", "use ti")])
def test_a_term_that_cannot_be_built_names_its_remedy(rows, term, remedy):
    with pytest.raises(gs.InputError, match=remedy):
        gs.ols(f"y ~ {term}", rows)
