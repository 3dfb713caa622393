"""What to do about predictors with missing values."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from glmstats.arrays import Mask
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.expressions import Expression
from glmstats.errors import InputError, check_choice, check_positive, check_seed
from glmstats.inputs import listed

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
