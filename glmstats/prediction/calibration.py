"""Calibration and discrimination: the isotonic reliability curve, split scores, and the usual tests."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
from scipy import special
lazy from scipy.optimize import isotonic_regression

from glmstats.core import text
from glmstats.core.arguments import Labelled, Values
from glmstats.core.arrays import Vector, floats, mean
from glmstats.core.documents.model import Cells
from glmstats.core.errors import check_seed, check_share
from glmstats.core.intervals import Test, critical_value
from glmstats.core.tables import Display, Shown, Table
from glmstats.models.capabilities import (
    ONE_MEAN,
    Selection,
    needs_if_model,
)
from glmstats.models.model import Model
from glmstats.models.variance.survey import SamplingUnits, sampling_df
from glmstats.prediction.auc_and_brier import Ranked
from glmstats.prediction.calibration_line import CalibrationLine, calibration_line
from glmstats.prediction.scored import Scored
from glmstats.prediction.scoring import ScoringOptions, of_either
from glmstats.prediction.totals import dispersion, on_groups, totals

#: Two scores that differ by less than this share are the same.
_ROUNDING = 1e-12
#: The curves keep at most this many points, and the band rests on this many simulated outcomes.
_MOST_POINTS = 400
_DRAWS = 400


class Decomposition(NamedTuple):
    """A score, where lower is better: miscalibration - discrimination + uncertainty."""

    score: float
    miscalibration: float
    discrimination: float
    uncertainty: float

    @classmethod
    def of(cls, score: float, least: float, base: float) -> Decomposition:
        """From the scores of the stated values, of their best rising map, and of one value for all."""
        miscalibration, discrimination = (
            0.0 if abs(each - least) <= _ROUNDING * least else each - least for each in (score, base)
        )
        return cls(score, miscalibration, discrimination, base)


class Estimate(NamedTuple):
    estimate: float
    std_error: float
    low: float
    high: float


_NO_DECOMPOSITION = Decomposition(*[np.nan] * 4)
_NO_ESTIMATE = Estimate(*[np.nan] * 4)


@dataclass(frozen=True, repr=False, kw_only=True)
class Calibration(Shown):
    """How well stated probabilities or means match, and rank, the outcomes.

    What needs a binary outcome is NaN or empty for other families.

    Attributes
    ----------
    gini
        2 AUC - 1 for a binary outcome. Otherwise twice the area between the diagonal and the outcome's
        Lorenz curve, by exposure in the order of the predicted rate.
    intercept, slope, spiegelhalter
        None on the rows that a model was fitted to, where they would be right by construction. The
        intercept is that with the slope held at 1. Both are on the log-odds, on the logarithm of the
        rate, or for the linear model on the mean.
    curve
        The isotonic estimate of the event rate at each stated probability. ``low`` and ``high`` bound
        where it would lie if the probabilities were true.
    """

    outcome: str
    is_held_out: bool
    level: float
    rate: float
    deviance: Decomposition
    observed_over_expected: Estimate
    gini: float
    intercept: Estimate | None
    slope: Estimate | None
    notes: tuple[str, ...]
    brier: Decomposition = _NO_DECOMPOSITION
    log_loss: Decomposition = _NO_DECOMPOSITION
    auc: Estimate = _NO_ESTIMATE
    ks: float = np.nan
    average_precision: float = np.nan
    spiegelhalter: Test | None = None
    curve: pd.DataFrame = field(default_factory=pd.DataFrame, metadata={"bulky": True})
    roc: pd.DataFrame = field(default_factory=pd.DataFrame, metadata={"bulky": True})
    precision_recall: pd.DataFrame = field(default_factory=pd.DataFrame, metadata={"bulky": True})

    @property
    def is_binary(self) -> bool:
        return not self.roc.empty

    @property
    def scores(self) -> Table:
        splits = (
            {"Brier score": self.brier, "Log loss": self.log_loss}
            if self.is_binary
            else {"Mean deviance": self.deviance}
        )
        return Table.of(
            pd.DataFrame(splits.values(), list(splits)),
            "Scores, split as miscalibration - discrimination + uncertainty",
        )

    def measure_cells(self) -> Cells:
        named = {
            "AUC": self.auc,
            "Gini": _NO_ESTIMATE._replace(estimate=self.gini),
            "Kolmogorov-Smirnov": _NO_ESTIMATE._replace(estimate=self.ks),
            "Average precision": _NO_ESTIMATE._replace(estimate=self.average_precision),
            "Observed over expected": self.observed_over_expected,
            "Calibration intercept (0 is right)": self.intercept,
            "Calibration slope (1 is right)": self.slope,
        }
        if (test := self.spiegelhalter) is not None:
            named[f"Spiegelhalter's z ({text.p_phrase(test.p_value)})"] = _NO_ESTIMATE._replace(
                estimate=test.statistic
            )
        rows = [
            [name, *text.figures(each.estimate, each.low, each.high, least=3)]
            for name, each in named.items()
            if each and not np.isnan(each.estimate)
        ]
        return Cells(["", "estimate", "low", "high"], rows, [False, True, True, True])

    def summary(self) -> Display:
        title = f"Calibration and discrimination for {self.outcome}, with {text.percent(self.level)} limits"
        tables = [cells for cells in (self.measure_cells(), self.scores.cells()) if cells.rows]
        return Display(title, *tables, *self.notes)


def _decompositions(ranked: Ranked) -> tuple[Decomposition, Decomposition]:
    """The decomposition of Dimitriadis, Gneiting and Jordan (2021)."""
    rate = np.full_like(ranked.probability, ranked.events.sum() / ranked.trials.sum())
    best, constant = (
        Ranked(p, ranked.events, ranked.trials) for p in (isotonic(ranked.events, ranked.trials), rate)
    )
    brier, log_loss = (
        [getattr(each, name) for each in (ranked, best, constant)] for name in ("brier", "log_loss")
    )
    return Decomposition.of(*brier), Decomposition.of(*log_loss)


def _deviance_decomposition(scored: Scored) -> Decomposition:
    """The mean deviance of the stated rates, of their best rising map, and of one rate for all."""
    family = scored.family
    weights = scored.population_weights
    exposure = scored.exposure
    rate = float(weights @ scored.y / (weights @ exposure))
    precision = weights * exposure**2 / family.variance(exposure * rate)
    order = np.nan_to_num(scored.rate_eta)
    ranked = Ranked.by_score(order, scored.y / exposure, precision)
    best = isotonic(ranked.events, ranked.trials, family.support)[
        np.searchsorted(ranked.probability, order, side="right") - 1
    ]
    constant = float(precision @ (scored.y / exposure) / precision.sum())
    score, least, base = (
        mean(family.unit_deviance(scored.y, eta), weights)
        for eta in (
            scored.eta,
            family.link.predictor(best * exposure),
            family.link.predictor(constant * exposure),
        )
    )
    return Decomposition.of(score, least, base)


def line_of(scored: Scored, *, with_slope: bool, factor: float = 1.0) -> CalibrationLine:
    """Of rows whose ``eta`` is finite, after their rates on that scale are multiplied by a ``factor``."""
    eta = factor * scored.rate_eta + scored.sampling_offset
    units = SamplingUnits.of(scored.sample)
    line = calibration_line(
        scored.y,
        scored.weights,
        eta,
        with_slope,
        units,
        family=scored.family,
        log_exposure=scored.log_exposure,
    )
    if units is not None and units.has_clusters_or_strata:
        return line
    return line._replace(
        std_error=line.std_error * dispersion(scored, scored.family.link.mean(line.eta)) ** 0.5
    )


def _lines(scored: Scored, z: float) -> tuple[Estimate | None, Estimate | None]:
    """The calibration intercept and slope."""
    rows = scored.where(np.isfinite(scored.eta))
    if not scored.is_held_out or not rows.y.any() or (scored.family.is_binomial and rows.y.min() == 1):
        return None, None
    level, spread = (line_of(rows, with_slope=each) for each in (False, True))
    return _estimate(level.intercept, level.std_error, z), _estimate(spread.slope, spread.std_error, z)


def _spiegelhalter(scored: Scored) -> Test | None:
    p = special.expit(scored.eta + scored.sampling_offset)
    weights = scored.sample.or_ones(scored.weights)
    terms = weights * (scored.y - p) * (1 - 2 * p)
    variances = weights * (1 - 2 * p) ** 2 * p * (1 - p)
    variance = float(variances.sum())
    if (units := SamplingUnits.of(scored.sample)) is not None:
        variance = max(units.variance(terms, variances), units.independent.variance(terms, variances))
    return Test.normal(float(terms.sum() / np.sqrt(variance))) if variance > 0 else None


def _auc_error(scored: Scored, ranked: Ranked) -> float:
    """DeLong's standard error; for clusters or sampling weights, from the same placements of each row."""
    if (units := SamplingUnits.of(scored.sample)) is None:
        return (ranked if scored.prevalence is None else replace(scored, prevalence=None).ranked).auc_error
    as_event, as_other = scored.auc_influence
    y = scored.y
    weights = scored.sample.or_ones(scored.weights)
    terms = weights * (y * as_event + (1 - y) * as_other)
    return float(np.sqrt(units.variance(terms, weights * (y * as_event**2 + (1 - y) * as_other**2))))


