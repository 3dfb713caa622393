"""Plots of predictions against outcomes, and of the decisions made from them."""

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glmstats.core import text
from glmstats.core.arguments import Labelled, Values
from glmstats.core.errors import InputError
from glmstats.core.tables import Layout
from glmstats.models.capabilities import BINOMIAL, ONE_MEAN, Selection, needs_if_model
from glmstats.models.model import Model
from glmstats.plot import canvas
from glmstats.plot.canvas import data_and_axes
from glmstats.prediction import thresholds
from glmstats.prediction.actual_expected import By
from glmstats.prediction.actual_expected import actual_expected as totals_by_group
from glmstats.prediction.calibration import Calibration, calibration
from glmstats.prediction.scoring import ScoringOptions

SQUARE = (4.6, 4.2)
_OF_THE_FIRST = "glmstats-first"
type _Judged = Model | Selection | Calibration | Values
#: The bars of exposure fill this share of the height.
_BARS = 0.25


class CalibrationOptions(ScoringOptions, total=False):
    prevalence: float | None
    level: float
    seed: int


class DecisionOptions(ScoringOptions, total=False):
    prevalence: float | None
    cutoffs: float | Iterable[float] | None


def _name(ax: Axes, label: str | None) -> str:
    return f"model {len(canvas.series(ax)) + 1}" if label is None else label


def _calibration(fit: Any, data: Any, options: CalibrationOptions) -> Calibration:
    evidence = fit if isinstance(fit, Calibration) else calibration(fit, data, **options)
    if not evidence.is_binary:
        raise InputError("This plot is of probabilities. For counts and amounts, use plot.actual_expected.")
    return evidence


def _rows(evidence: Calibration) -> str:
    return "held-out rows" if evidence.is_held_out else "rows fitted"


def percent(share: float, _: float) -> str:
    return f"{100 * share:.6g}%"


def _in_percent(ax: Axes) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(percent)


@needs_if_model(BINOMIAL)
def reliability(
    fit: _Judged,
    *rest: Axes | Labelled | Values | None,
    ax: Axes | None = None,
    data: Labelled | Values | None = None,
    label: str | None = None,
    **options: Unpack[CalibrationOptions],
) -> Figure:
    """The isotonic (CORP) reliability diagram, of a model or of a result of ``calibration``.

    True probabilities follow the diagonal, and stay inside the band at most places. The bars along the
    bottom show where the predictions lie. The other arguments are those of ``calibration``, so
    ``reliability(y, p)`` works too. Several on one ``ax`` get their own colours, and each its ``label``.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.plot.reliability(gs.logit("vote ~ age + party", gs.datasets.election())).axes[0].get_xlabel()
    'Stated probability'
    """
    data, ax = data_and_axes(rest, data, ax)
    evidence = _calibration(fit, data, options)
    ax = canvas.axes(ax, SQUARE)
    curve = evidence.curve
    top = min(1.0, 1.15 * float(curve["probability"].max()))
    height = min(1.0, max(top, 1.05 * float(curve["observed"].max()))) * 1.005
    others: dict[str, Artist] = {}
    if canvas.series(ax):  # the first one's band and bars would be taken for those of all
        top, height = max(top, ax.get_xlim()[1]), max(height, ax.get_ylim()[1])
        for artist in ax.findobj(lambda each: each.get_gid() == _OF_THE_FIRST):
            artist.remove()
    else:
        counts, edges = np.histogram(curve["probability"], 25, (0, top), weights=curve["n"])
        others[f"{text.percent(evidence.level)} band, if true"] = ax.fill_between(
            curve["probability"],
            curve["low"],
            curve["high"],
            color=canvas.FAINT,
            alpha=0.25,
            linewidth=0,
            gid=_OF_THE_FIRST,
        )
        others["share of rows"] = ax.stairs(
            0.15 * top * counts / counts.max(),
            edges,
            fill=True,
            color=canvas.COLOURS[4],
            alpha=0.45,
            gid=_OF_THE_FIRST,
        )
        ax.plot([0, 1], [0, 1], color=canvas.FAINT, linewidth=0.8)
    (line,) = ax.plot(
        curve["probability"],
        curve["observed"],
        color=canvas.MAIN,
        marker="o" if len(curve) < 20 else "",
        markersize=4,
    )
    ax.set(xlim=(0, top), ylim=(0, height))
    _in_percent(ax)
    if label is None and len(earlier := canvas.series(ax)) == 1 and earlier[0].get_label() == "observed":
        earlier[0].set_label("model 1")
    canvas.add_series(
        ax, line, "observed" if label is None and others else _name(ax, label), "upper left", others
    )
    return canvas.finish(ax, "Stated probability", "Observed share", f"Reliability, {_rows(evidence)}")


@needs_if_model(BINOMIAL)
def roc(
    fit: _Judged,
    *rest: Axes | Labelled | Values | None,
    ax: Axes | None = None,
    data: Labelled | Values | None = None,
    label: str | None = None,
    **options: Unpack[CalibrationOptions],
) -> Figure:
    """The ROC curve. The arguments are those of ``reliability``.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.plot.roc(gs.calibration([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])).axes[0].get_title("left")
    'ROC, held-out rows: AUC 0.750'
    """
    data, ax = data_and_axes(rest, data, ax)
    evidence = _calibration(fit, data, options)
    ax = canvas.axes(ax, SQUARE)
    ax.plot([0, 1], [0, 1], color=canvas.FAINT, linewidth=0.8)
    (line,) = ax.plot(evidence.roc["false_positive_rate"], evidence.roc["recall"])
    area = f"AUC {evidence.auc.estimate:.3f}"
    canvas.add_series(ax, line, f"{_name(ax, label)}: {area}", "lower right")
    _in_percent(ax)
    return canvas.finish(
        ax,
        "False positives (1 - specificity)",
        "Recall (sensitivity)",
        f"ROC, {_rows(evidence)}" + (f": {area}" if len(canvas.series(ax)) == 1 else ""),
    )


