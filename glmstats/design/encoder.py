"""Turns columns into a design, in the same way for the rows fitted and for any later rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices, Mask, Vector, floats
from glmstats.core.errors import InputError, listing, nearest
from glmstats.design.assembly import FactorValues, assemble, worked_out
from glmstats.design.binned import Lookup
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.formula import levels as level_rules
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import FULL_CODINGS, Call, Coding, Expression, Name, Node
from glmstats.design.formula.levels import as_categories, positions
from glmstats.design.formula.parsing import MOST_COEFFICIENTS, Term, term_variables
from glmstats.design.formula.shrunk_terms import as_factor_margin
from glmstats.design.layout import Factor, Subterm, lay_out
from glmstats.design.matrix import Design
from glmstats.design.parts import Dense, Part
from glmstats.design.splines.basis import State

#: Text with more levels than this is far too wide to fit, so they are not searched for dates and numbers.
_MOST_LEVELS_CHECKED = 10 * MOST_COEFFICIENTS


@dataclass(frozen=True)
class Structure:
    """Terms, and the factors that they are made of. It fixes the columns and their names."""

    terms: tuple[Term, ...]
    factors: tuple[Factor, ...]
    #: Whether something with no coefficients, such as matched sets, takes the intercept's place.
    absorbs_constant: bool = False

    @cached_property
    def by_expression(self) -> dict[Expression, Factor]:
        return {factor.expression: factor for factor in self.factors}

    @cached_property
    def subterms(self) -> tuple[Subterm, ...]:
        return lay_out(self.terms, self.by_expression, self.absorbs_constant)

    @cached_property
    def names(self) -> pd.Index:
        names = [name for subterm in self.subterms for name in subterm.names]
        if len(set(names)) < len(names):
            twice = Counter(names).most_common(1)[0][0]
            raise InputError(
                f"Two coefficients would be named {twice!r}. Rename the column or level behind one."
            )
        return pd.Index(names)

    @cached_property
    def columns(self) -> dict[Term, Indices]:
        """The columns of each term."""
        by_term = {term: np.zeros(0, dtype=np.intp) for term in self.terms}
        for subterm in self.subterms:
            by_term[subterm.term] = np.concatenate([by_term[subterm.term], subterm.columns])
        return by_term

    def columns_of(self, terms: Iterable[Term]) -> Indices:
        """The columns of some terms together, in the design's order."""
        wanted = set(terms)
        return _positions([subterm for subterm in self.subterms if subterm.term in wanted])

    @cached_property
    def terms_by_variable(self) -> dict[str, list[Term]]:
        """The terms that hold each variable, with the variables in order of appearance."""
        by_variable: dict[str, list[Term]] = {}
        for term in self.terms:
            for name in term_variables(term):
                by_variable.setdefault(name, []).append(term)
        return by_variable

    @property
    def has_intercept(self) -> bool:
        return () in self.columns


