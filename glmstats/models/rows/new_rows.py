"""Reads the rows that a model is asked to predict."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arguments import Level
from glmstats.core.arrays import Mask, Matrix, Vector
from glmstats.core.errors import InputError, listing
from glmstats.core.spelling import either, option
from glmstats.design.columns import Categories, Columns
from glmstats.design.encoder import Encoder
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.levels import MISSING, UnseenLevelError, positions
from glmstats.design.frames import Frame, array_names, is_frame, matrix_columns
from glmstats.design.matrix import Design
from glmstats.design.value_labels import as_fitted
from glmstats.models.rows.preparation import complete_rows, not_negative, total_offset, with_options
from glmstats.models.rows.sample import checksum
from glmstats.models.rows.terms import Terms

UNSEEN = ("error", "missing", "average")


class NewRows(NamedTuple):
    """Rows to predict. The design, offset and weights are those of the complete ones."""

    index: pd.Index
    complete: Mask | None
    columns: Columns
    design: Design
    offset: Vector | None
    weights: Vector | None
    #: By the name of each factor that has any, the rows with a new level. The design has its first level
    #: there.
    unseen: Mapping[str, Mask] = {}

    @classmethod
    def read(cls, data: Any, terms: Terms, options: Mapping[str, Any], unseen: str = "error") -> NewRows:
        """``options`` holds the offset, exposure and variance weights that apply, as names or as values."""
        check_sources(options)
        named = [value for value in options.values() if isinstance(value, str)]
        given, names = with_options(columns_for(data, terms, [*terms.other_inputs, *named]), options)
        if terms.filling is not None:
            given = terms.filling.apply(given, to_every_factor=True)
        columns, complete, _ = complete_rows(given, checksum(given))

        def is_averaged(level: Level) -> bool:
            return unseen == "average" or (level == MISSING and terms.filling is not None)

        if unseen == "missing":
            _, is_new = with_known_levels(terms.encoder, columns, lambda level: not is_averaged(level))
            if is_new:
                is_known = ~np.logical_or.reduce(list(is_new.values()))
                columns = columns.rows(np.flatnonzero(is_known))
                complete = np.ones(len(given), dtype=bool) if complete is None else complete
                complete[complete] = is_known
        levels, is_new = (
            with_known_levels(terms.encoder, columns, is_averaged) if is_averaged(MISSING) else ({}, {})
        )
        return cls(
            index=given.index,
            complete=complete,
            columns=columns,
            design=encoded(terms.encoder, columns, levels),
            offset=total_offset(Evaluator(columns, terms.encoder.state), terms.offsets, names),
            weights=not_negative(columns, names["var_weights"], "The weight")
            if "var_weights" in names
            else None,
            unseen=is_new,
        )

    def scattered(self, values: Matrix) -> Matrix:
        """Values for the complete rows, along the last axis, with NaN for the others."""
        if self.complete is None:
            return values
        result = np.full((*values.shape[:-1], len(self.complete)), np.nan)
        result[..., self.complete] = values
        return result


def encoded(encoder: Encoder, columns: Columns, levels: Mapping[str, Categories]) -> Design:
    try:
        return encoder.encode(columns, levels)
    except UnseenLevelError as error:
        raise InputError(
            f"{error} Or pass {option('unseen', 'average')} or {option('unseen', 'missing')}."
        ) from None


def with_known_levels(
    encoder: Encoder, columns: Columns, is_chosen: Callable[[Level], bool]
) -> tuple[dict[str, Categories], dict[str, Mask]]:
    """By factor with chosen new levels: its column with the first level in their place; and their rows."""
    levels = {}
    is_new = {}
    for factor in encoder.structure.factors:
        if factor.levels is None or factor.admits_new_levels:
            continue
        column = encoder.categories(factor, columns)
        places = positions(column.levels, factor.levels)
        is_replaced = np.array(
            [place < 0 and is_chosen(level) for place, level in zip(places, column.levels, strict=True)],
            dtype=bool,
        )
        if is_replaced[column.codes].any():
            first = factor.levels[0]
            known = tuple(
                first if new else level for new, level in zip(is_replaced, column.levels, strict=True)
            )
            levels[factor.name] = Categories(column.codes, known)
            is_new[factor.name] = is_replaced[column.codes]
    return levels, is_new


def check_sources(by_row: Mapping[str, Any]) -> None:
    """Refuse rows that lack an option which the model was given as an array."""
    if lacking := [name for name, source in by_row.items() if source is None]:
        spelled = either(python=f"{lacking[0]}=", shell=f"--{lacking[0].replace('_', '-')}")
        raise InputError(
            f"The model was fitted with an array as its {lacking[0]}. Pass {spelled} for these rows."
        )


def columns_for(data: Any, terms: Terms, more: list[str]) -> Columns:
    structure = terms.structure
    variables = terms.predictors
    if isinstance(data, Columns):
        return data
    if not is_frame(data) and terms.inputs == (terms.stated,):
        data = {terms.stated: data}
    if is_frame(data):
        alone = [structure.by_expression[term[0]] for term in structure.terms if len(term) == 1]
        plain = [str(factor.expression.bare) for factor in alone if not factor.fields]
        columns = Frame(data).read(dict.fromkeys([*variables, *more]), plain)
        labelled = [name for name in columns.values if name in columns.codes]
        return columns.replacing(
            {name: as_fitted(columns, name, terms.known_levels(name)) for name in labelled}
        )
    if variables != array_names(len(variables)):
        raise InputError(
            f"This model matches columns by name. Pass a frame or a dict with "
            f"{listing(map(repr, variables))}."
        )
    columns = matrix_columns(data)
    if len(columns.slots) != len(variables):
        raise InputError(
            f"The matrix has {text.counted(len(columns.slots), 'column')}, but the model was fitted to "
            f"{len(variables)}. Give a row for each prediction, without a column for the intercept."
        )
    return columns
