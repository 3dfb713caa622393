"""The plot of a mixed model's groups."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glmstats import text
from glmstats.errors import check_choice
from glmstats.inference.random_effects import random_effects as table_of_effects
from glmstats.models.capabilities import GROUPS, needs
from glmstats.models.model import Model
from glmstats.plot import canvas

_MOST_LABELLED = 25
_MOST_GROUPS = 200


@needs(GROUPS)
def random_effects(
    fit: Model, ax: Axes | None = None, *, factor: str | None = None, level: float = 0.95
) -> Figure:
    """One grouping factor's effects in order, with their limits; by default the first factor's.

    Of more than 200 groups, that many are drawn, evenly spaced in rank.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + (1 | education)", gs.datasets.election())
    >>> len(gs.plot.random_effects(fit).axes[0].get_yticks())
    3
    """
    factor = factor or str(fit.group_sd.index[0])
    check_choice("factor", factor, fit.group_sd.index)
    table = table_of_effects(fit, level=level)
    table = table[table["factor"] == factor].sort_values("estimate", kind="stable")
    ranks = np.unique(np.linspace(0, len(table) - 1, _MOST_GROUPS).round().astype(np.intp))
    shown = table.iloc[ranks]
    is_labelled = len(table) <= _MOST_LABELLED
    ax = canvas.axes(ax)
    ax.axvline(0, color="black", linewidth=0.8)
    colour = canvas.COLOURS[0]
    ax.hlines(
        ranks + 1,
        shown["low"],
        shown["high"],
        color=colour,
        linewidth=1.2 if is_labelled else 0.6,
        alpha=0.55,
    )
    ax.plot(shown["estimate"], ranks + 1, "o", color=colour, markersize=4 if is_labelled else 1.5)
    if is_labelled:
        ax.set_yticks(
            ranks + 1, [text.printable(text.plain(each)) for each in shown["level"]], **canvas.as_typed()
        )
    scale = f"Effect on the {fit.family.link.name} scale, with {text.percent(level)} limits"
    return canvas.finish(ax, scale, factor if is_labelled else f"Rank of {factor}")
