"""How well a binomial fit would do on new rows, by the bootstrap and by cross-validation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmstats import text
from glmstats.arrays import Indices, Matrix, Vector, floats
from glmstats.diagnostics.binary import Ranked
from glmstats.diagnostics.lines import calibration_line
from glmstats.engine.solve import fastest_form
from glmstats.engine.threads import serial_blas
from glmstats.errors import ConvergenceError, InputError, check_positive, check_seed
from glmstats.models.estimation import Terms, estimate
from glmstats.models.fit import Fit
from glmstats.models.requirements import chosen, require_fit
from glmstats.models.sampling import CaseControl
from glmstats.progress import with_progress
from glmstats.tables import Table
from glmstats.validation import folds as splits

_MEASURES = ("auc", "brier", "slope")
#: For the slope, an output of exactly 0 or 1 from a separated refit counts as these log-odds.
_CERTAIN = 10.0


class _Procedure:
    """Everything that made a fit, ready to be run again on reweighted rows."""

    def __init__(self, fit: Fit) -> None:
        fit.check_unchanged()
        rows, sample = splits.bare(fit.as_given).individuals()
        self.fit, self.sample, self.terms = fit, sample, Terms.of(fit)
        self.design = fastest_form(fit.design if len(rows) == fit.design.size else fit.design.rows(rows))
        self.plan = replace(fit.plan, cov_type="nonrobust")
        self.frequencies = splits.frequencies(sample)
        self.separated = self.failed = 0
        self.own = self._logits(fit)

    def _logits(self, fit: Fit) -> Vector:
        return fit.logits(fit.settled_predictor(self.design, self.sample.offset))

    def refitted(self, frequencies: Vector, seed: int) -> Vector | None:
        """The log-odds of all rows, from the whole procedure run on some. None if that has no answer."""
        rows, sample = self.sample.repeated(frequencies)
        design, plan = self.design.rows(rows), self.plan
        plan = replace(plan, sampling=plan.sampling and plan.sampling.reseeded(seed))
        try:
            if not 0 < sample.y.sum() < len(rows):
                raise InputError("one outcome")
            if plan.tuning is not None:
                # The copies of a resampled row must stay in one fold.
                units = rows if sample.groups is None and self.sample.frequencies is None else sample.groups
                has_intercept = self.terms.encoder.structure.has_intercept
                plan = replace(
                    plan,
                    penalty=plan.tuning.choose(replace(sample, groups=units), design, plan, has_intercept),
                )
            fit = estimate(self.terms, sample, design, plan)
        except (ConvergenceError, InputError):
            self.failed += 1
            return None
        self.separated += fit.status == "separated"
        return self._logits(fit)

    def scores(self, logits: Vector, frequencies: Vector, with_slope: bool = True) -> Vector:
        """The measures on some repeats of the rows, at the real prevalence."""
        rows = np.flatnonzero(frequencies)
        return self._scores(rows, logits[rows], frequencies[rows], with_slope)

    def _scores(self, rows: Indices, logits: Vector, repeats: Vector, with_slope: bool) -> Vector:
        y, weights = self.sample.y[rows], repeats * self.sample.precisions[rows]
        if not 0 < y.sum() < len(y):
            return np.full(len(_MEASURES), np.nan)
        slope = (
            calibration_line(y, weights, np.nan_to_num(logits, posinf=_CERTAIN, neginf=-_CERTAIN), True).slope
            if with_slope
            else 1.0
        )
        if isinstance(sampling := self.plan.sampling, CaseControl):
            weights = np.where(y > 0, weights / sampling.excess(y, weights), weights)
        ranked = Ranked.of(logits, special.expit(logits), y, weights)
        return floats([ranked.auc, ranked.brier, slope if np.isfinite(slope) else np.nan])

    @property
    def slope_is_one(self) -> bool:
        """Whether the slope in the rows fitted is 1 by construction."""
        fit = self.fit
        return (
            fit.family.is_canonical
            and fit.method == "ml"
            and fit.obstacle is None
            and fit.as_estimated is fit
            and not fit.has_offset
            and fit.encoder.structure.has_intercept
        )

    def optimism(self, number: int, seed: int) -> Matrix:
        found = []
        for index, frequencies in enumerate(
            with_progress(splits.resamples(self.sample, number, seed), "Bootstrap", number)
        ):
            if (logits := self.refitted(frequencies, index)) is not None:
                found.append(
                    self.scores(logits, frequencies, not self.slope_is_one)
                    - self.scores(logits, self.frequencies)
                )
        return floats(found).reshape(-1, len(_MEASURES))

    def cross_validated(self, folds: int, seed: int) -> Vector:
        """The AUC is averaged over the folds, whose intercepts differ. The others pool them."""
        areas, parts = [], []
        for index, held in enumerate(
            with_progress(splits.held_out(self.sample, folds, seed, True), "Folds", folds)
        ):
            if held.any() and (logits := self.refitted(self.frequencies - held, index)) is not None:
                areas.append(self.scores(logits, held, False)[0])
                parts.append((np.flatnonzero(held), logits[held > 0], held[held > 0]))
        if not parts:
            return np.full(len(_MEASURES), np.nan)
        rows, logits, repeats = map(np.concatenate, zip(*parts, strict=True))
        pooled = self._scores(rows, logits, repeats, True)
        return pooled if np.isnan(areas).any() else floats([np.mean(areas), *pooled[1:]])


@serial_blas()
def validate(fit: Any, *, resamples: int | None = 200, folds: int | None = 10, seed: int = 0) -> Table:
    """Estimate the AUC, Brier score and calibration slope that a binomial fit would have on new rows.

    ``corrected`` is the apparent value less the bootstrap's optimism, and ``monte_carlo_error`` is the noise
    in that from the number of resamples. Any sampling, and any choice of penalty by ``glm_cv``, is repeated
    inside each resample and fold. Clusters are drawn whole. The formula and its knots stay as they are, so
    a search among formulas is not allowed for.

    Parameters
    ----------
    resamples, folds
        How many of each. None leaves that method out.

    References
    ----------
    Harrell, Lee and Mark (1996), Statistics in Medicine 15, 361-387.

    Examples
    --------
    >>> import glmstats as gs
    >>> found = gs.validate(gs.logit("vote ~ age + education + income", gs.datasets.election()))
    >>> bool(found.loc["auc", "corrected"] < found.loc["auc", "apparent"])
    True
    """
    fit = require_fit(chosen(fit))
    if not fit.family.is_binomial or not fit.holds_all_rows:
        raise InputError(
            "validate is for a binomial fit to rows that are in memory. For other families, see glm_cv."
        )
    check_seed(seed)
    with np.errstate(all="ignore"):
        procedure = _Procedure(fit)
        apparent = procedure.scores(procedure.own, procedure.frequencies)
        frame = pd.DataFrame({"apparent": apparent}, list(_MEASURES))
        if resamples is not None:
            check_positive("resamples", resamples, whole=True)
            optimism = pd.DataFrame(procedure.optimism(int(resamples), seed), columns=frame.index)
            frame = frame.assign(
                optimism=optimism.mean(),
                corrected=apparent - optimism.mean(),
                monte_carlo_error=optimism.sem(),
            )
        if folds is not None:
            check_positive("folds", folds, whole=True)
            folds = min(folds, splits.most_folds(procedure.sample))
            frame["cross_validated"] = procedure.cross_validated(folds, seed)
    frame.loc["slope", [name for name in ("apparent", "optimism") if name in frame]] = np.nan
    methods = [f"{resamples:,} bootstrap resamples"] if resamples else []
    methods += [f"{folds}-fold cross-validation"] if folds else []
    notes = [
        "A slope below 1 means that the outputs are too extreme. In the rows fitted it says nothing, so "
        "that is blank."
    ]
    if procedure.separated:
        notes.append(
            f"{text.counted(procedure.separated, 'refit')} had separation. Their outputs of exactly 0 or 1 "
            f"count as log-odds of ±{_CERTAIN:g} in the slope."
        )
    if procedure.failed:
        notes.append(
            f"{text.counted(procedure.failed, 'refit')} had no answer, and "
            f"{'is' if procedure.failed == 1 else 'are'} left out."
        )
    return Table.of(
        frame,
        f"Performance on new rows for {fit.outcome.describe()}, by {' and '.join(methods) or 'no method'} "
        f"(seed {seed})",
        notes,
        seed=seed,
    )
