"""Chooses the likelihood for a formula with shrunk terms or matched sets."""

import numpy as np

from glmstats.core.arrays import Indices
from glmstats.core.errors import InputError
from glmstats.core.spelling import either
from glmstats.design.columns import Categories, Column
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import written
from glmstats.design.formula.parsing import is_shrunk, term_label
from glmstats.engine.families.registry import find_family
from glmstats.models.combinations import Feature, check_built
from glmstats.models.kinds.additive import Additive, SmoothingPenalties
from glmstats.models.kinds.base import Likelihood
from glmstats.models.kinds.conditional import Conditional
from glmstats.models.kinds.glm import Glm
from glmstats.models.kinds.mixed import Mixed
from glmstats.models.plan import Plan
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms

#: The most coefficients in all the curves of ``s(x, by=g)``. The time grows as their cube, to about a minute.
MOST_BY_LEVEL_COEFFICIENTS = 2000


def likelihood_for(likelihood: Likelihood, terms: Terms, plan: Plan) -> Likelihood:
    """The likelihood as it stands if it suits the terms already, and otherwise the one that does."""
    if not isinstance(likelihood, Glm):
        check_built(terms, plan, Feature.MANY_CLASSES)
        return likelihood
    check_built(terms, plan)
    if terms.sets:
        return _within_sets(likelihood, terms)
    penalties = likelihood.penalties if isinstance(likelihood, Additive) else None
    if penalties is not None and penalties.structure is terms.structure:
        return likelihood
    if terms.groupings or any(map(is_shrunk, terms.structure.terms)):
        _check_curves_by_level(terms)
        return shrunk_likelihood(likelihood, terms, SmoothingPenalties.as_written(terms.structure))
    return likelihood if penalties is None else Glm(likelihood.family, likelihood.estimates_theta)


def _check_curves_by_level(terms: Terms) -> None:
    structure = terms.structure
    by_level = [term for term in structure.terms if len(term) > 1 and is_shrunk(term) and term[0].calls("s")]
    coefficients = sum(len(structure.columns[term]) for term in by_level)
    if coefficients > MOST_BY_LEVEL_COEFFICIENTS:
        largest = max(by_level, key=lambda term: len(structure.columns[term]))
        curve, factor = largest[:2]
        levels = len(structure.columns[largest]) // len(structure.by_expression[curve].fields)
        number = written(curve.variables[0])
        group = written(factor.variables[0])
        raise InputError(
            f"{term_label(largest)} has a curve for each of {levels:,} levels of {factor.label!r}. The "
            f"curves by level have {coefficients:,} coefficients in all, but the limit is "
            f"{MOST_BY_LEVEL_COEFFICIENTS:,}. Write s({number}) + ti({number}, C({group})), which shrinks "
            "each level's curve towards a common one; or merge levels, or lower k."
        )


def shrunk_likelihood(
    glm: Glm, terms: Terms, penalties: SmoothingPenalties, *, is_refined: bool = False
) -> Additive:
    if not terms.groupings:
        return Additive(glm.family, glm.estimates_theta, penalties=penalties, is_refined=is_refined)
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


def _within_sets(likelihood: Glm, terms: Terms) -> Conditional:
    logistic = find_family("binomial")
    if likelihood.glm_family != logistic:
        survey = either(python="survey=gs.Survey(weights, strata=...)", shell="--strata")
        raise InputError(
            "strata() marks matched sets, and is for the binomial family with the logit link. For other "
            f"families write C({terms.sets[0]}), and for a survey's strata use {survey}."
        )
    return Conditional(logistic, set_columns=terms.sets)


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
