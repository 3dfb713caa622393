"""Plots of how a fit came about: its loss by iteration, and its penalty's path and scores."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from glmstats.core.errors import InputError
from glmstats.models.capabilities import LIKELIHOOD, ROWS, needs
from glmstats.models.fit import Fit
from glmstats.plot import canvas
from glmstats.prediction.glm_cv import CrossValidation

#: A path draws this many of the largest coefficients, and names the first few.
_MOST_PATHS = 60
_NAMED = 6


@needs(ROWS, LIKELIHOOD)
def loss(fit: Fit, ax: Axes | None = None) -> Figure:
    """The mean loss at each iteration. After gradient descent, a line marks the least possible.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.plot.loss(gs.logit("vote ~ age + party", gs.datasets.election(), solver="gd")).axes[0].get_xlabel()
    'Iteration'
    """
    losses = fit.history["loss"]
    ax = canvas.axes(ax)
    shown = losses.iloc[
        np.unique(np.linspace(0, len(losses) - 1, canvas.MOST_POINTS // 3).round().astype(np.intp))
    ]
    lines = ax.plot(
        shown.index, shown, color=canvas.MAIN, marker="o" if len(shown) < 40 else "", markersize=3.5
    )
    if (descent := fit.optimum.solution.descent) is not None:
        least = descent.least_deviance
        lines.append(
            ax.axhline(
                least * losses.iloc[0] / fit.optimum.solution.history[0],
                color=canvas.ACCENT,
                linestyle="--",
                linewidth=1,
            )
        )
        canvas.legend(ax, lines, ["descent", "maximum likelihood"], "upper right")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return canvas.finish(
        ax, "Iteration", "Mean loss", f"{fit.status.capitalize()}, at a mean loss of {losses.iloc[-1]:.4g}"
    )


def _along_strengths(found: object, ax: Axes | None) -> Axes:
    if not isinstance(found, CrossValidation):
        raise InputError(f"This plots a result of glm_cv, not a {type(found).__name__}.")
    ax = canvas.axes(ax)
    ax.set_xscale("log")
    ax.axvline(found.alpha, color="black", linewidth=0.8, linestyle="--")
    return ax


def path(found: CrossValidation, ax: Axes | None = None) -> Figure:
    """Each coefficient, for one standard deviation of its column, along the penalties that ``glm_cv`` tried.

    Examples
    --------
    >>> import glmstats as gs
    >>> found = gs.glm_cv("vote ~ age + income", gs.datasets.election(), family="binomial")
    >>> gs.plot.path(found).axes[0].get_xscale()
    'log'
    """
    ax = _along_strengths(found, ax)
    alphas = found.scores.alphas
    values = found.scores.standardised
    names = found.best.terms.structure.names
    sizes = np.abs(values).sum(axis=0)
    order = [column for column in np.argsort(-sizes, kind="stable")[:_MOST_PATHS] if sizes[column] > 0]
    ax.axhline(0, color=canvas.FAINT, linewidth=0.8)
    ax.plot(alphas, values[:, order[_NAMED:]], color=canvas.FAINT, linewidth=0.7, alpha=0.6)
    lines = [
        ax.plot(alphas, values[:, column], color=colour)[0]
        for column, colour in zip(order[:_NAMED], canvas.COLOURS, strict=False)
    ]
    canvas.legend(ax, lines, list(names[order[:_NAMED]]))
    return canvas.finish(
        ax,
        "Strength of the penalty (alpha)",
        "Standardised coefficient",
        "The dashed line is the strength chosen",
    )


def cv_curve(found: CrossValidation, ax: Axes | None = None) -> Figure:
    """The cross-validated score at each penalty, with a band of one standard error.

    Examples
    --------
    >>> import glmstats as gs
    >>> found = gs.glm_cv("vote ~ age + income", gs.datasets.election(), family="binomial", score="auc")
    >>> gs.plot.cv_curve(found).axes[0].get_ylabel()
    'Cross-validated AUC'
    """
    ax = _along_strengths(found, ax)
    curve = found.scores
    with np.errstate(invalid="ignore"):
        ax.fill_between(
            curve.alphas,
            curve.scores - curve.errors,
            curve.scores + curve.errors,
            color=canvas.MAIN,
            alpha=0.16,
            linewidth=0,
        )
    ax.plot(curve.alphas, curve.scores, color=canvas.MAIN)
    marks = ((curve.best, "o", canvas.ACCENT), (curve.within_one, "s", canvas.COLOURS[2]))
    points = [
        ax.plot(curve.alphas[place], curve.scores[place], mark, color=colour)[0]
        for place, mark, colour in marks
    ]
    canvas.legend(ax, points, ["best score", "within one error"])
    return canvas.finish(
        ax,
        "Strength of the penalty (alpha)",
        f"Cross-validated {found.search.score.label}",
        "The dashed line is the strength chosen",
    )
