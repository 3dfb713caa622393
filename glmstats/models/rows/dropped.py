"""Looks at the rows whose predictors have gaps, before they are dropped or filled."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from glmstats.core.arrays import Indices, deviation, evenly_spaced, mean
from glmstats.core.errors import InputError
from glmstats.design.columns import Columns
from glmstats.design.formula.parsing import term_variables
from glmstats.models.rows.missing import Filling, gaps_of
from glmstats.models.rows.options import Weighting
from glmstats.models.rows.outcome import OutcomeReader
from glmstats.models.rows.preparation import Given, outcomes
from glmstats.models.rows.sample import Sample

#: Dropped rows differ clearly from the others at this z, and this many standard deviations of the outcome.
_CLEAR_Z = 2.6
_CLEAR_SIZE = 0.1
#: So many of them are enough to tell.
_MOST_COMPARED = 20_000


def fillable(given: Given) -> list[str]:
    """The predictors that have no other role. A row that lacks any other column is always dropped."""
    formula = given.formula
    others = {*term_variables((formula.outcome, *formula.offsets)), *chain(formula.sets, *formula.groupings)}
    return [name for name in formula.predictors if name not in others and name not in given.names.values()]


def apart_from(
    given: Given, names: Collection[str], reader: OutcomeReader, weighting: Weighting
) -> tuple[Sample, Indices]:
    """The rows that could be used if some columns had no gaps, and their positions."""
    columns = given.columns
    values = {name: columns[name] for name in (*columns.values, *columns.slots) if name not in names}
    others = Columns(columns.labels, values, columns.kinds).numbered()
    sample = outcomes(given._replace(columns=others), reader, weighting)
    return sample, sample.columns.row_numbers


def with_indicators(given: Given, reader: OutcomeReader, weighting: Weighting) -> Given:
    """The rows with their predictors filled, and the formula with a term for each indicator."""
    names = fillable(given)
    sample, rows = apart_from(given, set(names), reader, weighting)
    filling = Filling.learn(names, given.formula.factors, given.columns.rows(rows), sample.population_weights)
    if taken := [name for name in filling.indicators if name in given.columns]:
        raise InputError(f"The column {taken[0]!r} has the name that an indicator would get. Rename it.")
    formula = replace(given.formula, terms=tuple(sorted((*given.formula.terms, *filling.terms), key=len)))
    return given._replace(formula=formula, columns=filling.apply(given.columns), filling=filling)


def with_dropped_compared(
    kept: Sample, given: Given, names: Collection[str], reader: OutcomeReader, weighting: Weighting
) -> Sample:
    """The rows kept, whose account tells if those dropped for a gap in these columns have other outcomes."""
    if not (gappy := [name for name in names if name in kept.account.missing_by_column]):
        return kept
    rows = np.flatnonzero(np.logical_or.reduce([gaps_of(given.columns[name]) for name in gappy]))
    columns = given.columns.rows(rows[evenly_spaced(len(rows), _MOST_COMPARED)])
    with suppress(InputError):  # they may have no outcomes, or impossible ones
        dropped, _ = apart_from(given._replace(columns=columns), set(names), reader, weighting)
        theirs, ours = (mean(each.y, each.weights) for each in (dropped, kept))
        spread = deviation(kept.y, kept.weights, ddof=0)
        error = spread * (1 / dropped.observations + 1 / kept.observations) ** 0.5
        if abs(theirs - ours) > max(_CLEAR_Z * error, _CLEAR_SIZE * spread):
            return replace(kept, account=replace(kept.account, unlike_outcomes=(theirs, ours)))
    return kept
