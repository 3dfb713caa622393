"""Goodness of fit, overdispersion, quantile residuals and the cross-check."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from tests.data import BIRTHS, MODELS, simulated


def test_measures_of_a_binary_fit(births):
    fit, y = gs.logit(BIRTHS, births), births.low.to_numpy()
    quality, p = gs.goodness_of_fit(fit), fit.fittedvalues.to_numpy()
    theirs = sm.Logit(y, fit.sample.design.dense()).fit(disp=0)
    cox_snell = 1 - np.exp(-theirs.llr / len(y))
    want = {
        "auc": stats.mannwhitneyu(p[y == 1], p[y == 0]).statistic / (y.sum() * (1 - y).sum()),
        "brier": np.mean((y - p) ** 2),
        "log_loss": -theirs.llf / len(y),
        "tjur": p[y == 1].mean() - p[y == 0].mean(),
        "mcfadden": theirs.prsquared,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / (1 - np.exp(2 * theirs.llnull / len(y))),
        "bic": theirs.bic,
    }
    assert_allclose([getattr(quality, name) for name in want], list(want.values()), rtol=1e-7)
    assert_allclose(quality.likelihood_ratio.p_value, theirs.llr_pvalue, rtol=1e-6)
    assert np.isnan([quality.deviance_test.p_value, quality.pearson_test.p_value]).all()


def test_calibration_and_link_tests(table):
    fit, y = gs.logit("y ~ x + z", table), table.y.to_numpy()
    quality, p, x = gs.goodness_of_fit(fit), fit.fittedvalues.to_numpy(), fit.sample.design.dense()
    groups = pd.DataFrame({"y": y, "p": p}).groupby(pd.qcut(p, 10), observed=True)
    size, sums = groups.size(), groups.sum()
    statistic = ((sums.y - sums.p) ** 2 / (sums.p * (1 - sums.p / size))).sum()
    assert_allclose([quality.hosmer_lemeshow.statistic, quality.hosmer_lemeshow.df], [statistic, 8])
    spread = sm.WLS(1 - 2 * p, x, p * (1 - p)).fit().ssr
    assert_allclose(
        quality.le_cessie.statistic, (((y - p) ** 2).sum() - p @ (1 - p)) / spread**0.5, rtol=1e-6
    )
    theirs, eta = sm.GLM(y, x, sm.families.Binomial()).fit(tol=1e-13), x @ fit.params.to_numpy()
    for test, added in (
        (quality.link_test, [eta**2]),
        (quality.stukel, [eta**2 * (eta > 0), eta**2 * (eta < 0)]),
    ):
        assert_allclose(test.statistic, theirs.score_test(exog_extra=np.transpose(added))[0], rtol=1e-5)


def test_grouped_data_get_a_deviance_test(table):
    groups = table.groupby(["g", "h"], as_index=False).y.agg(["sum", "size"])
    fit = gs.logit("cbind(sum, size - sum) ~ g", groups)
    assert_allclose(gs.goodness_of_fit(fit).deviance_test.p_value, stats.chi2.sf(fit.deviance, 8))


def test_large_samples_get_jarque_bera():
    fit = gs.ols("level ~ x + z + g", simulated(0, 6000))
    assert_allclose(gs.goodness_of_fit(fit).normality.p_value, stats.jarque_bera(gs.residuals(fit)).pvalue)


def test_overdispersion_is_stated_with_corrected_errors_wherever_errors_are_shown(table):
    fit, quasi = (gs.glm("spread ~ x + h", table, family=family) for family in ("poisson", "quasipoisson"))
    results = (
        gs.Fit.coefficients,
        gs.effects,
        gs.marginal_effects,
        gs.profile_intervals,
        lambda f: gs.contrast(f, {"x": 2}),
    )
    for result in results:
        assert_allclose(result(fit)["corrected_low"], result(quasi)["low"], rtol=1e-6)
        assert "Overdispersion" in str(result(fit))
    assert_allclose(gs.anova(fit)["corrected_p_value"], gs.anova(quasi)["p_value"])
    assert_allclose(
        fit.predict(interval="confidence")["corrected_high"], quasi.predict(interval="confidence")["high"]
    )
    assert "corrected std error" in str(fit)
    assert "correcting for overdispersion" in gs.interpret(fit)[1]


@pytest.mark.parametrize(("family", "mean"), [("poisson", 0.1), ("poisson", 20), ("binomial", 0.1)])
def test_the_overdispersion_test_holds_its_level_even_for_small_counts(family, mean):
    rng, alarms = np.random.default_rng(0), []
    for _ in range(600):
        x = rng.normal(size=300)
        mu = mean * np.exp(0.4 * x)
        y = rng.poisson(mu) if family == "poisson" else np.c_[(k := rng.binomial(4, mu / (1 + mu))), 4 - k]
        alarms.append(gs.glm_arrays(x, y, family=family).overdispersion.p_value < 0.05)
    assert 0.025 < np.mean(alarms) < 0.075


@pytest.mark.parametrize("model", ["logit", "poisson", "negative_binomial", "gaussian", "gamma", "tweedie"])
def test_quantile_residuals_are_normal_under_the_right_model(model):
    data, rng, (outcome, options) = simulated(3, 4000), np.random.default_rng(0), MODELS[model]
    root = np.exp(
        0.2 * data.x
    )  # a Tweedie variable of power 1.5 has claims and sizes that both grow as the root
    data["loss"] = rng.gamma(rng.poisson(root).astype(float), root)
    residuals = gs.residuals(gs.glm(f"{outcome} ~ x + z + g", data, **options), "quantile", seed=1)
    assert stats.kstest(residuals, "norm").pvalue > 0.01


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("weights", [{}, {"freq_weights": "n", "var_weights": "m", "offset": 0.01}])
def test_statsmodels_agrees_on_every_kind_of_term(table, model, weights):
    outcome, options = MODELS[model]
    table["m"] = np.ceil(2 * table.w) if options["family"] == "binomial" else table.w
    terms = (
        "bs(x, df=4) + poly(z, 2):h + C(g, ref='c') + ns(size, 2) + scale(w) + I((n > 1) * log(w)) + I(2 * w)"
    )
    check = gs.crosscheck(gs.glm(f"{outcome} ~ {terms}", table, **options, **weights))
    assert check.agrees is True, check
    assert {"coefficients", "standard errors", "deviance", "fitted values"} <= set(check.quantities.index)


def corrupted(fit):
    return replace(fit, coefs=replace(fit.coefs, beta=fit.coefs.beta * 1.001))


def test_a_corrupted_fit_is_caught(births):
    fit = gs.logit(BIRTHS, births)
    check = gs.crosscheck(corrupted(fit))
    assert (check.agrees, check.higher_likelihood) == (False, "statsmodels")
    assert "differ in: coefficients" in check.verdict
    wider = replace(fit.coefs.covariance, matrix=fit.coefs.covariance.matrix * 1.001)
    check = gs.crosscheck(replace(fit, coefs=replace(fit.coefs, covariance=wider)))
    assert (check.agrees, check.quantities.query("not agrees").index.tolist()) == (False, ["standard errors"])


def test_a_fault_in_the_design_is_caught(births, monkeypatch):
    from glmstats.design.formula.functions import FUNCTIONS

    monkeypatch.setitem(FUNCTIONS, "log", FUNCTIONS["sqrt"])
    assert gs.crosscheck(gs.logit("low ~ log(lwt)", births)).agrees is False


def test_where_statsmodels_clips_glmstats_has_the_higher_likelihood():
    x, trials = np.r_[np.linspace(-2, 2, 9), 12], np.r_[np.full(9, 2000.0), 1]
    fit = gs.glm_arrays(
        x, np.r_[stats.norm.cdf(x[:9]), 0], family="binomial", link="probit", var_weights=trials
    )
    assert (gs.crosscheck(fit).agrees, gs.crosscheck(fit).higher_likelihood) == (False, "glmstats")


def test_it_says_when_statsmodels_has_no_answer(table):
    fits = {
        "no such model": gs.logit("y ~ x", table, method="firth"),
        "separation": gs.logit("y ~ x + g", table.assign(y=table.y.where(table.g != "c", 0))),
        "did not converge": gs.glm(
            "cost ~ x", table.assign(cost=table.cost * 1e-18), family="gamma", link="log"
        ),
    }
    for reason, fit in fits.items():
        assert gs.crosscheck(fit).agrees is None
        assert reason in gs.crosscheck(fit).verdict


def test_large_data_are_checked_on_a_stated_sample():
    data = simulated(0, 60_000).assign(town=lambda d: d.index % 300)
    for fit in (gs.logit("y ~ ns(x, 3) + g", data), gs.glm("count ~ x + C(town)", data, family="poisson")):
        check = gs.crosscheck(fit)
        assert check.agrees is True
        assert f"sample of {check.rows:,} rows" in check.verdict
        assert check.rows < 60_000
        assert gs.crosscheck(corrupted(fit)).agrees is False


def test_statsmodels_agrees_when_every_coefficient_is_zero():
    assert gs.crosscheck(gs.logit("y ~ x", {"y": [0, 1] * 20, "x": [0, 0, 1, 1] * 10})).agrees


@pytest.mark.parametrize("sampling", [gs.Undersample(), gs.Oversample(), gs.CaseControl(0.1)], ids=repr)
def test_statsmodels_agrees_on_resampled_trials_with_a_learned_term(table, sampling):
    assert gs.crosscheck(gs.logit("cbind(y, 1 + n) ~ scale(x) + poly(z, 2)", table, sampling=sampling)).agrees


@pytest.mark.parametrize("kind", [gs.multinomial, gs.ordinal, gs.multiclass])
def test_many_classes_are_checked_on_a_sample(table, kind):
    check = gs.crosscheck(kind("n ~ x + h", table), max_rows=100)
    assert check.agrees
    assert check.rows < len(table)


@pytest.mark.parametrize("term", ["scale(x)", "center(x) * z", "poly(x, 2)"])
def test_one_vs_one_fits_agree_on_a_term_that_was_learned_from_all_rows(table, term):
    assert gs.crosscheck(gs.multiclass(f"h ~ {term}", table)).agrees


def test_stukel_s_test_holds_where_the_predictor_hardly_varies():
    generator = np.random.default_rng(1)
    rows = {"x": generator.normal(size=100_000), "y": generator.random(100_000) < 0.05}
    line = gs.logit("y ~ x", rows)
    gain = line.deviance - gs.logit("y ~ x + I(x**2)", rows).deviance
    assert gs.goodness_of_fit(line).stukel.statistic == pytest.approx(gain, rel=0.05)
