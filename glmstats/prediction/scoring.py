"""Pairs outcomes with what was stated for them: by a model, on its own or new rows, or as plain arrays."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from glmstats.core import notes, text
from glmstats.core.arguments import Level
from glmstats.core.arrays import Mask, Matrix, Vector, floats, mean, total
from glmstats.core.errors import InputError, check_choice, check_names, check_share, listing
from glmstats.core.spelling import option
from glmstats.design.columns import Columns
from glmstats.design.formula.levels import as_categories, positions
from glmstats.design.frames import read_array
from glmstats.engine.families.base import Family
from glmstats.engine.families.links import LOGIT
from glmstats.engine.families.registry import find_family, for_calibration
from glmstats.models.capabilities import BINOMIAL, as_fit, as_model, require
from glmstats.models.fitted_rows import are_rows_of_loaded
from glmstats.models.kinds.glm import as_glm
from glmstats.models.model import BY_POSITION, Model
from glmstats.models.outputs import (
    Outputs,
    averages_over_levels,
    outputs,
    stated,
    to_calibration_scale,
)
from glmstats.models.plan import RowOptions
from glmstats.models.rows.missing import gaps_of, imputed_rows
from glmstats.models.rows.new_rows import UNSEEN, NewRows, encoded, with_known_levels
from glmstats.models.rows.options import OFFSET_OPTIONS, Weighting, by_role
from glmstats.models.rows.outcome import Outcome, follows_alphabet
from glmstats.models.rows.outside_outputs import (
    by_class,
    column_names,
    has_class_columns,
    labels_of,
    read_probabilities,
)
from glmstats.models.rows.reading import read_labelled, read_outcomes
from glmstats.models.rows.same_rows import are_same_rows
from glmstats.models.rows.sample import Sample
from glmstats.models.variance.registry import find_variance
from glmstats.models.variance.survey import Linearised
from glmstats.prediction.features import with_features
from glmstats.prediction.scored import Scored

#: Two probabilities that were each rounded to two decimals add up to 1 within this.
_ROUNDED_TOTAL = 0.011


class HeldOutOptions(RowOptions, total=False):
    """The options for held-out rows. ``unseen`` is as in ``predict``; "missing" leaves such rows out."""

    unseen: Literal["error", "missing", "average"]


class ScoringOptions(HeldOutOptions, total=False):
    """The options for the rows on which probabilities are judged. ``event`` is for plain outcomes."""

    event: Level | None


def weighting_of(options: HeldOutOptions, model: Model | None) -> Weighting:
    """New rows' weights mean what the model's did, unless the options declare otherwise."""
    has_groups = options.get("groups") is not None
    is_survey = options.get("survey") is not None
    if options.get("cov_type") is not None or model is None or is_survey:
        is_robust = find_variance(options.get("cov_type"), has_groups, is_survey=is_survey).is_robust
    elif "var_weights" in model.terms.row_options:
        is_robust = model.terms.has_sampling_weights
        is_survey = isinstance(model.variance, Linearised)
    else:
        is_robust = model.variance.is_robust or has_groups
    family = None if model is None else model.likelihood.glm_family
    is_lenient = model is not None and (model.penalty is not None or (family is not None and family.quasi))
    return Weighting(is_robust=is_robust, is_survey=is_survey, needs_whole_trials=not is_lenient)


def level_averaged(model: Model, sample: Sample, is_new: Mapping[str, Mask], compute: Outputs) -> Matrix:
    """What ``compute`` gives for some rows, averaged over the known levels where a row's is new."""
    values = compute(model.conditional_on(sample.columns), sample.design, sample.offset)
    rows = NewRows(sample.index, None, sample.columns, sample.design, sample.offset, None, is_new)
    for some, averages in averages_over_levels(model, rows, compute) if is_new else ():
        values[:, some] = averages
    return values


