"""The predictors that the audit examines: a model's own, or those given with some outputs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.auditing import constants, remedies
from glmstats.core.arrays import Mask, Vector, floats, quantiles
from glmstats.core.errors import InputError
from glmstats.design.columns import Categories, Column
from glmstats.design.formula.levels import MISSING, as_categories
from glmstats.design.frames import Frame, is_frame, matrix_columns
from glmstats.models.strongest_predictors import strongest_first
from glmstats.prediction.scored import Scored


class FeatureSet(NamedTuple):
    """The predictors to examine, by name, and how many more there are."""

    columns: Mapping[str, Column]
    unexamined: int = 0

    def where(self, kept: Mask) -> FeatureSet:
        return FeatureSet({name: column[kept] for name, column in self.columns.items()}, self.unexamined)


def model_features(scored: Scored) -> FeatureSet:
    """The model's predictors in these rows, the strongest first if they are many; and its offset."""
    model = scored.model
    assert model is not None
    sample = scored.sample
    structure = model.terms.structure
    names = list(structure.terms_by_variable)
    if len(names) > constants.SORT_FEATURES_ABOVE:
        names = strongest_first(model, sample)
    coded = {factor.expression.bare for factor in structure.factors if factor.levels is not None}
    columns = {
        name: as_categories(sample.columns[name], "float", name) if name in coded else sample.columns[name]
        for name in names[: constants.MOST_FEATURES]
    }
    if sample.offset is not None and np.isfinite(sample.offset).all():
        columns[remedies.OFFSET] = sample.offset
    return FeatureSet(columns, unexamined=max(len(names) - constants.MOST_FEATURES, 0))


def read_features(features: Any, y: Any, kept: Mask, sizes: Vector | None) -> FeatureSet:
    """The first features, in the rows kept. Being missing becomes a level, or an extra feature."""
    if isinstance(features, pd.Series):
        features = features.to_frame(features.name or "x1")
    if isinstance(features, pd.DataFrame) and isinstance(y, pd.Series) and not features.index.equals(y.index):
        if not (features.index.is_unique and y.index.isin(features.index).all()):
            raise InputError(
                "The index of features does not match that of y. Give them the same, or pass y.to_numpy()."
            )
        features = features.loc[y.index]
    if is_frame(features):
        frame = Frame(features)
        names = list(frame.names)
        columns = frame.read(frame.names[: constants.MOST_FEATURES])
    else:
        columns = matrix_columns(features)
        names = list(columns.slots)
    if len(columns) != len(kept):
        raise InputError(f"features has {len(columns):,} rows for {len(kept):,} outcomes. Give one for each.")
    examined: dict[str, Column] = {}
    for name in names[: constants.MOST_FEATURES]:
        column = columns[name] if kept.all() else columns[name][kept]
        if isinstance(column, Categories):
            examined[name] = Categories(column.codes + 1, (MISSING, *column.levels))
        elif (is_missing := ~np.isfinite(column)).any():
            examined[name] = np.where(is_missing, _median(column, ~is_missing, sizes), column)
            examined[f"{name} (missing)"] = floats(is_missing)
        else:
            # The points are measured later, when the caller's values may have changed.
            examined[name] = column.copy()
    return FeatureSet(examined, unexamined=max(len(names) - constants.MOST_FEATURES, 0))


def _median(values: Vector, is_known: Mask, sizes: Vector | None) -> float:
    """The median of the known values, each repeated by its row's size; or 0 if there are none."""
    if not is_known.any():
        return 0.0
    return float(quantiles(values[is_known], None if sizes is None else sizes[is_known], 0.5))
