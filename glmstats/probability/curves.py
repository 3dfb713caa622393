"""The reliability curve with its band, and the ROC and precision-recall curves."""

import numpy as np
import pandas as pd
from scipy import special
lazy from scipy.optimize import isotonic_regression

from glmstats.arrays import Vector, floats
from glmstats.diagnostics.binary import Ranked
from glmstats.probability.scored import Scored

#: The curves keep at most this many points, and the band rests on this many simulated outcomes.
_MOST_POINTS = 400
_DRAWS = 400


def isotonic(events: Vector, trials: Vector, support: tuple[float, float] = (0, 1)) -> Vector:
    """The rising rates that fit best, by pooling adjacent violators."""
    return floats(isotonic_regression(events / trials, weights=trials).x).clip(*support)


def reliability_curve(scored: Scored, level: float, seed: int) -> pd.DataFrame:
    """Worked out at the rows' own base rate, and carried to the real one by a change of odds."""
    logits = scored.eta
    shift = scored.sampling_offset
    ranked = Ranked.of(logits + shift, special.expit(logits + shift), scored.y, scored.weights)
    place = np.arange(len(ranked.trials))
    if len(place) > _MOST_POINTS:  # equal steps of rank and of probability together, so both tails show
        along = np.cumsum(ranked.trials) / ranked.trials.sum() + ranked.probability / ranked.probability[-1]
        place = np.unique((along * (_MOST_POINTS - 1) / 2).astype(np.intp), return_inverse=True)[1]
    trials = floats(np.bincount(place, ranked.trials))
    effective = trials
    if (sampling_weights := scored.sample.sampling_weights) is not None:  # Kish's size of each step
        squares = Ranked.by_score(
            logits, scored.y, scored.sample.or_ones(scored.weights) * sampling_weights
        ).trials
        effective = trials**2 / np.bincount(place, squares)
    stated, events = (
        floats(np.bincount(place, each)) for each in (ranked.trials * ranked.probability, ranked.events)
    )
    stated = (stated / trials).clip(0, 1)
    whole = np.maximum(effective.round(), 1)
    draws = np.random.default_rng(seed).binomial(whole.astype(np.int64), stated, (_DRAWS, len(stated)))
    band = np.quantile(
        [isotonic(each / whole * trials, trials) for each in draws],
        [(1 - level) / 2, (1 + level) / 2],
        axis=0,
    )
    columns = special.expit(special.logit([stated, isotonic(events, trials), *band]) - shift)
    return pd.DataFrame(
        dict(zip(("probability", "observed", "low", "high"), columns, strict=True)) | {"n": trials}
    )


def operating_points(ranked: Ranked) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    true_positives = np.cumsum(ranked.events[::-1])
    flagged = np.cumsum(ranked.trials[::-1])
    recall = true_positives / true_positives[-1]
    false_alarms = (flagged - true_positives) / (flagged[-1] - true_positives[-1])
    kept = np.unique(
        np.searchsorted(recall + false_alarms, np.linspace(0, 2, 2 * _MOST_POINTS)).clip(
            0, len(true_positives) - 1
        )
    )
    kept = kept if len(true_positives) > 2 * _MOST_POINTS else np.arange(len(true_positives))
    cutoffs = ranked.probability[::-1][kept]
    roc = {
        "threshold": [np.inf, *cutoffs],
        "false_positive_rate": [0, *false_alarms[kept]],
        "recall": [0, *recall[kept]],
    }
    curve = {"threshold": cutoffs, "recall": recall[kept], "precision": (true_positives / flagged)[kept]}
    return (
        pd.DataFrame(roc),
        pd.DataFrame(curve),
        float(ranked.events[::-1] @ (true_positives / flagged) / true_positives[-1]),
    )
