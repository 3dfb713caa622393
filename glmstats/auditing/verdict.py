"""Chooses how some scored rows are examined, and turns the examination into a verdict."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing import bounds, constants, remedies
from glmstats.auditing.answer import Answer
from glmstats.auditing.bounds import Error
from glmstats.auditing.combining import combined_p_value
from glmstats.auditing.findings import DIAGNOSES, Evidence, Finding, diagnose
from glmstats.auditing.misfit_tests import Examination, examine_held_out
from glmstats.auditing.own_rows import examine_fitted_rows
from glmstats.auditing.predictors import FeatureSet
from glmstats.auditing.reference import PointsEstimator
from glmstats.auditing.result import Audit, Judgement
from glmstats.core import text
from glmstats.core.arrays import Vector, floats, total
from glmstats.core.errors import ConvergenceError
from glmstats.design.formula.parsing import term_variables
from glmstats.models.model import Model
from glmstats.prediction.binomial_counts import BinomialCounts
from glmstats.prediction.scored import Scored
from glmstats.prediction.worst_group import Worst, groups_off

_UNBOUNDED = Error(np.inf, np.inf, np.inf)
_CLUSTERED = (
    "The tests allow for the clusters. The check for patterns of any shape needs independent rows, "
    "so the audit can refute these outputs but cannot support them."
)
_UNTIL_MENDED = "No number of rows can support the outputs until the finding below is dealt with."
_TOO_EXTREME = "The outputs are all so near 0 or 1 that these rows cannot test them."
_NO_REFIT = (
    "These rows cannot carry the unpenalised fit that the outputs would be compared with. Audit "
    "them on held-out rows."
)


def _effective_counts(scored: Scored, logits: Vector) -> tuple[BinomialCounts, tuple[str, ...]]:
    """The trials, scaled down where they are worth less than their number, with a note if so."""
    model = scored.model
    sample = scored.sample
    trials = sample.or_ones(scored.weights)
    notes = []
    if sample.sampling_weights is not None:
        information = BinomialCounts(trials, np.zeros_like(trials)).information(logits)
        score_variance = max(float(information @ sample.sampling_weights), constants.TINY)
        trials = trials * information.sum() / score_variance
        notes.append("The tests allow for the sampling weights, by Kish's effective size.")
    elif (
        model is not None
        and model.likelihood.estimates_scale
        and model.scale > 0
        and (sample.has_shares or sample.variance_weights is not None)
    ):
        trials = trials / model.scale
        notes.append(f"The tests allow for a dispersion of {text.number(model.scale)}.")
    return BinomialCounts(trials * scored.y, trials * (1 - scored.y)), tuple(notes)


def _separating_predictors(model: Model | None) -> tuple[str, ...]:
    """The predictors in the terms that have an infinite coefficient."""
    if model is None or model.status != "separated":
        return ()
    diverges = ~np.isfinite(model.coefs.values)
    diverges[model.coefs.aliased] = False
    terms = [term for term in model.terms.structure.terms if diverges[model.places_of([term])].any()]
    return tuple(dict.fromkeys(name for term in terms for name in term_variables(term)))


class _Rows(NamedTuple):
    """Scored rows whose log-odds are finite, on the scale of the rows as they were sampled."""

    scored: Scored
    features: FeatureSet
    logits: Vector
    counts: BinomialCounts
    information: float
    notes: tuple[str, ...]

    @classmethod
    def of(cls, scored: Scored, features: FeatureSet) -> _Rows:
        sampling_offset = scored.sampling_offset
        if not (is_finite := np.isfinite(scored.eta)).all():
            scored = scored.where(is_finite)
            features = features.where(is_finite)
        logits = scored.eta + sampling_offset
        counts, notes = _effective_counts(scored, logits)
        information = max(float(counts.information(logits).sum()), constants.TINY)
        return cls(scored, features, logits, counts, information, notes)


def judge(scored: Scored, features: FeatureSet, tolerance: float) -> Audit:
    """The audit of some scored rows."""
    with np.errstate(all="ignore"):
        judgement, rows, coefficients = _tested(scored, features, tolerance)
        named = [name for finding in judgement.findings for name in finding.terms if name in features.columns]
        order = list(dict.fromkeys([*named, *features.columns]))
        judgement, worst = _with_worst_group(judgement, rows, order, scored.sampling_offset)
        ranked = scored.ranked
        rate = scored.prevalence or scored.rate
        base_loss = float(special.entr(rate) + special.entr(1 - rate))
        loss = ranked.log_loss
        gain = 2 * (base_loss - loss) * rows.counts.trials.sum()
        evidence = Evidence(rows.information, coefficients, float(gain))
        diagnosis, reason = diagnose(
            () if judgement.verdict == "supported" else judgement.findings,
            evidence,
            tolerance=tolerance,
            is_bounded=judgement.obstacle is None or worst is not None,
        )
    gauge = PointsEstimator(
        scored=scored,
        features={name: features.columns[name] for name in order},
        error=judgement.error,
        has_defect=judgement.p_value < constants.ALPHA or diagnosis in DIAGNOSES[:2],
        log_noise=evidence.log_noise,
    )
    answer = Answer(
        diagnosis=diagnosis,
        reason=reason,
        findings=judgement.findings,
        worst=worst,
        evidence=evidence,
        gauge=gauge,
        tolerance=tolerance,
    )
    return Audit(
        **vars(judgement),
        outcome=scored.outcome,
        rows=scored.size,
        events=scored.events,
        rate=rate,
        is_held_out=scored.is_held_out,
        auc=ranked.auc,
        gain=1 - loss / base_loss,
        notes=(*scored.model_notes, *judgement.footnotes),
        answer=answer,
    )


def _with_worst_group(
    judgement: Judgement, rows: _Rows, order: list[str], sampling_offset: float
) -> tuple[Judgement, Worst | None]:
    """Rows that are surely beyond the tolerance forbid support, and are a finding if there is no other."""
    if np.isnan(judgement.p_value) or rows.information < constants.NO_INFORMATION:
        return judgement, None
    sample = rows.scored.sample
    found = groups_off(
        rows.counts,
        rows.logits,
        {name: rows.features.columns[name] for name in order},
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
    return replace(judgement, findings=findings, more_rows=None), found[0].worst


def _tested(scored: Scored, features: FeatureSet, tolerance: float) -> tuple[Judgement, _Rows, int]:
    """Outputs of exactly 0 or 1 are judged here, and the others by tests. Also counts what was fitted."""
    is_certain = np.isinf(scored.eta)
    is_contradicted = is_certain & (scored.y != (scored.eta > 0))
    certain = math.ceil(total(floats(is_certain), scored.sample.frequencies))
    contradicted = math.ceil(total(floats(is_contradicted), scored.sample.frequencies))
    findings = []
    if scored.looks_balanced and not scored.is_part:
        findings.append(remedies.balanced(scored))
    if contradicted or (certain and scored.model is not None):
        findings.append(remedies.certain(scored, certain, contradicted, _separating_predictors(scored.model)))
    rows = _Rows.of(scored, features)
    judgement = Judgement(
        tolerance=tolerance,
        findings=tuple(findings),
        obstacle=_UNTIL_MENDED if findings else None,
        footnotes=(*scored.footnotes, *rows.notes),
    )
    examination = None
    try:
        judgement, examination = _examined(judgement, rows)
    except ConvergenceError:
        # No calibration line can be fitted to vast log-odds. Judge them as outputs of 0 or 1.
        if (is_vast := ~is_certain & (np.abs(scored.eta) > constants.LARGEST_LOG_FACTOR)).any():
            logits = np.where(is_vast, np.copysign(np.inf, scored.eta), scored.eta)
            return _tested(replace(scored, eta=logits), features, tolerance)
        judgement = replace(judgement, obstacle=_TOO_EXTREME)
    if contradicted:
        judgement = replace(judgement, verdict="refuted", p_value=0.0, error=_UNBOUNDED, more_rows=None)
    if examination is not None:
        return judgement, rows, examination.coefficients
    return judgement, rows, 0 if scored.is_held_out else scored.sample.design.width


def _examined(untested: Judgement, rows: _Rows) -> tuple[Judgement, Examination | None]:
    scored, features, logits, counts, information, _ = rows
    log_tolerance = float(np.log(untested.tolerance))
    if information < constants.NO_INFORMATION or not (counts.events.any() and counts.others.any()):
        if untested.findings and not scored.is_held_out:  # certainty from these rows alone is surely wrong
            return replace(untested, verdict="refuted", error=_UNBOUNDED), None
        if not counts.residuals(special.expit(logits)).round(constants.RESIDUAL_DECIMALS).any():
            return replace(untested, obstacle=_TOO_EXTREME), None
    examination: Examination | None
    if scored.is_held_out:
        examination = examine_held_out(
            counts,
            logits,
            features.columns,
            clusters=scored.sample.clusters,
            frequencies=scored.sample.frequencies,
            log_tolerance=log_tolerance,
        )
    else:
        examination = examine_fitted_rows(scored, logits, counts, features.columns, log_tolerance)
    if examination is None:
        return replace(untested, obstacle=_NO_REFIT), None
    untested = replace(untested, obstacle=untested.obstacle or _obstacle(scored, features))
    return _with_verdict(untested, scored, examination, information), examination


def _obstacle(scored: Scored, features: FeatureSet) -> str | None:
    """Why the tests could not support these outputs, however well they came out."""
    if scored.sample.clusters is not None:
        return _CLUSTERED
    if features.unexamined:
        return (
            f"Only {constants.MOST_FEATURES} of the predictors were examined, so the outputs cannot "
            "be supported."
        )
    return None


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
    if untested.obstacle:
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
    if judgement.obstacle or examination.defects or not 2 <= growth <= constants.MOST_GROWTH:
        return judgement
    return replace(judgement, more_rows=float(f"{(growth - 1) * scored.size:.1e}"))  # two significant digits
