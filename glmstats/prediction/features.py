"""The features that an audit examines and a repair reads: a model's own, or those given with its outputs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from glmstats.core.errors import InputError
from glmstats.design.columns import Categories, Column, Columns, copied_block
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.levels import categories_of
from glmstats.models.model import Model
from glmstats.models.rows.missing import Filling, gaps_of
from glmstats.models.rows.outside_outputs import feature_columns, labels_of
from glmstats.models.rows.reading import unused_name
from glmstats.models.rows.sample import Sample

#: Text with more levels than this, and nearly one for each row, only identifies the rows.
_IDENTIFIER_LEVELS = 20
#: A real feature can match the outcome in so few events.
_FEW_EVENTS = 20


class Features(NamedTuple):
    """Some of a sample's columns. Those that mark a number's gaps are among them."""

    names: tuple[str, ...] = ()
    #: The numbers that are taken as factors.
    coded: frozenset[str] = frozenset()
    #: For outside outputs: the column of their probabilities, what filled the gaps, and what was left out.
    stated: str | None = None
    filling: Filling | None = None
    unused: tuple[str, ...] = ()

    @classmethod
    def of_model(cls, model: Model) -> Features:
        structure = model.terms.structure
        coded = (factor.expression.bare for factor in structure.factors if factor.levels is not None)
        return cls(tuple(structure.terms_by_variable), frozenset(filter(None, coded)))

    @property
    def size(self) -> int:
        """How many there are, apart from the marks of gaps."""
        return len(self.names if self.filling is None else self.filling.values)

    def column(self, name: str, columns: Columns) -> Column:
        return categories_of(columns, name) if name in self.coded else columns[name]


def with_features(sample: Sample, stated: str, y: Any, features: Any) -> tuple[Sample, Features]:
    """Outside outputs' rows with their features. A gap becomes a level, or a median and an indicator."""
    probabilities = sample.columns[stated]
    if features is None:
        return sample, Features(stated=stated)
    given = feature_columns(features, labels_of(y))
    if len(rows := sample.columns.row_numbers) < len(given):
        given = given.rows(rows)
    for name, column in given.values.items():
        if _is_outcome(column, sample):
            raise InputError(f"The feature {name!r} is the outcome itself. Leave it out of the features.")
    unused = [name for name, column in given.values.items() if _says_nothing(column)]
    is_stated = stated in given and np.array_equal(given[stated], probabilities)  # type: ignore[arg-type]
    names = [name for name in given.values if name not in unused and not (is_stated and name == stated)]
    filling = Filling.learn(names, tuple(map(Expression.column, names)), given, sample.population_weights)
    filled = filling.apply(given)
    names += filling.indicators
    stated = unused_name(stated, names)
    values = {name: filled[name] for name in names} | {stated: probabilities}
    numbers = {name: column for name, column in values.items() if not isinstance(column, Categories)}
    columns = Columns(
        labels=sample.columns.labels,
        values={name: column for name, column in values.items() if name not in numbers},
        kinds=filled.kinds,
        block=copied_block(list(numbers.values())),
        slots={name: slot for slot, name in enumerate(numbers)},
    )
    return replace(sample, columns=columns), Features(
        tuple(names), frozenset(), stated, filling, tuple(unused)
    )


def _is_outcome(column: Column, sample: Sample) -> bool:
    """Whether a column has one value for the events, and another for the rest."""
    values = column.codes if isinstance(column, Categories) else column
    is_event = sample.y > 0
    if not np.array_equal(values == values[0], is_event == is_event[0]):
        return False
    return len(np.unique(values)) == 2 and int(min(is_event.sum(), (~is_event).sum())) > _FEW_EVENTS


def _says_nothing(column: Column) -> bool:
    if isinstance(column, Categories) and len(column.levels) > _IDENTIFIER_LEVELS:
        return bool(len(np.unique(column.codes)) > 0.9 * len(column))
    return bool(gaps_of(column).all())
