"""The exact likelihood of one grouping factor, by adaptive Gauss-Hermite quadrature (Liu and Pierce 1994)."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from glmstats.core.arrays import Indices, Matrix, Vector, dense, floats
from glmstats.engine.families.base import Information, RowTerms
from glmstats.engine.mixed.integral import (
    LOSS_ROUNDING,
    MOST_MODE_STEPS,
    Atoms,
    OutcomeDistribution,
    Posterior,
)
from glmstats.engine.newton import Point
from glmstats.engine.passes import sum_in_order
from glmstats.engine.problem import Problem
from glmstats.engine.threads import in_parallel, serial_blas

#: Whole groups are worked on in blocks of about this many rows, which stay in cache.
BLOCK_ROWS = 16_000
#: The nodes need only be near the mode: a last step of this many posterior deviations is taken unchecked.
_NEAR_MODE = 0.01


@cache
def _rule(count: int) -> tuple[Vector, Vector]:
    """The nodes z for a standard normal, and the logarithms of their weights over its density there."""
    nodes, weights = special.roots_hermitenorm(count)
    return nodes, np.log(weights / weights.sum()) + nodes**2 / 2


class _Quadrature(NamedTuple):
    """Arrays have a row for each node, and a column for each group or for each row of the data."""

    log_likelihood: float
    spreads: Vector
    points: Matrix
    posterior: Matrix
    scores: Matrix
    information: Matrix | None


class _Block:
    """Some whole groups, with their rows in order. It keeps their modes, to start the next search from."""

    def __init__(self, problem: Problem, sizes: Indices) -> None:
        self.problem = problem
        self.sizes = sizes
        self.starts = np.cumsum(sizes) - sizes
        self.codes = np.repeat(np.arange(len(sizes)), sizes)
        self.modes = np.zeros(len(sizes))

    def _by_group(self, values: Matrix) -> Matrix:
        return floats(np.add.reduceat(values, self.starts, axis=-1))

    def _by_row(self, values: Matrix) -> Matrix:
        return values.take(self.codes, axis=-1)

    def _terms(self, eta: Vector, shape: OutcomeDistribution, information: Information) -> RowTerms:
        terms = shape.family.terms(self.problem.y, eta, information)
        if self.problem.weights is None and shape.dispersion == 1:
            return terms
        weights = (1 if self.problem.weights is None else self.problem.weights) / shape.dispersion
        return RowTerms(
            terms.loss * weights,
            terms.score * weights,
            None if terms.weight is None else terms.weight * weights,
        )

    def _find_modes(self, eta: Vector, sd: float, shape: OutcomeDistribution) -> Vector:
        """Move ``modes`` to each group's, by scoring with step halving. Gives the posteriors' spreads."""
        modes = np.zeros(len(self.sizes))  # the last points that were sound, with their losses
        losses = np.full(len(modes), np.inf)
        trial = self.modes
        curvatures = np.ones(len(modes))
        for _ in range(MOST_MODE_STEPS):
            loss, score, weight = self._terms(eta + self._by_row(sd * trial), shape, Information.EXPECTED)
            assert weight is not None
            trial_losses = self._by_group(loss) + trial**2 / 2
            is_sound = np.isfinite(trial_losses) & (
                trial_losses <= losses + LOSS_ROUNDING * (1 + np.abs(losses))
            )
            curvatures = np.where(is_sound, 1 + sd**2 * self._by_group(weight), curvatures)
            steps = np.where(is_sound, (sd * self._by_group(score) - trial) / curvatures, (trial - modes) / 2)
            modes = np.where(is_sound, trial, modes)
            losses = np.where(is_sound, trial_losses, losses)
            trial = modes + steps
            if (steps**2 * curvatures).max() < _NEAR_MODE**2:
                break
        self.modes = np.where(np.isfinite(trial), trial, 0.0)
        return floats(curvatures**-0.5)

    def integrate(
        self, parameters: Vector, shape: OutcomeDistribution, nodes: int, with_hessian: bool
    ) -> _Quadrature:
        sd = float(parameters[-1])
        eta = self.problem.block_predictor(self.problem.design, slice(None), parameters[:-1])
        spreads = self._find_modes(eta, sd, shape)
        standard, log_weights = _rule(nodes)
        points = self.modes + spreads * standard[:, None]
        wanted = Information.OBSERVED if with_hessian else Information.NONE
        by_node = [self._terms(eta + self._by_row(sd * each), shape, wanted) for each in points]
        losses = floats([self._by_group(terms.loss) for terms in by_node])
        scores = floats([terms.score for terms in by_node])
        information = np.array([terms.weight for terms in by_node]) if with_hessian else None
        if (is_impossible := ~np.isfinite(losses)).any():  # a node at which a mean is out of its range
            losses[is_impossible] = np.inf
            for values in (scores, information):
                if values is not None:
                    values[is_impossible[:, self.codes]] = 0
        logs = log_weights[:, None] - points**2 / 2 - losses
        highest = logs.max(axis=0)
        posterior = np.exp(logs - highest)
        sums = posterior.sum(axis=0)
        return _Quadrature(
            log_likelihood=float((highest + np.log(sums * spreads)).sum()),
            spreads=spreads,
            points=points,
            posterior=posterior / sums,
            scores=scores,
            information=information,
        )

    def sums(
        self, parameters: Vector, shape: OutcomeDistribution, nodes: int, with_hessian: bool
    ) -> list[Any]:
        """The value, the gradient and perhaps the Hessian. The deviation acts as the coefficient of v."""
        quadrature = self.integrate(parameters, shape, nodes, with_hessian)
        by_row = self._by_row(quadrature.posterior)
        mean_scores = np.einsum("ki,ki->i", by_row, quadrature.scores)
        sd_scores = quadrature.points * self._by_group(quadrature.scores)
        mean_sd_scores = (quadrature.posterior * sd_scores).sum(axis=0)
        score = np.append(self.problem.design.transposed_times(mean_scores), mean_sd_scores.sum())
        if not with_hessian:
            return [-quadrature.log_likelihood, -score]
        # Louis (1982): the information is its posterior mean, less the posterior variance of the score.
        hessian = self._mean_information(quadrature, by_row)
        design = self.problem.design
        for posterior, scores, sd_score in zip(
            quadrature.posterior, quadrature.scores, sd_scores, strict=True
        ):
            roots = np.sqrt(posterior)
            for_beta = design.group_sums((scores - mean_scores) * self._by_row(roots), self.codes, len(roots))
            for_sd = roots * (sd_score - mean_sd_scores)
            hessian[:-1, :-1] -= dense(for_beta.T @ for_beta)
            hessian[-1] -= np.append(for_beta.T @ for_sd, for_sd @ for_sd)
        hessian[:, -1] = hessian[-1]
        return [-quadrature.log_likelihood, -score, hessian]

    def _mean_information(self, quadrature: _Quadrature, posterior_by_row: Matrix) -> Matrix:
        """The posterior mean of [X, v]' W [X, v], without the upper part of its last column."""
        assert quadrature.information is not None
        design = self.problem.design
        weights = posterior_by_row * quadrature.information
        matrix = np.zeros((design.width + 1, design.width + 1))
        matrix[:-1, :-1] = design.gram_from(design.gram_pieces(weights.sum(axis=0)))
        matrix[-1, :-1] = design.transposed_times(
            np.einsum("ki,ki->i", weights, self._by_row(quadrature.points))
        )
        matrix[-1, -1] = (quadrature.points**2 * self._by_group(weights)).sum()
        return matrix


