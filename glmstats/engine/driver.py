"""The one driver around the Newton loop: attempts, restarts and separation, for any likelihood."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from glmstats.core.arrays import Mask, Matrix, Vector
from glmstats.core.errors import ConvergenceError
from glmstats.engine.basis import Basis, Conditioned
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.newton import NewtonResult
from glmstats.engine.problem import Problem
from glmstats.engine.separation.estimability import NonEstimable
from glmstats.engine.separation.separated_rows import separation_signs
from glmstats.engine.shrinkage import Shrunk

type Status = Literal["converged", "separated", "boundary", "stopped"]
#: A descent that ends within this many standard errors of the maximum has converged.
NEAR_ENOUGH = 0.1
#: How many Hessians each attempt may compute. An ordinary fit needs fewer than the first.
BUDGETS = (12, 12, 25, 50, 100, 200, 400)


class OfClasses(NamedTuple):
    """The working ``columns`` of the design, in a model of many classes.

    Under separation, ``plane @ beta`` gives their coefficients, and ``infinite_margins`` is margins by rows.
    """

    columns: Basis | None = None
    plane: Matrix | None = None
    infinite_margins: Mask | None = None


class Descent(NamedTuple):
    """How many standard errors from the maximum gradient descent ended, and the deviance there."""

    distance: float
    least_deviance: float


class Intercepts(NamedTuple):
    """The sum of each row's random intercepts, which ``eta`` includes, and their effective number."""

    by_row: Vector
    edf: float


@dataclass(frozen=True, kw_only=True)
class Solution:
    """An optimum. Under separation ``beta`` and ``inverse`` are the limits on the other rows."""

    #: ``basis.expand(beta)`` gives the coefficients of the design's columns.
    basis: Basis
    beta: Vector
    #: The inverse of the information, for ``beta`` and at unit scale. None if no likelihood is maximised.
    inverse: Matrix | None = None
    deviance: float
    #: The deviance before each step, and at the end, with any penalty.
    history: tuple[float, ...] = ()
    #: Each row's linear predictor, in a model that has only one.
    eta: Vector = field(default_factory=lambda: np.zeros(0))
    non_estimable: NonEstimable | None = None
    #: The rows whose fitted mean is at an end of its range: separated, or held at an edge.
    separated: Mask | None = None
    on_edge: Mask | None = None
    #: Whether a parameter of the likelihood's shape, such as theta, ran to the end of its range.
    is_shape_on_edge: bool = False
    #: What only one kind of model or solver adds.
    classes: OfClasses = field(default_factory=OfClasses)
    descent: Descent | None = None
    shrunk: Shrunk | None = None
    intercepts: Intercepts | None = None

    @property
    def status(self) -> Status:
        if self.descent is not None and self.descent.distance > NEAR_ENOUGH:
            return "stopped"
        if self.separated is not None:
            return "separated"
        return "boundary" if self.on_edge is not None or self.is_shape_on_edge else "converged"

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        if self.non_estimable is None:
            return len(self.basis.kept)
        return self.basis.width - len(self.non_estimable.aliased)

    @property
    def effective_rank(self) -> float:
        """The same, with each shrunk coefficient counted by its effective degrees of freedom."""
        if self.shrunk is None or not self.shrunk.ridge.any():
            return self.rank
        return self.rank - len(self.beta) + float(self.shrunk.edf.sum())


class Start(NamedTuple):
    """Coefficients to begin from, and perhaps the factor of an approximate Hessian there."""

    beta: Vector
    factor: Cholesky | None = None


class Search(ABC):
    """What the driver needs of one kind of likelihood on one source of rows."""

    @property
    def budgets(self) -> tuple[int, ...]:
        return BUDGETS

    @abstractmethod
    def start(self) -> Start:
        """Where to begin, on the rows that are not set aside."""

    @abstractmethod
    def attempt(self, start: Start, budget: int) -> NewtonResult:
        """One run of the Newton loop. It counts as converged only at a sound optimum."""

    @abstractmethod
    def solution(self, result: NewtonResult, history: tuple[float, ...]) -> Solution:
        """The solution on all rows, from the attempt that converged and the deviances before its end."""

    @abstractmethod
    def failure(self, iterations: int) -> str:
        """What to tell the user when no attempt converges."""

    def better_start(self, result: NewtonResult) -> Start | None:
        """A point that is known to beat where an attempt ended, if there is one."""
        return None

    def set_aside_separated(self, result: NewtonResult) -> bool:
        """Test the rows that a failed attempt fits almost perfectly. Says whether any more are separated."""
        return False

    def resume(self, result: NewtonResult) -> Start:
        """Where to go on from, after an attempt that failed."""
        return Start(result.beta)


def maximise(search: Search) -> Solution:
    """Run attempts until one converges, or raise ``ConvergenceError``."""
    history: list[float] = []
    with np.errstate(all="ignore"):
        start = search.start()
        budgets = list(search.budgets)
        while budgets:
            result = search.attempt(start, budgets.pop(0))
            history += [2 * value for value in result.history[:-1]]
            if (better := search.better_start(result)) is not None:
                start = better
            elif result.converged:
                return search.solution(result, tuple(history))
            elif not np.isfinite(result.value):
                break
            elif search.set_aside_separated(result):
                start = search.start()
                budgets = list(search.budgets)
            else:
                start = search.resume(result)
    raise ConvergenceError(search.failure(len(history)))


def on_all_rows(values: np.ndarray, separated: Mask | None, fill: object) -> np.ndarray:
    """An array over all rows, with ``fill`` in the separated ones and ``values`` in the others."""
    if separated is None:
        return values
    result = np.empty(len(separated), dtype=values.dtype)
    result[~separated] = values
    result[separated] = fill
    return result


def solution_on_all_rows(
    problem: Problem, solution: Solution, conditioned: Conditioned, separated: Mask | None
) -> Solution:
    """Add the separated rows, at their infinite linear predictors, and what cannot be estimated.

    ``problem`` holds all rows. ``solution`` and ``conditioned`` are of those that are not separated.
    """
    if separated is None:
        aliasing = NonEstimable.of_aliasing(conditioned)
        return solution if aliasing is None else replace(solution, non_estimable=aliasing)
    separated_rows = problem if separated.all() else problem.rows(np.flatnonzero(separated))
    signs = separation_signs(separated_rows)
    assert signs is not None
    return replace(
        solution,
        eta=on_all_rows(solution.eta, separated, fill=signs * np.inf),
        deviance=solution.deviance + separated_rows.deviance(signs * np.inf),
        non_estimable=NonEstimable.of(conditioned, separated_rows.design, signs),
        separated=separated,
        on_edge=None if solution.on_edge is None else on_all_rows(solution.on_edge, separated, fill=False),
    )
