"""Reads a data file of any format."""

import os
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

import pandas as pd

from glmstats.arguments import naming_wrong_kinds
from glmstats.errors import InputError
from glmstats.files.column_types import ColumnParser
from glmstats.files.delimited import read_delimited
from glmstats.files.formats import format_of, read_bytes, source_name
from glmstats.files.numbers import is_number
from glmstats.files.parquet import read_folder, read_parquet
from glmstats.files.raw_table import RawTable, ReadingNote, ReadOptions, keyword, no_rows, separator_character
from glmstats.files.statistical import read_statistical
from glmstats.files.workbooks import read_workbook
from glmstats.storage import Location, examined

type Cells = str | float | Iterable[str | float]


@naming_wrong_kinds
def read(
    path: Location,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    names: Iterable[str] | None = None,
    sheet: str | None = None,
    missing: Cells | Mapping[str, Cells] | None = None,
    codes: str | Iterable[str] | bool = False,
) -> pd.DataFrame:
    """Read a data file as the command line does.

    Parameters
    ----------
    path
        Delimited text, a workbook, Parquet, or a Stata, SPSS or SAS file, perhaps compressed with gzip; or
        a folder of Parquet files. A file's content tells its format, and its name plays no part.
    encoding
        The text's encoding, such as "cp1252". Like the other options, it is worked out if not given.
    separator
        The character between cells, "tab" or "space".
    decimal
        The decimal mark. It is needed only if the numbers, like 1,234, can be read both ways.
    names
        The columns' names, for a file with no header.
    sheet
        The name of a workbook's sheet, if several hold tables.
    missing
        The cells that mean missing, beside empty ones. They replace the usual marks, such as NA. Codes
        by column, as in ``{"income": 99}``, add to those marks.
    codes
        The labelled columns to keep as their numbers, or True for all of them.

    Returns
    -------
    pandas.DataFrame
        One row for each observation, numbered from 0. ``attrs["notes"]`` lists the liberties taken in
        reading, and ``attrs["labels"]`` maps names to the variable labels of Stata, SPSS or SAS. Value
        labels become ordered categoricals, in the order of their codes. Dates in a text file or workbook
        stay text, as do columns that mix numbers with other cells.

    Raises
    ------
    InputError
        If the file cannot be read as a table. The message names the row and the remedy.

    Warns
    -----
    UserWarning
        For each note that could bear on a number.

    Examples
    --------
    >>> import glmstats as gs, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "trial.csv")
    ...     _ = path.write_text("Trial of 2024\\n\\narm;dose\\nA;0,5\\nB;NA\\nB;2\\n")
    ...     trial = gs.read(path)
    >>> trial
      arm  dose
    0   A   0.5
    1   B   NaN
    2   B   2.0
    >>> trial.attrs["notes"][-1]
    "In dose, 'NA' was read as missing in 1 row; missing= sets that."
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file or folder, not be a {type(path).__name__}.")
    options = ReadOptions(
        encoding=encoding,
        separator=separator_character(separator),
        decimal=decimal,
        names=None if names is None else _as_texts(names),
        sheet=sheet,
        missing=_missing_cells(missing),
        codes=codes if isinstance(codes, bool) else _as_texts(codes),
    )
    parser = ColumnParser(read_table(os.fspath(path), options), options)
    frame = _every_column(parser)
    if options.names is None and not parser.table.is_typed and any(map(is_number, parser.names)):
        doubt = f"The header of {path} holds numbers. If it is a row of data, give {keyword('names')}."
        parser.notes.append(ReadingNote(doubt, affects_numbers=True))
    frame.attrs = {"notes": [note.text for note in parser.notes], "labels": dict(parser.table.labels)}
    if codes_by_level := parser.codes_by_level(parser.names):
        frame.attrs["codes"] = codes_by_level
    for note in parser.notes:
        if note.affects_numbers:
            warnings.warn(note.text, stacklevel=2)
    return frame


def read_table(location: str, options: ReadOptions, wanted: Collection[str] = ()) -> RawTable:
    """A whole file or folder, or standard input for "-". The ``wanted`` columns show where a header is."""
    source = source_name(location)
    if location != "-" and (path := examined(location, "read")).is_dir():
        table = read_folder(path.resolve(), source)
    else:
        data = read_bytes(location)
        match format_of(data):
            case "text":
                table = read_delimited(data, source, options, wanted)
            case "workbook":
                table = read_workbook(data, source, options, wanted)
            case "parquet":
                table = read_parquet(data, source)
            case file_format:
                table = read_statistical(data, file_format, source, options.encoding)
    if len(table.rows) == 0:
        raise no_rows(source)
    return table


def _missing_cells(
    given: Cells | Mapping[str, Cells] | None,
) -> tuple[str, ...] | dict[str, tuple[str, ...]] | None:
    if isinstance(given, Mapping):
        return {str(name): _as_texts(cells) for name, cells in given.items()}
    return None if given is None else _as_texts(given)


def _as_texts(given: Cells) -> tuple[str, ...]:
    """One value or several, as the text of cells."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return (str(given),)
    return tuple(map(str, given))


def _every_column(parser: ColumnParser) -> pd.DataFrame:
    """The columns that have names. One that a model could not use is kept as text, with a note."""
    columns = {}
    for position, name in enumerate(parser.names):
        if not name:
            parser.notes.append(
                ReadingNote(f"Column {position + 1} has no name in the header, and was left out.")
            )
            continue
        try:
            columns[position] = parser.column(position, name)
        except InputError as error:
            parser.notes.append(ReadingNote(f"{name} was kept as text. {error}", affects_numbers=True))
            columns[position] = parser.column(position, name, levels=())
    frame = pd.DataFrame(columns, pd.RangeIndex(len(parser.table.rows)))
    frame.columns = [parser.names[position] for position in columns]
    return frame
