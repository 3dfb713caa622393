"""Distributions over several classes, as functions of one linear predictor for each class but one.

Arrays have a row for each predictor or class, and a column for each row of the data. A *margin* is a
linear function of the predictors whose growth can only improve a row's fit. Under separation some
margins are infinite, and a mask marks them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from glmstats.core.arrays import Indices, Mask, Matrix, Vector, floats

#: The second derivatives by each pair of predictors (k, l) with k <= l. Pairs left out are zero.
type PairWeights = dict[tuple[int, int], Vector]
#: A probability below this has underflowed; dividing by it must stay finite.
_SMALLEST_PROBABILITY = 1e-300


class ClassTerms(NamedTuple):
    """Each row's negative log-likelihood, and its derivatives."""

    loss: Vector
    score: Matrix
    weights: PairWeights


@dataclass(frozen=True)
class ClassFamily(ABC):
    classes: int
    name: ClassVar[str]
    #: Whether the predictors share their slopes and differ only in their intercepts.
    is_parallel: ClassVar[bool]

    @abstractmethod
    def probabilities(self, eta: Matrix) -> Matrix:
        """Each class's probability."""

    @abstractmethod
    def slopes(self, p: Matrix, which: int) -> Matrix:
        """The derivative of one class's probability by each predictor, at these probabilities."""

    @abstractmethod
    def second_derivatives(self, p: Matrix, which: int, change: Matrix) -> Matrix:
        """The derivative of ``slopes`` along a change in the predictors."""

    @abstractmethod
    def predictors(self, shares: Vector) -> Vector:
        """The predictors that give these probabilities."""

    @abstractmethod
    def terms(self, y: Indices, eta: Matrix, infinite: Mask | None, with_weights: bool) -> ClassTerms:
        """Loss, score and observed information."""

    @abstractmethod
    def margins(self, y: Indices, eta: Matrix) -> Matrix:
        """Each row's margins, with NaN in the places that it does not use."""

    @abstractmethod
    def contrasts(self, y: Indices, places: Indices) -> Matrix:
        """For rows of these classes, the weights on the predictors of the margins in these places."""


class Softmax(ClassFamily):
    """The multinomial logit. Each predictor is the log-odds of a class against the first."""

    name = "multinomial"
    is_parallel = False

    @staticmethod
    def with_reference(eta: Matrix) -> Matrix:
        return np.vstack([np.zeros((1, eta.shape[1])), eta])

    def probabilities(self, eta: Matrix) -> Matrix:
        return floats(special.softmax(self.with_reference(eta), axis=0))

    def second_derivatives(self, p: Matrix, which: int, change: Matrix) -> Matrix:
        log_p_change = self.with_reference(change) - (p[1:] * change).sum(axis=0)
        return floats(self.slopes(p, which) * log_p_change[which] - p[which] * p[1:] * log_p_change[1:])

    def slopes(self, p: Matrix, which: int) -> Matrix:
        return floats(p[which] * ((np.arange(1, self.classes) == which)[:, None] - p[1:]))

    def predictors(self, shares: Vector) -> Vector:
        return floats(np.log(shares[1:] / shares[0]))

    def terms(self, y: Indices, eta: Matrix, infinite: Mask | None, with_weights: bool) -> ClassTerms:
        p = self.with_reference(eta)
        observed = y * len(y) + np.arange(len(y))  # where each row's class stands in p.ravel()
        if infinite is not None:
            p[infinite] = -np.inf
        p -= p.max(axis=0)
        loss = -p.take(observed)
        np.exp(p, out=p)
        denominator = p.sum(axis=0)
        p /= denominator
        pairs = [(k, j) for k in range(self.classes - 1) for j in range(k, self.classes - 1)]
        weights = {(k, j): p[k + 1] * ((k == j) - p[j + 1]) for k, j in pairs} if with_weights else {}
        p.ravel()[observed] -= 1
        return ClassTerms(loss + np.log(denominator), -p[1:], weights)

    def margins(self, y: Indices, eta: Matrix) -> Matrix:
        all_classes = self.with_reference(eta)
        return np.where(
            np.arange(self.classes)[:, None] == y, np.nan, all_classes[y, np.arange(len(y))] - all_classes
        )

    def contrasts(self, y: Indices, places: Indices) -> Matrix:
        axes = np.eye(self.classes)[:, 1:]
        return floats(axes[y] - axes[places])


