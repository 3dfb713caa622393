"""Residuals. With frequency weights each is that of one repeat of its row."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from glmstats.core.arrays import Rows, Vector, floats
from glmstats.core.errors import InputError, check_choice, check_seed
from glmstats.models.capabilities import ONE_MEAN, ROWS, needs
from glmstats.models.fit import Fit

_MOST_REPEATS = 1_000_000
#: Tail probabilities underflow below this, at a quantile residual of about 37.
_SMALLEST_TAIL = 1e-300


@needs(ROWS, ONE_MEAN)
def residuals(
    fit: Fit, kind: Literal["response", "pearson", "deviance", "quantile"] = "deviance", *, seed: int = 0
) -> pd.Series:
    """The residuals of the rows used.

    Randomised quantile residuals (Dunn and Smyth 1996) are standard normal under the right model,
    even for binary and count outcomes; ``seed`` fixes their random part. Quasi families have none.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.glm("y ~ 1", {"y": [2, 6]}, family="poisson")
    >>> gs.residuals(fit, "pearson").round(6).tolist()
    [-1.0, 1.0]
    """
    check_choice("kind", kind, ("response", "pearson", "deviance", "quantile"))
    check_seed(seed)
    return pd.Series(residual_values(fit, kind, seed), fit.sample.index, name=kind)


def has_quantile_residuals(fit: Fit) -> bool:
    family = fit.family
    return not family.quasi and family.parameters.get("power", 0) < 2 and fit.scale > 0


def repeated_residuals(fit: Fit, kind: str, seed: int) -> Vector:
    """A residual for each repeat of each row, or for a sample of them if there are very many."""
    repeats = fit.sample.frequencies
    if repeats is None:
        return residual_values(fit, kind, seed)
    observations = float(repeats.sum())
    size = int(np.clip(observations, 1, max(_MOST_REPEATS, len(repeats))))
    rows = np.searchsorted(np.cumsum(repeats), (np.arange(size) + 0.5) * observations / size).clip(
        0, len(repeats) - 1
    )
    return residual_values(fit, kind, seed, rows) if kind == "quantile" else residual_values(fit, kind)[rows]


def residual_values(fit: Fit, kind: str, seed: int = 0, rows: Rows = slice(None)) -> Vector:
    """Residuals as an array. ``rows`` chooses, and may repeat, the rows of the randomised kind."""
    sample = fit.sample
    family = fit.family
    eta = fit.eta
    weights = 1.0 if sample.row_weights is None else sample.row_weights
    with np.errstate(all="ignore"):
        if kind == "response":
            return sample.y - fit.means
        if kind == "pearson":
            return floats(family.pearson_residuals(sample.y, eta) * np.sqrt(weights))
        if kind == "deviance":
            return floats(
                np.copysign(np.sqrt(weights * family.unit_deviance(sample.y, eta)), sample.y - fit.means)
            )
        if not has_quantile_residuals(fit):
            raise InputError(
                f"This {family.name} model gives no distribution to take quantiles of. Use "
                f"deviance residuals."
            )
        below, at, above = family.cdf(sample.y, fit.means, sample.or_ones(sample.variance_weights), fit.scale)
    below = below[rows]
    at = at[rows]
    above = above[rows]
    share = np.random.default_rng(seed).random(len(at))
    lower = below + share * at
    upper = above + (1 - share) * at
    size = special.ndtri(
        np.maximum(np.minimum(lower, upper), _SMALLEST_TAIL)
    )  # the smaller tail keeps its digits
    return floats(np.where(lower < upper, size, -size))
