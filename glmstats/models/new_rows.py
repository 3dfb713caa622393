"""Reads the rows that a model is asked to predict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glmstats import text
from glmstats.arrays import Mask, Vector
from glmstats.design.columns import Columns, Frame, array_names, matrix_columns
from glmstats.design.encoder import Encoder
from glmstats.design.evaluation import Evaluator
from glmstats.design.expressions import Expression
from glmstats.design.formula import term_variables
from glmstats.design.matrix import Design
from glmstats.errors import InputError, listing
from glmstats.models.sample import complete_rows, not_negative, total_offset, with_options


class NewRows(NamedTuple):
    """Rows to predict. The design, offset and weights are those of the complete ones."""

    labels: Sequence[Any]
    complete: Mask | None
    design: Design
    offset: Vector | None
    weights: Vector | None

    @classmethod
    def read(
        cls, data: Any, encoder: Encoder, offsets: tuple[Expression, ...], options: Mapping[str, Any]
    ) -> NewRows:
        """``options`` holds the offset, exposure and variance weights, each as a name or as values."""
        named = [value for value in options.values() if isinstance(value, str)]
        given, names = with_options(columns_for(data, encoder, [*term_variables(offsets), *named]), options)
        columns, complete, _ = complete_rows(given)
        weights = (
            not_negative(columns, names["var_weights"], "The weight") if "var_weights" in names else None
        )
        offset = total_offset(Evaluator(columns, encoder.state), offsets, names)
        return cls(given.labels, complete, encoder.encode(columns), offset, weights)

    def scattered(self, values: Vector) -> Vector:
        """Values for the complete rows, with NaN for the others."""
        if self.complete is None:
            return values
        result = np.full(len(self.complete), np.nan)
        result[self.complete] = values
        return result


def columns_for(data: Any, encoder: Encoder, more: list[str]) -> Columns:
    structure = encoder.structure
    variables = list(structure.holding)
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        alone = [structure.by_expression[term[0]] for term in structure.terms if len(term) == 1]
        plain = [str(factor.expression.bare) for factor in alone if not factor.fields]
        return Frame(data).read(dict.fromkeys([*variables, *more]), plain)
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
