"""Losses as a penalty sees them: a mean over rows, on columns of mean 0 and deviation 1.

The columns themselves are never scaled. Only coefficients, gradients and Hessians are.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmstats.core.arrays import Indices, Mask, Matrix, Vector, count, floats, mean, total
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.basis import Basis, check_range
from glmstats.engine.families.base import Information
from glmstats.engine.newton import Objective
from glmstats.engine.problem import Problem, half_deviance
from glmstats.engine.starts import first_guess

#: A column whose variance is below this share of its mean square is centred row by row first.
_OFF_CENTRE = 1e-6
#: And below this share it is constant.
_CONSTANT = 1e-13
#: Below this many operations, a fresh Hessian costs no more than a step.
_CHEAP = 2e6
#: A design of up to this many numbers is copied.
_COPIED_UP_TO = 3_000_000
#: But not if the copy would hold more than this many times the numbers that the design stores.
_MOST_GROWTH = 8
#: Least squares with up to this many columns, and more rows than that, is solved from its Gram matrix.
_GRAM_UP_TO = 1500


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """The map from standardised coefficients to those of the columns as they stand.

    A slope is divided by its column's ``spread``, and its intercept loses slope * ``centre``.
    """

    centre: Vector
    spread: Vector
    is_penalised: Mask
    #: Intercepts. A column that is neither penalised nor free is constant, and keeps a coefficient of 0.
    is_free: Mask
    #: For each column, the intercept that absorbs its centre.
    intercept_of: Indices

    @classmethod
    def of(cls, means: Vector, squares: Vector, has_intercept: bool) -> Scaling:
        """From each column's mean and mean square. An intercept stands first."""
        variance = squares - means**2
        varies = variance > _CONSTANT * squares
        is_free = np.zeros(len(means), dtype=bool)
        is_free[np.flatnonzero(~varies & (squares > 0))[:1]] = True
        centre = np.where(varies & has_intercept, means, 0.0)
        return cls(
            centre=centre,
            spread=np.sqrt(np.where(varies, variance, 1)),
            is_penalised=varies,
            is_free=is_free,
            intercept_of=np.zeros(len(means), np.intp),
        )

    @classmethod
    def of_rows(cls, design: Design, weights: Vector | None, has_intercept: bool) -> Scaling:
        return cls.of(*_moments(design, weights), has_intercept)

    def tiled(self, copies: int) -> Scaling:
        """For several sets of coefficients on the same columns."""
        width = len(self.centre)
        return Scaling(
            centre=np.tile(self.centre, copies),
            spread=np.tile(self.spread, copies),
            is_penalised=np.tile(self.is_penalised, copies),
            is_free=np.tile(self.is_free, copies),
            intercept_of=np.arange(copies).repeat(width) * width,
        )

    def original(self, standardised: Vector) -> Vector:
        beta = standardised / self.spread
        return floats(beta - np.bincount(self.intercept_of, beta * self.centre, len(beta)))

    def gradient(self, gradient: Vector) -> Vector:
        """The gradient by the standardised coefficients, from that by the columns' coefficients."""
        return floats((gradient - self.centre * gradient[self.intercept_of]) / self.spread)

    def hessian(self, hessian: Matrix, columns: Indices) -> Matrix:
        """The same for the Hessian in some ``columns``, which are sorted and include their intercepts."""
        centre = self.centre[columns]
        spread = self.spread[columns]
        intercept_of = np.searchsorted(columns, self.intercept_of[columns])
        for _ in range(2):  # once on each side
            hessian = ((hessian - centre * hessian[:, intercept_of]) / spread).T
        return np.ascontiguousarray(hessian)


def _moments(design: Design, weights: Vector | None) -> tuple[Vector, Vector]:
    """Each column's weighted mean and mean square."""

    def work(block: Design, rows: slice) -> list[Any]:
        row_weights = np.ones(block.size) if weights is None else weights[rows]
        return [block.transposed_times(row_weights), block.squares(row_weights), row_weights.sum()]

    sums, squares, size = passes.add_up(design, work)
    return sums / size, squares / size


def centred(design: Design, weights: Vector | None, has_intercept: bool) -> Basis:
    """A basis that centres the columns, such as timestamps, whose spread their mean would swamp."""
    means, squares = _moments(design, weights)
    check_range(design, np.sqrt(squares))
    replaced = {}
    for column in np.flatnonzero(has_intercept & (squares - means**2 < _OFF_CENTRE * squares))[1:].tolist():
        values = design.column(column)
        centre = mean(values, weights) if np.ptp(values) > 0 else values[0]
        replaced[column] = floats(np.bincount([0, column], [-centre, 1], design.width))
    return Basis(design.width, np.arange(design.width), replaced)


