"""The likelihood of a model of several classes, and its maximum.

The margins of all rows, taken as a logistic regression in which every outcome is an event, have the
same separating directions as the model itself. So the binary model's analysis serves here too.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from glmstats.core.arrays import Indices, Mask, Matrix, Rows, Vector, count, floats
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.basis import Basis, condition
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.driver import OfClasses, Search, Solution, Start, maximise
from glmstats.engine.families.classes import ClassFamily, ClassTerms
from glmstats.engine.families.registry import find_family
from glmstats.engine.newton import (
    LOGIT_RANGE,
    REUSE_BELOW,
    NewtonResult,
    Objective,
    Point,
    Stopping,
    minimise,
    restricted,
    with_ridge,
)
from glmstats.engine.penalised.elastic_net import Penalty, solve_path_to
from glmstats.engine.penalised.losses import ObjectiveLoss, Scaling, centred
from glmstats.engine.problem import Problem, fastest_form
from glmstats.engine.separation.estimability import NonEstimable
from glmstats.engine.separation.separated_rows import separated_rows
from glmstats.engine.stacks import ParallelStack, Stack
from glmstats.engine.starts import LEAST_REDUCTION, regress, stratified_rows

#: A large fit starts from that of a subsample, which takes one row in this many.
_SUBSAMPLE_STRIDE = 12
#: It has at least this many rows, and this many for each coefficient.
_SUBSAMPLE_ROWS = 3000
_SUBSAMPLE_ROWS_EACH = 40
#: The subsample's fit is only a start, so it stops at a move of this size, or after this many Hessians.
_SUBSAMPLE_MOVE = 30.0
_SUBSAMPLE_BUDGET = 10
#: A Hessian with a smaller pivot than this is singular to working precision.
_SINGULAR = 1e-12
#: The move that is negligible over a thousand rows. Over more, the columns' lengths allow more.
_NEGLIGIBLE = 3e-7
#: From this many operations for a Hessian, reusing an old one saves time.
_REUSE_FROM = 1e7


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
        return ClassProblem(
            design=self.design.rows(rows),
            y=self.y[rows],
            family=self.family,
            weights=None if self.weights is None else self.weights[rows],
            offset=None if self.offset is None else self.offset[rows],
            infinite=None if self.infinite is None else self.infinite[:, rows],
        )

    def predictors(self, block: Design, rows: Rows, coefficients: Matrix) -> Matrix:
        eta = block.times_each(coefficients)
        return eta if self.offset is None else eta - self.offset[rows]

    def terms(self, block: Design, rows: Rows, coefficients: Matrix, with_weights: bool) -> ClassTerms:
        """The terms of a block of rows, at unit weight."""
        infinite = None if self.infinite is None else self.infinite[:, rows]
        return self.family.terms(
            self.y[rows], self.predictors(block, rows, coefficients), infinite, with_weights
        )

    def weighted(self, values: Any, rows: slice) -> Any:
        return values if self.weights is None else values * self.weights[rows]

    def objective(self, beta: Vector, with_hessian: bool) -> Point:
        """The negative log-likelihood."""
        stack = self.stack
        coefficients = self.stack.coefficients(beta)

        def work(block: Design, rows: slice) -> list[Any]:
            loss, score, weights = self.terms(block, rows, coefficients, with_hessian)
            sums = [self.weighted(loss, rows).sum(), block.transposed_times_each(self.weighted(score, rows))]
            weights = {pair: self.weighted(each, rows) for pair, each in weights.items()}
            return sums + stack.pieces(block, weights) if with_hessian else sums

        # For each row and predictor, ``work`` holds eta, a probability, a score, and any pair weights.
        numbers = 3
        if with_hessian:
            numbers += 2 if self.family.is_parallel else stack.predictors // 2
        extra = stack.predictors * numbers
        loss, score, *pieces = passes.add_up(self.design, work, with_gram=with_hessian, extra=extra)
        pairs = list(combinations_with_replacement(range(stack.predictors), 2))
        hessian = stack.products(self.design, pairs, pieces) if with_hessian else None
        return Point(float(loss), -stack.gathered(score), hessian)

    @property
    def shares(self) -> Vector:
        totals = floats(np.bincount(self.y, self.weights, self.family.classes))
        return totals / count(floats(self.y), self.weights)

    def null_coefficients(self) -> Vector:
        """Each class at its share of the rows, as nearly as the columns allow."""
        ones = np.ones(len(self.y))
        constant = regress(Problem(self.design, ones, find_family("gaussian")), ones, None)[0]
        beta = np.zeros(self.stack.size)
        levels = self.family.predictors(self.shares)
        if self.family.is_parallel:
            beta[: len(levels)] = levels + (0 if self.offset is None else self.offset.mean())
            return beta
        return floats(np.outer(levels, constant).ravel())

    def margins(self, beta: Vector) -> Matrix:
        return self.family.margins(
            self.y, self.predictors(self.design, slice(None), self.stack.coefficients(beta))
        )

    @property
    def finite_margins(self) -> Mask:
        """The margins that the rows have, less those known to be infinite."""
        used = ~np.isnan(self.family.margins(self.y, np.zeros((self.stack.predictors, len(self.y)))))
        return used if self.infinite is None else used & ~self.infinite

    def margin_rows(self, chosen: Mask) -> Problem:
        """Some margins, in the mask's order, as a logistic regression whose outcomes are all events."""
        places, rows = np.nonzero(chosen)
        design = self.stack.functionals(self.design.rows(rows), self.family.contrasts(self.y[rows], places))
        return Problem(fastest_form(design), np.ones(len(rows)), find_family("binomial"))


