"""Optima on the edge of the link's range, such as a fitted risk of exactly 1 under the log link."""

from dataclasses import dataclass, replace

import numpy as np

from glmstats.core.arrays import Mask, Matrix, Vector, floats, mean
from glmstats.engine.families.base import Information
from glmstats.engine.newton import NewtonResult, Stopping, minimise, restricted
from glmstats.engine.problem import Problem, half_deviance

#: Outcomes at an edge are moved inside by these shares in turn, which is a logarithmic barrier.
_BARRIER_SHARES = 0.1 / 30.0 ** np.arange(8)
#: The later barriers only sharpen the choice of rows, and rounding may defeat them. This many must succeed.
_BARRIERS_NEEDED = 4
#: A row is held at the edge if the last barrier cuts its slack to below this share. The slack of such a row
#: falls 30-fold each time, or sqrt(30)-fold if it only just touches; that of a free row does not fall.
_SLACK_RATIO = 0.4
#: Newton's method is slow near an edge, so a fit that has to succeed gets this many more Hessians.
_EXTRA_BUDGET = 30
#: A barrier's optimum is only a start for the next, so its last move may be this many times the usual.
_BARRIER_MOVE = 1e3
#: But the gain that is left must be below this share of the least weight that the barrier gives a row.
_BARRIER_GAIN = 1e-3
#: A coefficient below this share of the largest is rounding, and is set to 0.
_ROUNDING = 1e-14
#: Constraints with a smaller singular value, relative to the largest, repeat the others.
_RANK_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Face:
    """The rows held at the edge, and their linear predictors there.

    The coefficients that keep them there are ``origin + null_space @ gamma``, for any gamma.
    """

    rows: Mask
    eta: Vector
    origin: Vector
    null_space: Matrix


def finite_edges(problem: Problem) -> Vector | None:
    """For each row the finite eta that would fit it perfectly, or NaN. None if no row has one."""
    result = None
    for end, edge in problem.family.edges:
        if np.isfinite(edge) and (at_end := problem.y == end).any():
            result = np.where(at_end, edge, np.nan if result is None else result)
    return result


def follow_barrier(
    problem: Problem, edges: Vector, beta: Vector, stopping: Stopping, budget: int
) -> tuple[NewtonResult, Face | None]:
    """Approach the optimum from inside, and find the rows that it holds at the edge."""
    inward = np.where(np.isnan(edges), 0.0, mean(problem.y, problem.weights) - problem.y)
    inward = np.where(np.isnan(edges) | (inward != 0), inward, 0.5 - problem.y)
    least_weight = np.abs(problem.weighted(inward)[inward != 0]).min()
    history: list[float] = []
    solved: list[NewtonResult] = []
    for share in _BARRIER_SHARES:
        objective = half_deviance(replace(problem, y=problem.y + share * inward), Information.OBSERVED)
        barrier_stopping = replace(
            stopping, move=_BARRIER_MOVE * stopping.move, gain=_BARRIER_GAIN * share * least_weight
        )
        barrier_budget = budget + _EXTRA_BUDGET if len(solved) < _BARRIERS_NEEDED else budget
        result = minimise(objective, beta, barrier_stopping, barrier_budget)
        history += result.history[:-1]
        if not result.converged:
            break
        solved.append(result)
        beta = result.beta
    if len(solved) < _BARRIERS_NEEDED:
        return result._replace(history=[*history, result.value]), None
    result = solved[-1]._replace(history=[*history, solved[-1].value])
    previous_slack, slack = (np.abs(problem.predictor(each.beta) - edges) for each in solved[-2:])
    held = slack < _SLACK_RATIO * previous_slack
    return result, (_face(problem, held, edges[held], beta, stopping.column_sizes) if held.any() else None)


def _face(problem: Problem, held: Mask, edges: Vector, beta: Vector, column_sizes: Vector) -> Face:
    """Solve X[held] @ b + offset = edges: the solution b nearest to ``beta``, and the null space of X[held].

    Both are found on columns that are divided by their ``reach``.
    """
    rows = problem.rows(np.flatnonzero(held))
    system = np.column_stack([rows.design.dense() / column_sizes, edges - rows.predictor(beta)])
    triangle = floats(np.linalg.qr(system, mode="r"))
    left_vectors, singular_values, right_vectors = np.linalg.svd(triangle[:, :-1])
    rank = int((singular_values > _RANK_TOLERANCE * singular_values[0]).sum())
    shift = right_vectors[:rank].T @ (left_vectors[:, :rank].T @ triangle[:, -1] / singular_values[:rank])
    null_space = right_vectors[rank:].T
    is_fixed_by_edge = np.abs(null_space).max(axis=1, initial=0.0) < _RANK_TOLERANCE
    null_space[is_fixed_by_edge] = 0
    origin = beta * column_sizes + shift
    origin[np.abs(origin) < _ROUNDING * np.abs(origin).max()] = 0
    return Face(held, edges, origin / column_sizes, floats(null_space / column_sizes[:, None]))


def descend_on_face(
    problem: Problem, face: Face, information: Information, stopping: Stopping, budget: int
) -> tuple[NewtonResult, Matrix | None]:
    """The exact optimum on a face, and the limit there of the inverse expected information."""
    rest = problem.rows(np.flatnonzero(~face.rows))
    size = face.null_space.shape[1]
    on_face = replace(stopping, column_sizes=np.ones(size))  # the free directions have unit reach

    def descend(kind: Information, gamma: Vector) -> NewtonResult:
        objective = restricted(half_deviance(rest, kind), face.origin, face.null_space)
        return minimise(objective, gamma, on_face, budget + _EXTRA_BUDGET)

    result = descend(information, np.zeros(size))
    final = descend(Information.EXPECTED, result.beta) if result.converged else result
    inverse = None
    if final.converged and final.factor is not None:
        half = final.factor.half_solve(face.null_space.T)
        inverse = half.T @ half
    beta = face.origin + face.null_space @ result.beta
    return result._replace(beta=beta, converged=inverse is not None), inverse
