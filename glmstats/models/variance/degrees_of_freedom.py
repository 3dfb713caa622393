"""Degrees of freedom in mixed models and over imputations, and the form in which any are saved.

A mixed model's are Satterthwaite's, as in lmerTest (Kuznetsova and others 2017).
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from glmstats.core.arrays import Matrix, Vector, floats, pack, unpack
from glmstats.core.text import json_number
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.models.variance.base import FReference, SmallSample, in_dense_pieces
from glmstats.models.variance.satterthwaite import ClusterMoments

#: Where the rows set no bound, more degrees of freedom than this are infinite. A limit then moves by 0.01%.
_AS_INFINITE = 10_000


@dataclass(frozen=True, eq=False, kw_only=True)
class VarianceComponents:
    #: The coefficients' covariance; its derivative by each variance parameter; and those parameters'
    #: covariance.
    covariance: Matrix
    slopes: Matrix
    parameter_covariance: Matrix
    most: float

    @property
    def summary(self) -> Self:
        return self

    def df(self, functions: Design) -> Vector:
        """2 v**2 / var(v), for the estimated variance v of each function."""
        variances = passes.quadratic_forms(functions, self.covariance)
        gradients = floats([passes.quadratic_forms(functions, slope) for slope in self.slopes])
        spreads = np.einsum("ki,ki->i", self.parameter_covariance @ gradients, gradients)
        with np.errstate(all="ignore"):
            df = np.clip(2 * variances**2 / np.abs(spreads), 1, max(self.most, 1))
        return floats(np.where(np.isinf(self.most) & (df > _AS_INFINITE), np.inf, df))

    def joint(self, functions: Matrix, gaps: Vector) -> FReference:
        """The F whose mean is that of a sum of squared independent t statistics (Fai and Cornelius 1996)."""
        axes = np.linalg.eigh(functions @ self.covariance @ functions.T)[1]
        df = self.df(Design.of(axes.T @ functions))
        if df.min() <= 2 or np.isinf(df.min()):
            return FReference(1.0, float(df.min()))
        return FReference(1.0, 2 + len(df) / float((1 / (df - 2)).sum()))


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


#: The records that a file may hold. Their fields' names are part of its format.
_KINDS: dict[str, Any] = {
    "clusters": ClusterMoments,
    "groups": VarianceComponents,
    "imputations": Rubin,
    "complete": CompleteDf,
}


def df_entry(value: Any) -> Any:
    """A summary as JSON; or any of its fields."""
    if isinstance(value, np.ndarray):
        if np.array_equal(value, value.mT):
            return {"shape": value.shape, "triangle": pack(value[_lower(value.shape)])}
        return {"shape": value.shape, "values": pack(value)}
    for kind, record in _KINDS.items():
        if isinstance(value, record):
            return {"kind": kind} | {each.name: df_entry(getattr(value, each.name)) for each in fields(value)}
    return None if value is None else json_number(value)


def df_from_entry(entry: Any, width: int) -> SmallSample | None:
    """For so many working coefficients. A damaged entry fails now, and not in the middle of predicting."""
    if entry is None:
        return None
    summary: SmallSample = _read(entry).summary
    with np.errstate(all="ignore"):
        summary.df(Design.of(np.ones((1, width))))
    return summary


def _read(entry: Any) -> Any:
    if entry is None:
        return None
    if not isinstance(entry, dict):
        return float(entry)
    if "kind" in entry:
        record = _KINDS[entry["kind"]]
        return record(**{each.name: _read(entry[each.name]) for each in fields(record)})
    shape = tuple(entry["shape"])
    if "values" in entry:
        return unpack(entry["values"], shape)
    triangle = unpack(entry["triangle"], (*shape[:-2], shape[-1] * (shape[-1] + 1) // 2))
    matrices: Matrix = np.empty((*shape[:-2], shape[-1], shape[-1]))
    matrices[_lower(shape)] = triangle
    matrices.mT[_lower(shape)] = triangle
    return matrices


def _lower(shape: tuple[int, ...]) -> Any:
    """Indexes the lower triangle of each matrix in a stack."""
    return (..., *np.tril_indices(shape[-1]))
