"""The information about the groups' effects: A = Z'WZ + I, for standard normal effects v.

Z holds each factor's dummies times its standard deviation, and W the rows' information. The factor with the
most groups has a diagonal block of A, which is eliminated first. So it may have any number of groups. What
remains is the Schur complement S, which is dense if the factors are crossed. Its inverse costs twice what its
Cholesky factor does, and is found only for ``variances``.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from glmstats.core.arrays import Matrix, SparseMatrix, Vector, dense, floats
from glmstats.core.errors import InputError
from glmstats.design.parts import Coded
from glmstats.design.products import cross
from glmstats.engine.cholesky import Cholesky

#: Crossed factors other than the largest make a dense matrix, so their groups are limited.
MOST_CROSSED_GROUPS = 5000
#: The products of the largest factor with the others are dense up to this many numbers, and are worked
#: through in pieces of this size.
_DENSE_NUMBERS = 2_000_000


def is_nested(inner: Coded, outer: Coded) -> bool:
    """Whether each group of ``inner`` lies within one of ``outer``."""
    owners = np.empty(inner.slots, dtype=np.intp)
    owners[inner.codes] = outer.codes
    return bool((owners[inner.codes] == outer.codes).all())


def operations_to_factorise(factors: Sequence[Coded]) -> float:
    size = sum(factor.slots for factor in factors[1:])
    return size if len(factors) == 2 and is_nested(*factors) else size**3 / 3


def _scaled_dummies(factors: Sequence[Coded], sds: Vector) -> SparseMatrix:
    """Z."""
    return sparse.hstack([sd * each.sparse() for sd, each in zip(sds, factors, strict=True)], format="csr")


class Variances(NamedTuple):
    """The diagonals of inverse(A) and of Z inverse(A) Z'."""

    of_groups: Vector
    of_rows: Vector


