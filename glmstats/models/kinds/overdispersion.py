"""Whether counts or grouped proportions vary more than their distribution allows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from glmstats.core.arrays import Vector, count, total
from glmstats.core.intervals import Test
from glmstats.engine.families.base import Family
from glmstats.models.rows.sample import Sample

#: Below this dispersion the errors are off by under 5%, which is not worth a second set.
_MATTERS_FROM = 1.1


@dataclass(frozen=True, kw_only=True)
class Overdispersion(Test):
    """A one-sided test of extra variation, and Pearson's estimate of the dispersion."""

    dispersion: float

    @property
    def is_found(self) -> bool:
        return self.p_value < 0.05 and self.dispersion > _MATTERS_FROM


def overdispersion(family: Family, sample: Sample, eta: Vector, df: float) -> float | None:
    """The p-value of Farrington's (1996) form of Pearson's statistic, which stays valid for small counts.

    It is referred to the chi-square distribution that has its first three cumulants. There is no
    test where the scale or theta is estimated, or for single binary trials, which cannot be overdispersed.
    Nor is there under sampling weights, which say nothing of the variance.
    """
    if family.estimates_scale or family.parameters or df <= 0 or sample.sampling_weights is not None:
        return None
    size = sample.or_ones(sample.variance_weights)
    mu = family.link.mean(eta)
    variance = family.variance(mu)
    counted = variance > 0
    if family.is_binomial:
        counted &= size > 1
        if not sample.y @ (1 - sample.y):
            return None
    if not counted.any():
        return None
    y, mu, variance, size = (values[counted] for values in (sample.y, mu, variance, size))
    repeats = None if sample.frequencies is None else sample.frequencies[counted]
    gap = y - mu
    room = 1 - 1 / size if family.is_binomial else np.ones_like(y)
    excess = total((size * gap**2 - family.variance_slope(mu) * gap) / variance - 1, repeats)
    rows = total(np.ones_like(y), repeats)
    share = df / count(eta, sample.frequencies)  # what the fitted coefficients leave of each row
    excess += rows * (1 - share)
    second = share * total(2 * room, repeats)
    third = share * total(
        8 * room**2 + 4 * room / (size * variance) * family.variance_slope(mu) ** 2, repeats
    )
    stretch = third / (4 * second)
    shape = 8 * second**3 / third**2
    return float(special.chdtrc(shape, max(shape + excess / stretch, 0)))
