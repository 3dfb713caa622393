"""The check that assumes no shape: residuals summed over grids of cells, coarse and fine.

Each grid cuts one, two, three, four or all of the predictors into bands of equal information. A wave,
a spike or a checkerboard that no spline or product follows still makes some cells run high and others low.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing import constants
from glmstats.auditing.features import Feature
from glmstats.core.arrays import Indices, Matrix, Vector, floats


@dataclass(frozen=True, kw_only=True)
class WorstGrid:
    terms: tuple[str, ...]
    statistic: float
    df: int
    #: For each row, its cell's estimate of the error in the log-odds: Σ residuals / Σ information.
    errors: Vector
    #: How many grids were tried.
    tried: int


class _Grid(NamedTuple):
    members: tuple[Feature, ...]
    #: Each member is cut into 2**bits bands. None gives each of its levels a band.
    bits: tuple[int | None, ...]


class _GridStatistic(NamedTuple):
    grid: _Grid
    statistic: float
    df: int


def _pearson(grid: _Grid, sums: Vector, variances: Vector) -> _GridStatistic:
    """Σ sum² / variance over the cells with enough information, on one degree of freedom for each."""
    counted = variances >= constants.LEAST_CELL_INFORMATION
    return _GridStatistic(grid, float((sums[counted] ** 2 / variances[counted]).sum()), int(counted.sum()))


def _pearson_within_levels(grid: _Grid, sums: Vector, variances: Vector) -> _GridStatistic:
    """The same for the contrast of the two halves of each level. Level j's halves are cells 2j and 2j + 1."""
    lower = variances[0::2]
    upper = variances[1::2]
    lower_share = lower / np.maximum(lower + upper, constants.TINY)
    contrasts = sums[0::2] * (1 - lower_share) - sums[1::2] * lower_share
    return _pearson(grid, contrasts, upper * lower_share)


class _Tabulator:
    """Sums the rows' residuals and information by cell. Each predictor's bands are found only once."""

    def __init__(self, information: Vector, residuals: Vector) -> None:
        self.information = information
        self.residuals = residuals
        self._bands: dict[tuple[Feature, int], Indices] = {}

    def cells(self, grid: _Grid) -> Indices:
        """Each row's cell, numbered so that the last member's band varies fastest."""
        cells = np.zeros(len(self.information), dtype=np.intp)
        for member, bits in zip(grid.members, grid.bits, strict=True):
            if bits is None:
                cells = cells * len(member.distinct) + member.codes
                continue
            if (member, bits) not in self._bands:
                self._bands[member, bits] = np.minimum(member.ranks * 2**bits, 2**bits - 1).astype(np.int16)
            cells <<= bits
            cells += self._bands[member, bits]
        return cells

    def totals(self, cells: Indices, size: int = 0) -> Matrix:
        """The sums of the residuals and of the information, with shape (2, at least ``size`` cells)."""
        return floats([np.bincount(cells, each, size) for each in (self.residuals, self.information)])

    def nested_grids(self, members: tuple[Feature, ...], all_bits: Sequence[int]) -> Iterator[_GridStatistic]:
        """Ever coarser grids of these predictors. Only the finest reads the rows; the others merge cells."""
        order = len(members)
        finer = all_bits[0]
        totals = self.totals(self.cells(_Grid(members, (finer,) * order)), 2 ** (finer * order))
        for bits in all_bits:
            if bits < finer:
                # Split each member's axis into (coarse band, fine band within it), and sum over the second.
                shape = (2, *(2**bits, 2 ** (finer - bits)) * order)
                totals = totals.reshape(shape).sum(axis=tuple(range(2, len(shape), 2)))
                finer = bits
            sums, variances = totals.reshape(2, -1)
            yield _pearson(_Grid(members, (bits,) * order), sums, variances)

    def factor_grids(self, factor: Feature, partners: Sequence[Feature]) -> Iterator[_GridStatistic]:
        """A cell for each level of a factor; then each level cut at each other predictor's median."""
        size = 2 * len(factor.distinct)
        grid = _Grid((factor,), (None,))
        sums, variances = self.totals(self.cells(grid), size)
        yield _pearson(grid, sums, variances)
        for partner in partners:
            if partner is not factor:
                grid = _Grid((factor, partner), (None, 1))
                sums, variances = self.totals(self.cells(grid), size)
                yield _pearson_within_levels(grid, sums, variances)


def _all_grids(features: Sequence[Feature], tabulator: _Tabulator) -> Iterator[_GridStatistic]:
    information = float(tabulator.information.sum())
    bits_by_order: dict[int, Sequence[int]] = dict(constants.GRID_BITS)
    if max(bits_by_order) < len(features) <= constants.MOST_FEATURES_IN_FULL_GRID:
        bits_by_order[len(features)] = constants.FULL_GRID_BITS
    most_cells = information / constants.LEAST_AVERAGE_CELL_INFORMATION
    for order, all_bits in bits_by_order.items():
        if affordable := [bits for bits in all_bits if 2 ** (bits * order) <= most_cells]:
            most_features = constants.GRID_FEATURES.get(order, len(features))
            for members in combinations(features[:most_features], order):
                yield from tabulator.nested_grids(members, affordable)
    large = [each for each in features if each.is_discrete and len(each.distinct) > constants.MOST_LEVELS]
    for factor in large[: constants.MOST_GRID_FACTORS]:
        yield from tabulator.factor_grids(factor, features[: constants.MOST_GRID_FACTOR_PARTNERS])


def worst_grid(features: Sequence[Feature], information: Vector, residuals: Vector) -> WorstGrid | None:
    """The grid whose cells' residuals are least likely under the model, or None if no cell can be tested."""
    tabulator = _Tabulator(information, residuals)
    tried = [each for each in _all_grids(features, tabulator) if each.df > 0]
    if not tried:
        return None
    statistics = floats([each.statistic for each in tried])
    dfs = floats([each.df for each in tried])
    p_values = special.chdtrc(dfs, statistics)
    if p_values.min() > constants.GRID_UNDERFLOW_P:
        worst = tried[int(p_values.argmin())]
    else:
        worst = tried[int((statistics - constants.GRID_DF_PENALTY * dfs).argmax())]
    cells = tabulator.cells(worst.grid)
    sums, variances = tabulator.totals(cells)
    least = constants.LEAST_CELL_INFORMATION
    errors = np.where(variances >= least, sums / np.maximum(variances, least), 0.0)
    return WorstGrid(
        terms=tuple(member.name for member in worst.grid.members),
        statistic=worst.statistic,
        df=worst.df,
        errors=errors[cells],
        tried=len(tried),
    )
