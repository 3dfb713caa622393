"""The linear mixed model that agrees with a fit at its optimum, and can be solved at other deviations."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from glmstats.core.arrays import Matrix, Vector, dense, floats
from glmstats.core.errors import ConvergenceError
from glmstats.design.parts import Coded
from glmstats.engine import passes
from glmstats.engine.cholesky import Cholesky, plus_diagonal
from glmstats.engine.mixed.system import System
from glmstats.engine.problem import Problem

#: With more groups than this, a factor's variance is taken as known in tests. t would add under 3% to limits.
FEW_GROUPS = 50
#: A deviation of 0 is replaced by this share of the least that would matter, where it must divide.
_OFF_ZERO = 1e-4


class Solved(NamedTuple):
    """Vectors and the rows of ``responses`` have an entry for each group of each factor."""

    system: System
    #: How each group's v falls as the coefficients rise; and the factor of those coefficients' information.
    responses: Matrix
    information: Cholesky
    means: Vector
    #: Each group's deviation.
    scales: Vector
    #: What the coefficients' errors add to each effect's variance.
    added_variances: Vector

    @property
    def variances(self) -> Vector:
        """Each effect's variance given the coefficients."""
        return self.scales**2 * self.system.variances.of_groups


class Components(NamedTuple):
    """The coefficients' covariance; its derivative by each of some variances; and their covariance."""

    covariance: Matrix
    slopes: Matrix
    parameter_covariance: Matrix


class WorkingModel:
    """``factors`` has the largest first. ``effects`` is the sum of each row's group effects."""

    def __init__(
        self,
        problem: Problem,
        factors: Sequence[Coded],
        *,
        beta: Vector,
        effects: Vector,
        ridge: Vector,
        dispersion: float,
    ) -> None:
        design = problem.design
        score, weights = problem.score_and_information(problem.predictor(beta) + effects)
        weights = weights / dispersion
        residuals = score / dispersion + weights * effects  # W (z - X beta), for the working outcome z
        self.gram = plus_diagonal(passes.gram(design, weights), ridge)
        self.score = passes.transposed_times(design, residuals) - ridge * beta
        self.products = np.vstack(
            [dense(design.group_sums(weights, each.codes, each.slots)) for each in factors]
        )
        self.group_scores = np.concatenate([each.transposed_times(residuals) for each in factors])
        order = np.argsort(factors[0].codes, kind="stable")
        self.factors = [each.rows(order) for each in factors]
        self.weights = weights[order]
        self.sizes = [each.slots for each in factors]
        self.spans = [slice(*ends) for ends in pairwise(accumulate([0, *self.sizes]))]

    def solve(self, sds: Vector) -> Solved:
        """Henderson's equations, with the coefficients estimated again."""
        system = System(self.factors, sds, self.weights)
        scales = np.repeat(sds, self.sizes)
        products = scales[:, None] * self.products
        responses = system.solve(products)
        matrix = self.gram - products.T @ responses
        information = Cholesky.in_order(matrix) or Cholesky.damped(matrix, in_order=True)
        if information is None:
            raise ConvergenceError(
                "The model with random intercepts has no standard errors. Use fewer grouping factors."
            )
        scores = scales * self.group_scores
        move = information.solve(self.score - responses.T @ scores)
        return Solved(
            system=system,
            responses=responses,
            information=information,
            means=scales * (system.solve(scores) - responses @ move),
            scales=scales,
            added_variances=scales**2 * (information.half_solve(responses.T) ** 2).sum(axis=0),
        )

    def off_zero(self, sds: Vector) -> Vector:
        noise = floats([each.transposed_times(self.weights).max() for each in self.factors]) ** -0.5
        return floats(np.maximum(sds, _OFF_ZERO * np.maximum(noise, sds.max())))

    def components(self, sds: Vector) -> Components | None:
        """For the factors of few groups, by REML's expected information (Giesbrecht and Burns 1985).

        Unlike the observed information, that exists at a deviation of 0. With G equal groups, it gives
        whatever is constant within them G less the number of such coefficients.
        """
        few = [span for span, size in zip(self.spans, self.sizes, strict=True) if size <= FEW_GROUPS]
        if not few:
            return None
        solved = self.solve(self.off_zero(sds))
        covariance = solved.information.inverse()
        slopes = []
        information = []
        for span in few:
            unit = np.eye(sum(self.sizes), span.stop - span.start, -span.start)
            moves = covariance @ solved.responses[span].T
            # Z'PZ, for the projection P of REML. Each variance is in units of its own value.
            projection = unit - solved.system.solve(unit) - solved.responses @ moves
            information.append([(projection[other] ** 2).sum() / 2 for other in few])
            slopes.append(moves @ moves.T)
        factor = Cholesky.damped(floats(information))
        assert factor is not None
        return Components(covariance, floats(slopes), factor.inverse())
