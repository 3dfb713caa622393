"""The calibration line: a logistic regression of the outcomes on the stated log-odds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from glmstats.arrays import Indices, Vector, floats
from glmstats.design.matrix import Design
from glmstats.engine.problem import Problem
from glmstats.engine.solve import solve
from glmstats.families.registry import find_family
from glmstats.models.covariance import cluster_sums


class Line(NamedTuple):
    """The last coefficient is the one in question: the intercept alone, or else the slope."""

    intercept: float
    slope: float
    std_error: float
    logits: Vector
    deviance: float
    #: How many times clustering multiplies the variance of the last coefficient.
    design_effect: float = 1.0


def calibration_line(
    y: Vector, weights: Vector | None, logits: Vector, with_slope: bool, groups: Indices | None = None
) -> Line:
    """Free the intercept, and perhaps the slope, of finite log-odds. A slope that they leave open is NaN."""
    columns = np.array([np.ones(len(y)), logits] if with_slope else [np.ones(len(y))]).T
    problem = Problem(Design.of(columns), y, find_family("binomial"), weights, None if with_slope else logits)
    solution = solve(problem, start=floats([0, 1][: 1 + with_slope]))
    if solution.limits is not None:
        slope = np.nan if solution.separated is None else np.inf * np.sign(np.cov(logits, y)[0, 1])
        return Line(np.nan, slope, np.nan, solution.eta, solution.deviance)
    beta, bread = solution.basis.expand(solution.beta), solution.basis.expand_covariance(solution.inverse)[-1]
    effect = 1.0
    if groups is not None:
        sums = cluster_sums(problem.design, problem.working(solution.eta)[0], groups) @ bread
        effect = float(np.var(sums, ddof=1) * len(sums) / bread[-1])
    slope = float(beta[1]) if with_slope else 1.0
    return Line(
        float(beta[0]), slope, float(np.sqrt(effect * bread[-1])), solution.eta, solution.deviance, effect
    )
