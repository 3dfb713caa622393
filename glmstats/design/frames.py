"""Reads the caller's frames, arrays and matrices as columns. Nothing later touches them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals
lazy import pyarrow

from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices, Vector, floats
from glmstats.core.errors import InputError, missing_column
from glmstats.design.columns import (
    SHARED_FROM,
    Categories,
    Column,
    Columns,
    Kind,
    block_in_place,
    copied_block,
    matrix_block,
)
from glmstats.design.parts import Borrowed, Dense

_PLAIN_NUMBERS = {float, int, bool, np.float64, np.int64}


def is_frame(data: Any) -> bool:
    """Whether the data has columns by name, unlike a matrix."""
    return isinstance(data, Mapping) or hasattr(data, "columns") or _is_records(data)


def _is_records(data: Any) -> bool:
    """Whether it is a list with a dict for each row."""
    return isinstance(data, list | tuple) and len(data) > 0 and all(isinstance(row, Mapping) for row in data)


class Frame:
    """A pandas, polars or Arrow table, a mapping of columns or a list of dicts, read by name."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            data = [data] if all(map(pd.api.types.is_scalar, data.values())) else _from_mapping(data)
        self._is_pandas = isinstance(data, pd.DataFrame)
        self._is_records = _is_records(data)
        if self._is_records:
            self._data = data
            self._all_keys = list(dict.fromkeys(chain(*data)))
        else:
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

    @property
    def codes(self) -> Mapping[str, Mapping[str, Level]]:
        """The code of each value label that ``read`` found in a file, by column."""
        codes = self._data.attrs.get("codes") if self._is_pandas else None
        return codes if isinstance(codes, Mapping) else {}

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def raw(self, name: str) -> pd.Series:
        column = self._column(name)
        if isinstance(column, pd.Series):
            return column
        return pd.Series(column.labels() if isinstance(column, Categories) else column, name=name)

    def _column(self, name: str) -> Any:
        """A Series; or from a list of dicts, perhaps an array or ``Categories``."""
        if name not in self._keys:
            raise missing_column(name, self._keys)
        if len(self._keys) < len(self._all_keys) and Counter(map(str, self._all_keys))[name] > 1:
            raise InputError(f"Several columns are named {name!r}. Rename all but one.")
        if self._is_records:
            return _from_cells([row.get(self._keys[name], np.nan) for row in self._data])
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
            series = self._column(name)
            column, kinds[name] = (
                (series, "text") if isinstance(series, Categories) else read_column(series, name)
            )
            if isinstance(column, Categories):
                values[name] = column
            elif name in shared:
                numbers[name] = column
                owners.append(series)
            else:
                values[name] = column.astype(np.float64)
        slots = {name: slot for slot, name in enumerate(numbers)}
        arrays = list(numbers.values())
        is_large = len(arrays) * len(self.labels) > SHARED_FROM
        if is_large and (block := block_in_place(arrays)):
            return Columns(
                self.labels, values, kinds, block, slots, is_borrowed=True, owners=owners, codes=self.codes
            )
        return Columns(
            self.labels, values, kinds, copied_block(arrays) if arrays else None, slots, codes=self.codes
        )


def _from_cells(cells: list[Any]) -> Any:
    """A column. Plain numbers or text need no Series, which takes longer to make than a row does to score."""
    types = set(map(type, cells))
    if types == {str}:
        return _as_levels(cells, np.arange(len(cells)))
    return np.array(cells) if types <= _PLAIN_NUMBERS else pd.Series(cells)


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
    """A Series or an array as codes, or as numbers that may have a narrow type and share its memory."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in _KINDS:
        return getattr(series, "values", series), _kind(dtype)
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
    except TypeError, NotImplementedError:
        raise InputError(f"{name!r} holds lists or other containers. Give each cell one value.") from None
    distinct = distinct.tolist()
    if kind := _INFERRED.get(pd.api.types.infer_dtype(distinct, skipna=True)):
        return floats([*distinct, np.nan])[codes], kind
    if all(isinstance(value, Real | np.bool_) for value in distinct):  # truth values among numbers
        return floats([*distinct, np.nan])[codes], "float"
    if len(distinct) > _MOST_SORTED and pd.api.types.infer_dtype(distinct) == "string":
        return Categories(codes, tuple(distinct)), "text"
    return _as_levels([str(level) for level in distinct], codes), "text"


def _as_levels(texts: list[str], codes: Indices) -> Categories:
    """Each row's text, by its code into ``texts`` or -1 for none, among levels in the alphabet's order."""
    levels = tuple(sorted(set(texts)))
    position = {level: index for index, level in enumerate(levels)}
    return Categories(np.array([*map(position.get, texts), -1], dtype=np.intp)[codes], levels)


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
    source = block.source if isinstance(block, Borrowed) else block.values
    return Columns(
        labels=range(source.shape[0]),
        values={},
        kinds={},
        block=block,
        slots={name: slot for slot, name in enumerate(array_names(block.slots))},
        is_borrowed=isinstance(block, Dense) and np.may_share_memory(source, np.asarray(matrix)),
    )


def narwhals_frame(data: Any) -> Any:
    try:
        return narwhals.from_native(data, eager_only=True)
    except TypeError:
        raise InputError(
            f"data must be a pandas or polars DataFrame, not {type(data).__name__}. "
            "Collect or compute a lazy frame first, and use glm_arrays for a matrix."
        ) from None


def pandas_series(native: Any, name: str) -> pd.Series:
    """A polars or Arrow column as a pandas one. It stays categorical only if it declares an order."""
    series = narwhals.from_native(native, series_only=True)
    if series.dtype in (narwhals.Int128, narwhals.UInt128):  # Arrow, which converts it, has no such type
        series = series.cast(narwhals.Float64)
    try:
        converted = series.to_native().to_pandas()  # narwhals' own conversion loses an Arrow column's order
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"{name!r} has a type that cannot be read ({error}). Cast it to numbers or text."
        ) from None
    if not isinstance(converted.dtype, pd.CategoricalDtype):
        return converted
    is_ordered = converted.cat.ordered or series.dtype == narwhals.Enum
    return converted.cat.as_ordered() if is_ordered else converted.astype(object)
