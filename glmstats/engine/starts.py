"""Starting values: a least-squares step, a feasible point, or the fit of a subsample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy import sparse
lazy from scipy.optimize import linprog

from glmstats.core.arrays import Indices, Mask, Matrix, Vector, count, floats, mean
from glmstats.core.errors import ConvergenceError
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.cholesky import Cholesky, plus_diagonal
from glmstats.engine.families.base import Information
from glmstats.engine.families.links import LOGIT
from glmstats.engine.newton import LOGIT_RANGE, REUSE_BELOW, Stopping, minimise, with_ridge
from glmstats.engine.problem import Problem, half_deviance

#: A subsample has at least this many rows, and this many for each coefficient.
SUBSAMPLE_ROWS = 6_000
SUBSAMPLE_ROWS_EACH = 40
#: It saves time only if all rows are at least this many times as many.
LEAST_REDUCTION = 4
#: It also takes at least this share of the rows, which makes its Hessian a close guess.
_SUBSAMPLE_SHARE = 1 / 24
#: Rare levels are what a subsample gets most wrong, so it takes more rows where there are factors.
_SHARE_WITH_FACTORS = 1 / 10
#: The subsample's fit is held near the null model by this many average rows for each coefficient,
#: so that a level that it sees rarely or never stays finite.
_PRIOR_ROWS = 4
#: The subsample's fit stops at steps of this size. Its sampling noise is larger than what is left.
_ROUGH = 1.0
#: The most Hessians for a fit that is only a start.
_START_BUDGET = 12
#: Above this many numbers stored for each row, a Hessian costs far more than a gradient.
WIDE_ROWS = 100
#: Weights within this ratio of each other are as good as equal for a start.
_EVEN = 0.5
#: A scoring step can land exactly on an edge, so it is moved this share of the way to the constant fit.
_TOWARDS_CONSTANT = 0.1
#: The linear programme stops at this distance from the edges, in typical predictors, so that it is bounded.
_WIDEST_MARGIN = 0.5
#: Typical values are taken from this many rows.
_TYPICAL_ROWS = 300
#: From this many columns, a few hundred rows of dummies are quicker to hold sparse.
_SPARSE_FROM = 1000
#: Under a link with several maxima, the other starts include fits that are made this much steeper.
_STEEPER = 4.0
#: On up to so many rows they include random points, at which each column typically moves eta this far.
_RANDOM_UP_TO = 20_000
_RANDOM_DISTANCES = (1, 3, 10, 30) * 3


class InfeasibleError(ConvergenceError):
    """No coefficients give every row a possible mean."""


def regress(problem: Problem, eta: Vector, weights: Vector | None) -> tuple[Vector, Cholesky | None]:
    """Weighted least squares of eta - offset on X; and the factor of X.T W X, unless it is singular."""
    target = eta if problem.offset is None else eta - problem.offset

    def work(block: Design, rows: slice) -> list[Vector]:
        block_weights = None if weights is None else weights[rows]
        return [
            block.transposed_times(target[rows] if block_weights is None else block_weights * target[rows]),
            *block.gram_pieces(block_weights),
        ]

    products, *pieces = passes.add_up(problem.design, work, with_gram=True)
    gram = problem.design.gram_from(pieces)
    exact_factor = Cholesky.of(gram)
    factor = exact_factor or Cholesky.damped(gram)
    return (np.zeros(len(gram)) if factor is None else factor.solve(products)), exact_factor


def typical_predictor(problem: Problem) -> Vector:
    """The linear predictor of a model with only a constant, near enough to start from."""
    family = problem.family
    typical = mean(problem.y, problem.weights)
    if not 0 < typical < family.support[1]:
        typical = mean(family.starting_mean(problem.y, problem.weights), problem.weights)
    return np.repeat(family.link.predictor(np.array([typical])), len(problem.y))


def first_guess(problem: Problem, unweighted: Cholesky | None) -> Vector:
    """One scoring step from means that lie next to the outcomes, or else any possible point.

    ``unweighted`` is the factor of the design's Gram matrix, if it is known.
    """

    def nearest(eta: Vector, weights: Vector | None) -> Vector:
        if unweighted is None or (weights is not None and weights.min() < _EVEN * weights.max()):
            return regress(problem, eta, weights)[0]
        target = eta if problem.offset is None else eta - problem.offset
        return unweighted.solve(passes.transposed_times(problem.design, target))

    family = problem.family
    eta = family.link.predictor(family.starting_mean(problem.y, problem.weights))
    score, weight = problem.score_and_information(eta)
    beta = nearest(eta + score / weight, weight)
    if family.is_unbounded and problem.offset is None and family.is_binomial:
        return beta
    # The constant is the safer start wherever outliers or offsets throw the scoring step far.
    constant = nearest(typical_predictor(problem), None)
    if not family.link.unitless or not family.is_unbounded:
        beta = (1 - _TOWARDS_CONSTANT) * beta + _TOWARDS_CONSTANT * constant
    objective = half_deviance(problem, Information.NONE)
    values = np.array([objective(start, False).value for start in (beta, constant)])
    if np.isfinite(values).any():
        return (beta, constant)[int(np.where(np.isfinite(values), values, np.inf).argmin())]
    return _feasible(problem)


def constant_guess(problem: Problem) -> Vector:
    """The coefficients nearest to a constant mean, or else any possible point."""
    eta = typical_predictor(problem)
    if problem.offset is not None:
        eta += problem.offset - mean(problem.offset, problem.weights)
    beta = regress(problem, eta, problem.weights)[0]
    is_possible = np.isfinite(half_deviance(problem, Information.NONE)(beta, False).value)
    return beta if is_possible else _feasible(problem)


def multistart_points(problem: Problem, beta: Vector, seed: int) -> Iterator[Vector]:
    """Other starts, under a link whose heavy tails allow several maxima. ``beta`` is one maximum.

    Each maximum treats other rows as outliers. So the starts are zero and the constant fit; the logistic
    fit, which treats no row so; steeper forms of it and of ``beta``; and, on few rows, random points around
    ``beta`` and zero.
    """
    size = len(problem.y)
    column_sizes = np.sqrt(passes.gram(problem.design).diagonal())
    logistic = half_deviance(
        replace(problem, family=replace(problem.family, link=LOGIT)), Information.OBSERVED
    )
    zero = np.zeros_like(beta)
    stopping = Stopping(column_sizes, move=_ROUGH, longest=LOGIT_RANGE * size**0.5)
    logistic_beta = minimise(logistic, zero, stopping, _START_BUDGET).beta
    yield from (zero, constant_guess(problem), _STEEPER * beta, logistic_beta, _STEEPER * logistic_beta)
    if size <= _RANDOM_UP_TO:
        generator = np.random.default_rng(seed)
        for distance in _RANDOM_DISTANCES:
            yield from generator.normal([beta, zero], distance * size**0.5 / column_sizes)


def _feasible(problem: Problem) -> Vector:
    """The coefficients that keep every row furthest inside the link's range, by linear programming."""
    x = problem.design.sparse()
    unit = abs(float(typical_predictor(problem)[0])) or 1.0
    column_maxima = floats(abs(x).max(axis=0).toarray()).ravel()
    offset = np.zeros(x.shape[0]) if problem.offset is None else problem.offset
    ends = [
        (sign, end) for sign, end in zip((-1, 1), problem.family.valid_range, strict=True) if np.isfinite(end)
    ]
    if ends:
        margin = np.ones((x.shape[0], 1))
        result = linprog(
            np.append(np.zeros(len(column_maxima)), -1),
            sparse.vstack(
                [sparse.hstack([sign * x.multiply(1 / column_maxima), margin]) for sign, _ in ends]
            ),
            np.concatenate([sign * (end - offset) / unit for sign, end in ends]),
            bounds=[(None, None)] * len(column_maxima) + [(None, _WIDEST_MARGIN)],
        )
        if result.success and result.x[-1] > 0:
            return floats(result.x[:-1] * unit / column_maxima)
    raise InfeasibleError(
        f"No coefficients give every row a possible mean under the {problem.family.link.name} link. "
        "Check the offset, keep the intercept, or use a link that cannot leave the range, such as "
        "log or logit."
    )


