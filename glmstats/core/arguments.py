"""The kinds of argument that callers pass, and the error that names one of a wrong kind.

Whatever works is left alone, so the annotations are compared with the arguments only after a failure.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, wraps
from numbers import Real
from os import PathLike
from types import NoneType, UnionType
from typing import (
    Any,
    Literal,
    Protocol,
    TypeAliasType,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
from numpy.typing import ArrayLike

from glmstats.core.errors import InputError

#: For each annotation that can be checked: the types that it admits, and its words.
_KINDS: dict[Any, tuple[Any, str]] = {
    NoneType: (NoneType, "None"),
    bool: (bool | np.bool_, "True or False"),
    int: (Real, "one number"),
    float: (Real, "one number"),
    str: (str, "one text"),
    Literal: (str, "one text"),
    PathLike: (PathLike, "a path"),
    Mapping: (Mapping, "a dict"),
    Iterable: (Iterable, "a list"),
    Sequence: (Iterable, "a list"),
}
#: A level of a factor, or a class of an outcome.
type Level = str | int | float | bool


@cache
def annotations_of(function: Callable[..., Any]) -> dict[str, Any]:
    """By parameter, with those of ``**options``."""
    hints = inspect.get_annotations(inspect.unwrap(function))
    for options in get_args(hints.pop("options", None)):
        hints |= get_type_hints(options)
    return hints


def _alternatives(hint: Any) -> list[Any]:
    if isinstance(hint, TypeAliasType):
        return _alternatives(hint.__value__)
    if isinstance(hint, UnionType):
        return [each for member in get_args(hint) for each in _alternatives(member)]
    return [hint]


def _admits(hint: Any, value: Any) -> bool:
    return any(_is_of_kind(each, value) for each in _alternatives(hint))


def _is_of_kind(hint: Any, value: Any) -> bool:
    """An annotation that cannot be checked admits anything."""
    kind = get_origin(hint) or hint
    if kind not in _KINDS:
        return True
    if not isinstance(value, _KINDS[kind][0]):
        return False
    if kind in (Mapping, Iterable, Sequence):
        members = value.values() if kind is Mapping else value
        return all(_admits(get_args(hint)[-1], each) for each in members)
    return True


def _words(hint: Any) -> str:
    kinds = [get_origin(each) or each for each in _alternatives(hint) if each is not NoneType]
    words = " or ".join(dict.fromkeys(_KINDS[kind][1] for kind in kinds))
    return words.replace("a list", "a list of texts") if "[str]" in str(hint) else words


def _wrong_kind(name: str, hint: Any, value: Any) -> InputError:
    given = f"a {type(value).__name__}" if hasattr(value, "shape") else f"{value!r:.60}"
    return InputError(f"{name} takes {_words(hint)}, not {given}.")


def check_flag(name: str, value: object) -> None:
    """Text such as "False" would count as true."""
    if not isinstance(value, Real | np.bool_ | NoneType):
        raise _wrong_kind(name, bool, value)


def naming_wrong_kinds[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Decorates a public function."""

    @wraps(function)
    def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        for name, value in options.items():
            if isinstance(value, str) and annotations_of(function).get(name) is bool:
                check_flag(name, value)
        try:
            return function(*arguments, **options)
        except (TypeError, ValueError, AttributeError, KeyError) as error:
            parameters = inspect.signature(function).parameters.values()
            positional = (each.name for each in parameters if each.kind < each.VAR_POSITIONAL)
            for name, value in (dict(zip(positional, arguments, strict=False)) | options).items():
                hint = annotations_of(function).get(name, Any)
                is_explained = isinstance(error, InputError) and (value is None or name in str(error))
                if not (is_explained or _admits(hint, value)):
                    raise _wrong_kind(name, hint, value) from error
            raise

    return call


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
