"""The doubt about a factor's deviation, and what it means for the groups' effects.

The deviation is walked along its restricted profile likelihood, in t = asinh(sd / noise), where noise is the
error of a typical group's own mean. The prior is flat in t. That is flat in the deviation near 0, and flat
in its logarithm far from 0, where it leads to Student's limits.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
lazy from scipy.interpolate import CubicSpline

from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.engine.mixed.integral import Posterior
from glmstats.engine.mixed.working import Solved, WorkingModel

#: The walk takes about this many steps over three errors on either side. Each is this much the longer.
_STEPS_ACROSS = 7
_GROWTH = 1.1
_MOST_STEPS = 15
#: It ends where the deviance has risen by this much, which is enough for 99.9% limits.
_FAR = 12.0
#: From a deviation of 0 the deviance may rise steeply, and the first step is shortened to a rise of this.
_FIRST_RISE = 2.0
#: Halving a bracket this often leaves a ten-millionth of it.
_BISECTIONS = 24


class Doubt(NamedTuple):
    """Some deviations in rising order, and at each the posterior of every group, as (deviation, group).

    A deviation that is known closely is the only one. The variances allow for the coefficients' errors.
    """

    sds: Vector
    deviances: Vector
    noise: float
    means: Matrix
    variances: Matrix
    #: What the doubt adds to each effect's mean squared error, given the coefficients.
    excess: Vector

    @classmethod
    def none(cls, sd: float, means: Vector, variances: Vector) -> Doubt:
        return cls(
            sds=floats([sd]),
            deviances=np.zeros(1),
            noise=1.0,
            means=means[None],
            variances=variances[None],
            excess=np.zeros(len(means)),
        )

    @property
    def is_profiled(self) -> bool:
        return len(self.sds) > 1

    @property
    def weights(self) -> Vector:
        """Each deviation's posterior chance, by the trapezoid rule."""
        if not self.is_profiled:
            return np.ones(1)
        gaps = np.pad(np.diff(np.arcsinh(self.sds / self.noise)), 1)
        weights = (gaps[1:] + gaps[:-1]) * np.exp((self.deviances.min() - self.deviances) / 2)
        return floats(weights / weights.sum())

    def sd_limits(self, rise: float) -> tuple[float, float]:
        """Where the deviance is within ``rise`` of its least. A side that the walk did not close is open."""
        places = np.arcsinh(self.sds / self.noise)
        grid = np.linspace(places[0], places[-1], 5000)
        deviances = CubicSpline(places, self.deviances)(grid)
        is_within = deviances <= deviances.min() + rise
        sds = self.noise * np.sinh(grid[is_within])
        return 0.0 if is_within[0] else float(sds[0]), np.inf if is_within[-1] else float(sds[-1])

    def errors(self, estimates: Vector) -> Vector:
        """The root of each estimate's posterior mean squared error."""
        return floats(np.sqrt(self.weights @ (self.variances + (self.means - estimates) ** 2)))

    def quantiles(self, z: float) -> Vector:
        """Each effect's quantile, at the share of a standard normal that is below ``z``."""
        deviations = np.sqrt(self.variances) + np.finfo(float).tiny
        each = self.means + z * deviations
        low = each.min(axis=0)
        high = each.max(axis=0)
        weights = self.weights
        for _ in range(_BISECTIONS if self.is_profiled else 0):
            middle = (low + high) / 2
            with np.errstate(over="ignore"):
                is_above = weights @ special.ndtr((middle - self.means) / deviations) > special.ndtr(z)
            low = np.where(is_above, low, middle)
            high = np.where(is_above, middle, high)
        return floats((low + high) / 2)


#: Takes a factor's deviation and the parameters to start from. Gives the least objective, and where that is.
Profile = Callable[[float, Vector], tuple[float, Vector]]


class _Node(NamedTuple):
    deviance: float
    parameters: Vector
    means: Vector
    variances: Vector
    added_variances: Vector


class Walk:
    """Along the deviation of the factor at ``place``. ``optimum`` has coefficients, then deviations."""

    def __init__(
        self, working: WorkingModel, place: int, optimum: Vector, posterior: Posterior, solved: Solved
    ) -> None:
        """``posterior`` is the factor's at the optimum, and ``solved`` the working model's."""
        self.working = working
        self.place = place
        self.span = working.spans[place]
        self.optimum = optimum
        self.sd_places = len(working.gram) + np.arange(len(working.spans))
        self.sd = float(optimum[self.sd_places[place]])
        # The working model gives only the changes from the exact posterior.
        self.shifts = posterior.means - solved.means[self.span]
        self.ratios = posterior.variances / solved.variances[self.span] if self.sd else 1.0

    def _noise_and_step(self) -> tuple[float, float]:
        sds = self.working.off_zero(self.optimum[self.sd_places])
        variance = float(sds[self.place]) ** 2
        precisions = (1 - self.working.solve(sds).variances[self.span] / variance) / variance
        total = float(precisions.sum() / (precisions @ precisions))  # the variance of a group's own mean
        noise = max(total - variance, total / 10_000) ** 0.5
        log_error = (2 / (total * precisions.sum())) ** 0.5
        ends = np.sqrt(np.maximum(total * np.exp(floats([-3, 3]) * log_error) / noise**2 - 1, 0))
        return noise, float(np.ptp(np.arcsinh(ends))) / _STEPS_ACROSS

    def _node(self, profile: Profile, sd: float, start: Vector, is_restricted: bool) -> _Node | None:
        value, parameters = profile(sd, start)
        if not np.isfinite(value):
            return None
        solved = self.working.solve(np.abs(parameters[self.sd_places]))
        return _Node(
            deviance=2 * value + (0 if is_restricted else solved.information.log_determinant),
            parameters=parameters,
            means=solved.means[self.span] + self.shifts * (sd > 0),
            variances=solved.variances[self.span] * self.ratios,
            added_variances=solved.added_variances[self.span],
        )

    def doubt(self, profile: Profile, *, is_restricted: bool) -> Doubt | None:
        """``is_restricted`` says that the objective is already REML's. None if it cannot be followed."""
        noise, first_step = self._noise_and_step()
        if (middle := self._node(profile, self.sd, self.optimum, is_restricted)) is None:
            return None
        nodes = {self.sd: middle}
        for step in (first_step, -first_step):
            sd = self.sd
            last = middle
            for _ in range(_MOST_STEPS):
                trial = max(noise * float(np.sinh(np.arcsinh(sd / noise) + step)), 0.0)
                if (
                    trial == sd
                    or (node := self._node(profile, trial, last.parameters, is_restricted)) is None
                ):
                    break
                if last is middle and node.deviance > middle.deviance + _FIRST_RISE:
                    step /= 2
                    continue
                sd = trial
                last = nodes[sd] = node
                if node.deviance > min(each.deviance for each in nodes.values()) + _FAR:
                    break
                step *= _GROWTH
        return _gathered(nodes, middle, noise)


def _gathered(nodes: dict[float, _Node], middle: _Node, noise: float) -> Doubt:
    in_order = [nodes[sd] for sd in sorted(nodes)]
    given_coefficients = Doubt(
        sds=floats(sorted(nodes)),
        deviances=floats([node.deviance - middle.deviance for node in in_order]),
        noise=noise,
        means=floats([node.means for node in in_order]),
        variances=floats([node.variances for node in in_order]),
        excess=np.zeros(len(middle.means)),
    )
    return given_coefficients._replace(
        variances=floats([node.variances + node.added_variances for node in in_order]),
        excess=np.maximum(given_coefficients.errors(middle.means) ** 2 - middle.variances, 0),
    )
