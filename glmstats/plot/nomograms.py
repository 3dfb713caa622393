"""A scorecard as scales."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glmstats.core import text
from glmstats.core.arguments import Level
from glmstats.core.arrays import Vector, evenly_spaced, floats
from glmstats.core.errors import InputError
from glmstats.design.formula.levels import MISSING
from glmstats.engine.families.links import LOG
from glmstats.inference.explaining.decomposition import Decomposition, Part
from glmstats.inference.explaining.predictors import round_values
from glmstats.inference.explaining.scorecard import (
    PartTable,
    heading,
    largest_remainder,
    listed_values,
    part_tables,
)
from glmstats.inference.interpretation.labels import Labels
from glmstats.models.capabilities import ONE_MEAN, needs
from glmstats.models.model import Model
from glmstats.plot import canvas

_WIDTH = 8.0
_INCHES_PER_SCALE = 0.55
#: The width of a letter in a tick's label, in points of the scale; and the room that is left between labels.
_LETTER = 1.15
_ROOM = 1.0
#: A pair has a scale for each level of its second predictor, or for this many values of a number.
_VALUES_IN_A_PAIR = 4
_MOST_SCALES = 80
_MOST_REMARKS = 3
_PROBABILITIES = (
    0.5,
    0.1,
    0.9,
    0.01,
    0.99,
    0.3,
    0.7,
    0.05,
    0.95,
    0.2,
    0.8,
    0.4,
    0.6,
    0.02,
    0.98,
    0.001,
    0.005,
)


class _Scale(NamedTuple):
    """Ticks at some points. A number's are in rising order of its values, and some may be left out."""

    name: str
    labels: list[str]
    points: Vector
    is_number: bool


@needs(ONE_MEAN)
def nomogram(
    model: Model,
    ax: Axes | None = None,
    *,
    at: Mapping[str, Level | Iterable[Level]] | None = None,
    against: Mapping[str, Level] | None = None,
    labels: Mapping[str, str] | None = None,
) -> Figure:
    """The scorecard as scales: read each predictor's points off the top, add them, and find the prediction.

    The strongest predictor spans 100 points. Where a curve turns back, its values change sides of the line.
    A pair of predictors has several scales: read the one that is nearest to the value that it names. The
    options are those of ``scorecard``.

    Examples
    --------
    >>> import glmstats as gs
    >>> figure = gs.plot.nomogram(gs.logit("vote ~ age + party", gs.datasets.election()))
    >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
    ['Points', 'age', 'party', 'Total points', 'Probability']
    """
    decomposition = Decomposition.of(model, against)
    words = Labels.of(model.terms, labels)
    tables = part_tables(decomposition, listed_values(decomposition, at), "A nomogram")
    tables = _folded(tables, decomposition)
    ranges = [_range(table) for table in tables]
    per_point = max((high - low for low, high in ranges), default=0) / 100 or 1.0
    scales = [_round_scale("Points", 0, 100)]
    for table, (low, _) in zip(tables, ranges, strict=True):
        points = table._replace(values=(table.values - low) / per_point)
        scales += _scales(points, -low / per_point, decomposition, words)
    if len(scales) > _MOST_SCALES:
        raise InputError(
            f"This model needs {len(scales)} scales, but the limit is {_MOST_SCALES}. Use scorecard."
        )
    least, most = decomposition.base + floats([(0, 0), *ranges]).sum(axis=0)
    scales += _totals(model, least, most, per_point)

    ax = canvas.axes(ax, (_WIDTH, _INCHES_PER_SCALE * len(scales) + 0.5))
    for place, scale in enumerate(scales):
        _draw(ax, scale, -place)
    names = [textwrap.fill(text.printable(scale.name), 28) for scale in scales]
    ax.set_yticks(-np.arange(len(scales)), names, fontsize="small", **canvas.as_typed())
    ax.set(xlim=(-7, 107), ylim=(0.4 - len(scales), 0.6), xticks=[])
    ax.tick_params(left=False)
    ax.spines[:].set_visible(False)
    is_exact = not largest_remainder(decomposition, tables)
    caption = (
        "" if is_exact else "This model is not exactly a sum of points, so the last scale is approximate."
    )
    return canvas.finish(ax, caption, "", f"Nomogram of {words.modelled(model)}")


