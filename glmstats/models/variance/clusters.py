"""Cluster errors: Liang and Zeger's (CR1), their bias-reduced form (CR2), and those clustered two ways.

The last follow Cameron, Gelbach and Miller (2011).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import sparse

from glmstats.core import notes
from glmstats.core.arrays import Indices, Matrix, SparseMatrix, Vector, dense, floats
from glmstats.core.errors import InputError
from glmstats.core.spelling import option
from glmstats.design.parts import Coded
from glmstats.models.variance.base import AtMaximum, Covariance, Variance, sandwich
from glmstats.models.variance.heteroskedastic import inflation_gain
from glmstats.models.variance.last_step import FULL_LEVERAGE, LastStep
lazy from glmstats.models.variance.cluster_leverage import ClusterLeverage
lazy from glmstats.models.variance.satterthwaite import Satterthwaite

#: With fewer clusters than this, CR1 errors are known to be too small.
_FEW_CLUSTERS = 30
#: With up to this many clusters, CR2 adjusts them all.
ALL_ADJUSTED_UP_TO = 2000
#: With more, it adjusts those whose leverages add up to more than this. Adjusting the others would change
#: an error by less than a quarter of a percent, and they alone leave at least 200 degrees of freedom.
LOW_LEVERAGE = 0.005
#: An estimate has no error when more than this share of its variance lies where residuals cannot show it.
#: At this share, a test of 5% rejects 6.3% of true hypotheses.
_MOST_UNSEEN = 0.1


@dataclass(frozen=True, kw_only=True)
class ClusterScores:
    """Clusters by label, with a row of summed scores and the summed leverage of each."""

    labels: pd.Index
    scores: Matrix | SparseMatrix
    leverage: Vector
    #: For CR2 under sampling weights: the information with each weight squared. ``scores`` then has the
    #: unweighted scores and, after them, the weighted ones.
    twice_weighted: Matrix | None = None
    #: Once they are condensed: how many more clusters there are, and the products of their scores.
    others: int = 0
    other_products: Matrix | None = None

    @classmethod
    def merge(cls, parts: Sequence[ClusterScores]) -> ClusterScores:
        codes, labels = parts[0].labels.append([part.labels for part in parts[1:]]).factorize()
        if all(isinstance(part.scores, np.ndarray) for part in parts):
            scores = np.vstack([part.scores for part in parts])
        else:
            scores = sparse.vstack([sparse.csr_array(part.scores) for part in parts], format="csr")
        by_label = Coded(codes, len(labels)).sparse().T.tocsr()
        leverage = by_label @ np.concatenate([part.leverage for part in parts])
        twice_weighted = [part.twice_weighted for part in parts if part.twice_weighted is not None]
        return cls(
            labels=labels,
            scores=by_label @ scores,
            leverage=leverage,
            twice_weighted=floats(sum(twice_weighted)) if twice_weighted else None,
        )

    @property
    def clusters(self) -> int:
        return len(self.labels) + self.others

    def keeping(self, is_kept: np.ndarray) -> ClusterScores:
        kept = np.flatnonzero(is_kept)
        others = self.scores[np.flatnonzero(~is_kept)]
        if self.twice_weighted is not None:
            others = others[:, len(self.twice_weighted) :]
        return replace(
            self,
            labels=self.labels[kept],
            scores=self.scores[kept],
            leverage=self.leverage[kept],
            others=others.shape[0],
            other_products=dense(others.T @ others),
        )

    def classical_meat(self) -> Matrix:
        """The products of the condensed clusters' scores, times G / (G - 1)."""
        if self.clusters < 2:
            raise InputError(
                f"Cluster errors need at least two groups, but there is one. Use {option('cov_type', 'HC1')}."
            )
        assert self.other_products is not None
        return self.other_products * self.clusters / (self.clusters - 1)


