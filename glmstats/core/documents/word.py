"""A document as a Word file, with three-rule tables."""

import io
import math
from typing import Any

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor

from glmstats.core import text
from glmstats.core.documents.model import (
    Bullets,
    Cells,
    Code,
    Document,
    Gallery,
    Paragraph,
    Picture,
    Simple,
    in_order,
)
from glmstats.core.documents.widths import GAP, INDENT, column_widths, least_width, panels

#: In inches.
_MARGIN = 1
_WIDTH = 6.5
#: A table's column of pictures.
_PICTURES = 2.3
#: A table's type shrinks between these sizes. If that is not enough, it turns, and then splits.
_TABLE_POINTS = 9.5
_LEAST_POINTS = 7
_BOX_COLOURS = {"good": "009E73", "warning": "D55E00", "open": "0072B2"}


def word_file(document: Document) -> bytes:
    file = docx.Document()
    file.core_properties.author = file.core_properties.comments = ""
    file.core_properties.title = text.printable(document.title)[:255]
    page = file.sections[0]
    page.left_margin = page.right_margin = Inches(_MARGIN)
    tables = [] if document.title else [block for block in document.blocks if isinstance(block, Cells)]
    if any(least_width(cells) > _room(file, _LEAST_POINTS) for cells in tables):
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    file.styles["Normal"].font.name = "Times New Roman"
    file.styles["Normal"].font.size = Pt(11)
    file.styles["Normal"].paragraph_format.space_after = Pt(6)
    file.styles["Normal"].paragraph_format.line_spacing = 1
    for name in ("Heading 1", "Heading 2"):
        file.styles[name].font.color.rgb = RGBColor(0, 0, 0)
    if document.title:
        file.add_heading(text.printable(document.title), 1)
    if document.formula:
        _add(file, Code([document.formula]))
    for section in document.sections:
        if section is document.first_detail:
            file.add_heading("Appendix", 1).paragraph_format.page_break_before = True
        if section.title:
            file.add_heading(text.printable(section.title), 2)
        for block in in_order(section.blocks):
            _add(file, block)
    if document.footer:
        _add(file, Paragraph(document.footer, "note"))
    content = io.BytesIO()
    file.save(content)
    return content.getvalue()


def _element(tag: str, *children: Any, **attributes: str) -> Any:
    element = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})
    element.extend(children)
    return element


def _add(file: Any, block: Simple) -> None:
    if isinstance(block, Paragraph):
        _add_paragraph(file, block)
    elif isinstance(block, Cells):
        room = _room(file, _LEAST_POINTS, has_pictures=bool(block.pictures))
        for place, panel in enumerate(panels(block, room)):
            if place:
                file.add_paragraph()  # or Word would join the tables
            _add_table(file, panel)
    elif isinstance(block, Bullets):
        for item in block.items:
            file.add_paragraph(text.printable(item), "List Bullet")
    elif isinstance(block, Gallery):
        paragraph = file.add_paragraph()
        for picture in block.pictures:
            width = Inches(min(picture.width, _WIDTH if len(block.pictures) == 1 else _WIDTH / 2 - 0.05))
            _add_picture(paragraph, picture, width)
    else:
        run = file.add_paragraph().add_run("\n".join(map(text.printable, block.lines)))
        run.font.name = "Courier New"
        run.font.size = Pt(9)


def _add_picture(paragraph: Any, picture: Picture, width: Any) -> None:
    shape = paragraph.add_run().add_picture(io.BytesIO(picture.image("png")), width)
    shape._inline.docPr.set("descr", text.printable(picture.description))


def _add_paragraph(file: Any, block: Paragraph) -> None:
    paragraph = file.add_paragraph()
    if block.tone in _BOX_COLOURS:
        edge = _element("left", val="single", sz="18", space="6", color=_BOX_COLOURS[block.tone])
        paragraph._p.get_or_add_pPr().append(_element("pBdr", edge))
        paragraph.paragraph_format.space_before = Pt(10)
    if block.lead:
        paragraph.add_run(text.printable(block.lead) + " ").bold = True
    run = paragraph.add_run(text.printable(block.text))
    if block.tone == "caption":
        run.bold = True
        paragraph.paragraph_format.keep_with_next = True
        paragraph.paragraph_format.space_before = Pt(10)
    elif block.tone == "note":
        run.font.size = Pt(9)
        paragraph.paragraph_format.space_before = paragraph.paragraph_format.space_after = Pt(2)


def _text_width(file: Any) -> float:
    """In points."""
    return float(file.sections[0].page_width.pt - 2 * Inches(_MARGIN).pt)


def _room(file: Any, points: float, *, has_pictures: bool = False) -> float:
    """The digits in a line, with type of some size, beside any column of pictures."""
    return float(_text_width(file) - has_pictures * Inches(_PICTURES).pt) / (points / 2)


def _add_table(file: Any, cells: Cells) -> None:
    rows = [cells.header, *cells.rows] if cells.has_header else cells.rows
    if not rows:
        return
    has_pictures = bool(cells.pictures)
    fitting = _room(file, 1, has_pictures=has_pictures) / least_width(cells)
    size = Pt(min(math.floor(2 * fitting) / 2, _TABLE_POINTS))  # Word has half points
    digit = size.pt / 2
    widths = [
        Pt(digit * (each + GAP))
        for each in column_widths(cells, _room(file, size.pt, has_pictures=has_pictures))
    ]
    widths += [Pt(Inches(_PICTURES).pt)] if has_pictures else []
    table = file.add_table(0, len(widths))
    table.autofit = False
    margin = str(int(20 * digit * GAP / 2) - 10)  # in twentieths of a point, less some slack for rounding
    margins = _element("tblCellMar", *(_element(side, w=margin, type="dxa") for side in ("left", "right")))
    table._tbl.tblPr.insert_element_before(margins, "w:tblLook")
    for column, width in zip(table.columns, widths, strict=True):
        column.width = width
    for place, values in enumerate(rows, -cells.has_header):
        row = table.add_row()
        row._tr.get_or_add_trPr().extend(
            map(_element, ("cantSplit", "tblHeader") if place < 0 else ("cantSplit",))
        )
        rules = {"top": "10"} if values is rows[0] else {}
        if values is rows[-1] or place < 0:
            rules["bottom"] = "10" if values is rows[-1] else "5"
        for number, (cell, value) in enumerate(zip(row.cells, [*values, ""], strict=False)):
            edges = (
                _element(side, val="single", sz=weight, color="000000") for side, weight in rules.items()
            )
            cell._tc.get_or_add_tcPr().append(_element("tcBorders", *edges))
            paragraph = cell.paragraphs[0]
            if has_pictures:
                cell.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.CENTER
            if number == len(values) and place in cells.pictures and not cells.is_spanned(place):
                _add_picture(paragraph, cells.pictures[place], Inches(_PICTURES) - Pt(digit * GAP))
            paragraph.add_run(text.printable(value)).font.size = size
            style = paragraph.paragraph_format
            style.space_before = Pt(7 if place == cells.summary_from else 1.5)
            style.space_after = Pt(1.5)
            if number < len(values) and cells.numeric[number]:
                style.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if number == 0 and place in cells.indented:
                style.left_indent = Pt(digit * INDENT)
        if cells.is_spanned(place):
            spanning = row.cells[1].merge(row.cells[-1])
            for spare in spanning.paragraphs[1:]:
                spanning._tc.remove(spare._p)
            picture = cells.pictures[place]
            _add_picture(
                spanning.paragraphs[0], picture, min(Inches(picture.width), sum(widths[1:]) - Pt(digit * GAP))
            )
