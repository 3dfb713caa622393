"""Writes that leave either the whole new file or the old one."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from glmstats.errors import InputError

Location: TypeAlias = str | os.PathLike[str]


def check_target(path: Location) -> Path:
    """Refuse a path that cannot be written, before any work is spent on it."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
    return target


@contextmanager
def replacing(path: Location) -> Iterator[BinaryIO]:
    """A stream whose bytes replace the file only once they are all written."""
    target = check_target(path)
    is_device = target.exists() and not target.is_file()  # a pipe or terminal cannot be swapped
    target = target if is_device else target.resolve()
    draft = target if is_device else target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with draft.open("wb") as stream:
            if target.is_file():
                shutil.copymode(target, draft)
            yield stream
            if not is_device:
                stream.flush()
                os.fsync(stream.fileno())
        if not is_device:
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from None
    finally:
        if not is_device:
            draft.unlink(missing_ok=True)
