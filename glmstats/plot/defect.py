"""The picture of what an audit found."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glmstats.auditing.answer import Answer
from glmstats.auditing.audit import audit as audit_of
from glmstats.auditing.rates import rates_along
from glmstats.auditing.result import Audit
from glmstats.core import text
from glmstats.core.errors import InputError
from glmstats.design.columns import Categories
from glmstats.design.formula.rules import in_words
from glmstats.inference.interpretation.labels import Labels
from glmstats.models.capabilities import PROBABILITIES, Selection, as_model, needs_if_model
from glmstats.models.model import Model
from glmstats.plot import canvas
from glmstats.plot.probabilities import SQUARE, percent, reliability
from glmstats.prediction.calibration import Calibration, calibration_of

#: Bands are spaced evenly if half of them would crowd into this share of the axis.
_CROWDED = 0.15
#: The room for the legend, as a share of the rates' range.
_ROOM = 0.2


@needs_if_model(PROBABILITIES)
def audit(
    result: Audit | Model | Selection, ax: Axes | None = None, *, labels: Mapping[str, str] | None = None
) -> Figure:
    """The defect: stated and observed rates, along the predictor or in the group where they part most.

    It takes the result of ``audit``, or a fit to audit. The observed rates have 95% limits. For a wrong base
    rate or slope, or with no defect, this is the reliability diagram. ``labels`` gives predictors other
    names.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("I(income >= 20) ~ age + education", gs.datasets.election())
    >>> gs.plot.audit(gs.audit(fit)).axes[0].get_xlabel()
    'age'
    """
    if (model := as_model(result)) is not None:
        result = audit_of(model)
    if not isinstance(result, Audit):
        raise InputError(f"This plot takes a fit or the result of audit, not a {type(result).__name__}.")
    return draw_answer(result.answer, ax, labels=labels)


def draw_answer(
    answer: Answer, ax: Axes | None, *, labels: Mapping[str, str] | None, evidence: Calibration | None = None
) -> Figure:
    """``evidence`` is the calibration of the rows audited, if that is at hand."""
    if (found := rates_along(answer)) is None:
        return reliability(evidence or calibration_of(answer.scored, 0.95, 0), ax)
    name, subsets = found
    labels = labels or {}
    scored = answer.scored
    outcome = scored.outcome
    if scored.model is not None and not scored.is_part:
        outcome = Labels.of(scored.model.terms, labels).outcome(scored.model.terms.outcome)
    ax = canvas.axes(ax, SQUARE)
    values = sorted({value for _, table in subsets for value in table["value"]}, key=_order(answer, name))
    is_factor = isinstance(answer.examined.features[name], Categories)
    is_spaced_evenly = is_factor or np.median(values) - values[0] < _CROWDED * (values[-1] - values[0])
    stated_style: dict[str, Any] = {"marker": "_", "linestyle": "", "markersize": 14} if is_factor else {}
    key = canvas.MAIN if len(subsets) == 1 else canvas.FAINT
    entries: dict[str, Artist] = {
        "stated": Line2D([], [], color=key, **stated_style),
        "observed, with 95% limits": Line2D([], [], color=key, marker="o", linestyle="", markersize=4),
    }
    for number, (conditions, table) in enumerate(subsets):
        colour = canvas.COLOURS[number]
        x = table["value"].map(values.index) + 0.15 * number if is_spaced_evenly else table["value"]
        (line,) = ax.plot(x, table["stated"], color=colour, **stated_style)
        ax.vlines(x, table["low"], table["high"], color=colour, linewidth=1, alpha=0.6)
        ax.plot(x, table["observed"], "o", color=colour, markersize=4, clip_on=False)
        if len(subsets) > 1:
            entries[in_words(conditions, labels)] = line
    if is_spaced_evenly:
        canvas.level_ticks(ax, [text.plain(each) if is_factor else text.rounded(each, 3) for each in values])
    low, high = ax.get_ylim()
    ax.set_ylim(max(low - _ROOM * (high - low), 0), min(high + _ROOM * (high - low), 1))
    ax.yaxis.set_major_formatter(percent)
    canvas.legend(ax, list(entries.values()), list(entries))
    along = labels.get(name, name)
    if len(subsets) == 1 and subsets[0].conditions:
        along += f", where {in_words(subsets[0].conditions, labels)}"
    return canvas.finish(ax, along, f"Share with {outcome}")


def _order(answer: Answer, name: str) -> Callable[[Any], float]:
    column = answer.examined.features[name]
    return column.levels.index if isinstance(column, Categories) else float
