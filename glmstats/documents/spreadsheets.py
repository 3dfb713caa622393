"""A table as an Excel workbook or as CSV. No text becomes a formula."""

import csv
import io
import re

lazy from openpyxl import Workbook
lazy from openpyxl.cell import Cell
lazy from openpyxl.styles import Alignment, Border, Font, Side
lazy from openpyxl.utils import get_column_letter

from glmstats import text
from glmstats.documents.model import Cells, Document, Paragraph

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
    return written.encode("utf-8" if written.isascii() else "utf-8-sig", "replace")


def _escape_formulas(cell: str) -> str:
    would_run = re.match(text.LIKE_FORMULA, cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if would_run else cell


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
        for cell, value, is_numeric in zip(row, values, cells.numeric, strict=True):
            if is_numeric and place >= 0 and (number := _NUMBER.fullmatch(value)):
                cell.value = float(value.replace(",", ""))
                cell.number_format = "#,##0" + ("." + "0" * len(number[2]) if number[2] else "")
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
    book.save(content)
    return content.getvalue()
