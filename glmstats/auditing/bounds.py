"""From tests to the size of the error, with bounds.

The error is the root mean square of the gaps between the stated log-odds and the true ones, each weighted by
the gap in probability over the gap in log-odds. When it is small, its square times the information W is the
excess deviance. That is misfit, the noncentrality of the tests, plus the chi-square noise of the estimates.

A distribution is held as its quantiles at ``_LEVELS``. The sum of two independent ones is then the table of
all sums of their quantiles.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing import constants
from glmstats.auditing.combining import MisfitTest, combined_p_value, strongest
from glmstats.auditing.constants import ALPHA
from glmstats.core.arrays import Matrix, Vector, floats

_LEVELS = (np.arange(constants.QUANTILE_COUNT) + 0.5) / constants.QUANTILE_COUNT


class Error(NamedTuple):
    """The factor by which the odds are typically off, with one-sided bounds of about 95%."""

    estimate: float
    low: float
    high: float


def _squares_and_weight(stated: Vector, true: Matrix, trials: Vector) -> tuple[Vector, Vector]:
    """For each row of true log-odds: the weighted sum of the squared gaps, and the sum of the weights."""
    gaps = true - stated
    p = special.expit(stated)
    moves = special.expit(true) - p
    is_near = np.abs(gaps) < constants.CONSTANT_LOGITS_RANGE
    return (moves * gaps) @ trials, np.where(is_near, p * (1 - p), moves / (gaps + is_near)) @ trials


def log_error(stated: Vector, true: Matrix, trials: Vector) -> Vector:
    squares, weight = _squares_and_weight(stated, true, trials)
    return floats(np.sqrt(squares / weight))


class ErrorDirection(NamedTuple):
    """From some rows' stated log-odds to better ones. Along it, a deviance becomes a factor on the odds."""

    stated: Vector
    better: Vector
    trials: Vector

    def factors(self, excesses: Sequence[float], information: float) -> list[float]:
        """The factor on the odds for each excess deviance, by going this way until it is reached."""
        excess = np.maximum(excesses, 0)
        squared = excess / information
        gaps = self.better - self.stated
        if np.abs(gaps).max() > constants.CONSTANT_LOGITS_RANGE:
            p = special.expit(self.stated)
            trials = self.trials * information / max(self.trials @ (p * (1 - p)), constants.TINY)
            true = self.stated + floats(constants.DRIFT_STEPS)[:, None] * gaps
            softplus = np.logaddexp(0, self.stated) - np.logaddexp(0, true)
            deviances = 2 * np.maximum((special.expit(true) * (true - self.stated) + softplus) @ trials, 0)
            squares, weights = _squares_and_weight(self.stated, true, trials)
            on_the_way = np.interp(np.sqrt(excess), np.sqrt(deviances), np.sqrt(squares / weights)) ** 2
            # What this way does not explain is taken as small errors in many other ways.
            squared = on_the_way + np.maximum(excess - deviances[-1], 0) / weights[-1]
        return [float(each) for each in np.exp(np.sqrt(squared))]


class ExcessDeviance(NamedTuple):
    """The deviance that the true probabilities would gain, with one-sided bounds."""

    estimate: float
    low: float
    high: float


class DevianceGain(NamedTuple):
    """The deviance gained by fitting all the alternatives. It is NaN if they are too many, or in clusters."""

    deviance: float
    df: int

    @property
    def is_known(self) -> bool:
        return self.deviance >= 0

    @property
    def noncentrality(self) -> float:
        return max(self.deviance - self.df, 0)

    def is_reliable(self, information: float) -> bool:
        """Whether it may be taken as evidence of misfit, and not only as a limit on it."""
        return self.is_known and self.df <= information / constants.INFORMATION_PER_DF_FOR_ESTIMATE


def _noncentrality_quantiles(statistic: float, df: float, weight: float = 1.0) -> Vector:
    """The confidence distribution of a chi-square's noncentrality λ.

    At level a it is the λ at which P(chi-square(df, λ) > statistic) = a * weight. A weight below 1 lowers it,
    as Bonferroni's allowance for a statistic that was picked from several.
    """
    if df == 0:
        return np.zeros_like(_LEVELS)
    if statistic > constants.NORMAL_ROOT_ABOVE:
        root = np.sqrt(max(statistic - df / 2, 0)) + special.ndtri(_LEVELS * weight)
        return floats(np.maximum(root**2 - df / 2, 0))
    least_root = max(np.sqrt(max(statistic - df, 0)) - constants.NONCENTRALITY_REACH_BELOW, 0)
    most_root = np.sqrt(statistic) + constants.NONCENTRALITY_REACH_ABOVE
    candidates = np.linspace(least_root, most_root, constants.NONCENTRALITY_POINTS) ** 2
    confidence = np.maximum.accumulate(1 - special.chndtr(statistic, df, candidates))
    return floats(np.interp(_LEVELS * weight, confidence, candidates, left=candidates[0]))


