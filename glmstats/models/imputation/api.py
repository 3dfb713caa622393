"""The call that pools imputations made elsewhere."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from glmstats import notes
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError
from glmstats.models.capabilities import ALL_ROWS, MAXIMUM, NOT_POOLED, checked, require_fit
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit
from glmstats.models.pooling import combined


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
    return combined([_on_terms_of(first, fit) for fit in each], (notes.pooled(imputations=len(each)),))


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
        "levels": [(factor.levels, factor.reference) for factor in fit.terms.structure.factors],
    }


def _on_terms_of(first: Fit, fit: Fit) -> Fit:
    if fit.terms.encoder.state == first.terms.encoder.state:
        return fit
    sample = fit.sample.on(first.terms.encoder.encode(fit.sample.columns))
    return estimate(replace(fit.terms, encoder=first.terms.encoder), sample, fit.likelihood, fit.plan)
