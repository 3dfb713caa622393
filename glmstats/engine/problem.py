"""A fitting problem in numbers, and its likelihood as an objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmstats.core.arrays import Rows, Vector, total
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.families.base import Family, Information
from glmstats.engine.newton import (
    Objective,
    Point,
)

#: A pivot this small is rounding: the matrix is singular.
_SINGULAR = 1e-14
#: With this many rows for each coefficient, leverages are too small to matter to Firth's Hessian.
_MANY_ROWS_EACH = 200


@dataclass(frozen=True, slots=True)
class Problem:
    """Rows to fit. The weights are positive: the product of variance and frequency weights."""

    design: Design
    y: Vector
    family: Family
    weights: Vector | None = None
    offset: Vector | None = None

    def rows(self, rows: Rows) -> Problem:
        """The problem on some of its rows."""
        weights = None if self.weights is None else self.weights[rows]
        offset = None if self.offset is None else self.offset[rows]
        return Problem(self.design.rows(rows), self.y[rows], self.family, weights, offset)

    def on(self, design: Design) -> Problem:
        """The same rows with other columns."""
        return Problem(design, self.y, self.family, self.weights, self.offset)

    def weighted(self, values: Vector, rows: slice = slice(None)) -> Vector:
        return values if self.weights is None else values * self.weights[rows]

    def block_predictor(self, block: Design, rows: slice, beta: Vector) -> Vector:
        eta = block.times(beta)
        if self.offset is not None:
            eta += self.offset[rows]
        return eta

    def predictor(self, beta: Vector) -> Vector:
        """The linear predictor of every row."""
        return passes.by_row(self.design, lambda block, rows: self.block_predictor(block, rows, beta))

    def deviance(self, eta: Vector) -> float:
        return total(self.family.unit_deviance(self.y, eta), self.weights)

    def pearson_chi2(self, eta: Vector) -> float:
        return total(self.family.pearson_residuals(self.y, eta) ** 2, self.weights)

    def score_and_information(self, eta: Vector) -> tuple[Vector, Vector]:
        """Each row's weighted score and expected information."""
        score, weight = self.family.score_and_information(self.y, eta)
        return self.weighted(score), self.weighted(weight)


def half_deviance(problem: Problem, information: Information) -> Objective:
    """Half the deviance. Where observed information is not positive definite, expected stands in."""
    family = problem.family
    design = problem.design
    y = problem.y
    saturated_loss = family.saturated_loss(y, problem.weights)
    may_be_indefinite = information is Information.OBSERVED and not family.is_canonical

    def evaluate(beta: Vector, wanted: Information) -> Point:
        def work(block: Design, rows: slice) -> list[Any]:
            loss, score, weight = family.terms(y[rows], problem.block_predictor(block, rows, beta), wanted)
            sums = [problem.weighted(loss, rows).sum(), block.transposed_times(problem.weighted(score, rows))]
            return sums if weight is None else sums + block.gram_pieces(problem.weighted(weight, rows))

        with_gram = wanted is not Information.NONE
        loss, score, *pieces = passes.add_up(design, work, with_gram=with_gram)
        return Point(float(loss) - saturated_loss, -score, design.gram_from(pieces) if with_gram else None)

    def objective(beta: Vector, with_hessian: bool) -> Point:
        point = evaluate(beta, information if with_hessian else Information.NONE)
        if may_be_indefinite and point.hessian is not None and np.isfinite(point.value):
            factor = Cholesky.of(point.hessian)
            if factor is None or factor.smallest_pivot < _SINGULAR:
                return evaluate(beta, Information.EXPECTED)
        return point

    return objective


def firth_likelihood(problem: Problem) -> Objective:
    """Half the deviance less half the log-determinant of the information (Firth 1993).

    The Hessian is that of the data with each row's leverage added as pseudo-observations.
    It is only approximate, so minimise this with ``learn``.
    """
    family = problem.family
    design = problem.design
    plain = half_deviance(problem, Information.EXPECTED)

    def objective(beta: Vector, with_hessian: bool) -> Point:
        value, gradient, information = plain(beta, True)
        factor = None if information is None else Cholesky.of(information)
        if factor is None or information is None or not np.isfinite(value):
            return Point(np.inf, gradient, None)
        inverse = design.on_slots(factor.inverse())
        with_leverage = leverage_matters(design)

        def work(block: Design, rows: slice) -> list[Any]:
            eta = problem.block_predictor(block, rows, beta)
            unit_information = family.score_and_information(problem.y[rows], eta)[1]
            leverage = problem.weighted(unit_information, rows) * block.quadratic_forms(inverse)
            score_adjustment = block.transposed_times(leverage * family.information_growth(eta) / 2)
            if with_leverage:
                return [score_adjustment, *block.gram_pieces(leverage * unit_information)]
            return [score_adjustment]

        score_adjustment, *pieces = passes.add_up(design, work, with_gram=with_leverage)
        if with_leverage and family.is_binomial:
            information = information + design.gram_from(pieces)
        return Point(value - factor.log_determinant / 2, gradient - score_adjustment, information)

    return objective


def leverage_matters(design: Design) -> bool:
    """Whether rows are so few that their leverages belong in Firth's Hessian."""
    return design.size < _MANY_ROWS_EACH * design.width


#: Below this many numbers a design is fastest as one plain matrix.
PLAIN_BELOW = 30_000
#: From this many rows, bundling small factors repays its cost.
_BUNDLE_FROM = 2_000


def fastest_form(design: Design) -> Design:
    """The same matrix, held in the way that is fastest at its size."""
    if design.size * design.width < PLAIN_BELOW:
        return Design.of(design.dense())
    return design.bundled() if design.size > _BUNDLE_FROM else design


def compacted(problem: Problem) -> Problem:
    return problem.on(fastest_form(problem.design))
