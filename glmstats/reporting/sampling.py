"""The one sample of a large fit's rows on which a report judges calibration and draws residuals."""

from dataclasses import replace

import numpy as np

from glmstats.core.arrays import mean
from glmstats.models.capabilities import ALL_ROWS, GROUPS, NOT_POOLED, has
from glmstats.models.fit import Fit
from glmstats.models.rows.sample import Sample

#: A sample has at least so many rows. It is drawn only if it leaves out at least half of them.
_LEAST_ROWS = 50_000
#: It also has so many effective rows, which is 2,500 rare events; and so many for each coefficient, so that
#: its refits do about as well as the fit.
_LEAST_EFFECTIVE = 10_000
_EFFECTIVE_PER_COEFFICIENT = 1000


def _effective_rows(sample: Sample) -> float:
    """Kish's size, by each row's weighted distance from the mean outcome.

    It is small if a few rows carry the outcome, as with rare events, vast amounts or very unequal weights.
    """
    distances = sample.or_ones(sample.weights) * np.abs(sample.y - mean(sample.y, sample.weights))
    return float(distances.sum() ** 2 / (distances @ distances)) if distances.any() else 1.0


def _can_be_sampled(fit: Fit) -> bool:
    """Whether its rows are all there, and are not tied to a survey, groups, imputations or another draw."""
    is_plain = fit.plan.sampling is None and fit.sample.strata is None and not has(fit, GROUPS)
    return is_plain and has(fit, ALL_ROWS, NOT_POOLED)


def on_sample(fit: Fit, seed: int) -> Fit | None:
    """A generalized linear model's estimates and predictions, beside a simple random sample of its rows.

    The estimates are not at their maximum in those rows, so the result is for pictures and scores, and not
    for tests. It is None if all rows are to be used.
    """
    rows = len(fit.sample.y)
    if rows < 2 * _LEAST_ROWS or not _can_be_sampled(fit):
        return None
    wanted = max(_LEAST_EFFECTIVE, _EFFECTIVE_PER_COEFFICIENT * fit.rank)
    size = int(max(_LEAST_ROWS, round(rows * wanted / _effective_rows(fit.sample), -3)))
    if rows < 2 * size:
        return None
    chosen = np.sort(np.random.default_rng(seed).choice(rows, size, replace=False))
    solution = replace(fit.optimum.solution, eta=fit.eta[chosen])
    return replace(fit, sample=fit.sample.rows(chosen), optimum=replace(fit.optimum, solution=solution))
