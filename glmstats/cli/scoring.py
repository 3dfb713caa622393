"""Writes a sheet back with predictions beside it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from glmstats.cli.cells import Typer
from glmstats.cli.sheets import Sheet, fold
from glmstats.errors import InputError
from glmstats.models.classes.model import Classifier, ClassModel

_ROWS_AT_ONCE = 100_000
#: Text that a spreadsheet would take for a formula. A signed number is not.
_FORMULA, _NUMBER = r"^\s*[=+\-@]", r"^\s*[-+]?[\d.,]*([eE][-+]?\d+)?\s*$"


@dataclass
class Scorer:
    """Writes each piece of a file back with its predictions. The user's cells go out as they came in."""

    model: Any
    column: str
    options: Mapping[str, Any]
    path: str
    rows: int = 0
    blank: int = 0
    remarks: dict[str, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if Path(self.path).suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InputError(
                f"Cannot write the workbook {self.path}. End its name in .csv, .tsv or .parquet."
            )
        allowed = ("level", *["offset"] * isinstance(self.model, ClassModel))
        for option, given in self.options.items():
            if isinstance(self.model, Classifier) and option not in allowed and given not in (None, "mean"):
                raise InputError(
                    f"--{option.replace('_', '-')} is not for a model of many classes. Leave it out."
                )

    def _added(self, frame: pd.DataFrame) -> dict[str, Any]:
        model, column = self.model, self.column
        if isinstance(model, ClassModel):
            p = model.predict(frame, offset=self.options["offset"])
            labels = model.labelled(np.where(p.isna().any(axis=1), -1, p.to_numpy().argmax(axis=1)), p.index)
            found = {column: labels, **{f"probability_{name}": p[name] for name in p}}
        elif isinstance(model, Classifier):
            found = {column: model.predict(frame)}  # type: ignore[attr-defined]
        elif (values := model.predict(frame, **self.options)).ndim == 1:
            found = {column: values}
        else:
            found = {
                column + f"_{name}" * (name != "estimate"): values[name]
                for name in values
                if not name.endswith("std_error")
            }
        self.rows, self.blank = self.rows + len(frame), self.blank + int(found[column].isna().sum())
        kind = pa.array(model.classes).type if isinstance(model, Classifier) else pa.float64()
        return {
            name: pa.array(each.to_numpy(), kind if name == column else pa.float64(), from_pandas=True)
            for name, each in found.items()
        }

    def write(self, pieces: Iterable[tuple[Typer, pd.DataFrame]], stream: BinaryIO) -> None:
        with ExitStack() as stack:
            writer = None
            for number, (typer, frame) in enumerate(pieces):
                sheet, added = typer.sheet, self._added(frame)
                self.remarks |= dict.fromkeys(typer.notes if number == 0 else ())
                if taken := [name for name in added if fold(name) in map(fold, sheet.header)]:
                    raise InputError(
                        f"{sheet.source} already has a column {taken[0]!r}. Rename it, or name the new one "
                        f"with --column."
                    )
                if Path(self.path).suffix.lower() != ".parquet":
                    _write_text(sheet, added, typer.decimal, self.path, stream, number == 0)
                    continue
                from pyarrow import parquet

                table = pa.table([*sheet.columns, *added.values()], [*sheet.header, *added])
                writer = writer or stack.enter_context(parquet.ParquetWriter(stream, table.schema))
                writer.write_table(table)

    def notes(self) -> Iterator[str]:
        model = self.model
        scale = f", on the {model.family.link.name} scale" if self.options["which"] == "linear" else ""
        if isinstance(model, ClassModel):
            yield (
                f"The column {self.column!r} is the likeliest class, and those after it are {model.modelled}."
            )
        else:
            yield f"The column {self.column!r} is {model.modelled}{scale}."
        yield from (*self.remarks, *model.notes)
        if self.blank:
            yield (
                f"{self.blank:,} of {self.rows:,} rows have no prediction: a value is missing, or the "
                f"fitted data do not determine it."
            )


def _write_text(
    sheet: Sheet, added: Mapping[str, Any], decimal: str | None, path: str, stream: BinaryIO, is_first: bool
) -> None:
    """Text keeps its separator and decimal mark."""
    suffix = Path(path).suffix.lower()
    has_commas = decimal == "," or (decimal is None and sheet.separator == ";")
    separator = sheet.separator if sheet.separator not in (None, " ") else ","
    if suffix == ".tsv" or (suffix == ".csv" and separator == "\t"):
        separator = "\t" if suffix == ".tsv" else ";" if has_commas else ","
    from_text = sheet.separator is not None
    columns = [
        column if from_text else _as_text(name, column)
        for name, column in zip(sheet.header, sheet.columns, strict=True)
    ]
    columns += [
        _number(each, has_commas) if pa.types.is_floating(each.type) else _as_text(name, each)
        for name, each in added.items()
    ]
    if is_first:
        header = [pa.array([name]) if from_text else _inert(pa.array([name])) for name in sheet.header]
        header += [_inert(pa.array([name])) for name in added]
        is_ascii = all(
            pc.all(pc.string_is_ascii(column), min_count=0).as_py() for column in (*header, *columns)
        )
        if not is_ascii and path != "-":
            stream.write("\ufeff".encode())  # without it, Excel misreads UTF-8
        stream.write(_lines(header, str(separator)))
    for start in range(0, len(sheet.rows), _ROWS_AT_ONCE):
        stream.write(_lines([column[start : start + _ROWS_AT_ONCE] for column in columns], str(separator)))


def _number(values: Any, has_commas: bool) -> Any:
    """A spreadsheet would run "-inf" as a formula, so an infinite prediction is spelled out."""
    cells = pc.replace_substring(pc.cast(values, pa.string()), "-inf", "minus inf")
    return pc.replace_substring(cells, ".", ",") if has_commas else cells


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
