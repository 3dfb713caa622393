"""From probabilities to decisions: what each cut-off does, and what it is worth."""

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arguments import Labelled, Values
from glmstats.core.arrays import Vector, floats
from glmstats.core.errors import InputError, check_positive, check_share
from glmstats.core.intervals import critical_value
from glmstats.core.tables import Layout, Table
from glmstats.models.capabilities import (
    BINOMIAL,
    Selection,
    needs_if_model,
)
from glmstats.models.model import Model
from glmstats.models.variance.survey import SamplingUnits, sampling_df
from glmstats.prediction.auc_and_brier import Confusion, Ranked
from glmstats.prediction.scored import Scored
from glmstats.prediction.scoring import ScoringOptions, of_either
from glmstats.prediction.totals import on_groups

#: Each ratio's cells of the confusion matrix: those that it counts, and the rest of its denominator.
_SHARES = {
    "recall": ((0,), (2,)),
    "precision": ((0,), (1,)),
    "specificity": ((3,), (1,)),
    "npv": ((3,), (2,)),
    "accuracy": ((0, 3), (1, 2)),
}
_USUAL = (0.0001, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def _checked(cutoffs: float | Iterable[float], closed: bool) -> Vector:
    given = list(cutoffs) if isinstance(cutoffs, Iterable) else [cutoffs]
    if not given:
        raise InputError("cutoffs is empty. Give at least one probability, or leave it out.")
    for cutoff in given:
        check_share("A cut-off", cutoff, closed=closed)
    return floats(given)


def _chosen(ranked: Ranked, recall: float | None, cost_ratio: float | None) -> list[tuple[float, str]]:
    chosen = []
    if recall is not None:
        check_share("recall", recall, closed=True)
        reached = np.cumsum(ranked.events[::-1])[::-1] >= (recall - 1e-12) * ranked.events.sum()
        chosen.append((float(ranked.probability[reached][-1]), f"recall of at least {text.percent(recall)}"))
    if cost_ratio is not None:
        check_positive("cost_ratio", cost_ratio)
        candidates = np.append(ranked.probability, (1 + ranked.probability[-1]) / 2)
        every = ranked.confusion(candidates)
        least = (cost_ratio * every.false_negatives + every.false_positives)[::-1].argmin()
        chosen += [
            (1 / (1 + cost_ratio), "least cost, for true probabilities"),
            (float(candidates[::-1][least]), "least cost in these rows"),
        ]
    return chosen


def _limits(scored: Scored, ranked: Ranked, confusion: Confusion, level: float) -> dict[str, Vector]:
    """Wilson's. Under a prevalence, sampling weights or clusters they are at the effective size."""
    units = SamplingUnits.of(scored.sample)
    z = critical_value(level, sampling_df(scored.sample))
    cells = floats(confusion)
    limits: dict[str, Vector] = {}
    for name, (counted, others) in _SHARES.items():
        share = getattr(confusion, name)
        size = cells[[*counted, *others]].sum(axis=0)
        if units is not None or scored.prevalence is not None:
            size = floats(
                [_effective_size(scored, ranked, flagged, counted, others) for flagged in cells[0] + cells[1]]
            )
        middle = (share + z**2 / (2 * size)) / (1 + z**2 / size)
        margin = z * np.sqrt(share * (1 - share) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
        limits |= {
            f"{name}_low": (middle - margin).clip(0, share),
            f"{name}_high": (middle + margin).clip(share, 1),
        }
    return limits


def _effective_size(
    scored: Scored, ranked: Ranked, flagged: float, counted: tuple[int, ...], others: tuple[int, ...]
) -> float:
    """How many independent rows would give a share its variance, at the cut-off that flags so many."""
    assert ranked.logits is not None
    steps = int(np.searchsorted(np.cumsum(ranked.trials[::-1]), flagged * (1 + 1e-9)))
    is_flagged = scored.eta >= ranked.logits[-steps] if steps else np.zeros(len(scored.y), dtype=bool)
    weights = scored.population_weights
    events, rest = weights * scored.y, weights * (1 - scored.y)
    cells = (events * is_flagged, rest * is_flagged, events * ~is_flagged, rest * ~is_flagged)
    inside, outside = (floats(sum(cells[place] for place in places)) for places in (counted, others))
    total = (inside + outside).sum()
    share = inside.sum() / total
    stretch = weights / scored.sample.or_ones(scored.weights)
    units = SamplingUnits.of(scored.sample) or SamplingUnits(None, None)
    if not 0 < share < 1:
        return float(total**2 / units.independent.variance(weights, (inside + outside) * stretch))
    variance = units.variance(
        (1 - share) * inside - share * outside, ((1 - share) ** 2 * inside + share**2 * outside) * stretch
    )
    return float(share * (1 - share) * total**2 / np.float64(variance))


def threshold_table(
    scored: Scored,
    cutoffs: Any = None,
    recall: float | None = None,
    cost_ratio: float | None = None,
    level: float = 0.95,
) -> Table:
    ranked = scored.ranked
    chosen = _chosen(ranked, recall, cost_ratio)
    if cutoffs is None and not chosen:
        rate = scored.prevalence or scored.rate
        cutoffs = [each for each in _USUAL if min(rate / 5, 0.1) <= each <= max(1 - (1 - rate) / 5, 0.9)]
    chosen += [] if cutoffs is None else [(cutoff, "") for cutoff in _checked(cutoffs, True).tolist()]
    values, rules = zip(*chosen, strict=True)
    confusion = ranked.confusion(floats(values))
    measures = {name: getattr(confusion, name) for name in (*_SHARES, "f1")}
    with np.errstate(all="ignore"):
        limits = _limits(scored.for_reweighting(), ranked, confusion, level)
    frame = pd.DataFrame({**confusion._asdict(), **measures, **limits}, pd.Index(values, name="threshold"))
    if cost_ratio is not None:
        frame["cost"] = (
            cost_ratio * confusion.false_negatives + confusion.false_positives
        ) / ranked.trials.sum()
    if any(rules):
        frame["rule"] = rules
    notes = [] if cost_ratio is None else ["The cost is for each row, with a false alarm costing 1."]
    title = (
        f"Flagging {scored.outcome} at a probability of the threshold or more, with {text.percent(level)} "
        "limits"
    )
    return Table.of(
        frame,
        title,
        (*notes, *on_groups(scored), *scored.cautions),
        scored.model_notes,
        layout=Layout(counts=confusion._fields, label_digits=4, merged=True),
    )


@needs_if_model(BINOMIAL)
def thresholds(
    fit: Model | Selection | Values,
    data: Labelled | Values | None = None,
    *,
    cutoffs: float | Iterable[float] | None = None,
    recall: float | None = None,
    cost_ratio: float | None = None,
    prevalence: float | None = None,
    level: float = 0.95,
    **options: Unpack[ScoringOptions],
) -> Table:
    """The confusion matrix, recall, precision, specificity, ``npv``, accuracy and F1 at each cut-off.

    ``npv`` is the negative predictive value. All but F1 have Wilson's limits, as ``recall_low`` and so on.
    The figures are at the real prevalence: a resampled fit is scored on its untouched rows, and
    case-control rows are reweighted.

    Parameters
    ----------
    fit, data, prevalence, options
        As in ``calibration``.
    cutoffs
        A row is flagged when its probability is at least this. By default, a range of round ones.
    recall
        Find the highest cut-off that flags at least this share of the events.
    cost_ratio
        How many false alarms one missed event is worth. The first row is the cut-off that costs least
        if the outputs are true probabilities, 1 / (1 + cost_ratio); the second, that in these rows.

    Examples
    --------
    >>> import glmstats as gs
    >>> table = gs.thresholds([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], recall=0.9)
    >>> table.index.round(6).tolist(), table["false_positives"].tolist()
    ([0.35], [1.0])
    """
    return threshold_table(of_either(fit, data, prevalence, options), cutoffs, recall, cost_ratio, level)


def benefit_table(scored: Scored, cutoffs: Any = None) -> Table:
    ranked = scored.ranked
    if cutoffs is None:  # as far as the outputs reach, in round steps
        top = ranked.probability[np.searchsorted(np.cumsum(ranked.events), 0.95 * ranked.events.sum())]
        step = next((each for each in (1e-5, 1e-4, 1e-3, 0.002, 0.005) if top < 60 * each), 0.01)
        cutoffs = (np.arange(1, np.clip(np.ceil(top / step), 10, 95) + 1) * step).round(6)
    values = _checked(cutoffs, False)
    confusion = ranked.confusion(values)
    odds = values / (1 - values)
    size = ranked.trials.sum()
    columns = {
        "net_benefit": (confusion.true_positives - odds * confusion.false_positives) / size,
        "treat_all": (ranked.events.sum() - odds * ranked.others.sum()) / size,
        "treat_none": np.zeros(len(values)),
    }
    meaning = (
        "Net benefit is true positives for each row, less false positives weighted by the odds of "
        "the threshold."
    )
    frame = pd.DataFrame(columns, pd.Index(values, name="threshold"))
    return Table.of(
        frame,
        f"Net benefit of acting on the model for {scored.outcome}",
        (meaning, *on_groups(scored), *scored.cautions),
        scored.model_notes,
    )


@needs_if_model(BINOMIAL)
def decision_curve(
    fit: Model | Selection | Values,
    data: Labelled | Values | None = None,
    *,
    cutoffs: float | Iterable[float] | None = None,
    prevalence: float | None = None,
    **options: Unpack[ScoringOptions],
) -> Table:
    """The net benefit of acting at each cut-off, beside acting on everyone and on no one.

    The model is worth using at the cut-offs where it beats both. ``plot.decision_curve`` draws the table.
    The arguments are those of ``thresholds``.

    References
    ----------
    Vickers and Elkin (2006), Medical Decision Making 26, 565-574.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.decision_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], cutoffs=0.5).loc[0.5].tolist()
    [0.25, 0.0, 0.0]
    """
    return benefit_table(of_either(fit, data, prevalence, options), cutoffs)
