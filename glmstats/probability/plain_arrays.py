"""Outcomes beside probabilities that come as plain arrays, from any model."""

from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Mask, Vector, floats, mean, total
from glmstats.design.columns import Columns
from glmstats.design.frames import read_array
from glmstats.design.levels import as_numbers, positions
from glmstats.errors import InputError, check_choice, in_rows
from glmstats.families.links import LOGIT
from glmstats.families.registry import find_family
from glmstats.inputs import Level
from glmstats.models.capabilities import as_model
from glmstats.models.model import BY_POSITION
from glmstats.probability.scored import Scored
from glmstats.probability.scoring import (
    ScoringOptions,
    dropped_notes,
    of_model,
    row_options_of,
    weighting_of,
    with_prevalence,
)
from glmstats.rows.options import OFFSET_OPTIONS
from glmstats.rows.outcome import Outcome, follows_alphabet
from glmstats.rows.reading import read_outcomes
from glmstats.rows.sample import Sample
from glmstats.spelling import option

#: Two probabilities that were each rounded to two decimals add up to 1 within this.
_ROUNDED_TOTAL = 0.011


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


def of_arrays(y: Any, p: Any, prevalence: float | None, options: ScoringOptions) -> tuple[Scored, Mask]:
    """Any model's outputs, taken as held out; and which of the rows given were kept."""
    if p is None or np.ndim(y) == 0:
        raise InputError(
            "Pass a model, or else the outcomes and their probabilities, one of each for every row."
        )
    for name in options:
        check_choice(
            "An option here", name, sorted(ScoringOptions.__optional_keys__ - {*OFFSET_OPTIONS, "unseen"})
        )
    _check_order(y, p)
    event = options.get("event")
    if _is_pair_of_columns(p):
        event, place = _event_of_second_column(y, p, event)
        p = p.iloc[:, place] if isinstance(p, pd.DataFrame) else floats(p)[:, place]
    labels = y.index if isinstance(y, pd.Series) else range(len(y))
    name = str(getattr(p, "name", None) or "p")
    probabilities = as_numbers(read_array(p, name, labels)[0], name, labels)
    if (is_outside := (probabilities < 0) | (probabilities > 1)).any():
        raise InputError(
            f"The probabilities {name!r} must lie between 0 and 1, but do not "
            f"{in_rows(is_outside, labels, probabilities)}. Divide percentages by 100, and turn log-odds or "
            "scores into probabilities first."
        )
    columns = Columns(labels, {name: probabilities}, {}).numbered()
    sample, outcome = read_outcomes(y, columns, event, row_options_of(options), weighting_of(options, None))
    rows = sample.columns.row_numbers
    if event is None and follows_alphabet(outcome):
        _check_event(outcome, sample, probabilities[rows])
    with np.errstate(divide="ignore"):
        logits = LOGIT.predictor(probabilities[rows])
    scored = Scored(
        sample=sample,
        eta=logits,
        outcome=outcome.describe(),
        is_held_out=True,
        footnotes=dropped_notes(sample, find_family("binomial")),
        read_as=outcome,
    )
    return with_prevalence(scored, prevalence).checked(), np.bincount(rows, minlength=len(probabilities)) > 0


def of_either(
    first: Any, second: Any, prevalence: float | None, options: ScoringOptions, *, as_given: bool = False
) -> Scored:
    """A model and perhaps new rows, or else outcomes and probabilities."""
    if (model := as_model(first)) is not None:
        return of_model(model, second, prevalence, options, as_given=as_given)
    return of_arrays(first, second, prevalence, options)[0]
