"""The rows that a model is fitted to or judged on, with their outcome, weights and design."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.core.arrays import Indices, Vector, count, floats, product
from glmstats.core.errors import InputError
from glmstats.design.columns import Columns
from glmstats.design.matrix import Design
from glmstats.engine import passes

#: Events that are this close to a whole number were one before they became a share of their trials.
_WHOLE_WITHIN = 1e-6
_BY_ROW = (
    "y",
    "frequencies",
    "variance_weights",
    "sampling_weights",
    "offset",
    "clusters",
    "second_clusters",
    "sets",
    "strata",
)


@dataclass(frozen=True)
class RowAccount:
    """What became of the rows given."""

    given: int
    used: int
    #: Rows dropped for a missing value, and how many of them each column lacks.
    missing: int = 0
    missing_by_column: Mapping[str, int] = field(default_factory=dict)
    #: Rows with a zero weight or no trials.
    weightless: int = 0
    #: Rows that are not in the subset.
    outside: int = 0
    #: The mean outcome of the rows dropped for a missing predictor, and of those used, if they differ
    #: clearly.
    unlike_outcomes: tuple[float, float] | None = None


class StratumSizes(NamedTuple):
    """For each stratum of a survey: the units sampled, and their share of those in the population."""

    units: Vector
    sampled_share: Vector

    @property
    def multipliers(self) -> tuple[Vector, Vector]:
        """A total's variance is the first times the units' squares, less the second times the stratum's.

        A stratum of one unit is centred on the grand mean, which for scores is 0.
        """
        of_totals = (1 - self.sampled_share) / np.maximum(self.units - 1, 1)
        return of_totals * self.units, of_totals * (self.units > 1)


@dataclass(frozen=True, kw_only=True)
class Sample:
    """The rows used. Each kind of weight has its own field, and None stands for all ones."""

    columns: Columns
    #: The outcome: a number, a share of trials, or the position of a class.
    y: Vector
    account: RowAccount
    design: Design
    #: How many times each row is repeated.
    frequencies: Vector | None = None
    #: Each row's precision; or, where ``has_trials``, its number of trials.
    variance_weights: Vector | None = None
    has_trials: bool = False
    #: How much of the population each row stands for, around a mean of 1.
    sampling_weights: Vector | None = None
    offset: Vector | None = None
    #: Each row's cluster, as a position in ``cluster_labels``.
    clusters: Indices | None = None
    cluster_labels: tuple[Any, ...] = ()
    #: Where rows are clustered two ways, the way with more clusters.
    second_clusters: Indices | None = None
    #: Each row's matched set.
    sets: Indices | None = None
    #: In a survey, each row's stratum. Its ``clusters``, if it has any, are the sampling units.
    strata: Indices | None = None
    stratum_sizes: StratumSizes | None = None
    #: Columns that the caller could still change, with their ``checksum`` when they were read.
    borrowed: tuple[Columns, Vector] | None = None

    @cached_property
    def weights(self) -> Vector | None:
        """Every kind of weight together, which is all that the estimates depend on."""
        return product(self.frequencies, self.variance_weights, self.sampling_weights)

    @cached_property
    def row_weights(self) -> Vector | None:
        """The weight of one repeat of each row."""
        return product(self.variance_weights, self.sampling_weights)

    @cached_property
    def sizes(self) -> Vector | None:
        """How many individuals were observed in each row. Counts of rows and events use this."""
        return product(self.frequencies, self.variance_weights if self.has_trials else None)

    @cached_property
    def population_weights(self) -> Vector | None:
        """How much of the population each row stands for. Averages and quantiles use this."""
        return product(self.sizes, self.sampling_weights)

    @property
    def events(self) -> Vector:
        """The events observed in each row, for a binomial or a count."""
        weights = product(self.frequencies, self.variance_weights)
        return self.y if weights is None else self.y * weights

    def or_ones(self, weights: Vector | None) -> Vector:
        """Any of the weights, with ones for None."""
        return np.ones_like(self.y) if weights is None else weights

    @property
    def is_fractional(self) -> bool:
        """Whether the outcome counts no events: it is a share of no stated trials, or an amount."""
        if self.has_trials:
            return self.has_shares and self.variance_weights is None
        # A rate that is weighted by its exposure stands for a count.
        return not any(np.allclose(each, each.round(), rtol=0, atol=1e-3) for each in (self.y, self.events))

    @property
    def has_shares(self) -> bool:
        """Whether a binomial outcome is ever a share of several trials."""
        return bool(self.y @ (1 - self.y))

    @property
    def observations(self) -> float:
        """How many individuals were observed, and at least one in each row."""
        return max(len(self.y), count(self.y, self.sizes))

    @property
    def index(self) -> pd.Index:
        """The caller's labels of these rows."""
        return self.columns.index

    def on(self, design: Design) -> Sample:
        """The same rows with other columns in their design."""
        twin = object.__new__(Sample)  # unlike replace, this keeps the products of weights that are cached
        vars(twin).update(vars(self), design=design)
        return twin

    def rows(self, rows: Indices, *, in_place: bool = False) -> Sample:
        """Some rows. ``in_place`` copies no predictors, for a sample that will seldom be read."""
        taken = {name: values[rows] for name in _BY_ROW if (values := getattr(self, name)) is not None}
        return replace(
            self,
            **taken,
            columns=self.columns.rows(rows, in_place),
            design=self.design.rows_in_place(rows) if in_place else self.design.rows(rows),
            account=RowAccount(len(rows), len(rows)),
        )

    def without_predictors(self) -> Sample:
        """With no columns and an empty design, which every subset would otherwise copy."""
        size = len(self.y)
        return replace(self, columns=Columns(np.arange(size), {}, {}), design=Design(size, ()), borrowed=None)  # type: ignore[arg-type]

    def at_most(self, most: int, *, by: Indices | None = None) -> Sample:
        """These rows, or a repeatable random choice of so many. ``by`` is as in ``some_rows``."""
        return self if len(self.y) <= most else self.rows(some_rows(len(self.y), most, by=by))

    def repeated(self, frequencies: Vector) -> Sample:
        """The rows with new frequencies, as in a fold or a resample. Those with none are left out."""
        rows = np.flatnonzero(frequencies)
        kept = frequencies[rows]
        return replace(self.rows(rows), frequencies=None if (kept == 1).all() else kept)

    def individuals(self) -> Sample:
        """A binomial sample as outcomes of 0 and 1, whose trials have become frequencies."""
        if not self.has_shares:
            return replace(self, frequencies=self.sizes, variance_weights=None)
        return self.individuals_by_row()[1]

    def individuals_by_row(self) -> tuple[Indices, Sample]:
        """The same, beside the row that each came from."""
        counts = np.column_stack([1 - self.y, self.y]) * self.or_ones(self.sizes)[:, None]
        counts = np.where(np.abs(counts - counts.round()) < _WHOLE_WITHIN, counts.round(), counts)
        rows, outcomes = np.nonzero(counts)
        return rows, replace(
            self.rows(rows),
            y=floats(outcomes),
            frequencies=counts[rows, outcomes],
            variance_weights=None,
            account=self.account,
        )

    def check_unchanged(self) -> None:
        """Refuse to go on if the caller has edited predictors that were used where they lay."""
        if self.borrowed is not None and not np.allclose(
            checksum(self.borrowed[0]), self.borrowed[1], 1e-9, 0
        ):
            raise InputError(
                "The array X, or the frame, was changed after the fit. Refit, or fit a copy of it."
            )


def some_rows(size: int, most: int, *, by: Indices | None = None) -> Indices:
    """The positions of all ``size`` rows, or of a repeatable random choice of ``most``, in order.

    ``by`` numbers each row's cluster. Clusters are then drawn whole, but for the last.
    """
    if size <= most:
        return np.arange(size)
    generator = np.random.default_rng(0)
    if by is None:
        return np.sort(generator.choice(size, most, replace=False))
    turns = generator.permutation(by.max() + 1)[by]
    return np.sort(np.argsort(turns, kind="stable")[:most])


def checksum(columns: Columns) -> Vector:
    """For each column of the block, the sum of its values times their row numbers.

    An edit or a shuffle changes it, and it is finite only if every value is.
    """
    if columns.block is None:
        return np.zeros(0)

    def work(block: Design, rows: slice) -> list[Vector]:
        first = (rows.start or 0) + 1.0
        return [block.transposed_times(np.arange(first, first + block.size))]

    with np.errstate(all="ignore"):
        return floats(passes.add_up(Design(len(columns), (columns.block,)), work)[0])
