"""Cautions that a fit must give where they are due, and only there."""

import numpy as np
import pandas as pd
import pytest

import glmstats as gs


def codes(fit):
    return [note.code for note in fit.findings]


def fanned(seed, power, noise="normal"):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 0.6, 300)
    errors = rng.normal(size=300) if noise == "normal" else rng.standard_t(3, 300)
    return pd.DataFrame({"x": x, "z": rng.normal(size=300), "y": x + x**power * errors})


def test_unequal_variances_are_told_with_the_size_of_the_harm():
    rows = fanned(0, 1)
    fit, robust = (gs.ols("y ~ z + x", rows, cov_type=each) for each in (None, "HC0"))
    (note,) = fit.findings
    assert note.values["factor"] == pytest.approx(robust.bse["x"] / fit.bse["x"], rel=0.01)
    assert codes(robust) == []
    assert codes(gs.ols("y ~ z + x", rows, var_weights=rows.x**-2)) == []


def test_a_small_group_with_a_large_variance_is_told():
    rng = np.random.default_rng(0)
    is_rare = np.arange(400) < 50
    rows = {"arm": np.where(is_rare, "b", "a"), "y": rng.normal(size=400) * (1 + 2 * is_rare)}
    assert codes(gs.ols("y ~ arm", rows)) == ["unequal_variances"]


@pytest.mark.parametrize("noise", ["normal", "heavy"])
def test_equal_variances_are_seldom_doubted(noise):
    assert sum(bool(gs.ols("y ~ x + z", fanned(seed, 0, noise)).notes) for seed in range(200)) <= 2


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_curve_that_separates_is_told(family):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 300)
    y = np.where(abs(x) < 1, 1 if family == "binomial" else rng.poisson(20, 300), 0)
    assert "separating_curve" in codes(gs.glm("y ~ s(x)", {"x": x, "y": y}, family=family))
    noisy = 1 * (rng.logistic(size=300) < 4 * np.cos(x))
    assert codes(gs.glm("y ~ s(x)", {"x": x, "y": noisy}, family=family)) == []


def test_curves_by_level_beside_a_common_one_are_tested_for_how_they_differ():
    def p_values(seed, difference, levels="abc"):
        rng = np.random.default_rng(seed)
        x, place = rng.uniform(0, 6, 240), rng.integers(0, 3, 240)
        y = np.sin(x) + difference * x * (place == 1) + rng.normal(size=240)
        rows = {"x": x, "g": np.array(list(levels))[place], "y": y}
        return gs.anova(gs.ols("y ~ g + s(x, k=6) + s(x, k=6, by=g)", rows))["p_value"].iloc[1:]

    assert (p_values(0, 0.5) < 0.001).all()
    assert p_values(0, 0.1).tolist() == pytest.approx(p_values(0, 0.1, "cba").tolist(), rel=0.01)
    assert sum(p_values(seed, 0).iloc[1] < 0.05 for seed in range(40)) <= 5
