"""Errors that are clustered two ways (Cameron, Gelbach and Miller 2011)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmstats.arrays import Indices, Matrix, dense
from glmstats.errors import InputError
from glmstats.variance.base import AtMaximum, Covariance, Variance, sandwich
from glmstats.variance.last_step import LastStep


class TwoWayScores(NamedTuple):
    meat: Matrix
    clusters: tuple[int, int]

    @classmethod
    def merge(cls, parts: Sequence[TwoWayScores]) -> TwoWayScores:
        (whole,) = parts  # such rows are never streamed
        return whole


def _one_way(step: LastStep, groups: Indices) -> tuple[Matrix, int]:
    """The products of the clusters' scores times G / (G - 1), and G."""
    codes, labels = pd.factorize(groups)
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
        first = step.sample.groups
        second = step.sample.second_groups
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
