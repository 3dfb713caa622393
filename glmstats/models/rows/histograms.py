"""How a column's values were spread in the rows fitted. It holds shares, and no rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices, Mask, Vector, as_repeats, count, evenly_spaced, floats, quantiles
from glmstats.design.columns import Categories, Column
from glmstats.design.formula.levels import MISSING, positions

#: Deciles are placed on about this many rows. Their shares are of all rows.
_ROWS_FOR_DECILES = 100_000
_TENTHS = np.arange(1, 10) / 10
#: Values this near, as a share of the range, differ only by rounding.
_TIED = 1e-9
#: A cut stands clear of a tied value by between these shares of the spread, so that float32 cannot cross it.
_CLEARANCE = (1e-5, 1e-3)
_FLOAT32_STEP = float(np.finfo(np.float32).eps)
#: A value with more than this share of the rows is a cell by itself.
_HEAP = 0.1
#: An extreme or a decile can be one person's value, so they are rounded to these digits of the spread.
_END_DIGITS = 2
_CUT_DIGITS = 6


def _rounded_up(value: float, spread: float, digits: int) -> float:
    if not spread > 0:
        return value
    decimals = digits - math.floor(math.log10(spread))
    nearest = round(value, decimals)
    return nearest if nearest >= value else max(round(nearest + 10.0**-decimals, decimals), value)


def _clearance(value: float, gap: float, spread: float) -> float:
    """How far a cut stands from a tied value, whose neighbour is ``gap`` away."""
    least, most = _CLEARANCE
    return float(min(max(gap / 2, _FLOAT32_STEP * abs(value), least * spread), most * spread))


def _cuts(ordered: Vector, weights: Vector | None, deciles: Vector, spread: float) -> Iterator[float]:
    """The deciles, each moved just above any tied value that it is on; and a cut just below each heap."""
    rounding = _TIED * (ordered[-1] - ordered[0])
    heap = _HEAP * count(ordered, weights)
    previous = -np.inf
    for decile in sorted(set(deciles.tolist())):
        first = ordered.searchsorted(decile - rounding)
        after = ordered.searchsorted(decile + rounding, side="right")
        tied = after - first if weights is None else weights[first:after].sum()
        if tied > heap and first > 0 and ordered[first - 1] > previous:
            yield decile - _clearance(decile, decile - ordered[first - 1], spread)
        if after < len(ordered):
            previous = decile + _clearance(decile, ordered[after] - decile, spread) if tied > 1 else decile
            yield previous


def _deciles(values: Vector, weights: Vector | None) -> tuple[Vector, Vector | None, Vector]:
    """Some of the values in rising order, their weights, and their deciles."""
    some = evenly_spaced(len(values), _ROWS_FOR_DECILES)
    if weights is None:
        ordered = np.sort(values[some])
        return ordered, None, np.interp(_TENTHS * (len(ordered) - 1), np.arange(len(ordered)), ordered)
    order = np.argsort(values[some])
    ordered, weights = values[some][order], weights[some][order]
    return ordered, weights, quantiles(ordered, weights, _TENTHS)


def _median(values: Vector) -> float:
    """NumPy selects one rank several times as fast as the two that its own median asks for."""
    middle = len(values) // 2
    parted = np.partition(values, middle)
    return float(parted[middle] if len(values) % 2 else parted[:middle].max() / 2 + parted[middle] / 2)


def _weighted_median(values: Vector, weights: Vector, low: float, high: float) -> float:
    """It is expected between ``low`` and ``high``. The rows beyond each count as one, to save sorting."""
    weights = as_repeats(weights)
    is_below, is_above = values < low, values > high
    between = np.flatnonzero(~(is_below | is_above))
    lumped_values = np.append(values[between], [-np.inf, np.inf])
    lumped_weights = np.append(weights[between], [weights @ is_below, weights @ is_above])
    with np.errstate(invalid="ignore"):
        median = quantiles(lumped_values, lumped_weights, 0.5)
    return float(median if np.isfinite(median) else quantiles(values, weights, 0.5))


class Oddities(NamedTuple):
    """The rows whose values the fitted ones did not cover."""

    missing: Mask
    unseen: Mask
    beyond_range: Mask


class Stability(NamedTuple):
    """A population stability index. With no shift it is about ``noise`` times a chi-square on cells - 1."""

    psi: float
    cells: int
    noise: float


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """The cells are the levels; or the intervals between the cuts, each closed above."""

    levels: tuple[Level, ...] | None = None
    cuts: tuple[float, ...] = ()
    ends: tuple[float, ...] = ()
    #: The rows in each cell, and then those with no value.
    counts: tuple[float, ...]
    #: A number's. A file of format 2 has none.
    median: float | None = None

    @classmethod
    def of(cls, column: Column, weights: Vector | None, dropped: float = 0) -> Distribution:
        """``dropped`` more rows had no value."""
        if isinstance(column, Categories):
            empty = cls(levels=tuple(level for level in column.levels if level != MISSING), counts=())
        else:
            column = np.ascontiguousarray(column)
            empty = cls._without_counts(column, weights)
        counts = empty.tally(column, weights)[:-1]
        counts[-1] += dropped
        return replace(empty, counts=tuple(counts.tolist()))

    @classmethod
    def _without_counts(cls, values: Vector, weights: Vector | None) -> Distribution:
        """The cuts, ends and median of a number."""
        is_known = np.isfinite(values)
        if not is_known.any():
            values, weights = np.zeros(1), None
        elif not is_known.all():
            values, weights = values[is_known], None if weights is None else weights[is_known]
        low, high = float(values.min()), float(values.max())
        ordered, ordered_weights, deciles = _deciles(values, weights)
        spread = float(deciles[-1] - deciles[0])
        if spread <= _TIED * (high - low):
            spread = high - low
        cuts = _cuts(ordered, ordered_weights, deciles, spread)
        return cls(
            cuts=tuple(sorted({_rounded_up(cut, spread, _CUT_DIGITS) for cut in cuts})),
            ends=(0 - _rounded_up(-low, spread, _END_DIGITS), _rounded_up(high, spread, _END_DIGITS)),
            counts=(),
            median=_median(values)
            if weights is None
            else _weighted_median(values, weights, deciles[3], deciles[5]),
        )

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Distribution:
        numbers = {name: tuple(map(float, entry[name])) for name in ("cuts", "ends", "counts")}
        median = None if entry.get("median") is None else float(entry["median"])
        read = cls(
            levels=None if entry["levels"] is None else tuple(entry["levels"]), median=median, **numbers
        )
        if len(read.counts) != read.size + 1 or len(read.ends) != 2 * (read.levels is None):
            raise ValueError("a predictor's shares do not match its cells")
        if not np.isfinite([*read.cuts, *read.ends, *read.counts, median or 0]).all():
            raise ValueError("a predictor's cells and shares must be finite")
        return read

    @property
    def size(self) -> int:
        return len(self.cuts) + 1 if self.levels is None else len(self.levels)

    @property
    def typical(self) -> Level:
        """The commonest level, or the median. If that was not kept, the cut beside it serves."""
        counts = floats(self.counts[: self.size])
        if self.levels is not None:
            return self.levels[counts.argmax()]
        if self.median is not None:
            return self.median
        cut = (*self.cuts, self.ends[1])[np.searchsorted(counts.cumsum(), counts.sum() / 2 - 0.5)]
        return float(round(cut)) if self.is_whole else cut

    @property
    def is_whole(self) -> bool:
        """Whether a number seems to take only whole values. A cut stands clear of those."""
        marks = floats([*self.cuts, *self.ends])
        near = min(_CLEARANCE[1] * np.ptp(marks) * 1.01, 0.5) if len(marks) else 0
        return (
            self.levels is None
            and float(np.ptp(marks)) >= 1
            and bool((np.abs(marks - marks.round()) <= near).all())
        )

    def cells(self, column: Column) -> Indices:
        """Each row's cell. After the fitted ones come one for no value, and one for a new level."""
        if not isinstance(column, Categories):
            cells = np.isnan(column) * np.min_scalar_type(self.size).type(self.size)
            for cut in self.cuts:  # for so few cuts this is several times as fast as a search
                cells += column > cut
            return np.asarray(cells, dtype=np.intp)
        places = positions(column.levels, self.levels or ())
        places[places < 0] = self.size + 1
        places[[level == MISSING for level in column.levels]] = self.size
        return np.asarray(np.append(places, self.size)[column.codes])

    def tally(self, column: Column, weights: Vector | None) -> Vector:
        return floats(np.bincount(self.cells(column), weights, self.size + 2))

    def oddities(self, column: Column) -> Oddities:
        cells = self.cells(column)
        beyond = np.zeros(len(cells), dtype=bool)
        if not isinstance(column, Categories):
            with np.errstate(over="ignore"):
                is_an_end = np.isin(column, np.array(self.ends, dtype=np.float32))
            beyond = ((column < self.ends[0]) | (column > self.ends[1])) & ~is_an_end
        return Oddities(cells == self.size, cells > self.size, beyond)

    def stability(self, column: Column, weights: Vector | None) -> Stability:
        """With half a row added to each cell. Those for no value and for new levels count only if used."""
        counts = np.vstack([[*self.counts, 0], self.tally(column, weights)])
        counts = counts[:, (np.arange(self.size + 2) < self.size) | counts.any(axis=0)] + 0.5
        sizes = counts.sum(axis=1)
        fitted, new = counts / sizes[:, None]
        psi = float((new - fitted) @ np.log(new / fitted))
        return Stability(psi=psi, cells=len(new), noise=float((1 / sizes).sum()))
