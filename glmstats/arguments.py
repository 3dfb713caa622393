"""Names the argument of a wrong kind behind a public call's failure, going by the call's annotations.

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
    TypeAliasType,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from glmstats.errors import InputError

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


@cache
def _annotations(function: Callable[..., Any]) -> dict[str, Any]:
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
            if isinstance(value, str) and _annotations(function).get(name) is bool:
                check_flag(name, value)
        try:
            return function(*arguments, **options)
        except (TypeError, ValueError, AttributeError, KeyError) as error:
            parameters = inspect.signature(function).parameters.values()
            positional = (each.name for each in parameters if each.kind < each.VAR_POSITIONAL)
            for name, value in (dict(zip(positional, arguments, strict=False)) | options).items():
                hint = _annotations(function).get(name, Any)
                is_explained = isinstance(error, InputError) and (value is None or name in str(error))
                if not (is_explained or _admits(hint, value)):
                    raise _wrong_kind(name, hint, value) from error
            raise

    return call
