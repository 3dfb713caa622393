"""Chooses how some scored rows are examined, and turns the examination into a verdict."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing import bounds, constants, remedies
from glmstats.auditing.advice import MOST_GROWTH, advised
from glmstats.auditing.answer import Answer
from glmstats.auditing.bounds import Error
from glmstats.auditing.combining import combined_p_value
from glmstats.auditing.examined import OFFSET, Examined
from glmstats.auditing.findings import DIAGNOSES, Evidence, Finding, diagnose
from glmstats.auditing.formulas import formula_for
from glmstats.auditing.misfit_tests import Examination, examine_held_out
from glmstats.auditing.own_rows import examine_fitted_rows
from glmstats.auditing.reference import Reference
from glmstats.auditing.result import UNKNOWN, Audit, Judgement
from glmstats.core import text
from glmstats.core.arrays import floats, total
from glmstats.core.errors import ConvergenceError
from glmstats.design.formula.parsing import term_variables
from glmstats.models.model import Model
from glmstats.prediction.scored import Scored
from glmstats.prediction.worst_group import Misfit, groups_off

_UNBOUNDED = Error(np.inf, np.inf, np.inf)
#: Log-odds beyond this are in effect infinite, since exp overflows just above 709.
_OVERFLOWS = 700
_TOO_EXTREME = "The outputs are all so near 0 or 1 that these rows cannot test them."
_NO_REFIT = (
    "No test was run, since these rows cannot carry the unpenalised fit to compare the outputs with. Audit "
    "them on held-out rows."
)


def _separating_predictors(model: Model | None) -> tuple[str, ...]:
    """The predictors in the terms that have an infinite coefficient."""
    if model is None or model.status != "separated":
        return ()
    diverges = ~np.isfinite(model.coefs.values)
    diverges[model.coefs.aliased] = False
    terms = [term for term in model.terms.structure.terms if diverges[model.places_of([term])].any()]
    return tuple(dict.fromkeys(name for term in terms for name in term_variables(term)))


class _Tested(NamedTuple):
    judgement: Judgement
    rows: Examined
    #: None if the rows could not be tested.
    examination: Examination | None = None
    #: The error in the rows whose log-odds are finite.
    error: Error = UNKNOWN


@np.errstate(all="ignore")
def judge(scored: Scored, tolerance: float) -> Audit:
    """The audit of some scored rows."""
    judgement, rows, examination, error = _tested(scored, tolerance)
    named = [name for finding in judgement.findings for name in finding.terms if name in rows.features]
    suspects = list(dict.fromkeys([*named, *rows.features]))
    judgement, misfit = _with_worst_group(judgement, rows, suspects, scored.sampling_offset)
    reference = Reference(scored, tuple(name for name in suspects if name != OFFSET))
    judgement = replace(
        judgement, findings=tuple(_with_formula(each, reference) for each in judgement.findings)
    )
    rate = scored.prevalence or scored.rate
    base_loss = float(special.entr(rate) + special.entr(1 - rate))
    loss = scored.ranked.log_loss
    untested_coefficients = 0 if scored.is_held_out else scored.sample.design.width
    evidence = Evidence(
        information=rows.information,
        coefficients=untested_coefficients if examination is None else examination.coefficients,
        gain=float(2 * (base_loss - loss) * rows.counts.trials.sum()),
        design_effect=1.0 if examination is None else examination.design_effect,
    )
    diagnosis, reason = diagnose(
        () if judgement.verdict == "supported" else judgement.findings,
        evidence,
        tolerance=tolerance,
        is_bounded=judgement.can_support or misfit is not None,
    )
    answer = Answer(
        diagnosis=diagnosis,
        reason=reason,
        balanced=next((each for each in judgement.findings if each.code == "balanced"), None),
        has_defect=judgement.p_value < constants.ALPHA or diagnosis in DIAGNOSES[:2],
        misfit=misfit,
        evidence=evidence,
        error=error,
        examined=rows,
        reference=reference,
        tolerance=tolerance,
    )
    return Audit(
        **vars(judgement),
        outcome=scored.outcome,
        rows=scored.size,
        events=scored.events,
        rate=rate,
        is_held_out=scored.is_held_out,
        auc=scored.ranked.auc,
        gain=1 - loss / base_loss,
        notes=(*scored.model_notes, *judgement.footnotes),
        answer=answer,
        advise=partial(advised, answer),
    )


def _with_formula(finding: Finding, reference: Reference) -> Finding:
    model = reference.scored.model
    if model is None or finding.cause not in ("nonlinearity", "interaction"):
        return finding
    return replace(finding, suggest=partial(formula_for, finding, model, reference))


def _with_worst_group(
    judgement: Judgement, rows: Examined, order: list[str], sampling_offset: float
) -> tuple[Judgement, Misfit | None]:
    """Rows that are surely beyond the tolerance forbid support, and are a finding if there is no other."""
    if np.isnan(judgement.p_value) or rows.information < constants.NO_INFORMATION:
        return judgement, None
    sample = rows.scored.sample
    found = groups_off(
        rows.counts,
        rows.logits,
        {name: rows.features[name] for name in order},
        sizes=sample.or_ones(sample.sizes),
        clusters=sample.clusters,
        sampling_offset=sampling_offset,
        log_tolerance=float(np.log(judgement.tolerance)),
    )
    if not found:
        return judgement, None
    findings = judgement.findings
    if not any(
        finding.diagnosis == "misspecified"
        or (finding.diagnosis == "miscalibrated" and not finding.size < judgement.tolerance)
        for finding in findings
    ):
        findings = (
            remedies.Adviser(rows.scored, None).of_group(found[0].worst, found[0].predictors),
            *findings,
        )
    if judgement.verdict == "supported":
        judgement = replace(judgement, verdict="inconclusive")
    return replace(judgement, findings=findings, more_rows=None), found[0]


def _tested(scored: Scored, tolerance: float) -> _Tested:
    """Outputs of exactly 0 or 1 are judged here, and the others by tests."""
    is_certain = np.isinf(scored.eta)
    is_contradicted = is_certain & (scored.y != (scored.eta > 0))
    certain = math.ceil(total(floats(is_certain), scored.sample.frequencies))
    contradicted = math.ceil(total(floats(is_contradicted), scored.sample.frequencies))
    findings = []
    if scored.looks_balanced and not scored.is_part:
        findings.append(remedies.balanced(scored))
    if contradicted or (certain and scored.model is not None):
        findings.append(remedies.certain(scored, certain, contradicted, _separating_predictors(scored.model)))
    rows = Examined.of(scored)
    judgement = Judgement(
        tolerance=tolerance,
        findings=tuple(findings),
        # The check for patterns of any shape needs independent rows.
        can_support=not findings and rows.has_all_features and scored.sample.clusters is None,
        footnotes=(*scored.footnotes, *rows.notes),
    )
    try:
        tested = _examined(judgement, rows)
    except ConvergenceError:
        # No calibration line can be fitted to vast log-odds. Judge them as outputs of 0 or 1.
        if (is_vast := ~is_certain & (np.abs(scored.eta) > _OVERFLOWS)).any():
            return _tested(replace(scored, eta=np.where(is_vast, scored.eta * np.inf, scored.eta)), tolerance)
        tested = _untested(judgement, rows, _TOO_EXTREME)
    if not contradicted:
        return tested
    refuted = replace(tested.judgement, verdict="refuted", p_value=0.0, error=_UNBOUNDED, more_rows=None)
    return tested._replace(judgement=refuted)


def _untested(judgement: Judgement, rows: Examined, why: str) -> _Tested:
    return _Tested(replace(judgement, can_support=False, footnotes=(*judgement.footnotes, why)), rows)


def _examined(untested: Judgement, rows: Examined) -> _Tested:
    scored, features, logits, counts, information, *_ = rows
    log_tolerance = float(np.log(untested.tolerance))
    if information < constants.NO_INFORMATION or not (counts.events.any() and counts.others.any()):
        if untested.findings and not scored.is_held_out:  # certainty from these rows alone is surely wrong
            return _Tested(replace(untested, verdict="refuted", error=_UNBOUNDED), rows)
        if np.allclose(counts.residuals(special.expit(logits)), 0, atol=1e-6):
            return _untested(untested, rows, _TOO_EXTREME)
    examination: Examination | None
    if scored.is_held_out:
        examination = examine_held_out(
            counts,
            logits,
            features,
            clusters=scored.sample.clusters,
            frequencies=scored.sample.frequencies,
            log_tolerance=log_tolerance,
        )
    else:
        examination = examine_fitted_rows(scored, logits, counts, features, log_tolerance)
    if examination is None:
        return _untested(untested, rows, _NO_REFIT)
    judgement = _with_verdict(untested, scored, examination, information)
    return _Tested(judgement, rows, examination, judgement.error)


def _findings(
    scored: Scored, examination: Examination, information: float, log_tolerance: float
) -> list[Finding]:
    """A finding for each distinct defect; and one if the estimates' noise alone passes the tolerance."""
    adviser = remedies.Adviser(scored, examination.calibration)
    sizes = examination.drift.factors([defect.statistic for defect in examination.defects], information)
    # From the least clear up, so that of two tests that see the same thing the clearer gives the words.
    distinct: dict[object, Finding] = {}
    for defect, size in zip(examination.defects[::-1], sizes[::-1], strict=True):
        finding = adviser.finding(defect, size)
        distinct["shrinkage" if finding.cause == "shrinkage" else finding.key] = finding
    findings = list(reversed(distinct.values()))
    coefficients = examination.coefficients
    if coefficients and examination.calibration is None:
        least_noise = special.chdtri(coefficients, 1 - constants.ALPHA)
        if least_noise > log_tolerance**2 * information:
            findings.append(
                remedies.too_few_events(
                    scored, coefficients, float(np.exp(np.sqrt(coefficients / information)))
                )
            )
    return findings


