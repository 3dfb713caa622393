"""The call that repairs a model's probabilities or means."""

from dataclasses import replace
from typing import Unpack

import numpy as np
from scipy import special

from glmstats.core import notes
from glmstats.core.arguments import Labelled, Values
from glmstats.core.arrays import floats, int_if_whole
from glmstats.core.errors import InputError, check_choice, check_share
from glmstats.core.notes import Note
from glmstats.core.spelling import option
from glmstats.design.formula.expressions import written
from glmstats.engine.families.links import LOG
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
from glmstats.models.drift_baseline import PREDICTION
from glmstats.models.fit import Fit
from glmstats.models.glm import logit
from glmstats.models.model import Model
from glmstats.models.parts import Repair, repaired
from glmstats.models.rows.sample import Sample
from glmstats.prediction.auc_and_brier import Ranked
from glmstats.prediction.calibration import isotonic, line_of
from glmstats.prediction.scored import Scored
from glmstats.prediction.scoring import ScoringOptions, has_own_rows, of_either, of_model
from glmstats.prediction.validate import validate

METHODS = ("prevalence", "intercept", "slope", "shrinkage", "isotonic")
#: Where van Houwelingen and le Cessie's (1990) estimate of the shrinkage is this near 1, it is as good
#: as a bootstrap.
_HARDLY_ANY = 0.99
#: What these say of the base rate no longer holds after a repair.
_OUTDATED = (notes.undersampled.code, notes.oversampled.code, notes.resampling_remark.code)


