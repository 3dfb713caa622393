"""The call that repairs a model's probabilities."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from glmstats import text
from glmstats.arrays import floats
from glmstats.diagnostics.binary import Ranked
from glmstats.diagnostics.lines import calibration_line
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError, check_choice, check_share
from glmstats.models.estimates import rebuilt
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.models.recalibrated import Recalibrated, Repair
from glmstats.models.requirements import require_fit
from glmstats.probability.evidence import isotonic
from glmstats.probability.scored import Scored, of_model, require_binomial
from glmstats.validation.optimism import validate

METHODS = ("prevalence", "intercept", "slope", "shrinkage", "isotonic")
#: Where van Houwelingen and le Cessie's (1990) estimate of the shrinkage is this near 1, it is as good
#: as a bootstrap.
_HARDLY_ANY = 0.99


@serial_blas()
def recalibrate(
    fit: Any,
    data: Any = None,
    *,
    method: str | None = None,
    prevalence: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Recalibrated:
    """Repair a binomial model's probabilities. The result predicts, is saved, and can be audited again.

    Parameters
    ----------
    data, options
        Rows with the outcome to repair it on, as in ``audit``. Audit the result on yet other rows.
    method
        ``"prevalence"`` moves the outputs from the base rate that the model learned to a known one.
        ``"intercept"`` and ``"slope"`` refit the intercept, or both intercept and slope, on ``data``.
        ``"isotonic"`` fits any rising curve there, and needs some thousands of rows.
        ``"shrinkage"`` undoes overfitting by the bootstrap slope, and needs no new rows.
        The default is ``"slope"`` with data, ``"prevalence"`` with a prevalence, and else ``"shrinkage"``.
    prevalence
        The real share of events. With ``data``, it declares that those rows were sampled by outcome.

    References
    ----------
    Steyerberg (2019), Clinical Prediction Models, 2nd edition, chapters 13 and 20.

    Examples
    --------
    >>> import glmstats as gs
    >>> balanced = gs.logit("y ~ x", {"x": [0, 0, 0, 1, 1, 1], "y": [0, 0, 1, 0, 1, 1]})
    >>> gs.recalibrate(balanced, prevalence=0.2).predict({"x": [0, 1]}).round(3).tolist()
    [0.111, 0.333]
    """
    model = require_binomial(fit)
    method = method or ("slope" if data is not None else "shrinkage" if prevalence is None else "prevalence")
    check_choice("method", method, METHODS)
    if data is not None and method in ("prevalence", "shrinkage"):
        raise InputError(
            f'method="{method}" takes no data. Leave the data out, or use method="intercept" or "slope".'
        )
    has_rows = data is not None or isinstance(model, Fit) or getattr(model, "repaired_on", None) is not None
    scored = (
        of_model(model, data, None if method == "prevalence" else prevalence, **options)
        if has_rows or method != "prevalence"
        else None
    )
    with np.errstate(all="ignore"):
        if method == "prevalence":
            repair, rate, declared = _to_prevalence(model, prevalence), prevalence, prevalence
            how = (
                f"from a base rate of {text.chance(model.base_rate or 0)} to {text.percent(prevalence or 0)}"
            )
            if (
                scored is not None
                and abs(scored.rate - (prevalence or 0)) < abs(scored.rate - (model.base_rate or 0)) / 10
            ):
                declared = None  # its rows are the untouched ones of a resampled fit
        else:
            assert scored is not None
            repair, rate, declared = (
                _from_rows(model, scored, method, seed),
                scored.prevalence or scored.rate,
                scored.prevalence,
            )
            how = _described(repair, scored)
    earlier = model.repairs if isinstance(model, Recalibrated) else ()
    notes = (
        f"Recalibrated {how}.",
        *(note for note in model.notes if not note.startswith(("Undersampled", "Oversampled"))),
    )
    rows = None if scored is None else (scored.sample, declared)
    repaired = rebuilt(
        Recalibrated, model, covariance=None, base_rate=rate, repairs=(*earlier, repair), repaired_on=rows
    )
    before = ("The coefficients are those from before the repair.",) * (not repaired.is_folded)
    return replace(repaired, saved_notes=tuple(dict.fromkeys((*notes, *before))))


def _to_prevalence(model: Model, prevalence: float | None) -> Repair:
    check_share("prevalence", prevalence)
    if model.base_rate is None:
        raise InputError(
            'This model does not record its base rate. Refit it, or use method="intercept" with data.'
        )
    return Repair("prevalence", float(special.logit(prevalence) - special.logit(model.base_rate)))


def _from_rows(model: Model, scored: Scored, method: str, seed: int) -> Repair:
    shift = float(np.log(scored.excess))
    if method == "isotonic":
        return _isotonic(scored, shift)
    rows = scored.where(np.isfinite(scored.logits))
    factor = _shrinkage(require_fit(model), seed) if method == "shrinkage" else 1.0
    if not 0 < rows.y.sum() < len(rows.y):
        raise InputError(
            'The outputs that are not exactly 0 or 1 do not have both outcomes. Refit with method="firth".'
        )
    line = calibration_line(rows.y, rows.weights, factor * rows.logits, method == "slope")
    if not (np.isfinite(line.intercept) and line.slope > 0):
        raise InputError(
            "In these rows the outputs are constant, rank the outcomes backwards or separate them "
            "perfectly, so "
            'there is no slope to repair them by. Use more rows, or method="intercept".'
        )
    repair = Repair(method, line.intercept - shift, factor * line.slope)
    if (
        method != "shrinkage"
        and not scored.is_held_out
        and abs(repair.intercept) + abs(repair.slope - 1) < 1e-6
    ):
        raise InputError(
            "On the rows that it was fitted to, this model's intercept and slope are right by "
            "construction, so "
            'nothing would change. Pass held-out rows, or use method="shrinkage".'
        )
    return repair


def _shrinkage(fit: Fit, seed: int) -> float:
    gain = fit.null_deviance - fit.deviance
    if (
        fit.obstacle is None
        and not fit.is_robust
        and gain > 0
        and (rough := 1 - fit.df_model / gain) > _HARDLY_ANY
    ):
        return rough
    if not (slope := float(validate(fit, folds=None, seed=seed).loc["slope", "corrected"])) > 0:
        raise InputError(
            "The model does no better than chance in resamples, so no shrinkage can repair it. Use "
            "fewer terms."
        )
    return slope


def _isotonic(scored: Scored, shift: float) -> Repair:
    """Straight lines between the centres of the isotonic steps, which keeps the ranking of the rows."""
    logits = np.clip(scored.logits, -50, 50)
    ranked = Ranked.of(logits, logits, scored.y, scored.weights)
    # Half an event at the bottom and half a non-event at the top keep the ends off 0 and 1.
    events, trials = ranked.events.copy(), ranked.trials.copy()
    events[0] += 0.5
    np.add.at(trials, [0, -1], 0.5)
    rates, step = np.unique(isotonic(events, trials), return_inverse=True)
    centres = np.bincount(step, trials * ranked.probability) / np.bincount(step, trials)
    return Repair(
        "isotonic",
        points=tuple(zip(centres.tolist(), floats(special.logit(rates) - shift).tolist(), strict=True)),
    )


def _described(repair: Repair, scored: Scored) -> str:
    rows = text.counted(round(scored.size), "observation")
    if repair.points:
        return f"by isotonic regression on {rows}, in {text.counted(len(repair.points), 'step')}"
    change = f"moved by {repair.intercept:+.3f}"
    how = f"on {rows}" if repair.method != "shrinkage" else "by uniform shrinkage"
    return (
        f"{how}: the log-odds are "
        + f"multiplied by {repair.slope:.3f} and " * (repair.method != "intercept")
        + change
    )
