"""Laplace's approximation for several grouping factors. It is exact for the linear model.

Z holds each factor's dummies times its standard deviation, and W the rows' information. The approximation is
the penalised loss at the modes of v, plus half of log|A| for A = Z'WZ + I. The factor with the most groups
has a diagonal block of A, which is eliminated first. So it may have any number of groups.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from glmstats.core.arrays import Indices, Matrix, Vector, dense, floats
from glmstats.core.errors import InputError
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded
from glmstats.design.products import cross
from glmstats.engine import passes
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.families.base import Information
from glmstats.engine.mixed.integral import LOSS_ROUNDING, MOST_MODE_STEPS, OutcomeDistribution, Posterior
from glmstats.engine.newton import Point
from glmstats.engine.problem import Problem

#: Crossed factors other than the largest make a dense matrix, so their groups are limited.
MOST_CROSSED_GROUPS = 5000
#: The products of the largest factor with the others are dense up to this many numbers, and are worked
#: through in pieces of this size.
_DENSE_NUMBERS = 2_000_000
#: The modes are found when a step would gain less than this.
_AT_MODE = 1e-14
#: A deviation that moves no group by more than this many of its errors is taken as this large. At exactly 0
#: the gradient would be 0 / 0.
_LEAST_SIZE = 1e-5
#: The step, on the scale of the linear predictor, for the derivative of a row's information.
_STEP = 1e-4


class System:
    """A, in the blocks [[D, C], [C', E]] with D diagonal. ``regression`` is inverse(D) C."""

    def __init__(self, factors: Sequence[Coded], sds: Vector, weights: Vector) -> None:
        self.first, *self.rest = factors
        self.sds = sds
        self.diagonal = 1 + sds[0] ** 2 * self.first.transposed_times(weights)
        scales = np.repeat(sds[1:], [factor.slots for factor in self.rest])
        if self.first.slots * len(scales) <= _DENSE_NUMBERS:
            products = np.hstack(
                [np.zeros((self.first.slots, 0)), *(cross(self.first, each, weights) for each in self.rest)]
            )
            between = products * (sds[0] * scales)
            self.regression: Any = between / self.diagonal[:, None]
        else:
            dummies = self._rest_dummies()
            between = (
                Coded(self.first.codes, self.first.slots, sds[0] * weights).sparse().T @ dummies
            ).tocsr()
            self.regression = sparse.diags_array(1 / self.diagonal) @ between
        self._factorise(self._among_rest(weights), between.T @ self.regression)

    def _rest_dummies(self) -> Any:
        return sparse.hstack(
            [sd * each.sparse() for sd, each in zip(self.sds[1:], self.rest, strict=True)], format="csr"
        )

    def _among_rest(self, weights: Vector) -> Any:
        """E, as its diagonal if that is all there is."""
        if len(self.rest) > 1:
            dummies = self._rest_dummies()
            return dummies.multiply(weights[:, None]).T @ dummies + sparse.eye_array(dummies.shape[1])
        return 1 + self.sds[1] ** 2 * self.rest[0].transposed_times(weights) if self.rest else np.zeros(0)

    def _factorise(self, among_rest: Any, explained: Any) -> None:
        """Invert the Schur complement E - C' inverse(D) C. Under nesting it is diagonal."""
        if among_rest.ndim == 1 and sparse.issparse(explained) and sparse.triu(explained, 1).nnz == 0:
            pivots = among_rest - explained.diagonal()
            self.inverse: Any = sparse.diags_array(1 / pivots, format="csr")
            schur_determinant = float(np.log(pivots).sum())
        elif among_rest.shape[0] > MOST_CROSSED_GROUPS:
            raise InputError(
                f"The grouping factors other than the largest have {among_rest.shape[0]:,} groups, but the "
                f"limit is {MOST_CROSSED_GROUPS:,} unless there are two and one is nested in the other. "
                "Merge groups, or leave a factor out."
            )
        else:
            factor = Cholesky.in_order(
                (np.diag(among_rest) if among_rest.ndim == 1 else dense(among_rest)) - dense(explained)
            )
            self.inverse = None if factor is None else factor.inverse()
            schur_determinant = np.nan if factor is None else factor.log_determinant
        #: NaN unless A is positive definite.
        self.log_determinant = schur_determinant + float(np.log(self.diagonal).sum())

    def solve(self, right: Matrix) -> Matrix:
        head = right[: self.first.slots]
        tail = self.inverse @ (right[self.first.slots :] - self.regression.T @ head)
        return floats(np.concatenate([(head.T / self.diagonal).T - self.regression @ tail, tail]))

    def variances(self) -> tuple[Vector, Vector]:
        """The diagonals of inverse(A) and of Z inverse(A) Z', for rows in the first factor's order."""
        codes = self.first.codes
        offsets = accumulate([0, *(factor.slots for factor in self.rest)])
        places = [factor.codes + offset for factor, offset in zip(self.rest, offsets, strict=False)]
        of_first = 1 / self.diagonal
        by_row = np.zeros(len(codes))
        size = len(of_first) if sparse.issparse(self.inverse) else _DENSE_NUMBERS // max(len(self.inverse), 1)
        for start in range(0, len(of_first), size):
            regression = self.regression[start : start + size]
            covariances = -(regression @ self.inverse)
            of_first[start : start + size] -= (regression * covariances).sum(axis=1)
            rows = slice(*np.searchsorted(codes, [start, start + size]))
            for sd, columns in zip(self.sds[1:], places, strict=True):
                by_row[rows] += 2 * self.sds[0] * sd * covariances[codes[rows] - start, columns[rows]]
        by_row += self.sds[0] ** 2 * of_first[codes]
        for sd, columns in zip(self.sds[1:], places, strict=True):
            for other_sd, others in zip(self.sds[1:], places, strict=True):
                by_row += sd * other_sd * self.inverse[columns, others]
        return np.concatenate([of_first, self.inverse.diagonal()]), by_row


class _WeightedTerms(NamedTuple):
    loss: Vector
    score: Vector
    weight: Vector


class _Mode(NamedTuple):
    eta: Vector
    terms: _WeightedTerms
    penalised_loss: float
    system: System


class Laplace:
    """``factors`` has the largest first. The coefficients at ``restricted`` are integrated out (REML)."""

    def __init__(self, problem: Problem, factors: Sequence[Coded], restricted: Indices | None = None) -> None:
        order = np.argsort(factors[0].codes, kind="stable")
        self.problem = problem.rows(order)
        self.factors = [factor.rows(order) for factor in factors]
        self.spans = [
            slice(*ends) for ends in pairwise(accumulate([0, *(factor.slots for factor in factors)]))
        ]
        self.restricted = restricted
        self.modes = np.zeros(self.spans[-1].stop)
        self.saturated_loss = problem.family.saturated_loss(problem.y, problem.weights)

    def _terms(
        self, eta: Vector, shape: OutcomeDistribution, information: Information = Information.OBSERVED
    ) -> _WeightedTerms:
        weights = (1 if self.problem.weights is None else self.problem.weights) / shape.dispersion
        loss, score, weight = shape.family.terms(self.problem.y, eta, information)
        assert weight is not None
        return _WeightedTerms(loss * weights, score * weights, weight * weights)

    def _times(self, sds: Vector, v: Vector) -> Vector:
        """Z v."""
        return floats(
            sum(
                factor.times(sd * v[span])
                for factor, sd, span in zip(self.factors, sds, self.spans, strict=True)
            )
        )

    def _transposed_times(self, sds: Vector, values: Vector) -> Vector:
        """Z' values."""
        return np.concatenate(
            [sd * factor.transposed_times(values) for factor, sd in zip(self.factors, sds, strict=True)]
        )

    def _find_mode(self, fixed: Vector, sds: Vector, shape: OutcomeDistribution) -> _Mode | None:
        """Newton's method with step-halving, from the last mode. None if the means are impossible."""
        sound = np.zeros(len(self.modes))  # the last point that was sound, with its loss
        loss = np.inf
        trial = self.modes
        for _ in range(MOST_MODE_STEPS):
            eta = fixed + self._times(sds, trial)
            terms = self._terms(eta, shape)
            trial_loss = float(terms.loss.sum() + trial @ trial / 2)
            if not (np.isfinite(trial_loss) and trial_loss <= loss + LOSS_ROUNDING * (1 + abs(loss))):
                trial = (sound + trial) / 2
                continue
            sound, loss = trial, trial_loss
            system = System(self.factors, sds, terms.weight)
            is_definite = np.isfinite(system.log_determinant)
            if not is_definite:
                system = System(self.factors, sds, self._terms(eta, shape, Information.EXPECTED).weight)
            if not np.isfinite(system.log_determinant):
                return None
            score = self._transposed_times(sds, terms.score) - sound
            step = system.solve(score)
            if step @ score <= _AT_MODE * (1 + abs(loss)) ** 0.5:
                # Under huge counts even this step changes the scores greatly, so it is taken to first order.
                self.modes = sound + step
                move = self._times(sds, step)
                return _Mode(
                    eta + move, terms._replace(score=terms.score - terms.weight * move), loss, system
                )
            trial = sound + step
        return None

    def _split(self, parameters: Vector, shape: OutcomeDistribution) -> tuple[Vector, Vector]:
        """The fixed part of the linear predictor, and the deviations, kept just off 0."""
        count = len(self.factors)
        fixed = self.problem.predictor(parameters[:-count])
        sds = parameters[-count:]
        weights = self._terms(fixed, shape, Information.EXPECTED).weight
        least = _LEAST_SIZE / np.sqrt([factor.transposed_times(weights).max() for factor in self.factors])
        return fixed, np.copysign(np.fmax(np.abs(sds), least), sds)

    def at(self, parameters: Vector, shape: OutcomeDistribution, with_hessian: bool) -> Point:
        fixed, sds = self._split(parameters, shape)
        if (mode := self._find_mode(fixed, sds, shape)) is None:
            return Point(np.inf, parameters, None)
        value = mode.penalised_loss - self.saturated_loss / shape.dispersion + mode.system.log_determinant / 2
        gradient = self._gradient(mode, sds, shape)
        if not with_hessian and self.restricted is None:
            return Point(value, gradient, None)
        hessian, responses = self._information(mode, sds)
        if self.restricted is not None:
            factor = Cholesky.of(hessian[np.ix_(self.restricted, self.restricted)])
            if factor is None:
                return Point(np.inf, gradient, None)
            value += (factor.log_determinant - len(self.restricted) * np.log(2 * np.pi)) / 2
            squares = (factor.half_solve(responses[:, self.restricted].T) ** 2).sum(axis=0)
            gradient[-len(sds) :] -= floats([squares[span].sum() for span in self.spans]) / sds
        # Near 0 the loss is quadratic in a deviation, which the information of v as a column does not show.
        places = np.arange(len(parameters) - len(sds), len(parameters))
        hessian[places, places] += np.abs(gradient[places] / sds)
        return Point(value, gradient, hessian)

    def _gradient(self, mode: _Mode, sds: Vector, shape: OutcomeDistribution) -> Vector:
        """The exact gradient. It allows for how the modes, and so W and log|A|, move with the parameters."""
        _, score, weight = mode.terms
        variances, row_variances = mode.system.variances()
        step = _STEP * (1 if shape.family.link.unitless else np.abs(mode.eta) + (mode.eta == 0))
        above, below = (self._terms(mode.eta + side * step, shape).weight for side in (1, -1))
        direct = row_variances * (above - below) / (4 * step)
        response = mode.system.solve(self._transposed_times(sds, direct))
        by_row = direct - score - weight * self._times(sds, response)
        by_sd = [
            self.modes[span] @ factor.transposed_times(by_row)
            + response[span] @ factor.transposed_times(score)
            + (1 - variances[span]).sum() / sd
            for factor, sd, span in zip(self.factors, sds, self.spans, strict=True)
        ]
        return np.append(passes.transposed_times(self.problem.design, by_row), by_sd)

    def _information(self, mode: _Mode, sds: Vector) -> tuple[Matrix, Matrix]:
        """For X with each factor's modes as one more column: X'WX - X'WZ B, and B = inverse(A) Z'WX."""
        weights = mode.terms.weight
        columns = floats(
            [factor.times(self.modes[span]) for factor, span in zip(self.factors, self.spans, strict=True)]
        )
        design = self.problem.design.beside(Design.of(columns.T))
        products = np.vstack(
            [
                sd * dense(design.group_sums(weights, factor.codes, factor.slots))
                for factor, sd in zip(self.factors, sds, strict=True)
            ]
        )
        responses = mode.system.solve(products)
        return passes.gram(design, weights) - products.T @ responses, responses

    def posteriors(self, parameters: Vector, shape: OutcomeDistribution) -> list[Posterior]:
        fixed, sds = self._split(parameters, shape)
        mode = self._find_mode(fixed, sds, shape)
        assert mode is not None
        variances = mode.system.variances()[0]
        exact_sds = parameters[-len(sds) :]
        return [
            Posterior(sd * self.modes[span], sd**2 * variances[span])
            for sd, span in zip(exact_sds, self.spans, strict=True)
        ]
