"""Cholesky factors that report how nearly singular their matrix is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from glmstats.arrays import Mask, Matrix, Vector, floats
from glmstats.engine.threads import parallel_blas

#: From this size a factorisation lasts long enough to gain from BLAS's threads.
_THREADED_FROM = 1500
#: And from this size, to be worth a hand-over of the interpreter lock.
_UNLOCKED_FROM = 100


def _run(routine: Any, matrix: Matrix) -> Any:
    if len(matrix) < _THREADED_FROM:
        return routine(matrix, lower=True)
    with parallel_blas():
        return routine(matrix, lower=True)


@dataclass(frozen=True, slots=True)
class Cholesky:
    """The lower factor of a positive definite matrix."""

    lower: Matrix
    diagonal: Vector

    @classmethod
    def of(cls, matrix: Matrix) -> Cholesky | None:
        """The factor, or None if the matrix is not positive definite."""
        if len(matrix) == 0:
            return cls(matrix, np.zeros(0))
        lower, failed = _run(lapack.dpotrf, matrix.T)
        return None if failed or not lower[-1, -1] < np.inf else cls(lower, matrix.diagonal())

    @classmethod
    def unlocked(cls, matrix: Matrix) -> Cholesky | None:
        """As ``of``, but other threads can run meanwhile, which SciPy's routine does not allow."""
        if len(matrix) < _UNLOCKED_FROM:
            return cls.of(matrix)
        try:
            return cls(floats(np.linalg.cholesky(matrix.T)), matrix.diagonal())
        except np.linalg.LinAlgError:
            return None

    @classmethod
    def damped(cls, matrix: Matrix) -> Cholesky | None:
        """The factor after the least inflation of the diagonal that makes one possible."""
        size = np.maximum(np.abs(matrix.diagonal()), 1e-280)
        for damping in np.logspace(-12, 4, 9):
            if factor := cls.of(matrix + np.diag(damping * size)):
                return factor
        return None

    @property
    def weakest(self) -> float:
        """The smallest share of a column's square that the columns before it leave unexplained."""
        return float((self.lower.diagonal() ** 2 / self.diagonal).min(initial=1.0))

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.lower.diagonal()).sum())

    def solve(self, right: Vector) -> Vector:
        """inverse(matrix) @ right."""
        is_lower = self.lower.flags.f_contiguous  # LAPACK would copy the other order
        factor = self.lower if is_lower else self.lower.T
        return floats(lapack.dpotrs(factor, right, lower=is_lower)[0]) if right.size else right

    def half_solve(self, right: Matrix, *, transposed: bool = False) -> Matrix:
        """inverse(lower) @ right, or inverse(lower.T) @ right."""
        if right.size == 0:
            return right
        return floats(lapack.dtrtrs(self.lower, right, lower=True, trans=int(transposed))[0])

    def inverse(self) -> Matrix:
        if len(self.lower) == 0:
            return self.lower
        half = floats(_run(lapack.dpotri, self.lower)[0])
        whole = half + half.T
        whole.flat[:: len(whole) + 1] = half.diagonal()
        return whole


def strong_columns(gram: Matrix, floors: Vector) -> Mask:
    """In order, the columns whose unexplained square, given the strong ones before, tops their floor."""
    factor = Cholesky.of(gram)
    if factor is not None and (factor.lower.diagonal() ** 2 > floors).all():
        return np.ones(len(gram), dtype=bool)
    if (gram.diagonal() <= floors).all() or len(gram) == 1:
        return np.zeros(len(gram), dtype=bool)
    half = len(gram) // 2
    first = strong_columns(gram[:half, :half], floors[:half])
    kept = np.flatnonzero(first)
    factor = Cholesky.damped(gram[np.ix_(kept, kept)])
    rest = gram[half:, half:]
    if factor is not None:
        explained = factor.half_solve(gram[kept, half:])
        rest = rest - explained.T @ explained
    return np.concatenate([first, strong_columns(rest, floors[half:])])
