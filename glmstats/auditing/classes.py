"""Audits a model of many classes as a set of binary questions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from glmstats.auditing.advice import METHODS, Advice, recalibration_words
from glmstats.auditing.findings import DIAGNOSES, Finding
from glmstats.auditing.own_rows import without_imputed
from glmstats.auditing.result import Audit
from glmstats.core.arguments import Level
from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.core.errors import InputError, listing
from glmstats.design.matrix import Design
from glmstats.models.capabilities import LIKELIHOOD, as_fit, has
from glmstats.models.fitted_rows import are_rows_of_classes
from glmstats.models.kinds.classes import as_many_classes
from glmstats.models.model import Model
from glmstats.models.parts import Parts
from glmstats.prediction.recalibrate import repair_of_classes
from glmstats.prediction.scored import Scored
from glmstats.prediction.scoring import (
    HeldOutOptions,
    check_options_have_rows,
    level_averaged,
    new_rows,
    of_model,
)

#: A code of more binary fits than this has only its first ones audited, to bound time.
_MOST_BINARY_AUDITS = 64


def by_class(model: Model, data: Any, options: HeldOutOptions) -> Iterator[tuple[str, Scored]]:
    """Each class against the rest; or, for a code, each binary fit on the classes that it knows."""
    check_options_have_rows(data, options)
    fit = as_fit(model)
    names, sides = as_many_classes(model.likelihood).questions(model.terms.outcome)
    is_held_out = False
    if data is not None:
        sample, footnotes, is_new = new_rows(model, data, options)
        is_held_out = fit is None or not are_rows_of_classes(fit, sample)
    if data is None or not (is_held_out or options):
        if fit is None:
            raise InputError("This model holds no rows of its own. Pass data with the outcome as well.")
        for name, component in zip(names[:_MOST_BINARY_AUDITS], fit.components, strict=False):
            yield name, replace(of_model(component, None, None, {}), is_part=True)
        if fit.components:
            return
        sample = fit.sample
        footnotes, is_new = (), {}
    most = len(names) if has(model, LIKELIHOOD) else _MOST_BINARY_AUDITS

    def log_odds(model: Parts, design: Design, offset: Vector | None) -> Matrix:
        with np.errstate(all="ignore"):
            return as_many_classes(model.likelihood).question_logits(model.coefs, design, offset, most)

    stated = log_odds(model, sample.design, sample.offset)
    if is_new:
        stated = special.logit(
            level_averaged(model, sample, is_new, lambda *at: special.expit(log_odds(*at)))
        )
    # For each question and row: 1 for yes, -1 for no, and 0 if the row's class takes no part.
    answers = sides[:most, sample.y.astype(np.intp)]
    for name, answer, logits in zip(names, answers, stated, strict=False):
        if (answer > 0).any() and (answer < 0).any():
            scored = Scored(
                sample=replace(sample, y=floats(answer > 0), offset=None),
                eta=logits,
                outcome=f"{model.terms.outcome.label} = {name}",
                is_held_out=is_held_out,
                model=model,
                footnotes=footnotes,
                model_notes=() if fit is None or is_held_out else tuple(map(str, fit.sample_findings)),
                is_part=True,
            )
            yield name, without_imputed(scored.where(answer != 0).checked())


def _merged_findings(audits: Mapping[str, Audit]) -> tuple[Finding, ...]:
    """Each distinct finding once, with the names of the classes that have it."""
    firsts: dict[object, Finding] = {}
    classes: dict[object, list[str]] = {}
    for name, each in audits.items():
        for finding in each.findings:
            firsts.setdefault(finding.key, finding)
            classes.setdefault(finding.key, []).append(name)
    return tuple(
        replace(finding, description=f"For {listing(classes[key])}: {finding.description}")
        for key, finding in firsts.items()
    )


def of_model_of_classes(model: Model, audits: Mapping[str, Audit]) -> Audit:
    wanted = len(as_many_classes(model.likelihood).questions(model.terms.outcome).names)
    votes = "Only the binary fits give probabilities, so it is those that are audited. The votes are not."
    return _summed_up(audits, model.terms.outcome.label, wanted, [] if has(model, LIKELIHOOD) else [votes])


def of_matrix(classes: Mapping[Level, Scored | None], audits: Mapping[str, Audit], outcome: str) -> Audit:
    """For outside outputs. One repair serves all their classes, by the fullest method that any needs."""
    summed = _summed_up(audits, outcome, len(classes), [])

    def advise() -> Advice:
        needed = [audit.advice.method for audit in audits.values()]
        if not (methods := [method for method in METHODS if method in needed]):
            return summed.advice
        words = f"{recalibration_words(summed.answer.scored, methods[-1])} should lower the log loss."
        return Advice(words, partial(repair_of_classes, classes, methods[-1]))

    return replace(summed, advise=advise)


def _summed_up(audits: Mapping[str, Audit], outcome: str, wanted: int, remarks: list[str]) -> Audit:
    """One audit for all the classes: the worst verdict and its largest error, with Bonferroni's p-value."""
    if not audits:
        raise InputError(
            f"These rows hold one class of {outcome!r}, so nothing can be judged. Use more rows."
        )
    parts = list(audits.values())
    verdicts = {part.verdict for part in parts}
    footnotes = [*(note for part in parts for note in part.footnotes), *remarks]
    if len(parts) < wanted:
        verdicts.add("inconclusive")
        footnotes.append(f"Only {len(parts)} of the {wanted} could be audited here.")
    verdict = next(each for each in ("refuted", "inconclusive", "supported") if each in verdicts)
    worst = max(parts, key=lambda part: (part.verdict == verdict, np.nan_to_num(part.error.estimate)))
    p_values = [part.p_value for part in parts if not np.isnan(part.p_value)]
    more_rows = [part.more_rows for part in parts if part.more_rows is not None]
    # A class that the predictors say nothing about does not make the model uninformative.
    telling = [part for part in parts if part.diagnosis != "uninformative"] or parts
    leading = min(
        telling, key=lambda part: (DIAGNOSES.index(part.diagnosis), -np.nan_to_num(part.error.estimate))
    )
    return replace(
        worst,
        answer=leading.answer,
        advise=leading.advise,
        auc=leading.auc,
        gain=leading.gain,
        verdict=verdict,
        p_value=min(1.0, len(p_values) * min(p_values)) if p_values else np.nan,
        findings=_merged_findings(audits),
        more_rows=max(more_rows) if verdict == "inconclusive" and len(more_rows) == len(parts) else None,
        outcome=outcome,
        footnotes=tuple(dict.fromkeys(footnotes)),
        notes=tuple(dict.fromkeys([*footnotes, *(note for part in parts for note in part.notes)])),
        by_class=audits,
    )
