"""What a model has learned of one grouping factor, and what it then knows of some rows' effects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmstats.core.arrays import Indices, Vector
from glmstats.design.columns import Columns
from glmstats.design.groupings import Groups
from glmstats.engine.families.averaged import Atom, normal_atoms
from glmstats.engine.families.links import Link
from glmstats.engine.mixed.doubt import Doubt
from glmstats.engine.mixed.integral import Atoms, Posterior


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomIntercept:
    groups: Groups
    #: The number of observations in each group.
    sizes: Vector
    sd: float
    #: The standard error of ``sd``, which is NaN at 0.
    sd_error: float
    #: Given the estimates; and with the doubt about them.
    posterior: Posterior
    doubt: Doubt


@dataclass(frozen=True, eq=False, kw_only=True)
class RowEffects:
    """The sum of each row's group effects. A number stands for the same value in every row."""

    mean: Vector | float = 0.0
    #: The posterior variance of the effects of groups that were seen, and the variance of those that were
    #: not.
    known_variance: Vector | float = 0.0
    unknown_variance: Vector | float
    #: What the doubt about the deviations adds to the first. It widens limits, and moves no prediction.
    doubt_variance: Vector | float = 0.0
    #: How much of a shift in the intercept the effects of a row's groups would take up.
    absorbed_share: Vector | float = 0.0
    #: With one factor, the exact posteriors, and each row's group or -1.
    exact: tuple[Atoms, Indices] | None = None

    @classmethod
    def of(
        cls, intercepts: Sequence[RandomIntercept], columns: Columns, more_variance: Vector | float
    ) -> RowEffects:
        mean, known, unknown, doubt = np.zeros((4, len(columns)))
        left = np.ones(len(columns))
        exact = None
        for intercept in intercepts:
            codes = intercept.groups.codes(columns)
            is_seen = codes >= 0
            means, variances, atoms = intercept.posterior
            mean += is_seen * means[codes]
            known += is_seen * variances[codes]
            doubt += is_seen * intercept.doubt.excess[codes]
            unknown += ~is_seen * intercept.sd**2
            if intercept.sd:
                left *= np.where(is_seen, np.minimum(variances[codes] / intercept.sd**2, 1), 1)
            exact = None if atoms is None else (atoms, np.where(more_variance == 0, codes, -1))
        return cls(
            mean=mean,
            known_variance=known,
            unknown_variance=unknown + more_variance,
            doubt_variance=doubt,
            absorbed_share=1 - left,
            exact=exact,
        )

    def atoms(self, link: Link) -> Iterator[Atom]:
        """The distribution of each row's effect."""
        is_exact: Any = False
        if self.exact is not None and (is_exact := self.exact[1] >= 0).any():
            (modes, spreads, nodes, weights), codes = self.exact
            modes, spreads = modes[codes], spreads[codes]
            for node, node_weights in zip(nodes, weights.T, strict=True):
                yield modes + spreads * node, is_exact * node_weights[codes]
        if not np.all(is_exact) or np.size(is_exact) == 0:
            variance = np.where(is_exact, 0.0, self.known_variance + self.unknown_variance)
            for shift, weight in normal_atoms(link, self.mean, variance):
                yield shift, weight * np.logical_not(is_exact)
