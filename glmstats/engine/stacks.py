"""The coefficients of several linear predictors on one design, stacked in one vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
lazy from scipy import sparse

from glmstats.core.arrays import Indices, Matrix, SparseMatrix, Vector, floats
from glmstats.design.matrix import Design
from glmstats.design.parts import Sparse
from glmstats.engine.basis import Basis, Conditioned
from glmstats.engine.families.classes import PairWeights


@dataclass(frozen=True)
class Stack:
    """Each predictor has its own coefficients, one predictor after another."""

    predictors: int
    width: int
    #: Whether the predictors share their slopes.
    is_parallel: ClassVar[bool] = False

    @cached_property
    def places(self) -> Indices:
        """For each predictor and column, where its coefficient stands in the stack."""
        return np.arange(self.predictors * self.width).reshape(self.predictors, self.width)

    @cached_property
    def signs(self) -> Vector:
        """By column, the sign with which a coefficient enters."""
        return np.ones(self.width)

    @property
    def size(self) -> int:
        return int(self.places.max(initial=-1)) + 1

    def coefficients(self, beta: Vector) -> Matrix:
        """A row of coefficients for each predictor."""
        return beta[self.places] * self.signs

    def gathered(self, by_predictor: Matrix) -> Vector:
        """The gradient by the stack, of shape (size,), from that by ``coefficients``, (predictors, width)."""
        return floats(np.bincount(self.places.ravel(), (by_predictor * self.signs).ravel(), self.size))

    def along(self, design: Design, contrast: Vector) -> Design:
        """One combination of each row's predictors, as a function of the stack."""
        if self.predictors == 1 and not self.is_parallel and contrast[0] == 1:
            return design
        return self.functionals(design, np.tile(contrast, (design.size, 1)))

    def functionals(self, design: Design, contrasts: Matrix) -> Design:
        """The (rows, size) design Z with (Z @ beta)[i] = contrasts[i] @ eta[:, i].

        ``contrasts`` has shape (rows, predictors), and eta holds the predictors of ``design`` at beta.
        """
        rows, predictors = np.nonzero(contrasts)
        entries = design.sparse()[rows].tocoo()
        values = entries.data * self.signs[entries.col] * contrasts[rows, predictors][entries.row]
        places = (rows[entries.row], self.places[predictors[entries.row], entries.col])
        matrix: SparseMatrix = sparse.csr_array((values, places), shape=(design.size, self.size))
        matrix.eliminate_zeros()
        return Design(design.size, (Sparse(matrix),))

    def pieces(self, block: Design, weights: PairWeights) -> list[Matrix]:
        """X.T @ diag(w) @ X for the weights w of each pair of predictors, in a form that adds over blocks."""
        return [piece for each in weights.values() for piece in block.gram_pieces(each)]

    def products(self, design: Design, pairs: Sequence[tuple[int, int]], pieces: Sequence[Matrix]) -> Matrix:
        """The (size, size) Hessian from the result of ``pieces``, whose weights were for these ``pairs``."""
        if self.predictors == 1:
            return design.gram_from(pieces)
        result = np.zeros((self.predictors, self.width) * 2)
        per_pair = len(pieces) // len(pairs)
        for index, (k, j) in enumerate(pairs):
            result[k, :, j] = result[j, :, k] = design.gram_from(
                pieces[index * per_pair : (index + 1) * per_pair]
            )
        return result.reshape(self.size, self.size)

    def _directions(self, columns: Indices, weights: Vector) -> dict[int, Vector]:
        """Copy a combination of the design's columns to each predictor, as vectors of shape (size,).

        The last of ``columns`` is the one that the combination replaces, and its place in the stack is each
        vector's key. Predictors that share that place share one vector.
        """
        on_columns = np.bincount(columns, weights, self.width) * self.signs * self.signs[columns[-1]]
        directions: dict[int, Vector] = {}
        for places in self.places:
            directions.setdefault(int(places[columns[-1]]), np.zeros(self.size))[places] = on_columns
        return directions

    def basis(self, basis: Basis) -> Basis:
        """The working basis of the stack, from that of the design."""
        replaced: dict[int, Vector] = {}
        for column, combination in basis.replaced.items():
            replaced |= self._directions(np.arange(column + 1), combination[: column + 1])
        return Basis(self.size, np.unique(self.places[:, basis.kept]), replaced)

    def conditioned(self, conditioned: Conditioned) -> Conditioned:
        """The analysis of a design's columns, as that of the stack."""
        dependencies = {
            place: (np.flatnonzero(direction), direction[direction != 0])
            for columns, weights in conditioned.dependencies.values()
            for place, direction in self._directions(columns, weights).items()
        }
        working = type(self)(self.predictors, len(conditioned.norms))
        norms = np.empty(working.size)
        norms[working.places] = conditioned.norms
        return Conditioned(self.basis(conditioned.basis), conditioned.design, norms, dependencies)


class ParallelStack(Stack):
    """An intercept for each predictor, and then one set of slopes, which enter with a minus sign."""

    is_parallel: ClassVar[bool] = True

    @cached_property
    def places(self) -> Indices:
        places = np.tile(np.arange(self.width) + self.predictors - 1, (self.predictors, 1))
        places[:, 0] = np.arange(self.predictors)
        return places

    @cached_property
    def signs(self) -> Vector:
        return np.where(np.arange(self.width) == 0, 1.0, -1.0)

    def pieces(self, block: Design, weights: PairWeights) -> list[Matrix]:
        """The Hessian's parts: intercepts by intercepts, intercepts by columns, and the slopes' pieces."""
        intercepts = np.zeros((self.predictors,) * 2)
        totals = np.zeros((self.predictors, block.size))
        for (k, j), each in weights.items():
            intercepts[k, j] = intercepts[j, k] = each.sum()
            for side in {k, j}:
                totals[side] += each
        return [intercepts, block.transposed_times_each(totals), *block.gram_pieces(totals.sum(axis=0))]

    def products(self, design: Design, pairs: Sequence[tuple[int, int]], pieces: Sequence[Matrix]) -> Matrix:
        intercepts, cross, *slope_pieces = pieces
        return np.block(
            [[intercepts, -cross[:, 1:]], [-cross[:, 1:].T, design.gram_from(slope_pieces)[1:, 1:]]]
        )
