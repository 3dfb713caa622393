"""Names the argument of a wrong kind behind a public call's failure, going by the call's annotations.

Whatever works is left alone, so the annotations are compared with the arguments only after a failure.
"""

from __future__ import annotations

import builtins
import inspect
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, wraps
from numbers import Real
from os import PathLike
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from glmstats.errors import InputError

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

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
    """By parameter, with those of ``**options``. A name that only type checkers import is ``Any``."""
    function = inspect.unwrap(function)
    names = ChainMap(function.__globals__, vars(builtins), defaultdict(lambda: Any))
    hints = inspect.get_annotations(function, locals=names, eval_str=True)
    for options in get_args(hints.pop("options", None)):
        hints |= get_type_hints(options)
    return hints


def _alternatives(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _admits(hint: Any, value: Any) -> bool:
    """An annotation that cannot be checked admits anything."""
    kind = get_origin(hint) or hint
    if kind in (Union, UnionType):
        return any(_admits(each, value) for each in get_args(hint))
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


def naming_wrong_kinds(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Decorates a public function."""

    @wraps(function)
    def call(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Result:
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
