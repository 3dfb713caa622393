"""Aliased columns, and a well-conditioned basis for the others.

The solvers work with Gram matrices, which square the condition number. So a column that the
earlier ones nearly explain is replaced by its residual on them, computed from the rows. That one
step centres a timestamp, orthogonalises a raw polynomial, and shows whether a column is aliased.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
lazy from scipy import sparse

from glmstats.core.arrays import Indices, Matrix, SparseMatrix, Vector, floats, read_only, total
from glmstats.core.errors import InputError
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.cholesky import Cholesky, strong_columns

#: A column is weak, and is replaced, when 1 - R**2 on the earlier columns is below this. Covariances then
#: keep about ten digits.
WEAK = 1e-5
#: It is also weak when its residual sum of squares is below this share of the squares of the terms that
#: cancel to leave it. A Gram matrix rounds those squares, by up to some 1e-13 over many rows.
_WEAK_BESIDE_TERMS = 1e-9
#: A column is aliased when a combination cancels to this share of the size of its terms. That is a
#: hundred times the rounding of 15-digit text, and a hundredth of what a tenth-degree polynomial leaves.
_ALIASED = 1e-12
#: A term below this share of the largest in a dependency is rounding.
_NEGLIGIBLE = 1e-10
#: More weak columns than this are first tested together; nested factors bring hundreds.
_TEST_SINGLY = 8
#: Each round improves the conditioning of at least one column by a factor of 1 / sqrt(WEAK).
_MOST_ROUNDS = 40
#: Enough rounds for weights that span all of float64's digits.
_MOST_WEIGHTED_ROUNDS = 3
#: The square of a shorter column would underflow.
_SMALLEST = 1e-140


class ExtremeColumnError(InputError):
    """The square of a column overflows or underflows. Its first argument is the column's position."""


@dataclass(frozen=True)
class Basis:
    """The working columns: those kept from a design, some replaced by combinations."""

    width: int
    kept: Indices
    #: By column of the design: the combination of its columns that stands in for that one.
    replaced: dict[int, Vector] = field(default_factory=dict)

    @classmethod
    def plain(cls, width: int) -> Basis:
        return cls(width, np.arange(width))

    @property
    def is_plain(self) -> bool:
        return len(self.kept) == self.width and not self.replaced

    def apply(self, design: Design) -> Design:
        """The working design."""
        if self.is_plain:
            return design
        columns = self.kept.copy()
        if self.replaced:
            positions = np.searchsorted(self.kept, list(self.replaced))
            columns[positions] = self.width + np.arange(len(self.replaced))
            residuals = [passes.times(design, combination) for combination in self.replaced.values()]
            design = design.beside(Design.of(np.array(residuals).T))
        return design.select(columns)

    def expand(self, working: Matrix) -> Matrix:
        """Coefficients of the design's columns from working ones, along the first axis."""
        if self.is_plain:
            return working
        result = np.zeros((self.width, *working.shape[1:]))
        result[self.kept] = working
        if self.replaced:
            of_replaced = result[list(self.replaced)]
            result[list(self.replaced)] = 0
            result += np.array(list(self.replaced.values())).T @ of_replaced
        return result

    def expand_covariance(self, working: Matrix) -> Matrix:
        """The covariance of the design's coefficients from that of the working ones."""
        return self.expand(self.expand(working).T)

    def functionals(self, rows: Matrix) -> Matrix:
        """Linear functions of the design's coefficients, as functions of the working ones."""
        return self.apply(Design.of(rows)).dense()

    def reduce(self, beta: Matrix) -> Matrix:
        """Working coefficients from the design's, along the first axis. Columns not kept count as zero."""
        working = beta.copy()
        for column in sorted(self.replaced, reverse=True):
            working[:column] -= np.multiply.outer(self.replaced[column][:column], working[column])
        return working[self.kept]


@dataclass(frozen=True)
class Conditioned:
    """A design in its working basis."""

    basis: Basis
    design: Design
    #: The length of each working column.
    norms: Vector
    #: For each column left out, the columns and weights of a combination that is zero on every row.
    dependencies: dict[int, tuple[Indices, Vector]] = field(default_factory=dict)
    #: The factor of the working columns' unweighted Gram matrix, where it came for free.
    factor: Cholesky | None = None

    def null_vectors(self) -> SparseMatrix:
        """A (width, aliased columns) basis of the null space: the dependencies, by the column left out."""
        in_order = [self.dependencies[column] for column in sorted(self.dependencies)]
        ends = np.cumsum([0, *(len(columns) for columns, _ in in_order)])
        rows = np.concatenate([np.zeros(0, dtype=np.intp), *(columns for columns, _ in in_order)])
        values = np.concatenate([np.zeros(0), *(weights for _, weights in in_order)])
        return sparse.csc_array((values, rows, ends), shape=(self.basis.width, len(in_order)))


