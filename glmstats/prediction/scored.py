"""Outcomes beside the means or probabilities stated for them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from glmstats.core import text
from glmstats.core.arrays import Indices, Mask, Vector, count, floats, mean
from glmstats.core.errors import InputError
from glmstats.core.spelling import option
from glmstats.engine.families.base import Family
from glmstats.engine.families.registry import find_family, has_exposure
from glmstats.models.capabilities import ALL_ROWS, MAXIMUM, ONE_MEAN, as_fit, has
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.models.rows.outcome import Outcome
from glmstats.models.rows.resampling import CaseControl
from glmstats.models.rows.sample import Sample
from glmstats.prediction.auc_and_brier import Ranked
from glmstats.prediction.features import Features

_ETA = "\0eta"
_BINOMIAL = find_family("binomial")


@dataclass(frozen=True, kw_only=True)
class Scored:
    """Rows with a stated mean each."""

    sample: Sample
    #: The means, on the scale of the family's link. For any calibration, that is ``for_calibration``'s.
    eta: Vector
    #: Classes are judged as binary events.
    family: Family = _BINOMIAL
    outcome: str
    #: Whether the rows played no part in making the predictions.
    is_held_out: bool
    #: The real share of events, where the rows are declared to be sampled by outcome.
    prevalence: float | None = None
    model: Model | None = None
    #: What must be said of these rows; and what the model's own notes say of them already.
    footnotes: tuple[str, ...] = ()
    model_notes: tuple[str, ...] = ()
    #: Whether this is one class or one binary fit of a model of many classes.
    is_part: bool = False
    #: How plain outcomes were read.
    read_as: Outcome | None = None
    #: Those that came with plain outcomes.
    given_features: Features = field(default_factory=Features)

    @property
    def features(self) -> Features:
        return self.given_features if self.model is None else Features.of_model(self.model)

    @property
    def means(self) -> Vector:
        return self.family.link.mean(self.eta)

    @property
    def log_exposure(self) -> Vector | None:
        family = None if self.model is None else self.model.likelihood.glm_family
        return self.sample.offset if family is not None and has_exposure(family) else None

    @property
    def exposure(self) -> Vector:
        return floats(np.ones(len(self.y)) if self.log_exposure is None else np.exp(self.log_exposure))

    @property
    def rate_eta(self) -> Vector:
        """``eta`` for one unit of exposure."""
        return self.eta if self.log_exposure is None else self.eta - self.log_exposure

    @property
    def population_weights(self) -> Vector:
        """All weights together, at the real prevalence. The rows must be ``for_reweighting``."""
        weights = self.sample.or_ones(self.weights)
        return (
            weights if self.prevalence is None else CaseControl(self.prevalence).reweighted(self.y, weights)
        )

    @property
    def mean_deviance(self) -> float:
        return mean(self.family.unit_deviance(self.y, self.eta), self.weights)

    @property
    def gini(self) -> float:
        if self.family.is_binomial:
            return 2 * self.ranked.auc - 1
        return self.ranked.lorenz_gini if self.y.min() >= 0 else np.nan

    @property
    def auc_influence(self) -> tuple[Vector, Vector]:
        """How far an event, and a non-event, in each row moves the AUC."""
        logits = np.nan_to_num(self.eta)
        ranked = Ranked.by_score(logits, self.y, self.weights)
        place = np.searchsorted(ranked.probability, logits, side="right") - 1
        as_event, as_other = ranked.auc_influence
        return as_event[place], as_other[place]

    @property
    def y(self) -> Vector:
        return self.sample.y

    @property
    def weights(self) -> Vector | None:
        return self.sample.weights

    @property
    def own_fit(self) -> Fit | None:
        """The model, if it is a fit and these are its own rows."""
        return None if self.is_held_out else as_fit(self.model)

    @property
    def averages_groups(self) -> bool:
        """Whether these are a mixed model's own rows, whose predictions leave out the groups' effects."""
        return not self.is_held_out and self.model is not None and bool(self.model.random_intercepts)

    @property
    def is_as_estimated(self) -> bool:
        """Whether the rows and the means are the very ones at which a fit's solver ended."""
        fit = self.own_fit
        return fit is not None and fit.as_estimated is fit and not self.averages_groups

    @property
    def is_maximum(self) -> bool:
        """Whether the outputs are the maximum of these very rows' likelihood, or Firth's."""
        fit = self.own_fit
        is_plain = fit is not None and self.is_as_estimated and has(fit, ALL_ROWS, MAXIMUM, ONE_MEAN)
        return is_plain and not self.prevalence

    @cached_property
    def rate(self) -> float:
        return mean(self.y, self.weights)

    @property
    def size(self) -> float:
        return count(self.y, self.sample.sizes)

    @property
    def events(self) -> float:
        return round(float(self.sample.events.sum()), 6)

    @property
    def sampling_ratio(self) -> float:
        """How many times as likely an event was to be among the rows as a non-event."""
        return (
            1.0
            if self.prevalence is None
            else CaseControl(self.prevalence).sampling_ratio(self.y, self.weights)
        )

    @property
    def sampling_offset(self) -> float:
        """What that adds to the log-odds."""
        return float(np.log(self.sampling_ratio))

    @property
    def looks_balanced(self) -> bool:
        """Whether the classes are of equal size, to within one, with nothing declared about it."""
        size = self.size
        rate = self.rate
        fit = self.own_fit
        if fit is not None and fit.base_rate and not has(fit, ALL_ROWS):
            size = fit.optimum.totals.size
            rate = fit.base_rate
        return (
            self.family.is_binomial
            and self.prevalence is None
            and round(abs(2 * rate - 1) * size, 6) <= 1
            and size >= 10
        )

    @property
    def cautions(self) -> tuple[str, ...]:
        """The footnotes of any figures from these rows."""
        cautions = []
        if self.looks_balanced:
            cautions.append(
                "The two classes are of equal size, as if the rows had been balanced. If so, give the real "
                f"share of events ({option('prevalence')}), or these figures will not hold in use."
            )
        if self.prevalence is not None:
            cautions.append(f"The rows are reweighted to a prevalence of {text.percent(self.prevalence)}.")
        if self.sample.sampling_weights is not None:
            cautions.append("Rows count by their sampling weights, which are scaled to a mean of 1.")
        if self.sample.second_clusters is not None:
            cautions.append("Of the two ways of clustering, these figures allow for that with fewer groups.")
        if not self.is_held_out:
            cautions.append("These are the rows that the model was made from, so the figures flatter it.")
        return (*cautions, *self.footnotes)

    @cached_property
    def ranked(self) -> Ranked:
        """The distinct rates, with their events and their trials or exposure, at the real prevalence."""
        y, sizes = self.y, self.weights
        if self.log_exposure is not None:
            y, sizes = y / self.exposure, self.sample.or_ones(sizes) * self.exposure
        with np.errstate(all="ignore"):
            link = self.family.link
            scores = link.logits(self.eta) if self.family.is_binomial else self.rate_eta
            ranked = Ranked.of(scores, link.mean(self.rate_eta), y, sizes)
        if self.prevalence is None:
            return ranked
        events = ranked.events * self.prevalence / self.rate
        others = ranked.others * (1 - self.prevalence) / (1 - self.rate)
        return replace(ranked, events=events, trials=events + others)

    def for_reweighting(self) -> Scored:
        """With events and non-events in rows of their own, if a prevalence weights them apart."""
        if self.prevalence is None or not self.sample.has_shares:
            return self
        marked = self.sample.columns.adding({_ETA: (self.eta, "float")})
        sample = replace(self.sample, columns=marked, borrowed=None).individuals()
        return replace(self, sample=sample, eta=np.asarray(sample.columns[_ETA]))

    def where(self, kept: Mask) -> Scored:
        return self if kept.all() else self.rows(np.flatnonzero(kept))

    def rows(self, rows: Indices) -> Scored:
        return replace(self, sample=self.sample.rows(rows), eta=self.eta[rows])

    def repeated(self, frequencies: Vector) -> Scored:
        """With new frequencies, as in a fold or a resample."""
        return replace(self, sample=self.sample.repeated(frequencies), eta=self.eta[frequencies > 0])

    def checked(self) -> Scored:
        """Without the rows that have no prediction. The others must hold both outcomes."""
        scored = self
        if (is_unknown := np.isnan(self.eta)).any():
            note = (
                f"Left out {text.counted(int(is_unknown.sum()), 'row')} for which the model has no "
                "prediction."
            )
            scored = replace(self.where(~is_unknown), footnotes=(*self.footnotes, note))
        if not self.family.is_binomial:
            if len(scored.y) < 2 or not scored.y.any():
                raise InputError(
                    f"Too few of these rows have both {self.outcome} and a prediction to judge it. Use more "
                    "rows."
                )
        elif len(scored.y) == 0 or not 0 < scored.rate < 1:
            raise InputError(
                f"These rows do not hold both outcomes of {self.outcome}, with a prediction, so "
                "probabilities cannot be judged on them. Use more rows."
            )
        if (groups := scored.sample.clusters) is not None and groups.min() == groups.max():
            raise InputError(
                "These rows are all in one group, which cannot show how groups vary. Use more, or none."
            )
        return scored