def _cluster_scores(step: LastStep, with_leverage: bool) -> ClusterScores:
    cluster_of_row = step.sample.clusters
    labels = step.sample.cluster_labels
    assert cluster_of_row is not None
    is_present = np.bincount(cluster_of_row, minlength=len(labels)) > 0
    codes = cluster_of_row if is_present.all() else (np.cumsum(is_present) - 1)[cluster_of_row]
    clusters = int(is_present.sum())
    scores = step.cluster_scores(codes, clusters)
    leverage = np.zeros(clusters)
    twice_weighted = None
    if with_leverage:
        leverage = floats(np.bincount(codes, step.repeated(step.leverage(), slice(None))))
    if with_leverage and (weights := step.sample.sampling_weights) is not None:
        scores = _side_by_side(step.reweighted(1 / weights).cluster_scores(codes, clusters), scores)
        twice_weighted = dense(step.for_beta(step.for_beta(step.reweighted(weights).information()).T))
    return ClusterScores(
        labels=pd.Index(labels)[is_present], scores=scores, leverage=leverage, twice_weighted=twice_weighted
    )


def _side_by_side(first: Matrix | SparseMatrix, second: Matrix | SparseMatrix) -> Matrix | SparseMatrix:
    if isinstance(first, np.ndarray):
        return np.hstack([first, second])
    return sparse.hstack([first, second], format="csr")


@dataclass(frozen=True)
class ClassicalClusters(Variance):
    """CR1: the products of the clusters' scores, times G / (G - 1), with z tests."""

    @property
    def name(self) -> str:
        return "CR1"

    def sums(self, step: LastStep, scale: float) -> ClusterScores:
        return _cluster_scores(step, with_leverage=False)

    def condensed(self, sums: ClusterScores) -> ClusterScores:
        return sums.keeping(np.zeros(sums.clusters, dtype=bool))

    def covariance(self, sums: ClusterScores, fit: AtMaximum) -> Covariance:
        clusters = sums.clusters
        return Covariance(
            matrix=sandwich(sums.classical_meat(), fit),
            clusters=clusters,
            method=f"clustered in {clusters:,} groups (CR1)",
            notes=(notes.few_clusters(clusters=clusters),) if clusters < _FEW_CLUSTERS else (),
        )


@dataclass(frozen=True)
class BiasReducedClusters(Variance):
    """CR2: each cluster's residuals are inflated by (I - H) ** -1/2, for its block H of the hat matrix.

    Under sampling weights, I - H is the residuals' covariance if the weights tell nothing of the variances.
    """

    @property
    def name(self) -> str:
        return "cluster"

    def sums(self, step: LastStep, scale: float) -> ClusterScores:
        return _cluster_scores(step, with_leverage=True)

    def condensed(self, sums: ClusterScores) -> ClusterScores:
        return sums.keeping((sums.leverage > LOW_LEVERAGE) | (sums.clusters <= ALL_ADJUSTED_UP_TO))

    def covariance(self, sums: ClusterScores, fit: AtMaximum) -> Covariance:
        meat = sums.classical_meat()
        clustered = f"clustered in {sums.clusters:,} groups"
        if len(sums.labels) == 0 or len(fit.inverse) == 0:
            return Covariance(
                matrix=sandwich(meat, fit),
                df=sums.clusters - 1,
                clusters=sums.clusters,
                method=f"{clustered} (CR1, which stands in for CR2 since no cluster has leverage)",
            )
        stand_in = f"; CR1 for the {sums.others:,} of low leverage" if sums.others else ""
        return replace(_bias_reduced(sums, meat, fit), method=f"{clustered} (CR2{stand_in})")


