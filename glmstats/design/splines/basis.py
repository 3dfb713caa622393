"""What a spline learns, and its values, which on large data are codes into a small table."""

from typing import Any

import numpy as np
lazy from scipy.interpolate import BSpline

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.design.binned import Lookup

#: What a transform has learned, in values that JSON can hold.
type State = dict[str, Any]
#: The most columns that one spline or polynomial may have.
MOST_COLUMNS = 100
#: A binned variable is rounded to this many steps between neighbouring knots, and to more in proportion
#: where they are further apart than on average, as in a tail.
_STEPS = 1024
#: To place many values among the knots, their range is cut into so many even cells.
_CELLS = 4096
#: So many stay in cache.
_VALUES_AT_ONCE = 16_000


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
    return Lookup(places[:, None], *between_knots(x, knots)).by_row(places + 0.5).astype(np.intp)


def is_broken_line(state: State) -> bool:
    """Whether the basis is straight between its knots, and flat beyond them."""
    return state["degree"] == 1 and state["beyond"] == "clip" and not state.get("binned")


def between_knots(x: Vector, knots: Vector) -> tuple[Indices, Vector]:
    """The last knot that is not above each x, and the share of the way from there to the next.

    Among many values, one needs no search unless it shares its cell of an even grid with a knot.
    """
    if len(x) < _CELLS:
        places = np.interp(x, knots, np.arange(float(len(knots))))
        codes = places.astype(np.intp)
        return codes, places - codes

    def cells(values: Vector) -> Indices:
        return floats((values - knots[0]) * (_CELLS / (knots[-1] - knots[0]))).astype(np.intp)

    knots_within = np.bincount(cells(knots))
    knot_below = np.where(knots_within > 0, -1, knots_within.cumsum() - 1)
    gaps = np.append(np.diff(knots), 1)
    codes = np.empty(len(x), dtype=np.intp)
    shares = np.empty(len(x))
    for start in range(0, len(x), _VALUES_AT_ONCE):
        some = slice(start, start + _VALUES_AT_ONCE)
        inside = x[some].clip(knots[0], knots[-1])
        below = knot_below.take(cells(inside), out=codes[some], mode="clip")
        unsure = np.flatnonzero(below < 0)
        below[unsure] = np.searchsorted(knots, inside[unsure], side="right") - 1
        inside -= knots.take(below, mode="clip")
        np.divide(inside, gaps.take(below, mode="clip"), out=shares[some])
    return codes, shares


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
