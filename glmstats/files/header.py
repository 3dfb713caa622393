"""Finds the header among the top rows of a text file or a sheet, below any titles."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

from glmstats.core.errors import InputError
from glmstats.files.numbers import is_number
from glmstats.files.raw_table import ReadingNote, ReadOptions, fold, keyword

type Row = Sequence[str]

#: The header must be among this many rows at the top.
TOP_ROWS = 60
#: A row is full if it fills this share of the cells that the median row fills.
_FULL_SHARE = 0.7


@dataclass(frozen=True)
class TableStart:
    """Where a table starts among the top rows, counted from 0."""

    row: int
    #: How many of the wanted columns that row names; or 1 if the names that were given fit its width.
    matches: int


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    #: The rows above the first observation: titles, and the header itself.
    rows_above: int
    notes: tuple[ReadingNote, ...]


def filled(row: Row) -> int:
    """The number of cells that are not empty."""
    return sum(bool(cell.strip()) for cell in row)


def find_start(top: Sequence[Row], options: ReadOptions, wanted: Collection[str]) -> TableStart:
    """The full row that names the most ``wanted`` columns, or else the first that is not a title.

    Some row of ``top`` must have a cell that is not empty.
    """
    # A header has no name above a column of row names, and is no less full for that.
    counts = [len(row) if 0 < filled(row[1:]) == len(row) - 1 else filled(row) for row in top]
    usual = median_high(count for count in counts if count)
    least = max(min(usual, 2), _FULL_SHARE * usual)
    full = [row for row, count in enumerate(counts) if count >= least]
    if options.names is not None:
        first = next(row for row, cells in enumerate(top) if row in full or is_number(cells[0]))
        widths = [len(top[row]) for row in full if len(top[row]) > 1]  # any text can be one column
        return TableStart(first, matches=int(len(options.names) in widths))
    keys = set(map(fold, wanted))
    matches = {row: len(keys.intersection(map(fold, top[row]))) for row in full}
    best = max(full, key=matches.__getitem__)
    return TableStart(best if matches[best] else _below_titles(top, full), matches[best])


def _below_titles(top: Sequence[Row], full: Sequence[int]) -> int:
    """Of the ``full`` rows, the one that looks like names above a table of numbers; or else the first.

    A title can fill as many cells as a narrow table does. But it stands apart from the next row, is
    shorter, or comes first and holds a number.
    """
    with_numbers = {row for row in full if any(map(is_number, top[row]))}
    if len(with_numbers) < len(full) / 2:
        return full[0]
    for row, below in pairwise(full):
        stands_apart = below > row + 1
        is_shorter = len(top[row]) < filled(top[below])
        if stands_apart or is_shorter or (row == full[0] and row in with_numbers):
            continue
        return full[0] if row in with_numbers or below not in with_numbers else row
    return full[0]


def header_at(start: TableStart, top: Sequence[Row], options: ReadOptions, source: str) -> Header:
    """The names in the row where the table starts, or the names that were given for it."""
    row = top[start.row]
    notes = []
    is_a_guess = options.names is not None or not start.matches
    if is_a_guess and any(map(filled, top[: start.row])):
        notes.append(
            ReadingNote(f"The table in {source} was taken to start at row {start.row + 1}, below a title.")
        )
    if options.names is None:
        if is_a_guess and not any(map(filled, top[start.row + 1 : start.row + 2])):
            doubt = f"Row {start.row + 1} of {source} was read as the header. If it is a title, delete it."
            notes.append(ReadingNote(doubt))
        return Header(tuple(row), start.row + 1, tuple(notes))
    names = options.names
    widest = max(map(len, top[start.row :]))
    if widest < len(names) or filled(row[len(names) :]):
        raise InputError(
            f"{keyword('names')} gives {len(names)} names, but {source} has {widest} columns. Name each one."
        )
    repeats_names = [fold(cell) for cell in row if cell.strip()] == [fold(name) for name in names]
    rows_above = start.row + 1 if repeats_names else start.row
    return Header(names + ("",) * (len(row) - len(names)), rows_above, tuple(notes))
