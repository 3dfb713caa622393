"""Chooses the likelihood for a formula with shrunk terms or matched sets."""

import numpy as np

from glmstats.core.arrays import Indices
from glmstats.core.errors import InputError
from glmstats.core.spelling import either, option
from glmstats.design.columns import Categories, Column
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.parsing import Formula, is_shrunk, term_label
from glmstats.design.formula.shrunk_terms import grouping_term
from glmstats.engine.descent import GradientDescent
from glmstats.engine.families.registry import find_family
from glmstats.models.kinds.additive import Additive, SmoothingPenalties
from glmstats.models.kinds.base import Likelihood
from glmstats.models.kinds.conditional import Conditional
from glmstats.models.kinds.glm import Glm
from glmstats.models.kinds.mixed import Mixed
from glmstats.models.plan import Plan
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms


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


def is_constant_within(groups: Indices, column: Column) -> bool:
    """Whether the rows of each group share one value. A basis has the rows along its last axis."""
    values = column.codes if isinstance(column, Categories) else column
    example = np.empty(groups.max() + 1, dtype=np.intp)
    example[groups] = np.arange(len(groups))
    return bool((values == values[..., example[groups]]).all())


def matching_variables(terms: Terms, sample: Sample) -> set[str]:
    """The predictors whose main effect the sets have taken away, whether or not the formula has it.

    Such a predictor is constant within each set that has a case and a control. Or else it makes a factor
    that is, such as its bands, and the formula has no main effect of that factor to show as aliased.
    """
    if sample.sets is None:
        return set()
    is_informative = (np.bincount(sample.sets, sample.y) > 0) & (np.bincount(sample.sets, 1 - sample.y) > 0)
    rows = np.flatnonzero(is_informative[sample.sets])
    sets = sample.sets[rows]
    columns = sample.columns.rows(rows)
    structure = terms.structure
    names = {name for name in structure.terms_by_variable if is_constant_within(sets, columns[name])}
    evaluator = Evaluator(columns, terms.encoder.state, is_partial=True)
    for expression in structure.by_expression:
        if (expression,) not in structure.terms:
            values = evaluator.values(expression.node, expression.label)
            if is_constant_within(sets, values):
                names.update(expression.variables)
    return names
