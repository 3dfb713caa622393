"""A table as an Excel workbook or as CSV. No text becomes a formula."""

import csv
import io
import math
import re
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Border, Font, Side
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._writer import WorksheetWriter
from openpyxl.worksheet.worksheet import Worksheet
from openpyxl.writer.excel import ExcelWriter

from glmstats.core import text
from glmstats.core.documents.model import Cells, Document, Paragraph

_NUMBER = re.compile(r"-?\d[\d,]*(\.(\d+))?")
_WIDEST_COLUMN = 60


def _parts(document: Document) -> tuple[list[str], Cells, list[str]]:
    """The caption, the table and the notes."""
    blocks = document.blocks
    place, cells = next((place, block) for place, block in enumerate(blocks) if isinstance(block, Cells))
    above, below = (
        [text.printable(block.text) for block in some if isinstance(block, Paragraph)]
        for some in (blocks[:place], blocks[place:])
    )
    return above, cells, below


def csv_file(document: Document) -> bytes:
    """The header comes first, so that a program can read it. The caption and notes follow a blank line."""
    caption, cells, notes = _parts(document)
    content = io.StringIO()
    rows = [cells.header, *cells.rows, [], *([line] for line in (*caption, *notes))]
    csv.writer(content).writerows([_escape_formulas(text.printable(cell)) for cell in row] for row in rows)
    written = content.getvalue()
    return written.encode("utf-8" if written.isascii() else "utf-8-sig")


def _escape_formulas(cell: str) -> str:
    would_run = re.match(text.LIKE_FORMULA, cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if would_run else cell


def _number_format(printed: str) -> str:
    """The format that shows a number as it is printed elsewhere."""
    if printed.startswith("<"):  # a small p-value
        return f'[{printed}]"{printed}";0.000'
    decimals = re.search(r"\.\d+", printed)
    fraction = "." + "0" * (len(decimals[0]) - 1) if decimals else ""
    if "e" in printed:
        return f"0{fraction}E+00"
    return f"#,##0{fraction}%" if printed.endswith("%") else f"#,##0{fraction}"


class _InMemoryWriter(ExcelWriter):  # type: ignore[misc]
    """openpyxl's own writer drafts each sheet in a temporary file, where a full disk is an XML error."""

    def __init__(self, book: Workbook, archive: ZipFile) -> None:
        super().__init__(book, archive)
        self.archive = archive

    def write_worksheet(self, ws: Worksheet) -> None:
        writer = WorksheetWriter(ws, io.BytesIO())
        writer.write()
        self.archive.writestr(ws.path.removeprefix("/"), writer.read())
        self.manifest.append(ws)


def workbook(document: Document) -> bytes:
    caption, cells, notes = _parts(document)
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title = "Table"
    sheet.sheet_view.showGridLines = False

    def as_text(value: str) -> Cell:
        cell = Cell(sheet, value=text.printable(value) or None)
        cell.data_type = "s"
        return cell

    for line in caption:
        sheet.append([title := as_text(line)])
        title.font = Font(bold=True)
    heavy, light = Side("medium"), Side("thin")
    for place, values in enumerate([cells.header, *cells.rows], -1):
        row = list(map(as_text, values))
        bottom = heavy if place == len(cells.rows) - 1 else light if place < 0 else None
        unrounded = cells.values[place] if cells.values and place >= 0 else values
        for cell, printed, value, is_numeric in zip(row, values, unrounded, cells.numeric, strict=True):
            if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
                cell.value = value
                cell.number_format = _number_format(printed)
            cell.border = Border(top=heavy if place < 0 else None, bottom=bottom)
            indent = cell is row[0] and place in cells.indented
            cell.alignment = Alignment(horizontal="right" if is_numeric else "left", indent=int(indent))
        sheet.append(row)
    for line in notes:
        sheet.append([note := as_text(line)])
        note.font = Font(size=9)
    for place, column in enumerate(zip(cells.header, *cells.rows, strict=True), 1):
        sheet.column_dimensions[get_column_letter(place)].width = min(
            max(map(text.width, column)) + 3, _WIDEST_COLUMN
        )
    content = io.BytesIO()
    _InMemoryWriter(book, ZipFile(content, "w", ZIP_DEFLATED)).save()
    return content.getvalue()
