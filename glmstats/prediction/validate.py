"""How well a fit would do on new rows, by the bootstrap and by cross-validation."""

import numpy as np
import pandas as pd
from scipy import special

from glmstats.core import text
from glmstats.core.arrays import Indices, Matrix, Vector, floats, mean
from glmstats.core.errors import ConvergenceError, InputError, check_positive, check_seed
from glmstats.core.progress import with_progress
from glmstats.core.tables import Table
from glmstats.engine.families.registry import for_calibration, has_exposure
from glmstats.models.capabilities import (
    ALL_ROWS,
    MAXIMUM,
    ONE_MEAN,
    has,
    needs,
)
from glmstats.models.fit import Fit
from glmstats.models.outputs import to_calibration_scale
from glmstats.models.rows.resampling import CaseControl
from glmstats.prediction import folds as splits
from glmstats.prediction.auc import Ranked
from glmstats.prediction.calibration_line import calibration_line
from glmstats.prediction.refitting import IMPUTATIONS_IN_REFIT, Procedure

#: The first measure is of ranking, and the last is the slope.
_OF_PROBABILITIES = ("auc", "brier", "slope")
_OF_MEANS = ("gini", "deviance", "slope")
#: For the slope, an output of exactly 0 or 1 from a separated refit counts as these log-odds.
_CERTAIN = 10.0


class _Validation:
    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.procedure = Procedure(fit)
        self.sample = self.procedure.sample
        self.plan = fit.plan
        self.family = for_calibration(fit.family)
        self.measures = _OF_PROBABILITIES if self.family.is_binomial else _OF_MEANS
        self.frequencies = self.procedure.frequencies
        self.row_weights = self.sample.or_ones(self.sample.row_weights)
        self.separated = 0
        self.failed = 0
        self.apparent_eta = self._stated(fit)

    def _stated(self, fit: Fit) -> Vector:
        return to_calibration_scale(
            fit.family,
            fit.family.link,
            self.procedure.predictor(fit, knows_groups=not self.fit.terms.groupings),
        )

    def refitted(self, frequencies: Vector, seed: int) -> Vector | None:
        """All rows on the scale of calibration, from the procedure run on some; or None if it fails."""
        try:
            fit = self.procedure.refit(frequencies, seed)
        except ConvergenceError, InputError:
            self.failed += 1
            return None
        self.separated += fit.status == "separated"
        return self._stated(fit)

    def scores(self, eta: Vector, frequencies: Vector, with_slope: bool = True) -> Vector:
        """The measures on some repeats of the rows, at the real prevalence."""
        rows = np.flatnonzero(frequencies)
        return self._scores(rows, eta[rows], frequencies[rows], with_slope)

    def _scores(self, rows: Indices, eta: Vector, repeats: Vector, with_slope: bool) -> Vector:
        y = self.sample.y[rows]
        weights = repeats * self.row_weights[rows]
        if not self.family.is_binomial:
            return self._of_means(rows, eta, weights, with_slope)
        if not 0 < y.sum() < len(y):
            return np.full(len(self.measures), np.nan)
        slope = (
            calibration_line(y, weights, np.nan_to_num(eta, posinf=_CERTAIN, neginf=-_CERTAIN), True).slope
            if with_slope
            else 1.0
        )
        if self.plan.sampling is not None and (prevalence := self.plan.sampling.known_prevalence):
            weights = CaseControl(prevalence).reweighted(y, weights)
        ranked = Ranked.of(eta, special.expit(eta), y, weights)
        return floats([ranked.auc, ranked.brier, slope if np.isfinite(slope) else np.nan])

    def _of_means(self, rows: Indices, eta: Vector, weights: Vector, with_slope: bool) -> Vector:
        y = self.sample.y[rows]
        if not y.any() or np.isnan(eta).any():
            return np.full(len(self.measures), np.nan)
        offset = self.sample.offset
        log_exposure = (
            offset[rows] if offset is not None and has_exposure(self.fit.family) else np.zeros(len(y))
        )
        rates = eta - log_exposure
        if len(finite := rates[np.isfinite(rates)]) == 0:
            return np.full(len(self.measures), np.nan)
        rates = rates.clip(finite.min() - _CERTAIN, finite.max() + _CERTAIN)
        exposure = np.exp(log_exposure)
        gini = (
            Ranked.by_score(rates, y / exposure, weights * exposure).lorenz_gini if y.min() >= 0 else np.nan
        )
        slope = (
            calibration_line(y, weights, rates, True, family=self.family, log_exposure=log_exposure).slope
            if with_slope
            else 1.0
        )
        deviance = mean(self.family.unit_deviance(y, rates + log_exposure), weights)
        return floats([gini, deviance, slope if np.isfinite(slope) else np.nan])

    @property
    def slope_is_one(self) -> bool:
        """Whether the slope in the rows fitted is 1 by construction."""
        fit = self.fit
        return (
            fit.family.link == self.family.link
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
            if (eta := self.refitted(frequencies, index)) is not None:
                optimisms.append(
                    self.scores(eta, frequencies, not self.slope_is_one) - self.scores(eta, self.frequencies)
                )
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
            if held.any() and (eta := self.refitted(self.frequencies - held, index)) is not None:
                rankings.append(self.scores(eta, held, False)[0])
                parts.append((np.flatnonzero(held), eta[held > 0], held[held > 0]))
        if not parts:
            return np.full(len(self.measures), np.nan)
        rows, eta, repeats = map(np.concatenate, zip(*parts, strict=True))
        pooled = self._scores(rows, eta, repeats, True)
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
        apparent = validation.scores(validation.apparent_eta, validation.frequencies)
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
    if fit.imputations:
        notes.append(
            f"Each refit imputes its own rows {IMPUTATIONS_IN_REFIT} times. A row with a gap is scored "
            "without its outcome, by the average over what is missing."
        )
    return Table.of(
        frame,
        f"Performance on new rows for {fit.terms.outcome.describe()}, by "
        f"{' and '.join(methods) or 'no method'} (seed {seed})",
        notes,
    )
