"""Writes a table back with new columns beside it, as delimited text or Parquet."""

import codecs
import csv
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from glmstats.errors import InputError
from glmstats.files.raw_table import ArrowColumn, RawTable
from glmstats.text import LIKE_FORMULA

#: Endings that promise a format which is read, but not written.
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".gz", ".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt")
_ROWS_AT_ONCE = 10_000
_SIGNED_NUMBER = r"^\s*[-+]?[\d.,]*([eE][-+]?\d+)?\s*$"


@dataclass(frozen=True)
class ScoredChunk:
    """A file's table or one chunk of it, the columns to add, and its decimal mark if that is known."""

    table: RawTable
    added: Mapping[str, ArrowColumn]
    decimal: str | None


def check_writable_format(path: str) -> None:
    if Path(path).suffix.lower() in _NOT_WRITTEN:
        raise InputError(f"Cannot write the format of {path}. End its name in .csv, .tsv or .parquet.")


def write_chunks(chunks: Iterable[ScoredChunk], path: str, stream: BinaryIO) -> None:
    """Write the chunks as one table, in the format that ``path`` ends in. "-" is text."""
    suffix = Path(path).suffix.lower()
    if suffix == ".parquet":
        _write_parquet(chunks, stream)
    else:
        _write_text(chunks, stream, suffix, may_have_bom=path != "-")


def _write_parquet(chunks: Iterable[ScoredChunk], stream: BinaryIO) -> None:
    with ExitStack() as stack:
        writer = None
        for chunk in chunks:
            columns = [*chunk.table.columns, *chunk.added.values()]
            table = pa.table(columns, names=[*chunk.table.header, *chunk.added])
            writer = writer or stack.enter_context(parquet.ParquetWriter(stream, table.schema))
            writer.write_table(table)


def _write_text(chunks: Iterable[ScoredChunk], stream: BinaryIO, suffix: str, may_have_bom: bool) -> None:
    """The first chunk settles the separator, the decimal mark and whether there is a byte-order mark."""
    for number, chunk in enumerate(chunks):
        table = chunk.table
        if number == 0:
            has_commas = chunk.decimal == "," or (chunk.decimal is None and table.separator == ";")
            separator = _separator(table.separator, suffix, has_commas)
        header, columns = _as_cells(chunk, has_commas)
        if number == 0:
            if may_have_bom and not all(map(_is_ascii, [header, *columns])):
                stream.write(codecs.BOM_UTF8)  # without it, Excel misreads UTF-8
            stream.write(_lines([header.to_pylist()], separator))
        for start in range(0, len(table.rows), _ROWS_AT_ONCE):
            batch = [cells.slice(start, _ROWS_AT_ONCE).to_numpy(zero_copy_only=False) for cells in columns]
            stream.write(_lines(zip(*batch, strict=True), separator))


def _separator(original: str | None, suffix: str, has_commas: bool) -> str:
    """The input's separator, unless it had none, had spaces, or the output's ending asks for another."""
    if suffix == ".tsv":
        return "\t"
    if suffix == ".csv" and original == "\t":
        return ";" if has_commas else ","
    return "," if original is None or original == " " else original


def _as_cells(chunk: ScoredChunk, has_commas: bool) -> tuple[ArrowColumn, list[ArrowColumn]]:
    """The header and the columns as text. A text file's own cells go out as they came in."""
    names = pa.array(chunk.table.header, pa.string())
    columns = list(chunk.table.columns)
    if chunk.table.separator is None:
        names = _escape_formulas(names)
        columns = list(map(_as_text, chunk.table.header, columns, strict=True))
    for name, cells in chunk.added.items():
        is_number = pa.types.is_floating(cells.type)
        columns.append(_number_as_text(cells, has_commas) if is_number else _as_text(name, cells))
    return pa.concat_arrays([names, _escape_formulas(pa.array(list(chunk.added), pa.string()))]), columns


def _lines(rows: Iterable[Iterable[str | None]], separator: str) -> bytes:
    """Rows as UTF-8 lines, with quotes only where a spreadsheet could split a cell."""
    # The writer quotes a cell that holds any character of its line ending. So the ending lists both line
    # breaks and the other separators that a spreadsheet may split on, and is then swapped for a real one.
    ending = ("\r\n\t;" if separator == ";" else "\r\n\t;,").replace(separator, "")
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), delimiter=separator, lineterminator=ending).writerows(
        rows
    )
    return "".join(f"{line.removesuffix(ending)}\n" for line in lines).encode()


def _is_ascii(cells: ArrowColumn) -> bool:
    return bool(pc.all(pc.string_is_ascii(cells), min_count=0).as_py())


def _number_as_text(values: ArrowColumn, has_commas: bool) -> ArrowColumn:
    """A spreadsheet would run "-inf" as a formula, so it is spelled out."""
    cells = pc.replace_substring(pc.cast(values, pa.string()), "-inf", "minus inf")
    return pc.replace_substring(cells, ".", ",") if has_commas else cells


def _as_text(name: str, column: ArrowColumn) -> ArrowColumn:
    """A typed column as text. What was text there must not become a formula here."""
    try:
        return _escape_formulas(pc.cast(column, pa.string()))
    except pa.ArrowException:
        raise InputError(
            f"The column {name!r} holds {column.type}, which text cannot hold. Write to a .parquet file."
        ) from None


def _escape_formulas(cells: ArrowColumn) -> ArrowColumn:
    """With an apostrophe before each cell that a spreadsheet would run."""
    runs = pc.and_not(
        pc.match_substring_regex(cells, LIKE_FORMULA), pc.match_substring_regex(cells, _SIGNED_NUMBER)
    )
    return pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)
