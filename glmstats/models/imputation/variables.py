"""A predictor as the regressions among the predictors see it."""

from dataclasses import dataclass, replace

import numpy as np

from glmstats.arrays import Indices, Matrix, Vector, floats
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.encoder import Structure
from glmstats.rows.missing import imputed_rows

#: A factor can be imputed, or help to impute others, with up to so many levels.
MOST_LEVELS = 50


@dataclass(eq=False)
class Variable:
    """A predictor's present values: numbers, or a factor's codes."""

    name: str
    values: Vector
    #: The factor, if it is one; and where it has gaps.
    factor: Categories | None
    gaps: Indices
    #: If it is discrete, its values.
    distinct: Vector | None

    @classmethod
    def of(cls, name: str, columns: Columns, *, is_factor: bool) -> Variable:
        column = columns[name]
        factor = column if isinstance(column, Categories) else None
        values = floats(column.codes) if isinstance(column, Categories) else column.copy()
        distinct = np.unique(values)
        is_discrete = is_factor or factor is not None or len(distinct) <= 2
        gaps = np.flatnonzero(imputed_rows([name], columns))
        return cls(name, values, factor, gaps, distinct if is_discrete else None)

    @property
    def observed(self) -> Vector:
        return np.delete(self.values, self.gaps)

    def column(self, values: Vector) -> Column:
        return values if self.factor is None else replace(self.factor, codes=values.astype(np.intp))

    def regressors(self) -> Matrix:
        return regressors(self.values, self.distinct)


def variables_of(structure: Structure, columns: Columns) -> list[Variable]:
    factors = {each.expression.bare for each in structure.factors if each.levels is not None}
    return [Variable.of(name, columns, is_factor=name in factors) for name in structure.terms_by_variable]


def regressors(values: Vector, distinct: Vector | None) -> Matrix:
    """Standardised columns, as rows: the numbers, or else an indicator of each value after the first."""
    if distinct is None:
        rows = values[None]
    elif len(distinct) <= MOST_LEVELS:
        rows = floats(values == distinct[1:, None])
    else:
        rows = np.zeros((0, len(values)))
    centred = rows - rows.mean(axis=1, keepdims=True)
    return floats(centred / np.maximum(np.sqrt((centred**2).mean(axis=1, keepdims=True)), 1e-300))
