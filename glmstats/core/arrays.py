"""Array types, and weighted summaries that treat weights as repeated rows."""

import base64
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Vector = NDArray[np.float64]
type Matrix = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Rows = slice | Indices
#: A SciPy sparse array. SciPy ships no type information.
type SparseMatrix = Any


#: Sums of weights are rounded to these decimals, so that one that should be a whole rank is.
_RANK_DECIMALS = 6


def read_only[Array: NDArray[Any]](array: Array) -> Array:
    """Lock an array against writes and return it."""
    array.setflags(write=False)
    return array


def floats(values: ArrayLike) -> Vector:
    """View or convert anything numeric as float64."""
    return np.asarray(values, dtype=np.float64)


def product(*factors: Vector | None) -> Vector | None:
    """The product of some weights, where None stands for all ones."""
    result = None
    for factor in factors:
        if factor is not None:
            result = factor if result is None else result * factor
    return result


def evenly_spaced(size: int, most: int) -> slice:
    """At most so many of ``size`` rows, at equal steps."""
    return slice(None, None, size // most + 1)


def dense(matrix: Matrix | SparseMatrix) -> Matrix:
    return floats(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


def pack(values: Matrix) -> str:
    """Numbers as text: little-endian doubles in base64."""
    return base64.b64encode(np.asarray(values, dtype="<f8").tobytes()).decode()


def unpack(packed: str, shape: tuple[int, ...]) -> Matrix:
    return floats(np.frombuffer(base64.b64decode(packed, validate=True), "<f8").reshape(shape))


def int_if_whole(number: float) -> float:
    return int(number) if number % 1 == 0 else number


def total(values: Vector, weights: Vector | None) -> float:
    """The weighted sum."""
    return float(values.sum() if weights is None else weights @ values)


def count(values: Vector, weights: Vector | None) -> float:
    """The number of rows that the values stand for."""
    return len(values) if weights is None else float(weights.sum())


def mean(values: Vector, weights: Vector | None) -> float:
    """The weighted mean."""
    return total(values, weights) / count(values, weights)


def as_repeats(weights: Vector) -> Vector:
    """Weights under which the rows stand for at least themselves.

    Those that average less than 1, such as shares that add up to 1, are scaled up to that average. Whole
    numbers never are.
    """
    average = weights.sum() / max(int(np.count_nonzero(weights)), 1)
    return weights / average if 0 < average < 1 else weights


def deviation(values: Vector, weights: Vector | None, ddof: float = 1) -> float:
    """The standard deviation of the rows, each repeated by its weight."""
    weights = None if weights is None else as_repeats(weights)
    spare = count(values, weights) - ddof
    return (total((values - mean(values, weights)) ** 2, weights) / spare) ** 0.5 if spare > 0 else np.nan


def quantiles(values: Vector, weights: Vector | None, shares: ArrayLike) -> Vector:
    """Linearly interpolated quantiles (R's type 7) of the rows, each repeated by its weight."""
    if weights is None:
        return floats(np.quantile(values, floats(shares)))
    order = np.argsort(values)
    ends = np.cumsum(as_repeats(weights)[order]).round(_RANK_DECIMALS)
    position = max(ends[-1] - 1, 0) * floats(shares)
    whole = np.floor(position)
    below, above = (
        values[order[np.minimum(np.searchsorted(ends, rank, side="right"), len(ends) - 1)]]
        for rank in (whole, whole + 1)
    )
    return floats(below + (position - whole) * (above - below))
