"""What only some kinds of model can find in their estimates, such as separation."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from glmstats.core import notes
from glmstats.core.arrays import floats, mean
from glmstats.core.notes import Note
from glmstats.design.formula.levels import categories_of
from glmstats.design.formula.parsing import is_shrunk, term_label, term_variables
from glmstats.engine.families.registry import allows_firth
from glmstats.models.coefficients import Coefficients
from glmstats.models.kinds.additive import Additive
from glmstats.models.kinds.base import Optimum
from glmstats.models.kinds.classes import ClassLikelihood
from glmstats.models.kinds.conditional import Conditional, matched_rows
from glmstats.models.kinds.glm import Glm
from glmstats.models.kinds.mixed import Mixed
from glmstats.models.kinds.ordinal import ALL_TERMS, FAILS, not_proportional

#: A factor looks like matched sets if it has so many levels, of no more than so many observations on average.
_MANY_SETS = 10
_SMALL_SET = 10
#: A curve separates the outcome if more than this share of the rows are fitted to within this deviance.
_CERTAIN_SHARE = 0.02
_CERTAIN_DEVIANCE = 1e-8
#: With fewer groups than this their deviation is often too small, which t limits do not fully make up for.
_FEW_GROUPS = 15


def of_kind(optimum: Optimum, coefs: Coefficients) -> Iterator[Note]:
    match likelihood := optimum.likelihood:
        case Conditional():
            yield from _of_matched_sets(likelihood, optimum, coefs)
        case Glm():
            yield from _of_one_mean(likelihood, optimum, coefs)
        case ClassLikelihood():
            yield from _of_classes(likelihood, optimum, coefs)
    if isinstance(likelihood, Additive):
        yield from _of_curves(likelihood, optimum)
    if isinstance(likelihood, Mixed):
        yield from _of_intercepts(likelihood)


def _of_one_mean(glm: Glm, optimum: Optimum, coefs: Coefficients) -> Iterator[Note]:
    solution = optimum.solution
    if optimum.totals.separated_rows:
        yield _separation(glm, optimum, coefs)
    if solution.on_edge is not None:
        means = np.unique(optimum.sample.y[solution.on_edge]).tolist()
        yield notes.boundary(rows=int(solution.on_edge.sum()), means=means, link=glm.family.link.name)
    if glm.family.parameters.get("theta") == np.inf:
        yield notes.infinite_theta()
    if glm.family.is_binomial and solution.inverse is not None and not glm.shrinks:
        yield from _small_sets(optimum)


def _of_curves(additive: Additive, optimum: Optimum) -> Iterator[Note]:
    family = additive.family
    curves = list(map(term_label, filter(is_shrunk, optimum.terms.structure.terms)))
    if additive.is_refined or not curves or not (family.is_binomial or family.is_count):
        return
    y = optimum.sample.y
    eta = optimum.solution.eta
    with np.errstate(all="ignore"):
        is_certain = np.isfinite(eta) & (family.unit_deviance(y, eta) < _CERTAIN_DEVIANCE)
    is_certain &= (y == 0) | (family.is_binomial & (y == 1))
    if mean(floats(is_certain), optimum.sample.sizes) > _CERTAIN_SHARE:
        yield notes.separating_curve(terms=curves, rows=int(is_certain.sum()), used=len(y))


def _of_intercepts(mixed: Mixed) -> Iterator[Note]:
    for intercept in mixed.intercepts:
        if intercept.sd == 0:
            yield notes.no_group_variance(grouping=intercept.groups.label)
        elif len(intercept.groups) < _FEW_GROUPS and not mixed.family.is_least_squares:
            yield notes.few_groups(grouping=intercept.groups.label, groups=len(intercept.groups))


def _of_matched_sets(conditional: Conditional, optimum: Optimum, coefs: Coefficients) -> Iterator[Note]:
    is_informative = matched_rows(optimum.sample)[0].is_informative
    names = optimum.terms.structure.names
    yield notes.matched_sets(sets=len(is_informative), uninformative=int((~is_informative).sum()))
    if optimum.totals.separated_rows:
        yield notes.matched_separation(
            signs=_diverging_signs(coefs, names), has_others=bool(np.isfinite(coefs.values).any())
        )
    if len(constant := conditional.cancelled(coefs)):
        yield notes.constant_within_sets(columns=names[constant].tolist())


def _of_classes(likelihood: ClassLikelihood, optimum: Optimum, coefs: Coefficients) -> Iterator[Note]:
    if optimum.totals.separated_rows:
        yield notes.class_separation(
            rows=optimum.totals.separated_rows,
            used=optimum.sample.account.used,
            signs=_diverging_signs(coefs, likelihood.names(optimum.terms)),
            has_others=bool(np.isfinite(coefs.values).any()),
            allows_penalty=not likelihood.family.is_parallel,
        )
    if (tests := optimum.assumption_tests) is not None and tests[ALL_TERMS].p_value < FAILS:
        yield notes.odds_not_proportional(
            p_value=tests[ALL_TERMS].p_value, terms=list(not_proportional(optimum))
        )


def _separation(glm: Glm, optimum: Optimum, coefs: Coefficients) -> Note:
    structure = optimum.terms.structure
    signs = _diverging_signs(coefs, structure.names)
    diverges = structure.names.isin(signs)
    terms = [term for term, columns in structure.columns.items() if term and diverges[columns].any()]
    variables = {name for term in terms for name in term_variables(term)}
    return notes.separation(
        terms=list(map(term_label, terms)),
        levels=list(_separated_levels(optimum.pilot or optimum, variables)),
        rows=optimum.totals.separated_rows,
        used=len(optimum.sample.y) if optimum.pilot is None else optimum.sample.account.used,
        signs=signs,
        has_others=bool(np.isfinite(coefs.values).any()),
        allows_firth=allows_firth(glm.family) and not glm.shrinks and optimum.pilot is None,
    )


def _diverging_signs(coefs: Coefficients, names: pd.Index) -> dict[str, int]:
    """The sign of each coefficient that separation leaves infinite, or 0 if either would do."""
    places = np.setdiff1d(np.flatnonzero(~np.isfinite(coefs.values)), coefs.aliased)
    return {names[place]: int(np.sign(np.nan_to_num(coefs.values[place]))) for place in places}


def _separated_levels(optimum: Optimum, variables: set[str]) -> Iterator[str]:
    """The levels of these variables whose rows are all separated."""
    separated = optimum.solution.separated
    columns = optimum.sample.columns
    if separated is None or separated.all():
        return
    for factor in optimum.terms.structure.factors:
        name = factor.expression.bare
        if factor.levels is not None and name in variables:
            column = categories_of(columns, name)
            others = np.bincount(column.codes[~separated], minlength=len(column.levels))
            yield from (
                f"{name} = {column.levels[code]}"
                for code in np.unique(column.codes[separated])
                if not others[code]
            )


def _small_sets(optimum: Optimum) -> Iterator[Note]:
    """A dummy for each of many small groups biases the other odds ratios, by about one over their size."""
    structure = optimum.terms.structure
    for term in structure.terms:
        levels = len(structure.by_expression[term[0]].levels or ()) if len(term) == 1 else 0
        size = optimum.totals.size / max(levels, 1)
        if levels >= _MANY_SETS and size <= _SMALL_SET and len(structure.names) > levels:
            yield notes.small_sets(factor=structure.by_expression[term[0]].name, levels=levels, size=size)
