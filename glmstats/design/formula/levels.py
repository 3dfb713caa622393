"""Factor levels: learning them, matching new values to them, and refusing text that is no factor."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices, Vector
from glmstats.core.errors import InputError, in_rows, listing, nearest
from glmstats.core.spelling import either
from glmstats.design.columns import Categories, Column, Columns, Kind
from glmstats.design.formula.expressions import EXACT_INTEGERS_BELOW, written

#: The level of the rows that have none, where missing values are kept.
MISSING = "(missing)"
_NUMBER = re.compile(r"\s*[-+−(]?\s*[$€£¥]?\s*(\d[\d,.'  ]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£¥)]?\s*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th)?"
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)",
    r"\d{4}年\d\d?月\d\d?日",
    rf"{_DAY}[-/. ]*{_MONTH}[-/, ]*\d{{2,4}}",
    rf"{_MONTH} {_DAY},? \d{{2,4}}",
    r"-?\d+ days(?= .*:)",  # a duration, as pandas prints it
)
_DATE = re.compile(rf"\s*([a-z]+,? )?({'|'.join(_DATES)})([T, ]+\+?\d\d?:\d\d.*)?\s*", re.IGNORECASE)
#: Months and clock times. A few of them are a natural factor; more than this many are a time axis.
_PERIOD = re.compile(rf"\s*((19|20)\d\d[-/][01]\d|{_MONTH}[-/ ]\d{{2,4}}|\d\d?:\d\d.*)\s*", re.IGNORECASE)
_MOST_PERIODS = 24
#: Text with more distinct fractional numbers than this is a measurement, not a set of doses or grades.
_MOST_FRACTIONS = 12
#: A factor is an identifier when it has more than this many levels and nearly one for each row.
_IDENTIFIER_LEVELS = 60
_IDENTIFIER_SHARE = 0.9
#: Text is taken for dates, or for numbers, when at least this share of its rows read as such.
_MAJORITY = 0.5
#: Of several unusable columns, so many get their full reason. The others are only named.
_MOST_REASONS = 10


class UnusableColumnError(InputError):
    """A column cannot be a predictor as it stands. The arguments are its name and the reason."""

    def __str__(self) -> str:
        return str(self.args[1])


class UnseenLevelError(InputError):
    """Some rows have a level that a model does not know."""


def all_unusable(refusals: Sequence[UnusableColumnError]) -> InputError:
    """One error that names every unusable column, so that one edit of the formula mends them all."""
    if len(refusals) == 1:
        return refusals[0]
    names = [written(refusal.args[0]) for refusal in refusals]
    reasons = "\n".join(map(str, refusals[:_MOST_REASONS]))
    return InputError(
        f"{len(names)} columns cannot be used as they stand. To leave them out, end the formula "
        f"with: - {' - '.join(names)}\n{reasons}"
    )


def as_number(level: Level) -> float | None:
    """The number that a level spells, if any."""
    if isinstance(level, str):
        level = {"true": 1, "false": 0}.get(level.lower(), level)
    try:
        number = float(level)
    except ValueError:
        return None
    return number if np.isfinite(number) and "_" not in str(level) else None


def categories_of(columns: Columns, name: str) -> Categories:
    """A named column as a factor."""
    return as_categories(columns[name], columns.kinds.get(name, "float"), name)


def as_categories(column: Column, kind: Kind, name: str) -> Categories:
    """A column's distinct values as levels, in order."""
    if isinstance(column, Categories):
        return column
    codes, distinct = pd.factorize(column, sort=True)
    if np.abs(distinct).max(initial=0) >= EXACT_INTEGERS_BELOW:
        raise InputError(f"{name!r} has numbers too long to tell apart as levels. Convert it to text first.")
    convert = {"bool": bool, "int": int}.get(kind, float)
    return Categories(codes, tuple(map(convert, distinct.tolist())))


def as_numbers(column: Column, name: str, labels: Sequence[Any]) -> Vector:
    """A column that has to be numeric. Text passes only if all of it spells numbers."""
    if not isinstance(column, Categories):
        return column
    numbers = [as_number(level) for level in column.levels]
    wrong = np.array([*(number is None for number in numbers), False])[column.codes]
    if wrong.any() and column.declared:
        codes = either(python=f"gs.read(..., codes=[{name!r}])", shell=f"--codes {name}")
        raise InputError(
            f"{name!r} must be numeric here, but it holds labels {in_rows(wrong, labels, column.labels())}. "
            f"Give each label a number. For a Stata, SPSS or SAS file, {codes} keeps the file's own."
        )
    if wrong.any():
        raise InputError(
            f"{name!r} must be numeric here, but it holds text {in_rows(wrong, labels, column.labels())}. "
            "Correct those cells, or set them to missing to leave the rows out."
        )
    return np.array([*numbers, None], dtype=np.float64)[column.codes]


