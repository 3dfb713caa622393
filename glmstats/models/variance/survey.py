"""Errors by linearisation, for rows that were sampled in strata, in clusters or with weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmstats.core import notes, text
from glmstats.core.arrays import Indices, Mask, Matrix, Vector, dense, floats
from glmstats.core.errors import InputError
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded
from glmstats.engine.families.classes import PairWeights
from glmstats.models.rows.sample import Sample, StratumSizes
from glmstats.models.variance.base import AtMaximum, Covariance, Variance, sandwich
from glmstats.models.variance.last_step import LastStep


class DesignScores(NamedTuple):
    meat: Matrix
    #: Counted among the rows used.
    units: int
    strata: int
    lone_strata: int

    @classmethod
    def merge(cls, parts: Sequence[DesignScores]) -> DesignScores:
        (whole,) = parts  # a survey is never streamed
        return whole


@dataclass(frozen=True)
class Linearised(Variance):
    @property
    def name(self) -> str:
        return "survey"

    def sums(self, step: LastStep, scale: float) -> DesignScores:
        """A unit with no rows here has a score of 0, and still counts in its stratum's size."""
        sample = step.sample
        strata = sample.strata
        sizes = sample.stratum_sizes
        assert strata is not None
        assert sizes is not None
        of_squares, of_totals = sizes.multipliers
        if sample.clusters is None:
            units = round(float(sample.or_ones(sample.frequencies).sum()))

            def squares(block: Design, rows: slice) -> PairWeights:
                score = step.terms(block, rows, False)[0]
                return {(k, j): of_squares[strata[rows]] * score[k] * score[j] for k, j in step.pairs}

            meat = step.for_beta(step.for_beta(step.products(squares)).T)
            totals = dense(step.cluster_scores(strata, len(of_totals)))
        else:
            is_present = np.bincount(sample.clusters) > 0
            units = int(is_present.sum())
            owners = np.zeros(len(is_present), dtype=np.intp)
            owners[sample.clusters] = strata
            scores = step.cluster_scores(sample.clusters, len(owners))
            meat = dense(
                scores.T @ (Coded(np.arange(len(owners)), len(owners), of_squares[owners]).sparse() @ scores)
            )
            totals = dense(Coded(owners, len(of_totals)).sparse().T @ scores)
        is_used = np.bincount(strata, minlength=len(of_totals)) > 0
        return DesignScores(
            meat=floats(meat - (totals.T * of_totals) @ totals),
            units=units,
            strata=int(is_used.sum()),
            lone_strata=int((is_used & (sizes.units == 1) & (sizes.sampled_share < 1)).sum()),
        )

    def covariance(self, sums: DesignScores, fit: AtMaximum) -> Covariance:
        design_df = sums.units - sums.strata
        if design_df < 1:
            raise InputError(
                "These rows have one sampling unit in each stratum, which cannot show how units vary. Merge "
                "strata in pairs, or check which column is which."
            )
        df = design_df + 1 - round(fit.nobs - fit.df_resid)
        findings = [notes.lone_strata(strata=sums.lone_strata)] if sums.lone_strata else []
        if df < 1:
            findings.append(notes.no_design_df(design_df=design_df, coefficients=design_df + 1 - df))
        strata = f" in {sums.strata:,} strata" if sums.strata > 1 else ""
        return Covariance(
            matrix=sandwich(sums.meat, fit),
            df=df if df > 0 else np.nan,
            df_resid=max(df, 0),
            clusters=design_df + 1,
            method=f"linearised over {text.counted(sums.units, 'sampling unit')}{strata}",
            notes=tuple(findings),
        )


