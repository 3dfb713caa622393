"""Splits the link of a prediction into parts, against a reference row.

Let f(S) be the link of the prediction when the predictors S move from the reference row to their values. A
predictor's part is f({x}) less the base, f({}). The part of predictors that share a term is what their
smaller parts leave of f(S). Only the terms that hold S are evaluated, since no other changes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import sparse

from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.core.errors import InputError
from glmstats.core.spelling import option
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.formula.levels import MISSING
from glmstats.design.formula.parsing import Term, term_variables
from glmstats.design.formula.rules import conditions_of, in_words, is_rule
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.inference.explaining.predictors import Predictor, predictors_of
from glmstats.models.model import Model
from glmstats.models.outputs import average_outputs, is_link_linear, link_of_prediction
from glmstats.models.parts import Correction, Parts
from glmstats.models.rows.new_rows import NewRows, with_known_levels

#: What the parts leave is only rounding if it is below this share of the link.
_ROUNDING = 1e-9
#: A look at this many rows tells whether their values repeat.
_GLANCE = 2000


class Part(NamedTuple):
    """One predictor, several that share a term, or a rule."""

    predictors: tuple[str, ...]
    rule: Term = ()

    @property
    def name(self) -> str:
        return in_words(conditions_of(self.rule)) if self.rule else ":".join(self.predictors)


@dataclass(frozen=True, eq=False)
class Decomposition:
    model: Model
    predictors: Mapping[str, Predictor]

    @classmethod
    def of(cls, model: Model, against: Mapping[str, Level] | None = None) -> Decomposition:
        return cls(model, predictors_of(model, against))

    @cached_property
    def parts(self) -> list[Part]:
        """Each predictor, then each set that interacts, and then each rule."""
        terms = self.model.terms
        repairs = (each.model.terms for each in self.model.repairs if isinstance(each, Correction))
        pairs = [term for each in repairs for term in each.structure.terms if len(term) == 2]
        shared = [*(self._predictors_in(term) for term in (*self._terms, *pairs)), *terms.groupings]
        sets = {frozenset(names): names for names in reversed(shared) if len(names) > 1}
        # Two sets that overlap would each count what their common predictors share.
        for first, second in combinations([names for names in sets.values() if len(names) > 2], 2):
            if len(common := tuple(name for name in first if name in second)) > 1:
                sets.setdefault(frozenset(common), common)
        order = {frozenset(names): place for place, names in reversed(list(enumerate(shared)))}
        interacting = sorted(sets, key=lambda names: (len(names), order.get(names, len(shared))))
        return [
            *(Part((name,)) for name in self.predictors),
            *(Part(sets[names]) for names in interacting),
            *(Part(self._predictors_in(term), term) for term in filter(is_rule, terms.structure.terms)),
        ]

    @cached_property
    def _terms(self) -> list[Term]:
        return [term for term in self.model.terms.structure.terms if not is_rule(term)]

    @cached_property
    def _owners(self) -> dict[str, str]:
        """By column, its predictor. The indicator of a number's gaps belongs to that number."""
        filling = self.model.terms.filling
        return {name: name for name in self.predictors} | ({} if filling is None else filling.indicators)

    def _predictors_in(self, term: Term) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(self._owners[name] for name in term_variables(term) if name in self._owners)
        )

    @cached_property
    def _terms_by_predictor(self) -> dict[str, list[Term]]:
        by_predictor: dict[str, list[Term]] = {name: [] for name in self.predictors}
        for term in self._terms:
            for name in self._predictors_in(term):
                by_predictor[name].append(term)
        return by_predictor

    # The reference row

    def rows_at(self, values: Mapping[str, Sequence[Level]], unseen: str = "error") -> NewRows:
        """The reference row with each of some values in turn, and with no offset."""
        size = max(map(len, values.values()), default=1)
        columns = {
            name: pd.Series([None if value == MISSING else value for value in values[name]], dtype=object)
            if name in values
            else [None if predictor.reference == MISSING else predictor.reference] * size
            for name, predictor in self.predictors.items()
        }
        terms = replace(self.model.terms, offsets=(), row_options={})
        return NewRows.read(pd.DataFrame(columns, range(size)), terms, {}, unseen)

    @cached_property
    def _reference(self) -> NewRows:
        rows = self.rows_at({})
        if rows.complete is not None or rows.unseen:
            raise InputError(f"The model has no prediction for a gap in {option('against')}. Give a value.")
        return rows

    @cached_property
    def _reference_columns(self) -> Vector:
        """Its row of the design, in which no rule holds."""
        row = self._reference.design.transposed()[:, 0].copy()
        row[self.model.terms.structure.columns_of(part.rule for part in self.parts if part.rule)] = 0
        return row

    @cached_property
    def _at_reference(self) -> Parts:
        return self.model.conditional_on(self._reference.columns)

    @cached_property
    def _eta(self) -> float:
        return float(self._reference_columns @ self.model.coefs.finite)

    @cached_property
    def _finite_base(self) -> float:
        return float(link_of_prediction(self._at_reference, floats([self._eta]))[0])

    @cached_property
    def base(self) -> float:
        row = self._reference_columns
        eta = self._eta + self._diverging(Design.of(row[None]), np.arange(len(row)), less=0 * row)
        return float(link_of_prediction(self._at_reference, floats([0.0]) + eta)[0])

    # The parts of some rows

    def _diverging(self, design: Design, places: Indices, less: Vector) -> Vector | float:
        """What separation adds to the function of some coefficients that is each row ``less`` one row."""
        non_estimable = self.model.coefs.non_estimable
        if non_estimable is None or non_estimable.separating_directions.shape[1] == 0:
            return 0.0
        to_all = sparse.eye_array(len(self._reference_columns), format="csr")[places]
        change = design.sparse() - sparse.csr_array(np.ones((design.size, 1))) @ sparse.csr_array(less[None])
        return non_estimable.infinite_part((change @ to_all).tocsr())

    def _moved(self, names: Sequence[str], rows: NewRows, wanted: Sequence[str]) -> Columns:
        """The columns ``wanted``: some predictors' from these rows, and the rest from the reference row."""
        reference = self._reference.columns
        size = rows.design.size
        moves = {name: self._owners[name] in names for name in wanted}
        values = {
            name: rows.columns[name] if moves[name] else _repeated(reference[name], size) for name in wanted
        }
        sources = {name: rows.columns if moves[name] else reference for name in wanted}
        kinds = {name: source.kinds[name] for name, source in sources.items() if name in source.kinds}
        return Columns(rows.columns.labels, values, kinds, codes=rows.columns.codes)

    @np.errstate(all="ignore")
    def _change(self, part: Part, rows: NewRows) -> Vector:
        """f(S) less the base."""
        model = self.model
        encoder = model.terms.encoder
        names = part.predictors
        terms = (
            [part.rule] if part.rule else [term for name in names for term in self._terms_by_predictor[name]]
        )
        has_levels = not part.rule and any(self.predictors[name].levels for name in names)
        reads_all = has_levels or bool(model.repairs)
        read = list(self._owners) if reads_all else list(dict.fromkeys(chain(*map(term_variables, terms))))
        columns = self._moved(names, rows, read)
        levels, is_new = (
            with_known_levels(encoder, columns, lambda _: True) if rows.unseen and has_levels else ({}, {})
        )
        places, design = encoder.encode_terms(columns, terms, levels)
        before = self._reference_columns[places]
        coefficients = model.coefs.finite[places]
        eta = passes.times(design, coefficients) if len(places) else np.zeros(rows.design.size)
        eta += self._eta - before @ coefficients + self._diverging(design, places, less=before)
        if part.rule:  # which leaves the other terms as they are, and so the repairs too
            return np.where(eta == self._eta, 0.0, self.of_rule(part))
        for_rows = model.conditional_on(columns) if has_levels else self._at_reference.reading(columns)
        values = link_of_prediction(for_rows, eta)
        if is_new:
            average_outputs(
                model, rows._replace(columns=columns, offset=None, unseen=is_new), "linear", values[None]
            )
        values -= self._finite_base
        return values

    def _change_by_pattern(self, part: Part, rows: NewRows) -> Vector:
        """The same, worked out once for all the rows that share the values of S."""
        own = [rows.columns[name] for name, owner in self._owners.items() if owner in part.predictors]
        if (patterns := _patterns(own)) is None:
            return self._change(part, rows)
        examples = np.empty(patterns.max() + 1, dtype=np.intp)
        examples[patterns] = np.arange(len(patterns))
        few = rows._replace(
            columns=rows.columns.rows(examples),
            design=rows.design.rows(examples),
            unseen={name: is_new[examples] for name, is_new in rows.unseen.items()},
        )
        return self._change(part, few)[patterns]

    def split(self, rows: NewRows, parts: Sequence[Part] | None = None) -> Iterator[tuple[Part, Vector]]:
        """Each part in the complete rows. A part of several predictors must follow the parts within it."""
        parts = self.parts if parts is None else parts
        shared = {
            name for part in parts if len(part.predictors) > 1 and not part.rule for name in part.predictors
        }
        earlier: dict[frozenset[str], Vector] = {}
        for part in parts:
            values = self._change_by_pattern(part, rows)
            if not part.rule and shared.issuperset(part.predictors):
                within = sum(each for names, each in earlier.items() if names < set(part.predictors))
                values = earlier[frozenset(part.predictors)] = _left_by(within, values)
            yield part, values

    def within(self, part: Part) -> list[Part]:
        """A part, after those that it leaves out."""
        inner = [each for each in self.parts if not each.rule and set(each.predictors) < set(part.predictors)]
        return [part] if part.rule else [*inner, part]

    def of_rule(self, part: Part) -> float:
        """A rule's part in the rows where it holds."""
        (coefficient,) = self.model.coefs.values[self.model.terms.structure.columns[part.rule]]
        return (
            float(link_of_prediction(self._at_reference, floats([self._eta + coefficient]))[0])
            - self._finite_base
        )

    def of_offset(self, offset: Vector, rows: NewRows) -> Vector:
        columns = self._moved((), rows, list(self._owners))
        return (
            link_of_prediction(self._at_reference.reading(columns), self._eta + offset, offset)
            - self._finite_base
        )

    @np.errstate(all="ignore")
    def total(self, rows: NewRows) -> Vector:
        """The link of each complete row's prediction."""
        model = self.model.conditional_on(rows.columns)
        eta = model.likelihood.predictors(model.coefs, rows.design, rows.offset)[0]
        if (infinite := model.coefs.infinite_part(rows.design)) is not None:
            eta = eta + infinite
        values = link_of_prediction(model, eta, rows.offset)
        if rows.unseen:
            average_outputs(self.model, rows, "linear", values[None])
        return values

    @np.errstate(invalid="ignore")
    def remainder(self, rows: NewRows, total: Vector, parts: Matrix) -> Vector | None:
        """What the parts leave of the ``total``. None if that is nothing in every row."""
        if not rows.unseen and is_link_linear(self.model.conditional_on(rows.columns)):
            return None
        left = _left_by(parts.sum(axis=0), total)
        return left if (np.abs(left) > _ROUNDING * (1 + np.abs(np.nan_to_num(total)))).any() else None


@np.errstate(invalid="ignore")
def _left_by(some: Any, whole: Vector) -> Vector:
    """The difference. An infinity leaves nothing of itself."""
    return floats(np.where(whole == some, 0.0, whole - some))


def _patterns(columns: Sequence[Column]) -> Indices | None:
    """A number for each row, which rows with the same values share. None if few would share one."""
    arrays = [column.codes if isinstance(column, Categories) else column for column in columns]
    if any(len(each) < _GLANCE or len(pd.unique(each[:_GLANCE])) > _GLANCE / 4 for each in arrays):
        return None
    patterns, _ = pd.factorize(arrays[0])
    for array in arrays[1:]:
        codes, distinct = pd.factorize(array)
        patterns, _ = pd.factorize(patterns * len(distinct) + codes)
    return np.asarray(patterns, dtype=np.intp)


def _repeated(column: Column, size: int) -> Column:
    """A column of one row as so many, with no copy."""
    if isinstance(column, Categories):
        return replace(column, codes=np.broadcast_to(column.codes, size))
    return floats(np.broadcast_to(column, size))
