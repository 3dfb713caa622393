"""The one Newton loop. It sees only an objective: a value, a gradient and a Hessian."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple

import numpy as np

from glmstats.core.arrays import Matrix, Vector
from glmstats.engine.cholesky import Cholesky, plus_diagonal

#: A step must gain this share of what its slope promises. It is high enough to damp the
#: oscillation of Fisher scoring, and well below the half that a true Newton step gains.
_SUFFICIENT_GAIN = 0.1
#: A change below this share of the value may be rounding, so slopes judge the step instead.
_VALUE_NOISE = 1e-9
#: Over a move this small the objective is quadratic, and slopes judge it exactly.
_QUADRATIC_WITHIN = 3e-3
#: A fresh Hessian is expensive, so it is asked for only when the next step should pass by this margin.
_MARGIN = 0.3
_MOST_HALVINGS = 60
#: The steps that a quasi-Newton direction remembers.
_MEMORY = 12
#: The usual ``reuse_below``: an old Hessian serves while each step is under half of the one before.
REUSE_BELOW = 0.5
#: A linear predictor this far from 0 is past the whole useful range of a logit.
LOGIT_RANGE = 30


class Point(NamedTuple):
    """An objective at some coefficients. The value is not finite where they are impossible."""

    value: float
    gradient: Vector
    hessian: Matrix | None


#: Takes the coefficients, and whether the Hessian is wanted.
type Objective = Callable[[Vector, bool], Point]


@dataclass(frozen=True, slots=True)
class Stopping:
    """When a step is negligible, in terms that are free of the data's scale."""

    #: For each coefficient, a bound on how far a change of 1 moves any row's linear predictor.
    column_sizes: Vector
    #: The move that is negligible. Standard errors are right to about half of it.
    move: float = 3e-7
    #: Where set, the step must also promise less than this gain. Near an edge small steps can matter.
    gain: float = np.inf
    #: A step is first cut to move no further than this, plus the coefficients' own size.
    longest: float = np.inf

    def moved(self, step: Vector) -> float:
        return float(np.abs(step * self.column_sizes).max(initial=0.0))


class NewtonResult(NamedTuple):
    """Where the loop ended. Unless it converged, ``beta`` is only a place to resume from."""

    beta: Vector
    value: float
    #: The factor of the Hessian at ``beta``, if it was computed there and is positive definite.
    factor: Cholesky | None
    converged: bool
    #: The value before each step.
    history: list[float]
    #: The Newton step from the last point evaluated. If the loop converged, ``beta`` includes it.
    step: Vector | None = None


def minimise(
    objective: Objective,
    beta: Vector,
    stopping: Stopping,
    budget: int,
    *,
    reuse_below: float = 0.0,
    guess: Cholesky | None = None,
    guess_once: bool = False,
    learn: bool = False,
) -> NewtonResult:
    """Newton's method with step-halving.

    Parameters
    ----------
    budget
        How many times the Hessian may be computed.
    reuse_below
        Keep an old Hessian, corrected by the steps since, while each step is below this share
        of the one before. The last point always has its own Hessian.
    guess, guess_once
        An approximate Hessian to begin with, and whether it is good for only one step.
    learn
        The objective's Hessian is only approximate, so past steps always correct it.
    """
    point = objective(beta, guess is None)
    history = [point.value]
    factor = guess
    last_move = np.inf
    memory: list[tuple[Vector, Vector]] = []
    while isfinite(point.value):
        exact_factor = None
        if point.hessian is not None:
            exact_factor = Cholesky.of(point.hessian)
            budget = budget - 1
            factor = exact_factor or Cholesky.damped(point.hessian)
            if not learn:
                memory.clear()
        if factor is None:
            break
        step = _direction(factor, memory, point.gradient)
        move = stopping.moved(step)
        gain = -float(step @ point.gradient)
        if exact_factor and move <= stopping.move and gain <= stopping.gain:
            value = point.value - gain / 2
            return NewtonResult(beta + step, value, exact_factor, converged=True, history=history, step=step)
        if budget <= 0 or not isfinite(move):
            return NewtonResult(beta, point.value, exact_factor, converged=False, history=history, step=step)
        rate = move / last_move if last_move else 1.0
        wants_hessian = rate >= reuse_below or move * (rate or reuse_below) <= stopping.move * _MARGIN
        wants_hessian = wants_hessian or (guess_once and factor is guess)
        accepted = _line_search(
            objective, beta, point, step, stopping=stopping, move=move, with_hessian=wants_hessian
        )
        if accepted is None and point.hessian is not None and not memory:
            return NewtonResult(beta, point.value, exact_factor, converged=False, history=history, step=step)
        if accepted is None:  # the old Hessian misled: compute it at this point, and try again
            point = objective(beta, True)
            last_move = np.inf
            memory = []
            continue
        step, next_point = accepted
        if learn or next_point.hessian is None:
            change = next_point.gradient - point.gradient
            memory = [*memory[1 - _MEMORY :], (step, change)] if step @ change > 0 else []
        beta = beta + step
        point = next_point
        last_move = move
        history.append(point.value)
    return NewtonResult(beta, point.value, factor=None, converged=False, history=history)


