"""Fits to rows that are drawn by their outcome."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from tests.data import drawn, linear

DEFAULT = "default ~ balance + income + student"


@pytest.mark.parametrize("kind", [gs.Undersample, gs.Oversample])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_predictions_return_to_the_real_base_rate(default, kind, link, tmp_path):
    fit = gs.logit(DEFAULT, default, link=link, sampling=kind())
    assert fit.fittedvalues.mean() == pytest.approx(0.0333, rel=0.15)
    assert gs.logit(
        DEFAULT, default, link=link, sampling=kind(correct=False)
    ).fittedvalues.mean() == pytest.approx(0.2, abs=0.035)
    fit.save(tmp_path / "model.json")
    assert_allclose(gs.load(tmp_path / "model.json").predict(default), fit.fittedvalues)
    assert gs.thresholds(fit, cutoffs=0).iloc[0, :2].tolist() == [333, 9667]
    assert gs.crosscheck(fit).agrees


@pytest.mark.parametrize(
    "options",
    [
        {"sampling": gs.Undersample()},
        {"sampling": gs.Oversample()},
        {"sampling": gs.Undersample(2), "link": "cloglog"},
    ],
)
def test_errors_are_the_spread_of_the_estimates(options):
    fits = [
        gs.logit("y ~ a + b", drawn(seed, 2500, lambda d: linear(d) - 2.5), **options) for seed in range(150)
    ]
    spread, errors = np.std([fit.params for fit in fits], axis=0), np.mean([fit.bse for fit in fits], axis=0)
    assert_allclose(errors[1:], spread[1:], rtol=0.17)  # three times the noise in a deviation of 150


def test_copies_do_not_shrink_the_errors(default):
    assert (gs.logit(DEFAULT, default, sampling=gs.Oversample()).bse > gs.logit(DEFAULT, default).bse).all()


def test_the_ratio_the_seed_and_a_rare_non_event(default):
    fit = gs.logit(DEFAULT, default, event="No", sampling=gs.Undersample(ratio=3, seed=1))
    assert (fit.nobs, fit.fittedvalues.mean()) == (4 * 333, pytest.approx(0.9667, abs=0.005))
    assert fit.params.equals(gs.logit(DEFAULT, default, event="No", sampling=gs.Undersample(3, 1)).params)
    assert not fit.params.equals(gs.logit(DEFAULT, default, event="No", sampling=gs.Undersample(3, 2)).params)


def test_case_control_averages_are_the_populations():
    everyone = drawn(0, 100_000, lambda d: linear(d) - 2.5)
    study = everyone.groupby("y").sample(4000, random_state=0)
    fit, full = (
        gs.logit("y ~ 0 + g + a", study, sampling=gs.CaseControl(everyone.y.mean())),
        gs.logit("y ~ 0 + g + a", everyone),
    )
    assert_allclose(fit.params, full.params, atol=0.08)
    assert gs.marginal_effects(fit).loc["a", "estimate"] == pytest.approx(
        gs.marginal_effects(full).loc["a", "estimate"], rel=0.08
    )
    assert gs.odds_ratios(fit).loc["a", ["n", "events"]].tolist() == [8000, 4000]
    assert_allclose(gs.anova(fit).loc["a"], gs.anova(gs.logit("y ~ g + a", study)).loc["a"])


def test_grouped_counts_are_drawn_as_individuals():
    counts = {"ill": [20, 60], "well": [5000, 4000], "x": [0, 1]}
    fit = gs.logit("cbind(ill, well) ~ x", counts, sampling=gs.Undersample(ratio=20))
    assert fit.nobs == 21 * 80
    assert_allclose(fit.predict(counts), [20 / 5020, 60 / 4060], rtol=0.1)


def test_sampling_is_for_binary_outcomes(table):
    with pytest.raises(gs.InputError, match="binomial"):
        gs.ols("level ~ x", table, sampling=gs.Undersample())
    with pytest.raises(gs.InputError, match="whole numbers"):
        gs.logit("y ~ x", table, freq_weights="w", sampling=gs.Undersample())
