"""The reasons why outputs are not true probabilities, and the one word that sums them up."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, get_args

import numpy as np
from scipy import special

from glmstats.auditing import constants

#: The codes that lead to each diagnosis. Any other is a defect of form, except a suspicion of balancing.
_MISCALIBRATED = ("level", "extreme", "timid", "penalty")
_IMPRECISE = ("few_events", "certain", "resampling")
#: However few coefficients were fitted, rows must be able to pin down this many to say that all is well.
_LEAST_COEFFICIENTS = 4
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
        """A formula to try, with the terms that the refined model of these rows has for this defect."""
        return None if self.suggest is None else self.suggest()

    @property
    def diagnosis(self) -> Diagnosis | None:
        if self.code in (*_MISCALIBRATED, "contradicted"):
            return "miscalibrated"
        return "imprecise" if self.code in _IMPRECISE else None if self.code == "balanced" else "misspecified"

    @property
    def refutes_form(self) -> bool:
        """Whether the effects of its ``terms`` mislead. Many small interactions leave each about right."""
        return self.cause in ("nonlinearity", "interaction") and self.code != "several products"

    @property
    def key(self) -> tuple[str, str, tuple[str, ...]]:
        return self.cause, self.code, self.terms

    @property
    def title(self) -> str:
        titles = {"few_events": "Few events", "contradicted": "Certainty"}
        return titles.get(self.code) or self.cause.replace("_", " ").capitalize()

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
    #: How many times clusters multiply the variance of what is estimated.
    design_effect: float

    @property
    def has_many_coefficients(self) -> bool:
        return self.coefficients >= _LEAST_COEFFICIENTS

    @property
    def log_noise(self) -> float:
        """The root mean square error of the log-odds that comes from estimating the coefficients."""
        return float(np.sqrt(self.design_effect * self.coefficients / self.information))

    def growth_needed(self, tolerance: float) -> float:
        """How many times these rows would bring the noise within the tolerance."""
        coefficients = max(self.coefficients, _LEAST_COEFFICIENTS)
        return float(self.design_effect * coefficients / self.information / np.log(tolerance) ** 2)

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
    # A few outputs of exactly 0 or 1 must not displace a defect that bears on all the other rows.
    for codes in (_MISCALIBRATED, None, ("contradicted",), _IMPRECISE):
        for finding in findings:
            is_of_kind = finding.diagnosis == "misspecified" if codes is None else finding.code in codes
            is_small = np.log(finding.size) + margin < np.log(tolerance)
            if is_of_kind and finding.diagnosis and (not is_small or (is_bounded and codes is None)):
                return finding.diagnosis, finding
    if evidence.growth_needed(tolerance) > 1:
        return "imprecise", None
    return "sound" if evidence.is_informative else "uninformative", None
