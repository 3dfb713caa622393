"""Excel and OpenDocument workbooks, through calamine. Their cells are read as text, like a CSV file's."""

import datetime
import io
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from glmstats.core.errors import InputError, in_rows, listing, nearest
from glmstats.files.header import TOP_ROWS, Row, TableStart, filled, find_start, header_at
from glmstats.files.observations import observations, without_empty_columns
from glmstats.files.raw_table import RawTable, ReadingNote, ReadOptions, keyword, no_rows


def read_workbook(data: bytes, source: str, options: ReadOptions, wanted: Collection[str]) -> RawTable:
    """The sheet that was named, or else the one that has the ``wanted`` columns."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise InputError(
                f"{source} has no sheet {options.sheet!r}.{nearest(str(options.sheet), book.sheet_names)} "
                f"Its sheets are {listing(map(repr, book.sheet_names))}."
            )
        names = book.sheet_names if options.sheet is None else [options.sheet]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except CalamineError as error:
        raise InputError(
            f"{source} is not a readable workbook ({error}). Save it again as xlsx or CSV."
        ) from None
    tops = {name: [list(map(_as_text, row)) for row in _rows(sheets[name], TOP_ROWS)] for name in sheets}
    starts = {name: find_start(top, options, wanted) for name, top in tops.items() if any(map(filled, top))}
    name = _best_sheet(starts, tops, source)
    header = header_at(starts[name], tops[name], options, source)
    body = _rows(sheets[name])[header.rows_above :]
    if not body:
        raise no_rows(source)
    notes = list(header.notes)
    columns = list(zip(*body, strict=True))
    rows = header.rows_above + np.arange(1, len(body) + 1)
    for column, cells in zip(header.names, columns, strict=True):
        errors = np.array([cell.value if isinstance(cell, CellError) else None for cell in cells])
        if errors.any():
            note = f"In {column}, an error was read as missing {in_rows(errors.astype(bool), rows, errors)}."
            notes.append(ReadingNote(note, affects_numbers=True))
    if len(book.sheet_names) > 1:
        notes.append(ReadingNote(f"Read the sheet {name!r} of {source}."))
    table = RawTable(
        source=source,
        header=header.names,
        columns=tuple(pa.array(map(_as_text, cells), pa.string()) for cells in columns),
        rows=rows,
        notes=tuple(notes),
    )
    return observations(without_empty_columns(table))


def _best_sheet(starts: Mapping[str, TableStart], tops: Mapping[str, Sequence[Row]], source: str) -> str:
    """The one sheet that names the most wanted columns. Among equals, a table beats a column of remarks."""
    if not starts:
        raise no_rows(source)
    merits = {name: (start.matches, filled(tops[name][start.row]) > 1) for name, start in starts.items()}
    best = [name for name, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise InputError(
            f"{source} has {len(best)} sheets that could hold the data ({listing(map(repr, best))}). "
            f"Choose one with {keyword('sheet')}."
        )
    return best[0]


def _rows(sheet: CalamineSheet, most: int | None = None) -> Sequence[Sequence[object]]:
    return sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 1e16:
            return str(int(cell))
        shown = repr(cell)
        could_be_thousands = shown[-4:-3] == "." and "e" not in shown  # as 1.234 could, but 1.2340 cannot
        return f"{shown}0" if could_be_thousands else shown
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    if isinstance(cell, datetime.timedelta):
        return str(pd.Timedelta(cell))
    if isinstance(cell, CellError):
        return ""
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