@dataclass(frozen=True, kw_only=True)
class SurveyMeans:
    """The sampling error of weighted means over some rows of a survey, which may be a domain."""

    #: Each row's share of the population, and its sampling unit.
    shares: Vector
    units: Indices
    #: Each unit's stratum, and how many alike it stands for.
    strata: Indices
    repeats: Vector
    #: By stratum: the units sampled, with rows here or not; and the multiplier of their squared deviations.
    sampled: Vector
    multipliers: Vector

    @classmethod
    def of(cls, sample: Sample) -> SurveyMeans | None:
        """None if the rows are no survey's."""
        if sample.strata is None or sample.stratum_sizes is None:
            return None
        if sample.clusters is None:
            first_rows = units = np.arange(len(sample.y))
            repeats = sample.or_ones(sample.frequencies)
        else:
            _, first_rows, units = np.unique(sample.clusters, return_index=True, return_inverse=True)
            repeats = np.ones(len(first_rows))
        weights = sample.or_ones(sample.population_weights)
        return cls(
            shares=weights / weights.sum(),
            units=units,
            strata=sample.strata[first_rows],
            repeats=repeats,
            sampled=sample.stratum_sizes.units,
            multipliers=sample.stratum_sizes.multipliers[0],
        )

    @property
    def size(self) -> int:
        """The number of ``deviations``."""
        return len(self.strata) + len(self.sampled)

    def deviations(self, values: Vector) -> Vector:
        """Terms whose squares add up to the variance of the mean of ``values``. They are linear in those.

        There is one for each unit with rows, and one for all the other units of each stratum.
        """
        strata = len(self.sampled)
        totals = np.bincount(self.units, self.shares * (values - self.shares @ values))
        # A stratum of one unit is centred on the grand mean, which is 0.
        centres = np.bincount(self.strata, totals, strata) / np.where(self.sampled > 1, self.sampled, np.inf)
        absent = np.maximum(self.sampled - np.bincount(self.strata, self.repeats, strata), 0)
        of_present = totals / self.repeats - centres[self.strata]
        return np.append(
            of_present * np.sqrt(self.multipliers[self.strata] * self.repeats),
            centres * np.sqrt(self.multipliers * absent),
        )


class SamplingUnits(NamedTuple):
    clusters: Indices | None
    sampling_weights: Vector | None
    strata: Indices | None = None
    stratum_sizes: StratumSizes | None = None

    @classmethod
    def of(cls, sample: Sample) -> SamplingUnits | None:
        """None for independent rows that were all as likely to be drawn."""
        if sample.clusters is None and sample.sampling_weights is None:
            return None
        return cls(sample.clusters, sample.sampling_weights, sample.strata, sample.stratum_sizes)

    def rows(self, kept: Mask | Indices) -> SamplingUnits:
        return self._replace(
            clusters=None if self.clusters is None else self.clusters[kept],
            sampling_weights=None if self.sampling_weights is None else self.sampling_weights[kept],
            strata=None if self.strata is None else self.strata[kept],
        )

    @property
    def independent(self) -> SamplingUnits:
        return SamplingUnits(None, self.sampling_weights)

    @property
    def has_clusters_or_strata(self) -> bool:
        return self.clusters is not None or self.strata is not None

    @property
    def df(self) -> float:
        """A survey's units less its strata. Other limits are normal."""
        if self.strata is None:
            return np.inf
        return max(
            len(self.strata if self.clusters is None else np.unique(self.clusters))
            - len(np.unique(self.strata)),
            1,
        )

    def variance(self, terms: Vector, variances: Vector) -> float:
        """The variance of sum(terms). Their own ``variances`` serve only without clusters or strata."""
        if self.strata is not None and self.stratum_sizes is not None:
            of_squares, of_totals = self.stratum_sizes.multipliers
            squares = terms * (
                terms if self.clusters is None else np.bincount(self.clusters, terms)[self.clusters]
            )
            totals = np.bincount(self.strata, terms, len(of_totals))
            return float(of_squares[self.strata] @ squares - of_totals @ totals**2)
        if self.clusters is None:
            return float(
                variances.sum() if self.sampling_weights is None else variances @ self.sampling_weights
            )
        sums = np.bincount(np.unique(self.clusters, return_inverse=True)[1], terms)
        return float(np.var(sums, ddof=1) * len(sums)) if len(sums) > 1 else np.nan


def sampling_df(sample: Sample) -> float:
    """The degrees of freedom of limits from these rows."""
    units = SamplingUnits.of(sample)
    return np.inf if units is None else units.df
