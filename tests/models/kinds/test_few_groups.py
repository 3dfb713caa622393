"""Limits of mixed models whose groups are few, alike, or known exactly."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from glmstats.models.tabulation import groups_table
from tests.crossing.cases import reloaded
from tests.data import grouped


def trial(seed, groups=8, size=30, sd=0.6):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), size)
    rows = pd.DataFrame({"g": g, "arm": g % 2, "x": np.tile(np.linspace(-1, 1, size), groups)})
    rows["u"] = rng.normal(0, sd, groups)[g]
    mean = np.exp(1 + rows.u)
    return rows.assign(
        ward=rows.index % 3,
        y=(rng.logistic(size=len(g)) < rows.u) * 1,
        count=rng.poisson(mean),
        cost=rng.gamma(4, mean / 4),
        level=rows.u + rng.normal(size=len(g)) / 100,
    )


def sd_limits(fit):
    return groups_table(fit.random_intercepts, fit.family, 0.95)[["low", "high"]].iloc[0]


@pytest.mark.parametrize("sd", [0, 0.6])
@pytest.mark.parametrize("groups", ["(1 | g)", "(1 | g / ward)"])
@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("y", {"family": "binomial"}),
        ("count", {"family": "poisson"}),
        ("cost", {"family": "gamma", "link": "log"}),
    ],
)
def test_an_arm_of_eight_equal_groups_has_six_degrees_of_freedom(outcome, options, groups, sd):
    fit = gs.glm(f"{outcome} ~ arm + x + {groups}", trial(1, sd=sd), **options)
    df = fit.coefficients()["df"]
    assert df["arm"] == pytest.approx(6, abs=0.3)
    assert df["x"] > 200
    assert gs.anova(fit).loc["arm", "p_value"] == pytest.approx(fit.pvalues["arm"])
    assert gs.anova(fit).loc["x", "p_value"] == pytest.approx(fit.pvalues["x"])
    assert gs.marginal_effects(fit).loc["arm", "df"] == pytest.approx(6, abs=0.5)
    assert gs.wald_test(reloaded(fit), "arm", "x") == gs.wald_test(fit, "arm", "x")


def test_many_groups_keep_z_tests():
    assert "df" not in gs.logit("y ~ x + (1 | g)", grouped(0, 80, 5)).coefficients()


def test_groups_known_exactly_get_the_limits_of_a_normal_sample():
    """The doubt is then all about the intercept, as a mean of twelve values; and about their deviation."""
    rows = trial(2, groups=12)
    fit = gs.ols("level ~ 1 + (1 | g)", rows)
    means = rows.groupby("g")["level"].mean()
    effects = gs.random_effects(fit)
    margin = stats.t.ppf(0.975, 11) * means.std() / 12**0.5
    assert_allclose(effects["high"] - effects["estimate"], margin, rtol=0.01)
    ratios = (means.std() / sd_limits(fit)) ** 2
    assert_allclose(11 * (ratios - 1 - np.log(ratios)), stats.chi2.ppf(0.95, 1), rtol=0.01)


@pytest.mark.parametrize(("outcome", "family"), [("y", "binomial"), ("level", "gaussian")])
def test_a_deviation_of_zero_leaves_limits_their_width(outcome, family):
    alike = pd.concat([grouped(1, 1, 40).assign(g=g) for g in range(20)], ignore_index=True)
    fit = gs.glm(f"{outcome} ~ x + (1 | g)", alike, family=family)
    effects = gs.random_effects(fit)
    low, high = sd_limits(fit)
    assert fit.group_sd["g"] == low == 0
    assert 0.02 < high < 0.3
    assert (effects["low"] < -0.01).all()
    assert (effects["high"] > 0.01).all()
    assert str(gs.random_effects(reloaded(fit))) == str(effects)


def test_limits_hold_groups_that_differ_little():
    held = []
    for seed in range(40):
        rows = trial(seed, groups=30, size=12, sd=0.3)
        effects = gs.random_effects(gs.logit("y ~ 1 + (1 | g)", rows))
        truth = rows.groupby("g").u.first().to_numpy()
        held.append(((effects["low"] <= truth) & (truth <= effects["high"])).mean())
    assert 0.9 < np.mean(held) < 0.99


@pytest.mark.parametrize("size", [1e4, 1e7, 1e11])
def test_errors_hold_with_huge_counts(size):
    rows = trial(3, groups=20)
    rows["count"] = np.random.default_rng(3).poisson(size * np.exp(rows.u + rows.x / 2))
    fit = gs.glm("count ~ x + (1 | g)", rows, family="poisson")
    sd = rows.u.std(ddof=0)
    assert_allclose([fit.group_sd["g"], fit.bse["Intercept"]], [sd, sd / 20**0.5], rtol=5e-3)
    assert fit.bse["x"] == pytest.approx(
        gs.glm("count ~ x + C(g)", rows, family="poisson").bse["x"], rel=1e-3
    )


def test_a_tiny_dispersion_is_like_huge_counts():
    rows = trial(3, groups=20)
    rows["cost"] = np.random.default_rng(3).gamma(1e8, np.exp(rows.u) / 1e8)
    fit = gs.glm("cost ~ x + (1 | g)", rows, family="gamma", link="log")
    assert fit.bse["Intercept"] == pytest.approx(rows.u.std(ddof=0) / 20**0.5, rel=5e-3)


def test_counts_beyond_double_precision_are_refused():
    rows = trial(3, groups=20)
    rows["count"] = np.random.default_rng(3).poisson(1e13 * np.exp(rows.u + rows.ward / 2))
    with pytest.raises(gs.ConvergenceError, match="rounding would spoil"):
        gs.glm("count ~ x + (1 | g) + (1 | ward)", rows, family="poisson")
    assert gs.glm("count ~ x + C(g) + C(ward)", rows, family="poisson").status == "converged"
