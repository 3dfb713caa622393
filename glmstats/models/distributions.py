"""The distributions of a model's predictors and predictions, in the rows fitted and in others."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from glmstats.arrays import Vector, as_repeats
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.levels import as_categories, as_numbers
from glmstats.design.matrix import Design
from glmstats.errors import InputError
from glmstats.models.outputs import outputs, stated
from glmstats.models.parts import Parts
from glmstats.rows.distributions import Distribution, Oddities
from glmstats.rows.missing import imputed_mark, with_gaps
from glmstats.rows.new_rows import columns_for
from glmstats.rows.sample import Sample

#: The prediction's name among the predictors'.
PREDICTION = "\0prediction"
#: The same cells, with the total outcome in each. By these a saved model knows its own rows.
_OUTCOMES = "\0outcomes"
_SAME = 1e-9
#: A model of more predictors than this keeps only its prediction's distribution.
MOST_PREDICTORS = 2000


def prediction_column(model: Parts, design: Design) -> Column:
    """With no offset or exposure: the mean on the scale of its calibration, or else the likeliest class."""
    if model.likelihood.glm_family is not None:
        return stated(model, design, None)
    codes = np.nan_to_num(outputs(model, design, None, "class")[0], nan=-1)
    return Categories(codes.astype(np.intp), model.terms.outcome.classes)


def _as_levels(columns: Columns, name: str) -> Categories:
    if isinstance(column := columns[name], Categories):
        return column
    is_known = ~np.isnan(column)
    known = as_categories(column[is_known], columns.kinds.get(name, "float"), name)
    codes = np.full(len(column), -1, dtype=np.intp)
    codes[is_known] = known.codes
    return Categories(codes, known.levels)


def _rows_counted(sample: Sample) -> Vector | None:
    weights = sample.population_weights
    return None if weights is None else as_repeats(weights)


def of_fitted_rows(model: Parts, sample: Sample) -> dict[str, Distribution]:
    sample.check_unchanged()
    terms = model.terms
    factors = {factor.expression.bare for factor in terms.structure.factors if factor.levels is not None}
    weights = _rows_counted(sample)
    scale = 1.0 if weights is None else float(weights.mean())
    distributions = {}
    for name in terms.predictors if len(terms.predictors) <= MOST_PREDICTORS else ():
        column: Column = sample.columns[name]
        if name in factors or isinstance(column, Categories):
            column = _as_levels(sample.columns, name).observed()
        if (is_filled := terms.filled_rows([name], sample.columns)) is not None:
            column = with_gaps(column, is_filled)
        elif imputed_mark(name) in sample.columns:
            column = with_gaps(column, np.asarray(sample.columns[imputed_mark(name)]) == 1)
        dropped = sample.account.missing_by_column.get(name, 0) * scale * len(sample.y) / sample.account.used
        distributions[name] = Distribution.of(column, weights, dropped)
    prediction = prediction_column(model, sample.design)
    predicted = distributions[PREDICTION] = Distribution.of(prediction, weights)
    outcomes = predicted.tally(prediction, sample.or_ones(weights) * sample.y)[:-1]
    return distributions | {_OUTCOMES: replace(predicted, counts=tuple(outcomes.tolist()))}


def has_fitted_totals(model: Parts, sample: Sample) -> bool:
    """Whether some rows have the fitted rows' sizes and outcomes in each cell of the prediction."""
    if _OUTCOMES not in model.distributions:
        return False
    prediction = prediction_column(model, sample.design)
    weights = sample.or_ones(_rows_counted(sample))
    return all(
        np.allclose(
            model.distributions[name].tally(prediction, each)[:-1], model.distributions[name].counts, _SAME, 0
        )
        for name, each in ((PREDICTION, weights), (_OUTCOMES, weights * sample.y))
    )


def predictor_columns(model: Parts, data: Any) -> Iterator[tuple[str, Distribution, Column]]:
    """Each predictor of some new rows, in the form of its fitted distribution."""
    if not model.distributions:
        raise InputError(
            "This model was saved without the shares of its predictors' values. Refit and save it again."
        )
    columns = columns_for(data, model.terms, [])
    for name, distribution in model.distributions.items():
        if name not in (PREDICTION, _OUTCOMES):
            is_number = distribution.levels is None
            yield (
                name,
                distribution,
                as_numbers(columns[name], name, columns.labels) if is_number else _as_levels(columns, name),
            )


def odd_rows(model: Parts, data: Any) -> dict[str, int]:
    """How many rows have a missing value, an unseen level, and a value beyond the fitted range."""
    masks = [distribution.oddities(column) for _, distribution, column in predictor_columns(model, data)]
    return {
        kind: int(np.any([each[place] for each in masks], axis=0).sum())
        for place, kind in enumerate(Oddities._fields)
    }
