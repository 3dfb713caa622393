"""Puts each defect into words, with its remedy."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from glmstats.auditing.advice import refine_call, repair_means
from glmstats.auditing.combining import MisfitTest
from glmstats.auditing.examined import OFFSET
from glmstats.auditing.findings import Finding
from glmstats.auditing.misfit_tests import CalibrationFits
from glmstats.core import text
from glmstats.core.errors import ConvergenceError, listing
from glmstats.core.spelling import either, option
from glmstats.engine.families.registry import find_family
from glmstats.engine.glm import solve
from glmstats.models.capabilities import ALL_ROWS, MAXIMUM, NOT_POOLED, ONE_MEAN, TESTS, has
from glmstats.models.kinds.glm import problem_of
from glmstats.models.model import Model
from glmstats.prediction.scored import Scored
from glmstats.prediction.worst_group import Worst

#: The links that are tried when the link is at fault, on about so many rows at most, in a model of up to so
#: many columns. One is suggested if it lowers the deviance by this much.
_LINKS = ("logit", "cloglog", "probit", "cauchit")
_MOST_LINK_ROWS = 30_000
_MOST_LINK_COLUMNS = 100
_BETTER_LINK_DEVIANCE = 4
#: The kinds of test that set the outputs against a refit of the same form.
_REFIT_KINDS = ("level", "extreme", "timid", "apart")


@dataclass(frozen=True)
class Adviser:
    """Turns the tests that name a defect into findings, for some scored rows."""

    scored: Scored
    calibration: CalibrationFits | None

    def finding(self, defect: MisfitTest, size: float) -> Finding:
        finding = self._described(defect.kind, defect.terms)
        return replace(finding, p_value=defect.p_value, size=size, code=finding.code or defect.kind)

    def of_group(self, worst: Worst, terms: tuple[str, ...]) -> Finding:
        """For a group that no test has explained."""
        what = (
            f"The outputs are too {'low' if worst.observed > worst.stated else 'high'} where "
            f"{worst.description}."
        )
        if not terms:
            return replace(self._link(), description=what, code="group")
        cause = "nonlinearity" if len(terms) == 1 else "interaction"
        remedy = "Add a term for those rows."
        return Finding(cause, terms, what, remedy, code="group")

    def _described(self, kind: str, terms: tuple[str, ...]) -> Finding:
        match kind:
            case _ if kind in _REFIT_KINDS and self._is_corrected_resample:
                return self._resampling()
            case _ if kind in _REFIT_KINDS and self._is_parallel_maximum:
                return self._not_proportional()
            case "line" | "curve" if terms == (OFFSET,):
                return self._offset()
            case "line" if self.scored.is_held_out:
                return self._line(*terms)
            case "line" | "curve":
                return self._curve(*terms)
            case "product" | "higher":
                return self._product(kind, terms)
            case "several lines" | "several curves" | "several products":
                return self._pooled(kind, terms)
            case "grid":
                return self._grid(terms)
            case "link":
                return self._link()
            case "level":
                return self._calibration_intercept()
            case "apart":
                return self._gap()
            case _:
                return self._calibration_slope()

    @property
    def _is_corrected_resample(self) -> bool:
        fit = self.scored.own_fit
        if fit is None or fit.plan.sampling is None:
            return False
        return fit.plan.sampling.correct and fit.penalty is None and self.scored.prevalence is None

    @property
    def _is_glm(self) -> bool:
        return self.scored.model is not None and has(self.scored.model, ONE_MEAN)

    def _resampling(self) -> Finding:
        what = (
            "Resampling has left the estimates further from the best fit of all the rows than they need be."
        )
        remedy = "Keep more rows, with a larger ratio, or fit them all."
        return Finding("overfitting", (), what, remedy, code="resampling")

    def _pooled(self, kind: str, terms: tuple[str, ...]) -> Finding:
        names = text.joined(terms)
        if kind == "several lines" and self.scored.is_held_out:
            what = f"The outputs miss part of the effects of several predictors, most of all {names}."
            return Finding("nonlinearity", terms, what, f"{self._recalibrate('refine')}.")
        if kind == "several products":
            what = f"Several predictors change each other's effects, most of all {names}."
            return Finding("interaction", terms, what, "Add their interactions.")
        what = f"The effects of several predictors bend, most of all {names}."
        return Finding("nonlinearity", terms, what, "Let them bend.")

    def _offset(self) -> Finding:
        what = "The outcome does not follow the offset as the model assumes."
        remedy = "Enter it as an ordinary predictor, perhaps as a spline."
        return Finding("nonlinearity", (OFFSET,), what, remedy)

    def _line(self, name: str) -> Finding:
        what = f"The outputs run too high at some values of {name} and too low at others."
        return Finding("nonlinearity", (name,), what, f"{self._recalibrate('refine')}.")

    def _curve(self, name: str) -> Finding:
        what = f"The risk does not follow {name} in the shape that the model assumes."
        remedy = f"Let the effect of {name} bend."
        return Finding("nonlinearity", (name,), what, remedy, code="curve")

    def _product(self, kind: str, terms: tuple[str, ...]) -> Finding:
        first, *others = terms
        way = ", in a curved way" if kind == "higher" and len(terms) == 2 else ""
        what = f"The effect of {first} depends on {text.joined(others)}{way}."
        return Finding("interaction", terms, what, "Add their interaction.")

    def _grid(self, terms: tuple[str, ...]) -> Finding:
        if not terms:
            return self._link()
        what = (
            f"The outputs run too high in some ranges of {text.joined(terms)} and too low in others, in a "
            f"pattern that no gentle curve or product follows."
        )
        if len(terms) == 1:
            remedy = (
                f"Plot the binned residuals by {terms[0]}, and model what they show: a cycle, a "
                f"threshold or a special value."
            )
            return Finding("nonlinearity", terms, what, remedy)
        remedy = "Look for a rule that joins them, and add it as a term of its own."
        return Finding("interaction", terms, what, remedy)

    def _better_link(self) -> str | None:
        """The link that fits the fitted rows best, if it is clearly better than the model's."""
        fit = self.scored.own_fit
        if fit is None or fit.sample.design.width > _MOST_LINK_COLUMNS:
            return None
        problem = problem_of(fit.sample.at_most(_MOST_LINK_ROWS), fit.family)
        present = fit.family.link.name
        deviances = {}
        for link in dict.fromkeys((present, *_LINKS)):
            with contextlib.suppress(ConvergenceError):
                deviances[link] = solve(replace(problem, family=find_family("binomial", link))).deviance
        best = min(deviances, key=deviances.__getitem__, default=None)
        to_beat = deviances.get(present, np.inf) - _BETTER_LINK_DEVIANCE
        return best if best and deviances[best] < to_beat else None

    def _link(self) -> Finding:
        what = "The outputs bend away from the observed rates as they rise, whichever predictor moves them."
        if self.scored.own_fit is None or not self._is_glm or self.scored.own_fit.likelihood.shrinks:
            return Finding("link", (), what, f"{self._recalibrate('isotonic')} on held-out rows.")
        if link := self._better_link():
            advice = f"Refit with the {link} link ({option('link', link)}), which fits these rows better"
        else:
            advice = "Check for mislabelled outcomes"
        remedy = f"{advice}, or recalibrate with {self._means('isotonic')} on held-out rows."
        return Finding("link", (), what, remedy)

    def _recalibrate(self, method: str) -> str:
        subject = "" if self.scored.model is None or self._is_glm else " the predicted probabilities"
        return f"Recalibrate{subject} with {self._means(method)}"

    def _means(self, method: str) -> str:
        """A recalibration in words, and then as an option."""
        return f"{repair_means(self.scored, method)} ({option('method', method)})"

    def _calibration_intercept(self) -> Finding:
        assert self.calibration is not None
        scored = self.scored
        ranked = scored.ranked
        stated = float(ranked.trials @ ranked.probability / ranked.trials.sum())
        what = (
            f"The outputs are too {'high' if self.calibration.intercept_only.intercept < 0 else 'low'}, at "
            f"{text.chance(stated)} on average where the observed share is "
            f"{text.chance(scored.prevalence or scored.rate)}, as happens with resampled rows, class weights "
            "or a new population."
        )
        remedy = f"{self._recalibrate('intercept')} on rows at the real base rate."
        return Finding("base_rate", (), what, remedy)

    def _calibration_slope(self) -> Finding:
        assert self.calibration is not None
        slope = self.calibration.with_slope.slope
        repair = self._recalibrate("slope")
        measured = ""
        if self.scored.is_held_out:
            measured = f" (calibration slope {text.number(slope, 2)}, where 1 is right)"
        if slope < 1:
            what = f"The outputs are too extreme, so high ones are too high and low ones too low{measured}."
            return Finding(
                "overfitting",
                (),
                what,
                f"{repair} on held-out rows, or fit with more shrinkage or more rows.",
            )
        model = self.scored.model
        is_stopped = model is not None and model.status == "stopped"
        advice = "let the descent run to the maximum" if is_stopped else "weaken any penalty"
        what = f"The outputs are too timid, so high ones are too low and low ones too high{measured}."
        return Finding("shrinkage", (), what, f"{repair} on held-out rows, or {advice}.")

    @property
    def _is_parallel_maximum(self) -> bool:
        """Whether only proportional odds can keep these outputs from the best fit of their own class."""
        fit = self.scored.own_fit
        return fit is not None and fit.likelihood.stack(1).is_parallel and has(fit, MAXIMUM)

    def _not_proportional(self) -> Finding:
        what = "The predictors act on this class otherwise than proportional odds allow."
        return Finding(
            "link", (), what, "Fit a multinomial model, which gives each class its own slopes.", code="apart"
        )

    def _gap(self) -> Finding:
        model = self.scored.model
        what = "The coefficients are further from the best fit of these rows than chance explains."
        if model is not None and model.penalty is not None:
            return Finding("shrinkage", (), what, "Weaken the penalty.", code="penalty")
        if model is not None and model.status == "stopped":
            return Finding("shrinkage", (), what, "Let the descent run to the maximum.", code="penalty")
        return Finding(
            "overfitting",
            (),
            what,
            "Fit all the rows, without resampling or class weights.",
            code="resampling",
        )


