"""Discrimination and calibration of probabilities, from plain arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.core.arrays import Vector, floats, quantiles
from glmstats.core.intervals import Test

#: Rows with the same predictors can differ by rounding. Scores closer than this are tied.
_TIED = 1e-11
#: A probability that went through its log-odds and back is right to this share.
_ROUNDING = 1e-13


class Confusion(NamedTuple):
    """The confusion matrix at each of some cut-offs. A ratio of nothing to nothing is NaN."""

    true_positives: Vector
    false_positives: Vector
    false_negatives: Vector
    true_negatives: Vector

    @property
    def recall(self) -> Vector:
        return _share(self.true_positives, self.false_negatives)

    @property
    def precision(self) -> Vector:
        return _share(self.true_positives, self.false_positives)

    @property
    def npv(self) -> Vector:
        return _share(self.true_negatives, self.false_negatives)

    @property
    def specificity(self) -> Vector:
        return _share(self.true_negatives, self.false_positives)

    @property
    def accuracy(self) -> Vector:
        return _share(self.true_positives + self.true_negatives, self.false_positives + self.false_negatives)

    @property
    def f1(self) -> Vector:
        return _share(2 * self.true_positives, self.false_positives + self.false_negatives)


def _share(part: Vector, rest: Vector) -> Vector:
    with np.errstate(invalid="ignore"):
        return part / (part + rest)


@dataclass(frozen=True)
class Ranked:
    """The distinct probabilities in rising order, with the events and trials at each."""

    probability: Vector
    events: Vector
    trials: Vector
    #: The log-odds, if they are known. They keep a loss finite where a probability has rounded to 1.
    logits: Vector | None = None

    @classmethod
    def of(cls, logits: Vector, probability: Vector, y: Vector, trials: Vector | None) -> Ranked:
        """The ``logits`` tell rows apart where the probability has rounded to 0 or 1."""
        order = np.argsort(logits)
        trials = np.ones_like(y) if trials is None else trials
        with np.errstate(invalid="ignore"):
            starts = np.flatnonzero(np.append(True, np.diff(logits[order]) > _TIED))
        events, sizes = (np.add.reduceat(values[order], starts) for values in (y * trials, trials))
        return cls(probability[order[starts]], events, sizes, logits[order[starts]])

    @classmethod
    def by_score(cls, score: Vector, y: Vector, trials: Vector | None) -> Ranked:
        """For ranks alone. ``probability`` then holds the distinct scores."""
        return cls.of(score, score, y, trials)

    @property
    def others(self) -> Vector:
        return self.trials - self.events

    @property
    def auc(self) -> float:
        """The chance that an event outranks a non-event, with ties counting half."""
        below = np.cumsum(self.others) - self.others / 2
        return float(self.events @ below / (self.events.sum() * self.others.sum()))

    @property
    def ks(self) -> float:
        """Kolmogorov and Smirnov's distance between the probabilities of events and of non-events."""
        return float(
            np.abs(np.cumsum(self.events / self.events.sum() - self.others / self.others.sum())).max()
        )

    @property
    def lorenz_gini(self) -> float:
        """Twice the area between the diagonal and the share of the events against that of the trials."""
        below = (np.cumsum(self.events) - self.events / 2) / self.events.sum()
        return 1 - 2 * float(below @ self.trials / self.trials.sum())

    @property
    def auc_influence(self) -> tuple[Vector, Vector]:
        """How far one event, and one non-event, at each probability moves the AUC."""
        events = self.events.sum()
        others = self.others.sum()
        beaten = (np.cumsum(self.others) - self.others / 2) / others
        beaten_by = 1 - (np.cumsum(self.events) - self.events / 2) / events
        return (beaten - self.auc) / events, (beaten_by - self.auc) / others

    @property
    def auc_error(self) -> float:
        """The standard error of DeLong, DeLong and Clarke-Pearson (1988)."""
        classes = zip((self.events, self.others), self.auc_influence, strict=True)
        return float(
            np.sqrt(sum(sizes @ moves**2 * sizes.sum() / (sizes.sum() - 1) for sizes, moves in classes))
        )

    def confusion(self, cutoffs: Vector) -> Confusion:
        """Flagging each row whose probability, to within rounding, is at least the cut-off."""
        is_exact = self.probability.take(np.searchsorted(self.probability, cutoffs), mode="clip") == cutoffs
        slack = ~is_exact * _ROUNDING * np.minimum(cutoffs, 1 - cutoffs)
        first = np.searchsorted(self.probability, cutoffs - slack)
        missed, spared = (np.append(0, np.cumsum(each)) for each in (self.events, self.others))
        return Confusion(missed[-1] - missed[first], spared[-1] - spared[first], missed[first], spared[first])

    @property
    def log_loss(self) -> float:
        logits = special.logit(self.probability) if self.logits is None else self.logits
        sides = ((self.events, logits), (self.others, -logits))
        loss = -sum(sizes[sizes > 0] @ special.log_expit(each[sizes > 0]) for sizes, each in sides)
        return float(loss / self.trials.sum())

    @property
    def brier(self) -> float:
        return float(
            (self.events @ (1 - self.probability) ** 2 + self.others @ self.probability**2)
            / self.trials.sum()
        )

    @property
    def tjur(self) -> float:
        """The mean probability among events, less that among non-events."""
        return float((self.events / self.events.sum() - self.others / self.others.sum()) @ self.probability)

    def hosmer_lemeshow(self, bins: int) -> Test:
        """Observed against expected events in bins of rising risk. Ties stay together."""
        cuts = np.unique(quantiles(self.probability, self.trials, np.arange(1, bins) / bins))
        bin_of = np.searchsorted(cuts, self.probability)
        sums = floats(
            [np.bincount(bin_of, each) for each in (self.trials, self.events, self.trials * self.probability)]
        )
        size, observed, expected = sums[:, (sums[2] > 0) & (sums[2] < sums[0])]
        if len(size) < 3:
            return Test.unavailable("fewer than three distinct risks")
        return Test.chi_square(
            float(((observed - expected) ** 2 / (expected * (1 - expected / size))).sum()), len(size) - 2
        )
