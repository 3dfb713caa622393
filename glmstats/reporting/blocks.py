"""Makes a report's blocks from plots, tables and notes."""

import io
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Literal

lazy from matplotlib import style
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure, SubplotParams
lazy from matplotlib.layout_engine import TightLayoutEngine
lazy from matplotlib.rcsetup import cycler

from glmstats import __version__
from glmstats.core.documents.model import Block, Paragraph, Picture, Section
from glmstats.core.intervals import is_corrected
from glmstats.core.quiet import ignoring_warnings
from glmstats.core.tables import Table
lazy from glmstats.plot.canvas import COLOURS, axes, without_cautions
lazy from glmstats.reporting.svg import Canvas, svg_of

FOOTER = f"Made with glmstats {__version__}."
#: Matplotlib's style belongs to the whole process, so one picture is drawn at a time.
_DRAWING = threading.RLock()
_PRINT_DPI = 220
_POINTS_PER_INCH = 72
#: Left, bottom, right and top. Ticks are chosen for axes of about their final size.
_USUAL_MARGINS = (0.17, 0.16, 0.98, 0.93)
#: Around a picture, in heights of its text.
_PADDING = 0.5


def small_print(notes: Iterable[str]) -> Iterator[Block]:
    return (Paragraph(note, "note") for note in notes)


def picture(
    name: str, description: str, size: tuple[float, float], draw: Callable[[Axes], object]
) -> Picture:
    """Draw on new axes now, and render when the format is known. In SVG the labels are still text."""
    settings = {
        "svg.fonttype": "none",
        "svg.hashsalt": name,
        "font.size": 9.5,
        "axes.titley": 1.0,
        "axes.prop_cycle": cycler(color=COLOURS),
    }
    with _DRAWING, style.context(["default", settings]), without_cautions():
        figure = Figure(size, dpi=_POINTS_PER_INCH, subplotpars=SubplotParams(*_USUAL_MARGINS))
        Canvas(figure)
        draw(axes(figure.add_subplot()))
        # With a rectangle the figure would be measured twice, and with an engine of its own four times.
        with ignoring_warnings():
            TightLayoutEngine(pad=_PADDING, rect=None).execute(figure)  # type: ignore[arg-type]

    @cache
    def image(form: Literal["svg", "png"]) -> bytes:
        # The warnings are of missing glyphs, which the reader's browser supplies.
        with _DRAWING, style.context(["default", settings]), ignoring_warnings():
            if form == "svg":
                return svg_of(figure)
            stream = io.BytesIO()
            figure.savefig(stream, format=form, dpi=_PRINT_DPI, metadata={"Software": None})
            return stream.getvalue()

    return Picture(name, description, image, size[0])


#: Sizes of pictures, in inches.
SMALL = (4.3, 3.1)
SQUARE = (3.25, 3.15)
THIRD = (3.25, 2.6)


def table_blocks(table: Table, most: int = 1000) -> Iterator[Block]:
    """A table with its own footnotes. The model's notes are among the report's warnings."""
    yield from table.blocks(most, with_model_notes=False)
    if is_corrected(table) or "corrected_p_value" in table:
        yield Paragraph("The corrected columns allow for the overdispersion. Use those.", "note")


def sections_of(blocks: Mapping[str, Iterable[Block]], *, is_detail: bool = False) -> list[Section]:
    """Those that have anything to say."""
    return [Section(name, content, is_detail) for name, lazy in blocks.items() if (content := list(lazy))]
