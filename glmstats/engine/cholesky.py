"""Cholesky factors that report how nearly singular their matrix is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from glmstats.core.arrays import Indices, Mask, Matrix, Vector, floats
from glmstats.engine.threads import parallel_blas

#: From this size a factorisation lasts long enough to gain from BLAS's threads.
_THREADED_FROM = 1500
#: And from this size, to be worth a hand-over of the interpreter lock.
_UNLOCKED_FROM = 100
#: From this size two triangular solves beat LAPACK's one call, which treats a vector as a matrix.
_BY_BLAS_FROM = 100
#: From this many columns, a diagonal block is worth finding and eliminating first.
_DIAGONAL_FROM = 150
#: Below this pivot the order of elimination could change a verdict, so the columns' own order is used.
_ORDER_MATTERS = 1e-7
#: The shares by which a diagonal is inflated in turn: from near rounding, to far more than any other entry.
_DAMPINGS = np.logspace(-12, 4, 9)
#: A zero on the diagonal counts as this, so that the least damping of it does not underflow.
_LEAST_DIAGONAL = 1e-280


def _run_lapack(routine: Any, matrix: Matrix) -> Any:
    if len(matrix) < _THREADED_FROM:
        return routine(matrix, lower=True)
    with parallel_blas():
        return routine(matrix, lower=True)


@dataclass(frozen=True, slots=True)
class Cholesky:
    """The lower factor of a positive definite matrix."""

    lower: Matrix
    diagonal: Vector

    @staticmethod
    def of(matrix: Matrix) -> Cholesky | None:
        """A factor in the fastest order of elimination, or None if the matrix is not positive definite."""
        if len(matrix) > _DIAGONAL_FROM and (block := _diagonal_block(matrix)):
            factor = _Bordered.around(matrix, block)
            if factor is None or factor.smallest_pivot > _ORDER_MATTERS:
                return factor
        return Cholesky.in_order(matrix)

    @classmethod
    def in_order(cls, matrix: Matrix) -> Cholesky | None:
        """As ``of``, in the columns' own order, so that ``lower`` is the whole factor."""
        if len(matrix) == 0:
            return cls(matrix, np.zeros(0))
        lower, failed = _run_lapack(lapack.dpotrf, matrix.T)
        return None if failed or not lower[-1, -1] < np.inf else cls(lower, matrix.diagonal())

    @classmethod
    def unlocked(cls, matrix: Matrix) -> Cholesky | None:
        """As ``in_order``, but other threads can run meanwhile, which SciPy's routine does not allow."""
        if len(matrix) < _UNLOCKED_FROM:
            return cls.in_order(matrix)
        try:
            return cls(floats(np.linalg.cholesky(matrix.T)), matrix.diagonal())
        except np.linalg.LinAlgError:
            return None

    @classmethod
    def damped(cls, matrix: Matrix, *, in_order: bool = False) -> Cholesky | None:
        """The factor after the least inflation of the diagonal that makes one possible."""
        diagonal = np.maximum(np.abs(matrix.diagonal()), _LEAST_DIAGONAL)
        block = None if in_order or len(matrix) <= _DIAGONAL_FROM else _diagonal_block(matrix)
        for damping in _DAMPINGS:
            inflated = plus_diagonal(matrix, damping * diagonal)
            if factor := _Bordered.around(inflated, block) if block else cls.in_order(inflated):
                return factor
        return None

    @property
    def smallest_pivot(self) -> float:
        """The least L[j, j]**2 / matrix[j, j]: 1 - R**2 of a column on those eliminated before it."""
        return float((self.lower.diagonal() ** 2 / self.diagonal).min(initial=1.0))

    @property
    def inverse_size(self) -> float:
        """About 1 / the least eigenvalue of the matrix scaled to a unit diagonal, from one solve.

        A chain of correlated columns can make that eigenvalue far smaller than any pivot. The right-hand side
        is irregular, so that no simple dependency is orthogonal to it.
        """
        lengths = np.sqrt(self.diagonal)
        solved = lengths * self.solve(lengths * np.cos(np.arange(len(lengths))))
        return float(np.sqrt(solved @ solved))

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.lower.diagonal()).sum())

    def solve(self, right: Vector) -> Vector:
        """inverse(matrix) @ right."""
        is_lower = self.lower.flags.f_contiguous  # LAPACK would copy the other order
        factor = self.lower if is_lower else self.lower.T
        if right.ndim == 1 and len(right) >= _BY_BLAS_FROM:
            half = blas.dtrsv(factor, right, lower=is_lower, trans=not is_lower)
            return floats(blas.dtrsv(factor, half, lower=is_lower, trans=is_lower))
        return floats(lapack.dpotrs(factor, right, lower=is_lower)[0]) if right.size else right

    def half_solve(self, right: Matrix, *, transposed: bool = False) -> Matrix:
        """inverse(lower) @ right, or inverse(lower.T) @ right."""
        if right.size == 0:
            return right
        return floats(lapack.dtrtrs(self.lower, right, lower=True, trans=int(transposed))[0])

    def inverse(self) -> Matrix:
        if len(self.lower) == 0:
            return self.lower
        triangle = floats(_run_lapack(lapack.dpotri, self.lower)[0])
        inverse = triangle + triangle.T
        inverse.flat[:: len(inverse) + 1] = triangle.diagonal()
        return inverse