def _number_meant(level: Level) -> float | None:
    """As ``as_number``, with a fraction that float32 has rounded, such as 0.10000000149, as it was typed."""
    number = as_number(level)
    if number is None or number % 1 == 0 or float(np.float32(number)) != number:
        return number
    return float(str(np.float32(number)))


def positions(values: Sequence[Level], levels: Sequence[Level]) -> Indices:
    """Where each value stands among the levels, or -1. The number 2 and the text "2" are one level."""
    exact = {level: index for index, level in enumerate(levels)}
    indices = [exact.get(value, -1) for value in values]
    if -1 in indices:
        by_number: dict[float | None, list[int]] = defaultdict(list)
        for index, level in enumerate(levels):
            by_number[_number_meant(level)].append(index)
        by_number.pop(None, None)
        for index, value in enumerate(values):
            if indices[index] < 0 and len(matches := by_number.get(_number_meant(value), [])) == 1:
                indices[index] = matches[0]
    return np.array(indices, dtype=np.intp)


def recode(column: Categories, levels: tuple[Level, ...], name: str, labels: Sequence[Any]) -> Indices:
    """Codes into the levels that a model knows. Any other level is refused by name."""
    if column.levels == levels:
        return column.codes
    codes = positions(column.levels, levels).take(column.codes)
    if (unseen := codes < 0).any():
        unknown = column[unseen].observed().levels
        raise UnseenLevelError(
            f"{name!r} has a level that the model does not know, {listing(map(repr, unknown))}, "
            f"{in_rows(unseen, labels)}.{nearest(str(unknown[0]), map(str, levels))} "
            f"The known levels are {listing(map(repr, levels), 10)}. Recode those rows or leave them out."
        )
    return codes


def spells_numbers(levels: Sequence[Level]) -> bool:
    """Whether every level is text that reads as a number."""
    return all(isinstance(level, str) and _NUMBER.fullmatch(level) for level in levels)


def check_text(column: Categories, name: str, labels: Sequence[Any]) -> None:
    """Refuse text that became a factor by accident: numbers with a stray cell, or dates."""
    texts = [str(level) for level in column.levels]
    as_factor = f"If its values really are categories, write C({written(name)})."
    is_long = len(texts) > _MOST_PERIODS
    dates = np.array([bool(_DATE.fullmatch(text) or (is_long and _PERIOD.fullmatch(text))) for text in texts])
    if dates.any() and dates[column.codes].mean() >= _MAJORITY:
        raise UnusableColumnError(
            name,
            f"{name!r} holds dates or times, such as {texts[int(dates.argmax())]!r}. Add a column with the "
            f"number you mean, such as the year or the days since a start. {as_factor}",
        )
    numeric = np.array([bool(_NUMBER.fullmatch(text)) for text in texts])
    if not numeric.any() or numeric[column.codes].mean() < _MAJORITY:
        return
    stray = np.array([as_number(text) is None and text != MISSING for text in texts])
    if stray.any():
        raise UnusableColumnError(
            name,
            f"{name!r} is mostly numbers, but holds text "
            f"{in_rows(stray[column.codes], labels, column.labels())}. Correct those cells, or set them to "
            f"missing to leave the rows out. {as_factor}",
        )
    if sum(number % 1 != 0 for number in filter(None, map(as_number, texts))) > _MOST_FRACTIONS:
        raise UnusableColumnError(
            name, f"{name!r} holds numbers stored as text. Convert it with pd.to_numeric. {as_factor}"
        )


def check_not_identifier(name: str, levels: int, observations: float) -> None:
    """Refuse a factor that gives nearly every observation a level of its own."""
    if levels > _IDENTIFIER_LEVELS and levels > _IDENTIFIER_SHARE * observations:
        raise UnusableColumnError(
            name,
            f"{name!r} has {levels:,} levels in {observations:,.0f} rows, so it looks like an "
            "identifier, and as a factor it would fit each row by itself. Take it out of the formula, "
            "or group its levels.",
        )


def look_alikes(levels: Sequence[Level]) -> list[list[Level]]:
    """Groups of levels that differ only in letter case or in the spaces around them."""
    groups: dict[str, list[Level]] = defaultdict(list)
    for level in levels:
        groups[str(level).strip().casefold()].append(level)
    return [group for group in groups.values() if len(group) > 1]
