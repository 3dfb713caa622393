"""Curves of large data, held as codes into small tables."""

from typing import Any, NamedTuple

import numpy as np

from glmstats.arrays import Indices, Matrix, Rows, Vector
from glmstats.design.parts import Dense


class Lookup(NamedTuple):
    """Columns whose row i is ``table[codes[i]]``."""

    table: Matrix
    codes: Indices

    @property
    def basis(self) -> Matrix:
        """The values, with a row for each column."""
        return self.table.take(self.codes, axis=0).T


class Binned(Dense):
    """Terms that each multiply one or more lookups. A block is worked out only when a pass reaches it.

    A term's columns are all the products of one column from each lookup, with the first varying fastest.
    """

    __slots__ = ("terms",)
    terms: tuple[tuple[Lookup, ...], ...]

    def __init__(self, terms: tuple[tuple[Lookup, ...], ...]) -> None:
        object.__setattr__(self, "terms", terms)

    def __reduce__(self) -> tuple[Any, ...]:
        return Binned, (self.terms,)

    @property
    def values(self) -> Matrix:
        return self.rows(slice(None)).values

    @property
    def _shapes(self) -> list[list[int]]:
        return [[lookup.table.shape[1] for lookup in term] for term in self.terms]

    @property
    def slots(self) -> int:
        return sum(int(np.prod(shape)) for shape in self._shapes)

    def column(self, slot: int) -> Vector:
        for term, shape in zip(self.terms, self._shapes, strict=True):
            if slot < np.prod(shape):
                places = np.unravel_index(slot, shape, order="F")
                factors = [
                    table[:, place].take(codes) for (table, codes), place in zip(term, places, strict=True)
                ]
                return np.prod(factors, axis=0)
            slot -= int(np.prod(shape))
        raise IndexError(slot)

    def columns(self, slots: Indices) -> Dense:
        return Dense(np.array([self.column(slot) for slot in slots]).T)

    def rows_in_place(self, rows: Indices) -> Dense:
        return Binned(
            tuple(tuple(Lookup(table, codes[rows]) for table, codes in term) for term in self.terms)
        )

    most_rows = rows_in_place

    def rows(self, rows: Rows) -> Dense:
        if not isinstance(rows, slice):
            return self.rows_in_place(rows)
        blocks = []
        for term in self.terms:
            block, *others = (table.take(codes[rows], axis=0) for table, codes in term)
            for other in others:
                block = (other[:, :, None] * block[:, None, :]).reshape(len(block), -1)
            blocks.append(block)
        return Dense(np.hstack(blocks))