def _large_start(problem: ClassProblem, stopping: Stopping) -> tuple[Vector, Cholesky | None]:
    """The fit of a subsample, held near the null model so that it stays finite, and its Hessian."""
    wanted = max(
        len(problem.y) // _SUBSAMPLE_STRIDE, _SUBSAMPLE_ROWS_EACH * problem.stack.size, _SUBSAMPLE_ROWS
    )
    if len(problem.y) < LEAST_REDUCTION * wanted:
        return problem.null_coefficients(), None
    rows, multiples = stratified_rows([problem.y == each for each in range(problem.family.classes)], wanted)
    subsample = problem.rows(rows)
    subsample = replace(
        subsample, weights=multiples if subsample.weights is None else multiples * subsample.weights
    )
    centre = subsample.null_coefficients()
    strength = stopping.column_sizes**2 * count(multiples, subsample.weights) / len(problem.y) / len(rows)
    objective = with_ridge(subsample.objective, centre, strength)
    result = minimise(objective, centre, replace(stopping, move=_SUBSAMPLE_MOVE), _SUBSAMPLE_BUDGET)
    return result.beta, (None if problem.design.has_factors else result.factor)


def solve_classes(problem: ClassProblem) -> Solution:
    """Maximise the likelihood, or raise ``ConvergenceError``."""
    return maximise(_ClassSearch(problem))


def on_plane(objective: Objective, plane: Matrix | None) -> Objective:
    """The objective as a function of a solution's ``beta``."""
    return objective if plane is None else restricted(objective, np.zeros(len(plane)), plane)


