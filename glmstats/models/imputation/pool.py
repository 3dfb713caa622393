"""Combines the fits of several imputations into one, by Rubin's rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
lazy from scipy import sparse

from glmstats.core import notes
from glmstats.core.arrays import Matrix, Vector, floats, read_only
from glmstats.core.errors import InputError
from glmstats.core.notes import Note
from glmstats.design.columns import Column, Kind
from glmstats.engine.basis import Basis
from glmstats.engine.separation.estimability import NonEstimable
from glmstats.engine.threads import serial_blas
from glmstats.models.aliasing import with_aliased_terms
from glmstats.models.capabilities import ALL_ROWS, MAXIMUM, NOT_POOLED, checked, require_fit
from glmstats.models.coefficients import Coefficients, Estimates
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit
from glmstats.models.rows.missing import differing_rows, imputed_mark
from glmstats.models.rows.sample import Sample
from glmstats.models.variance.base import Covariance
from glmstats.models.variance.degrees_of_freedom import CompleteDf, Rubin, barnard_rubin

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
        if not _look_like_copies(first, fit.sample):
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


def _look_like_copies(first: Sample, second: Sample) -> bool:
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


def _complete_df(df: float | Vector, fit: Fit) -> Vector:
    """Where a fit has z tests, its individuals less its coefficients stand in."""
    return np.where(np.isinf(df), fit.optimum.totals.size - fit.rank, df)


def _between(values: Matrix) -> Matrix:
    """The covariance of the rows, times 1 + 1 / m."""
    centred = values - values.mean(axis=0)
    return floats(centred.T @ centred / (len(values) - 1) * (1 + 1 / len(values)))


def pooled_estimates(fit: Fit, each: Sequence[Estimates]) -> Estimates:
    """The same functions from each of ``fit.completions``, as one estimate."""
    if len(each) == 1:
        return each[0]
    values = floats([one.value for one in each])
    with np.errstate(all="ignore"):
        between = values.var(axis=0, ddof=1) * (1 + 1 / len(each))
        variance = np.mean([one.std_error**2 for one in each], axis=0) + between
        lost = between / variance
    complete = np.mean([_complete_df(one.df, fit) for one in each], axis=0)
    return Estimates(
        value=values.mean(axis=0),
        std_error=np.sqrt(variance),
        df=barnard_rubin(lost, len(each), complete),
        covariance=lambda: np.mean([one.covariance() for one in each], axis=0) + _between(values),
        information_lost=lost,
    )


def _common_basis(bases: Sequence[Basis]) -> Basis:
    """Every column that any fit estimates, conditioned as in the first."""
    return Basis(bases[0].width, np.unique(np.concatenate([each.kept for each in bases])), bases[0].replaced)


def _all_non_estimable(parts: Sequence[NonEstimable]) -> NonEstimable | None:
    """What any imputation leaves open has no pooled estimate."""
    if not parts:
        return None
    aliased, firsts = np.unique(np.concatenate([each.aliased for each in parts]), return_index=True)
    return NonEstimable(
        aliased=aliased,
        null_space=sparse.hstack([each.null_space for each in parts], format="csc")[:, firsts],
        separating_directions=sparse.hstack([each.separating_directions for each in parts], format="csc"),
        rays=sparse.csc_array(sparse.block_diag([each.rays for each in parts])),
    )


def _pooled_coefficients(fits: Sequence[Fit]) -> Coefficients:
    basis = _common_basis([fit.coefs.basis for fit in fits])
    maps = [basis.reduce(fit.coefs.basis.expand(np.eye(len(fit.coefs.beta)))) for fit in fits]
    covariances = [fit.coefs.covariance for fit in fits if fit.coefs.covariance is not None]
    first = covariances[0]
    betas = floats([to_common @ fit.coefs.beta for to_common, fit in zip(maps, fits, strict=True)])

    def averaged(part: Callable[[Covariance], Matrix | None]) -> Matrix | None:
        pairs = zip(maps, map(part, covariances), strict=True)
        known = [to_common @ matrix @ to_common.T for to_common, matrix in pairs if matrix is not None]
        return floats(sum(known) / len(known)) if known else None

    within = averaged(lambda each: each.matrix)
    assert within is not None
    rubin = Rubin(
        within=within,
        between=_between(betas),
        imputations=len(fits),
        complete_df=CompleteDf(_complete_df(first.df, fits[0]), first.small_sample, maps[0]),
    )
    covariance = replace(
        first,
        matrix=within + rubin.between,
        within=within,
        small_sample=rubin,
        on_one_cluster=averaged(lambda each: each.on_one_cluster),
        method=f"{first.method}, pooled over {len(fits):,} imputations",
    )
    return Coefficients(
        basis=basis,
        beta=read_only(betas.mean(axis=0)),
        non_estimable=_all_non_estimable([each for fit in fits if (each := fit.coefs.non_estimable)]),
        covariance=covariance,
        is_on_edge=any(fit.coefs.is_on_edge for fit in fits),
    )


def combined(fits: Sequence[Fit], findings: tuple[Note, ...]) -> Fit:
    """Fits with the same columns, as one. Its rows are those of the first that has the worst status."""
    if any(not fit.terms.structure.names.equals(fits[0].terms.structure.names) for fit in fits):
        raise InputError(
            "These fits do not have the same coefficients. Give each the same formula and levels."
        )
    fits = sorted(fits, key=lambda fit: fit.status == "converged")
    first = fits[0]
    return replace(
        first,
        coefs=with_aliased_terms(_pooled_coefficients(fits), first.terms, first.likelihood),
        likelihood=first.likelihood.averaged([fit.likelihood for fit in fits]),
        scale=float(np.mean([fit.scale for fit in fits])),
        kept_findings=findings,
        imputations=tuple(fits),
    )


def from_each(fit: Fit, make: Callable[[Fit], Fit]) -> Fit:
    """Another fit that is made from this one's rows; or from each of its imputations, and pooled."""
    made = list(map(make, fit.completions))
    return combined(made, fit.kept_findings) if fit.imputations else made[0]
