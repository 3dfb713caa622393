"""What the variables of a fit look like, and rows of the design at chosen values of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Indices, SparseMatrix, Vector, deviation, quantiles
from glmstats.design.columns import Categories, Columns, Frame, Level
from glmstats.design.formula import term_variables
from glmstats.design.levels import as_categories, as_number, as_numbers, positions, recode
from glmstats.design.matrix import Design
from glmstats.errors import InputError, listing, nearest
from glmstats.models.fit import Fitted

#: A value for each of some variables.
Setting: TypeAlias = Mapping[str, Any]


class Variables:
    """The predictors of a fit, summarised over the individuals that its rows stand for."""

    def __init__(self, fit: Fitted) -> None:
        self.fit, self.structure = fit, fit.encoder.structure
        self.columns, self.repeats = fit.sample.columns, fit.repeats
        self._factors = {f.expression.bare: f for f in self.structure.factors if f.levels is not None}
        self._typical: dict[str, Any] = {}

    @property
    def names(self) -> list[str]:
        return list(self.structure.holding)

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.structure.holding:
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
            levels, reference = factor.levels, factor.reference
            return (levels[reference], *levels[:reference], *levels[reference + 1 :])
        column = self.columns.values.get(name)
        return column.observed().levels if isinstance(column, Categories) else None

    def codes(self, name: str, levels: tuple[Level, ...]) -> Indices:
        column = as_categories(self.columns[name], self.columns.kinds.get(name, "float"), name)
        return recode(column, levels, name, self.columns.labels)

    def numbers(self, name: str) -> Vector:
        return as_numbers(self.columns[name], name, self.columns.labels)

    def two_values(self, name: str) -> tuple[float, float] | None:
        """The values of a number that takes only two."""
        values = self.numbers(name)
        low, high = float(values.min()), float(values.max())
        return (low, high) if low < high and ((values == low) | (values == high)).all() else None

    def deviation(self, name: str) -> float:
        return deviation(self.numbers(name), self.repeats)

    def percentiles(self, name: str, shares: Sequence[float]) -> list[float]:
        """Distinct percentiles, rounded as a person would state them, and inside the observed range."""
        values = self.numbers(name)
        found = quantiles(values, self.repeats, shares)
        if not (spread := float(np.ptp(found)) or self.deviation(name)) > 0:
            return [float(found[0])]
        decimals = 1 - int(np.floor(np.log10(spread)))
        rounded = (
            round(float(value), min(decimals, 0) if not (values % 1).any() else decimals) for value in found
        )
        return list(dict.fromkeys(np.clip(list(rounded), values.min(), values.max()).tolist()))

    def representative(self, name: str) -> list[Any]:
        """Values that span a variable: its levels, its two values, or its quartiles."""
        return list(self.levels(name) or self.two_values(name) or self.percentiles(name, (0.25, 0.5, 0.75)))

    def typical(self, name: str) -> Any:
        """The commonest level, or the median."""
        if name not in self._typical:
            if levels := self.levels(name):
                self._typical[name] = levels[
                    int(np.bincount(self.codes(name, levels), self.repeats).argmax())
                ]
            else:
                middle = float(quantiles(self.numbers(name), self.repeats, 0.5))
                pair = self.two_values(name)
                self._typical[name] = middle if pair is None or middle in pair else pair[0]
        return self._typical[name]

    def partners(self, name: str) -> list[str]:
        """The other variables in the terms that hold this one."""
        together = (other for term in self.structure.holding[name] for other in term_variables(term))
        return [other for other in dict.fromkeys(together) if other != name]

    def is_redundant(self, name: str) -> bool:
        return all(term in self.fit.redundant for term in self.structure.holding[name])

    def at(self, settings: Sequence[Setting], names: Iterable[str]) -> Columns:
        """A row for each setting. A variable that it leaves out takes its typical value."""
        table = {
            name: [each[name] if name in each else self.typical(name) for each in settings] for name in names
        }
        return Frame(pd.DataFrame(table, index=range(len(settings)))).read(table)

    def design(self, settings: Sequence[Setting]) -> Design:
        """The design's row for each setting."""
        return self.fit.encoder.encode(self.at(settings, self.names))

    def spread(self, pieces: Iterable[tuple[Indices, Design]], size: int) -> SparseMatrix:
        """The sum of some terms' columns, laid out over the whole design."""
        from scipy import sparse

        result = sparse.csr_array((size, len(self.structure.names)))
        for places, design in pieces:
            if len(places):
                found = design.sparse().tocoo()
                result += sparse.csr_array((found.data, (found.row, places[found.col])), shape=result.shape)
        return result


def describe(setting: Setting) -> str:
    return ", ".join(f"{name} = {text.plain(value)}" for name, value in setting.items())
