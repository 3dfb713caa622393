"""What to do about predictors with missing values, and the filling of gaps for prediction."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from glmstats.core.arguments import Level, listed
from glmstats.core.arrays import Mask, Vector, floats, quantiles
from glmstats.core.errors import InputError, check_choice, check_positive, check_seed
from glmstats.design.columns import Categories, Column, Columns, Kind
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.levels import MISSING, as_numbers, categories_of
from glmstats.design.formula.parsing import Term

_MOST_IMPUTATIONS = 1000


@dataclass(frozen=True)
class Impute:
    """Multiple imputation of the predictors by chained equations, pooled by Rubin's rules.

    The draws agree with the model's own curves and interactions, and with the spread that its residuals show.
    They assume that values are missing at random, given the outcome and the other columns. Rows with no
    outcome are dropped.

    Parameters
    ----------
    m
        The number of imputations.
    using
        Other columns that help to predict the missing values.

    References
    ----------
    Bartlett, Seaman, White and Carpenter (2015), Statistical Methods in Medical Research 24, 462-487.

    Examples
    --------
    >>> import glmstats as gs
    >>> voters = gs.datasets.election()
    >>> gappy = voters.assign(age=voters.age.mask(voters.index % 5 == 0))
    >>> fit = gs.logit("vote ~ age + party", gappy, missing=gs.Impute(m=5))
    >>> fit.nobs, len(fit.imputations)
    (944, 5)
    """

    m: int = 20
    using: str | Iterable[str] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_positive("m", self.m, whole=True)
        check_seed(self.seed)
        if not 2 <= self.m <= _MOST_IMPUTATIONS:
            raise InputError(
                f"The number of imputations must be from 2 to {_MOST_IMPUTATIONS:,}, not {self.m}."
            )
        object.__setattr__(self, "using", tuple(map(str, listed(self.using))))


type Missing = Literal["drop", "impute", "indicator"] | Impute


def checked_missing(missing: Missing) -> Literal["drop", "indicator"] | Impute:
    if isinstance(missing, Impute):
        return missing
    check_choice("missing", missing, ("drop", "impute", "indicator"))
    return Impute() if missing == "impute" else missing


def gaps_of(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Categories) else np.isnan(column)


def differing_rows(first: Column, second: Column) -> Mask:
    """The rows in which two columns both have a value, and not the same one."""
    values = [each.labels() if isinstance(each, Categories) else each for each in (first, second)]
    return np.asarray((values[0] != values[1]) & ~gaps_of(first) & ~gaps_of(second))


def is_factor(name: str, factors: Iterable[Expression], columns: Columns) -> bool:
    """Whether a formula uses a column only for its levels."""
    uses = [factor for factor in factors if name in factor.variables]
    is_text = isinstance(columns[name], Categories)
    return all(factor.bare == name and (is_text or factor.coding is not None) for factor in uses)


def check_observed(name: str, gaps: Mask) -> None:
    if gaps.all():
        raise InputError(
            f"{name!r} is missing in every row used, so nothing can stand in for it. Take it out."
        )


def imputed_mark(name: str) -> str:
    """The hidden column that is 1 where a predictor's value was imputed."""
    return f"\0imputed {name}"


def imputed_rows(names: Iterable[str], columns: Columns) -> Mask:
    """The rows in which any of these predictors was imputed."""
    marks = [np.asarray(columns[mark]) == 1 for mark in map(imputed_mark, names) if mark in columns]
    return np.asarray(np.logical_or.reduce([np.zeros(len(columns), dtype=bool), *marks]))


def with_gaps(column: Column, is_gap: Mask) -> Column:
    if isinstance(column, Categories):
        return replace(column, codes=np.where(is_gap, -1, column.codes))
    return np.where(is_gap, np.nan, column)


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
