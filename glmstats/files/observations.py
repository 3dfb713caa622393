"""Tells the observations in a text file or a sheet from its blank rows, remarks and totals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from glmstats.core.arrays import Indices, Mask
from glmstats.core.errors import InputError, in_rows
from glmstats.files.header import filled
from glmstats.files.numbers import EITHER_NUMBER, matches
from glmstats.files.raw_table import ArrowColumn, RawTable, ReadingNote, fold

_TOTALS = ("total", "totals", "grand total", "sum", "subtotal", "summe", "gesamt", "合计", "总计")
#: "Total" is an ordinary level if it also occurs among this many rows above the last.
_ROWS_ABOVE_TOTALS = 200


def empty_rows(columns: Sequence[ArrowColumn], length: int) -> Mask:
    """Which of the ``length`` rows hold nothing but spaces in all of these columns."""
    is_empty = np.ones(length, dtype=bool)
    for column in columns:
        cells = column if is_empty.all() else pc.filter(column, is_empty)
        is_empty[is_empty.copy()] = np.asarray(pc.equal(pc.utf8_trim_whitespace(cells), ""))
    return is_empty


def without_empty_columns(table: RawTable) -> RawTable:
    """Without the columns that have neither a name nor a cell."""
    kept = [
        index
        for index, name in enumerate(table.header)
        if name.strip() or not empty_rows([table.columns[index]], len(table.rows)).all()
    ]
    header = tuple(table.header[index] for index in kept)
    return replace(table, header=header, columns=tuple(table.columns[index] for index in kept))


def observations(table: RawTable, is_one_cell: Mask | None = None, *, ends_file: bool = True) -> RawTable:
    """Without blank rows and remarks. A last row of totals is refused.

    ``is_one_cell`` marks the lines of a text file that hold no separator.
    """
    is_blank = empty_rows(table.columns, len(table.rows))
    if is_one_cell is None:
        is_one_cell = np.zeros_like(is_blank)
    remarks = _remarks(table, is_blank, is_one_cell, ends_file)
    if len(remarks):
        is_remark = np.isin(np.arange(len(table.rows)), remarks)
        where = in_rows(is_remark, table.rows, np.asarray(table.columns[0]))
        table = replace(table, notes=(*table.notes, ReadingNote(f"A remark was left out {where}.")))
    is_kept = ~is_blank
    is_kept[remarks] = False
    if not is_kept.all():
        columns = tuple(pc.filter(column, is_kept) for column in table.columns)
        table = replace(table, columns=columns, rows=table.rows[is_kept])
    if ends_file:
        _check_no_totals(table)
    return table


def _remarks(table: RawTable, is_blank: Mask, is_one_cell: Mask, ends_file: bool) -> Indices:
    """The positions of comment lines, and of closing rows that hold only words in their first cell."""
    if not filled(table.header[1:]) or is_blank.all():
        return np.zeros(0, dtype=np.intp)
    lone = np.flatnonzero(empty_rows(table.columns[1:], len(is_blank)) & ~is_blank)
    cells = pc.utf8_trim_whitespace(table.columns[0].take(lone))
    is_comment = is_one_cell[lone] & matches(cells, "^#")
    if not ends_file:
        return lone[is_comment]
    is_data = ~is_blank
    is_data[lone] = matches(cells, EITHER_NUMBER)
    last_data = np.flatnonzero(is_data).max(initial=-1)
    is_closing = lone > last_data
    # An observation too can have only its first cell. So a remark needs two of these three signs.
    blanks_so_far = np.cumsum(is_blank)
    stands_apart = blanks_so_far[lone] > blanks_so_far[last_data]
    has_no_separator = is_one_cell[lone]
    is_unlike_rows_above = ~np.isin(has_no_separator, has_no_separator[~is_closing & ~is_comment])
    signs = np.sum([stands_apart, is_unlike_rows_above, has_no_separator], axis=0)
    is_remark: Mask = is_comment | (is_closing & (signs >= 2))
    return lone[is_remark]


def _check_no_totals(table: RawTable) -> None:
    if len(table.rows) <= 2:
        return
    last_row = (fold(column[-1].as_py()) for column in table.columns)
    label = next(filter(None, last_row), "")
    if label.rstrip(":") not in _TOTALS:
        return
    above = (cell for column in table.columns for cell in column[-_ROWS_ABOVE_TOTALS:].to_pylist()[:-1])
    if label not in map(fold, above):
        raise InputError(
            f"Row {table.rows[-1]} of {table.source} looks like a row of totals, not an observation. "
            "Delete it."
        )
