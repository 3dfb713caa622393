"""Tables of a model's parts that are fine enough to interpolate in, along straight lines.

A number's grid is found from the part's own values. It starts with even steps and with the floats on both
sides of every break. Points are added where the part bends or jumps, and dropped where it is straight.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress, product
from math import prod
from typing import NamedTuple

import numpy as np

from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.design.formula.evaluation import UndefinedError
from glmstats.design.formula.expressions import Call, Constant, walk
from glmstats.design.formula.levels import MISSING
from glmstats.inference.explaining.decomposition import Decomposition, Part
from glmstats.inference.explaining.predictors import Predictor
from glmstats.inference.explaining.scorecard import MOST_CELLS, PartTable

#: What interpolation may lose of the link, in all parts together. No probability or rate moves by over 0.5%.
_TOLERANCE = 0.005
#: Where the link has the outcome's units, this share of a part's spread counts as one unit.
_UNIT_OF_SPREAD = 0.05
#: A part below this share of the base is only rounding.
_ROUNDING = 1e-6
_FIRST_STEPS = 256
#: Each round divides a doubtful step into so many. These rounds narrow a jump down to neighbouring floats.
_DIVISIONS = 16
_ROUNDS = 16
#: While a grid is chosen, infinite and undefined parts stand as multiples of this.
_HUGE = 1e100
#: An end at which the formula is undefined moves by the first of these shares of the way to the median that
#: serves.
_RETREATS = (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3)


class TooIntricateError(Exception):
    """No table of a moderate size follows a part closely enough."""


class Grid(NamedTuple):
    """A part at each combination of some values of its predictors. A number's rise, and any gap is last."""

    part: Part
    axes: list[list[Level]]
    #: With a dimension for each axis.
    values: Matrix

    @property
    def table(self) -> PartTable:
        """The cells at which the part is defined."""
        values = self.values.ravel()
        is_defined = ~np.isnan(values)
        return PartTable(self.part, list(compress(product(*self.axes), is_defined)), values[is_defined])


def where_defined(decomposition: Decomposition) -> Decomposition:
    """With narrower ranges where the formula needs them. An end is rounded, perhaps to 0 in a logarithm."""

    def defined(predictor: Predictor, end: float) -> float:
        median = float(predictor.reference)
        for share in _RETREATS:
            value = end + share * (median - end)
            with suppress(UndefinedError):
                decomposition.rows_at({predictor.name: [value]}, unseen="missing")
                return value
        return median

    predictors = dict(decomposition.predictors)
    factors = decomposition.model.terms.structure.factors
    computed = {
        name for each in factors if each.expression.bare is None for name in each.expression.variables
    }
    for name, predictor in decomposition.predictors.items():
        if predictor.is_number and name in computed:
            predictors[name] = replace(
                predictor, ends=tuple(defined(predictor, end) for end in predictor.ends)
            )
    return replace(decomposition, predictors=predictors)


def grids(decomposition: Decomposition) -> list[Grid]:
    """For each part, over the fitted ranges."""
    predictors = decomposition.predictors
    numbers = [name for part in decomposition.parts for name in part.predictors if predictors[name].is_number]
    tolerance = _TOLERANCE / max(len(numbers), 1)
    breaks = _breaks(decomposition)
    return [_grid(decomposition, part, breaks, tolerance) for part in decomposition.parts]


def _grid(decomposition: Decomposition, part: Part, breaks: Mapping[str, Vector], tolerance: float) -> Grid:
    predictors = [decomposition.predictors[name] for name in part.predictors]
    coarse = [
        _axis(each, np.union1d(breaks[each.name], np.linspace(each.ends[0], each.ends[1], _DIVISIONS + 1)))
        if each.is_number
        else list(dict.fromkeys(each.listed))
        for each in predictors
    ]
    axes = list(coarse)
    for place, predictor in enumerate(predictors):
        if predictor.is_number and part.rule:
            axes[place] = _axis(predictor, breaks[predictor.name])
        elif predictor.is_number:
            grid = Grid(part, coarse, np.zeros(0))
            axes[place] = _axis(
                predictor, _along(decomposition, grid, place, breaks[predictor.name], tolerance)
            )
    grid = Grid(part, axes, _evaluated(decomposition, part, axes))
    if len(predictors) == 2 and not part.rule and all(each.is_number for each in predictors):
        _check_centres(decomposition, grid, tolerance)
    return grid


def _axis(predictor: Predictor, points: Vector) -> list[Level]:
    return [*points.tolist(), *([MISSING] if predictor.has_gaps else [])]