class Loss(ABC):
    """Half the mean deviance, as a function of standardised coefficients."""

    is_quadratic = False

    def __init__(self, scaling: Scaling, start: Vector) -> None:
        self.scaling = scaling
        self.start = start
        self.is_penalised = scaling.is_penalised
        self.is_free = scaling.is_free

    def is_cheap(self, columns: int) -> bool:
        """Whether a fresh Hessian in so many columns costs no more than a step."""
        return True

    @abstractmethod
    def at(self, beta: Vector) -> tuple[float, Vector]:
        """The value and the gradient."""

    @abstractmethod
    def hessian(self, beta: Vector, columns: Indices) -> Matrix:
        """The Hessian in some columns."""


class ObjectiveLoss(Loss):
    """Any objective that is a sum over ``size`` rows."""

    def __init__(self, objective: Objective, size: float, scaling: Scaling, start: Vector) -> None:
        super().__init__(scaling, start)
        self.objective = objective
        self.size = size

    def at(self, beta: Vector) -> tuple[float, Vector]:
        value, gradient, _ = self.objective(self.scaling.original(beta), False)
        return value / self.size, self.scaling.gradient(gradient / self.size)

    def hessian(self, beta: Vector, columns: Indices) -> Matrix:
        hessian = self.objective(self.scaling.original(beta), True).hessian
        assert hessian is not None
        return self.scaling.hessian(hessian[np.ix_(columns, columns)] / self.size, columns)


def _start(problem: Problem, scaling: Scaling) -> Vector:
    """The null model's standardised coefficients; or, if its means are impossible, some that are not."""
    start = np.zeros(problem.design.width)
    free = np.flatnonzero(scaling.is_free)
    if len(free):
        start[free] = first_guess(problem.on(Design.of(problem.design.column(int(free[0]))[:, None])), None)
    elif not problem.family.is_unbounded:
        eta = np.zeros_like(problem.y) if problem.offset is None else problem.offset
        if not np.isfinite(problem.family.terms(problem.y, eta, Information.NONE).loss).all():
            return first_guess(problem, None) * scaling.spread
    return start


def _hessian_weights(problem: Problem, eta: Vector) -> Vector:
    """The observed information, unless it is negative anywhere."""
    weights = problem.family.terms(problem.y, eta, Information.OBSERVED).weight
    assert weights is not None
    return problem.weighted(weights) if weights.min() >= 0 else problem.score_and_information(eta)[1]


class RowLoss(ObjectiveLoss):
    """A generalized linear model's loss. Its Hessian touches only the columns asked for."""

    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        objective = half_deviance(problem, Information.NONE)
        super().__init__(objective, count(problem.y, problem.weights), scaling, _start(problem, scaling))
        self.problem = problem
        self.is_quadratic = problem.family.is_least_squares

    def is_cheap(self, columns: int) -> bool:
        return self.problem.design.size * min(self.problem.design.row_size, columns) ** 2 < _CHEAP

    def hessian(self, beta: Vector, columns: Indices) -> Matrix:
        problem = self.problem
        weights = self.problem.weights
        design = problem.design if len(columns) == len(beta) else problem.design.narrowed(columns)
        if not self.is_quadratic:
            eta = problem.on(design).predictor(self.scaling.original(beta)[columns])
            weights = _hessian_weights(problem, eta)
        return self.scaling.hessian(passes.gram(design, weights) / self.size, columns)


class CopiedLoss(Loss):
    """The same loss on a standardised copy of a small design, whose columns are quick to pick out."""

    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        super().__init__(scaling, _start(problem, scaling))
        self.problem = problem
        self.is_quadratic = problem.family.is_least_squares
        self.size = count(problem.y, problem.weights)
        self.saturated_loss = problem.family.saturated_loss(problem.y, problem.weights)
        self.columns = problem.design.transposed()
        self.columns -= scaling.centre[:, None]
        self.columns /= scaling.spread[:, None]

    def is_cheap(self, columns: int) -> bool:
        return len(self.problem.y) * columns**2 < _CHEAP

    def _predictor(self, beta: Vector) -> Vector:
        used = (beta != 0).nonzero()[0]
        eta = beta[used] @ self.columns[used] if 3 * len(used) < len(beta) else beta @ self.columns
        return floats(eta if self.problem.offset is None else eta + self.problem.offset)

    def at(self, beta: Vector) -> tuple[float, Vector]:
        problem = self.problem
        loss, score, _ = problem.family.terms(problem.y, self._predictor(beta), Information.NONE)
        value = (total(loss, problem.weights) - self.saturated_loss) / self.size
        gradient = self.columns @ (problem.weighted(score) / -self.size)
        return value, gradient

    def hessian(self, beta: Vector, columns: Indices) -> Matrix:
        scaled = self.columns[columns]
        scaled *= np.sqrt(_hessian_weights(self.problem, self._predictor(beta)) / self.size)
        return floats(np.dot(scaled, scaled.T))


