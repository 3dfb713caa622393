"""Averages of a model's outputs over the rows, with the gradients that the delta method needs.

Average outputs at many values of one predictor, for the price of a few.
Where the predictor interacts with nothing, each of its values only shifts every row's linear predictor.
The average is a smooth function of that shift, so a Chebyshev series through a few shifts gives them all.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from glmstats.core.arrays import Indices, Matrix, Vector, count, floats
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.formula.parsing import Term, term_variables
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.problem import fastest_form
from glmstats.inference.variables import Setting, Variables
from glmstats.models.coefficients import Estimates
from glmstats.models.fit import Fit
from glmstats.models.kinds.base import Response
from glmstats.models.kinds.glm import as_glm
from glmstats.models.rows.sample import Sample
from glmstats.models.variance.survey import SurveyMeans

#: The series' degree doubles from here, until its last terms are below the tolerance's share of the averages.
_FIRST_DEGREE = 8
_EXACT = 1e-13


class Average(NamedTuple):
    """A smooth function of the coefficients, and its gradient.

    After the coefficients' entries come those of any other source of error: the derivative by the groups'
    variance in a mixed model, and in a survey the ``SurveyMeans.deviations`` of what was averaged.
    """

    value: float
    gradient: Vector

    def minus(self, other: Average) -> Average:
        return Average(self.value - other.value, self.gradient - other.gradient)

    def log(self) -> Average:
        with np.errstate(all="ignore"):
            return Average(float(np.log(self.value)), self.gradient / self.value)

    def logit(self) -> Average:
        return self.log().minus(Average(1 - self.value, -self.gradient).log())


class _Unchanged(NamedTuple):
    """The columns outside the terms that hold some variables, and their share of each linear predictor."""

    names: frozenset[str]
    changed_terms: list[Term]
    columns: Indices
    design: Design
    eta: Matrix


def with_errors(fit: Fit, averages: Sequence[Average]) -> Estimates:
    """By the delta method. A survey adds the variance of sampling its rows (Graubard and Korn 1999)."""
    parameters = fit.coefs.basis.width + (fit.likelihood.nudged() is not None)
    values = floats([average.value for average in averages])
    gradients = floats([average.gradient for average in averages]) if averages else np.zeros((0, parameters))
    estimates = fit.coefs.delta(values, gradients[:, :parameters])
    if (deviations := gradients[:, parameters:]).size == 0:
        return estimates
    return estimates._replace(
        std_error=np.sqrt(estimates.std_error**2 + np.einsum("ij,ij->i", deviations, deviations)),
        covariance=lambda: estimates.covariance() + deviations @ deviations.T,
    )


def at_setting(variables: Variables, setting: Setting) -> Sample:
    """The rows, with their design, as they would be with some variables set."""
    if not setting:
        return variables.rows
    columns = variables.columns.rewritten(_constants(variables, setting))
    return replace(variables.rows, columns=columns, design=variables.fit.terms.encoder.encode(columns))


def everywhere(variables: Variables, setting: Setting) -> Columns:
    """The rows, with some variables set to the same value in all of them."""
    return variables.columns.replacing(_constants(variables, setting))


def _constants(variables: Variables, setting: Setting) -> dict[str, Column]:
    size = len(variables.columns)
    changes: dict[str, Column] = {}
    for name, value in setting.items():
        if isinstance(value, str) or variables.levels(name):
            changes[name] = Categories(np.zeros(size, dtype=np.intp), (value,))
        else:
            changes[name] = np.full(size, float(value))
    return changes


class Averages:
    """Each row counts for the population that it stands for, and keeps its offset.

    Methods give one ``Average`` for each output of the model.
    """

    def __init__(self, fit: Fit, rows: Sample | None = None) -> None:
        self.fit = fit
        self.variables = Variables(fit, rows)
        self.design = self.variables.rows.design
        self.offset = self.variables.rows.offset
        self.likelihood = fit.likelihood
        self.coefs = fit.coefs.for_effects
        self.stack = fit.likelihood.stack(self.design.width)
        self.coefficients = self.stack.coefficients(fit.coefs.finite)
        self.count = count(self.variables.rows.y, self.variables.weights)
        self._survey = SurveyMeans.of(self.variables.rows)
        self._last_unchanged: _Unchanged | None = None
        self._last_changed: tuple[Setting, Indices, Design] | None = None
        #: By output: its average slope by each predictor, and the ``_second_order`` along each.
        self._along_axes: dict[int, tuple[Vector, Matrix]] = {}

    @property
    def unknown(self) -> Average:
        return Average(np.nan, np.full(len(self._no_gradient) + (self._nudged is not None), np.nan))

    @property
    def _no_gradient(self) -> Vector:
        return np.full(self.stack.size + (self._survey.size if self._survey else 0), np.nan)

    def _gradient(self, by_coefficients: Matrix, values: Vector) -> Vector:
        """From the derivatives by each predictor's coefficients; and in a survey, the values averaged."""
        gradient = self.stack.gathered(by_coefficients)
        return gradient if self._survey is None else np.append(gradient, self._survey.deviations(values))

    @cached_property
    def _nudged(self) -> tuple[Averages, float] | None:
        if (nudged := self.likelihood.nudged()) is None:
            return None
        return Averages(replace(self.fit, likelihood=nudged.likelihood), self.variables.rows), nudged.step

    def _with_shape(self, averages_of: Callable[[Averages], list[Average]]) -> list[Average]:
        """Where means also depend on the groups' variance, each gradient ends with the derivative by that."""
        averages = averages_of(self)
        if self._nudged is None:
            return averages
        other, step = self._nudged
        return [
            Average(value, np.append(gradient, (nudged.value - value) / step))
            for (value, gradient), nudged in zip(averages, averages_of(other), strict=True)
        ]

    def _weighted(self, values: Matrix, rows: slice = slice(None)) -> Matrix:
        weights = self.variables.weights
        return values if weights is None else values * weights[rows]

    def _unchanged(self, names: frozenset[str]) -> _Unchanged:
        """What does not change when these variables are set. The last one is kept, for the next level."""
        if self._last_unchanged is None or self._last_unchanged.names != names:
            structure = self.variables.structure
            offset = self.offset
            terms = [term for term in structure.terms if names.intersection(term_variables(term))]
            columns = np.setdiff1d(np.arange(self.design.width), structure.columns_of(terms))
            design = fastest_form(self.design.select(columns))
            eta = passes.times_each(design, self.coefficients[:, columns])
            if offset is not None:
                eta += self.likelihood.offset_sign * offset
            self._last_unchanged = _Unchanged(names, terms, columns, design, eta)
        return self._last_unchanged

    def mean_value(self, setting: Setting, shift: float) -> float:
        """The value of ``means`` alone, for a model of one mean. With no setting it reads no design."""
        if setting:
            return self._means(setting, shift)[0].value
        with np.errstate(all="ignore"):
            return (
                float(
                    self._weighted(
                        as_glm(self.likelihood).mean_link.mean(self.fit.population_eta + shift)
                    ).sum()
                )
                / self.count
            )

    def means(self, setting: Setting, shift: float = 0.0) -> list[Average]:
        """The average outputs if every row had this setting, with ``shift`` added to its predictors."""
        return self._with_shape(lambda averages: averages._means(setting, shift))

    def _means(self, setting: Setting, shift: float) -> list[Average]:
        unchanged = self._unchanged(frozenset(setting))
        if self._last_changed is None or self._last_changed[0] != setting:  # many shifts share a setting
            columns = everywhere(self.variables, setting)
            self._last_changed = (
                setting,
                *self.fit.terms.encoder.encode_terms(columns, unchanged.changed_terms),
            )
        _, positions, changed = self._last_changed
        design = unchanged.design.beside(changed).select(
            np.argsort(np.concatenate([unchanged.columns, positions]))
        )
        by_row = np.empty((self.outputs, design.size if self._survey else 0))

        def work(block: Design, rows: slice) -> list[Any]:
            eta = changed.rows(rows).times_each(self.coefficients[:, positions])
            eta += unchanged.eta[:, rows]
            response = self.likelihood.response(
                eta + shift if shift else eta, self.likelihood.infinite_part(self.coefs, block)
            )
            if self._survey:
                by_row[:, rows] = response.outputs
            outputs = self._weighted(response.outputs, rows)
            slopes = (self._weighted(response.slopes(output), rows) for output in range(len(outputs)))
            return [outputs.sum(axis=1), floats(list(map(block.transposed_times_each, slopes)))]

        with np.errstate(all="ignore"):
            totals, gradients = passes.add_up(design, work, extra=3 * (self.stack.predictors - 1))
            # An average with no gradient is exactly at an end of its range, where Wald errors do not exist.
            return [
                Average(
                    float(total) / self.count,
                    self._gradient(gradient / self.count, values) if gradient.any() else self._no_gradient,
                )
                for total, gradient, values in zip(totals, gradients, by_row, strict=True)
            ]

    @cached_property
    def _response(self) -> Response:
        return self.likelihood.respond(self.coefs, self.design, self.offset)

    @cached_property
    def outputs(self) -> int:
        return len(self.likelihood.response(np.zeros((self.stack.predictors, 0)), None).outputs)

    def _second_order(self, output: int, change: Matrix) -> Matrix:
        """The gradient, by each predictor's coefficients, of the average slope along a change held fixed."""
        second = self._weighted(self._response.second_derivatives(output, change)) / self.count
        return passes.transposed_times_each(self.design, second)

    def _linear_slope(self, output: int, column: int) -> tuple[Matrix, Matrix]:
        """As ``_slope``, for a variable that is just one column. The passes over the rows serve all such."""
        if output not in self._along_axes:
            first = self._weighted(self._response.slopes(output)).sum(axis=1) / self.count
            axes = np.eye(self.stack.predictors)[:, :, None]
            self._along_axes[output] = first, floats([self._second_order(output, axis) for axis in axes])
        direct = np.zeros_like(self.coefficients)
        direct[:, column], second_order = self._along_axes[output]
        return direct, floats(np.tensordot(self.coefficients[:, column], second_order, 1))

    def _slope(
        self, output: int, derivatives: Sequence[tuple[Indices, Design]], change: Matrix
    ) -> tuple[Matrix, Matrix]:
        """The average slope's gradient in two parts: with the response's slope fixed, and the rest."""
        first = self._weighted(self._response.slopes(output)) / self.count
        direct = np.zeros_like(self.coefficients)
        for positions, design in derivatives:
            direct[:, positions] += passes.transposed_times_each(design, first)
        return direct, self._second_order(output, change)

    def slopes(self, name: str) -> list[Average]:
        """The average derivatives of the outputs by one variable. There are none if it acts only in steps."""
        return self._with_shape(lambda averages: averages._slopes(name))

    def _slopes(self, name: str) -> list[Average]:
        structure = self.variables.structure
        term, *other_terms = structure.terms_by_variable[name]
        if not other_terms and len(term) == 1 and term[0].bare == name:
            column = structure.columns[term][0]
            change = self.coefficients[:, [column]]
            gradients = [self._linear_slope(output, column) for output in range(self.outputs)]
        elif derivatives := list(self.fit.terms.encoder.derivatives(self.variables.columns, name)):
            change = floats(
                sum(passes.times_each(design, self.coefficients[:, places]) for places, design in derivatives)
            )
            gradients = [self._slope(output, derivatives, change) for output in range(self.outputs)]
        else:
            return []
        return [self._average_slope(output, change, *parts) for output, parts in enumerate(gradients)]

    def _average_slope(self, output: int, change: Matrix, direct: Matrix, curving: Matrix) -> Average:
        """``change`` is the derivative of each predictor by the variable."""
        value = float((direct * self.coefficients).sum())
        infinite = self.coefs.infinite_part(Design.of(self.stack.gathered(direct)[None]))
        if not (np.isfinite(value) and direct.any()) or (infinite is not None and infinite[0] != 0):
            return Average(np.nan, self._no_gradient)
        by_row = (self._response.slopes(output) * change).sum(axis=0) if self._survey else np.zeros(0)
        return Average(value, self._gradient(direct + curving, by_row))


