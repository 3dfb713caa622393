"""Outcomes beside the probabilities stated for them: from a fit, from new rows, or from plain arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Mask, Vector, count, floats, mean, total
from glmstats.design.columns import Columns, read_array
from glmstats.design.levels import as_numbers
from glmstats.design.matrix import Design
from glmstats.diagnostics.binary import Ranked
from glmstats.engine.problem import Problem
from glmstats.errors import InputError, check_share, in_rows
from glmstats.families.links import LOGIT
from glmstats.models.estimates import Estimates
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.models.reading import read_labelled, read_outcomes
from glmstats.models.recalibrated import Recalibrated
from glmstats.models.requirements import chosen
from glmstats.models.sample import Sample
from glmstats.models.sampling import CaseControl

#: Weights are class weights if they are the same throughout each class, over at least this many rows.
_CLASS_WEIGHT_ROWS = 5
#: Scores that cancel to this many standard errors have been solved for, on these very rows.
_SOLVED = 1e-5


@dataclass(frozen=True)
class Scored:
    """Rows with a stated probability each, held as log-odds. Weights count individuals."""

    sample: Sample
    logits: Vector
    outcome: str
    #: Whether the rows played no part in making the predictions.
    is_held_out: bool
    #: The real share of events, where the rows are declared to be sampled by outcome.
    prevalence: float | None = None
    model: Estimates | None = None
    design: Design | None = None
    notes: tuple[str, ...] = ()
    is_class_weighted: bool = False
    #: Whether this is one class or one binary fit of a model of many classes.
    is_part: bool = False

    @property
    def y(self) -> Vector:
        return self.sample.y

    @cached_property
    def weights(self) -> Vector | None:
        return self.sample.weights

    @property
    def is_maximum(self) -> bool:
        """Whether the outputs are the maximum of these very rows' likelihood, or Firth's."""
        fit = self.model
        is_plain = (
            isinstance(fit, Fit) and fit.as_estimated is fit and fit.obstacle is None and fit.holds_all_rows
        )
        return is_plain and not (self.is_held_out or self.is_class_weighted or self.prevalence)

    @property
    def rate(self) -> float:
        return mean(self.y, self.weights)

    @property
    def size(self) -> float:
        return count(self.y, self.weights)

    @property
    def events(self) -> float:
        return round(total(self.y, self.weights), 6)

    @property
    def excess(self) -> float:
        """How many times as likely an event was to be among the rows as a non-event."""
        return 1.0 if self.prevalence is None else CaseControl(self.prevalence).excess(self.y, self.weights)

    @property
    def looks_balanced(self) -> bool:
        """Whether the classes are of equal size, to within one, with nothing declared about it."""
        events, size = self.events, self.size
        if isinstance(self.model, Fit) and not self.model.holds_all_rows and not self.is_held_out:
            events, size = self.model.totals[:2]
        return self.prevalence is None and abs(2 * events - size) <= 1 and size >= 10

    @property
    def cautions(self) -> tuple[str, ...]:
        balanced = (
            "The two classes are of equal size, as if the rows had been balanced. If so, give the "
            "real share of "
            "events as prevalence, or these figures will not hold in use."
        )
        corrected = f"The rows are reweighted to a prevalence of {text.percent(self.prevalence or 0)}."
        apparent = "These are the rows that the model was made from, so the figures flatter it."
        return (
            *[balanced] * self.looks_balanced,
            *[corrected] * (self.prevalence is not None),
            *[apparent] * (not self.is_held_out),
            *self.notes,
        )

    def ranked(self) -> Ranked:
        """The distinct probabilities, with their events and trials at the real prevalence."""
        with np.errstate(all="ignore"):
            found = Ranked.of(self.logits, LOGIT.mean(self.logits), self.y, self.weights)
        if self.prevalence is None:
            return found
        events = found.events * self.prevalence / self.rate
        return Ranked(
            found.probability, events, events + found.others * (1 - self.prevalence) / (1 - self.rate)
        )

    def where(self, kept: Mask) -> Scored:
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        design = None if self.design is None else self.design.rows(rows)
        return replace(self, sample=self.sample.rows(rows), logits=self.logits[rows], design=design)

    def checked(self) -> Scored:
        """Without rows that have no prediction, and without weights that only rebalance the classes."""
        found, unknown = self, np.isnan(self.logits)
        if unknown.any():
            note = (
                f"Left out {text.counted(int(unknown.sum()), 'row')} for which the model has no prediction."
            )
            found = replace(self.where(~unknown), notes=(*self.notes, note))
        if len(found.y) == 0 or not 0 < found.rate < 1:
            raise InputError(
                f"These rows do not hold both outcomes of {self.outcome}, with a prediction, so "
                f"probabilities "
                "cannot be judged on them. Use more rows."
            )
        if found.weights is None or found.sample.has_shares:
            return found
        by_class = [found.weights[found.y == side] for side in (0, 1)]
        if by_class[0][0] == by_class[1][0] or any(
            len(each) < _CLASS_WEIGHT_ROWS or np.ptp(each) for each in by_class
        ):
            return found
        sample = replace(found.sample, variance_weights=None, frequencies=None)
        note = (
            "The weights depend only on the outcome, so they are taken as class weights and each row "
            "counts once."
        )
        return replace(found, sample=sample, is_class_weighted=True, notes=(*found.notes, note))


def dropped(sample: Sample) -> tuple[str, ...]:
    missing = sample.account.missing
    return (f"Left out {text.counted(missing, 'row')} with a missing value.",) * (missing > 0)


def require_binomial(model: Any) -> Model:
    model = chosen(model)
    if isinstance(model, Model) and model.family.is_binomial:
        return model
    kind = model.description.lower() if isinstance(model, Estimates) else f"a {type(model).__name__}"
    raise InputError(
        f"This is for the probabilities of a binomial model, such as one from logit, not for {kind}."
    )


def _own(model: Model) -> Scored:
    name = model.outcome.describe()
    if isinstance(model, Fit):
        model.check_unchanged()
        sampling = model.plan.sampling
        prevalence = sampling.prevalence if isinstance(sampling, CaseControl) else None
        logits = model.logits(model.solution.eta)
        return Scored(
            model.as_given, logits, name, False, prevalence, model, model.design, model.sample_notes
        )
    if not isinstance(model, Recalibrated) or model.repaired_on is None:
        raise InputError("This model holds no rows of its own. Pass data with the outcome as well.")
    sample, prevalence = model.repaired_on
    return replace(
        _scored(model, sample, model.encoder.encode(sample.columns)), is_held_out=False, prevalence=prevalence
    )


def _scored(model: Model, sample: Sample, design: Design) -> Scored:
    eta = model.linear(design, False).estimate
    logits = model.logits(eta if sample.offset is None else eta + sample.offset)
    return Scored(sample, logits, model.outcome.describe(), True, None, model, design, dropped(sample))


def _were_fitted(model: Model, scored: Scored) -> bool:
    """Whether rows passed as new solve the model's score equations, which only its own rows do."""
    assert scored.design is not None
    if count(scored.y, scored.sample.frequencies) != model.nobs or isinstance(model, Recalibrated):
        return False
    linear, offset = model.settled_predictor(scored.design, None), scored.sample.offset
    rows = np.flatnonzero(np.isfinite(linear))
    problem = Problem(scored.design, scored.y, model.family, scored.weights, offset).rows(rows)
    score, weight = problem.working(linear[rows] + (0 if offset is None else offset[rows]))
    return all(abs(score @ z) <= _SOLVED * np.sqrt(weight @ z**2) for z in (linear[rows], np.ones(len(rows))))