@needs_if_model(BINOMIAL)
def precision_recall(
    fit: _Judged,
    *rest: Axes | Labelled | Values | None,
    ax: Axes | None = None,
    data: Labelled | Values | None = None,
    label: str | None = None,
    **options: Unpack[CalibrationOptions],
) -> Figure:
    """Precision against recall, at the real prevalence. The arguments are those of ``reliability``.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.plot.precision_recall(gs.calibration([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])).axes[0].get_ylabel()
    'Precision'
    """
    data, ax = data_and_axes(rest, data, ax)
    evidence = _calibration(fit, data, options)
    ax = canvas.axes(ax, SQUARE)
    recall, precision = (evidence.precision_recall[name].to_numpy() for name in ("recall", "precision"))
    chance = ax.axhline(evidence.rate, color=canvas.FAINT, linewidth=0.8)
    (line,) = ax.step(
        np.append(0, recall), np.append(precision[0], precision), where="pre", color=canvas.MAIN
    )
    ax.set_ylim(0, 1.03)
    _in_percent(ax)
    canvas.add_series(
        ax,
        line,
        f"{_name(ax, label)}: {evidence.average_precision:.3f} on average",
        "best",
        {"chance": chance},
    )
    return canvas.finish(ax, "Recall (sensitivity)", "Precision", f"Precision, {_rows(evidence)}")


@needs_if_model(BINOMIAL)
def decision_curve(
    fit: Model | Selection | Values,
    *rest: Axes | Labelled | Values | None,
    ax: Axes | None = None,
    data: Labelled | Values | None = None,
    label: str | None = None,
    **options: Unpack[DecisionOptions],
) -> Figure:
    """Net benefit by cut-off, from a model and the options of ``decision_curve``, or from its table.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.plot.decision_curve(gs.logit("vote ~ age + party", gs.datasets.election())).axes[0].get_ylabel()
    'Net benefit'
    """
    data, ax = data_and_axes(rest, data, ax)
    table = fit if isinstance(fit, pd.DataFrame) else thresholds.decision_curve(fit, data, **options)
    if "net_benefit" not in table:
        raise InputError(
            "fit takes a model, outcomes, or a table from decision_curve, and not another table."
        )
    ax = canvas.axes(ax)
    top = max(float(table[["net_benefit", "treat_all"]].max().max()), 1e-6)
    if canvas.series(ax):
        top = max(top, ax.get_ylim()[1] / 1.1)
    (line,) = ax.plot(table.index, table["net_benefit"])
    others = {
        words: ax.plot(table.index, table[name], style, color=canvas.FAINT)[0]
        for words, name, style in (
            ("act on everyone", "treat_all", "--"),
            ("act on no one", "treat_none", ":"),
        )
    }
    ax.set_ylim(-0.25 * top, 1.1 * top)
    ax.xaxis.set_major_formatter(percent)
    canvas.add_series(ax, line, f"act on {_name(ax, label)}", "upper right", others)
    return canvas.finish(ax, "Probability at which one would act", "Net benefit", "Decision curve")


class ExperienceOptions(ScoringOptions, total=False):
    by: By | None
    bands: int
    prevalence: float | None
    level: float


@needs_if_model(ONE_MEAN)
def actual_expected(
    fit: Model | Selection | Values,
    *rest: Axes | Labelled | Values | None,
    ax: Axes | None = None,
    data: Labelled | Values | None = None,
    **options: Unpack[ExperienceOptions],
) -> Figure:
    """Observed rates with their limits, beside the expected ones, over bars of exposure.

    It takes the arguments of ``actual_expected``, or its table.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.glm("tv_news ~ age", gs.datasets.election(), family="poisson")
    >>> gs.plot.actual_expected(fit, by="age").axes[0].get_xlabel()
    'age'
    """
    data, ax = data_and_axes(rest, data, ax)
    table = fit if isinstance(fit, pd.DataFrame) else totals_by_group(fit, data, **options)
    if not {"exposure", "observed", "expected", "low", "high"} <= set(table):
        raise InputError("This plot takes a model, or a table from actual_expected.")
    ax = canvas.axes(ax)
    places = np.arange(len(table))
    observed, expected = (table[name] / table["exposure"] for name in ("observed", "expected"))
    bars = ax.bar(
        places,
        _BARS * table["exposure"] / table["exposure"].max(),
        color=canvas.FAINT,
        alpha=0.2,
        transform=ax.get_xaxis_transform(),
    )
    ax.vlines(places, table["low"] * expected, table["high"] * expected, color=canvas.MAIN)
    lines = [
        *ax.plot(places, observed, "o", color=canvas.MAIN, markersize=4),
        *ax.plot(
            places,
            expected,
            "_-" if table.index.name == "predicted" else "_",
            color=canvas.ACCENT,
            markersize=12,
            markeredgewidth=2,
        ),
    ]
    if (observed >= 0).all():
        ax.set_ylim(bottom=0)
    canvas.level_ticks(ax, list(map(text.level, table.index)))
    canvas.legend(ax, [*lines, bars[0]], ["actual", "expected", "share of exposure"])
    return canvas.finish(ax, str(table.index.name), Layout.of(table).measure, "Actual against expected")
