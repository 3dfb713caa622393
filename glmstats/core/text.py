"""Numbers and tables as plain text."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

WIDTH = 100
#: Estimates and limits are written out between these sizes.
_TINY = 1e-7
_HUGE = 1e12
_MOST_DECIMALS = 9
_END = r"-?(?:\d+\.?\d*(?:e[-+]?\d+)?|[iI]nf)"
_BAND = re.compile(rf"[(\[](?P<low>{_END}), ?(?P<high>{_END})[)\]]")
#: Control characters, and the others that XML forbids: lone surrogates and two that are no characters.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
#: A comma that could be taken for the end of an item: it is outside brackets, and marks no thousands.
_LOOSE_COMMA = re.compile(r",(?!\d{3}\b)(?![^()\[\]]*[)\]])")
#: Columns that hold counts, which print in full.
_COUNTS = ("n", "events", "df", "rows", "parameters", "rank")

#: An estimate below this share of its limits is a zero that was computed.
_NOISE = 1e-12
#: Text that a spreadsheet would take for a formula, unless it is a signed number.
LIKE_FORMULA = r"^\s*[=+\-@]"


def number(value: float, digits: int = 3) -> str:
    """A number to so many significant digits, without an exponent in the everyday range."""
    if not math.isfinite(value):
        return "n/a" if math.isnan(value) else "inf" if value > 0 else "-inf"
    if value == 0:
        return "0"
    magnitude = math.floor(math.log10(abs(float(f"{value:.{digits - 1}e}"))))
    if not -5 < magnitude < 9:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(digits - 1 - magnitude, 0)}f}"


def decimals_for(estimate: float, *limits: float, least: int = 2) -> int:
    """From ``least``, the fewest at which the estimate has two digits, and limits differ and are not 0."""
    ends = [limit for limit in limits if math.isfinite(limit)]
    for decimals in range(least, _MOST_DECIMALS):
        has_two_digits = not _TINY < abs(estimate) < _HUGE or abs(round(estimate * 10**decimals)) >= 10
        printed = [round(limit, decimals) for limit in ends]
        differ = len(set(printed)) == len(set(ends))
        if (
            has_two_digits
            and differ
            and all(shown != 0 for shown, limit in zip(printed, ends, strict=True) if abs(limit) > _TINY)
        ):
            return decimals
    return (
        _MOST_DECIMALS
        if abs(estimate) >= _TINY and len({round(end, _MOST_DECIMALS) for end in ends}) > 1
        else least
    )


def fixed(value: float, decimals: int) -> str:
    """To so many decimals. What is too large or too small for that gets an exponent, and NaN is blank."""
    if math.isnan(value):
        return ""
    if not abs(value) < _HUGE or 0 < abs(value) < _TINY:
        return number(value, 2)
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


def without_noise(estimate: float, *limits: float) -> float:
    """0, if the estimate is only rounding beside limits on both sides of it."""
    is_noise = len(limits) == 2 and abs(estimate) < _NOISE * min(-limits[0], limits[1])
    return 0.0 if is_noise and all(map(math.isfinite, limits)) else estimate


def figures(estimate: float, *limits: float, digits: int | None = None, least: int = 2) -> list[str]:
    """An estimate and its limits, with the decimals that they share. This is the one rule for digits."""
    estimate = without_noise(estimate, *limits)
    decimals = decimals_for(estimate, *limits, least=least) if digits is None else digits
    return [fixed(value, decimals) for value in (estimate, *limits)]


def interval(estimate: float, *limits: float, digits: int | None = None, least: int = 2) -> str:
    """As in "1.20 (0.95 to 1.52)"."""
    shown, first, last = figures(estimate, *limits, digits=digits, least=least)
    return f"{shown} ({first or '?'} to {last or '?'})" if first or last else shown


def plain(value: Any) -> str:
    """A count, a level or a chosen value, with no trailing zeros."""
    if isinstance(value, bool) or not isinstance(value, Real) or hasattr(value, "label"):
        return str(value)
    return f"{float(value) + 0.0:.12g}"


def rounded(value: float, digits: int = 6) -> str:
    """A computed value, such as a knot, to so many significant digits and with no trailing zeros."""
    return plain(float(f"{value:.{digits}g}"))


def count(value: float) -> str:
    return f"{value:,.0f}" if value % 1 == 0 else number(value, 4)


def unit(size: float) -> str:
    return f"{size:,.12g}"


def counted(value: float, noun: str) -> str:
    return f"{count(value)} {noun if value == 1 else noun + 's'}"


def _has_commas(items: Iterable[str]) -> bool:
    return any(map(_LOOSE_COMMA.search, items))


def separated(items: Iterable[str]) -> str:
    """As in "a, b, c"; or with semicolons, if an item has a comma of its own."""
    items = list(items)
    return ("; " if _has_commas(items) else ", ").join(items)


def joined(words: Sequence[str]) -> str:
    """As in "a, b and c", or "age, in years; sex; and dose"."""
    if len(words) > 1 and _has_commas(words):
        return f"{'; '.join(words[:-1])}; and {words[-1]}"
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def p_value(value: float) -> str:
    return "n/a" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def p_phrase(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {p_value(value)}"


def percent(share: float) -> str:
    """A share of nothing has no percentage."""
    return f"{100 * share:.10g}%" if math.isfinite(share) else "n/a"


def chance(share: float) -> str:
    """A probability as a percentage to one decimal; or near 0 or 1, to two digits of the distance."""
    if not 0 < share < 1:
        return percent(share)
    decimals = 1 - math.floor(math.log10(float(f"{100 * min(share, 1 - share):.1e}")))
    return f"{100 * share:.{min(max(decimals, 1), 10)}f}%"


def is_count_or_test(column: str) -> bool:
    return column in _COUNTS or column.endswith("p_value")


def cell(column: str, value: Any, digits: int = 4) -> str:
    """One cell of a table. What is missing is left blank."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return "" if value is None else str(value)
    if math.isnan(value):
        return ""
    if column.endswith("p_value"):
        return p_value(float(value))
    if column in _COUNTS or isinstance(value, Integral):
        return count(float(value))
    return number(float(value), digits)


def width(text: str) -> int:
    """In the cells of a terminal."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)


def printable(text: str) -> str:
    """Text with the characters spelled out that would steer a terminal, or that no file format can hold."""
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)


def aligned(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> str:
    """Rows of cells in columns, with numbers to the right."""
    rows = [[printable(text) for text in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (room - width(text)) for text, room in zip(row, widths, strict=True)]
        cells = [
            gap + text if right else text + gap for text, gap, right in zip(row, gaps, numeric, strict=True)
        ]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def paragraph(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH, break_long_words=False, break_on_hyphens=False)


def json_number(value: float) -> float | str:
    """JSON has no infinity or NaN, so those are spelled out."""
    return float(value) if math.isfinite(value) else str(float(value))


def level(value: Any) -> str:
    """A factor's level in a reader's words: a truth value as yes or no, and a band without its brackets."""
    value = getattr(value, "label", value)
    if isinstance(value, bool) or value in ("True", "False"):
        return "Yes" if str(value) == "True" else "No"
    if not isinstance(value, str) or not (band := _BAND.fullmatch(value)):
        return plain(value)
    low, high = (float(end) for end in band.group("low", "high"))
    below = f"{'< ' if value[-1] == ')' else ''}{plain(high)}"
    if low == -math.inf:
        return below if value[-1] == ")" else f"≤ {below}"
    if high == math.inf:
        return f"{'>' if value[0] == '(' else '≥'} {plain(low)}"
    return f"{'> ' if value[0] == '(' else ''}{plain(low)} to {below}"
