"""Matched sets: their likelihood, what is not built for them, and the variables of the matching."""

import numpy as np

from glmstats.arrays import Indices
from glmstats.design.columns import Categories, Column
from glmstats.design.evaluation import Evaluator
from glmstats.engine.descent import GradientDescent
from glmstats.errors import InputError
from glmstats.families.registry import find_family
from glmstats.likelihoods.base import Likelihood
from glmstats.likelihoods.conditional import Conditional
from glmstats.models.plan import Plan
from glmstats.models.shrinking import refuse_shrunk_terms
from glmstats.rows.sample import Sample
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
