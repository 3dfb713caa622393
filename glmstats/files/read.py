"""Reads a data file of any format, which its first bytes tell, through gzip if need be."""

import gzip
import io
import os
import re
import sys
import warnings
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Literal

import pandas as pd

from glmstats.core.arguments import naming_wrong_kinds
from glmstats.core.errors import InputError
from glmstats.core.storage import Location, examined, file_errors
from glmstats.files.column_types import ColumnParser
from glmstats.files.delimited import find_layout, read_rows
from glmstats.files.numbers import is_number
from glmstats.files.observations import without_empty_columns
from glmstats.files.parquet import read_folder, read_parquet
from glmstats.files.raw_table import RawTable, ReadOptions, keyword, no_rows, separator_character
from glmstats.files.statistical import read_statistical
from glmstats.files.workbooks import read_workbook

type Cells = str | float | Iterable[str | float]

#: The largest file that is read whole: 8 GB. It is held in memory several times over.
MOST_BYTES = 8 * 2**30
_BYTES_AT_ONCE = 2**27
_GZIP = b"\x1f\x8b"
_SIGNATURES = {
    "parquet": rb"PAR1",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]",
    "por": rb".{40}ASCII SPSS PORT FILE",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}
#: Enough of a file's start to hold any signature.
SIGNATURE_BYTES = 64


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
    listed: tuple[str, ...] | dict[str, tuple[str, ...]] | None = None
    if isinstance(missing, Mapping):
        listed = {str(name): _as_texts(cells) for name, cells in missing.items()}
    elif missing is not None:
        listed = _as_texts(missing)
    options = ReadOptions(
        encoding=encoding,
        separator=separator_character(separator),
        decimal=decimal,
        names=None if names is None else _as_texts(names),
        sheet=sheet,
        missing=listed,
        codes=codes if isinstance(codes, bool) else _as_texts(codes),
    )
    parser = ColumnParser(read_table(os.fspath(path), options), options)
    frame = _every_column(parser)
    if options.names is None and not parser.table.is_typed and any(map(is_number, parser.names)):
        parser.warn(f"The header of {path} holds numbers. If it is a row of data, give {keyword('names')}.")
    frame.attrs = {"notes": [note.text for note in parser.notes], **parser.labels(frame.columns)}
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
                table = without_empty_columns(read_rows(data, find_layout(data, source, options, wanted)))
            case "workbook":
                table = read_workbook(data, source, options, wanted)
            case "parquet":
                table = read_parquet(data, source)
            case file_format:
                table = read_statistical(data, file_format, source, options.encoding)
    if len(table.rows) == 0:
        raise no_rows(source)
    return table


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
            parser.note(f"Column {position + 1} has no name in the header, and was left out.")
            continue
        try:
            columns[position] = parser.column(position, name)
        except InputError as error:
            parser.warn(f"{name} was kept as text. {error}")
            columns[position] = parser.column(position, name, levels=())
    frame = pd.DataFrame(columns, pd.RangeIndex(len(parser.table.rows)))
    frame.columns = [parser.names[position] for position in columns]
    return frame


def format_of(data: bytes) -> str:
    """The key of the signature that the data start with, or "text"."""
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, data)), "text")


def source_name(location: str) -> str:
    return "standard input" if location == "-" else location


@contextmanager
def opened(location: str) -> Iterator[io.BufferedIOBase]:
    """The uncompressed bytes of a file, or of standard input for "-"."""
    source = source_name(location)
    if location == "-" and sys.stdin is None:
        raise InputError("Standard input is closed. Pipe the data in, or name a file.")
    with (
        file_errors(source, "read"),
        nullcontext(sys.stdin.buffer) if location == "-" else examined(location, "read").open("rb") as file,
    ):
        stream = io.BufferedReader(file)  # type: ignore[type-var]
        try:
            yield gzip.GzipFile(fileobj=stream) if stream.peek().startswith(_GZIP) else stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{source} is not a whole gzip file ({error}). Copy it again.") from None
        finally:
            stream.detach()  # so that standard input stays open


def read_bytes(location: str) -> bytes:
    """A whole file, uncompressed."""
    blocks: list[bytes] = []
    with opened(location) as stream:
        while block := stream.read(_BYTES_AT_ONCE):
            blocks.append(block)
            if sum(map(len, blocks)) > MOST_BYTES:
                raise InputError(
                    f"{source_name(location)} is over the limit of {MOST_BYTES >> 30} GB. "
                    "Keep only the columns needed."
                )
    return b"".join(blocks)