def new_rows(
    model: Model, data: Any, options: HeldOutOptions
) -> tuple[Sample, tuple[str, ...], dict[str, Mask]]:
    """Rows with their outcome; how they were read; and by factor, the rows whose level is to be averaged."""
    check_names(options, HeldOutOptions.__optional_keys__)
    check_choice("unseen", unseen := options.get("unseen", "error"), UNSEEN)
    terms = model.terms
    reader = model.likelihood.reader(terms.outcome)
    sample = read_labelled(terms, reader, weighting_of(options, model), data, by_role(options))
    footnotes = dropped_notes(sample, model.likelihood.glm_family)
    levels, is_new = (
        ({}, {}) if unseen == "error" else with_known_levels(terms.encoder, sample.columns, lambda _: True)
    )
    if is_new:
        has_any = np.logical_or.reduce(list(is_new.values()))
        rows = f"{text.counted(int(has_any.sum()), 'row')} with an unseen level"
        footnotes += (
            f"Left out {rows}." if unseen == "missing" else f"Averaged over the known levels in {rows}.",
        )
        if unseen == "missing":
            sample, levels, is_new = sample.rows(np.flatnonzero(~has_any)), {}, {}
    sample = sample.on(encoded(terms.encoder, sample.columns, levels))
    sample = sample if sample.clusters is not None else model.likelihood.clustered(sample)
    if sample.weights is None and {"var_weights", "freq_weights"} & set(terms.row_options):
        footnotes += ("The model was fitted with weights, but these rows have none, so each counts once.",)
    return sample, footnotes, is_new


def dropped_notes(sample: Sample, family: Family | None) -> tuple[str, ...]:
    account = sample.account
    counts = {"outside the subset": account.outside, "with a missing value": account.missing}
    footnotes = [f"Left out {text.counted(rows, 'row')} {why}." for why, rows in counts.items() if rows]
    if account.unlike_outcomes is not None and family is not None:
        dropped, kept = account.unlike_outcomes
        footnotes.append(
            str(notes.unjudged_rows_differ(dropped=dropped, kept=kept, is_share=family.is_binomial))
        )
    return tuple(footnotes)


def has_own_rows(model: Model) -> bool:
    return as_fit(model) is not None or model.repaired_on is not None


def on_own_rows(model: Model) -> Scored:
    """A fit's means on its rows, or a repaired model's on the rows of its repair."""
    outcome = model.terms.outcome.describe()
    family = for_calibration(model.family)
    if (fit := as_fit(model)) is not None:
        return Scored(
            sample=fit.sample,
            eta=to_calibration_scale(fit.family, as_glm(fit.likelihood).mean_link, fit.population_eta),
            family=family,
            outcome=outcome,
            is_held_out=False,
            prevalence=fit.declared_prevalence,
            model=fit,
            model_notes=tuple(map(str, fit.sample_findings)),
        )
    if model.repaired_on is None:
        raise InputError("This model holds no rows of its own. Pass data with the outcome as well.")
    sample, prevalence = model.repaired_on
    return Scored(
        sample=sample,
        eta=stated(model.reading(sample.columns), sample.design, sample.offset),
        family=family,
        outcome=outcome,
        is_held_out=False,
        prevalence=prevalence,
        model=model,
    )


def check_options_have_rows(data: object, options: HeldOutOptions) -> None:
    if data is None and (given := [name for name, values in options.items() if values is not None]):
        raise InputError(f"{given[0]} describes other rows. Pass those as data, or leave it out.")


def of_model(
    model: Model, data: Any, prevalence: float | None, options: HeldOutOptions, *, as_given: bool = False
) -> Scored:
    """A model's means on its own rows, or on ``data``.

    Its own are recognised there, and then come as they were fitted, unless they are wanted ``as_given``.
    """
    with np.errstate(all="ignore"):
        check_options_have_rows(data, options)
        scored = on_own_rows(model) if data is None else _on_data(model, data, options)
        if (
            data is not None
            and not (scored.is_held_out or as_given or options.keys() - {"unseen"})
            and has_own_rows(model)
        ):
            scored = on_own_rows(model)
    return with_prevalence(scored, prevalence).checked()


