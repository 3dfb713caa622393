"""Estimates with their limits, one to a row: the forest plot, and the groups of a mixed model."""

from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glmstats.core import text
from glmstats.core.arrays import Vector, floats
from glmstats.core.errors import InputError, check_choice
from glmstats.core.intervals import as_corrected, is_corrected
from glmstats.core.tables import Layout, in_round_units, outline
from glmstats.inference.interpretation.effects import EffectOptions, effects
from glmstats.inference.random_effects import random_effects as table_of_effects
from glmstats.models.capabilities import GROUPS, LIKELIHOOD, ROWS, Selection, needs, needs_if_model
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.plot import canvas

#: More rows than this cannot be read, so those with the smallest p-values are drawn.
MOST_ROWS = 60
#: A longer label loses its middle. It keeps so many letters of its end, where the unit stands.
_LONGEST = 48
_END = 18
#: The figure widens for each letter of a label beyond these.
_USUAL_LETTERS = 24
_INCHES_PER_LETTER = 0.1
_MOST_LABELLED = 25
_MOST_GROUPS = 200


def forest_size(table: pd.DataFrame, *, figures: bool = True) -> tuple[float, float]:
    labels = [_shortened(label) for label, _, _ in outline(table)]
    extra = _INCHES_PER_LETTER * max(max(map(text.width, labels), default=0) - _USUAL_LETTERS, 0)
    return (7.6 if figures else 4.2) + extra, 0.9 + 0.26 * min(len(labels), MOST_ROWS)


def _shortened(label: str) -> str:
    return text.printable(label if len(label) <= _LONGEST else f"{label[: _LONGEST - _END]}…{label[-_END:]}")


@needs_if_model(ROWS, LIKELIHOOD)
def forest(
    fit: Fit | Selection | pd.DataFrame,
    ax: Axes | None = None,
    *,
    figures: bool = True,
    **options: Unpack[EffectOptions],
) -> Figure:
    """Each effect with its interval, from a fit and the options of ``effects``, or from such a table.

    It also draws ``subgroups``. An arrow marks an estimate or limit that is infinite, and ``figures``
    prints the numbers on the right.

    Examples
    --------
    >>> import glmstats as gs
    >>> figure = gs.plot.forest(gs.logit("vote ~ age + party", gs.datasets.election()), per={"age": 10})
    >>> figure.axes[0].get_xscale()
    'log'
    """
    if isinstance(fit, pd.DataFrame) and options:
        raise InputError(
            f"A table is drawn as it stands. Give {next(iter(options))} to the call that made it."
        )
    table = in_round_units(fit if isinstance(fit, pd.DataFrame) else effects(fit, **options))
    if table.empty or not {"estimate", "low", "high"} <= set(table):
        raise InputError(
            "A forest plot needs effects to show: a fit with predictors, or a table from effects."
        )
    table = as_corrected(table)
    layout = Layout.of(table)
    is_ratio = "estimate" in layout.ratios
    remarks = [
        "Corrected for overdispersion" if is_corrected(table) else "",
        canvas.caution(layout.status),
    ]
    if len(table) > MOST_ROWS:
        remarks.insert(0, f"The {MOST_ROWS} clearest of {len(table):,} rows")
        p_values = table["p_value"].fillna(2) if "p_value" in table else np.zeros(len(table))
        table = table.iloc[
            np.sort(np.lexsort((table["estimate"] == (1 if is_ratio else 0), p_values))[:MOST_ROWS])
        ]
    lines = list(outline(table))
    places = floats([number for number, (_, _, row) in enumerate(lines) if row is not None])
    values = floats(table[["estimate", "low", "high"]].T)
    is_reference = table.index.isin(layout.references)
    ax = canvas.axes(ax, forest_size(table, figures=figures))
    series = [(values, places, canvas.MAIN)]
    if "crude_estimate" in table:
        crude = floats(table[["crude_estimate", "crude_low", "crude_high"]].T)
        series.append((np.where(is_reference, np.nan, crude), places + 0.32, canvas.FAINT))
    _draw(ax, series, is_reference, is_ratio)
    if len(series) > 1:
        canvas.legend(
            ax, [Line2D([], [], marker="s", color=colour) for *_, colour in series], ["adjusted", "crude"]
        )
    _label(ax, lines)
    if figures:
        _print_figures(ax, table, places, values, is_reference)
    measure = layout.measure.capitalize()
    return canvas.finish(
        ax,
        str(table.attrs.get("title", measure)) if figures else measure,
        "",
        ". ".join(filter(None, remarks)),
    )


def _label(ax: Axes, lines: list[tuple[str, bool, int | None]]) -> None:
    ax.set_yticks(range(len(lines)), [_shortened(label) for label, _, _ in lines], **canvas.as_typed())
    has_levels = any(is_level for _, is_level, _ in lines)
    for tick, (_, is_level, _) in zip(ax.get_yticklabels(), lines, strict=True):
        tick.set_fontweight("bold" if has_levels and not is_level else "normal")
    ax.set_ylim(len(lines) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def _print_figures(
    ax: Axes, table: pd.DataFrame, places: Vector, values: Vector, is_reference: np.ndarray
) -> None:
    style: dict[str, Any] = {
        "transform": ax.get_yaxis_transform(),
        "va": "center",
        "fontsize": "small",
        **canvas.as_typed(),
    }
    for place, row, is_base in zip(places, values.T, is_reference, strict=True):
        ax.text(1.02, place, "reference" if is_base else text.interval(*row), **style)
    for place, p_value in zip(places, table.get("p_interaction", ()), strict=False):
        if not np.isnan(p_value):
            ax.text(1.02, place - 1, f"interaction {text.p_phrase(p_value)}", fontstyle="italic", **style)


def _draw(
    ax: Axes, series: list[tuple[Vector, Vector, str]], is_reference: np.ndarray, is_ratio: bool
) -> None:
    """Each series has estimates and limits, their places down the plot, and a colour."""
    with np.errstate(all="ignore"):
        on_axis = [np.log(values) if is_ratio else values for values, _, _ in series]
    finite = np.append(floats(on_axis)[np.isfinite(floats(on_axis))], 0.0)
    if is_ratio:
        finite = np.clip(finite, -30, 30)
    margin = 0.08 * float(np.ptp(finite)) or 1.0
    ends = np.array([finite.min() - margin, finite.max() + margin])
    limits = np.exp(ends) if is_ratio else ends
    ax.axvline(1 if is_ratio else 0, color=canvas.FAINT, linewidth=0.8)
    for linear, (values, rows, colour) in zip(on_axis, series, strict=True):
        placed = np.clip(values, *limits)
        ax.hlines(rows, placed[1], placed[2], color=colour, linewidth=1.6)
        inside = (linear[0] >= ends[0]) & (linear[0] <= ends[1])
        for chosen, face in ((inside & ~is_reference, colour), (inside & is_reference, "white")):
            ax.plot(placed[0][chosen], rows[chosen], "s", markersize=5, color=colour, markerfacecolor=face)
        for end, beyond, marker in ((limits[0], linear < ends[0], "<"), (limits[1], linear > ends[1], ">")):
            off = rows[beyond.any(axis=0)]
            ax.plot(np.full(len(off), end), off, marker, color=canvas.ACCENT, clip_on=False, in_layout=False)
    if is_ratio:
        ax.set_xscale("log")
        canvas.ratio_ticks(ax.xaxis, float(np.ptp(ends)))
    ax.set_xlim(*limits)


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
