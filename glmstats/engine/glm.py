"""The maximum likelihood of a generalized linear model, whatever the data turn out to be."""

from dataclasses import replace

import numpy as np

from glmstats.core.arrays import Matrix, Vector
from glmstats.core.errors import ConvergenceError
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.basis import Basis, Conditioned, condition, is_strong, reweight
from glmstats.engine.boundary import Face, descend_on_face, finite_edges, follow_barrier
from glmstats.engine.cholesky import Cholesky, plus_diagonal
from glmstats.engine.driver import Search, Solution, Start, maximise, on_all_rows, solution_on_all_rows
from glmstats.engine.families.base import Information
from glmstats.engine.newton import LOGIT_RANGE, REUSE_BELOW, NewtonResult, Stopping, minimise
from glmstats.engine.problem import Problem, compacted, firth_likelihood, half_deviance, leverage_matters
from glmstats.engine.separation.separated_rows import pure_levels, separated_rows, separation_signs
from glmstats.engine.starts import (
    WIDE_ROWS,
    Subsample,
    first_guess,
    multistart_points,
    regress,
    typical_predictor,
    typical_squares,
)

SOLVERS = ("auto", "irls", "newton")
#: From this many rows, steps are judged by the columns' typical values. That saves about two passes.
_TYPICAL_FROM = 10_000
#: A column's values are then taken to stay within this many times its typical one.
_TYPICAL_MARGIN = 10
#: Under a link with units, the typical linear predictor counts as this many units of a unitless link.
_UNITS_PER_PREDICTOR = 10
#: Under such a link, the last step must also gain less than this share of the null deviance: its rounding.
_NEGLIGIBLE_GAIN = 1e-13
#: The most that the last step may move any row's linear predictor.
_SETTLED = 1e-6
#: A final Hessian with a smaller pivot than this would cost the covariance half its digits.
_WEAK_AT_OPTIMUM = 1e-8
#: From this many operations for a Hessian, reusing an old one saves time.
_REUSE_FROM = 2e6
#: It is then kept while each step is below this share of the one before.
_REUSE_BELOW_IF_NARROW = 0.4
_REUSE_BELOW_IF_WIDE = 0.6
#: Above this many columns the factorisation alone is expensive, however few numbers a row stores.
_WIDE_HESSIAN = 2000
#: The plain fit that starts Firth's method stops at a move of this size, or after this many Hessians.
_NEAR_FIRTH = 0.5
_FIRTH_START_BUDGET = 6
#: Firth's method, and a fit close to an edge, converge slowly and get this many times the budget.
_SLOW_BUDGET_FACTOR = 4
#: Each other start gets this many Hessians, and must gain this much log-likelihood to be another maximum.
_MULTISTART_BUDGET = 60
_MULTISTART_GAIN = 1e-6
#: While other starts find higher maxima they are tried again, up to this many times.
_MULTISTART_ROUNDS = 5
#: With no smaller pivot than this, the normal equations already give some twelve digits.
_REFINE_BELOW = 1e-2
#: On fewer rows than this, the second solve is so cheap that it is always made.
_FEW_ROWS = 10_000


def solve(
    problem: Problem, solver: str = "auto", *, firth: bool = False, start: Vector | None = None
) -> Solution:
    """Maximise the likelihood, or raise ``ConvergenceError``.

    ``start`` holds coefficients for the design's columns. It is dropped if it proves worse than none.
    """
    problem = compacted(problem)
    if problem.family.is_least_squares:
        with np.errstate(all="ignore"):
            return least_squares(problem)
    return maximise(_GlmSearch(problem, solver, firth, start))


def stopping_rule(problem: Problem, norms: Vector, *, by_typical_values: bool = False) -> Stopping:
    """Steps are measured on the linear predictor, in its own units where it has any.

    A column's length, in ``norms``, bounds its values. Over many rows that is needlessly strict, so the rule
    can go ``by_typical_values`` instead. An outlier can fool that, so check its result.
    """
    size = len(problem.y)
    by_typical_values = by_typical_values and size > _TYPICAL_FROM
    column_sizes = norms
    if by_typical_values:
        column_sizes = np.fmin(norms, _TYPICAL_MARGIN * np.sqrt(typical_squares(problem.design)))
    if problem.family.link.unitless:
        if by_typical_values:
            return Stopping(column_sizes, move=_SETTLED, longest=_TYPICAL_MARGIN * LOGIT_RANGE)
        return Stopping(column_sizes, longest=LOGIT_RANGE * size**0.5)
    eta = typical_predictor(problem)
    null_deviance = problem.deviance(eta)
    gain = _NEGLIGIBLE_GAIN * null_deviance if null_deviance > 0 else np.inf
    return Stopping(_UNITS_PER_PREDICTOR * column_sizes / abs(float(eta[0])), gain=gain)


