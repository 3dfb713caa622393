"""Scores for columns that a fit lacks, with their variance. They test those columns with no refit.

X is the fit's design, (n, p), and Z the added columns, (n, m). For the linear predictor, u is each row's
score and W the diagonal of each row's information.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.design.matrix import Design
from glmstats.engine import passes

#: An added direction is already in the model if no more than this share of its square is new.
_NOTHING_NEW = 1e-9
#: Keeps the divisor of a column of zeros above zero, and changes nothing else.
_TINY = 1e-300


class AddedColumns(NamedTuple):
    #: Z'u, (m,).
    scores: Vector
    #: The diagonal of Z'WZ, (m,).
    squares: Vector
    #: B = inverse(X'WX) X'WZ, (p, m). The part of Z that is new is Z - XB.
    regression: Matrix
    #: For each set of columns, its block of Z'WZ - Z'WXB: the variance of its scores, allowing for X.
    variances: list[Matrix]


def added_columns(
    design: Design,
    columns: Callable[[slice], Matrix],
    sets: Sequence[slice],
    *,
    scores: Vector,
    weights: Vector,
    solve: Callable[[Matrix], Matrix],
    extra: int = 0,
) -> AddedColumns:
    """The sums for score tests, in one pass over the rows.

    Parameters
    ----------
    columns
        Gives Z' for a block of rows, so that Z need never be held whole.
    sets
        Consecutive runs of columns that cover Z. No covariance is computed between two of them.
    solve
        Multiplies by the inverse of X'WX, with any penalty of the fit added to that. A column that is
        nearly in the design needs it exact at these weights, which a solver's last inverse is not.
    extra
        The numbers that each row needs beyond the design's, by which the blocks are sized.
    """
    roots = np.sqrt(weights)

    def sums(block: Design, rows: slice) -> list[Matrix]:
        added = columns(rows)
        scaled = added * roots[rows]
        squares = [np.dot(scaled[each], scaled[each].T) for each in sets]
        scaled *= roots[rows]
        return [added @ scores[rows], block.transposed_times_each(scaled), *squares]

    added_scores, zwx, *zwz = passes.add_up(design, sums, extra=extra)
    regression = solve(zwx.T)
    return AddedColumns(
        scores=added_scores,
        squares=np.concatenate([square.diagonal() for square in zwz]),
        regression=regression,
        variances=[square - zwx[each] @ regression[:, each] for each, square in zip(sets, zwz, strict=True)],
    )


def whitener(variance: Matrix, squares: Vector) -> Matrix:
    """For the variance V of k columns' scores, a (k, r) matrix A with A'VA = I, where r directions are new.

    ``scores @ A`` is then r independent z statistics. ``squares`` is those columns' diagonal of Z'WZ.
    """
    if len(variance) == 1:  # most tests are of one column, and this is far quicker
        return floats(variance**-0.5) if variance[0, 0] > _NOTHING_NEW * squares[0] else np.zeros((1, 0))
    norms = np.sqrt(squares + _TINY)
    values, axes = np.linalg.eigh(variance / np.outer(norms, norms))
    is_new = values > _NOTHING_NEW
    return floats(axes[:, is_new] / np.sqrt(values[is_new]) / norms[:, None])


def product_sums(columns: Matrix, scores: Vector, weights: Vector) -> list[Matrix]:
    """For screening pairs: Σ u a b and Σ w a² b², for every two rows a and b of ``columns``, (m, n).

    These are each product's score, and its variance if X explained none of it.
    """
    squares = columns**2
    return [(columns * scores) @ columns.T, (squares * weights) @ squares.T]
