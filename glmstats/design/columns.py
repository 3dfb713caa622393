"""Reads the caller's frame into float64 numbers and factor codes. Nothing later touches the frame."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from glmstats.arrays import Indices, Mask, Vector, floats
from glmstats.design.foreign_frames import narwhals_frame, pandas_series
from glmstats.design.numeric_blocks import block_in_place, copied_block, matrix_block
from glmstats.design.parts import LENT_FROM, Dense, Lent, Sparse
from glmstats.errors import InputError, in_rows, missing_column
from glmstats.inputs import Level

Kind: TypeAlias = Literal["bool", "int", "float", "float32", "text"]
#: A block of more numbers than this is used where it lies, because a copy would slow the fit.
SHARED_FROM = 500_000
_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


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
        return np.array([*self.levels, None], dtype=object)[self.codes]

    def observed(self) -> Categories:
        """Without the levels that have no rows. No code may be missing."""
        seen = np.bincount(self.codes, minlength=len(self.levels)) > 0
        if seen.all():
            return self
        levels = tuple(level for level, kept in zip(self.levels, seen, strict=True) if kept)
        return Categories((np.cumsum(seen) - 1)[self.codes], levels, self.declared, self.ordered)


Column: TypeAlias = Vector | Categories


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
        return Columns(self.labels, self.values, self.kinds, Dense(self.block.values.copy("K")), self.slots)

    def adding(self, read: Mapping[str, tuple[Column, Kind]]) -> Columns:
        values = {**self.values, **{name: column for name, (column, _) in read.items()}}
        kinds = {**self.kinds, **{name: kind for name, (_, kind) in read.items()}}
        return replace(self, values=values, kinds=kinds)

    def replacing(self, changes: Mapping[str, Column]) -> Columns:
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
        return Columns(
            self.labels, values, self.kinds, block, {name: slot for slot, name in enumerate(arrays)}
        )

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
            elif not np.isfinite(column).all():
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


def is_frame(data: Any) -> bool:
    """Whether the data has columns by name, unlike a matrix."""
    return isinstance(data, Mapping) or hasattr(data, "columns")


class Frame:
    """A pandas, polars or Arrow table, or a mapping of columns, read by name."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            data = _from_mapping(data)
        self._is_pandas = isinstance(data, pd.DataFrame)
        self._data = data if self._is_pandas else narwhals_frame(data)
        self._all_keys = data.columns.tolist() if self._is_pandas else self._data.columns
        self._keys = {str(key): key for key in self._all_keys}
        self.labels: Sequence[Any] = data.index if self._is_pandas else range(len(data))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._keys)

    @property
    def variable_labels(self) -> Mapping[str, str]:
        """Those that ``read`` found in a file."""
        labels = self._data.attrs.get("labels") if self._is_pandas else None
        return (
            {str(name): str(label) for name, label in labels.items() if label}
            if isinstance(labels, Mapping)
            else {}
        )

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def raw(self, name: str) -> Any:
        if name not in self._keys:
            raise missing_column(name, self._keys)
        if len(self._keys) < len(self._all_keys) and Counter(map(str, self._all_keys))[name] > 1:
            raise InputError(f"Several columns are named {name!r}. Rename all but one.")
        series = self._data[self._keys[name]]
        return series if self._is_pandas else pandas_series(series.to_native(), name)

    def read(self, names: Iterable[str], together: Iterable[str] = ()) -> Columns:
        """Copy these columns. The numbers named in ``together`` form one block, in place if large."""
        shared = set(together)
        owners = []
        values: dict[str, Column] = {}
        kinds: dict[str, Kind] = {}
        numbers: dict[str, Vector] = {}
        for name in names:
            column, kinds[name] = read_column(series := self.raw(name), name)
            if isinstance(column, Categories):
                values[name] = column
            elif name in shared:
                numbers[name] = column
                owners.append(series)
            else:
                values[name] = column.astype(np.float64)
        slots = {name: slot for slot, name in enumerate(numbers)}
        arrays = list(numbers.values())
        is_large = len(arrays) * len(self.labels) > (SHARED_FROM if _COPIES_ON_WRITE else LENT_FROM)
        if is_large and (block := block_in_place(arrays)):
            return Columns(self.labels, values, kinds, block, slots, is_borrowed=True, owners=owners)
        return Columns(self.labels, values, kinds, copied_block(arrays) if arrays else None, slots)


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {}
    for name, values in data.items():
        is_foreign = hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__")
        is_converted = is_foreign and not isinstance(values, pd.Series) and not is_frame(values)
        columns[name] = _as_column(values, str(name)).array if is_converted else values
    try:
        return pd.DataFrame(columns, index=None if any(map(np.ndim, columns.values())) else [0])
    except ValueError as error:
        raise InputError(f"The data's columns do not form a table: {error}.") from None


