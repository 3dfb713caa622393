"""Fits a table's columns to a page. Widths are in digits, each of which is half an em."""

import math
import re
from collections.abc import Iterator, Sequence

from glmstats.core import text
from glmstats.core.documents.model import Cells

#: Between columns, and before a level.
GAP = 2
INDENT = 2
#: Labels are not wrapped narrower than the first. A word that is longer than the second may be broken.
_LEAST_LABEL = 22
_LONGEST_WORD = 30
_FIGURE = re.compile(r"[-(<]?(\d|inf)")


def measure(words: str) -> float:
    """A little more than the width in Times or Computer Modern."""
    narrow = sum(character in " .,:;()il" for character in words)
    wide = sum(character.isupper() or character in "mw%<>-+=≤≥×" for character in words)
    return text.width(words) - 0.3 * narrow + 0.6 * wide


def _ranges(cells: Cells) -> Iterator[tuple[float, float]]:
    """Each column's width with its words wrapped, and with nothing wrapped. Figures stay on one line."""
    rows = cells.with_indents("0" * INDENT)
    for heading, is_numeric, *column in zip(cells.header, cells.numeric, *rows, strict=True):
        full = max(map(measure, [heading, *column]))
        longest_word = max(map(measure, " ".join([heading, *column]).split()), default=0)
        if is_numeric:
            figures = [measure(cell) for cell in column if _FIGURE.match(cell)]
            yield max([min(longest_word, _LONGEST_WORD), *figures]), full
        else:
            yield min(max(longest_word + INDENT, _LEAST_LABEL), _LONGEST_WORD, full), full


def least_width(cells: Cells) -> float:
    return sum(least + GAP for least, _ in _ranges(cells))


def column_widths(cells: Cells, room: float) -> list[float]:
    """Without the gaps. The columns that could use any spare room share it."""
    ranges = list(_ranges(cells))
    wanted = sum(full - least for least, full in ranges)
    spare = max(room - least_width(cells), 0)
    share = 1 if spare >= wanted else spare / wanted
    return [full - (1 - share) * (full - least) for least, full in ranges]


def height_in_lines(cells: Cells, room: float) -> int:
    """About how many lines the rows take, once their labels are wrapped."""
    width = max(column_widths(cells, room)[0], 1)
    return sum(max(math.ceil(measure(row[0]) / width), 1) for row in cells.rows)


def panels(cells: Cells, room: float) -> list[Cells]:
    """The table in as many parts as its columns need, each with the row labels."""
    labels, *widths = (least + GAP for least, _ in _ranges(cells))
    parts = [[0]]
    used = labels
    for place, width in enumerate(widths, 1):
        if used + width > room and len(parts[-1]) > 1:
            parts.append([0])
            used = labels
        parts[-1].append(place)
        used += width
    return [_columns(cells, places) for places in parts]


def _columns(cells: Cells, places: Sequence[int]) -> Cells:
    return cells._replace(
        header=[cells.header[place] for place in places],
        rows=[[row[place] for place in places] for row in cells.rows],
        numeric=[cells.numeric[place] for place in places],
        values=(),
    )
