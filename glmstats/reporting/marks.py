"""A forest plot's marks, as a small picture for each row of a table.

They are drawn here, since a figure of matplotlib's for each row would take most of a report's time.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
lazy from PIL import Image, ImageDraw, ImageFont

from glmstats.core import text
from glmstats.core.arrays import Vector, floats
from glmstats.core.documents.model import Picture
from glmstats.inference.explaining.predictors import round_values
from glmstats.plot.canvas import FAINT, MAIN

#: In points.
WIDTH = 216
_HEIGHT = 15
_MARGIN = 14
_FONT_SIZE = 9
_PIXELS_PER_POINT = 3
_POINTS_PER_INCH = 72
#: A limit further beyond the estimates than this many times their range runs off the scale.
_REACH = 1.0
_MOST_TICKS = 5


class _Shape(NamedTuple):
    """A polygon, in points from the top left."""

    corners: Sequence[tuple[float, float]]
    colour: str


def _box(left: float, right: float, height: float, colour: str) -> _Shape:
    top, bottom = (_HEIGHT - height) / 2, (_HEIGHT + height) / 2
    return _Shape([(left, top), (right, top), (right, bottom), (left, bottom)], colour)


@dataclass(frozen=True)
class Axis:
    """From ``low`` to ``high``, which for ratios are logarithms."""

    low: float
    high: float
    is_ratio: bool

    @classmethod
    def of(cls, values: Vector, *, is_ratio: bool) -> Axis:
        """For rows of an estimate and its two limits."""
        with np.errstate(divide="ignore"):
            values = np.log(values) if is_ratio else values
        estimates = np.append(values[np.isfinite(values[:, 0]), 0], 0)
        known = np.append(values[np.isfinite(values)], 0)
        reach = _REACH * np.ptp(estimates) if len(estimates) > 2 else np.inf
        low, high = max(known.min(), estimates.min() - reach), min(known.max(), estimates.max() + reach)
        room = (high - low) / 12 or 1.0
        return cls(low - room, high + room, is_ratio)

    def _place(self, value: float) -> float:
        with np.errstate(divide="ignore"):
            share = ((np.log(value) if self.is_ratio else value) - self.low) / (self.high - self.low)
        return float(_MARGIN + (WIDTH - 2 * _MARGIN) * np.clip(share, 0, 1))

    def ticks(self) -> Picture:
        values = round_values(self.low, self.high, most=_MOST_TICKS)
        if self.is_ratio and self.high - self.low < 2:
            values = round_values(*np.exp([self.low, self.high]), most=_MOST_TICKS)
        elif self.is_ratio:
            low, high = floats([self.low, self.high]) / np.log(10)
            values = [10**power for power in round_values(low, high, is_whole=True, most=_MOST_TICKS)]
            steps = np.outer(10.0 ** np.arange(-3, 4), [1, 3] if high - low > 1.7 else [1, 2, 5]).ravel()
            values = (
                values
                if high - low > 3
                else steps[(np.log10(steps) > low) & (np.log10(steps) < high)].tolist()
            )
        return _picture(
            "scale",
            "The scale of the marks",
            [],
            [(self._place(each), text.rounded(each)) for each in values],
        )

    def mark(self, name: str, values: Sequence[float], *, is_faint: bool) -> Picture:
        """An estimate with its limits. An arrow stands for what lies off the scale."""
        colour = FAINT if is_faint else MAIN
        null = self._place(float(self.is_ratio))
        estimate, low, high = map(self._place, values)
        shapes = [_box(null - 0.3, null + 0.3, _HEIGHT, FAINT)]
        if not np.isnan(low + high):
            shapes.append(_box(low, high, 1.2, colour))
        for end, side in ((_MARGIN, 1), (WIDTH - _MARGIN, -1)):
            if end in (estimate, low, high):
                middle = _HEIGHT / 2
                shapes.append(
                    _Shape(
                        [(end - side, middle), (end + 5 * side, middle - 3), (end + 5 * side, middle + 3)],
                        colour,
                    )
                )
        if _MARGIN < estimate < WIDTH - _MARGIN:
            shapes.append(_box(estimate - 2.6, estimate + 2.6, 5.2, colour))
        return _picture(name, "The estimate and its limits", shapes, [])


def _picture(name: str, description: str, shapes: list[_Shape], words: list[tuple[float, str]]) -> Picture:
    return Picture(name, description, partial(_image, shapes, words), WIDTH / _POINTS_PER_INCH)


def _image(shapes: list[_Shape], words: list[tuple[float, str]], form: Literal["svg", "png"]) -> bytes:
    baseline = _HEIGHT - 3
    if form == "svg":
        size = f'width="{WIDTH}pt" height="{_HEIGHT}pt" viewBox="0 0 {WIDTH} {_HEIGHT}"'
        parts = [f'<svg xmlns="http://www.w3.org/2000/svg" {size}>']
        for corners, colour in shapes:
            parts.append(
                f'<polygon fill="{colour}" points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in corners)}"/>'
            )
        style = f'font-family="sans-serif" font-size="{_FONT_SIZE}" font-weight="400" text-anchor="middle"'
        parts += [f'<text x="{x:.1f}" y="{baseline}" {style}>{figure}</text>' for x, figure in words]
        return "".join([*parts, "</svg>"]).encode()
    scale = _PIXELS_PER_POINT
    image = Image.new("RGB", (WIDTH * scale, _HEIGHT * scale), "white")
    draw = ImageDraw.Draw(image)
    for corners, colour in shapes:
        draw.polygon([(x * scale, y * scale) for x, y in corners], colour)
    for x, figure in words:
        draw.text(
            (x * scale, baseline * scale), figure, "black", ImageFont.load_default(_FONT_SIZE * scale), "ms"
        )
    stream = io.BytesIO()
    image.save(stream, "png")
    return stream.getvalue()
