"""The repairs that read only the outputs, and keep their order: a line, and an isotonic curve."""

from dataclasses import replace

import numpy as np

from glmstats.core.arrays import floats, total
from glmstats.core.errors import InputError
from glmstats.core.spelling import option
from glmstats.engine.families.links import LOG
from glmstats.models.parts import Repair
from glmstats.prediction.auc_and_brier import Ranked
from glmstats.prediction.calibration import isotonic, line_of
from glmstats.prediction.scored import Scored

#: Beyond these log-odds a probability rounds to 1.
_MOST_LOG_ODDS = 36.0


def line_repair(scored: Scored, *, with_slope: bool, factor: float = 1.0) -> tuple[Repair, Repair]:
    """The best line, after the outputs are multiplied by a ``factor``; and the repair that follows it.

    The repair is level beyond its ends, where outputs of exactly 0 or 1 call for any.
    """
    is_certain = np.isinf(scored.eta)
    if scored.model is None:  # outside outputs reach a repair with no larger log-odds
        reached = np.clip(scored.eta, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)
        scored = replace(scored, eta=np.where(is_certain, scored.eta, reached))
    line = _line(scored.where(~is_certain), with_slope, factor)
    ends = [-np.inf, np.inf]
    if scored.is_held_out and is_certain.any():
        line = line or Repair()
        ends = [_end(scored, line, side) for side in (-1, 1)]
        held = np.clip(scored.rate_eta, ends[0], ends[1]) + (
            0 if scored.log_exposure is None else scored.log_exposure
        )
        line = _line(replace(scored, eta=held), with_slope, factor) or line
    if line is None:
        raise InputError(
            "In these rows the outputs are constant, rank the outcomes backwards or separate them "
            "perfectly, so there is no slope to repair them by. Use more rows, or "
            f"{option('method', 'intercept')}."
        )
    if scored.model is not None and np.isinf(ends).all():
        return line, line
    furthest = (floats([-_MOST_LOG_ODDS, _MOST_LOG_ODDS]) - line.intercept) / line.slope
    places = np.clip(ends, *furthest)
    return line, Repair(points=tuple(zip(places.tolist(), line(places).tolist(), strict=True)))


def _line(rows: Scored, with_slope: bool, factor: float) -> Repair | None:
    """Of rows whose outputs are finite. None if they fix no rising line."""
    if not rows.y.any() or (rows.family.is_binomial and rows.y.min() == 1):
        return None
    shift = rows.sampling_offset
    line = line_of(replace(rows, prevalence=None), with_slope=with_slope, factor=factor)
    is_rising = np.isfinite(line.intercept) and line.slope > 0
    return Repair(line.intercept - shift, factor * line.slope) if is_rising else None


def _end(scored: Scored, line: Repair, side: int) -> float:
    """Where the line has the rate of the rows with an output at this ``side``, but no nearer than any other.

    Half an event, and for probabilities half a non-event, keep that rate off the end of its range.
    """
    rows = scored.where(scored.eta == side * np.inf)
    if len(rows.y) == 0:
        return side * np.inf
    rate = (total(rows.y, rows.weights) + 0.5) / (
        total(rows.exposure, rows.weights) + rows.family.is_binomial
    )
    height = scored.family.link.predictor(floats([rate]))[0] - scored.sampling_offset
    others = scored.rate_eta[np.isfinite(scored.eta)]
    return side * float((side * others).max(initial=side * (height - line.intercept) / line.slope))


def isotonic_repair(scored: Scored) -> Repair:
    """Straight lines between the centres of the isotonic steps, which keeps the ranking of the rows."""
    family = scored.family
    furthest = _MOST_LOG_ODDS if scored.model is None else 50
    eta = np.clip(scored.rate_eta, -furthest, furthest) if family.link.unitless else scored.rate_eta
    ranked = Ranked.by_score(
        eta, scored.y / scored.exposure, scored.sample.or_ones(scored.weights) * scored.exposure
    )
    events = ranked.events.copy()
    trials = ranked.trials.copy()
    if family.is_binomial:  # half an event at the bottom and half a non-event at the top keep off 0 and 1
        events[0] += 0.5
        np.add.at(trials, [0, -1], 0.5)
    elif (
        family.link == LOG and (has_any := events > 0).any()
    ):  # the lowest rates join the first with an outcome
        first = int(has_any.argmax()) + 1
        events[:first] = trials[:first] * events[:first].sum() / trials[:first].sum()
    rates, step = np.unique(isotonic(events, trials, family.support), return_inverse=True)
    centres = np.bincount(step, trials * ranked.probability) / np.bincount(step, trials)
    if not np.isfinite(heights := family.link.predictor(rates) - scored.sampling_offset).all():
        raise InputError(
            f"Some observed means are not positive, so no curve fits. Use {option('method', 'slope')}."
        )
    return Repair(points=tuple(zip(centres.tolist(), heights.tolist(), strict=True)))
