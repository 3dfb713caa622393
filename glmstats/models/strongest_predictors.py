"""Which predictors move a model most, for when only some can be shown or examined."""

import numpy as np

from glmstats.core.arrays import evenly_spaced
from glmstats.design.formula.parsing import term_variables
from glmstats.engine.penalised.losses import Scaling
from glmstats.models.parts import Parts
from glmstats.models.rows.sample import Sample

#: The columns' spreads are taken from about this many rows.
_ROWS = 20_000


def strongest_first(model: Parts, sample: Sample) -> list[str]:
    """The predictors, by the squares of their standardised coefficients."""
    structure = model.terms.structure
    design = sample.design
    rows = evenly_spaced(design.size, _ROWS)
    weights = None if sample.population_weights is None else sample.population_weights[rows]
    coefficients = model.likelihood.stack(design.width).coefficients(model.coefs.finite)
    with np.errstate(all="ignore"):
        sizes = np.abs(coefficients).max(axis=0) * Scaling.of_rows(design.rows(rows), weights, False).spread
    strength = dict.fromkeys(structure.terms_by_variable, 0.0)
    for term, columns in structure.columns.items():
        for name in term_variables(term):
            strength[name] += float(sizes[columns] @ sizes[columns])
    return sorted(strength, key=lambda name: -strength[name])
