"""Which sections a report has, and in what order: for a model, an exposure, or bare predictions."""

from collections.abc import Iterable, Mapping
from itertools import chain

from glmstats.auditing.result import Audit
from glmstats.core.documents.model import Block, Document
from glmstats.prediction.calibration import calibration_of
from glmstats.prediction.scored import Scored
from glmstats.reporting import (
    effect_sections,
    exposure,
    fit_sections,
    main_effects,
    opening,
    probability_sections,
)
from glmstats.reporting.blocks import FOOTER, sections_of
from glmstats.reporting.calculator import calculator
from glmstats.reporting.methods import methods
from glmstats.reporting.subject import Subject


def _heading(subject: Subject) -> str:
    model = subject.model
    outcome = subject.labels.renamed(model.terms.outcome).label
    if subject.focus is not None:
        return f"{subject.labels.variable(subject.focus)} and {outcome}"
    return ", ".join([f"{model.words.description} for {outcome}", *model.qualifiers])


def of_model(subject: Subject, title: str | None) -> Document:
    effects = main_effects.chosen_effects(subject)
    listed = [name for effect in effects if not effect.is_drawn for name in effect.names]
    drawn = [effect.predictor.name for effect in effects if effect.is_drawn and effect.by is None]
    first: dict[str, Iterable[Block]] = {
        "": chain(opening.scope(subject), opening.answer(subject), opening.warnings(subject)),
        "Effects": main_effects.effects_section(subject, effects),
        "Work out a prediction": calculator(subject),
    }
    experience = {"Actual against expected": probability_sections.actual_expected(subject)}
    is_validation = subject.external is not None and subject.audit is None
    first |= experience if is_validation else {}
    detail = {
        "All effects": effect_sections.all_effects(subject, listed),
        "Effect curves": effect_sections.curves(subject, drawn),
        "Coefficients": effect_sections.coefficients(subject),
        "Fit and term tests": fit_sections.quality(subject),
        "Calibration and discrimination": probability_sections.calibration(subject),
        **({} if is_validation else experience),
        "Thresholds and decisions": probability_sections.decisions(subject),
        "Residuals, influence and collinearity": fit_sections.diagnostics(subject),
    }
    return _document(subject, title, first, detail)


def of_exposure(subject: Subject, title: str | None) -> Document:
    first: dict[str, Iterable[Block]] = {
        "The association": chain(opening.scope(subject), exposure.ratios(subject), opening.warnings(subject)),
        "In absolute terms": exposure.absolute_risks(subject),
        "Dose-response": exposure.dose_response(subject),
        "Checks of form": exposure.checks_of_form(subject),
    }
    return _document(subject, title, first, {})


def _document(
    subject: Subject,
    title: str | None,
    first: Mapping[str, Iterable[Block]],
    detail: Mapping[str, Iterable[Block]],
) -> Document:
    last = {
        "Rows used and dropped": opening.rows(subject),
        "Methods": methods(subject),
        "Cross-check and versions": fit_sections.provenance(subject),
    }
    sections = sections_of({**first, "Notes": opening.information(subject)}) + sections_of(
        {**detail, **last}, is_detail=True
    )
    return Document(title or _heading(subject), subject.model.formula, sections, FOOTER)


def of_predictions(scored: Scored, audit: Audit, title: str | None) -> Document:
    evidence = calibration_of(scored)
    detail: dict[str, Iterable[Block]] = {
        "The audit": probability_sections.audit_details(audit),
        "Calibration and discrimination": probability_sections.evidence_blocks(evidence),
        "Thresholds and decisions": probability_sections.decision_blocks(scored),
        "Versions": [fit_sections.versions(0)],
    }
    sections = sections_of({"The answer": [opening.verdict(audit, {}, evidence)]}) + sections_of(
        detail, is_detail=True
    )
    return Document(title or f"Probability audit of {scored.outcome}", "", sections, FOOTER)
