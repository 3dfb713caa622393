"""Gradient descent: by all rows, by batches or row by row, in textbook form or with automatic steps.

The maximum that Newton's method finds is the reference: it says when a descent is near enough, and
how far short it stopped. No step uses it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from glmstats.core.arguments import check_flag
from glmstats.core.arrays import Matrix, Vector, count, floats
from glmstats.core.errors import ConvergenceError, check_positive, check_seed
from glmstats.engine import passes
from glmstats.engine.basis import Basis
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.driver import NEAR_ENOUGH, Descent, Solution, on_all_rows
from glmstats.engine.families.base import Information
from glmstats.engine.newton import Point
from glmstats.engine.penalised.losses import Scaling
from glmstats.engine.problem import Problem, compacted, half_deviance
from glmstats.engine.starts import constant_guess

#: Between two full gradients, automatic stochastic descent draws this many rows for each coefficient.
_DRAWS_EACH = 10
#: It also draws enough for this many batches.
_FEWEST_STEPS = 10
#: Rows are drawn by leverage, mixed with this weight of equal chances so that no row is too unlikely.
_UNIFORM_WEIGHT = 0.1
#: After a step that succeeds, and gives no better estimate of the rate, the rate grows by this factor.
_RATE_GROWTH = 1.2
#: The dispersion counts as at least this share of the first loss, so that a perfect fit can be reached.
_LEAST_SCALE = 1e-12
_MOST_HALVINGS = 60


@dataclass(frozen=True, kw_only=True)
class GradientDescent:
    """Gradient descent on the mean loss, which is half the deviance over the number of rows.

    With a ``learning_rate`` this is the textbook method: it starts at zero and takes fixed steps.
    Without one it starts at the null model and chooses its own steps. With no stopping rule it ends
    within 0.1 standard errors of the maximum. A fit that ends further away has status ``"stopped"``.

    Parameters
    ----------
    learning_rate
        The multiple of the gradient that each step subtracts.
    batch_size
        The rows behind each step: all by default, or 1 for stochastic descent. An iteration is then
        one pass through the shuffled rows, or with automatic steps one run between full gradients.
    standardize
        Descend on centred and scaled columns, which automatic steps also decorrelate. The
        coefficients are reported on the original scale.
    loss_change, gradient_norm
        Stop when an iteration changes the mean loss by less, or leaves its gradient shorter, than this.
    max_iter, seed
        The most iterations, and the seed of the batches.

    Examples
    --------
    >>> import glmstats as gs
    >>> slow = gs.GradientDescent(learning_rate=0.1, max_iter=20)
    >>> gs.logit("vote ~ age + party", gs.datasets.election(), solver=slow).status
    'stopped'
    """

    learning_rate: float | None = None
    batch_size: int | None = None
    standardize: bool = True
    loss_change: float | None = None
    gradient_norm: float | None = None
    max_iter: int = 10_000
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("learning_rate", "batch_size", "loss_change", "gradient_norm"):
            if (value := getattr(self, name)) is not None:
                check_positive(name, value, whole=name == "batch_size")
        check_positive("max_iter", self.max_iter, whole=True)
        check_seed(self.seed)
        check_flag("standardize", self.standardize)


DESCENTS = {
    "gd": GradientDescent(),
    "sgd": GradientDescent(batch_size=1),
    "minibatch": GradientDescent(batch_size=32),
}


class _Iterates:
    """The iterates of one descent. Steps follow ``preconditioner @ gradient``, which standardises columns."""

    def __init__(self, problem: Problem, settings: GradientDescent, has_intercept: bool) -> None:
        self.problem = problem
        self.settings = settings
        self.objective = half_deviance(problem, Information.NONE)
        self.size = count(problem.y, problem.weights)
        self.generator = np.random.default_rng(settings.seed)
        width = problem.design.width
        self.start = np.zeros(width)
        if settings.learning_rate is None or not np.isfinite(self.objective(self.start, False).value):
            self.start = constant_guess(problem)
        self.weights = problem.score_and_information(problem.predictor(self.start))[1] / self.size
        self.preconditioner = self._preconditioner(has_intercept) if settings.standardize else np.eye(width)

    def _preconditioner(self, has_intercept: bool) -> Matrix:
        """The preconditioner: for automatic steps, the inverse information at the start.

        Otherwise it is A @ A.T, where A maps standardised coefficients to those of the columns.
        """
        design = self.problem.design
        if self.settings.learning_rate is None:
            factor = Cholesky.damped(passes.gram(design, self.weights))
            if factor is not None:
                return factor.inverse()
        scaling = Scaling.of_rows(design, self.problem.weights, has_intercept)
        axes = floats([scaling.original(axis) for axis in np.eye(design.width)])
        return floats(axes.T @ axes)

    def at(self, beta: Vector) -> Point:
        value, gradient, _ = self.objective(beta, False)
        return Point(value / self.size, gradient / self.size, None)

    def __iter__(self) -> Iterator[tuple[Vector, Point]]:
        beta = self.start
        point = self.at(self.start)
        rate = self.settings.learning_rate or 1.0
        while True:
            yield beta, point
            if self.settings.learning_rate is not None:
                beta = self._fixed_rate_iteration(beta, point, rate)
                point = self.at(beta)
                continue
            for _ in range(_MOST_HALVINGS):
                trial = self._automatic_iteration(beta, point, rate)
                if (trial_point := self.at(trial)).value < point.value:
                    break
                rate /= 2
            else:
                return
            # Barzilai and Borwein's rate, from the Hessian along the last step.
            change = trial_point.gradient - point.gradient
            if self.settings.batch_size is None and (along_step := (trial - beta) @ change) > 0:
                rate = float(along_step / (change @ self.preconditioner @ change))
            else:
                rate *= _RATE_GROWTH
            beta = trial
            point = trial_point

    def _batch_gradient(
        self, problem: Problem, rows: slice, beta: Vector, baseline_score: Vector | None = None
    ) -> Vector:
        """The mean gradient over some rows: -X.T @ (weights * (score - baseline_score)) / len(rows)."""
        block = problem.design.rows(rows)
        eta = problem.block_predictor(block, rows, beta)
        score = problem.family.terms(problem.y[rows], eta, Information.NONE).score
        if baseline_score is not None:
            score = score - baseline_score[rows]
        return -block.transposed_times(problem.weighted(score, rows)) / block.size

    def _batches(self, rows: int) -> Iterator[slice]:
        size = int(self.settings.batch_size or rows)
        return (slice(first, first + size) for first in range(0, rows, size))

    def _fixed_rate_iteration(self, beta: Vector, point: Point, rate: float) -> Vector:
        if self.settings.batch_size is None:
            return floats(beta - rate * (self.preconditioner @ point.gradient))
        rows = len(self.problem.y)
        shuffled = self.problem.rows(self.generator.permutation(rows))
        for batch in self._batches(rows):
            gradient = self._batch_gradient(shuffled, batch, beta)
            beta = beta - rate * rows / self.size * (self.preconditioner @ gradient)
        return beta

    def _automatic_iteration(self, beta: Vector, point: Point, rate: float) -> Vector:
        """With batches, this is the variance-reduced descent of Johnson and Zhang (2013).

        Each batch corrects the last full gradient, so its noise fades as the optimum nears. Rows are
        drawn in proportion to their leverage, so that a rare level is not missed.
        """
        if self.settings.batch_size is None:
            return floats(beta - rate * (self.preconditioner @ point.gradient))
        problem = self.problem
        batch_size = int(self.settings.batch_size)
        eta = problem.predictor(beta)
        leverage = (
            problem.score_and_information(eta)[1]
            * passes.quadratic_forms(problem.design, self.preconditioner)
            / self.size
        )
        chances = (leverage / leverage.sum() + _UNIFORM_WEIGHT / len(eta)) / (1 + _UNIFORM_WEIGHT)
        rows = self.generator.choice(
            len(eta), max(_DRAWS_EACH * len(beta), _FEWEST_STEPS * batch_size), p=chances
        )
        drawn = problem.rows(rows)
        drawn = replace(drawn, weights=drawn.weighted(1 / (self.size * chances[rows])))
        baseline_score = problem.family.terms(drawn.y, eta[rows], Information.NONE).score
        # A batch's Hessian exceeds the whole's by about 1 + total leverage / batch size. Halving is a margin.
        rate *= 0.5 / (1 + leverage.sum() / batch_size)
        for batch in self._batches(len(rows)):
            gradient = point.gradient + self._batch_gradient(drawn, batch, beta, baseline_score)
            beta = beta - rate * (self.preconditioner @ gradient)
        return beta


def descend(
    problem: Problem, settings: GradientDescent, best: Solution, scale: float, has_intercept: bool
) -> Solution:
    """Descend on the columns that the maximum ``best`` keeps. ``scale`` is the dispersion there."""
    on_original_columns = settings.learning_rate is not None or not settings.standardize
    has_no_maximum = on_original_columns and best.separated is not None
    separated = None if has_no_maximum else best.separated
    rest = problem if separated is None else problem.rows(np.flatnonzero(~separated))
    kept = best.basis.kept
    if has_no_maximum and best.non_estimable is not None:
        kept = np.setdiff1d(np.arange(best.basis.width), best.non_estimable.aliased).astype(np.intp)
    if len(kept) == 0:
        return best
    basis = Basis(best.basis.width, kept) if on_original_columns else best.basis
    with np.errstate(all="ignore"):
        working = compacted(rest.on(basis.apply(rest.design)))
        iterates = _Iterates(working, settings, has_intercept)
        scale = max(np.nan_to_num(scale), _LEAST_SCALE * iterates.at(iterates.start).value)
        target_deviance = best.deviance + scale * (NEAR_ENOUGH / 2) ** 2
        target_loss = -np.inf if has_no_maximum else target_deviance / (2 * iterates.size)
        beta, losses = _run(iterates, target_loss)
        eta = working.predictor(beta)
    history = tuple(2 * iterates.size * loss for loss in losses)
    eta = eta if separated is None else on_all_rows(eta, separated, best.eta[separated])
    ended = replace(best, eta=eta, deviance=history[-1], history=history)
    if has_no_maximum:
        aliasing = best.non_estimable and best.non_estimable.without_separation()
        return replace(
            ended,
            basis=basis,
            beta=beta,
            inverse=None,
            non_estimable=aliasing,
            separated=None,
            descent=Descent(np.inf, best.deviance),
        )
    distance = float(np.sqrt(max(history[-1] - best.deviance, 0) / scale)) if scale else 0.0
    beta = best.basis.reduce(basis.expand(beta)) if on_original_columns else beta
    return replace(
        ended,
        beta=beta,
        descent=Descent(distance, best.deviance),
        inverse=None if distance > NEAR_ENOUGH else best.inverse,
    )


def _run(iterates: _Iterates, target_loss: float) -> tuple[Vector, list[float]]:
    """The last coefficients, and the loss at each iterate. With no other rule it ends at ``target_loss``."""
    settings = iterates.settings
    beta = iterates.start
    has_rule = settings.loss_change is not None or settings.gradient_norm is not None
    losses: list[float] = []
    for beta, (loss, gradient, _) in iterates:  # noqa: B007
        change = abs(loss - losses[-1]) if losses else np.inf
        losses.append(loss)
        if not np.isfinite(loss):
            raise ConvergenceError(
                f"Gradient descent left the possible values after {len(losses) - 1:,} iterations. Use a "
                "smaller learning_rate, or leave it out to have the steps chosen."
            )
        if (
            len(losses) > settings.max_iter
            or change < (settings.loss_change or 0)
            or (loss <= target_loss and not has_rule)
        ):
            break
        if (
            settings.gradient_norm
            and gradient @ iterates.preconditioner @ gradient < settings.gradient_norm**2
        ):
            break
    return beta, losses