@dataclass(frozen=True)
class LeastSquaresSums:
    """All that least squares needs of some rows. Those of several folds add up."""

    size: float  # sum(w)
    columns: Vector  # X.T @ w
    gram: Matrix  # X.T @ diag(w) @ X
    products: Vector  # X.T @ (w * y), with the level and any offset taken off y
    squares: float  # w @ y**2

    @classmethod
    def of(cls, problem: Problem, level: float) -> LeastSquaresSums:
        """``level`` is taken off the outcome, which keeps the digits of one that is far from zero."""
        target = problem.y - level - (0 if problem.offset is None else problem.offset)

        def work(block: Design, rows: slice) -> list[Any]:
            weights = None if problem.weights is None else problem.weights[rows]
            w_and_wy = np.array(
                [problem.weighted(each, rows) for each in (np.ones(block.size), target[rows])]
            )
            return [
                w_and_wy[0].sum(),
                w_and_wy[1] @ target[rows],
                block.transposed_times_each(w_and_wy),
                *block.gram_pieces(weights),
            ]

        size, squares, (columns, products), *pieces = passes.add_up(problem.design, work, with_gram=True)
        gram = problem.design.gram_from(pieces)
        return cls(size=size, columns=columns, gram=gram, products=products, squares=squares)

    @classmethod
    def total(cls, parts: Sequence[LeastSquaresSums]) -> LeastSquaresSums:
        return cls(**{name: sum(getattr(part, name) for part in parts) for name in vars(parts[0])})  # type: ignore[arg-type]

    def mean_squares(self, betas: Matrix) -> Vector:
        """The mean squared residual under each row of coefficients."""
        residual_squares = self.squares + ((betas @ self.gram - 2 * self.products) * betas).sum(axis=1)
        return floats(residual_squares) / self.size


class SquaresLoss(Loss):
    """Least squares from its sums, with no further pass over the rows."""

    is_quadratic = True

    def __init__(self, sums: LeastSquaresSums, level: float, has_intercept: bool) -> None:
        scaling = Scaling.of(sums.columns / sums.size, sums.gram.diagonal() / sums.size, has_intercept)
        super().__init__(scaling, floats(level * scaling.is_free))
        self.gram = scaling.hessian(sums.gram / sums.size, np.arange(len(sums.gram)))
        self.products = scaling.gradient(sums.products / sums.size)
        self.squares = sums.squares / sums.size

    @staticmethod
    def suits(problem: Problem) -> bool:
        return problem.family.is_least_squares and problem.design.width <= min(_GRAM_UP_TO, len(problem.y))

    @staticmethod
    def level(problem: Problem, has_intercept: bool) -> float:
        return mean(problem.y, problem.weights) if has_intercept else 0.0

    def at(self, beta: Vector) -> tuple[float, Vector]:
        change = beta - self.start
        gradient = self.gram @ change - self.products
        return (self.squares + float(change @ (gradient - self.products))) / 2, gradient

    def hessian(self, beta: Vector, columns: Indices) -> Matrix:
        return self.gram[np.ix_(columns, columns)]


def loss_of(problem: Problem, has_intercept: bool) -> Loss:
    """The quickest form of a generalized linear model's loss."""
    if SquaresLoss.suits(problem):
        level = SquaresLoss.level(problem, has_intercept)
        return SquaresLoss(LeastSquaresSums.of(problem, level), level, has_intercept)
    design = problem.design
    scaling = Scaling.of_rows(problem.design, problem.weights, has_intercept)
    is_small = design.size * design.width <= min(_COPIED_UP_TO, _MOST_GROWTH * design.size * design.row_size)
    return (CopiedLoss if is_small else RowLoss)(problem, scaling)
