"""Fits to a Dask frame. Their estimates are of all rows, and the rows that they hold are a sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from glmstats.arrays import Indices, Vector
from glmstats.models import wording
from glmstats.models.classes.fit import ClassFit
from glmstats.models.dispersion import Overdispersion
from glmstats.models.fit import Fit, Fitted
from glmstats.tables import Test


def _summed(name: str) -> Any:
    return property(lambda self: self.sums[name])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Streamed(Fitted):
    frame: Any
    #: Statistics of all the rows, by name.
    sums: Mapping[str, Any]
    #: How many times the data was read.
    reads: int

    holds_all_rows: ClassVar[bool] = False
    null_deviance = _summed("null_deviance")
    total_weight = _summed("weight")

    @property
    def totals(self) -> wording.Totals:
        sums = self.sums
        return wording.Totals(
            sums.get("events", np.nan), sums["weight"], sums["separated"], sums.get("clusters")
        )

    @property
    def sample_notes(self) -> tuple[str, ...]:
        return (
            f"Streamed: the estimates, their errors and the likelihood come from all "
            f"{self.rows.used:,} rows. "
            f"Whatever needs single rows, such as averages, residuals, the AUC, tests of fit and the "
            f"audit, uses a "
            f"random sample of {len(self.held_sample.y):,}.",
        )

    def tallies(self, codes: Indices, levels: int) -> tuple[Vector, Vector]:
        return np.full(levels, np.nan), np.full(levels, np.nan)

    def predict(self, data: Any = None, **options: Any) -> Any:
        """As for any fit. With no data, this is a lazy prediction for each row of the Dask frame."""
        return super().predict(self.frame if data is None else data, **options)  # type: ignore[misc]

    @property
    def fittedvalues(self) -> Any:
        """A lazy prediction for each row of the Dask frame."""
        return self.predict()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StreamedFit(_Streamed, Fit):
    #: The fit of a sample that holds every level, by which separated ones are named.
    guide: Fit

    pearson_chi2, llf, llnull = _summed("pearson_chi2"), _summed("llf"), _summed("llnull")

    def trials(self) -> tuple[float, float]:
        return self.sums["floor"], self.sums["weight"]

    @property
    def overdispersion(self) -> Overdispersion | None:
        """The dispersion is that of all rows, and its test that of the sample."""
        found = self._overdispersion(
            self.pearson_chi2 / self.df_resid * (size := self.held_sample.observations(False)), size
        )
        return found and replace(found, statistic=self.pearson_chi2, df=self.df_resid)

    @property
    def findings(self) -> wording.Findings:
        sample = replace(self.guide.held_sample, account=self.rows, frequencies=self.held_sample.frequencies)
        solution = replace(self.solution, separated=self.guide.solution.separated)
        return replace(super().findings, sample=sample, solution=solution)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StreamedClassFit(_Streamed, ClassFit):
    #: The tests of proportional odds, from a fit of the sample.
    sample_tests: dict[str, Test]

    @property
    def odds_tests(self) -> dict[str, Test]:
        return self.sample_tests if self.is_ordinal else super().odds_tests
