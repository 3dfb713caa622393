"""What transforms learn from a Dask frame: exact sums and quantiles, each by a pass over it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmstats.core.arrays import Vector, evenly_spaced, floats
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import Call
from glmstats.design.splines.basis import State
from glmstats.design.values import Values
from glmstats.engine.passes import sum_in_order
from glmstats.models.rows.outcome import OutcomeReader
from glmstats.models.rows.preparation import usable_rows
from glmstats.models.streaming.partitions import Partitions

#: Each pass narrows the interval that holds a quantile by this factor.
_BINS = 8192


@dataclass
class StreamedValues(Values):
    """The argument of a call, on all rows. ``held`` is its value in the sample, which has the extremes."""

    partitions: Partitions
    reader: OutcomeReader
    call: Call
    state: dict[str, State]

    def _reduce(
        self, work: Callable[[Values], Any], merge: Callable[[Sequence[Any]], Any] = sum_in_order
    ) -> Any:
        source = self.partitions.source
        reader = self.reader
        call = self.call
        state = dict(self.state)

        def on_piece(piece: pd.DataFrame, _: object) -> Any:
            columns, amounts, _, _ = usable_rows(source.read(piece), reader)
            if len(columns) == 0:
                return None
            return work(
                Values(
                    Evaluator(columns, state).numbers(call.arguments[0], call.text),
                    amounts.get("freq_weights"),
                )
            )

        return self.partitions.reduce(on_piece, merge)

    def totals(self, function: Callable[[Vector], ArrayLike]) -> Vector:
        return floats(self._reduce(lambda values: [values.totals(function)])[0])

    @cached_property
    def range(self) -> tuple[float, float]:
        if not isinstance(self.call.arguments[0], Call):
            return super().range
        low, high = self._reduce(lambda values: values.range, lambda each: (np.min(each), np.max(each)))
        return float(low), float(high)

    def _histogram(self, edges: Vector, low: float, high: float) -> tuple[Vector, Vector, Vector]:
        """Each bin's weight, and its least and greatest value."""

        def work(values: Values) -> tuple[Vector, Vector, Vector]:
            inside = (values.held >= low) & (values.held <= high)
            x = values.held[inside]
            size = len(edges) + 1
            bins = np.searchsorted(edges, x)
            least = np.full(size, np.inf)
            most = np.full(size, -np.inf)
            np.minimum.at(least, bins, x)
            np.maximum.at(most, bins, x)
            return (
                floats(np.bincount(bins, None if values.weights is None else values.weights[inside], size)),
                least,
                most,
            )

        def merge(each: Sequence[tuple[Vector, Vector, Vector]]) -> tuple[Vector, Vector, Vector]:
            stacked = floats(each)
            return stacked[:, 0].sum(axis=0), stacked[:, 1].min(axis=0), stacked[:, 2].max(axis=0)

        return merge([self._reduce(work, merge)])

    def quantiles(self, shares: ArrayLike, low: float = -np.inf, high: float = np.inf) -> Vector:
        """Bins close in on the ranks wanted, until each of those bins holds a single value."""
        if np.size(shares) == 0:
            return np.zeros(0)
        ordered = np.sort(self.held)
        edges = np.unique(ordered[evenly_spaced(len(ordered), _BINS)])
        while True:
            weights, least, most = self._histogram(edges, low, high)
            present = np.flatnonzero(weights)
            ends = np.cumsum(weights[present])
            position = max(weights.sum() - 1, 0) * floats(shares)
            ranks = np.append(np.floor(position), np.floor(position) + 1)
            wanted = present[np.searchsorted(ends, ranks, side="right").clip(0, len(present) - 1)]
            if (least[wanted] == most[wanted]).all():
                return Values(least[present], weights[present]).quantiles(shares)
            steps = max(8 * _BINS // len(wanted), 256)
            finer = [
                np.append(np.linspace(least[each], most[each], steps), np.nextafter(least[each], -np.inf))
                for each in np.unique(wanted)
            ]
            edges = np.unique(np.concatenate(finer))
