"""What the variables of a fit look like, and rows of the design at chosen values of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import sparse

from glmstats.core import text
from glmstats.core.arguments import Level, one_or_several
from glmstats.core.arrays import Indices, Mask, SparseMatrix, Vector, deviation, floats, mean, quantiles
from glmstats.core.errors import InputError, listing, nearest
from glmstats.design.columns import Categories, Columns
from glmstats.design.formula.bands import Band
from glmstats.design.formula.levels import as_number, as_numbers, categories_of, positions, recode
from glmstats.design.formula.parsing import Term, term_variables
from glmstats.design.formula.transforms import BANDING
from glmstats.design.frames import Frame
from glmstats.design.matrix import Design
from glmstats.models.fit import Fit
from glmstats.models.rows.sample import Sample

#: A value for each of some variables.
type Setting = Mapping[str, Any]
#: Rounding may carry a percentile past this share of the rows.
_RANK_SLIP = 0.025
_MOST_DECIMALS = 300
#: A number with more values than this does not mark groups.
_MOST_VALUES = 20


class Bands(NamedTuple):
    #: With the reference first; and each row's position among them.
    values: list[Band]
    codes: Indices


class Variables:
    """The predictors of a fit, summarised over the population that its rows stand for."""

    def __init__(self, fit: Fit, rows: Sample | None = None) -> None:
        """``rows`` are some of ``fit.population``, perhaps with other values."""
        self.fit = fit
        self.structure = fit.terms.structure
        self.rows = rows or fit.population
        self.columns = self.rows.columns
        self.weights = self.rows.population_weights
        self._factors = {f.expression.bare: f for f in self.structure.factors if f.levels is not None}
        self._typical: dict[str, Any] = {}
        self._last_numbers: tuple[str | None, Vector] = (None, np.zeros(0))
        self._bands: dict[str, Bands | None] = {}

    @property
    def names(self) -> list[str]:
        return list(self.structure.terms_by_variable)

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.structure.terms_by_variable:
                raise InputError(
                    f"{name!r} is not a predictor in this model.{nearest(str(name), self.names)} "
                    f"Its predictors are {listing(map(repr, self.names), 12)}."
                )

    def typed(self, name: str, value: Any) -> Any:
        """A chosen value as the variable holds it, so that the text "40" can stand for an age."""
        if levels := self.levels(name):
            if (position := positions([value], levels)[0]) < 0:
                raise InputError(
                    f"{value!r} is not a level of {name!r}.{nearest(str(value), map(str, levels))} "
                    f"Choose from {listing(map(repr, levels), 10)}."
                )
            return levels[position]
        bands = self.bands(name)
        if bands is not None and (named := [band for band in bands.values if band.label == str(value)]):
            return named[0]
        if (number := as_number(str(value))) is None:
            raise InputError(f"{name!r} is numeric, so it cannot be {value!r}. Give a finite number.")
        return number

    def setting(self, given: Setting) -> dict[str, Any]:
        """A caller's setting, checked and typed."""
        if not isinstance(given, Mapping | pd.Series):
            raise InputError(
                f"A setting gives values by name, such as {{'age': 40}}, not a {type(given).__name__}."
            )
        self.check(given.keys())
        return {name: self.typed(name, value) for name, value in given.items()}

    def levels(self, name: str) -> tuple[Level, ...] | None:
        """The levels of a variable that is categorical, with the reference first."""
        if (factor := self._factors.get(name)) is not None and factor.levels is not None:
            levels = factor.levels
            reference = factor.reference
            return (levels[reference], *levels[:reference], *levels[reference + 1 :])
        column = self.columns.values.get(name)
        return column.observed().levels if isinstance(column, Categories) else None

    def codes(self, name: str, levels: tuple[Level, ...]) -> Indices:
        column = categories_of(self.columns, name)
        return recode(column, levels, name, self.columns.labels)

    def bands(self, name: str) -> Bands | None:
        """Those of a number that the model knows only by its band."""
        if name not in self._bands:
            terms = self.structure.terms_by_variable[name]
            first, *others = {each for term in terms for each in term if name in each.variables}
            factor = self.structure.by_expression[first]
            self._bands[name] = None
            if not others and first.variables == (name,) and any(map(first.calls, BANDING)) and factor.levels:
                codes = self.fit.terms.encoder.codes(factor, self.fit.population.columns)
                present, rows = np.unique(codes, return_index=True)
                examples = as_numbers(self.fit.population.columns[name], name, self.columns.labels)[rows]
                values = [
                    Band.of(value, str(factor.levels[code]))
                    for code, value in zip(present, examples, strict=True)
                ]
                own = np.searchsorted(present, self.fit.terms.encoder.codes(factor, self.columns))
                order = np.argsort(present != factor.reference, kind="stable")
                self._bands[name] = Bands([values[each] for each in order], np.argsort(order)[own])
        return self._bands[name]

    def numbers(self, name: str) -> Vector:
        if self._last_numbers[0] != name:  # a column of a sparse matrix is slow to pick out
            self._last_numbers = (name, as_numbers(self.columns[name], name, self.columns.labels))
        return self._last_numbers[1]

    def two_values(self, name: str) -> tuple[float, float] | None:
        """The values of a number that takes only two."""
        values = self.numbers(name)
        if len(set(values[:_MOST_VALUES].tolist())) > 2:
            return None
        low = float(values.min())
        high = float(values.max())
        return (low, high) if low < high and ((values == low) | (values == high)).all() else None

    def is_indicator(self, name: str) -> bool:
        """Whether the variable is a number that is always 0 or 1."""
        return not (self.levels(name) or self.bands(name)) and self.two_values(name) == (0, 1)

    def deviation(self, name: str) -> float:
        return deviation(self.numbers(name), self.weights)

    def percentiles(self, name: str, shares: Sequence[float]) -> list[float]:
        """Distinct percentiles, rounded as a person would state them, and inside the observed range."""
        values = self.numbers(name)
        exact = quantiles(values, self.weights, shares)
        if not (spread := float(np.ptp(exact)) or self.deviation(name)) > 0:
            return [float(exact[0])]
        finest = _MOST_DECIMALS if (values % 1).any() else 0
        coarsest = min(1 - int(np.floor(np.log10(spread))), finest)

        def rounded(percentile: float) -> float:
            """To two digits of the spread, or to more where a skewed variable needs them to keep its rank."""
            for decimals in range(coarsest, finest):
                stated = round(percentile, decimals)
                is_between = (values > min(stated, percentile)) & (values < max(stated, percentile))
                if mean(floats(is_between), self.weights) <= _RANK_SLIP and values.min() <= stated:
                    return stated
            return round(percentile, finest)

        return list(
            dict.fromkeys(np.clip(list(map(rounded, exact.tolist())), values.min(), values.max()).tolist())
        )

    def representative(self, name: str) -> list[Any]:
        """Values that span a variable: its levels or bands, its two values, or its quartiles."""
        if (bands := self.bands(name)) is not None:
            return list(bands.values)
        return list(self.levels(name) or self.two_values(name) or self.percentiles(name, (0.25, 0.5, 0.75)))

    def typical(self, name: str) -> Any:
        """The commonest level, or the median."""
        if name not in self._typical:
            if levels := self.levels(name):
                self._typical[name] = levels[
                    int(np.bincount(self.codes(name, levels), self.weights).argmax())
                ]
            else:
                middle = float(quantiles(self.numbers(name), self.weights, 0.5))
                pair = self.two_values(name)
                self._typical[name] = middle if pair is None or middle in pair else pair[0]
        return self._typical[name]

    def partners(self, name: str) -> list[str]:
        """The other variables in the terms that hold this one."""
        together = (
            other for term in self.structure.terms_by_variable[name] for other in term_variables(term)
        )
        return [other for other in dict.fromkeys(together) if other != name]

    def is_redundant(self, name: str) -> bool:
        """Whether the variable is only in main effects that are aliased whole."""
        return self.are_redundant(self.structure.terms_by_variable[name])

    def are_redundant(self, terms: Iterable[Term]) -> bool:
        redundant = self.fit.coefs.redundant
        return len(redundant) > 0 and bool(np.isin(self.fit.places_of(terms), redundant).all())

    def rows_at(self, setting: Setting) -> Mask | None:
        """The rows that have a setting, or None if it is a point on some continuous variable."""
        is_discrete = all(
            self.levels(name) or isinstance(value, Band) or value in (self.two_values(name) or ())
            for name, value in setting.items()
        )
        return self.rows_with(setting) if is_discrete else None

    def values(self, name: str) -> list[Any]:
        """A factor's levels in their own order, or the values of a number that has few."""
        self.check([name])
        if levels := self.levels(name):
            return list(self._factors[name].levels or ()) if name in self._factors else list(levels)
        if (bands := self.bands(name)) is not None:
            return sorted(bands.values)
        distinct = np.unique(self.numbers(name))
        if len(distinct) > _MOST_VALUES:
            raise InputError(
                f"{name!r} has {len(distinct):,} values, which are too many for groups. Use a column of its "
                "bands."
            )
        return list(map(bool if self.columns.kinds.get(name) == "bool" else float, distinct))

    def rows_with(self, group: Setting) -> Mask:
        rows = np.ones(len(self.columns), dtype=bool)
        for name, value in group.items():
            if isinstance(value, Band) and (bands := self.bands(name)) is not None:
                rows &= bands.codes == bands.values.index(value)
                continue
            levels = self.levels(name)
            rows &= self.codes(name, levels) == levels.index(value) if levels else self.numbers(name) == value
        return rows

    def groups(self, names: Sequence[str]) -> list[Setting]:
        """Each combination of some variables' values that has rows."""
        every = (dict(zip(names, values, strict=True)) for values in product(*map(self.values, names)))
        return [group for group in every if not group or self.rows_with(group).any()]

    def settings(self, at: Mapping[str, Any]) -> list[Setting]:
        """Each combination of a caller's values, of which a variable has one or several."""
        self.check(at)
        values = [[self.typed(name, each) for each in one_or_several(at[name])] for name in at]
        if not all(values):
            raise InputError(
                "at gives no values for one of its predictors. Give at least one, or leave it out."
            )
        return [dict(zip(at, each, strict=True)) for each in product(*values)]

    def at(self, settings: Sequence[Setting], names: Iterable[str]) -> Columns:
        """A row for each setting. A variable that it leaves out takes its typical value."""
        table = {
            name: [each[name] if name in each else self.typical(name) for each in settings] for name in names
        }
        columns = Frame(pd.DataFrame(table, index=range(len(settings)))).read(table)
        single = {name: kind for name in table if (kind := self.columns.kinds.get(name)) == "float32"}
        return replace(columns, kinds={**columns.kinds, **single})  # so that steps fall where they did

    def design(self, settings: Sequence[Setting]) -> Design:
        """The design's row for each setting."""
        return self.fit.terms.encoder.encode(self.at(settings, self.names))

    def spread(self, pieces: Iterable[tuple[Indices, Design]], size: int) -> SparseMatrix:
        """The sum of some terms' columns, laid out over the whole design."""
        result = sparse.csr_array((size, len(self.structure.names)))
        for places, design in pieces:
            if len(places):
                entries = design.sparse().tocoo()
                result += sparse.csr_array(
                    (entries.data, (entries.row, places[entries.col])), shape=result.shape
                )
        return result


def describe(setting: Setting) -> str:
    return text.separated(f"{name} = {text.plain(value)}" for name, value in setting.items())
