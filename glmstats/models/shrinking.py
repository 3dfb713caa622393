"""Chooses the likelihood for a formula that has shrunk terms, and refuses what is not built for them."""

from glmstats.design.formula import Formula, is_shrunk, term_label
from glmstats.design.shrunk_terms import grouping_term
from glmstats.engine.descent import GradientDescent
from glmstats.errors import InputError
from glmstats.likelihoods.additive import Additive, SmoothingPenalties
from glmstats.likelihoods.base import Likelihood
from glmstats.likelihoods.glm import Glm
from glmstats.likelihoods.mixed import Mixed
from glmstats.models.plan import Plan
from glmstats.rows.terms import Terms
from glmstats.spelling import option


def _first_shrunk(terms: Formula | Terms) -> str | None:
    fixed = terms.terms if isinstance(terms, Formula) else terms.structure.terms
    if terms.groupings:
        return grouping_term(terms.groupings[0])
    return next(map(term_label, filter(is_shrunk, fixed)), None)


def refuse_shrunk_terms(terms: Formula | Terms, where: str, remedy: str = "") -> None:
    if (label := _first_shrunk(terms)) is not None:
        remedy = remedy or f"Use ns(x, 4) for a curve, and {option('groups')} for rows in groups."
        raise InputError(
            f"Smooths and random intercepts, such as {label}, are not built for {where}. {remedy}"
        )


def with_shrunk_terms(likelihood: Likelihood, terms: Terms, plan: Plan) -> Likelihood:
    """The likelihood as it stands if it suits the terms already, and otherwise the one that does."""
    penalties = likelihood.penalties if isinstance(likelihood, Additive) else None
    if penalties is not None and penalties.structure is terms.structure:
        return likelihood
    if penalties is None and _first_shrunk(terms) is None:
        return likelihood
    if not isinstance(likelihood, Glm):
        refuse_shrunk_terms(terms, "models of many classes")
        return likelihood
    if _first_shrunk(terms) is None:
        return Glm(likelihood.family, likelihood.estimates_theta)
    return shrunk_likelihood(likelihood, terms, plan, SmoothingPenalties.as_written(terms.structure))


def shrunk_likelihood(
    glm: Glm, terms: Terms, plan: Plan, penalties: SmoothingPenalties, *, is_refined: bool = False
) -> Additive:
    solver = plan.solver
    if solver.penalty is not None:
        refuse_shrunk_terms(terms, "a lasso or ridge beside them", f"Leave out {option('alpha')}.")
    if solver.method == "firth":
        refuse_shrunk_terms(terms, "Firth's method", f"Leave out {option('method')}.")
    if isinstance(solver.algorithm, GradientDescent):
        refuse_shrunk_terms(terms, "gradient descent", f"Leave out {option('solver')}.")
    if not terms.groupings:
        return Additive(glm.family, glm.estimates_theta, penalties=penalties, is_refined=is_refined)
    if not allows_groupings(plan):
        raise InputError(
            "Random intercepts are not built for robust errors, sampling weights or resampled rows. Leave "
            f"out {option('cov_type')}, {option('groups')} and {option('sampling')}, or take "
            f"{_first_shrunk(terms)} out of the formula."
        )
    factors = {
        term[0].bare
        for term in terms.structure.terms
        if len(term) == 1 and terms.structure.by_expression[term[0]].levels
    }
    if both := [grouping[0] for grouping in terms.groupings if len(grouping) == 1 and grouping[0] in factors]:
        raise InputError(
            f"{both[0]!r} is both a factor and a random intercept, which leaves it no variance. Keep one."
        )
    return Mixed(
        glm.family, glm.estimates_theta, penalties=penalties, is_refined=is_refined, groupings=terms.groupings
    )


def allows_groupings(plan: Plan) -> bool:
    return not plan.variance.is_robust and plan.sampling is None