@needs_if_model(ONE_MEAN)
def recalibrate(
    fit: Model | Selection | Values,
    data: Labelled | Values | None = None,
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
        Judge the result on yet other rows.
    method
        ``"prevalence"`` moves the outputs from the base rate that the model learned to a known one.
        ``"intercept"`` and ``"slope"`` refit the intercept, or both intercept and slope, on ``data``.
        ``"isotonic"`` fits any rising curve there, and needs some thousands of rows.
        ``"shrinkage"`` undoes overfitting by the bootstrap slope, and needs no new rows.
        The default is ``"slope"`` with data, ``"prevalence"`` with a prevalence, and else ``"shrinkage"``.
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
    method = method or ("slope" if data is not None else "shrinkage" if prevalence is None else "prevalence")
    check_choice("method", method, METHODS)
    if data is not None and method in ("prevalence", "shrinkage"):
        raise InputError(
            f"{option('method', method)} takes no data. Leave the data out, or use intercept or slope."
        )
    with np.errstate(all="ignore"):
        model = as_model(fit)
        if model is not None and method == "prevalence":
            return _to_prevalence(model, prevalence, options)
        scored = of_either(fit, data, prevalence, options)
        rows = None if model is None else (scored.sample, scored.prevalence)
        model = model or _passing_through(scored, getattr(data, "name", None))
        repair = _from_rows(model, scored, method, seed)
    base_rate = (scored.prevalence or scored.rate) if scored.family.is_binomial else None
    return _with_repair(model, repair, _note(repair, method, scored), base_rate, rows)


def _passing_through(scored: Scored, name: object) -> Model:
    """The model that takes a probability, in a column of this name or alone, and gives it back."""
    outcome = scored.read_as
    assert outcome is not None
    column = next(str(each) for each in (name, "p", "probability") if each not in (None, outcome.label))
    formula = f"{written(outcome.label)} ~ offset(log_odds({written(column)}))"
    even = logit(formula, {outcome.label: [0, 1], column: [0.5, 0.5]})
    parts = even.as_arguments(
        terms=replace(even.terms, outcome=outcome),
        coefs=replace(even.coefs, beta=np.zeros(1)),
        nobs=int_if_whole(scored.size),
        df_resid=int_if_whole(scored.size - 1),
        kept_findings=(),
        kept_distributions={},
    )
    return Model(**parts)


def _with_repair(
    model: Model,
    repair: Repair,
    note: Note,
    base_rate: float | None,
    rows: tuple[Sample, float | None] | None,
) -> Model:
    parts = repaired(model, repair)
    findings = [
        note,
        *(each for each in parts.findings if each.code not in (*_OUTDATED, notes.before_repair.code)),
    ]
    if parts.repairs:
        findings.append(notes.before_repair())
    distributions = dict(parts.distributions)
    if (before := distributions.get(PREDICTION)) is not None:
        distributions[PREDICTION] = replace(before, cuts=tuple(repair(floats(before.cuts)).tolist()))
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


def _from_rows(model: Model, scored: Scored, method: str, seed: int) -> Repair:
    shift = scored.sampling_offset
    if method == "isotonic":
        return _isotonic(scored, shift)
    rows = scored.where(np.isfinite(scored.eta))
    factor = _shrinkage(require_fit(model, "Shrinkage"), seed) if method == "shrinkage" else 1.0
    if scored.family.is_binomial and not 0 < rows.y.sum() < len(rows.y):
        raise InputError(
            "The outputs that are not exactly 0 or 1 do not have both outcomes. Refit with "
            f"{option('method', 'firth')}."
        )
    line = line_of(replace(rows, prevalence=None), with_slope=method == "slope", factor=factor)
    if not (np.isfinite(line.intercept) and line.slope > 0):
        raise InputError(
            "In these rows the outputs are constant, rank the outcomes backwards or separate them "
            "perfectly, so there is no slope to repair them by. Use more rows, or "
            f"{option('method', 'intercept')}."
        )
    repair = Repair(line.intercept - shift, factor * line.slope)
    if (
        method != "shrinkage"
        and not scored.is_held_out
        and abs(repair.intercept) + abs(repair.slope - 1) < 1e-6
    ):
        raise InputError(
            "On the rows that it was fitted to, this model's intercept and slope are right by "
            "construction, so nothing would change. Pass held-out rows, or use "
            f"{option('method', 'shrinkage')}."
        )
    return repair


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


def _isotonic(scored: Scored, shift: float) -> Repair:
    """Straight lines between the centres of the isotonic steps, which keeps the ranking of the rows."""
    family = scored.family
    eta = np.clip(scored.rate_eta, -50, 50) if family.link.unitless else scored.rate_eta
    ranked = Ranked.by_score(
        eta, scored.y / scored.exposure, scored.sample.or_ones(scored.weights) * scored.exposure
    )
    events = ranked.events.copy()
    trials = ranked.trials.copy()
    if family.is_binomial:  # half an event at the bottom and half a non-event at the top keep off 0 and 1
        events[0] += 0.5
        np.add.at(trials, [0, -1], 0.5)
    elif (
        family.link == LOG and (has_any := events > 0).any()
    ):  # the lowest rates join the first with an outcome
        first = int(has_any.argmax()) + 1
        events[:first] = trials[:first] * events[:first].sum() / trials[:first].sum()
    rates, step = np.unique(isotonic(events, trials, family.support), return_inverse=True)
    centres = np.bincount(step, trials * ranked.probability) / np.bincount(step, trials)
    if not np.isfinite(heights := family.link.predictor(rates) - shift).all():
        raise InputError(
            f"Some observed means are not positive, so no curve fits. Use {option('method', 'slope')}."
        )
    return Repair(points=tuple(zip(centres.tolist(), heights.tolist(), strict=True)))


def _note(repair: Repair, method: str, scored: Scored) -> Note:
    observations = round(scored.size)
    if repair.points:
        return notes.recalibrated_by_curve(observations=observations, steps=len(repair.points))
    return notes.recalibrated_by_line(
        observations=None if method == "shrinkage" else observations,
        intercept=repair.intercept,
        slope=None if method == "intercept" else repair.slope,
        scale={"logit": "log-odds", "log": "logarithms of the rates"}.get(scored.family.link.name, "means"),
    )