class Quadrature:
    """``codes`` number the groups from 0 with none empty. ``nodes`` may be changed between calls."""

    def __init__(self, problem: Problem, codes: Indices, nodes: int) -> None:
        self.nodes = nodes
        order = np.argsort(codes, kind="stable")
        sizes = np.bincount(codes)
        ends = np.append(0, np.cumsum(sizes))
        pieces = 1 if len(codes) <= BLOCK_ROWS else 2 * -(-len(codes) // (2 * BLOCK_ROWS))
        firsts = np.unique(np.searchsorted(ends, np.linspace(0, len(codes), pieces + 1)))
        self.blocks = [
            _Block(problem.rows(order[ends[first] : ends[last]]), sizes[first:last])
            for first, last in pairwise(firsts)
        ]
        self.saturated_loss = problem.family.saturated_loss(problem.y, problem.weights)

    def _on_blocks[Result](self, work: Callable[[_Block], Result]) -> list[Result]:
        def quietly(block: _Block) -> Result:
            with np.errstate(all="ignore"):
                return work(block)

        if len(self.blocks) == 1:
            return [quietly(self.blocks[0])]
        with serial_blas():
            return list(in_parallel(quietly, self.blocks))

    def at(self, parameters: Vector, shape: OutcomeDistribution, with_hessian: bool) -> Point:
        value, gradient, *hessian = sum_in_order(
            self._on_blocks(lambda block: block.sums(parameters, shape, self.nodes, with_hessian))
        )
        return Point(
            value - self.saturated_loss / shape.dispersion, gradient, hessian[0] if hessian else None
        )

    def posteriors(self, parameters: Vector, shape: OutcomeDistribution) -> list[Posterior]:
        def of_block(block: _Block) -> tuple[Vector, Vector, Matrix]:
            quadrature = block.integrate(parameters, shape, self.nodes, with_hessian=False)
            return block.modes, quadrature.spreads, quadrature.posterior.T

        modes, spreads, weights = map(np.concatenate, zip(*self._on_blocks(of_block), strict=True))
        sd = parameters[-1]
        atoms = Atoms(sd * modes, sd * spreads, _rule(self.nodes)[0], weights)
        first = weights @ atoms.nodes
        variances = atoms.spreads**2 * (weights @ atoms.nodes**2 - first**2)
        return [Posterior(atoms.modes + atoms.spreads * first, variances, atoms)]
