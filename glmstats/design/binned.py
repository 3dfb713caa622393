"""Curves that are held as a small table and each row's bin, so that products become sums over the bins."""

from collections.abc import Iterator
from itertools import accumulate, pairwise, starmap
from math import prod
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from glmstats.core.arrays import Indices, Matrix, Rows, SparseMatrix, Vector, floats
from glmstats.design.parts import BORROWED_FROM, Coded, Dense, Part

#: Sums over a grid of more bins than this are no quicker than those over the columns.
_FINE_GRID = 1000
#: A pair is worked out at each combination of its bins, if there are no more than this.
_MOST_CELLS = 15_000


class Lookup(NamedTuple):
    """Columns whose row i is ``table[codes[i]]``, or lies ``shares[i]`` of the way from there to the next."""

    table: Matrix
    codes: Indices
    shares: Vector | None = None

    @property
    def width(self) -> int:
        return int(self.table.shape[1])

    @property
    def basis(self) -> Matrix:
        """The values, with a row for each column."""
        return self.by_row(self.table).T

    def rows(self, rows: Rows) -> Lookup:
        return Lookup(self.table, self.codes[rows], None if self.shares is None else self.shares[rows])

    def by_row(self, heights: Matrix) -> Matrix:
        """Each row's values, (rows,) or (rows, k), from those at the bins, (bins,) or (bins, k)."""
        values = heights.take(self.codes, axis=0)
        if self.shares is not None:
            rises = (heights[1:] - heights[:-1]).take(self.codes, axis=0, mode="clip")
            np.multiply(rises.T, self.shares, out=rises.T)
            values += rises
        return values

    def by_bin(self, values: Vector) -> Vector:
        """The rows' values, added up in their bins. It is the transpose of ``by_row``."""
        totals = floats(np.bincount(self.codes, values, len(self.table)))
        if self.shares is not None:
            for_next = np.bincount(self.codes, values * self.shares, len(self.table))
            totals -= for_next
            totals[1:] += for_next[:-1]
        return totals

    def gram(self, weights: Vector) -> Matrix:
        """X.T @ diag(weights) @ X."""
        gram = (self.table.T * self.by_bin(weights)) @ self.table
        if self.shares is not None:
            rises = self.table[1:] - self.table[:-1]
            between = np.bincount(self.codes, weights * self.shares * (1 - self.shares), len(self.table))
            gram -= (rises.T * between[:-1]) @ rises
        return floats(gram)


type _Product = tuple[Lookup, ...]


def _columns(lookups: _Product) -> Matrix:
    """Every product of one column from each lookup, with the first varying fastest, as (rows, columns)."""
    block, *others = (lookup.by_row(lookup.table) for lookup in lookups)
    for other in others:
        block = np.einsum("ij,ik->ijk", other, block).reshape(len(block), -1)
    return block


def _in_cells(term: _Product) -> Lookup | None:
    """For a pair with few bins: the first lookup, with its bins counted on through each bin of the second."""
    if len(term) != 2 or len(term[0].table) * len(term[1].table) > _MOST_CELLS:
        return None
    first, second = term
    cells = np.empty((len(first.table) * len(second.table), 0))
    return Lookup(cells, first.codes + second.codes * len(first.table), first.shares)


def _times(term: _Product, beta: Vector) -> Vector:
    """One term's columns times their coefficients."""
    if len(term) == 1:
        return term[0].by_row(term[0].table @ beta)
    if (cells := _in_cells(term)) is None:
        return floats(_columns(term) @ beta)
    first, second = term
    surface = second.table @ beta.reshape(-1, first.width) @ first.table.T
    values = cells.by_row(surface.ravel())
    if second.shares is not None:
        rises = np.concatenate([surface[1:], surface[-1:]]) - surface
        values += second.shares * cells.by_row(rises.ravel())
    return values


def _transposed_times(term: _Product, values: Vector) -> Vector:
    """The sum of each of one term's columns times the values."""
    if len(term) == 1:
        return floats(term[0].by_bin(values) @ term[0].table)
    if (cells := _in_cells(term)) is None:
        return floats(values @ _columns(term))
    first, second = term
    totals = cells.by_bin(values).reshape(-1, len(first.table))
    if second.shares is not None:
        for_next = cells.by_bin(values * second.shares).reshape(totals.shape)
        totals -= for_next
        totals[1:] += for_next[:-1]
    return floats(second.table.T @ totals @ first.table).ravel()


