"""The bases of shrunk curves. Each is scaled so that its penalty is a plain sum of squared coefficients."""

import numpy as np
lazy from scipy.interpolate import make_interp_spline

from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.design.splines.basis import State, spline_state, whole_number
from glmstats.design.values import Values

#: A thin plate spline is built on this many of the distinct values, or on four for each column if that is
#: more.
_KNOTS = 40
#: A margin of ``ti`` has a line and three curves.
_MARGIN_DIMENSION = 5
#: Each wave of a ranked curve is as tall as its length to this power. 1 would be a random walk, and 2 a
#: spline.
_DECAY = 1.2
#: The size of the bend in x itself, on the scale where the longest wave has 0.7.
_BEND = 0.25
#: From this many rows a smooth's variable is rounded to a grid, so that the design can hold codes.
BINNED_FROM = 100_000


def learn_smooth(x: Values, /, k: int = 10) -> State:
    """A line, and k - 2 curves whose summed squared coefficients are the integral of f''**2. All are centred.

    This is Wood's (2003) thin plate regression spline. In one dimension that is a natural cubic spline.
    """
    knots, heights = _thin_plate(x, whole_number("k", k, 3))
    return _centred_spline(x, knots, heights)


def learn_margin(x: Values, /) -> State:
    """One side of a product of curves: a line and a few curves, the first as large as the line."""
    knots, heights = _thin_plate(x, _MARGIN_DIMENSION, fewest=2)
    sizes = heights.std(axis=0)
    sizes[1:] = sizes[1:].max(initial=0)
    return _centred_spline(x, knots, heights / sizes)


def _thin_plate(x: Values, dimension: int, fewest: int = 3) -> tuple[Vector, Matrix]:
    """The knots, and the basis there: the line first, and then the curves from the smoothest on."""
    distinct = np.unique(x.held)
    if len(distinct) < fewest:
        raise ValueError(f"it needs at least {fewest} distinct values. Use the variable as it stands")
    count = min(len(distinct), max(_KNOTS, 4 * dimension))
    places = np.linspace(0, len(distinct) - 1, count).round().astype(np.intp)
    knots = distinct[places]
    position = (knots - knots[0]) / (knots[-1] - knots[0])
    # Each knot stands for the distinct values around it.
    roots = np.sqrt(
        np.gradient(places) / 2 * np.r_[1, np.full(count - 2, 2), 1] + np.r_[0.5, np.zeros(count - 2), 0.5]
    )
    kernel = np.abs(position[:, None] - position) ** 3 / 12
    values, vectors = np.linalg.eigh(roots[:, None] * kernel * roots)
    leading = roots[:, None] * vectors[:, np.argsort(-np.abs(values))[:dimension]]
    line = np.column_stack([np.ones(count), position])
    # A combination of the kernel's columns is straight beyond the knots if it is orthogonal to every line.
    weights = leading @ np.linalg.qr(leading.T @ line, mode="complete")[0][:, 2:]
    roughness, axes = np.linalg.eigh(weights.T @ kernel @ weights)
    is_distinct = roughness > np.finfo(float).eps * count * roughness.max(initial=0)
    curves = kernel @ weights @ (axes[:, is_distinct] / np.sqrt(roughness[is_distinct]))
    curves -= line @ np.linalg.lstsq(line, curves)[0]
    curves = curves[:, np.argsort(-curves.std(axis=0))]
    return knots, np.column_stack([position, curves * np.sign(curves[0])])


def _centred_spline(x: Values, knots: Vector, heights: Matrix) -> State:
    """The natural cubic splines through some heights at the knots, less their means over the rows."""
    spline = make_interp_spline(knots, heights, bc_type="natural", check_finite=False)
    if len(x.held) < BINNED_FROM:
        means = x.totals(lambda values: spline(values).T) / x.count
    else:  # only the intercept depends on the centring, so some of the rows will do
        means = spline(x.held[:: len(x.held) // 10_000]).mean(axis=0)
    state = spline_state(knots.tolist(), degree=3, coefficients=floats(spline.c) - means, beyond="linear")
    return state | {"binned": len(x.held) >= BINNED_FROM}


def learn_ranked_curve(x: Values, /, waves: int = 12) -> State:
    """A line, and waves along the ranks of x, so that a curve can bend where the rows are and nowhere else.

    The waves shrink as they shorten. They level off in the tails, so one bend in x itself joins them. Between
    the knots the curve is straight, and beyond them it is flat.
    """
    knots, weights, ranks = x.ranked_knots
    line = (knots - x.mean) / x.deviation(ddof=0)
    bend = np.hypot(1, line)
    bend -= weights @ bend + (weights @ (bend * line)) / (weights @ line**2) * line
    bend *= _BEND / np.sqrt(weights @ bend**2)
    heights = np.column_stack([line, _waves(ranks, min(waves, len(knots) - 1)), bend])
    return _broken_lines(knots, heights - weights @ heights)


def learn_ranked_margin(x: Values, /, waves: int = 3) -> State:
    """One side of a product: the longest of those waves."""
    knots, weights, ranks = x.ranked_knots
    heights = _waves(ranks, min(waves, len(knots) - 1))
    return _broken_lines(knots, heights - weights @ heights)


def _waves(ranks: Vector, count: int) -> Matrix:
    frequencies = np.arange(1, count + 1)
    return floats(np.cos(np.pi * ranks[:, None] * frequencies) / frequencies**_DECAY)


def _broken_lines(knots: Vector, heights: Matrix) -> State:
    return spline_state(knots.tolist(), degree=1, coefficients=heights, beyond="clip")
