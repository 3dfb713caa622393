"""Cross-checks of smooths and random intercepts, as far as statsmodels can follow them."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from statsmodels.genmod.generalized_linear_model import GLM
lazy from statsmodels.regression.mixed_linear_model import MixedLM

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.core.errors import ConvergenceError, InputError
from glmstats.inference.crosscheck.agreement import CrossCheck, agreement, side_by_side
from glmstats.inference.crosscheck.peer import NoAnswerError, peer_family, running_statsmodels
from glmstats.models.capabilities import TESTS, has
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit
from glmstats.models.kinds.random_intercepts import RowEffects

#: These fits stop within a thousandth of a standard error, so agreement is judged to a hundredth of one.
_TOLERANCE = 0.01
#: statsmodels' time grows with rows x coefficients**2, and its mixed model's with the groups.
_MOST_WORK = 1e9
_MOST_ROWS = 100_000
_MOST_GROUPS = 500
_STEPS = 4


def _peer_model(fit: Fit) -> tuple[Any, Indices]:
    """statsmodels' model of the rows that are not separated, on the working columns; and those rows."""
    sample = fit.optimum.sample
    solution = fit.optimum.solution
    rows = np.arange(len(sample.y)) if solution.separated is None else np.flatnonzero(~solution.separated)
    used = sample.rows(rows)
    design = solution.basis.apply(used.design).dense()
    offset = np.zeros(len(rows)) if used.offset is None else used.offset
    return GLM(
        used.y, design, peer_family(fit.family), offset, var_weights=used.weights, hasconst=False
    ), rows


def _affordable(fit: Fit, max_rows: int | None) -> tuple[Fit, tuple[str, ...]]:
    """The fit itself; or one of a random sample of its rows, or of its clusters, with a note."""
    sample = fit.sample
    most = max_rows or int(min(_MOST_ROWS, _MOST_WORK / sample.design.width**2))
    if len(sample.y) <= most:
        return fit, ()
    try:
        part = estimate(fit.terms, sample.at_most(most, by=sample.clusters), fit.likelihood, fit.plan)
    except InputError, ConvergenceError:
        raise NoAnswerError("needs a smaller sample than can carry this model. Raise max_rows") from None
    return part, (
        f"The same terms were refitted to a random sample of {most:,} of the {len(sample.y):,} rows.",
    )


def check_additive(given: Fit, max_rows: int | None) -> CrossCheck:
    fit, notes = _affordable(given, max_rows)
    solution = fit.optimum.solution
    assert solution.shrunk is not None
    ours = fit.coefs.beta
    ridge = solution.shrunk.ridge
    with running_statsmodels():
        model, rows = _peer_model(fit)
        theirs = ours
        for _ in range(_STEPS):
            inverse = _inverse(np.diag(ridge) - model.hessian(theirs, scale=1.0, observed=False))
            theirs = theirs + inverse @ (model.score(theirs, scale=1.0) - ridge * theirs)
        means = model.predict(theirs, model.exog, offset=model.offset)
    errors = np.sqrt(inverse.diagonal() * fit.scale)
    our_errors = np.sqrt(fit.optimum.inverse.diagonal() * fit.scale)
    pairs = {
        "coefficients": (ours, theirs, errors + 1e-9 * np.abs(theirs).max()),
        "model-based errors": (our_errors, errors, 0.0),
        "fitted values": (fit.as_estimated.means[rows], means, 0.0),
    }
    check = agreement(pairs, _TOLERANCE, len(rows))
    limit = "It was given the columns and the strengths of the penalties, which it cannot choose."
    return replace(check, verdict=f"{check.verdict} {limit}", notes=notes)


def _inverse(information: Matrix) -> Matrix:
    scales = np.outer(*[information.diagonal() ** -0.5] * 2)
    return floats(np.linalg.inv(information * scales) * scales)


def check_mixed(given: Fit, max_rows: int | None) -> CrossCheck:
    fit, notes = _affordable(given, max_rows)
    (intercept, *others) = fit.random_intercepts
    is_plain = not others and len(fit.edf) == 0 and fit.sample.weights is None and has(fit, TESTS)
    is_linear = is_plain and fit.family.is_least_squares
    with running_statsmodels():
        if is_linear and len(intercept.groups) <= _MOST_GROUPS and intercept.sd:
            check = _against_mixedlm(fit)
        else:
            check = _by_score_equations(fit)
    return replace(check, notes=(*check.notes, *notes))


def _against_mixedlm(fit: Fit) -> CrossCheck:
    model, _ = _peer_model(fit)
    (intercept,) = fit.random_intercepts
    sizes = np.sqrt((model.exog**2).mean(axis=0))
    peer = MixedLM(model.endog - model.offset, model.exog / sizes, intercept.groups.codes(fit.sample.columns))
    result = peer.fit(reml=True, method="powell", xtol=1e-8, ftol=1e-12)
    errors = np.sqrt(fit.optimum.inverse.diagonal() * fit.scale)
    pairs = {
        "coefficients": (fit.coefs.beta, result.fe_params / sizes, errors),
        "groups' deviation": ([intercept.sd], np.sqrt(floats(result.cov_re)), intercept.sd_error),
        "scale": ([fit.scale], [result.scale], 0.0),
    }
    kept = fit.coefs.basis.kept
    theirs = fit.coefs.basis.expand(result.fe_params / sizes)[kept]
    table = side_by_side(
        fit.params.index[kept], (fit.coefs.values[kept], np.nan * theirs), (theirs, np.nan * theirs)
    )
    return replace(agreement(pairs, _TOLERANCE, len(model.endog)), coefficients=table)


def _by_score_equations(fit: Fit) -> CrossCheck:
    """A group's mean effect is its variance times its expected score. A coefficient's score averages 0."""
    model, rows = _peer_model(fit)
    columns = fit.sample.columns.rows(rows)
    effects = RowEffects.of(fit.random_intercepts, columns, 0.0)
    offset = model.offset
    scores = np.zeros(len(rows))
    # Laplace's approximation takes the score at the mode.
    for shift, weight in effects.atoms(fit.family.link) if effects.exact else [(effects.mean, 1.0)]:
        model.offset = model._offset_exposure = offset + shift
        scores += np.where(
            floats(weight) > 0, weight * model.score_factor(fit.coefs.beta, scale=fit.scale), 0.0
        )
    pairs: dict[str, tuple[Vector, Vector, Vector]] = {}
    for intercept in fit.random_intercepts:
        means, variances, _ = intercept.posterior
        totals = np.bincount(intercept.groups.codes(columns), scores, len(means))
        # The gap in the equation, as the move in the effect that would close it.
        theirs = means + variances * (totals - (means / intercept.sd**2 if intercept.sd else 0))
        pairs[f"effects of {intercept.groups.label}"] = (means, theirs, np.sqrt(variances))
    shrunk = fit.optimum.solution.shrunk
    assert shrunk is not None
    solved = "the groups' effects"
    if effects.exact or fit.family.is_least_squares:
        step = shrunk.inverse @ (fit.scale * scores @ model.exog - shrunk.ridge * fit.coefs.beta)
        pairs["coefficients"] = (
            fit.coefs.beta,
            fit.coefs.beta + step,
            np.sqrt(shrunk.inverse.diagonal() * fit.scale),
        )
        solved += " and the coefficients"
    check = agreement(pairs, _TOLERANCE, len(rows))
    if not check.agrees:
        return check
    verdict = (
        f"statsmodels cannot fit this model by maximum likelihood. By its score function, {solved} solve "
        "their equations. The variances and the errors are not checked."
    )
    return replace(check, agrees=None, verdict=verdict)
