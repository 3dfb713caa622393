"""The results that ``glmstats fit`` can show, as text or as JSON."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

import glmstats as gs
from glmstats.models.fit import Fit
from glmstats.models.requirements import chosen, require_fit
from glmstats.tables import Table

_ATTRIBUTES = (
    *("formula", "event", "status", "method", "cov_type", "iterations", "nobs", "df_model", "df_resid"),
    *("deviance", "null_deviance", "pearson_chi2", "scale", "theta", "llf", "aic", "bic"),
    *("alpha", "classes", "thresholds", "codes", "params", "bse", "tvalues", "pvalues"),
)


def _rows(fit: Fit, _: Any) -> Table:
    table = gs.influence(fit).nlargest(10, "cooks_distance").rename_axis("row")
    return Table.of(table, "The ten most influential rows")


def _residuals(fit: Fit, _: Any) -> Table:
    from glmstats.diagnostics.row_measures import has_quantile_residuals

    kinds: list[Any] = [
        "response",
        "pearson",
        "deviance",
        *(["quantile"] * has_quantile_residuals(require_fit(fit))),
    ]
    return Table.of(
        pd.concat([gs.residuals(fit, kind) for kind in kinds], axis=1).rename_axis("row"), "Residuals"
    )


RESULTS: dict[str, Callable[[Fit, Mapping[str, Any]], Any]] = {
    "effects": lambda fit, given: gs.effects(fit, **given["effects"]),
    "interpret": lambda fit, given: gs.interpret(
        fit, **{name: given["effects"][name] for name in ("per", "at", "level")}
    ),
    "profile": lambda fit, given: gs.profile_intervals(fit, given["effects"]["level"]),
    "anova": lambda fit, _: gs.anova(fit),
    "importance": lambda fit, given: gs.importance(fit, level=given["effects"]["level"]),
    "margins": lambda fit, given: gs.marginal_effects(fit, level=given["effects"]["level"]),
    "goodness": lambda fit, _: gs.goodness_of_fit(fit),
    "vif": lambda fit, _: gs.vif(fit),
    "influence": _rows,
    "residuals": _residuals,
    "dfbetas": lambda fit, _: Table.of(gs.dfbetas(fit).rename_axis("row"), "DFBETAs", spaced=False),
    "crosscheck": lambda fit, _: gs.crosscheck(fit),
    "audit": lambda fit, given: gs.audit(fit, tolerance=given["tolerance"]),
    "calibration": lambda fit, given: gs.calibration(
        fit, level=given["effects"]["level"], seed=given["seed"]
    ),
    "validate": lambda fit, given: gs.validate(fit, seed=given["seed"]),
    "thresholds": lambda fit, given: gs.thresholds(
        fit, recall=given["recall"], cost_ratio=given["cost_ratio"]
    ),
    "decision-curve": lambda fit, _: gs.decision_curve(fit),
}


def fit_as_data(found: Any, level: float) -> dict[str, Any]:
    """The numbers of a fit of any kind, and of the cross-validation that chose it if one did."""
    fit = chosen(found)
    values = {name: getattr(fit, name) for name in _ATTRIBUTES if hasattr(fit, name)}
    values = {
        name: value.T if isinstance(value, pd.DataFrame) and name != "codes" else value
        for name, value in values.items()
    }
    if isinstance(fit, Fit):
        table = fit.coefficients(level)
        values = {
            "family": fit.family.name,
            "link": fit.family.link.name,
            **values,
            "overdispersion": fit.overdispersion,
        }
        values |= {
            name: table[name] for name in table if name.startswith("corrected_") or name in ("low", "high")
        }
    values |= {} if found is fit else {"cross_validation": found.curve}
    return {"outcome": fit.outcome.label, **values, "rows": fit.rows, "notes": [*fit.notes, *fit.input_notes]}


def plain_data(value: Any) -> Any:
    """A result as JSON can hold it: NaN is null, and an infinity is "inf" or "-inf"."""
    if isinstance(value, pd.DataFrame):
        value = dict(zip(value.index, value.to_dict("records"), strict=True))
    elif dataclasses.is_dataclass(value):
        value = {
            field.name: getattr(value, field.name)
            for field in dataclasses.fields(value)
            if not field.metadata.get("bulky")
        }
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
