"""The binomial, Poisson and negative binomial families."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from glmstats.core.arrays import Vector, floats
from glmstats.engine.families.base import Family, Information, RowTerms
from glmstats.engine.families.links import LOG, LOGIT

#: The float just above -1. It keeps log1p finite where its factor, the outcome, is zero.
_ABOVE_MINUS_ONE = float(np.nextafter(-1, 0))
#: A unit deviance below this has lost three digits or more to cancellation, so it is computed another way.
_CLOSE_FIT = 1e-3
#: Above this count Stirling's series is exact in float64, while the direct difference loses digits.
_STIRLING_ABOVE = 1e4


def poisson_loss(y: Vector, mu: Vector, residual: Vector) -> Vector:
    """y log(y / mu) - residual, with residual = y - mu, in a form that keeps its digits for huge counts."""
    return floats(y * np.log1p(np.fmax(residual / mu, _ABOVE_MINUS_ONE)) - residual)


class Binomial(Family):
    """The outcome is a share of trials, and the variance weight is the number of trials."""

    is_binomial: ClassVar[bool] = True
    support: ClassVar[tuple[float, float]] = (0.0, 1.0)

    @property
    def is_canonical(self) -> bool:
        return self.link.name == LOGIT.name

    def variance(self, mu: Vector) -> Vector:
        return mu * (1 - mu)

    def variance_slope(self, mu: Vector) -> Vector:
        return 1 - 2 * mu

    def loss(self, y: Vector, mu: Vector) -> Vector:
        return floats(-special.xlogy(y, mu) - special.xlog1py(1 - y, -mu))

    def least_loss(self, y: Vector) -> Vector | None:
        return self.loss(y, y) if y @ (1 - y) else None

    def terms(self, y: Vector, eta: Vector, information: Information) -> RowTerms:
        if self.is_canonical:
            return _logit_terms(y, eta, information)
        log_p, log_q, reverse_hazard, hazard = self.link.tails(eta)
        event_score = y * reverse_hazard
        non_event_score = (1 - y) * hazard
        weight = None
        if information is Information.EXPECTED:
            weight = reverse_hazard * hazard
        elif information is Information.OBSERVED:
            ratio = self.link.second_derivative_ratio(eta)
            weight = event_score * (reverse_hazard - ratio) + non_event_score * (hazard + ratio)
        return RowTerms(-(y * log_p + (1 - y) * log_q), event_score - non_event_score, weight)

    def unit_deviance(self, y: Vector, eta: Vector) -> Vector:
        deviance = super().unit_deviance(y, eta)
        # A close fit of a share is a small difference of two losses, which billions of trials would magnify.
        close = np.flatnonzero((y > 0) & (y < 1) & (deviance < _CLOSE_FIT))
        share = y[close]
        log_p, log_q, _, _ = self.link.tails(eta[close])
        p = np.exp(log_p)
        q = np.exp(log_q)
        residual = share * q - (1 - share) * p
        exact = 2 * (poisson_loss(share, p, residual) + poisson_loss(1 - share, q, -residual))
        deviance[close] = np.where(np.isfinite(exact), np.maximum(exact, 0), deviance[close])
        return deviance

    def information_growth(self, eta: Vector) -> Vector:
        if self.is_canonical:
            return self.link.second_derivative_ratio(eta)
        tails = self.link.tails(eta)
        return 2 * self.link.second_derivative_ratio(eta) - tails.reverse_hazard + tails.hazard

    def pearson_residuals(self, y: Vector, eta: Vector) -> Vector:
        if self.is_canonical:
            log_odds = eta
        else:
            tails = self.link.tails(eta)
            log_odds = tails.log_p - tails.log_q
        root_odds = np.exp(log_odds / 2)
        return floats(np.where(y > 0, y / root_odds, 0.0) - np.where(y < 1, (1 - y) * root_odds, 0.0))

    def starting_mean(self, y: Vector, weights: Vector | None) -> Vector:
        trials = 1.0 if weights is None else np.maximum(weights, 1)
        return floats((trials * y + 0.5) / (trials + 1))

    def log_density(self, y: Vector, eta: Vector, weights: Vector, dispersion: float) -> Vector:
        density = -weights * self.unit_deviance(y, eta) / 2
        mixed = (y > 0) & (y < 1)
        trials = weights[mixed]
        share = y[mixed]
        log_choose = -np.log1p(trials) - special.betaln(1 + trials * share, 1 + trials * (1 - share))
        density[mixed] += log_choose - trials * self.loss(share, share)
        return floats(density)

    def cdf(self, y: Vector, mu: Vector, weights: Vector, scale: float) -> tuple[Vector, Vector, Vector]:
        trials = np.maximum(np.round(weights), 1)
        events = np.round(y * trials)
        below = np.where(events > 0, special.betainc(trials - events + 1, events, 1 - mu), 0.0)
        above = np.where(events < trials, special.betainc(events + 1, trials - events, mu), 0.0)
        failures = trials - events
        log_choose = -np.log1p(trials) - special.betaln(1 + events, 1 + failures)
        return below, np.exp(log_choose + special.xlogy(events, mu) + special.xlog1py(failures, -mu)), above


def _logit_terms(y: Vector, eta: Vector, information: Information) -> RowTerms:
    """The loss -y log(p) - (1 - y) log(1 - p), the score y - p and the information p (1 - p).

    All three come from one exponential, exp(-|eta|): the odds of the less likely outcome.
    """
    odds = np.exp(np.copysign(eta, -1.0))
    residual = y - ~np.signbit(eta)  # the residual if the likelier outcome were certain
    loss = np.log1p(odds)
    loss -= residual * eta
    denominator = odds + 1.0
    odds /= denominator  # now the smaller probability
    residual += np.copysign(odds, eta)
    return RowTerms(loss, residual, None if information is Information.NONE else odds / denominator)


class Poisson(Family):
    """Counts whose variance is their mean. A variance weight makes the outcome a rate."""

    is_count: ClassVar[bool] = True
    takes_two_classes: ClassVar[bool] = True

    @property
    def is_canonical(self) -> bool:
        return self.link.name == LOG.name

    def variance(self, mu: Vector) -> Vector:
        return mu

    def variance_slope(self, mu: Vector) -> Vector:
        return np.ones_like(mu)

    def loss(self, y: Vector, mu: Vector) -> Vector:
        return poisson_loss(y, mu, y - mu)

    def terms(self, y: Vector, eta: Vector, information: Information) -> RowTerms:
        if not self.is_canonical:
            return super().terms(y, eta, information)
        mu = np.exp(eta)
        residual = y - mu
        return RowTerms(
            poisson_loss(y, mu, residual), residual, None if information is Information.NONE else mu
        )

    def information_growth(self, eta: Vector) -> Vector:
        return np.ones_like(eta) if self.is_canonical else super().information_growth(eta)

    def log_density(self, y: Vector, eta: Vector, weights: Vector, dispersion: float) -> Vector:
        # The weight multiplies the log-probability, as in R and statsmodels.
        return floats(-weights * (_stirling_remainder(y) + self.unit_deviance(y, eta) / 2))

    def cdf(self, y: Vector, mu: Vector, weights: Vector, scale: float) -> tuple[Vector, Vector, Vector]:
        counts = np.round(y * weights)
        expected = mu * weights
        below = np.where(counts > 0, special.gammaincc(counts, expected), 0.0)
        at = np.exp(-_stirling_remainder(counts) - self.loss(counts, expected))
        return below, at, special.gammainc(counts + 1, expected)


def _stirling_remainder(y: Vector) -> Vector:
    """log(y!) - y log(y) + y, which is minus the Poisson log-probability of y at the mean y."""
    large = np.maximum(y, _STIRLING_ABOVE)
    series = np.log(2 * np.pi * large) / 2 + 1 / (12 * large)
    return floats(np.where(y > _STIRLING_ABOVE, series, special.gammaln(y + 1) - special.xlogy(y, y) + y))


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """Counts with variance mu + mu**2 / theta. An infinite theta is the Poisson limit."""

    theta: float = np.inf

    is_count: ClassVar[bool] = True

    @property
    def parameters(self) -> dict[str, float]:
        return {"theta": self.theta}

    def variance(self, mu: Vector) -> Vector:
        return mu + mu * mu / self.theta

    def variance_slope(self, mu: Vector) -> Vector:
        return 1 + 2 * mu / self.theta

    def _slope_over_variance(self, mu: Vector, slope: Vector) -> Vector:
        return 1 / (1 + mu / self.theta) if self.link == LOG else slope / self.variance(mu)

    def loss(self, y: Vector, mu: Vector) -> Vector:
        residual = y - mu
        if np.isinf(self.theta):
            return poisson_loss(y, mu, residual)
        # Grouped so that neither term grows with the counts while their difference stays small.
        log_odds_ratio = np.log1p(np.fmax(residual / mu * self.theta / (y + self.theta), _ABOVE_MINUS_ONE))
        return floats(y * log_odds_ratio - self.theta * self.log_ratio(y, mu))

    def log_ratio(self, y: Vector, mu: Vector) -> Vector:
        """log((y + theta) / (mu + theta)), to full precision whether it is near 0 or far below."""
        residual = y - mu
        return floats(np.copysign(np.log1p(np.abs(residual) / (np.minimum(y, mu) + self.theta)), residual))

    def _log_mass(self, y: Vector, mu: Vector) -> Vector:
        log_choose = -np.log(y + self.theta) - special.betaln(self.theta, y + 1)
        events = np.where(y > 0, y * np.log1p(self.theta / mu), 0.0)
        return floats(log_choose - events - self.theta * np.log1p(mu / self.theta))

    def log_density(self, y: Vector, eta: Vector, weights: Vector, dispersion: float) -> Vector:
        if np.isinf(self.theta):
            return Poisson(self.name, self.link).log_density(y, eta, weights, dispersion)
        return weights * (self._log_mass(y, y) - self.unit_deviance(y, eta) / 2)

    def cdf(self, y: Vector, mu: Vector, weights: Vector, scale: float) -> tuple[Vector, Vector, Vector]:
        if np.isinf(self.theta):
            return Poisson(self.name, self.link).cdf(y, mu, weights, scale)
        counts = np.round(y)
        odds = mu / self.theta
        below = np.where(counts > 0, special.betainc(self.theta, counts, 1 / (1 + odds)), 0.0)
        above = special.betainc(counts + 1, self.theta, odds / (1 + odds))
        return below, np.exp(self._log_mass(counts, mu)), above
