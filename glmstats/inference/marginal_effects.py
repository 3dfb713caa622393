"""Average marginal effects, and adjusted risks by standardisation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arguments import Level, listed, one_or_several
from glmstats.core.errors import InputError
from glmstats.core.intervals import transform_intervals
from glmstats.core.tables import Layout, Table
from glmstats.design.formula.evaluation import has_steps
from glmstats.engine.families.links import LOG, LOGIT
from glmstats.inference.averages import Average, Averages, at_setting, means_along, with_errors
from glmstats.inference.contrast import UNDETERMINED
from glmstats.inference.variables import Setting, Variables, describe
from glmstats.models.capabilities import LIKELIHOOD, ONE_MEAN, OUTPUTS, ROWS, has, needs
from glmstats.models.fit import Fit
from glmstats.models.footnotes import on_averages
from glmstats.models.imputation.pool import pooled_estimates
from glmstats.models.tabulation import model_table, wald_table, with_limits


@needs(ROWS, LIKELIHOOD, OUTPUTS)
def marginal_effects(
    fit: Fit,
    variables: Iterable[str] | None = None,
    *,
    by: str | Iterable[str] | None = None,
    at: Mapping[str, object] | None = None,
    level: float = 0.95,
) -> Table:
    """The average effect of each predictor on the mean, with delta-method errors.

    A number gets the average derivative, through every term that holds it. A 0/1 number gets the average
    difference between 1 and 0, and a factor each level's from the reference. The rows are taken as fixed,
    except in a survey. A model of many classes gets a row for each class, as ``"class: variable"``.

    Parameters
    ----------
    by
        Predictors with levels or few values. The effects are averaged within each of their groups of rows.
    at
        One value or several, by predictor. The effects are averaged with every row given those values.

    References
    ----------
    Wooldridge (2010), Econometric Analysis of Cross Section and Panel Data, 2nd edition.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + I(age**2) + party", gs.datasets.election())
    >>> gs.marginal_effects(fit).index.tolist()
    ['age', 'party[Independent]', 'party[Republican]']
    """
    fit = fit.unshrunk
    predictors = Variables(fit)
    prefixes = [""] if has(fit, ONE_MEAN) else [f"{each}: " for each in fit.classes]
    names = predictors.names if variables is None else listed(variables)
    predictors.check(names)
    indicators = list(filter(predictors.is_indicator, names))
    frames = []
    stepped: list[str] = []
    for group, setting in product(predictors.groups(listed(by)), predictors.settings(at or {})):
        each = []
        for completion in fit.completions:
            effects, stepped = _effects_within(_averages(completion, group, setting), names, indicators)
            rows = [row[output] for output in range(len(prefixes)) for row in effects.values()]
            each.append(with_errors(completion, rows))
        where = f" at {describe({**group, **setting})}" if group or setting else ""
        labels = [prefix + label + where for prefix in prefixes for label in effects]
        frames.append(wald_table(fit, pooled_estimates(fit, each), level, labels))
    frame = pd.concat(frames)
    footnotes = _on_slopes(predictors, [name for name in names if name not in indicators], stepped)
    if indicators:
        footnotes.append(f"For {text.joined(indicators)}, the effect is the difference between 1 and 0.")
    if frame["estimate"].isna().sum() > len(stepped) * len(prefixes) * len(frames):
        footnotes.append(UNDETERMINED)
    title = f"Average marginal effects on {fit.modelled}{with_limits(fit, level)}"
    if by is not None:
        footnotes.append(f"Each is the average over the rows with that value of {text.joined(listed(by))}.")
    return model_table(fit, frame, title, [*footnotes, *on_averages(fit)])


def _on_slopes(predictors: Variables, names: list[str], stepped: list[str]) -> list[str]:
    """Footnotes on the numbers whose derivative does not tell all."""
    footnotes = [
        f"{name} acts only in steps, so it has no slope. Compare its values with adjusted_risks."
        for name in stepped
    ]
    jumping = {
        name
        for factor in predictors.structure.factors
        if factor.levels or has_steps(factor.expression.node)
        for name in factor.expression.variables
    }
    return footnotes + [
        f"The slope of {name} leaves out its jumps."
        for name in names
        if name in jumping and not (predictors.levels(name) or predictors.bands(name)) and name not in stepped
    ]


def _averages(fit: Fit, group: Setting, setting: Setting) -> Averages:
    """Over the rows of a group, with some variables set."""
    variables = Variables(fit)
    if group:
        variables = Variables(fit, fit.population.rows(np.flatnonzero(variables.rows_with(group))))
    return Averages(fit, at_setting(variables, setting))


def _effects_within(
    averages: Averages, names: list[str], indicators: list[str]
) -> tuple[dict[str, list[Average]], list[str]]:
    """By label, the effect on each output; and the variables that act only in steps.

    ``indicators`` are the numbers that are 0 or 1 in the whole fit, whatever they are in these rows.
    """
    effects: dict[str, list[Average]] = {}
    stepped = []
    for name in names:
        with np.errstate(all="ignore"):
            rows = _difference(averages, name) if name in indicators else _effects_of(averages, name)
        if not rows:
            stepped.append(name)
        if not rows or averages.variables.is_redundant(name):
            rows = {label: [averages.unknown] * averages.outputs for label in rows or [name]}
        effects |= rows
    return effects, stepped


def _difference(averages: Averages, name: str) -> dict[str, list[Average]]:
    at_zero, at_one = means_along(averages, name, [0.0, 1.0])
    return {name: list(map(Average.minus, at_one, at_zero, strict=True))}


def _effects_of(averages: Averages, name: str) -> dict[str, list[Average]]:
    bands = averages.variables.bands(name)
    if levels := averages.variables.levels(name) or (bands and bands.values):
        reference, *others = means_along(averages, name, levels)
        return {
            f"{name}[{each}]": list(map(Average.minus, means, reference, strict=True))
            for each, means in zip(levels[1:], others, strict=True)
        }
    return {name: slopes} if (slopes := averages.slopes(name)) else {}


@needs(ROWS, ONE_MEAN)
def adjusted_risks(
    fit: Fit, variable: str, values: Level | Sequence[Level] | None = None, *, level: float = 0.95
) -> Table:
    """Standardised risks at values of one predictor, with their differences and ratios.

    Each risk is the average prediction with every row given that value and keeping its others. For a
    family that is not binomial, or a fractional outcome, they are means. Errors are by the delta method; the
    limits of a risk are formed on the logit scale, and those of a ratio or a positive mean on the log scale.
    A survey's errors also allow for the sampling of the other predictors, as in R's ``svypredmeans``.

    Parameters
    ----------
    values
        The values to compare, with the reference first. By default a factor's levels, a binary
        number's two values, or the quartiles.

    References
    ----------
    Muller and MacLehose (2014), International Journal of Epidemiology 43, 962-970.

    Examples
    --------
    >>> import glmstats as gs
    >>> table = {"treated": [0, 0, 1, 1], "ill": [1, 0, 1, 0], "n": [20, 80, 10, 90]}
    >>> fit = gs.logit("ill ~ treated", table, freq_weights="n")
    >>> gs.adjusted_risks(fit, "treated")["estimate"].round(6).tolist()
    [0.2, 0.1, -0.1, 0.5]
    """
    fit = fit.unshrunk
    averages = Averages(fit)
    averages.variables.check([variable])
    values = (
        averages.variables.representative(variable)
        if values is None
        else [averages.variables.typed(variable, value) for value in one_or_several(values)]
    )
    if not values or averages.variables.is_redundant(variable):
        raise InputError(
            f"{variable!r} has no values to compare, or is aliased with other terms. Check both."
        )
    in_each = [
        [means[0] for means in means_along(each, variable, values)] for each in map(Averages, fit.completions)
    ]
    is_risk = fit.family.is_binomial or fit.measure.quantity == "risk"
    word = "risk" if is_risk and not fit.sample.is_fractional else "mean"
    labels = [text.plain(value) for value in values]
    pairs = [f"{label} vs {labels[0]}" for label in labels[1:]]

    def table(measure: str, scale: Callable[[Average], Average]) -> pd.DataFrame:
        against_first = [[scale(mean).minus(scale(means[0])) for mean in means[1:]] for means in in_each]
        frame = _tabulated(fit, against_first, level).set_axis([f"{measure}[{pair}]" for pair in pairs])
        return frame.assign(measure=measure, value=pairs)

    levels = mean_limits(fit, in_each, level).set_axis([f"{word}[{label}]" for label in labels])
    levels = levels.assign(measure=word, value=labels)
    is_undetermined = levels["estimate"].isna().any()
    start, end = fit.family.support
    differences = table(f"{word} difference", lambda mean: mean)
    limits = [name for name in differences if name.endswith(("low", "high"))]
    differences[limits] = differences[limits].clip(start - end, end - start)
    logs = table(f"{word} ratio", Average.log)
    parts = (levels, differences, transform_intervals(logs, LOG.mean, LOG.slope))
    frame = pd.concat([part for part in parts if len(part)])
    title = f"Adjusted {word}s of {fit.terms.outcome.describe()} by {variable}{with_limits(fit, level)}"
    footnotes = [UNDETERMINED] if is_undetermined else []
    return model_table(
        fit, frame, title, [*footnotes, *on_averages(fit)], layout=Layout(unprinted=("measure", "value"))
    )


def _tabulated(fit: Fit, in_each: Sequence[Sequence[Average]], level: float) -> pd.DataFrame:
    """``in_each`` has the averages of each of the fit's completions."""
    estimates = [with_errors(each, averages) for each, averages in zip(fit.completions, in_each, strict=True)]
    return wald_table(fit, pooled_estimates(fit, estimates), level, None)


def mean_limits(fit: Fit, in_each: Sequence[Sequence[Average]], level: float) -> pd.DataFrame:
    """Average outputs, with limits that stay within their range."""
    frame = _tabulated(fit, in_each, level)
    start, end = fit.family.support if has(fit, ONE_MEAN) else (0, 1)
    if start == 0:
        link, linked = (LOGIT, Average.logit) if end == 1 else (LOG, Average.log)
        on_link = _tabulated(fit, [list(map(linked, means)) for means in in_each], level)
        within_range = transform_intervals(on_link, link.mean, link.slope).assign(estimate=frame["estimate"])
        is_inside = frame["estimate"].between(start, end, inclusive="neither")
        frame.loc[is_inside] = within_range.loc[is_inside]
    frame[[name for name in frame if name.endswith(("statistic", "p_value"))]] = np.nan
    return frame
