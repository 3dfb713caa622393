"""The likelihood with random intercepts integrated out, as an objective for the Newton loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmstats.core.arrays import Vector, floats
from glmstats.design.parts import Coded
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.families.discrete import NegativeBinomial
from glmstats.engine.mixed.integral import Integral, OutcomeDistribution
from glmstats.engine.newton import Point
from glmstats.engine.problem import Problem

#: Differences are taken over this step in the shape parameter.
_SHAPE_STEP = 1e-3
#: A step to a larger shape parameter is too long: the dispersion would overflow or underflow.
_MOST_SHAPE = 700


class SampleLikelihood(NamedTuple):
    """What the likelihood needs to know of all rows, beyond their weights."""

    nobs: float
    #: The log-likelihood of some linear predictor.
    log_likelihood: Callable[[OutcomeDistribution, Vector], float]


class Marginal:
    """The objective. A dispersion is its last parameter as a logarithm, and a theta as 1 / sqrt(theta)."""

    def __init__(
        self, integral: Integral, problem: Problem, eta: Vector, rows: SampleLikelihood, estimates_theta: bool
    ) -> None:
        self.integral = integral
        self.problem = problem
        self.eta = eta
        self.rows = rows
        self.estimates_theta = estimates_theta
        self.shapes = int(estimates_theta or problem.family.estimates_scale)
        #: Without a likelihood, this many rows count towards the dispersion.
        self.dispersion_df = rows.nobs

    def shape(self, parameters: Vector) -> OutcomeDistribution:
        family = self.problem.family
        if self.estimates_theta and isinstance(family, NegativeBinomial):
            return OutcomeDistribution(replace(family, theta=float(1 / np.float64(parameters[-1]) ** 2)))
        return OutcomeDistribution(family, float(np.exp(parameters[-1])) if self.shapes else 1.0)

    def _constant(self, shape: OutcomeDistribution) -> float:
        """Minus the log-likelihood of a perfect fit. Quasi-likelihoods take it from the normal."""
        if not shape.family.has_likelihood:
            return self.dispersion_df * float(np.log(shape.dispersion)) / 2
        deviance = replace(self.problem, family=shape.family).deviance(self.eta)
        return -self.rows.log_likelihood(shape, self.eta) - deviance / (2 * shape.dispersion)

    def _given_shape(self, parameters: Vector, with_hessian: bool) -> Point:
        shape = self.shape(parameters)
        point = self.integral.at(parameters[:-1], shape, with_hessian)
        return point._replace(value=point.value + self._constant(shape))

    def __call__(self, parameters: Vector, with_hessian: bool) -> Point:
        if not self.shapes:
            return self.integral.at(parameters, self.shape(parameters), with_hessian)
        if abs(parameters[-1]) > _MOST_SHAPE:
            return Point(np.inf, parameters, None)
        middle = self._given_shape(parameters, with_hessian)
        if not np.isfinite(middle.value):
            return Point(np.inf, parameters, None)
        step = np.append(np.zeros(len(parameters) - 1), _SHAPE_STEP)
        above, below = (self._given_shape(parameters + side * step, False) for side in (1, -1))
        gradient = np.append(middle.gradient, (above.value - below.value) / (2 * _SHAPE_STEP))
        if middle.hessian is None:
            return Point(middle.value, gradient, None)
        hessian = np.pad(middle.hessian, (0, 1))
        hessian[-1, :-1] = hessian[:-1, -1] = (above.gradient - below.gradient) / (2 * _SHAPE_STEP)
        hessian[-1, -1] = (above.value - 2 * middle.value + below.value) / _SHAPE_STEP**2
        return Point(middle.value, gradient, hessian)

    def definite(self, parameters: Vector, with_hessian: bool, *, coefficients: int) -> Point:
        """The same, with the curvature along the other parameters turned up wherever it is not positive."""
        point = self(parameters, with_hessian)
        if point.hessian is None or not np.isfinite(point.hessian).all():
            return point
        hessian = point.hessian.copy()
        head = slice(coefficients)
        tail = slice(coefficients, None)
        if (factor := Cholesky.damped(hessian[head, head])) is None:
            return point
        explained = factor.half_solve(hessian[head, tail])
        schur = hessian[tail, tail] - explained.T @ explained
        scales = np.sqrt(np.abs(hessian.diagonal()[tail])) + np.finfo(float).tiny
        values, axes = np.linalg.eigh(schur / np.outer(scales, scales))
        if values.min() <= 0:
            hessian[tail, tail] += (
                (axes * (np.abs(values) - values + 1e-6)) @ axes.T * np.outer(scales, scales)
            )
        return point._replace(hessian=hessian)

    def llf(self, value: float, shape: OutcomeDistribution) -> float:
        if not shape.family.has_likelihood:
            return np.nan
        return -value if self.shapes else -value - self._constant(shape)


def first_parameters(
    problem: Problem, eta: Vector, factors: Sequence[Coded], nobs: float, estimates_theta: bool
) -> Vector:
    """The deviations and any shape, by the method of moments on the plain fit's residuals."""
    score, weight = problem.score_and_information(eta)
    totals = [(factor.transposed_times(score), factor.transposed_times(weight)) for factor in factors]
    dispersion = problem.pearson_chi2(eta) / nobs if problem.family.estimates_scale else 1.0
    sds = []
    for scores, weights in totals:
        noise = dispersion / float(np.median(weights))
        # Each group counts alike, unless it has less information than most.
        counts = np.minimum(weights / np.median(weights), 1) ** 2
        variance = counts @ np.nan_to_num(scores**2 / weights**2 - dispersion / weights) / counts.sum()
        sds.append(np.sqrt(max(variance, noise / 10)))
    if problem.family.link.unitless:
        sds = np.minimum(sds, 1.5).tolist()  # a large effect is far from linear in the residuals
    if estimates_theta:
        return floats([*sds, 0.7])
    return floats([*sds, np.log(dispersion)] if problem.family.estimates_scale else sds)
