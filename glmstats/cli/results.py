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
from glmstats.tables import Table

_ATTRIBUTES = (
    *("formula", "event", "status", "method", "cov_type", "iterations", "nobs", "df_model", "df_resid"),
    *("deviance", "null_deviance", "pearson_chi2", "scale", "theta", "llf", "aic", "bic"),
    *("params", "bse", "tvalues", "pvalues"),
)


def _rows(fit: Fit, _: Any) -> Table:
    table = gs.influence(fit).nlargest(10, "cooks_distance").rename_axis("row")
    return Table.of(table, "The ten most influential rows")


def _residuals(fit: Fit, _: Any) -> Table:
    from glmstats.diagnostics.row_measures import has_quantile_residuals

    kinds: list[Any] = ["response", "pearson", "deviance", *(["quantile"] * has_quantile_residuals(fit))]
    return Table.of(
        pd.concat([gs.residuals(fit, kind) for kind in kinds], axis=1).rename_axis("row"), "Residuals"
    )


RESULTS: dict[str, Callable[[Fit, Mapping[str, Any]], Any]] = {
    "effects": lambda fit, options: gs.effects(fit, **options),
    "interpret": lambda fit, options: gs.interpret(
        fit, per=options["per"], at=options["at"], level=options["level"]
    ),
    "profile": lambda fit, options: gs.profile_intervals(fit, options["level"]),
    "anova": lambda fit, _: gs.anova(fit),
    "importance": lambda fit, options: gs.importance(fit, level=options["level"]),
    "margins": lambda fit, options: gs.marginal_effects(fit, level=options["level"]),
    "goodness": lambda fit, _: gs.goodness_of_fit(fit),
    "vif": lambda fit, _: gs.vif(fit),
    "influence": _rows,
    "residuals": _residuals,
    "dfbetas": lambda fit, _: Table.of(gs.dfbetas(fit).rename_axis("row"), "DFBETAs", spaced=False),
    "crosscheck": lambda fit, _: gs.crosscheck(fit),
}


def fit_as_data(fit: Fit, level: float) -> dict[str, Any]:
    """The fit's own numbers."""
    table = fit.coefficients(level)
    return {
        "family": fit.family.name,
        "link": fit.family.link.name,
        "outcome": fit.outcome.label,
        **{name: getattr(fit, name) for name in _ATTRIBUTES},
        **{name: table[name] for name in table if name.startswith("corrected_") or name in ("low", "high")},
        "overdispersion": fit.overdispersion,
        "rows": fit.rows,
        "notes": [*fit.notes, *fit.input_notes],
    }


def plain_data(value: Any) -> Any:
    """A result as JSON can hold it: NaN is null, and an infinity is "inf" or "-inf"."""
    if isinstance(value, pd.DataFrame):
        value = dict(zip(value.index, value.to_dict("records"), strict=True))
    elif dataclasses.is_dataclass(value):
        value = {
            field.name: getattr(value, field.name)
            for field in dataclasses.fields(value)
            if field.name != "fitted"
        }
    if isinstance(value, Mapping | pd.Series):
        return {str(key): plain_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(each) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
