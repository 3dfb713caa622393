"""Reads an outcome of many classes, and puts them in order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from glmstats.arrays import Vector, floats
from glmstats.design.columns import Categories, Column, Kind
from glmstats.design.levels import as_categories, as_number, positions, recode
from glmstats.errors import InputError, listing, nearest
from glmstats.inputs import Level
from glmstats.rows.outcome import Outcome
from glmstats.spelling import either

#: An outcome with more classes than this is a measurement or an identifier.
MOST_CLASSES = 200


class ClassReader(NamedTuple):
    """``order`` lists the classes, and ``reference`` moves one to the front."""

    is_ordinal: bool = False
    order: Sequence[Any] | None = None
    reference: Any = None

    @property
    def has_trials(self) -> bool:
        return True

    @property
    def takes_counts(self) -> bool:
        return False

    def read(
        self, column: Column, kind: Kind, name: str, labels: Sequence[Any], has_weights: bool
    ) -> tuple[Vector, Outcome]:
        if not isinstance(column, Categories) and kind.startswith("float") and not (column % 1).any():
            kind = "int"
        column = as_categories(column, kind, name).observed()
        if not 2 <= len(column.levels) <= MOST_CLASSES:
            raise InputError(
                f"The outcome {name!r} has {len(column.levels):,} distinct values in the rows used "
                f"({listing(map(repr, column.levels))}), but this model takes from 2 to {MOST_CLASSES} "
                "classes. Check the column and the filter on the rows; for a measurement, use glm."
            )
        classes = self._ordered(column, name)
        return floats(recode(column, classes, name, labels)), Outcome(name, None, classes)

    def _ordered(self, column: Categories, name: str) -> tuple[Level, ...]:
        levels = column.levels
        if self.order is not None:
            places = [] if isinstance(self.order, str) else positions(list(self.order), levels).tolist()
            if absent := [level for index, level in enumerate(levels) if index not in places]:
                raise InputError(
                    f"order must list every class of {name!r}, from the lowest up, but lacks "
                    f"{listing(map(repr, absent))}."
                )
            return tuple(levels[index] for index in dict.fromkeys(places) if index >= 0)
        numbers = [as_number(level) for level in levels]
        is_declared = _is_ranked(column) if self.is_ordinal else column.declared
        if not is_declared and None not in numbers:
            levels = tuple(levels[index] for index in np.argsort(np.array(numbers), kind="stable"))
        elif not is_declared and self.is_ordinal:
            remedy = either(
                python="order=[...], or make the column an ordered categorical", shell="--order A,B,..."
            )
            raise InputError(
                f"The classes of {name!r} ({listing(map(repr, levels))}) have no declared order, and the "
                f"alphabet does not tell one. List them from the lowest up with {remedy}."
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


def _is_ranked(classes: Categories) -> bool:
    """Whether someone chose the levels' order. Software lists them by the alphabet, or as they appear."""
    if classes.ordered or not classes.declared:
        return classes.ordered
    words = list(map(str, classes.levels))
    is_alphabetical = words in (sorted(words), sorted(words, key=str.casefold))
    first_rows = np.unique(classes.codes, return_index=True)[1]
    return not is_alphabetical and not (np.diff(first_rows) > 0).all()
