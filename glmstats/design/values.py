"""The questions that a transform may ask about the values it learns from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from glmstats.core import arrays
from glmstats.core.arrays import Vector, floats

#: A ranked curve needs a few knots for its shortest wave.
_RANKED_KNOTS = 60


@dataclass
class Values:
    """Values in memory, each repeated by its weight. For streamed data, ``held`` is only a sample."""

    held: Vector
    weights: Vector | None

    def __post_init__(self) -> None:
        if self.weights is not None:
            self.weights = arrays.as_repeats(self.weights)

    def totals(self, function: Callable[[Vector], ArrayLike]) -> Vector:
        """The weighted sums of k functions of the values. ``function`` maps (rows,) to (k, rows)."""
        return floats([arrays.total(row, self.weights) for row in np.atleast_2d(floats(function(self.held)))])

    @cached_property
    def range(self) -> tuple[float, float]:
        return float(self.held.min()), float(self.held.max())

    def quantiles(self, shares: ArrayLike, low: float = -np.inf, high: float = np.inf) -> Vector:
        """The quantiles of the values between two bounds."""
        inside = (self.held >= low) & (self.held <= high)
        return arrays.quantiles(
            self.held[inside], None if self.weights is None else self.weights[inside], shares
        )

    @cached_property
    def _count_and_sum(self) -> Vector:
        return self.totals(lambda x: [np.ones_like(x), x])

    @property
    def count(self) -> float:
        return float(self._count_and_sum[0])

    @property
    def mean(self) -> float:
        return float(self._count_and_sum[1] / self._count_and_sum[0])

    def deviation(self, ddof: float = 1, centre: float | None = None) -> float:
        """The root mean square around ``centre``, by default the mean. It is NaN if too few are left."""
        middle = self.mean if centre is None else centre
        degrees_of_freedom = self.count - ddof
        if not degrees_of_freedom > 0:
            return np.nan
        variance = float(self.totals(lambda x: (x - middle) ** 2)[0] / degrees_of_freedom)
        return float(variance**0.5)

    @cached_property
    def ranked_knots(self) -> tuple[Vector, Vector, Vector]:
        """Knots, the share of the rows around each, and its place from 0 to 1.

        The place is the mean of its rank among the rows and among the distinct values. The first leaves room
        for a jump beside a heap, such as one at 0, and the second for a curve among the rest.
        """
        if self.weights is None:  # which needs only a sort
            distinct, counts = np.unique(self.held, return_counts=True)
            shares = counts / self.count
        else:
            distinct, codes = np.unique(self.held, return_inverse=True)
            shares = np.bincount(codes, self.weights) / self.count
        by_rows = np.cumsum(shares) - shares / 2
        ranks = ((by_rows - by_rows[0]) / (by_rows[-1] - by_rows[0]) + np.linspace(0, 1, len(distinct))) / 2
        chosen = np.arange(len(distinct))
        if len(distinct) > _RANKED_KNOTS:
            after = np.searchsorted(ranks, np.linspace(0, 1, _RANKED_KNOTS)).clip(max=len(distinct) - 1)
            is_jump = ranks[after] - ranks[after - 1] > 1 / _RANKED_KNOTS
            chosen = np.union1d(after, after[is_jump] - 1)
        nearest = np.interp(ranks, ranks[chosen], np.arange(len(chosen))).round().astype(np.intp)
        return distinct[chosen], floats(np.bincount(nearest, shares)), ranks[chosen]
