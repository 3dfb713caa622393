"""The proportional odds model, and the score test of its assumption."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.core.errors import InputError
from glmstats.core.intervals import Test
from glmstats.design.formula.parsing import term_label
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.cholesky import Cholesky, strong_columns
from glmstats.engine.classes import ClassProblem
from glmstats.engine.families.classes import ClassFamily, Cumulative
from glmstats.engine.stacks import Stack
from glmstats.models.kinds.base import InfinitePart, Optimum, Solver
from glmstats.models.kinds.classes import ClassLikelihood
from glmstats.models.rows.terms import Terms

#: The test of proportional odds is left out when the model that it tests against has more coefficients.
_MOST_TESTED = 3000
#: A slope adds nothing to that model when less than this share of its information is new.
_NOTHING_NEW = 1e-10
#: A test of proportional odds fails below this p-value.
FAILS = 0.05
ALL_TERMS = "All terms"


class Ordinal(ClassLikelihood):
    kind: ClassVar[str] = "ordinal"
    family_type: ClassVar[type[ClassFamily]] = Cumulative
    offset_sign: ClassVar[int] = -1

    @classmethod
    def of(cls, terms: Terms) -> Self:
        if not terms.structure.has_intercept:
            raise InputError(
                "An ordinal model's thresholds are its intercepts. Take the '- 1' or '0 +' out of the "
                "formula."
            )
        return super().of(terms)

    def names(self, terms: Terms) -> pd.Index:
        thresholds = (f"{low}|{high}" for low, high in pairwise(terms.outcome.classes))
        return pd.Index([*thresholds, *terms.structure.names[1:]])

    def shaped(self, values: Vector, terms: Terms) -> pd.Series:
        return pd.Series(np.array(values[self.family.classes - 1 :]), terms.structure.names[1:])

    def limiting_probabilities(self, eta: Matrix, infinite_part: InfinitePart) -> Matrix:
        return self.family.probabilities(eta + list(map(infinite_part, np.eye(len(eta)))))

    def assumption_tests(self, optimum: Optimum) -> dict[str, Test]:
        sample = optimum.sample
        solution = optimum.solution
        sample.check_unchanged()
        if optimum.pilot is not None:  # a score test needs the maximum of the rows that it is on
            solution = self.maximise(sample, Solver(), has_intercept=True)[1]
        assert solution.classes.columns is not None
        kept = solution.classes.columns.kept
        groups = {ALL_TERMS: np.arange(1, len(kept))}
        for term, columns in optimum.terms.structure.columns.items():
            if term:
                groups[term_label(term)] = np.flatnonzero(np.isin(kept, columns))
        if sample.sampling_weights is not None:
            reason = "it does not hold under sampling weights"
        elif solution.separated is not None:
            reason = "the fit is separated"
        elif self.family.classes == 2:
            reason = "two classes have one threshold"
        elif (self.family.classes - 1) * len(kept) > _MOST_TESTED:
            reason = "the model is too large"
        else:
            return _proportional_odds(self.working_problem(sample, solution), solution.beta, groups)
        return dict.fromkeys(groups, Test.unavailable(reason))


def not_proportional(optimum: Optimum) -> dict[str, float]:
    """The p-value of each term whose own test of proportional odds fails, with the smallest first."""
    failing = [
        (test.p_value, term)
        for term, test in (optimum.assumption_tests or {}).items()
        if term != ALL_TERMS and test.p_value < FAILS
    ]
    return {term: p_value for p_value, term in sorted(failing)}


def _proportional_odds(problem: ClassProblem, beta: Vector, groups: Mapping[str, Indices]) -> dict[str, Test]:
    """For each group of working columns, the score test that every threshold shares its slopes."""
    family = problem.family
    assert isinstance(family, Cumulative)
    free = Stack(problem.stack.predictors, problem.design.width)
    coefficients = problem.stack.coefficients(beta)

    def work(block: Design, rows: slice) -> list[Any]:
        score = problem.weighted(problem.terms(block, rows, coefficients, False).score, rows)
        expected = family.expected_weights(problem.predictors(block, rows, coefficients))
        weighted = {pair: problem.weighted(values, rows) for pair, values in expected.items()}
        return [block.transposed_times_each(score), *free.pieces(block, weighted)]

    pairs = list(family.expected_weights(np.zeros((free.predictors, 0))))
    score, *pieces = passes.add_up(problem.design, work, with_gram=True, extra=6 * free.predictors)
    information = free.products(problem.design, pairs, pieces)
    shared = floats([problem.stack.coefficients(axis).ravel() for axis in np.eye(problem.stack.size)])
    tests = {}
    for name, columns in groups.items():
        axes = np.vstack([shared, np.eye(free.size)[free.places[1:, columns].ravel()]])
        products = axes @ information @ axes.T
        kept = np.flatnonzero(strong_columns(products, _NOTHING_NEW * products.diagonal()))
        factor = Cholesky.damped(products[np.ix_(kept, kept)])
        gradient = axes[kept] @ score.ravel()
        statistic = np.nan if factor is None else float(gradient @ factor.solve(gradient))
        tests[name] = Test.chi_square(statistic, len(kept) - len(shared))
    return tests
