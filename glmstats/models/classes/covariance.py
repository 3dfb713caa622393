"""Sandwich covariances, and the test of proportional odds, for models of several classes."""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from glmstats.arrays import Indices, Matrix, Vector, count, floats
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.cholesky import Cholesky, strong_columns
from glmstats.engine.classes import ClassProblem, ClassSolution
from glmstats.engine.stacks import Stack
from glmstats.families.classes import Cumulative
from glmstats.models.covariance import FULL_LEVERAGE, cluster_sums, robust_covariance
from glmstats.models.sample import Sample
from glmstats.tables import Test

#: The test of proportional odds is left out when the model that it tests against has more coefficients.
_MOST_TESTED = 3000
HAT_POWERS = {"HC2": 0.5, "HC3": 1.0}


def class_meat(
    problem: ClassProblem, beta: Vector, sample: Sample, power: float, inverse: Matrix | None
) -> Matrix:
    """The sum of the squared scores. With a ``power``, each is first inflated by its row's leverage."""
    stack, coefficients = problem.stack, problem.stack.coefficients(beta)
    pairs = list(combinations_with_replacement(range(stack.predictors), 2))

    def work(block: Design, rows: slice) -> list[Any]:
        _, score, weights = problem.terms(block, rows, coefficients, power > 0)
        precision = sample.precisions[rows]
        score = score * precision
        if inverse is not None and power > 0:
            score = _inflated(
                block,
                stack,
                score,
                {pair: each * precision for pair, each in weights.items()},
                inverse,
                power,
            )
        repeats = 1.0 if sample.frequencies is None else sample.frequencies[rows]
        return stack.pieces(block, {(k, j): score[k] * score[j] * repeats for k, j in pairs})

    return stack.products(
        problem.design, pairs, passes.add_up(problem.design, work, with_gram=True, extra=4 * len(pairs))
    )


def _inflated(
    block: Design, stack: Stack, score: Matrix, weights: Any, inverse: Matrix, power: float
) -> Matrix:
    """(I - H) ** -power times each row's scores, where H is the row's block of the hat matrix."""
    information, variance = np.zeros((2, block.size, stack.predictors, stack.predictors))
    for k, j in combinations_with_replacement(range(stack.predictors), 2):
        own = inverse[np.ix_(stack.places[k], stack.places[j])] * np.outer(stack.signs, stack.signs)
        variance[:, k, j] = variance[:, j, k] = block.quadratic_forms(block.on_slots((own + own.T) / 2))
        information[:, k, j] = information[:, j, k] = weights.get((k, j), 0)
    values, axes = np.linalg.eigh(information)
    root = axes * np.sqrt(np.maximum(values, 0))[:, None, :]
    leverage, turns = np.linalg.eigh(root.mT @ variance @ root)
    leverage = np.where(leverage > FULL_LEVERAGE, 0, leverage)
    gain = np.where(leverage > 1e-12, ((1 - leverage) ** -power - 1) / leverage, power)
    along = root @ turns
    return floats(score + (along * gain[:, None, :] @ along.mT @ variance @ score.T[:, :, None])[:, :, 0].T)


def class_cluster_sums(problem: ClassProblem, beta: Vector, groups: Indices) -> Matrix:
    """The scores added up within each cluster, a row for each."""
    stack = problem.stack
    score = problem.terms(problem.design, slice(None), stack.coefficients(beta), False).score
    sums = np.zeros((int(groups.max()) + 1, stack.size))
    for places, each in zip(stack.places, problem.weighted(score, slice(None)), strict=True):
        own = cluster_sums(problem.design, each, groups)
        sums[:, places] += (own.toarray() if hasattr(own, "toarray") else own) * stack.signs
    return sums


def class_sandwich(solution: ClassSolution, sample: Sample, cov_type: str) -> Matrix:
    """As ``sandwich``, with observed information as the bread."""
    assert solution.inverse is not None
    plane = np.eye(len(solution.beta)) if solution.plane is None else solution.plane
    problem, beta, half = solution.working, plane @ solution.beta, solution.inverse @ plane.T
    size, clusters = count(sample.y, sample.frequencies), None
    with np.errstate(all="ignore"):
        if sample.groups is not None:
            sums = class_cluster_sums(problem, beta, sample.groups)
            meat, clusters = sums.T @ sums, len(sums)
        else:
            meat = class_meat(problem, beta, sample, HAT_POWERS.get(cov_type, 0), plane @ half)
    return robust_covariance(half, meat, cov_type, size, size - solution.rank, clusters)


def proportional_odds(solution: ClassSolution, groups: dict[str, Indices]) -> dict[str, Test]:
    """For each group of working columns, the score test that every threshold shares its slopes."""
    problem, family = solution.working, solution.working.family
    assert isinstance(family, Cumulative)
    free = Stack(problem.stack.predictors, problem.design.width)
    if problem.infinite is not None or free.size > _MOST_TESTED or free.predictors == 1:
        reason = "two classes have one threshold" if free.predictors == 1 else "the model is too large"
        return dict.fromkeys(
            groups, Test.unavailable(reason if problem.infinite is None else "the fit is separated")
        )
    coefficients = problem.stack.coefficients(solution.beta)

    def work(block: Design, rows: slice) -> list[Any]:
        score = problem.weighted(problem.terms(block, rows, coefficients, False).score, rows)
        weights = family.expected_weights(problem.predictors(block, rows, coefficients))
        return [
            block.transposed_times_each(score),
            *free.pieces(block, {pair: problem.weighted(each, rows) for pair, each in weights.items()}),
        ]

    pairs = list(family.expected_weights(np.zeros((free.predictors, 0))))
    with np.errstate(all="ignore"):
        score, *pieces = passes.add_up(problem.design, work, with_gram=True, extra=6 * free.predictors)
    information = free.products(problem.design, pairs, pieces)
    shared = floats([problem.stack.coefficients(axis).ravel() for axis in np.eye(problem.stack.size)])
    tests = {}
    for name, columns in groups.items():
        axes = np.vstack([shared, np.eye(free.size)[free.places[1:, columns].ravel()]])
        products = axes @ information @ axes.T
        kept = np.flatnonzero(strong_columns(products, 1e-10 * products.diagonal()))
        factor = Cholesky.damped(products[np.ix_(kept, kept)])
        slope = axes[kept] @ score.ravel()
        tests[name] = Test.chi_square(
            np.nan if factor is None else float(slope @ factor.solve(slope)), len(kept) - len(shared)
        )
    return tests