def stratified_rows(strata: Sequence[Mask], wanted: int) -> tuple[Indices, Vector]:
    """About so many rows, with no stratum scarce among them, and how many rows each stands for."""
    generator = np.random.default_rng(0)
    drawn = []
    multiples = []
    for members in strata:
        stratum = np.flatnonzero(members)
        # One row from each of equal runs: sorted and periodic data are both covered evenly.
        stride = max(1, len(stratum) // max(wanted // len(strata), wanted * len(stratum) // len(members)))
        runs = np.arange(0, len(stratum) - stride + 1, stride)
        drawn.append(stratum[runs + generator.integers(stride, size=len(runs))])
        multiples.append(np.full(len(runs), len(stratum) / max(len(runs), 1)))
    return np.concatenate(drawn), np.concatenate(multiples)


@dataclass(frozen=True)
class Subsample:
    """Some rows, reweighted to stand for all. Events and non-events are drawn apart, so rare ones survive."""

    problem: Problem
    rows: Indices
    #: The rows of the whole that each row stands for.
    multiples: Vector

    @classmethod
    def of(cls, problem: Problem) -> Subsample | None:
        """A subsample, where the problem is large enough to gain from one."""
        if (size := len(problem.y)) < LEAST_REDUCTION * SUBSAMPLE_ROWS:
            return None
        wanted = max(SUBSAMPLE_ROWS, SUBSAMPLE_ROWS_EACH * problem.design.width, int(size * _SUBSAMPLE_SHARE))
        if problem.design.has_factors:
            wanted = max(wanted, int(size * _SHARE_WITH_FACTORS))
        if size < LEAST_REDUCTION * wanted:
            return None
        positive = problem.y > 0
        rows, multiples = stratified_rows([positive, ~positive], wanted)
        part = problem.rows(rows)
        return cls(replace(part, weights=part.weighted(multiples)), rows, multiples)

    def fit(self, design: Design, stopping: Stopping, gram: Matrix | None) -> tuple[Vector, Cholesky | None]:
        """Approximate coefficients and Hessian for the whole, given its working design.

        ``gram`` is that design's Gram matrix on these rows, under their weights, if it is known.
        """
        problem = self.problem.on(design)
        eta = level = typical_predictor(problem)
        if problem.offset is not None:
            level = level - mean(problem.offset, problem.weights)
            eta = level + problem.offset
        gram = passes.gram(design, problem.weights) if gram is None else gram
        information = problem.score_and_information(eta)[1]
        strength = _PRIOR_ROWS * information.mean() * np.nan_to_num(typical_squares(design), nan=1.0)
        # At a constant mean the Hessian is a multiple of the Gram matrix, so the first step needs no other.
        mean_information = float(information.sum()) / count(eta, problem.weights)
        gram_factor = Cholesky.damped(gram)
        guess = Cholesky.damped(plus_diagonal(mean_information * gram, strength))
        centre = (
            np.zeros(len(gram))
            if gram_factor is None
            else gram_factor.solve(passes.transposed_times(design, problem.weighted(level)))
        )
        objective = with_ridge(half_deviance(problem, Information.OBSERVED), centre, strength)
        result = minimise(
            objective,
            centre,
            replace(stopping, move=_ROUGH),
            _START_BUDGET,
            reuse_below=REUSE_BELOW if design.row_size > WIDE_ROWS else 0.0,
            guess=guess,
        )
        return result.beta, result.factor


def typical_squares(design: Design) -> Vector:
    """The mean square of each column's non-zero values in a few hundred rows, or NaN if they have none."""
    rows = design.rows(np.linspace(0, design.size - 1, min(design.size, _TYPICAL_ROWS)).astype(np.intp))
    if design.width > max(4 * design.row_size, _SPARSE_FROM):
        entries = rows.sparse()
        return floats(entries.power(2).sum(axis=0) / (entries != 0).sum(axis=0))
    values = rows.dense()
    return floats((values**2).sum(axis=0) / np.count_nonzero(values, axis=0))
