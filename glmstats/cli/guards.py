"""Keeps a command from writing to its own input."""

import os
import stat
import sys
from pathlib import Path
from typing import TextIO

from glmstats.core.errors import InputError
from glmstats.core.storage import examined
lazy from glmstats.core.documents.saving import image_folder


def check_not_input(output: str | None, *inputs: str | None) -> None:
    """Refuse an output, or a standard output, that is an input or lies in one, under any of their names."""
    written = {"Standard output": _stream_identity(sys.stdout)}
    folders = set()
    if output is not None and output != "-":
        target = examined(output, "write").resolve()
        written[f"The output {output}"] = _identity(target)
        folders = {_identity(folder) for folder in target.parents}
    for source in filter(None, inputs):
        read = {_stream_identity(sys.stdin)} if source == "-" else _identities(examined(source, "read"))
        read.discard(None)
        for name, identity in written.items():
            if identity in read:
                raise InputError(f"{name} is also an input, and would replace it. Choose another name.")
        if folders & read:
            raise InputError(f"The output {output} is inside the input {source}. Choose another folder.")


def check_report_not_input(report: str, *inputs: str | None) -> None:
    """A Markdown report also writes a folder of pictures."""
    check_not_input(report, *inputs)
    if (folder := image_folder(Path(report))) is not None:
        check_not_input(str(folder), *inputs)


def _identities(path: Path) -> set[tuple[int, int] | None]:
    """Those of a file, or of a folder and everything in it."""
    identities = {_identity(path)}
    for folder, _, files in os.walk(path, followlinks=True):
        identities.add(_identity(Path(folder)))
        identities.update(_identity(Path(folder, file)) for file in files)
    return identities


def _identity(file: Path | int) -> tuple[int, int] | None:
    """What all the names of a file or folder share. None for a pipe, a terminal or what does not exist."""
    try:
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except OSError:
        return None
    is_stored = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_dev, status.st_ino) if is_stored else None


def _stream_identity(stream: TextIO | None) -> tuple[int, int] | None:
    try:
        return None if stream is None else _identity(stream.fileno())
    except OSError, ValueError:
        return None
