"""The distributions of a model's predictors and predictions, in the rows fitted and in others."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from glmstats.core.arrays import Vector, as_repeats, mean, product
from glmstats.core.errors import InputError
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import Call
from glmstats.design.formula.levels import as_categories, as_numbers
from glmstats.design.formula.parsing import outcome_of
from glmstats.design.frames import Frame, is_frame
from glmstats.design.matrix import Design
from glmstats.models.kinds.glm import as_glm
from glmstats.models.outputs import outputs, stated, to_calibration_scale
from glmstats.models.parts import Parts
from glmstats.models.rows.histograms import Distribution, Oddities
from glmstats.models.rows.missing import imputed_mark, with_gaps
from glmstats.models.rows.new_rows import columns_for
from glmstats.models.rows.preparation import not_negative
from glmstats.models.rows.sample import Sample

#: The prediction's name among the predictors'.
PREDICTION = "\0prediction"
#: The same cells, with the total outcome in each. By these a saved model knows its own rows.
_OUTCOMES = "\0outcomes"
_SAME = 1e-9
#: A model of more predictors than this keeps only its prediction's distribution.
MOST_PREDICTORS = 2000


def prediction_column(model: Parts, design: Design, columns: Columns) -> Column:
    """With no offset or exposure: the mean on the scale of its calibration, or else the likeliest class."""
    if model.likelihood.glm_family is not None:
        return stated(model.reading(columns), design, None)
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


def of_fitted_rows(model: Parts, sample: Sample, eta: Vector | None = None) -> dict[str, Distribution]:
    """``eta`` is a generalized linear model's predictor in these rows with no offset, if that is at hand."""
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
    if eta is None:
        prediction = prediction_column(model, sample.design, sample.columns)
    else:
        glm = as_glm(model.likelihood)
        prediction = to_calibration_scale(glm.family, glm.mean_link, eta)
    predicted = distributions[PREDICTION] = Distribution.of(prediction, weights)
    outcomes = predicted.tally(prediction, sample.or_ones(weights) * sample.y)[:-1]
    return distributions | {_OUTCOMES: replace(predicted, counts=tuple(outcomes.tolist()))}


def has_fitted_totals(model: Parts, sample: Sample) -> bool:
    """Whether some rows have the fitted rows' sizes and outcomes in each cell of the prediction."""
    if _OUTCOMES not in model.distributions:
        return False
    prediction = prediction_column(model, sample.design, sample.columns)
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


def weight_columns(model: Parts) -> dict[str, tuple[str | None, ...]]:
    """By role, the columns that said how much of the population a fitted row stood for. None is an array."""
    terms = model.terms
    roles = ["freq_weights", "subset"]
    if terms.has_sampling_weights or model.likelihood.reader(terms.outcome).has_trials:
        roles.append("var_weights")
    named: dict[str, tuple[str | None, ...]] = {
        role: (terms.row_options[role],) for role in roles if role in terms.row_options
    }
    outcome = outcome_of(terms.formula)
    return named | {"trials": outcome.variables} if outcome.calls("cbind") else named


def new_weights(model: Parts, data: Any) -> tuple[Vector | None, bool]:
    """The ``population_weights`` of new rows, from such columns as they have; and whether they have all."""
    wanted = weight_columns(model)
    weights = _read_weights(model, Frame(data), wanted) if is_frame(data) else {}
    if (
        model.terms.has_sampling_weights
        and (sampling := weights.get("var_weights")) is not None
        and sampling.any()
    ):
        weights["var_weights"] = sampling / mean(sampling, weights.get("freq_weights"))
    return product(*weights.values()), weights.keys() >= wanted.keys() - {"subset"}


def _read_weights(model: Parts, frame: Frame, wanted: dict[str, tuple[str | None, ...]]) -> dict[str, Vector]:
    """For each role whose columns are all there. A gap counts as 0."""
    weights = {}
    for role, needed in wanted.items():
        if not all(name in frame.names for name in needed):
            continue
        names = list(map(str, needed))
        columns = frame.read(names)
        known = columns.replacing(
            {name: np.nan_to_num(as_numbers(columns[name], name, columns.labels)) for name in names}
        )
        weights[role] = (
            _trials(model, known) if role == "trials" else not_negative(known, names[0], "The weight")
        )
    return weights


def _trials(model: Parts, columns: Columns) -> Vector:
    outcome = outcome_of(model.terms.formula)
    assert isinstance(outcome.node, Call)
    evaluator = Evaluator(columns, {}, learning=True)
    successes, failures = (evaluator.numbers(node, outcome.label) for node in outcome.node.arguments)
    return np.maximum(successes + failures, 0)
