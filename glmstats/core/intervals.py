"""Tests and Wald limits, from estimates and their errors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from glmstats.core import text
from glmstats.core.arrays import Vector, floats
from glmstats.core.errors import InputError


@dataclass(frozen=True)
class Test:
    """A hypothesis test. ``p_value`` is NaN where the test does not apply, and ``note`` says why."""

    __test__ = False  # not a test case, whatever pytest makes of the name

    statistic: float
    df: float
    p_value: float
    note: str = ""

    def __str__(self) -> str:
        if np.isnan(self.p_value):
            return f"No test: {self.note}." if self.note else "No test."
        return f"{self._in_words}, {text.p_phrase(self.p_value)}" + (f" ({self.note})" if self.note else "")

    @property
    def _in_words(self) -> str:
        return f"Statistic {text.number(self.statistic, 4)} on {self._df_in_words} degrees of freedom"

    @property
    def _df_in_words(self) -> str:
        return text.count(self.df)

    @classmethod
    def chi_square(cls, statistic: float, df: float, note: str = "") -> Test:
        return cls(statistic, df, float(special.chdtrc(df, max(statistic, 0))) if df > 0 else np.nan, note)

    @staticmethod
    def normal(z: float) -> Test:
        return ZTest(z, 1, float(two_sided(floats(z), np.inf)))

    @classmethod
    def unavailable(cls, note: str) -> Test:
        return cls(np.nan, np.nan, np.nan, note)


class ZTest(Test):
    """A two-sided test against the normal distribution."""

    @property
    def _in_words(self) -> str:
        return f"z = {text.number(self.statistic, 4)}"


@dataclass(frozen=True, kw_only=True)
class FTest(Test):
    """A test against the F distribution. ``df`` is the numerator's."""

    df_denominator: float

    @property
    def _df_in_words(self) -> str:
        return f"{text.count(self.df)} and {text.count(self.df_denominator)}"

    @classmethod
    def of(cls, statistic: float, df: float, df_denominator: float) -> FTest:
        if np.isinf(df_denominator):
            p_value = Test.chi_square(statistic * df, df).p_value
        else:
            p_value = float(special.fdtrc(df, df_denominator, max(statistic, 0)))
        return cls(statistic, df, p_value, df_denominator=df_denominator)


def critical_value(level: float, df: float | Vector) -> Any:
    """The half-width of an interval in standard errors: t, or z where ``df`` is infinite."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    share = (1 + level) / 2
    if np.ndim(df) == 0:
        return float(special.ndtri(share) if np.isinf(df) else special.stdtrit(df, share))
    distinct, places = np.unique(df, return_inverse=True)
    return floats(special.stdtrit(distinct, share))[places]


def two_sided(statistic: Vector, df: float | Vector) -> Vector:
    size = -np.abs(statistic)
    return floats(2 * (special.ndtr(size) if np.isinf(df).all() else special.stdtr(df, size)))


def wald_columns(
    estimate: Vector, std_error: Vector, df: float | Vector, level: float, with_tests: bool = True
) -> dict[str, Vector]:
    """Estimates with their Wald limits and tests: t on ``df`` degrees of freedom, or z if infinite.

    Where each estimate has its own degrees of freedom, those are a column too.
    """
    with np.errstate(all="ignore"):
        margin = critical_value(level, df) * std_error
        columns = {
            "estimate": estimate,
            "std_error": std_error,
            "low": estimate - margin,
            "high": estimate + margin,
        }
        if with_tests:
            columns["statistic"] = np.where(std_error == 0, np.nan, estimate / std_error)
            if np.ndim(df):
                columns["df"] = floats(df)
            columns["p_value"] = two_sided(columns["statistic"], df)
    return columns


def clopper_pearson(events: ArrayLike, trials: ArrayLike, tail: float) -> tuple[Vector, Vector]:
    """Exact limits of a share, with the chance ``tail`` beyond each."""
    events = floats(events)
    others = floats(trials) - events
    low = np.where(events > 0, special.betaincinv(events, others + 1, tail), 0.0)
    return low, np.where(others > 0, special.betainccinv(events + 1, others, tail), 1.0)


def as_corrected(table: pd.DataFrame) -> pd.DataFrame:
    """A table as it is to be quoted: any figure corrected for overdispersion stands in for the plain one."""
    corrected = [name for name in table if "corrected_" in str(name)]
    return table.assign(**{name.replace("corrected_", ""): table[name] for name in corrected})


def is_corrected(table: Any) -> bool:
    return "corrected_low" in table


def tests_table(tests: Mapping[str, Test]) -> pd.DataFrame:
    """Tests, one to a row."""
    rows = [(test.statistic, test.df, test.p_value, test.note) for test in tests.values()]
    return pd.DataFrame(rows, index=list(tests), columns=["statistic", "df", "p_value", "note"])


def transform_intervals(
    table: Mapping[str, Any],
    function: Callable[[Vector], Vector],
    slope: Callable[[Vector], Vector],
    index: Any = None,
) -> pd.DataFrame:
    """Carry a frame, or its columns, through a monotone function. Errors go by the delta method."""
    columns = dict(table.items())
    with np.errstate(all="ignore"):
        estimate = floats(table["estimate"])
        for prefix in ("", "corrected_") if is_corrected(table) else ("",):
            first, second = (function(floats(table[prefix + side])) for side in ("low", "high"))
            falls = first > second
            columns[prefix + "low"] = np.where(falls, second, first)
            columns[prefix + "high"] = np.where(falls, first, second)
            columns[prefix + "std_error"] = floats(table[prefix + "std_error"]) * np.abs(slope(estimate))
        return pd.DataFrame(columns | {"estimate": function(estimate)}, getattr(table, "index", index))