def means_along(
    averages: Averages, name: str, values: Sequence[Any], tolerance: float = _EXACT
) -> list[list[Average]]:
    """For each value, what ``averages.means`` gives."""
    is_shift = (
        averages.stack.predictors == 1
        and averages.outputs == 1
        and averages.fit.status in ("converged", "separated")
        and not averages.variables.partners(name)
    )
    known = (
        _by_shifts(averages, name, values, tolerance) if is_shift and len(values) > 2 * _FIRST_DEGREE else {}
    )
    return [known.get(place) or averages.means({name: value}) for place, value in enumerate(values)]


def _by_shifts(
    averages: Averages, name: str, values: Sequence[Any], tolerance: float
) -> dict[int, list[Average]]:
    """By place among the values, the averages that need no pass of their own."""
    variables = averages.variables
    anchor = {name: variables.typical(name)}
    columns = variables.at([anchor, *({name: value} for value in values)], [name])
    places, design = averages.fit.terms.encoder.encode_terms(
        columns, variables.structure.terms_by_variable[name]
    )
    own = design.dense()
    changes = np.zeros((len(values), averages.design.width))
    changes[:, places] = own[1:] - own[0]
    infinite = averages.coefs.infinite_part(Design.of(changes))
    infinite = np.zeros(len(values)) if infinite is None else infinite
    finite = np.flatnonzero(infinite == 0)
    means = _by_series(averages, anchor, changes[finite], tolerance)
    known = {int(place): [mean] for place, mean in zip(finite, means, strict=False)}
    if infinite.any() and not np.any(averages.coefs.infinite_part(at_setting(variables, anchor).design)):
        # Each separated level sends every row to the same end, and each aliased one leaves every row open.
        for alike in map(np.flatnonzero, (infinite > 0, infinite < 0, np.isnan(infinite))):
            if len(alike):
                known |= dict.fromkeys(alike.tolist(), averages.means({name: values[int(alike[0])]}))
    return known


