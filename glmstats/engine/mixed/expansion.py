"""Laplace's approximation at one set of parameters, and its derivatives by them.

It is the penalised loss at the modes of v, plus half of log|A|. For A = Z'WZ + I, see ``system``. A name that
begins with ``d_`` is a derivative along one parameter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from glmstats.core.arrays import Indices, Matrix, Vector, dense, floats
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded
from glmstats.engine import passes
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.families.base import Information
from glmstats.engine.mixed.integral import OutcomeDistribution
from glmstats.engine.mixed.system import System, VarianceSlopes
from glmstats.engine.problem import Problem

#: The step, on the scale of the linear predictor, for the derivatives of a row's information.
_STEP = 1e-4


class WeightedTerms(NamedTuple):
    loss: Vector
    score: Vector
    weight: Vector


class GroupedRows:
    """The rows in the order of the first factor. ``spans`` has each factor's place in a vector of effects."""

    def __init__(self, problem: Problem, factors: Sequence[Coded]) -> None:
        order = np.argsort(factors[0].codes, kind="stable")
        self.problem = problem.rows(order)
        self.factors = [factor.rows(order) for factor in factors]
        self.sizes = [factor.slots for factor in factors]
        self.spans = [slice(*ends) for ends in pairwise(accumulate([0, *self.sizes]))]

    def terms(
        self, eta: Vector, shape: OutcomeDistribution, information: Information = Information.OBSERVED
    ) -> WeightedTerms:
        weights = (1 if self.problem.weights is None else self.problem.weights) / shape.dispersion
        loss, score, weight = shape.family.terms(self.problem.y, eta, information)
        assert weight is not None
        return WeightedTerms(loss * weights, score * weights, weight * weights)

    def times(self, sds: Vector, v: Vector) -> Vector:
        """Z v."""
        return floats(
            sum(
                factor.times(sd * v[span])
                for factor, sd, span in zip(self.factors, sds, self.spans, strict=True)
            )
        )

    def transposed_times(self, sds: Vector, values: Vector) -> Vector:
        """Z' values."""
        return np.concatenate(
            [sd * factor.transposed_times(values) for factor, sd in zip(self.factors, sds, strict=True)]
        )

    def by_factor(self, by_group: Vector) -> Vector:
        return floats([by_group[span].sum() for span in self.spans])


class _Slopes(NamedTuple):
    """How half of log|A| depends on the linear predictor, through the rows' information."""

    #: The first and second derivatives of each row's information.
    of_weight: Vector
    second_of_weight: Vector
    #: The derivative by each row's linear predictor; and inverse(A) Z' times that.
    direct: Vector
    response: Vector


class _Restriction(NamedTuple):
    """What REML adds to the value; and G, where it adds GG' to the effects' covariance."""

    value: float
    root: Matrix


