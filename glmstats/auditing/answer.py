"""The audit's three sentences: what is wrong, by how much, and what to do."""

import math
from dataclasses import dataclass

from glmstats.auditing import constants
from glmstats.auditing.findings import Diagnosis, Evidence, Finding, riley_rows
from glmstats.auditing.reference import PointsEstimator
from glmstats.core import text
from glmstats.core.spelling import either
from glmstats.models.capabilities import ALL_ROWS, NOT_POOLED, ONE_MEAN, TESTS, has
from glmstats.prediction.scored import Scored
from glmstats.prediction.worst_group import Worst


def _points(value: float) -> str:
    return text.number(value, 2) if value >= 0.005 else "0"


def _roughly(number: float) -> str:
    """Rounded up to two significant digits."""
    unit = 10 ** max(math.floor(math.log10(number)) - 1, 0)
    return text.count(math.ceil(number / unit) * unit)


@dataclass(frozen=True, eq=False, kw_only=True)
class Answer:
    diagnosis: Diagnosis
    #: The finding that leads to the diagnosis, if one does; and all of them.
    reason: Finding | None
    findings: tuple[Finding, ...]
    worst: Worst | None
    evidence: Evidence
    gauge: PointsEstimator
    tolerance: float

    @property
    def scored(self) -> Scored:
        return self.gauge.scored

    def _finding(self, code: str) -> Finding | None:
        return next((finding for finding in self.findings if finding.code == code), None)

    @property
    def cause(self) -> str:
        """The diagnosis in words, to follow its name."""
        if self.reason is not None and self.reason.code != "few_events":
            return self.reason.description[0].lower() + self.reason.description[1:]
        if self.diagnosis == "imprecise":
            return f"no defect of form shows, but {self._shortage}."
        if self.diagnosis == "uninformative":
            return "the outputs predict no better than the base rate does."
        if self._finding("balanced"):
            return "no defect shows, provided that events really are as common as in these evenly split rows."
        return "what was found is too small to matter." if self.findings else "no defect shows."

    @property
    def _shortage(self) -> str:
        scored = self.scored
        others = scored.size - scored.events
        fewer, noun = (scored.events, "event") if scored.events <= others else (others, "non-event")
        if scored.sample.has_shares and scored.sample.variance_weights is None:  # which count no events
            fewer, noun = scored.size, "row"
        verb = "is" if round(fewer) == 1 else "are"
        few = f"{text.counted(round(fewer), noun)} {verb} too few"
        if scored.is_held_out or self.evidence.coefficients < constants.LEAST_COEFFICIENTS:
            return f"{few} to be sure of the probabilities"
        coefficients = text.counted(self.evidence.coefficients, "coefficient")
        return f"{few}, with {coefficients}, to fix the odds within a factor of {text.plain(self.tolerance)}"

    @property
    def size(self) -> str:
        (estimate, low, high), noise, *_ = self.gauge.measure
        if math.isnan(estimate):
            sentence = "These rows cannot measure how far off the probabilities are"
        elif self.scored.is_held_out and not self.gauge.has_defect:
            sentence = (
                f"The probabilities are off by at most about {_points(high)} percentage points on average"
            )
        else:
            sentence = (
                f"The probabilities are off by about {_points(estimate)} percentage points on average "
                f"({_points(low)} to {_points(high)})"
            )
            if noise > constants.MOSTLY_NOISE * estimate:
                sentence += ", mostly from noise in the estimates"
            elif noise > 0:
                sentence += f", and noise in the estimates alone would leave {_points(noise)}"
        if (worst := self.worst) is None:
            return f"{sentence}."
        return (
            f"{sentence}; they are furthest off where {worst.description} "
            f"({text.counted(round(worst.rows), 'row')}), with {text.chance(worst.stated)} stated and "
            f"{text.chance(worst.observed)} observed ({text.chance(worst.low)} to {text.chance(worst.high)})."
        )

    @property
    def advice(self) -> str:
        reason = self.reason
        if self.diagnosis == "uninformative":
            return "Find predictors that bear on the outcome, since no repair can add information."
        if self.diagnosis == "sound":
            if (balanced := self._finding("balanced")) is not None:
                return balanced.remedy
            refining = self._refining()
            return f"Nothing needs mending, though {refining}." if refining else "Nothing needs mending."
        if reason is not None and (self.diagnosis == "miscalibrated" or reason.code == "resampling"):
            return reason.advice
        if self.diagnosis == "imprecise" and (reason is None or reason.code == "few_events"):
            refining = self._refining()
            return self._enough + (f"; until then, {refining}." if refining else ".")
        assert reason is not None
        refining = self._refining(must_gain=reason.code != "certain")
        if refining:
            return f"Refine the model: {refining}."
        model = self.scored.model
        if reason.terms and model is not None and not has(model, TESTS):
            return f"Refining has left this, so mend it by hand if the error matters to you. {reason.advice}"
        return reason.advice

    def _refining(self, *, must_gain: bool = True) -> str | None:
        """What ``refine`` would do, if it applies and is worth it."""
        model = self.scored.model
        if model is None or not has(model, ALL_ROWS, ONE_MEAN, NOT_POOLED, TESTS):
            return None
        call = either(python="gs.refine", shell="--refine")
        _, _, gain, left = self.gauge.measure
        if model.status == "separated":
            return f"{call} gives probabilities that are never 0 or 1"
        if self.scored.is_held_out:  # the reference model has learned from rows that refine would not have
            is_form = self.reason is not None and self.reason.code in ("curve", "product", "higher")
            return f"{call} looks for such terms, and says what they gain" if is_form else None
        if must_gain and not gain >= constants.WORTH_REFINING:
            return None
        return (
            f"{call} should take about {text.number(100 * gain, 1 if gain < 0.1 else 2)}% off the log loss, "
            f"and leave an error of about {_points(left)} points"
        )

    @property
    def _rows_needed(self) -> float:
        """Enough for this tolerance; and for a fit, enough by Riley's criteria too."""
        return max(self.evidence.growth_needed(self.tolerance) * self.scored.size, self._riley_rows or 0)

    @property
    def _riley_rows(self) -> float | None:
        """None unless the predictors gain more than they would by chance, which is taken off the R²."""
        scored = self.scored
        parameters = self.evidence.coefficients - 1
        if parameters < 1 or not 0 < (gain := self.evidence.gain - parameters) < math.inf:
            return None
        return riley_rows(parameters=parameters, r_squared=-math.expm1(-gain / scored.size), rate=scored.rate)

    @property
    def _enough(self) -> str:
        scored = self.scored
        if (rows := self._rows_needed) > constants.MOST_GROWTH * scored.size:
            return "Audit the outputs on held-out rows that hold more of both outcomes"
        share, noun = (scored.rate, "events") if scored.rate <= 0.5 else (1 - scored.rate, "non-events")
        kind = "held-out rows" if scored.is_held_out else "rows"
        sentence = f"About {_roughly(rows * share)} {noun}, in {_roughly(rows)} {kind}, would be enough"
        if (riley := self._riley_rows) is None:
            return sentence
        if riley == rows:
            return f"{sentence} by Riley's criteria"
        if riley <= scored.size:
            return f"{sentence} for this tolerance, though Riley's criteria are already met"
        return f"{sentence} for this tolerance, and {_roughly(riley * share)} by Riley's criteria"
