"""A generalized linear model with blocks of shrunk coefficients.

A penalised coefficient cannot diverge or be aliased. So the plain fit of the other columns says which rows
are separated and which columns to leave out, and it is the place to start.
"""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy import sparse

from glmstats.core.arrays import Indices, Matrix, SparseMatrix, Vector, evenly_spaced, floats, total
from glmstats.core.errors import ConvergenceError, InputError
from glmstats.core.spelling import either
from glmstats.design.matrix import Design
from glmstats.engine.basis import WEAK, Basis, check_range, is_strong
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.driver import Solution, on_all_rows
from glmstats.engine.families.base import Information
from glmstats.engine.glm import solve, stopping_rule
from glmstats.engine.newton import Stopping
from glmstats.engine.problem import Problem, compacted, half_deviance
from glmstats.engine.separation.estimability import NonEstimable
from glmstats.engine.shrinkage import SETTLED, Blocks, Hyperprior, Shrunk, shrink
from glmstats.engine.starts import Subsample

#: A dispersion below this share of the outcome's mean square is only rounding.
_EXACT_FIT = 1e-18
#: The columns' lengths, which only scale the steps, are taken from about this many rows.
_ROWS_FOR_LENGTHS = 5000
#: From this many columns and operations, a Hessian costs more than the further rounds that an old one needs.
_WIDE_FROM = 100
_COSTLY_FROM = 5e7


@dataclass(frozen=True, kw_only=True)
class UnpenalisedFit:
    """The plain fit of the unpenalised columns, put in terms of all the columns."""

    plain: Solution
    basis: Basis
    non_estimable: NonEstimable | None
    #: The rows that are not separated, on the working columns; those columns' blocks; and their start.
    problem: Problem
    blocks: Blocks
    beta: Vector

    @classmethod
    def of(cls, problem: Problem, blocks: Blocks) -> UnpenalisedFit:
        width = problem.design.width
        free = np.flatnonzero(blocks.block_of < 0)
        plain = solve(problem if len(free) == width else problem.on(problem.design.narrowed(free)))
        _check_usable(plain)
        kept = np.union1d(free[plain.basis.kept], np.flatnonzero(blocks.block_of >= 0))
        replaced = {
            int(free[column]): floats(np.bincount(free, mix, width))
            for column, mix in plain.basis.replaced.items()
        }
        basis = Basis(width, kept, replaced | _centred(problem.design, blocks))
        working = problem.on(basis.apply(problem.design))
        if plain.separated is not None:
            working = working.rows(np.flatnonzero(~plain.separated))
        beta = np.zeros(len(kept))
        beta[blocks.block_of[kept] < 0] = plain.beta
        return cls(
            plain=plain,
            basis=basis,
            non_estimable=plain.non_estimable and _widened(plain.non_estimable, free, width),
            problem=compacted(working),
            blocks=blocks.taken(kept),
            beta=beta,
        )

    def stopping(self) -> Stopping:
        some = _some_rows(self.problem.design)
        norms = np.sqrt(some.squares(np.full(some.size, len(self.problem.y) / some.size)))
        check_range(some, norms)
        return stopping_rule(self.problem, norms)

    def solution(self, shrunk: Shrunk, eta: Vector) -> Solution:
        """The solution on all rows, from the optimum and the linear predictor of those not separated."""
        separated = self.plain.separated
        on_all = on_all_rows(eta, separated, fill=None if separated is None else self.plain.eta[separated])
        return Solution(
            basis=self.basis,
            beta=shrunk.beta,
            inverse=shrunk.inverse,
            deviance=self.problem.deviance(eta),
            history=shrunk.history,
            eta=on_all,
            non_estimable=self.non_estimable,
            separated=separated,
            shrunk=shrunk,
        )


def _some_rows(design: Design) -> Design:
    return design.rows(evenly_spaced(design.size, _ROWS_FOR_LENGTHS))


