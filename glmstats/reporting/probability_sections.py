"""The sections of a report on probabilities, and on the decisions made from them."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmstats import plot
from glmstats.auditing.classes import by_class
from glmstats.auditing.result import BLIND_SPOTS, Audit
from glmstats.core import text
from glmstats.core.documents.model import Block, Gallery, Paragraph
from glmstats.core.tables import Table
from glmstats.models.capabilities import LIKELIHOOD, has
from glmstats.models.fit import Fit
from glmstats.models.procedure import refit_cost
from glmstats.models.rows.folds import for_resampling, most_folds
from glmstats.plot.canvas import as_typed
from glmstats.prediction.actual_expected import experience_table
from glmstats.prediction.calibration import Calibration, calibration_of
from glmstats.prediction.scored import Scored
from glmstats.prediction.thresholds import benefit_table, threshold_table
from glmstats.prediction.validate import validate
from glmstats.reporting.blocks import SMALL, SQUARE, picture, small_print
from glmstats.reporting.opening import findings
from glmstats.reporting.subject import Subject, affords

_MOST_DIAGRAMS = 6
_MOST_BREAKDOWNS = 3
_MOST_BARS = 40
_MEASURES = {
    "auc": "AUC",
    "brier": "Brier score",
    "gini": "Gini",
    "deviance": "Mean deviance",
    "slope": "Calibration slope",
    "intercept": "Calibration intercept",
}
#: The columns of the table of performance, in order, with what each needs said.
_SOURCES = {
    "apparent": "Apparent figures are from the {own_rows}, and flatter the model.",
    "corrected": "Corrected ones take off the optimism of 200 bootstrap resamples.",
    "cross_validated": "",
    "external": "External ones are from the held-out rows.",
}


def audit_details(audit: Audit) -> Iterator[Block]:
    yield from findings(audit)
    yield Paragraph(audit.basis)
    if audit.by_class:
        yield from audit.class_table().blocks()
    yield from small_print([*audit.footnotes, BLIND_SPOTS])


class ValidationPlan(NamedTuple):
    """The arguments of ``validate``."""

    fit: Fit
    resamples: int | None
    folds: int


def validation_plan(subject: Subject) -> ValidationPlan | None:
    """As much of ``validate`` as takes a few seconds."""
    # Its figures would be at another base rate than those beside them.
    if subject.needs_prevalence_correction or subject.evidence is None:
        return None
    if (fit := subject.fit_for(validate)) is None or fit.iterations > 200:
        return None
    fit = subject.sampled or fit
    cost = refit_cost(fit)
    most = most_folds(for_resampling(fit.sample, fit.family, False))
    # The bootstrap corrects a fit of the very rows that it draws from.
    if cost == 1 and subject.sampled is None and affords(fit, 250):
        return ValidationPlan(fit, resamples=200, folds=min(10, most))
    return ValidationPlan(fit, resamples=None, folds=min(5, most)) if affords(fit, 6 * cost) else None


def _column(evidence: Calibration) -> dict[str, float]:
    lines = {"slope": evidence.slope, "intercept": evidence.intercept}
    scores = {"gini": evidence.gini, "deviance": evidence.deviance.score}
    return {
        **({"auc": evidence.auc.estimate, "brier": evidence.brier.score} if evidence.is_binary else scores),
        **{name: each.estimate if each else np.nan for name, each in lines.items()},
    }


def evidence_blocks(evidence: Calibration, own_rows: str = "rows fitted") -> Iterator[Block]:
    rows = "held-out rows" if evidence.is_held_out else own_rows
    draws = (
        ("reliability", "Observed share against the stated probability", plot.reliability),
        ("roc", "ROC curve", plot.roc),
        ("precision-recall", "Precision against recall", plot.precision_recall),
    )
    if evidence.is_binary:
        yield Gallery(
            [
                picture(name, f"{words}, in the {rows}", SQUARE, partial(draw, evidence))
                for name, words, draw in draws
            ]
        )
    yield from (
        Paragraph(f"In the {rows}, with {text.percent(evidence.level)} limits", "caption"),
        evidence.measure_cells(),
    )
    yield from evidence.scores.blocks()


def calibration(subject: Subject) -> Iterator[Block]:
    if subject.audit is not None:
        yield from audit_details(subject.audit)
    if subject.evidence is not None:
        yield from _performance(subject)
    elif subject.audit is not None and has(subject.model, LIKELIHOOD):
        yield from diagrams(by_class(subject.model, subject.data, subject.held_out), subject)


def _performance(subject: Subject) -> Iterator[Block]:
    assert subject.evidence is not None
    evidence = {"external" if subject.external else "apparent": subject.evidence}
    if subject.own_evidence is not None:
        evidence["apparent"] = subject.own_evidence
    own_rows = "rows fitted" if subject.sampled is None else "sample of the rows fitted"
    frame = pd.DataFrame({name: _column(each) for name, each in evidence.items()})
    validated = None
    if (plan := validation_plan(subject)) is not None:
        validated = validate(plan.fit, resamples=plan.resamples, folds=plan.folds, seed=subject.seed)
        frame = frame.join(validated.filter(["corrected", "cross_validated"]))
    frame = frame.filter(_SOURCES).dropna(how="all").rename(index=_MEASURES)
    footnotes = [" ".join(filter(None, map(_SOURCES.get, frame))).format(own_rows=own_rows)]
    if validated is not None:
        footnotes += validated.footnotes
    elif subject.fit_for(validate) is not None and not subject.needs_prevalence_correction:
        footnotes.append(
            "Figures corrected for optimism take too long for this report. Validate the model separately "
            "(gs.validate)."
        )
    yield from Table.of(frame, "Performance", footnotes).blocks()
    yield from evidence_blocks(subject.evidence, own_rows)


def diagrams(
    named: Iterable[tuple[str, Scored]], subject: Subject, *, by_name: bool = False
) -> Iterator[Block]:
    """Reliability diagrams side by side, titled by their outcomes or else ``by_name``."""

    def draw(name: str, evidence: Calibration, ax: Axes) -> None:
        plot.reliability(evidence, ax)
        ax.set_title(
            text.printable(name if by_name else evidence.outcome), loc="left", fontsize="medium", **as_typed()
        )

    pictures = []
    for number, (name, scored) in enumerate(islice(named, _MOST_DIAGRAMS), 1):
        drawing = partial(draw, name, calibration_of(scored, subject.level, subject.seed))
        pictures.append(picture(f"reliability-{number}", f"Reliability for {name}", SQUARE, drawing))
    if pictures:
        yield Gallery(pictures)


def actual_expected(subject: Subject) -> Iterator[Block]:
    """By band of the prediction; and on held-out rows, also by the strongest predictors."""
    if (scored := subject.external or subject.apparent) is None:
        return
    predictors = subject.model.terms.predictors
    names = [
        name for name in (subject.strongest if subject.for_effects else predictors) if name in predictors
    ]
    breakdowns = names[:_MOST_BREAKDOWNS] if scored.is_held_out else []
    pictures = []
    for number, by in enumerate([None, *breakdowns], 1):
        table = experience_table(scored, None, by=by, level=subject.level)
        if by is None:
            yield from table.blocks(with_model_notes=False)
        if len(table) <= _MOST_BARS:
            table.index.name = subject.labels.variable(str(table.index.name))
            pictures.append(
                picture(
                    f"actual-expected-{number}",
                    f"Actual against expected, by {table.index.name}",
                    SMALL,
                    partial(plot.actual_expected, table),
                )
            )
    yield Gallery(pictures)


def decision_blocks(scored: Scored, level: float = 0.95) -> Iterator[Block]:
    yield from threshold_table(scored, level=level).blocks(with_model_notes=False)
    benefit = benefit_table(scored)
    yield Gallery(
        [
            picture(
                "decision-curve",
                "Net benefit by threshold, beside acting on everyone and on no one",
                (5.2, 3.3),
                partial(plot.decision_curve, benefit),
            )
        ]
    )
    yield Paragraph(
        f"The model is worth acting on at the thresholds where its line is highest. {benefit.notes[0]}",
        "note",
    )


def decisions(subject: Subject) -> Iterator[Block]:
    """A share of no stated trials has no events to flag."""
    scored = subject.external or subject.apparent
    if subject.is_binomial and scored is not None and not scored.sample.is_fractional:
        yield from decision_blocks(scored, subject.level)
