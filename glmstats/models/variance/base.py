"""The covariance of a fit's coefficients, what any estimator of it must do, and the model-based one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.core.notes import Note
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.models.variance.last_step import LastStep

#: Rows are made dense in pieces of about this many numbers.
_DENSE_NUMBERS = 1_000_000


class FReference(NamedTuple):
    """Wald's statistic over the number of functions, times ``scale``, is F with this denominator."""

    scale: float
    df: float


class SmallSample(Protocol):
    """Degrees of freedom that depend on the function tested, which is a row of weights on ``beta``."""

    @property
    def summary(self) -> SmallSample:
        """What predictions use and a saved model keeps: quick for many rows, and with no single cluster."""

    def df(self, functions: Design) -> Vector:
        """Those of each function's own t test."""

    def joint(self, functions: Matrix, gaps: Vector) -> FReference:
        """What their joint test is compared with. ``gaps`` are their estimates less the values tested."""


def in_dense_pieces(functions: Design, work: Callable[[Matrix], Vector], width: int) -> Vector:
    """A value for each function, from ``work`` that holds ``width`` numbers for each."""
    size = _DENSE_NUMBERS // max(width, 1) + 1
    result = np.empty(functions.size)
    for start in range(0, functions.size, size):
        rows = slice(start, min(start + size, functions.size))
        result[rows] = work(functions.rows(rows).dense())
    return result


class ShapeCovariance(NamedTuple):
    """A further parameter of the means: its covariances with the coefficients, and its variance."""

    with_coefficients: Vector
    variance: float

    def added_variance(self, working: Design, by_shape: Vector) -> Vector:
        """To that of functions whose gradients by the coefficients are the rows of ``working``."""
        return floats(
            by_shape * (2 * passes.times(working, self.with_coefficients) + by_shape * self.variance)
        )


@dataclass(frozen=True, kw_only=True)
class Covariance:
    """The covariance of the working coefficients, with what their tests need."""

    matrix: Matrix
    #: The degrees of freedom of Wald tests, unless one of the next two is set. Infinite means z tests.
    df: float = np.inf
    #: Each function's own degrees of freedom; and in a saved model each coefficient's, which is all that
    #: older files have.
    small_sample: SmallSample | None = None
    coefficient_df: Vector | None = None
    #: A function c of the coefficients rests on one cluster, and has no error, where c' this c is positive.
    on_one_cluster: Matrix | None = None
    clusters: int | None = None
    #: The residual degrees of freedom, where the design sets them and not the rows.
    df_resid: float | None = None
    #: Whether it is a difference, which leaves a function with a negative variance no error.
    may_be_negative: bool = False
    shape: ShapeCovariance | None = None
    #: If it is pooled over imputations, its part within them.
    within: Matrix | None = None
    #: How it was estimated, in the words of a summary.
    method: str = ""
    notes: tuple[Note, ...] = ()

    @property
    def tests(self) -> str:
        """The distribution of its Wald tests, in words."""
        if self.within is not None:
            return "t tests on Barnard and Rubin's degrees of freedom"
        if self.varies_df:
            return "t tests on Satterthwaite's degrees of freedom"
        return "z tests" if np.isinf(self.df) else "t tests"

    @property
    def varies_df(self) -> bool:
        return self.small_sample is not None or self.coefficient_df is not None


class Mergeable(Protocol):
    """A result for some rows, which combines with those for other rows."""

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self: ...


class RowSource(Protocol):
    """Runs some work on all rows at the optimum, whether they are in memory or streamed in pieces."""

    def __call__[Merged: Mergeable](self, work: Callable[[LastStep], Merged], /) -> Merged: ...


@dataclass(frozen=True, kw_only=True)
class AtMaximum:
    """What an estimator may know of the whole fit."""

    inverse: Matrix
    scale: float
    estimates_scale: bool
    nobs: float
    df_resid: float
    over_rows: RowSource


class Variance(ABC):
    """A way to estimate the covariance: in two stages, so that streamed rows need no code of their own."""

    is_robust: ClassVar[bool] = True

    @property
    @abstractmethod
    def name(self) -> str:
        """Its ``cov_type``."""

    @property
    def needs_exact_inverse(self) -> bool:
        """Whether its sums depend on the inverse information, so that one from a step before will not do."""
        return False

    def sums(self, step: LastStep, scale: float) -> Mergeable | None:
        """What it needs of some rows. Only a robust estimator is asked."""
        return None

    def condensed(self, sums: Any) -> Any:
        """The merged sums of all rows, without whatever ``covariance`` will not need."""
        return sums

    @abstractmethod
    def covariance(self, sums: Any, fit: AtMaximum) -> Covariance:
        """From the condensed sums of all rows."""


@dataclass(frozen=True)
class ModelBased(Variance):
    """The inverse of the information, times the scale."""

    is_robust: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return "nonrobust"

    def covariance(self, sums: None, fit: AtMaximum) -> Covariance:
        if not fit.estimates_scale:
            return Covariance(matrix=fit.inverse, method="model-based")
        return Covariance(matrix=fit.inverse * fit.scale, df=fit.df_resid, method="model-based")


def sandwich(meat: Matrix, fit: AtMaximum) -> Matrix:
    """The inverse information on both sides of the scores' variance."""
    if fit.df_resid <= 0:
        return np.full_like(fit.inverse, np.nan)
    covariance = fit.inverse @ meat @ fit.inverse
    return floats((covariance + covariance.T) / 2)