def _predictor_and_convergence(
    problem: Problem, result: NewtonResult, is_newton: bool
) -> tuple[Vector, bool]:
    """The linear predictor, and whether the last step was negligible in every row.

    That is |x @ step| <= _SETTLED * max(absolute, relative * |eta|), so a row far in a tail, or under a link
    with units, is judged by its own size. Scoring steps get no allowance in the tails, because an outlier
    there makes them far too short.
    """
    eta = np.empty_like(problem.y)
    if problem.family.link.unitless:
        absolute = 1.0
        relative = 1 / LOGIT_RANGE if is_newton else 0.0
    else:
        absolute = 0.0
        relative = 1.0

    def rows_still_moving(block: Design, rows: slice) -> list[int]:
        eta[rows] = problem.block_predictor(block, rows, result.beta)
        if result.step is None or result.factor is None:
            return [1]
        moves = np.abs(block.times(result.step))
        if moves.max() <= _SETTLED * absolute:
            return [0]
        is_settled = moves <= _SETTLED * np.maximum(absolute, relative * np.abs(eta[rows]))
        return [int(np.count_nonzero(~is_settled))]

    return eta, not passes.add_up(problem.design, rows_still_moving)[0]


class _GlmSearch(Search):
    """``problem`` holds the rows that are not known to be separated, and ``all_rows`` every row."""

    def __init__(self, problem: Problem, solver: str, firth: bool, given_start: Vector | None) -> None:
        self.all_rows = problem
        self.solver = solver
        self.firth = firth
        self.given_start = given_start
        self.information = Information.EXPECTED if solver == "irls" else Information.OBSERVED
        self.separated = None if firth else pure_levels(problem)
        #: What the last attempt found: the linear predictor, and at an optimum the inverse information.
        self.eta: Vector = np.zeros(0)
        self.inverse: Matrix | None = None

    def start(self) -> Start:
        rows = self.all_rows
        separated = self.separated
        self.problem = rows if separated is None else rows.rows(np.flatnonzero(~separated))
        self.edges = finite_edges(self.problem)
        self.subsample = Subsample.of(self.problem) if self.edges is None else None
        self.subsample_gram: Matrix | None = None
        self.conditioned = self._conditioned()
        self.face: Face | None = None
        self.by_typical_values = self.edges is None
        self.needs_multistart = self.given_start is None and not (
            rows.family.link.is_log_concave or self.firth
        )
        warm = self._warm_start() if len(self.conditioned.basis.kept) else Start(np.zeros(0))
        self.is_warm = warm is not None
        return warm or Start(self._cold_start())

    def _conditioned(self) -> Conditioned:
        """The working basis, found from the subsample where that is enough.

        Columns that are strong in a subsample are so on all rows. Those that are all zero in it are checked
        on all rows, by themselves.
        """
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

    def attempt(self, start: Start, budget: int) -> NewtonResult:
        if len(start.beta) == 0:
            result = self._without_coefficients()
        elif self.edges is not None:
            result = self._attempt_with_edges(self.edges, budget)
        elif self.firth:
            result = self._attempt_firth(start, budget)
        else:
            result = self._attempt_plain(start, budget)
        return result._replace(converged=self.inverse is not None)

    def better_start(self, result: NewtonResult) -> Start | None:
        was_warm = self.is_warm
        self.is_warm = False
        if result.converged:
            return self._best_of_multistart(result) if self.needs_multistart and len(result.beta) else None
        if not was_warm:
            return None
        cold = self._cold_start()  # an outlier can make a warm start far worse than none
        is_worse = not result.value < half_deviance(self.working, Information.NONE)(cold, False).value
        return Start(cold) if is_worse else None

    def _best_of_multistart(self, result: NewtonResult) -> Start | None:
        """The highest maximum that other starts lead to, if that beats this one."""
        self.needs_multistart = False
        objective = half_deviance(self.working, Information.OBSERVED)
        stopping = self._stopping()
        best = result
        for seed in range(_MULTISTART_ROUNDS):
            starts = multistart_points(self.working, best.beta, seed)
            ends = (minimise(objective, beta, stopping, _MULTISTART_BUDGET) for beta in starts)
            higher = [end for end in ends if end.value < best.value - _MULTISTART_GAIN]
            if not higher:
                break
            best = min(higher, key=lambda end: end.value)
        return None if best is result else Start(best.beta)

    def set_aside_separated(self, result: NewtonResult) -> bool:
        signs = None if self.firth else separation_signs(self.problem)
        if signs is None or not (more := separated_rows(self.problem, signs, self.eta)).any():
            return False
        self.separated = on_all_rows(more, self.separated, fill=True)
        self.given_start = None
        return True

    def resume(self, result: NewtonResult) -> Start:
        """Orthogonalise the columns that the working weights have made weak."""
        before = self.conditioned
        if self.edges is None:
            self.conditioned = reweight(
                self.problem.design, before, self.problem.score_and_information(self.eta)[1]
            )
        if self.conditioned is before:
            return Start(result.beta)
        return Start(self.conditioned.basis.reduce(before.basis.expand(result.beta)))

    def failure(self, iterations: int) -> str:
        family = self.problem.family
        return (
            f"The {family.name} model with the {family.link.name} link did not converge in "
            f"{iterations} iterations: its likelihood has no maximum that can be located. Try the "
            "family's default link or the log link, fewer terms, or a look at extreme values."
        )

    def _cold_start(self) -> Vector:
        return first_guess(self.working, self.conditioned.factor)

    def _warm_start(self) -> Start | None:
        """The coefficients of some other fit: the caller's, or a subsample's."""
        basis = self.conditioned.basis
        family = self.problem.family
        if self.given_start is not None and self.edges is None and self._drops_only_empty_columns:
            return Start(basis.reduce(self.given_start))
        if (
            self.subsample is None
            or self.solver != "auto"
            or not (family.is_unbounded and family.link.unitless)
        ):
            return None
        design = basis.apply(self.subsample.problem.design)
        return Start(*self.subsample.fit(design, self._stopping(), self.subsample_gram))

    @property
    def _drops_only_empty_columns(self) -> bool:
        """Whether the coefficients that are left keep their meaning."""
        return all(len(columns) == 1 for columns, _ in self.conditioned.dependencies.values())

    def _stopping(self) -> Stopping:
        return stopping_rule(self.working, self.conditioned.norms, by_typical_values=self.by_typical_values)

    def _attempt_plain(self, start: Start, budget: int) -> NewtonResult:
        working = self.working
        reuse_below = self._reuse_below(working.design)
        # Over many rows the two informations are close, and the errors need the expected one anyway.
        is_large = reuse_below > 0 and self.by_typical_values and self.subsample is not None
        is_scoring = is_large and not working.family.is_canonical
        information = Information.EXPECTED if is_scoring else self.information
        result = minimise(
            half_deviance(working, information),
            start.beta,
            self._stopping(),
            budget,
            reuse_below=reuse_below,
            guess=start.factor,
            guess_once=working.design.has_factors,  # a subsample knows little of rare levels
            learn=is_scoring,
        )
        return self._check_optimum(result, information)

    def _attempt_firth(self, start: Start, budget: int) -> NewtonResult:
        working = self.working
        stopping = self._stopping()
        beta = start.beta
        if not leverage_matters(working.design):  # the plain maximum is close, and far cheaper to reach
            objective = half_deviance(working, self.information)
            rough = replace(stopping, move=_NEAR_FIRTH)
            plain = minimise(
                objective, beta, rough, _FIRTH_START_BUDGET, reuse_below=REUSE_BELOW, guess=start.factor
            )
            beta = plain.beta if plain.converged else beta
        result = minimise(firth_likelihood(working), beta, stopping, _SLOW_BUDGET_FACTOR * budget, learn=True)
        return self._check_optimum(result, self.information)

    def _attempt_with_edges(self, edges: Vector, budget: int) -> NewtonResult:
        """Approach from inside the link's range, and finish on whatever face of it holds the optimum."""
        working = self.working
        stopping = self._stopping()
        inside, self.face = follow_barrier(working, edges, self._cold_start(), stopping, budget)
        self.inverse = None
        result = inside
        if inside.converged and self.face is None:
            result = minimise(
                half_deviance(working, self.information), inside.beta, stopping, _SLOW_BUDGET_FACTOR * budget
            )
            self._check_optimum(result, self.information)
        else:
            if inside.converged and self.face is not None:
                on_face, self.inverse = descend_on_face(
                    working, self.face, self.information, stopping, budget
                )
                result = on_face if on_face.converged else inside
            self.eta = working.predictor(result.beta)
        if result is inside:
            return result
        return result._replace(history=[*inside.history[:-1], *result.history])

    def _check_optimum(self, result: NewtonResult, information: Information) -> NewtonResult:
        """Set ``eta``, and set ``inverse`` only if the last step moved no row."""
        working = self.working
        is_newton = information is Information.OBSERVED or working.family.is_canonical
        self.eta, is_settled = _predictor_and_convergence(working, result, is_newton)
        if self.by_typical_values and not is_settled:
            norms = np.sqrt(passes.gram(working.design).diagonal())
            self.conditioned = replace(self.conditioned, norms=norms)
            self.by_typical_values = False
        self.inverse = self._inverse(result, information) if is_settled else None
        return result

    def _inverse(self, result: NewtonResult, information: Information) -> Matrix | None:
        """The inverse of the expected information, unless it is too ill-conditioned to trust."""
        factor = result.factor
        is_expected = self.problem.family.is_canonical or information is Information.EXPECTED
        needs_expected = leverage_matters(self.working.design) if self.firth else not is_expected
        if needs_expected:
            hessian = half_deviance(self.working, Information.EXPECTED)(result.beta, True).hessian
            factor = None if hessian is None else Cholesky.of(hessian)
        if factor is None or (factor.smallest_pivot < _WEAK_AT_OPTIMUM and self.edges is None):
            return None
        return factor.inverse()

    def _reuse_below(self, design: Design) -> float:
        """The more a Hessian costs beside a gradient, the slower the progress that is worth accepting."""
        # The cost of forming X.T W X, and that of its factorisation at a tenth of the usual width**3 / 3.
        operations = design.size * design.row_size**2 + design.width**3 / 30
        if self.solver != "auto" or operations < _REUSE_FROM:
            return 0.0
        is_wide = design.row_size > WIDE_ROWS or design.width > _WIDE_HESSIAN
        return _REUSE_BELOW_IF_WIDE if is_wide else _REUSE_BELOW_IF_NARROW

    def solution(self, result: NewtonResult, history: tuple[float, ...]) -> Solution:
        if self.face is not None:
            self.eta[self.face.rows] = self.face.eta
        # The objective is the deviance, unless it holds a penalty or lost digits to a large constant.
        needs_deviance = self.firth or self.problem.family.least_loss(self.problem.y) is not None
        solution = Solution(
            basis=self.conditioned.basis,
            beta=result.beta,
            inverse=self.inverse,
            eta=self.eta,
            deviance=self.problem.deviance(self.eta) if needs_deviance else max(2 * result.value, 0.0),
            history=(*history, 2 * result.value),
            on_edge=None if self.face is None else self.face.rows,
        )
        return solution_on_all_rows(self.all_rows, solution, self.conditioned, self.separated)

    def _without_coefficients(self) -> NewtonResult:
        self.eta = self.working.predictor(np.zeros(0))
        self.inverse = np.zeros((0, 0))
        value = self.problem.deviance(self.eta) / 2
        if not np.isfinite(value):
            raise ConvergenceError("The model has no coefficients, and its offset gives an impossible mean.")
        return NewtonResult(np.zeros(0), value, factor=None, converged=True, history=[value])