class Binned(Dense):
    """Terms that each multiply one or more lookups. Their columns are worked out only if they are read."""

    __slots__ = ("ends", "kept", "terms")
    terms: tuple[_Product, ...]
    #: 0, and then the slot after each term's last.
    ends: tuple[int, ...]
    #: The values, once they have been read, if they are few.
    kept: Matrix | None

    def __init__(self, terms: tuple[_Product, ...]) -> None:
        object.__setattr__(self, "terms", terms)
        widths = [prod([lookup.width for lookup in term]) for term in terms]
        object.__setattr__(self, "ends", (0, *accumulate(widths)))
        object.__setattr__(self, "kept", None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.terms,)

    @property
    def values(self) -> Matrix:
        if self.kept is not None:
            return self.kept
        values = np.hstack([_columns(term) for term in self.terms])
        if values.size <= BORROWED_FROM:
            object.__setattr__(self, "kept", values)
        return values

    @property
    def slots(self) -> int:
        return self.ends[-1]

    @property
    def is_fine(self) -> bool:
        return any(len(lookup.table) > _FINE_GRID for term in self.terms for lookup in term)

    @property
    def row_size(self) -> int:
        return self.slots if self.is_fine else 2 * sum(map(len, self.terms))

    def _spans(self) -> Iterator[tuple[_Product, slice]]:
        return zip(self.terms, starmap(slice, pairwise(self.ends)), strict=True)

    def column(self, slot: int) -> Vector:
        term, span = next((term, span) for term, span in self._spans() if slot < span.stop)
        places = np.unravel_index(slot - span.start, [lookup.width for lookup in term], order="F")
        factors = [lookup.by_row(lookup.table[:, place]) for lookup, place in zip(term, places, strict=True)]
        return floats(np.prod(factors, axis=0))

    def columns(self, slots: Indices) -> Dense:
        return Dense(np.array([self.column(slot) for slot in slots]).T)

    def rows_in_place(self, rows: Rows) -> Binned:
        return type(self)(tuple(tuple(lookup.rows(rows) for lookup in term) for term in self.terms))

    most_rows = rows_in_place

    def rows(self, rows: Rows) -> Dense:
        block = self.rows_in_place(rows)
        return Dense(block.values) if isinstance(rows, slice) and self.is_fine else block

    def times(self, beta: Vector) -> Vector:
        first, *others = (_times(term, beta[span]) for term, span in self._spans())
        return sum(others, first)

    def transposed_times(self, values: Vector) -> Vector:
        return np.concatenate([_transposed_times(term, values) for term in self.terms])


class BrokenLines(Binned):
    """Curves that are straight between knots, each a term of one lookup.

    Their columns are H @ T, where T holds the tables, and H each row's weights on the two knots around it in
    each curve. Products take the sparse H first, so the columns are never formed.
    """

    __slots__ = ()

    @property
    def _tables(self) -> list[Matrix]:
        return [lookup.table for (lookup,) in self.terms]

    @property
    def _knots(self) -> int:
        return sum(map(len, self._tables))

    def _entries(self) -> tuple[Indices, Matrix]:
        """The columns and values of H's entries. Each has two rows for a curve, and a column for a row."""
        knots = np.empty((2 * len(self.terms), len(self.terms[0][0].codes)), dtype=np.intp)
        entries = np.empty(knots.shape)
        first = 0
        for place, ((table, codes, shares),) in enumerate(self.terms):
            assert shares is not None
            knots[2 * place] = codes + first
            first += len(table)
            knots[2 * place + 1] = np.minimum(knots[2 * place] + 1, first - 1)
            entries[2 * place] = 1 - shares
            entries[2 * place + 1] = shares
        return knots, entries

    def _from_knots(self, sums: Matrix) -> Matrix:
        """T.T @ sums."""
        pieces = np.split(sums, np.cumsum(list(map(len, self._tables)))[:-1])
        return np.vstack([table.T @ piece for table, piece in zip(self._tables, pieces, strict=True)])

    def cross(self, other: Part, weights: Vector) -> Matrix:
        """X.T @ diag(weights) @ other."""
        if isinstance(other, Coded):
            knots, entries = self._entries()
            cells = knots * other.slots + other.codes
            sums = np.bincount(
                cells.ravel(), (entries * other.scaled(weights)).ravel(), self._knots * other.slots
            )
            return self._from_knots(floats(sums).reshape(-1, other.slots))
        if not isinstance(other, Dense):
            return self.totals(other.sparse(), weights)
        if other.slots == 1:
            return self.transposed_times(other.column(0) * weights)[:, None]
        return self.totals(other.values, weights)

    def totals(self, columns: Matrix | SparseMatrix, weights: Vector) -> Matrix:
        """X.T @ diag(weights) @ columns."""
        knots, entries = self._entries()
        entries *= weights
        starts = np.arange(len(weights) + 1) * len(knots)
        shape = (self._knots, len(weights))
        sums = sparse.csc_array((entries.T.ravel(), knots.T.ravel(), starts), shape=shape) @ columns
        return self._from_knots(sums if isinstance(sums, np.ndarray) else sums.toarray())

    def gram(self, weights: Vector | None) -> Matrix:
        knots, entries = self._entries()
        count = self._knots
        upper = np.zeros((self.slots, count))
        first = 0
        for place, ((lookup,), span) in enumerate(self._spans()):  # each curve with itself and the later ones
            own = slice(2 * place, 2 * place + 2)
            cells = (knots[own, None] - first) * count + knots[own.start :]
            products = (entries[own] if weights is None else entries[own] * weights)[:, None] * entries[
                own.start :
            ]
            sums = np.bincount(cells.ravel(), products.ravel(), len(lookup.table) * count)
            upper[span] = lookup.table.T @ sums.reshape(-1, count)
            first += len(lookup.table)
        lower = np.tril(self._from_knots(upper.T))
        return floats(lower + np.tril(lower, -1).T)
