"""The call that cross-checks a fit."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
lazy from statsmodels.imputation.bayes_mi import MI

from glmstats.core.errors import check_positive
from glmstats.inference.crosscheck.agreement import CrossCheck, agreement
from glmstats.inference.crosscheck.classes_and_sets import check_classes, check_conditional
from glmstats.inference.crosscheck.glm import check_glm
from glmstats.inference.crosscheck.peer import NoAnswerError, running_statsmodels
from glmstats.inference.crosscheck.shrunk import check_additive, check_mixed
from glmstats.models.capabilities import ROWS, needs
from glmstats.models.fit import Fit

#: Of a code's binary fits, so many are checked.
_MOST_FITS = 15
#: Rubin's rules are exact arithmetic.
_POOLING_TOLERANCE = 1e-6


@needs(ROWS)
def crosscheck(fit: Fit, *, max_rows: int | None = None) -> CrossCheck:
    """Refit with ``statsmodels.GLM``, on a design that statsmodels builds, and compare.

    Where the two define a quantity differently, statsmodels' is converted to R's definition. On large
    data both refit a random sample, and the whole fit is checked to solve its own score equations.
    Penalised, multinomial and ordinal fits are checked against statsmodels' own models of those kinds.

    Parameters
    ----------
    max_rows
        The most rows to check. The default keeps the check to a second or two.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.crosscheck(gs.logit("vote ~ age + party", gs.datasets.election())).agrees
    True
    """
    if max_rows is not None:
        check_positive("max_rows", max_rows, whole=True)
        max_rows = int(max_rows)
    try:
        if fit.likelihood.kind not in _CHECKS:
            raise NoAnswerError("has no such model")
        if fit.plan.tuning is not None and fit.plan.tuning.is_constrained:
            raise NoAnswerError("cannot hold a model to a direction")
        check = _CHECKS[fit.likelihood.kind](fit.completions[0], max_rows)
        check = _with_pooling(check, fit) if fit.imputations else check
    except NoAnswerError as error:
        check = CrossCheck(None, f"Not checked: statsmodels {error}.")
    return replace(check, notes=(*check.notes, *fit.notes), footnotes=check.notes)


def _check_binary_fits(fit: Fit, max_rows: int | None) -> CrossCheck:
    checks = {
        name: crosscheck(each, max_rows=max_rows)
        for name, each in zip(fit.codes.columns[:_MOST_FITS], fit.fits, strict=False)
    }
    if differing := [name for name, check in checks.items() if check.agrees is False]:
        return replace(
            checks[differing[0]],
            verdict=f"For {differing[0]}: {checks[differing[0]].verdict}",
            notes=checks[differing[0]].footnotes,
        )
    agreeing = sum(check.agrees is True for check in checks.values())
    verdict = f"statsmodels agrees on {agreeing:,} of the {len(fit.fits):,} binary fits"
    if agreeing < len(fit.fits):
        verdict += ", and the others were not checked"
    if not agreeing:
        return CrossCheck(None, "Not checked: statsmodels has no answer for the binary fits.", fit.rows.used)
    pairs = zip(checks.values(), fit.fits, strict=False)
    if sampled := [check.rows for check, binary in pairs if check.agrees and check.rows < binary.rows.used]:
        return CrossCheck(True, f"On samples of up to {max(sampled):,} rows: {verdict}.", max(sampled))
    return CrossCheck(True, f"{verdict}.", fit.rows.used)


def _with_pooling(first: CrossCheck, fit: Fit) -> CrossCheck:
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


#: By the kind of model. Any other kind is reported as not checked.
_CHECKS = {
    "glm": check_glm,
    "additive": check_additive,
    "mixed": check_mixed,
    "multinomial": check_classes,
    "ordinal": check_classes,
    "conditional": check_conditional,
    "multiclass": _check_binary_fits,
}
