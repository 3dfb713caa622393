"""Rows that are drawn by their outcome, and the way back to the real base rate."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmstats.core import notes
from glmstats.core.arguments import check_flag
from glmstats.core.arrays import Indices, Vector, floats, mean, product
from glmstats.core.errors import InputError, check_positive, check_seed, check_share
from glmstats.core.notes import Note
from glmstats.models.rows.sample import Sample

#: NumPy draws without replacement from fewer individuals than this.
_MOST_INDIVIDUALS = 10**9


class Drawn(NamedTuple):
    """The rows to fit, and how many times as likely an event was to be among them as a non-event."""

    sample: Sample
    sampling_ratio: float

    def corrected(self, is_logit: bool) -> Sample:
        """Under the logit link an offset undoes the sampling exactly. Under any other, weights do."""
        sample = self.sample
        if is_logit:
            shift = np.full(len(sample.y), np.log(self.sampling_ratio))
            return replace(sample, offset=shift if sample.offset is None else sample.offset + shift)
        weights = np.where(sample.y > 0, 1 / self.sampling_ratio, 1.0)
        weights /= mean(weights, sample.frequencies)
        return replace(sample, sampling_weights=product(sample.sampling_weights, weights))


class Sampling(ABC):
    """How the rows of a binomial fit relate to the population."""

    correct: bool = True
    #: Whether some rows are used more than once, so that the errors must be robust.
    repeats_rows = False

    @abstractmethod
    def draw(self, sample: Sample) -> Drawn:
        """The rows to fit."""

    def population(self, sample: Sample) -> Sample:
        """The rows given, as they stand for the population."""
        return sample

    @property
    def known_prevalence(self) -> float | None:
        """The population's share of events, where it is not that of the rows given."""
        return None

    def reseeded(self, seed: int) -> Sampling:
        """The same sampling with other draws, for a fold or a resample."""
        return self

    @abstractmethod
    def note(self, given: Sample, drawn: Sample) -> Note:
        """What was done."""


@dataclass(frozen=True)
class CaseControl(Sampling):
    """Declares that the rows were sampled by outcome from a population with this ``prevalence``.

    The intercept and the predictions are corrected to that population. Under the logit link the odds
    ratios and their errors do not change. Any other link is fitted with weights and robust errors.

    References
    ----------
    King and Zeng (2001), Political Analysis 9, 137-163.

    Examples
    --------
    >>> import glmstats as gs
    >>> study = {"ill": [1, 0], "n": [50, 50]}
    >>> fit = gs.logit("ill ~ 1", study, freq_weights="n", sampling=gs.CaseControl(0.02))
    >>> fit.fittedvalues.round(6).tolist()
    [0.02, 0.02]
    """

    prevalence: float

    def __post_init__(self) -> None:
        check_share("prevalence", self.prevalence)

    @property
    def known_prevalence(self) -> float:
        return self.prevalence

    def sampling_ratio(self, y: Vector, weights: Vector | None) -> float:
        rate = mean(y, weights)
        return rate / (1 - rate) * (1 - self.prevalence) / self.prevalence

    def reweighted(self, y: Vector, weights: Vector) -> Vector:
        """Weights of outcomes of 0 and 1 that give the prevalence, and keep their total."""
        rate = mean(y, weights)
        return floats(weights * np.where(y > 0, self.prevalence / rate, (1 - self.prevalence) / (1 - rate)))

    def draw(self, sample: Sample) -> Drawn:
        single = sample.individuals()
        return Drawn(single, self.sampling_ratio(single.y, single.weights))

    def population(self, sample: Sample) -> Sample:
        events = sample.y / self.sampling_ratio(sample.y, sample.weights)
        weights = events + 1 - sample.y
        return replace(
            sample,
            y=np.where(sample.y < 1, events / weights, 1.0),
            sampling_weights=product(sample.sampling_weights, weights / mean(weights, sample.weights)),
        )

    def note(self, given: Sample, drawn: Sample) -> Note:
        return notes.case_control(rate=mean(given.y, given.weights), prevalence=float(self.prevalence))


