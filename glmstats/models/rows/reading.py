"""From what the caller passes, a formula and a frame or a pair of arrays, to named columns."""

from collections.abc import Container, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from glmstats.core.errors import InputError, missing_column
from glmstats.design.columns import ROW, SHARED_FROM, Column, Columns, Kind
from glmstats.design.formula.expressions import Expression, written
from glmstats.design.formula.parsing import MOST_COEFFICIENTS, Formula, Term, outcome_of, parse_formula
from glmstats.design.frames import Frame, is_frame, matrix_columns, read_array
from glmstats.engine.families.registry import find_family
from glmstats.models.rows.dropped import with_dropped_compared
from glmstats.models.rows.new_rows import check_sources, columns_for
from glmstats.models.rows.options import OFFSET_OPTIONS, Weighting
from glmstats.models.rows.outcome import FamilyReader, KnownReader, Outcome, OutcomeReader
from glmstats.models.rows.preparation import Given, learn, without_design
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms

#: A penalised fit has no covariance, so its matrix may be wider.
MOST_PENALISED = 200_000


def is_streamed(data: object) -> bool:
    """Whether the data is a Dask frame."""
    return hasattr(data, "map_partitions")


def check_in_memory(data: object) -> None:
    if is_streamed(data):
        raise InputError(
            "These rows must be in memory. Take a random sample of the Dask frame, and compute it."
        )


def named_columns(by_row: Mapping[str, Any]) -> list[str]:
    return [value for value in by_row.values() if isinstance(value, str)]


def check_formula_comes_first(formula: object) -> None:
    if not isinstance(formula, str):
        raise InputError(
            f"The formula comes first, as a text such as 'y ~ x + z', not a {type(formula).__name__}."
        )


def parsed_for(formula: str, available: tuple[str, ...], by_row: Mapping[str, Any]) -> Formula:
    """A formula, checked against the columns of its data."""
    check_formula_comes_first(formula)
    named = named_columns(by_row)
    parsed = parse_formula(
        formula, tuple(name for name in available if name not in named) if named else available
    )
    if absent := set(parsed.mentioned).difference(available):
        raise missing_column(min(absent), available)
    return parsed


def read_parsed(formula: Formula, frame: Frame, by_row: Mapping[str, Any]) -> Given:
    columns = frame.read(dict.fromkeys([*formula.variables, *named_columns(by_row)]), formula.main_effects)
    labels = {name: label for name, label in frame.variable_labels.items() if name in columns}
    return Given.of(formula, columns, by_row)._replace(labels=labels)


def read_frame(formula: str, data: Any, by_row: Mapping[str, Any]) -> Given:
    frame = Frame(data)
    return read_parsed(parsed_for(formula, frame.names, by_row), frame, by_row)


def read_arrays(X: Any, y: Any, by_row: Mapping[str, Any], intercept: bool, is_wide: bool) -> Given:
    if hasattr(X, "columns"):
        frame = Frame(X)
        predictors = tuple(name for name in frame.names if name not in named_columns(by_row))
        columns = frame.read(frame.names, predictors)
    else:
        columns = matrix_columns(X)
        predictors = tuple(columns.slots)
        columns = columns.owned() if len(columns) * len(predictors) <= SHARED_FROM else columns
    if len(predictors) + intercept > (MOST_PENALISED if is_wide else MOST_COEFFICIENTS):
        raise InputError(
            f"X has {len(predictors):,} columns, but the limit is {MOST_COEFFICIENTS:,} coefficients, or "
            f"{MOST_PENALISED:,} with a penalty (alpha)."
        )
    read = _read_outcome(y, columns)
    return Given.of(_array_formula(tuple(read), predictors, bool(intercept)), columns.adding(read), by_row)


def _read_outcome(y: Any, columns: Columns) -> dict[str, tuple[Column, Kind]]:
    """An array of outcomes, or of successes and failures, under names that the columns do not have."""
    pair = np.ndim(y) == 2 and np.shape(y)[1] == 2
    outcome = "y" if not isinstance(getattr(y, "name", None), str) or not y.name else y.name
    given = dict(zip(("successes", "failures"), np.asarray(y).T, strict=True)) if pair else {outcome: y}
    return {
        unused_name(name, columns): read_array(values, name, columns.labels) for name, values in given.items()
    }


def unused_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def read_outcomes(
    y: Any, columns: Columns, event: Any, by_row: Mapping[str, Any], weighting: Weighting
) -> tuple[Sample, Outcome]:
    """Binary outcomes beside some columns, with no model."""
    outcomes = _read_outcome(y, columns)
    given = Given.of(_array_formula(tuple(outcomes), (), True), columns.adding(outcomes), by_row)
    reader = FamilyReader(find_family("binomial"), event)
    terms, sample = learn(given, reader, weighting)
    known = KnownReader(terms.outcome, reader.family)
    return with_dropped_compared(sample, given, set(columns.values) - {ROW}, known, weighting), terms.outcome


def read_labelled(
    terms: Terms, reader: OutcomeReader, weighting: Weighting, data: Any, overrides: Mapping[str, Any]
) -> Sample:
    """More rows for a model, with their outcome and as yet no design: a frame, or the pair (X, y).

    They must have the model's offset and exposure. Its weights and groups count if they have those too.
    """
    check_in_memory(data)
    data, y = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
    if y is None and not is_frame(data):
        raise InputError("A matrix needs its outcomes. Pass both as a pair: (X, y).")
    available = Frame(data).names if is_frame(data) else ()
    by_row = {
        option: name
        for option, name in terms.row_options.items()
        if option in OFFSET_OPTIONS or name in available
    }
    if overrides.get("groups") is not None:
        by_row.pop("second_groups", None)
    by_row |= {option: values for option, values in overrides.items() if values is not None}
    check_sources(by_row)
    outcome = outcome_of(terms.formula)
    more = [*(outcome.variables if y is None else ()), *terms.other_inputs, *named_columns(by_row)]
    columns = columns_for(data, terms, more)
    columns = columns if terms.filling is None else terms.filling.apply(columns)
    columns = columns.numbered()
    if y is not None:
        outcomes = _read_outcome(y, columns)
        columns = columns.adding(outcomes)
        outcome = _array_formula(tuple(outcomes), (), True).outcome
    given = Given.of(Formula(terms.formula, outcome, (), terms.offsets), columns, by_row)
    sample = without_design(given, reader, weighting, terms.encoder)
    predictors = set(terms.predictors).difference(terms.other_inputs, given.names.values())
    return with_dropped_compared(sample, given, predictors, reader, weighting)


def check_keeps_intercept(intercept: bool) -> None:
    """For a call with a formula."""
    if not intercept:
        raise InputError("intercept=False is for a matrix. In a formula, write '- 1'.")


def read_either(first: Any, second: Any, by_row: Mapping[str, Any], intercept: bool, is_wide: bool) -> Given:
    """A formula and its data, or else a matrix and its outcome."""
    if isinstance(first, str):
        check_keeps_intercept(intercept)
        return read_frame(first, second, by_row)
    if isinstance(second, str):
        raise InputError("The formula comes first, and then the data.")
    return read_arrays(first, second, by_row, intercept, is_wide)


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