def _on_data(model: Model, data: Any, options: HeldOutOptions) -> Scored:
    sample, footnotes, is_new = new_rows(model, data, options)
    eta = stated(model.reading(sample.columns), sample.design, sample.offset)  # every group is a new one
    scored = Scored(
        sample=sample,
        eta=eta,
        family=for_calibration(model.family),
        outcome=model.terms.outcome.describe(),
        is_held_out=False,
        model=model,
        footnotes=footnotes,
    )
    if has_own_rows(model):
        fitted = on_own_rows(model)
        complete = fitted.where(~imputed_rows(model.terms.predictors, fitted.sample.columns))
        if are_same_rows(complete.sample, complete.eta, sample, eta):
            return replace(scored, prevalence=fitted.prevalence, model_notes=fitted.model_notes)
    elif are_rows_of_loaded(model, sample):
        return scored
    for_rows = model.conditional_on(sample.columns)
    if is_new:
        means = level_averaged(model, sample, is_new, partial(outputs, which="mean"))
        eta = scored.family.link.predictor(means[0])
    elif for_rows is not model:
        eta = stated(for_rows, sample.design, sample.offset)
    return replace(scored, eta=eta, is_held_out=True)


def with_prevalence(scored: Scored, prevalence: float | None) -> Scored:
    if prevalence is None:
        return scored
    check_share("prevalence", prevalence)
    if scored.model is not None and not scored.family.is_binomial:
        require(scored.model, "A prevalence", BINOMIAL)
    return replace(scored, prevalence=float(prevalence))


def _is_pair_of_columns(p: Any) -> bool:
    """Whether there is a probability for each of two classes, as from ``predict_proba``."""
    if np.ndim(p) != 2 or np.shape(p)[1] != 2:
        return False
    totals = floats(p).sum(axis=1)
    return bool(np.allclose(totals[~np.isnan(totals)], 1, atol=_ROUNDED_TOTAL))


def _event_of_second_column(y: Any, p: Any, event: Level | None) -> tuple[Level | None, int]:
    """The event and its column. The two columns are named by class, or else in sorted order."""
    classes = sorted(pd.Series(y).dropna().unique().tolist())
    if len(classes) != 2:
        return event, 1
    if isinstance(p, pd.DataFrame) and set(p.columns) == set(classes):
        classes = p.columns.tolist()
    if event is None:
        return (None if classes in ([0, 1], [False, True]) else classes[1]), 1
    return event, int(positions([event], classes)[0] != 0)


def _check_event(outcome: Outcome, sample: Sample, probabilities: Vector) -> None:
    """Refuse to let the alphabet choose the event, unless the probabilities plainly are that class's.

    They are if they have the better Brier score that way round, and are no lower in its rows.
    """
    y = sample.y
    weights = sample.weights
    fits_better = total((2 * probabilities - 1) * (2 * y - 1), weights) > 0
    ranks_rightly = total((probabilities - probabilities[0]) * (y - mean(y, weights)), weights) >= 0
    if not (fits_better and ranks_rightly):
        other, event = map(str, outcome.classes)
        raise InputError(
            f"The outcome {outcome.label!r} is {other!r} or {event!r}, and nothing tells which of them the "
            f"probabilities are of. Name it, as in {option('event', other)} or {option('event', event)}."
        )


def _check_order(y: Any, p: Any) -> None:
    """Refuse to match an outcome's labels with an index that only counts the rows that were predicted."""
    if not (isinstance(y, pd.Series) and isinstance(p, pd.Series | pd.DataFrame)):
        return
    only_counts = p.attrs.get(BY_POSITION) and p.index.equals(pd.RangeIndex(len(y)))
    if only_counts and not y.index.equals(p.index):
        raise InputError(
            "The probabilities were predicted for rows with no index, so they cannot be matched to the "
            "outcome's. Pass their .to_numpy() to match the rows by position."
        )


