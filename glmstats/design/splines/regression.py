"""Splines with a fixed number of columns: B-splines, and natural, restricted and cardinal cubic splines."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
lazy from scipy.interpolate import BSpline

from glmstats.core.arrays import Matrix, Vector, count, floats
from glmstats.design.splines.basis import MOST_COLUMNS, State, apply_spline, spline_state, whole_number
from glmstats.design.values import Values

#: For Harrell's knots, a value that holds this share of the rows is a heap.
_HEAP = 0.05
#: With fewer rows than this, Harrell's outer knots are the fifth values from each end.
_SMALL_SAMPLE = 100


def _place_knots(
    x: Values,
    inner: int | None,
    given: Sequence[float] | float | None,
    low: float | None,
    high: float | None,
    *,
    plain_df: int = 1,
) -> list[float]:
    """The boundary knots around the inner ones, which are given or else stand at quantiles.

    ``plain_df`` is the spline's degrees of freedom with no inner knot.
    """
    if inner is not None and given is not None:
        raise ValueError("give df or knots, not both")
    low = float(x.range[0] if low is None else low)
    high = float(x.range[1] if high is None else high)
    if not low < high or not ((x.held >= low) & (x.held <= high)).any():
        raise ValueError("the values must vary between the bounds")
    if given is None:
        knots = _quantile_knots(x, inner or 0, low, high, plain_df)
    else:
        knots = np.sort(floats(given).ravel())
        whole_number("the number of knots", len(knots), 0)
    if ((knots < low) | (knots > high)).any():
        raise ValueError(f"the knots must lie between {low:g} and {high:g}")
    inside = np.unique(knots[(knots > low) & (knots < high)])
    if len(knots) and not len(inside):
        raise ValueError(f"every knot is on a bound. Give knots between {low:g} and {high:g}")
    return [low, *inside.tolist(), high]


def _quantile_knots(x: Values, number: int, low: float, high: float, plain_df: int) -> Vector:
    """Distinct knots inside the bounds, at evenly spaced quantiles.

    Heaped values can put the quantiles of all rows on a bound or on each other. Those of the rows strictly
    between the bounds are then used, or failing that those of their distinct values. There are then no more
    knots than the distinct values can support.
    """

    def shares(number: int) -> Vector:
        return floats(np.linspace(0, 1, number + 2)[1:-1])

    def are_apart(knots: Vector) -> bool:
        return bool((np.diff([low, *knots, high]) > 0).all())

    knots = x.quantiles(shares(number), low, high)
    if are_apart(knots):
        return knots
    distinct = np.unique(x.held)
    between = distinct[(distinct > low) & (distinct < high)]
    if len(between) == 0:
        raise ValueError("it needs at least 3 distinct values. Use the variable as it stands")
    number = min(number, len(between), max(len(distinct) - 1 - plain_df, 0))
    knots = x.quantiles(shares(number), np.nextafter(low, high), np.nextafter(high, low))
    return knots if are_apart(knots) else floats(np.quantile(between, shares(number)))


def learn_bs(
    x: Values,
    /,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "extend",
) -> State:
    if extrapolation not in ("extend", "clip"):
        raise ValueError("extrapolation must be 'extend' or 'clip'")
    degree = whole_number("degree", degree, 0)
    least_df = degree + include_intercept
    inner = None if df is None else whole_number("df", df, least_df) - least_df
    all_knots = _place_knots(x, inner, knots, lower_bound, upper_bound, plain_df=degree)
    dropped = int(not include_intercept)
    coefficients = np.eye(len(all_knots) + degree - 1)[:, dropped:]
    if coefficients.size == 0:
        raise ValueError("at degree 0 it needs df or knots")
    return spline_state(
        all_knots,
        degree=degree,
        coefficients=coefficients,
        beyond=extrapolation,
        first=dropped,
        spans=bool(include_intercept),
    )


def learn_ns(
    x: Values,
    /,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> State:
    """The basis of R's splines::ns: cubic B-splines whose second derivative is zero at the bounds."""
    inner = None if df is None else whole_number("df", df, 1) - 1
    all_knots = _place_knots(x, inner, knots, lower_bound, upper_bound)
    cubic = spline_state(all_knots, degree=3, beyond="linear")
    second_derivatives = BSpline(cubic["knots"], cubic["mix"], 3)([all_knots[0], all_knots[-1]], 2)[:, 1:]
    null_space = np.linalg.qr(second_derivatives.T, mode="complete")[0][:, 2:]
    coefficients = np.vstack([np.zeros(null_space.shape[1]), null_space])
    return spline_state(all_knots, degree=3, coefficients=coefficients, beyond="linear")


def _outer_quantile(knots: int) -> float:
    """Harrell's share of the rows beyond each outer knot, for this number of knots."""
    if knots == 3:
        return 0.1
    return 0.05 if knots <= 6 else 0.025


