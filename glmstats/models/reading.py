"""From what the caller passes, a formula and a frame or a pair of arrays, to named columns."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from glmstats.design.columns import SHARED_FROM, Column, Columns, Frame, Kind, matrix_columns, read_array
from glmstats.design.expressions import Expression, written
from glmstats.design.formula import (
    MOST_COEFFICIENTS,
    Formula,
    Term,
    outcome_of,
    parse_formula,
    term_variables,
)
from glmstats.design.matrix import Design
from glmstats.errors import InputError, check_choice, missing_column
from glmstats.families.registry import find_family
from glmstats.models.estimates import Estimates
from glmstats.models.model import Model
from glmstats.models.new_rows import columns_for
from glmstats.models.outcome import FamilyReader, KnownReader, Outcome
from glmstats.models.sample import ROW_OPTIONS, Sample, prepare, with_options

#: A penalised fit has no covariance, so its matrix may be wider.
MOST_PENALISED = 200_000


class Given(NamedTuple):
    """A formula with the columns that it needs."""

    formula: Formula
    columns: Columns
    #: The column of each option that holds rows, and its name in the caller's data if it has one there.
    names: Mapping[str, str]
    sources: Mapping[str, str | None]

    @classmethod
    def of(cls, formula: Formula, columns: Columns, by_row: Mapping[str, Any]) -> Given:
        columns, names = with_options(columns, by_row)
        sources = {option: by_row[option] if isinstance(by_row[option], str) else None for option in names}
        return cls(formula, columns, names, sources)


def named_columns(by_row: Mapping[str, Any]) -> list[str]:
    return [value for value in by_row.values() if isinstance(value, str)]


def parsed_for(formula: str, available: tuple[str, ...], by_row: Mapping[str, Any]) -> Formula:
    """A formula, checked against the columns of its data."""
    if not isinstance(formula, str):
        raise InputError(
            f"The formula comes first, as a text such as 'y ~ x + z', not a {type(formula).__name__}."
        )
    named = named_columns(by_row)
    parsed = parse_formula(
        formula, tuple(name for name in available if name not in named) if named else available
    )
    for name in set(parsed.mentioned).difference(available):
        raise missing_column(name, available)
    return parsed


def read_parsed(formula: Formula, frame: Frame, by_row: Mapping[str, Any]) -> Given:
    columns = frame.read(dict.fromkeys([*formula.variables, *named_columns(by_row)]), formula.main_effects)
    return Given.of(formula, columns, by_row)


def read_frame(formula: str, data: Any, by_row: Mapping[str, Any]) -> Given:
    frame = Frame(data if isinstance(formula, str) else {"": []})
    return read_parsed(parsed_for(formula, frame.names, by_row), frame, by_row)


def read_arrays(X: Any, y: Any, by_row: Mapping[str, Any], intercept: bool, is_penalised: bool) -> Given:
    if hasattr(X, "columns"):
        frame = Frame(X)
        predictors = tuple(name for name in frame.names if name not in named_columns(by_row))
        columns = frame.read(frame.names, predictors)
    else:
        columns = matrix_columns(X)
        predictors = tuple(columns.slots)
        columns = columns.owned() if len(columns) * len(predictors) <= SHARED_FROM else columns
    if len(predictors) + intercept > (most := MOST_PENALISED if is_penalised else MOST_COEFFICIENTS):
        raise InputError(
            f"X has {len(predictors):,} columns, but the limit is {most:,} coefficients"
            + f", or {MOST_PENALISED:,} with a penalty (alpha)" * (not is_penalised)
            + "."
        )
    read = _read_outcome(y, columns)
    return Given.of(_array_formula(tuple(read), predictors, bool(intercept)), columns.adding(read), by_row)


def _read_outcome(y: Any, columns: Columns) -> dict[str, tuple[Column, Kind]]:
    """An array of outcomes, or of successes and failures, under names that the columns do not have."""
    pair = np.ndim(y) == 2 and np.shape(y)[1] == 2
    outcome = "y" if not isinstance(getattr(y, "name", None), str) or not y.name else y.name
    given = dict(zip(("successes", "failures"), np.asarray(y).T, strict=True)) if pair else {outcome: y}
    return {
        name + "_" * (name in columns): read_array(values, name, columns.labels)
        for name, values in given.items()
    }


def read_outcomes(y: Any, columns: Columns, event: Any, by_row: Mapping[str, Any]) -> tuple[Sample, Outcome]:
    """Binary outcomes beside some columns, with no model."""
    for option in by_row:
        check_choice("An option here", option, ("freq_weights", "groups"))
    read = _read_outcome(y, columns)
    given = Given.of(_array_formula(tuple(read), (), True), columns.adding(read), by_row)
    return prepare(given.formula, given.columns, given.names, FamilyReader(find_family("binomial"), event))[
        :2
    ]


def read_labelled(model: Estimates, data: Any, overrides: Mapping[str, Any]) -> tuple[Sample, Design]:
    """More rows for a model, with their outcome: a frame, or a matrix and its outcomes as a pair.

    They must have the model's offset and exposure. Its weights and groups count if they have those too.
    """
    for option in overrides:
        check_choice("An option here", option, ROW_OPTIONS)
    if model.is_streamed(data):
        raise InputError(
            "These rows must be in memory. Take a random sample of the Dask frame, and compute it."
        )
    outcome, (data, y) = (
        outcome_of(model.formula),
        data if isinstance(data, tuple) and len(data) == 2 else (data, None),
    )
    available = Frame(data) if isinstance(data, Mapping) or hasattr(data, "columns") else ()
    by_row = {
        option: name
        for option, name in model.row_options.items()
        if option in ("offset", "exposure") or (name and name in available)
    }
    by_row |= {option: given for option, given in overrides.items() if given is not None}
    for option in (option for option, source in by_row.items() if source is None):
        raise InputError(
            f"The model was fitted with an array as its {option}. Pass {option}= for these rows."
        )
    if y is None and available == ():
        raise InputError("A matrix needs its outcomes. Pass both as a pair: (X, y).")
    more = [
        *(outcome.variables if y is None else ()),
        *term_variables(model.offset_terms),
        *named_columns(by_row),
    ]
    columns = columns_for(data, model.encoder, more)
    if y is not None:
        columns = columns.adding(read := _read_outcome(y, columns))
        outcome = _array_formula(tuple(read), (), True).outcome
    given = Given.of(Formula(model.formula, outcome, (), model.offset_terms), columns, by_row)
    reader = KnownReader(model.outcome, model.family if isinstance(model, Model) else None)
    sample = prepare(given.formula, given.columns, given.names, reader, model.encoder.state)[0]
    return sample, model.encoder.encode(sample.columns)


def read_either(
    first: Any,
    second: Any,
    by_row: Mapping[str, Any],
    intercept: bool,
    is_penalised: bool,
    copy: bool = False,
) -> Given:
    """A formula and its data, or else a matrix and its outcome."""
    if isinstance(first, str):
        if not intercept:
            raise InputError("intercept=False is for a matrix. In a formula, write '- 1'.")
        return read_frame(first, second, by_row)
    if isinstance(second, str):
        raise InputError("The formula comes first, and then the data.")
    return read_arrays(first, second, by_row, intercept, is_penalised)


@lru_cache(maxsize=64)
def _array_formula(outcomes: tuple[str, ...], predictors: tuple[str, ...], intercept: bool) -> Formula:
    outcome = Expression.column(outcomes[0])
    if len(outcomes) == 2:
        outcome = Expression.parse(f"cbind({', '.join(outcomes)})")
    shown = list(map(written, predictors)) if len(predictors) <= 12 else ["."]
    left = outcome.label if len(outcomes) == 2 else written(outcome.label)
    text = f"{left} ~ {' + '.join(shown if intercept else ('0', *shown)) or '1'}"
    terms: list[Term] = [(Expression.column(name),) for name in predictors]
    return Formula(text, outcome, ((), *terms) if intercept else tuple(terms))
