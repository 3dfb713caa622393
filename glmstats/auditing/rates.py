"""Stated and observed rates where they part most, for the picture of a defect."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmstats.auditing.answer import Answer
from glmstats.auditing.constants import ALPHA
from glmstats.auditing.examined import Examined
from glmstats.core.arrays import Indices, Mask, Vector, floats, quantiles
from glmstats.design.columns import Categories, Column
from glmstats.design.formula.levels import MISSING
from glmstats.design.formula.rules import Condition
from glmstats.prediction.worst_group import rates_of

#: A predictor is cut into at most so many bands, each with about this much information at least.
_MOST_BANDS = 12
_INFORMATION_PER_BAND = 25


class Rates(NamedTuple):
    """For the rows that meet some conditions: by ``value``, the rates stated and observed, with limits."""

    conditions: tuple[Condition, ...]
    table: pd.DataFrame


def rates_along(answer: Answer) -> tuple[str, list[Rates]] | None:
    """The predictor at fault, and the rates along it in one or two sets of rows. None if none is at fault."""
    rows = answer.examined
    reason = answer.reason
    if answer.diagnosis != "misspecified" or reason is None or not reason.terms:
        return None
    names = reason.terms if reason.cause == "interaction" else reason.terms[:1]
    group = answer.misfit.conditions if answer.misfit is not None and len(names) > 1 else ()
    if len({condition.name for condition in group}) > 1:
        names = tuple(condition.name for condition in group)
    along = max(names, key=lambda name: _has_many_values(rows.features[name]))
    if others := tuple(condition for condition in group if condition.name != along):
        subsets = [others]
    elif partner := next((name for name in names if name != along), None):
        subsets = [(half,) for half in _halves(partner, rows)]
    else:
        subsets = [()]
    return along, [Rates(each, _by_band(rows, along, each)) for each in subsets]


def _has_many_values(column: Column) -> bool:
    return not isinstance(column, Categories) and len(np.unique(column)) > 2


def _halves(name: str, rows: Examined) -> list[Condition]:
    """A number's two sides of its median; or else the two commonest values."""
    column = rows.features[name]
    if isinstance(column, Categories):
        commonest = np.argsort(-np.bincount(column.codes, rows.counts.trials))[:2]
        return [Condition(name, "equal", column.levels[code]) for code in commonest]
    if len(values := np.unique(column)) <= 2:
        return [Condition(name, "equal", value) for value in values.tolist()]
    median = max(float(quantiles(column, rows.counts.trials, 0.5)), values[1])
    rounded = float(f"{median:.3g}")
    cut = rounded if values[0] < rounded <= values[-1] else median
    return [Condition(name, "less", cut), Condition(name, "greater_equal", cut)]


def _holds(condition: Condition, column: Column) -> Mask:
    values = column.labels() if isinstance(column, Categories) else column
    return np.asarray(getattr(np, condition.relation)(values, condition.value), dtype=bool)


def _bands(column: Column, trials: Vector, information: Vector) -> Indices:
    """Each row's band. They hold about equal shares of the trials and the information together."""
    if isinstance(column, Categories):
        return column.codes
    count = int(np.clip(information.sum() / _INFORMATION_PER_BAND, 4, _MOST_BANDS))
    values, codes = np.unique(column, return_inverse=True)
    if len(values) <= _MOST_BANDS:
        return codes
    shares = (
        np.bincount(codes, information) / information.sum() + np.bincount(codes, trials) / trials.sum()
    ) / 2
    return np.asarray(((np.cumsum(shares) - shares / 2) * count).astype(np.intp)[codes])


def _by_band(rows: Examined, name: str, conditions: tuple[Condition, ...]) -> pd.DataFrame:
    gaps = f"{name} {MISSING}"
    conditions += (Condition(gaps, "equal", 0),) if gaps in rows.features else ()
    is_kept = np.ones(len(rows.logits), dtype=bool)
    for condition in conditions:
        is_kept &= _holds(condition, rows.features[condition.name])
    kept = np.flatnonzero(is_kept)
    column = rows.features[name][kept]
    trials = rows.counts.trials[kept]
    bands = _bands(column, trials, rows.counts.taken(kept).information(rows.logits[kept]))
    sizes = np.bincount(bands, trials)
    lines = []
    for band in np.sort(np.argsort(-sizes)[: min(np.count_nonzero(sizes), 2 * _MOST_BANDS)]):
        inside = bands == band
        value = (
            column.levels[band]
            if isinstance(column, Categories)
            else float(quantiles(column[inside], trials[inside], 0.5))
        )
        rates = rates_of(rows.counts, rows.logits, rows.scored.sample.clusters, kept[inside], ALPHA / 2)
        lines.append([value, *special.expit(special.logit(floats(rates)) - rows.scored.sampling_offset)])
    return pd.DataFrame(lines, columns=["value", "stated", "observed", "low", "high"])
