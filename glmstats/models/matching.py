"""Chooses the likelihood for a formula with matched sets, and refuses what is not built for them."""

from __future__ import annotations

from glmstats.engine.descent import GradientDescent
from glmstats.errors import InputError
from glmstats.families.registry import find_family
from glmstats.likelihoods.base import Likelihood
from glmstats.likelihoods.conditional import Conditional
from glmstats.models.plan import Plan
from glmstats.models.shrinking import refuse_shrunk_terms
from glmstats.rows.terms import Terms
from glmstats.spelling import either, option


def within_sets(likelihood: Likelihood, terms: Terms, plan: Plan) -> Conditional:
    logistic = find_family("binomial")
    if likelihood.glm_family != logistic:
        survey = either(python="survey=gs.Survey(weights, strata=...)", shell="--strata")
        raise InputError(
            "strata() marks matched sets, and is for the binomial family with the logit link. For other "
            f"families write C({terms.sets[0]}), and for a survey's strata use {survey}."
        )
    refuse_shrunk_terms(terms, "matched sets", "Use ns(x, 4) for a curve.")
    solver = plan.solver
    unbuilt = {
        "robust errors, clusters or surveys": plan.variance.is_robust,
        f"a penalty ({option('alpha')})": solver.penalty is not None,
        "Firth's method": solver.method == "firth",
        "gradient descent": isinstance(solver.algorithm, GradientDescent),
        option("sampling"): plan.sampling is not None,
    }
    if asked := [name for name, is_asked in unbuilt.items() if is_asked]:
        raise InputError(
            f"Matched sets, as in strata({terms.sets[0]}), are not built for {asked[0]}. Leave it out."
        )
    return Conditional(logistic)
