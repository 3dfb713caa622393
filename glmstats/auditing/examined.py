"""Some scored rows as the audit examines them: finite log-odds, effective counts, and features."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from glmstats.auditing import constants
from glmstats.core import text
from glmstats.core.arrays import Vector
from glmstats.design.columns import Column
from glmstats.models.strongest_predictors import strongest_first
from glmstats.prediction.binomial_counts import BinomialCounts
from glmstats.prediction.scored import Scored

#: The name under which a model's offset is examined as a predictor.
OFFSET = "the offset"
#: Only so many predictors are examined, to bound time. A model with more is never supported.
_MOST_FEATURES = 120
#: With more predictors than this they are sorted, the strongest first.
_SORTED_ABOVE = 10


class Examined(NamedTuple):
    """The rows whose log-odds are finite. ``logits`` are on the scale of the rows as they were sampled."""

    scored: Scored
    features: Mapping[str, Column]
    logits: Vector
    counts: BinomialCounts
    information: float
    has_all_features: bool
    notes: tuple[str, ...]

    @classmethod
    def of(cls, scored: Scored) -> Examined:
        sampling_offset = scored.sampling_offset
        names = list(scored.features.names)
        if scored.model is not None and len(names) > _SORTED_ABOVE:
            names = strongest_first(scored.model, scored.sample)
        scored = scored.where(np.isfinite(scored.eta))
        sample = scored.sample
        features = {name: scored.features.column(name, sample.columns) for name in names[:_MOST_FEATURES]}
        if sample.offset is not None and np.isfinite(sample.offset).all():
            features[OFFSET] = sample.offset
        logits = scored.eta + sampling_offset
        counts, notes = effective_counts(scored, logits)
        if len(names) > _MOST_FEATURES:
            notes += (f"Only {_MOST_FEATURES} of the predictors were examined.",)
        return cls(
            scored=scored,
            features=features,
            logits=logits,
            counts=counts,
            information=max(float(counts.information(logits).sum()), constants.TINY),
            has_all_features=len(names) <= _MOST_FEATURES,
            notes=notes,
        )


def effective_counts(scored: Scored, logits: Vector) -> tuple[BinomialCounts, tuple[str, ...]]:
    """The trials, scaled down where they are worth less than their number, with a note if so."""
    model = scored.model
    sample = scored.sample
    trials = sample.or_ones(scored.weights)
    notes = []
    if sample.sampling_weights is not None:
        information = BinomialCounts(trials, np.zeros_like(trials)).information(logits)
        score_variance = max(float(information @ sample.sampling_weights), constants.TINY)
        trials = trials * information.sum() / score_variance
        notes.append("The tests allow for the sampling weights, by Kish's effective size.")
    elif (
        model is not None
        and model.likelihood.estimates_scale
        and model.scale > 0
        and (sample.has_shares or sample.variance_weights is not None)
    ):
        trials = trials / model.scale
        notes.append(f"The tests allow for a dispersion of {text.number(model.scale)}.")
    return BinomialCounts(trials * scored.y, trials * (1 - scored.y)), tuple(notes)
