"""The one reduction over blocks of rows, and the matrix products built on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from glmstats.arrays import Matrix, Vector, floats
from glmstats.design.matrix import Design
from glmstats.engine.threads import serial_blas

#: Numbers of the design in one block: few enough to stay in cache between its products.
BLOCK_NUMBERS = 400_000
#: Rows in one block: enough that NumPy's calls outlast the hand-over of the interpreter lock.
BLOCK_ROWS = 50_000

_Result = TypeVar("_Result")
_ALL = slice(None)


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

    with serial_blas() as pool:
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
