"""What a report is about, the results that its sections share, and what it can afford to compute."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from glmstats.auditing.audit import audit, audit_of
from glmstats.auditing.findings import DIAGNOSES
from glmstats.auditing.result import Audit
from glmstats.core.arguments import Labelled
from glmstats.core.notes import Severity
from glmstats.inference.crosscheck.agreement import CrossCheck
from glmstats.inference.crosscheck.crosscheck import crosscheck
from glmstats.inference.interpretation.effects import EffectPlan, effects
from glmstats.inference.interpretation.labels import Labels
from glmstats.inference.interpretation.settings import Units
from glmstats.inference.variables import Variables
from glmstats.models.capabilities import ALL_ROWS, BINOMIAL, ONE_MEAN, applies, as_fit, has
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit
from glmstats.models.imputation.pool import from_each
from glmstats.models.model import Model
from glmstats.models.rows.resampling import CaseControl
from glmstats.models.strongest_predictors import strongest_first
from glmstats.prediction.calibration import Calibration, calibration_of
from glmstats.prediction.glm_cv import CrossValidation
from glmstats.prediction.scored import Scored
from glmstats.prediction.scoring import HeldOutOptions, has_own_rows, of_model
from glmstats.reporting.sampling import on_sample

#: A part that needs a pass or a refit for each level, term or resample is left out when it would touch
#: more numbers than this, which takes a few seconds. The report then names the call that gives it.
_MOST_WORK = 2e9
#: A refit costs about this many passes over the rows.
_PASSES_IN_A_FIT = 12
#: One that meets separation or a boundary costs about this many plain ones.
_HARD_FIT_COST = 11
#: Finding the directions of separation costs about this much for each number in them.
_COST_OF_RAYS = 2e4


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A model, with the options of ``report``."""

    model: Model
    search: CrossValidation | None
    #: Held-out rows, if there are any.
    data: Labelled | None
    held_out: HeldOutOptions
    level: float
    interval: Literal["wald", "profile"]
    crude: bool
    per: Units
    at: Mapping[str, object] | None
    tolerance: float
    prevalence: float | None
    seed: int
    #: The exposure, in a report on one.
    focus: str | None
    labels: Labels

    def fit_for(self, analysis: Callable[..., Any]) -> Fit | None:
        """The model, if it is a fit that has all that the analysis needs."""
        return as_fit(self.model) if applies(analysis, self.model) else None

    @property
    def glm(self) -> Fit | None:
        """The model, if it is a generalized linear model with its rows."""
        return as_fit(self.model) if has(self.model, ONE_MEAN) else None

    @property
    def is_binomial(self) -> bool:
        return has(self.model, BINOMIAL)

    @property
    def needs_prevalence_correction(self) -> bool:
        """Whether the rows are declared to be sampled by outcome, which the fit does not allow for."""
        fit = self.glm
        if fit is None or self.prevalence is None or self.data is not None:
            return False
        return fit.declared_prevalence != self.prevalence

    @cached_property
    def for_risks(self) -> Fit | None:
        """The fit whose predictions hold in the population. None if there is no such fit."""
        fit = self.fit_for(effects)
        if fit is None or self.prevalence is None or not self.needs_prevalence_correction:
            return fit
        if not has(fit, ALL_ROWS):
            return None
        plan = replace(fit.plan, sampling=CaseControl(self.prevalence))
        return from_each(fit, lambda each: estimate(each.terms, each.sample, each.likelihood, plan))

    @cached_property
    def variables(self) -> Variables:
        assert self.for_risks is not None
        return Variables(self.for_risks)

    @property
    def for_effects(self) -> Fit | None:
        fit = self.for_risks or self.fit_for(effects)
        return None if fit is None else fit.unshrunk

    @property
    def notes(self) -> dict[str, Severity]:
        """The model's, and then those of a refined fit's effects."""
        fit = self.fit_for(effects)
        of_effects = () if fit is None else fit.unshrunk.findings
        return {str(note): note.severity for note in (*self.model.findings, *of_effects)}

    def plan(self, names: list[str]) -> EffectPlan:
        assert self.for_effects is not None
        if (key := frozenset(names)) not in self._plans:
            self._plans[key] = EffectPlan.of(self.for_effects, self.per, self.at, names, rounded_units=True)
        return self._plans[key]

    @cached_property
    def _plans(self) -> dict[frozenset[str], EffectPlan]:
        return {}

    @cached_property
    def strongest(self) -> list[str]:
        """The predictors, from the one that moves the model most."""
        assert self.for_effects is not None
        fit = self.for_effects
        own = self.own_audit or self.audit
        # A curve that the model misses counts too.
        if self.refuted and own is not None and own.answer.reference.is_refined_fit:
            fit = own.answer.reference.fit or fit
        names = self.for_effects.terms.structure.terms_by_variable
        return [name for name in dict.fromkeys([*strongest_first(fit, fit.sample), *names]) if name in names]

    @cached_property
    def refuted(self) -> dict[str, str]:
        """By predictor whose form an audit refutes, the cause."""
        audits = [each for each in (self.audit, self.own_audit) if each and each.diagnosis in DIAGNOSES[:2]]
        findings = [finding for each in audits for finding in each.findings if finding.refutes_form]
        return {name: finding.cause for finding in reversed(findings) for name in finding.terms}

    @cached_property
    def sampled(self) -> Fit | None:
        """A large fit on the report's one sample of its rows. Held-out rows are never sampled."""
        return None if self.glm is None else on_sample(self.glm, self.seed)

    @cached_property
    def evidence(self) -> Calibration | None:
        """The calibration that the audit's answer is about."""
        if self.external is None:
            return self.own_evidence
        return calibration_of(self.external, self.level, self.seed)

    @cached_property
    def own_evidence(self) -> Calibration | None:
        """The calibration in the rows fitted, or in the sample of them."""
        if (scored := self.apparent) is None:
            return None
        if self.sampled is not None:
            scored = of_model(self.sampled, None, scored.prevalence, {})
        return calibration_of(scored, self.level, self.seed)

    @cached_property
    def check(self) -> CrossCheck | None:
        fit = self.fit_for(crosscheck)
        return None if fit is None else crosscheck(fit)

    @cached_property
    def audit(self) -> Audit | None:
        """On the held-out rows if there are any, and else on the model's own."""
        if not applies(audit, self.model) or (self.data is None and not has_own_rows(self.model)):
            return None
        if self.is_binomial:
            return audit_of(self._judged, self.tolerance)
        return audit(self.model, self.data, tolerance=self.tolerance, **self.held_out)

    @cached_property
    def own_audit(self) -> Audit | None:
        """On the model's own rows, where ``audit`` is on held-out ones."""
        if self.audit is None or not self.audit.is_held_out or not has_own_rows(self.model):
            return None
        return audit(self.model, tolerance=self.tolerance)

    @cached_property
    def apparent(self) -> Scored | None:
        if not (has(self.model, ONE_MEAN) and has_own_rows(self.model)):
            return None
        return self._judged if self.data is None else of_model(self.model, None, None, {})

    @cached_property
    def external(self) -> Scored | None:
        if not has(self.model, ONE_MEAN) or self.data is None:
            return None
        return self._judged if self._judged.is_held_out or not has_own_rows(self.model) else None

    @cached_property
    def _judged(self) -> Scored:
        """The predictions that all sections share: for any ``data``, or else for the rows fitted."""
        return of_model(self.model, self.data, self.prevalence, self.held_out)


def affords(fit: Fit, refits: float) -> bool:
    """Whether so many refits take no more than a few seconds."""
    design = fit.sample.design
    width = len(fit.coefs.beta)
    predictors = max(width // max(design.width, 1), 1)
    work = _PASSES_IN_A_FIT * (design.size * (design.row_size + 10) * predictors**2 + width**3 / 500)
    if fit.status != "converged":
        work *= _HARD_FIT_COST
    if fit.coefs.non_estimable is not None:
        work += _COST_OF_RAYS * fit.coefs.non_estimable.rays.nnz
    return refits * work <= _MOST_WORK