class System:
    """A, in the blocks [[D, C], [C', E]] with D diagonal. ``regression`` is inverse(D) C."""

    def __init__(self, factors: Sequence[Coded], sds: Vector, weights: Vector) -> None:
        self.first, *self.rest = factors
        self.sds = sds
        self.diagonal = 1 + sds[0] ** 2 * self.first.transposed_times(weights)
        scales = np.repeat(sds[1:], [factor.slots for factor in self.rest])
        if self.first.slots * len(scales) <= _DENSE_NUMBERS:
            products = np.hstack(
                [np.zeros((self.first.slots, 0)), *(cross(self.first, each, weights) for each in self.rest)]
            )
            between = products * (sds[0] * scales)
            self.regression: Any = between / self.diagonal[:, None]
        else:
            weighted = Coded(self.first.codes, self.first.slots, sds[0] * weights).sparse()
            between = (weighted.T @ _scaled_dummies(self.rest, sds[1:])).tocsr()
            self.regression = sparse.diags_array(1 / self.diagonal) @ between
        #: Under nesting S is diagonal, and is held as ``pivots``. Otherwise it has a ``factor``.
        self.pivots: Vector | None = None
        self.factor: Cholesky | None = None
        #: NaN unless A is positive definite.
        self.log_determinant = float(np.log(self.diagonal).sum()) + self._factorise(
            self._among_rest(weights), self.regression.T @ between
        )

    def _among_rest(self, weights: Vector) -> Any:
        """E, as its diagonal if that is all there is."""
        if len(self.rest) > 1:
            dummies = _scaled_dummies(self.rest, self.sds[1:])
            return dummies.multiply(weights[:, None]).T @ dummies + sparse.eye_array(dummies.shape[1])
        return 1 + self.sds[1] ** 2 * self.rest[0].transposed_times(weights) if self.rest else np.zeros(0)

    def _factorise(self, among_rest: Any, explained: Any) -> float:
        """Factorise S = E - C' inverse(D) C, and give its log-determinant."""
        is_diagonal = sparse.issparse(explained) and explained.nnz == np.count_nonzero(explained.diagonal())
        if among_rest.ndim == 1 and is_diagonal:
            self.pivots = pivots = among_rest - explained.diagonal()
            return float(np.log(pivots).sum())
        if among_rest.shape[0] > MOST_CROSSED_GROUPS:
            raise InputError(
                f"The grouping factors other than the largest have {among_rest.shape[0]:,} groups, but the "
                f"limit is {MOST_CROSSED_GROUPS:,} unless there are two and one is nested in the other. "
                "Merge groups, or leave a factor out."
            )
        schur = dense(-explained).T
        if among_rest.ndim == 1:
            schur[np.diag_indices_from(schur)] += among_rest
        else:
            schur += dense(among_rest)
        self.factor = Cholesky.in_order(schur)
        return np.nan if self.factor is None else self.factor.log_determinant

    def _with_first(self, tail: Matrix) -> Matrix:
        """Effects of the other factors, below those of the first that best make up for them."""
        return floats(np.concatenate([-(self.regression @ tail), tail]))

    def solve(self, right: Matrix) -> Matrix:
        head = right[: self.first.slots]
        tail = right[self.first.slots :] - self.regression.T @ head
        solved = self._with_first(
            (tail.T / self.pivots).T if self.factor is None else self.factor.solve(tail)
        )
        solved[: self.first.slots] += (head.T / self.diagonal).T
        return solved

    def root(self, most_columns: int) -> Matrix:
        """U, where inverse(A) is UU' with inverse(D) added to its first block.

        U has a column for each row of S. If they are too many, they are added together with random signs,
        so that a trace with UU' is Hutchinson's estimate. Under nesting no two columns share a group, and
        their one sum loses nothing.
        """
        if self.factor is None:
            assert self.pivots is not None
            return self._with_first(self.pivots[:, None] ** -0.5)
        size = self.regression.shape[1]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], size)
        sums = Coded(np.arange(size) % most_columns, min(size, most_columns), signs).dense()
        return self._with_first(self.factor.half_solve(sums, transposed=True))

    @cached_property
    def variances(self) -> Variances:
        """The rows must be in the first factor's order."""
        codes = self.first.codes
        offsets = accumulate([0, *(factor.slots for factor in self.rest)])
        places = [factor.codes + offset for factor, offset in zip(self.rest, offsets, strict=False)]
        of_first = 1 / self.diagonal
        by_row = np.zeros(len(codes))
        if self.factor is None:
            assert self.pivots is not None
            inverse = sparse.diags_array(1 / self.pivots, format="csr")
            size = len(of_first)
        else:
            inverse = self.factor.inverse()
            size = _DENSE_NUMBERS // max(len(inverse), 1)
        for start in range(0, len(of_first), size):
            regression = self.regression[start : start + size]
            covariances = -regression @ inverse
            of_first[start : start + size] -= (regression * covariances).sum(axis=1)
            rows = slice(*np.searchsorted(codes, [start, start + size]))
            for sd, columns in zip(self.sds[1:], places, strict=True):
                by_row[rows] += 2 * self.sds[0] * sd * covariances[codes[rows] - start, columns[rows]]
        by_row += self.sds[0] ** 2 * of_first[codes]
        for sd, columns in zip(self.sds[1:], places, strict=True):
            for other_sd, others in zip(self.sds[1:], places, strict=True):
                by_row += sd * other_sd * inverse[columns, others]
        return Variances(np.concatenate([of_first, inverse.diagonal()]), by_row)


class VarianceSlopes:
    """How the variances change with A, from the derivative of its inverse: -inverse(A) dA inverse(A).

    That product would cost more than a new inverse, so it is taken through ``System.root``. That is exact if
    the root keeps all its columns. Otherwise only sums of many of these slopes are accurate.
    """

    def __init__(self, system: System, most_columns: int) -> None:
        self.system = system
        self.dummies = _scaled_dummies([system.first, *system.rest], system.sds)
        self.root = system.root(most_columns)
        self.root_by_row = self.dummies @ self.root

    def along(self, d_weights: Vector, d_diagonal: Vector) -> Variances:
        """For dA = Z' diag(d_weights) Z + diag(d_diagonal)."""
        system = self.system
        head = slice(system.first.slots)
        first_variance = system.sds[0] ** 2
        moved = (
            self.dummies.multiply(d_weights[:, None]).T @ self.root_by_row + d_diagonal[:, None] * self.root
        )
        solved = system.solve(moved)
        # inverse(D) and UU' each stand on either side of dA. The two mixed products have the same diagonal.
        solved[head] += moved[head] / system.diagonal[:, None]
        of_first = (
            first_variance * system.first.transposed_times(d_weights) + d_diagonal[head]
        ) / system.diagonal**2
        of_groups = np.vecdot(solved, self.root)
        of_groups[head] += of_first
        of_rows = np.vecdot(self.dummies @ solved, self.root_by_row) + first_variance * system.first.times(
            of_first
        )
        return Variances(-of_groups, -of_rows)
