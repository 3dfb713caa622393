"""One test of misfit, and how several are combined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from glmstats.auditing.constants import TINY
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
    #: The positions of its columns among those of the alternatives.
    places: tuple[int, ...] = ()
    #: How many tests this is the best of. The p-value allows for that.
    tried: int = 1
    design_effect: float = 1.0

    @classmethod
    def of(
        cls,
        kind: str,
        statistic: float,
        *,
        df: int,
        weight: float,
        tried: int = 1,
        design_effect: float = 1.0,
    ) -> MisfitTest:
        """A chi-square test, with Bonferroni's allowance for those ``tried``."""
        p_value = min(1.0, tried * float(special.chdtrc(df, statistic / design_effect)))
        return cls(
            kind=kind,
            weight=weight,
            statistic=statistic,
            df=df,
            p_value=p_value,
            tried=tried,
            design_effect=design_effect,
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

    It is the Cauchy tail beyond the weighted mean of cot(πp). Each p is cut to 0.7, since one near 1 would
    cancel one near 0.
    """
    if not tests:
        return 1.0
    weights, p = floats([(test.weight, test.p_value) for test in tests]).T
    cauchy = 1 / np.tan(np.pi * np.clip(p, TINY, 0.7))
    return float(np.arctan2(1, weights @ cauchy / weights.sum()) / np.pi)


def strongest(tests: Sequence[MisfitTest]) -> MisfitTest:
    """The test that adds most to the combination. Where p-values underflow, the one that explains most."""
    return min(tests, key=lambda test: (test.p_value / test.weight, 6 * test.df - test.statistic))
