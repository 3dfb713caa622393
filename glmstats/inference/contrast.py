"""Contrasts between two settings of the predictors, and linear combinations of coefficients."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arguments import Values
from glmstats.core.arrays import Matrix, floats
from glmstats.core.errors import InputError, check_choice, listing, nearest
from glmstats.core.tables import Layout, Table
from glmstats.design.matrix import Design
from glmstats.inference.variables import Setting, Variables, describe
from glmstats.models.aliasing import needs_redundant_effect
from glmstats.models.capabilities import NO_REPAIRS, ONE_PREDICTOR, OUTPUTS, needs, require, require_fit
from glmstats.models.choose_likelihood import matching_variables
from glmstats.models.coefficients import Estimates
from glmstats.models.fit import Fit
from glmstats.models.kinds.glm import as_glm
from glmstats.models.model import Model
from glmstats.models.tabulation import model_table, wald_table, with_limits

UNDETERMINED = "A blank estimate is one that the data do not determine, because of aliasing or separation."


def matched_footnotes(names: Sequence[str]) -> list[str]:
    """Why a comparison of each of these matching variables is blank."""
    return [f"The sets are matched on {name}, so no odds ratio compares its values." for name in names]


@needs(ONE_PREDICTOR, NO_REPAIRS)
def contrast(
    fit: Model,
    first: Setting | Values,
    second: Setting | None = None,
    *,
    scale: Literal["link", "mean"] = "link",
    level: float = 0.95,
) -> Table:
    """Estimate the difference between two settings, or a linear combination of coefficients.

    Parameters
    ----------
    first, second
        Two settings, such as ``{"age": 60}`` and ``{"age": 40}``. A predictor named in only one takes
        that value in both; one named in neither takes its median or commonest level. Or ``first``
        alone: weights by coefficient name, or an array with a weight for every coefficient.
    scale
        ``"link"`` gives the difference in the linear predictor, and beside it the ``ratio`` that the
        link implies. ``"mean"`` gives the difference in the mean, by the delta method.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + party", gs.datasets.election())
    >>> by_setting = gs.contrast(fit, {"age": 60}, {"age": 40})
    >>> by_weight = gs.contrast(fit, {"age": 20})
    >>> bool(abs(by_setting["ratio"].iloc[0] - by_weight["ratio"].iloc[0]) < 1e-12)
    True
    """
    fit = fit.unshrunk
    check_choice("scale", scale, ("link", "mean"))
    if scale == "mean":
        require(fit, "A difference in means", OUTPUTS)
    footnotes: list[str] = []
    if second is not None:
        estimates, labels, footnotes = _between(
            require_fit(fit, "A contrast of two settings"), first, second, scale
        )
    elif scale == "mean":
        raise InputError("A difference in means needs two settings, as in contrast(fit, {'x': 1}, {'x': 0}).")
    else:
        rows, labels = _combinations(fit, first)
        estimates = fit.coefs.for_effects.linear(Design.of(rows)).without(
            rows[:, fit.coefs.redundant].any(axis=1)
        )
    frame = wald_table(fit, estimates, level, labels)
    measure = fit.measure
    if scale == "link" and measure.is_ratio:
        for name in [name for name in frame if name.endswith(("estimate", "low", "high"))]:
            with np.errstate(over="ignore"):
                frame[f"ratio_{name}".removesuffix("_estimate")] = np.exp(frame[name])
        footnotes.append(f"The ratio is the exponential of the estimate: the {measure.name}.")
    if np.isnan(estimates.value).any():
        footnotes.append(UNDETERMINED)
    where = "mean" if scale == "mean" else fit.family.link.name
    title = f"Contrast for {fit.terms.outcome.describe()} on the {where} scale{with_limits(fit, level)}"
    return model_table(
        fit, frame, title, footnotes, layout=Layout(ratios=tuple(name for name in frame if "ratio" in name))
    )


def check_coefficients(given: Iterable[Any], names: pd.Index, advice: str = "") -> None:
    for name in given:
        if name not in names:
            raise InputError(
                f"There is no coefficient {name!r}.{nearest(str(name), names)} The coefficients are "
                f"{listing(names, 12)}.{advice}"
            )


def _combinations(fit: Model, weights: Any) -> tuple[Matrix, list[str]]:
    names = fit.terms.structure.names
    if isinstance(weights, Mapping | pd.Series):
        check_coefficients(weights.keys(), names, " To compare values of the predictors, give two settings.")
        weights = [weights.get(name, 0) for name in names]
    try:
        rows = np.atleast_2d(floats(weights))
    except TypeError, ValueError:
        rows = np.zeros((0, 0))
    if rows.ndim != 2 or rows.shape[1] != len(names) or not np.isfinite(rows).all():
        raise InputError(
            f"A linear combination needs a number for each of the {len(names)} coefficients, or a dict."
        )
    sums = (" + ".join(f"{text.plain(row[i])} * {names[i]}" for i in np.flatnonzero(row)) for row in rows)
    return rows, [label.replace("+ -", "- ") for label in sums]


def _between(fit: Fit, first: Any, second: Setting, scale: str) -> tuple[Estimates, list[str], list[str]]:
    variables = Variables(fit)
    first = variables.setting(first)
    second = variables.setting(second)
    first, second = second | first, first | second
    changed = [name for name in first if first[name] != second[name]]
    matter = (
        variables.names
        if scale == "mean"
        else [other for name in changed for other in variables.partners(name)]
    )
    held = {name: variables.typical(name) for name in matter if name not in first}
    footnotes = [f"It is taken at {describe(held)}."] if held else []
    design = variables.design([first, second])
    rows = design.dense()
    difference = Design.of(rows[:1] - rows[1:])
    if scale == "link":
        estimates = fit.coefs.for_effects.linear(difference)
    else:
        estimates = _mean_difference(fit, design)
        if fit.sample.offset is not None:
            footnotes.append("The offset is taken as 0, and the exposure as 1.")
    matched = sorted(matching_variables(fit.terms, fit.sample).intersection(changed))
    footnotes += matched_footnotes(matched)
    is_unknown = needs_redundant_effect(fit.coefs, difference.sparse()) | bool(matched)
    return estimates.without(is_unknown), [f"{describe(first)} vs {describe(second)}"], footnotes


def _mean_difference(fit: Fit, design: Design) -> Estimates:
    coefs = fit.coefs.for_effects
    with np.errstate(all="ignore"):
        eta = fit.likelihood.predict(coefs, design, None, "linear")[0]
        mean, slope = as_glm(fit.likelihood).mean_link.mean_and_slope(eta)
        gradient = design.transposed_times(np.where(np.isfinite(eta), slope, np.nan) * [1, -1])
        if (nudged := fit.likelihood.nudged()) is not None:
            gradient = np.append(
                gradient, (as_glm(nudged.likelihood).mean_link.mean(eta) - mean) @ [1, -1] / nudged.step
            )
        return fit.coefs.delta(mean[:1] - mean[1:], gradient[None])
