"""Quadratic penalties whose strengths maximise the marginal likelihood.

Each block of coefficients has a normal prior, so its penalty is a strength times a weighted sum of squares.
The strengths and the coefficients are improved in turn. At the present quadratic model of the objective,
the marginal likelihood has a closed form, and the Newton loop maximises it (Wood, Goude and Shaw 2015).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.core.errors import ConvergenceError
from glmstats.engine.cholesky import Cholesky, plus_diagonal
from glmstats.engine.newton import Objective, Point, Stopping, minimise, with_ridge

#: The rounds end when a step would move the coefficients by less than the root of this, in standard errors.
SETTLED = 1e-6
#: The strengths are settled when a step would gain less log-likelihood than half of this.
_STRENGTHS_SETTLED = 2e-3
#: The longest step in the logarithms of the strengths, along any one direction.
_LONGEST_STEP = 3.0
_STEPS_IN_A_ROUND = 12
#: A round leaves at least this share of a strength. A row that is fitted very badly has a score and almost no
#: information, so the quadratic model promises a vast gain from bending to it, which the next round corrects.
_MOST_WEAKENING = 0.05
#: The two kinds of step can circle each other. After this many rounds the strengths stay as they are.
_FREE_ROUNDS = 30
_MOST_ROUNDS = 300
#: An old Hessian serves while each round gains less than this share of what the one before did.
_FAST_ENOUGH = 0.2
#: A block's first strength, as a share of its coefficients' mean information.
_FIRST_STRENGTH = 0.05


@dataclass(frozen=True, eq=False)
class Blocks:
    """For each coefficient, its block or -1 if it has no penalty; and its weight in that block's penalty."""

    block_of: Indices
    weights: Vector

    @cached_property
    def membership(self) -> Matrix:
        """Ones and zeros, with a row for each block and a column for each coefficient."""
        return floats(self.block_of == np.arange(self.block_of.max(initial=-1) + 1)[:, None])

    @property
    def count(self) -> int:
        return len(self.membership)

    def ridge(self, strengths: Vector) -> Vector:
        """The penalty on each coefficient."""
        return floats(np.append(strengths, 0.0)[self.block_of] * self.weights)

    def taken(self, places: Indices) -> Blocks:
        return Blocks(self.block_of[places], self.weights[places])

    def followed_by(self, unpenalised: int) -> Blocks:
        return Blocks(
            np.append(self.block_of, np.full(unpenalised, -1)), np.append(self.weights, np.ones(unpenalised))
        )


class Hyperprior(NamedTuple):
    """For each block's log-strength at a dispersion of 1, a prior whose density is cosh(gap / 2) ** -weight.

    With a weight of 1 the block's standard deviation is half-Cauchy. It steadies a strength that few rows
    bear on, and its heavy tails give way to one that many do.
    """

    centres: Vector
    weight: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Shrunk:
    """A penalised optimum. Its coefficients' posterior covariance is ``inverse`` times the dispersion."""

    beta: Vector
    strengths: Vector
    ridge: Vector
    inverse: Matrix
    dispersion: float
    #: Twice the penalised objective, before each step.
    history: tuple[float, ...] = ()

    @property
    def edf(self) -> Vector:
        """Each coefficient's effective degrees of freedom: the diagonal of F = inverse @ Hessian."""
        return floats(1 - self.ridge * self.inverse.diagonal())

    @property
    def test_df(self) -> Vector:
        """The diagonal of 2F - FF, which is the better count for tests (Wood 2013)."""
        return floats(1 - self.ridge * (self.inverse**2 @ self.ridge))

    def given_zero(self, places: Indices) -> Shrunk:
        """The posterior, on the same quadratic model, if some coefficients are known to be 0."""
        regression = np.linalg.solve(self.inverse[np.ix_(places, places)], self.inverse[places]).T
        return replace(
            self,
            beta=self.beta - regression @ self.beta[places],
            inverse=self.inverse - regression @ self.inverse[places],
        )

    @property
    def smoothing_bias(self) -> Matrix:
        """The part of the posterior covariance that is not the variance of the estimates."""
        return floats(self.dispersion * (self.inverse * self.ridge) @ self.inverse)


def shrink(
    objective: Objective,
    beta: Vector,
    blocks: Blocks,
    stopping: Stopping,
    dispersion_at: Callable[[Vector, float], float],
    *,
    strengths: Vector | None = None,
    prior: Hyperprior | None = None,
    settled: float = SETTLED,
    guess: Matrix | None = None,
) -> Shrunk:
    """Minimise a penalised objective from ``beta``, and choose the strengths.

    ``dispersion_at`` takes the coefficients and their effective number. ``strengths`` is a place to start.
    Where Hessians are costly, give a ``guess`` at the first. Each is then kept for as long as the rounds
    converge fast, but the last point always has its own.
    """
    objective = _Remembering(objective, beta, guess)
    point = objective.point
    dispersion = dispersion_at(beta, float((blocks.block_of < 0).sum()))
    if strengths is None:
        strengths = _first_strengths(point, blocks) if prior is None else dispersion * np.exp(prior.centres)
    history = []
    last_gain = np.inf
    for round_number in range(_MOST_ROUNDS):
        if point.hessian is None or not np.isfinite(point.value):
            break
        if round_number < _FREE_ROUNDS:
            strengths = _best_strengths(_WorkingModel(point, beta, blocks, dispersion, prior), strengths)
        ridge = blocks.ridge(strengths)
        penalised = with_ridge(objective, np.zeros(len(beta)), ridge)
        rule = replace(stopping, move=np.inf, gain=settled * dispersion)
        objective.keeps_hessian = guess is not None
        step = minimise(penalised, beta, rule, budget=2)
        history.append(2 * step.history[0])
        if step.factor is None:
            break
        has_settled = step.converged and len(step.history) == 1
        if step.converged and not has_settled and step.step is not None:
            beta = step.beta - step.step  # the point that was last evaluated
        else:
            beta = step.beta
        inverse = step.factor.inverse()
        dispersion = dispersion_at(beta, float(len(beta) - ridge @ inverse.diagonal()))
        if has_settled and objective.has_own_hessian:
            return Shrunk(
                beta=beta,
                strengths=strengths,
                ridge=ridge,
                inverse=inverse,
                dispersion=dispersion,
                history=(*history, 2 * step.value),
            )
        gain = step.history[0] - step.value
        if step.converged or gain > _FAST_ENOUGH * last_gain:
            objective.keeps_hessian = False
        last_gain = gain if objective.keeps_hessian else np.inf
        point = objective(beta, True)
    raise ConvergenceError(
        "The model with shrunk terms did not converge. Try the family's default link or the log link, or "
        "fewer terms."
    )


