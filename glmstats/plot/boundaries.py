"""The decision boundary between two classes."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glmstats import text
from glmstats.arrays import Vector, floats, quantiles
from glmstats.design.columns import Columns
from glmstats.errors import InputError
from glmstats.inference.variables import Variables
from glmstats.models.capabilities import (
    BINOMIAL,
    ROWS,
    needs,
)
from glmstats.models.fit import Fit
from glmstats.plot import canvas
from glmstats.plot.curves import numeric_predictors

_GRID_POINTS = 150


def _typical_offset(fit: Fit) -> float:
    return (
        0.0 if fit.sample.offset is None else float(quantiles(fit.sample.offset, fit.population_weights, 0.5))
    )


@needs(ROWS, BINOMIAL)
def boundary(
    fit: Fit, ax: Axes | None = None, *, x: str | None = None, y: str | None = None, threshold: float = 0.5
) -> Figure:
    """The two classes over two numeric predictors, with the line where the probability is ``threshold``.

    The line is a contour of the model's own predictions, so it curves when the formula does. Any other
    predictors stand at their typical values.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ poly(age, 2) + conservatism", gs.datasets.election())
    >>> gs.plot.boundary(fit).axes[0].get_ylabel()
    'conservatism'
    """
    variables = Variables(fit)
    numeric = numeric_predictors(variables)
    names = [x, y] if x and y else numeric if x is y else []
    variables.check(filter(None, names))
    if len(set(names)) != 2 or not set(names) <= set(numeric) or not 0 < threshold < 1:
        raise InputError(
            "A decision boundary needs a threshold between 0 and 1, and two numeric predictors. If the "
            "model has more, name both as x and y."
        )
    across, up = (variables.numbers(str(name)) for name in names)
    grid = np.meshgrid(*(np.linspace(values.min(), values.max(), _GRID_POINTS) for values in (across, up)))
    margin = _margin(variables, dict(zip(map(str, names), grid, strict=True)), threshold)
    ax = canvas.axes(ax, (6.0, 4.8))
    shown = canvas.thinned(len(across))
    bound = float(np.nanmax(np.abs(margin), initial=0)) + 1
    ax.contourf(
        *grid, margin, [-bound, 0, bound], cmap=ListedColormap([canvas.MAIN, canvas.ACCENT]), alpha=0.08
    )
    if (margin > 0).any() and (margin < 0).any():
        ax.contour(*grid, margin, [0], colors="black", linewidths=1.3)
    is_event = fit.sample.y[shown] >= 0.5
    handles = []
    for rows, colour, marker in ((shown[is_event], canvas.ACCENT, "o"), (shown[~is_event], canvas.MAIN, "x")):
        handles += ax.plot(
            across[rows],
            up[rows],
            marker,
            color=colour,
            markersize=4,
            alpha=0.7,
            clip_on=False,
            in_layout=False,
        )
    event = fit.terms.outcome.describe() if fit.event else "mostly successes"
    line = Line2D([], [], color="black", linewidth=1.3)
    canvas.legend(ax, [*handles, line], [event, "otherwise", f"probability {text.plain(threshold)}"])
    return canvas.finish(ax, str(names[0]), str(names[1]), canvas.caution(fit.status))


def _margin(variables: Variables, grid: Mapping[str, Vector], threshold: float) -> Vector:
    """How far each point of the grid is above the threshold, on the link scale."""
    fit = variables.fit
    shape = next(iter(grid.values())).shape
    typical: Columns = variables.at([{}], variables.names).rows(np.zeros(shape[0] * shape[1], dtype=np.intp))
    design = fit.terms.encoder.encode(
        typical.replacing({name: values.ravel() for name, values in grid.items()})
    )
    link = fit.family.link
    eta = fit.likelihood.predict(fit.coefs.for_effects, design, None, "linear")[0]
    cut = link.predictor(np.array([threshold]))
    margin = (eta + _typical_offset(fit) - cut) * np.sign(link.slope(cut))
    if fit.coefs.non_estimable is not None and not np.isfinite(margin).any():
        # Complete separation leaves a gap in which any line fits. Draw one through its middle.
        rising = (fit.coefs.non_estimable.separating_directions @ fit.coefs.non_estimable.rays).toarray()
        moves = np.array([design.times(direction) for direction in rising.T])
        margin = (moves / np.abs(moves).max(axis=1, keepdims=True).clip(1e-300)).sum(axis=0)
    return floats(np.clip(margin, -1e3, 1e3)).reshape(shape)
