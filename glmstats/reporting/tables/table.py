"""One model or several as a journal prints them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from glmstats.core import text
from glmstats.core.arguments import listed
from glmstats.core.errors import InputError, check_choice, check_digits, check_share
from glmstats.core.intervals import as_corrected, is_corrected
from glmstats.core.tables import Column, Layout, Line, Table, TextCells
from glmstats.design.formula.parsing import Term, term_variables
from glmstats.inference.interpretation.effects import EffectPlan, effects_table, on_proportional_odds
from glmstats.inference.interpretation.labels import Labels
from glmstats.inference.interpretation.settings import Comparison, Units, is_fractional, predictors
from glmstats.inference.profile_intervals import limits_name
from glmstats.inference.variables import Variables
from glmstats.models.capabilities import (
    ALL_ROWS,
    ERRORS,
    GROUPS,
    LIKELIHOOD,
    ROWS,
    Selection,
    checked,
    has,
    needs_if_model,
    require,
    require_fit,
)
from glmstats.models.fit import Fit
from glmstats.models.footnotes import on_estimates
from glmstats.models.rows.same_rows import differences
from glmstats.models.summaries import observed
from glmstats.models.tabulation import findings_on
from glmstats.reporting.tables import coefficients, tariff, trend
from glmstats.reporting.tables.named_models import by_name, check_known, known_to

_SIZE = Column("n")
_EVENTS = Column("Events")
P_VALUE = Column("p value")
COUNTS = _OBSERVATIONS, _EVENT_TOTAL = Line.total("Observations"), Line.total("Events")
#: A footnote names this many of the predictors that are not shown.
_MOST_NAMED = 15


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    shown: list[str] | None
    per: Units | None
    at: Mapping[str, object] | None
    crude: bool
    #: None for no tests; or the factors that were named.
    trend: list[str] | None
    digits: int | None
    interval: str
    level: float


@needs_if_model(ROWS, LIKELIHOOD)
def table(
    fits: Fit | Selection | Sequence[Fit | Selection] | Mapping[str, Fit | Selection],
    *,
    variables: str | Iterable[str] | None = None,
    per: Units | None = None,
    at: Mapping[str, object] | None = None,
    crude: bool = False,
    trend: bool | str | Iterable[str] = False,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    interval: Literal["wald", "profile"] = "wald",
    level: float = 0.95,
    style: Literal["effects", "coefficients"] = "effects",
) -> Table:
    """One fit, or a list or dict of them side by side, as text for a paper. Its ``save`` writes a file.

    Each variable has one heading, with its levels beneath. Counts and amounts also get their exposure,
    observed rate and base rate, which makes the table a tariff. For the numbers, use ``effects``.

    Parameters
    ----------
    variables
        The predictors to show. A note names the others.
    per, at, crude, interval, level
        As in ``effects``. By default a number whose spread is far from 1 gets a round unit.
    trend
        Add Wald's test of a slope across the levels, scored 1, 2, 3 and so on: for every ordered factor
        with three levels or more, or for those named.
    labels
        Words by a column's name, or by a level's, as ``"race[2]"``. They add to those of the file.
    digits
        The decimals of estimates and limits.
    style
        ``"coefficients"`` gives coefficients over standard errors, with stars, N and R².

    Examples
    --------
    >>> import glmstats as gs
    >>> voters = gs.datasets.election()
    >>> fits = {"Crude": gs.logit("vote ~ age", voters), "Adjusted": gs.logit("vote ~ age + party", voters)}
    >>> gs.table(fits, variables="age", per=10, labels={"age": "Age"}).index.tolist()
    ['Age, per 10', 'Observations', 'Events']
    """
    check_choice("style", style, ("effects", "coefficients"))
    check_digits(digits)
    check_share("level", level)
    named = {
        name: require_fit(checked(each, "table", LIKELIHOOD), "table").unshrunk
        for name, each in by_name(fits).items()
    }
    if not named:
        raise InputError("table needs at least one fit.")
    shown = None if variables is None else listed(variables)
    trends = None if trend is False else (shown or []) if trend is True else listed(trend)
    check_known(
        list(named.values()),
        [*(shown or ()), *(trends or ()), *(at or ()), *(per if isinstance(per, Mapping) else ())],
    )
    from_files = {name: label for fit in named.values() for name, label in fit.terms.labels.items()}
    words = {name: Labels.of(fit.terms, labels, from_files) for name, fit in named.items()}
    if style == "coefficients":
        if per is not None or at is not None or crude or trend or interval != "wald":
            raise InputError(
                "Coefficients take no per, at, crude, trend or interval. Leave those out, or the style."
            )
        return _of_coefficients(named, words, shown, digits)
    options = TableOptions(
        shown=shown, per=per, at=at, crude=crude, trend=trends, digits=digits, interval=interval, level=level
    )
    plans = _plans(named, options)
    effects = {
        name: effects_table(plan, words[name], crude=crude, interval=interval, level=level)
        for name, plan in plans.items()
    }
    return of_effects(plans, effects, words, options)


def _of_coefficients(
    named: Mapping[str, Fit], words: Mapping[str, Labels], shown: list[str] | None, digits: int | None
) -> Table:
    columns = {name: Column(name or "Coefficient", key=name) for name in named}
    terms = {
        name: {term for term in fit.terms.structure.terms if set(term_variables(term)) & set(shown)}
        if shown is not None
        else {(), *fit.terms.structure.terms}
        for name, fit in named.items()
    }
    cells = coefficients.coefficient_cells(named, words, columns, terms, digits)
    for name, fit in named.items():
        _add_totals(cells, columns[name], fit)
        label, cell = coefficients.r_squared(fit)
        cells[Line.total(label)][columns[name]] = cell
    outcomes = {columns[name]: words[name].outcome(fit.terms.outcome) for name, fit in named.items()}
    outcome = _shared(outcomes, cells, "Outcome")
    by_model = {name: [*on_estimates(fit), *_on_terms(fit, shown)] for name, fit in named.items()}
    footnotes = [coefficients.NOTE, *_by_model(by_model)]
    title = "Coefficients" + (outcome and f" for {outcome}")
    return Table.of_text(cells, columns.values(), title, footnotes, _warnings(named, terms))


def _on_terms(fit: Fit, shown: list[str] | None) -> Iterator[str]:
    chosen = [
        each for each in predictors(Variables(fit)) if shown is None or set(each.variables) & set(shown)
    ]
    return on_proportional_odds(fit, chosen)


def of_effects(
    plans: Mapping[str, EffectPlan],
    effects: Mapping[str, Table],
    words: Mapping[str, Labels],
    options: TableOptions,
    *,
    names_others: bool = True,
) -> Table:
    """Lays out each model's ``effects_table``. A model by itself has the name "".

    ``names_others`` is whether a footnote names the predictors that are not shown.
    """
    named = {name: plan.variables.fit for name, plan in plans.items()}
    cells: TextCells = defaultdict(dict)
    columns = {name: _effect_column(name, fit, options) for name, fit in named.items()}
    first = next(iter(named.values()))
    has_one_sample = not any(differences(first.sample, fit.sample) - {"sets"} for fit in named.values())
    footnotes = {}
    for name, plan in plans.items():
        _add_effects(cells, name, plan, effects[name], options, with_counts=has_one_sample)
        others = _on_others(plan, words[name]) if names_others else []
        footnotes[name] = [*others, *_on_effects(effects[name]), *on_estimates(named[name])]
    if options.trend is not None:
        added = [
            _add_trends(cells, columns[name], plan, words[name], options.trend)
            for name, plan in plans.items()
        ]
        if not any(added):
            raise trend.no_ordered_levels()
    for name, plan in plans.items():
        if (
            tariff.is_tariff(named[name])
            and options.shown is None
            and (base := tariff.base(plan, options.level, options.digits))
        ):
            cells[Line.total(base[0])][columns[name]] = base[1]
            at_zero = "number or random intercept" if named[name].random_intercepts else "number"
            footnotes[name].append(
                f"The {base[0].lower()} has each factor at its reference, and any {at_zero} at 0."
            )
            if has(named[name], GROUPS):
                footnotes[name].append("The scorecard adds each group's ratio, and so gives the predictions.")
        _add_totals(cells, columns[name], named[name])
    measure = _shared({columns[name]: fit.measure.name for name, fit in named.items()}, cells, "Measure")
    outcomes = {
        columns[name]: fit.words.compared(words[name].renamed(fit.terms.outcome))
        for name, fit in named.items()
    }
    outcome = _shared(outcomes, cells, "Outcome")
    title = (first.measure.plural.capitalize() if measure else "Effects") + (outcome and f" for {outcome}")
    if any(fit.coefs.covariance is not None for fit in named.values()):
        kinds = (
            {limits_name(fit) for fit in named.values()} if options.interval == "profile" else {"confidence"}
        )
        kind = " or ".join(sorted(kinds, reverse=True))
        title += f", with {text.percent(options.level)} {kind} intervals"
    order = [
        _SIZE,
        _EVENTS,
        *tariff.COLUMNS,
        *(each for name, column in columns.items() for each in (_crude_column(name, options.level), column)),
        P_VALUE,
    ]
    shown = {name: plan.terms for name, plan in plans.items()}
    return Table.of_text(cells, order, title, _by_model(footnotes), _warnings(named, shown))


def _plans(named: Mapping[str, Fit], options: TableOptions) -> dict[str, EffectPlan]:
    """Models side by side share their round units. A logarithm among them keeps its effect per doubling."""

    def plan(fit: Fit, per: Units | None, *, rounded: bool = True) -> EffectPlan:
        return EffectPlan.of(
            fit, known_to(fit, per), known_to(fit, options.at), known_to(fit, options.shown), rounded
        )

    if len(named) == 1 or not (options.per in (None, "auto") or isinstance(options.per, Mapping)):
        return {name: plan(fit, options.per) for name, fit in named.items()}
    plain = {name: plan(fit, None, rounded=False).comparisons for name, fit in named.items()}
    rounded = {
        each.variable: each.round_unit for own in plain.values() for each in own if each.round_unit != 1
    }
    given = options.per if isinstance(options.per, Mapping) else {}
    plans = {}
    for name, fit in named.items():
        straight = {each.variable for each in plain[name] if each.step == 1}
        doubled = {each.variable for each in plain[name] if each.per_doubling}
        units: dict[str, float | str] = {each: unit for each, unit in rounded.items() if each in straight}
        plans[name] = plan(fit, units | {each: unit for each, unit in given.items() if each not in doubled})
    return plans


def _effect_column(name: str, fit: Fit, options: TableOptions) -> Column:
    heading = "Adjusted" if options.crude else fit.measure.name.capitalize()
    limits = "" if fit.coefs.covariance is None else f" ({text.percent(options.level)} CI)"
    return Column(name or heading + limits, key=name)


def _crude_column(name: str, level: float) -> Column:
    return Column(f"{name}, crude" if name else f"Crude ({text.percent(level)} CI)", key=name)


def _add_effects(
    cells: TextCells, name: str, plan: EffectPlan, effects: Table, options: TableOptions, *, with_counts: bool
) -> None:
    fit = plan.variables.fit
    comparisons = plan.comparisons
    experience = (
        tariff.experience(plan.variables, comparisons) if with_counts and tariff.is_tariff(fit) else None
    )
    rows = as_corrected(effects).to_dict("records")
    order = _along_curves(plan)
    for place in (start + each for start in range(0, len(rows), len(order) or 1) for each in order):
        comparison = comparisons[place % len(comparisons)]
        row = rows[place]
        line = cells[Layout.of(effects).lines[effects.index[place]]]
        line[_effect_column(name, fit, options)] = _cell(comparison, row, options.digits)
        if options.crude:
            alone = {
                key.removeprefix("crude_"): value
                for key, value in row.items()
                if str(key).startswith("crude_")
            }
            line[_crude_column(name, options.level)] = _cell(comparison, alone, options.digits, "")
        if not name:
            line[P_VALUE] = text.cell("p_value", row["p_value"])
        if with_counts and comparison.counted is not None:
            line |= {_SIZE: text.cell("n", row["n"]), _EVENTS: text.cell("n", row["events"])}
            line |= experience[place] if experience else {}


def _on_effects(effects: Table) -> list[str]:
    footnotes = list(effects.footnotes)
    if is_corrected(effects):
        footnotes.append("Limits and tests are corrected for overdispersion.")
    elif "crude_corrected_low" in effects:
        footnotes.append("Crude limits are corrected for overdispersion, where their own model shows it.")
    return footnotes


def _on_others(plan: EffectPlan, words: Labels) -> list[str]:
    described = {name for predictor, _ in plan.predictors for name in predictor.variables}
    if hidden := [words.variable(name) for name in plan.variables.names if name not in described]:
        more = [f"{len(hidden) - _MOST_NAMED:,} more"] if len(hidden) > _MOST_NAMED else []
        return [f"Adjusted for {text.joined([*hidden[:_MOST_NAMED], *more])}."]
    return []


def _along_curves(plan: EffectPlan) -> list[int]:
    """The comparisons' places, with the stated values of a curve in rising order."""
    order: list[int] = []
    for predictor, comparisons in plan.predictors:
        is_curve = (
            predictor.expression is None
            and not plan.variables.levels(predictor.name)
            and not any(each.at for each in comparisons)
        )
        values = [each.high[predictor.name] if is_curve and each.high else 0 for each in comparisons]
        order += (len(order) + np.argsort(values, kind="stable")).tolist()
    return order


