"""Checks that the parts of a model read from a file belong together.

Damage must fail while the file is read, with its name, and not in the middle of scoring. Each check raises
``ValueError``, or whatever a value of the wrong type does.
"""

import json
from collections.abc import Collection
from typing import Any

import numpy as np

from glmstats.core.arrays import floats
from glmstats.design.formula.expressions import Call, Expression, walk
from glmstats.design.formula.functions import SUMMARIES
from glmstats.design.formula.transforms import BANDING, TRANSFORMS
from glmstats.design.splines.basis import State
from glmstats.models.drift_baseline import PREDICTION
from glmstats.models.kinds.additive import Additive
from glmstats.models.kinds.mixed import Mixed
from glmstats.models.kinds.random_intercepts import RandomIntercept
from glmstats.models.parts import Parts
from glmstats.models.rows.terms import Terms
from glmstats.models.saving.likelihoods import likelihood_entry

#: Transforms are tried on these values.
_TRIAL = np.array([1.0, 2.0])


def check_consistent(model: Parts) -> None:
    _check_terms(model.terms)
    _check_distributions(model)
    likelihood = model.likelihood
    json.dumps(likelihood_entry(likelihood), allow_nan=False)  # what was read must be fit to save again
    if not model.inflation > 0:
        raise ValueError("its inflation is not positive")
    if isinstance(likelihood, Additive):
        _check_level_variances(likelihood, model.terms)
    if isinstance(likelihood, Mixed):
        if likelihood.groupings != model.terms.groupings or len(likelihood.centre) != len(model.coefs.beta):
            raise ValueError("its random intercepts and its terms do not agree")
        for intercept in likelihood.intercepts:
            _check_intercept(intercept)


def _check_values(values: Collection[Any]) -> None:
    if not all(isinstance(value, str | int | float) for value in values):
        raise ValueError("a level or a value is neither text nor a number")


def _check_levels(levels: Collection[Any]) -> None:
    _check_values(levels)
    if len(set(levels)) < len(levels):
        raise ValueError("a level is repeated")


def _check_terms(terms: Terms) -> None:
    state = terms.encoder.state
    _check_levels(terms.outcome.classes)
    _check_values([] if terms.outcome.event is None else [terms.outcome.event])
    _check_values([] if terms.filling is None else terms.filling.values.values())
    if terms.stated not in (None, *terms.inputs):
        raise ValueError("it does not read the outputs that it repairs")
    for offset in terms.offsets:
        _check_expression(offset, state, fields=0)
    for factor in terms.structure.factors:
        _check_levels(factor.levels or ())
        if factor.spans and not factor.fields:
            raise ValueError(f"{factor.name} is one number, which cannot span the constant")
        _check_expression(factor.expression, state, fields=len(factor.fields) if factor.levels is None else 0)


def _check_expression(expression: Expression, state: dict[str, State], *, fields: int) -> None:
    """Each call must have what it learned. Only a basis has ``fields``: one for each of its columns."""
    columns = 0
    for node in walk(expression.node):
        if isinstance(node, Call) and node.function in SUMMARIES:
            float(state[node.text]["value"])
        elif isinstance(node, Call) and node.function in TRANSFORMS:
            columns += _basis_width(node, state[node.text])
    if columns != fields:
        raise ValueError(f"{expression.label} does not have the columns that it should")


def _basis_width(node: Call, state: State) -> int:
    """Try a transform, and count its columns. One that is no basis counts 0."""
    transform = TRANSFORMS[node.function]
    with np.errstate(all="ignore"):
        values = transform.apply(_TRIAL, state)
    width = len(values) if transform.is_basis else 0
    if values.shape != ((width, len(_TRIAL)) if transform.is_basis else _TRIAL.shape):
        raise ValueError(f"{node.text} does not give a value for each row")
    if node.function in BANDING:
        _check_levels(state["bands"])
        if len(state["bands"]) != len(state["breaks"]) - 1:
            raise ValueError(f"{node.text} does not have a name for each band")
    return width


def _check_distributions(model: Parts) -> None:
    for distribution in model.distributions.values():
        _check_levels(distribution.levels or ())
    has_classes = model.likelihood.glm_family is None
    if model.distributions and has_classes != (model.distributions[PREDICTION].levels is not None):
        raise ValueError("the shares of its predictions are of another kind of model")


def _check_level_variances(likelihood: Additive, terms: Terms) -> None:
    shrunk_factors = {
        factor.expression.term for factor in terms.structure.factors if factor.admits_new_levels
    }
    for term in likelihood.shrunk_terms:
        if term.level_variance < 0 or (term.level_variance > 0 and term.label not in shrunk_factors):
            raise ValueError(f"{term.label} cannot have that variance between levels")


def _check_intercept(intercept: RandomIntercept) -> None:
    groups = intercept.groups
    for levels in groups.levels:
        _check_levels(levels)
    if len(np.unique(groups.cells, axis=0)) < len(groups):
        raise ValueError(f"a group of {groups.label} is repeated")
    means, variances, atoms = intercept.posterior
    numbers = [floats(intercept.sd**2), intercept.sizes, means, variances, *(atoms or ())]
    if intercept.sd < 0 or (variances < 0).any() or not all(np.isfinite(each).all() for each in numbers):
        raise ValueError(f"the effects of {groups.label} are not finite, or have a negative spread")