def _bias_reduced(sums: ClusterScores, other_meat: Matrix, fit: AtMaximum) -> Covariance:
    """CR2 for the clusters that ``sums`` holds singly, beside the meat of the others."""
    inverse = fit.inverse
    metric = working_covariance = inverse
    if sums.twice_weighted is not None:
        working_covariance = inverse @ sums.twice_weighted @ inverse
        metric = np.block([[-working_covariance, inverse], [inverse, np.zeros_like(inverse)]])
    weighted = slice(-len(inverse), None)
    hat = fit.over_rows(partial(ClusterLeverage.of, wanted=sums.labels, metric=metric))
    directions = hat.directions
    owners = sums.labels.get_indexer(hat.labels)
    is_full = hat.leverage > FULL_LEVERAGE
    # A cluster's adjusted score is s + C' diag(gain) C B s. Where the leverage is 1, C B s is 0.
    scores = dense(sums.scores)
    moves = scores @ metric
    entry_rows = np.repeat(np.arange(len(owners)), np.diff(directions.indptr))
    along = np.bincount(
        entry_rows, directions.data * moves[owners[entry_rows], directions.indices], len(owners)
    )
    gains = Coded(owners, len(scores), along * inflation_gain(hat.leverage, 0.5))
    scores = (scores + dense(gains.sparse().T @ directions))[:, weighted]

    def share_of(chosen: SparseMatrix) -> Matrix:
        """The part of the working covariance that some directions bear."""
        return floats(inverse @ dense(chosen.T @ chosen)[weighted, weighted] @ inverse)

    seen = directions[np.flatnonzero(~is_full)]
    small_sample = Satterthwaite(
        directions=dense(seen) if 4 * seen.nnz > np.prod(seen.shape) else seen,
        leverage=hat.leverage[~is_full],
        owners=np.unique(owners[~is_full], return_inverse=True)[1],
        inverse=inverse,
        metric=metric,
        covariance=working_covariance,
        light_clusters=sums.others,
        light_covariance=working_covariance - share_of(directions) if sums.others else None,
    )
    unseen = None
    if is_full.any():
        unseen = share_of(directions[np.flatnonzero(is_full)]) - _MOST_UNSEEN * working_covariance
    return Covariance(
        matrix=sandwich(other_meat + scores.T @ scores, fit),
        df=sums.clusters - 1,
        small_sample=small_sample,
        on_one_cluster=unseen,
        clusters=sums.clusters,
    )


class TwoWayScores(NamedTuple):
    meat: Matrix
    clusters: tuple[int, int]

    @classmethod
    def merge(cls, parts: Sequence[TwoWayScores]) -> TwoWayScores:
        (whole,) = parts  # such rows are never streamed
        return whole


def _one_way(step: LastStep, cluster_of_row: Indices) -> tuple[Matrix, int]:
    """The products of the clusters' scores times G / (G - 1), and G."""
    codes, labels = pd.factorize(cluster_of_row)
    if (clusters := len(labels)) < 2:
        raise InputError("Cluster errors need at least two groups each way, but there is one. Leave it out.")
    scores = step.cluster_scores(codes, clusters)
    return dense(scores.T @ scores) * clusters / (clusters - 1), clusters


@dataclass(frozen=True)
class TwoWayClusters(Variance):
    """V(a) + V(b) - V(a and b), with t tests on the smaller G - 1. The difference can be negative."""

    @property
    def name(self) -> str:
        return "two-way"

    def sums(self, step: LastStep, scale: float) -> TwoWayScores:
        first = step.sample.clusters
        second = step.sample.second_clusters
        assert first is not None
        assert second is not None
        cells = first * (second.max() + 1) + second
        (by_first, few), (by_second, many), (by_both, _) = (
            _one_way(step, each) for each in (first, second, cells)
        )
        return TwoWayScores(by_first + by_second - by_both, (few, many))

    def covariance(self, sums: TwoWayScores, fit: AtMaximum) -> Covariance:
        few, many = np.sort(sums.clusters).tolist()
        return Covariance(
            matrix=sandwich(sums.meat, fit),
            df=few - 1,
            clusters=few,
            may_be_negative=True,
            method=f"clustered two ways, in {few:,} and {many:,} groups",
        )
