"""The results that ``glmstats fit`` can show, as text or as JSON."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

import glmstats as gs
from glmstats.cli.models import Fitted
from glmstats.core.tables import Layout, Table
from glmstats.inference.diagnostics.residuals import has_quantile_residuals
from glmstats.inference.interpretation.effects import EffectOptions
from glmstats.models.capabilities import ONE_PREDICTOR, has
from glmstats.models.fit import Fit

#: The attributes that JSON holds, of those that a fit has.
_ATTRIBUTES = (
    *("formula", "event", "status", "method", "cov_type", "iterations", "nobs", "df_model", "df_resid"),
    *("deviance", "null_deviance", "pearson_chi2", "scale", "theta", "llf", "aic", "bic"),
    *("alpha", "classes", "thresholds", "codes", "params", "bse", "tvalues", "pvalues"),
    *("edf", "group_sd"),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResultOptions:
    effects: EffectOptions
    tolerance: float
    recall: float | None
    cost_ratio: float | None
    seed: int
    by: tuple[str, ...]

    @property
    def level(self) -> float:
        return self.effects["level"]


def _influential_rows(fit: Fit, _: ResultOptions) -> Table:
    table = gs.influence(fit).nlargest(10, "cooks_distance").rename_axis("row")
    return Table.of(table, "The ten most influential rows")


def _residuals(fit: Fit, _: ResultOptions) -> Table:
    columns = [gs.residuals(fit, "response"), gs.residuals(fit, "pearson"), gs.residuals(fit, "deviance")]
    if has_quantile_residuals(fit):
        columns.append(gs.residuals(fit, "quantile"))
    return Table.of(pd.concat(columns, axis=1).rename_axis("row"), "Residuals")


RESULTS: dict[str, Callable[[Fit, ResultOptions], object]] = {
    "effects": lambda fit, given: gs.effects(fit, **given.effects),
    "interpret": lambda fit, given: gs.interpret(
        fit,
        per=given.effects["per"],
        at=given.effects["at"],
        level=given.level,
        labels=given.effects["labels"],
    ),
    "profile": lambda fit, given: gs.profile_intervals(fit, given.level),
    "anova": lambda fit, _: gs.anova(fit),
    "importance": lambda fit, given: gs.importance(fit, level=given.level),
    "margins": lambda fit, given: gs.marginal_effects(
        fit, by=given.by or None, at=given.effects["at"], level=given.level
    ),
    "goodness": lambda fit, _: gs.goodness_of_fit(fit),
    "vif": lambda fit, _: gs.vif(fit),
    "influence": _influential_rows,
    "residuals": _residuals,
    "dfbetas": lambda fit, _: Table.of(
        gs.dfbetas(fit).rename_axis("row"), "DFBETAs", layout=Layout(spaced=False)
    ),
    "random-effects": lambda fit, given: gs.random_effects(fit, level=given.level),
    "crosscheck": lambda fit, _: gs.crosscheck(fit),
    "audit": lambda fit, given: gs.audit(fit, tolerance=given.tolerance),
    "calibration": lambda fit, given: gs.calibration(fit, level=given.level, seed=given.seed),
    "actual-expected": lambda fit, given: gs.actual_expected(fit, level=given.level),
    "validate": lambda fit, given: gs.validate(fit, seed=given.seed),
    "thresholds": lambda fit, given: gs.thresholds(
        fit, recall=given.recall, cost_ratio=given.cost_ratio, level=given.level
    ),
    "decision-curve": lambda fit, _: gs.decision_curve(fit),
}


def fit_as_data(result: Fitted, level: float) -> dict[str, object]:
    """The numbers of a fit of any kind, and of the cross-validation that chose it if one did."""
    fit = result.fit
    values: dict[str, object] = {"outcome": fit.terms.outcome.label}
    if has(fit, ONE_PREDICTOR):
        values |= {"family": fit.family.name, "link": fit.family.link.name}
    documented = set(dir(fit))
    for name in filter(documented.__contains__, _ATTRIBUTES):
        value = getattr(fit, name)
        values[name] = value.T if isinstance(value, pd.DataFrame) and name != "codes" else value
    if has(fit, ONE_PREDICTOR):
        table = fit.coefficients(level)
        values["overdispersion"] = fit.overdispersion
        values |= dict(table.filter(regex="^(corrected_.*|low|high|df)$").items())
    if result.search is not None:
        values["cross_validation"] = result.search.curve
    return values | {"rows": fit.rows, "notes": [*fit.notes, *fit.input_notes], "findings": fit.findings}


def plain_data(value: Any) -> Any:
    """A result as JSON can hold it: NaN is null, and an infinity is "inf" or "-inf"."""
    if isinstance(value, pd.DataFrame):
        value = dict(zip(value.index, value.to_dict("records"), strict=True))
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if not field.metadata.get("bulky")]
        value = {name: getattr(value, name) for name in (*names, *getattr(value, "COMPUTED", ()))}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping | pd.Series):
        return {str(key): plain_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(each) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
