"""The variance of a sum over rows that were sampled in clusters, or with unequal chances."""

from typing import NamedTuple

import numpy as np

from glmstats.arrays import Indices, Mask, Vector
from glmstats.rows.sample import Sample, StratumSizes


class SamplingUnits(NamedTuple):
    groups: Indices | None
    sampling_weights: Vector | None
    strata: Indices | None = None
    stratum_sizes: StratumSizes | None = None

    @classmethod
    def of(cls, sample: Sample) -> SamplingUnits | None:
        """None for independent rows that were all as likely to be drawn."""
        if sample.groups is None and sample.sampling_weights is None:
            return None
        return cls(sample.groups, sample.sampling_weights, sample.strata, sample.stratum_sizes)

    def rows(self, kept: Mask | Indices) -> SamplingUnits:
        return self._replace(
            groups=None if self.groups is None else self.groups[kept],
            sampling_weights=None if self.sampling_weights is None else self.sampling_weights[kept],
            strata=None if self.strata is None else self.strata[kept],
        )

    @property
    def independent(self) -> SamplingUnits:
        return SamplingUnits(None, self.sampling_weights)

    @property
    def has_clusters_or_strata(self) -> bool:
        return self.groups is not None or self.strata is not None

    @property
    def df(self) -> float:
        """A survey's units less its strata. Other limits are normal."""
        if self.strata is None:
            return np.inf
        return max(
            len(self.strata if self.groups is None else np.unique(self.groups)) - len(np.unique(self.strata)),
            1,
        )

    def variance(self, terms: Vector, variances: Vector) -> float:
        """The variance of sum(terms). Their own ``variances`` serve only without clusters or strata."""
        if self.strata is not None and self.stratum_sizes is not None:
            of_squares, of_totals = self.stratum_sizes.multipliers
            squares = terms * (terms if self.groups is None else np.bincount(self.groups, terms)[self.groups])
            totals = np.bincount(self.strata, terms, len(of_totals))
            return float(of_squares[self.strata] @ squares - of_totals @ totals**2)
        if self.groups is None:
            return float(
                variances.sum() if self.sampling_weights is None else variances @ self.sampling_weights
            )
        sums = np.bincount(np.unique(self.groups, return_inverse=True)[1], terms)
        return float(np.var(sums, ddof=1) * len(sums)) if len(sums) > 1 else np.nan


def sampling_df(sample: Sample) -> float:
    """The degrees of freedom of limits from these rows."""
    units = SamplingUnits.of(sample)
    return np.inf if units is None else units.df