@dataclass(frozen=True, slots=True, kw_only=True)
class _Bordered(Cholesky):
    """The factor of a matrix with a large diagonal block, as the levels of one factor give.

    That block D is eliminated first, at almost no cost. With B the other columns' products with it, and C
    those with each other, ``lower`` is the factor of the Schur complement C - B inverse(D) B.T.
    """

    block: slice
    others: Indices
    #: The square roots of D's diagonal.
    roots: Vector
    #: B inverse(D), of shape (others, block): the other columns' regression on the block's.
    regression: Matrix

    @classmethod
    def around(cls, matrix: Matrix, block: slice) -> Cholesky | None:
        diagonal = matrix.diagonal().copy()
        others = np.delete(np.arange(len(matrix)), block)
        if not ((diagonal[block] > 0) & (diagonal[block] < np.inf)).all():
            return None
        roots = np.sqrt(diagonal[block])
        half = matrix[others, block] / roots
        schur = Cholesky.in_order(matrix[np.ix_(others, others)] - half @ half.T)
        if schur is None:
            return None
        return cls(schur.lower, diagonal, block=block, others=others, roots=roots, regression=half / roots)

    @property
    def _schur(self) -> Cholesky:
        return Cholesky(self.lower, self.diagonal[self.others])

    @property
    def smallest_pivot(self) -> float:
        return self._schur.smallest_pivot

    @property
    def log_determinant(self) -> float:
        return self._schur.log_determinant + 2 * float(np.log(self.roots).sum())

    def solve(self, right: Vector) -> Vector:
        return self.half_solve(self.half_solve(right), transposed=True)

    def half_solve(self, right: Matrix, *, transposed: bool = False) -> Matrix:
        result = np.empty(right.shape)
        block = self.block
        others = self.others
        result[block] = (right[block].T / self.roots).T
        if transposed:
            result[others] = self._schur.half_solve(right[others], transposed=True)
            result[block] -= self.regression.T @ result[others]
        else:
            result[others] = self._schur.half_solve(right[others] - self.regression @ right[block])
        return result

    def inverse(self) -> Matrix:
        residuals = np.zeros((len(self.others), len(self.diagonal)))
        residuals[:, self.block] = -self.regression
        residuals[:, self.others] = np.eye(len(self.others))
        half = self._schur.half_solve(residuals)
        inverse = half.T @ half
        np.einsum("ii->i", inverse)[self.block] += self.roots**-2
        return floats(inverse)


def _diagonal_block(matrix: Matrix) -> slice | None:
    """The longest run of columns whose products with each other are zero, if it is large."""
    ends = np.concatenate([[0], 1 + np.flatnonzero(matrix.diagonal(1)), [len(matrix)]])
    longest = int(np.diff(ends).argmax())
    start, stop = ends[longest : longest + 2].tolist()
    # The last level of one factor can miss the first of the next. Their other levels tell them apart.
    stop = start + 1 + int(np.append(matrix[start, start + 1 : stop], 1).nonzero()[0][0])
    if stop - start < max(_DIAGONAL_FROM, len(matrix) / 4):
        return None
    block = matrix[start:stop, start:stop]
    return slice(start, stop) if np.count_nonzero(block != 0) == np.count_nonzero(block.diagonal()) else None


def plus_diagonal(matrix: Matrix, values: Vector) -> Matrix:
    """matrix + diag(values)."""
    result = matrix.copy()
    result.flat[:: len(result) + 1] += values
    return result


def strong_columns(gram: Matrix, floors: Vector) -> Mask:
    """Marks each column whose residual sum of squares, on the marked ones before it, exceeds its floor."""
    factor = Cholesky.in_order(gram)
    if factor is not None and (factor.lower.diagonal() ** 2 > floors).all():
        return np.ones(len(gram), dtype=bool)
    if (gram.diagonal() <= floors).all() or len(gram) == 1:
        return np.zeros(len(gram), dtype=bool)
    half = len(gram) // 2
    first = strong_columns(gram[:half, :half], floors[:half])
    kept = np.flatnonzero(first)
    # Damping leaves a residual where there is none, so it is only the last resort.
    of_kept = gram[np.ix_(kept, kept)]
    factor = Cholesky.of(of_kept) or Cholesky.damped(of_kept)
    schur = gram[half:, half:]
    if factor is not None:
        explained = factor.half_solve(gram[kept, half:])
        schur = schur - explained.T @ explained
    return np.concatenate([first, strong_columns(schur, floors[half:])])
