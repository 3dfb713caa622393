"""A predictor as the audit sees it: its ranks, spline columns, contrasts and indicators."""

from functools import cached_property

import numpy as np

from glmstats.core.arrays import Indices, Mask, Vector, floats
from glmstats.design.columns import Categories, Column

#: A level, an indicator or a product needs this much information to get a column. A score on less is far from
#: normal.
LEAST_COLUMN_INFORMATION = 2.0
#: Only so many of a factor's levels are contrasted, to save room. The grids cover the others.
MOST_LEVELS = 8
#: The quantiles of a spline's inner knots. The first one, three or seven are about evenly spaced.
_INNER_KNOTS = (0.5, 0.25, 0.75, 0.13, 0.375, 0.625, 0.87)


class Feature:
    """One predictor in n rows. Every column that it gives has shape (n,).

    Ranks and quantiles are weighted by each row's information, so with rare events the knots lie where the
    events are. A factor's ``values`` number its levels from the most informative down.
    """

    def __init__(self, name: str, column: Column, information: Vector) -> None:
        self.name = name
        self.information = information
        if isinstance(column, Categories):
            by_level = np.bincount(column.codes, information, len(column.levels))
            self.values = floats(np.argsort(np.argsort(-by_level, kind="stable"))[column.codes])
        else:
            self.values = column
        self.distinct, codes = np.unique(self.values, return_inverse=True)
        #: Each row's position in ``distinct``.
        self.codes: Indices = codes
        self.information_by_value = floats(np.bincount(codes, information))
        self.is_discrete = isinstance(column, Categories) or len(self.distinct) <= 2
        self._cumulative = np.cumsum(self.information_by_value) / self.information_by_value.sum()

    @cached_property
    def ranks(self) -> Vector:
        """Each row's mid-rank, from 0 to 1."""
        by_value = self.information_by_value
        return floats((self._cumulative - by_value / (2 * by_value.sum()))[self.codes])

    def quantiles(self, shares: tuple[float, ...]) -> Vector:
        """The least values at which the cumulative share of the information reaches ``shares``."""
        places = np.searchsorted(self._cumulative, np.subtract(shares, 1e-9))  # however the sum was rounded
        return floats(self.distinct[places.clip(0, len(self.distinct) - 1)])

    @cached_property
    def _median(self) -> float:
        return float(self.quantiles((0.5,))[0])

    @cached_property
    def _boundary_knots(self) -> tuple[float, float]:
        low, high = self.quantiles((0.03, 0.97))
        return (low, high) if low < high else (self.distinct[0], self.distinct[-1])

    @cached_property
    def linear(self) -> Vector:
        """The values less their median, over the distance between the boundary knots."""
        low, high = self._boundary_knots
        return floats((self.values - self._median) / (high - low))

    @cached_property
    def contrasts(self) -> list[Vector]:
        """The columns that enter products.

        A number has one: ``linear`` with its extremes clipped. A factor has an indicator for each of its most
        informative levels but the first.
        """
        if self.is_discrete:
            levels = np.argsort(-self.information_by_value, kind="stable")[1:MOST_LEVELS]
            return [
                floats(self.codes == level)
                for level in levels
                if self.information_by_value[level] >= LEAST_COLUMN_INFORMATION
            ]
        low, high = self._boundary_knots
        least, most = self.quantiles((0.005, 0.995))
        clipped = np.clip(self.values, min(least, low), max(most, high))
        return [floats((clipped - self._median) / (high - low))]

    def spline_columns(self, count: int) -> list[Vector]:
        """The nonlinear columns of a natural cubic spline, one for each of up to ``count`` inner knots.

        Let u run from 0 to 1 between the boundary knots. A knot at u = k gives max(u - k, 0)³ - (1 - k) u³,
        continued as a straight line at both ends. No column depends on the other knots, so the first few make
        a smaller spline.
        """
        low, high = self._boundary_knots
        candidates = self.quantiles(_INNER_KNOTS[:count]).tolist()
        knots = [knot for knot in dict.fromkeys(candidates) if low < knot < high]
        if not knots:  # heaped on few values: the commonest is set against the line
            return [floats(self._is_mode())]
        u = (self.values - low) / (high - low)
        inside = np.clip(u, 0, 1)
        tangent = 3 * np.maximum(u - 1, 0)
        cube = inside * inside * inside + tangent
        columns = []
        for knot in knots:
            rest = (high - knot) / (high - low)  # 1 - k
            past = np.maximum(inside - (1 - rest), 0)
            columns.append(past * past * past + rest * rest * tangent - rest * cube)
        return columns

    def log_or_ranks(self) -> Vector:
        """The logarithm of a skewed positive number, or else the ranks, which level off at both ends."""
        low, high = self.quantiles((0.1, 0.9))
        is_skewed = high - self._median > 1.5 * (self._median - low)
        return floats(np.log(self.values)) if is_skewed and self.distinct[0] > 0 else self.ranks

    def indicators(self) -> list[Vector]:
        """Up to three 0/1 columns: a heaped value, which is often a code for missing, and each far tail."""
        by_value = self.information_by_value
        masks = []
        if by_value.max() > max(5 * np.median(by_value), 0.02 * by_value.sum()):
            masks.append(self._is_mode())
        if by_value.sum() >= 500:  # so that each tail holds about 5
            low, high = self.quantiles((0.01, 0.99))
            masks += [self.values < low, self.values > high]
        return [floats(mask) for mask in masks if self.information @ mask >= LEAST_COLUMN_INFORMATION]

    def _is_mode(self) -> Mask:
        return np.equal(self.codes, self.information_by_value.argmax())
