"""Which main effects aliasing leaves without an estimate."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from glmstats.core.arrays import Indices, Mask, SparseMatrix
from glmstats.design.formula.parsing import Term
from glmstats.engine.separation.estimability import products
from glmstats.models.coefficients import Coefficients
from glmstats.models.kinds.base import Likelihood
from glmstats.models.rows.terms import Terms


def places_of(chosen: Iterable[Term], terms: Terms, likelihood: Likelihood) -> Indices:
    structure = terms.structure
    return np.unique(likelihood.stack(len(structure.names)).places[:, structure.columns_of(chosen)])


def with_aliased_terms(coefs: Coefficients, terms: Terms, likelihood: Likelihood) -> Coefficients:
    """Mark the main effects that aliasing leaves no estimate of, whichever column it left out."""
    if len(coefs.aliased) == 0:
        return coefs
    structure = terms.structure
    stacked = likelihood.stack(len(structure.names)).places
    main_effects = {
        term: np.unique(stacked[:, columns]) for term, columns in structure.columns.items() if len(term) == 1
    }
    is_aliased = np.zeros(coefs.basis.width, dtype=bool)
    is_aliased[coefs.aliased] = True
    redundant = [term for term, places in main_effects.items() if is_aliased[places].all()]
    coefs = replace(coefs, redundant=places_of(redundant, terms, likelihood))
    assert coefs.for_effects.non_estimable is not None
    is_tied = np.zeros(coefs.basis.width, dtype=bool)
    is_tied[coefs.for_effects.non_estimable.null_space.tocoo().row] = True
    interacting = {factor for term in structure.terms if len(term) > 1 for factor in term}
    absorbed = [
        term
        for term, places in main_effects.items()
        if term not in redundant and term[0] not in interacting and is_tied[places].all()
        if len(places) <= len(coefs.aliased) and coefs.for_effects.testable(places).shape[0] == 0
    ]
    return replace(coefs, absorbed=places_of(absorbed, terms, likelihood))


def needs_redundant_effect(coefs: Coefficients, functions: SparseMatrix) -> Mask:
    """The functions that change a redundant column, but not the columns that determine it.

    A redundant term does not hold the others fixed. Yet its own coefficient is unknown, and not 0.
    """
    if coefs.non_estimable is None or len(coefs.redundant) == 0:
        return np.zeros(functions.shape[0], dtype=bool)
    chosen = np.flatnonzero(np.isin(coefs.aliased, coefs.redundant))
    breaks_alias = products(functions, coefs.non_estimable.null_space[:, chosen]) != 0
    changes_column = functions[:, coefs.aliased[chosen]] != 0
    return np.asarray(breaks_alias.multiply(changes_column).sum(axis=1) > 0)
