"""The picture of what an audit found."""

from collections.abc import Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glmstats.auditing.rates import rates_along
from glmstats.auditing.result import Audit
from glmstats.core import text
from glmstats.core.errors import InputError
from glmstats.design.columns import Categories
from glmstats.design.formula.rules import in_words
from glmstats.plot import canvas
from glmstats.plot.probabilities import SQUARE, percent, reliability
from glmstats.prediction.calibration import calibration_of

#: Bands that span more than this ratio, and crowd its lower tenth, get a logarithmic axis.
_SKEWED_FROM = 30


def audit(result: Audit, ax: Axes | None = None, *, labels: Mapping[str, str] | None = None) -> Figure:
    """The defect: stated and observed rates, along the predictor or in the group where they part most.

    The observed rates have 95% limits. For a wrong base rate or slope, or with no defect, this is the
    reliability diagram. ``labels`` gives predictors other names.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("I(income >= 20) ~ age + education", gs.datasets.election())
    >>> gs.plot.audit(gs.audit(fit)).axes[0].get_xlabel()
    'age'
    """
    if not isinstance(result, Audit):
        raise InputError(f"This plot takes the result of audit, not a {type(result).__name__}.")
    answer = result.answer
    if (found := rates_along(answer)) is None:
        return reliability(calibration_of(answer.scored, 0.95, 0), ax)
    name, subsets = found
    labels = labels or {}
    ax = canvas.axes(ax, SQUARE)
    column = answer.examined.features[name]
    values = [value for _, table in subsets for value in table["value"]]
    is_factor = isinstance(column, Categories)
    levels = [each for each in column.levels if each in values] if isinstance(column, Categories) else []
    entries: dict[str, Artist] = {
        "stated": Line2D(
            [],
            [],
            color=canvas.FAINT,
            linestyle="" if is_factor else "-",
            marker="_" * is_factor,
            markersize=14,
        ),
        "observed, with 95% limits": Line2D(
            [], [], color=canvas.FAINT, marker="o", linestyle="", markersize=4
        ),
    }
    for number, (conditions, table) in enumerate(subsets):
        colour = canvas.COLOURS[number]
        x = table["value"].map(levels.index) + 0.15 * number if is_factor else table["value"]
        (line,) = ax.plot(x, table["stated"], "_" if is_factor else "-", color=colour, markersize=14)
        ax.vlines(x, table["low"], table["high"], color=colour, linewidth=1, alpha=0.6)
        ax.plot(x, table["observed"], "o", color=colour, markersize=4)
        if len(subsets) > 1:
            entries[in_words(conditions, labels)] = line
    if is_factor:
        canvas.level_ticks(ax, list(map(text.plain, levels)))
    elif max(values) > _SKEWED_FROM * min(values) > 0 and np.median(values) < max(values) / 10:
        ax.set_xscale("log")
        canvas.ratio_ticks(ax.xaxis, np.log(max(values) / min(values)))
    ax.set_ylim(0, min(1.0, 1.25 * ax.get_ylim()[1]))
    ax.yaxis.set_major_formatter(percent)
    canvas.legend(ax, list(entries.values()), list(entries))
    where = (
        f", where {in_words(subsets[0].conditions, labels)}"
        if len(subsets) == 1 and subsets[0].conditions
        else ""
    )
    return canvas.finish(ax, f"{labels.get(name, name)}{where}", f"Share with {answer.scored.outcome}")
