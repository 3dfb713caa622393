"""Satterthwaite's degrees of freedom in a mixed model, as in lmerTest (Kuznetsova and others 2017)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from glmstats.arrays import Matrix, Vector, floats
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.variance.base import FReference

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
