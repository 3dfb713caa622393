"""The negative binomial's theta, by maximum likelihood in a loop around the solver."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special
lazy from scipy.optimize import brentq

from glmstats.core.arrays import Vector, total
from glmstats.core.errors import ConvergenceError
from glmstats.engine.driver import Solution
from glmstats.engine.families.base import LINEAR_BEYOND
from glmstats.engine.families.discrete import NegativeBinomial
from glmstats.engine.families.links import LOG
from glmstats.engine.problem import Problem

#: Theta has settled when its logarithm moves by less than this.
_SETTLED = 1e-8
#: Beyond this multiple of the largest count, theta changes no variance by a millionth.
_POISSON_BEYOND = 1e6
_MOST_ROUNDS = 200
#: The root of the score is bracketed by steps in log theta that start small and grow, up to a limit.
_FIRST_STEP = 0.05
_STEP_GROWTH = 4
_LONGEST_STEP = 3.0
#: Above this, four terms of the digamma function's series are right to float64's precision.
_SERIES_ABOVE = 100


def alternate(
    solve_at: Callable[[float, Solution | None], Solution],
    next_theta: Callable[[float, Solution], float],
    theta: float,
    settled: float = _SETTLED,
) -> tuple[float, Solution]:
    """Alternate between the coefficients and theta. They are orthogonal, so few rounds are needed.

    ``solve_at`` takes theta and the last solution. ``next_theta`` improves theta at a solution, and makes it
    infinite where the counts vary no more than Poisson counts do.
    """
    solution = None
    history: tuple[float, ...] = ()
    for _ in range(_MOST_ROUNDS):
        solution = solve_at(theta, solution)
        history += solution.history[:-1]
        with np.errstate(all="ignore"):
            improved = next_theta(theta, solution)
        if improved == theta or abs(np.log(improved) - np.log(theta)) < settled:
            return theta, replace(
                solution, history=(*history, solution.deviance), is_shape_on_edge=theta == np.inf
            )
        theta = improved
    raise ConvergenceError("Theta did not settle. Give theta a fixed value, or use the quasipoisson family.")


def solve_with_theta(
    problem: Problem, solve: Callable[[Problem, Vector | None], Solution], settled: float = _SETTLED
) -> tuple[Problem, Solution]:
    """The problem at its best theta, and its solution. ``solve`` takes a problem and a start."""
    family = problem.family
    assert isinstance(family, NegativeBinomial)
    counts, count_weights = _distinct_counts(problem)

    def at(theta: float) -> Problem:
        return replace(problem, family=replace(family, theta=theta))

    def solve_at(theta: float, last: Solution | None) -> Solution:
        return solve(at(theta), None if last is None else last.basis.expand(last.beta))

    def next_theta(theta: float, solution: Solution) -> float:
        return _best_theta(_score_function(problem, solution.eta, counts, count_weights), theta, counts[-1])

    # A Poisson start would chase the largest counts, and can end at a false optimum there.
    theta, solution = alternate(solve_at, next_theta, 1.0, settled)
    return at(theta), solution


def _score_function(
    problem: Problem, eta: Vector, counts: Vector, count_weights: Vector
) -> Callable[[float], float]:
    """The derivative of the log-likelihood by log theta at this eta, as a function of log theta."""
    family = problem.family
    assert isinstance(family, NegativeBinomial)
    beyond = np.maximum(eta - LINEAR_BEYOND, 0) if family.link == LOG else np.zeros_like(eta)
    mu = family.link.mean(np.where(beyond > 0, LINEAR_BEYOND, eta))
    residual = problem.y - mu
    overflow = total(beyond, problem.weights)
    cache: dict[float, float] = {}

    def score(log_theta: float) -> float:
        if log_theta not in cache:
            theta = np.exp(log_theta)
            # Both parts are of order 1 / theta**2, so neither drowns the other in rounding.
            by_count = _digamma_less_log(counts + theta) - _digamma_less_log(np.array([theta]))
            by_row = replace(family, theta=theta).log_ratio(problem.y, mu) - residual / (mu + theta)
            cache[log_theta] = theta * (
                float(count_weights @ by_count) + total(by_row, problem.weights) - overflow
            )
        return cache[log_theta]

    return score


def _distinct_counts(problem: Problem) -> tuple[Vector, Vector]:
    """The distinct outcomes in rising order, and the total weight of each."""
    counts, codes = np.unique(problem.y, return_inverse=True)
    return counts, np.bincount(codes, problem.weights).astype(np.float64)


def theta_score(problem: Problem, eta: Vector, theta: float) -> float:
    return _score_function(problem, eta, *_distinct_counts(problem))(float(np.log(theta)))


def _best_theta(score: Callable[[float], float], theta: float, largest_count: float) -> float:
    """The root of the score, searched from ``theta``; or infinity if it is still positive at the ceiling."""
    ceiling = float(np.log(_POISSON_BEYOND * max(largest_count, 1.0)))
    log_theta = min(float(np.log(theta)), ceiling)
    step: float = np.copysign(_FIRST_STEP, score(log_theta))
    while score(log_theta + step) * step > 0:
        log_theta += step
        step *= _STEP_GROWTH
        if log_theta > ceiling:
            return np.inf
        step = min(step, _LONGEST_STEP)
    return float(np.exp(brentq(score, log_theta, log_theta + step, xtol=_SETTLED / 100)))


def _digamma_less_log(x: Vector) -> Vector:
    """digamma(x) - log(x), by its series where the difference would lose digits."""
    series = -1 / (2 * x) - (1 / 12 - (1 / 120 - 1 / (252 * x**2)) / x**2) / x**2
    return np.where(x > _SERIES_ABOVE, series, special.digamma(x) - np.log(x))
