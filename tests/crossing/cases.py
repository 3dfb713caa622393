"""Every kind of fit, every row option and every public function. A new one of any of them joins here."""

import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glmstats as gs
from glmstats.models.streaming import first_pass
from tests.data import simulated

TERMS = "x + h"


def rows(seed, size=150):
    frame = simulated(seed, size)
    rng = np.random.default_rng([seed, 1])
    grade = pd.cut(frame.level, [-np.inf, -0.6, 0.5, np.inf], labels=["low", "mid", "high"])
    site = rng.integers(0, 12, size)
    return frame.assign(
        clumped=1 * (rng.logistic(size=size) < frame.x + 2 * np.cos(site)),
        height=frame.level + np.cos(site),
        bent=1 * (rng.logistic(size=size) < 3 * np.cos(2 * frame.x)),
        grade=grade,
        trials=rng.integers(1, 4, size),
        site=site,
        shift=rng.normal(0, 0.2, size),
        split=np.where(frame.h == "r", 0, frame.y),
        twice=2 * frame.x,
        gappy=frame.z.mask(np.arange(size) % 7 == 0),
        patchy=frame.g.mask(np.arange(size) % 11 == 0),
        region=site % 3,
        year=np.arange(size) % 9,
        is_adult=np.arange(size) % 8 > 0,
    )


def _glm(outcome, terms=TERMS, **fixed):
    return lambda data, **options: gs.glm(f"{outcome} ~ {terms}", data, **fixed | options)


def _classes(call, **fixed):
    return lambda data, **options: call(f"grade ~ {TERMS}", data, **fixed | options)


def _streamed(fitter):
    def fit(data, **options):
        with patch.object(
            first_pass, "SAMPLE_ROWS", 80
        ):  # fewer rows than this would simply be fitted in memory
            return fitter(dd.from_pandas(data, npartitions=2), **options)

    return fit


