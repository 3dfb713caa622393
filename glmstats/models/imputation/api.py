"""The call that pools imputations made elsewhere."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from glmstats import notes
from glmstats.arrays import floats
from glmstats.design.columns import Column, Kind
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError
from glmstats.models.capabilities import ALL_ROWS, MAXIMUM, NOT_POOLED, checked, require_fit
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit
from glmstats.models.pooling import combined
from glmstats.rows.missing import differing_rows, imputed_mark
from glmstats.rows.sample import Sample

#: The columns of two imputed copies correlate by more than this on average. Those of other rows are near 0.
_LEAST_AGREEMENT = 0.5


@serial_blas()
def pool(fits: Iterable[Fit]) -> Fit:
    """Combine the fits of one model to several imputed tables, by Rubin's rules.

    Tests are on Barnard and Rubin's degrees of freedom, and joint tests are D1. Where the fits learned
    different knots or scales, each is refitted with those of the first, so that their coefficients mean the
    same.

    References
    ----------
    Rubin (1987), Multiple Imputation for Nonresponse in Surveys.

    Examples
    --------
    >>> import glmstats as gs
    >>> fits = [gs.ols("y ~ x", {"x": [0, 1, 2, guess], "y": [1, 3, 5, 7]}) for guess in (2, 3, 4)]
    >>> gs.pool(fits).params.round(2).tolist()
    [1.07, 2.01]
    """
    each = [require_fit(checked(fit, "pool", ALL_ROWS, MAXIMUM, NOT_POOLED), "pool") for fit in _listed(fits)]
    first = each[0]
    for number, fit in enumerate(each[1:], 2):
        if differing := [name for name, value in _outline(fit).items() if value != _outline(first)[name]]:
            raise InputError(
                f"Fits 1 and {number} differ in their {differing[0]}. Fit the same model, in the same way, "
                "to each imputed table."
            )
    each = _marked([_on_terms_of(first, _in_order_of(first, fit)) for fit in each])
    return combined(each, (notes.pooled(imputations=len(each)),))


def _listed(fits: Iterable[Fit]) -> list[Fit]:
    if not isinstance(fits, Iterable) or len(listed := list(fits)) < 2:
        raise InputError("pool needs a list of at least two fits, one for each imputed table.")
    return listed


def _outline(fit: Fit) -> dict[str, object]:
    return {
        "terms": (fit.terms.structure.terms, fit.terms.offsets, fit.terms.sets),
        "outcome or its event": fit.terms.outcome,
        "kind": (fit.description, fit.plan.sampling),
        "errors": fit.cov_type,
        "number of rows": (fit.nobs, len(fit.sample.y)),
        "levels": [(factor.levels, factor.reference) for factor in fit.terms.structure.factors],
    }


def _in_order_of(first: Fit, fit: Fit) -> Fit:
    """The fit with its rows in the first one's order, if its index gives them another."""
    ours, theirs = first.sample.index, fit.sample.index
    if ours.equals(theirs) or not (ours.is_unique and theirs.is_unique and ours.isin(theirs).all()):
        return fit
    sample = replace(fit.sample.rows(theirs.get_indexer(ours)), account=fit.sample.account)
    return estimate(fit.terms, sample, fit.likelihood, fit.plan)


def _marked(fits: list[Fit]) -> list[Fit]:
    """The fits, with the values in which their tables differ marked as imputed."""
    first = fits[0].sample
    gaps = {
        name: np.any([differing_rows(first.columns[name], fit.sample.columns[name]) for fit in fits], axis=0)
        for name in fits[0].terms.predictors
    }
    for number, fit in enumerate(fits[1:], 2):
        if not _are_same_rows(first, fit.sample):
            raise InputError(
                f"Fits 1 and {number} are not of the same rows, in the same order. pool is for imputed "
                "copies of one table. To combine separate samples, put them in one table and fit that."
            )
    marks: dict[str, tuple[Column, Kind]] = {
        imputed_mark(name): (floats(rows), "int") for name, rows in gaps.items() if not rows.all()
    }
    return [
        replace(fit, sample=replace(fit.sample, columns=fit.sample.columns.adding(marks))) for fit in fits
    ]


def _are_same_rows(first: Sample, second: Sample) -> bool:
    """Whether the outcome and the columns agree as imputed copies do, which is far more than by chance."""
    columns = [(first.design.column(at), second.design.column(at)) for at in range(first.design.width)]
    pairs = [pair for pair in [(first.y, second.y), *columns] if np.ptp(pair[0]) and np.ptp(pair[1])]
    if 0 < first.index.isin(second.index).sum() < len(first.y):
        return False
    if np.array_equal(first.y, second.y) and len(np.unique(first.y)) > len(first.y) / 2:
        return True
    return not pairs or bool(np.mean([np.corrcoef(*pair)[0, 1] for pair in pairs]) > _LEAST_AGREEMENT)


def _on_terms_of(first: Fit, fit: Fit) -> Fit:
    if fit.terms.encoder.state == first.terms.encoder.state:
        return fit
    sample = fit.sample.on(first.terms.encoder.encode(fit.sample.columns))
    return estimate(replace(fit.terms, encoder=first.terms.encoder), sample, fit.likelihood, fit.plan)
