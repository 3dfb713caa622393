"""A repair of another model's probabilities of many classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmstats.core.arguments import Level, Predictors
from glmstats.core.arrays import floats
from glmstats.core.errors import InputError, listing
from glmstats.core.storage import Location
from glmstats.core.tables import Display, Shown
from glmstats.models.model import Model
from glmstats.models.rows.outside_outputs import by_class, has_class_columns, like_given
from glmstats.models.saving import writing


@dataclass(frozen=True, eq=False, repr=False)
class ClassRepair(Shown):
    """Repairs each class against the rest, and then scales each row to add up to 1.

    Attributes
    ----------
    by_class
        The repair of each class, in the order of the columns that it was made from.
    columns
        If it was made at the command line, the file's column for each class.
    """

    by_class: Mapping[Level, Model]
    columns: tuple[str, ...] = ()

    @property
    def classes(self) -> list[Level]:
        return list(self.by_class)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"For {name}: {note}" for name, each in self.by_class.items() for note in each.notes[:1])

    def summary(self) -> Display:
        return Display(f"Repair of the probabilities of {listing(map(str, self.classes))}", *self.notes)

    def predict(self, p: Any, features: Predictors | None = None) -> Any:
        """The repaired probabilities. An array gives an array, and a frame keeps its index and columns."""
        if not has_class_columns(p):
            raise InputError(f"This repair takes a column for each of {listing(map(repr, self.classes))}.")
        columns = zip(self.by_class.values(), by_class(p, self.classes), strict=True)
        repaired = floats([repair.predict(column, features) for repair, column in columns]).T
        # A share within rounding of 1 would claim certainty.
        shares = np.minimum(repaired / repaired.sum(axis=1, keepdims=True), np.nextafter(1, 0))
        return like_given(shares, p, self.classes)

    def save(self, path: Location) -> None:
        """Write the repair as JSON. ``glmstats.load`` reads it back."""
        writing.write_classes(self.by_class, self.columns, path)
