"""Writes a table back with new columns beside it, as delimited text or Parquet."""

import codecs
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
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
            stream.write(_lines([pa.array([name]) for name in header], separator))
        for start in range(0, len(table.rows), _ROWS_AT_ONCE):
            stream.write(_lines([cells.slice(start, _ROWS_AT_ONCE) for cells in columns], separator))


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


def _lines(columns: Iterable[ArrowColumn], separator: str) -> bytes:
    """Rows as UTF-8 lines, with quotes only where a spreadsheet could split a cell."""
    splits = "" if separator == ";" else ","  # among semicolons, a comma is a decimal mark
    needs_quotes = rf'(?s)^.*["\r\n\t;{splits}\x{ord(separator):02x}].*$'
    doubled = (pc.replace_substring(pc.fill_null(cells, ""), '"', '""') for cells in columns)
    quoted = (pc.replace_substring_regex(cells, needs_quotes, r'"\0"') for cells in doubled)
    return "".join(
        f"{line}\n" for line in pc.binary_join_element_wise(*quoted, separator).to_pylist()
    ).encode()


def _is_ascii(cells: ArrowColumn) -> bool:
    return bool(pc.all(pc.string_is_ascii(cells), min_count=0).as_py())


def _number_as_text(values: ArrowColumn, has_commas: bool) -> ArrowColumn:
    """A spreadsheet would run "-inf" as a formula, so it is spelled out."""
    cells = pc.replace_substring(pc.cast(values, pa.string()), "-inf", "minus inf")
    return pc.replace_substring(cells, ".", ",") if has_commas else cells


def _as_text(name: str, column: ArrowColumn) -> ArrowColumn:
    """A typed column as text. What was text there must not become a formula here."""
    if pa.types.is_duration(column.type):  # Arrow would write a number with no unit
        column = pa.array(column.to_pandas().astype("string"))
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