def of_arrays(
    y: Any, p: Any, prevalence: float | None, options: ScoringOptions, features: Any = None
) -> Scored:
    """Any model's outputs, taken as held out."""
    if p is None or np.ndim(y) == 0:
        raise InputError(
            "Pass a model, or else the outcomes and their probabilities, one of each for every row."
        )
    check_names(options, ScoringOptions.__optional_keys__ - {*OFFSET_OPTIONS, "unseen"})
    _check_order(y, p)
    event = options.get("event")
    if has_many_classes(p):
        raise InputError(
            "This takes one probability for each row. Pass one class's column, and whether it occurred."
        )
    if _is_pair_of_columns(p):
        event, place = _event_of_second_column(y, p, event)
        p = p.iloc[:, place] if isinstance(p, pd.DataFrame) else floats(p)[:, place]
    labels = labels_of(y)
    name = str(getattr(p, "name", None) or "p")
    probabilities = read_probabilities(p, name, labels)
    columns = Columns(labels, {name: probabilities}, {}).numbered()
    sample, outcome = read_outcomes(y, columns, event, by_role(options), weighting_of(options, None))
    rows = sample.columns.row_numbers
    if event is None and follows_alphabet(outcome):
        _check_event(outcome, sample, probabilities[rows])
    with np.errstate(divide="ignore"):
        logits = LOGIT.predictor(probabilities[rows])
    sample, given_features = with_features(sample, name, y, features)
    scored = Scored(
        sample=sample,
        eta=logits,
        outcome=outcome.describe(),
        is_held_out=True,
        footnotes=dropped_notes(sample, find_family("binomial")),
        read_as=outcome,
        given_features=given_features,
    )
    return with_prevalence(scored, prevalence).checked()


def has_many_classes(p: Any) -> bool:
    return has_class_columns(p) and np.shape(p)[1] > 2


def of_each_class(
    y: Any, p: Any, prevalence: float | None, options: ScoringOptions, features: Any
) -> dict[Level, Scored | None]:
    """Each class against the rest, from a column of probabilities for each. None if it never occurs."""
    if prevalence is not None or options.get("event") is not None:
        raise InputError("prevalence and event are for a binary outcome. Leave them out for many classes.")
    _check_order(y, p)
    name = str(getattr(y, "name", None) or "y")
    labels = labels_of(y)
    column, kind = read_array(y, name, labels)
    is_known = ~gaps_of(column)
    observed = as_categories(column[is_known], kind, name).observed()
    classes = column_names(p) or sorted(observed.levels, key=str if kind == "text" else float)
    places = np.full(len(labels), np.nan)
    places[is_known] = positions(observed.levels, classes)[observed.codes]
    if (places < 0).any():
        raise InputError(
            f"The columns of the probabilities are {listing(map(repr, classes))}, but the classes of "
            f"{name!r} are {listing(map(repr, observed.levels))}. Name the columns by class, or pass "
            ".to_numpy() if they are in sorted order."
        )
    scored: dict[Level, Scored | None] = dict.fromkeys(classes)
    for place, (level, chances) in enumerate(zip(classes, by_class(p, classes), strict=True)):
        if (places == place).any() and len(observed.levels) > 1:
            is_class = np.where(is_known, places == place, np.nan)
            outcomes = pd.Series(is_class, labels, name=name) if isinstance(y, pd.Series) else is_class
            chances = chances.rename("p") if isinstance(chances, pd.Series) else chances
            each = of_arrays(outcomes, chances, None, options, features)
            scored[level] = replace(each, outcome=f"{name} = {level}", is_part=True)
    return scored


def of_either(
    first: Any, second: Any, prevalence: float | None, options: ScoringOptions, *, as_given: bool = False
) -> Scored:
    """A model and perhaps new rows, or else outcomes and probabilities."""
    if (model := as_model(first)) is not None:
        return of_model(model, second, prevalence, options, as_given=as_given)
    return of_arrays(first, second, prevalence, options)
