"""The Gaussian, gamma, inverse Gaussian and Tweedie families."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from glmstats.core.arrays import Vector, floats
from glmstats.engine.families.base import Family
from glmstats.engine.families.links import IDENTITY, INVERSE, LOG, Power

#: A mean below this has underflowed; negative powers of it must stay finite.
_SMALLEST_MEAN = 1e-300
#: A Poisson count is further from its mean than this many times (its deviation + 1) with negligible chance.
_POISSON_DEVIATIONS = 8


class Gaussian(Family):
    """Normal errors of constant variance."""

    extra_parameters: ClassVar[int] = 1
    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    takes_two_classes: ClassVar[bool] = True

    @property
    def is_least_squares(self) -> bool:
        return self.link == IDENTITY

    @property
    def is_canonical(self) -> bool:
        return self.link == IDENTITY

    @cached_property
    def edges(self) -> tuple[tuple[float, float], ...]:
        return ((0.0, -np.inf),) if self.link == LOG else ()

    @cached_property
    def valid_range(self) -> tuple[float, float]:
        return (-np.inf if self.link in (IDENTITY, LOG, INVERSE) else 0.0), np.inf

    def variance(self, mu: Vector) -> Vector:
        return np.ones_like(mu)

    def variance_slope(self, mu: Vector) -> Vector:
        return np.zeros_like(mu)

    def loss(self, y: Vector, mu: Vector) -> Vector:
        return floats((y - mu) ** 2 / 2)

    def starting_mean(self, y: Vector, weights: Vector | None) -> Vector:
        if self.link == IDENTITY:
            return y
        start = super().starting_mean(y, weights)
        return -start if self.link == INVERSE and y.sum() < 0 else start

    def log_density(self, y: Vector, eta: Vector, weights: Vector, dispersion: float) -> Vector:
        precision = weights / dispersion
        return floats((np.log(precision / (2 * np.pi)) - precision * self.unit_deviance(y, eta)) / 2)

    def cdf(self, y: Vector, mu: Vector, weights: Vector, scale: float) -> tuple[Vector, Vector, Vector]:
        z = (y - mu) * np.sqrt(weights / scale)
        return special.ndtr(z), np.zeros_like(y), special.ndtr(-z)


@dataclass(frozen=True)
class Tweedie(Family):
    """Variance mu ** power, for a power above 1. Below 2 an outcome can be exactly 0."""

    power: float = 1.5

    @property
    def has_likelihood(self) -> bool:
        return False

    @property
    def allows_zero(self) -> bool:
        return self.power < 2

    @property
    def is_canonical(self) -> bool:
        return isinstance(self.link, Power) and self.link.exponent == 1 - self.power

    @property
    def parameters(self) -> dict[str, float]:
        return {"power": self.power}

    def variance(self, mu: Vector) -> Vector:
        return floats(mu**self.power)

    def variance_slope(self, mu: Vector) -> Vector:
        return floats(self.power * mu ** (self.power - 1))

    def _slope_over_variance(self, mu: Vector, slope: Vector) -> Vector:
        if self.link == LOG:
            return floats(np.maximum(mu, _SMALLEST_MEAN) ** (1 - self.power))
        return slope / self.variance(mu)

    def loss(self, y: Vector, mu: Vector) -> Vector:
        mu = np.maximum(mu, _SMALLEST_MEAN)
        ratio = y / mu
        exponent = 2 - self.power
        if exponent == 0:
            return floats(ratio - 1 - np.log(ratio))
        loss_at_unit_mean = (np.expm1(exponent * np.log(ratio)) / exponent - (ratio - 1)) / (1 - self.power)
        return floats(mu**exponent * loss_at_unit_mean)

    def log_density(self, y: Vector, eta: Vector, weights: Vector, dispersion: float) -> Vector:
        return np.full_like(y, np.nan)

    def cdf(self, y: Vector, mu: Vector, weights: Vector, scale: float) -> tuple[Vector, Vector, Vector]:
        if self.power >= 2:  # only the gamma and the inverse Gaussian have a closed form
            return np.full_like(y, np.nan), np.zeros_like(y), np.full_like(y, np.nan)
        # A Poisson number of gamma claims, summed over the numbers that are not negligible.
        exponent = 2 - self.power
        dispersion = scale / weights
        claims = mu**exponent / (dispersion * exponent)
        shape = exponent / (self.power - 1)
        scaled_y = y / (dispersion * (self.power - 1) * mu ** (self.power - 1))
        half_width = _POISSON_DEVIATIONS * np.sqrt(claims) + _POISSON_DEVIATIONS
        first = np.maximum(np.floor(claims - half_width), 1)
        chance_of_zero = np.exp(-claims)
        below = np.where(y > 0, chance_of_zero, 0.0)
        above = np.where(y > 0, 0.0, -np.expm1(-claims))
        for step in range(int((claims + half_width - first).max()) + 1):
            rows = np.flatnonzero((y > 0) & (first + step <= claims + half_width))
            number = first[rows] + step
            expected = claims[rows]
            chance = np.exp(special.xlogy(number, expected) - expected - special.gammaln(number + 1))
            below[rows] += chance * special.gammainc(number * shape, scaled_y[rows])
            above[rows] += chance * special.gammaincc(number * shape, scaled_y[rows])
        return below, np.where(y > 0, 0.0, chance_of_zero), above


class _ClosedForm(Tweedie):
    """A Tweedie family whose density has a closed form."""

    extra_parameters: ClassVar[int] = 1

    @property
    def has_likelihood(self) -> bool:
        return True

    @property
    def parameters(self) -> dict[str, float]:
        return {}


@dataclass(frozen=True)
class Gamma(_ClosedForm):
    """Positive outcomes with a constant coefficient of variation."""

    power: float = 2.0

    def log_density(self, y: Vector, eta: Vector, weights: Vector, dispersion: float) -> Vector:
        shape = weights / dispersion
        kernel = np.log(shape) - 1 - self.unit_deviance(y, eta) / 2
        return floats(shape * kernel - special.gammaln(shape) - np.log(y))

    def cdf(self, y: Vector, mu: Vector, weights: Vector, scale: float) -> tuple[Vector, Vector, Vector]:
        shape = weights / scale
        scaled_y = shape * y / mu
        return special.gammainc(shape, scaled_y), np.zeros_like(y), special.gammaincc(shape, scaled_y)


@dataclass(frozen=True)
class InverseGaussian(_ClosedForm):
    """Positive outcomes whose variance grows with the cube of the mean."""

    power: float = 3.0

    def loss(self, y: Vector, mu: Vector) -> Vector:
        return floats((y / mu - 1) ** 2 / (2 * y))

    def log_density(self, y: Vector, eta: Vector, weights: Vector, dispersion: float) -> Vector:
        precision = weights / dispersion
        log_constant = np.log(precision / (2 * np.pi)) - 3 * np.log(y)
        return floats((log_constant - precision * self.unit_deviance(y, eta)) / 2)

    def cdf(self, y: Vector, mu: Vector, weights: Vector, scale: float) -> tuple[Vector, Vector, Vector]:
        shape = weights / scale
        root = np.sqrt(shape / y)
        reflected_tail = np.exp(2 * shape / mu + special.log_ndtr(-root * (y / mu + 1)))
        z = root * (y / mu - 1)
        return (
            special.ndtr(z) + reflected_tail,
            np.zeros_like(y),
            np.maximum(special.ndtr(-z) - reflected_tail, 0),
        )