def _along(part: Part, decomposition: Decomposition) -> int:
    """Which predictor runs along the scales: a pair's first, unless only its second is a number."""
    first, *others = (decomposition.predictors[name] for name in part.predictors)
    return int(bool(first.levels and others and not others[0].levels))


def _folded(tables: list[PartTable], decomposition: Decomposition) -> list[PartTable]:
    """The scales of a predictor's first pair also hold its own part, which then needs no scale."""
    singles = {
        table.part.predictors: table
        for table in tables
        if len(table.part.predictors) == 1 and not table.part.rule
    }
    others = []
    for part, cells, values in tables:
        if len(part.predictors) == 1 and not part.rule:
            continue
        along = _along(part, decomposition)
        if not part.rule and (single := singles.pop((part.predictors[along],), None)) is not None:
            own = dict(zip(single.cells, single.values, strict=True))
            values = values + floats([own.get((cell[along],), np.nan) for cell in cells])
        others.append(PartTable(part, cells, values))
    return [*singles.values(), *others]


def _range(table: PartTable) -> tuple[float, float]:
    """Of the finite parts. A rule adds 0 where it does not hold."""
    values = table.values[np.isfinite(table.values)]
    if table.part.rule or len(values) == 0:
        values = np.append(values, 0)
    return float(values.min()), float(values.max())


def _scales(
    table: PartTable, nothing: float, decomposition: Decomposition, words: Labels
) -> Iterator[_Scale]:
    """For a table of points, in which a part of 0 has the points ``nothing``."""
    part, cells, points = table
    if part.rule:
        yield _Scale(heading(part, words), ["yes", "no"], floats([points[0], nothing]), is_number=False)
        return
    predictors = [decomposition.predictors[name] for name in part.predictors]
    along = _along(part, decomposition)
    first = predictors[along]
    others: list[Level | None] = [None]
    if len(predictors) == 2:
        second = predictors[1 - along]
        others = list(dict.fromkeys(cell[1 - along] for cell in cells))
        others = others if second.levels else others[evenly_spaced(len(others), _VALUES_IN_A_PAIR)]
    for other in others:
        rows = [row for row, cell in enumerate(cells) if other is None or cell[1 - along] == other]
        name = words.variable(first.name)
        if other is not None:
            name += f", if {words.setting({second.name: other})}"
        shown = [words.level(first.name, cells[row][along]) for row in rows]
        yield _Scale(name, shown, points[rows], is_number=not first.levels)


def _round_scale(name: str, low: float, high: float) -> _Scale:
    values = floats(round_values(low, high, most=20))
    return _Scale(name, list(map(text.plain, values)), 100 * (values - low) / (high - low), is_number=True)


def _totals(model: Model, least: float, most: float, per_point: float) -> list[_Scale]:
    """The total's scale and the prediction's, over the totals whose predictions are worth telling apart."""
    if not np.isfinite(least) or most == least:
        return []
    link = model.family.link
    low, high = least, most
    if model.family.is_binomial:
        ticks = floats(_PROBABILITIES)
        inner = np.clip(link.predictor(floats([0.0008, 0.992])), least, most)
        low, high = inner if inner[0] < inner[1] else (least, most)
        shown = [text.percent(tick) for tick in ticks]
    else:
        ends = np.sort(link.mean(floats([least, most])))
        ticks = floats(round_values(*ends, most=20)) if np.isfinite(ends).all() else np.zeros(0)
        if link == LOG and ends[1] > 10 * ends[0]:
            first, last = np.log10(ends).round()
            ticks = np.outer([1, 5, 2, 3, 1.5, 7], 10.0 ** np.arange(first - 1, last + 1)).ravel()
        shown = [text.rounded(tick) for tick in ticks]
    with np.errstate(all="ignore"):
        places = 100 * (link.predictor(ticks) - low) / (high - low)
    kept = [row for row in _spaced(shown, places) if 0 <= places[row] <= 100]
    kept.sort(key=places.__getitem__)
    name = (
        "Probability"
        if model.family.is_binomial
        else "Rate"
        if model.terms.has_offset and link == LOG
        else "Mean"
    )
    return [
        _round_scale("Total points", (low - least) / per_point, (high - least) / per_point),
        _Scale(name, [shown[row] for row in kept], places[kept], is_number=True),
    ]


