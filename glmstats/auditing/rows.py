"""The rows that an audit examines, and how a large set is thinned without bias."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from glmstats.auditing import constants
from glmstats.core.arrays import Indices, Vector, floats
from glmstats.design.columns import Column
from glmstats.design.matrix import Design
from glmstats.prediction.binomial_counts import BinomialCounts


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

    def thinned(self, most: int) -> AuditRows:
        """At most about so many rows, which hold the same expected share of every row's information."""
        if len(self.logits) <= most:
            return self
        order = np.argsort(self.logits, kind="stable")  # so that the draws do not depend on the rows' order
        generator = np.random.default_rng(0)
        if any(np.abs(each - each.round()).max() > constants.WHOLE_WITHIN for each in self.counts):
            share = most / len(order)  # fractions of trials cannot be drawn, so whole rows are
            rows = np.sort(order[generator.random(len(order)) < share])
            return replace(self.taken(rows), kept_share=share)
        return self._thinned_by_outcome(most, order, generator)

    def _thinned_by_outcome(self, most: int, order: Indices, generator: np.random.Generator) -> AuditRows:
        """Draw single trials, as in the local case-control sampling of Fithian and Hastie (2014).

        Surprising outcomes are kept more often, so rare events all survive. An offset undoes that exactly.
        """
        counts = self.counts.taken(order)
        p = special.expit(self.logits[order])
        share = _affordable_share(counts, p, most)
        event_chances = _keeping_chances(1 - p, share)
        other_chances = _keeping_chances(p, share)
        events = generator.binomial(counts.events.round().astype(np.int64), event_chances)
        others = generator.binomial(counts.others.round().astype(np.int64), other_chances)
        kept = np.flatnonzero(events + others)
        kept = kept[np.argsort(order[kept])]
        offset = np.log(event_chances[kept] / other_chances[kept])
        rows = self.taken(order[kept])
        return replace(
            rows,
            counts=BinomialCounts(floats(events[kept]), floats(others[kept])),
            logits=rows.logits + offset,
            frequencies=None,
            kept_share=share,
            thinning_offset=offset,
            unthinned_counts=BinomialCounts(
                events[kept] / event_chances[kept], others[kept] / other_chances[kept]
            ),
        )


def _keeping_chances(opposite: Vector, share: float) -> Vector:
    """The chance of keeping an outcome whose opposite has the probability ``opposite``.

    Keeping events with chance a and others with chance b keeps the share s = ab / (ap + bq) of the
    information, where q = 1 - p. The fewest trials are kept at a = 2sq and b = 2sp. Where that b is above 1
    it is cut to 1, and a rises to q / (1/s - 1 + q).
    """
    is_opposite_cut = 2 * share * (1 - opposite) > 1
    raised = opposite / (1 / share - 1 + opposite + constants.TINY)
    chances = np.maximum(2 * share * opposite, raised * is_opposite_cut)
    return floats(np.clip(chances, constants.LEAST_CHANCE, 1))


def _affordable_share(counts: BinomialCounts, p: Vector, most: int) -> float:
    """The largest share of the information at which about ``most`` rows are kept."""
    stride = len(p) // constants.THINNING_PILOT_ROWS + 1
    events = counts.events[::stride]
    others = counts.others[::stride]
    p = p[::stride]
    low = constants.LEAST_CHANCE
    high = 1.0
    for _ in range(constants.THINNING_BISECTIONS):
        share = (low * high) ** 0.5
        trials_kept = events * _keeping_chances(1 - p, share) + others * _keeping_chances(p, share)
        if stride * np.minimum(trials_kept, 1).sum() > most:
            high = share
        else:
            low = share
    return low
