"""How to fit, apart from the rows and the terms: the options, checked against each other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from glmstats.design.matrix import Design
from glmstats.engine.descent import DESCENTS, GradientDescent
from glmstats.engine.penalties import Penalty
from glmstats.engine.solve import SOLVERS
from glmstats.errors import InputError, check_choice, check_positive, check_share
from glmstats.families.base import Family
from glmstats.families.discrete import NegativeBinomial
from glmstats.families.links import CLOGLOG, LOG
from glmstats.families.registry import allows_firth, find_family
from glmstats.models.covariance import COV_TYPES
from glmstats.models.sampling import Sampling

if TYPE_CHECKING:
    from glmstats.models.sample import Sample


class Tuning(Protocol):
    """Chose a fit's penalty, and can choose again on other rows."""

    def choose(self, sample: Sample, design: Design, plan: Plan, has_intercept: bool) -> Penalty: ...


@dataclass(frozen=True)
class Plan:
    family: Family
    method: str = "ml"
    cov_type: str = "nonrobust"
    solver: str | GradientDescent = "auto"
    estimates_theta: bool = False
    penalty: Penalty | None = None
    sampling: Sampling | None = None
    tuning: Tuning | None = None

    @classmethod
    def of(
        cls,
        by_row: Mapping[str, Any],
        *,
        family: str,
        link: str | None = None,
        power: float | None = None,
        theta: float | None = None,
        cov_type: str | None = None,
        method: str = "ml",
        alpha: float = 0.0,
        l1_ratio: float | None = None,
        solver: str | GradientDescent = "auto",
        sampling: Sampling | None = None,
    ) -> Plan:
        """From the options of ``glm``."""
        found = find_family(family, link, power, theta)
        check_choice("method", method, ("ml", "firth"))
        if not isinstance(solver, GradientDescent):
            check_choice("solver", solver, _SOLVER_NAMES)
            solver = DESCENTS.get(solver, solver)
        cov_type = checked_cov_type(cov_type, by_row)
        estimates_theta = isinstance(found, NegativeBinomial) and theta is None
        plan = cls(
            found,
            method,
            cov_type,
            solver,
            estimates_theta,
            checked_penalty(alpha, l1_ratio, cov_type),
            sampling,
        )
        plan._check(by_row.get("exposure") is not None)
        return plan

    def _check(self, has_exposure: bool) -> None:
        family = self.family
        if self.method == "firth" and not allows_firth(family):
            raise InputError(
                "Firth's method is for the binomial family with the logit, probit, cloglog or cauchit link, "
                f"and the poisson family with the log link, not {family.name} with {family.link.name}."
            )
        if has_exposure and family.link not in (LOG, CLOGLOG):
            raise InputError(
                f"An exposure multiplies a rate, so it needs the log or cloglog link, not "
                f"{family.link.name}. "
                "Use offset to add something else to the linear predictor."
            )
        if (self.method == "firth") + (self.penalty is not None) + isinstance(
            self.solver, GradientDescent
        ) > 1:
            raise InputError(
                "Firth's method, a penalty (alpha) and gradient descent each have a solver of their own, "
                "so they cannot be combined. Choose one."
            )
        if self.sampling is not None and not (isinstance(self.sampling, Sampling) and family.is_binomial):
            raise InputError(
                "sampling takes Undersample(), Oversample() or CaseControl(prevalence), and is for the "
                "binomial family."
            )


_SOLVER_NAMES = (*SOLVERS, *DESCENTS)


def checked_cov_type(cov_type: str | None, by_row: Mapping[str, Any]) -> str:
    has_groups = by_row.get("groups") is not None
    cov_type = cov_type or ("cluster" if has_groups else "nonrobust")
    cov_type = cov_type.upper() if str(cov_type).lower().startswith("hc") else cov_type
    check_choice("cov_type", cov_type, COV_TYPES)
    if has_groups != (cov_type == "cluster"):
        raise InputError("cov_type='cluster' and groups go together. Give both, or neither.")
    return cov_type


def checked_penalty(alpha: float | None, l1_ratio: float | None, cov_type: str) -> Penalty | None:
    if l1_ratio is not None:
        check_share("l1_ratio", l1_ratio, closed=True)
    if alpha is None or (isinstance(alpha, int | float) and alpha == 0):
        return None
    check_positive("alpha", alpha)
    if cov_type.startswith("HC"):
        raise InputError(
            "A penalised fit has no standard errors, robust or not. Leave out cov_type or alpha."
        )
    return Penalty(float(alpha), 1.0 if l1_ratio is None else float(l1_ratio))