def too_few_events(scored: Scored, coefficients: int, size: float) -> Finding:
    noun = "rows" if scored.sample.is_fractional else "events"
    what = (
        f"There are too few {noun} for {text.counted(coefficients, 'coefficient')}, so chance alone makes "
        "the estimates too noisy."
    )
    is_plain = scored.model is not None and scored.model.penalty is None and has(scored.model, TESTS)
    remedy = "Use fewer terms, shrinkage or more rows." if is_plain else "Use fewer predictors or more rows."
    return Finding("overfitting", (), what, remedy, size=size, code="few_events")


def balanced(scored: Scored) -> Finding:
    if scored.is_held_out:
        declare = f"give the audit the real share of events ({option('prevalence')})"
    else:
        call = either(python="sampling=CaseControl(prevalence)", shell="--prevalence")
        declare = f"refit with the real share of events ({call})"
    return Finding(
        "base_rate",
        (),
        "The two classes are of equal size, as if the rows had been balanced. Outputs that fit such rows "
        "are wrong wherever events are rarer or commoner.",
        f"If they were, {declare}. If half is the real share, tell the audit so "
        f"({option('prevalence', 0.5)}).",
        code="balanced",
    )


def _for_separation(model: Model) -> str:
    allows = {name: value for note in model.findings for name, value in note.values.items()}
    remedies = {
        f"a refined model ({refine_call()})": has(model, ALL_ROWS, ONE_MEAN, NOT_POOLED),
        f"Firth's method ({option('method', 'firth')})": allows.get("allows_firth"),
        "a penalty": allows.get("allows_penalty"),
    }
    usable = " or ".join(remedy for remedy, runs in remedies.items() if runs)
    return f"Use {usable}, or merge the levels concerned." if usable else "Merge the levels concerned."


def certain(scored: Scored, rows: int, contradicted: int, terms: tuple[str, ...]) -> Finding:
    """For outputs of exactly 0 or 1 in so many ``rows``. ``terms`` are the predictors that separate them."""
    model = scored.model
    what = f"The output is exactly 0 or 1 in {text.counted(rows, 'row')}"
    code = "contradicted" if contradicted else "certain"
    if contradicted:
        what += f", and the opposite happened in {contradicted:,} of them."
    else:
        what += ", which claims more than any data can show."
    if terms:
        what += f" The cause is separation by {listing(terms)}."
    if model is not None and model.status == "separated":
        return Finding("separation", terms, what, _for_separation(model), code=code)
    if model is not None and has(model, ONE_MEAN) and not model.family.is_unbounded:
        remedy = f"The {model.family.link.name} link reaches the ends of the range. Use the logit link."
        return Finding("link", (), what, remedy)
    remedy = "Recalibrate the outputs, which keeps them off 0 and 1."
    return Finding("overfitting", (), what, remedy, code=code)