class Cumulative(ClassFamily):
    """The proportional odds model. Each predictor is the log-odds of a class or any below it."""

    name = "ordinal"
    is_parallel = True

    @staticmethod
    def _padded(eta: Matrix) -> Matrix:
        end = np.full((1, eta.shape[1]), np.inf)
        return np.vstack([-end, eta, end])

    def probabilities(self, eta: Matrix) -> Matrix:
        ends = self._padded(eta)
        low = ends[:-1]
        high = ends[1:]
        # A product, not a difference, keeps its digits in both tails.
        between = special.expit(high) * special.expit(-low) * -np.expm1(low - high)
        return floats(np.where(low == high, 0.0, between))

    def second_derivatives(self, p: Matrix, which: int, change: Matrix) -> Matrix:
        return floats(self.slopes(p, which) * (1 - 2 * np.cumsum(p, axis=0)[:-1]) * change)

    def slopes(self, p: Matrix, which: int) -> Matrix:
        signs = np.eye(self.classes, self.classes - 1) - np.eye(self.classes, self.classes - 1, -1)
        return floats(signs[which][:, None] * np.cumsum(p, axis=0)[:-1] * np.cumsum(p[::-1], axis=0)[-2::-1])

    def predictors(self, shares: Vector) -> Vector:
        return floats(special.logit(np.cumsum(shares)[:-1]))

    def terms(self, y: Indices, eta: Matrix, infinite: Mask | None, with_weights: bool) -> ClassTerms:
        """Loss, score and observed information.

        A row's margins are ``upper`` = logit P(Y <= y) and ``lower`` = logit P(Y >= y). Their sum is the
        width of its class, and P(Y = y) = expit(upper) expit(lower) (1 - exp(-width)).
        """
        upper, lower = np.nan_to_num(self.margins(y, eta), nan=np.inf, posinf=np.inf)
        if infinite is not None:
            upper[infinite[0]] = np.inf
            lower[infinite[1]] = np.inf
        loss = -special.log_expit(upper) - special.log_expit(lower) - np.log(-np.expm1(-upper - lower))
        width_score = 1 / np.expm1(upper + lower)
        rows = np.arange(len(y))
        above = special.expit(-upper)
        below = special.expit(-lower)

        def by_threshold(at_upper: Vector | float, at_lower: Vector) -> Matrix:
            result = np.zeros((self.classes + 1, len(y)))
            result[y + 1, rows] = at_upper
            result[y, rows] = at_lower
            return result[1:-1]

        weights: PairWeights = {}
        if with_weights:
            width_information = width_score * (1 + width_score)
            diagonal = by_threshold(
                above * (1 - above) + width_information, below * (1 - below) + width_information
            )
            weights = self._tridiagonal(diagonal, by_threshold(0.0, -width_information))
        return ClassTerms(loss, by_threshold(above + width_score, -below - width_score), weights)

    @staticmethod
    def _tridiagonal(diagonal: Matrix, off_diagonal: Matrix) -> PairWeights:
        """Weights that join only neighbours: ``diagonal[k]`` at (k, k), ``off_diagonal[k]`` at (k, k + 1)."""
        weights = {(k, k): each for k, each in enumerate(diagonal)}
        return weights | {(k, k + 1): off_diagonal[k] for k in range(len(diagonal) - 1)}

    def expected_weights(self, eta: Matrix) -> PairWeights:
        density = special.expit(eta) * special.expit(-eta)
        p = np.maximum(self.probabilities(eta), _SMALLEST_PROBABILITY)
        diagonal = density**2 / p[:-1] + density**2 / p[1:]
        return self._tridiagonal(diagonal, -density[:-1] * density[1:] / p[1:-1])

    def margins(self, y: Indices, eta: Matrix) -> Matrix:
        unused = np.full((1, len(y)), np.nan)
        thresholds = np.vstack([unused, eta, unused])
        rows = np.arange(len(y))
        return np.array([thresholds[y + 1, rows], -thresholds[y, rows]])

    def contrasts(self, y: Indices, places: Indices) -> Matrix:
        return floats(np.eye(self.classes - 1)[y - places] * (1 - 2 * places)[:, None])
