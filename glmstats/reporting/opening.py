"""The first sections of a report: the answer, the warnings, and the rows."""

from collections.abc import Iterator
from functools import partial

from glmstats import plot
from glmstats.auditing.result import GIVEN, Audit
from glmstats.core import text
from glmstats.core.arrays import mean
from glmstats.core.documents.model import Block, Bullets, Cells, Illustrated, Paragraph
from glmstats.core.notes import Severity
from glmstats.core.spelling import either, option
from glmstats.inference.interpretation.settings import is_fractional
from glmstats.models.capabilities import CLASSES, LIKELIHOOD, as_fit, has
from glmstats.models.summaries import observed
from glmstats.prediction.calibration import Calibration
from glmstats.reporting.blocks import SQUARE, picture, small_print
from glmstats.reporting.subject import Subject

_MOST_FINDINGS = 12
_TONES = {"sound": "good", "miscalibrated": "warning", "misspecified": "warning"}


def verdict(audit: Audit, outputs: str = "the outputs", where: str = "") -> Iterator[Block]:
    question = f"Are {outputs} true probabilities{where}?"
    yield Paragraph(" ".join(audit.sentences), _TONES.get(audit.diagnosis, "open"), question)
    yield Paragraph(audit.worth)


def findings(audit: Audit) -> Iterator[Block]:
    others = audit.other_findings
    for finding in others[:_MOST_FINDINGS]:
        yield Paragraph(
            finding.description, "open" if audit.diagnosis == "sound" else "warning", f"{finding.title}."
        )
    if len(others) > _MOST_FINDINGS:
        yield Paragraph(f"audit lists {len(others) - _MOST_FINDINGS} more findings.", "note")


def _scope(subject: Subject) -> Iterator[str]:
    model = subject.model
    size = text.counted(model.nobs, "observation")
    if subject.glm is not None and subject.is_binomial and not is_fractional(subject.glm):
        individuals, events = observed(subject.glm.sample, subject.glm.optimum)
        share = text.chance(events / individuals)
        if model.terms.has_sampling_weights:
            share = f"{text.chance(mean(subject.glm.sample.y, subject.glm.sample.weights))} when weighted"
        size = (
            f"{text.counted(individuals, 'observation')}, of which {text.count(events)} ({share}) are events"
        )
    yield f"The model gives {subject.labels.modelled(model)}. It was fitted to {size}."
    if (fit := as_fit(model)) is None:
        return
    if has(fit, CLASSES):
        weighted = ", when they are weighted" if fit.terms.has_sampling_weights else ""
        yield f"It gives {text.chance(fit.accuracy)} of those their own class{weighted}."
    if dropped := fit.rows.given - fit.rows.outside - fit.rows.used:
        yield f"{text.counted(dropped, 'row')} could not be used."


def _on_prevalence(subject: Subject) -> str:
    assert subject.prevalence is not None
    if subject.for_risks is None:
        risks = "Absolute risks are left out, since the rows were sampled by outcome."
    else:
        risks = (
            "Effects, absolute risks and curves are corrected to a prevalence of "
            f"{text.percent(subject.prevalence)}."
        )
    remedy = either(python="sampling=CaseControl(prevalence)", shell=option("prevalence"))
    return (
        f"{risks} The coefficients are those of the model as fitted. To correct it too, refit with {remedy}."
    )


def scope(subject: Subject) -> Iterator[Block]:
    checked = [subject.check.verdict] if subject.check is not None and subject.check.agrees else []
    yield Paragraph(" ".join(_scope(subject)))
    yield from small_print(checked)


def with_reliability(blocks: list[Block], evidence: Calibration | None) -> list[Block]:
    if evidence is None:
        return blocks
    words = (
        "Observed share of events against the stated probability, in the "
        f"{'held-out rows' if evidence.is_held_out else 'rows fitted'}"
    )
    return [Illustrated(blocks, picture("reliability", words, SQUARE, partial(plot.reliability, evidence)))]


def answer(subject: Subject) -> Iterator[Block]:
    audits = [audit for audit in (subject.audit, subject.own_audit) if audit is not None]
    outputs = "the outputs" if has(subject.model, LIKELIHOOD) else "the binary fits' outputs"
    blocks: list[Block] = []
    for audit in audits:
        where = " on the held-out rows" if audit.is_held_out else " on the rows fitted"
        blocks += verdict(audit, outputs, where if len(audits) > 1 else "")
    if audits:
        yield from with_reliability([*blocks, Paragraph(GIVEN, "note")], subject.evidence)


def warnings(subject: Subject) -> Iterator[Block]:
    if subject.check is not None and subject.check.agrees is False and subject.model.status != "stopped":
        yield Paragraph(
            f"{subject.check.verdict} See the cross-check before you use these figures.", "warning"
        )
    for sentence, severity in subject.notes.items():
        yield Paragraph(sentence, "warning" if severity == Severity.WARNING else "open")
    if subject.needs_prevalence_correction:
        yield Paragraph(_on_prevalence(subject), "open")


def rows(subject: Subject) -> Iterator[Block]:
    if (fit := as_fit(subject.model)) is None:
        return
    account = fit.rows
    counts = {"Given": account.given, "Dropped for a missing value": account.missing}
    if account.outside:
        counts["Outside the subset"] = account.outside
    if account.weightless:
        counts["Left out for no weight, trials or exposure"] = account.weightless
    counts["Used"] = account.used
    yield Cells.of_facts({label: f"{count:,}" for label, count in counts.items()}, numeric=True)
    if notes := fit.input_notes:
        yield Bullets(notes)
