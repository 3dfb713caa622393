"""The check that assumes no shape: residuals summed over grids of cells, coarse and fine.

Each grid cuts one, two, three, four or all of the predictors into bands of equal information. A wave,
a spike or a checkerboard that no spline or product follows still makes some cells run high and others low.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, combinations
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing.constants import TINY
from glmstats.auditing.features import MOST_LEVELS, Feature
from glmstats.core.arrays import Indices, Matrix, Vector, floats

#: By the number of predictors that a grid crosses: how many of the first predictors take part, and the
#: numbers of bands along each, finest first. They bound the time.
_GRIDS = {1: (200, (1024, 256, 64, 16)), 2: (25, (32, 16, 8, 4)), 3: (12, (8, 4, 2)), 4: (10, (4, 2))}
#: A cell with less information is left out, and a grid's average cell needs four times as much. Pearson's
#: statistic is not chi-square on nearly empty cells.
_LEAST_INFORMATION = 1.0

#: Each predictor that is crossed, with its number of bands. None gives each of its levels a band.
type _Axes = Sequence[tuple[Feature, int | None]]


class WorstGrid(NamedTuple):
    terms: tuple[str, ...]
    statistic: float
    df: int
    #: For each row, its cell's estimate of the error in the log-odds: Σ residuals / Σ information.
    errors: Vector
    #: How many grids were tried.
    tried: int


class _Tabulator:
    """Sums the rows' residuals and information by cell."""

    def __init__(self, information: Vector, residuals: Vector) -> None:
        self.information = information
        self.residuals = residuals
        self._bands = cache(lambda each, count: np.minimum(each.ranks * count, count - 1).astype(np.int16))

    def cells(self, axes: _Axes) -> Indices:
        """Each row's cell, numbered so that the last axis varies fastest."""
        cells = np.zeros(len(self.information), dtype=np.intp)
        for feature, bands in axes:
            cells *= bands or len(feature.distinct)
            cells += self._bands(feature, bands) if bands else feature.codes
        return cells

    def totals(self, axes: _Axes) -> Matrix:
        """The sums of the residuals and of the information, with shape (2, cells)."""
        cells = self.cells(axes)
        size = prod(bands or len(feature.distinct) for feature, bands in axes)
        return floats([np.bincount(cells, each, size) for each in (self.residuals, self.information)])

    def banded(self, features: Sequence[Feature]) -> Iterator[tuple[_Axes, Matrix]]:
        """Ever coarser grids of each set of predictors. The finest reads the rows; the rest merge cells."""
        most_cells = self.information.sum() / (4 * _LEAST_INFORMATION)
        grids = _GRIDS | ({len(features): (len(features), (4, 2))} if 4 < len(features) <= 12 else {})
        for order, (most_features, all_bands) in grids.items():
            affordable = [bands for bands in all_bands if bands**order <= most_cells]
            for members in combinations(features[:most_features] if affordable else (), order):
                finer = affordable[0]
                totals = self.totals([(member, finer) for member in members])
                for bands in affordable:
                    if bands < finer:
                        # Split each axis into (coarse band, fine band within it), and sum over the second.
                        shape = (2, *(bands, finer // bands) * order)
                        totals = totals.reshape(shape).sum(axis=tuple(range(2, len(shape), 2)))
                        finer = bands
                    yield [(member, bands) for member in members], totals.reshape(2, -1)

    def by_level(self, features: Sequence[Feature]) -> Iterator[tuple[_Axes, Matrix]]:
        """For large factors: a cell for each level; then its contrast of each other predictor's halves."""
        large = [each for each in features if each.is_discrete and len(each.distinct) > MOST_LEVELS]
        for factor in large[:5]:
            yield [(factor, None)], self.totals([(factor, None)])
            for partner in features[: _GRIDS[2][0]]:
                if partner is not factor:
                    axes = [(factor, None), (partner, 2)]
                    sums, variances = self.totals(axes).reshape(2, -1, 2)
                    lower_share = variances[:, 0] / np.maximum(variances.sum(axis=1), TINY)
                    contrasts = sums[:, 0] - lower_share * sums.sum(axis=1)
                    yield axes, floats([contrasts, variances[:, 1] * lower_share])


def worst_grid(features: Sequence[Feature], information: Vector, residuals: Vector) -> WorstGrid | None:
    """The grid whose Pearson statistic is least likely under the model, or None if no cell can be tested."""
    tabulator = _Tabulator(information, residuals)
    tried = []
    for axes, (sums, variances) in chain(tabulator.banded(features), tabulator.by_level(features)):
        counted = variances >= _LEAST_INFORMATION
        if df := int(np.count_nonzero(counted)):
            tried.append((axes, float((sums[counted] ** 2 / variances[counted]).sum()), df))
    if not tried:
        return None
    statistics, dfs = floats([each[1:] for each in tried]).T
    # Where p-values underflow, the statistic decides, less a penalty for its cells.
    axes, statistic, df = tried[np.lexsort((3 * dfs - statistics, special.chdtrc(dfs, statistics)))[0]]
    sums, variances = tabulator.totals(axes)
    errors = sums / np.where(variances >= _LEAST_INFORMATION, variances, np.inf)
    terms = tuple(feature.name for feature, _ in axes)
    return WorstGrid(terms, statistic, df, errors=errors[tabulator.cells(axes)], tried=len(tried))
