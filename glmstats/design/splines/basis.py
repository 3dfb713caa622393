"""What a spline learns, and its values, which on large data are codes into a small table."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.interpolate import BSpline

from glmstats.core.arrays import Indices, Matrix, Rows, Vector, floats
from glmstats.design.parts import Dense

#: What a transform has learned, in values that JSON can hold.
type State = dict[str, Any]
#: The most columns that one spline or polynomial may have.
MOST_COLUMNS = 100
#: A binned variable is rounded to this many steps between neighbouring knots, and to more in proportion
#: where they are further apart than on average, as in a tail.
_STEPS = 1024


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, int | float) or not least <= value <= MOST_COLUMNS or value % 1:
        raise ValueError(f"{name} must be a whole number from {least} to {MOST_COLUMNS}")
    return int(value)


def spline_state(
    knots: list[float],
    *,
    degree: int,
    coefficients: Matrix | None = None,
    beyond: str,
    first: int = 1,
    spans: bool = False,
) -> State:
    """The state of the basis B(x) @ coefficients, where B holds the B-splines on these knots.

    ``coefficients`` has shape (B-splines, columns), and is by default the identity. ``beyond`` is the rule
    outside the knots, ``first`` the number in the first column's name, and ``spans`` whether the columns add
    up to a constant.
    """
    padded = [knots[0]] * degree + knots + [knots[-1]] * degree
    coefficients = np.eye(len(padded) - degree - 1) if coefficients is None else coefficients
    return {
        "knots": padded,
        "degree": degree,
        "mix": coefficients.tolist(),
        "beyond": beyond,
        "first": first,
        "spans": spans,
    }


def apply_spline(x: Vector, state: State) -> Matrix:
    """The basis at x, of shape (columns, rows).

    Beyond the knots it continues its polynomial ("extend"), stays constant ("clip"), follows its tangent
    ("linear") or repeats ("periodic").
    """
    knots = floats(state["knots"])
    beyond = state["beyond"]
    spline = BSpline(knots, floats(state["mix"]), state["degree"])
    if beyond == "periodic":
        x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
    inside = x if beyond == "extend" else np.clip(x, knots[0], knots[-1])
    values = spline(_grid(state)[_bins(inside, state)] if state.get("binned") else inside)
    if beyond == "linear" and (outside := inside != x).any():
        values[outside] += spline(inside[outside], 1) * (x - inside)[outside, None]
    return floats(values.T)


def knots_on_grid(state: State) -> tuple[Vector, Vector]:
    """The knots, and the number of the grid's point at each."""
    knots = np.unique(state["knots"])
    gaps = np.diff(knots)
    return knots, np.append(0, np.round(_STEPS * np.maximum(gaps / gaps.mean(), 1)).cumsum())


def _grid(state: State) -> Vector:
    knots, places = knots_on_grid(state)
    return floats(np.interp(np.arange(places[-1] + 1), places, knots))


def _bins(x: Vector, state: State) -> Indices:
    """The nearest point of the grid to each x."""
    knots, places = knots_on_grid(state)
    return np.interp(x, knots, places + 0.5).astype(np.intp)


def spline_lookup(x: Vector, state: State) -> Lookup | None:
    """The values of ``apply_spline`` as codes. None unless x is binned, long and within the knots."""
    if (
        not state.get("binned")
        or len(x) < len(grid := _grid(state)) // 2
        or x.min() < grid[0]
        or x.max() > grid[-1]
    ):
        return None
    table = apply_spline(grid, state | {"binned": False}).T
    return Lookup(np.ascontiguousarray(table), _bins(x, state))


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
