"""Transforms that learn from the rows fitted: centring, polynomials, splines and bands.

Each has a ``learn`` step, whose result is plain JSON, and an ``apply`` step that needs nothing else.
Frequency weights count as repeated rows.
"""

from collections import deque
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np

from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.design.formula.bands import band_numbers, learn_cut, learn_qcut
from glmstats.design.splines.basis import State, apply_spline, whole_number
from glmstats.design.splines.regression import apply_rcs, cardinal, learn_bs, learn_ns, learn_rcs
from glmstats.design.splines.smooths import (
    learn_margin,
    learn_ranked_curve,
    learn_ranked_margin,
    learn_smooth,
)
from glmstats.design.values import Values

#: The step of a central difference, as a share of the spread. Near the cube root of float64's precision,
#: its errors of truncation and of rounding balance.
_DIFFERENCE_STEP = 1e-5


class Transform(NamedTuple):
    #: Takes the values and the formula's options. Raises ValueError on bad options.
    learn: Callable[..., State]
    #: Gives a vector, or a matrix with a row for each column of the design.
    apply: Callable[[Vector, State], Matrix]
    is_basis: bool = True


def _learn_scale(
    x: Values,
    /,
    center: bool | float = True,
    scale: bool | float = True,
    ddof: float = 1,
) -> State:
    middle = x.mean if center is True else float(center)
    if scale is True:
        spread = float(np.nan_to_num(x.deviation(ddof, middle)))
    elif scale is False:
        spread = 1.0
    else:
        spread = float(scale)
    return {"center": middle, "scale": spread or 1.0}


def _learn_standardize(
    x: Values, /, center: bool | float = True, rescale: bool | float = True, ddof: float = 0
) -> State:
    return _learn_scale(x, center, rescale, ddof)


def _apply_scale(x: Vector, state: State) -> Vector:
    return floats((x - state["center"]) / state["scale"])


def _learn_poly(x: Values, /, degree: int = 1, raw: bool = False) -> State:
    """The three-term recurrence of the polynomials that are orthonormal on these rows.

    p[0] = 1 / norms[0], and p[k + 1] = ((x - shifts[k]) p[k] - norms[k] p[k - 1]) / norms[k + 1].
    """
    state: State = {
        "degree": whole_number("degree", degree, 1),
        "first": int(not raw),
        "shifts": [],
        "norms": [],
    }
    if raw:
        return state
    if len(np.unique(x.held)) <= degree:
        raise ValueError("the degree must be less than the number of distinct values")
    state["norms"].append(x.count**0.5)
    for _ in range(state["degree"]):
        state["shifts"].append(float(x.totals(partial(_next_shift, deepcopy(state)))[0]))
        unscaled = deepcopy(state) | {"norms": [*state["norms"], 1.0]}
        state["norms"].append(float(x.totals(partial(_last_square, unscaled))[0]) ** 0.5)
    return state


def _recurrence(x: Vector, state: State) -> Iterator[Vector]:
    """The orthonormal polynomials in turn, from the constant up."""
    previous = np.zeros_like(x)
    current = np.full_like(x, 1 / state["norms"][0])
    yield current
    for shift, previous_norm, norm in zip(state["shifts"], state["norms"], state["norms"][1:], strict=False):
        previous, current = current, ((x - shift) * current - previous_norm * previous) / norm
        yield current


def _last_square(state: State, x: Vector) -> Vector:
    """p[k](x) ** 2 for the highest polynomial in the state. Its total is the next squared norm."""
    return deque(_recurrence(x, state), 1)[0] ** 2


def _next_shift(state: State, x: Vector) -> Vector:
    """x p[k](x) ** 2 for the highest polynomial in the state. Its total is the next shift."""
    return x * _last_square(state, x)


def _apply_poly(x: Vector, state: State) -> Matrix:
    if not state["norms"]:
        return floats([x**power for power in range(1, whole_number("degree", state["degree"], 1) + 1)])
    return floats(list(_recurrence(x, state))[1:])


TRANSFORMS: dict[str, Transform] = {
    "center": Transform(lambda x: _learn_scale(x, scale=False), _apply_scale, is_basis=False),
    "scale": Transform(_learn_scale, _apply_scale, is_basis=False),
    "standardize": Transform(_learn_standardize, _apply_scale, is_basis=False),
    "poly": Transform(_learn_poly, _apply_poly),
    "bs": Transform(learn_bs, apply_spline),
    "ns": Transform(learn_ns, apply_spline),
    "s": Transform(learn_smooth, apply_spline),
    "ti_margin": Transform(learn_margin, apply_spline),
    "ranked_curve": Transform(learn_ranked_curve, apply_spline),
    "ranked_margin": Transform(learn_ranked_margin, apply_spline),
    "rcs": Transform(learn_rcs, apply_rcs),
    "cr": Transform(cardinal(periodic=False), apply_spline),
    "cc": Transform(cardinal(periodic=True), apply_spline),
    "cut": Transform(learn_cut, band_numbers, is_basis=False),
    "qcut": Transform(learn_qcut, band_numbers, is_basis=False),
}
#: These give a factor, or inside arithmetic the numbers of its levels.
BANDING = ("cut", "qcut")
BINNABLE = ("s", "ti_margin", "ranked_curve", "ranked_margin")


def _spread(x: Vector, state: State) -> float:
    """The distance over which a transform bends. It is learned, since x may hold only one value."""
    if "knots" in state:
        return float(np.median(np.diff(np.unique(state["knots"]))))
    return float(state["norms"][1] if state["norms"] else np.abs(x).max() or 1.0)


def derivative(transform: Transform, x: Vector, state: State) -> Matrix:
    """A central difference. The transforms are smooth, so it is right to about ten digits."""
    if not transform.is_basis:
        return np.full_like(x, 1 / state["scale"])
    step = _DIFFERENCE_STEP * _spread(x, state)
    state = state | {"binned": False}
    above = x + step
    below = x - step
    return floats((transform.apply(above, state) - transform.apply(below, state)) / (above - below))