def _estimate(value: float, error: float, z: float) -> Estimate:
    return Estimate(value, error, value - z * error, value + z * error)


def _of_probabilities(scored: Scored, z: float, level: float, seed: int) -> dict[str, Any]:
    """The fields that only a binary outcome has. Its deviance is that of single trials."""
    ranked = scored.ranked
    roc, precision_recall, average_precision = operating_points(ranked)
    auc = ranked.auc
    error = _auc_error(scored, ranked)
    ends = special.expit(special.logit(auc) + np.array([-z, z]) * error / (auc * (1 - auc)))
    brier, log_loss = _decompositions(ranked)
    return {
        "deviance": Decomposition(*(2 * each for each in log_loss)),
        "brier": brier,
        "log_loss": log_loss,
        "auc": Estimate(auc, error, *ends.tolist()),
        "ks": ranked.ks,
        "average_precision": average_precision,
        "spiegelhalter": _spiegelhalter(scored) if scored.is_held_out else None,
        "curve": reliability_curve(scored, level, seed),
        "roc": roc,
        "precision_recall": precision_recall,
    }


def calibration_of(scored: Scored, level: float = 0.95, seed: int = 0) -> Calibration:
    check_share("level", level)
    check_seed(seed)
    z = critical_value(level, sampling_df(scored.sample))
    notes = on_groups(scored)
    if scored.sample.clusters is not None and scored.family.is_binomial:
        notes.append("The band takes the rows as independent.")
    if not scored.is_held_out:
        notes.append("The calibration intercept and slope need held-out rows, or validate.")
    with np.errstate(all="ignore"):
        rows = scored.for_reweighting()
        overall = totals(rows, np.zeros(len(rows.y), dtype=np.intp), level).iloc[0].to_dict()
        intercept, slope = _lines(scored, z)
        by_kind: dict[str, Any] = (
            _of_probabilities(scored, z, level, seed)
            if scored.family.is_binomial
            else {"deviance": _deviance_decomposition(scored)}
        )
        gini = scored.gini
    return Calibration(
        outcome=scored.outcome,
        gini=gini,
        is_held_out=scored.is_held_out,
        level=level,
        rate=overall["observed"] / overall["exposure"],
        observed_over_expected=Estimate(
            overall["ratio"], (overall["high"] - overall["low"]) / (2 * z), overall["low"], overall["high"]
        ),
        intercept=intercept,
        slope=slope,
        notes=(*scored.cautions, *scored.model_notes, *notes),
        **by_kind,
    )


