"""The error in percentage points, from posterior draws of the true probabilities."""

from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing.bounds import Error, log_error
from glmstats.auditing.constants import ALPHA
from glmstats.auditing.reference import Reference
from glmstats.core.arrays import Matrix, evenly_spaced, floats
from glmstats.engine import passes
from glmstats.engine.threads import serial_blas
from glmstats.models.fit import Fit

#: So many draws are made, each on about so many rows.
DRAWS = 200
_ROWS = 8000
#: The draws' 90% limits are widened by this factor, since they ignore the choice of terms and of strengths.
#: It was chosen so that they hold at least nine times in ten, on real predictors with known truths.
_WIDENING = 1.25
#: Beyond these log-odds a probability is in effect 0 or 1.
_VAST = 20


class Points(NamedTuple):
    """The mean gap between stated and true probability, in percentage points, with bounds of about 90%."""

    estimate: float
    low: float
    high: float


def is_only_noise(reference: Reference, error: Error, *, has_defect: bool) -> bool:
    """Whether a large fit's own rows show no defect, and bound its error.

    A model of some of those rows would then add nothing: the gaps are normal, as the estimates' noise is.
    """
    is_large_fit = not (reference.has_all_rows or reference.scored.is_held_out)
    return is_large_fit and not has_defect and bool(np.isfinite(error.high))


@serial_blas()
@np.errstate(all="ignore")
def measured(
    reference: Reference, error: Error, log_noise: float, *, has_defect: bool
) -> tuple[Points, float]:
    """The points, and those that the noise in a fit's estimates would leave by itself.

    ``error`` is what the tests found where the log-odds are finite, and ``log_noise`` is the part of its
    logarithm that is noise.
    """
    scored = reference.rows
    some = evenly_spaced(len(scored.y), _ROWS)
    weights = scored.sample.or_ones(scored.sample.population_weights)
    weights = (weights * (scored.y / scored.sampling_ratio + 1 - scored.y))[some]
    weights /= weights.sum()
    logits = scored.eta[some]
    stated = special.expit(logits)
    per_log_error: float = 100 * np.sqrt(2 / np.pi) * float(weights @ (stated * (1 - stated)))
    noise = per_log_error * log_noise
    log_errors = np.log(floats(error))
    if is_only_noise(reference, error, has_defect=has_defect):
        _, low, high = per_log_error * log_errors
        return _ordered(noise, min(low, noise / _WIDENING**2), high), noise
    if reference.fit is None:
        return _ordered(*(per_log_error * log_errors)), noise

    truths = np.clip(_draws(reference.fit, some) - scored.sampling_offset, -_VAST, _VAST)
    differences = 100 * (special.expit(truths) - stated)
    gaps = np.abs(differences) @ weights
    typical = float(gaps.mean())
    least, most = np.quantile(gaps, [ALPHA, 1 - ALPHA])
    # The draws give the pattern of the gaps. The tests may know more of their size.
    finite = np.flatnonzero(np.isfinite(logits))
    first = slice(DRAWS // 10)
    of_finite = np.abs(differences[first, finite]) @ weights[finite]
    per_log_error = np.median(of_finite) / np.median(
        log_error(logits[finite], truths[first, finite], weights[finite])
    )
    of_certain = typical - float(np.mean(np.abs(differences[:, finite]) @ weights[finite]))
    estimate, low, high = np.where(np.isfinite(log_errors), per_log_error * log_errors + of_certain, np.nan)
    if scored.is_held_out:
        # Gaps in the directions of the mean draw are not inflated by the draws' own scatter.
        along = differences @ (np.sign(differences.mean(axis=0)) * weights)
        estimate = np.fmax(estimate, along.mean()) if reference.has_all_rows else estimate
        low = np.fmax(low - of_certain, np.quantile(along, ALPHA)) / _WIDENING if has_defect else 0.0
    elif reference.has_all_rows:
        estimate = np.fmax(estimate, typical) if has_defect else typical
        low = least / _WIDENING
    elif not has_defect:  # what the tests estimate on a draw of the rows is then mostly chance
        estimate = noise
        low = min(low, noise / _WIDENING**2)
    estimate = typical if np.isnan(estimate) else estimate
    if reference.has_all_rows or np.isnan(high):
        high = max(most, estimate) * _WIDENING
    points = _ordered(estimate, np.nan_to_num(low), high)
    return points, min(noise, points.estimate)


def _ordered(estimate: float, low: float, high: float) -> Points:
    estimate, low, high = np.minimum([estimate, low, high], 100).tolist()
    return Points(estimate, min(low, estimate), max(high, estimate))


def _draws(fit: Fit, rows: slice) -> Matrix:
    """The log-odds of some rows, for each draw of the coefficients. The draws come in opposite pairs."""
    assert fit.coefs.covariance is not None
    covariance = fit.coefs.covariance.matrix
    errors = np.sqrt(covariance.diagonal())
    values, axes = np.linalg.eigh(covariance / np.outer(errors, errors))
    root = (axes * np.sqrt(np.maximum(values, 0))) @ axes.T * errors
    shifts = np.random.default_rng(0).standard_normal((DRAWS // 2, len(errors))) @ root
    moves = passes.times_each(fit.coefs.basis.apply(fit.sample.design.rows(rows)), shifts)
    eta = fit.eta[rows] + np.stack([moves, -moves], axis=1).reshape(DRAWS, -1)
    return floats(special.logit(np.clip(fit.family.link.mean(eta.ravel()), 0, 1)).reshape(eta.shape))
