"""The caller's numbers as one block of a design, sharing their memory where that is possible."""

from typing import Any

import numpy as np
lazy from scipy import sparse

from glmstats.arrays import Vector, floats
from glmstats.design.parts import BORROWED_FROM, Borrowed, Dense, Sparse
from glmstats.errors import InputError

#: NumPy's codes for booleans, signed and unsigned integers, and floats.
_REAL_KINDS = "biuf"
_FLOAT_BYTES = 8
#: Columns that are views of one row-major array are copied this many rows at a time, which stay in cache.
_ROWS_PER_COPY = 4096


def block_in_place(columns: list[Vector]) -> Dense | None:
    """Columns of equal length as a (rows, columns) block with no copy, or None if they should be copied.

    Evenly spaced columns of one float64 array become a view of it. Others are ``Borrowed``, if they are
    large.
    """
    first = columns[0]
    size = len(first)
    addresses = np.array([column.ctypes.data for column in columns])
    is_one_array = first.base is not None and all(
        each.dtype == np.float64 and each.base is first.base and each.strides == first.strides
        for each in columns
    )
    column_stride = int(addresses[-1] - addresses[0]) // max(len(columns) - 1, 1)
    strides = (first.strides[0], column_stride)
    is_evenly_spaced = (np.diff(addresses) == column_stride).all()
    if is_one_array and is_evenly_spaced and _FLOAT_BYTES in strides and min(strides) > 0:
        return Dense(np.lib.stride_tricks.as_strided(first, (size, len(columns)), strides, writeable=False))
    return Borrowed(columns) if size * len(columns) > BORROWED_FROM else None


def copied_block(columns: list[Vector]) -> Dense:
    """Columns of equal length, copied to a (rows, columns) block in column-major order."""
    size = len(columns[0])
    block = np.empty((len(columns), size))
    run = max(size, 1) if columns[0].flags.contiguous else _ROWS_PER_COPY
    for start in range(0, size, run):
        for target, column in zip(block, columns, strict=True):
            target[start : start + run] = column[start : start + run]
    return Dense(block.T)


def matrix_block(matrix: Any) -> Dense | Sparse:
    """A two-dimensional array, dense or sparse, as float64. A suitable dense one is not copied."""
    if hasattr(matrix, "tocsr"):
        return Sparse(sparse.csr_array(matrix, dtype=np.float64, copy=True))
    if (
        type(matrix) is np.ndarray
        and matrix.ndim == 2
        and matrix.size > BORROWED_FROM
        and matrix.dtype.kind in _REAL_KINDS
    ):
        return Dense(matrix) if matrix.dtype == np.float64 and matrix.flags.forc else Borrowed(matrix)
    try:
        if np.iscomplexobj(matrix):
            raise TypeError("some are complex")
        values = floats(matrix.astype(np.float64).filled(np.nan) if hasattr(matrix, "filled") else matrix)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"X must hold only real numbers ({error}). For factors, use glm with a formula."
        ) from None
    if values.ndim not in (1, 2):
        raise InputError(f"X must have rows and columns, but its shape is {values.shape}.")
    values = values[:, None] if values.ndim == 1 else values
    return Dense(values if values.flags.forc else np.ascontiguousarray(values))
