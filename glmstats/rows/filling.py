"""Fills gaps for prediction: with the median and an indicator, or with a level of their own."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Mask, Vector, floats, quantiles
from glmstats.design.columns import Categories, Column, Columns, Kind
from glmstats.design.expressions import Expression
from glmstats.design.formula import Term
from glmstats.design.levels import MISSING, as_numbers, categories_of
from glmstats.inputs import Level
from glmstats.rows.missing import check_observed, gaps_of, is_factor


def indicator_name(name: str) -> str:
    return f"{name} {MISSING}"


def _with_level(column: Categories, level: Level) -> Categories:
    levels = column.levels if level in column.levels else (*column.levels, level)
    codes = np.where(column.codes < 0, levels.index(level), column.codes)
    return Categories(codes, levels, column.declared, column.ordered)


@dataclass(frozen=True)
class Filling:
    """What stands in for a missing predictor. A factor gets a level of its own, and a number its median."""

    #: By predictor: the median, the level for a factor, or the commonest value of other text.
    values: Mapping[str, Level]
    #: The predictors that had gaps. Those that are no factors have an indicator.
    gappy: tuple[str, ...]

    @classmethod
    def learn(
        cls, names: Iterable[str], factors: tuple[Expression, ...], columns: Columns, weights: Vector | None
    ) -> Filling:
        values: dict[str, Level] = {}
        gappy = []
        for name in names:
            column = columns[name]
            is_known = ~gaps_of(column)
            check_observed(name, ~is_known)
            known_weights = None if weights is None else weights[is_known]
            if is_factor(name, factors, columns):
                values[name] = MISSING
            elif isinstance(column, Categories):
                values[name] = column.levels[int(np.bincount(column.codes[is_known], known_weights).argmax())]
            else:
                values[name] = float(quantiles(column[is_known], known_weights, 0.5))
            if not is_known.all():
                gappy.append(name)
        return cls(values, tuple(gappy))

    @property
    def indicators(self) -> dict[str, str]:
        """By the name of each indicator, its predictor."""
        return {indicator_name(name): name for name in self.gappy if self.values[name] != MISSING}

    @property
    def terms(self) -> tuple[Term, ...]:
        return tuple((Expression.column(name),) for name in self.indicators)

    def apply(self, columns: Columns, *, to_every_factor: bool = False) -> Columns:
        """The columns filled, with their indicators. A factor that had no gaps has no level for them."""
        filled: dict[str, Column] = {}
        for name, value in self.values.items():
            if name not in columns or not (gaps := gaps_of(columns[name])).any():
                continue
            if isinstance(value, float):
                filled[name] = np.where(gaps, value, as_numbers(columns[name], name, columns.labels))
            elif value != MISSING or name in self.gappy or to_every_factor:
                filled[name] = _with_level(categories_of(columns, name), value)
        indicators: dict[str, tuple[Column, Kind]] = {
            indicator: (floats(gaps_of(columns[name])), "int")
            for indicator, name in self.indicators.items()
            if name in columns
        }
        return columns.rewritten(filled).adding(indicators)

    def _numbers_with_gaps(self, columns: Columns) -> Iterator[tuple[str, Vector, Mask]]:
        """Of columns that are already filled."""
        for indicator, name in self.indicators.items():
            if isinstance(self.values[name], float) and name in columns:
                yield (
                    name,
                    as_numbers(columns[name], name, columns.labels),
                    np.asarray(columns[indicator]) > 0,
                )

    def relearned(self, columns: Columns, weights: Vector | None) -> Filling:
        """With the medians of some of the rows, such as a fold."""
        medians = {
            name: float(quantiles(values[~gaps], None if weights is None else weights[~gaps], 0.5))
            for name, values, gaps in self._numbers_with_gaps(columns)
            if not gaps.all()
        }
        return Filling({**self.values, **medians}, self.gappy)

    def refilled(self, columns: Columns) -> Columns:
        found = self._numbers_with_gaps(columns)
        return columns.rewritten(
            {name: np.where(gaps, self.values[name], values) for name, values, gaps in found}
        )
