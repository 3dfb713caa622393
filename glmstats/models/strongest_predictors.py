"""Which predictors move a model most, for when only some can be shown or examined."""

import numpy as np

from glmstats.core.arrays import deviation, evenly_spaced
from glmstats.engine.penalised.losses import Scaling
from glmstats.models.parts import Parts
from glmstats.models.rows.sample import Sample

#: The columns' spreads are taken from about this many rows.
_ROWS = 20_000
#: An infinite coefficient counts as this.
_SEPARATED = 5


def strongest_first(model: Parts, sample: Sample) -> list[str]:
    """The predictors, by the variance of what their terms add to the linear predictor."""
    structure = model.terms.structure
    rows = evenly_spaced(sample.design.size, _ROWS)
    design = sample.design.rows(rows)
    weights = None if sample.population_weights is None else sample.population_weights[rows]
    values = model.coefs.values
    finite = np.where(np.isinf(values), np.sign(values) * _SEPARATED, model.coefs.finite)
    coefficients = model.likelihood.stack(design.width).coefficients(finite)
    strength: dict[str, float] = {}
    with np.errstate(all="ignore"):
        of_columns = np.abs(coefficients).max(axis=0) * Scaling.of_rows(design, weights, False).spread
        for name, terms in structure.terms_by_variable.items():
            columns = np.concatenate([structure.columns[term] for term in terms])
            strength[name] = of_columns[columns].sum()
            if len(columns) > 1:
                parts = design.select(columns).times_each(coefficients[:, columns])
                strength[name] = max(deviation(part, weights, ddof=0) for part in parts)
    return sorted(strength, key=lambda name: -strength[name])
