"""Figures, colours, and labels that show the user's text as it was typed."""

import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
lazy from matplotlib import pyplot

from glmstats.core import text
from glmstats.core.errors import InputError

#: Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
MAIN = COLOURS[0]
ACCENT = COLOURS[1]
FAINT = "#8a8f98"
SIZE = (6.4, 4.0)
#: A scatter shows at most this many points, so that a report on a million rows stays small.
MOST_POINTS = 1500
#: An axis label is wrapped at so many letters for each inch of its figure, but not before the second number.
_LETTERS_PER_INCH = 13
_SHORTEST_LINE = 30
_SERIES = "glmstats-series"
_STANDS_ALONE = ContextVar("stands_alone", default=True)
_WIDE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "Microsoft YaHei", "PingFang SC"),
    *("Hiragino Sans GB", "WenQuanYi Zen Hei", "SimHei", "Malgun Gothic", "Arial Unicode MS"),
)


class InlineFigure(Figure):
    """Shows in a notebook exactly once, whether or not it is the cell's result."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        pyplot.close(self)  # or the notebook would show it again at the end of the cell
        return {}


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is None:
        ax = pyplot.figure(figsize=size, layout="constrained", FigureClass=InlineFigure).add_subplot()
    if not isinstance(ax, Axes):
        raise InputError(f"ax takes matplotlib axes, not a {type(ax).__name__}. Give other options by name.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


@cache
def _wide_fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [name for name in _WIDE_FONTS if name in installed][:1]


def as_typed() -> dict[str, Any]:
    """Text properties with no mathematics, and a font for Chinese, Japanese and Korean where there is one."""
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *_wide_fonts()]}


def finish(ax: Axes, x: str, y: str, title: str = "") -> Figure:
    """Label the axes, and return their figure."""
    for axis, words, pixels in zip((ax.xaxis, ax.yaxis), (x, y), ax.figure.bbox.size, strict=True):
        room = int(pixels / ax.figure.dpi * _LETTERS_PER_INCH)
        axis.set_label_text(textwrap.fill(text.printable(words), max(room, _SHORTEST_LINE)), **as_typed())
    ax.set_title(text.printable(title), loc="left", fontsize="medium", **as_typed())
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    return figure


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], place: Any = "best") -> None:
    """The labels are set afterwards, because matplotlib would hide one that begins with an underscore."""
    box = ax.legend(
        handles, ["label"] * len(labels), loc=place, fontsize="small", framealpha=0.8, edgecolor="none"
    )
    for entry, label in zip(box.get_texts(), labels, strict=True):
        entry.set(text=text.printable(label), **as_typed())


def level_ticks(ax: Axes, labels: Sequence[str]) -> None:
    """Levels along the bottom, at 0, 1, 2 and so on."""
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if sum(map(len, labels)) > 36 else {}
    places = range(0, len(labels), len(labels) // 40 + 1)
    ax.set_xticks(places, [text.printable(labels[place]) for place in places], **slant, **as_typed())
    ax.set_xlim(-0.6, len(labels) - 0.4)


def ratio_ticks(axis: Axis, span: float) -> None:
    """Plain numbers on a logarithmic axis. ``span`` is the logarithm of its highest value over its lowest."""
    steps = (1, 2, 5) if span < 4.5 else (1,)
    axis.set_major_locator(ticker.MaxNLocator(5) if span < 1.6 else ticker.LogLocator(subs=steps, numticks=7))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:.8g}"))
    axis.set_minor_locator(ticker.NullLocator())


def add_series(
    ax: Axes, line: Line2D, label: str, place: str, others: Mapping[str, Artist] | None = None
) -> None:
    """Give a line the next colour on its axes. Several get a legend, which also explains ``others``."""
    line.set(gid=_SERIES, label=label)
    lines = series(ax)
    line.set_color(COLOURS[(len(lines) - 1) % len(COLOURS)])
    entries = [*((str(each.get_label()), each) for each in lines), *(others or {}).items()]
    if len(entries) > 1:
        legend(ax, [handle for _, handle in entries], [words for words, _ in entries], place)


def series(ax: Axes) -> list[Line2D]:
    return [line for line in ax.lines if line.get_gid() == _SERIES]


@contextmanager
def without_cautions() -> Iterator[None]:
    """For plots on a page that states the fit's warnings itself."""
    token = _STANDS_ALONE.set(False)
    try:
        yield
    finally:
        _STANDS_ALONE.reset(token)


def caution(status: str | None) -> str:
    """The title that a plot of a fit needs, if any."""
    if status == "separated" and _STANDS_ALONE.get():
        return "Separation: some estimates are infinite; see Firth's method"
    return ""


def data_and_axes(rest: Sequence[Any], data: Any, ax: Axes | None) -> tuple[Any, Axes | None]:
    """After the first argument may come the rows or the probabilities, and the axes."""
    axes = [each for each in (*rest, ax) if isinstance(each, Axes)]
    others = [each for each in (*rest, data) if each is not None and not isinstance(each, Axes)]
    if len(axes) > 1 or len(others) > 1:
        raise InputError(
            "Give a model and any held-out rows, or outcomes and probabilities; and then any axes."
        )
    return next(iter(others), None), next(iter(axes), None)
