"""How well a fit would do on new rows, by the bootstrap and by cross-validation."""

from dataclasses import replace

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.core.errors import ConvergenceError, InputError, check_positive, check_seed
from glmstats.core.progress import with_progress
from glmstats.core.tables import Table
from glmstats.engine.families.registry import has_exposure
from glmstats.models.capabilities import (
    ALL_ROWS,
    MAXIMUM,
    ONE_MEAN,
    has,
    needs,
)
from glmstats.models.fit import Fit
from glmstats.models.outputs import to_calibration_scale
from glmstats.models.procedure import Procedure
from glmstats.models.rows import folds as splits
from glmstats.prediction.calibration_line import calibration_line
from glmstats.prediction.scored import Scored
from glmstats.prediction.scoring import on_own_rows

#: The first measure is of ranking, and the last is the slope.
_OF_PROBABILITIES = ("auc", "brier", "slope")
_OF_MEANS = ("gini", "deviance", "slope")
#: For the slope, an output of exactly 0 or 1 from a separated refit counts as these log-odds.
_CERTAIN = 10.0


def _held_finite(scored: Scored) -> Scored:
    """With the means of exactly 0, 1 or infinity that separation gives moved to far beyond the rest."""
    if scored.family.is_binomial:
        return replace(scored, eta=np.nan_to_num(scored.eta, posinf=_CERTAIN, neginf=-_CERTAIN))
    rates = scored.rate_eta
    finite = rates[np.isfinite(rates)]
    rates = rates.clip(finite.min() - _CERTAIN, finite.max() + _CERTAIN)
    return replace(scored, eta=rates if scored.log_exposure is None else rates + scored.log_exposure)


def _measures(scored: Scored, *, with_slope: bool = True) -> Vector:
    """The ranking and the loss, at the real prevalence, and the slope. NaN if these rows cannot tell."""
    y = scored.y
    if scored.family.is_binomial:
        if not 0 < y.sum() < len(y):
            return np.full(3, np.nan)
        ranking, loss = scored.ranked.auc, scored.ranked.brier
        scored = _held_finite(scored)
    else:
        if not y.any() or np.isnan(scored.eta).any() or np.isinf(scored.eta).all():
            return np.full(3, np.nan)
        scored = _held_finite(scored)
        ranking, loss = scored.gini, scored.mean_deviance
    if not with_slope:
        return floats([ranking, loss, 1.0])
    slope = calibration_line(
        y, scored.weights, scored.rate_eta, True, family=scored.family, log_exposure=scored.log_exposure
    ).slope
    return floats([ranking, loss, slope if np.isfinite(slope) else np.nan])


class _Validation:
    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.procedure = Procedure(fit)
        self.sample = self.procedure.sample
        self.frequencies = self.procedure.frequencies
        self.separated = 0
        self.failed = 0
        #: The fit on its own rows. Scores read no predictors, so these rows have none to copy.
        self.apparent = replace(
            on_own_rows(fit), sample=self.sample.without_predictors(), eta=self._stated(fit)
        )
        self.measures = _OF_PROBABILITIES if fit.family.is_binomial else _OF_MEANS

    def _stated(self, refit: Fit) -> Vector:
        eta = self.procedure.predictor(refit, knows_groups=not self.fit.terms.groupings)
        return to_calibration_scale(refit.family, refit.family.link, eta)

    def refitted(self, frequencies: Vector, seed: int) -> Scored | None:
        """All the rows, scored by the procedure run on some; or None if it fails."""
        try:
            fit = self.procedure.refit(frequencies, seed)
        except ConvergenceError, InputError:
            self.failed += 1
            return None
        self.separated += fit.status == "separated"
        return replace(self.apparent, eta=self._stated(fit))

    @property
    def slope_is_one(self) -> bool:
        """Whether the slope in the rows fitted is 1 by construction."""
        fit = self.fit
        return (
            fit.family.link == self.apparent.family.link
            and fit.method == "ml"
            and has(fit, MAXIMUM)
            and fit.as_estimated is fit
            and (not fit.terms.has_offset or has_exposure(fit.family))
            and fit.terms.structure.has_intercept
        )

    def optimism(self, number: int, seed: int) -> Matrix:
        optimisms = []
        for index, frequencies in enumerate(
            with_progress(splits.resamples(self.sample, number, seed), "Bootstrap", number)
        ):
            if (scored := self.refitted(frequencies, index)) is not None:
                in_resample = _measures(scored.repeated(frequencies), with_slope=not self.slope_is_one)
                optimisms.append(in_resample - _measures(scored))
        return floats(optimisms).reshape(-1, len(self.measures))

    def cross_validated(self, folds: int, seed: int) -> Vector:
        """The loss and the slope are those of all held-out rows together.

        The AUC or Gini index is the average over folds, because each fold has its own intercept.
        """
        rankings = []
        parts = []
        for index, held in enumerate(
            with_progress(splits.held_out(self.sample, folds, seed, True), "Folds", folds)
        ):
            if held.any() and (scored := self.refitted(self.frequencies - held, index)) is not None:
                rankings.append(_measures(scored.repeated(held), with_slope=False)[0])
                parts.append((np.flatnonzero(held), scored.eta[held > 0], held[held > 0]))
        if not parts:
            return np.full(len(self.measures), np.nan)
        rows, eta, repeats = map(np.concatenate, zip(*parts, strict=True))
        sample = replace(self.apparent.sample.rows(rows), frequencies=repeats)
        pooled = _measures(replace(self.apparent, sample=sample, eta=eta))
        known = [each for each in rankings if not np.isnan(each)]
        return floats([np.mean(known) if known else np.nan, *pooled[1:]])


