"""Writes a sheet back with predictions beside it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from glmstats.arrays import Vector
from glmstats.cli.sheets import Sheet, fold
from glmstats.errors import InputError

_ROWS_AT_ONCE = 100_000
#: Text that a spreadsheet would take for a formula. A signed number is not.
_FORMULA, _NUMBER = r"^\s*[=+\-@]", r"^\s*[-+]?[\d.,]*([eE][-+]?\d+)?\s*$"


def check_output(sheet: Sheet, added: list[str], path: str) -> None:
    if Path(path).suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"Cannot write the workbook {path}. End its name in .csv, .tsv or .parquet.")
    for name in added:
        if fold(name) in map(fold, sheet.header):
            raise InputError(f"{sheet.source} already has a column {name!r}. Name the new one with --column.")


def write_scored(
    sheet: Sheet, added: Mapping[str, Vector], decimal: str | None, path: str, stream: BinaryIO
) -> None:
    """The user's cells go out as they came in, and text keeps its separator and decimal mark."""
    suffix = Path(path).suffix.lower()
    numbers = [pa.array(values, from_pandas=True) for values in added.values()]
    if suffix == ".parquet":
        from pyarrow import parquet

        parquet.write_table(pa.table([*sheet.columns, *numbers], [*sheet.header, *added]), stream)
        return
    has_commas = decimal == "," or (decimal is None and sheet.separator == ";")
    separator = sheet.separator if sheet.separator not in (None, " ") else ","
    if suffix == ".tsv" or (suffix == ".csv" and separator == "\t"):
        separator = "\t" if suffix == ".tsv" else ";" if has_commas else ","
    # A spreadsheet would run "-inf" as a formula, so an infinite prediction is spelled out.
    scores = [pc.replace_substring(pc.cast(each, pa.string()), "-inf", "minus inf") for each in numbers]
    scores = [pc.replace_substring(each, ".", ",") if has_commas else each for each in scores]
    from_text = sheet.separator is not None
    columns = [
        column if from_text else _as_text(name, column)
        for name, column in zip(sheet.header, sheet.columns, strict=True)
    ]
    header = [pa.array([name]) if from_text else _inert(pa.array([name])) for name in sheet.header]
    header += [_inert(pa.array([name])) for name in added]
    is_ascii = all(pc.all(pc.string_is_ascii(column), min_count=0).as_py() for column in (*header, *columns))
    if not is_ascii and path != "-":
        stream.write("\ufeff".encode())  # without it, Excel misreads UTF-8
    stream.write(_lines(header, str(separator)))
    for start in range(0, len(sheet.rows), _ROWS_AT_ONCE):
        stream.write(
            _lines([column[start : start + _ROWS_AT_ONCE] for column in (*columns, *scores)], str(separator))
        )


def _as_text(name: str, column: Any) -> Any:
    """A cell of a workbook or Parquet file as text. What was text there must not become a formula here."""
    try:
        return _inert(pc.cast(column, pa.string()))
    except pa.ArrowException:
        raise InputError(
            f"The column {name!r} holds {column.type}, which text cannot hold. Write to a .parquet file."
        ) from None


def _inert(cells: Any) -> Any:
    runs = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)


def _lines(columns: list[Any], separator: str) -> bytes:
    quoted = []
    for column in columns:
        cells = pc.fill_null(column, "")
        # Every separator is quoted, since a spreadsheet may split on another than ours.
        special = f"\\x{{{ord(separator):x}}}" + ('"\r\n\t;' if separator == ";" else '",\r\n\t;')
        needs = pc.match_substring_regex(cells, f"[{special}]")
        if pc.any(needs).as_py():
            cells = pc.if_else(
                needs,
                pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', ""),
                cells,
            )
        quoted.append(cells)
    return ("\n".join(pc.binary_join_element_wise(*quoted, separator).to_pylist()) + "\n").encode()
