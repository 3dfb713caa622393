"""A formula with all that it learned from the rows fitted, which is what reading any other rows takes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from glmstats.core.arguments import Level
from glmstats.core.arrays import Mask
from glmstats.design.columns import Columns
from glmstats.design.encoder import Encoder, Structure
from glmstats.design.formula.expressions import Constant, Expression, walk, written
from glmstats.design.formula.parsing import outcome_of, term_variables
from glmstats.design.formula.shrunk_terms import Grouping, grouping_term
from glmstats.models.rows.missing import Filling, indicator_name
from glmstats.models.rows.options import OFFSET_OPTIONS
from glmstats.models.rows.outcome import Outcome


@dataclass(frozen=True, kw_only=True)
class Terms:
    formula: str
    outcome: Outcome
    encoder: Encoder
    offsets: tuple[Expression, ...]
    #: For each option that holds rows, its column, or None for an array.
    row_options: Mapping[str, str | None]
    #: Whether ``var_weights`` were declared to be sampling weights.
    has_sampling_weights: bool = False
    #: Those of the random intercepts.
    groupings: tuple[Grouping, ...] = ()
    #: The columns that mark matched sets.
    sets: Grouping = ()
    #: What stands in for missing predictors. Its indicators are among the structure's variables.
    filling: Filling | None = None
    #: In a repair, the column of the outputs that it repairs.
    stated: str | None = None
    #: What the columns are called in the file that they came from.
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def structure(self) -> Structure:
        return self.encoder.structure

    @cached_property
    def predictors(self) -> list[str]:
        """The caller's columns that the terms are made from."""
        indicators = {} if self.filling is None else self.filling.indicators
        return list(dict.fromkeys(indicators.get(name, name) for name in self.structure.terms_by_variable))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the formula needs for a prediction."""
        return tuple(dict.fromkeys([*self.predictors, *self.other_inputs]))

    @property
    def other_inputs(self) -> list[str]:
        """Those that have no coefficients: the offsets' and the groupings'."""
        return list(chain(term_variables(self.offsets), *self.groupings))

    @property
    def offset_options(self) -> dict[str, str | None]:
        """The offset and exposure among ``row_options``."""
        return {option: name for option, name in self.row_options.items() if option in OFFSET_OPTIONS}

    def known_levels(self, name: str) -> list[Level]:
        """A column's levels as a factor or as the outcome, and the values that it is compared with."""
        uses = [(factor.expression, factor.levels or ()) for factor in self.structure.factors]
        uses.append((outcome_of(self.formula), self.outcome.classes or (self.outcome.event or "",)))
        uses += [(offset, ()) for offset in self.offsets]
        known: list[Level] = []
        for expression, levels in uses:
            if expression.bare == name:
                known += levels
            elif name in expression.variables:
                known += [node.value for node in walk(expression.node) if isinstance(node, Constant)]
        return known

    def filled_rows(self, names: Iterable[str], columns: Columns) -> Mask | None:
        """The rows in which a stand-in took the place of any of these predictors. None if none has any."""
        gappy = set() if self.filling is None else set(self.filling.indicators.values())
        marks = [np.asarray(columns[indicator_name(name)]) == 1 for name in names if name in gappy]
        return np.logical_or.reduce(marks) if marks else None

    def formula_with(self, terms: Iterable[str]) -> str:
        """The formula of this outcome, with its groupings and offsets, on other terms."""
        groupings = (grouping_term(tuple(map(written, grouping))) for grouping in self.groupings)
        right = [*terms, *groupings, *(f"offset{offset.source}" for offset in self.offsets)]
        return f"{outcome_of(self.formula).spelled} ~ {' + '.join(right) or '1'}"

    @property
    def has_offset(self) -> bool:
        return bool(self.offsets or self.offset_options)