@dataclass(frozen=True)
class Encoder:
    """A structure, with what its transforms learned."""

    structure: Structure
    state: dict[str, State]
    #: The lowest and highest value of each predictor that is held there when a new row lies beyond them.
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def learn(
        cls,
        terms: tuple[Term, ...],
        evaluator: Evaluator,
        observations: float,
        *,
        absorbs_constant: bool = False,
    ) -> tuple[Encoder, Design]:
        """Learn levels and transforms from complete rows, and build their design."""
        columns = evaluator.columns
        terms = tuple(filter(None, terms)) if absorbs_constant else terms
        if (
            columns.block is not None
            and not absorbs_constant
            and (structure := _plain_structure(terms, tuple(columns.slots)))
            and len(structure.names) == len(terms)
        ):
            return cls(structure, evaluator.state), _plain_design(structure, columns.block, len(columns))
        terms = tuple(tuple(_with_factor_margin(each, columns) for each in term) for term in terms)
        factors = []
        values = {}
        refusals = []
        for expression in dict.fromkeys(expression for term in terms for expression in term):
            try:
                factor, values[expression] = _learn_factor(expression, evaluator, observations)
                factors.append(factor)
            except level_rules.UnusableColumnError as error:
                refusals.append(error)
        if refusals:
            raise level_rules.all_unusable(refusals)
        structure = _cached_structure(terms, tuple(factors), absorbs_constant)
        if len(structure.names) == 0:
            raise InputError("The model has no coefficients. Add a term or the intercept.")
        design = assemble(structure.subterms, values, columns, is_whole=True)
        return cls(structure, evaluator.state), worked_out(design)

    @cached_property
    def _state_in_arrays(self) -> dict[str, State]:
        """Converting a spline's lists would take longer than predicting a few rows does."""
        return {
            call: state | {name: floats(state[name]) for name in ("knots", "mix") if name in state}
            for call, state in self.state.items()
        }

    @cached_property
    def _ranges_to_hold(self) -> dict[str, tuple[float, float]]:
        """Not those of the predictors that enter only by ranked curves, which are flat there already."""
        expressions = self.structure.by_expression
        unranked = (
            each for each in expressions if not (each.calls("ranked_curve") or each.calls("ranked_margin"))
        )
        return {
            name: self.ranges[name] for each in unranked for name in each.variables if name in self.ranges
        }

    def _held(self, columns: Columns) -> Columns:
        """The columns, with each value that lies beyond its range moved to the end of it."""
        changes = {}
        for name, (low, high) in self._ranges_to_hold.items():
            if name in columns:
                values = level_rules.as_numbers(columns[name], name, columns.labels)
                if np.count_nonzero(values < low) or np.count_nonzero(values > high):
                    changes[name] = np.clip(values, low, high)
        return columns.replacing(changes)

    def categories(self, factor: Factor, columns: Columns) -> Categories:
        """The levels that some rows have of a categorical factor, whether or not the model knows them."""
        expression = factor.expression
        evaluator = Evaluator(columns, self.state)
        column = evaluator.values(expression.node, expression.label)
        return level_rules.as_categories(column, evaluator.kind(expression.node), factor.name)

    def codes(self, factor: Factor, columns: Columns) -> Indices:
        """Each row's position among a factor's levels, or -1 for a level that the model has not seen."""
        assert factor.levels is not None
        categories = self.categories(factor, columns)
        return level_rules.positions(categories.levels, factor.levels).take(categories.codes)

    def _values(
        self,
        subterms: Sequence[Subterm],
        columns: Columns,
        skipped: Factor | None = None,
        given: Mapping[str, Categories] | None = None,
    ) -> FactorValues:
        """The values on these rows of every factor that the subterms use, except ``skipped``."""
        evaluator = Evaluator(columns, self._state_in_arrays)
        values: FactorValues = {}
        used = (piece.factor for subterm in subterms for piece in subterm.pieces)
        for factor in dict.fromkeys(each for each in used if each is not skipped):
            expression = factor.expression
            if factor.levels is None and expression.bare in columns.slots:
                values[expression] = None
            elif factor.levels is None:
                column = evaluator.basis(expression.node, expression.label)
                values[expression] = level_rules.as_numbers(column, factor.name, columns.labels)
            elif factor.admits_new_levels:
                values[expression] = self.codes(factor, columns)
            else:
                categories = (given or {}).get(factor.name) or self.categories(factor, columns)
                values[expression] = level_rules.recode(
                    categories, factor.levels, factor.name, columns.labels
                )
        return values

    def encode(self, columns: Columns, levels: Mapping[str, Categories] | None = None) -> Design:
        """The design for complete rows. ``levels`` stands in for those of some factors, by their names."""
        subterms = self.structure.subterms
        columns = self._held(columns)
        return assemble(subterms, self._values(subterms, columns, given=levels), columns, is_whole=True)

    def encode_terms(
        self, columns: Columns, terms: Iterable[Term], levels: Mapping[str, Categories] | None = None
    ) -> tuple[Indices, Design]:
        """The columns of some terms: where they stand in the whole design, and their values."""
        wanted = set(terms)
        subterms = [subterm for subterm in self.structure.subterms if subterm.term in wanted]
        columns = self._held(columns)
        values = self._values(subterms, columns, given=levels)
        return _positions(subterms), assemble(subterms, values, columns, is_whole=False)

    def derivatives(self, columns: Columns, variable: str) -> Iterator[tuple[Indices, Design]]:
        """The design's derivative by one variable, by the product rule.

        Each factor that holds the variable gives one summand, in the form of ``encode_terms``.
        """
        evaluator = Evaluator(columns, self.state)
        for factor in self.structure.factors:
            if factor.levels is not None or variable not in factor.expression.variables:
                continue
            if (slopes := evaluator.slopes(factor.expression, variable)) is not None:
                subterms = [
                    subterm
                    for subterm in self.structure.subterms
                    if any(piece.factor is factor for piece in subterm.pieces)
                ]
                values = self._values(subterms, columns, skipped=factor) | {factor.expression: slopes}
                yield _positions(subterms), assemble(subterms, values, columns, is_whole=False)


@lru_cache(maxsize=64)
def _cached_structure(
    terms: tuple[Term, ...], factors: tuple[Factor, ...], absorbs_constant: bool
) -> Structure:
    """One structure for equal models, so that a loop of small fits lays its columns out once."""
    return Structure(terms, factors, absorbs_constant)


@lru_cache(maxsize=64)
def _plain_structure(terms: tuple[Term, ...], numeric_names: tuple[str, ...]) -> Structure | None:
    """The structure, if the terms are just these numeric columns in order, after any intercept."""
    slopes = terms[1:] if terms[:1] == ((),) else terms
    names = [term[0].bare if len(term) == 1 and term[0].coding is None else None for term in slopes]
    if not numeric_names or names != list(numeric_names):
        return None
    return Structure(terms, tuple(Factor(term[0]) for term in slopes))


