"""The calibration line: a regression of the outcomes on the stated means, such as on their log-odds."""

from typing import NamedTuple

import numpy as np

from glmstats.core.arrays import Vector, floats
from glmstats.design.matrix import Design
from glmstats.engine.families.base import Family
from glmstats.engine.families.registry import find_family
from glmstats.engine.glm import solve
from glmstats.engine.problem import Problem
from glmstats.models.variance.survey import SamplingUnits

_BINOMIAL = find_family("binomial")


class CalibrationLine(NamedTuple):
    """The last coefficient is the one in question: the intercept alone, or else the slope."""

    intercept: float
    slope: float
    std_error: float
    eta: Vector
    deviance: float
    #: How many times clusters or sampling weights multiply the variance of the last coefficient.
    design_effect: float = 1.0


def calibration_line(
    y: Vector,
    weights: Vector | None,
    eta: Vector,
    with_slope: bool,
    units: SamplingUnits | None = None,
    *,
    family: Family = _BINOMIAL,
    log_exposure: Vector | None = None,
) -> CalibrationLine:
    """Free the intercept, and perhaps the slope, of finite rates on the scale of the family's link.

    A slope that they leave open is NaN. The error is at a dispersion of 1.
    """
    columns = np.array([np.ones(len(y)), eta] if with_slope else [np.ones(len(y))]).T
    offset = log_exposure if with_slope else eta if log_exposure is None else eta + log_exposure
    problem = Problem(Design.of(columns), y, family, weights, offset)
    solution = solve(problem, start=floats([0, 1] if with_slope else [0]))
    if solution.inverse is None or solution.non_estimable is not None:
        slope = np.nan if solution.separated is None else np.inf * np.sign(np.cov(eta, y, bias=True)[0, 1])
        return CalibrationLine(np.nan, slope, np.nan, solution.eta, solution.deviance)
    beta = solution.basis.expand(solution.beta)
    bread = solution.basis.expand_covariance(solution.inverse)[-1]
    design_effect = 1.0
    if units is not None:
        score, information = problem.score_and_information(solution.eta)
        influence = columns @ bread
        design_effect = units.variance(influence * score, influence**2 * information) / bread[-1]
    return CalibrationLine(
        intercept=float(beta[0]),
        slope=float(beta[1]) if with_slope else 1.0,
        std_error=float(np.sqrt(design_effect * bread[-1])),
        eta=solution.eta,
        deviance=solution.deviance,
        design_effect=design_effect,
    )
