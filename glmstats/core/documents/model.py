"""What a document is made of. All its text is plain; each writer escapes it."""

import html
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from glmstats.core import text


class Cells(NamedTuple):
    """A table as text. The first column holds the row labels."""

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    #: The rows that stand beneath a heading; and the first of those that sum the table up.
    indented: Collection[int] = ()
    summary_from: int | None = None
    #: What each cell of a table of results was written from, unrounded.
    values: Sequence[Sequence[object]] = ()
    #: By row, the picture in a last column. The header's row is -1.
    pictures: Mapping[int, Picture] = {}

    @classmethod
    def of_facts(cls, facts: Mapping[str, str], *, numeric: bool = False) -> Cells:
        """Values beside their names, with no header."""
        return cls(["", ""], [[name, value] for name, value in facts.items()], [False, numeric])

    @property
    def has_header(self) -> bool:
        return any(self.header)

    def is_spanned(self, row: int) -> bool:
        """Whether a row has only its label and a picture, which then takes all the other columns."""
        return row >= 0 and row in self.pictures and not any(self.rows[row][1:])

    def with_indents(self, indent: str) -> list[list[str]]:
        return [
            [indent + row[0], *row[1:]] if place in self.indented else row
            for place, row in enumerate(self.rows)
        ]

    def as_text(self) -> str:
        rows = self.with_indents("  ")
        return text.aligned([self.header, *rows] if self.has_header else rows, self.numeric)

    def as_html(self) -> str:
        """For a notebook, which has its own style."""

        def row(cells: list[str], tag: str) -> str:
            sides = ["right" if right else "left" for right in self.numeric]
            inner = (
                f'<{tag} style="text-align:{side}">{html.escape(text.printable(cell))}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{''.join(inner)}</tr>"

        head = f"<thead>{row(self.header, 'th')}</thead>" if self.has_header else ""
        body = "".join(row(cells, "td") for cells in self.with_indents("\N{EM SPACE}"))
        return f"<table>{head}<tbody>{body}</tbody></table>"


@dataclass(frozen=True)
class Paragraph:
    text: str
    #: "plain"; "caption" above a table; "note" for small print; or a box: "good", "warning" or "open".
    tone: str = "plain"
    #: Words in bold, before the text.
    lead: str = ""


@dataclass(frozen=True)
class Figures:
    """A strip of a few large figures, by what each is."""

    values: Mapping[str, str]


@dataclass(frozen=True)
class Code:
    lines: Sequence[str]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Picture:
    name: str
    description: str
    #: Gives the image's bytes in a format.
    image: Callable[[Literal["svg", "png"]], bytes]
    #: In inches.
    width: float

    @property
    def svg(self) -> str:
        source = self.image("svg").decode()
        return source[source.index("<svg") :]


@dataclass(frozen=True)
class Gallery:
    """Pictures that belong side by side."""

    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Illustrated:
    """Some blocks, with a picture beside them where there is room and otherwise after them."""

    blocks: Sequence[Block]
    picture: Picture


class Control(NamedTuple):
    """A list of ``levels`` to choose from, or with none a box for a number."""

    name: str
    label: str
    #: The number, or the place of the level.
    start: str
    levels: Sequence[str] = ()
    hint: str = ""


@dataclass(frozen=True, kw_only=True)
class Calculator:
    """A form that adds up a prediction. A document has at most one."""

    #: What is predicted; and its value before any control is changed.
    quantity: str
    start: str
    controls: Sequence[Control]
    #: The names of the parts that belong to several controls.
    joint_parts: Sequence[str]
    #: The JSON that calculator.js reads.
    tables: str
    notes: Sequence[str]
    #: Gives what stands in its place in a format that runs no script.
    on_paper: Callable[[], Iterable[Block]]


type Simple = Paragraph | Code | Bullets | Cells | Gallery
type Block = Simple | Calculator | Figures | Illustrated


def in_order(blocks: Iterable[Block]) -> Iterator[Simple]:
    """For a format that sets one thing after another."""
    for block in blocks:
        if isinstance(block, Illustrated):
            yield from in_order([*block.blocks, Gallery([block.picture])])
        elif isinstance(block, Figures):
            yield Cells.of_facts(
                {words[0].upper() + words[1:]: each for words, each in block.values.items()}, numeric=True
            )
        elif isinstance(block, Calculator):
            yield from in_order(block.on_paper())
        else:
            yield block


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    #: Detail is folded in HTML, and an appendix in other formats.
    is_detail: bool = False


@dataclass(frozen=True)
class Document:
    """One with no title is a table by itself, between its caption and its notes."""

    title: str
    formula: str
    sections: Sequence[Section]
    footer: str = ""

    @property
    def blocks(self) -> list[Simple]:
        return [block for section in self.sections for block in in_order(section.blocks)]

    @property
    def first_detail(self) -> Section | None:
        return next((section for section in self.sections if section.is_detail), None)
