"""Curves as piecewise polynomials, which are found from the curves' own values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.core.errors import InputError
from glmstats.design.formula.expressions import Call
from glmstats.design.formula.transforms import TRANSFORMS
from glmstats.design.splines.basis import State, knots_on_grid
from glmstats.prediction.sql.functions import call
from glmstats.prediction.sql.query import Query, case, multipliable, number

#: A coefficient below this share of its polynomial's largest is rounding. Without it a straight tail stays
#: so.
_ROUNDING = 1e-11
#: Beyond this degree, rounding would pass that share.
_HIGHEST_DEGREE = 12


class Piecewise(NamedTuple):
    """Piece i ends below ``knots[i]``, and is a polynomial in x less ``centres[i]``."""

    knots: Vector
    centres: Vector
    #: Pieces by powers by the columns of the basis.
    coefficients: Matrix

    @classmethod
    def through(cls, basis: Callable[[Vector], Matrix], ends: Vector, degree: int) -> Piecewise:
        """Interpolates a basis between each two ``ends``. The outer pieces go on for ever."""
        centres = (ends[:-1] + ends[1:]) / 2
        pieces = []
        for centre, radius in zip(centres, np.diff(ends) / 2, strict=True):
            x = centre + radius * chebyshev.chebpts1(degree + 1)
            scaled = np.linalg.lstsq(polynomial.polyvander((x - centre) / radius, degree), basis(x).T)[0]
            scaled[np.abs(scaled) < _ROUNDING * np.abs(scaled).max(axis=0)] = 0
            pieces.append(scaled / radius ** np.arange(degree + 1)[:, None])
        return cls(ends[1:-1], centres, floats(pieces))

    def at(self, x: str, weights: Vector) -> str:
        """A weighted sum of the columns, by Horner's rule."""
        pieces = []
        for centre, coefficients in zip(self.centres, self.coefficients @ weights, strict=True):
            piece, *lower = map(number, polynomial.polytrim(coefficients)[::-1])
            for coefficient in lower:
                piece = f"({coefficient} + ({x} - {number(centre)}) * {piece})"
            pieces.append(piece)
        tests = [f"{x} < {number(knot)}" for knot in self.knots]
        return case(zip([*tests, f"{x} IS NOT NULL"], pieces, strict=True))


def with_tails(knots: Vector) -> Vector:
    """The distinct knots, and one more on each side."""
    knots = np.unique(knots)
    span = knots[-1] - knots[0] or 1.0
    return floats([knots[0] - span, *knots, knots[-1] + span])


def curve(query: Query, node: Call, state: State, x: str) -> Callable[[Vector], str]:
    """From weights on the columns of a spline or polynomial, their sum at x."""
    degree = state.get("degree", 3)
    if degree > _HIGHEST_DEGREE:
        raise InputError(f"sql cannot write {node.text} exactly. Use a degree of at most {_HIGHEST_DEGREE}.")
    if "knots" in state:
        ends = with_tails(state["knots"])
    elif state["norms"]:
        ends = state["shifts"][0] + 2 * max(state["norms"][1:]) * floats([-1, 1])
    else:
        ends = floats([-1, 1])
    if state.get("beyond") == "periodic":
        first, period = number(ends[1]), number(ends[-2] - ends[1])
        x = query.step(f"{first} + {call(query, 'mod', f'{x} - {first}', period)}")
        ends = ends[1:-1]
    if state.get("binned"):
        x = query.step(_on_grid(x, state))
    apply = TRANSFORMS[node.function].apply
    pieces = Piecewise.through(lambda values: apply(values, state | {"binned": False}), ends, degree)
    x = query.step(multipliable(x, max(degree, 1)))
    return lambda weights: pieces.at(x, weights)


def _on_grid(x: str, state: State) -> str:
    """Between the knots, the nearest point of a binned curve's grid."""
    knots, places = knots_on_grid(state)
    branches = [(f"{x} < {number(knots[0])}", x)]
    slopes = np.diff(places) / np.diff(knots)
    for low, high, place, slope in zip(knots, knots[1:], places, slopes, strict=False):
        point = f"FLOOR({number(slope)} * ({x} - {number(low)}) + {number(place + 0.5)})"
        branches.append(
            (f"{x} < {number(high)}", f"{number(low)} + ({point} - {place:.0f}) * {number(1 / slope)}")
        )
    return case(branches, x)
