"""Decides which comparisons describe each predictor truthfully.

A lone linear term has one effect for each unit, and a lone logarithm one for each doubling. A curve
has none, so its values are compared with a middle one. In an interaction, each comparison is made
at stated values of the other variables.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from glmstats.core import text
from glmstats.core.arguments import one_or_several
from glmstats.core.arrays import Indices, Mask, Vector, deviation, floats, quantiles
from glmstats.core.errors import InputError
from glmstats.design.columns import Categories
from glmstats.design.formula.evaluation import Evaluator, has_steps
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.levels import as_categories, as_numbers, recode
from glmstats.design.formula.parsing import Term
from glmstats.inference.variables import Setting, Variables, describe
from glmstats.models.capabilities import ALL_ROWS, has
from glmstats.models.fit import Fit
from glmstats.models.rows.missing import Filling

#: The most rows for one variable, and the most combinations of the variables that it interacts with.
_MOST_ROWS = 20_000
_MOST_SETTINGS = 27
#: A slope is constant if it varies by less than this share of its size.
_CONSTANT = 1e-9
#: A step of 1 gives a readable ratio for a number whose standard deviation is in this range.
_READABLE = (0.3, 100)
#: Unless the ratio is this near 1, and the spread allows a step of 10.
_SMALL_LOG_RATIO = 0.02
#: A unit for all numbers, or one for each by name: a number, "sd", "iqr" or "auto".
type Units = float | str | Mapping[str, float | str]


@dataclass(frozen=True)
class Comparison:
    """One row of an effect table: ``high`` against ``low``, or a ``step`` along the slope at ``low``."""

    variable: str
    name: str  # the row's label, without the values of other variables
    words: str  # such as "per 10" or "3 vs 1"
    low: Setting
    high: Setting | None = None
    step: float = 0.0
    #: The step in words, such as "10" or "SD (4.2)".
    unit: str = ""
    per_doubling: bool = False
    #: Where a step of 1 was not asked for and would be unreadable, the power of ten to show instead.
    round_unit: float = 1.0
    at: Setting = field(default_factory=dict)
    sides: tuple[str, str] = ("", "")  # high and low, in words
    #: For the indicator of a predictor's gaps: that predictor, at the value or band that filled them.
    filled: Setting = field(default_factory=dict)
    n: float = np.nan
    events: float = np.nan
    #: Each row's code among the predictor's levels, and the code of the rows that ``n`` counts; or None for
    #: all.
    counted: tuple[Indices, int] | None = field(default=None, compare=False)

    @property
    def label(self) -> str:
        return f"{self.name} at {describe(self.at)}" if self.at else self.name

    @property
    def in_round_unit(self) -> Comparison:
        if self.round_unit == 1:
            return self
        unit = text.unit(self.round_unit)
        return replace(self, words=f"per {unit}", step=self.round_unit, unit=unit, round_unit=1.0)

    @property
    def is_reference(self) -> bool:
        return self.high == self.low


@dataclass(frozen=True)
class Predictor:
    """A variable, or a term such as ``I(weight / height**2)`` whose variables act only through it."""

    name: str
    terms: tuple[Term, ...]
    expression: Expression | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        return self.expression.variables if self.expression else (self.name,)


def predictors(variables: Variables) -> list[Predictor]:
    structure = variables.structure
    by_name = {}
    evaluator = Evaluator(variables.columns, variables.fit.terms.encoder.state)
    for name, terms in structure.terms_by_variable.items():
        expression = terms[0][0]
        is_alone = len(terms[0]) == 1 and all(
            structure.terms_by_variable[each] == [terms[0]] for each in expression.variables
        )
        if is_alone and expression.bare is None:
            factor = structure.by_expression[expression]
            has_levels = factor.levels is not None or evaluator.kind(expression.node) == "bool"
            if has_levels or (len(expression.variables) > 1 and not factor.fields):
                by_name[expression.label] = Predictor(expression.label, (terms[0],), expression)
                continue
        by_name[name] = Predictor(name, tuple(terms))
    return list(by_name.values())


def is_fractional(fit: Fit) -> bool:
    """Whether a family for events was fitted to shares of no stated trials, or to amounts."""
    family = fit.likelihood.glm_family
    return family is not None and family.counts_events and fit.sample.is_fractional


def counts_by_code(
    fit: Fit, codes: Indices | None, levels: int, rows: Mask | None = None
) -> list[dict[str, Any]]:
    """The individuals and events at each level, or in all: among some rows, or all of them."""
    sample = fit.sample
    family = fit.likelihood.glm_family

    def totals(values: Vector) -> Vector:
        values = values if rows is None else values * rows
        return floats(values.sum(keepdims=True) if codes is None else np.bincount(codes, values, levels))

    sizes, events = np.full((2, levels), np.nan)
    if has(fit, ALL_ROWS):
        sizes = totals(sample.or_ones(sample.sizes))
        if family is not None and family.counts_events and not is_fractional(fit):
            events = totals(sample.events).round(6)
    return [
        {
            "n": float(sizes[code]),
            "events": float(events[code]),
            "counted": None if codes is None else (codes, code),
        }
        for code in range(levels)
    ]


class Planner:
    """Lists a predictor's comparisons, given the caller's units (``per``) and stated values (``at``)."""

    def __init__(
        self, variables: Variables, per: Units | None, at: Mapping[str, Any] | None, rounded_units: bool
    ) -> None:
        per, rounded_units = (None, True) if isinstance(per, str) and per == "auto" else (per, rounded_units)
        self.variables = variables
        self.fit = variables.fit
        self.rounded_units = rounded_units
        self.evaluator = Evaluator(variables.columns, self.fit.terms.encoder.state)
        self.predictors = predictors(variables)
        self.per: dict[str, Any] = dict(per) if isinstance(per, Mapping) else {}
        self.per_all = None if isinstance(per, Mapping) else per
        at = at or {}
        names = {predictor.name for predictor in self.predictors}
        variables.check([*at, *(name for name in self.per if name not in names)])
        self.at = {name: self._given_values(name, values) for name, values in at.items()}

    def _given_values(self, name: str, values: Any) -> list[Any]:
        typed = [self.variables.typed(name, value) for value in one_or_several(values)]
        if not typed:
            raise InputError(f"at gives no values for {name!r}. Give at least one, or leave it out.")
        return list(dict.fromkeys(typed))

    def comparisons(self, predictor: Predictor) -> list[Comparison]:
        if predictor.expression is not None:
            overall = list(self._of_term(predictor, predictor.expression))
        else:
            overall = list(self._of_variable(predictor))
        if self.rounded_units:
            overall = [each.in_round_unit for each in overall]
        references = [each for each in overall if each.is_reference]
        if references and predictor.name in self.per:
            raise InputError(f"{predictor.name!r} is a factor, so it has no units. Take it out of per.")
        if predictor.expression is not None or not (partners := self.variables.partners(predictor.name)):
            return overall
        others = [each for each in overall if not each.is_reference]
        return references + [
            each for at in self._settings(partners, len(overall)) for each in self._at(others, at)
        ]

    def _at(self, comparisons: list[Comparison], at: Setting) -> Iterator[Comparison]:
        """The comparisons within a subgroup, with its counts. A point on a continuum has none."""
        rows = self.variables.rows_at(at)
        if rows is None or not comparisons or np.isnan(comparisons[0].n):
            yield from (replace(comparison, at=at, n=np.nan, events=np.nan) for comparison in comparisons)
            return
        codes = None if comparisons[0].counted is None else comparisons[0].counted[0]
        counts = counts_by_code(self.fit, codes, 1 if codes is None else int(codes.max()) + 1, rows)
        for comparison in comparisons:
            yield replace(
                comparison, at=at, **counts[0 if comparison.counted is None else comparison.counted[1]]
            )

    def _settings(self, partners: list[str], rows_each: int) -> list[Setting]:
        """Every combination of the partners' values. If that is too many, some stay at a typical one."""
        choices = {name: self.at.get(name) or self.variables.representative(name) for name in partners}
        for name in sorted(choices, key=lambda name: -len(choices[name])):
            count = prod(map(len, choices.values()))
            is_crowded = count > max(_MOST_SETTINGS, len(choices[name])) or count * rows_each > _MOST_ROWS
            if is_crowded and name not in self.at:
                choices[name] = [self.variables.typical(name)]
        return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]

    def _counts(self, predictor: Predictor, codes: Indices, levels: int) -> list[dict[str, Any]]:
        """A row whose value was filled in is at none of the levels."""
        is_filled = self.fit.terms.filled_rows(predictor.variables, self.variables.columns)
        return counts_by_code(
            self.fit, codes if is_filled is None else np.where(is_filled, levels, codes), levels
        )

    def _of_levels(
        self, name: str, labels: Sequence[Any], settings: Sequence[Setting], counts: Sequence[dict[str, Any]]
    ) -> Iterator[Comparison]:
        shown = [
            text.plain(label) if isinstance(label, float) and not self.variables.levels(name) else str(label)
            for label in labels
        ]
        for label, setting, count in zip(shown, settings, counts, strict=True):
            words = "reference" if setting == settings[0] else f"{label} vs {shown[0]}"
            yield Comparison(
                name, f"{name}[{label}]", words, settings[0], setting, sides=(label, shown[0]), **count
            )

    def _of_term(self, predictor: Predictor, expression: Expression) -> Iterator[Comparison]:
        name = predictor.name
        factor = self.variables.structure.by_expression[expression]
        columns = self.variables.columns
        values = self.evaluator.values(expression.node, name)
        kind = self.evaluator.kind(expression.node)
        if factor.levels is None and kind != "bool":
            yield self._per_unit(predictor, values, 1.0, {})
            return
        categories = as_categories(values, kind, name)
        levels = factor.levels or categories.levels
        levels = (levels[factor.reference], *(each for each in levels if each != levels[factor.reference]))
        codes = recode(categories, levels, name, columns.labels)
        examples = columns.rows(np.unique(codes, return_index=True)[1])
        held = {
            each: column.labels() if isinstance(column := examples[each], Categories) else column
            for each in expression.variables
        }
        settings = [{each: held[each][row] for each in held} for row in range(len(levels))]
        yield from self._of_levels(name, levels, settings, self._counts(predictor, codes, len(levels)))

    def _of_variable(self, predictor: Predictor) -> Iterator[Comparison]:
        name = predictor.name
        variables = self.variables
        if levels := variables.levels(name):
            counts = self._counts(predictor, variables.codes(name, levels), len(levels))
            yield from self._of_levels(name, levels, [{name: level} for level in levels], counts)
            return
        if (bands := variables.bands(name)) is not None:
            counts = self._counts(predictor, bands.codes, len(bands.values))
            yield from self._of_levels(name, bands.values, [{name: band} for band in bands.values], counts)
            return
        filling = self.fit.terms.filling
        if filling is not None and name in filling.indicators and variables.two_values(name):
            yield from self._of_gaps(name, filling)
            return
        values = variables.numbers(name)
        has_unit = name in self.per
        if not has_unit and (pair := variables.two_values(name)):
            labels = (False, True) if variables.columns.kinds.get(name) == "bool" else pair
            counts = self._counts(predictor, (values == pair[1]).astype(np.intp), 2)
            reference, other = self._of_levels(name, labels, [{name: value} for value in pair], counts)
            # The row carries the variable's own name where it is the coefficient's effect.
            yield from (reference, replace(other, name=name) if pair[1] - pair[0] == 1 else other)
            return
        shape, slope = self._shape(predictor)
        everyone = counts_by_code(self.fit, None, 1)[0]
        if shape == "linear":
            yield self._per_unit(predictor, values, 1 / slope, {name: float(values[0])})
        elif has_unit or (self.per_all is not None and name not in self.at):
            size, unit = self._unit(name, values, 1.0)
            for start in self.at.get(name) or variables.percentiles(name, (0.25, 0.5, 0.75)):
                sides = (text.plain(start + float(f"{size:.4g}")), text.plain(start))
                span = " vs ".join(sides)
                ends = ({name: start}, {name: start + size})
                yield Comparison(
                    name, f"{name}[{span}]", f"per {unit}: {span}", *ends, unit=unit, sides=sides
                )
        elif shape == "logarithmic" and len(self.at.get(name, ())) < 2:
            start = float(values[0])
            yield Comparison(
                name,
                name,
                "per doubling",
                {name: start},
                step=start * np.log(2),
                per_doubling=True,
                **everyone,
            )
        else:
            stated = self._stated(name)
            yield from self._of_levels(name, stated, [{name: value} for value in stated], [{}] * len(stated))

    def _of_gaps(self, indicator: str, filling: Filling) -> Iterator[Comparison]:
        """The rows with a gap, against those known to have the value that filled it."""
        variables = self.variables
        name = filling.indicators[indicator]
        is_gap = variables.numbers(indicator) == 1
        value = filling.values[name]
        shown = text.rounded(value) if isinstance(value, float) else str(value)
        if name in variables.names and (bands := variables.bands(name)) is not None:
            shown = text.level(bands.values[bands.codes[is_gap.argmax()]])
        known, gaps = counts_by_code(self.fit, is_gap.astype(np.intp), 2)
        reference = Comparison(
            variable=indicator,
            name=f"{indicator}[0]",
            words="reference",
            low={indicator: 0.0},
            high={indicator: 0.0},
            sides=(f"Known, taken at {shown}", shown),
            filled={name: value},
            **known,
        )
        yield reference
        yield replace(
            reference,
            name=indicator,
            words=f"missing vs {shown}",
            high={indicator: 1.0},
            sides=("Missing", shown),
            **gaps,
        )

    def _stated(self, name: str) -> list[float]:
        """Values along a curve, with the reference first."""
        if len(given := self.at.get(name, [])) > 1:
            return given
        candidates = [*given, *self.variables.percentiles(name, (0.5, 0.1, 0.25, 0.75, 0.9))]
        if len(set(candidates)) < 2:  # heaped at one value
            candidates += [float(end(self.variables.numbers(name))) for end in (np.min, np.max)]
        return list(dict.fromkeys(candidates))

    def _shape(self, predictor: Predictor) -> tuple[str, float]:
        """Whether the variable is linear, logarithmic or curved; and a linear term's slope."""
        name = predictor.name
        shapes = set()
        size = 1.0
        for expression in dict.fromkeys(
            each for term in predictor.terms for each in term if name in each.variables
        ):
            if expression.bare == name:
                shapes.add("linear")
                continue
            slopes = self.evaluator.slopes(expression, name)
            values = self.variables.numbers(name)
            if slopes is None or len(expression.variables) > 1 or has_steps(expression.node):
                return "curved", 1.0
            if not np.isfinite(slopes).all():  # as for a root at 0
                return "curved", 1.0
            constant = [
                (np.ptp(s, axis=-1) <= _CONSTANT * np.abs(s).max(axis=-1)).all()
                for s in (slopes, slopes * values)
            ]
            shapes.add(
                "linear" if constant[0] else "logarithmic" if constant[1] and values.min() > 0 else "curved"
            )
            size = float(np.abs(slopes).max()) or 1.0 if slopes.ndim == 1 else 1.0
        for term in predictor.terms:  # x:log(x) is a curve, whatever its factors are
            if sum(name in expression.variables for expression in term) > 1:
                return "curved", 1.0
        return (shapes.pop(), size) if len(shapes) == 1 else ("curved", 1.0)

    def _has_small_effect(self, predictor: Predictor) -> bool:
        coefficients = self.fit.coefs.finite[self.fit.places_of(predictor.terms)]
        return bool(np.abs(coefficients).max(initial=0) < _SMALL_LOG_RATIO)

    def _per_unit(self, predictor: Predictor, values: Any, natural: float, low: Setting) -> Comparison:
        name = predictor.name
        size, unit = self._unit(name, values, natural)
        round_unit = 1.0
        if size == 1 and self.per.get(name, self.per_all) is None:
            spread = deviation(
                as_numbers(values, name, self.variables.columns.labels), self.variables.weights
            )
            has_small_effect = (
                spread >= 10 and self.fit.measure.is_ratio and self._has_small_effect(predictor)
            )
            if has_small_effect or (spread > 0 and not _READABLE[0] < spread < _READABLE[1]):
                round_unit = float(10 ** np.floor(np.log10(spread)))
        return Comparison(
            name,
            name,
            f"per {unit}",
            low,
            step=size,
            unit=unit,
            round_unit=round_unit,
            **counts_by_code(self.fit, None, 1)[0],
        )

    def _unit(self, name: str, values: Any, natural: float) -> tuple[float, str]:
        """The size of one step, and its wording. ``natural`` is the step that moves the term by 1."""
        unit = self.per.get(name, self.per_all)
        repeats = self.variables.weights
        values = as_numbers(values, name, self.variables.columns.labels)
        if unit is None:
            return natural, text.rounded(natural, 4)
        if isinstance(unit, Real) and 0 < abs(float(unit)) < np.inf:
            return float(unit), text.unit(float(unit))
        if str(unit).lower() not in ("sd", "iqr"):
            raise InputError(f"A unit in per must be a number other than 0, 'sd' or 'iqr', not {unit!r}.")
        size = (
            deviation(values, repeats)
            if unit.lower() == "sd"
            else float(np.ptp(quantiles(values, repeats, (0.25, 0.75))))
        )
        if not size > 0:
            raise InputError(
                f"The {unit.upper()} of {name!r} is 0. Give it a unit of its own, as in per={{{name!r}: 1}}."
            )
        return size, f"{unit.upper()} ({text.number(size)})"
