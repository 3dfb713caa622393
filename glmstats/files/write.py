"""Writes a table back with new columns beside it, as delimited text or Parquet."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from glmstats.core.errors import InputError
from glmstats.core.text import LIKE_FORMULA
from glmstats.files.raw_table import ArrowColumn, RawTable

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

    @property
    def whole(self) -> pa.Table:
        return pa.table([*self.table.columns, *self.added.values()], names=[*self.table.header, *self.added])


def check_writable_format(path: str) -> None:
    if Path(path).suffix.lower() in _NOT_WRITTEN:
        raise InputError(f"Cannot write the format of {path}. End its name in .csv, .tsv or .parquet.")


def write_chunks(chunks: Iterable[ScoredChunk], path: str, stream: BinaryIO) -> None:
    """Write the chunks as one table, in the format that ``path`` ends in. The first settles its layout."""
    chunks = iter(chunks)
    first = next(chunks)
    suffix = Path(path).suffix.lower()
    if suffix == ".parquet":
        with parquet.ParquetWriter(stream, first.whole.schema) as writer:
            for chunk in chain([first], chunks):
                writer.write_table(chunk.whole)
        return
    has_commas = first.decimal == "," or (first.decimal is None and first.table.separator == ";")
    separator = _separator(first.table.separator, suffix, has_commas)
    for chunk in chain([first], chunks):
        header, columns = _as_cells(chunk, has_commas)
        if chunk is first:
            are_ascii = (pc.all(pc.string_is_ascii(cells), min_count=0) for cells in (header, *columns))
            if path != "-" and not all(each.as_py() for each in are_ascii):
                stream.write(codecs.BOM_UTF8)  # without it, Excel misreads UTF-8
            stream.write(_lines([pa.array([name]) for name in header], separator))
        for start in range(0, len(chunk.table.rows), _ROWS_AT_ONCE):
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
    lines = pc.binary_join_element_wise(*quoted, separator).to_pylist()
    return "".join(f"{line}\n" for line in lines).encode()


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
