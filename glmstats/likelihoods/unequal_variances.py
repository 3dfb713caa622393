"""Whether unequal variances make the usual errors of a least-squares fit too small."""

import numpy as np
from scipy import special

from glmstats.arrays import Matrix, Vector, evenly_spaced, floats, mean
from glmstats.likelihoods.base import Optimum

#: At most so many rows and slopes are examined.
_MOST_ROWS = 20_000
_MOST_SLOPES = 30
#: An error that is too small by this factor makes 95% limits hold 91% of the time.
_MATTERS_FROM = 1.15
#: The chance of finding unequal variances where they are equal.
_FALSE_ALARMS = 0.005


def understated_error(optimum: Optimum) -> float | None:
    """The largest factor by which a slope's robust error clearly exceeds its usual one, if any does.

    That happens where the rows that weigh most on a slope have the largest residuals.
    """
    sample = optimum.sample
    solution = optimum.solution
    rows = np.arange(len(sample.y))[evenly_spaced(len(sample.y), _MOST_ROWS)]
    repeats = sample.or_ones(sample.frequencies)[rows]
    precisions = sample.or_ones(sample.variance_weights)[rows]
    squares = precisions * (sample.y[rows] - solution.eta[rows]) ** 2
    slopes = optimum.inverse[int(optimum.terms.structure.has_intercept) :][:_MOST_SLOPES]
    if len(slopes) == 0 or not squares.any():
        return None
    influences = precisions**0.5 * solution.basis.apply(sample.design.rows(rows)).times_each(slopes)
    weighed = influences**2 @ (repeats * squares) / (influences**2 @ repeats)
    factors = np.sqrt(weighed / mean(squares, repeats))
    z = np.fmax(abs(_trend(squares, influences, repeats)), _trend(squares, influences**2, repeats))
    is_clear = (3 * len(z) * special.ndtr(-z) < _FALSE_ALARMS) & (factors > _MATTERS_FROM)
    return float(factors[is_clear].max()) if is_clear.any() else None


def _trend(squares: Vector, scores: Matrix, repeats: Vector) -> Vector:
    """For each row of scores, the z of its correlation with the squares' ranks, which resist outliers."""
    _, places = np.unique(squares.astype(np.float32), return_inverse=True)
    sizes = np.bincount(places, repeats)
    ranks = (np.cumsum(sizes) - sizes / 2)[places] / repeats.sum() - 0.5
    centred = scores - np.average(scores, axis=1, weights=repeats)[:, None]
    return floats(centred @ (repeats * ranks) / np.sqrt(centred**2 @ repeats * mean(ranks**2, repeats)))
