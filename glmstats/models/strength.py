"""Which predictors move a model most, for when only some can be shown or examined."""

from __future__ import annotations

import numpy as np

from glmstats.design.formula import term_variables
from glmstats.design.matrix import Design
from glmstats.engine.standardised import Scaling
from glmstats.models.classes.model import ClassModel
from glmstats.models.estimates import Estimates

_ROWS = 20_000


def strongest_first(model: Estimates, design: Design) -> list[str]:
    """The predictors, by the squares of their standardised coefficients."""
    structure, some = model.encoder.structure, design.rows(slice(None, None, design.size // _ROWS + 1))
    beta = (
        model.stack.coefficients(model.finite_params)
        if isinstance(model, ClassModel)
        else model.finite_params
    )
    with np.errstate(all="ignore"):
        sizes = np.abs(beta.reshape(-1, some.width)).max(axis=0) * Scaling.of_rows(some, None, False).spread
    strength = dict.fromkeys(structure.holding, 0.0)
    for term, own in structure.columns.items():
        for name in term_variables(term):
            strength[name] += float(sizes[own] @ sizes[own])
    return sorted(strength, key=lambda name: -strength[name])