def is_strong(factor: Cholesky | None) -> bool:
    """Whether the Gram matrix with this factor needs no change of basis."""
    return bool(
        factor is not None
        and factor.smallest_pivot > WEAK
        and factor.diagonal.min(initial=1) > _SMALLEST**2
        and factor.inverse_size < 1 / _WEAK_BESIDE_TERMS
    )


def _factor_in_order(gram: Matrix, columns: Indices) -> Cholesky | None:
    of_columns = gram[np.ix_(columns, columns)]
    return Cholesky.in_order(of_columns) or Cholesky.damped(of_columns, in_order=True)


def _strong_columns(gram: Matrix) -> tuple[Indices, Cholesky | None]:
    """The columns that are weak in neither sense, and the factor of their Gram matrix."""
    strong = np.flatnonzero(strong_columns(gram, WEAK * gram.diagonal()))
    factor = _factor_in_order(gram, strong)
    if factor is None or is_strong(factor):
        return strong, factor
    # Row j holds the lengths of the terms of column j's residual, over the length of that residual.
    terms = factor.half_solve(np.diag(np.sqrt(factor.diagonal)))
    strong = strong[(terms**2).sum(axis=1) < 1 / _WEAK_BESIDE_TERMS]
    return strong, _factor_in_order(gram, strong)


def check_range(design: Design, norms: Vector) -> None:
    """Refuse a column whose length, in ``norms``, has overflowed, or has underflowed though it is not 0."""
    if not np.isfinite(norms).all():
        raise ExtremeColumnError(int(np.isfinite(norms).argmin()))
    tiny = np.flatnonzero(norms <= _SMALLEST)
    if len(tiny) and passes.times(design.select(tiny), np.linspace(1, 2, len(tiny))).any():
        raise ExtremeColumnError(next(column for column in tiny.tolist() if design.column(column).any()))


def condition(design: Design) -> Conditioned:
    """Leave out each column that earlier ones determine, and orthogonalise those they nearly do."""
    basis = Basis.plain(design.width)
    working = design
    gram = passes.gram(design)
    norms = np.sqrt(gram.diagonal())
    if norms.all() and is_strong(factor := Cholesky.of(gram)):
        return Conditioned(basis, design, norms, factor=factor)
    check_range(design, norms)
    one = read_only(np.ones(1))
    dependencies = {int(column[0]): (column, one) for column in np.argwhere(norms == 0)}
    replaced: dict[int, Vector] = {}
    for _ in range(_MOST_ROUNDS):
        previous = basis
        basis = Basis(
            design.width, np.setdiff1d(basis.kept, list(dependencies)).astype(np.intp), dict(replaced)
        )
        working = basis.apply(design)
        if replaced or previous.replaced:
            gram = passes.gram(working)
        else:
            remaining = np.searchsorted(previous.kept, basis.kept)
            gram = gram[np.ix_(remaining, remaining)]
        if dependencies and is_strong(Cholesky.of(gram)):
            break
        weak = list(_Orthogonaliser(design, basis, working, gram, weights=None).weak_columns(norms))
        if not weak:
            break
        for column, combination, is_aliased in weak:
            replaced[column] = combination
            if is_aliased:
                dependencies[column] = _dependency(replaced.pop(column), norms, column)
        _eliminate(dependencies, replaced, norms)
    return Conditioned(basis, working, np.sqrt(gram.diagonal()), dependencies)


def reweight(design: Design, conditioned: Conditioned, weights: Vector) -> Conditioned:
    """Orthogonalise the columns that are weak only under these weights."""
    basis = conditioned.basis
    working = conditioned.design
    for _ in range(_MOST_WEIGHTED_ROUNDS):
        orthogonaliser = _Orthogonaliser(design, basis, working, passes.gram(working, weights), weights)
        replaced = {column: combination for column, combination, _ in orthogonaliser.weak_columns(None)}
        if not replaced:
            break
        basis = Basis(basis.width, basis.kept, basis.replaced | replaced)
        working = basis.apply(design)
    if basis is conditioned.basis:
        return conditioned
    return Conditioned(basis, working, np.sqrt(passes.gram(working).diagonal()), conditioned.dependencies)