def _centred(design: Design, blocks: Blocks) -> dict[int, Vector]:
    """For each nearly constant penalised column, such as a timestamp, its difference from a constant."""
    some = _some_rows(design)
    if blocks.block_of[0] >= 0 or (some.column(0) != 1).any():
        return {}
    shares = np.full(some.size, 1 / some.size)
    means = some.transposed_times(shares)
    is_weak = (blocks.block_of >= 0) & (means**2 > (1 - WEAK) * some.squares(shares))
    return {
        int(column): floats(np.bincount(np.array([0, column]), [-means[column], 1], len(means)))
        for column in np.flatnonzero(is_weak)
    }


def _check_usable(plain: Solution) -> None:
    if plain.on_edge is not None:
        raise ConvergenceError(
            "The fit lies on the edge of what its link allows, where shrunk terms and random intercepts "
            "have no marginal likelihood. Use the family's default link."
        )
    if plain.separated is not None and plain.separated.all():
        raise InputError(
            "The terms that are not shrunk separate the outcome completely, so nothing is left to estimate "
            f"the others from. Fit those terms alone, and use {either(python='refine', shell='--refine')}."
        )


def _widened(non_estimable: NonEstimable, places: Indices, width: int) -> NonEstimable:
    """The same directions in a design of ``width`` columns, of which theirs stand at ``places``."""
    spread: SparseMatrix = sparse.eye_array(width, format="csc")[:, places]
    return replace(
        non_estimable,
        aliased=places[non_estimable.aliased],
        null_space=(spread @ non_estimable.null_space).tocsc(),
        separating_directions=(spread @ non_estimable.separating_directions).tocsc(),
    )


@dataclass(frozen=True, kw_only=True)
class DispersionRule:
    """How much the rows vary, which decides how much of a pattern in them is real."""

    nobs: float
    #: The dispersion is Pearson's if that is above this, which is 1 where counts may be overdispersed.
    least_dispersion: float | None
    #: Kish's design effect of any sampling weights.
    design_effect: float = 1.0

    def dispersion(self, problem: Problem, beta: Vector, edf: float) -> float:
        if self.least_dispersion is None:
            return self.design_effect
        pearson = problem.pearson_chi2(problem.predictor(beta))
        rounding = (
            _EXACT_FIT
            * total(
                problem.y**2 / problem.family.variance(np.abs(problem.y).mean(keepdims=True)), problem.weights
            )
            / self.nobs
        )
        return self.design_effect * max(
            pearson / max(self.nobs - edf, 1), self.least_dispersion, rounding or _EXACT_FIT
        )


def _first_hessian(problem: Problem, blocks: Blocks, beta: Vector) -> Matrix | None:
    """Where Hessians are costly, one to begin with: a subsample's, if that has what the penalty lacks."""
    design = problem.design
    if design.width < _WIDE_FROM or design.size * design.row_size**2 < _COSTLY_FROM:
        return None
    if (subsample := Subsample.of(problem)) is not None:
        hessian = half_deviance(subsample.problem, Information.EXPECTED)(beta, True).hessian
        free = np.flatnonzero(blocks.block_of < 0)
        if hessian is not None and is_strong(Cholesky.of(hessian[np.ix_(free, free)])):
            return hessian
    return half_deviance(problem, Information.EXPECTED)(beta, True).hessian


def solve_additive(
    problem: Problem,
    blocks: Blocks,
    noise: DispersionRule,
    *,
    prior: Hyperprior | None = None,
    start: Vector | None = None,
    strengths: Vector | None = None,
    settled: float = SETTLED,
) -> Solution:
    """The penalised optimum. ``start`` (by design column) and ``strengths`` are a similar fit's."""
    with np.errstate(all="ignore"):
        unpenalised = UnpenalisedFit.of(problem, blocks)
        rows = unpenalised.problem
        beta = unpenalised.beta
        if start is not None:
            warm = unpenalised.basis.reduce(start)
            beta = warm if rows.deviance(rows.predictor(warm)) < unpenalised.plain.deviance else beta
        shrunk = shrink(
            half_deviance(rows, Information.EXPECTED),
            beta,
            unpenalised.blocks,
            unpenalised.stopping(),
            lambda beta, edf: noise.dispersion(rows, beta, edf),
            strengths=strengths,
            prior=prior,
            settled=settled,
            guess=_first_hessian(rows, unpenalised.blocks, beta),
        )
        return unpenalised.solution(shrunk, rows.predictor(shrunk.beta))