@needs_if_model(ONE_MEAN)
def calibration(
    fit: Model | Selection | Values,
    data: Labelled | Values | None = None,
    *,
    prevalence: float | None = None,
    level: float = 0.95,
    seed: int = 0,
    **options: Unpack[ScoringOptions],
) -> Calibration:
    """Measure calibration and discrimination. ``plot.reliability``, ``roc`` and ``precision_recall`` draw it.

    Parameters
    ----------
    fit, data
        A model of any family, and held-out rows if there are any; or else outcomes and their probabilities.
    prevalence
        The real share of events, if the rows were sampled by outcome.
    seed
        For the band around the reliability curve, which is simulated.
    options
        Those of ``audit``, and ``unseen`` as in ``predict``; or, with outcomes and probabilities, of
        ``audit_predictions``.

    References
    ----------
    Dimitriadis, Gneiting and Jordan (2021), Proceedings of the National Academy of Sciences 118(8).

    Examples
    --------
    >>> import glmstats as gs
    >>> found = gs.calibration([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> found.auc.estimate, found.brier.uncertainty
    (0.75, 0.25)
    """
    return calibration_of(of_either(fit, data, prevalence, options), level, seed)


def isotonic(events: Vector, trials: Vector, support: tuple[float, float] = (0, 1)) -> Vector:
    """The rising rates that fit best, by pooling adjacent violators."""
    return floats(isotonic_regression(events / trials, weights=trials).x).clip(*support)


