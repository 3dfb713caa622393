"""The first sections of a report: the answer, the warnings, and the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from glmstats.auditing.result import GIVEN, Audit
from glmstats.core import text
from glmstats.core.arrays import mean
from glmstats.core.documents.model import Block, Bullets, Cells, Figures, Illustrated, Paragraph
from glmstats.core.notes import Severity
from glmstats.core.spelling import either, option
from glmstats.inference.interpretation.settings import is_fractional
from glmstats.models.capabilities import CLASSES, LIKELIHOOD, as_fit, has
from glmstats.models.summaries import observed
from glmstats.plot.defect import draw_answer
from glmstats.prediction.calibration import Calibration
from glmstats.reporting.blocks import picture
from glmstats.reporting.subject import Subject

_MOST_FINDINGS = 12
#: In inches.
_ANSWER = (4.0, 3.0)
_TONES = {"sound": "good", "miscalibrated": "warning", "misspecified": "warning"}


def verdict(
    audit: Audit, labels: Mapping[str, str], evidence: Calibration | None, outputs: str = "the outputs"
) -> Block:
    """The audit's answer, beside its picture."""
    where = " on the held-out rows" if audit.is_held_out else ""
    answer = Paragraph(
        " ".join(audit.sentences),
        _TONES.get(audit.diagnosis, "open"),
        f"Are {outputs} true probabilities{where}?",
    )
    words = "Stated probabilities beside the shares observed"
    drawn = picture(
        "audit", words, _ANSWER, partial(draw_answer, audit.answer, labels=labels, evidence=evidence)
    )
    return Illustrated([answer, Paragraph(f"{audit.worth} {GIVEN}", "note")], drawn)


def findings(audit: Audit) -> Iterator[Block]:
    others = audit.other_findings
    for finding in others[:_MOST_FINDINGS]:
        yield Paragraph(
            finding.description, "open" if audit.diagnosis == "sound" else "warning", f"{finding.title}."
        )
    if len(others) > _MOST_FINDINGS:
        more = text.counted(len(others) - _MOST_FINDINGS, "more finding")
        yield Paragraph(f"The full audit (gs.audit) lists {more}.", "note")


def _counts(subject: Subject) -> dict[str, str]:
    fit = subject.glm
    if fit is None or not fit.family.counts_events or is_fractional(fit):
        return {"observations fitted": text.count(subject.model.nobs)}
    individuals, events = observed(fit.sample, fit.optimum)
    if not subject.is_binomial:
        return {"observations fitted": text.count(individuals), "events": text.count(events)}
    share = text.chance(events / individuals)
    if fit.terms.has_sampling_weights:
        share = f"{text.chance(mean(fit.sample.y, fit.sample.weights))} when weighted"
    return {"observations fitted": text.count(individuals), f"events ({share})": text.count(events)}


def _skill(subject: Subject) -> dict[str, str]:
    """How well the model predicts, on any held-out rows and else on its own."""
    fit = as_fit(subject.model)
    if fit is not None and has(fit, CLASSES):
        weighted = ", weighted" if fit.terms.has_sampling_weights else ""
        return {f"given their own class{weighted}": text.chance(fit.accuracy)}
    if (scored := subject.external or subject.apparent) is None:
        return {}
    where = f" on {text.count(round(scored.size))} held out" if scored.is_held_out else ""
    if subject.is_binomial:
        return {f"AUC{where}": f"{scored.ranked.auc:.2f}"}
    if fit is not None and not scored.is_held_out:
        explained = 1 - fit.deviance / fit.null_deviance if fit.null_deviance > 0 else np.nan
    else:
        constant = mean(scored.y, scored.weights) / mean(scored.exposure, scored.weights) * scored.exposure
        explained = (
            1
            - scored.mean_deviance / replace(scored, eta=scored.family.link.predictor(constant)).mean_deviance
        )
    return {f"of the deviance explained{where}": f"{explained:.0%}"} if np.isfinite(explained) else {}


def scope(subject: Subject) -> Iterator[Block]:
    """What was modelled, and the strip of figures."""
    sentences = [f"The model gives {subject.labels.modelled(subject.model)}."]
    fit = as_fit(subject.model)
    if fit is not None and (dropped := fit.rows.given - fit.rows.outside - fit.rows.used):
        sentences.append(f"{text.counted(dropped, 'row')} could not be used.")
    yield Paragraph(" ".join(sentences))
    figures = _counts(subject) | _skill(subject)
    if subject.check is not None:
        figures["check by statsmodels"] = {True: "Agrees", False: "Differs", None: "Not made"}[
            subject.check.agrees
        ]
    yield Figures(figures)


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
        f"{risks} The coefficients are those of the model as fitted. To correct it too, refit with the real "
        f"share of events ({remedy})."
    )


def answer(subject: Subject) -> Iterator[Block]:
    if subject.audit is not None:
        outputs = "the outputs" if has(subject.model, LIKELIHOOD) else "the binary fits' outputs"
        # The audit of an imputed fit has rows of its own.
        has_same_rows = subject.audit.answer.scored is (subject.external or subject.apparent)
        evidence = subject.evidence if has_same_rows else None
        yield verdict(subject.audit, subject.labels.words, evidence, outputs)


def warnings(subject: Subject) -> Iterator[Block]:
    if subject.check is not None and subject.check.agrees is False and subject.model.status != "stopped":
        yield Paragraph(
            f"{subject.check.verdict} See the cross-check before you use these figures.", "warning"
        )
    for sentence, severity in subject.notes.items():
        if severity == Severity.WARNING:
            yield Paragraph(sentence, "warning")
    if subject.needs_prevalence_correction:
        yield Paragraph(_on_prevalence(subject), "open")


def on_sampling(subject: Subject) -> Iterator[str]:
    """What rests on a sample. A report on one exposure has none of that."""
    if subject.focus is None and subject.glm is not None and subject.sampled is not None:
        yield (
            "The calibration and discrimination in the rows fitted, with any cross-validation, and the "
            "binned and quantile plots of residuals, share one random sample of "
            f"{subject.sampled.rows.used:,} of the {subject.glm.rows.used:,} rows (seed {subject.seed})."
        )


def information(subject: Subject) -> Iterator[Block]:
    notes = [sentence for sentence, severity in subject.notes.items() if severity != Severity.WARNING]
    notes += [
        f"{sentence} The figures at the top, the effects, the coefficients and all counts are of all rows."
        for sentence in on_sampling(subject)
    ]
    if notes:
        yield Bullets(notes)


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
