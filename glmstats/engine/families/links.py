"""Link functions, written on the linear predictor so that no tail is clipped."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.core.arrays import Vector, floats

#: exp() of anything larger overflows. The probabilities involved rounded to 0 or 1 long before.
_LARGEST_EXPONENT = 700.0
_LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))


class Tails(NamedTuple):
    """A probability p and its complement q as logarithms, with their rates of change."""

    log_p: Vector
    log_q: Vector
    reverse_hazard: Vector  # the reverse hazard, d log(p) / d eta
    hazard: Vector  # the hazard, -d log(q) / d eta


@dataclass(frozen=True)
class Link(ABC):
    """Maps a mean to the linear predictor, eta, and back."""

    name: str

    @property
    def unitless(self) -> bool:
        """Whether a change of 1 in eta means the same whatever the outcome's units."""
        return True

    @property
    def is_log_concave(self) -> bool:
        """Whether a binomial likelihood under this link can have only one maximum."""
        return True

    @abstractmethod
    def predictor(self, mu: Vector) -> Vector:
        """The linear predictor for a mean."""

    @abstractmethod
    def mean(self, eta: Vector) -> Vector:
        """The mean for a linear predictor."""

    @abstractmethod
    def slope(self, eta: Vector) -> Vector:
        """The derivative of the mean."""

    @abstractmethod
    def second_derivative_ratio(self, eta: Vector) -> Vector:
        """The second derivative of the mean over its first."""

    def mean_and_slope(self, eta: Vector) -> tuple[Vector, Vector]:
        """Both at once, for links where they share work."""
        return self.mean(eta), self.slope(eta)

    def tails(self, eta: Vector) -> Tails:
        """The mean as a probability. NaN marks a mean outside 0 to 1."""
        p, slope = self.mean_and_slope(eta)
        return Tails(np.log(p), np.log1p(-p), slope / p, slope / (1 - p))

    def logits(self, eta: Vector) -> Vector:
        """The log-odds of the mean as a probability, which are infinite at 0 and 1."""
        log_p, log_q, _, _ = self.tails(eta)
        mean = self.mean(eta)
        at_end = np.select([mean <= 0, mean >= 1], [-np.inf, np.inf], np.nan)
        return np.where(np.isfinite(eta) & np.isfinite(log_p - log_q), log_p - log_q, at_end)


@dataclass(frozen=True)
class Power(Link):
    """eta = mu ** exponent: the identity, square root, inverse and inverse squared links."""

    exponent: float

    @property
    def unitless(self) -> bool:
        return False

    def predictor(self, mu: Vector) -> Vector:
        return floats(mu**self.exponent)

    def mean(self, eta: Vector) -> Vector:
        if abs(self.exponent) != 1:  # a negative eta is the image of no mean
            eta = np.where(eta < 0, np.nan, eta)
        return floats(eta ** (1 / self.exponent))

    def slope(self, eta: Vector) -> Vector:
        return floats(eta ** (1 / self.exponent - 1) / self.exponent)

    def second_derivative_ratio(self, eta: Vector) -> Vector:
        return np.zeros_like(eta) if self.exponent == 1 else (1 / self.exponent - 1) / eta


class Log(Link):
    """eta = log(mu)."""

    def predictor(self, mu: Vector) -> Vector:
        return np.log(mu)

    def mean(self, eta: Vector) -> Vector:
        return np.exp(eta)

    def slope(self, eta: Vector) -> Vector:
        return np.exp(eta)

    def mean_and_slope(self, eta: Vector) -> tuple[Vector, Vector]:
        mu = np.exp(eta)
        return mu, mu

    def second_derivative_ratio(self, eta: Vector) -> Vector:
        return np.ones_like(eta)

    def tails(self, eta: Vector) -> Tails:
        return Tails(eta, np.log(-np.expm1(eta)), np.ones_like(eta), 1 / np.expm1(-eta))


