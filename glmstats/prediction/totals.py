"""Observed totals against expected ones, with limits for their ratio."""

import numpy as np
import pandas as pd
from scipy import special

from glmstats.core.arrays import Indices, Vector, floats
from glmstats.core.intervals import clopper_pearson, critical_value
from glmstats.engine.families.base import Family
from glmstats.models.variance.survey import SamplingUnits, sampling_df
from glmstats.prediction.scored import Scored

#: Counts are taken to be overdispersed when their Pearson statistic is this many errors too high.
_OVERDISPERSED = 2.33
#: A total is 0 if it is under this share of its terms' sizes, as for an outcome that was centred.
_CANCELLED = 1e-10


def on_groups(scored: Scored) -> list[str]:
    """What figures from a mixed model's own rows must say."""
    if not scored.averages_groups:
        return []
    return [
        "The predictions are averaged over the groups, as for new ones. predict uses each group's own effect."
    ]


def dispersion(scored: Scored, means: Vector) -> float:
    """Pearson's, about these means. Counts and trials keep 1 unless they clearly vary more."""
    sample = scored.sample
    family = scored.family
    if family.is_binomial and not sample.has_shares:
        return 1.0
    variances = family.variance(means)
    squares = np.where(
        variances > 0, sample.or_ones(sample.variance_weights) * (scored.y - means) ** 2 / variances, 0
    )
    repeats = sample.or_ones(sample.frequencies)
    estimate = float(np.average(squares, weights=repeats * sample.or_ones(sample.sampling_weights)))
    error = float(np.sqrt(np.average((squares - estimate) ** 2, weights=repeats) / repeats.sum()))
    if family.estimates_scale:
        return estimate
    known = 1.0 if scored.model is None else scored.model.inflation
    if estimate - 1 <= _OVERDISPERSED * error:
        return known
    # Extra variation grows with the mean, and a total's variance comes mostly from the rows with large ones.
    return max(
        float(np.average(squares, weights=repeats * sample.or_ones(sample.sampling_weights) * variances)),
        estimate,
    )


def totals(scored: Scored, groups: Indices, level: float) -> pd.DataFrame:
    """A row for each group, which are numbered from 0 and all have rows."""
    sample = scored.sample
    family = scored.family
    weights = scored.population_weights
    means = scored.means
    exposure, observed, expected = (
        floats(np.bincount(groups, weights * each)) for each in (scored.exposure, scored.y, means)
    )
    ratio = observed / expected
    adjusted = (
        means * np.nan_to_num(ratio, posinf=1)[groups]
        if family.support[0] == 0
        else means + ((observed - expected) / exposure)[groups]
    )
    scale = dispersion(scored, adjusted.clip(*family.support))
    if family.estimates_scale:  # the groups' own means use up degrees of freedom, perhaps all
        size = float(sample.or_ones(sample.frequencies).sum())
        scale = (
            scale * size / (size - len(ratio))
            if size > len(ratio)
            else getattr(scored.model, "scale", np.nan)
        )
    # Trials vary about their group's rate, which makes the limits Clopper and Pearson's.
    variance = family.variance((expected / exposure)[groups] if family.is_binomial else means)
    variances = scale * weights**2 / sample.or_ones(sample.weights) * variance
    of_totals = floats(np.bincount(groups, variances * sample.or_ones(sample.sampling_weights)))
    units = SamplingUnits.of(sample)
    if units is not None and units.has_clusters_or_strata:
        residuals = weights * (scored.y - adjusted)
        ends = np.cumsum(np.bincount(groups))[:-1]
        for group, rows in enumerate(np.split(np.argsort(groups, kind="stable"), ends)):
            clustered = units.rows(rows).variance(residuals[rows], variances[rows]) / max(
                ratio[group], 1e-300
            ) ** (family.support[0] == 0)
            of_totals[group] = np.fmax(of_totals[group], clustered)
    elif family.is_count and scale > 1:  # one dispersion is too small for the highest rates
        of_totals = np.fmax(
            of_totals,
            np.bincount(groups, (weights * (scored.y - adjusted)) ** 2 / sample.or_ones(sample.frequencies))
            / np.where(ratio > 0, ratio, 1),
        )
    tail = float(special.ndtr(-critical_value(level, sampling_df(scored.sample))))
    low, high = _limits(family, observed, expected, exposure, of_totals, tail)
    columns = {
        "n": np.bincount(groups, sample.or_ones(sample.sizes)),
        "exposure": exposure,
        "observed": observed,
        "expected": expected,
    }
    frame = pd.DataFrame(columns | {"ratio": ratio, "low": low, "high": high})
    expects_nothing = np.abs(expected) <= _CANCELLED * np.bincount(groups, weights * np.abs(means))
    frame.loc[expects_nothing & np.isfinite(expected), ["ratio", "low", "high"]] = np.nan
    return frame


def _limits(
    family: Family, observed: Vector, expected: Vector, exposure: Vector, variance: Vector, tail: float
) -> tuple[Vector, Vector]:
    """Exact for plain counts, trials and gamma amounts; and otherwise the same at the effective size."""
    ratio = observed / expected
    if family.is_binomial:
        trials = expected * (exposure - expected) / variance
        low, high = clopper_pearson(trials * (observed / exposure), trials, tail)
        return low * exposure / expected, high * exposure / expected
    if family.support[0] < 0:
        margin = -special.ndtri(tail) * np.sqrt(variance) / np.abs(expected)
        return ratio - margin, ratio + margin
    size = expected**2 / variance
    if not family.allows_zero:
        return ratio * size / special.gammaincinv(size, 1 - tail), ratio * size / special.gammaincinv(
            size, tail
        )
    return np.where(observed > 0, special.gammaincinv(ratio * size, tail), 0) / size, special.gammaincinv(
        ratio * size + 1, 1 - tail
    ) / size
