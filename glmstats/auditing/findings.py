"""The reasons why outputs are not true probabilities, and the one word that sums them up."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, get_args

import numpy as np
from scipy import special

from glmstats.auditing import constants

#: The diagnosis that each code leads to, where that is not "misspecified". A suspicion leads to none.
_DIAGNOSES = {
    **dict.fromkeys(("level", "extreme", "timid", "penalty", "contradicted"), "miscalibrated"),
    **dict.fromkeys(("few_events", "certain", "resampling"), "imprecise"),
    "balanced": None,
}
type Diagnosis = Literal["miscalibrated", "misspecified", "imprecise", "uninformative", "sound"]
#: The first that applies is given.
DIAGNOSES: tuple[Diagnosis, ...] = get_args(Diagnosis.__value__)


@dataclass(frozen=True)
class Finding:
    """One reason why outputs are not, or may not be, true probabilities.

    Attributes
    ----------
    cause
        nonlinearity, interaction, link, overfitting, shrinkage, base_rate or separation.
    terms
        The predictors at fault, if any are.
    size
        The factor by which this defect alone puts the odds off, if that is known.
    """

    cause: str
    terms: tuple[str, ...]
    description: str
    remedy: str
    p_value: float = math.nan
    size: float = math.nan
    #: What showed the defect, such as "curve" or "level". With the cause and the terms, it identifies it.
    code: str = ""
    suggest: Callable[[], str | None] | None = field(
        default=None, repr=False, compare=False, metadata={"bulky": True}
    )

    #: The attributes that are worked out when first asked for.
    COMPUTED: ClassVar[tuple[str, ...]] = ("formula",)

    @cached_property
    def formula(self) -> str | None:
        """A formula to try, if there is one that does better on held-out folds of these rows."""
        return None if self.suggest is None else self.suggest()

    @property
    def diagnosis(self) -> str | None:
        return _DIAGNOSES.get(self.code, "misspecified")

    @property
    def key(self) -> tuple[str, str, tuple[str, ...]]:
        return self.cause, self.code, self.terms

    @property
    def title(self) -> str:
        return self.cause.replace("_", " ").capitalize()

    @property
    def advice(self) -> str:
        return self.remedy + (f" Try: {self.formula}" if self.formula else "")

    def __str__(self) -> str:
        return f"{self.description} {self.advice}"


class Evidence(NamedTuple):
    """How much some rows can tell."""

    #: The sum of p(1 - p), and the effective number of coefficients that were fitted to these rows.
    information: float
    coefficients: int
    #: The deviance that the outputs gain over the base rate.
    gain: float

    @property
    def log_noise(self) -> float:
        """The root mean square error of the log-odds that comes from estimating the coefficients."""
        return float(np.sqrt(self.coefficients / self.information))

    def growth_needed(self, tolerance: float) -> float:
        """How many times these rows would bring the noise within the tolerance."""
        coefficients = max(self.coefficients, constants.LEAST_COEFFICIENTS)
        return float(coefficients / self.information / np.log(tolerance) ** 2)

    @property
    def is_informative(self) -> bool:
        return bool(self.gain > special.chdtri(max(self.coefficients - 1, 1), constants.ALPHA))


def riley_rows(*, parameters: float, r_squared: float, rate: float) -> float:
    """The rows that Riley et al. (2019) ask for, given the predictors' parameters and Cox and Snell's R².

    Their criteria are a shrinkage factor of at least 0.9, an optimism of at most 0.05 in Nagelkerke's R², and
    an overall risk known to within 0.05.
    """
    most = 1 - np.exp(-2 * (special.entr(rate) + special.entr(1 - rate)))
    shrinkage = max(0.9, r_squared / (r_squared + 0.05 * most))
    for_shrinkage = parameters / ((shrinkage - 1) * np.log1p(-r_squared / shrinkage))
    return float(max(for_shrinkage, (1.96 / 0.05) ** 2 * rate * (1 - rate)))


def diagnose(
    findings: Sequence[Finding], evidence: Evidence, *, tolerance: float, is_bounded: bool
) -> tuple[Diagnosis, Finding | None]:
    """The diagnosis, and the finding that leads to it.

    ``findings`` are those of outputs that are not supported. ``is_bounded`` says whether the audit could have
    supported them. If not, a defect of form counts only if it could be beyond the tolerance by itself.
    """
    margin = special.ndtri(1 - constants.ALPHA) / np.sqrt(evidence.information)
    for diagnosis in DIAGNOSES[:3]:
        for finding in findings:
            is_small = np.log(finding.size) + margin < np.log(tolerance)
            counts = not is_small or (is_bounded and diagnosis == "misspecified")
            if finding.diagnosis == diagnosis and counts:
                return diagnosis, finding
    if evidence.growth_needed(tolerance) > 1:
        return "imprecise", None
    return "sound" if evidence.is_informative else "uninformative", None
