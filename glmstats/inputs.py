"""What callers pass: the types of data, and one value for a list of it."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from numpy.typing import ArrayLike

#: A level of a factor, or a class of an outcome.
type Level = str | int | float | bool


class HasColumns(Protocol):
    """A pandas, polars, Arrow or Dask table."""

    @property
    def columns(self) -> object: ...


class HasShape(Protocol):
    """An array, a sparse matrix or a Series of any library."""

    @property
    def shape(self) -> tuple[int, ...]: ...


#: One value for each row.
type Values = ArrayLike | HasShape
#: Columns by name.
type Data = HasColumns | Mapping[str, object]
#: Columns by name, or a matrix.
type Predictors = Data | Values
#: Rows with their outcome: columns by name, or a matrix and its outcomes as a pair.
type Labelled = Data | tuple[Predictors, Values]
#: The name of a column, or one value for each row.
type ByRow = str | Values


def one_or_several(values: Any) -> list[Any]:
    """A text is one value, and not its letters."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def listed(names: str | Iterable[str] | None) -> list[str]:
    """One name, several or none."""
    return [] if names is None else one_or_several(names)


class Codebook(dict[str, dict[str, float | str]]):
    """The code of each value label, by column, for a frame's ``attrs``."""

    def __deepcopy__(self, memo: object) -> Codebook:
        """pandas copies ``attrs`` in every operation, which is slow for a survey's thousands of labels."""
        return self
