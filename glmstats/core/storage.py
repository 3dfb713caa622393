"""Paths that cannot be used, and writes that leave either the whole new file or the old one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from glmstats.core.errors import InputError

type Location = str | os.PathLike[str]
type Action = Literal["read", "write"]

_REMEDIES = {"read": "Check the path.", "write": "Choose another place."}


@contextmanager
def file_errors(path: Location, action: Action) -> Iterator[None]:
    """Within this, what the operating system refuses is an ``InputError`` that names the path."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {action} {path}: {error.strerror or error}. {_REMEDIES[action]}") from None


def examined(path: Location, action: Action) -> Path:
    """The path with ``~`` expanded, if the system can examine it. One that is to be read must exist."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path takes the name of a file, not a {type(path).__name__}.")
    try:
        expanded = Path(path).expanduser()
    except RuntimeError:  # no such user, so the tilde is part of a name
        expanded = Path(path)
    with file_errors(path, action):
        try:
            expanded.stat()
        except FileNotFoundError:
            if action == "read":
                raise
        except ValueError:
            raise InputError(f"Cannot {action} {str(path)!r}: no file can have that name.") from None
    return expanded


def check_target(path: Location) -> Path:
    """Refuse a path that cannot be written, before any work is spent on it."""
    target = examined(path, "write")
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
    return target


@contextmanager
def replacing(path: Location) -> Iterator[BinaryIO]:
    """A stream whose bytes replace the file only once they are all written."""
    target = check_target(path)
    with file_errors(path, "write"):
        if target.exists() and not target.is_file():  # a pipe or terminal cannot be swapped
            with target.open("wb") as stream:
                yield stream
            return
        target = target.resolve()
        draft = target.with_name(f".{secrets.token_hex(6)}.part")
        try:
            with draft.open("wb") as stream:
                if target.is_file():
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()