@needs(ALL_ROWS, ONE_MEAN)
def validate(fit: Fit, *, resamples: int | None = 200, folds: int | None = 10, seed: int = 0) -> Table:
    """Estimate the AUC, Brier score and calibration slope that a fit would have on new rows.

    Counts and amounts get the Gini index and the mean deviance in place of the first two.
    ``corrected`` is the apparent value less the bootstrap's optimism, and ``monte_carlo_error`` is the noise
    in that from the number of resamples. Any sampling or imputation, and any choice of penalty by ``glm_cv``
    or of terms by ``refine``, is repeated inside each resample and fold. Clusters are drawn whole, and
    otherwise the individuals behind any counts. The formula and its knots stay as they are, so a search among
    formulas is not allowed for.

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
    check_seed(seed)
    with np.errstate(all="ignore"):
        validation = _Validation(fit)
        apparent = _measures(validation.apparent)
        frame = pd.DataFrame({"apparent": apparent}, list(validation.measures))
        if resamples is not None:
            check_positive("resamples", resamples, whole=True)
            resamples = int(resamples)
            optimism = pd.DataFrame(validation.optimism(resamples, seed), columns=frame.index)
            frame = frame.assign(
                optimism=optimism.mean(),
                corrected=apparent - optimism.mean(),
                monte_carlo_error=optimism.sem(),
            )
        if folds is not None:
            check_positive("folds", folds, whole=True)
            folds = min(int(folds), splits.most_folds(validation.sample))
            frame["cross_validated"] = validation.cross_validated(folds, seed)
    frame.loc["slope", [name for name in ("apparent", "optimism") if name in frame]] = np.nan
    methods = [f"{resamples:,} bootstrap resamples"] if resamples else []
    methods += [f"{folds}-fold cross-validation"] if folds else []
    notes = [
        "A slope below 1 means that the outputs are too extreme. In the rows fitted it says nothing, so "
        "that is blank."
    ]
    if folds is not None and fit.family.is_binomial and np.isnan(frame.loc["auc", "cross_validated"]):
        notes.append("No fold holds both outcomes, so there is no cross-validated AUC. Use fewer folds.")
    if validation.separated and not fit.family.is_binomial:
        notes.append(
            f"{text.counted(validation.separated, 'refit')} had separation. Their means of exactly 0 or "
            "infinity count as far beyond the rest."
        )
    elif validation.separated:
        notes.append(
            f"{text.counted(validation.separated, 'refit')} had separation. Their outputs of exactly 0 or 1 "
            f"count as log-odds of ±{_CERTAIN:g} in the slope."
        )
    if validation.failed:
        notes.append(
            f"{text.counted(validation.failed, 'refit')} had no answer, and "
            f"{'is' if validation.failed == 1 else 'are'} left out."
        )
    notes += validation.procedure.notes
    return Table.of(
        frame,
        f"Performance on new rows for {fit.terms.outcome.describe()}, by "
        f"{' and '.join(methods) or 'no method'} (seed {seed})",
        notes,
    )
