"""The one reduction over blocks of rows, and the matrix products built on it."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.design.matrix import Design
from glmstats.engine.threads import in_parallel, serial_blas

#: Numbers of the design in one block: few enough to stay in cache between its products.
BLOCK_NUMBERS = 400_000
#: Rows in one block: enough that NumPy's calls outlast the hand-over of the interpreter lock.
BLOCK_ROWS = 50_000

#: Enough runs of blocks to keep every thread busy, and few enough that handing them out costs nothing.
_RUNS = 16
#: So few rows are never split, however wide they are.
_FEW_ROWS = 500


def _runs(design: Design, with_gram: bool, extra: int) -> list[list[slice]]:
    """Blocks of rows, in a few equal runs that share out well among threads."""
    block_rows = max(min(BLOCK_ROWS, BLOCK_NUMBERS // max(design.row_size + extra, 1)), 1)
    if with_gram:  # a block's Gram matrix must not outweigh the block
        block_rows = max(block_rows, 4 * design.gram_size // max(design.row_size, 1))
    block_count = -(-design.size // block_rows)
    runs = min(block_count + block_count % 2, _RUNS)
    blocks_per_run = -(-block_count // runs)
    ends = np.linspace(0, design.size, runs * blocks_per_run + 1).astype(np.intp).tolist()
    blocks = [slice(start, end) for start, end in pairwise(ends)]
    return [blocks[first : first + blocks_per_run] for first in range(0, len(blocks), blocks_per_run)]


def sum_in_order(results: Iterable[Sequence[Any]]) -> Sequence[Any]:
    return reduce(lambda sums, more: [total + part for total, part in zip(sums, more, strict=True)], results)


def add_up(
    design: Design, work: Callable[[Design, slice], Sequence[Any]], *, with_gram: bool = False, extra: int = 0
) -> Sequence[Any]:
    """Sum the results of ``work`` over blocks of rows, on threads.

    The blocks and the order of the sums depend only on the design, so results repeat.
    ``extra`` is how many more numbers than usual ``work`` holds for each row.
    """
    size = design.size
    if size <= _FEW_ROWS or (size <= BLOCK_ROWS and size * (design.row_size + extra) <= BLOCK_NUMBERS):
        return work(design, slice(None))

    def run(blocks: list[slice]) -> Sequence[Any]:
        with np.errstate(all="ignore"):
            return sum_in_order(work(design.rows(rows), rows) for rows in blocks if rows.stop > rows.start)

    with serial_blas():
        runs = [blocks for blocks in _runs(design, with_gram, extra) if blocks[-1].stop > blocks[0].start]
        return sum_in_order(in_parallel(run, runs))


def by_row(design: Design, work: Callable[[Design, slice], Vector]) -> Vector:
    """Join the per-row results of ``work`` over blocks."""
    result = np.empty(design.size)

    def fill(block: Design, rows: slice) -> tuple[()]:
        result[rows] = work(block, rows)
        return ()

    add_up(design, fill)
    return result


def times(design: Design, beta: Vector) -> Vector:
    """X @ beta."""
    return by_row(design, lambda block, _: block.times(beta))


def times_each(design: Design, betas: Matrix) -> Matrix:
    """X @ beta for each row of ``betas``, as rows."""
    result = np.empty((len(betas), design.size))

    def fill(block: Design, rows: slice) -> tuple[()]:
        result[:, rows] = block.times_each(betas)
        return ()

    add_up(design, fill, extra=len(betas) - 1)
    return result


def transposed_times_each(design: Design, values: Matrix) -> Matrix:
    """X.T @ v for each row v of ``values``, as rows."""
    return floats(add_up(design, lambda block, rows: [block.transposed_times_each(values[:, rows])])[0])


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
