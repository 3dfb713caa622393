"""What an audit returns, and how it reads."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import pandas as pd

from glmstats.auditing.advice import Advice
from glmstats.auditing.answer import Answer
from glmstats.auditing.bounds import Error
from glmstats.auditing.findings import Diagnosis, Finding
from glmstats.auditing.points import Points
from glmstats.core import text
from glmstats.core.tables import Display, Shown, Table
from glmstats.models.model import Model
from glmstats.prediction.worst_group import Worst

UNKNOWN = Error(math.nan, 1.0, math.inf)
GIVEN = '"True" means given these predictors.'
BLIND_SPOTS = (
    "No audit can see a predictor that was left out, a population that has changed since, rows that were "
    "resampled without saying so, or a predictor that leaks the outcome. This one also assumes that the "
    "formula was chosen without looking at the rows, and that they are independent outside any clusters."
)


@dataclass(frozen=True, repr=False, kw_only=True)
class Judgement:
    """What the tests say of some outputs."""

    verdict: Literal["supported", "refuted", "inconclusive"] = "inconclusive"
    p_value: float = math.nan
    error: Error = UNKNOWN
    tolerance: float
    findings: tuple[Finding, ...]
    more_rows: float | None = None
    #: Whether the tests could support the outputs, if they came out well.
    can_support: bool = field(default=False, metadata={"bulky": True})
    #: Those of the notes that are not the fit's.
    footnotes: tuple[str, ...] = field(default=(), metadata={"bulky": True})


@dataclass(frozen=True, repr=False, kw_only=True)
class Audit(Judgement, Shown):
    """Whether outputs are true probabilities, how far off they are, and what to do about it.

    Attributes
    ----------
    diagnosis, points, worst, repair
        The answer, which ``sentences`` puts into words.
    auc, gain
        The AUC, and the share by which the log loss is below that of the base rate.
    verdict
        ``"supported"`` if the error is surely within the tolerance, ``"refuted"`` if it is surely
        beyond it, and otherwise ``"inconclusive"``. Like ``error`` and ``more_rows``, it is not printed.
    p_value
        One test of whether anything at all is wrong. With many rows it finds errors too small to matter.
    error, tolerance
        Factors on the odds.
    findings
        The causes, the clearest first.
    more_rows
        If the verdict is inconclusive and no defect shows, roughly how many more rows would support a model
        of the right form.
    by_class
        For a model of many classes, the audit of each. ``error`` is then the worst class's, the answer that
        of the class with the gravest diagnosis, and ``p_value`` and ``findings`` cover them all.
    """

    outcome: str
    rows: float
    events: float
    #: The real share of events.
    rate: float
    is_held_out: bool
    auc: float
    gain: float
    notes: tuple[str, ...] = ()
    by_class: Mapping[str, Audit] = field(default_factory=dict)
    answer: Answer = field(compare=False, metadata={"bulky": True})
    advise: Callable[[], Advice] = field(compare=False, metadata={"bulky": True})

    COMPUTED: ClassVar[tuple[str, ...]] = ("diagnosis", "points", "worst", "sentences")

    @property
    def diagnosis(self) -> Diagnosis:
        """The first that applies of miscalibrated, misspecified, imprecise, uninformative and sound."""
        return self.answer.diagnosis

    @property
    def points(self) -> Points:
        """The mean gap between stated and true probability, in percentage points. It takes a refined fit."""
        return self.answer.points_and_noise[0]

    @property
    def worst(self) -> Worst | None:
        """The rows that are surely furthest off, if any are surely beyond the tolerance."""
        return self.answer.misfit and self.answer.misfit.worst

    @cached_property
    def advice(self) -> Advice:
        return self.advise()

    @cached_property
    def repair(self) -> Model | Any:
        """The model that the advice names, ready to predict, save and audit again.

        On a fit's own rows that is the refined fit, and on held-out rows a recalibration. It is None if
        nothing is advised, or if the advice needs other rows or a change by hand.
        """
        return self.advice.repair and self.advice.repair()

    @property
    def sentences(self) -> tuple[str, str, str]:
        """The diagnosis with its cause, the size of the error, and what to do."""
        answer = self.answer
        whose = f", for {answer.scored.outcome}" if self.by_class and self.diagnosis != "sound" else ""
        return f"{self.diagnosis.capitalize()}{whose}: {answer.cause}", answer.size, self.advice.words

    @property
    def worth(self) -> str:
        """What the outputs add to the base rate, since a constant can be a true probability too."""
        size = f"{100 * abs(self.gain):.{0 if round(abs(self.gain), 3) >= 0.1 else 1}f}%"
        loss = f"{size} {'below' if self.gain > 0 else 'above'}" if size != "0.0%" else "equal to"
        loss = f"{loss} the base rate's"
        if math.isinf(self.gain):
            loss = "infinite, because some outputs of exactly 0 or 1 were wrong"
        whose = f"For {self.answer.scored.outcome} the" if self.by_class else "The"
        where = "" if self.is_held_out else ", on the rows fitted"
        return f"{whose} AUC is {self.auc:.2f} and the log loss is {loss}{where}."

    @property
    def basis(self) -> str:
        which = "held-out " if self.is_held_out else ""
        has_events = not (self.by_class or self.answer.scored.sample.is_fractional)
        events = f", with {text.counted(round(self.events), 'event')}" if has_events else ""
        basis = f"This rests on {text.count(round(self.rows))} {which}observations{events}."
        if math.isnan(self.p_value) or math.isinf(self.gain):
            return basis
        return f"{basis} The test for misfit gives {text.p_phrase(self.p_value)}."

    @property
    def other_findings(self) -> list[Finding]:
        """Those that the diagnosis has not told already."""
        reason = self.answer.reason
        told = ["balanced"] if self.diagnosis == "sound" else []
        if self.by_class or reason is None:
            return [each for each in self.findings if each.code not in told]
        return [each for each in self.findings if each is not reason]

    def class_table(self) -> Table:
        """Each class's diagnosis, AUC and test for misfit."""
        rows = [(each.diagnosis, each.auc, each.p_value) for each in self.by_class.values()]
        frame = pd.DataFrame(rows, list(self.by_class), ["diagnosis", "auc", "p_value"])
        return Table.of(frame, "Class by class")

    def summary(self) -> Display:
        return Display(
            f"Probability audit of {self.outcome}",
            *self.sentences,
            f"{self.worth} {self.basis} {GIVEN}",
            *([self.class_table().cells()] if self.by_class else []),
            *(f"{finding.title}: {finding.description}" for finding in self.other_findings),
            *self.notes,
            *([BLIND_SPOTS] if self.diagnosis == "sound" else []),
        )