def _harrell_knots(x: Values, number: int) -> Vector:
    """The default knots of rms, after Harrell (2015), Regression Modeling Strategies, section 2.4.6.

    They stand at evenly spaced quantiles. A heap at either end gets a knot at the next value, and in a
    small sample the outer knots are the fifth values from each end. Where ties leave fewer than three,
    twice as many quantiles are tried. Some of the knots returned may coincide.
    """
    distinct, codes = np.unique(x.held, return_inverse=True)
    if len(distinct) <= number + 2:
        return floats(distinct[1:-1])
    is_heap = np.bincount(codes, x.weights) / count(x.held, x.weights) >= _HEAP
    is_heap &= ~is_heap[1:-1].any()
    lower = distinct[1:2] if is_heap[0] else distinct[:0]
    upper = distinct[-2:-1] if is_heap[-1] else distinct[:0]
    low = np.nextafter(lower[0], np.inf) if is_heap[0] else -np.inf
    high = np.nextafter(upper[0], -np.inf) if is_heap[-1] else np.inf
    outer = _outer_quantile(number)
    inner = number - len(lower) - len(upper)
    knots = x.quantiles(np.linspace(outer if inner > 2 else 0.5, 1 - outer, inner), low, high)
    if len(np.unique(knots)) < min(inner, 3):
        knots = x.quantiles(np.linspace(outer, 1 - outer, 2 * inner), low, high)
        if is_heap[0] and len(np.unique(knots)) < 3:
            median, last = x.quantiles([0.5, 1 - outer], low, high)
            middle = (lower[0] + upper[0]) / 2 if is_heap[-1] else median
            knots = floats([lower[0], middle, upper[0] if is_heap[-1] else last])
    size = round(float(x.totals(lambda values: (values >= low) & (values <= high))[0]))
    if inner > 1 and 5 <= size < _SMALL_SAMPLE:
        fifth, fifth_last = x.quantiles([4 / (size - 1), 1 - 4 / (size - 1)], low, high)
        if not is_heap[0]:
            knots[0] = fifth
        if not is_heap[-1]:
            knots = np.concatenate([knots[: inner - 1], [fifth_last], knots[inner:]])
    return np.concatenate([lower, knots, upper])


def learn_rcs(x: Values, /, knots: int | Sequence[float] = 5) -> State:
    """Restricted cubic splines, from the number of knots or from the knots themselves."""
    placed = floats(knots) if np.ndim(knots) else _harrell_knots(x, whole_number("knots", knots, 3))
    placed = np.unique(placed)
    if len(placed) < 3 and not np.ndim(knots):
        raise ValueError("ties leave fewer than 3 default knots. List the knots, or use ns")
    if not 3 <= len(placed) <= MOST_COLUMNS or not np.isfinite(placed).all():
        raise ValueError(f"it needs from 3 to {MOST_COLUMNS} distinct knots")
    return {"knots": placed.tolist(), "first": 1}


def apply_rcs(x: Vector, state: State) -> Matrix:
    """x itself, and then Harrell's truncated cubes, which are scaled to x's units and linear at both ends."""
    knots = floats(state["knots"])
    *inner, second_last, _ = np.maximum(np.minimum(x, knots[-1]) - knots[:, None], 0) ** 3
    # Past the last knot the cubes cancel to a line, which is added by its slope so that no digits are lost.
    beyond = 3 * np.maximum(x - knots[-1], 0)
    columns = [x]
    for knot, cube in zip(knots, inner, strict=False):
        curved = cube - second_last * (knots[-1] - knot) / (knots[-1] - knots[-2])
        straight = beyond * (knots[-1] - knot) * (knots[-2] - knot)
        columns.append((curved + straight) / (knots[-1] - knots[0]) ** 2)
    return floats(columns)


def cardinal(periodic: bool) -> Callable[..., State]:
    """mgcv's cubic regression splines: each column is 1 at one knot and 0 at the others."""

    def learn(
        x: Values,
        /,
        df: int | None = None,
        knots: Sequence[float] | None = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: str | None = None,
    ) -> State:
        if constraints not in (None, "center") or (df is None and knots is None):
            raise ValueError("give df or knots, and no constraints other than 'center'")
        centred = constraints == "center"
        constraint_count = int(centred) + int(periodic)  # each costs a column, so it needs another knot
        inner = None if df is None else whole_number("df", df, 2) - 2 + constraint_count
        all_knots = _place_knots(Values(np.unique(x.held), None), inner, knots, lower_bound, upper_bound)
        beyond = "periodic" if periodic else "linear"
        state = spline_state(all_knots, degree=3, beyond=beyond, spans=not centred)
        b_splines = BSpline(state["knots"], state["mix"], 3)
        heights = np.eye(len(all_knots))
        end_conditions = b_splines([all_knots[0], all_knots[-1]], 2)
        if periodic:
            heights = np.vstack([heights[:-1, :-1], heights[0, :-1]])
            end_conditions = np.array(
                [b_splines(all_knots[0], order) - b_splines(all_knots[-1], order) for order in (1, 2)]
            )
        coefficients = np.linalg.solve(
            np.vstack([b_splines(all_knots), end_conditions]),
            np.vstack([heights, np.zeros((2, heights.shape[1]))]),
        )
        if centred:
            means = x.totals(partial(apply_spline, state=state | {"mix": coefficients}))[:, None] / x.count
            coefficients = coefficients @ np.linalg.qr(means, mode="complete")[0][:, 1:]
        return state | {"mix": coefficients.tolist()}

    return learn