def _direction(factor: Cholesky, memory: list[tuple[Vector, Vector]], gradient: Vector) -> Vector:
    """-inverse(H) @ gradient, by the two-loop recursion of L-BFGS.

    H is the factor's matrix, updated by each pair of a step and its change of gradient in ``memory``.
    """
    right_side = -gradient
    multipliers = []
    for step, change in reversed(memory):
        multipliers.append(step @ right_side / (step @ change))
        right_side = right_side - multipliers[-1] * change
    direction = factor.solve(right_side)
    for step, change in memory:
        direction = direction + (multipliers.pop() - change @ direction / (step @ change)) * step
    return direction


def _line_search(
    objective: Objective,
    beta: Vector,
    point: Point,
    step: Vector,
    *,
    stopping: Stopping,
    move: float,
    with_hessian: bool,
) -> tuple[Vector, Point] | None:
    """Halve the step until it meets the Armijo condition. Gives that step and its point, or None."""
    if move > stopping.longest:
        cut = min(1.0, (stopping.longest + stopping.moved(beta)) / move)
        step = step * cut
        move = move * cut
    for halvings in range(_MOST_HALVINGS):
        trial = objective(beta + step, with_hessian and halvings == 0)
        slope = float(step @ point.gradient)
        change = trial.value - point.value
        if isfinite(change):
            if move <= _QUADRATIC_WITHIN or abs(change) <= _VALUE_NOISE * abs(point.value):
                change = (slope + float(step @ trial.gradient)) / 2
            if change <= _SUFFICIENT_GAIN * slope:
                return step, (objective(beta + step, True) if halvings else trial)
        step = step / 2
        move = move / 2
    return None


def restricted(objective: Objective, origin: Vector, free: Matrix) -> Objective:
    """The objective on the plane ``origin + free @ gamma``, as a function of gamma."""

    def on_plane(gamma: Vector, with_hessian: bool) -> Point:
        value, gradient, hessian = objective(origin + free @ gamma, with_hessian)
        return Point(value, gradient @ free, None if hessian is None else free.T @ hessian @ free)

    return on_plane


def with_ridge(objective: Objective, centre: Vector, strength: Vector) -> Objective:
    """The objective plus strength @ (beta - centre)**2 / 2."""

    def penalised(beta: Vector, with_hessian: bool) -> Point:
        value, gradient, hessian = objective(beta, with_hessian)
        ridge_gradient = strength * (beta - centre)
        if hessian is not None:
            hessian = plus_diagonal(hessian, strength)
        return Point(value + float((beta - centre) @ ridge_gradient) / 2, gradient + ridge_gradient, hessian)

    return penalised
