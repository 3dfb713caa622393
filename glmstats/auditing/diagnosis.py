"""Names what is wrong with some outputs in one word, and says how many events would be enough."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy import special

from glmstats.auditing import constants
from glmstats.auditing.findings import Finding

type Diagnosis = Literal["miscalibrated", "misspecified", "imprecise", "uninformative", "sound"]
#: The first that applies is given.
DIAGNOSES: tuple[Diagnosis, ...] = get_args(Diagnosis.__value__)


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
