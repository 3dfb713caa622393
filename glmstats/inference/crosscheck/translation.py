"""A fit's terms as a formula from which statsmodels builds its own design."""

import threading
from typing import Any

import numpy as np
import pandas as pd
lazy from formulaic.materializers.types import FactorValues
lazy from statsmodels import formula
lazy from statsmodels.genmod.generalized_linear_model import GLM

from glmstats.core.arrays import Matrix, floats
from glmstats.core.errors import InputError
from glmstats.design.columns import Categories
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import Call, Constant, Name, Node
from glmstats.design.formula.functions import FUNCTIONS
from glmstats.design.layout import Factor
from glmstats.models.fit import Fit

#: statsmodels chooses its formula engine by a global option.
ENGINE_LOCK = threading.Lock()
#: Values that were learned from the same rows differ by less than this share of the largest.
_SAME = 1e-10


class Translation:
    """The fit's terms as a formula on plainly named columns of raw data."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.columns = fit.sample.columns
        self.data: dict[str, Any] = {"y": fit.sample.y}
        self.context: dict[str, Any] = {"np": np}
        self.supplied: list[str] = []
        structure = fit.terms.structure
        codes = {factor.expression: self._factor(factor) for factor in structure.factors}
        terms = [":".join(codes[expression] for expression in term) for term in structure.terms if term]
        self.formula = " + ".join(
            [f"y ~ {int(structure.has_intercept or structure.absorbs_constant)}", *terms]
        )

    def _add(self, values: Any, target: dict[str, Any]) -> str:
        name = f"v{len(self.data) + len(self.context)}"
        target[name] = values
        return name

    def _factor(self, factor: Factor) -> str:
        node = factor.expression.node
        if factor.levels is None:
            code = self._code(node)
            return self._supply(factor) if code is None else code if isinstance(node, Name) else f"I({code})"
        values = Evaluator(self.columns, self.fit.terms.encoder.state).values(node, factor.expression.label)
        labels = values.labels() if isinstance(values, Categories) else values
        levels = pd.Index(factor.levels, dtype=object if isinstance(values, Categories) else np.float64)
        name = self._add(pd.Categorical(labels, categories=levels), self.data)
        scheme = factor.contrast or f"treatment({self._add(levels[factor.reference], self.context)})"
        return f"C({name}, contr.{scheme})"

    def _supply(self, factor: Factor) -> str:
        self.supplied.append(factor.expression.label)
        values = Evaluator(self.columns, self.fit.terms.encoder.state).values(
            factor.expression.node, factor.expression.label
        )
        if values.ndim == 1:
            return self._add(values, self.data)
        basis = FactorValues(
            dict(enumerate(values)), kind="numerical", spans_intercept=factor.spans, drop_field=0
        )
        return f"I({self._add(basis, self.context)})"

    def _code(self, node: Node) -> str | None:
        """Python for a numeric expression, or None if statsmodels' formulas lack part of it."""
        if isinstance(node, Constant):
            return None if isinstance(node.value, str) else self._add(float(node.value), self.context)
        if isinstance(node, Name):
            column = self.columns[node.column]
            return None if isinstance(column, Categories) else self._add(column, self.data)
        arguments = [self._code(argument) for argument in node.arguments]
        if None in arguments:
            return None
        if node.function in FUNCTIONS and hasattr(np, node.function):
            return f"(1.0 * np.{node.function}({', '.join(map(str, arguments))}))"
        return self._transform(node, str(arguments[0]))

    def _transform(self, node: Call, argument: str) -> str | None:
        state = self.fit.terms.encoder.state.get(node.text, {})
        if node.function == "bs":
            degree = state["degree"]
            knots = state["knots"]
            options = (
                None,
                knots[degree + 1 : -degree - 1],
                degree,
                state["spans"],
                knots[0],
                knots[-1],
                state["beyond"],
            )
            return f"bs({argument}, {', '.join(map(repr, options))})"
        if node.function in ("center", "scale", "standardize", "poly") and self._was_learned_here(node):
            given = [*map(repr, node.options[0]), *(f"{name}={value!r}" for name, value in node.options[1])]
            return f"{node.function}({', '.join([argument, *given])})"
        return None

    def _was_learned_here(self, node: Call) -> bool:
        """Whether statsmodels, which sees only these rows and no weights, would learn what the fit did."""
        fitted = Evaluator(self.columns, self.fit.terms.encoder.state).values(node, node.text)
        try:
            afresh = Evaluator(self.columns, {}, learning=True).values(node, node.text)
        except InputError:  # too few distinct values are among them
            return False
        return bool(np.allclose(afresh, fitted, rtol=0, atol=_SAME * np.abs(fitted).max()))

    def design(self) -> Matrix:
        with ENGINE_LOCK:
            before = formula.options.formula_engine, formula.options.ordering
            formula.options.formula_engine = "formulaic"
            formula.options.ordering = "degree"
            try:
                built = GLM.from_formula(
                    self.formula, pd.DataFrame(self.data), eval_env=self.context, hasconst=False
                )
            finally:
                formula.options.formula_engine, formula.options.ordering = before
        return floats(built.exog)
