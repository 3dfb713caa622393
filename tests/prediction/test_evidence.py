"""Calibration, thresholds, net benefit and repairs, against R, scikit-learn and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

import glmstats as gs
from tests.data import BIRTHS, R_PREDICTION, drawn, linear, repeated

PIMA = "type ~ glu + bmi + ped + age"


def test_held_out_calibration_matches_r(pima):
    found, expected = gs.calibration(gs.logit(PIMA, pima[0]), pima[1]), R_PREDICTION["held_out"]
    ours = {
        "auc": found.auc.estimate,
        "brier": found.brier.score,
        "slope": found.slope.estimate,
        "z": found.spiegelhalter.statistic,
        "intercept": found.intercept.estimate,
        "auc_error": found.auc.std_error,
    }
    assert ours == pytest.approx(expected, rel=1e-5)


def test_the_line_is_never_shown_for_the_rows_fitted(births):
    found = gs.calibration(gs.logit(BIRTHS, births))
    assert (found.intercept, found.slope, found.spiegelhalter) == (None, None, None)
    assert np.isnan(gs.validate(gs.logit(BIRTHS, births), resamples=5).loc["slope", "apparent"])


def test_curves_and_splits_match_scikit_learn(table):
    y, p = table.y, expit(2 * table.x).round(2).clip(0.01, 0.99)
    found, best = gs.calibration(y, p), IsotonicRegression().fit(p, y)
    assert_allclose(found.curve["observed"], best.predict(np.unique(p)), atol=1e-12)
    assert found.average_precision == pytest.approx(metrics.average_precision_score(y, p))
    assert_allclose(
        found.roc[["false_positive_rate", "recall"]].T, metrics.roc_curve(y, p, drop_intermediate=False)[:2]
    )
    for split, score in ((found.brier, metrics.brier_score_loss), (found.log_loss, metrics.log_loss)):
        least, flat = score(y, best.predict(p)), score(y, np.full(300, y.mean()))
        assert_allclose(split, [score(y, p), score(y, p) - least, flat - least, flat])


def test_the_band_holds_true_probabilities_and_not_false_ones():
    def inside(seed, slope):
        rows = drawn(seed, 3000, linear)
        curve = gs.calibration(rows.y, expit(slope * logit(rows.p))).curve
        return curve["observed"].between(curve["low"], curve["high"]).mean()

    assert 0.9 < np.mean([inside(seed, 1) for seed in range(12)]) < 0.99
    assert inside(0, 2) < 0.4


@pytest.mark.parametrize("cutoff", [0.2, 0.5, 0.73])
def test_thresholds_match_scikit_learn(table, cutoff):
    y, p = table.y, expit(table.x).round(2)
    row, flags = gs.thresholds(y, p, cutoffs=cutoff).iloc[0], p >= cutoff
    assert (
        row[["true_negatives", "false_positives", "false_negatives", "true_positives"]].tolist()
        == metrics.confusion_matrix(y, flags).ravel().tolist()
    )
    for name in ("recall", "precision", "accuracy", "f1"):
        assert row[name] == pytest.approx(getattr(metrics, f"{name}_score")(y, flags))
    benefit = (flags & (y == 1)).mean() - (flags & (y == 0)).mean() * cutoff / (1 - cutoff)
    assert gs.decision_curve(y, p, cutoffs=cutoff).iloc[0].tolist() == pytest.approx(
        [benefit, y.mean() - (1 - y.mean()) * cutoff / (1 - cutoff), 0]
    )


def test_chosen_cutoffs_are_the_best_there_are(table):
    fit = gs.logit("y ~ x + z", table)
    p, y = fit.fittedvalues, table.y == 1
    cutoff = gs.thresholds(fit, recall=0.8).index[0]
    assert (p[y] >= cutoff - 1e-12).mean() >= 0.8 > (p[y] > cutoff + 1e-12).mean()
    costs = gs.thresholds(fit, cost_ratio=3)
    assert costs.index[0] == 0.25
    assert costs["cost"].iloc[1] == pytest.approx(
        min((3 * (y & (p < each)) + (~y & (p >= each))).mean() for each in p)
    )


def test_figures_are_at_the_real_prevalence():
    everyone = drawn(0, 200_000, lambda d: linear(d) - 3)
    study, rate = everyone.groupby("y").sample(6000, random_state=0), everyone.y.mean()
    fit = gs.logit("y ~ a + b + g", study, sampling=gs.CaseControl(rate))
    real = gs.thresholds(fit, everyone, cutoffs=[0.03, 0.1])[["recall", "precision", "accuracy"]]
    assert_allclose(gs.thresholds(fit, cutoffs=[0.03, 0.1])[real.columns], real, rtol=0.08)
    assert gs.calibration(fit).brier.score == pytest.approx(
        gs.calibration(fit, everyone).brier.score, rel=0.01
    )
    declared = gs.calibration(study.y, study.p, prevalence=rate)
    assert declared.intercept.low < 0 < declared.intercept.high
    assert "equal size" in " ".join(gs.thresholds(study.y, study.p).notes)


def test_frequencies_are_repeated_rows(table):
    weighted, every = gs.logit("y ~ x", table, freq_weights="n"), gs.logit("y ~ x", repeated(table))
    assert_allclose(gs.thresholds(weighted), gs.thresholds(every))
    assert_allclose(gs.calibration(weighted).auc, gs.calibration(every).auc)
    assert_allclose(gs.calibration(weighted).curve, gs.calibration(every).curve, atol=1e-9)


@pytest.mark.parametrize("method", ["intercept", "slope", "isotonic"])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_repair_mends_predicts_and_is_saved(tmp_path, method, link):
    first, second, third = (drawn(seed, 20_000, linear) for seed in range(3))
    options = (
        {"sampling": gs.Undersample(correct=False)}
        if method == "intercept"
        else {"alpha": 0.6, "l1_ratio": 0}
    )
    fit = gs.logit("y ~ a + b + g", first, link=link, **options)
    repaired = gs.recalibrate(fit, second, method=method)
    assert (gs.audit(fit, third).verdict, gs.audit(repaired, third).verdict) == ("refuted", "supported")
    assert gs.audit(repaired).verdict == "supported"
    repaired.save(tmp_path / "model.json")
    loaded = gs.load(tmp_path / "model.json")
    assert (loaded.predict(third) == repaired.predict(third)).all()
    assert loaded.notes == repaired.notes
    assert 0 < loaded.predict({"a": [-6, 6], "b": 0, "g": "p"}).iloc[0] < 0.2


def test_a_straight_repair_is_a_logistic_fit_of_the_log_odds(pima):
    fit = gs.logit(PIMA, pima[0])
    line = gs.logit("type ~ score", pima[1].assign(score=fit.predict(pima[1], which="linear")))
    repaired = gs.recalibrate(fit, pima[1])
    assert_allclose(repaired.predict(pima[1]), line.fittedvalues)
    assert_allclose(
        repaired.params, line.params["score"] * fit.params + line.params["Intercept"] * np.eye(5)[0]
    )


def test_shrinkage_uses_the_bootstrap_slope_and_keeps_the_base_rate(births):
    fit = gs.logit(BIRTHS, births)
    shrunk = gs.recalibrate(fit)
    assert_allclose((shrunk.params / fit.params)[1:], gs.validate(fit).loc["slope", "corrected"])
    assert shrunk.predict(births).mean() == pytest.approx(births.low.mean())


def test_a_known_prevalence_is_the_case_control_correction(default, tmp_path):
    study = default.groupby("default").sample(300, random_state=0)
    plain = gs.logit("default ~ balance", study)
    corrected = gs.logit("default ~ balance", study, sampling=gs.CaseControl(0.03))
    assert_allclose(corrected.params, plain.params + np.array([logit(0.03), 0]))
    assert_allclose(corrected.bse, plain.bse, rtol=1e-6)
    plain.save(tmp_path / "model.json")
    for model in (plain, gs.load(tmp_path / "model.json"), gs.recalibrate(plain, prevalence=0.2), corrected):
        assert_allclose(gs.recalibrate(model, prevalence=0.03).predict(default), corrected.predict(default))


def test_a_repair_that_cannot_change_anything_is_refused(births):
    fit = gs.logit(BIRTHS, births)
    with pytest.raises(gs.InputError, match="by construction"):
        gs.recalibrate(fit, births)
    with pytest.raises(gs.InputError, match="no limits"):
        gs.recalibrate(fit, prevalence=0.1).predict(births, interval="confidence")
