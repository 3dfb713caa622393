"""Combines the fits of several imputations into one, by Rubin's rules."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
lazy from scipy import sparse

from glmstats.arrays import Matrix, Vector, floats, read_only
from glmstats.coefficients import Coefficients, Estimates
from glmstats.engine.basis import Basis
from glmstats.engine.estimability import NonEstimable
from glmstats.errors import InputError
from glmstats.models.aliasing import with_aliased_terms
from glmstats.models.fit import Fit
from glmstats.notes import Note
from glmstats.variance.base import Covariance
from glmstats.variance.imputations import CompleteDf, Rubin, barnard_rubin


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
