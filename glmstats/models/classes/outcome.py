"""Reads an outcome of many classes, and puts them in order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from glmstats.arrays import Vector, floats
from glmstats.design.columns import Categories, Column, Kind, Level
from glmstats.design.levels import as_categories, as_number, positions, recode
from glmstats.errors import InputError, listing, nearest
from glmstats.models.outcome import Outcome

#: An outcome with more classes than this is a measurement or an identifier.
MOST_CLASSES = 200


class ClassReader(NamedTuple):
    """``order`` lists the classes, and ``reference`` moves one to the front."""

    is_ordinal: bool = False
    order: Sequence[Any] | None = None
    reference: Any = None

    @property
    def takes_counts(self) -> bool:
        return False

    def read(
        self, column: Column, kind: Kind, name: str, labels: Sequence[Any], has_trials: bool
    ) -> tuple[Vector, Outcome]:
        if not isinstance(column, Categories) and kind == "float" and not (column % 1).any():
            kind = "int"
        found = as_categories(column, kind, name).observed()
        if not 2 <= len(found.levels) <= MOST_CLASSES:
            raise InputError(
                f"The outcome {name!r} has {len(found.levels):,} distinct values in the rows used "
                f"({listing(map(repr, found.levels))}), but this model takes from 2 to "
                f"{MOST_CLASSES} classes. "
                "Check the column and the filter on the rows; for a measurement, use glm."
            )
        classes = self._ordered(found, name)
        return floats(recode(found, classes, name, labels)), Outcome(name, None, classes)

    def _ordered(self, found: Categories, name: str) -> tuple[Level, ...]:
        levels = found.levels
        if self.order is not None:
            places = [] if isinstance(self.order, str) else positions(list(self.order), levels).tolist()
            if absent := [level for index, level in enumerate(levels) if index not in places]:
                raise InputError(
                    f"order must list every class of {name!r}, from the lowest up, but lacks "
                    f"{listing(map(repr, absent))}."
                )
            return tuple(levels[index] for index in dict.fromkeys(places) if index >= 0)
        numbers = [as_number(level) for level in levels]
        if not found.declared and None not in numbers:
            levels = tuple(levels[index] for index in np.argsort(np.array(numbers), kind="stable"))
        elif self.is_ordinal and not found.declared:
            raise InputError(
                f"The classes of {name!r} are text ({listing(map(repr, levels))}), whose order the alphabet "
                "does not tell. List them from the lowest up with order=[...], or make the column "
                "categorical."
            )
        if self.reference is None:
            return levels
        if (first := int(positions([self.reference], levels)[0])) < 0:
            raise InputError(
                f"The reference {self.reference!r} is not a class of {name!r}."
                f"{nearest(str(self.reference), map(str, levels))} Choose from "
                f"{listing(map(repr, levels), 10)}."
            )
        return (levels[first], *levels[:first], *levels[first + 1 :])