def _overlap(labels: Sequence[str], points: Vector, first: int, second: int) -> bool:
    room = _LETTER * (len(labels[first]) + len(labels[second])) / 2 + _ROOM
    return bool(abs(points[first] - points[second]) < room)


def _spaced(labels: Sequence[str], points: Vector, rows: Iterable[int] | None = None) -> list[int]:
    """The ticks that do not overlap an earlier one."""
    kept: list[int] = []
    for row in range(len(labels)) if rows is None else rows:
        if not any(_overlap(labels, points, row, other) for other in kept):
            kept.append(row)
    return kept


def _lanes(scale: _Scale) -> list[list[int]]:
    """The ticks above the line, below it, and further out on each side; and the levels with no room."""
    _, labels, points, is_number = scale
    rows = np.flatnonzero(np.isfinite(points)).tolist()
    lanes: list[list[int]] = [[], [], [], []]
    crowded: list[int] = []
    numbers = [row for row in rows if is_number and labels[row] != MISSING]
    rises = np.diff(points[numbers]) >= 0
    turns = np.cumsum([0, 0, *(rises[1:] != rises[:-1])])[: len(numbers)] % 2
    for side in (0, 1):
        run = [row for row, turn in zip(numbers, turns, strict=True) if turn == side]
        lanes[side] = _spaced(labels, points, dict.fromkeys([*run[:1], *run[-1:], *run]))
    for row in sorted(set(rows) - set(numbers), key=points.__getitem__):
        free = (lane for lane in lanes if not any(_overlap(labels, points, row, other) for other in lane))
        next(free, crowded).append(row)
    return [*lanes, crowded]


def _draw(ax: Axes, scale: _Scale, height: float) -> None:
    style = {"fontsize": "x-small", **canvas.as_typed()}
    finite = scale.points[np.isfinite(scale.points)]
    end = finite.max(initial=0)
    remarks = [
        f"{label}: {'+' if point > 0 else '−'}∞"
        for label, point in zip(scale.labels, scale.points, strict=True)
        if np.isinf(point)
    ]
    if len(finite) and np.ptp(finite) < 1:
        remarks.insert(0, f"{'otherwise' if remarks else 'any value'}: {end:.0f}")
    elif len(finite):
        ax.hlines(height, finite.min(), end, color="black", linewidth=0.8)
        *lanes, crowded = _lanes(scale)
        remarks += [f"{scale.labels[row]}: {scale.points[row]:.0f}" for row in crowded]
        for lane, rows in zip((0.08, -0.08, 0.28, -0.28), lanes, strict=True):
            ax.vlines(scale.points[rows], height, height + lane, color="black", linewidth=0.6)
            for row in rows:
                side = "bottom" if lane > 0 else "top"
                ax.text(
                    scale.points[row],
                    height + 1.1 * lane,
                    text.printable(scale.labels[row]),
                    ha="center",
                    va=side,
                    **style,
                )
    if len(remarks) > _MOST_REMARKS:
        remarks[_MOST_REMARKS:] = ["others in the scorecard"]
    if remarks:
        ax.text(
            end + 6 if end < 60 else 0,
            height - 0.4 * (end >= 60),
            text.printable("; ".join(remarks)),
            va="center",
            **style,
        )
