"""Reads a data file into cells, exactly as they were saved. ``cells`` gives them their types."""

from __future__ import annotations

import codecs
import csv
import datetime
import io
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glmstats.arrays import Indices
from glmstats.errors import InputError, listing, nearest

#: The largest file that is read: 8 GB. It is held in memory several times over.
MOST_BYTES = 8 * 2**30
#: The header must be among this many rows at the top.
_TOP_ROWS, _TOP_CHARACTERS = 60, 2**21
PARQUET, WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SEPARATORS = ("\t", ";", ",", "|", " ")
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("gb18030", "big5", "cp932", "cp949"),
)
_TOTALS = ("total", "totals", "grand total", "sum", "subtotal", "summe", "gesamt", "合计", "总计")


@dataclass(frozen=True)
class Reading:
    """The user's instructions for reading a file. None leaves a matter to be worked out."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    names: tuple[str, ...] | None = None
    sheet: str | None = None
    missing: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Sheet:
    """A file's table. The columns are text, except that Parquet keeps its own types."""

    source: str
    header: tuple[str, ...]
    columns: tuple[Any, ...]
    #: Each row's number as a spreadsheet shows it.
    rows: Indices
    separator: str | None = None
    #: The file's encoding, if it is text and not UTF.
    legacy_encoding: str | None = None
    is_typed: bool = False
    notes: tuple[str, ...] = ()
    #: For text: its encoding, and the lines that the title and the header take.
    encoding: str | None = None
    lines_above: int = 0


