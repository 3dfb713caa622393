"""Files too large for memory, as chunks that are each read like a small file."""

import atexit
import codecs
import gzip
import io
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from glmstats.core.errors import InputError
from glmstats.core.storage import examined, file_errors
from glmstats.files.column_types import ColumnParser
from glmstats.files.delimited import Layout, count_rows, find_layout, read_rows
from glmstats.files.parquet import parquet_chunks
from glmstats.files.raw_table import RawTable, ReadOptions, no_rows
from glmstats.files.read import SIGNATURE_BYTES, format_of, opened

#: Text or Parquet that is larger than this is streamed. Text takes several times its size in memory.
STREAM_FROM = 2**30
#: gzip does not record a large file's size, which is taken to be this many times the compressed one.
_GZIP_RATIO = 4
#: The bytes of text in one chunk.
CHUNK_BYTES = 2**25


@dataclass(frozen=True)
class Chunks:
    """A function to read each chunk. The ``first`` is read already, and has settled the ``options``."""

    first: RawTable
    options: ReadOptions
    loaders: list[Callable[[], RawTable]]


def should_stream(location: str, is_asked: bool) -> bool:
    """Whether to read in chunks: a folder always, and a file if it is large or that is asked for."""
    path = None if location == "-" else examined(location, "read")
    if path is not None and path.is_dir():
        return True
    if path is not None and path.is_file():
        size = path.stat().st_size
        with opened(location) as stream:
            if isinstance(stream, gzip.GzipFile):
                size *= _GZIP_RATIO
            if format_of(stream.read(SIGNATURE_BYTES)) in ("text", "parquet"):
                return is_asked or size > STREAM_FROM
    if is_asked:
        raise InputError(
            "Only a CSV or Parquet file can be streamed, not a pipe, a workbook, or a Stata, SPSS or SAS "
            "file. Read it whole, or save it as one of those two."
        )
    return False


def in_chunks(location: str, options: ReadOptions, wanted: Collection[str]) -> Chunks:
    """Cut a text or Parquet file, or a folder, into chunks. The ``wanted`` columns show where a header is."""
    path = examined(location, "read").resolve()
    if not path.is_dir():
        with opened(location) as stream:
            if isinstance(stream, gzip.GzipFile):
                path = _unpacked(stream, location)
        with opened(str(path)) as stream:
            top = stream.read(CHUNK_BYTES) + stream.readline(CHUNK_BYTES)
        if format_of(top) == "text":
            return _text_chunks(path, find_layout(top, location, options, wanted), options)
    loaders = list(parquet_chunks(path, location))
    if not loaders:
        raise no_rows(location)
    return Chunks(loaders[0](), options, loaders)


def _unpacked(stream: gzip.GzipFile, source: str) -> Path:
    """A temporary copy that lasts as long as the process, since gzip cannot be read from its middle."""
    with file_errors(f"a temporary copy of {source}", "write"):
        folder = tempfile.mkdtemp(prefix="glmstats-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        path = Path(folder, "unpacked")
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
    return path


def _text_chunks(path: Path, layout: Layout, options: ReadOptions) -> Chunks:
    if codecs.lookup(layout.encoding).name.startswith(("utf-16", "utf-32")):
        raise InputError(
            f"{layout.source} is {layout.encoding}, which cannot be cut into chunks. "
            "Save it as UTF-8 or Parquet."
        )
    with opened(str(path)) as stream:
        loaders = list(_span_loaders(path, stream, layout))
    first = loaders[0](may_be_short=True)
    if len(first.rows) == 0:
        raise no_rows(layout.source)
    options = replace(options, decimal=ColumnParser(first, options).settled_decimal)
    # Only the first chunk's notes are shown, so a later one may omit cells only if the first does.
    return Chunks(first, options, [partial(load, may_be_short=first.has_short_rows) for load in loaders])


def _span_loaders(path: Path, stream: io.BufferedIOBase, layout: Layout) -> Iterator[Callable[..., RawTable]]:
    """Cut at line ends that are not within a quoted cell, unless it is longer than a whole chunk."""
    start = rows_before = 0
    while data := stream.read(CHUNK_BYTES) + stream.readline(CHUNK_BYTES):
        if len(data) == 2 * CHUNK_BYTES and not data.endswith(b"\n"):
            raise InputError(
                f"{layout.source} has no line breaks that it can be cut at. "
                "Save it with Unix or Windows line endings."
            )
        rows, is_open = count_rows(data, layout)
        while is_open and stream.tell() < start + 2 * CHUNK_BYTES and (line := stream.readline()):
            if b'"' in line:
                more, is_open = count_rows(b'"' + line, layout)
                rows += more
        yield partial(_read_span, path, layout, range(start, stream.tell()), rows_before)
        start = stream.tell()
        rows_before += rows


def _read_span(path: Path, layout: Layout, span: range, rows_before: int, may_be_short: bool) -> RawTable:
    with opened(str(path)) as stream:
        stream.seek(span.start)
        data = stream.read(len(span))
        is_last = not stream.read(1)
    return read_rows(data, layout, rows_before=rows_before, ends_file=is_last, may_be_short=may_be_short)
