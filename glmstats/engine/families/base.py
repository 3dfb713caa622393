"""What the engine and the diagnostics ask of a distribution with its link."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from glmstats.core.arrays import Mask, Vector, floats, mean, total
from glmstats.engine.families.links import LOG, Link

#: Beyond this log-mean the gamma and negative binomial losses are exactly linear in eta, and every other
#: loss is huge or constant. Continuing them in a line lets an outlier have a mean that would overflow.
LINEAR_BEYOND = 200.0
#: Under the log link a zero outcome starts at this share of the mean outcome, because log(0) is infinite.
_ZERO_START_SHARE = 0.1


class Information(Enum):
    """Which second derivative of the likelihood a pass over the rows should produce."""

    NONE = auto()
    EXPECTED = auto()
    OBSERVED = auto()


class RowTerms(NamedTuple):
    """Each row's share of the objective, at unit weight, with derivatives on eta."""

    loss: Vector  # half the deviance, plus Family.least_loss; not finite where eta is impossible
    score: Vector  # minus the derivative of the loss
    weight: Vector | None  # the second derivative, or its expectation


@dataclass(frozen=True)
class Family(ABC):
    """A distribution with its link. A quasi family keeps the variance and has no likelihood."""

    name: str
    link: Link
    quasi: bool = False

    #: The parameters of the distribution that the likelihood estimates, beside the coefficients.
    extra_parameters: ClassVar[int] = 0
    #: Whether the outcome is a share of trials.
    is_binomial: ClassVar[bool] = False
    #: Whether the outcome is a count.
    is_count: ClassVar[bool] = False
    #: Whether an outcome of two classes may count as 0 and 1, for ratios or differences of risks.
    takes_two_classes: ClassVar[bool] = False
    #: The closed range of the outcome, and of its mean.
    support: ClassVar[tuple[float, float]] = (0.0, np.inf)

    @property
    def estimates_scale(self) -> bool:
        """Whether the dispersion comes from the data, not from the distribution."""
        return self.quasi or not self.counts_events

    @property
    def counts_events(self) -> bool:
        return self.is_binomial or self.is_count

    @property
    def has_likelihood(self) -> bool:
        """Whether the log-likelihood, AIC and BIC exist."""
        return not self.quasi

    @property
    def allows_zero(self) -> bool:
        """Whether an outcome can be exactly 0."""
        return True

    @property
    def is_canonical(self) -> bool:
        """Whether observed and expected information are the same."""
        return False

    @property
    def is_least_squares(self) -> bool:
        """Whether the deviance is quadratic in the coefficients."""
        return False

    @property
    def parameters(self) -> dict[str, float]:
        """The options, beside name and link, that rebuild this family."""
        return {}

    @cached_property
    def edges(self) -> tuple[tuple[float, float], ...]:
        """Each end of the support that an outcome can take, with the eta (often infinite) that fits it."""
        ends = floats([end for end in self.support if np.isfinite(end) and self.allows_zero])
        with np.errstate(all="ignore"):
            return tuple(zip(ends.tolist(), self.link.predictor(ends).tolist(), strict=True))

    @cached_property
    def valid_range(self) -> tuple[float, float]:
        """The open interval of eta in which the mean is possible."""
        with np.errstate(all="ignore"):
            low, high = sorted(self.link.predictor(floats(self.support)).tolist())
        return low, high

    @property
    def is_unbounded(self) -> bool:
        """Whether every eta gives a possible mean."""
        return self.valid_range == (-np.inf, np.inf)

    def at_end(self, y: Vector, end: float) -> Mask:
        """The rows that are fitted best by a mean at this end of the support."""
        return y <= end if end == 0 else y >= end

    @abstractmethod
    def variance(self, mu: Vector) -> Vector:
        """The variance at unit scale and weight."""

    @abstractmethod
    def variance_slope(self, mu: Vector) -> Vector:
        """The derivative of the variance."""

    @abstractmethod
    def loss(self, y: Vector, mu: Vector) -> Vector:
        """Half the unit deviance, plus ``least_loss``."""

    def least_loss(self, y: Vector) -> Vector | None:
        """The loss of a perfect fit, where it is not 0."""
        return None

    @abstractmethod
    def log_density(self, y: Vector, eta: Vector, weights: Vector, dispersion: float) -> Vector:
        """Each row's log-likelihood under its variance weight."""

    @abstractmethod
    def cdf(self, y: Vector, mu: Vector, weights: Vector, scale: float) -> tuple[Vector, Vector, Vector]:
        """The probabilities of an outcome below, at and above each y."""

    def terms(self, y: Vector, eta: Vector, information: Information) -> RowTerms:
        """Loss, score and information for each row."""
        if self.link == LOG and eta.max(initial=0) > LINEAR_BEYOND:
            loss, score, weight = self.terms(y, np.minimum(eta, LINEAR_BEYOND), information)
            return RowTerms(loss - score * np.maximum(eta - LINEAR_BEYOND, 0), score, weight)
        mu, slope = self.link.mean_and_slope(eta)
        loss = self.loss(y, mu)
        if self.support[0] == 0 and not self.link.unitless:
            loss = np.where(mu > 0, loss, np.nan)
        slope_over_variance = self._slope_over_variance(mu, slope)
        score = (y - mu) * slope_over_variance
        if information is Information.NONE:
            return RowTerms(loss, score, None)
        weight = slope * slope_over_variance
        if information is Information.OBSERVED and not self.is_canonical:
            weight -= score * (
                self.link.second_derivative_ratio(eta) - slope_over_variance * self.variance_slope(mu)
            )
        return RowTerms(loss, score, weight)

    def _slope_over_variance(self, mu: Vector, slope: Vector) -> Vector:
        return slope / self.variance(mu)

    def score_and_information(self, y: Vector, eta: Vector) -> tuple[Vector, Vector]:
        """The score and the expected information for each row."""
        _, score, weight = self.terms(y, eta, Information.EXPECTED)
        assert weight is not None
        return score, weight

    def information_growth(self, eta: Vector) -> Vector:
        """The derivative on eta of the logarithm of the expected information."""
        mu, slope = self.link.mean_and_slope(eta)
        variance_growth = self._slope_over_variance(mu, slope) * self.variance_slope(mu)
        return 2 * self.link.second_derivative_ratio(eta) - variance_growth

    def unit_deviance(self, y: Vector, eta: Vector) -> Vector:
        """Each row's deviance at unit weight, also where eta is at an edge."""
        loss = self.terms(y, eta, Information.NONE).loss
        least = self.least_loss(y)
        deviance = 2 * np.maximum(loss if least is None else loss - least, 0)
        for end, edge in self.edges:
            deviance[(y == end) & (eta == edge)] = 0
        return floats(deviance)

    def saturated_loss(self, y: Vector, weights: Vector | None) -> float:
        """The total loss of a perfect fit."""
        least = self.least_loss(y)
        return 0.0 if least is None else total(least, weights)

    def pearson_residuals(self, y: Vector, eta: Vector) -> Vector:
        """Residuals over their standard deviation at unit scale and weight."""
        mu = self.link.mean(np.minimum(eta, LINEAR_BEYOND) if self.link == LOG else eta)
        return np.where(y == mu, 0.0, (y - mu) / np.sqrt(self.variance(mu)))

    def starting_mean(self, y: Vector, weights: Vector | None) -> Vector:
        """A mean near each outcome that is safely inside the support."""
        magnitude = np.abs(y)
        typical = mean(magnitude, weights) or 1.0
        if self.link != LOG:
            return floats((magnitude + typical) / 2)
        if self.is_count:
            typical = min(typical, 1.0)
        return np.where(y > 0, y, _ZERO_START_SHARE * typical)
