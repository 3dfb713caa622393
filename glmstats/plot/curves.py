"""What a model predicts along one predictor, and its decision boundary along two."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glmstats.core import text
from glmstats.core.arrays import Vector, floats, quantiles
from glmstats.core.errors import InputError
from glmstats.core.intervals import as_corrected
from glmstats.design.columns import Columns
from glmstats.inference.averages import Averages, at_setting, means_along
from glmstats.inference.interpretation import dose_response
from glmstats.inference.interpretation.labels import Labels
from glmstats.inference.marginal_effects import mean_limits
from glmstats.inference.variables import Setting, Variables
from glmstats.models.capabilities import (
    BINOMIAL,
    LIKELIHOOD,
    ONE_MEAN,
    ONE_PREDICTOR,
    OUTPUTS,
    PROBABILITIES,
    ROWS,
    has,
    needs,
    require,
)
from glmstats.models.fit import Fit
from glmstats.models.rows.sample import Sample, some_rows
from glmstats.plot import canvas

_CURVE_POINTS = 81
_MOST_LEVELS = 30
_MOST_CURVES = 6
#: No eye tells a curve from one that is this near, or that is averaged over this many well-spread rows.
_VISIBLE = 1e-5
_MOST_ROWS = 5000
_GRID_POINTS = 150


def _commonest(variables: Variables, name: str, most: int) -> list[Any]:
    values = variables.representative(name)
    if len(values) <= most:
        return values
    counts = np.bincount(variables.codes(name, tuple(values)), variables.weights)
    return [values[index] for index in np.sort(np.argsort(-counts, kind="stable")[:most])]


def numeric_predictors(variables: Variables) -> list[str]:
    return [
        name for name in variables.names if not variables.levels(name) and np.ptp(variables.numbers(name)) > 0
    ]


def _spread_rows(fit: Fit) -> Sample:
    """All rows; or some that are evenly spaced, by weight, in the order of their predictions.

    A survey keeps them all, since its limits depend on how they vary between its sampling units.
    """
    rows = fit.population
    if len(rows.y) <= _MOST_ROWS or rows.strata is not None:
        return rows
    order = fit.population_order if has(fit, ONE_MEAN) else np.argsort(rows.y)
    weights = rows.population_weights
    reached = np.arange(1.0, len(order) + 1) if weights is None else np.cumsum(weights[order])
    chosen = order[np.searchsorted(reached, (np.arange(_MOST_ROWS) + 0.5) * reached[-1] / _MOST_ROWS)]
    return replace(rows.rows(np.sort(chosen)), frequencies=None, variance_weights=None, sampling_weights=None)


def _averaged(
    fit: Fit, name: str, values: Sequence[Any], held: Setting, level: float
) -> dict[str, pd.DataFrame]:
    """The average output at each value; or, by name, those of the commonest classes."""
    with np.errstate(all="ignore"):
        in_each = [
            means_along(
                Averages(each, at_setting(Variables(each, _spread_rows(each)), held)), name, values, _VISIBLE
            )
            for each in fit.completions
        ]
    outputs = {"": 0}
    if not has(fit, ONE_MEAN):
        counts = np.bincount(fit.sample.y.astype(np.intp), fit.population_weights)
        outputs = {
            str(fit.classes[each]): int(each)
            for each in np.sort(np.argsort(-counts, kind="stable")[: len(canvas.COLOURS)])
        }
    return {
        label: mean_limits(fit, [[means[output] for means in each] for each in in_each], level)
        for label, output in outputs.items()
    }


@needs(ROWS, LIKELIHOOD)
def effect(
    fit: Fit,
    variable: str,
    ax: Axes | None = None,
    *,
    reference: object = None,
    by: str | None = None,
    at: Mapping[str, object] | None = None,
    labels: Mapping[str, str] | None = None,
    level: float = 0.95,
) -> Figure:
    """The average prediction along one predictor, with its confidence band; or its dose-response curve.

    Every row is given each value in turn and keeps its others, as in ``adjusted_risks``. A model of many
    classes gets a curve for each.

    Parameters
    ----------
    reference
        Draw the effect against this value instead, such as the odds ratio, with Wald's test for a curve.
    by
        Draw a curve for each value of a second predictor; by default the first that interacts with this one.
    at
        Give every row these values of other predictors.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ ns(age, 3) + party", gs.datasets.election())
    >>> len(gs.plot.effect(fit, "age", by="party").axes[0].lines)
    3
    >>> gs.plot.effect(fit, "age", reference=40).axes[0].get_ylabel()
    'Odds ratio, against 40'
    """
    fit = fit if reference is None else fit.unshrunk
    variables = Variables(fit)
    variables.check([variable, *filter(None, [by])])
    words = Labels.of(fit.terms, labels)
    held = {name: value for name, value in variables.setting(at or {}).items() if name != variable}
    is_discrete = bool(variables.levels(variable) or variables.two_values(variable))
    if is_discrete:
        values = _commonest(variables, variable, _MOST_LEVELS)
    else:
        observed = variables.numbers(variable)
        values = np.linspace(observed.min(), observed.max(), _CURVE_POINTS).tolist()
    if by is None and has(fit, ONE_PREDICTOR):
        by = next((name for name in variables.partners(variable) if name not in held), None)
    groups = [{by: value} for value in _commonest(variables, by, _MOST_CURVES)] if by else [{}]
    remarks = [canvas.caution(fit.status)]
    curves: list[tuple[object, Setting, pd.DataFrame]] = []
    if reference is None:
        require(fit, "A curve with no reference", OUTPUTS)
        quantity = (
            f"{'Probability' if has(fit, PROBABILITIES) else 'Mean'} of {words.outcome(fit.terms.outcome)}"
        )
        for group in groups:
            averaged = _averaged(fit, variable, values, held | group, level)
            curves += [(name, group, frame) for name, frame in averaged.items()]
    else:
        reference = variables.typed(variable, reference)
        quantity = f"{fit.measure.name.capitalize()}, against {words.level(variable, reference)}"
        for group in groups:
            plan = dose_response.against(variables, variable, values, reference, held | group)
            for scale in fit.words.effect_scales(fit.terms.outcome):
                curves.append((scale.name or "", group, dose_response.response(plan, scale, level)))
            if (
                len(groups) == 1
                and not is_discrete
                and (test := dose_response.nonlinearity_test(plan)) is not None
            ):
                remarks.append(f"Test for a curve: {text.p_phrase(test.p_value)}")
    ax = canvas.axes(ax)
    named = [
        (text.separated(filter(None, (str(name), words.setting(group)))), as_corrected(frame))
        for name, group, frame in curves
    ]
    no_effect = np.nan if reference is None else float(fit.measure.is_ratio)
    _draw(ax, values, named, no_effect, is_discrete=is_discrete)
    if is_discrete:
        canvas.level_ticks(ax, [words.level(variable, value) for value in values])
    if reference is not None:
        _on_effect_scale(ax, is_ratio=fit.measure.is_ratio)
    elif has(fit, PROBABILITIES):
        ax.set_ylim(0, min(1.05 * ax.get_ylim()[1], 1.03))
    return canvas.finish(ax, words.variable(variable), quantity, ". ".join(filter(None, remarks)))


def _draw(
    ax: Axes,
    values: Sequence[Any],
    curves: Sequence[tuple[str, pd.DataFrame]],
    no_effect: float,
    *,
    is_discrete: bool,
) -> None:
    """The band closes at the reference, whose estimate is ``no_effect`` and has no limits."""
    for index, (name, frame) in enumerate(curves):
        estimate, low, high = (frame[each] for each in ("estimate", "low", "high"))
        low, high = (each.where(each.notna() | (estimate != no_effect), estimate) for each in (low, high))
        places = (
            np.arange(len(values)) + 0.5 * ((index + 0.5) / len(curves) - 0.5)
            if is_discrete
            else floats(values)
        )
        (line,) = ax.plot(places, estimate, "o" if is_discrete else "-")
        canvas.add_series(ax, line, name or f"model {len(canvas.series(ax)) + 1}", "best")
        if is_discrete:
            ax.vlines(places, low, high, color=line.get_color())
        else:
            ax.fill_between(places, low, high, color=line.get_color(), alpha=0.16, linewidth=0)


def _on_effect_scale(ax: Axes, *, is_ratio: bool) -> None:
    ax.axhline(float(is_ratio), color=canvas.FAINT, linewidth=0.8)
    if is_ratio:
        ax.set_yscale("log")
        drawn = np.concatenate([floats(line.get_ydata()) for line in ax.lines])
        drawn = drawn[(drawn > 0) & np.isfinite(drawn)]
        low, high = ax.get_ylim()  # a band that flares in a thin tail must not flatten the curve
        low, high = max(low, drawn.min() / 5), min(high, drawn.max() * 5)
        ax.set_ylim(low, high)
        canvas.ratio_ticks(ax.yaxis, float(np.log(high / low)))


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
    shown = some_rows(len(across), canvas.MOST_POINTS)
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