class _ClassSearch(Search):
    """``working`` is the problem on its working columns. Under separation it is searched on a ``plane``."""

    def __init__(self, problem: ClassProblem) -> None:
        self.problem = replace(problem, design=fastest_form(problem.design))
        self.plane: Matrix | None = None
        #: The linear predictors' share of each finite margin, when the last were set aside.
        self.margins: Vector = np.zeros(0)

    def start(self) -> Start:
        problem = self.problem
        if problem.infinite is None:
            conditioned = condition(problem.design)
            self.columns = conditioned.basis
            self.conditioned = problem.stack.conditioned(conditioned)
            self.working = replace(problem, design=conditioned.design)
            return Start(*_large_start(self.working, self._stopping()))
        rest = problem.margin_rows(problem.finite_margins)
        self.columns = Basis.plain(problem.design.width)
        self.conditioned = condition(rest.design)
        self.working = problem
        self.plane = self.conditioned.basis.expand(np.eye(len(self.conditioned.basis.kept)))
        if self.plane.size == 0:
            return Start(np.zeros(0))
        return Start(regress(rest.on(self.conditioned.design), self.margins, None)[0])

    def _stopping(self) -> Stopping:
        size = len(self.problem.y)
        move = _NEGLIGIBLE * max(1, size / 1000) ** 0.5
        return Stopping(self.conditioned.norms, move, longest=LOGIT_RANGE * size**0.5)

    def attempt(self, start: Start, budget: int) -> NewtonResult:
        is_expensive = len(self.problem.y) * self.problem.stack.size**2 > _REUSE_FROM
        result = minimise(
            on_plane(self.working.objective, self.plane),
            start.beta,
            self._stopping(),
            budget,
            reuse_below=REUSE_BELOW if is_expensive else 0.0,
            guess=start.factor,
        )
        is_sound = result.factor is not None and result.factor.smallest_pivot > _SINGULAR
        return result._replace(converged=result.converged and is_sound)

    def set_aside_separated(self, result: NewtonResult) -> bool:
        problem = self.problem
        finite = self.problem.finite_margins
        margins = self.working.margins(result.beta if self.plane is None else self.plane @ result.beta)
        rest = problem.margin_rows(finite)
        is_infinite = separated_rows(rest, rest.y, margins[finite])
        if not is_infinite.any():
            return False
        infinite = np.zeros_like(finite) if problem.infinite is None else problem.infinite.copy()
        infinite[finite] = is_infinite
        self.problem = replace(problem, infinite=infinite)
        self.margins = (margins - problem.margins(np.zeros(problem.stack.size)))[finite][~is_infinite]
        return True

    def solution(self, result: NewtonResult, history: tuple[float, ...]) -> Solution:
        assert result.factor is not None
        infinite = self.problem.infinite
        non_estimable: NonEstimable | None
        if infinite is not None:
            separated = self.problem.margin_rows(infinite)
            non_estimable = NonEstimable.of(self.conditioned, separated.design, separated.y)
        else:
            non_estimable = NonEstimable.of_aliasing(self.conditioned)
        deviance = max(2 * result.value, 0.0)
        return Solution(
            basis=self.conditioned.basis,
            beta=result.beta,
            inverse=result.factor.inverse(),
            deviance=deviance,
            history=(*history, deviance),
            non_estimable=non_estimable,
            separated=None if infinite is None else infinite.max(axis=0),
            classes=OfClasses(columns=self.columns, plane=self.plane, infinite_margins=infinite),
        )

    def failure(self, iterations: int) -> str:
        return (
            f"The {self.problem.family.name} model did not converge in {iterations} iterations. Try fewer "
            "terms, merging rare classes, or a look at extreme values."
        )


def solve_penalised_classes(problem: ClassProblem, penalty: Penalty, has_intercept: bool) -> Solution:
    """The softmax elastic net. As in glmnet, every class has coefficients, so none is favoured."""
    with np.errstate(all="ignore"):
        basis = centred(problem.design, problem.weights, has_intercept)
        classes = problem.family.classes
        working = replace(problem, design=fastest_form(basis.apply(problem.design)))
        scaling = Scaling.of_rows(working.design, problem.weights, has_intercept).tiled(classes)
        width = basis.width
        size = count(floats(problem.y), problem.weights)

        def against_reference(beta: Vector) -> Vector:
            return beta[width:] - np.tile(beta[:width], classes - 1)

        def to_all_classes(values: Matrix) -> Matrix:
            """Derivatives by ``against_reference(beta)``, on the first axis, as derivatives by beta."""
            by_class = values.reshape(classes - 1, width, *values.shape[1:])
            return np.concatenate([-by_class.sum(axis=0), values])

        def symmetric(beta: Vector, with_hessian: bool) -> Point:
            value, gradient, hessian = working.objective(against_reference(beta), with_hessian)
            if hessian is not None:
                hessian = to_all_classes(to_all_classes(hessian).T)
            return Point(value, to_all_classes(gradient), hessian)

        loss = ObjectiveLoss(symmetric, size, scaling, np.zeros(classes * width))
        standardised, history = solve_path_to(loss, penalty)
        beta = against_reference(scaling.original(standardised))
        deviance = 2 * working.objective(beta, False).value
    final = deviance + 2 * size * penalty.of(standardised[scaling.is_penalised])
    deviances = (*(2 * size * each for each in history), final)
    return Solution(
        basis=problem.stack.basis(basis),
        beta=beta,
        deviance=deviance,
        history=deviances,
        classes=OfClasses(columns=basis),
    )
