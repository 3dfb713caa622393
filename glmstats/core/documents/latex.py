"""A table as LaTeX to include in a paper, with booktabs' three rules."""

import re
import unicodedata
from collections.abc import Iterator

from glmstats.core import text
from glmstats.core.documents.model import Cells, Document, Paragraph
from glmstats.core.documents.widths import (
    INDENT,
    column_widths,
    height_in_lines,
    least_width,
    measure,
    panels,
)

#: The characters that pdflatex has only in mathematics, and their commands.
_SYMBOLS = {
    **{letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρςστυφχψω"},
    **{letter: unicodedata.name(letter).split()[-1].title() for letter in "ΓΔΘΞΠΣΥΦΨΩ"},
    "λ": "lambda",  # which Unicode spells "lamda"
    "Λ": "Lambda",
    "∆": "Delta",
    "≤": "leq",
    "≥": "geq",
    "×": "times",
    "≈": "approx",
    "≠": "neq",
    "∞": "infty",
    "√": "surd",
    "⋅": "cdot",
}
_ESCAPES = str.maketrans(
    {
        **{each: f"\\{each}" for each in "&%$#_{}"},
        **{each: f"{{{each}}}" for each in "[]*`"},  # these would act after \\, or form a ligature
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": "$<$",
        ">": "$>$",
        "−": "$-$",
        "′": "$'$",
        "\N{THIN SPACE}": r"\,",
        "\N{NARROW NO-BREAK SPACE}": r"\,",
        **{symbol: f"$\\{name}$" for symbol, name in _SYMBOLS.items()},
        **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),  # TeX has only their Latin twins
    }
)
_SCRIPTS = {"<sub>": r"\textsubscript", "<super>": r"\textsuperscript"}
#: The digits in a line of an article at footnote size, and the rows on a page: upright, and turned.
_ROOM = {False: 80, True: 128}
_ROWS_ON_A_PAGE = {False: 40, True: 24}
#: Rounding must not wrap the cell that set its column's width.
_SLACK = 0.1
#: A table of one page is scaled down to fit, from at most this many times the room.
_MOST_SCALED = 1.45


def escaped(plain: str) -> str:
    composed = unicodedata.normalize("NFC", text.printable(plain))
    return "".join(map(_character, composed)).replace("--", "-{}-")


def _character(character: str) -> str:
    script = _SCRIPTS.get(unicodedata.decomposition(character).partition(" ")[0])
    if script is not None:
        return f"{script}{{{unicodedata.normalize('NFKC', character).translate(_ESCAPES)}}}"
    if unicodedata.name(character, "").startswith("GREEK"):  # mathematics has no accented Greek
        character = unicodedata.normalize("NFKD", character)[0]
    return character.translate(_ESCAPES)


def _cell(words: str, width: float, *, is_numeric: bool, is_heading: bool) -> str:
    """Wrapped, if it is wider than its column."""
    written = " ".join(
        escaped(word) if measure(word) <= width else r"\allowbreak{}".join(map(escaped, word))
        for word in words.split(" ")
    )
    if is_numeric and not is_heading:
        written = re.sub(r"(?<![^\s(e])-(?=\d)", "$-$", written)
    if measure(words) <= width:
        return written
    ragged = r"\raggedleft" if is_numeric else r"\raggedright"
    return rf"\parbox[{'b' if is_heading else 't'}]{{{width / 2:.1f}em}}{{{ragged}\strut {written}\strut}}"


def _rows(cells: Cells, room: float) -> Iterator[str]:
    """The header, and then the others."""
    label_width, *widths = column_widths(cells, room)
    for place, row in enumerate([cells.header, *cells.rows], -1):
        is_level = place in cells.indented
        rooms = [label_width - INDENT if is_level else label_width, *widths]
        written = (
            _cell(words, width + _SLACK, is_numeric=is_numeric, is_heading=place < 0)
            for words, width, is_numeric in zip(row, rooms, cells.numeric, strict=True)
        )
        before = "\\addlinespace\n" if place == cells.summary_from else ""
        indent = r"\quad " if is_level else ""
        yield f"{before}{indent}{' & '.join(written)} \\\\"


def _alignment(cells: Cells) -> str:
    return "".join("r" if is_numeric else "l" for is_numeric in cells.numeric)


def _notes(notes: list[str], width: str) -> list[str]:
    return [
        r"\par\smallskip",
        rf"\noindent\begin{{minipage}}{{{width}}}\footnotesize",
        *notes,
        r"\end{minipage}",
    ]


def _floating(cells: Cells, captions: list[str], notes: list[str], room: float) -> list[str]:
    """TeX measures the table, and scales it only if it is wider than the line."""
    header, *rows = _rows(cells, room)
    return [
        r"\begin{table}[htbp]",
        r"\centering\small\setlength{\tabcolsep}{0.5em}",
        *captions,
        r"\smallskip",
        rf"\sbox0{{\begin{{tabular}}{{{_alignment(cells)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi",
        r"\edef\notewidth{\the\wd0}\usebox0",
        *_notes(notes, r"\notewidth"),
        r"\end{table}",
    ]


def _over_pages(cells: Cells, captions: list[str], notes: list[str], room: float) -> Iterator[str]:
    """Such a table cannot be scaled, so columns that do not fit follow in another part."""
    yield r"\begingroup\footnotesize\setlength{\tabcolsep}{0.5em}"
    for place, panel in enumerate(panels(cells, room)):
        header, *rows = _rows(panel, room)
        head = (r"\toprule", header, r"\midrule")
        if place:
            yield r"\addtocounter{table}{-1}"
        yield rf"\begin{{longtable}}{{{_alignment(panel)}}}"
        if not place:
            yield from (caption + r" \\" for caption in captions)
        yield from (*head, r"\endfirsthead", *head, r"\endhead", *rows, r"\bottomrule", r"\end{longtable}")
    yield from (*_notes(notes, r"\linewidth"), r"\endgroup")


def latex_table(document: Document) -> str:
    paragraphs = [block for block in document.blocks if isinstance(block, Paragraph)]
    cells = next(block for block in document.blocks if isinstance(block, Cells))
    captions = [rf"\caption{{{escaped(each.text)}}}" for each in paragraphs if each.tone == "caption"]
    notes = [rf"{escaped(each.text)}\par" for each in paragraphs if each.tone != "caption"]
    width = least_width(cells)

    def floats(is_turned: bool) -> bool:
        height = height_in_lines(cells, _ROOM[is_turned])
        return height <= _ROWS_ON_A_PAGE[is_turned] and width <= _MOST_SCALED * _ROOM[is_turned]

    is_turned = width > _ROOM[False] and not floats(is_turned=False)
    setting, package = (_floating, "graphicx") if floats(is_turned) else (_over_pages, "longtable")
    packages = ["booktabs", package]
    lines = list(setting(cells, captions, notes, _ROOM[is_turned]))
    if is_turned:
        packages.append("pdflscape")
        lines = [r"\begin{landscape}", *lines, r"\end{landscape}"]
    return "\n".join([rf"% Needs \usepackage{{{', '.join(packages)}}}", *lines, ""])
