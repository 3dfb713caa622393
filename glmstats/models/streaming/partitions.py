"""The reduction over a Dask frame's partitions. It is the only code that knows Dask."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from dask import delayed
lazy from distributed import as_completed, default_client
lazy from tqdm.dask import TqdmCallback

from glmstats.core import progress
from glmstats.design.formula.parsing import Formula
from glmstats.design.frames import Frame
from glmstats.engine.passes import sum_in_order
from glmstats.engine.threads import as_worker, serial_blas
from glmstats.models.rows.preparation import Given
from glmstats.models.rows.reading import named_columns, read_parsed

#: A partition is converted so many numbers at a time, so that its copies stay small.
_NUMBERS_AT_ONCE = 6_000_000
#: So many results are merged in one task.
_FAN_IN = 8


@dataclass(frozen=True)
class Source:
    """How any piece of the frame is read."""

    formula: Formula
    by_row: Mapping[str, Any]

    @property
    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.formula.variables, *named_columns(self.by_row)]))

    def read(self, piece: pd.DataFrame) -> Given:
        given = read_parsed(self.formula, Frame(piece), self.by_row)
        return given._replace(columns=given.columns.numbered())


def _pieces(partition: pd.DataFrame) -> Iterator[pd.DataFrame]:
    rows = max(_NUMBERS_AT_ONCE // max(partition.shape[1], 1), 1)
    return (partition.iloc[first : first + rows] for first in range(0, len(partition), rows))


def _merged[Result](
    merge: Callable[[Sequence[Result]], Result], results: Sequence[Result | None]
) -> Result | None:
    present = [each for each in results if each is not None]
    return merge(present) if present else None


class _Task:
    """Holds functions in a form that Dask passes on as it is."""

    def __init__(self, work: Callable[..., Any], merge: Callable[[Sequence[Any]], Any]) -> None:
        self.work = work
        self.merge = merge

    def on_partition(self, partition: pd.DataFrame, number: int) -> Any:
        with serial_blas(), as_worker(), np.errstate(all="ignore"):
            result = None
            for index, piece in enumerate(_pieces(partition)):
                result = _merged(self.merge, [result, self.work(piece, (number, index))])
            return result

    def on_results(self, *results: Any) -> Any:
        return _merged(self.merge, results)


class Partitions:
    """Runs on the current ``distributed.Client`` if there is one, and else on Dask's local scheduler."""

    def __init__(self, frame: Any, source: Source) -> None:
        self.source = source
        self.reads = 0
        needed = set(source.needed)
        # In the frame's own order, since any other would copy every partition in every pass.
        self.parts = frame[[key for key in frame.columns if str(key) in needed]].to_delayed()

    def reduce[Result](
        self,
        work: Callable[[pd.DataFrame, tuple[int, int]], Result | None],
        merge: Callable[[Sequence[Result]], Result] = sum_in_order,  # type: ignore[assignment]
        finish: Callable[[Result], Any] | None = None,
    ) -> Any:
        """Merge the results of ``work`` on each piece, in a fixed order, and ``finish`` them on a worker.

        ``work`` also gets the piece's number, which seeds any draws. It returns None to add nothing.
        """
        self.reads += 1
        task = _Task(work, merge)
        shared = delayed(task, traverse=False)
        leaves = level = [
            delayed(_Task.on_partition)(shared, part, number) for number, part in enumerate(self.parts)
        ]
        while len(level) > 1:
            level = [
                delayed(_Task.on_results)(shared, *level[first : first + _FAN_IN])
                for first in range(0, len(level), _FAN_IN)
            ]
        return _computed(
            level[0] if finish is None else delayed(finish)(level[0]), leaves, f"Pass {self.reads}"
        )


def _computed(result: Any, leaves: list[Any], label: str) -> Any:
    if not progress.is_shown():
        return result.compute()
    client = None
    if "distributed" in sys.modules:
        with suppress(ValueError):
            client = default_client()
    if client is None:
        with TqdmCallback(desc=label, leave=False, delay=progress.DELAY):
            return result.compute()
    final, *futures = client.compute([result, *leaves])
    waiting = as_completed(futures)
    futures = []
    for _ in progress.with_progress(waiting, label, len(leaves)):
        pass
    return final.result()