def of_model(model: Any, data: Any, prevalence: float | None, **overrides: Any) -> Scored:
    """A model's outputs on its own rows, or on ``data``. Its own rows are known even when passed as new."""
    model = require_binomial(model)
    with np.errstate(all="ignore"):
        if data is None:
            scored = _own(model)
        else:
            scored = _scored(model, *read_labelled(model, data, overrides))
            has_rows = isinstance(model, Fit) or getattr(model, "repaired_on", None) is not None
            own = _own(model) if has_rows else None
            if own is not None and is_same(own.logits, own.y, scored.logits, scored.y):
                scored = own
            elif own is None and _were_fitted(model, scored):
                scored = replace(scored, is_held_out=False)
    return with_prevalence(scored, prevalence).checked()


def is_same(logits: Vector, y: Vector, other_logits: Vector, other_y: Vector) -> bool:
    """Whether two sets of rows have the same outcomes and predictions, in any order."""
    if len(y) != len(other_y) or y.sum() != other_y.sum():
        return False
    return all(
        np.allclose(np.sort(logits[ours]), np.sort(other_logits[theirs]), 1e-8, 1e-8, equal_nan=True)
        for ours, theirs in ((y > 0, other_y > 0), (y == 0, other_y == 0))
    )


def with_prevalence(scored: Scored, prevalence: float | None) -> Scored:
    if prevalence is None:
        return scored
    check_share("prevalence", prevalence)
    return replace(scored, prevalence=float(prevalence))


def of_arrays(
    y: Any, p: Any, prevalence: float | None, event: Any = None, **by_row: Any
) -> tuple[Scored, Mask]:
    """Any model's outputs, taken as held out; and which of the rows given were kept."""
    if p is None or np.ndim(y) == 0:
        raise InputError(
            "Pass a model, or else the outcomes and their probabilities, one of each for every row."
        )
    if np.ndim(p) == 2 and np.shape(p)[1] == 2 and np.allclose(np.nansum(floats(p), axis=1)[0], 1):
        p = p.iloc[:, 1] if isinstance(p, pd.DataFrame) else floats(p)[:, 1]  # as predict_proba gives them
    labels = y.index if isinstance(y, pd.Series) else range(len(y))
    name = str(getattr(p, "name", None) or "p")
    column, _ = read_array(p, name, labels)
    stated = as_numbers(column, name, labels)
    if (outside := (stated < 0) | (stated > 1)).any():
        raise InputError(
            f"The probabilities {name!r} must lie between 0 and 1, but do not "
            f"{in_rows(outside, labels, stated)}. "
            "Divide percentages by 100, and turn log-odds or scores into probabilities first."
        )
    columns = Columns(labels, {name: stated, "\0row": floats(np.arange(len(stated)))}, {})
    sample, outcome = read_outcomes(y, columns, event, by_row)
    with np.errstate(divide="ignore"):
        logits = LOGIT.predictor(floats(sample.columns[name]))  # type: ignore[arg-type]
    kept = np.zeros(len(stated), dtype=bool)
    kept[np.asarray(sample.columns["\0row"], dtype=np.intp)] = True
    scored = Scored(sample, logits, outcome.describe(), True, notes=dropped(sample))
    return with_prevalence(scored, prevalence).checked(), kept


def of_either(first: Any, second: Any, prevalence: float | None, **options: Any) -> Scored:
    """A model and perhaps new rows, or else outcomes and probabilities."""
    if isinstance(chosen(first), Estimates):
        return of_model(first, second, prevalence, **options)
    return of_arrays(first, second, prevalence, **options)[0]