class _Orthogonaliser:
    """Regresses each weak working column on the strong ones before it.

    ``gram`` is the working design's Gram matrix under ``weights``. A residual is held as a *combination*:
    a vector c for which X @ c is that residual.
    """

    def __init__(self, design: Design, basis: Basis, working: Design, gram: Matrix, weights: Vector | None):
        self.design = design
        self.basis = basis
        self.working = working
        self.gram = gram
        self.weights = weights
        self.strong, self.factor = _strong_columns(gram)
        self.weak = np.delete(np.arange(len(gram)), self.strong)

    def weak_columns(self, norms: Vector | None) -> Iterator[tuple[int, Vector, bool]]:
        """For each weak column: its position in the design, its combination, and whether it is aliased.

        Aliasing is tested only if the ``norms`` of the design's columns are given.
        """
        if len(self.weak) == 0 or self.factor is None:
            return
        combinations = -self._regress(self.gram[:, self.weak], self.weak)
        combinations[self.weak, np.arange(len(self.weak))] = 1
        yield from self._refine_and_test(combinations, self.weak, norms)

    def _regress(self, products: Matrix, before: Indices) -> Matrix:
        """Regression coefficients, of shape (working columns, k), from the products X.T W v of k vectors v.

        Vector j is regressed only on the strong columns whose position is below ``before[j]``.
        """
        assert self.factor is not None
        half = self.factor.half_solve(products[self.strong])
        half[self.strong[:, None] >= before] = 0
        result = np.zeros_like(products)
        result[self.strong] = self.factor.half_solve(half, transposed=True)
        return result

    def _refined(self, combination: Vector, before: Indices) -> Vector:
        """One step of iterative refinement, which restores the digits that the Gram matrix lost."""
        residual = passes.times(self.working, combination)
        weighted = residual if self.weights is None else residual * self.weights
        return (
            combination
            - self._regress(passes.transposed_times(self.working, weighted)[:, None], before)[:, 0]
        )

    def _cancels(self, combination: Vector, norms: Vector | None) -> bool:
        """Whether X @ combination is zero but for rounding. Without norms it is never taken to be."""
        if norms is None:
            return False
        residual_norm = total(passes.times(self.design, combination) ** 2, None) ** 0.5
        return bool(residual_norm <= _ALIASED * (np.abs(combination) @ norms))

    def _refine_and_test(
        self, combinations: Matrix, weak: Indices, norms: Vector | None
    ) -> Iterator[tuple[int, Vector, bool]]:
        """The results of ``weak_columns``, from first combinations of shape (working columns, len(weak)).

        If a random sum of many combinations cancels, they all do. If it does not, each half is tried.
        """
        columns = self.basis.kept[weak].tolist()
        if len(weak) <= _TEST_SINGLY or norms is None:
            for index, column in enumerate(columns):
                combination = self.basis.expand(
                    self._refined(combinations[:, index], weak[index : index + 1])
                )
                yield column, combination, self._cancels(combination, norms)
            return
        multipliers = np.random.default_rng(0).uniform(1, 2, len(weak)) / norms[columns]
        if self._cancels(self.basis.expand(self._refined(combinations @ multipliers, weak[-1:])), norms):
            for column, combination in zip(columns, self.basis.expand(combinations).T, strict=True):
                yield column, combination, True
            return
        half = len(weak) // 2
        yield from self._refine_and_test(combinations[:, :half], weak[:half], norms)
        yield from self._refine_and_test(combinations[:, half:], weak[half:], norms)


def _dependency(combination: Vector, norms: Vector, aliased_column: int) -> tuple[Indices, Vector]:
    """A combination without its rounding: negligible terms go, and whole numbers become exact."""
    terms = np.abs(combination) * norms
    terms[aliased_column] = terms.max()
    columns = np.flatnonzero(terms >= _NEGLIGIBLE * terms.max())
    weights = combination[columns]
    rounded = np.round(combination[columns])
    return columns, np.where(np.abs(weights - rounded) <= _NEGLIGIBLE * np.abs(rounded), rounded, weights)


def _eliminate(
    dependencies: dict[int, tuple[Indices, Vector]], replaced: dict[int, Vector], norms: Vector
) -> None:
    """Rewrite each column's combination, in place, so that it uses no other column that is aliased."""
    aliased = np.zeros(len(norms), dtype=bool)
    aliased[list(dependencies)] = True

    def without_aliased(combination: Vector, column_replaced: int) -> Vector:
        for column in np.flatnonzero(aliased[:column_replaced] & (combination[:column_replaced] != 0)):
            columns, weights = dependencies[int(column)]
            combination[columns] -= combination[column] * weights
        return combination

    for column in sorted(dependencies):
        columns, weights = dependencies[column]
        if aliased[columns[:-1]].any():
            combination = floats(np.bincount(columns, weights, len(norms)))
            dependencies[column] = _dependency(without_aliased(combination, column), norms, column)
    for column, combination in replaced.items():
        replaced[column] = without_aliased(combination.copy(), column)