def _plain_design(structure: Structure, numbers: Part, size: int) -> Design:
    """The design of a plain structure: any intercept, and then the slots of ``numbers`` in order."""
    if not structure.has_intercept:
        return Design(size, (numbers,), spans_references=True)
    return Design(size, (Dense(np.ones((size, 1))), numbers), spans_references=True)


def _positions(subterms: Sequence[Subterm]) -> Indices:
    return np.concatenate([np.zeros(0, dtype=np.intp), *(subterm.columns for subterm in subterms)])


def _with_factor_margin(expression: Expression, columns: Columns) -> Expression:
    """A formula does not say whether a margin of ``ti`` is a number or a factor. Its column does."""
    node = expression.node
    if (
        isinstance(node, Call)
        and node.function == "ti_margin"
        and isinstance(name := node.arguments[0], Name)
    ):
        return as_factor_margin(expression) if isinstance(columns[name.column], Categories) else expression
    return expression


def _learn_factor(expression: Expression, evaluator: Evaluator, observations: float) -> tuple[Factor, Any]:
    """A factor, and its entry in ``FactorValues``."""
    node = expression.node
    if expression.coding is None and expression.bare in evaluator.columns.slots:
        return Factor(expression), None
    values = evaluator.basis(node, expression.label)
    if expression.coding is not None or isinstance(values, Categories):
        return _learn_categorical(expression, values, evaluator, observations)
    if not isinstance(node, Call) or (not isinstance(values, Lookup) and values.ndim == 1):
        return Factor(expression), values
    state = evaluator.state[node.text]
    width = values.width if isinstance(values, Lookup) else len(values)
    fields = tuple(str(state["first"] + index) for index in range(width))
    return Factor(expression, fields, spans=state.get("spans", False)), values


def _learn_categorical(
    expression: Expression, values: Column, evaluator: Evaluator, observations: float
) -> tuple[Factor, Indices]:
    """A factor with the levels that occur, in the order that ``C()`` asks for, and each row's code."""
    coding = expression.coding
    labels = evaluator.columns.labels
    name = expression.bare or expression.label
    column = level_rules.as_categories(values, evaluator.kind(expression.node), name).observed()
    if coding is None and not column.declared and len(column.levels) <= _MOST_LEVELS_CHECKED:
        level_rules.check_text(column, name, labels)
    if coding is not None and coding.contrast == "each" and len(column.levels) > observations / 2:
        raise InputError(
            f"by= takes a factor, but {name!r} has {len(column.levels):,} values. For a number, use ti()."
        )
    level_rules.check_not_identifier(name, len(column.levels), observations)
    if coding is not None and coding.levels is not None:
        order = dict.fromkeys(level_rules.positions(coding.levels, column.levels).tolist())
        levels = tuple(column.levels[index] for index in order if index >= 0)
        column = Categories(level_rules.recode(column, levels, name, labels), levels)
    reference = 0 if coding is None else _reference(coding, column.levels, name)
    fields = tuple(map(str, column.levels))
    spans = coding is None or coding.contrast not in FULL_CODINGS
    return Factor(expression, fields, column.levels, reference, spans=spans), column.codes


def _reference(coding: Coding, levels: tuple[Level, ...], name: str) -> int:
    """The position of the reference level: the one asked for, or else the first, or for SAS the last."""
    if coding.reference is None:
        return len(levels) - 1 if coding.contrast == "sas" else 0
    position = int(level_rules.positions([coding.reference], levels)[0])
    if position < 0:
        raise InputError(
            f"The reference {coding.reference!r} is not a level of {name!r} in the rows used."
            f"{nearest(str(coding.reference), map(str, levels))} "
            f"Choose from {listing(map(repr, levels), 10)}."
        )
    return position


@dataclass(frozen=True, kw_only=True)
class _Marking(Evaluator):
    """Marks the rows that an ``Evaluator`` would refuse, and goes on."""

    is_defined: Mask

    def _finite(self, values: Any, node: Node, label: str) -> Vector:
        is_finite = np.isfinite(values)
        self.is_defined[:] &= np.atleast_2d(is_finite).all(axis=0)
        return super()._finite(np.where(is_finite, values, 1.0), node, label)


def defined_rows(encoder: Encoder, columns: Columns, variable: str) -> Mask:
    """The rows in which every function of a variable is finite, or gives a level that the model knows."""
    evaluator = _Marking(columns, encoder.state, is_defined=np.ones(len(columns), dtype=bool))
    for factor in encoder.structure.factors:
        expression = factor.expression
        if variable in expression.variables and expression.bare is None:
            values = evaluator.values(expression.node, expression.label)
            if factor.levels is not None:
                groups = as_categories(values, evaluator.kind(expression.node), factor.name)
                evaluator.is_defined[:] &= positions(groups.levels, factor.levels)[groups.codes] >= 0
    return evaluator.is_defined
