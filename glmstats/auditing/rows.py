"""The rows that an audit examines, and how a large set is thinned without bias."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from glmstats.core.arrays import Indices, Vector, floats
from glmstats.design.columns import Column
from glmstats.design.matrix import Design
from glmstats.prediction.binomial_counts import BinomialCounts

#: The tests of form use about this many rows at most, and this many rows times predictors, to bound time and
#: memory.
_MOST_ROWS = 80_000
_MOST_VALUES = 5_000_000


@dataclass(frozen=True, kw_only=True)
class AuditRows:
    """Outcomes with finite log-odds, and the design along which those were fitted."""

    counts: BinomialCounts
    logits: Vector
    #: The log-odds that are being audited, of which ``logits`` may be a refit.
    stated: Vector
    design: Design
    features: Mapping[str, Column]
    #: The derivative of the log-odds by the model's linear predictor: 1 under the logit link.
    logit_slopes: Vector
    clusters: Indices | None = None
    #: How many times each row is repeated. The counts include that.
    frequencies: Vector | None = None
    #: The share of the information that thinning kept.
    kept_share: float = 1.0
    #: What thinning added to the log-odds.
    thinning_offset: Vector | float = 0.0
    #: The counts over their chances of being kept, where those depended on the outcome.
    unthinned_counts: BinomialCounts | None = None

    def taken(self, rows: Indices) -> AuditRows:
        """Some of these rows, which must not have been thinned."""
        return AuditRows(
            counts=self.counts.taken(rows),
            logits=self.logits[rows],
            stated=self.stated[rows],
            design=self.design.rows(rows),
            features={name: column[rows] for name, column in self.features.items()},
            logit_slopes=self.logit_slopes[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
            frequencies=None if self.frequencies is None else self.frequencies[rows],
        )

    def thinned(self) -> AuditRows:
        """Rows that are few enough to test, and hold the same expected share of every row's information.

        Single trials are drawn, as in the local case-control sampling of Fithian and Hastie (2014). An event
        is kept with chance q / (q + k), where q = 1 - p, and any other trial with chance p / (p + k). That
        keeps 1 / (1 + 2k) of the information, and most rare events. An offset undoes the bias exactly.
        """
        most = min(_MOST_ROWS, _MOST_VALUES // max(len(self.features), 1))
        if len(self.logits) <= most:
            return self
        order = np.argsort(self.logits, kind="stable")  # so that the draws do not depend on the rows' order
        generator = np.random.default_rng(0)
        counts = floats(self.counts.taken(order))
        if np.abs(counts - counts.round()).max() > 1e-6:
            share = most / len(order)  # fractions of trials cannot be drawn, so whole rows are
            return replace(self.taken(np.sort(order[generator.random(len(order)) < share])), kept_share=share)
        p = special.expit(self.logits[order])
        surprises = np.maximum([1 - p, p], 1e-12)
        stride = len(p) // 20_000 + 1
        k = (
            float(np.vdot(counts, surprises)) / most
        )  # surely large enough; each step lowers it towards enough
        for _ in range(8):
            pilot = counts[:, ::stride] / (1 + k / surprises[:, ::stride])
            k *= stride * float(np.minimum(pilot.sum(axis=0), 1).sum()) / most
        chances = surprises / (surprises + k)
        drawn = floats(generator.binomial(counts.round().astype(np.int64), chances))
        kept = np.flatnonzero(drawn.any(axis=0))
        kept = kept[np.argsort(order[kept])]
        offset = np.log(chances[0, kept] / chances[1, kept])
        rows = self.taken(order[kept])
        return replace(
            rows,
            counts=BinomialCounts(*drawn[:, kept]),
            logits=rows.logits + offset,
            frequencies=None,
            kept_share=1 / (1 + 2 * k),
            thinning_offset=offset,
            unthinned_counts=BinomialCounts(*(drawn[:, kept] / chances[:, kept])),
        )
