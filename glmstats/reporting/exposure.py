"""The sections of a report on one exposure. The other predictors are only adjusted for."""

from collections.abc import Iterator
from functools import partial

from glmstats import plot
from glmstats.core import text
from glmstats.core.documents.model import Block, Bullets, Cells, Gallery, Paragraph
from glmstats.core.intervals import as_corrected
from glmstats.design.formula.transforms import BANDING
from glmstats.inference.interpretation.effects import EffectPlan, on_proportional_odds
from glmstats.inference.interpretation.interpret import NOT_CAUSAL, clearest_sentences
from glmstats.inference.marginal_effects import adjusted_risks
from glmstats.models.capabilities import ALL_ROWS, ERRORS, ONE_MEAN, ONE_PREDICTOR, TESTS, has
from glmstats.models.tabulation import with_limits
from glmstats.plot.curves import numeric_predictors
from glmstats.reporting.blocks import picture, table_blocks
from glmstats.reporting.effect_sections import MOST_SENTENCES, journal_table
from glmstats.reporting.subject import Subject
from glmstats.reporting.tables.trend import ordered_factor

_CURVE = (5.2, 3.4)
_MOST_VALUES = 12
_OF_FORM = ("nonlinearity", "interaction", "link")


def _plan(subject: Subject) -> EffectPlan:
    return subject.plan([str(subject.focus)])


def ratios(subject: Subject) -> Iterator[Block]:
    plan = _plan(subject)
    fit = plan.variables.fit
    predictor, _ = plan.predictors[0]
    has_trend = has(fit, ALL_ROWS, ERRORS, TESTS) and bool(
        ordered_factor(plan.variables, predictor, is_named=False)
    )
    has_crude = has(fit, ALL_ROWS, ONE_PREDICTOR) and len(plan.variables.names) > 1
    yield from table_blocks(journal_table(subject, [str(subject.focus)], crude=has_crude, trend=has_trend)[1])
    if subject.for_risks is not None:
        yield Bullets(
            clearest_sentences(
                plan, subject.labels, subject.level, MOST_SENTENCES, each_variable=MOST_SENTENCES
            )
        )
        yield Paragraph(NOT_CAUSAL, "note")


def absolute_risks(subject: Subject) -> Iterator[Block]:
    fit = subject.for_risks
    predictor, comparisons = _plan(subject).predictors[0]
    name = predictor.variables[0]
    if fit is None or not has(fit, ONE_MEAN) or subject.variables.is_redundant(name):
        return
    if predictor.expression is not None and (
        len(predictor.expression.variables) > 1 or comparisons[0].high is None
    ):
        return
    values = {each.high[name]: each.sides[0] for each in comparisons if each.high and not each.unit}
    values = values or {each: text.plain(each) for each in subject.variables.representative(name)}
    values = dict(list(values.items())[:_MOST_VALUES])
    table = as_corrected(adjusted_risks(fit, name, list(values), level=subject.level))
    word = table["measure"].iloc[0]
    factors = (100, 100, 1) if word == "risk" else (1, 1, 1)
    levels, differences, ratios = (
        [
            text.interval(
                *(factor * row[each] for each in ("estimate", "low", "high")),
                least=1 if factor == 100 else 2,
            )
            for _, row in table[table["measure"] == measure].iterrows()
        ]
        for measure, factor in zip((word, f"{word} difference", f"{word} ratio"), factors, strict=True)
    )
    lines = [subject.labels.level(predictor.name, each) for each in values.values()]
    header = (
        ["Risk, %", "Difference, in points", "Risk ratio"]
        if word == "risk"
        else ["Mean", "Difference", "Ratio"]
    )
    yield Paragraph(
        f"Adjusted {word}s of {subject.labels.outcome(fit.terms.outcome)}{with_limits(fit, subject.level)}",
        "caption",
    )
    rows = list(zip(lines, levels, ["Reference", *differences], ["Reference", *ratios], strict=True))
    if not subject.variables.levels(name):
        rows = [row for _, row in sorted(zip(values, rows, strict=True))]
    yield Cells(
        [subject.labels.variable(predictor.name), *header], list(map(list, rows)), [False, True, True, True]
    )
    yield Paragraph(
        "Each is the average prediction with every row given that value, and keeping its others.", "note"
    )


def dose_response(subject: Subject) -> Iterator[Block]:
    plan = _plan(subject)
    variables = plan.variables
    predictor, comparisons = plan.predictors[0]
    name = predictor.name
    if (
        name not in numeric_predictors(variables)
        or variables.two_values(name)
        or variables.is_redundant(name)
        or plan.matched
    ):
        return
    if any(each.calls(function) for term in predictor.terms for each in term for function in BANDING):
        return
    is_stated = comparisons[0].is_reference
    reference = comparisons[0].low[name] if is_stated else variables.percentiles(name, (0.5,))[0]
    draw = partial(
        plot.effect,
        variables.fit,
        name,
        reference=reference,
        level=subject.level,
        labels=subject.labels.words,
    )
    yield Gallery([picture("dose-response", f"The effect of {subject.labels.variable(name)}", _CURVE, draw)])


def checks_of_form(subject: Subject) -> Iterator[Block]:
    if (audit := subject.own_audit or subject.audit) is None:
        return
    plan = _plan(subject)
    cautions = list(on_proportional_odds(plan.variables.fit, [plan.predictors[0][0]]))
    yield from (Paragraph(caution, "warning", "Proportional odds.") for caution in cautions)
    findings = [each for each in audit.findings if each.cause in _OF_FORM]
    for finding in findings:
        yield Paragraph(str(finding), "warning", f"{finding.title}.")
    if not findings and subject.model.status == "converged":
        yield Paragraph(
            "The audit's tests for curvature, interactions and a wrong link found nothing. In a small sample "
            "they can miss a real one."
        )
