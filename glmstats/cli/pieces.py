"""Files too large for memory, as pieces that are each read like a small file."""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from glmstats.cli import sheets
from glmstats.cli.cells import Typer
from glmstats.cli.sheets import Reading, Sheet
from glmstats.errors import InputError

#: Text or Parquet that is larger than this is streamed. Text takes several times its size in memory.
STREAM_FROM = 2**30
#: The bytes of text in one piece, and the rows of Parquet that one piece gathers from small row groups.
PIECE_BYTES, _PIECE_ROWS = 2**25, 200_000
#: A quotation mark that is still open after this many lines is taken as a stray one.
_LINES_IN_A_CELL = 10_000


@dataclass(frozen=True)
class Pieces:
    """``first`` is read already, and has settled how the others are read."""

    first: Sheet
    reading: Reading
    loaders: list[Callable[[], Sheet]]


def _files(location: str) -> list[Path]:
    path = Path(location)
    if not path.is_dir():
        return [path]
    found = sorted(
        each
        for each in path.rglob("*")
        if each.suffix.lower() in (".parquet", ".pq") and not each.name.startswith((".", "_"))
    )
    if not found or any("=" in part for each in found for part in each.relative_to(path).parts[:-1]):
        raise InputError(
            f"The folder {location} holds no Parquet files, or keeps a column in the names of its "
            f"folders. Name one "
            "file, or a folder of Parquet files that each hold every column."
        )
    return found


def _start(path: Path) -> bytes:
    with sheets.opened(str(path)) as stream:
        return stream.read(4)


def is_streamed(location: str, is_asked: bool) -> bool:
    """Whether to read in pieces: a folder always, and a file if it is large or that is asked for."""
    path = Path(location)
    if path.is_dir():
        return True
    if location == "-" or not path.is_file() or _start(path).startswith(sheets.WORKBOOKS):
        if is_asked and (location == "-" or path.exists()):
            raise InputError(
                "Only a CSV or Parquet file can be streamed, not a workbook or a pipe. Save it as "
                "one of those."
            )
        return False
    return path.stat().st_size > (0 if is_asked else STREAM_FROM)


def in_pieces(location: str, reading: Reading, wanted: Collection[str]) -> Pieces:
    files = _files(location)
    if _start(files[0]) != sheets.PARQUET:
        return _of_text(files[0].resolve(), location, reading, wanted)
    loaders = [loader for file in files for loader in _of_parquet(file.resolve(), str(file))]
    if not loaders:
        raise InputError(f"{location} has no rows of data. Check that it is the right file.")
    return Pieces(loaders[0](), reading, loaders)


def _of_parquet(path: Path, source: str) -> Iterator[Callable[[], Sheet]]:
    metadata, groups, before, rows = sheets.open_parquet(path, source).metadata, [], 0, 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        rows += metadata.row_group(group).num_rows
        if rows >= _PIECE_ROWS or (rows and group == metadata.num_row_groups - 1):
            yield partial(sheets.read_parquet, path, source, groups, before)
            groups, before, rows = [], before + rows, 0


def _cuts(path: Path, source: str) -> Iterator[tuple[int, int, int]]:
    """Runs of whole rows: each one's start, length and earlier lines. A quoted cell is never cut."""
    start = lines = 0
    with sheets.opened(str(path)) as stream:
        while data := stream.read(PIECE_BYTES) + stream.readline(PIECE_BYTES):
            rest: list[bytes] = []
            is_open = data.count(b'"') % 2
            while is_open and len(rest) < _LINES_IN_A_CELL and (line := stream.readline(PIECE_BYTES)):
                rest.append(line)
                is_open = (is_open + line.count(b'"')) % 2
            data += b"".join(rest)
            if len(data) >= 2 * PIECE_BYTES and not data.endswith(b"\n"):
                raise InputError(
                    f"{source} has no line breaks that it can be cut at. Save it with Unix or Windows "
                    f"line endings."
                )
            yield start, stream.tell() - start, lines
            start, lines = stream.tell(), lines + data.count(b"\n")


def _of_text(path: Path, source: str, reading: Reading, wanted: Collection[str]) -> Pieces:
    cuts = list(_cuts(path, source))
    first = _text_piece(path, source, reading, wanted, b"", *(cuts or [(0, 0, 0)])[0])
    if len(first.rows) == 0:
        raise InputError(f"{source} has no rows of data. Check that it is the right file.")
    encoding = "utf-8" if first.encoding in ("ascii", "utf-8-sig") else first.encoding
    settled = replace(
        reading, encoding=encoding, separator=first.separator, decimal=Typer(first, reading).settled_decimal
    )
    with sheets.opened(str(path)) as stream:
        top = b"".join(stream.readline() for _ in range(first.lines_above))
    loaders = [
        partial(_text_piece, path, source, settled, wanted, top if start else b"", start, size, lines)
        for start, size, lines in cuts
    ]
    return Pieces(first, settled, loaders)  # type: ignore[arg-type]


def _text_piece(
    path: Path,
    source: str,
    reading: Reading,
    wanted: Collection[str],
    top: bytes,
    start: int,
    size: int,
    lines: int,
) -> Sheet:
    """A run of rows, read under the file's own title and header."""
    with sheets.opened(str(path)) as stream:
        stream.seek(start, io.SEEK_SET)
        data = stream.read(size)
    if start == 0 and (data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:200]):
        raise InputError(
            f"{source} is not text that can be cut into pieces, such as UTF-8. Save it as UTF-8 or Parquet."
        )
    return sheets.read_text(top + data, source, reading, wanted, lines - top.count(b"\n"))
