"""The predictors that the audit examines: a model's own, or those given with some outputs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from glmstats.auditing import constants, remedies
from glmstats.core.arrays import Mask
from glmstats.design.columns import Column
from glmstats.models.strongest_predictors import strongest_first
from glmstats.prediction.scored import Scored


class FeatureSet(NamedTuple):
    """The predictors to examine, by name, and how many more there are."""

    columns: Mapping[str, Column]
    unexamined: int = 0

    def where(self, kept: Mask) -> FeatureSet:
        return FeatureSet({name: column[kept] for name, column in self.columns.items()}, self.unexamined)


def model_features(scored: Scored) -> FeatureSet:
    """The features of these rows, and any offset. A model's strongest come first, if they are many."""
    sample = scored.sample
    features = scored.features
    names = list(features.names)
    if scored.model is not None and len(names) > constants.SORT_FEATURES_ABOVE:
        names = strongest_first(scored.model, sample)
    columns = {name: features.column(name, sample.columns) for name in names[: constants.MOST_FEATURES]}
    if sample.offset is not None and np.isfinite(sample.offset).all():
        columns[remedies.OFFSET] = sample.offset
    return FeatureSet(columns, unexamined=max(len(names) - constants.MOST_FEATURES, 0))