def _method_notes(scored: Scored, examination: Examination) -> Iterator[str]:
    if examination.thinned_to is not None:
        yield (
            f"The tests of form used {examination.thinned_to:,} of the rows, drawn to keep the most "
            "information."
        )
    if examination.is_screened:
        yield (
            "Every pair of predictors was screened for an interaction, but only the most promising "
            "were measured."
        )
    if scored.prevalence is not None:
        yield (
            "The rows are taken as sampled by outcome, from a prevalence of "
            f"{text.percent(scored.prevalence)}."
        )
    if examination.calibration is not None and not scored.is_held_out:
        yield (
            "These outputs are judged through the plain fit of the same rows, which is cautious. Held-out "
            "rows say more."
        )


def _with_verdict(
    untested: Judgement, scored: Scored, examination: Examination, information: float
) -> Judgement:
    """Put the excess deviance as a factor on the odds, and compare that with the tolerance."""
    log_tolerance = float(np.log(untested.tolerance))
    estimate, low, high = examination.drift.factors(examination.excess, information)
    if not untested.can_support:
        high = np.inf
    judgement = replace(
        untested,
        p_value=combined_p_value(examination.tests),
        error=Error(estimate, low, high),
        findings=(*untested.findings, *_findings(scored, examination, information, log_tolerance)),
        footnotes=(*untested.footnotes, *_method_notes(scored, examination)),
    )
    if low > judgement.tolerance:
        return replace(judgement, verdict="refuted")
    if high <= judgement.tolerance:
        return replace(judgement, verdict="supported")
    growth = bounds.growth_to_support(
        coefficients=examination.coefficients,
        df=examination.df,
        information=information,
        log_tolerance=log_tolerance,
    )
    # With a defect, or near the edge, the number would swing with every few rows.
    if not judgement.can_support or examination.defects or not 2 <= growth <= MOST_GROWTH:
        return judgement
    return replace(judgement, more_rows=float(f"{(growth - 1) * scored.size:.1e}"))  # two significant digits
