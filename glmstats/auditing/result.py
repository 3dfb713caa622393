"""What an audit returns, and how it reads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import pandas as pd

from glmstats.auditing import constants
from glmstats.auditing.answer import Answer
from glmstats.auditing.bounds import Error
from glmstats.auditing.findings import Diagnosis, Finding
from glmstats.auditing.reference import Points
from glmstats.core import text
from glmstats.core.tables import Display, Layout, Shown, Table
from glmstats.prediction.worst_group import Worst

_UNKNOWN = Error(math.nan, 1.0, math.inf)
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
    error: Error = _UNKNOWN
    tolerance: float
    findings: tuple[Finding, ...]
    more_rows: float | None = None
    #: Why no number of such rows could support the outputs, if that is so.
    obstacle: str | None = None
    #: Those of the notes that are not the fit's.
    footnotes: tuple[str, ...] = field(default=(), metadata={"bulky": True})


@dataclass(frozen=True, repr=False, kw_only=True)
class Audit(Judgement, Shown):
    """Whether outputs are true probabilities, how far off they are, and what to do about it.

    Attributes
    ----------
    auc, gain
        The AUC, and the share by which the log loss is below that of the base rate.
    verdict
        ``"supported"`` if the error is surely within the tolerance, ``"refuted"`` if it is surely
        beyond it, and otherwise ``"inconclusive"``.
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

    COMPUTED: ClassVar[tuple[str, ...]] = ("diagnosis", "points", "worst", "sentences")

    @property
    def diagnosis(self) -> Diagnosis:
        """The first that applies of miscalibrated, misspecified, imprecise, uninformative and sound."""
        return self.answer.diagnosis

    @property
    def points(self) -> Points:
        """The mean gap between stated and true probability, in percentage points. It takes a refined fit."""
        return self.answer.gauge.measure.points

    @property
    def worst(self) -> Worst | None:
        """The rows that are surely furthest off, if any are surely beyond the tolerance."""
        return self.answer.worst

    @property
    def sentences(self) -> tuple[str, str, str]:
        """The diagnosis with its cause, the size of the error, and what to do."""
        answer = self.answer
        whose = f", for {answer.scored.outcome}" if self.by_class and self.diagnosis != "sound" else ""
        return f"{self.diagnosis.capitalize()}{whose}: {answer.cause}", answer.size, answer.advice

    @property
    def worth(self) -> str:
        """What the outputs add to the base rate, since a constant can be a true probability too."""
        size = f"{100 * abs(self.gain):.{0 if round(abs(self.gain), 3) >= 0.1 else 1}f}%"
        loss = f"{size} {'below' if self.gain > 0 else 'above'}" if size != "0.0%" else "equal to"
        loss = "infinite" if math.isinf(self.gain) else f"{loss} the base rate's"
        whose = f"For {self.answer.scored.outcome} the" if self.by_class else "The"
        where = "" if self.is_held_out else ", on the rows fitted"
        return f"{whose} AUC is {self.auc:.2f} and the log loss is {loss}{where}."

    @property
    def headline(self) -> str:
        """The verdict in a sentence."""
        limit = f"a factor of {text.plain(self.tolerance)}"
        if self.verdict == "supported":
            return f"Supported: the odds are typically within {limit} of the true ones."
        if self.verdict == "refuted":
            cause = ", for want of events" if self.diagnosis == "imprecise" else ""
            return f"Refuted{cause}: the odds are typically off by more than {limit}."
        if self.error.high <= self.tolerance:
            return (
                f"Inconclusive: the odds are typically within {limit} of the true ones, but not everywhere."
            )
        return f"Inconclusive: these rows cannot show whether the odds are typically within {limit}."

    @property
    def size(self) -> str:
        """The error as a factor on the odds."""
        estimate, low, high = self.error
        if not math.isfinite(estimate):
            return ""
        if high > constants.LARGEST_BOUND_SHOWN:
            return f"The factor is about {_factor(estimate)}, and at least {_factor(low)}." if low > 1 else ""
        if estimate == 1:
            return f"The factor is at most {_factor(high)}."
        return f"The factor is about {_factor(estimate)} ({_factor(low)} to {_factor(high)})."

    @property
    def outlook(self) -> str:
        """What stands in the way of a verdict."""
        if self.verdict != "inconclusive":
            return ""
        if self.more_rows is None:
            return self.obstacle or ""
        return f"If the form is right, proving it would take roughly {text.count(self.more_rows)} more rows."

    @property
    def basis(self) -> str:
        which = "held-out" if self.is_held_out else "fitted"
        events = "" if self.by_class else f", with {text.counted(round(self.events), 'event')}"
        basis = f"This rests on {text.count(round(self.rows))} {which} observations{events}."
        if math.isnan(self.p_value):
            return basis
        return f"{basis} The test for misfit gives {text.p_phrase(self.p_value)}."

    @property
    def details(self) -> str:
        return " ".join(filter(None, (self.headline, self.size, self.outlook, self.basis)))

    def class_table(self) -> Table:
        """Each class's diagnosis, verdict and error."""
        rows = [(each.diagnosis, each.verdict, *each.error, each.p_value) for each in self.by_class.values()]
        columns = ["diagnosis", "verdict", "estimate", "low", "high", "p_value"]
        return Table.of(
            pd.DataFrame(rows, list(self.by_class), columns),
            "Class by class: the factor by which the odds are off",
            layout=Layout(ratios=("estimate", "low", "high")),
        )

    def summary(self) -> Display:
        told = self.answer.reason if not self.by_class else None
        untold = [each for each in self.findings if each is not told or each.advice != self.answer.advice]
        return Display(
            f"Probability audit of {self.outcome}",
            *self.sentences,
            f"{self.worth} {GIVEN}",
            self.details,
            *([self.class_table().cells()] if self.by_class else []),
            *(f"{finding.title}: {finding}" for finding in untold),
            *self.notes,
            *([BLIND_SPOTS] if self.verdict == "supported" else []),
        )


def _factor(value: float) -> str:
    return f"{value:.2f}" if value < 10 else text.number(value)
