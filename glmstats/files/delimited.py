"""CSV and other delimited text. chardet names the encoding, and Arrow splits the rows into cells."""

import codecs
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import chardet
import numpy as np
import pyarrow as pa
from pyarrow import csv

from glmstats.core import text
from glmstats.core.arrays import Indices
from glmstats.core.errors import InputError
from glmstats.files.header import TOP_ROWS, Header, Row, TableStart, filled, find_start, header_at
from glmstats.files.numbers import is_number
from glmstats.files.observations import observations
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
_ACCENTED_WORD = r"(?a)(?<!\w)\w*+[^\0-\x7f]+\w*"
#: A quoted cell, to its closing mark or to the end of the text.
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+(?:"|\Z)'


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How a text file is laid out, as its top shows."""

    source: str
    encoding: str
    separator: str
    header: Header


def find_layout(data: bytes, source: str, options: ReadOptions, wanted: Collection[str]) -> Layout:
    """The layout of a file, from all of its bytes or from some whole lines at its start."""
    encoding, notes = (options.encoding, []) if options.encoding else _guessed_encoding(data, source)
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
        notes.append(ReadingNote(note, affects_numbers=not sample.startswith(b'"')))
    header = replace(header, notes=(*header.notes, *notes))
    return Layout(source=source, encoding=encoding, separator=separator, header=header)


def _guessed_encoding(data: bytes, source: str) -> tuple[str, list[ReadingNote]]:
    """chardet's guess. If it is not UTF, a note quotes a word by which the user can judge it."""
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f"{source} is not text, xlsx, Parquet, Stata, SPSS or SAS. If it is text, name its encoding "
            f"with {keyword('encoding')}."
        )
    if encoding == "ascii":  # the rest of the file may need more
        encoding = "utf-8"
    if _is_unicode(encoding) or not (word := re.search(_ACCENTED_WORD, str(data, encoding, "ignore"))):
        return encoding, []
    doubt = (
        f"{source} is not UTF, and was read as {encoding}, which gives {word[0][:30]!r}. "
        f"If that is misspelled, set {keyword('encoding')}."
    )
    return encoding, [ReadingNote(doubt, affects_numbers=True)]


