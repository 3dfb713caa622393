"""What a report is made of. All its text is plain; each renderer escapes it."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from glmstats.tables import Cells


@dataclass(frozen=True)
class Paragraph:
    text: str
    #: "plain"; "note" for small print; or "good" and "warning" for what must not be missed.
    tone: str = "plain"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Picture:
    name: str
    description: str
    svg: str


@dataclass(frozen=True)
class Gallery:
    """Pictures that belong side by side."""

    pictures: Sequence[Picture]


Block: TypeAlias = Paragraph | Bullets | Cells | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    formula: str
    sections: Sequence[Section]
    version: str


def picture(name: str, description: str, size: tuple[float, float], draw: Callable[[Any], object]) -> Picture:
    """Draw on new axes, and keep the result as SVG whose labels are still text."""
    from matplotlib import style
    from matplotlib.figure import Figure

    image = io.StringIO()
    settings = {"svg.fonttype": "none", "svg.hashsalt": name, "font.size": 9.5}
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's browser supplies the fonts
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        figure = Figure(size, layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = image.getvalue()
    return Picture(name, description, svg[svg.index("<svg") :])
