"""From a problem to its maximum-likelihood solution, whatever the data turn out to be."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from glmstats.arrays import Mask, Matrix, Vector
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.basis import Basis, Conditioned, condition, is_strong, reweight
from glmstats.engine.boundary import Face, descend_on_face, finite_edges, follow_barrier
from glmstats.engine.cholesky import Cholesky, plus_diagonal
from glmstats.engine.newton import Descent, Stopping, minimise
from glmstats.engine.problem import Problem, firth_likelihood, leverage_matters, likelihood
from glmstats.engine.separation import Limits, pulls, pure_levels, separated_rows
from glmstats.engine.starts import Subsample, first_guess, regress, typical_predictor, typical_squares
from glmstats.errors import ConvergenceError
from glmstats.families.base import Information

Status: TypeAlias = Literal["converged", "separated", "boundary", "stopped"]
SOLVERS = ("auto", "irls", "newton")
#: A descent that ends within this many standard errors of the maximum has converged.
NEAR_ENOUGH = 0.1

#: Curvature evaluations for each attempt. An ordinary fit needs fewer than the first; after each
#: attempt that fails, the rows are tested for separation.
BUDGETS = (12, 12, 25, 50, 100, 200, 400)
#: Below this many numbers a design is fastest as one plain matrix.
PLAIN_BELOW = 30_000
#: From this many rows, bundling small factors repays its cost.
_BUNDLE_FROM = 2_000
#: From this many rows, steps are judged by the columns' typical values.
_TYPICAL_FROM = 10_000
#: With no weaker pivot than this, the normal equations already give some twelve digits.
_REFINE_BELOW = 1e-2
#: The most that the last step may move any row's linear predictor.
_SETTLED = 1e-6
#: A final curvature with a weaker pivot than this would cost the covariance half its digits.
_WEAK_AT_OPTIMUM = 1e-8
#: From this many operations for a curvature, reusing an old one saves time.
_REUSE_FROM = 2e6
#: A start for Firth's method needs no smaller steps than this.
_NEAR_FIRTH = 0.5


@dataclass(frozen=True)
class Solution:
    """An optimum. Under separation ``beta`` and ``inverse`` are the limits on the other rows."""

    basis: Basis
    beta: Vector
    #: The inverse of the expected information, in the working basis and at unit scale.
    #: None for coefficients that do not maximise a likelihood.
    known_inverse: Matrix | None
    eta: Vector
    deviance: float
    #: The deviance before each step, and at the end. Under Firth's method it includes the penalty.
    history: tuple[float, ...]
    limits: Limits | None = None
    #: The rows whose fitted mean is at an end of its range: separated, or held at an edge.
    separated: Mask | None = None
    held: Mask | None = None
    #: For gradient descent, how many standard errors from the maximum it ended, by the likelihood ratio.
    distance: float | None = None
    least_deviance: float | None = None

    @property
    def inverse(self) -> Matrix:
        assert self.known_inverse is not None
        return self.known_inverse

    @property
    def status(self) -> Status:
        if self.distance is not None and self.distance > NEAR_ENOUGH:
            return "stopped"
        return "separated" if self.separated is not None else "converged" if self.held is None else "boundary"

    @property
    def rank(self) -> int:
        return len(self.basis.kept) if self.limits is None else self.basis.width - len(self.limits.aliased)


def solve(
    problem: Problem, solver: str = "auto", *, firth: bool = False, start: Vector | None = None
) -> Solution:
    """Maximise the likelihood, or raise ``ConvergenceError``.

    ``start`` holds coefficients for the design's columns. It is dropped if it proves worse than none.
    """
    with np.errstate(all="ignore"):
        problem = compacted(problem)
        if problem.family.is_least_squares:
            return _least_squares(problem)
        separated = None if firth else pure_levels(problem)
        history: list[float] = []
        while True:
            rest = problem if separated is None else problem.rows(np.flatnonzero(~separated))
            search = _Search(rest, solver, firth, history)
            found = search.run(start)
            if isinstance(found, Solution):
                return _on_all_rows(problem, found, search.conditioned, separated)
            separated, start = spread(found, separated, True), None


def fastest_form(design: Design) -> Design:
    """The same matrix, held in the way that is fastest at its size."""
    if design.size * design.width < PLAIN_BELOW:
        return Design.of(design.dense())
    return design.bundled() if design.size > _BUNDLE_FROM else design


def compacted(problem: Problem) -> Problem:
    return problem.on(fastest_form(problem.design))


def spread(values: np.ndarray, separated: Mask | None, fill: object) -> np.ndarray:
    """Values for the rows that are not separated, laid out over all rows."""
    if separated is None:
        return values
    result = np.empty(len(separated), dtype=values.dtype)
    result[~separated], result[separated] = values, fill
    return result


def _on_all_rows(
    problem: Problem, solution: Solution, conditioned: Conditioned, separated: Mask | None
) -> Solution:
    if separated is None:
        return (
            replace(solution, limits=Limits.of(conditioned, None, None))
            if conditioned.dependencies
            else solution
        )
    apart = problem.rows(np.flatnonzero(separated))
    pull = pulls(apart)
    assert pull is not None
    return replace(
        solution,
        eta=spread(solution.eta, separated, pull * np.inf),
        deviance=solution.deviance + apart.deviance(pull * np.inf),
        limits=Limits.of(conditioned, apart.design, pull),
        separated=separated,
        held=None if solution.held is None else spread(solution.held, separated, False),
    )


def stopping_rule(problem: Problem, norms: Vector, *, hopeful: bool = False) -> Stopping:
    """Steps are measured on the linear predictor, in its own units where it has any.

    A column's length bounds its values. Over many rows that is needlessly strict, so a ``hopeful``
    rule takes ten times its typical value instead. An outlier can fool that, so check its result.
    """
    reach, size = norms, len(problem.y)
    if hopeful := hopeful and size > _TYPICAL_FROM:
        reach = np.fmin(norms, 10 * np.sqrt(typical_squares(problem.design)))
    if problem.family.link.unitless:
        # 30 in every row is the whole useful range of a logit.
        return Stopping(reach, _SETTLED, longest=300) if hopeful else Stopping(reach, longest=30 * size**0.5)
    eta = typical_predictor(problem)
    spread = problem.deviance(eta)
    return Stopping(10 * reach / abs(float(eta[0])), gain=1e-13 * spread if spread > 0 else np.inf)


def _settled(problem: Problem, descent: Descent, is_newton: bool) -> tuple[Vector, bool]:
    """The linear predictor, and whether the last Newton step was negligible in every row.

    This has the final word. A row far in a tail, or under a link with units, is judged by its own size.
    Scoring steps get no allowance in the tails, because an outlier there makes them far too short.
    """
    eta, step = np.empty_like(problem.y), descent.step
    least, share = (1.0, is_newton / 30) if problem.family.link.unitless else (0.0, 1.0)

    def unsettled(block: Design, rows: slice) -> list[int]:
        own = eta[rows] = problem.block_predictor(block, rows, descent.beta)
        if step is None or descent.factor is None:
            return [1]
        moves = np.abs(block.times(step))
        if moves.max() <= _SETTLED * least:
            return [0]
        return [int(np.count_nonzero(~(moves <= _SETTLED * np.maximum(least, share * np.abs(own)))))]

    return eta, not passes.add_up(problem.design, unsettled)[0]


class _Search:
    """The search on one set of rows. It ends with a solution, or with more rows that separate."""

    def __init__(self, problem: Problem, solver: str, firth: bool, history: list[float]) -> None:
        self.problem, self.solver, self.firth, self.history = problem, solver, firth, history
        self.information = Information.EXPECTED if solver == "irls" else Information.OBSERVED
        self.edges = finite_edges(problem)
        self.subsample = Subsample.of(problem) if self.edges is None else None
        self.subsample_gram: Matrix | None = None
        self.conditioned = self._conditioned()
        self.face: Face | None = None
        self.hopeful = self.edges is None

    def _conditioned(self) -> Conditioned:
        """Columns well apart in a subsample are so in the whole. Those it misses are checked apart."""
        design = self.problem.design
        if self.subsample is not None:
            gram = passes.gram(self.subsample.problem.design, self.subsample.multiples)
            squares = gram.diagonal().copy()
            unseen = np.flatnonzero(squares == 0)
            if is_strong(Cholesky.of(plus_diagonal(gram, 1.0 * (squares == 0)) if len(unseen) else gram)):
                rare = passes.gram(design.select(unseen)) if len(unseen) else np.zeros((0, 0))
                squares[unseen] = rare.diagonal()
                if is_strong(Cholesky.of(rare)):
                    self.subsample_gram = gram if self.problem.weights is None else None
                    return Conditioned(Basis.plain(design.width), design, np.sqrt(squares))
        return condition(design)

    @property
    def working(self) -> Problem:
        return self.problem.on(self.conditioned.design)

    def run(self, start: Vector | None) -> Solution | Mask:
        if len(self.conditioned.basis.kept) == 0:
            return self._without_coefficients()
        beta, guess, is_warm = self._start(start)
        for budget in BUDGETS:
            descent, inverse, eta = self._attempt(beta, guess, budget)
            self.history += [2 * value for value in descent.history[:-1]]
            if inverse is not None:
                return self._solution(descent, inverse, eta)
            beta, guess = descent.beta, None
            if is_warm:  # an outlier can make a borrowed start far worse than none
                cold, is_warm = self._cold_start(), False
                if not descent.value < likelihood(self.working, Information.NONE)(cold, False).value:
                    beta = cold
                    continue
            if not np.isfinite(descent.value):
                break
            pull = None if self.firth else pulls(self.problem)
            if pull is not None and (found := separated_rows(self.problem, pull, eta)).any():
                return found
            if self.edges is None:
                beta = self._rebase(beta, self.problem.working(eta)[1])
        family = self.problem.family
        raise ConvergenceError(
            f"The {family.name} model with the {family.link.name} link did not converge in "
            f"{len(self.history)} iterations: its likelihood has no maximum that can be located. Try the "
            "family's default link or the log link, fewer terms, or a look at extreme values."
        )

    def _rebase(self, beta: Vector, weights: Vector) -> Vector:
        before = self.conditioned
        self.conditioned = reweight(self.problem.design, before, weights)
        return (
            beta if self.conditioned is before else self.conditioned.basis.reduce(before.basis.expand(beta))
        )

    def _cold_start(self) -> Vector:
        return first_guess(self.working, self.conditioned.factor)

    def _start(self, start: Vector | None) -> tuple[Vector, Cholesky | None, bool]:
        """Coefficients, perhaps a curvature, and whether they come from some other fit."""
        working, basis, family = self.working, self.conditioned.basis, self.problem.family
        if start is not None and len(basis.kept) == basis.width and self.edges is None:
            return basis.reduce(start), None, True
        if (
            self.subsample is not None
            and self.solver == "auto"
            and family.is_unbounded
            and family.link.unitless
        ):
            stopping = stopping_rule(working, self.conditioned.norms, hopeful=True)
            beta, guess = self.subsample.fit(
                basis.apply(self.subsample.problem.design), stopping, self.subsample_gram
            )
            return beta, guess, True
        return self._cold_start(), None, False

    def _attempt(
        self, beta: Vector, guess: Cholesky | None, budget: int
    ) -> tuple[Descent, Matrix | None, Vector]:
        """One run of the loop, with the inverse information only if it reached a sound optimum."""
        working, information = self.working, self.information
        stopping = stopping_rule(working, self.conditioned.norms, hopeful=self.hopeful)
        if self.firth:
            if not leverage_matters(working.design):  # the plain maximum is close, and far cheaper to reach
                rough = replace(stopping, move=_NEAR_FIRTH)
                plain = minimise(
                    likelihood(working, information), beta, rough, 6, reuse_below=0.5, guess=guess
                )
                beta = plain.beta if plain.converged else beta
            descent = minimise(firth_likelihood(working), beta, stopping, 4 * budget, learn=True)
        elif self.edges is not None:
            inside, self.face = follow_barrier(working, self.edges, self._cold_start(), stopping, budget)
            if not inside.converged:
                return inside, None, working.predictor(inside.beta)
            self.history += [2 * value for value in inside.history[:-1]]
            if self.face is not None:
                descent, inverse = descend_on_face(working, self.face, self.information, stopping, budget)
                descent = descent if descent.converged else inside
                return descent, inverse, working.predictor(descent.beta)
            descent = minimise(likelihood(working, self.information), inside.beta, stopping, 4 * budget)
        else:
            reuse, learn = self._reuse_below(working.design), False
            if reuse and self.hopeful and self.subsample is not None and not working.family.is_canonical:
                # Over many rows the two informations are close, and the errors need the expected one anyway.
                information, learn = Information.EXPECTED, True
            descent = minimise(
                likelihood(working, information),
                beta,
                stopping,
                budget,
                reuse_below=reuse,
                guess=guess,
                guess_once=working.design.has_factors,  # a subsample knows little of rare levels
                learn=learn,
            )
        eta, is_settled = _settled(
            working, descent, information is Information.OBSERVED or working.family.is_canonical
        )
        if self.hopeful and not is_settled:
            norms = np.sqrt(passes.gram(working.design).diagonal())
            self.conditioned, self.hopeful = replace(self.conditioned, norms=norms), False
        return descent, (self._inverse(descent, information) if is_settled else None), eta

    def _inverse(self, descent: Descent, information: Information) -> Matrix | None:
        """The inverse of the expected information, unless it is too ill-conditioned to trust."""
        factor = descent.factor
        is_expected = self.problem.family.is_canonical or information is Information.EXPECTED
        if leverage_matters(self.working.design) if self.firth else not is_expected:
            curvature = likelihood(self.working, Information.EXPECTED)(descent.beta, True).curvature
            factor = None if curvature is None else Cholesky.of(curvature)
        if factor is None or (factor.weakest < _WEAK_AT_OPTIMUM and self.edges is None):
            return None
        return factor.inverse()

    def _reuse_below(self, design: Design) -> float:
        """The dearer a curvature is beside a gradient, the slower the progress worth accepting."""
        if self.solver != "auto" or design.size * design.row_size**2 + design.width**3 / 30 < _REUSE_FROM:
            return 0.0
        return 0.6 if design.row_size > 100 or design.width > 2000 else 0.4

    def _solution(self, descent: Descent, inverse: Matrix, eta: Vector) -> Solution:
        held = None
        if self.face is not None:
            held = self.face.rows
            eta[held] = self.face.eta
        # The objective is the deviance, unless it holds a penalty or lost digits to a large constant.
        is_other = self.firth or self.problem.family.least_loss(self.problem.y) is not None
        deviance = self.problem.deviance(eta) if is_other else max(2 * descent.value, 0.0)
        history = (*self.history, 2 * descent.value)
        return Solution(self.conditioned.basis, descent.beta, inverse, eta, deviance, history, held=held)

    def _without_coefficients(self) -> Solution:
        eta = self.working.predictor(np.zeros(0))
        deviance = self.problem.deviance(eta)
        if not np.isfinite(deviance):
            raise ConvergenceError("The model has no coefficients, and its offset gives an impossible mean.")
        return Solution(
            self.conditioned.basis, np.zeros(0), np.zeros((0, 0)), eta, deviance, (*self.history, deviance)
        )


def _least_squares(problem: Problem) -> Solution:
    """One direct solve. Where columns are close, a second one on the residuals restores lost digits."""
    beta, factor = regress(problem, problem.y, problem.weights)
    conditioned, working = None, problem
    if not is_strong(factor):
        conditioned = condition(problem.design)
        if problem.weights is not None:
            conditioned = reweight(problem.design, conditioned, problem.weights)
        working = problem.on(conditioned.design)
        beta, factor = regress(working, problem.y, problem.weights)
    if factor is None:
        raise ConvergenceError("The weights differ too much to solve the least squares. Check the largest.")
    if factor.weakest < _REFINE_BELOW or len(problem.y) < _TYPICAL_FROM:
        beta = beta - factor.solve(likelihood(working, Information.NONE)(beta, False).gradient)
    eta = np.empty_like(problem.y)

    def squares(block: Design, rows: slice) -> list[float]:
        eta[rows] = working.block_predictor(block, rows, beta)
        return [float(problem.weighted((problem.y[rows] - eta[rows]) ** 2, rows).sum())]

    (deviance,) = passes.add_up(working.design, squares)
    basis = Basis.plain(len(beta)) if conditioned is None else conditioned.basis
    solution = Solution(basis, beta, factor.inverse(), eta, deviance, (np.nan, deviance))
    return solution if conditioned is None else _on_all_rows(problem, solution, conditioned, None)
