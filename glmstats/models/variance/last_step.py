"""The final least-squares step of a fit, from which every sandwich and leverage is built.

A model has K linear predictors on one design: one for a generalized linear model, and more for many classes.
Each row then has a score of K numbers and a K by K information.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glmstats.core.arrays import Indices, Matrix, Rows, SparseMatrix, Vector, dense, floats, product
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.families.classes import PairWeights
from glmstats.engine.stacks import Stack
from glmstats.models.rows.sample import Sample

#: A row or a cluster whose leverage is this close to 1 fixes a coefficient by itself.
FULL_LEVERAGE = 1 - 1e-9
#: From a block of the design and its rows: the score, K by rows, and if asked for the information.
type ScoreFunction = Callable[[Design, Rows, bool], tuple[Matrix, PairWeights]]
#: A K by K matrix for each row.
type RowMatrices = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class LastStep:
    """The rows at the optimum. ``terms`` are those of one repeat of each row."""

    #: The rows' frequencies and clusters.
    sample: Sample
    #: The working columns, and the way that the predictors' coefficients on them are stacked.
    design: Design
    stack: Stack
    terms: ScoreFunction
    #: The inverse information of the solution's ``beta``; and the matrix from it to the stack, if they
    #: differ.
    inverse: Matrix
    plane: Matrix | None = None

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(self.stack.predictors), 2))

    @property
    def stack_inverse(self) -> Matrix:
        return self.inverse if self.plane is None else self.plane @ self.inverse @ self.plane.T

    def single_terms(self) -> tuple[Vector, Vector]:
        """In a model of one predictor, the score and the information of one repeat of each row."""
        score, information = self.terms(self.design, slice(None), True)
        return score[0], information[0, 0]

    def for_beta(self, rows: Matrix | SparseMatrix) -> Matrix | SparseMatrix:
        """Linear functions of the stack, as functions of ``beta``."""
        return rows if self.plane is None else rows @ self.plane

    def repeated(self, values: Matrix, rows: Rows) -> Matrix:
        """The values of one repeat of some rows, times their frequencies."""
        return values if self.sample.frequencies is None else values * self.sample.frequencies[rows]

    def reweighted(self, factors: Vector) -> LastStep:
        """With each row's share of every sum multiplied by its factor."""
        return replace(
            self, sample=replace(self.sample, frequencies=product(self.sample.frequencies, factors))
        )

    def products(self, weights: Callable[[Design, slice], PairWeights]) -> Matrix:
        """The sum over rows of ``weights`` (x) xx', in the stack. The information is such a sum."""

        def work(block: Design, rows: slice) -> list[Any]:
            by_pair = weights(block, rows)
            return self.stack.pieces(block, {pair: self.repeated(by_pair[pair], rows) for pair in by_pair})

        extra = 4 * (len(self.pairs) - 1)
        pieces = passes.add_up(self.design, work, with_gram=True, extra=extra)
        return self.stack.products(self.design, self.pairs, pieces)

    def information(self) -> Matrix:
        """That of these rows, in the stack."""
        return self.products(lambda block, rows: self.terms(block, rows, True)[1])

    def blocks(self, by_pair: PairWeights, size: int) -> RowMatrices:
        """Values by pair of predictors, as a symmetric matrix for each row."""
        result = np.zeros((size, self.stack.predictors, self.stack.predictors))
        for (k, j), values in by_pair.items():
            result[:, k, j] = result[:, j, k] = values
        return result

    def predictor_variances(self) -> Callable[[Design], PairWeights]:
        """A function that gives the covariance of each row's predictors, at unit scale, for a block."""
        inverse = self.stack_inverse
        stack = self.stack
        on_slots = {}
        for k, j in self.pairs:
            part = inverse[np.ix_(stack.places[k], stack.places[j])] * np.outer(stack.signs, stack.signs)
            on_slots[k, j] = self.design.on_slots(part if k == j else (part + part.T) / 2)
        return lambda block: {pair: block.quadratic_forms(matrix) for pair, matrix in on_slots.items()}

    def leverage(self) -> Vector:
        """For one repeat of each row, the trace of its block of the hat matrix."""
        variances_of = self.predictor_variances()

        def work(block: Design, rows: slice) -> Vector:
            variances = variances_of(block)
            information = self.terms(block, rows, True)[1]
            return floats(sum((1 + (k != j)) * information[k, j] * variances[k, j] for k, j in information))

        return passes.by_row(self.design, work)

    def cluster_scores(self, cluster_of_row: Indices, clusters: int) -> Matrix | SparseMatrix:
        """The scores of ``beta``, added up within each cluster: a row for each."""
        scores = self.repeated(self.terms(self.design, slice(None), False)[0], slice(None))
        if self.stack.predictors == 1 and not self.stack.is_parallel:
            return self.for_beta(self.design.group_sums(scores[0], cluster_of_row, clusters))
        sums = np.zeros((clusters, self.stack.size))
        for places, score in zip(self.stack.places, scores, strict=True):
            sums[:, places] += (
                dense(self.design.group_sums(score, cluster_of_row, clusters)) * self.stack.signs
            )
        return self.for_beta(sums)