def tidy(name: str) -> str:
    """A header's cell without stray spaces, and with its accents composed as they are when typed."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def fold(name: str) -> str:
    return tidy(name).casefold()


def read_sheet(location: str, reading: Reading, wanted: Collection[str]) -> Sheet:
    """Read a file, or standard input for "-". The ``wanted`` columns show where the header is."""
    source = "standard input" if location == "-" else location
    data, keys = _bytes(location, source), {fold(name) for name in wanted}
    if data.startswith(PARQUET):
        sheet = read_parquet(pa.BufferReader(data), source)
    elif data.startswith(WORKBOOKS):
        sheet = _without_blanks(_workbook(data, source, reading, keys))
    else:
        sheet = read_text(data, source, reading, wanted)
    if len(sheet.rows) == 0:
        raise InputError(f"{source} has no rows of data. Check that it is the right file.")
    return sheet


@contextmanager
def opened(location: str) -> Iterator[BinaryIO]:
    try:
        with Path(location).open("rb") as stream:
            yield stream
    except OSError as error:
        raise InputError(f"Cannot read {location}: {error.strerror}. Check the path.") from None


def _bytes(location: str, source: str) -> bytes:
    with nullcontext(sys.stdin.buffer) if location == "-" else opened(location) as stream:
        if location != "-" and Path(location).stat().st_size > MOST_BYTES:
            raise InputError(
                f"{source} is over the limit of {MOST_BYTES >> 30} GB. Keep only the columns needed."
            )
        return stream.read()


@contextmanager
def _reading_parquet(source: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is not a whole Parquet file ({error}). Export it again.") from None


def open_parquet(file: Any, source: str) -> Any:
    from pyarrow import parquet

    with _reading_parquet(source):
        return parquet.ParquetFile(file)


def read_parquet(file: Any, source: str, groups: Sequence[int] | None = None, rows_before: int = 0) -> Sheet:
    """A whole file, or some of its row groups."""
    with _reading_parquet(source):
        found = open_parquet(file, source)
        table = found.read() if groups is None else found.read_row_groups(groups)
    table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
    return Sheet(
        source,
        tuple(table.column_names),
        tuple(table.columns),
        rows_before + np.arange(1, len(table) + 1),
        is_typed=True,
    )


def read_text(
    data: bytes, source: str, reading: Reading, wanted: Collection[str], rows_left_out: int = 0
) -> Sheet:
    """Delimited text. ``rows_left_out`` stood between its header and these rows."""
    if not data or data.isspace():
        raise InputError(f"{source} is empty. Check that it is the right file.")
    return _without_blanks(_delimited(data, source, reading, set(map(fold, wanted)), rows_left_out))


def _workbook(data: bytes, source: str, reading: Reading, keys: set[str]) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if reading.sheet is not None and reading.sheet not in book.sheet_names:
            raise InputError(
                f"{source} has no sheet {reading.sheet!r}.{nearest(reading.sheet, book.sheet_names)} "
                f"Its sheets are {listing(map(repr, book.sheet_names))}."
            )
        pages = {
            name: book.get_sheet_by_name(name, load_merged_cells=False)
            for name in ([reading.sheet] if reading.sheet else book.sheet_names)
        }
        tops = {name: _texts(page.to_python(False, _TOP_ROWS)) for name, page in pages.items()}
        fits = {name: _locate(top, reading, keys) for name, top in tops.items() if any(map(any, top))}
        best = [name for name in fits if fits[name][0][0] == max(score[0] for score, _ in fits.values())]
        if len(best) != 1:
            raise InputError(
                f"{source} has {len(best)} sheets that could hold the data ({listing(map(repr, best))}). "
                f"Choose one with --sheet."
            )
        rows = _texts(pages[best[0]].to_python(False))
    except CalamineError as error:
        raise InputError(
            f"{source} is not a readable workbook ({error}). Save it again as xlsx or CSV."
        ) from None
    start = fits[best[0]][1]
    header = _header(rows[start], reading, source)
    first = start + (reading.names is None or _is_header(rows[start], reading))
    columns = [pa.array(column, pa.string()) for column in zip(*rows[first:], strict=True)]
    notes = (f"Read the sheet {best[0]!r} of {source}.",) * (len(book.sheet_names) > 1)
    return Sheet(source, header, tuple(columns), np.arange(first, len(rows)) + 1, notes=notes)


def _texts(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in rows]


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 1e16:
            return str(int(cell))
        shown = repr(cell)
        return shown + "0" * (shown[-4:-3] == ".")  # 1.234 could be thousands, but 1.2340 cannot
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _locate(top: Sequence[Sequence[str]], reading: Reading, keys: set[str]) -> tuple[tuple[float, ...], int]:
    """The row where the table starts, and a score by which readings of one file compare.

    That row names the most wanted columns; failing that, it is the first that is about as full as most.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in top]
    lengths = Counter(len(row) for row, count in zip(top, filled, strict=True) if count)
    width, alike = max(lengths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
    usual = sorted(filter(None, filled))[alike // 2] if alike else 0
    is_full = [count >= max(min(usual, 2), 0.7 * usual, 1) for count in filled]
    matches = [len(keys.intersection(map(fold, row))) * (reading.names is None) for row in top]
    start = max(range(len(top)), key=lambda row: (matches[row] * is_full[row], is_full[row], -row), default=0)
    fits_names = reading.names is not None and width == len(reading.names)
    return (max(matches[start : start + 1], default=0) + fits_names, (width > 1) * alike), start


def _is_header(row: Sequence[str], reading: Reading) -> bool:
    return [fold(cell) for cell in row if cell.strip()] == [fold(name) for name in reading.names or ()]


def _header(row: Sequence[str], reading: Reading, source: str) -> tuple[str, ...]:
    if reading.names is None:
        return tuple(row)
    if not len(row) >= len(reading.names) or any(cell.strip() for cell in row[len(reading.names) :]):
        raise InputError(
            f"--names gives {len(reading.names)} names, but {source} has {len(row)} columns. Name each one."
        )
    return reading.names + ("",) * (len(row) - len(reading.names))


def _decode(data: bytes, source: str, encoding: str | None) -> tuple[str, str]:
    import chardet

    encoding = encoding or chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"]
    try:
        return data.decode(encoding or "").lstrip("\ufeff"), str(encoding)
    except (UnicodeError, LookupError):
        problem = f"cannot be read as {encoding}" if encoding else "is not text, xlsx or Parquet"
        raise InputError(
            f"{source} {problem}. Name its encoding with --encoding, such as utf-8 or gbk."
        ) from None


def _records(content: str, separator: str) -> Iterator[list[str]]:
    lines = io.StringIO(content, newline="")
    return csv.reader(
        (line.strip() for line in lines) if separator == " " else lines,
        delimiter=separator,
        skipinitialspace=True,
    )


def _delimited(data: bytes, source: str, reading: Reading, keys: set[str], left_out: int) -> Sheet:
    content, encoding = _decode(data, source, reading.encoding)
    csv.field_size_limit(2**31 - 1)
    candidates = [reading.separator] if reading.separator else _SEPARATORS
    tops = {each: list(islice(_records(content[:_TOP_CHARACTERS], each), _TOP_ROWS)) for each in candidates}
    fits = {each: _locate(top, reading, keys) for each, top in tops.items()}
    separator = max(fits, key=lambda each: (fits[each][0][0], fits[each][0][1] * (0.5 if each == " " else 1)))
    if not fits[separator][0][1] and not reading.separator:  # a single column
        separator = ","
    top, start = tops[separator], fits[separator][1]
    if not top:
        raise InputError(f"{source} is empty. Check that it is the right file.")
    header = _header(top[start], reading, source)
    first = start + (reading.names is None or _is_header(top[start], reading))
    lines = io.StringIO(content[:_TOP_CHARACTERS], newline="")
    list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), first))
    if codecs.lookup(encoding).name not in ("ascii", "utf-8") or data.startswith(codecs.BOM_UTF8):
        data = content.encode()
    columns = _regular(data, len(content[: lines.tell()].encode()), separator, len(header))
    columns = columns or _irregular(content, separator, first, len(header), source, left_out)
    is_unicode = encoding.lower().replace("_", "-").startswith(("utf", "ascii"))
    notes = (
        f"{source} is not UTF, and was read as {encoding}. If its text looks wrong, set --encoding.",
    ) * (not is_unicode)
    rows = first + left_out + 1 + np.arange(len(columns[0]))
    return Sheet(
        source,
        header,
        tuple(columns),
        rows,
        separator,
        None if is_unicode else encoding,
        notes=notes,
        encoding=codecs.lookup(encoding).name,
        lines_above=content.count("\n", 0, lines.tell()),
    )


