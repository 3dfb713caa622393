"""What is done with a fit, on a small table and a large one."""

import tempfile
from pathlib import Path

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.metrics import precision_recall_curve
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

import glmstats as gs
from benchmarks import data
from benchmarks.fits import newton
from benchmarks.timing import HEADER, best_time, in_r, race, row


def of_a_fit(rng, rows, columns, folder):
    frame = data.binary(rng, rows, columns)
    (x, y), formula, size = data.arrays(frame), data.formula_of(frame), f"{rows:,} × {columns}"
    fit, peer, estimator = gs.logit(formula, frame), smf.logit(formula, frame).fit(disp=0), newton().fit(x, y)
    on_arrays, p = gs.glm_arrays(x, y, family="binomial"), fit.predict()
    padded = sm.add_constant(frame.drop(columns="y"))
    general = sm.GLM(y, padded, sm.families.Binomial()).fit()
    for name, ours, peers in (
        ("Predict, frame", lambda: fit.predict(frame), {"statsmodels": lambda: peer.predict(frame)}),
        (
            "Predict, arrays",
            lambda: on_arrays.predict(x),
            {"scikit-learn": lambda: estimator.predict_proba(x)},
        ),
        (
            "Predict with limits",
            lambda: fit.predict(frame, interval="confidence"),
            {"statsmodels": lambda: general.get_prediction(padded).summary_frame()},
        ),
        ("Marginal effects", lambda: gs.marginal_effects(fit), {"statsmodels": peer.get_margeff}),
        (
            "Fit with HC3",
            lambda: gs.logit(formula, frame, cov_type="HC3").bse,
            {"statsmodels": lambda: smf.logit(formula, frame).fit(disp=0, cov_type="HC3")},
        ),
        (
            "Influence",
            lambda: gs.influence(fit),
            {"statsmodels": lambda: general.get_influence().cooks_distance},
        ),
        (
            "Thresholds",
            lambda: gs.thresholds(fit, recall=0.9),
            {"scikit-learn": lambda: precision_recall_curve(y, p)},
        ),
        ("Odds ratios", lambda: gs.odds_ratios(fit), {}),
        ("Term tests", lambda: gs.anova(fit), {}),
        ("Goodness of fit", lambda: gs.goodness_of_fit(fit), {}),
        ("Cross-check", lambda: gs.crosscheck(fit), {}),
        ("Audit", lambda: gs.audit(fit), {}),
        ("Audit of predictions", lambda: gs.audit_predictions(y, p, x), {}),
        ("Calibration", lambda: gs.calibration(fit, frame), {}),
        ("Isotonic repair", lambda: gs.recalibrate(fit, frame, method="isotonic"), {}),
        ("Decision curve", lambda: gs.decision_curve(fit), {}),
        ("Save and load", lambda: (fit.save(folder / "model.json"), gs.load(folder / "model.json")), {}),
        ("Report", lambda: gs.report(fit, folder / "report.html"), {}),
    ):
        yield race(f"{name}, {size}", ours, **peers)


def profiles(frame):
    fit = gs.logit("y ~ .", frame)
    ours, limits = best_time(lambda: gs.profile_intervals(fit))
    script = """fit <- glm(y ~ ., binomial, data)
    cat(system.time(limits <- confint(fit))[["elapsed"]], t(limits))"""
    theirs, *their_limits = in_r(script, frame)
    gaps = np.abs(limits[["low", "high"]] - np.reshape(their_limits, (-1, 2))).max(axis=1)
    assert (gaps / fit.bse).max() < 0.01, "the limits differ from R's by more than its interpolation explains"
    return row(f"Profile limits, {len(frame):,} × {frame.shape[1] - 1}", ours, {"R's confint": theirs})


def validation(frame):
    """rms gives the bootstrap alone. glmstats also gives ten folds."""
    fit = gs.logit("y ~ .", frame)
    script = """library(rms); fit <- lrm(y ~ ., data, x = TRUE, y = TRUE)
    cat(system.time(validate(fit, B = 200))[["elapsed"]])"""
    return row(
        f"Validation, 200 resamples, {len(frame):,} × {frame.shape[1] - 1}",
        best_time(lambda: gs.validate(fit))[0],
        {"R's rms": in_r(script, frame)[0]},
    )


def codes(frame):
    x, y = data.arrays(frame)
    for strategy, peer in ("ovo", OneVsOneClassifier), ("ovr", OneVsRestClassifier):
        yield race(
            f"`{strategy}`, fit and predict, {len(x):,} × {x.shape[1]}",
            lambda strategy=strategy: gs.multiclass(x, y, strategy=strategy).predict(x),
            **{"scikit-learn": lambda peer=peer: peer(newton()).fit(x, y).predict(x)},
        )


def table(rng, scale):
    yield HEADER
    with tempfile.TemporaryDirectory() as folder:
        yield from of_a_fit(rng, 1000, 5, Path(folder))
        yield from of_a_fit(rng, int(1e6 * scale), 10, Path(folder))
    for rows, columns in (200, 6), (int(2e4 * scale), 15):
        yield profiles(frame := data.binary(rng, rows, columns))
        yield validation(frame)
    yield from codes(data.classes(rng, 1000, 5, 4))
    yield from codes(data.classes(rng, int(2e5 * scale), 20, 6))