class Logit(Link):
    """eta = log(p / (1 - p))."""

    def predictor(self, mu: Vector) -> Vector:
        return floats(np.log(mu / (1 - mu)))

    def mean(self, eta: Vector) -> Vector:
        return floats(1 / (1 + np.exp(-eta)))

    def slope(self, eta: Vector) -> Vector:
        odds = np.exp(-np.abs(eta))
        return floats(odds / (1 + odds) ** 2)

    def mean_and_slope(self, eta: Vector) -> tuple[Vector, Vector]:
        odds_against = np.exp(-eta)
        p = 1 / (1 + odds_against)
        return p, p * np.fmin(odds_against * p, 1)  # fmin resolves inf * 0 where p underflows

    def second_derivative_ratio(self, eta: Vector) -> Vector:
        return -np.tanh(eta / 2)

    def logits(self, eta: Vector) -> Vector:
        return eta

    def tails(self, eta: Vector) -> Tails:
        return Tails(special.log_expit(eta), special.log_expit(-eta), self.mean(-eta), self.mean(eta))


class Probit(Link):
    """eta is the normal quantile of p."""

    def predictor(self, mu: Vector) -> Vector:
        return floats(special.ndtri(mu))

    def mean(self, eta: Vector) -> Vector:
        return floats(special.ndtr(eta))

    def slope(self, eta: Vector) -> Vector:
        return floats(np.exp(-(eta**2) / 2 - _LOG_ROOT_TWO_PI))

    def second_derivative_ratio(self, eta: Vector) -> Vector:
        return -eta

    def tails(self, eta: Vector) -> Tails:
        # One special function serves both tails: the far one by Mills's ratio, the near one by complement.
        mills = np.sqrt(np.pi / 2) * special.erfcx(np.abs(eta) / np.sqrt(2))
        log_far = np.log(mills) - eta**2 / 2 - _LOG_ROOT_TWO_PI
        far = np.exp(log_far)
        log_near = np.log1p(-far)
        near_hazard = far / mills / (1 - far)
        far_hazard = 1 / mills
        is_p_far = eta < 0
        return Tails(
            log_p=np.where(is_p_far, log_far, log_near),
            log_q=np.where(is_p_far, log_near, log_far),
            reverse_hazard=np.where(is_p_far, far_hazard, near_hazard),
            hazard=np.where(is_p_far, near_hazard, far_hazard),
        )


class Cloglog(Link):
    """eta = log(-log(1 - p))."""

    def predictor(self, mu: Vector) -> Vector:
        return floats(np.log(-np.log1p(-mu)))

    def mean(self, eta: Vector) -> Vector:
        return floats(-np.expm1(-np.exp(eta)))

    def slope(self, eta: Vector) -> Vector:
        return floats(np.exp(np.minimum(eta, _LARGEST_EXPONENT) - np.exp(eta)))

    def second_derivative_ratio(self, eta: Vector) -> Vector:
        return floats(-np.expm1(np.minimum(eta, _LARGEST_EXPONENT)))

    def tails(self, eta: Vector) -> Tails:
        hazard = np.exp(np.clip(eta, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        p = -np.expm1(-hazard)
        q = np.exp(-hazard)
        log_p = np.where(eta < 0, eta + np.log(p / hazard), np.log1p(-q))
        return Tails(log_p, -hazard, hazard * q / p, hazard)


class Cauchit(Link):
    """eta is the Cauchy quantile of p."""

    @property
    def is_log_concave(self) -> bool:
        return False

    def predictor(self, mu: Vector) -> Vector:
        return floats(np.where(mu < 0.5, -1.0, 1.0) / np.tan(np.pi * np.minimum(mu, 1 - mu)))

    def mean(self, eta: Vector) -> Vector:
        return floats(np.arctan2(1, -eta) / np.pi)

    def slope(self, eta: Vector) -> Vector:
        return floats(1 / (np.pi * (1 + eta**2)))

    def second_derivative_ratio(self, eta: Vector) -> Vector:
        return floats(-2 * eta / (1 + eta**2))

    def tails(self, eta: Vector) -> Tails:
        p = self.mean(eta)
        q = self.mean(-eta)
        slope = self.slope(eta)
        return Tails(np.log(p), np.log(q), slope / p, slope / q)


IDENTITY = Power("identity", 1)
LOG = Log("log")
LOGIT = Logit("logit")
PROBIT = Probit("probit")
CLOGLOG = Cloglog("cloglog")
CAUCHIT = Cauchit("cauchit")
INVERSE = Power("inverse", -1)
SQRT = Power("sqrt", 0.5)
INVERSE_SQUARED = Power("inverse_squared", -2)
LINKS: dict[str, Link] = {
    link.name: link
    for link in (IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, CAUCHIT, INVERSE, SQRT, INVERSE_SQUARED)
}
