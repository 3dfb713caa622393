"""Reads a data file of any format."""

import os
import warnings
from collections.abc import Collection, Iterable
from typing import Literal

import pandas as pd

from glmstats.arguments import naming_wrong_kinds
from glmstats.errors import InputError
from glmstats.files.column_types import ColumnParser
from glmstats.files.delimited import read_delimited
from glmstats.files.formats import format_of, read_bytes, source_name
from glmstats.files.numbers import is_number
from glmstats.files.options import ReadOptions, keyword, separator_character
from glmstats.files.parquet import read_folder, read_parquet
from glmstats.files.raw_table import RawTable, ReadingNote, no_rows
from glmstats.files.statistical import read_statistical
from glmstats.files.workbooks import read_workbook
from glmstats.storage import Location, examined


@naming_wrong_kinds
def read(
    path: Location,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    names: Iterable[str] | None = None,
    sheet: str | None = None,
    missing: str | float | Iterable[str | float] | None = None,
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
        The cells that mean missing, beside empty ones. They replace the usual marks, such as NA.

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
        names=_as_texts(names),
        sheet=sheet,
        missing=_as_texts(missing),
    )
    parser = ColumnParser(read_table(os.fspath(path), options), options)
    frame = _every_column(parser)
    if options.names is None and not parser.table.is_typed and any(map(is_number, parser.names)):
        doubt = f"The header of {path} holds numbers. If it is a row of data, give {keyword('names')}."
        parser.notes.append(ReadingNote(doubt, affects_numbers=True))
    frame.attrs = {"notes": [note.text for note in parser.notes], "labels": dict(parser.table.labels)}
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
                table = read_statistical(data, file_format, source, options)
    if len(table.rows) == 0:
        raise no_rows(source)
    return table


def _as_texts(given: str | float | Iterable[str | float] | None) -> tuple[str, ...] | None:
    """One value or several, as the text of cells."""
    if given is None:
        return None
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
