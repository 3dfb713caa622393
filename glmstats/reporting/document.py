"""What a report is made of. All its text is plain; each renderer escapes it."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from glmstats import __version__
from glmstats.tables import Cells, Table


@dataclass(frozen=True)
class Paragraph:
    text: str
    #: "plain"; "caption" above a table; "note" for small print; or a box: "good", "warning" or "open".
    tone: str = "plain"
    #: Words in bold, before the text.
    lead: str = ""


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
    svg: str
    #: In inches.
    width: float


@dataclass(frozen=True)
class Gallery:
    """Pictures that belong side by side."""

    pictures: Sequence[Picture]


Block: TypeAlias = Paragraph | Code | Bullets | Cells | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    formula: str
    sections: Sequence[Section]
    version: str = __version__


def table_blocks(table: Table, most: int = 1000, known: Sequence[str] = ()) -> Iterator[Block]:
    """A table under its title, with those of its notes that are not ``known`` already."""
    if table.title:
        yield Paragraph(table.title, "caption")
    yield table.cells(most, table.attrs.get("digits", 3))
    if len(table) > most:
        yield Paragraph(f"The first {most:,} of {len(table):,} rows are shown.", "note")
    yield from (Paragraph(note, "note") for note in table.notes if note not in known)


def limits(row: Any, shown: Callable[[float], str]) -> str:
    """A table row's limits, corrected for overdispersion where it has those."""
    low, high = (row.get(f"corrected_{side}", row[side]) for side in ("low", "high"))
    return "" if math.isnan(low) else f"{shown(low)} to {shown(high)}"


def with_limits(row: Any, shown: Callable[[float], str]) -> str:
    if math.isnan(row["estimate"]):
        return ""
    return shown(row["estimate"]) + (f" ({ends})" if (ends := limits(row, shown)) else "")


def picture(name: str, description: str, size: tuple[float, float], draw: Callable[[Any], object]) -> Picture:
    """Draw on new axes, and keep the result as SVG whose labels are still text."""
    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    from glmstats.plot.canvas import COLOURS, axes

    image = io.StringIO()
    settings = {
        "svg.fonttype": "none",
        "svg.hashsalt": name,
        "font.size": 9.5,
        "axes.prop_cycle": cycler(color=COLOURS),
    }
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's browser supplies the fonts
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        figure = Figure(size, layout="constrained")
        draw(axes(figure.add_subplot()))
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = image.getvalue()
    return Picture(name, description, svg[svg.index("<svg") :], size[0])
