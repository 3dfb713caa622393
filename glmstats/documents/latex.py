"""A table as LaTeX to include in a paper, with booktabs' three rules."""

import re

from glmstats import text
from glmstats.documents.model import Cells, Document, Paragraph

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
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "²": "$^2$",
        "×": r"$\times$",
        "−": "$-$",
    }
)
#: A longer table runs over pages.
_ROWS_ON_A_PAGE = 40
#: About how many characters fill a line at each size.
_SIZES = ((75, r"\small"), (90, r"\footnotesize"), (1000, r"\scriptsize"))


def escaped(plain: str) -> str:
    return text.printable(plain).translate(_ESCAPES).replace("--", "-{}-")


def _row(values: list[str], cells: Cells, place: int) -> str:
    written = [
        re.sub(r"-(?=\d)", "$-$", escaped(value)) if is_numeric and place >= 0 else escaped(value)
        for value, is_numeric in zip(values, cells.numeric, strict=True)
    ]
    before = "\\addlinespace\n" if place == cells.summary_from else ""
    indent = r"\quad " if place in cells.indented else ""
    return f"{before}{indent}{' & '.join(written)} \\\\"


def latex_table(document: Document) -> str:
    paragraphs = [block for block in document.blocks if isinstance(block, Paragraph)]
    cells = next(block for block in document.blocks if isinstance(block, Cells))
    captions = [rf"\caption{{{escaped(each.text)}}}" for each in paragraphs if each.tone == "caption"]
    notes = [rf"{escaped(each.text)}\par" for each in paragraphs if each.tone != "caption"]
    width = sum(max(map(text.width, column)) + 2 for column in zip(cells.header, *cells.rows, strict=True))
    size = next((name for most, name in _SIZES if width <= most), _SIZES[-1][1])
    columns = "".join("r" if is_numeric else "l" for is_numeric in cells.numeric)
    head = [r"\toprule", _row(cells.header, cells, -1), r"\midrule"]
    body = [*(_row(values, cells, place) for place, values in enumerate(cells.rows)), r"\bottomrule"]
    foot = [
        r"\par\smallskip",
        r"\noindent\begin{minipage}{\notewidth}\footnotesize",
        *notes,
        r"\end{minipage}",
    ]
    if len(cells.rows) > _ROWS_ON_A_PAGE:
        opening = [
            r"% Needs \usepackage{booktabs, longtable}",
            r"\begingroup\def\notewidth{\linewidth}" + size,
            rf"\begin{{longtable}}{{{columns}}}",
        ]
        head = [*(caption + r" \\" for caption in captions), *head, r"\endfirsthead", *head, r"\endhead"]
        lines = [*opening, *head, *body, r"\end{longtable}", *foot, r"\endgroup"]
    else:
        opening = [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table}[htbp]",
            r"\centering" + size,
            *captions,
            r"\smallskip",
        ]
        lines = [
            *opening,
            rf"\sbox0{{\begin{{tabular}}{{{columns}}}",
            *head,
            *body,
            r"\end{tabular}}\edef\notewidth{\the\wd0}\usebox0",
            *foot,
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"
