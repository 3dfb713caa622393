"""Named columns of float64 numbers and factor codes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
lazy from scipy import sparse

from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices, Mask, Vector, floats
from glmstats.core.errors import InputError, in_rows, missing_column
from glmstats.design.parts import BORROWED_FROM, Borrowed, Dense, Sparse

type Kind = Literal["bool", "int", "float", "float32", "text"]
#: A block of more numbers than this is used where it lies, because a copy would slow the fit.
SHARED_FROM = 500_000

ROW = "\0row"
#: NumPy's codes for booleans, signed and unsigned integers, and floats.
_REAL_KINDS = "biuf"
_FLOAT_BYTES = 8
#: Columns that are views of one row-major array are copied this many rows at a time, which stay in cache.
_ROWS_PER_COPY = 4096


@dataclass(frozen=True, slots=True)
class Categories:
    """Labels as codes into ``levels``; -1 is missing."""

    codes: Indices
    levels: tuple[Level, ...]
    #: Whether the caller made the column categorical, and so chose the order of the levels.
    declared: bool = False
    #: Whether they also said that the levels rise in that order.
    ordered: bool = False

    def __getitem__(self, rows: Any) -> Categories:
        return Categories(self.codes[rows], self.levels, self.declared, self.ordered)

    def __len__(self) -> int:
        return len(self.codes)

    def labels(self) -> np.ndarray:
        """Each row's level, or None."""
        return np.asarray(np.array([*self.levels, None], dtype=object)[self.codes])

    def observed(self) -> Categories:
        """Without the levels that have no rows. No code may be missing."""
        seen = np.bincount(self.codes, minlength=len(self.levels)) > 0
        if seen.all():
            return self
        levels = tuple(level for level, kept in zip(self.levels, seen, strict=True) if kept)
        return Categories((np.cumsum(seen) - 1)[self.codes], levels, self.declared, self.ordered)


type Column = Vector | Categories


def row_index(labels: Sequence[Any]) -> pd.Index:
    """The caller's row labels as an index of their own, with its levels and names."""
    return labels.view() if isinstance(labels, pd.Index) else pd.Index(labels)


@dataclass(frozen=True)
class Columns:
    """Named columns of equal length. Many numbers can sit in one block, which a design then shares."""

    labels: Sequence[Any]  # the caller's row labels
    values: Mapping[str, Column]
    kinds: Mapping[str, Kind]
    block: Dense | Sparse | None = None
    #: For each name whose numbers are in the block, its column there.
    slots: Mapping[str, int] = field(default_factory=dict)
    #: Whether the block is the caller's memory, which they could still change.
    is_borrowed: bool = False
    #: The caller's Series, if the block shares their memory. While they are held, pandas copies on a write.
    owners: Sequence[Any] = ()
    #: For each column that has value labels in its file, the code of each label.
    codes: Mapping[str, Mapping[str, Level]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def index(self) -> pd.Index:
        return row_index(self.labels)

    def __contains__(self, name: object) -> bool:
        return name in self.values or name in self.slots

    def __getitem__(self, name: str) -> Column:
        if name in self.values:
            return self.values[name]
        if name not in self.slots or self.block is None:
            raise missing_column(name, [*self.slots, *self.values])
        return self.block.column(self.slots[name])

    def rows(self, rows: Indices, in_place: bool = False) -> Columns:
        labels = pd.Index(self.labels) if isinstance(self.labels, range) else self.labels
        values = {name: column[rows] for name, column in self.values.items()}
        if self.block is None:
            block = None
        elif in_place:
            block = self.block.rows_in_place(rows)
        elif 2 * len(rows) > len(self):
            block = self.block.most_rows(rows)
        else:
            block = self.block.rows(rows)
        return replace(self, labels=labels[rows], values=values, block=block)  # type: ignore[call-overload]

    def owned(self) -> Columns:
        """These columns, with a copy of any block that the caller could still change."""
        if not self.is_borrowed or self.block is None:
            return self
        return replace(self, block=Dense(self.block.values.copy("K")), is_borrowed=False, owners=())

    def adding(self, read: Mapping[str, tuple[Column, Kind]]) -> Columns:
        values = {**self.values, **{name: column for name, (column, _) in read.items()}}
        kinds = {**self.kinds, **{name: kind for name, (_, kind) in read.items()}}
        return replace(self, values=values, kinds=kinds)

    def numbered(self) -> Columns:
        """With a hidden column that tells, after rows are dropped, where each stood here."""
        return self.adding({ROW: (np.arange(len(self), dtype=np.float64), "int")})

    @property
    def row_numbers(self) -> Indices:
        """Where each row stood when the columns were ``numbered``."""
        return np.asarray(self[ROW], dtype=np.intp)

    def replacing(self, changes: Mapping[str, Column]) -> Columns:
        if not changes:
            return self
        slots = {name: slot for name, slot in self.slots.items() if name not in changes}
        return replace(self, values={**self.values, **changes}, slots=slots)

    def rewritten(self, changes: Mapping[str, Column]) -> Columns:
        """As ``replacing``, except that the old numbers leave the block, which a whole design would read."""
        if not changes.keys() & self.slots.keys():
            return self.replacing(changes)
        numbers = {name: changes.get(name, self[name]) for name in self.slots}
        arrays = {name: column for name, column in numbers.items() if not isinstance(column, Categories)}
        values = {**self.values, **{name: column for name, column in changes.items() if name not in arrays}}
        block = copied_block(list(arrays.values())) if arrays else None
        slots = {name: slot for slot, name in enumerate(arrays)}
        return Columns(self.labels, values, self.kinds, block, slots, codes=self.codes)

    def missing(self, block_sums: Vector) -> dict[str, Mask]:
        """The missing rows of each column that has any. An infinite number is refused.

        A column of the block whose sum is finite needs no closer look.
        """
        suspects = list(self.values)
        if not np.isfinite(block_sums).all():
            suspects += [name for name, slot in self.slots.items() if not np.isfinite(block_sums[slot])]
        missing_rows = {}
        for name in suspects:
            column = self[name]
            if isinstance(column, Categories):
                if column.codes.min(initial=0) < 0:
                    missing_rows[name] = column.codes < 0
            elif np.count_nonzero(np.isfinite(column)) < len(column):
                if (infinite := np.isinf(column)).any():
                    raise InputError(
                        f"{name!r} is infinite {in_rows(infinite, self.labels, column)}. "
                        "Correct those values, or set them to missing to leave the rows out."
                    )
                missing_rows[name] = np.isnan(column)
        return missing_rows

    def to_frame(self, names: Iterable[str]) -> pd.DataFrame:
        """Some columns as a pandas frame."""
        return pd.DataFrame({name: self._for_pandas(name) for name in names}, index=self.index)

    def _for_pandas(self, name: str) -> Any:
        column = self[name]
        if isinstance(column, Categories):
            return pd.Categorical.from_codes(column.codes, pd.Index(column.levels, dtype=object))
        return column.astype(np.int64) if self.kinds.get(name) == "int" else column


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