def _breaks(decomposition: Decomposition) -> dict[str, Vector]:
    """By number: its ends, and each value at which it may jump, between the two neighbouring floats."""
    terms = decomposition.model.terms
    numbers = {name: each for name, each in decomposition.predictors.items() if each.is_number}
    suspects: dict[str, list[float]] = {name: [] for name in numbers}
    for expression in (factor.expression for factor in terms.structure.factors):
        values: list[float] = []
        for node in walk(expression.node):
            if isinstance(node, Constant) and isinstance(node.value, int | float):
                values += [node.value, -node.value]
            elif isinstance(node, Call):
                values += map(float, terms.encoder.state.get(node.text, {}).get("breaks", ()))
        for name in suspects.keys() & expression.variables:
            suspects[name] += values
    breaks = {}
    for name, predictor in numbers.items():
        at = floats(suspects[name])
        around = np.concatenate([at, np.nextafter(at, -np.inf), np.nextafter(at, np.inf), predictor.ends])
        breaks[name] = np.unique(around.clip(min(predictor.ends), max(predictor.ends)))
    return breaks


def _evaluated(decomposition: Decomposition, part: Part, axes: Sequence[Sequence[Level]]) -> Matrix:
    shape = list(map(len, axes))
    if prod(shape) > MOST_CELLS:
        raise TooIntricateError
    columns = dict(zip(part.predictors, zip(*product(*axes), strict=True), strict=True))
    rows = decomposition.rows_at(columns, unseen="missing")  # as in a band that had no rows
    *_, (_, values) = decomposition.split(rows, decomposition.within(part))
    return floats(rows.scattered(values).reshape(shape))


def _unit(decomposition: Decomposition, values: Matrix) -> float:
    """A change of the link that matters about as much as 1 does in the log-odds."""
    if decomposition.model.family.link.unitless:
        return 1.0
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return float(max(_UNIT_OF_SPREAD * largest, _ROUNDING * abs(decomposition.base)))


def _along(
    decomposition: Decomposition, coarse: Grid, place: int, breaks: Vector, tolerance: float
) -> Vector:
    """The points of one axis between which a part is straight, at each value on the other axis."""
    part, axes, _ = coarse
    predictor = decomposition.predictors[part.predictors[place]]
    low, high = predictor.ends
    points = np.union1d(breaks, np.linspace(low, high, _FIRST_STEPS + 1))
    if predictor.is_whole and high - low <= _FIRST_STEPS:
        points = np.union1d(points, np.arange(low, high))
    for _ in range(_ROUNDS):
        values = _evaluated(decomposition, part, [*axes[:place], points.tolist(), *axes[place + 1 :]])
        curves = np.moveaxis(values, place, 0).reshape(len(points), -1)
        curves = np.nan_to_num(curves, nan=3 * _HUGE, posinf=_HUGE, neginf=-_HUGE)
        corners = _corners(points, curves, tolerance * _unit(decomposition, values))
        # A line is in doubt if one step makes up much of it, since little was seen of the part there.
        lengths = np.repeat(np.diff(points[corners]), np.diff(corners))
        doubtful = np.flatnonzero(3 * np.diff(points) > lengths)
        finer = np.union1d(points, np.linspace(points[doubtful], points[doubtful + 1], _DIVISIONS + 1))
        kept = floats(points[corners])
        if len(finer) == len(points):
            break
        points = finer
    return kept


def _corners(points: Vector, curves: Matrix, tolerance: float) -> Indices:
    """The rows between which straight lines stay within the tolerance, by Douglas and Peucker's method."""
    corners = {0, len(points) - 1}
    lines = [(0, len(points) - 1)]
    while lines:
        first, last = lines.pop()
        if last - first < 2:
            continue
        shares = (points[first + 1 : last] - points[first]) / (points[last] - points[first])
        line = curves[first] + shares[:, None] * (curves[last] - curves[first])
        errors = np.abs(curves[first + 1 : last] - line).max(axis=1)
        if errors.max() > tolerance:
            corner = first + 1 + int(errors.argmax())
            corners.add(corner)
            lines += [(first, corner), (corner, last)]
    return np.array(sorted(corners))


@np.errstate(invalid="ignore")
def _check_centres(decomposition: Decomposition, grid: Grid, tolerance: float) -> None:
    """Two numbers can jump along a diagonal, as in I(a > b), which no grid follows."""
    first, second = (floats([value for value in axis if value != MISSING]) for axis in grid.axes)
    if min(len(first), len(second)) < 2:
        return
    between = grid.values[: len(first), : len(second)]
    centres = []
    for points in (first, second):
        middles = (points[:-1] + points[1:]) / 2
        shares = (middles - points[:-1]) / np.diff(points)  # 0 or 1 between neighbouring floats
        between = (between[:-1] + shares[:, None] * np.diff(between, axis=0)).T
        centres.append(middles.tolist())
    errors = np.abs(between - _evaluated(decomposition, grid.part, centres))
    if (errors > max(2 * tolerance, _TOLERANCE) * _unit(decomposition, grid.values)).any():
        raise TooIntricateError
