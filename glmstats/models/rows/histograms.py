"""How a column's values were spread in the rows fitted. It holds shares, and no rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices, Mask, Vector, count, evenly_spaced, floats, quantiles
from glmstats.design.columns import Categories, Column
from glmstats.design.formula.levels import MISSING, positions

#: Deciles are placed on about this many rows. Their shares are of all rows.
_ROWS_FOR_DECILES = 100_000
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
    decimals = digits - int(np.floor(np.log10(spread)))
    nearest = round(value, decimals)
    return nearest if nearest >= value else max(round(nearest + 10.0**-decimals, decimals), value)


def _clearance(value: float, gap: float, spread: float) -> float:
    """How far a cut stands from a tied value, whose neighbour is ``gap`` away."""
    least, most = _CLEARANCE
    return float(np.clip(max(gap / 2, _FLOAT32_STEP * abs(value)), least * spread, most * spread))


def _cuts(values: Vector, weights: Vector | None, deciles: Vector, spread: float) -> Iterator[float]:
    """The deciles, each moved just above any tied value that it is on; and a cut just below each heap."""
    ordered = np.sort(values)
    rounding = _TIED * (ordered[-1] - ordered[0])
    previous = -np.inf
    for decile in np.unique(deciles).tolist():
        first = np.searchsorted(ordered, decile - rounding)
        after = np.searchsorted(ordered, decile + rounding, side="right")
        tied = after - first if weights is None else weights[np.abs(values - decile) <= rounding].sum()
        if tied > _HEAP * count(values, weights) and first > 0 and ordered[first - 1] > previous:
            yield decile - _clearance(decile, decile - ordered[first - 1], spread)
        if after < len(ordered):
            previous = decile + _clearance(decile, ordered[after] - decile, spread) if tied > 1 else decile
            yield previous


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
            is_known = np.isfinite(column)
            values = column[is_known] if is_known.any() else np.zeros(1)
            some = evenly_spaced(len(values), _ROWS_FOR_DECILES)
            own = None if weights is None or not is_known.any() else weights[is_known][some]
            low, high = float(values.min()), float(values.max())
            deciles = quantiles(values[some], own, np.arange(1, 10) / 10)
            spread = float(np.ptp(deciles))
            if spread <= _TIED * (high - low):
                spread = high - low
            kept = {
                _rounded_up(cut, spread, _CUT_DIGITS) for cut in _cuts(values[some], own, deciles, spread)
            }
            ends = (0 - _rounded_up(-low, spread, _END_DIGITS), _rounded_up(high, spread, _END_DIGITS))
            every = None if weights is None or own is None else weights[is_known]
            median = float(quantiles(values, every, 0.5))
            empty = cls(cuts=tuple(sorted(kept)), ends=ends, counts=(), median=median)
        counts = empty.tally(column, weights)[:-1]
        counts[-1] += dropped
        return replace(empty, counts=tuple(counts.tolist()))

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
            return np.where(np.isnan(column), self.size, np.searchsorted(self.cuts, column))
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
