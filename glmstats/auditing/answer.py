"""What the audit found in one set of binary outcomes, and its sentences on what is wrong and by how much."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmstats.auditing.bounds import Error
from glmstats.auditing.examined import Examined
from glmstats.auditing.findings import Diagnosis, Evidence, Finding
from glmstats.auditing.points import Points, is_only_noise, measured
from glmstats.auditing.reference import Reference
from glmstats.core import text
from glmstats.prediction.scored import Scored
from glmstats.prediction.worst_group import Misfit

#: An error is mostly noise if noise alone would leave this share of it.
_MOSTLY_NOISE = 0.8
#: From this design effect on, it is clusters that are lacking, and not rows.
_CLUSTERS_MATTER = 2


def _rate(share: float) -> str:
    return text.chance(share) if share < 0.9 else f"{share:.1%}"


def _points(value: float) -> str:
    return text.number(value, 2) if value >= 0.005 else "0"


@dataclass(frozen=True, eq=False, kw_only=True)
class Answer:
    diagnosis: Diagnosis
    #: The finding that leads to the diagnosis, if one does; and the suspicion that the rows were balanced.
    reason: Finding | None
    balanced: Finding | None
    has_defect: bool
    misfit: Misfit | None
    evidence: Evidence
    #: The error in the rows whose log-odds are finite, which are those ``examined``.
    error: Error
    examined: Examined
    reference: Reference
    tolerance: float

    @property
    def scored(self) -> Scored:
        return self.reference.scored

    @cached_property
    def points_and_noise(self) -> tuple[Points, float]:
        return measured(self.reference, self.error, self.evidence.log_noise, has_defect=self.has_defect)

    @property
    def has_draws(self) -> bool:
        """Whether the points rest on posterior draws from the reference model."""
        if is_only_noise(self.reference, self.error, has_defect=self.has_defect):
            return False
        return self.reference.fit is not None

    @property
    def few_clusters(self) -> int:
        """How many clusters there are, if most of the noise comes from those. Otherwise 0."""
        clusters = self.scored.sample.clusters
        if clusters is None or self.evidence.design_effect < _CLUSTERS_MATTER:
            return 0
        return len(np.unique(clusters))

    @property
    def cause(self) -> str:
        """The diagnosis in words, to follow its name."""
        if self.reason is not None and self.reason.code != "few_events":
            return self.reason.description[0].lower() + self.reason.description[1:]
        if self.diagnosis == "imprecise":
            defect = "large defect" if self.has_defect else "defect"
            return f"no {defect} of form shows, but {self._shortage}."
        if self.diagnosis == "uninformative":
            return "the outputs predict no better than the base rate does."
        if self.balanced:
            return "no defect shows, provided that events really are as common as in these evenly split rows."
        return "what was found is too small to matter." if self.has_defect else "no defect shows."

    @property
    def _shortage(self) -> str:
        scored = self.scored
        others = scored.size - scored.events
        fewer, noun = (scored.events, "event") if scored.events <= others else (others, "non-event")
        if self.few_clusters:
            fewer, noun = self.few_clusters, "cluster"
        elif scored.sample.is_fractional:
            fewer, noun = scored.size, "row"
        verb = "is" if round(fewer) == 1 else "are"
        few = f"{text.counted(round(fewer), noun)} {verb} too few"
        if not self.evidence.has_many_coefficients:
            return f"{few} to be sure of the probabilities"
        return f"{few} to fix {text.counted(self.evidence.coefficients, 'coefficient')} closely"

    @property
    def size(self) -> str:
        (estimate, low, high), noise = self.points_and_noise
        if math.isnan(estimate):
            sentence = "These rows cannot measure how far off the probabilities are."
        elif self.scored.is_held_out and not self.has_defect:
            sentence = (
                f"The probabilities are off by at most about {_points(high)} percentage points on average."
            )
        else:
            sentence = (
                f"The probabilities are off by about {_points(estimate)} percentage points on average "
                f"({_points(low)} to {_points(high)})"
            )
            if noise > _MOSTLY_NOISE * estimate:
                sentence += ", mostly from noise in the estimates"
            elif noise > 0:
                sentence += f", and noise in the estimates alone would leave {_points(noise)}"
            sentence += "."
        if self.misfit is None:
            return sentence
        worst = self.misfit.worst
        return (
            f"{sentence} They are furthest off where {worst.description} "
            f"({text.counted(round(worst.rows), 'row')}), with {_rate(worst.stated)} stated and "
            f"{_rate(worst.observed)} observed ({_rate(worst.low)} to {_rate(worst.high)})."
        )