@dataclass(frozen=True)
class _Resampling(Sampling):
    ratio: float = 1.0
    seed: int = 0
    correct: bool = True

    def __post_init__(self) -> None:
        check_positive("ratio", self.ratio)
        check_seed(self.seed)
        check_flag("correct", self.correct)

    def reseeded(self, seed: int) -> Sampling:
        return replace(self, seed=int(np.random.SeedSequence([self.seed, seed]).generate_state(1)[0]))

    def draw(self, sample: Sample) -> Drawn:
        single = sample.individuals()
        counts = single.or_ones(single.frequencies)
        if (counts % 1).any() or counts.sum() >= _MOST_INDIVIDUALS:
            raise InputError(
                f"{type(self).__name__} draws individuals, so frequencies and trials must be whole numbers, "
                f"with a total below {_MOST_INDIVIDUALS:,}. Round them, or leave the sampling out."
            )
        is_event = single.y > 0
        events_are_rare = counts[is_event].sum() <= counts[~is_event].sum()
        drawn, ratio = self._draw(single, counts.astype(np.intp), is_event == events_are_rare)
        return Drawn(drawn, ratio if events_are_rare else 1 / ratio)

    @abstractmethod
    def _draw(self, sample: Sample, counts: Indices, is_rare: np.ndarray) -> Drawn:
        """As ``draw``, with the sampling ratio of the rarer class."""


@dataclass(frozen=True)
class Undersample(_Resampling):
    """Fits the rarer class and a random part of the commoner: ``ratio`` rows for each rare one.

    Predictions are corrected back to the real base rate, unless ``correct=False``. Fitted values and
    scores are those of all the rows given.

    Examples
    --------
    >>> import glmstats as gs
    >>> table = {"fraud": [1, 0], "n": [30, 970]}
    >>> fit = gs.logit("fraud ~ 1", table, freq_weights="n", sampling=gs.Undersample(ratio=2))
    >>> fit.nobs, round(float(fit.fittedvalues[0]), 6)
    (90, 0.03)
    """

    def _draw(self, sample: Sample, counts: Indices, is_rare: np.ndarray) -> Drawn:
        common = int(counts[~is_rare].sum())
        wanted = min(common, max(round(self.ratio * counts[is_rare].sum()), 1))
        counts = counts.copy()
        counts[~is_rare] = np.random.default_rng(self.seed).multivariate_hypergeometric(
            counts[~is_rare], wanted
        )
        return Drawn(sample.repeated(floats(counts)), common / wanted)

    def note(self, given: Sample, drawn: Sample) -> Note:
        return notes.undersampled(
            drawn=drawn.observations,
            given=given.observations,
            rate=mean(given.y, given.weights),
            is_corrected=bool(self.correct),
        )


@dataclass(frozen=True)
class Oversample(_Resampling):
    """Repeats random rows of the rarer class, until the commoner has ``ratio`` rows for each.

    Predictions are corrected back to the real base rate, unless ``correct=False``. The errors are
    robust and count each row once, so the copies do not shrink them.

    Examples
    --------
    >>> import glmstats as gs
    >>> table = {"fraud": [1, 0], "n": [30, 970]}
    >>> fit = gs.logit("fraud ~ 1", table, freq_weights="n", sampling=gs.Oversample())
    >>> fit.nobs, round(float(fit.fittedvalues[0]), 6)
    (1000, 0.03)
    """

    repeats_rows = True

    def _draw(self, sample: Sample, counts: Indices, is_rare: np.ndarray) -> Drawn:
        rare = counts[is_rare]
        extra = max(round(counts[~is_rare].sum() / self.ratio) - int(rare.sum()), 0)
        copies = np.ones(len(counts))
        copies[is_rare] += np.random.default_rng(self.seed).multinomial(extra, rare / rare.sum()) / rare
        drawn = replace(sample, sampling_weights=product(sample.sampling_weights, copies))
        return Drawn(drawn, 1 + extra / rare.sum())

    def note(self, given: Sample, drawn: Sample) -> Note:
        return notes.oversampled(rate=mean(given.y, given.weights), is_corrected=bool(self.correct))
