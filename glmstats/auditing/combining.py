"""One test of misfit, and how several are combined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from glmstats.auditing import constants
from glmstats.core.arrays import floats


@dataclass(frozen=True, kw_only=True)
class MisfitTest:
    """One test. ``statistic`` is chi-square on ``df`` once it is divided by the design effect."""

    #: An ``Alternative``'s kind; "grid"; "level" for the calibration intercept; "extreme" or "timid" for a
    #: calibration slope below or above 1; or "apart" for the gap from the plain fit.
    kind: str
    terms: tuple[str, ...] = ()
    #: Its weight in the combined p-value.
    weight: float
    statistic: float
    df: int
    p_value: float
    columns: tuple[int, ...] = ()
    #: How many tests this is the best of. The p-value allows for that.
    tried: int = 1
    design_effect: float = 1.0

    @classmethod
    def of_deviance(
        cls, kind: str, deviance: float, *, df: int, weight: float, design_effect: float
    ) -> MisfitTest:
        """A likelihood-ratio test. A design effect below 1 counts as 1."""
        design_effect = max(design_effect, 1.0)
        p_value = float(special.chdtrc(df, deviance / design_effect))
        return cls(
            kind=kind, weight=weight, statistic=deviance, df=df, p_value=p_value, design_effect=design_effect
        )

    @property
    def noncentrality(self) -> float:
        """An estimate: the statistic less its mean under a right model."""
        return self.statistic - self.df * self.design_effect


def reweighted(tests: Sequence[MisfitTest], total: float = 1.0) -> list[MisfitTest]:
    """The tests, with their weights scaled to add up to ``total``."""
    present = sum(test.weight for test in tests)
    return [replace(test, weight=test.weight * total / present) for test in tests]


def combined_p_value(tests: Sequence[MisfitTest]) -> float:
    """One p-value for all the tests, however they depend on each other (Liu and Xie 2020).

    It is the Cauchy tail beyond the weighted mean of cot(πp).
    """
    if not tests:
        return 1.0
    weights, p = floats([(test.weight, test.p_value) for test in tests]).T
    cauchy = 1 / np.tan(np.pi * np.clip(p, constants.TINY, constants.LARGEST_COMBINED_P))
    return float(np.arctan2(1, weights @ cauchy / weights.sum()) / np.pi)


def strongest(tests: Sequence[MisfitTest]) -> MisfitTest:
    """The test that adds most to the combination. Where p-values underflow, the one that explains most."""
    if min(test.p_value for test in tests) < constants.TEST_UNDERFLOW_P:
        return max(
            tests, key=lambda test: test.statistic / test.design_effect - constants.TEST_DF_PENALTY * test.df
        )
    return min(tests, key=lambda test: test.p_value / test.weight)
