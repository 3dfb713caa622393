"""Laplace's approximation for several grouping factors. It is exact for the linear model.

This module finds the modes of the effects, around which ``expansion`` gives the value and its derivatives.
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, cg

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.core.errors import ConvergenceError
from glmstats.design.parts import Coded
from glmstats.engine.families.base import Information
from glmstats.engine.mixed.expansion import Expansion, GroupedRows
from glmstats.engine.mixed.integral import LOSS_ROUNDING, MOST_MODE_STEPS, OutcomeDistribution, Posterior
from glmstats.engine.mixed.system import System, operations_to_factorise
from glmstats.engine.newton import Point
from glmstats.engine.problem import Problem

#: The modes are found when a step would gain less than this.
_AT_MODE = 1e-14
#: A factorisation is costly from this many operations for each row. It then outlasts conjugate gradients.
_COSTLY_FROM = 3000
#: Conjugate gradients cut the residual to this share, or give up after so many iterations.
_RESIDUAL_SHARE = 1e-4
_MOST_ITERATIONS = 100
#: A deviation that moves no group by more than this many of its errors is taken as this large. At exactly 0
#: the gradient would be 0 / 0.
_LEAST_SIZE = 1e-5
#: The columns that ``VarianceSlopes`` keeps for a step of the search; and at least, for standard errors. For
#: those it keeps more, up to this many numbers over all rows.
_COLUMNS_FOR_STEP = 4
_COLUMNS_FOR_ERRORS = 16
_NUMBERS_FOR_ERRORS = 2_000_000
#: A deviation of the log-odds beyond this, among more than so many groups, is a sign of failure.
_VAST = 10
_MANY_GROUPS = 50


class Laplace:
    """``factors`` has the largest first. The coefficients at ``restricted`` are integrated out (REML)."""

    def __init__(self, problem: Problem, factors: Sequence[Coded], restricted: Indices | None = None) -> None:
        self.rows = GroupedRows(problem, factors)
        self.restricted = restricted
        self.modes = np.zeros(sum(self.rows.sizes))
        self.saturated_loss = problem.family.saturated_loss(problem.y, problem.weights)
        #: Whether it pays to spend passes over the rows so as to factorise A less often.
        self.is_costly = operations_to_factorise(factors) > _COSTLY_FROM * len(problem.y)
        #: Whether ``at`` gives the deviations' true rows of the Hessian. It may be changed between calls.
        self.has_true_rows = False
        #: The last expansion, after its parameters.
        self.last: tuple[Vector, Expansion] | None = None
        self.least_value = np.inf

    def _iterative_step(self, sds: Vector, weights: Vector, score: Vector) -> Vector:
        """About inverse(A) times the score, by conjugate gradients. It is 0 if they fail."""
        rows = self.rows
        diagonal = 1 + rows.transposed_times(sds**2, np.abs(weights))
        size = (len(score), len(score))
        step, failed = cg(
            LinearOperator(
                size, lambda v: v + rows.transposed_times(sds, weights * rows.times(sds, v)), dtype=float
            ),
            score,
            rtol=_RESIDUAL_SHARE,
            maxiter=_MOST_ITERATIONS,
            M=LinearOperator(size, lambda v: v / diagonal, dtype=float),
        )
        return np.zeros(len(score)) if failed else floats(step)

    def _find_mode(self, fixed: Vector, sds: Vector, shape: OutcomeDistribution) -> Expansion | None:
        """Newton's method with step-halving, from the last mode. None if the means are impossible.

        A costly A is factorised only once conjugate gradients have nothing more to gain.
        """
        rows = self.rows
        sound = np.zeros(len(self.modes))  # the last point that was sound, with its loss
        loss = np.inf
        trial = self.modes
        for _ in range(MOST_MODE_STEPS):
            eta = fixed + rows.times(sds, trial)
            terms = rows.terms(eta, shape)
            trial_loss = float(terms.loss.sum() + trial @ trial / 2)
            if not (np.isfinite(trial_loss) and trial_loss <= loss + LOSS_ROUNDING * (1 + abs(loss))):
                trial = (sound + trial) / 2
                continue
            sound, loss = trial, trial_loss
            score = rows.transposed_times(sds, terms.score) - sound
            negligible = _AT_MODE * (1 + abs(loss)) ** 0.5
            if (
                self.is_costly
                and (step := self._iterative_step(sds, terms.weight, score)) @ score > negligible
            ):
                trial = sound + step
                continue
            system = System(rows.factors, sds, terms.weight)
            if not np.isfinite(system.log_determinant):
                system = System(rows.factors, sds, rows.terms(eta, shape, Information.EXPECTED).weight)
            if not np.isfinite(system.log_determinant):
                return None
            step = system.solve(score)
            if step @ score <= negligible:
                # Under huge counts even this step changes the scores greatly, so it is taken to first order.
                self.modes = sound + step
                move = rows.times(sds, step)
                return Expansion(
                    rows=rows,
                    shape=shape,
                    restricted=self.restricted,
                    modes=self.modes,
                    eta=eta + move,
                    terms=terms._replace(score=terms.score - terms.weight * move),
                    penalised_loss=loss,
                    system=system,
                )
            trial = sound + step
        return None

    def _expand(self, parameters: Vector, shape: OutcomeDistribution) -> Expansion | None:
        """The expansion, with the deviations kept just off 0."""
        if self.last is not None and self.last[1].shape == shape and np.array_equal(self.last[0], parameters):
            return self.last[1]
        self.last = None  # its factor is freed before the next is made
        factors = self.rows.factors
        beta, sds = np.split(parameters, [-len(factors)])
        fixed = self.rows.problem.predictor(beta)
        weights = self.rows.terms(fixed, shape, Information.EXPECTED).weight
        least = _LEAST_SIZE / np.sqrt([factor.transposed_times(weights).max() for factor in factors])
        expansion = self._find_mode(fixed, np.copysign(np.fmax(np.abs(sds), least), sds), shape)
        if expansion is not None:
            self.last = parameters.copy(), expansion
        return expansion

    def _check_deviations(self, sds: Vector) -> None:
        """Where most groups have one outcome only, the approximation wrongly favours vast deviations."""
        problem = self.rows.problem
        for factor, sd in zip(self.rows.factors, sds, strict=True):
            if problem.family.is_binomial and abs(sd) > _VAST and factor.slots > _MANY_GROUPS:
                events, others = factor.transposed_times(problem.y), factor.transposed_times(1 - problem.y)
                if np.mean((events == 0) | (others == 0)) > 0.5:
                    raise ConvergenceError(
                        "Most groups have only events or none, so Laplace's approximation for several random "
                        "intercepts breaks down. Keep one grouping factor, which is integrated exactly, or "
                        "use cluster errors."
                    )

    def at(self, parameters: Vector, shape: OutcomeDistribution, with_hessian: bool) -> Point:
        expansion = self._expand(parameters, shape)
        if expansion is None or not np.isfinite(expansion.value):
            return Point(np.inf, parameters, None)
        if expansion.value < self.least_value:
            self.least_value = expansion.value
            self._check_deviations(parameters[-len(self.rows.factors) :])
        hessian = None
        if with_hessian and self.has_true_rows:
            hessian = expansion.hessian(self.rows.problem.design.width, _COLUMNS_FOR_STEP)
        elif with_hessian:
            hessian = expansion.rough_hessian()
        return Point(expansion.value - self.saturated_loss / shape.dispersion, expansion.gradient, hessian)

    def hessian(self, parameters: Vector, shape: OutcomeDistribution, exact_from: int) -> Matrix:
        """For standard errors. Among the parameters before ``exact_from``, it is the rough one."""
        expansion = self._expand(parameters, shape)
        assert expansion is not None
        return expansion.hessian(
            exact_from, max(_NUMBERS_FOR_ERRORS // len(expansion.eta), _COLUMNS_FOR_ERRORS)
        )

    def posteriors(self, parameters: Vector, shape: OutcomeDistribution) -> list[Posterior]:
        expansion = self._expand(parameters, shape)
        assert expansion is not None
        variances = expansion.system.variances.of_groups
        spans = self.rows.spans
        return [
            Posterior(sd * expansion.modes[span], sd**2 * variances[span])
            for sd, span in zip(parameters[-len(spans) :], spans, strict=True)
        ]