@dataclass(frozen=True, eq=False, kw_only=True)
class Expansion:
    """The coefficients at ``restricted`` are integrated out (REML)."""

    rows: GroupedRows
    shape: OutcomeDistribution
    restricted: Indices | None
    modes: Vector
    eta: Vector
    terms: WeightedTerms
    penalised_loss: float
    system: System

    @property
    def value(self) -> float:
        return self.penalised_loss + self.system.log_determinant / 2 + self._restriction.value

    @cached_property
    def _restriction(self) -> _Restriction:
        no_root = np.zeros((len(self.modes), 0))
        if self.restricted is None:
            return _Restriction(0.0, no_root)
        information, responses = self._information
        if (factor := Cholesky.of(information[np.ix_(self.restricted, self.restricted)])) is None:
            return _Restriction(np.inf, no_root)
        return _Restriction(
            value=(factor.log_determinant - len(self.restricted) * np.log(2 * np.pi)) / 2,
            root=factor.half_solve(responses[:, self.restricted].T).T,
        )

    @cached_property
    def _slopes(self) -> _Slopes:
        step = _STEP * (1 if self.shape.family.link.unitless else np.abs(self.eta) + (self.eta == 0))
        above, middle, below = (
            self.rows.terms(self.eta + side * step, self.shape).weight for side in (1, 0, -1)
        )
        of_weight = (above - below) / (2 * step)
        direct = self.system.variances.of_rows * of_weight / 2
        return _Slopes(
            of_weight=of_weight,
            second_of_weight=(above - 2 * middle + below) / step**2,
            direct=direct,
            response=self.system.solve(self.rows.transposed_times(self.system.sds, direct)),
        )

    @cached_property
    def gradient(self) -> Vector:
        """The exact gradient. It allows for how the modes, and so W and log|A|, move with the parameters."""
        rows = self.rows
        sds = self.system.sds
        _, score, weight = self.terms
        response = self._slopes.response
        by_row = self._slopes.direct - score - weight * rows.times(sds, response)
        root = self._restriction.root
        by_group = (
            self.modes * rows.transposed_times(sds, by_row)
            + response * rows.transposed_times(sds, score)
            + (1 - self.system.variances.of_groups)
            - np.vecdot(root, root)
        )
        return np.append(passes.transposed_times(rows.problem.design, by_row), rows.by_factor(by_group) / sds)

    @cached_property
    def _information(self) -> tuple[Matrix, Matrix]:
        """For X with each factor's modes as one more column: X'WX - X'WZ B, and B = inverse(A) Z'WX."""
        rows = self.rows
        weights = self.terms.weight
        columns = floats(
            [factor.times(self.modes[span]) for factor, span in zip(rows.factors, rows.spans, strict=True)]
        )
        design = rows.problem.design.beside(Design.of(columns.T))
        products = np.vstack(
            [
                sd * dense(design.group_sums(weights, factor.codes, factor.slots))
                for factor, sd in zip(rows.factors, self.system.sds, strict=True)
            ]
        )
        responses = self.system.solve(products)
        return passes.gram(design, weights) - products.T @ responses, responses

    def rough_hessian(self) -> Matrix:
        """The information of the penalised fit, which leaves out the curvature of log|A|."""
        hessian = self._information[0].copy()
        # Near 0 the loss is quadratic in a deviation, which the information of v as a column does not show.
        places = np.arange(self.rows.problem.design.width, len(hessian))
        hessian[places, places] += np.abs(self.gradient[places] / self.system.sds)
        return hessian

    def hessian(self, exact_from: int, root_columns: int) -> Matrix:
        """The rough Hessian, with the true rows and columns of the parameters from ``exact_from`` on."""
        hessian = self.rough_hessian()
        variance_slopes = VarianceSlopes(self.system, root_columns)
        for place in range(exact_from, len(hessian)):
            hessian[place] = hessian[:, place] = self._d_gradient(place, variance_slopes)
        return hessian

    def _d_gradient(self, place: int, variance_slopes: VarianceSlopes) -> Vector:
        """Z is held here, so that a deviation acts through its effects' prior precision, which is now 1."""
        rows = self.rows
        system = self.system
        sds = system.sds
        design = rows.problem.design
        weight = self.terms.weight
        of_weight, second_of_weight, _, response = self._slopes
        d_beta, d_sds = np.split(floats(np.arange(len(self.gradient)) == place), [design.width])

        d_precision = np.repeat(-2 * d_sds / sds, rows.sizes)
        d_fixed = passes.times(design, d_beta)
        d_modes = -system.solve(rows.transposed_times(sds, weight * d_fixed) + d_precision * self.modes)
        d_eta = d_fixed + rows.times(sds, d_modes)
        d_weight = of_weight * d_eta

        d_variances, d_row_variances = variance_slopes.along(d_weight, d_precision)
        root = self._restriction.root
        moved = d_precision[:, None] * root
        d_variances -= np.vecdot(root, 2 * system.solve(moved) + root @ (root.T @ moved))

        d_direct = (d_row_variances * of_weight + system.variances.of_rows * second_of_weight * d_eta) / 2
        d_direct -= d_weight * rows.times(sds, response)
        d_response = system.solve(rows.transposed_times(sds, d_direct) - d_precision * response)
        by_row = d_direct + weight * (d_eta - rows.times(sds, d_response))
        by_group = (
            d_variances + d_precision + 2 * (d_modes * (self.modes - response) - d_response * self.modes)
        )
        by_sd = -(rows.by_factor(by_group) + 3 * d_sds * self.gradient[design.width :]) / sds
        return np.append(passes.transposed_times(design, by_row), by_sd)
