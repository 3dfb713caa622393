"""The one reduction over blocks of rows, and the matrix products built on it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from glmstats.arrays import Matrix, Vector, floats
from glmstats.design.matrix import Design

#: Numbers of the design in one block: few enough to stay in cache between its products.
BLOCK_NUMBERS = 1_000_000
#: Rows in one block: enough that NumPy's calls outlast the hand-over of the interpreter lock.
BLOCK_ROWS = 50_000
#: More threads than this only queue for memory and for the interpreter lock.
MOST_THREADS = 8

_Result = TypeVar("_Result")
_ALL = slice(None)


class _Workers:
    """The thread pool. While any pass runs, BLAS is held to one thread so that the two do not compete."""

    def __init__(self) -> None:
        from threadpoolctl import ThreadpoolController

        self._blas = ThreadpoolController().select(user_api="blas")
        # BLAS's own thread count carries the user's wishes: OMP_NUM_THREADS, joblib, CPU affinity.
        allowed = max((library["num_threads"] for library in self._blas.info()), default=os.cpu_count() or 1)
        self._pool = ThreadPoolExecutor(min(allowed, MOST_THREADS), "glmstats")
        self._lock, self._passes = threading.Lock(), 0
        self._limit: Any = None

    @contextmanager
    def running(self) -> Iterator[ThreadPoolExecutor]:
        with self._lock:
            if self._passes == 0:
                self._limit = self._blas.limit(limits=1)
            self._passes += 1
        try:
            yield self._pool
        finally:
            with self._lock:
                self._passes -= 1
                if self._passes == 0:
                    self._limit.restore_original_limits()


_workers = cache(_Workers)
if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but none of its threads
    os.register_at_fork(after_in_child=_workers.cache_clear)


def _blocks(design: Design, least_rows: int) -> list[slice]:
    if design.size <= BLOCK_ROWS and design.size * design.row_size <= BLOCK_NUMBERS:
        return [_ALL]
    rows = max(min(BLOCK_ROWS, BLOCK_NUMBERS // max(design.row_size, 1)), least_rows, 1)
    count = -(-design.size // rows)
    rows = -(-design.size // (count + count % 2))  # an even number of equal blocks shares out well
    return [slice(start, start + rows) for start in range(0, design.size, rows)]


def each_block(
    design: Design, work: Callable[[Design, slice], _Result], *, with_gram: bool = False
) -> Iterator[_Result]:
    """Apply ``work`` to each block of rows, on threads, and yield the results in row order."""
    blocks = _blocks(design, 0)
    if with_gram and len(blocks) > 1:  # a block's Gram matrix must not outweigh the block
        blocks = _blocks(design, 4 * design.gram_size // max(design.row_size, 1))
    if len(blocks) == 1:
        yield work(design, _ALL)
        return

    def quietly(rows: slice) -> _Result:
        with np.errstate(all="ignore"):
            return work(design.rows(rows), rows)

    with _workers().running() as pool:
        yield from pool.map(quietly, blocks)


def add_up(
    design: Design, work: Callable[[Design, slice], Sequence[Any]], *, with_gram: bool = False
) -> Sequence[Any]:
    """Sum the results of ``work`` over blocks. The order is fixed, so results repeat on any machine load."""
    results = each_block(design, work, with_gram=with_gram)
    sums = next(results)
    for result in results:
        sums = [total + part for total, part in zip(sums, result, strict=True)]
    return sums


def by_row(design: Design, work: Callable[[Design, slice], Vector]) -> Vector:
    """Join the per-row results of ``work`` over blocks."""
    result = np.empty(design.size)

    def fill(block: Design, rows: slice) -> None:
        result[rows] = work(block, rows)

    for _ in each_block(design, fill):
        pass
    return result


def times(design: Design, beta: Vector) -> Vector:
    """X @ beta."""
    return by_row(design, lambda block, _: block.times(beta))


def transposed_times(design: Design, values: Vector) -> Vector:
    """X.T @ values."""
    return floats(add_up(design, lambda block, rows: [block.transposed_times(values[rows])])[0])


def gram(design: Design, weights: Vector | None = None) -> Matrix:
    """X.T @ diag(weights) @ X."""

    def pieces(block: Design, rows: slice) -> list[Matrix]:
        return block.gram_pieces(None if weights is None else weights[rows])

    return design.gram_from(add_up(design, pieces, with_gram=True))


def quadratic_forms(design: Design, matrix: Matrix) -> Vector:
    """x @ matrix @ x for each row x, for a symmetric matrix."""
    on_slots = design.on_slots(matrix)
    return by_row(design, lambda block, _: block.quadratic_forms(on_slots))
