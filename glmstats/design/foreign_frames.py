"""Tables and columns of polars and Arrow, read through narwhals."""

from typing import Any

import pandas as pd
lazy import narwhals

from glmstats.errors import InputError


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
