"""Reads another model's probabilities, and the features that come with them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices, Mask, Matrix, Vector, floats
from glmstats.core.errors import InputError, in_rows, listing
from glmstats.design.columns import Column, Columns, Kind
from glmstats.design.formula.levels import as_numbers, positions
from glmstats.design.frames import Frame, array_names, is_frame, matrix_columns, read_array
from glmstats.models.rows.outcome import Outcome
from glmstats.models.rows.terms import Terms

#: Probabilities that were each rounded to two decimals add up to 1 within this much for each.
_ROUNDING = 0.0055
#: A repair reads at most so many features.
MOST_FEATURES = 1000


def labels_of(values: Any) -> Sequence[Any]:
    """The index of some rows, or else their numbers."""
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else range(len(values))


def read_probabilities(p: Any, name: str, labels: Sequence[Any]) -> Vector:
    probabilities = as_numbers(read_array(p, name, labels)[0], name, labels)
    if (is_outside := (probabilities < 0) | (probabilities > 1)).any():
        raise InputError(
            f"The probabilities {name!r} must lie between 0 and 1, but do not "
            f"{in_rows(is_outside, labels, probabilities)}. Divide percentages by 100, and turn log-odds or "
            "scores into probabilities first."
        )
    return probabilities


def has_class_columns(p: Any) -> bool:
    """Whether there is a probability for each class, as from ``predict_proba``."""
    return np.ndim(p) == 2 and np.shape(p)[1] > 1


def by_class(p: Any, classes: Sequence[Level]) -> list[Any]:
    """The column of each class. A frame's columns name them, and an array's are in the order given."""
    if np.shape(p)[1] != len(classes):
        raise InputError(
            f"The probabilities have {text.counted(np.shape(p)[1], 'column')}, for the "
            f"classes {listing(map(repr, classes))}. Give one for "
            "each, or a frame whose columns name the classes."
        )
    totals = floats(p).sum(axis=1)
    is_off: Mask = np.abs(totals - 1) > _ROUNDING * len(classes)
    if is_off.any():
        raise InputError(
            f"The probabilities of the classes must add up to 1, but do not "
            f"{in_rows(is_off, labels_of(p), totals)}. Give a column for every class."
        )
    if not is_frame(p):
        return list(floats(p).T)
    frame = p if isinstance(p, pd.DataFrame) else pd.DataFrame(floats(p), columns=Frame(p).names)
    return [frame.iloc[:, place] for place in _places(p, classes)]


def column_names(p: Any) -> list[Level] | None:
    """What a frame calls its columns. None for an array, or for a frame that only numbers them."""
    if isinstance(p, pd.DataFrame):
        return None if isinstance(p.columns, pd.RangeIndex) else p.columns.tolist()
    return list(Frame(p).names) if is_frame(p) else None


def _places(p: Any, classes: Sequence[Level]) -> Indices:
    """Each class's column. Two columns that do not name the classes are in their order."""
    names = column_names(p)
    if names is not None and len(set(places := positions(classes, names)) - {-1}) == len(classes):
        return places
    if names is not None and len(classes) > 2:
        raise InputError(
            f"The columns of the probabilities are {listing(map(repr, names))}, but the classes are "
            f"{listing(map(repr, classes))}. Name the columns by class, or pass .to_numpy() if they are in "
            "that order."
        )
    return np.arange(len(classes))


def like_given(shares: Matrix, p: Any, classes: Sequence[Level]) -> Any:
    """Probabilities with a column for each class, in the form and order in which ``p`` came."""
    if not is_frame(p):
        return shares
    index = p.index if isinstance(p, pd.DataFrame) else None
    return pd.DataFrame(shares[:, np.argsort(_places(p, classes))], index, column_names(p))


def is_probabilities(data: Any, features: Any, terms: Terms) -> bool:
    """Whether a repair was given the probabilities apart, and not as one column of a frame."""
    if data is None or isinstance(data, Columns):
        return False
    if features is not None or not is_frame(data):
        return True
    return isinstance(data, pd.DataFrame) and data.shape[1] == 2 and {*data} == {*terms.outcome.classes}


def _two_classes(outcome: Outcome) -> tuple[list[Level], int]:
    """The classes in sorted order, and the event's place among them."""
    classes = outcome.classes or (0, 1)
    ordered = sorted(classes, key=str if isinstance(classes[0], str) else float)
    return ordered, ordered.index(classes[1])


def with_outputs(p: Any, features: Any, terms: Terms, stated: str) -> Columns:
    """The columns that a repair reads: the event's probability, and any features."""
    if has_class_columns(p):
        classes, event = _two_classes(terms.outcome)
        p = by_class(p, classes)[event]
    labels = labels_of(p)
    read: dict[str, tuple[Column, Kind]] = {stated: (read_probabilities(p, stated, labels), "float")}
    if not (names := [name for name in terms.inputs if name != stated]):
        return Columns(labels, {}, {}).adding(read)
    if features is None:
        raise InputError(
            f"This repair also reads the features {listing(map(repr, names))}. Pass them after the "
            "probabilities, as in predict(p, features)."
        )
    return replace(feature_columns(features, labels, names), labels=labels).adding(read)


def as_given(repaired: pd.Series, p: Any, outcome: Outcome) -> Any:
    """The event's repaired probabilities, in the form in which ``p`` came."""
    if has_class_columns(p):
        classes, event = _two_classes(outcome)
        pair = np.column_stack([1 - repaired, repaired])
        return like_given(pair if event else pair[:, ::-1], p, classes)
    return repaired if isinstance(p, pd.Series | pd.DataFrame) else repaired.to_numpy(copy=True)


def feature_columns(features: Any, labels: Sequence[Any], names: Sequence[str] | None = None) -> Columns:
    """Some or all of the features, in the rows with these labels. A matrix's are x1, x2 and so on."""
    if isinstance(features, pd.Series):
        features = features.to_frame(features.name or "x1")
    has_indexes = isinstance(features, pd.DataFrame) and isinstance(labels, pd.Index)
    if has_indexes and not features.index.equals(labels):
        if not (features.index.is_unique and pd.Index(labels).isin(features.index).all()):
            raise InputError(
                "The index of features does not match that of the outcomes or probabilities. Give them the "
                "same, or pass those as .to_numpy()."
            )
        features = features.loc[labels]
    if is_frame(features):
        frame = Frame(features)
        columns = frame.read(frame.names[: MOST_FEATURES + 1] if names is None else names)
    else:
        columns = _of_matrix(features, names)
    if len(columns) != len(labels):
        raise InputError(
            f"features has {len(columns):,} rows for {len(labels):,} probabilities. Give one for each."
        )
    return columns


def _of_matrix(features: Any, names: Sequence[str] | None) -> Columns:
    matrix = matrix_columns(features)
    available = list(matrix.slots)[: MOST_FEATURES + 1]
    if (
        names is not None
        and list(names) == array_names(len(names))
        and len(names) < len(available) <= MOST_FEATURES
    ):
        raise InputError(
            f"features has {len(available):,} columns, but the repair was made with {len(names):,}."
        )
    values = {name: np.array(matrix[name]) for name in (available if names is None else names)}
    return Columns(matrix.labels, values, {})
