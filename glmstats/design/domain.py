"""Finds the rows in which a model's terms can be evaluated."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmstats.arrays import Mask, Vector
from glmstats.design.columns import Columns
from glmstats.design.encoder import Encoder
from glmstats.design.evaluation import Evaluator
from glmstats.design.expressions import Node
from glmstats.design.levels import as_categories, positions


@dataclass(frozen=True, kw_only=True)
class _Marking(Evaluator):
    """Marks the rows that an ``Evaluator`` would refuse, and goes on."""

    is_defined: Mask

    def _finite(self, values: Any, node: Node, label: str) -> Vector:
        is_finite = np.isfinite(values)
        self.is_defined[:] &= np.atleast_2d(is_finite).all(axis=0)
        return super()._finite(np.where(is_finite, values, 1.0), node, label)


def defined_rows(encoder: Encoder, columns: Columns, variable: str) -> Mask:
    """The rows in which every function of a variable is finite, or gives a level that the model knows."""
    evaluator = _Marking(columns, encoder.state, is_defined=np.ones(len(columns), dtype=bool))
    for factor in encoder.structure.factors:
        expression = factor.expression
        if variable in expression.variables and expression.bare is None:
            values = evaluator.values(expression.node, expression.label)
            if factor.levels is not None:
                groups = as_categories(values, evaluator.kind(expression.node), factor.name)
                evaluator.is_defined[:] &= positions(groups.levels, factor.levels)[groups.codes] >= 0
    return evaluator.is_defined