def reloaded(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.json")
        return gs.load(Path(folder) / "model.json")


_logit = partial(_glm, family="binomial")


def _corrected(data, **options):
    """The model is fitted to other rows, which are the same whether or not ``data`` has frequencies."""
    return gs.recalibrate(_logit("bent")(rows(7).assign(n=1), **options), data, method="refine")


#: Each takes a frame and row options.
KINDS = {
    "logit": _logit("y"),
    "probit with a curve": _logit("y", "ns(x, 2) * I(z > 0)", link="probit"),
    "intercept only": _logit("y", "1"),
    "aliased": _logit("y", "x + twice + h"),
    "separated": _logit("split"),
    "firth": _logit("split", method="firth"),
    "penalised": _logit("y", alpha=0.02, l1_ratio=0.5),
    "stopped": _logit("y", solver=gs.GradientDescent(learning_rate=0.1, max_iter=3)),
    "case-control": _logit("y", sampling=gs.CaseControl(0.05)),
    "undersampled": _logit("split", "x", sampling=gs.Undersample()),
    "oversampled": _logit("split", "x", link="cloglog", sampling=gs.Oversample()),
    "linear": _glm("level", family="gaussian"),
    "overdispersed": _glm("spread", family="poisson"),
    "negative binomial": _glm("spread", family="negative_binomial"),
    "tweedie": _glm("loss", family="tweedie", power=1.5),
    "cross-validated": lambda data, **options: gs.glm_cv(
        f"y ~ {TERMS}", data, family="binomial", alphas=3, folds=3, **options
    ),
    "smooth": _logit("y", "s(x, k=5) + h"),
    "smooths by level": _glm("cost", "s(x, k=4, by=h) + h + ti(x, z)", family="gamma", link="log"),
    "separated smooth": _logit("split", "s(x, k=4) + h"),
    "mixed": _logit("clumped", f"{TERMS} + (1 | site)"),
    "linear mixed": _glm("height", f"{TERMS} + (1 | site)", family="gaussian"),
    "crossed mixed": _glm("spread", "s(x, k=4) + (1 | site) + (1 | g)", family="poisson"),
    "refined": lambda data, **options: gs.refine(_logit("bent")(data, **options)),
    "monotone": lambda data, **options: gs.refine(_logit("bent")(data, **options), monotone={"x": -1}),
    "matched": _logit("y", f"{TERMS} + strata(site)"),
    "separated matched": _logit("split", f"{TERMS} + region + strata(site)"),
    "imputed": _logit("y", "x + h + gappy + patchy", missing=gs.Impute(m=2)),
    "filled": _logit("y", "x + h + ns(gappy, 2) + patchy", missing="indicator"),
    "imputed ordinal": lambda data, **options: gs.ordinal(
        "grade ~ x + h + gappy", data, **{"missing": gs.Impute(m=2)} | options
    ),
    "multinomial": _classes(gs.multinomial),
    "penalised multinomial": _classes(gs.multinomial, alpha=0.02),
    "ordinal": _classes(gs.ordinal),
    "one-vs-one": _classes(gs.multiclass),
    "streamed": _streamed(_logit("y")),
    "streamed ordinal": _streamed(_classes(gs.ordinal)),
    "recalibrated": lambda data, **options: gs.recalibrate(_logit("y")(data, **options), prevalence=0.2),
    "isotonic": lambda data, **options: gs.recalibrate(_logit("y")(data, **options), method="isotonic"),
    "corrected": _corrected,
    "loaded": lambda data, **options: reloaded(_logit("y")(data, **options)),
}
#: The kinds that draw rows at random, so that the same problem stated another way draws others.
RANDOM_KINDS = {
    "undersampled",
    "oversampled",
    "cross-validated",
    "streamed",
    "streamed ordinal",
    "imputed",
    "imputed ordinal",
}

ROW_OPTIONS = {
    "plain": {},
    "frequencies": {"freq_weights": "n"},
    "trials": {"var_weights": "trials"},
    "sampling weights": {"var_weights": "w", "cov_type": "HC3"},
    "clusters": {"groups": "site"},
    "offset": {"offset": "shift"},
    "survey": {"survey": gs.Survey("w", strata="region", psu="year"), "subset": "is_adult"},
    "two ways": {"groups": ["site", "year"]},
    "all": {"freq_weights": "n", "var_weights": "w", "groups": "site", "offset": "shift"},
}


def _model(given):
    return getattr(given, "best", given)


def _last_coefficient(given):
    model = _model(given)
    return model.likelihood.names(model.terms)[-1]


def _in_a_database(fit, new):
    """DuckDB's predictions, which must be the model's own."""
    new = new.assign(h=new.h.replace("q", "new"), row=np.arange(len(new)))
    with duckdb.connect() as database:
        scored = database.register("new", new).execute(gs.sql(fit, "new")).df().sort_values("row")
    np.testing.assert_allclose(scored.prediction, fit.predict(new, unseen="missing"), rtol=1e-6, atol=1e-7)
    return scored.prediction[:20].tolist()


#: Each takes a model and new rows.
ANALYSES = {
    "summary": lambda fit, new: fit.summary(),
    "coefficients": lambda fit, new: _model(fit).coefficients(),
    "conf_int": lambda fit, new: _model(fit).conf_int(),
    "cov_params": lambda fit, new: _model(fit).cov_params(),
    "predict": lambda fit, new: fit.predict(new, which=_model(fit).likelihood.predictions[0]),
    "predict with limits": lambda fit, new: fit.predict(new, interval="confidence"),
    "load": lambda fit, new: reloaded(fit).predict(new, which=_model(fit).likelihood.predictions[0]),
    "predict a new level": lambda fit, new: fit.predict(
        new.assign(h=new.h.replace("q", "new")), unseen="average"
    ),
    "random_effects": lambda fit, new: gs.random_effects(fit),
    "refine": lambda fit, new: gs.refine(fit).predict(new),
    "adjusted_risks": lambda fit, new: gs.adjusted_risks(fit, "x", [0, 1]),
    "actual_expected": lambda fit, new: gs.actual_expected(fit, new, by="h"),
    "actual_expected by band": lambda fit, new: gs.actual_expected(fit, bands=3),
    "calibration of a new level": lambda fit, new: gs.calibration(
        fit, new.assign(h=new.h.replace("q", "new")), unseen="average"
    ),
    "compare on new rows": lambda fit, new: gs.compare(fit, fit, data=new),
    "drift": gs.drift,
    "anova": lambda fit, new: gs.anova(fit),
    "audit": lambda fit, new: gs.audit(fit),
    "audit of new rows": lambda fit, new: gs.audit(
        fit, new.assign(h=new.h.replace("q", "new")), unseen="average"
    ),
    "calibration": lambda fit, new: gs.calibration(fit),
    "calibration of new rows": gs.calibration,
    "compare": lambda fit, new: gs.compare(fit, fit),
    "contrast": lambda fit, new: gs.contrast(fit, {"x": 1}, {"x": 0}),
    "contrast of coefficients": lambda fit, new: gs.contrast(fit, {_last_coefficient(fit): 2}),
    "crosscheck": lambda fit, new: gs.crosscheck(fit),
    "decision_curve": lambda fit, new: gs.decision_curve(fit, cutoffs=[0.2, 0.5]),
    "decision_curve of new rows": lambda fit, new: gs.decision_curve(fit, new, cutoffs=[0.2]),
    "dfbetas": lambda fit, new: gs.dfbetas(fit),
    "effects": lambda fit, new: gs.effects(fit, per="sd"),
    "effects, crude": lambda fit, new: gs.effects(fit, crude=True),
    "explain": lambda fit, new: gs.explain(fit, rows(1)[:20], reasons=2),
    "goodness_of_fit": lambda fit, new: gs.goodness_of_fit(fit),
    "importance": lambda fit, new: gs.importance(fit),
    "influence": lambda fit, new: gs.influence(fit),
    "interpret": lambda fit, new: gs.interpret(fit),
    "marginal_effects": lambda fit, new: gs.marginal_effects(fit),
    "marginal_effects by group": lambda fit, new: gs.marginal_effects(fit, "x", by="h", at={"x": 1}),
    "pool": lambda fit, new: gs.pool([fit, fit]).coefficients(),
    "odds_ratios": lambda fit, new: gs.odds_ratios(fit),
    "profile_intervals": lambda fit, new: gs.profile_intervals(fit, names=["x"]),
    "recalibrate": lambda fit, new: gs.recalibrate(fit, new).predict(new),
    "residuals": lambda fit, new: gs.residuals(fit, "quantile"),
    "scorecard": lambda fit, new: gs.scorecard(fit),
    "sql": _in_a_database,
    "subgroups": lambda fit, new: gs.subgroups(fit, "x", by="h"),
    "subgroups of a factor": lambda fit, new: gs.subgroups(fit, "h", by="x > 0"),
    "table": lambda fit, new: gs.table(fit),
    "table of coefficients": lambda fit, new: gs.table([fit, fit], style="coefficients"),
    "wald_test": lambda fit, new: gs.wald_test(fit, f"{_last_coefficient(fit)} = 0.1"),
    "thresholds": lambda fit, new: gs.thresholds(fit, cutoffs=[0.2, 0.5]),
    "thresholds of new rows": lambda fit, new: gs.thresholds(fit, new, cutoffs=[0.2]),
    "validate": lambda fit, new: gs.validate(fit, resamples=3, folds=2),
    "vif": lambda fit, new: gs.vif(fit),
}
#: Those with a result for each row, and those that draw at random.
BY_ROW = {"dfbetas", "influence", "residuals", "sql"}
RANDOM_ANALYSES = {"validate"}

PLOTS = {name: getattr(gs.plot, name) for name in gs.plot.__all__} | {
    "effect": lambda fit, ax: gs.plot.effect(fit, "x", ax),
    "dose-response": lambda fit, ax: gs.plot.effect(fit, "x", ax, reference=0),
}


def new_axes():
    return Figure().add_subplot()


#: The public functions that take no model.
MAKERS = {
    *("glm", "glm_arrays", "glm_cv", "logit", "ols", "multinomial", "ordinal", "multiclass"),
    *("read", "describe", "audit_predictions"),
}
