"""The audit's one piece of advice, and the repair that carries it out."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmstats.auditing.answer import Answer
from glmstats.auditing.examined import effective_counts
from glmstats.auditing.findings import riley_rows
from glmstats.core import text
from glmstats.core.arrays import Vector
from glmstats.core.errors import ConvergenceError, InputError
from glmstats.core.spelling import either
from glmstats.engine.threads import serial_blas
from glmstats.models.capabilities import ONE_MEAN, TESTS, applies, has
from glmstats.models.fit import Fit
from glmstats.prediction.recalibrate import repair_of, with_correction
from glmstats.prediction.refining.refine import chosen_terms, refine
from glmstats.prediction.rising_repairs import isotonic_repair, line_repair
from glmstats.prediction.scored import Scored

#: The recalibrations, the simplest first, with what each gives the outputs.
METHODS = {
    "intercept": "a new base rate",
    "slope": "a new base rate and slope",
    "isotonic": "a rising curve",
    "refine": "a smooth curve",
}
#: What each degree of freedom adds to the deviance on new rows: 2, and more where the rows chose the terms.
_COST = 2
_COST_IF_CHOSEN = 3
#: A recalibration does as well as the best if its deviance is within this amount, plus this share.
_AS_GOOD = 4
_AS_GOOD_SHARE = 0.001
#: From this deviance saved, a gain is known to within a factor of 2. A smaller one gets no figure.
_SURE_SAVING = 60
#: More than this many times the rows is no practical advice.
MOST_GROWTH = 1000


class Advice(NamedTuple):
    words: str
    #: Makes the model that the words name, if these rows can.
    repair: Callable[[], Any] | None = None
    #: For a recalibration, its method.
    method: str | None = None


@serial_blas()
@np.errstate(all="ignore")
def advised(answer: Answer) -> Advice:
    scored = answer.scored
    reason = answer.reason
    if answer.diagnosis == "uninformative":
        return Advice("Find predictors that bear on the outcome, since no repair can add information.")
    if answer.diagnosis == "sound":
        return Advice(answer.balanced.remedy if answer.balanced else "Nothing needs mending.")
    if reason is None or reason.code == "few_events":
        if not (_can_refine(scored) and answer.evidence.has_many_coefficients):
            return Advice(f"{_enough_rows(answer)}.")
        shrinking = f"refining the model ({refine_call()}) shrinks the estimates"
        return Advice(f"{_enough_rows(answer)}; until then, {shrinking}.", partial(_refined, answer))
    if scored.is_held_out and (scored.model is None or has(scored.model, ONE_MEAN)):
        return _recalibration(answer) or Advice(reason.advice)
    if _can_refine(scored) and (refining := _refining(answer)):
        return Advice(f"Refine the model ({refine_call()}): that {refining}.", partial(_refined, answer))
    if reason.terms and scored.model is not None and not has(scored.model, TESTS):
        return Advice(f"Refining has left this, so mend it by hand if it matters to you. {reason.remedy}")
    return Advice(reason.advice)


def _deviance(scored: Scored, logits: Vector, answer: Answer) -> float:
    """Of some rows as they were sampled, and over the design effect of any clusters."""
    counts, _ = effective_counts(scored, scored.eta + scored.sampling_offset)
    losses = scored.family.unit_deviance(scored.y, logits)
    return float(counts.trials @ losses) / answer.evidence.design_effect


def _deviance_of_refined(fit: Fit, answer: Answer) -> float:
    """What it should be on new rows. So are the others that it is compared with."""
    logits = fit.family.link.logits(fit.eta)
    return (
        _deviance(answer.reference.rows, logits, answer)
        + _COST_IF_CHOSEN * fit.optimum.solution.effective_rank
    )


def _promise(answer: Answer, after: float) -> str:
    """What a repair with this deviance should gain."""
    rows = answer.reference.rows
    before = _deviance(rows, rows.eta + rows.sampling_offset, answer) + _COST * answer.evidence.coefficients
    # New rows have another log loss than these if these are grouped or sampled by outcome, and an infinite
    # one as soon as an output of exactly 0 or 1 is wrong.
    is_typical = rows.prevalence is None and not rows.sample.has_shares and np.isfinite(rows.eta).all()
    if not (is_typical and before - after > _SURE_SAVING):
        return "should lower the log loss"
    gain = 1 - after / before
    return f"should take about {text.number(100 * gain, 1 if 0.03 < gain < 0.1 else 2)}% off the log loss"


# A fit's own rows


def refine_call() -> str:
    return either(python="gs.refine", shell="--refine")


def _can_refine(scored: Scored) -> bool:
    fit = scored.own_fit
    return fit is not None and applies(refine, fit) and has(fit, TESTS)


def _refining(answer: Answer) -> str | None:
    """What ``refine`` would do about the defect. None if that is nothing."""
    assert answer.reason is not None
    if answer.reason.code == "certain":
        return "gives probabilities that are never 0 or 1"
    refined = answer.reference.fit
    if answer.diagnosis != "misspecified" or refined is None:
        return None
    chosen = chosen_terms(refined)
    counts = {
        "curve": len(chosen["curves"]),
        "interaction": len(chosen["pairs"]),
        "rule": len(chosen["rules"]),
    }
    if not (added := [text.counted(count, noun) for noun, count in counts.items() if count]):
        return None
    return f"adds {text.joined(added)}, and {_promise(answer, _deviance_of_refined(refined, answer))}"


def _refined(answer: Answer) -> Fit:
    reference = answer.reference
    assert answer.scored.own_fit is not None
    return (reference.is_refined_fit and reference.fit) or refine(answer.scored.own_fit)


# Held-out rows


def _deviances(answer: Answer) -> dict[str, float]:
    """By each method that these rows can carry."""
    rows = answer.reference.rows
    deviances = {}
    for method in ("intercept", "slope", "isotonic"):
        with suppress(ConvergenceError, InputError):
            if method == "isotonic":
                repair = isotonic_repair(rows)
                cost = _COST_IF_CHOSEN * len(repair.points)
            else:
                repair = line_repair(rows, with_slope=method == "slope")[1]
                cost = _COST * (2 if method == "slope" else 1)
            deviances[method] = _deviance(rows, repair(rows.eta) + rows.sampling_offset, answer) + cost
    if (refined := answer.reference.fit) is not None:
        deviances["refine"] = _deviance_of_refined(refined, answer)
    return deviances


def _recalibration(answer: Answer) -> Advice | None:
    """The simplest that answers the defect, and that does as well as any."""
    assert answer.reason is not None
    simplest = {"extreme": "slope", "timid": "slope"}.get(answer.reason.code, "intercept")
    if answer.diagnosis == "misspecified":
        simplest = "refine" if answer.reason.terms else "isotonic"
    able = list(METHODS)[list(METHODS).index(simplest) :]
    if not (deviances := {name: each for name, each in _deviances(answer).items() if name in able}):
        return None
    enough = min(deviances.values()) * (1 + _AS_GOOD_SHARE) + _AS_GOOD
    method = next(name for name, deviance in deviances.items() if deviance <= enough)
    words = f"{recalibration_words(answer.scored, method)} {_promise(answer, deviances[method])}."
    if answer.diagnosis == "miscalibrated" and method in ("isotonic", "refine"):
        words += " A new base rate and slope alone would leave more of the error."
    if _is_too_faint(answer):
        words += (
            " These rows are too few for it to learn the defect itself, so repair again when you have more."
        )
    return Advice(words, partial(_recalibrated, answer, method), method)


def _is_too_faint(answer: Answer) -> bool:
    """Whether a missed curve or interaction is named, and the correction has found nothing of either kind."""
    refined = answer.reference.fit
    is_of_form = answer.reason is not None and answer.reason.cause in ("nonlinearity", "interaction")
    return is_of_form and refined is not None and not any(chosen_terms(refined).values())


def repair_means(scored: Scored, method: str) -> str:
    """What a method of recalibration gives these outputs."""
    if method == "refine" and scored.features.names:
        return f"a correction that reads the {'features' if scored.model is None else 'predictors'}"
    return METHODS[method]


def recalibration_words(scored: Scored, method: str) -> str:
    """The start of a sentence, up to what the repair should do."""
    arguments = f'method="{method}"'
    if scored.model is not None:
        arguments = f"model, data, {arguments}"
    else:
        arguments = "y, p, features" if method == "refine" and scored.features.names else f"y, p, {arguments}"
    call = either(python=f"gs.recalibrate({arguments})", shell="--save-repair")
    return f"Repair the outputs with {repair_means(scored, method)} ({call}): that"


def _recalibrated(answer: Answer, method: str) -> Any:
    reference = answer.reference
    if method == "refine" and reference.is_whole and reference.correction is not None:
        return with_correction(answer.scored, reference.correction)
    return repair_of(answer.scored, method)


# Too few events


def _roughly(number: float) -> str:
    """Rounded up to two significant digits."""
    unit = 10 ** max(math.floor(math.log10(number)) - 1, 0)
    return text.count(math.ceil(number / unit) * unit)


def _enough_rows(answer: Answer) -> str:
    """Enough for the tolerance; and for a fit, enough by Riley's criteria too."""
    scored = answer.scored
    evidence = answer.evidence
    growth = evidence.growth_needed(answer.tolerance)
    parameters = evidence.coefficients - 1
    enough = "enough"
    # What the predictors would gain by chance is taken off the R².
    if parameters >= 1 and 0 < (gain := evidence.gain - parameters) < math.inf:
        r_squared = -math.expm1(-gain / scored.size)
        growth = max(
            growth, riley_rows(parameters=parameters, r_squared=r_squared, rate=scored.rate) / scored.size
        )
        enough = "enough, by Riley's criteria too"
    if growth > MOST_GROWTH:
        return "Audit the outputs on held-out rows that hold more of both outcomes"
    if answer.few_clusters:
        return f"About {_roughly(growth * answer.few_clusters)} clusters like these would be enough"
    rows = growth * scored.size
    kind = "held-out rows" if scored.is_held_out else "rows"
    if scored.sample.is_fractional:
        return f"About {_roughly(rows)} {kind} would be {enough}"
    share, noun = (scored.rate, "events") if scored.rate <= 0.5 else (1 - scored.rate, "non-events")
    return f"About {_roughly(rows * share)} {noun}, in {_roughly(rows)} {kind}, would be {enough}"
