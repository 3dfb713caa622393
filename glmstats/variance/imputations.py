"""Degrees of freedom and joint tests for estimates that are pooled over imputations."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmstats.arrays import Matrix, Vector, floats
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.variance.base import FReference, SmallSample, in_dense_pieces


def barnard_rubin(lost: Vector, imputations: int, complete_df: float | Vector) -> Vector:
    """Barnard and Rubin's (1999) degrees of freedom, for the shares of variance between imputations."""
    with np.errstate(all="ignore"):
        observed = complete_df * (complete_df + 1) / (complete_df + 3) * (1 - lost)
        return floats(1 / (lost**2 / (imputations - 1) + 1 / observed))


@dataclass(frozen=True, eq=False)
class CompleteDf:
    """The degrees of freedom with no missing values, which are those of the first fit."""

    df: float | Vector
    small_sample: SmallSample | None
    #: Takes that fit's working coefficients to the pooled ones. Only ``small_sample`` needs it.
    back: Matrix | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Rubin:
    """``between`` includes the allowance for a finite number of imputations, so the two parts add up."""

    within: Matrix
    between: Matrix
    imputations: int
    complete_df: CompleteDf

    @cached_property
    def summary(self) -> Rubin:
        complete = self.complete_df
        if complete.small_sample is None:
            return replace(self, complete_df=CompleteDf(float(complete.df), None, None))
        return replace(
            self, complete_df=CompleteDf(float(complete.df), complete.small_sample.summary, complete.back)
        )

    def _complete(self, functions: Design) -> Vector:
        small_sample = self.complete_df.small_sample
        back = self.complete_df.back
        if small_sample is None or back is None:
            return np.full(functions.size, self.complete_df.df)
        return in_dense_pieces(functions, lambda rows: small_sample.df(Design.of(rows @ back)), len(back))

    def df(self, functions: Design) -> Vector:
        within = passes.quadratic_forms(functions, self.within)
        between = passes.quadratic_forms(functions, self.between)
        return barnard_rubin(between / (within + between), self.imputations, self._complete(functions))

    def joint(self, functions: Matrix, gaps: Vector) -> FReference:
        """D1 (Li, Raghunathan and Rubin 1991), which takes the same share to be lost from every function."""
        count = len(functions)
        sizes = np.sqrt(((functions @ self.within) * functions).sum(axis=1))
        functions = functions / sizes[:, None]
        values = gaps / sizes
        within, between = (functions @ part @ functions.T for part in (self.within, self.between))
        try:
            increase = float(np.trace(np.linalg.solve(within, between))) / count
        except np.linalg.LinAlgError:
            return FReference(np.nan, np.nan)
        statistic, wald = (
            float(values @ np.linalg.solve(each, values))
            for each in ((1 + increase) * within, within + between)
        )
        df = _joint_df(increase, count, self.imputations, float(self._complete(Design.of(functions)).min()))
        return FReference(statistic / wald if wald else 1.0, df)


def _joint_df(increase: float, count: int, imputations: int, complete_df: float) -> float:
    """Reiter's (2007). For one function, or where his does not exist, Barnard and Rubin's takes its place."""
    t = count * (imputations - 1)
    adjusted = complete_df * (complete_df + 1) / (complete_df + 3)
    a = increase * t / max(t - 2, 1)
    first = adjusted - 2 * (1 + a)
    second = adjusted - 4 * (1 + a)
    if count == 1 or t <= 4 or not second > 0:
        return float(barnard_rubin(floats(increase / (1 + increase)), t + 1, complete_df))
    terms = (
        first / ((1 + a) ** 2 * second)
        + 8 * first / ((1 + a) * second**2)
        + 4 / ((1 + a) * second)
        + 4 / (first * second)
        + 16 * first / second**3
        + 8 / second**2
    )
    return 4 + 1 / (1 / second + a**2 * terms / (t - 4))