def _by_series(averages: Averages, anchor: Setting, changes: Matrix, tolerance: float) -> list[Average]:
    """The average after each change to the design's row at the anchor. Nothing, if that saves no passes."""
    if len(changes) <= _FIRST_DEGREE:
        return []
    shifts = changes @ averages.coefficients[0]
    middle = (shifts.max() + shifts.min()) / 2
    half = max(float(np.ptp(shifts)) / 2, 0.01 * averages.fit.family.link.unitless)
    known: dict[float, Matrix] = {}
    degree = _FIRST_DEGREE
    while half > 0 and degree < len(changes):
        nodes = np.cos(np.pi * np.arange(degree + 1) / degree)
        for node in set(nodes) - known.keys():
            (mean,) = averages.means(anchor, middle + half * node)
            known[node] = np.append(mean.value, mean.gradient)
        heights = floats([known[node] for node in nodes])
        if not np.isfinite(heights).all():
            break
        series = np.linalg.solve(chebyshev.chebvander(nodes, degree), heights)
        if np.abs(series[-2:, 0]).max() <= tolerance * np.abs(heights[:, 0]).min():
            at = (shifts - middle) / half
            means = chebyshev.chebvander(at, degree) @ series
            slopes = chebyshev.chebval(at, chebyshev.chebder(series[:, 0])) / half
            means[:, 1 : 1 + changes.shape[1]] += slopes[:, None] * changes
            return [Average(float(row[0]), row[1:]) for row in means]
        degree *= 2
    return []
