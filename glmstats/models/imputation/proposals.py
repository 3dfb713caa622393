"""Values that a missing predictor could have, given the other predictors alone.

Each regression is refitted under random weights, the Bayesian bootstrap, so its own uncertainty is drawn too.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.encoder import Structure
from glmstats.design.matrix import Design
from glmstats.engine.classes import ClassProblem
from glmstats.engine.families.classes import Softmax
from glmstats.engine.newton import Stopping, minimise, with_ridge
from glmstats.models.rows.missing import imputed_rows

#: A factor can be imputed, or help to impute others, with up to so many levels.
MOST_LEVELS = 50
#: So many donors' values compete with a row's present one.
_DONORS = 7
#: Donors are the rows within this share of all in predicted mean, and at least so many, to either side.
_WINDOW_SHARE = 0.05
_LEAST_WINDOW = 10
#: A value that has this share of the rows, such as 0, is donated as it is. At an end, it is a bound.
_HEAP = 0.05
#: A number with so few values, each in several rows on average, is a scale that has no others.
_FEW_VALUES = 12
_ROWS_FOR_EACH = 5
#: The prior deviation of a standardised log odds ratio. It keeps a separated regression finite.
_PRIOR_DEVIATION = 2.5
#: The ridge of a linear regression, as a share of the rows. It only keeps collinear columns solvable.
_RIDGE = 1e-6
_MOST_STEPS = 30


@dataclass(eq=False)
class Variable:
    """A predictor's present values: numbers, or a factor's codes."""

    name: str
    values: Vector
    #: The factor, if it is one; and where it has gaps.
    factor: Categories | None
    gaps: Indices
    #: If it is discrete, its values.
    distinct: Vector | None

    @classmethod
    def of(cls, name: str, columns: Columns, *, is_factor: bool) -> Variable:
        column = columns[name]
        factor = column if isinstance(column, Categories) else None
        values = floats(column.codes) if isinstance(column, Categories) else column.copy()
        distinct = np.unique(values)
        is_discrete = is_factor or factor is not None or len(distinct) <= 2
        gaps = np.flatnonzero(imputed_rows([name], columns))
        return cls(name, values, factor, gaps, distinct if is_discrete else None)

    @property
    def observed(self) -> Vector:
        return np.delete(self.values, self.gaps)

    def column(self, values: Vector) -> Column:
        return values if self.factor is None else replace(self.factor, codes=values.astype(np.intp))

    def regressors(self) -> Matrix:
        return regressors(self.values, self.distinct)


def variables_of(structure: Structure, columns: Columns) -> list[Variable]:
    factors = {each.expression.bare for each in structure.factors if each.levels is not None}
    return [Variable.of(name, columns, is_factor=name in factors) for name in structure.terms_by_variable]


def regressors(values: Vector, distinct: Vector | None) -> Matrix:
    """Standardised columns, as rows: the numbers, or else an indicator of each value after the first."""
    if distinct is None:
        rows = values[None]
    elif len(distinct) <= MOST_LEVELS:
        rows = floats(values == distinct[1:, None])
    else:
        rows = np.zeros((0, len(values)))
    centred = rows - rows.mean(axis=1, keepdims=True)
    return floats(centred / np.maximum(np.sqrt((centred**2).mean(axis=1, keepdims=True)), 1e-300))


class Candidates(NamedTuple):
    """A row for each candidate and a column for each gap, with the logs of their prior weights."""

    values: Matrix
    log_weights: Matrix | float


class Proposal(Protocol):
    def refit(self, values: Vector, others: Matrix, weights: Vector) -> None:
        """Draw the regression of the completed ``values`` on the rows of ``others``."""

    def candidates(self, values: Vector, gaps: Indices, generator: np.random.Generator) -> Candidates: ...

    @property
    def is_exhaustive(self) -> bool:
        """Whether the candidates are every possible value, so that one round of choosing is enough."""


class Donors:
    """Predictive mean matching. A donor's value is moved by the gap between the two rows' means."""

    is_exhaustive = False

    def __init__(self, observed: Vector, least_window: int = _LEAST_WINDOW) -> None:
        self.least_window = least_window
        self.distinct, counts = np.unique(observed, return_counts=True)
        is_heap = counts >= max(_HEAP * len(observed), 2)
        self.heaps = self.distinct[is_heap]
        self.is_scale = len(counts) <= min(_FEW_VALUES, len(observed) / _ROWS_FOR_EACH)
        self.is_whole = not (self.distinct % 1).any()
        self.highest = self.distinct[-1] if is_heap[-1] else np.inf
        self.lowest = self.distinct[0] if is_heap[0] else -np.inf
        if self.distinct[0] >= 0:
            self.lowest = max(self.lowest, 0.0)

    def refit(self, values: Vector, others: Matrix, weights: Vector) -> None:
        weighted = others * weights
        gram = weighted @ others.T
        gram.flat[:: len(gram) + 1] += _RIDGE * weights.sum()
        self.means = np.linalg.solve(gram, weighted @ (values - values.mean())) @ others
        self.order = np.argsort(self.means)
        self.ranks = np.empty_like(self.order)
        self.ranks[self.order] = np.arange(len(values))
        self.cumulative = np.append(0, np.cumsum(weights[self.order]))
        self.is_tied = np.diff(self.means[self.order]) == 0

    def _windows(self, gaps: Indices) -> tuple[Indices, Indices]:
        """The same number of rows to either side, so that the ends are not pulled inwards; and all ties."""
        size = len(self.order)
        ranks = self.ranks[gaps]
        reach = np.maximum(
            np.minimum(np.minimum(ranks, size - 1 - ranks), int(_WINDOW_SHARE * size)), self.least_window
        )
        first = np.maximum(ranks - reach, 0)
        end = np.minimum(ranks + reach + 1, size)
        if not self.is_tied.any():
            return first, end
        means = self.means[self.order]
        tied_first, tied_end = (means.searchsorted(means[ranks], side) for side in ("left", "right"))
        is_large = tied_end - tied_first > reach
        return np.where(is_large, tied_first, first), np.where(is_large, tied_end, end)

    def candidates(self, values: Vector, gaps: Indices, generator: np.random.Generator) -> Candidates:
        first, end = (self.cumulative[each] for each in self._windows(gaps))
        points = (first + generator.random((_DONORS, len(gaps))) * (end - first)).ravel()
        donors = self.order[np.maximum(self.cumulative.searchsorted(points) - 1, 0)].reshape(_DONORS, -1)
        donated = values[donors]
        moved = self._rounded(donated + self.means[gaps] - self.means[donors])
        stays = (moved < self.lowest) | (moved > self.highest) | np.isin(donated, self.heaps)
        return Candidates(np.vstack([values[gaps], np.where(stays, donated, moved)]), 0.0)

    def _rounded(self, values: Matrix) -> Matrix:
        if self.is_scale:
            midpoints = self.distinct[:-1] + np.diff(self.distinct) / 2
            return floats(self.distinct[midpoints.searchsorted(values)])
        return values.round() if self.is_whole else values


@dataclass
class Levels:
    """A multinomial regression, for a factor or a number with two values."""

    distinct: Vector
    beta: Vector | None = None
    is_exhaustive = True

    def refit(self, values: Vector, others: Matrix, weights: Vector) -> None:
        problem = ClassProblem(
            Design.of(others.T), self.distinct.searchsorted(values), Softmax(len(self.distinct)), weights
        )
        size = problem.stack.size
        strength = np.where(np.arange(size) % len(others), 1, 0.01) / _PRIOR_DEVIATION**2
        # From the last draw, one Newton step usually lands well within a standard error of the optimum.
        stopping = Stopping(np.ones(size), move=0.5, gain=10.0 * size)
        start = problem.null_coefficients() if self.beta is None else self.beta
        self.beta = minimise(
            with_ridge(problem.objective, np.zeros(size), strength), start, stopping, _MOST_STEPS
        ).beta
        self.scores = Softmax.with_reference(problem.stack.coefficients(self.beta) @ others)

    def candidates(self, values: Vector, gaps: Indices, generator: np.random.Generator) -> Candidates:
        return Candidates(self.distinct[:, None].repeat(len(gaps), axis=1), self.scores[:, gaps])
