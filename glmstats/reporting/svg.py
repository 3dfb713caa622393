"""Matplotlib's SVG, with each text measured once for all of a report's pictures."""

import io
from functools import lru_cache
from typing import Any

from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

_UNSTAMPED = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_text_size = lru_cache(4096)(text_to_path.get_text_width_height_descent)


class _Renderer(RendererSVG):
    """Matplotlib would measure a text again for each figure, and again when it saves that."""

    def __init__(self, figure: Figure, stream: io.StringIO) -> None:
        super().__init__(*figure.bbox.size, stream, metadata=_UNSTAMPED)  # type: ignore[no-untyped-call]

    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: Any
    ) -> tuple[float, float, float]:
        return _text_size(s, prop.copy(), ismath)


class Canvas(FigureCanvasSVG):
    """For a figure that has 72 dots to the inch, as SVG has."""

    def get_renderer(self) -> RendererSVG:
        """For measuring."""
        return _Renderer(self.figure, io.StringIO())


def svg_of(figure: Figure) -> bytes:
    stream = io.StringIO()
    renderer = _Renderer(figure, stream)
    figure.draw(renderer)
    renderer.finalize()  # type: ignore[no-untyped-call]
    return stream.getvalue().encode()
