"""A file's table as it was saved, which every format's reader returns."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from glmstats.arrays import Indices
from glmstats.errors import InputError

#: One column, as Arrow holds it.
type ArrowColumn = pa.Array | pa.ChunkedArray


@dataclass(frozen=True)
class ReadingNote:
    """A liberty that was taken in reading a file."""

    text: str
    affects_numbers: bool = False


@dataclass(frozen=True, kw_only=True)
class RawTable:
    """Columns of text, or if ``is_typed`` of the types that the file itself declares."""

    #: The file, as messages name it.
    source: str
    header: tuple[str, ...]
    columns: tuple[ArrowColumn, ...]
    #: Each row's number as a spreadsheet shows it.
    rows: Indices
    is_typed: bool = False
    notes: tuple[ReadingNote, ...] = ()
    #: For delimited text: the separator, the encoding unless it is UTF, and whether rows omit cells.
    separator: str | None = None
    legacy_encoding: str | None = None
    has_short_rows: bool = False
    #: For Stata, SPSS and SAS: the variables' labels, by name.
    labels: Mapping[str, str] = field(default_factory=dict)
    #: For Parquet: the columns that were a frame's index.
    index_names: tuple[str, ...] = ()


def no_rows(source: str) -> InputError:
    return InputError(f"{source} has no rows of data. Check that it is the right file.")


def tidy(name: str) -> str:
    """A header's cell without stray spaces, and with its accents composed as they are when typed."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def fold(name: str) -> str:
    """A name in the form in which it is compared: tidy, and in one letter case."""
    return tidy(name).casefold()
