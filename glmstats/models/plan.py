"""How to fit, apart from the rows and the terms: the options, checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Protocol, TypedDict

from glmstats.core.arguments import ByRow, Level
from glmstats.core.errors import InputError, check_choice, check_positive, check_share
from glmstats.core.spelling import option
from glmstats.engine.descent import DESCENTS, GradientDescent
from glmstats.engine.families.discrete import NegativeBinomial
from glmstats.engine.families.links import CLOGLOG, LOG
from glmstats.engine.families.registry import allows_firth, find_family
from glmstats.engine.glm import SOLVERS
from glmstats.engine.penalised.elastic_net import Penalty
from glmstats.models.kinds.base import Likelihood, Solver
from glmstats.models.kinds.glm import Glm
from glmstats.models.rows.missing import Impute, Missing
from glmstats.models.rows.options import Clusters, FractionalRepeats, Survey, Weighting, by_role
from glmstats.models.rows.resampling import Sampling
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms
from glmstats.models.variance.base import ModelBased, Variance
from glmstats.models.variance.registry import find_variance
from glmstats.models.variance.survey import Linearised


class RowOptions(TypedDict, total=False):
    """The options that describe rows: those with a value for each, and the errors that they call for."""

    var_weights: ByRow | None
    freq_weights: ByRow | None
    offset: ByRow | None
    exposure: ByRow | None
    groups: Clusters | None
    cov_type: str | None
    survey: Survey | None
    subset: ByRow | None


class FamilyOptions(RowOptions, total=False):
    link: str | None
    power: float | None
    theta: float | None
    event: Level | None
    sampling: Sampling | None
    missing: Missing


class GlmOptions(FamilyOptions, total=False):
    """The options of ``glm``, beside its family."""

    method: str
    alpha: float
    l1_ratio: float | None
    solver: str | GradientDescent


class Tuning(Protocol):
    """Chose a fit's penalty or terms, and can choose again on other rows."""

    @property
    def is_constrained(self) -> bool:
        """Whether the coefficients are held to any constraint."""

    def refit(self, terms: Terms, sample: Sample, likelihood: Likelihood, plan: Plan) -> Any:
        """The fit that it chooses for these rows."""

    def unshrunk(self, fit: Any) -> Any:
        """The version of a fit that it chose from which effects are estimated."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    variance: Variance = field(default_factory=ModelBased)
    solver: Solver = field(default_factory=Solver)
    sampling: Sampling | None = None
    tuning: Tuning | None = None
    #: How the gaps were imputed, if that was done here and so can be done again.
    imputation: Impute | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Plan:
        """From the options of ``glm`` by name."""
        by_row = by_role(options)
        method = options.get("method", "ml")
        solver = options.get("solver", "auto")
        survey = options.get("survey")
        sampling = options.get("sampling")
        check_choice("method", method, ("ml", "firth"))
        if not isinstance(solver, GradientDescent):
            check_choice("solver", solver, _SOLVER_NAMES)
            solver = DESCENTS.get(solver, solver)
        has_groups = by_row.get("groups") is not None
        is_two_way = by_row.get("second_groups") is not None
        variance = find_variance(
            options.get("cov_type"), has_groups, is_two_way=is_two_way, is_survey=survey is not None
        )
        if survey is not None and sampling is not None:
            raise InputError(f"A survey's weights already undo its sampling. Leave out {option('sampling')}.")
        penalty = _penalty(options.get("alpha"), options.get("l1_ratio"))
        if (
            penalty is not None
            and variance.is_robust
            and not has_groups
            and by_row.get("var_weights") is None
        ):
            raise InputError(
                f"A penalised fit has no standard errors, robust or not. Leave out {option('cov_type')} or "
                f"{option('alpha')}."
            )
        return cls(
            variance=variance,
            solver=Solver(method=method, algorithm=solver, penalty=penalty),
            sampling=sampling,
        )

    def weighting(self, by_row: Mapping[str, Any], *, is_quasi: bool = False) -> Weighting:
        """What the options declare about weights. Trials must be whole where errors count them."""
        return Weighting(
            is_robust=self.variance.is_robust,
            is_survey=isinstance(self.variance, Linearised),
            needs_whole_trials=self.solver.penalty is None and not is_quasi,
            allows_fractional_repeats=isinstance(by_row.get("freq_weights"), FractionalRepeats),
        )


_SOLVER_NAMES = (*SOLVERS, *DESCENTS)


def _penalty(alpha: float | None, l1_ratio: float | None) -> Penalty | None:
    if l1_ratio is not None:
        check_share("l1_ratio", l1_ratio, closed=True)
    if alpha is None or (isinstance(alpha, Real) and alpha == 0):
        return None
    check_positive("alpha", alpha)
    return Penalty(float(alpha), 1.0 if l1_ratio is None else float(l1_ratio))


def checked_glm(plan: Plan, options: Mapping[str, Any]) -> Glm:
    """The likelihood that the options of ``glm`` name, if the rest of the plan goes with it."""
    theta = options.get("theta")
    chosen = find_family(options["family"], options.get("link"), options.get("power"), theta)
    if plan.solver.method == "firth" and not allows_firth(chosen):
        raise InputError(
            "Firth's method is for the binomial family with the logit, probit, cloglog or cauchit link, "
            f"and the poisson family with the log link, not {chosen.name} with {chosen.link.name}."
        )
    if options.get("exposure") is not None and chosen.link not in (LOG, CLOGLOG):
        raise InputError(
            f"An exposure multiplies a rate, so it needs the log or cloglog link, not {chosen.link.name}. "
            f"Use {option('offset')} to add something else to the linear predictor."
        )
    if plan.sampling is not None and not (isinstance(plan.sampling, Sampling) and chosen.is_binomial):
        raise InputError(
            "sampling takes Undersample(), Oversample() or CaseControl(prevalence), and is for the binomial "
            "family."
        )
    return Glm(chosen, estimates_theta=isinstance(chosen, NegativeBinomial) and theta is None)
