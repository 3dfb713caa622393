"""Generalised variance inflation factors."""

import numpy as np
import pandas as pd

from glmstats.core.errors import InputError
from glmstats.core.tables import Table
from glmstats.design.formula.parsing import term_label
from glmstats.models.capabilities import MAXIMUM, ONE_MEAN, ROWS, needs
from glmstats.models.fit import Fit


@needs(ROWS, ONE_MEAN, MAXIMUM)
def vif(fit: Fit) -> Table:
    """How much each term's uncertainty is inflated by its overlap with the others (Fox and Monette 1992).

    ``gvif`` is the usual factor for a term with one coefficient. ``adjusted`` is its 2 df-th root, the
    factor on a standard error, which compares across terms. It uses the model-based covariance, and
    only the coefficients that are finite.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.ols("y ~ a + b", {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [1, 2, 4, 8]})
    >>> gs.vif(fit)["gvif"].round(6).tolist()
    [1.0, 1.0]
    """
    structure = fit.terms.structure
    if not structure.has_intercept:
        raise InputError(
            "Variance inflation compares with uncorrelated columns, so it needs an intercept. Add one."
        )
    inverse = fit.coefs.basis.expand_covariance(fit.optimum.inverse)
    usable = np.isfinite(fit.params.to_numpy()) & (inverse.diagonal() > 0)
    usable[structure.columns[()]] = False
    sizes = np.sqrt(inverse.diagonal()[usable])
    correlation = inverse[np.ix_(usable, usable)] / np.outer(sizes, sizes)
    position = np.cumsum(usable) - 1
    precision = (
        np.linalg.pinv(correlation, 0, True) if fit.status == "boundary" else np.linalg.inv(correlation)
    )
    rows = {}
    for term in filter(None, structure.terms):
        of_term = position[structure.columns[term][usable[structure.columns[term]]]]
        # det(own) det(rest) / det(all), where the last two together are a block of the inverse.
        size = sum(
            np.linalg.slogdet(matrix[np.ix_(of_term, of_term)])[1] for matrix in (correlation, precision)
        )
        with np.errstate(over="ignore"):
            rows[term_label(term)] = (
                (np.exp(size), len(of_term), np.exp(size / (2 * len(of_term))))
                if len(of_term)
                else (np.nan, 0, np.nan)
            )
    frame = pd.DataFrame(list(rows.values()), index=list(rows), columns=["gvif", "df", "adjusted"])
    return Table.of(frame, "Generalised variance inflation", model_notes=fit.notes)
