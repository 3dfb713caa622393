"""Cross-checks of matched sets, and of the pooling of imputations."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
lazy from statsmodels.discrete.conditional_models import ConditionalLogit
lazy from statsmodels.imputation.bayes_mi import MI

from glmstats.arrays import floats
from glmstats.diagnostics.crosscheck.agreement import CrossCheck, agreement, side_by_side
from glmstats.diagnostics.crosscheck.statsmodels_glm import NoAnswerError, running_statsmodels
from glmstats.diagnostics.crosscheck.translation import Translation
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit

#: ``ConditionalLogit`` differentiates numerically, so it gives fewer digits.
_TOLERANCE = 1e-3
_POOLING_TOLERANCE = 1e-6
#: It recurses in Python over each set's rows and cases, for every coefficient. Beyond this, some sets are
#: checked.
_MOST_WORK = 15_000
_LARGEST_SET = 100


def _some_sets(fit: Fit, max_rows: int | None) -> Fit:
    sample = fit.sample
    assert sample.sets is not None
    sizes = np.bincount(sample.sets, sample.sizes)
    work = np.where(sizes <= _LARGEST_SET, sizes * np.bincount(sample.sets, sample.events), np.inf)
    order = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(work)))
    is_kept = (
        np.cumsum(sizes[order]) <= max_rows
        if max_rows
        else np.cumsum(work[order]) * (fit.rank + 2) <= _MOST_WORK
    )
    if is_kept.sum() == len(sizes):
        return fit
    if is_kept.sum() < 2 * fit.rank:
        raise NoAnswerError("would take too long over these sets")
    rows = np.flatnonzero(np.isin(sample.sets, order[is_kept]))
    return estimate(fit.terms, sample.rows(rows), fit.likelihood, fit.plan)


def check_conditional(whole: Fit, max_rows: int | None) -> CrossCheck:
    with running_statsmodels():
        fit = _some_sets(whole, max_rows)
        kept = fit.coefs.basis.kept
        if "separated" in (fit.status, whole.status) or len(kept) == 0:
            raise NoAnswerError("has no answer where estimates are not finite")
        rows, people = fit.sample.individuals_by_row()
        repeats = people.or_ones(people.frequencies).astype(np.intp)
        rows = rows.repeat(repeats)
        design = Translation(fit).design()[:, 1:][np.ix_(rows, kept)]
        spread = design.std(axis=0)
        model = ConditionalLogit(
            people.y.repeat(repeats),
            (design - design.mean(axis=0)) / spread,
            groups=np.asarray(fit.sample.sets)[rows],
            **({} if fit.sample.offset is None else {"offset": fit.sample.offset[rows]}),
        )
        result = model.fit(method="newton", disp=0, tol=1e-6)
    ours = fit.coefs.values[kept], fit.coefs.std_errors[kept]
    values, errors = floats([result.params, result.bse]) / spread
    pairs = {
        "coefficients": (ours[0], values, errors),
        "standard errors": (ours[1], errors, 0.0),
        "log-likelihood": ([fit.llf], [result.llf], 1.0),
    }
    check = agreement(pairs, _TOLERANCE, len(fit.sample.y))
    return replace(
        check,
        verdict=check.verdict if fit is whole else f"On a sample of the sets: {check.verdict}",
        coefficients=side_by_side(fit.params.index[kept], ours, (values, errors)),
    )


def with_pooling(first: CrossCheck, fit: Fit) -> CrossCheck:
    """The check of the first imputation's fit, and then of Rubin's rules by statsmodels' ``MI``."""
    known = np.flatnonzero(np.isfinite(fit.coefs.std_errors))
    results = (
        SimpleNamespace(
            params=each.coefs.values[known],
            cov_params=each.coefs.covariance_matrix()[np.ix_(known, known)].copy,
        )
        for each in fit.imputations
    )
    imputer = SimpleNamespace(update=lambda: None, data=None)
    with running_statsmodels():
        pooled = MI(
            imputer, lambda: SimpleNamespace(fit=results.__next__), burn=0, nrep=len(fit.imputations)
        ).fit()
    errors = np.sqrt(np.atleast_2d(pooled.normalized_cov_params).diagonal())
    pairs = {
        "pooled coefficients": (fit.coefs.values[known], pooled.params, errors),
        "pooled standard errors": (fit.coefs.std_errors[known], errors, 0.0),
    }
    if len(known) and not (pooling := agreement(pairs, _POOLING_TOLERANCE, first.rows)).agrees:
        return pooling
    return replace(first, verdict=f"On the first imputation: {first.verdict} Its pooling of all agrees too.")
