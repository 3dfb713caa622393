"""Average marginal effects, and adjusted risks by standardisation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.design.evaluation import has_steps
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError
from glmstats.families.links import LOG, LOGIT
from glmstats.inference.averages import Average, Averages, with_errors
from glmstats.inference.class_margins import ClassAverages
from glmstats.inference.contrasts import UNDETERMINED
from glmstats.models.classes.fit import ClassFit, require_either
from glmstats.models.fit import Fit
from glmstats.models.requirements import require_fit
from glmstats.tables import Table, through


@serial_blas()
def marginal_effects(
    fit: Fit | ClassFit, variables: Iterable[str] | None = None, *, level: float = 0.95
) -> Table:
    """The average effect of each predictor on the mean, with delta-method errors.

    A number gets the average derivative, through every term that holds it; a 0/1 number too. A factor
    gets each level's average difference from the reference. The rows are taken as fixed. A model
    of many classes gets a row for each class, as ``"class: variable"``.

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
    fit = require_either(fit)
    averages = ClassAverages(fit) if isinstance(fit, ClassFit) else Averages(fit)
    known, prefixes = (
        averages.variables,
        [f"{each}: " for each in fit.classes] if isinstance(fit, ClassFit) else [""],
    )
    names = (
        known.names if variables is None else [variables] if isinstance(variables, str) else list(variables)
    )
    known.check(names)
    effects: dict[str, list[Average]] = {}
    stepped = []
    for name in names:
        with np.errstate(all="ignore"):
            own = _effects_of(averages, name)
        stepped += [name] * (not own)
        effects |= (
            dict.fromkeys(own or [name], [averages.unknown] * len(prefixes))
            if known.is_redundant(name) or not own
            else own
        )
    labels = [prefix + label for prefix in prefixes for label in effects]
    found = with_errors(fit, [each[index] for index in range(len(prefixes)) for each in effects.values()])
    notes = [
        f"{name} acts only in steps, so it has no slope. Compare its values with adjusted_risks."
        for name in stepped
    ]
    jumping = {
        name
        for factor in known.structure.factors
        if factor.levels or has_steps(factor.expression.node)
        for name in factor.expression.variables
    }
    notes += [
        f"The slope of {name} leaves out its jumps."
        for name in names
        if name in jumping and name in effects and name not in stepped
    ]
    notes += [UNDETERMINED] * (int(np.isnan(found.estimate).sum()) > len(stepped) * len(prefixes))
    title = f"Average marginal effects on {fit.modelled}{fit.with_limits_of(level)}"
    return fit.annotated(fit.inference(found, level, labels), title, level, *notes)


def _effects_of(averages: Averages | ClassAverages, name: str) -> dict[str, list[Average]]:
    if levels := averages.variables.levels(name):
        reference = averages.means({name: levels[0]})
        return {
            f"{name}[{each}]": list(map(Average.minus, averages.means({name: each}), reference))
            for each in levels[1:]
        }
    return {name: slopes} if (slopes := averages.slopes(name)) else {}


@serial_blas()
def adjusted_risks(
    fit: Fit, variable: str, values: Sequence[Any] | None = None, *, level: float = 0.95
) -> Table:
    """Standardised risks at values of one predictor, with their differences and ratios.

    Each risk is the average prediction with every row given that value and keeping its others. For a
    family that is not binomial they are means. Errors are by the delta method; the limits of a risk
    are formed on the logit scale, and those of a ratio on the log scale.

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
    averages = Averages(require_fit(fit))
    averages.variables.check([variable])
    values = (
        averages.variables.representative(variable)
        if values is None
        else [averages.variables.typed(variable, value) for value in values]
    )
    if not values or averages.variables.is_redundant(variable):
        raise InputError(
            f"{variable!r} has no values to compare, or is aliased with other terms. Check both."
        )
    means = [averages.mean({variable: value}) for value in values]
    word, labels = "risk" if fit.family.is_binomial else "mean", [text.plain(value) for value in values]
    pairs = [f"{label} vs {labels[0]}" for label in labels[1:]]

    def table(measure: str, found: list[Average], compared: list[str]) -> pd.DataFrame:
        index = [f"{measure}[{label}]" for label in compared]
        return fit.inference(with_errors(fit, found), level, index).assign(measure=measure, value=compared)

    if fit.family.is_binomial and all(0 < each.value < 1 for each in means):
        logits = [each.log().minus(Average(1 - each.value, -each.gradient).log()) for each in means]
        levels = through(table(word, logits, labels), LOGIT.mean, LOGIT.slope)
    else:
        levels = table(word, means, labels)
    levels[[name for name in levels if name.endswith(("statistic", "p_value"))]] = np.nan
    differences = table(f"{word} difference", [each.minus(means[0]) for each in means[1:]], pairs)
    logs = table(f"{word} ratio", [each.log().minus(means[0].log()) for each in means[1:]], pairs)
    frame = pd.concat(
        [part for part in (levels, differences, through(logs, LOG.mean, LOG.slope)) if len(part)]
    )
    title = f"Adjusted {word}s of {fit.outcome.describe()} by {variable}{fit.with_limits_of(level)}"
    notes = [UNDETERMINED] * any(np.isnan(each.value) for each in means)
    return fit.annotated(frame, title, level, *notes, unprinted=("measure", "value"))