class _Remembering:
    """The objective, which is not worked out twice at the point where one round ends and the next begins.

    While it ``keeps_hessian``, a new point gets the last Hessian in place of its own.
    """

    def __init__(self, objective: Objective, beta: Vector, guess: Matrix | None) -> None:
        self.objective = objective
        self.keeps_hessian = False
        self.beta = beta
        self.point = (
            objective(beta, True) if guess is None else objective(beta, False)._replace(hessian=guess)
        )
        self.has_own_hessian = guess is None

    def __call__(self, beta: Vector, with_hessian: bool) -> Point:
        if np.allclose(beta, self.beta, rtol=1e-14, atol=0) and (self.has_own_hessian or self.keeps_hessian):
            return self.point
        point = self.objective(beta, with_hessian and not self.keeps_hessian)
        if not with_hessian:
            return point
        self.beta = beta
        self.point = point._replace(hessian=self.point.hessian) if self.keeps_hessian else point
        self.has_own_hessian = not self.keeps_hessian
        return self.point


def _first_strengths(point: Point, blocks: Blocks) -> Vector:
    assert point.hessian is not None
    information = blocks.membership @ (np.abs(point.hessian.diagonal()) / blocks.weights)
    return floats(
        np.where(information > 0, _FIRST_STRENGTH * information / blocks.membership.sum(axis=1), 1.0)
    )


class _WorkingModel(NamedTuple):
    """The objective as a quadratic around ``beta``, whose value, gradient and Hessian are in ``point``."""

    point: Point
    beta: Vector
    blocks: Blocks
    dispersion: float
    prior: Hyperprior | None

    def marginal(self, log_strengths: Vector) -> Point:
        """Minus the log marginal likelihood, as a function of the logarithms of the strengths.

        With penalty S and V = inverse(H + S), it is the penalised minimum over the dispersion, plus half of
        log|H + S| - log|S|. The Hessian is made positive definite, and such that no step is too long.
        """
        _, gradient, hessian = self.point
        assert hessian is not None
        members = self.blocks.membership
        ridge = self.blocks.ridge(np.exp(log_strengths))
        if (factor := Cholesky.of(plus_diagonal(hessian, ridge))) is None:
            return Point(np.inf, log_strengths, None)
        slope = gradient + ridge * self.beta
        step = -factor.solve(slope)
        best = self.beta + step
        inverse = factor.inverse()
        sizes = members.sum(axis=1)
        least = (ridge @ self.beta**2 + slope @ step) / self.dispersion
        value = (least + factor.log_determinant - sizes @ log_strengths) / 2
        penalties = members * ridge
        expected_squares = penalties @ (best**2 / self.dispersion + inverse.diagonal()) / 2
        penalty_gradients = penalties * best
        by_strength = expected_squares - sizes / 2
        between_strengths = (
            -(penalty_gradients @ inverse @ penalty_gradients.T) / self.dispersion
            - penalties @ inverse**2 @ penalties.T / 2
        )
        if self.prior is not None:
            gaps = log_strengths - np.log(self.dispersion) - self.prior.centres
            value += self.prior.weight * np.logaddexp(gaps / 2, -gaps / 2).sum()
            by_strength = by_strength + self.prior.weight * np.tanh(gaps / 2) / 2
            expected_squares = expected_squares + self.prior.weight * (1 - np.tanh(gaps / 2) ** 2) / 4
        eigenvalues, axes = np.linalg.eigh(plus_diagonal(between_strengths, expected_squares))
        # Where a block has vanished the likelihood is flat, and the least curvature keeps its strength still.
        floors = np.maximum(np.abs(by_strength @ axes) / _LONGEST_STEP, _STRENGTHS_SETTLED / 10)
        return Point(float(value), by_strength, (axes * np.maximum(np.abs(eigenvalues), floors)) @ axes.T)


def _best_strengths(model: _WorkingModel, strengths: Vector) -> Vector:
    if len(strengths) == 0:
        return strengths
    stopping = Stopping(np.ones(len(strengths)), move=np.inf, gain=_STRENGTHS_SETTLED)
    result = minimise(lambda logs, _: model.marginal(logs), np.log(strengths), stopping, _STEPS_IN_A_ROUND)
    # Strengths that were settled already are left exactly as they were, so that the rounds can end.
    if len(result.history) == 1 and result.converged:
        return strengths
    return floats(np.maximum(np.exp(result.beta), _MOST_WEAKENING * strengths))
