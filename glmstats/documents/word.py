"""A document as a Word file, with three-rule tables."""

import io
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor

from glmstats import text
from glmstats.documents.model import Bullets, Cells, Code, Document, Gallery, Paragraph, Simple, in_order

#: The width of the text, in inches; and about how many characters of a table fill it at its usual size.
_WIDTH = 6.5
_CHARACTERS = 105
_TABLE_POINTS = 9.5
_LEAST_POINTS = 7
#: A longer label wraps.
_LONGEST_LABEL = 40
_BOX_COLOURS = {"good": "009E73", "warning": "D55E00", "open": "0072B2"}


def word_file(document: Document) -> bytes:
    file = docx.Document()
    file.core_properties.author = file.core_properties.comments = ""
    file.core_properties.title = text.printable(document.title)[:255]
    page = file.sections[0]
    page.left_margin = page.right_margin = Inches(1)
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
        _add_table(file, block)
    elif isinstance(block, Bullets):
        for item in block.items:
            file.add_paragraph(text.printable(item), "List Bullet")
    elif isinstance(block, Gallery):
        paragraph = file.add_paragraph()
        for picture in block.pictures:
            width = Inches(min(picture.width, _WIDTH if len(block.pictures) == 1 else _WIDTH / 2 - 0.05))
            shape = paragraph.add_run().add_picture(io.BytesIO(picture.image("png")), width)
            shape._inline.docPr.set("descr", text.printable(picture.description))
    else:
        run = file.add_paragraph().add_run("\n".join(map(text.printable, block.lines)))
        run.font.name = "Courier New"
        run.font.size = Pt(9)


def _add_paragraph(file: Any, block: Paragraph) -> None:
    paragraph = file.add_paragraph()
    if block.tone in _BOX_COLOURS:
        edge = _element("left", val="single", sz="18", space="6", color=_BOX_COLOURS[block.tone])
        paragraph._p.get_or_add_pPr().append(_element("pBdr", edge))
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


def _widths(cells: Cells) -> list[int]:
    """In characters. Figures never wrap; labels and headings may."""
    widths = []
    for heading, is_numeric, *column in zip(cells.header, cells.numeric, *cells.rows, strict=True):
        longest = max(map(text.width, column), default=0)
        of_heading = max([text.width(heading) // 2 + 2, *map(text.width, heading.split())])
        widths.append(max(longest if is_numeric else min(longest + 2, _LONGEST_LABEL), of_heading) + 4)
    return widths


def _add_table(file: Any, cells: Cells) -> None:
    rows = [cells.header, *cells.rows] if cells.has_header else cells.rows
    if not rows:
        return
    widths = _widths(cells)
    inches = [Inches(_WIDTH * each / max(sum(widths), 0.8 * _CHARACTERS)) for each in widths]
    size = Pt(round(2 * max(_TABLE_POINTS * min(_CHARACTERS / sum(widths), 1), _LEAST_POINTS)) / 2)
    table = file.add_table(0, len(widths))
    table.autofit = False
    for column, width in zip(table.columns, inches, strict=True):
        column.width = width
    for place, values in enumerate(rows, -cells.has_header):
        row = table.add_row()
        row._tr.get_or_add_trPr().extend(
            map(_element, ("cantSplit", "tblHeader") if place < 0 else ("cantSplit",))
        )
        rules = {"top": "10"} if values is rows[0] else {}
        if values is rows[-1] or place < 0:
            rules["bottom"] = "10" if values is rows[-1] else "5"
        for number, (cell, value) in enumerate(zip(row.cells, values, strict=True)):
            edges = (
                _element(side, val="single", sz=weight, color="000000") for side, weight in rules.items()
            )
            cell._tc.get_or_add_tcPr().append(_element("tcBorders", *edges))
            paragraph = cell.paragraphs[0]
            paragraph.add_run(text.printable(value)).font.size = size
            style = paragraph.paragraph_format
            style.space_before = Pt(7 if place == cells.summary_from else 1.5)
            style.space_after = Pt(1.5)
            if cells.numeric[number]:
                style.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if number == 0 and place in cells.indented:
                style.left_indent = Inches(0.15)
