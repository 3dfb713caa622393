"""CSV and other delimited text. chardet names the encoding, and Arrow splits the rows into cells."""

import codecs
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

import chardet
import numpy as np
import pyarrow as pa
from pyarrow import csv

from glmstats import text
from glmstats.arrays import Indices
from glmstats.errors import InputError
from glmstats.files.header import TOP_ROWS, Header, Row, TableStart, filled, find_start, header_at
from glmstats.files.numbers import is_number
from glmstats.files.observations import empty_rows, observations, without_empty_columns
from glmstats.files.raw_table import RawTable, ReadingNote, ReadOptions, keyword

_SEPARATORS = ("\t", ";", ",", "|", " ")
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("gb18030", "big5", "cp932", "cp949"),
)
#: The top rows are sought in this much text. It is more lines than rows, since a cell can hold several.
_TOP_BYTES = 2**21
_TOP_LINES = 10 * TOP_ROWS
#: What a row counts for a separator that it does not hold, and under a header that does not hold it either.
#: Any text can be read as one column, so that counts least.
_ONE_CELL = 0.25
_ONE_COLUMN = 0.2
#: Arrow cannot read a row that is longer than a block. Small blocks are faster, but a quotation that never
#: closes makes one row of the rest of a file, and its number is wanted for the error.
_BLOCK_BYTES = 2**24
_QUOTED_BLOCK_BYTES = 2**30
#: A word of UTF-8 that is not all ASCII.
_ACCENTED_WORD = rb"(?<!\w)\w*+[\x80-\xff][\w\x80-\xff]*"
#: A quoted cell, to its closing mark or to the end of the text.
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+(?:"|\Z)'


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How a text file is laid out, as its top shows."""

    source: str
    encoding: str
    separator: str
    header: Header
    is_encoding_guessed: bool


@dataclass(frozen=True)
class _Group:
    """The rows that have the same number of cells: their numbers, counted from 1, and a table of text."""

    rows: Indices
    cells: pa.Table


def read_delimited(data: bytes, source: str, options: ReadOptions, wanted: Collection[str]) -> RawTable:
    """A whole file. The ``wanted`` columns show where its header is."""
    return without_empty_columns(read_rows(data, find_layout(data, source, options, wanted)))


def find_layout(data: bytes, source: str, options: ReadOptions, wanted: Collection[str]) -> Layout:
    """The layout of a file, from all of its bytes or from some whole lines at its start."""
    encoding = options.encoding
    if encoding is None:
        encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f"{source} is not text, xlsx, Parquet, Stata, SPSS or SAS. If it is text, name its encoding "
            f"with {keyword('encoding')}."
        )
    if encoding == "ascii":  # the rest of the file may need more
        encoding = "utf-8"
    lines = _as_utf8(data[:_TOP_BYTES], encoding, source, is_whole=False).splitlines(keepends=True)
    sample = b"".join(lines[:_TOP_LINES])
    candidates = _SEPARATORS if options.separator is None else (options.separator,)
    tops = {separator: _top_rows(sample, separator) for separator in candidates}
    with_row_names = [each for each, top in tops.items() if _has_row_names(top, each, sample)]
    for each in with_row_names:
        tops[each][0] = ("", *tops[each][0])
    starts = {each: find_start(top, options, wanted) for each, top in tops.items() if any(map(filled, top))}
    if not starts:
        raise InputError(f"{source} is empty. Check that it is the right file.")
    separator = max(starts, key=lambda each: _merit(each, tops[each], starts[each]))
    header = header_at(starts[separator], tops[separator], options, source)
    if separator in with_row_names:
        note = f"The header of {source} is one cell short, so the first column was taken for R's row names."
        header = replace(header, notes=(ReadingNote(note, affects_numbers=not sample.startswith(b'"')),))
    return Layout(
        source=source,
        encoding=encoding,
        separator=separator,
        header=header,
        is_encoding_guessed=options.encoding is None,
    )


def _has_row_names(top: list[Row], separator: str, sample: bytes) -> bool:
    """Whether each row starts with a name of its own that the header has no cell for, as R writes a table."""
    body = [row for row in top[1:] if filled(row)]
    if {len(row) - len(top[0]) for row in body} != {1} or len({row[0] for row in body}) < len(body):
        return False
    # Unless R quoted the names, the extra cell could come from a decimal comma or a column of phrases.
    is_quoted = re.match(rb'".*"\r?\n"', sample) is not None
    could_be_r = is_quoted or (separator in "\t " and len(top[0]) > 1)
    return could_be_r and any(map(is_number, body[0])) and any(row[-1] for row in body)


def _merit(separator: str, top: list[Row], start: TableStart) -> tuple[float, ...]:
    """How well a separator splits the top rows into a table. The larger tuple is the better.

    After the wanted names comes the share of rows that fit under the header, and then an early header.
    """
    header, *body = (row for row in top[start.row :] if filled(row))
    lengths = [len(row) for row in (header, *body) if not filled(row[len(header) :])]
    if len(header) == 1:
        share = _ONE_COLUMN * len(lengths) / (1 + len(body))
        return start.matches, share, -start.row, max(lengths), separator == ","
    share = sum(1 if length > 1 else _ONE_CELL for length in lengths) / (1 + len(body))
    is_observation = header in body or all(re.match(r"-?\d", cell) for cell in header)
    if start.row > 0 and is_observation:  # one column, split at its decimal commas or between its words
        share *= _ONE_COLUMN / 2
    if separator == " ":  # spaces also stand between words
        share /= 2
    return start.matches, share, -start.row


def _as_utf8(data: bytes, encoding: str, source: str, *, is_whole: bool = True) -> bytes:
    """The same text in UTF-8, with no byte-order mark. A part of a file may end within a character."""
    try:
        return str(data, encoding, "strict" if is_whole else "ignore").lstrip("\ufeff").encode()
    except UnicodeError, LookupError:
        raise InputError(
            f"{source} cannot be read as {encoding}. Name its encoding with {keyword('encoding')}, such as "
            "utf-8, cp1252 or gbk."
        ) from None


def _without_padding(content: bytes, separator: str) -> bytes:
    """Without the spaces that align columns or precede a quoted cell, which Arrow would take for text."""
    if separator == " ":
        padding = rb"(?<![^\r\n])[ \t]+|[ \t]++(?![^\r\n])|(?<= ) +"
        return re.sub(rb"(?<!\S)(%b)|%b" % (_QUOTED, padding), rb"\1", content)
    if b'"' in content and b' "' in content:
        cell_start = rb"(\A|[%b\r\n])" % re.escape(separator.encode())
        return re.sub(rb"%b *(%b)" % (cell_start, _QUOTED), rb"\1\2", content)
    return content


def _parse(content: bytes, separator: str, width: int) -> tuple[pa.Table, list[csv.InvalidRow]]:
    """The rows that have ``width`` cells, as a table of text; and the other rows, unsplit."""
    others = []

    def set_aside(row: csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    names = [str(index) for index in range(width)]
    has_quotes = b'"' in content
    block_bytes = _QUOTED_BLOCK_BYTES if has_quotes else _BLOCK_BYTES
    table = csv.read_csv(
        pa.BufferReader(content),
        # On several threads, Arrow does not number the rows that it sets aside.
        csv.ReadOptions(column_names=names, block_size=block_bytes, use_threads=False),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, others


def _split(content: bytes, separator: str, width: int) -> tuple[list[_Group], int | None]:
    """The rows, grouped by length; and the number of the last if it opens a quotation that never closes.

    It is fastest if most rows have ``width`` cells.
    """
    end_mark = separator * width  # one cell too many, so it is set aside unless a quotation swallows it
    content = _without_padding(content, separator)
    line_end = b"" if content.endswith((b"\n", b"\r")) else b"\n"
    table, others = _parse(b"".join([content, line_end, end_mark.encode()]), separator, width)
    count = len(table) + len(others)
    rows = np.delete(np.arange(1, count + 1), [row.number - 1 for row in others])
    is_closed = bool(others) and others[-1].text == end_mark
    by_length = defaultdict(list)
    for row in others[:-1] if is_closed else others:
        by_length[row.actual_columns].append(row)
    groups = [_Group(rows, table)]
    for length, members in by_length.items():
        cells, _ = _parse("".join(f"{row.text}\n" for row in members).encode(), separator, length)
        groups.append(_Group(np.array([row.number for row in members]), cells))
    return groups, None if is_closed else count


def count_rows(data: bytes, layout: Layout) -> tuple[int, bool]:
    """The rows that end in these whole lines, and whether the last line ends within a quoted cell."""
    if b'"' not in data:
        return data.count(b"\n"), False
    content = _as_utf8(data, layout.encoding, layout.source)
    groups, open_row = _split(content, layout.separator, len(layout.header.names))
    if open_row is not None:
        return open_row - 1, True
    return sum(len(group.rows) for group in groups), False


def _top_rows(sample: bytes, separator: str) -> list[Row]:
    """The cells of the first rows. A blank row has one, which is empty."""
    groups, _ = _split(sample, separator, width=1)
    rows: dict[int, Row] = {}
    for group in groups:
        numbers = group.rows[group.rows <= TOP_ROWS].tolist()
        if numbers:
            columns = [column.to_pylist() for column in group.cells.slice(0, len(numbers)).columns]
            rows.update(zip(numbers, zip(*columns, strict=True), strict=True))
    return [rows[number] for number in sorted(rows)]


def read_rows(
    data: bytes, layout: Layout, *, rows_before: int = 0, ends_file: bool = True, may_be_short: bool = True
) -> RawTable:
    """The observations in whole rows of a file, which follow ``rows_before`` others.

    Rows may omit their last cells if ``may_be_short``, and may always have extra cells that are empty.
    """
    content = _as_utf8(data, layout.encoding, layout.source)
    cells, rows, lengths = _rectangle(_closed_rows(content, layout, rows_before), layout, rows_before)
    is_unicode = codecs.lookup(layout.encoding).name.startswith(("utf", "ascii"))
    notes = list(layout.header.notes)
    if layout.is_encoding_guessed and not is_unicode and (word := re.search(_ACCENTED_WORD, content)):
        doubt = (
            f"{layout.source} is not UTF, and was read as {layout.encoding}, which gives "
            f"{word[0].decode()[:30]!r}. If that is misspelled, set {keyword('encoding')}."
        )
        notes.append(ReadingNote(doubt, affects_numbers=True))
    table = RawTable(
        source=layout.source,
        header=layout.header.names,
        columns=tuple(cells.columns),
        rows=rows,
        notes=tuple(notes),
        separator=layout.separator,
        legacy_encoding=None if is_unicode else layout.encoding,
    )
    table = observations(table, is_one_cell=lengths == 1, ends_file=ends_file)
    lengths = lengths[np.isin(rows, table.rows, kind="table")]
    return _with_short_rows_noted(
        table,
        lengths,
        layout,
        may_be_short=may_be_short and layout.separator != " ",  # spaces do not show which cell is empty
        is_cut_off=not content.endswith((b"\n", b"\r")),
    )


def _closed_rows(content: bytes, layout: Layout, rows_before: int) -> list[_Group]:
    """The rows, grouped by length. One that never ends is refused."""
    try:
        groups, open_row = _split(content, layout.separator, len(layout.header.names))
    except pa.ArrowInvalid:
        raise InputError(
            f"{layout.source} has a row too long to read. Check its line breaks and quotation marks."
        ) from None
    if open_row is not None:
        raise InputError(
            f'Row {rows_before + open_row} of {layout.source} opens a quotation mark (") that never closes. '
            "Close or remove it."
        )
    return groups


def _rectangle(groups: list[_Group], layout: Layout, rows_before: int) -> tuple[pa.Table, Indices, Indices]:
    """The rows below the header, in order and at its width; their numbers; and the cells that each had."""
    width = len(layout.header.names)
    tables = []
    numbers = []
    lengths = []
    too_long = []
    for group in groups:
        rows = group.rows + rows_before
        above = np.count_nonzero(rows <= layout.header.rows_above)
        rows = rows[above:]
        columns = group.cells.slice(above).columns
        too_long += [(row, len(columns)) for row in rows[~empty_rows(columns[width:], len(rows))][:1]]
        padding = [pa.repeat("", len(rows)) for _ in range(len(columns), width)]
        tables.append(pa.table(columns[:width] + padding, names=groups[0].cells.column_names))
        numbers.append(rows)
        lengths.append(np.full(len(rows), len(columns)))
    if too_long:
        raise _wrong_length(*min(too_long), layout)
    cells = pa.concat_tables(tables)
    rows = np.concatenate(numbers)
    order = np.argsort(rows, kind="stable")
    if (np.diff(rows) < 0).any():
        cells = cells.take(order)
    return cells, rows[order], np.concatenate(lengths)[order]


def _with_short_rows_noted(
    table: RawTable, lengths: Indices, layout: Layout, *, may_be_short: bool, is_cut_off: bool
) -> RawTable:
    """Note the rows that omit named cells. If only an unfinished last line does, the file was cut short."""
    named = max((index + 1 for index, name in enumerate(table.header) if name.strip()), default=0)
    short = np.flatnonzero(lengths < named)
    if len(short) == 0:
        return table
    first = short[0]
    if not may_be_short or (is_cut_off and first == len(lengths) - 1):
        raise _wrong_length(int(table.rows[first]), int(lengths[first]), layout)
    note = ReadingNote(
        f"{table.source} has {text.counted(len(short), 'row')} with fewer cells than the header, starting "
        f"with row {table.rows[first]}. The last cells were read as empty; check that no others are lacking.",
        affects_numbers=True,
    )
    return replace(table, notes=(*table.notes, note), has_short_rows=True)


def _wrong_length(row: int, length: int, layout: Layout) -> InputError:
    return InputError(
        f"Row {row} of {layout.source} has {text.counted(length, 'cell')}, but the header has "
        f"{len(layout.header.names)}. Give it a cell for each column, and put quotes around any that holds "
        f"the separator {layout.separator!r}."
    )
