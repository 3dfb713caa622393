"""A survey's averages allow for sampling the predictors."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from tests.models.variance.test_surveys import DESIGN, PEOPLE

R_AVERAGES = json.loads((Path(__file__).parents[2] / "reference" / "r_averages.json").read_text())
OPTIONS = {
    "units": {"survey": DESIGN},
    "domain": {"survey": DESIGN, "subset": "older"},
    "rows": {"survey": gs.Survey("w", strata="stratum")},
}


@pytest.mark.parametrize("case", OPTIONS)
def test_risks_and_their_differences_are_those_of_svypredmeans(case):
    fit = gs.logit("y ~ x + g", PEOPLE, **OPTIONS[case])
    risks = gs.adjusted_risks(fit, "g")
    effects = gs.marginal_effects(fit)
    for column, expected in R_AVERAGES[case].items():
        assert_allclose(risks[column].iloc[:4], expected, rtol=1e-6)
        assert_allclose(effects.loc["g[b]", column], expected[3], rtol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x * g + I(x**2)"])
def test_a_slope_adds_the_variance_of_the_mean_of_the_rows_slopes(formula):
    rows = PEOPLE
    fit = gs.logit(formula, rows, survey=DESIGN)
    step = 1e-5
    slopes = (fit.predict(rows.assign(x=rows.x + step)) - fit.predict(rows.assign(x=rows.x - step))) / (
        2 * step
    )
    of_rows = gs.ols("slope ~ 1", rows.assign(slope=slopes), survey=DESIGN)
    fixed = gs.marginal_effects(_with_rows_fixed(fit), "x")
    found = gs.marginal_effects(fit, "x")
    assert_allclose(found["estimate"], of_rows.params, rtol=1e-6)
    assert_allclose(found["std_error"] ** 2 - fixed["std_error"] ** 2, of_rows.bse**2, rtol=1e-4)


def _with_rows_fixed(fit):
    return replace(fit, sample=replace(fit.sample, strata=None))


def test_many_values_have_the_limits_of_each_alone():
    fit = gs.logit("y ~ x + g", PEOPLE, survey=DESIGN)
    values = np.linspace(-2, 2, 40).tolist()
    together = gs.adjusted_risks(fit, "x", values)
    alone = gs.adjusted_risks(fit, "x", values[7])
    assert_allclose(together[["low", "high"]].iloc[7], alone[["low", "high"]].iloc[0], rtol=1e-8)