def _is_unicode(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith(("utf", "ascii"))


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


def _split(content: bytes, separator: str, width: int) -> tuple[pa.Table, list[csv.InvalidRow], bool]:
    """The rows that have ``width`` cells, as text; the others, unsplit; and whether all quotations close."""
    others = []

    def set_aside(row: csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    content = _without_padding(content, separator)
    line_end = b"" if content[-1:] in b"\r\n" else b"\n"
    end_mark = separator * width  # one cell too many, so it is set aside unless a quotation swallows it
    names = [str(index) for index in range(width)]
    has_quotes = b'"' in content
    block_bytes = _QUOTED_BLOCK_BYTES if has_quotes else _BLOCK_BYTES
    table = csv.read_csv(
        pa.BufferReader(b"".join([content, line_end, end_mark.encode()])),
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
    is_closed = bool(others) and others[-1].text == end_mark
    return table, others[:-1] if is_closed else others, is_closed


def _at_width(rows: Iterable[csv.InvalidRow], separator: str, width: int) -> pa.Table:
    """Rows that were set aside, filled up with empty cells or cut to ``width``."""
    lines = []
    for row in rows:
        surplus = row.actual_columns - width
        line = (
            row.text.rsplit(separator, surplus)[0] if surplus > 0 else row.text + f'{separator}""' * -surplus
        )
        lines.append(f"{line}\n")
    return _split("".join(lines).encode(), separator, width)[0]


def count_rows(data: bytes, layout: Layout) -> tuple[int, bool]:
    """The rows that end in these whole lines, and whether the last line ends within a quoted cell."""
    if b'"' not in data:
        return data.count(b"\n"), False
    content = _as_utf8(data, layout.encoding, layout.source)
    table, others, is_closed = _split(content, layout.separator, len(layout.header.names))
    started = len(table) + len(others)
    return (started, False) if is_closed else (started - 1, True)


def _top_rows(sample: bytes, separator: str) -> list[Row]:
    """The cells of the first rows. A blank row has one, which is empty."""
    table, others, _ = _split(sample, separator, width=1)
    rows: list[Row] = [(cell,) for cell in table[0].to_pylist()]
    others = others[:TOP_ROWS]
    columns = _at_width(others, separator, max((row.actual_columns for row in others), default=1)).to_pydict()
    for row, cells in zip(others, zip(*columns.values(), strict=True), strict=False):
        rows.insert(row.number - 1, cells[: row.actual_columns])
    return rows[:TOP_ROWS]


def read_rows(
    data: bytes, layout: Layout, *, rows_before: int = 0, ends_file: bool = True, may_be_short: bool = True
) -> RawTable:
    """The observations in whole rows of a file, which follow ``rows_before`` others.

    Rows may omit their last cells if ``may_be_short``, and may always have extra cells that are empty.
    """
    content = _as_utf8(data, layout.encoding, layout.source)
    cells, lengths = _rectangle(content, layout, rows_before)
    first_row = max(rows_before, layout.header.rows_above) + 1
    table = RawTable(
        source=layout.source,
        header=layout.header.names,
        columns=tuple(cells.columns),
        rows=first_row + np.arange(len(cells)),
        notes=layout.header.notes,
        separator=layout.separator,
        legacy_encoding=None if _is_unicode(layout.encoding) else layout.encoding,
    )
    table = observations(table, is_one_cell=lengths == 1, ends_file=ends_file)
    lengths = lengths[table.rows - first_row]
    named = max((index + 1 for index, name in enumerate(table.header) if name.strip()), default=0)
    short = np.flatnonzero(lengths < named)
    if len(short) == 0:
        return table
    first = short[0]
    is_cut_off = first == len(lengths) - 1 and not content.endswith((b"\n", b"\r"))
    if is_cut_off or not may_be_short or layout.separator == " ":  # spaces do not show which cell is empty
        raise _wrong_length(int(table.rows[first]), int(lengths[first]), layout)
    note = ReadingNote(
        f"{table.source} has {text.counted(len(short), 'row')} with fewer cells than the header, starting "
        f"with row {table.rows[first]}. The last cells were read as empty; check that no others are lacking.",
        affects_numbers=True,
    )
    return replace(table, notes=(*table.notes, note), has_short_rows=True)


def _rectangle(content: bytes, layout: Layout, rows_before: int) -> tuple[pa.Table, Indices]:
    """The rows below the header, in order and at its width; and the number of cells that each had."""
    width = len(layout.header.names)
    try:
        table, others, is_closed = _split(content, layout.separator, width)
    except pa.ArrowInvalid:
        raise InputError(
            f"{layout.source} has a row too long to read. Check its line breaks and quotation marks."
        ) from None
    lengths = np.full(len(table) + len(others), width)
    if not is_closed:
        raise InputError(
            f'Row {rows_before + len(lengths)} of {layout.source} opens a quotation mark (") that never '
            "closes. Close or remove it."
        )
    above = max(layout.header.rows_above - rows_before, 0)
    ragged = [row for row in others if row.number > above]
    table = table.slice(above - (len(others) - len(ragged)))
    for row in ragged:
        lengths[row.number - 1] = row.actual_columns
        _, *surplus = row.text.rsplit(layout.separator, max(row.actual_columns - width, 0))
        if any(cell.strip() not in ("", '""') for cell in surplus):
            raise _wrong_length(rows_before + row.number, row.actual_columns, layout)
    if ragged:
        places = np.argsort(np.argsort(lengths[above:] != width, kind="stable"))
        table = pa.concat_tables([table, _at_width(ragged, layout.separator, width)]).take(places)
    return table, lengths[above:]


def _wrong_length(row: int, length: int, layout: Layout) -> InputError:
    return InputError(
        f"Row {row} of {layout.source} has {text.counted(length, 'cell')}, but the header has "
        f"{len(layout.header.names)}. Give it a cell for each column, and put quotes around any that holds "
        f"the separator {layout.separator!r}."
    )
