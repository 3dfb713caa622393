"""The ways in which a design holds columns: dense numbers, factor codes, sparse numbers.

A part has a number of *slots*, which are its columns. A factor has a slot for every level,
including the reference, which the design leaves unused.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy import sparse

from glmstats.core.arrays import Indices, Matrix, Rows, SparseMatrix, Vector, floats


@dataclass(frozen=True, slots=True)
class Dense:
    """Numbers, in either memory order."""

    values: Matrix

    @property
    def slots(self) -> int:
        return int(self.values.shape[1])

    @property
    def row_size(self) -> int:
        """The numbers stored for each row."""
        return self.slots

    def column(self, slot: int) -> Vector:
        return self.values[:, slot]

    def columns(self, slots: Indices) -> Dense:
        """A copy of some columns."""
        return Dense(self.values[:, slots])

    def most_rows(self, rows: Indices) -> Dense:
        """Like ``rows``, for nearly all of them."""
        return self.rows_in_place(rows) if self.values.size > BORROWED_FROM else self.rows(rows)

    def rows_in_place(self, rows: Indices) -> Dense:
        """Like ``rows``, with nothing copied until it is read."""
        return Borrowed(self.values, rows)

    def rows(self, rows: Rows) -> Dense:
        if isinstance(rows, slice):
            return Dense(self.values[rows])
        if self.values.flags.f_contiguous:
            return Dense(self.values.T.take(rows, axis=1).T)
        return Dense(self.values.take(rows, axis=0) if self.values.flags.c_contiguous else self.values[rows])

    def times(self, beta: Vector) -> Vector:
        return floats(self.values[:, 0] * beta[0] if len(beta) == 1 else self.values @ beta)

    def transposed_times(self, values: Vector) -> Vector:
        # np.dot lets other threads run, where @ does not; but it would copy a strided block.
        return floats(np.dot(values, self.values)) if self.values.flags.forc else values @ self.values

    def gram(self, weights: Vector | None) -> Matrix:
        """X.T @ diag(weights) @ X for this part alone, of shape (slots, slots)."""
        if weights is None:
            return floats(self.values.T @ self.values)
        if self.slots < _SYMMETRIC_FROM or weights.min() < 0:
            return floats((self.values.T * weights) @ self.values)
        scaled = self.values * np.sqrt(weights)[:, None]
        return floats(np.dot(scaled.T, scaled))

    def squares(self, weights: Vector) -> Vector:
        """The diagonal of ``gram``."""
        return floats(weights @ self.values**2)

    def dense(self) -> Matrix:
        return self.values

    def sparse(self) -> SparseMatrix:
        values = self.values
        size, slots = values.shape
        entries = (values.flatten(), np.tile(np.arange(slots), size), slots * np.arange(size + 1))
        matrix = sparse.csr_array(entries, shape=(size, slots))
        matrix.eliminate_zeros()
        return matrix


#: From this many numbers, a copy would cost more memory than its speed is worth.
BORROWED_FROM = 10_000_000


class Borrowed(Dense):
    """The caller's numbers where they lie, in any type: a matrix, or its columns; or some rows of those.

    A block becomes float64 only when a pass reaches it.
    """

    __slots__ = ("index", "source")
    source: Any
    index: Indices | None

    def __init__(self, source: Any, index: Indices | None = None) -> None:
        object.__setattr__(self, "source", source)
        object.__setattr__(self, "index", index)

    def __reduce__(self) -> tuple[Any, ...]:
        return Borrowed, (self.source, self.index)

    @property
    def values(self) -> Matrix:
        return self.rows(slice(None)).values

    @property
    def slots(self) -> int:
        return len(self.source) if isinstance(self.source, list) else int(self.source.shape[1])

    def column(self, slot: int) -> Vector:
        all_rows = self.source[slot] if isinstance(self.source, list) else self.source[:, slot]
        return floats(all_rows if self.index is None else all_rows[self.index])

    def rows_in_place(self, rows: Indices) -> Dense:
        return Borrowed(self.source, rows if self.index is None else self.index[rows])

    most_rows = rows_in_place

    def rows(self, rows: Rows) -> Dense:
        rows = rows if self.index is None else self.index[rows]
        if isinstance(self.source, list):
            return Dense(np.array([column[rows] for column in self.source], dtype=np.float64).T)
        return Dense(floats(Dense(self.source).rows(rows).values))


#: The width from which the symmetric product, with half the arithmetic, repays its square roots.
_SYMMETRIC_FROM = 12


@dataclass(frozen=True, slots=True)
class Coded:
    """One entry in each row: at slot ``codes``, with the value ``values`` or else 1."""

    codes: Indices
    slots: int
    values: Vector | None = None

    @property
    def row_size(self) -> int:
        return 1

    def rows(self, rows: Rows) -> Coded:
        return Coded(self.codes[rows], self.slots, None if self.values is None else self.values[rows])

    def scaled(self, values: Vector) -> Vector:
        return values if self.values is None else values * self.values

    def times(self, beta: Vector) -> Vector:
        return self.scaled(beta.take(self.codes))

    def transposed_times(self, values: Vector) -> Vector:
        return floats(np.bincount(self.codes, self.scaled(values), self.slots))

    def totals(self, columns: Matrix, weights: Vector) -> Matrix:
        """X.T @ diag(weights) @ columns: the weighted sums of (rows, k) columns by slot, as (slots, k)."""
        return floats(Coded(self.codes, self.slots, self.scaled(weights)).sparse().T @ columns)

    def gram(self, weights: Vector | None) -> Vector:
        """The diagonal of X.T @ diag(weights) @ X, of shape (slots,). The rest of it is zero."""
        return self.squares(np.ones(len(self.codes)) if weights is None else weights)

    def squares(self, weights: Vector) -> Vector:
        return self.transposed_times(self.scaled(weights))

    def dense(self) -> Matrix:
        matrix = np.zeros((self.slots, len(self.codes))).T
        matrix[np.arange(len(self.codes)), self.codes] = 1 if self.values is None else self.values
        return matrix

    def sparse(self) -> SparseMatrix:
        size = len(self.codes)
        entries = (self.scaled(np.ones(size)), self.codes, np.arange(size + 1))
        return sparse.csr_array(entries, shape=(size, self.slots))


@dataclass(frozen=True, slots=True)
class Sparse:
    """Numbers in compressed rows."""

    values: SparseMatrix

    @property
    def slots(self) -> int:
        return int(self.values.shape[1])

    @property
    def row_size(self) -> int:
        return int(1 + self.values.nnz // max(self.values.shape[0], 1))

    def rows(self, rows: Rows) -> Sparse:
        return Sparse(self.values[rows])

    most_rows = rows_in_place = rows

    def columns(self, slots: Indices) -> Sparse:
        return Sparse(self.values[:, slots])

    def column(self, slot: int) -> Vector:
        return floats(self.values[:, [slot]].toarray()).ravel()

    def times(self, beta: Vector) -> Vector:
        return floats(self.values @ beta)

    def transposed_times(self, values: Vector) -> Vector:
        return floats(self.values.T @ values)

    def gram(self, weights: Vector | None) -> Matrix:
        weighted = self.values if weights is None else self.values.multiply(weights[:, None])
        return floats((weighted.T @ self.values).toarray())

    def squares(self, weights: Vector) -> Vector:
        return floats(self.values.power(2).T @ weights)

    def dense(self) -> Matrix:
        return floats(self.values.toarray())

    def sparse(self) -> SparseMatrix:
        return self.values


@dataclass(frozen=True, slots=True)
class Bundle:
    """Small factors under one code for their combination, so that one lookup or count serves them all."""

    members: tuple[Coded, ...]
    codes: Indices
    #: A row for each combination, with the slot of each member's level.
    cells: Indices
    slots: int

    @classmethod
    def of(cls, members: tuple[Coded, ...]) -> Bundle:
        sizes = [member.slots for member in members]
        codes = members[0].codes.copy()
        for member in members[1:]:
            codes *= member.slots
            codes += member.codes
        levels = np.indices(sizes).reshape(len(sizes), -1).T
        return cls(members, codes, np.ascontiguousarray(levels + np.cumsum([0, *sizes[:-1]])), sum(sizes))

    @property
    def row_size(self) -> int:
        return len(self.members)

    def rows(self, rows: Rows) -> Bundle:
        return Bundle(
            tuple(member.rows(rows) for member in self.members), self.codes[rows], self.cells, self.slots
        )

    def times(self, beta: Vector) -> Vector:
        return floats(beta.take(self.cells.T).sum(axis=0)).take(self.codes)

    def _totals_by_target(self, values: Vector | None, targets: Indices, size: int) -> Vector:
        """Sum (rows,) values by combination, and add each sum at the positions ``targets[combination]``.

        The result has shape (size,). With no values, rows are counted.
        """
        totals = np.bincount(self.codes, values, len(self.cells))
        return floats(np.bincount(targets.ravel(), totals.repeat(targets[0].size), size))

    def transposed_times(self, values: Vector) -> Vector:
        return self._totals_by_target(values, self.cells, self.slots)

    squares = transposed_times

    def totals(self, columns: Matrix, weights: Vector) -> Matrix:
        by_cell = Coded(self.codes, len(self.cells)).totals(columns, weights)
        repeated = by_cell.repeat(len(self.members), axis=0)
        return Coded(self.cells.ravel(), self.slots).totals(repeated, np.ones(len(repeated)))

    def gram(self, weights: Vector | None) -> Matrix:
        pairs = self.cells[:, :, None] * self.slots + self.cells[:, None, :]
        return self._totals_by_target(weights, pairs, self.slots**2).reshape(self.slots, self.slots)

    def dense(self) -> Matrix:
        return np.hstack([member.dense() for member in self.members])

    def sparse(self) -> SparseMatrix:
        return sparse.hstack([member.sparse() for member in self.members], format="csr")


type Single = Dense | Coded | Sparse
type Part = Single | Bundle
