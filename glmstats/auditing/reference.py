"""The error in percentage points, from draws of the true probabilities.

The draws come from the posterior of a refined model. On a fit's own rows that is ``refine`` of the fit. On
held-out rows it starts from the stated log-odds, and learns how they should differ.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing import constants
from glmstats.auditing.bounds import Error, log_error
from glmstats.core.arrays import Matrix, Vector, evenly_spaced, floats
from glmstats.core.errors import ConvergenceError, InputError
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.encoder import Encoder
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import Expression
from glmstats.engine import passes
from glmstats.engine.families.registry import find_family
from glmstats.engine.threads import serial_blas
from glmstats.models.fit import Fit
from glmstats.models.kinds.glm import Glm
from glmstats.models.plan import Plan
from glmstats.models.rows.outcome import Outcome
from glmstats.models.rows.sample import Sample, some_rows
from glmstats.models.rows.terms import Terms
from glmstats.models.variance.registry import find_variance
from glmstats.prediction.refining.selection import Refinement
from glmstats.prediction.scored import Scored


class Points(NamedTuple):
    """The mean gap between stated and true probability, in percentage points, with bounds of about 90%."""

    estimate: float
    low: float
    high: float


class ProbabilityError(NamedTuple):
    points: Points
    #: The points that the noise in a fit's estimates would leave by itself.
    noise: float
    #: What refining should take off the log loss, as a share of it; and the points that it would leave.
    gain: float = np.nan
    left: float = np.nan


@dataclass(frozen=True, eq=False, kw_only=True)
class PointsEstimator:
    """Measures some scored rows when first asked. ``features`` has the most suspect predictors first."""

    scored: Scored
    features: Mapping[str, Column]
    error: Error
    has_defect: bool
    #: The root mean square error of the log-odds that is noise in the estimates.
    log_noise: float

    @cached_property
    def measure(self) -> ProbabilityError:
        self.scored.sample.check_unchanged()
        with np.errstate(all="ignore"), serial_blas():
            return self._measure()

    def _measure(self) -> ProbabilityError:
        scored = self.scored
        is_whole = len(scored.y) <= constants.MOST_REFERENCE_ROWS
        kept = some_rows(len(scored.y), len(scored.y) if is_whole else constants.MOST_REFERENCE_ROWS // 2)
        sampling_offset = scored.sampling_offset
        weights = scored.sample.or_ones(scored.sample.population_weights)
        weights = (weights * (scored.y / scored.sampling_ratio + 1 - scored.y))[kept]
        scored = scored if is_whole else scored.rows(kept)
        some = evenly_spaced(len(scored.y), constants.ROWS_FOR_DRAWS)
        weights = weights[some] / weights[some].sum()
        logits = scored.eta[some]
        stated = special.expit(logits)
        per_log_error: float = 100 * np.sqrt(2 / np.pi) * float(weights @ (stated * (1 - stated)))
        noise = per_log_error * self.log_noise
        bounds = np.log(floats(self.error))
        features = {
            name: column[kept] for name, column in islice(self.features.items(), constants.MOST_SEARCHED)
        }
        if (reference := _reference(scored, features, sampling_offset)) is None:
            return ProbabilityError(_ordered(*(per_log_error * bounds)), noise)

        truths = np.clip(
            _draws(reference, some) - sampling_offset, -constants.VAST_LOGIT, constants.VAST_LOGIT
        )
        chances = special.expit(truths)
        best = chances.mean(axis=0)
        gaps = 100 * np.abs(chances - stated) @ weights
        typical = float(np.median(gaps))
        is_finite = np.isfinite(logits)

        def errors(true_logits: Matrix) -> Vector:
            return log_error(logits[is_finite], true_logits[..., is_finite], weights[is_finite])

        # The draws give the pattern of the gaps. The tests may know more of their size.
        per_log_error = typical / float(np.median(errors(truths[: constants.DRAWS // 10])))
        estimate, low, high = np.where(np.isfinite(bounds), per_log_error * bounds, np.nan)
        least, most = np.quantile(gaps, [constants.ALPHA, 1 - constants.ALPHA])
        if scored.is_held_out:
            drawn = 100 * float(np.abs(best - stated) @ weights)
            estimate = np.fmax(estimate, drawn) if is_whole else estimate
        elif is_whole:
            estimate = np.fmax(estimate, typical) if self.has_defect else typical
            low = least / constants.WIDENING
        elif not self.has_defect:  # what the tests estimate on a draw of the rows is then mostly chance
            estimate = noise
            low = min(low, noise / constants.WIDENING**2)
        if is_whole or np.isnan(high):
            high = max(most, estimate) * constants.WIDENING
        estimate = typical if np.isnan(estimate) else estimate
        points = _ordered(estimate, np.nan_to_num(low), high)
        loss = -weights @ (best * special.log_expit(logits) + (1 - best) * special.log_expit(-logits))
        least_loss = weights @ (special.entr(best) + special.entr(1 - best))
        left = float(np.median(100 * np.abs(chances - best) @ weights))
        return ProbabilityError(points, min(noise, points.estimate), float(1 - least_loss / loss), left)


def _ordered(estimate: float, low: float, high: float) -> Points:
    estimate, low, high = np.minimum([estimate, low, high], 100).tolist()
    return Points(estimate, min(low, estimate), max(high, estimate))


def plan_for(sample: Sample) -> Plan:
    """A plain fit whose errors allow for any clusters."""
    return Plan() if sample.clusters is None else Plan(variance=find_variance("CR1", has_groups=True))


def _reference(scored: Scored, features: Mapping[str, Column], sampling_offset: float) -> Fit | None:
    """The refined model of these rows. None if they cannot carry one, or the model is very wide."""
    model = scored.model
    logit = Glm(find_family("binomial"))
    with suppress(ConvergenceError, InputError):
        if model is None or scored.is_held_out:
            terms, sample = _from_stated(scored, features, sampling_offset)
            return Refinement(terms, logit).run(sample, plan_for(sample), with_errors=True)
        fit = scored.own_fit
        is_as_fitted = fit is not None and scored.is_as_estimated and fit.sample is scored.sample
        if fit is not None and is_as_fitted and isinstance(fit.plan.tuning, Refinement):
            return fit
        if scored.sample.design.width <= constants.MOST_REFERENCE_COLUMNS:
            family = model.likelihood.glm_family
            refinement = Refinement(
                replace(model.terms, groupings=()), logit if family is None else Glm(family), tuple(features)
            )
            return refinement.run(scored.sample, plan_for(scored.sample), with_errors=True)
    return None


def _from_stated(
    scored: Scored, features: Mapping[str, Column], sampling_offset: float
) -> tuple[Terms, Sample]:
    """A model of the features and the stated log-odds, which are also its offset."""
    logits = np.clip(scored.eta + sampling_offset, -constants.VAST_LOGIT, constants.VAST_LOGIT)
    values: dict[str, Column] = {}
    for number, column in enumerate([logits, *features.values()]):
        if not isinstance(column, Categories):
            if np.ptp(column) > 0:
                values[f"x{number}"] = column
        elif 1 < (size := len((seen := column.observed()).levels)) <= constants.MOST_REFERENCE_LEVELS:
            values[f"x{number}"] = Categories(seen.codes, tuple(f"level_{each}" for each in range(size)))
    kinds = {name: "text" if isinstance(each, Categories) else "float" for name, each in values.items()}
    columns = Columns(range(len(logits)), values, kinds)  # type: ignore[arg-type]
    wanted = ((), *((Expression.column(name),) for name in values))
    encoder, design = Encoder.learn(wanted, Evaluator(columns, {}, learning=True), np.inf)
    terms = Terms(formula="y ~ 1", outcome=Outcome("y"), encoder=encoder, offsets=(), row_options={})
    return terms, replace(scored.sample, columns=columns, design=design, offset=logits, borrowed=None)


def _draws(fit: Fit, rows: slice) -> Matrix:
    """The log-odds of some rows, for each draw of the coefficients. The draws come in opposite pairs."""
    assert fit.coefs.covariance is not None
    covariance = fit.coefs.covariance.matrix
    errors = np.sqrt(covariance.diagonal())
    values, axes = np.linalg.eigh(covariance / np.outer(errors, errors))
    root = (axes * np.sqrt(np.maximum(values, 0))) @ axes.T * errors
    shifts = np.random.default_rng(0).standard_normal((constants.DRAWS // 2, len(errors))) @ root
    moves = passes.times_each(fit.coefs.basis.apply(fit.sample.design.rows(rows)), shifts)
    eta = fit.eta[rows] + np.stack([moves, -moves], axis=1).reshape(constants.DRAWS, -1)
    return floats(special.logit(np.clip(fit.family.link.mean(eta.ravel()), 0, 1)).reshape(eta.shape))
