"""Plots that check a fit: binned residuals, QQ and influence."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from glmstats.core import text
from glmstats.core.arrays import floats, quantiles
from glmstats.core.errors import InputError
from glmstats.inference.diagnostics import residuals
from glmstats.inference.diagnostics.influence import influence as table_of_influence
from glmstats.inference.variables import Variables
from glmstats.models.capabilities import MAXIMUM, ONE_MEAN, ROWS, needs
from glmstats.models.fit import Fit
from glmstats.models.rows.sample import some_rows
from glmstats.plot import canvas

_MOST_BINS = 60
#: The leftmost label goes to the left of its point, and so on, so that neighbours stay apart.
_PLACES = (((-8, -3), "right"), ((0, 8), "center"), ((8, -3), "left"))


@needs(ROWS, ONE_MEAN)
def binned_residuals(
    fit: Fit, ax: Axes | None = None, *, by: str | None = None, bins: int | None = None
) -> Figure:
    """Average residuals in bins of the fitted mean, or of the predictor ``by`` (Gelman and Hill 2007).

    Under the right model about 95% of the bins fall inside the band. A factor has a bin for each level.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + party", gs.datasets.election())
    >>> gs.plot.binned_residuals(fit, by="age").axes[0].get_xlabel()
    'age'
    """
    variables = Variables(fit)
    sample = fit.population
    mean = fit.means
    variables.check(filter(None, [by]))
    if bins is not None and not 1 <= bins <= 10_000:
        raise InputError(f"bins must be from 1 to 10,000, not {bins}.")
    levels = None if by is None else variables.levels(by)
    along = mean if by is None else floats(variables.codes(by, levels)) if levels else variables.numbers(by)
    bins = bins or int(np.clip(np.sqrt(sample.observations), 2, _MOST_BINS))
    cuts = np.unique(
        along if levels else quantiles(along, sample.population_weights, np.arange(1, bins) / bins)
    )
    group = np.unique(np.searchsorted(cuts, along), return_inverse=True)[1]
    weights = np.ones_like(mean) if sample.weights is None else sample.weights
    size = np.bincount(group, weights)
    variances = fit.family.variance(mean) * sample.or_ones(sample.sampling_weights)
    place, residual, variance = (
        np.bincount(group, weights * v) / size for v in (along, sample.y - mean, variances)
    )
    band = 1.96 * np.sqrt(fit.scale * np.maximum(variance, 0) / size)
    ax = canvas.axes(ax)
    outside = np.abs(residual) > band
    ax.fill_between(place, -band, band, color=canvas.FAINT, alpha=0.2, linewidth=0)
    ax.axhline(0, color=canvas.FAINT, linewidth=0.8)
    for chosen, colour in ((~outside, canvas.MAIN), (outside, canvas.ACCENT)):
        ax.plot(place[chosen], residual[chosen], "o", color=colour, markersize=4)
    if levels:
        canvas.level_ticks(ax, list(map(text.level, levels)))
    fitted = f"Fitted {'probability' if fit.family.is_binomial else 'mean'}"
    return canvas.finish(
        ax, by or fitted, "Average residual", f"{outside.sum()} of {len(place)} bins outside the band"
    )


@needs(ROWS, ONE_MEAN)
def qq(fit: Fit, ax: Axes | None = None, *, seed: int = 0) -> Figure:
    """Randomised quantile residuals against the normal distribution, with a pointwise 95% band.

    A quasi family has no quantiles, so it shows scaled deviance residuals.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.plot.qq(gs.ols("income ~ age", gs.datasets.election())).axes[0].get_ylabel()
    'Quantile residual'
    """
    kind = "quantile" if residuals.has_quantile_residuals(fit) else "deviance"
    values = residuals.repeated_residuals(fit, kind, seed)
    values = np.sort(values if kind == "quantile" else values / (fit.scale or 1) ** 0.5)
    size = len(values)
    # Many rows are thinned evenly in the normal quantile, which keeps all of both tails.
    reach = float(special.ndtri(1 - 0.5 / size))
    even = special.ndtr(np.linspace(-reach, reach, canvas.MOST_POINTS // 3)) * size
    ranks = (
        np.arange(size) if size <= canvas.MOST_POINTS else np.unique(even.astype(np.intp).clip(0, size - 1))
    )
    expected = special.ndtri((ranks + 0.5) / size)
    low, high = (special.ndtri(special.betaincinv(ranks + 1, size - ranks, tail)) for tail in (0.025, 0.975))
    ax = canvas.axes(ax)
    ax.fill_between(expected, low, high, color=canvas.FAINT, alpha=0.2, linewidth=0)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=canvas.FAINT, linewidth=0.8)
    ax.plot(expected, values[ranks], "o", color=canvas.MAIN, markersize=3)
    return canvas.finish(ax, "Normal quantile", f"{kind.capitalize()} residual")


@needs(ROWS, ONE_MEAN, MAXIMUM)
def influence(fit: Fit, ax: Axes | None = None) -> Figure:
    """Standardised residuals against leverage. The area is Cook's distance, and the largest are labelled.

    Examples
    --------
    >>> import glmstats as gs
    >>> len(gs.plot.influence(gs.ols("income ~ age", gs.datasets.election())).axes[0].texts)
    3
    """
    return draw_influence(table_of_influence(fit), ax)


def draw_influence(table: pd.DataFrame, ax: Axes | None) -> Figure:
    table = table.dropna(subset=["cooks_distance", "standardised_residual"])
    leverage, residual, cook = (
        table[name].to_numpy() for name in ("leverage", "standardised_residual", "cooks_distance")
    )
    largest = pd.Series(cook).nlargest(canvas.MOST_POINTS // 10).index.to_numpy()
    shown = np.union1d(some_rows(len(table), canvas.MOST_POINTS), largest)
    ax = canvas.axes(ax)
    ax.axhline(0, color=canvas.FAINT, linewidth=0.8)
    # A few sizes, each drawn as one line of markers, keep the vector image small.
    steps = np.ceil(5 * np.sqrt(cook[shown] / (cook.max(initial=0) or 1))).clip(1)
    for step in np.unique(steps):
        rows = shown[steps == step]
        ax.plot(
            leverage[rows],
            residual[rows],
            "o",
            color=canvas.MAIN,
            markersize=2.4 * step,
            alpha=0.4,
            markeredgewidth=0,
        )
    for row, (offset, side) in zip(sorted(largest[: len(_PLACES)], key=leverage.item), _PLACES, strict=False):
        label = text.printable(str(table.index[row]))
        ax.annotate(
            label,
            (leverage[row], residual[row]),
            offset,
            horizontalalignment=side,
            textcoords="offset points",
            fontsize="small",
            **canvas.as_typed(),
        )
    ax.margins(0.12)
    return canvas.finish(ax, "Leverage", "Standardised residual", "Area shows Cook's distance")