def least_squares(problem: Problem) -> Solution:
    """One direct solve. Where columns are close, a second one on the residuals restores lost digits."""
    beta, factor = regress(problem, problem.y, problem.weights)
    conditioned = None
    working = problem
    if not is_strong(factor):
        conditioned = condition(problem.design)
        if problem.weights is not None:
            conditioned = reweight(problem.design, conditioned, problem.weights)
        working = problem.on(conditioned.design)
        beta, factor = regress(working, problem.y, problem.weights)
    if factor is None:
        raise ConvergenceError("The weights differ too much to solve the least squares. Check the largest.")
    if factor.smallest_pivot < _REFINE_BELOW or len(problem.y) < _FEW_ROWS:
        beta = beta - factor.solve(half_deviance(working, Information.NONE)(beta, False).gradient)
    eta = np.empty_like(problem.y)

    def residual_squares(block: Design, rows: slice) -> list[float]:
        eta[rows] = working.block_predictor(block, rows, beta)
        return [float(problem.weighted((problem.y[rows] - eta[rows]) ** 2, rows).sum())]

    (deviance,) = passes.add_up(working.design, residual_squares)
    basis = Basis.plain(len(beta)) if conditioned is None else conditioned.basis
    solution = Solution(
        basis=basis,
        beta=beta,
        inverse=factor.inverse(),
        eta=eta,
        deviance=deviance,
        history=(np.nan, deviance),
    )
    if conditioned is None:
        return solution
    return solution_on_all_rows(problem, solution, conditioned, separated=None)
