"""The call that repairs a model's probabilities or means."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack, cast

import numpy as np
from scipy import special

from glmstats.core import notes
from glmstats.core.arguments import Labelled, Level, Predictors, Values
from glmstats.core.arrays import floats, int_if_whole
from glmstats.core.errors import InputError, check_choice, check_share
from glmstats.core.notes import Note
from glmstats.core.spelling import either, option
from glmstats.design.formula.expressions import written
from glmstats.engine.threads import serial_blas
from glmstats.models.capabilities import (
    BINOMIAL,
    MAXIMUM,
    ONE_MEAN,
    Selection,
    as_fit,
    as_model,
    has,
    needs_if_model,
    require,
    require_fit,
)
from glmstats.models.class_repair import ClassRepair
from glmstats.models.drift_baseline import PREDICTION, of_fitted_rows
from glmstats.models.fit import Fit
from glmstats.models.glm import logit
from glmstats.models.model import Model
from glmstats.models.parts import Correction, Parts, Repair, repaired
from glmstats.models.rows.outcome import Outcome
from glmstats.models.rows.sample import Sample
from glmstats.prediction.correction import Corrected, corrected
from glmstats.prediction.rising_repairs import isotonic_repair, line_repair
from glmstats.prediction.scored import Scored
from glmstats.prediction.scoring import (
    ScoringOptions,
    has_many_classes,
    has_own_rows,
    of_arrays,
    of_each_class,
    of_model,
)
from glmstats.prediction.validate import validate

METHODS = ("prevalence", "intercept", "slope", "shrinkage", "isotonic", "refine")
#: Where van Houwelingen and le Cessie's (1990) estimate of the shrinkage is this near 1, it is as good
#: as a bootstrap.
_HARDLY_ANY = 0.99
#: What these say of the base rate no longer holds after a repair.
_OUTDATED = (notes.undersampled.code, notes.oversampled.code, notes.resampling_remark.code)


@needs_if_model(ONE_MEAN)
def recalibrate(
    fit: Model | Selection | Values,
    data: Labelled | Values | None = None,
    features: Predictors | None = None,
    *,
    method: str | None = None,
    prevalence: float | None = None,
    seed: int = 0,
    **options: Unpack[ScoringOptions],
) -> Model:
    """Repair a model's outputs. The result predicts, is saved, and can be judged again.

    Probabilities are repaired on the log-odds, and counts and amounts on the logarithm of the rate.

    Parameters
    ----------
    fit, data, options
        A model of any family, and rows with the outcome to repair it on. Or else outcomes and the
        probabilities that any model gave them: the result's ``predict`` then takes such probabilities.
        Those may be a matrix, with a column for each class. Judge the result on yet other rows.
    features
        With such probabilities, the columns that a repair may also read. They may have gaps. The result's
        ``predict`` then takes the probabilities and the features.
    method
        ``"prevalence"`` moves the outputs from the base rate that the model learned to a known one.
        ``"intercept"`` and ``"slope"`` refit the intercept, or both intercept and slope, on ``data``.
        ``"isotonic"`` fits any rising curve there, and needs some thousands of rows.
        ``"refine"`` adds to the slope a shrunk correction, which reads the features or the model's
        predictors. ``"shrinkage"`` undoes overfitting by the bootstrap slope, and needs no new rows.
        The default is ``"refine"`` with features, ``"slope"`` with data, ``"prevalence"`` with a prevalence,
        and else ``"shrinkage"``.
    prevalence
        The real share of events. With ``data``, it declares that those rows were sampled by outcome.

    References
    ----------
    Steyerberg (2019), Clinical Prediction Models, 2nd edition, chapters 13 and 20.

    Examples
    --------
    >>> import glmstats as gs
    >>> balanced = gs.logit("y ~ x", {"x": [0, 0, 0, 1, 1, 1], "y": [0, 0, 1, 0, 1, 1]})
    >>> gs.recalibrate(balanced, prevalence=0.2).predict({"x": [0, 1]}).round(3).tolist()
    [0.111, 0.333]
    """
    if method is None and data is None:
        method = "shrinkage" if prevalence is None else "prevalence"
    method = method or ("slope" if features is None else "refine")
    check_choice("method", method, METHODS)
    if data is not None and method in ("prevalence", "shrinkage"):
        raise InputError(
            f"{option('method', method)} takes no data. Leave the data out, or use intercept or slope."
        )
    model = as_model(fit)
    if model is not None and features is not None:
        raise InputError(
            f"A model of ours is repaired on its own predictors. Leave out features, and use "
            f"{option('method', 'refine')}."
        )
    with np.errstate(all="ignore"):
        if model is not None and method == "prevalence":
            return _to_prevalence(model, prevalence, options)
        if model is not None:
            return repair_of(of_model(model, data, prevalence, options), method, seed=seed)
        features = features if method == "refine" else None
        if has_many_classes(data):
            classes = of_each_class(fit, data, prevalence, options, features)
            return cast("Model", repair_of_classes(classes, method))  # which predicts and saves as one does
        return repair_of(of_arrays(fit, data, prevalence, options, features), method)


@serial_blas()
@np.errstate(all="ignore")
def repair_of(scored: Scored, method: str, *, seed: int = 0) -> Model:
    """The model, or the outside outputs, repaired on some scored rows."""
    if method == "refine":
        if not scored.is_held_out:
            raise InputError(
                f"{option('method', 'refine')} needs rows that played no part in the model. On its own rows, "
                f"use {either(python='gs.refine', shell='--refine')}."
            )
        return with_correction(scored, corrected(scored, with_errors=False))
    if scored.model is None:
        assert scored.read_as is not None
        model = _passing_through(scored.read_as, scored.features.stated, scored.size)
    else:
        model = scored.model
    repair, note = _from_rows(model, scored, method, seed)
    rows = None if scored.model is None else (scored.sample, scored.prevalence)
    return _with_repair(model, repair, note, _base_rate(scored), rows)


def repair_of_classes(by_class: Mapping[Level, Scored | None], method: str) -> ClassRepair:
    """A class that never occurred keeps its outputs, short of 0 and 1."""
    repairs = {}
    for level, scored in by_class.items():
        if scored is None:
            model = _passing_through(Outcome("y", "1", (0, 1)), "p", 0)
            repairs[level] = _with_repair(model, Repair(), notes.never_occurred(), None, None)
            continue
        try:
            repairs[level] = repair_of(scored, method)
        except InputError as error:
            raise InputError(f"For {scored.outcome}: {error}") from None
    return ClassRepair(repairs)


def with_correction(scored: Scored, correction: Corrected) -> Model:
    """The model followed by a correction; or for outside outputs, the correction as a model of its own."""
    parts = correction.as_parts(scored)
    findings = correction.notes(scored)
    sample = correction.fit.sample
    rows = None
    if scored.model is not None:
        parts = repaired(scored.model, Correction(parts))
        findings += _still_true(parts)
        sample = scored.sample
        rows = (sample, scored.prevalence)
    kept = parts.as_arguments(
        base_rate=_base_rate(scored),
        kept_findings=tuple(findings),
        kept_distributions=of_fitted_rows(parts, sample),
    )
    return Model(**kept, repaired_on=rows)


def _base_rate(scored: Scored) -> float | None:
    return (scored.prevalence or scored.rate) if scored.family.is_binomial else None


def _passing_through(outcome: Outcome, name: str | None, size: float) -> Model:
    """The model that takes a probability, in a column of this name or alone, and gives it back."""
    column = next(str(each) for each in (name, "p", "probability") if each not in (None, outcome.label))
    formula = f"{written(outcome.label)} ~ offset(log_odds({written(column)}))"
    even = logit(formula, {outcome.label: [0, 1], column: [0.5, 0.5]})
    parts = even.as_arguments(
        terms=replace(even.terms, outcome=outcome, stated=column),
        coefs=replace(even.coefs, beta=np.zeros(1)),
        nobs=int_if_whole(size),
        df_resid=int_if_whole(size - 1),
        kept_findings=(),
        kept_distributions={},
    )
    return Model(**parts)


def _still_true(repaired_parts: Parts) -> list[Note]:
    """The findings from before a repair that hold after it."""
    outdated = (*_OUTDATED, notes.before_repair.code)
    findings = [each for each in repaired_parts.findings if each.code not in outdated]
    return [*findings, notes.before_repair()] if repaired_parts.repairs else findings


def _with_repair(
    model: Model,
    repair: Repair,
    note: Note,
    base_rate: float | None,
    rows: tuple[Sample, float | None] | None,
) -> Model:
    parts = repaired(model, repair)
    findings = [note, *_still_true(parts)]
    distributions = dict(parts.distributions)
    if (before := distributions.get(PREDICTION)) is not None:
        distributions[PREDICTION] = replace(
            before, cuts=tuple(repair(floats(before.cuts)).tolist()), median=None
        )
    kept = parts.as_arguments(
        base_rate=base_rate, kept_findings=tuple(findings), kept_distributions=distributions
    )
    return Model(**kept, repaired_on=rows)


def _to_prevalence(model: Model, prevalence: float | None, options: ScoringOptions) -> Model:
    require(model, "A prevalence", BINOMIAL)
    check_share("prevalence", prevalence)
    assert prevalence is not None
    if model.base_rate is None:
        raise InputError(
            f"This model does not record its base rate. Refit it, or use {option('method', 'intercept')} "
            "with data."
        )
    repair = Repair(float(special.logit(prevalence) - special.logit(model.base_rate)))
    note = notes.recalibrated_to_prevalence(base_rate=model.base_rate, prevalence=float(prevalence))
    rows = None
    if has_own_rows(model):
        # The rows of a fit that was resampled are the untouched ones. Any others hide the prevalence.
        fit = as_fit(model)
        sampling = None if fit is None else fit.plan.sampling
        rows = (
            of_model(model, None, None, options).sample,
            (prevalence if sampling is None or sampling.correct else None),
        )
    return _with_repair(model, repair, note, float(prevalence), rows)


def _from_rows(model: Model, scored: Scored, method: str, seed: int) -> tuple[Repair, Note]:
    observations = round(scored.size)
    if method == "isotonic":
        curve = isotonic_repair(scored)
        return curve, notes.recalibrated_by_curve(observations=observations, steps=len(curve.points))
    factor = _shrinkage(require_fit(model, "Shrinkage"), seed) if method == "shrinkage" else 1.0
    line, repair = line_repair(scored, with_slope=method == "slope", factor=factor)
    if method != "shrinkage" and not scored.is_held_out and abs(line.intercept) + abs(line.slope - 1) < 1e-6:
        raise InputError(
            "On the rows that it was fitted to, this model's intercept and slope are right by "
            "construction, so nothing would change. Pass held-out rows, or use "
            f"{option('method', 'shrinkage')}."
        )
    note = notes.recalibrated_by_line(
        observations=None if method == "shrinkage" else observations,
        intercept=line.intercept,
        slope=None if method == "intercept" else line.slope,
        scale={"logit": "log-odds", "log": "logarithms of the rates"}.get(scored.family.link.name, "means"),
    )
    return repair, note


def _shrinkage(fit: Fit, seed: int) -> float:
    gain = (fit.null_deviance - fit.deviance) / fit.corrected_scale
    if (
        has(fit, MAXIMUM)
        and not fit.variance.is_robust
        and gain > 0
        and (rough := 1 - fit.df_model / gain) > _HARDLY_ANY
    ):
        return rough
    if not (slope := float(validate(fit, folds=None, seed=seed).loc["slope", "corrected"])) > 0:
        raise InputError(
            "The model does no better than chance in resamples, so no shrinkage can repair it. Use "
            "fewer terms."
        )
    return slope
