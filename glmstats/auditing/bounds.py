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

from glmstats.auditing.alternatives import INFORMATION_FOR_HIGHER, MOST_COLUMNS
from glmstats.auditing.combining import MisfitTest, combined_p_value, strongest
from glmstats.auditing.constants import ALPHA, TINY
from glmstats.core.arrays import Matrix, Vector, floats

_LEVELS = (np.arange(120) + 0.5) / 120
#: The upper bound on the misfit is multiplied by this. It assumes that the smooth alternatives catch at least
#: four fifths of the misfit. Misfit that neither they nor a grid can see may break the bound.
_SMOOTH_ALLOWANCE = 1.25
#: What a grid with p below 0.01 finds beyond them is multiplied by this. It assumes that a grid catches half.
_GRID_ALLOWANCE = 2.0
#: How far log-odds are moved towards better ones, to turn a deviance into an error.
_STEPS = floats([0, 0.25, 0.5, 0.7, 0.85, 1, 1.15, 1.3, 1.6, 2])
#: Log-odds that are closer than this are equal but for rounding.
_ROUNDING = 1e-8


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
    is_near = np.abs(gaps) < _ROUNDING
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
        if np.abs(gaps).max() > _ROUNDING:
            p = special.expit(self.stated)
            trials = self.trials * information / max(self.trials @ (p * (1 - p)), TINY)
            true = self.stated + _STEPS[:, None] * gaps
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
    #: Whether it is near enough to chi-square to be evidence of misfit, and not only a limit on it.
    is_reliable: bool = False

    @property
    def noncentrality(self) -> float:
        return max(self.deviance - self.df, 0)


def _noncentralities(statistic: float, df: float, weight: float = 1.0) -> Vector:
    """The confidence distribution of a chi-square's noncentrality λ.

    At level a it is the λ at which P(chi-square(df, λ) > statistic) = a * weight. A weight below 1 lowers it,
    as Bonferroni's allowance for a statistic that was picked from several. With c = (df - 1) / 2, the root of
    statistic - c is very nearly normal, with mean √(λ + c) and variance 1.
    """
    if df == 0:
        return np.zeros_like(_LEVELS)
    c = (df - 1) / 2
    root = np.sqrt(max(statistic - c, 0)) + special.ndtri(_LEVELS * weight)
    return floats(np.maximum(np.maximum(root, 0) ** 2 - c, 0))


def _test_noncentralities(test: MisfitTest, weight: float) -> Vector:
    """The same for one test, allowing for its design effect and for the others that it was the best of."""
    statistic = test.statistic / test.design_effect
    return test.design_effect * _noncentralities(statistic, test.df, weight / test.tried)


def _misfit(tests: Sequence[MisfitTest], gain: DevianceGain) -> tuple[float, Vector, Vector]:
    """The misfit's estimate, and its quantiles for the lower bound and for the upper one."""
    estimate = gain.noncentrality if gain.is_reliable else 0.0
    least = np.zeros_like(_LEVELS)
    # A gain below its degrees of freedom is luck, and must not bless a small sample.
    most = _noncentralities(max(gain.deviance, gain.df), gain.df)
    if combined_p_value(tests) < ALPHA:  # no misfit is charged without a finding to name
        top = strongest(tests)
        estimate = max(estimate, top.noncentrality)
        least = _test_noncentralities(top, top.weight / 2)  # this test and the gain split the level
        if gain.is_reliable:
            least = np.maximum(least, _noncentralities(gain.deviance, gain.df, weight=0.5))
    most = _SMOOTH_ALLOWANCE * np.maximum(most, least)
    for test in tests:
        if test.kind == "grid" and test.p_value < 0.01:
            beyond_smooth = _noncentralities(test.statistic, test.df) - gain.noncentrality
            most += _GRID_ALLOWANCE * np.maximum(beyond_smooth, 0)
    return estimate, least, most


def excess_deviance(
    tests: Sequence[MisfitTest],
    gain: DevianceGain,
    *,
    coefficients: int,
    design_effect: float,
    kept_share: float,
) -> ExcessDeviance:
    """The excess deviance of all rows, from tests on rows that hold ``kept_share`` of their information.

    Clusters raise the estimate of the noise, but not the lower bound: their noise may lie along a single
    coefficient, and so be near 0 by luck. With them there is no upper bound.
    """
    misfit, least, most = _misfit(tests, gain)
    noise = special.chdtri(coefficients, 1 - _LEVELS) if coefficients else np.zeros(1)
    low = float(np.quantile(least[:, None] / kept_share + noise, ALPHA / 2))
    high = np.inf
    if not np.isnan(gain.deviance):
        high = float(np.quantile(most[:, None] / kept_share + noise, 1 - ALPHA))
    estimate = misfit / kept_share + design_effect * coefficients
    return ExcessDeviance(float(np.clip(estimate, low, high)), low, high)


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
    if information < INFORMATION_FOR_HIGHER * df:  # the higher products have yet to join
        df = min(round(2.5 * df), MOST_COLUMNS)
    z = float(special.ndtri(1 - ALPHA))
    variance = 2 * (_SMOOTH_ALLOWANCE**2 * df + coefficients)
    high = _SMOOTH_ALLOWANCE * z**2 + coefficients + z * np.sqrt(variance)
    return float(high / (log_tolerance**2 * information))
