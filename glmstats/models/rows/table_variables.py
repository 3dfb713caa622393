"""Reads a column or an expression that may have gaps, as numbers or as groups."""

import numpy as np

from glmstats.core.arrays import Vector
from glmstats.core.errors import InputError
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.levels import as_categories
from glmstats.design.splines.basis import State
from glmstats.models.rows.missing import gaps_of

#: More groups than this cannot be read in a table.
MOST_GROUPS = 60


def values_of(
    expression: Expression, columns: Columns, state: dict[str, State], *, as_groups: bool
) -> Column:
    """NaN or the code -1 marks a gap. Text, truth values, bands and ``C()`` always give groups.

    What a transform learns, such as its quantiles, is added to ``state``.
    """
    inputs = [columns[name] for name in expression.variables]
    is_gap = np.logical_or.reduce([gaps_of(each) for each in inputs])
    if not inputs or is_gap.all():
        return np.full(len(columns), np.nan)
    rows = np.flatnonzero(~is_gap)
    present = Columns(columns.labels, dict(zip(expression.variables, inputs, strict=True)), columns.kinds)
    evaluator = Evaluator(present.rows(rows) if is_gap.any() else present, state, learning=True)
    values = evaluator.values(expression.node, expression.label)
    kind = evaluator.kind(expression.node)
    if not (as_groups or isinstance(values, Categories) or kind == "bool" or expression.coding is not None):
        numbers: Vector = np.full(len(columns), np.nan)
        numbers[rows] = evaluator.numbers(expression.node, expression.label)
        return numbers
    groups = as_categories(values, kind, expression.label).observed()
    codes = np.full(len(columns), -1, dtype=np.intp)
    codes[rows] = groups.codes
    return Categories(codes, groups.levels, declared=True)


def groups_of(expression: Expression, columns: Columns, state: dict[str, State]) -> Categories:
    groups = values_of(expression, columns, state, as_groups=True)
    if not isinstance(groups, Categories):
        raise InputError(f"{expression.label!r} has no values, so it makes no groups.")
    if len(groups.levels) > MOST_GROUPS:
        raise InputError(
            f"{expression.label!r} has {len(groups.levels):,} values, and a table takes {MOST_GROUPS}. Make "
            f"bands of it, as in 'qcut({expression.label}, 3)'."
        )
    return groups
