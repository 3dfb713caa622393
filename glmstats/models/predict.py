"""What ``predict`` does with its options and its rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.core.arrays import Matrix, floats
from glmstats.core.errors import InputError, check_choice
from glmstats.core.intervals import transform_intervals, wald_columns
from glmstats.core.spelling import option
from glmstats.engine.families.links import LOGIT
from glmstats.models.kinds.glm import as_glm
from glmstats.models.outputs import average_outputs, average_predictors, outputs
from glmstats.models.parts import Parts
from glmstats.models.rows.new_rows import NewRows
from glmstats.models.rows.options import OFFSET_OPTIONS
from glmstats.models.tabulation import prediction_table


def row_sources(model: Parts, interval: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Where each option that a prediction needs comes from: the caller, or the fit's column."""
    terms = model.terms
    family = model.likelihood.glm_family
    if interval is not None:
        check_choice("interval", interval, ("confidence", "prediction"))
        if model.is_recalibrated:
            raise InputError(
                "A recalibrated model has no limits, because the repair is uncertain too. Leave out "
                f"{option('interval')}."
            )
        if not model.likelihood.is_maximised:
            raise InputError(f"A model made of binary fits gives no limits. Leave out {option('interval')}.")
        if interval == "prediction" and (family is None or not family.is_least_squares):
            raise InputError(
                f"Prediction intervals are for the linear model. Use {option('interval', 'confidence')} here."
            )
    for name in OFFSET_OPTIONS:
        if given[name] is not None and name not in terms.row_options:
            raise InputError(f"The model was fitted without {option(name)}, so leave it out here too.")
    sources = terms.offset_options
    if interval == "prediction" and "var_weights" in terms.row_options and not terms.has_sampling_weights:
        sources["var_weights"] = terms.row_options["var_weights"]
    applies = (*OFFSET_OPTIONS, "var_weights") if interval == "prediction" else OFFSET_OPTIONS
    return sources | {name: given[name] for name in applies if given[name] is not None}


def predict_rows(
    model: Parts, rows: NewRows, which: str, interval: str | None, level: float
) -> pd.Series | pd.DataFrame:
    for_rows = model.conditional_on(rows.columns)
    values = outputs(for_rows, rows.design, rows.offset, which)
    if rows.unseen:
        average_outputs(model, rows, which, values)
    if interval is None:
        return model.likelihood.labelled(rows.scattered(values), which, rows.index, model.terms.outcome)
    if model.likelihood.glm_family is None:
        if which != "probability":
            raise InputError(
                f"Only probabilities have limits. Leave out {option('which')} or {option('interval')}."
            )
        return _class_limits(for_rows, rows, values, level)
    with np.errstate(all="ignore"):
        eta, link, unknown_variance = as_glm(for_rows.likelihood).predicted(
            for_rows.coefs, rows.design, rows.offset, which
        )
        if rows.unseen:
            eta = average_predictors(model, rows, eta)
        error = eta.std_error
        if interval == "prediction":
            error = np.sqrt(
                error**2 + unknown_variance + model.scale / (1 if rows.weights is None else rows.weights)
            )
    of_mean = link if which == "mean" else None
    complete = pd.RangeIndex(rows.design.size)
    table = prediction_table(model, eta._replace(std_error=error), of_mean, level, complete)
    table = table.assign(estimate=values[0])
    return pd.DataFrame({name: rows.scattered(floats(table[name])) for name in table.columns}, rows.index)


def _class_limits(model: Parts, rows: NewRows, probabilities: Matrix, level: float) -> pd.DataFrame:
    """Formed on each class's log-odds, by the delta method. A row that is averaged over levels has none."""
    stack = model.likelihood.stack(rows.design.width)
    is_averaged = np.logical_or.reduce([np.zeros(rows.design.size, dtype=bool), *rows.unseen.values()])
    tables = {}
    with np.errstate(all="ignore"):
        response = model.likelihood.respond(model.coefs, rows.design, rows.offset)
        for output, (name, p) in enumerate(zip(model.terms.outcome.classes, probabilities, strict=True)):
            contrasts = np.nan_to_num(response.slopes(output) / (p * (1 - p)), posinf=0, neginf=0).T
            eta = replace(model.coefs, non_estimable=None).linear(
                stack.functionals(rows.design, contrasts), are_many=True
            )
            error = np.where(is_averaged | ~((p > 0) & (p < 1)), np.nan, eta.std_error)
            df = rows.scattered(floats(eta.df)) if np.ndim(eta.df) else eta.df
            columns = wald_columns(
                rows.scattered(LOGIT.predictor(p)), rows.scattered(error), df, level, with_tests=False
            )
            tables[name] = transform_intervals(columns, LOGIT.mean, LOGIT.slope, rows.index).assign(
                estimate=rows.scattered(p)
            )
    quantities = ("estimate", "std_error", "low", "high")
    by_quantity = {
        (quantity, name): table[quantity].to_numpy()
        for quantity in quantities
        for name, table in tables.items()
    }
    return pd.DataFrame(by_quantity, rows.index)


class _OnPartition:
    """Holds a function in a form that Dask passes on as it is."""

    def __init__(self, predict: Callable[..., Any], options: Mapping[str, Any]) -> None:
        self.predict = predict
        self.options = options

    def __call__(self, partition: pd.DataFrame) -> Any:
        return self.predict(partition, **self.options)


def predict_lazily(predict: Callable[..., Any], frame: Any, options: Mapping[str, Any]) -> Any:
    """A Dask frame's predictions, by the ``predict`` of a model that holds no rows."""
    if arrays := [name for name, given in options.items() if np.ndim(given) or hasattr(given, "dask")]:
        raise InputError(
            f"With a Dask frame, {arrays[0]} must be a column's name or one number. Add it to the frame."
        )
    on_partition = _OnPartition(predict, options)
    return frame.map_partitions(on_partition, meta=on_partition(frame._meta), enforce_metadata=False)
