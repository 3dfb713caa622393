"""A file that holds outcomes, the probabilities that some model gave them, and perhaps features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from glmstats.cli.loading import named_frame
from glmstats.cli.options import split
from glmstats.core.arguments import Level
from glmstats.core.errors import InputError, listing
from glmstats.design.formula.levels import positions
from glmstats.files.raw_table import ReadOptions
from glmstats.models.class_repair import ClassRepair
from glmstats.models.model import Model

#: What ``predict`` writes before the name of each class.
CLASS_PREFIX = "probability_"


def class_columns(probability: str) -> dict[str, str]:
    """By class, the columns that ``--probability`` lists. There are none if it is one column's name."""
    if "," not in probability:
        return {}
    columns = {}
    for item in split(probability) or ():
        name, equals, column = map(str.strip, item.partition("="))
        name = name if equals else name.removeprefix(CLASS_PREFIX)
        if name in columns:
            raise InputError(f"--probability has two columns for the class {name!r}. Give it one.")
        columns[name] = column if equals else item
    return columns


def for_classes(columns: Mapping[str, str], classes: list[Level]) -> dict[Level, str]:
    """The same columns, with these classes spelled as the data spell them. Each must have one."""
    places = positions(classes, list(columns)).tolist()
    if missed := [level for level, place in zip(classes, places, strict=True) if place < 0]:
        raise InputError(
            f"--probability names no column for {listing(map(repr, missed))}. List one for each class, as "
            f"CLASS=COLUMN, or by its name alone if that is CLASS or {CLASS_PREFIX}CLASS."
        )
    spelled = dict(zip(places, classes, strict=True))
    return {spelled.get(place, name): column for place, (name, column) in enumerate(columns.items())}


@dataclass(frozen=True, kw_only=True)
class ScoredFile:
    """The arguments of ``audit_predictions`` and ``recalibrate``, and the notes on reading them."""

    y: pd.Series
    p: pd.Series | pd.DataFrame
    features: pd.DataFrame | None
    options: dict[str, Any]
    #: With more than two classes, the file's column for each.
    columns: tuple[str, ...]
    notes: list[str]

    @classmethod
    def read(cls, location: str, reading: ReadOptions, given: Mapping[str, Any]) -> ScoredFile:
        """``given`` holds the values of ``options.scored_file_options``."""
        outcome = given["outcome"]
        listed = class_columns(given["probability"])
        stated = list(listed.values()) or [given["probability"]]
        features = list(dict.fromkeys(split(given["features"]) or ()))
        by_row = {name: given[name] for name in ("freq_weights", "var_weights", "groups") if given[name]}
        if outcome in (*stated, *features):
            raise InputError(
                f"{outcome!r} is the outcome, so it cannot also be the probability or a feature."
            )
        frame, notes = named_frame(
            location, [outcome, *stated, *features, *by_row.values()], reading, given["groups"]
        )
        event = given["event"]
        columns = for_classes(listed, frame[outcome].dropna().unique().tolist()) if listed else {}
        if len(columns) == 2:
            event, column = _event_among(columns, event)
            stated = [column]
        is_binary = len(stated) == 1
        return cls(
            y=frame[outcome],
            p=frame[stated[0]] if is_binary else frame[stated].set_axis(list(columns), axis=1),
            features=frame[features] if features else None,
            options={name: frame[column] for name, column in by_row.items()}
            | {"event": event, "cov_type": given["cov_type"]},
            columns=() if is_binary else tuple(stated),
            notes=notes,
        )

    def for_saving(self, repair: Model | ClassRepair) -> Model | ClassRepair:
        """The repair, knowing the columns that ``predict`` is to find in another file."""
        return replace(repair, columns=self.columns) if isinstance(repair, ClassRepair) else repair


def _event_among(columns: Mapping[Level, str], event: str | None) -> tuple[Level, str]:
    """Of two classes, the one that is named or else listed last; and its column."""
    classes = list(columns)
    place = 1 if event is None else int(positions([event], classes)[0])
    if place < 0:
        raise InputError(f"--event must be one of the classes {listing(map(repr, classes))}, not {event!r}.")
    return classes[place], columns[classes[place]]