def _test_quantiles(test: MisfitTest, weight: float) -> Vector:
    """The same for one test, allowing for its design effect and for the others that it was the best of."""
    statistic = test.statistic / test.design_effect
    return test.design_effect * _noncentrality_quantiles(statistic, test.df, weight / test.tried)


def misfit_estimate(tests: Sequence[MisfitTest], gain: DevianceGain, information: float) -> float:
    """The noncentrality of all the alternatives, or of the strongest test if it is significant and larger."""
    estimate = gain.noncentrality if gain.is_reliable(information) else 0.0
    if tests and (top := strongest(tests)).p_value < ALPHA * top.weight:
        return max(estimate, top.noncentrality)
    return estimate


def _least_misfit(tests: Sequence[MisfitTest], gain: DevianceGain, information: float) -> Vector:
    """Quantiles of the misfit for the lower bound. The strongest test and the gain split the level."""
    if not combined_p_value(tests) < ALPHA:  # no misfit is charged without a finding to name
        return np.zeros_like(_LEVELS)
    top = strongest(tests)
    misfit = _test_quantiles(top, top.weight / 2)
    if gain.is_reliable(information):
        misfit = np.maximum(misfit, _noncentrality_quantiles(gain.deviance, gain.df, weight=0.5))
    return misfit


def _most_misfit(tests: Sequence[MisfitTest], gain: DevianceGain, least_misfit: Vector) -> Vector:
    """Quantiles of the misfit for the upper bound, with allowances for what the alternatives miss."""
    # A gain below its degrees of freedom is luck, and must not bless a small sample.
    misfit = np.maximum(_noncentrality_quantiles(max(gain.deviance, gain.df), gain.df), least_misfit)
    if tests:
        top = strongest(tests)
        misfit = np.maximum(misfit, _test_quantiles(top, top.weight))
    misfit = constants.SMOOTH_ALLOWANCE * misfit
    for test in tests:
        if test.kind == "grid" and test.p_value < constants.GRID_ALPHA:
            beyond_smooth = _noncentrality_quantiles(test.statistic, test.df) - gain.noncentrality
            misfit += constants.GRID_ALLOWANCE * np.maximum(beyond_smooth, 0)
    return floats(misfit)


def excess_deviance(
    tests: Sequence[MisfitTest],
    gain: DevianceGain,
    *,
    information: float,
    coefficients: int,
    design_effect: float,
    kept_share: float,
) -> ExcessDeviance:
    """The excess deviance of all rows, from tests on rows that hold ``kept_share`` of their information.

    Clusters raise the estimate of the noise, but not the lower bound: their noise may lie along a single
    coefficient, and so be near 0 by luck. With them there is no upper bound.
    """
    noise = kept_share * special.chdtri(coefficients, 1 - _LEVELS) if coefficients else np.zeros(1)
    least_misfit = _least_misfit(tests, gain, information)
    low = float(np.quantile(least_misfit[:, None] + noise, ALPHA / 2))
    high = np.inf
    if gain.is_known:
        high = float(np.quantile(_most_misfit(tests, gain, least_misfit)[:, None] + noise, 1 - ALPHA))
    estimate = float(
        np.clip(
            misfit_estimate(tests, gain, information) + kept_share * design_effect * coefficients, low, high
        )
    )
    return ExcessDeviance(estimate / kept_share, low / kept_share, high / kept_share)


def excess_with_gap(plain: ExcessDeviance, gap: float, coefficients: int) -> ExcessDeviance:
    """The excess deviance of outputs whose deviance is ``gap`` above that of the plain fit.

    In roots of deviance, the outputs lie √gap from the plain fit, which lies up to √chi-square(coefficients)
    from the best model of its form. The triangle inequality bounds their distance from that model, and the
    plain fit's misfit is added.
    """
    most_noise = float(special.chdtri(coefficients, ALPHA))
    low = max(gap**0.5 - most_noise**0.5, 0) ** 2 + max(plain.low - most_noise, 0)
    high = (gap**0.5 + most_noise**0.5) ** 2 + max(plain.high - coefficients, 0)
    return ExcessDeviance(float(np.clip(gap + plain.estimate - coefficients, low, high)), low, high)


def growth_to_support(*, coefficients: int, df: int, information: float, log_tolerance: float) -> float:
    """Roughly how many times the rows would support a model of the right form, tested on ``df`` so far."""
    z = float(special.ndtri(1 - ALPHA))
    allowance = constants.SMOOTH_ALLOWANCE
    future_df = float(df)
    if information < constants.INFORMATION_PER_COLUMN_FOR_HIGHER * df:  # the higher products have yet to join
        future_df = min(constants.MOST_COLUMN_GROWTH * df, constants.MOST_COLUMNS)
    high = allowance * z**2 + coefficients + z * np.sqrt(2 * (allowance**2 * future_df + coefficients))
    return float(high / (log_tolerance**2 * information))
