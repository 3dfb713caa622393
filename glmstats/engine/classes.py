"""The likelihood of a model of several classes, and its maximum.

The margins of all rows, taken as a logistic regression in which every outcome is an event, have the
same separating directions as the model itself. So the binary model's analysis serves here too.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from glmstats.arrays import Indices, Mask, Matrix, Rows, Vector, count, floats
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.basis import Basis, Conditioned, condition
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.newton import Point, Stopping, minimise, restricted, with_ridge
from glmstats.engine.penalties import Penalty, solve_path_to
from glmstats.engine.problem import Problem
from glmstats.engine.separation import Limits, separated_rows
from glmstats.engine.solve import BUDGETS, fastest_form
from glmstats.engine.stacks import ParallelStack, Stack
from glmstats.engine.standardised import ObjectiveLoss, Scaling, centred
from glmstats.engine.starts import regress, stratified_rows
from glmstats.errors import ConvergenceError
from glmstats.families.classes import ClassFamily, ClassTerms
from glmstats.families.registry import find_family

#: A large fit starts from that of one row in this many, if that leaves this many for each coefficient.
_SUBSAMPLE_STRIDE, _SUBSAMPLE_ROWS_EACH = 12, 40
#: A curvature with a weaker pivot than this is singular to working precision.
_SINGULAR = 1e-12


def stack_for(family: ClassFamily, width: int) -> Stack:
    return (ParallelStack if family.is_parallel else Stack)(family.classes - 1, width)


@dataclass(frozen=True)
class ClassProblem:
    """Rows to fit. Under parallel slopes the first column is the intercept, and an offset joins x'b."""

    design: Design
    y: Indices
    family: ClassFamily
    weights: Vector | None = None
    offset: Vector | None = None
    #: The margins that are infinite, under separation.
    infinite: Mask | None = None

    @cached_property
    def stack(self) -> Stack:
        return stack_for(self.family, self.design.width)

    def rows(self, rows: Rows) -> ClassProblem:
        weights, offset = (None if each is None else each[rows] for each in (self.weights, self.offset))
        infinite = None if self.infinite is None else self.infinite[:, rows]
        return ClassProblem(self.design.rows(rows), self.y[rows], self.family, weights, offset, infinite)

    def predictors(self, block: Design, rows: slice, coefficients: Matrix) -> Matrix:
        eta = block.times_each(coefficients)
        return eta if self.offset is None else eta - self.offset[rows]

    def terms(self, block: Design, rows: slice, coefficients: Matrix, with_weights: bool) -> ClassTerms:
        """The terms of a block of rows, at unit weight."""
        infinite = None if self.infinite is None else self.infinite[:, rows]
        return self.family.terms(
            self.y[rows], self.predictors(block, rows, coefficients), infinite, with_weights
        )

    def weighted(self, values: Any, rows: slice) -> Any:
        return values if self.weights is None else values * self.weights[rows]

    def objective(self, beta: Vector, with_curvature: bool) -> Point:
        """The negative log-likelihood."""
        stack, coefficients = self.stack, self.stack.coefficients(beta)

        def work(block: Design, rows: slice) -> list[Any]:
            loss, score, weights = self.terms(block, rows, coefficients, with_curvature)
            sums = [self.weighted(loss, rows).sum(), block.transposed_times_each(self.weighted(score, rows))]
            weights = {pair: self.weighted(each, rows) for pair, each in weights.items()}
            return sums + stack.pieces(block, weights) if with_curvature else sums

        held = stack.predictors * (
            3 + with_curvature * (2 if self.family.is_parallel else stack.predictors // 2)
        )
        loss, score, *pieces = passes.add_up(self.design, work, with_gram=with_curvature, extra=held)
        pairs = list(combinations_with_replacement(range(stack.predictors), 2))
        curvature = stack.products(self.design, pairs, pieces) if with_curvature else None
        return Point(float(loss), -stack.gathered(score), curvature)

    @property
    def shares(self) -> Vector:
        return floats(np.bincount(self.y, self.weights, self.family.classes)) / count(
            floats(self.y), self.weights
        )

    def null_coefficients(self) -> Vector:
        """Each class at its share of the rows, as nearly as the columns allow."""
        ones = np.ones(len(self.y))
        constant = regress(Problem(self.design, ones, find_family("gaussian")), ones, None)[0]
        beta, levels = np.zeros(self.stack.size), self.family.predictors(self.shares)
        if self.family.is_parallel:
            beta[: len(levels)] = levels + (0 if self.offset is None else self.offset.mean())
            return beta
        return floats(np.outer(levels, constant).ravel())

    def margins(self, beta: Vector) -> Matrix:
        return self.family.margins(
            self.y, self.predictors(self.design, slice(None), self.stack.coefficients(beta))
        )

    def margin_rows(self, chosen: Mask) -> Problem:
        """Some margins, in the mask's order, as a logistic regression whose outcomes are all events."""
        places, rows = np.nonzero(chosen)
        design = self.stack.functionals(self.design.rows(rows), self.family.contrasts(self.y[rows], places))
        return Problem(fastest_form(design), np.ones(len(rows)), find_family("binomial"))


@dataclass(frozen=True)
class ClassSolution:
    """An optimum. ``basis`` leads from ``beta`` to the stack on the design's own columns."""

    basis: Basis
    beta: Vector
    #: The inverse of the observed information, or None under a penalty.
    inverse: Matrix | None
    deviance: float
    history: tuple[float, ...]
    #: The problem on the columns that the solver used, and the way from ``beta`` to its stack if not direct.
    working: ClassProblem
    columns: Basis
    plane: Matrix | None = None
    limits: Limits | None = None

    @property
    def rank(self) -> int:
        return len(self.basis.kept) if self.limits is None else self.basis.width - len(self.limits.aliased)


def _large_start(problem: ClassProblem, stopping: Stopping) -> tuple[Vector, Cholesky | None]:
    """The fit of a subsample, held near the null model so that it stays finite, and its curvature."""
    wanted = max(len(problem.y) // _SUBSAMPLE_STRIDE, _SUBSAMPLE_ROWS_EACH * problem.stack.size, 3000)
    if len(problem.y) < 4 * wanted:
        return problem.null_coefficients(), None
    rows, multiples = stratified_rows([problem.y == each for each in range(problem.family.classes)], wanted)
    part = problem.rows(rows)
    part = replace(part, weights=multiples if part.weights is None else multiples * part.weights)
    centre = part.null_coefficients()
    strength = stopping.reach**2 * count(multiples, part.weights) / len(problem.y) / len(rows)
    descent = minimise(with_ridge(part.objective, centre, strength), centre, replace(stopping, move=30.0), 10)
    return descent.beta, (None if problem.design.has_factors else descent.factor)


def solve_classes(problem: ClassProblem) -> ClassSolution:
    """Maximise the likelihood, or raise ``ConvergenceError``."""
    with np.errstate(all="ignore"):
        problem = replace(problem, design=fastest_form(problem.design))
        conditioned = condition(problem.design)
        columns, conditioned = conditioned.basis, problem.stack.conditioned(conditioned)
        working, plane = replace(problem, design=conditioned.design), None
        size = len(problem.y)
        stopping = Stopping(conditioned.norms, 3e-7 * max(1, size / 1000) ** 0.5, longest=30 * size**0.5)
        beta, guess = _large_start(working, stopping)
        history: list[float] = []
        reuse = 0.5 * (size * conditioned.norms.size**2 > 1e7)
        for budget in (*BUDGETS[:2] * 3, *BUDGETS[2:]):
            objective = (
                working.objective if plane is None else restricted(working.objective, 0 * plane.sum(1), plane)
            )
            descent = minimise(
                objective,
                beta,
                replace(stopping, reach=conditioned.norms),
                budget,
                reuse_below=reuse,
                guess=guess,
            )
            history += [2 * value for value in descent.history[:-1]]
            if descent.converged and descent.factor is not None and descent.factor.weakest > _SINGULAR:
                deviance, limits = (
                    max(2 * descent.value, 0.0),
                    _limits(problem, working.infinite, conditioned),
                )
                inverse = descent.factor.inverse()
                return ClassSolution(
                    conditioned.basis,
                    descent.beta,
                    inverse,
                    deviance,
                    (*history, deviance),
                    working,
                    columns,
                    plane,
                    limits,
                )
            beta, guess = descent.beta, None
            margins = working.margins(beta if plane is None else plane @ beta)
            if (infinite := _more_infinite(problem, margins, working.infinite)) is not None:
                working, finite = replace(problem, infinite=infinite), ~infinite & ~np.isnan(margins)
                rest, columns = problem.margin_rows(finite), Basis.plain(problem.design.width)
                conditioned = condition(rest.design)
                plane = conditioned.basis.expand(np.eye(len(conditioned.basis.kept)))
                moved = margins - problem.margins(np.zeros(problem.stack.size))
                beta = (
                    regress(rest.on(conditioned.design), moved[finite], None)[0]
                    if plane.size
                    else np.zeros(0)
                )
    raise ConvergenceError(
        f"The {problem.family.name} model did not converge in {len(history)} iterations. Try fewer terms, "
        "merging rare classes, or a look at extreme values."
    )


def _more_infinite(problem: ClassProblem, margins: Matrix, known: Mask | None) -> Mask | None:
    """The margins that are infinite, if the test of the large ones finds more than are known."""
    finite = ~np.isnan(margins) if known is None else ~np.isnan(margins) & ~known
    rest = problem.margin_rows(finite)
    found = separated_rows(rest, rest.y, margins[finite])
    if not found.any():
        return None
    infinite = np.zeros_like(finite) if known is None else known.copy()
    infinite[finite] = found
    return infinite


def _limits(problem: ClassProblem, infinite: Mask | None, conditioned: Conditioned) -> Limits | None:
    if infinite is None:
        return Limits.of(conditioned, None, None) if conditioned.dependencies else None
    apart = problem.margin_rows(infinite)
    return Limits.of(conditioned, apart.design, apart.y)


def solve_penalised_classes(problem: ClassProblem, penalty: Penalty, has_intercept: bool) -> ClassSolution:
    """The softmax elastic net. As in glmnet, every class has coefficients, so none is favoured."""
    with np.errstate(all="ignore"):
        basis, classes = centred(problem.design, problem.weights, has_intercept), problem.family.classes
        working = replace(problem, design=fastest_form(basis.apply(problem.design)))
        scaling = Scaling.of_rows(working.design, problem.weights, has_intercept).tiled(classes)
        width, size = basis.width, count(floats(problem.y), problem.weights)

        def differences(beta: Vector) -> Vector:
            return beta[width:] - np.tile(beta[:width], classes - 1)

        def widened(values: Matrix) -> Matrix:
            by_class = values.reshape(classes - 1, width, *values.shape[1:])
            return np.concatenate([-by_class.sum(axis=0), values])

        def symmetric(beta: Vector, with_curvature: bool) -> Point:
            value, gradient, curvature = working.objective(differences(beta), with_curvature)
            return Point(
                value, widened(gradient), None if curvature is None else widened(widened(curvature).T)
            )

        loss = ObjectiveLoss(symmetric, size, scaling, np.zeros(classes * width))
        standardised, history = solve_path_to(loss, penalty)
        beta = differences(scaling.original(standardised))
        deviance = 2 * working.objective(beta, False).value
    final = deviance + 2 * size * penalty.of(standardised[scaling.is_penalised])
    steps = (*(2 * size * each for each in history), final)
    return ClassSolution(problem.stack.basis(basis), beta, None, deviance, steps, working, basis)
