"""White's covariance, with the corrections of MacKinnon and White (1985): HC0 to HC3."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmstats.core import notes
from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.design.matrix import Design
from glmstats.engine.families.classes import PairWeights
from glmstats.models.variance.base import AtMaximum, Covariance, Variance, sandwich
from glmstats.models.variance.last_step import FULL_LEVERAGE, LastStep, RowMatrices

#: The power of 1 - leverage that each score is divided by.
_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
HC_TYPES = tuple(_POWERS)


class SquaredScores(NamedTuple):
    meat: Matrix
    #: The rows that fix a coefficient by themselves.
    lone_rows: int

    @classmethod
    def merge(cls, parts: Sequence[SquaredScores]) -> SquaredScores:
        return cls(floats(sum(part.meat for part in parts)), sum(part.lone_rows for part in parts))


@dataclass(frozen=True)
class Heteroskedastic(Variance):
    cov_type: str

    @property
    def name(self) -> str:
        return self.cov_type

    @property
    def needs_exact_inverse(self) -> bool:
        return _POWERS[self.cov_type] > 0

    def sums(self, step: LastStep, scale: float) -> SquaredScores:
        power = _POWERS[self.cov_type]
        variances_of = step.predictor_variances() if power else None
        is_lone = np.zeros(step.design.size, dtype=bool)

        def squares(block: Design, rows: slice) -> PairWeights:
            score, information = step.terms(block, rows, variances_of is not None)
            if variances_of is not None and len(score) == 1:
                weight = information[0, 0]
                leverage = weight * variances_of(block)[0, 0]
                is_lone[rows] = leverage > FULL_LEVERAGE
                # Such a row would divide zero by zero. The model's variance affects no other coefficient.
                return {
                    (0, 0): np.where(
                        is_lone[rows], scale * weight, score[0] ** 2 / (1 - leverage) ** (2 * power)
                    )
                }
            if variances_of is not None:
                blocks = (step.blocks(each, block.size) for each in (information, variances_of(block)))
                score = _inflated(score, *blocks, power=power)
            return {(k, j): score[k] * score[j] for k, j in step.pairs}

        meat = step.products(squares)
        return SquaredScores(step.for_beta(step.for_beta(meat).T), int(is_lone.sum()))

    def covariance(self, sums: SquaredScores, fit: AtMaximum) -> Covariance:
        correction = fit.nobs / fit.df_resid if self.cov_type == "HC1" and fit.df_resid > 0 else 1.0
        findings = (notes.lone_rows(cov_type=self.name, rows=sums.lone_rows),) if sums.lone_rows else ()
        return Covariance(matrix=sandwich(correction * sums.meat, fit), method=self.name, notes=findings)


def inflation_gain(leverage: Vector, power: float) -> Vector:
    """((1 - h) ** -power - 1) / h, which is ``power`` in the limit at h = 0, and here also at h = 1."""
    is_inside = (np.abs(leverage) > 1e-12) & (leverage <= FULL_LEVERAGE)
    inside = np.where(is_inside, leverage, 0.5)
    return np.where(is_inside, np.expm1(-power * np.log1p(-inside)) / inside, power)


def _inflated(score: Matrix, information: RowMatrices, variance: RowMatrices, *, power: float) -> Matrix:
    """(I - H) ** -power times each row's K scores, where H is the row's K by K block of the hat matrix."""
    values, axes = np.linalg.eigh(information)
    root = axes * np.sqrt(np.maximum(values, 0))[:, None, :]
    leverage, rotation = np.linalg.eigh(root.mT @ variance @ root)
    along = root @ rotation
    added = along * inflation_gain(leverage, power)[:, None, :] @ along.mT @ variance @ score.T[:, :, None]
    return floats(score + added[:, :, 0].T)
