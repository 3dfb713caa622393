"""Firth's method, profiles, comparisons, contrasts and marginal effects."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmstats as gs
from tests.data import MODELS

SEPARATED = pd.DataFrame({"x": [0, 1], "ill": [3, 8], "well": [9, 0]})


def test_firth_adds_a_half_to_each_cell():
    fit = gs.logit("cbind(ill, well) ~ x", SEPARATED, method="firth")
    assert_allclose(fit.params, [np.log(3.5 / 9.5), np.log(8.5 / 0.5 * 9.5 / 3.5)], rtol=1e-6)
    counts = gs.glm("y ~ g", {"g": list("aabb"), "y": [0, 0, 2, 5]}, family="poisson", method="firth")
    assert_allclose(counts.fittedvalues, [0.25, 0.25, 3.75, 3.75], rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "log"])
def test_firth_maximises_the_penalised_likelihood_and_profiles_it(table, link):
    data = table[:25].assign(y=lambda d: 1 * (d.x > 0))
    x, y = np.column_stack([np.ones(25), data.x]), data.y.to_numpy()

    def penalised(beta):
        eta = x @ beta
        if link == "log":
            loglik, weight = y * eta - np.exp(eta), np.exp(eta)
        else:
            curve = stats.logistic if link == "logit" else stats.norm
            loglik = curve.logcdf((2 * y - 1) * eta)
            weight = np.exp(2 * curve.logpdf(eta) - curve.logcdf(eta) - curve.logsf(eta))
        return -2 * loglik.sum() - np.linalg.slogdet(x.T * weight @ x)[1]

    def held_at(slope):
        start = min(
            np.linspace(-9, 9, 181), key=lambda intercept: penalised([intercept, slope])
        )  # it has several dips
        found = optimize.minimize_scalar(
            lambda intercept: penalised([intercept, slope]), (start - 0.1, start, start + 0.1)
        )
        return found.fun - best.fun

    fit = gs.glm("y ~ x", data, family="poisson" if link == "log" else "binomial", link=link, method="firth")
    best = optimize.minimize(penalised, [0, 1], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-13})
    assert_allclose(fit.params, best.x, rtol=1e-5)
    assert_allclose(
        [held_at(limit) for limit in gs.profile_intervals(fit).loc["x", ["low", "high"]]],
        stats.chi2.ppf(0.95, 1),
        rtol=1e-6,
    )
    assert_allclose(gs.anova(fit).loc["x", "statistic"], held_at(0), rtol=1e-6)


def test_profile_limits_are_one_sided_under_separation():
    fit = gs.logit("cbind(ill, well) ~ x", SEPARATED)
    low, high = gs.profile_intervals(fit).loc["x", ["low", "high"]]

    def deviance(intercept):
        risks = special.expit([intercept, intercept + low])
        return 2 * (stats.binom.logpmf(3, 12, 0.25) - stats.binom.logpmf([3, 8], [12, 8], risks).sum())

    assert high == np.inf
    assert_allclose(optimize.minimize_scalar(deviance, (-1, 0)).fun, stats.chi2.ppf(0.95, 1), rtol=1e-7)


def test_robust_fits_get_wald_term_tests_and_no_profiles(table):
    fit = gs.logit("y ~ x + g", table, cov_type="HC0")
    theirs = smf.logit("y ~ x + g", table).fit(disp=0, cov_type="HC0").wald_test_terms(scalar=True).table
    assert_allclose(gs.anova(fit)["statistic"], theirs.loc[["x", "g"], "statistic"].astype(float), rtol=1e-6)
    with pytest.raises(gs.InputError, match="Use its Wald limits"):
        gs.profile_intervals(fit)


def test_hc3_survives_a_level_with_one_row(table):
    table.loc[0, "g"] = "z"
    fit, rest = (gs.ols("level ~ x + g", rows, cov_type="HC3") for rows in (table, table[1:]))
    assert_allclose(fit.bse.drop("g[T.z]"), rest.bse)
    assert fit.bse["g[T.z]"] > fit.scale**0.5
    assert "1 such row" in fit.notes[0]
    assert gs.crosscheck(fit).agrees


def test_many_clusters_with_many_levels(table):
    table["pair"], table["town"] = table.index // 2, table.index % 25
    theirs = smf.ols("level ~ x + C(town)", table).fit(
        cov_type="cluster", cov_kwds={"groups": table.pair, "use_correction": False}
    )
    ours = gs.ols("level ~ x + C(town)", table, groups="pair", cov_type="CR1").bse
    assert_allclose(ours, theirs.bse[ours.index] * (150 / 149) ** 0.5)


def test_compare_finds_nesting_from_the_columns(table):
    formulas = ["y ~ x", "y ~ poly(x, 2) + g", "y ~ z"]
    found, theirs = (
        gs.compare(*(gs.logit(formula, table) for formula in formulas)),
        smf.logit("y ~ x + I(x**2) + g", table).fit(disp=0),
    )
    statistic = 2 * (theirs.llf - smf.logit("y ~ x", table).fit(disp=0).llf)
    want = [statistic, 4, stats.chi2.sf(statistic, 4), theirs.aic, theirs.bic]
    assert_allclose(found.loc[2, ["statistic", "df", "p_value", "aic", "bic"]].astype(float), want)
    assert np.isnan(found.loc[3, "p_value"])
    assert "not nested" in found.loc[3, "note"]


def test_theta_is_tested_on_its_edge(table):
    poisson, negative = (
        gs.glm("spread ~ x", table, family=family) for family in ("poisson", "negative_binomial")
    )
    assert_allclose(
        gs.compare(poisson, negative).loc[2, "p_value"],
        stats.chi2.sf(2 * (negative.llf - poisson.llf), 1) / 2,
    )


def test_compare_refuses_different_rows(table):
    table.loc[0, "z"] = table.loc[1, "size"] = np.nan
    table.loc[:1, "y"] = 1
    with_z = gs.logit("y ~ x + z", table)
    for other in (
        gs.logit("y ~ x", table),
        gs.logit("y ~ x + size", table),
        gs.logit("y ~ x + z", table, var_weights="n"),
    ):
        with pytest.raises(gs.InputError, match="rows"):
            gs.compare(with_z, other)


def test_contrasts(table):
    fit, theirs = gs.logit("y ~ x * h + z", table), smf.logit("y ~ x * h + z", table).fit(disp=0)
    weights = {"h[T.q]": 1, "h[T.r]": -1, "x:h[T.q]": 2, "x:h[T.r]": -2}
    want = theirs.t_test(np.array([weights.get(name, 0) for name in theirs.params.index]))
    for found in (gs.contrast(fit, {"h": "q", "x": 2}, {"h": "r"}), gs.contrast(fit, weights)):
        assert_allclose(
            found.iloc[0][["estimate", "std_error", "ratio"]],
            [want.effect[0], want.sd[0, 0], np.exp(want.effect[0])],
            rtol=1e-6,
        )
    settings = {"x": 1, "h": "q", "z": 0}, {"x": 0, "h": "p", "z": 0}
    risks = fit.predict(pd.DataFrame(settings))
    assert_allclose(gs.contrast(fit, *settings, scale="mean")["estimate"], risks[0] - risks[1])
    with pytest.raises(gs.InputError, match="Did you mean 'x'"):
        gs.contrast(fit, {"X": 1}, {"X": 0})


def delta_method(fit, function):
    """A function of the coefficients and its error, by numerical derivatives."""
    beta, steps = fit.params.to_numpy(), np.diag(1e-4 * fit.bse.to_numpy())
    gradient = np.array(
        [(function(beta + step) - function(beta - step)) / (2 * step.sum()) for step in steps]
    )
    return function(beta), np.sqrt(gradient @ fit.cov_params().to_numpy() @ gradient)


def averager(fit, data):
    """The average prediction for changed data, as a function of the coefficients."""
    from glmstats.design.frames import Frame

    def average(**changes):
        x = fit.terms.encoder.encode(Frame(data.assign(**changes)).read(fit.terms.inputs)).dense()
        return lambda beta: fit.family.link.mean(x @ beta).mean()

    return average


@pytest.mark.parametrize("model", ["logit", "probit", "poisson", "gamma", "gaussian"])
def test_marginal_effects_through_squares_splines_and_interactions(table, model):
    outcome, options = MODELS[model]
    fit = gs.glm(f"{outcome} ~ x * g + I(x**2) + ns(z, 3) + log(size):x + I(w / size) + n", table, **options)
    found, average = gs.marginal_effects(fit)[["estimate", "std_error"]], averager(fit, table)
    for name in ("x", "z", "size", "w", "n"):
        above, below = (average(**{name: table[name] + step}) for step in (1e-4, -1e-4))
        want = delta_method(fit, lambda beta, above=above, below=below: (above(beta) - below(beta)) / 2e-4)
        assert_allclose(found.loc[name], want, rtol=1e-5)
    assert_allclose(
        found.loc["g[c]"],
        delta_method(fit, lambda beta: average(g="c")(beta) - average(g="a")(beta)),
        rtol=1e-6,
    )


def test_a_step_has_no_slope(table):
    found = gs.marginal_effects(gs.logit("y ~ I(x > 0) + z", table))
    assert np.isnan(found.loc["x", "estimate"])
    assert "only in steps" in found.notes[0]


def test_adjusted_risks(table):
    fit = gs.logit("y ~ x * h + z", table)
    found, average = gs.adjusted_risks(fit, "h")[["estimate", "std_error"]], averager(fit, table)
    p, q = average(h="p"), average(h="q")
    assert_allclose(found.loc["risk[q]"], delta_method(fit, q), rtol=1e-6)
    assert_allclose(
        found.loc["risk difference[q vs p]"], delta_method(fit, lambda beta: q(beta) - p(beta)), rtol=1e-6
    )
    assert_allclose(
        found.loc["risk ratio[q vs p]"], delta_method(fit, lambda beta: q(beta) / p(beta)), rtol=1e-6
    )


@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
def test_term_tests_of_a_wide_model_are_those_of_separate_fits(family):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(400, 12)) + rng.normal(size=(400, 1))).add_prefix("x")
    rows["y"] = 1 * (rng.logistic(size=400) < 3 * rows.x0 + rows.x1 / 3)
    fit = gs.glm("y ~ .", rows, family=family)
    rises = [
        gs.glm(f"y ~ . - {name}", rows, family=family).deviance - fit.deviance for name in rows.columns[:-1]
    ]
    assert_allclose(gs.anova(fit)["statistic"], np.array(rises) / fit.scale, rtol=1e-7, atol=1e-8)


def test_the_effect_of_a_zero_one_number_is_that_of_a_factor(table):
    table["treated"] = (table.x > 0.5) * 1
    as_number, as_factor = (
        gs.marginal_effects(gs.logit(f"y ~ {term} * g", table), "treated", by="g")
        for term in ("treated", "C(treated)")
    )
    assert_allclose(as_number, as_factor, rtol=1e-8)