def _regular(data: bytes, start: int, separator: str, width: int) -> list[Any] | None:
    """Arrow's fast reader, for the usual file: rows of equal width, and no space before a quote."""
    from pyarrow import csv as arrow_csv

    has_quotes = b'"' in data
    if separator == " " or (has_quotes and (f'{separator} "'.encode() in data or data.count(b'"') % 2)):
        return None
    names = [str(index) for index in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[start:]),
            arrow_csv.ReadOptions(column_names=names, block_size=2**23),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _irregular(content: str, separator: str, first: int, width: int, source: str, left_out: int) -> list[Any]:
    """Rows of unequal length. Empty cells may be extra, but a row that has shifted is refused."""
    rows = list(islice(_records(content + "\n\0", separator), first, None))
    first += left_out
    if rows and rows.pop() != ["\0"]:
        raise InputError(
            f'Row {first + len(rows) + 1} of {source} opens a quotation mark (") that never closes. Close '
            f"or remove it."
        )
    last = max((index for index, row in enumerate(rows) if len(row) >= width), default=0)
    for index, row in enumerate(rows):
        is_remark = len(row) == 1 < width and (index > last or row[0].lstrip().startswith("#"))
        if is_remark and not row[0].strip().replace(".", "").lstrip("-").isdigit():
            row.clear()
        if any(cell.strip() for cell in (row[width:] if len(row) >= width else row)):
            raise InputError(
                f"Row {first + index + 1} of {source} has {len(row)} cells, but the header has {width}. "
                f"Give it a cell for "
                f"each column, and put quotes around any that holds the separator {separator!r}."
            )
        row[:] = row[:width] + [""] * (width - len(row))
    return [pa.array([row[index] for row in rows], pa.string()) for index in range(width)]


def _without_blanks(sheet: Sheet) -> Sheet:
    """Drop the rows and the unnamed columns that are empty, and a last row of totals."""

    def is_empty(column: Any) -> Any:
        return pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)

    kept = [
        (name, column)
        for name, column in zip(sheet.header, sheet.columns, strict=False)
        if name.strip() or not is_empty(column).all()
    ]
    blank = np.arange(len(sheet.rows))
    for _, column in kept:
        blank = blank[is_empty(column if len(blank) == len(column) else column.take(blank))]
    rows, notes = np.delete(np.arange(len(sheet.rows)), blank), sheet.notes
    if len(rows) > 2 and kept:
        last = next(filter(None, (fold(column[int(rows[-1])].as_py()) for _, column in kept)))
        if last.rstrip(":") in _TOTALS and not any(
            fold(cell) == last for _, column in kept for cell in column.take(rows[-200:-1]).to_pylist()
        ):
            raise InputError(
                f"Row {sheet.rows[rows[-1]]} of {sheet.source} looks like a row of totals, not an "
                f"observation. Delete it."
            )
    columns = tuple(column.take(rows) if len(blank) else column for _, column in kept)
    return replace(
        sheet, header=tuple(name for name, _ in kept), columns=columns, rows=sheet.rows[rows], notes=notes
    )