def reliability_curve(scored: Scored, level: float, seed: int) -> pd.DataFrame:
    """Worked out at the rows' own base rate, and carried to the real one by a change of odds."""
    logits = scored.eta
    shift = scored.sampling_offset
    ranked = Ranked.of(logits + shift, special.expit(logits + shift), scored.y, scored.weights)
    place = np.arange(len(ranked.trials))
    if len(place) > _MOST_POINTS:  # equal steps of rank and of probability together, so both tails show
        along = np.cumsum(ranked.trials) / ranked.trials.sum() + ranked.probability / ranked.probability[-1]
        place = np.unique((along * (_MOST_POINTS - 1) / 2).astype(np.intp), return_inverse=True)[1]
    trials = floats(np.bincount(place, ranked.trials))
    effective = trials
    if (sampling_weights := scored.sample.sampling_weights) is not None:  # Kish's size of each step
        squares = Ranked.by_score(
            logits, scored.y, scored.sample.or_ones(scored.weights) * sampling_weights
        ).trials
        effective = trials**2 / np.bincount(place, squares)
    stated, events = (
        floats(np.bincount(place, each)) for each in (ranked.trials * ranked.probability, ranked.events)
    )
    stated = (stated / trials).clip(0, 1)
    whole = np.maximum(effective.round(), 1)
    draws = np.random.default_rng(seed).binomial(whole.astype(np.int64), stated, (_DRAWS, len(stated)))
    band = np.quantile(
        [isotonic(each / whole * trials, trials) for each in draws],
        [(1 - level) / 2, (1 + level) / 2],
        axis=0,
    )
    columns = special.expit(special.logit([stated, isotonic(events, trials), *band]) - shift)
    return pd.DataFrame(
        dict(zip(("probability", "observed", "low", "high"), columns, strict=True)) | {"n": trials}
    )


def operating_points(ranked: Ranked) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    true_positives = np.cumsum(ranked.events[::-1])
    flagged = np.cumsum(ranked.trials[::-1])
    recall = true_positives / true_positives[-1]
    false_alarms = (flagged - true_positives) / (flagged[-1] - true_positives[-1])
    kept = np.unique(
        np.searchsorted(recall + false_alarms, np.linspace(0, 2, 2 * _MOST_POINTS)).clip(
            0, len(true_positives) - 1
        )
    )
    kept = kept if len(true_positives) > 2 * _MOST_POINTS else np.arange(len(true_positives))
    cutoffs = ranked.probability[::-1][kept]
    roc = {
        "threshold": [np.inf, *cutoffs],
        "false_positive_rate": [0, *false_alarms[kept]],
        "recall": [0, *recall[kept]],
    }
    curve = {"threshold": cutoffs, "recall": recall[kept], "precision": (true_positives / flagged)[kept]}
    return (
        pd.DataFrame(roc),
        pd.DataFrame(curve),
        float(ranked.events[::-1] @ (true_positives / flagged) / true_positives[-1]),
    )
