"""Binomial outcomes as counts, with their likelihood at any log-odds."""

from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.core.arrays import Indices, Vector, floats


class BinomialCounts(NamedTuple):
    """The events and the other trials in each row."""

    events: Vector
    others: Vector

    @property
    def trials(self) -> Vector:
        return self.events + self.others

    def taken(self, rows: Indices) -> BinomialCounts:
        return BinomialCounts(self.events[rows], self.others[rows])

    def log_likelihood(self, logits: Vector) -> float:
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        return float(self.events @ logits - self.trials @ softplus)

    def residuals(self, p: Vector) -> Vector:
        return self.events - self.trials * p

    def information(self, logits: Vector) -> Vector:
        """Each row's trials times p(1 - p)."""
        smaller = special.expit(-np.abs(logits))
        return floats(self.trials * smaller * (1 - smaller))