#: Text with more distinct values than this can only be an identifier, so its order does not matter.
_MOST_SORTED = 100_000
_KINDS: dict[str, Kind] = {"b": "bool", "i": "int", "u": "int", "f": "float"}
_INFERRED: dict[str, Kind] = {
    "boolean": "bool",
    "integer": "int",
    "floating": "float",
    "mixed-integer-float": "float",
    "decimal": "float",
    "empty": "float",
}


def read_column(series: Any, name: str) -> tuple[Column, Kind]:
    """A pandas Series as codes, or as numbers that may still have a narrow type and share its memory."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in _KINDS:
        return series.values, _kind(dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes.astype(np.intp)
        levels = _json_levels(dtype.categories.tolist())
        return Categories(codes, levels, declared=True, ordered=bool(dtype.ordered)), "text"
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered"):
        return read_column(pandas_series(series.array.__arrow_array__(), name), name)
    if dtype.kind in _KINDS:
        return series.to_numpy(np.float64, na_value=np.nan), _kind(dtype)
    if dtype.kind == "c":
        raise InputError(f"{name!r} holds complex numbers. Use their real part or their size.")
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError):
        raise InputError(f"{name!r} holds lists or other containers. Give each cell one value.") from None
    distinct = distinct.tolist()
    if kind := _INFERRED.get(pd.api.types.infer_dtype(distinct, skipna=True)):
        return floats([*distinct, np.nan])[codes], kind
    if all(isinstance(value, Real | np.bool_) for value in distinct):  # truth values among numbers
        return floats([*distinct, np.nan])[codes], "float"
    if len(distinct) > _MOST_SORTED and pd.api.types.infer_dtype(distinct) == "string":
        return Categories(codes, tuple(distinct)), "text"
    texts = [str(level) for level in distinct]
    levels = tuple(sorted(set(texts)))
    position = {level: index for index, level in enumerate(levels)}
    return Categories(np.array([*map(position.get, texts), -1], dtype=np.intp)[codes], levels), "text"


def _json_levels(levels: list[Any]) -> tuple[Level, ...]:
    """Levels that JSON can hold."""
    return tuple(
        level
        if type(level) in (str, int, bool) or (type(level) is float and np.isfinite(level))
        else str(level)
        for level in levels
    )


def _kind(dtype: Any) -> Kind:
    return "float32" if dtype.kind == "f" and getattr(dtype, "itemsize", 8) == 4 else _KINDS[dtype.kind]


def _as_column(values: Any, name: str) -> Any:
    """A Series for anything that carries a type of its own, such as an order of levels; or else an array."""
    if is_frame(values):
        frame = Frame(values)
        return frame.raw(frame.names[0]) if len(frame.names) == 1 else np.asarray(values)
    if isinstance(values, pd.Series | np.ndarray | list):
        return values
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    if hasattr(values, "__arrow_c_array__"):
        import pyarrow

        return pandas_series(pyarrow.chunked_array([values]), name)
    return pandas_series(values, name) if hasattr(values, "__arrow_c_stream__") else values


def read_array(values: Any, option: str, labels: Sequence[Any]) -> tuple[Column, Kind]:
    """An option that was given as one value for each row."""
    has_index = isinstance(values, pd.Series | pd.DataFrame)
    values = _as_column(values, option)
    if isinstance(values, pd.Series):
        if has_index and isinstance(labels, pd.Index) and not values.index.equals(labels):
            if not (values.index.is_unique and labels.isin(values.index).all()):
                raise InputError(
                    f"{option} is a Series whose index does not match the data's. Give it the same "
                    "index, or pass its .to_numpy() to match the rows by position."
                )
            values = values.loc[labels]
    else:
        values = np.asarray(values.astype(np.float64).filled(np.nan) if hasattr(values, "filled") else values)
        if values.ndim == 0:
            values = np.full(len(labels), values)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise InputError(f"{option} must have one value for each row, but its shape is {values.shape}.")
    if len(values) != len(labels):
        raise InputError(
            f"{option} has {len(values):,} values for {len(labels):,} rows. Give one for each row."
        )
    if isinstance(values, np.ndarray) and values.dtype.kind in _KINDS:
        return values.astype(np.float64), _kind(values.dtype)
    column, kind = read_column(pd.Series(values), option)
    return (column if isinstance(column, Categories) else column.astype(np.float64)), kind


def array_names(width: int) -> list[str]:
    """The names of a matrix's columns."""
    return [f"x{number}" for number in range(1, width + 1)]


def matrix_columns(matrix: Any) -> Columns:
    """A matrix as columns named x1, x2 and so on."""
    block = matrix_block(matrix)
    source = block.source if isinstance(block, Lent) else block.values
    return Columns(
        labels=range(source.shape[0]),
        values={},
        kinds={},
        block=block,
        slots={name: slot for slot, name in enumerate(array_names(block.slots))},
        is_borrowed=isinstance(block, Dense) and np.may_share_memory(source, np.asarray(matrix)),
    )
