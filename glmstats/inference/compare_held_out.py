"""Compares models by their predictions for held-out rows, in pairs."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arrays import Indices, Vector, floats
from glmstats.core.errors import InputError
from glmstats.core.intervals import two_sided
from glmstats.core.tables import Table
from glmstats.models.capabilities import (
    LIKELIHOOD,
    ONE_MEAN,
    OUTPUTS,
    Selection,
    checked,
    has,
)
from glmstats.models.model import Model
from glmstats.models.outputs import outputs
from glmstats.models.rows.sample import Sample
from glmstats.models.variance.survey import SamplingUnits
from glmstats.prediction.scored import Scored
from glmstats.prediction.scoring import (
    HeldOutOptions,
    level_averaged,
    new_rows,
    of_model,
)

_PAIRED = "Each p-value is of a paired test against the model above."


def on_held_out(fits: Mapping[str, Model | Selection], data: Any, options: HeldOutOptions) -> Table:
    models = [checked(fit, "compare", LIKELIHOOD, OUTPUTS) for fit in fits.values()]
    kinds = {
        (
            has(model, ONE_MEAN) and model.family.is_binomial,
            has(model, ONE_MEAN),
            model.terms.outcome.describe(),
        )
        for model in models
    }
    if len(kinds) > 1:
        raise InputError(
            "These models differ in their outcome, or in its kind or event. Compare models of one outcome."
        )
    with np.errstate(all="ignore"):
        columns, footnotes = (_of_means if has(models[0], ONE_MEAN) else _of_classes)(models, data, options)
    frame = pd.DataFrame(
        {"formula": [model.formula for model in models], **columns}, pd.Index(list(fits), name="model")
    )
    return Table.of(
        frame, f"Models for {models[0].terms.outcome.describe()}, on the rows given", [_PAIRED, *footnotes]
    )


def _shared_rows(samples: Sequence[Sample]) -> tuple[list[Indices], str]:
    """Where the rows that all have stand in each; and a note of them."""
    numbers = [sample.columns.row_numbers for sample in samples]
    shared = reduce(np.intersect1d, numbers)
    if len(shared) < 2:
        raise InputError("The models can predict no rows in common. Fill in the missing values.")
    places = [np.flatnonzero(np.isin(each, shared)) for each in numbers]
    weights = [sample.or_ones(sample.weights)[rows] for sample, rows in zip(samples, places, strict=True)]
    if not all(np.allclose(each / each.sum(), weights[0] / weights[0].sum(), 1e-9, 0) for each in weights):
        raise InputError(
            "The models weight these rows differently. Name the weights for all, as in var_weights=."
        )
    return (
        places,
        f"All are judged on the same {len(shared):,} of {text.counted(samples[0].account.given, 'row')}.",
    )


class _Part(NamedTuple):
    """Some individuals of each row, as a weight; and what each adds to a statistic."""

    weights: Vector
    influence: Vector


def _p_value(sample: Sample, difference: float, parts: Sequence[_Part], *, are_strata: bool = False) -> float:
    """With ``are_strata``, each part has lost a degree of freedom to its own mean, as in DeLong's test."""
    one_each = sample.or_ones(None if sample.has_trials else sample.variance_weights)
    size = float(sample.or_ones(sample.sizes).sum())
    counts = [float(part.weights.sum()) if are_strata else size for part in parts]
    variances = floats(
        sum(
            weights * one_each * influence**2 * count / max(count - 1, 1)
            for (weights, influence), count in zip(parts, counts, strict=True)
        )
    )
    units = SamplingUnits.of(sample)
    terms = floats(sum(weights * influence for weights, influence in parts))
    variance = float(variances.sum()) if units is None else units.variance(terms, variances)
    return (
        float(two_sided(floats(difference / variance**0.5), np.inf if units is None else units.df))
        if variance > 0
        else np.nan
    )


def _loss_columns(name: str, sample: Sample, losses: Sequence[Sequence[_Part]]) -> dict[str, list[float]]:
    """Each model's mean loss, and the test of its difference from the one before."""
    total = float(sample.or_ones(sample.weights).sum())
    means = [
        sum(float(np.where(weights > 0, weights * loss, 0).sum()) for weights, loss in parts) / total
        for parts in losses
    ]
    p_values = [np.nan]
    for (before, first), (after, second) in pairwise(zip(means, losses, strict=True)):
        gaps = [
            _Part(
                old.weights,
                np.where(old.weights > 0, new.influence - old.influence - (after - before), 0) / total,
            )
            for old, new in zip(first, second, strict=True)
        ]
        p_values.append(_p_value(sample, after - before, gaps))
    return {name: means, f"{name}_p_value": p_values}


def _of_classes(
    models: Sequence[Model], data: Any, options: HeldOutOptions
) -> tuple[dict[str, list[float]], list[str]]:
    samples, _, new_levels = zip(*(new_rows(model, data, options) for model in models), strict=True)
    places, note = _shared_rows(samples)
    losses = []
    for model, sample, is_new, rows in zip(models, samples, new_levels, places, strict=True):
        of_classes = level_averaged(model, sample, is_new, partial(outputs, which="probability"))
        p = of_classes[sample.y[rows].astype(np.intp), rows]
        losses.append([_Part(sample.or_ones(sample.weights)[rows], -np.log(p))])
    return _loss_columns("log_loss", samples[0].rows(places[0]), losses), [note]


def _of_means(
    models: Sequence[Model], data: Any, options: HeldOutOptions
) -> tuple[dict[str, list[float]], list[str]]:
    whole = [of_model(model, data, None, options, as_given=True) for model in models]
    places, note = _shared_rows([each.sample for each in whole])
    scored = [each.rows(rows).checked() for each, rows in zip(whole, places, strict=True)]
    first = scored[0]
    footnotes = [note, *dict.fromkeys(caution for each in scored for caution in each.cautions)]
    weights = first.sample.or_ones(first.weights)
    if not first.family.is_binomial:
        if any(each.family != first.family for each in scored):
            footnotes.append("The deviance is that of the first model's family, for all.")
        deviances = [
            [_Part(weights, first.family.unit_deviance(first.y, first.family.link.predictor(each.means)))]
            for each in scored
        ]
        return _loss_columns("deviance", first.sample, deviances) | {
            "gini": [each.gini for each in scored]
        }, footnotes
    sides = (weights * first.y, weights * (1 - first.y))
    losses = [
        [_Part(sides[0], np.logaddexp(0, -each.eta)), _Part(sides[1], np.logaddexp(0, each.eta))]
        for each in scored
    ]
    return _loss_columns("log_loss", first.sample, losses) | _auc_columns(scored, sides), footnotes


def _auc_columns(scored: Sequence[Scored], sides: tuple[Vector, Vector]) -> dict[str, list[float]]:
    areas = [each.ranked.auc for each in scored]
    p_values = [np.nan]
    for (before, first), (after, second) in pairwise(
        zip(areas, (each.auc_influence for each in scored), strict=True)
    ):
        gaps = [_Part(side, new - old) for side, old, new in zip(sides, first, second, strict=True)]
        p_values.append(_p_value(scored[0].sample, after - before, gaps, are_strata=True))
    return {"auc": areas, "auc_p_value": p_values}
