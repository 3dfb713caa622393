"""What every format's reader takes and returns: the user's options, and the table as it was saved."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from glmstats.core.arrays import Indices
from glmstats.core.errors import InputError, check_choice
from glmstats.core.spelling import either, option

#: One column, as Arrow holds it.
type ArrowColumn = pa.Array | pa.ChunkedArray
#: A value that has a label in Stata, SPSS or SAS.
type Code = float | str

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def keyword(name: str) -> str:
    """An option that awaits its value: ``encoding=`` in Python, and ``--encoding`` in a shell."""
    return either(python=f"{name}=", shell=option(name))


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of ``read``. None leaves a matter to be worked out from the file."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    names: tuple[str, ...] | None = None
    sheet: str | None = None
    missing: tuple[str, ...] | Mapping[str, tuple[str, ...]] | None = None
    codes: tuple[str, ...] | bool = False

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice(option("decimal"), self.decimal, (".", ","))


def separator_character(given: str | None) -> str | None:
    """The separator that the user gave, as a character or by its name."""
    if given is None:
        return None
    separator = _SEPARATOR_NAMES.get(given, given)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(
            f"{option('separator')} must be one plain character, 'tab' or 'space', not {given!r}."
        )
    return separator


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
    #: For Stata, SPSS and SAS: the labels of the variables and of their values, by name.
    labels: Mapping[str, str] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[Code, str]] = field(default_factory=dict)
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
