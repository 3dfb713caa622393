"""Leverage, and sandwich covariances with expected information as the bread."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Indices, Matrix, SparseMatrix, Vector, count
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded, cross
from glmstats.engine import passes
from glmstats.engine.problem import Problem
from glmstats.engine.solve import Solution
from glmstats.models.sample import Sample

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")
#: A row whose leverage is this close to 1 fixes a coefficient by itself.
FULL_LEVERAGE = 1 - 1e-9


@dataclass(frozen=True)
class AtOptimum:
    """Each row's working quantities, for one repeat of the row. Rows at an end of the range have zeros."""

    design: Design
    score: Vector
    weight: Vector
    inverse: Matrix

    @classmethod
    def of(cls, problem: Problem, solution: Solution, sample: Sample) -> AtOptimum:
        score = np.empty_like(problem.y)

        def work(_: Design, rows: slice) -> Vector:
            score[rows], information = problem.family.working(problem.y[rows], solution.eta[rows])
            return information

        with np.errstate(all="ignore"):
            weight = passes.by_row(problem.design, work)
        for at_end in (solution.separated, solution.held):
            if at_end is not None:
                score[at_end] = weight[at_end] = 0
        if sample.variance_weights is not None:
            score, weight = score * sample.variance_weights, weight * sample.variance_weights
        return cls(solution.basis.apply(problem.design), score, weight, solution.inverse)

    def leverage(self) -> Vector:
        """The diagonal of the hat matrix."""
        return self.weight * passes.quadratic_forms(self.design, self.inverse)


def meat(rows: AtOptimum, sample: Sample, cov_type: str, scale: float) -> tuple[Matrix, int]:
    """The sum of the squared scores, with MacKinnon and White's corrections for leverage.

    HC2 and HC3 divide zero by zero in a row that fixes a coefficient by itself. Such rows take the
    model's own variance, which affects no other coefficient, and their number is returned too.
    """
    squares, alone = rows.score**2, 0
    if cov_type in ("HC2", "HC3"):
        leverage = rows.leverage()
        is_alone = leverage > FULL_LEVERAGE
        squares /= np.where(is_alone, 1, 1 - leverage) ** (2 if cov_type == "HC3" else 1)
        squares[is_alone], alone = scale * rows.weight[is_alone], int(is_alone.sum())
    return passes.gram(
        rows.design, squares if sample.frequencies is None else squares * sample.frequencies
    ), alone


def robust_covariance(
    bread: Matrix, squares: Matrix, cov_type: str, nobs: float, df_resid: float, clusters: int | None
) -> Matrix:
    """White's covariance, or Liang and Zeger's for clusters."""
    if df_resid <= 0:
        return np.full((len(bread),) * 2, np.nan)
    covariance = (
        bread
        @ squares
        @ bread.T
        * (clusters / (clusters - 1) if clusters else nobs / df_resid if cov_type == "HC1" else 1)
    )
    return (covariance + covariance.T) / 2


def sandwich(
    rows: AtOptimum, sample: Sample, cov_type: str, df_resid: float, scale: float
) -> tuple[Matrix, int]:
    """The robust covariance, and the number of rows that fix a coefficient by themselves."""
    nobs, clusters, alone = count(sample.y, sample.frequencies), None, 0
    if sample.groups is None:
        squares, alone = meat(rows, sample, cov_type, scale)
    else:
        sums = cluster_sums(
            rows.design, rows.score * (1 if sample.frequencies is None else sample.frequencies), sample.groups
        )
        squares, clusters = sums.T @ sums, sums.shape[0]
    squares = squares.toarray() if hasattr(squares, "toarray") else squares
    return robust_covariance(rows.inverse, squares, cov_type, nobs, df_resid, clusters), alone


def cluster_sums(design: Design, score: Vector, groups: Indices) -> Matrix | SparseMatrix:
    """The scores of the coefficients, added up within each cluster."""
    by_group = Coded(groups, int(groups.max()) + 1)
    if by_group.slots * design.slots > 4 * design.size * design.row_size:
        # Many clusters and many levels: each cluster touches few of the columns.
        return by_group.sparse().multiply(score[:, None]).T.tocsr() @ design.sparse()
    sums = np.hstack([cross(by_group, part, score) for part in design.parts])
    return sums if design.chosen is None else sums[:, design.chosen]
