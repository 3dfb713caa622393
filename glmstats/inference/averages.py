"""Averages of the fitted mean over the rows, with the gradients that the delta method needs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from glmstats.arrays import Indices, Vector, count, floats
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.formula import Term, term_variables
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.solve import compacted
from glmstats.inference.settings import Setting, Variables
from glmstats.models.estimates import Estimates, Linear
from glmstats.models.fit import Fit


class Average(NamedTuple):
    """A smooth function of the coefficients, and its gradient in the working basis."""

    value: float
    gradient: Vector

    def minus(self, other: Average) -> Average:
        return Average(self.value - other.value, self.gradient - other.gradient)

    def log(self) -> Average:
        with np.errstate(all="ignore"):
            return Average(float(np.log(self.value)), self.gradient / self.value)


class _Rest(NamedTuple):
    """The columns outside the terms that hold some variables, and their share of the linear predictor."""

    names: frozenset[str]
    terms: list[Term]
    columns: Indices
    design: Design
    eta: Vector


def with_errors(fit: Estimates, averages: Sequence[Average]) -> Linear:
    """The values, and their errors by the delta method."""
    values = floats([each.value for each in averages])
    gradients = floats([each.gradient for each in averages]).reshape(len(averages), len(fit.beta))
    return Linear(values, np.where(np.isfinite(values), fit.delta_errors(gradients), np.nan))


def everywhere(variables: Variables, setting: Setting) -> Columns:
    """The rows, with some variables set to the same value in all of them."""
    size = len(variables.columns)
    changes: dict[str, Column] = {}
    for name, value in setting.items():
        if isinstance(value, str) or variables.levels(name):
            changes[name] = Categories(np.zeros(size, dtype=np.intp), (value,))
        else:
            changes[name] = np.full(size, float(value))
    return variables.columns.replacing(changes)


class Averages:
    """Each row counts for the individuals that it stands for, and keeps its offset."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.variables, self.problem = fit, Variables(fit), fit.problem
        self.count = count(self.problem.y, fit.repeats)
        self._last_rest: _Rest | None = None

    def _shares(self, values: Vector, rows: slice = slice(None)) -> Vector:
        repeats = self.variables.repeats
        return values if repeats is None else values * repeats[rows]

    @property
    def unknown(self) -> Average:
        return Average(np.nan, np.full(len(self.fit.beta), np.nan))

    def _rest(self, names: frozenset[str]) -> _Rest:
        """What does not change when these variables are set. The last one is kept, for the next level."""
        if self._last_rest is None or self._last_rest.names != names:
            structure = self.variables.structure
            terms = [term for term in structure.terms if names.intersection(term_variables(term))]
            columns = np.setdiff1d(np.arange(len(structure.names)), structure.columns_of(terms))
            problem = compacted(self.problem.on(self.problem.design.select(columns)))
            eta = problem.predictor(self.fit.finite_params[columns])
            self._last_rest = _Rest(names, terms, columns, problem.design, eta)
        return self._last_rest

    def level(self, setting: Setting, shift: float) -> float:
        """The value of ``mean`` alone. With no setting it needs no pass over the design."""
        if setting:
            return self.mean(setting, shift).value
        with np.errstate(all="ignore"):
            return (
                float(self._shares(self.fit.family.link.mean(self.fit.solution.eta + shift)).sum())
                / self.count
            )

    def mean(self, setting: Setting, shift: float = 0.0) -> Average:
        """The average prediction if every row had this setting, with ``shift`` added to its eta."""
        fit, rest = self.fit, self._rest(frozenset(setting))
        positions, own = fit.encoder.encode_terms(everywhere(self.variables, setting), rest.terms)
        design = rest.design.beside(own).select(np.argsort(np.concatenate([rest.columns, positions])))
        drift, beta = fit.drift(design, fit.flat_for_effects), fit.finite_params[positions]

        def work(block: Design, rows: slice) -> list[Any]:
            eta = own.rows(rows).times(beta)
            eta += rest.eta[rows]
            if shift or drift is not None:
                eta += shift + (0 if drift is None else drift[rows])
            mean, slope = fit.family.link.mean_and_slope(eta)
            return [self._shares(mean, rows).sum(), block.transposed_times(self._shares(slope, rows))]

        with np.errstate(all="ignore"):
            value, gradient = passes.add_up(design, work)
            gradient = fit.basis.functionals(gradient[None, :])[0]
        if (
            drift is not None and not np.isfinite(drift).any()
        ):  # exactly 0 or 1, where Wald errors do not exist
            gradient = self.unknown.gradient
        return Average(float(value) / self.count, gradient / self.count)

    @cached_property
    def _rates(self) -> tuple[Vector, Vector]:
        """Each row's share of the first and second derivatives of the average mean."""
        link, eta = self.fit.family.link, self.fit.solution.eta
        with np.errstate(all="ignore"):
            first = self._shares(link.mean_and_slope(eta)[1]) / self.count
            return first, np.where(first == 0, 0.0, first * link.bend(eta))

    @cached_property
    def _working(self) -> Design:
        return self.fit.basis.apply(self.problem.design)

    @cached_property
    def _curving(self) -> Vector:
        return passes.transposed_times(self._working, self._rates[1])

    def means(self, setting: Setting) -> list[Average]:
        return [self.mean(setting)]

    def slopes(self, name: str) -> list[Average] | None:
        return [found] if (found := self.slope(name)) else None

    def slope(self, name: str) -> Average | None:
        """The average derivative of the mean by one variable, or None if it acts only in steps."""
        fit, (first, second) = self.fit, self._rates
        structure, beta = fit.encoder.structure, fit.finite_params
        terms = structure.holding[name]
        direct = np.zeros(len(beta))  # the gradient, were the mean's slope held fixed
        if len(terms) == 1 and len(terms[0]) == 1 and terms[0][0].bare == name:
            direct[structure.columns[terms[0]]] = first.sum()
            curving = beta[structure.columns[terms[0]][0]] * self._curving
        else:
            pieces = list(fit.encoder.derivatives(self.variables.columns, name))
            if not pieces:
                return None
            change = np.zeros(len(first))
            for positions, design in pieces:
                change += passes.times(design, beta[positions])
                direct[positions] += passes.transposed_times(design, first)
            curving = passes.transposed_times(self._working, second * change)
        drift = fit.drift(Design.of(direct[None, :]), fit.flat_for_effects)
        if (drift is not None and drift[0] != 0) or not first.any():
            return self.unknown
        return Average(float(direct @ beta), fit.basis.functionals(direct[None, :])[0] + curving)