def _cell(
    comparison: Comparison, row: Mapping[Any, Any], digits: int | None, unknown: str = "not estimable"
) -> str:
    if comparison.is_reference:
        return "Reference"
    if np.isnan(row["estimate"]):
        return unknown
    return text.interval(row["estimate"], row["low"], row["high"], digits=digits)


def _add_trends(cells: TextCells, column: Column, plan: EffectPlan, words: Labels, named: list[str]) -> bool:
    """Adds a line "p for trend" under each ordered factor, and says whether there was any."""
    fit = plan.variables.fit
    require(fit, "A test for trend", ALL_ROWS, ERRORS)
    has_any = False
    for predictor, _ in plan.predictors:
        is_named = bool({predictor.name, *predictor.variables} & set(named))
        if (is_named or not named) and (
            factor := trend.ordered_factor(plan.variables, predictor, is_named=is_named)
        ):
            line = Line((predictor.name,), words.variable(predictor.name)).beneath("p for trend", "trend")
            cells[line][column] = text.p_value(trend.trend_test(fit, factor).p_value)
            has_any = True
    return has_any


def _add_totals(cells: TextCells, column: Column, fit: Fit) -> None:
    family = fit.likelihood.glm_family
    size, events = observed(fit.sample, fit.optimum)
    cells[_OBSERVATIONS][column] = text.count(size)
    if family is not None and family.counts_events and not is_fractional(fit):
        cells[_EVENT_TOTAL][column] = text.count(events)
    for intercept in fit.random_intercepts:
        label = f"SD between {len(intercept.groups):,} groups of {intercept.groups.label}"
        cells[Line.total(label)][column] = text.figures(intercept.sd)[0]


def _shared(values: dict[Column, str], cells: TextCells, label: str) -> str:
    """What all models have in common. If they differ, a line among the totals gives each one's."""
    if len(set(values.values())) == 1:
        return next(iter(values.values()))
    cells[Line.total(label)] = values
    return ""


def _warnings(named: Mapping[str, Fit], shown: Mapping[str, Collection[Term]]) -> list[str]:
    findings = {name: [*findings_on(fit, shown[name]), *fit.input_findings] for name, fit in named.items()}
    return _by_model(
        {name: [str(note) for note in notes if note.qualifies_estimates] for name, notes in findings.items()}
    )


def _by_model(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Each note once, after the names of its models unless it holds for all."""
    owners: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in dict.fromkeys(own):
            owners.setdefault(note, []).append(name)
    return [
        note if len(names) == len(notes) else f"{text.joined(names)}: {note}"
        for note, names in owners.items()
    ]
