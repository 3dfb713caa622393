"""A survey's errors by linearisation: the variance of the units' scores within strata."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmstats import notes, text
from glmstats.arrays import Matrix, dense, floats
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded
from glmstats.errors import InputError
from glmstats.families.classes import PairWeights
from glmstats.variance.base import AtMaximum, Covariance, Variance, sandwich
from glmstats.variance.last_step import LastStep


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
        if sample.groups is None:
            units = round(float(sample.or_ones(sample.frequencies).sum()))

            def squares(block: Design, rows: slice) -> PairWeights:
                score = step.terms(block, rows, False)[0]
                return {(k, j): of_squares[strata[rows]] * score[k] * score[j] for k, j in step.pairs}

            meat = step.for_beta(step.for_beta(step.products(squares)).T)
            totals = dense(step.cluster_scores(strata, len(of_totals)))
        else:
            is_present = np.bincount(sample.groups) > 0
            units = int(is_present.sum())
            owners = np.zeros(len(is_present), dtype=np.intp)
            owners[sample.groups] = strata
            scores = step.cluster_scores(sample.groups, len(owners))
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
