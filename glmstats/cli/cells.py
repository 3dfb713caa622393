"""Gives a sheet's columns their types: numbers in any common spelling, truth values, or text."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from glmstats import text
from glmstats.cli.sheets import Reading, Sheet, fold, tidy
from glmstats.errors import InputError, MissingColumnError, in_rows, listing, missing_column

#: Cells that mean "missing" in any column, and, in any letter case, those that do so among numbers.
_MISSING_TEXT = ("NA", "N/A", "n/a", "#N/A", "NULL", "NaN", "<NA>", "\\N")
_MISSING_NUMBER = (*(cell.lower() for cell in _MISSING_TEXT), "?", ".", "none", "missing", "n.a.")
_CURRENCY = "$€£¥"
#: Cells that a sample needs to show a file's decimal mark.
_SAMPLE = 2000


def _pattern(decimal: str) -> str:
    """Numbers with this decimal mark. The other mark, a space or an apostrophe may group thousands."""
    point, group = "\\" + decimal, "[" + ("," if decimal == "." else ".") + " '’\u00a0\u202f]"
    grouped = rf"[1-9]\d{{0,2}}({group}\d{{3}})+"
    money = f"[{_CURRENCY}]"
    size = rf"((\d+|{grouped})({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"
    return rf"^[-+−]?({money} ?)?[-−]?{size}([ \x{{a0}}]?{money})?$"


def _matches(cells: Any, pattern: str) -> np.ndarray:
    return np.asarray(pc.fill_null(pc.match_substring_regex(cells, pattern), False))


def _any(flags: Any) -> bool:
    return bool(pc.any(flags).as_py())


class Typer:
    """Turns the columns that a model needs into a frame, and notes each liberty that it takes."""

    def __init__(self, sheet: Sheet, reading: Reading) -> None:
        self.sheet, self.reading, self.notes = sheet, reading, list(sheet.notes)
        self.names = [tidy(name) for name in sheet.header]

    def position(self, name: str) -> int:
        """Where a column is. Its letter case may differ from the header's, if that leaves no doubt."""
        found = [index for index, own in enumerate(self.names) if own == name]
        found = found or [index for index, own in enumerate(self.names) if fold(own) == fold(name)]
        if len(found) > 1:
            raise InputError(
                f"{self.sheet.source} has {len(found)} columns named {name!r}. Rename all but one."
            )
        if not found:
            raise self._not_found(name)
        return found[0]

    def _not_found(self, name: str) -> MissingColumnError:
        message = str(missing_column(name, self.names)).replace("in the data", f"in {self.sheet.source}")
        if self.sheet.legacy_encoding:
            message += (
                f" The file was read as {self.sheet.legacy_encoding}; if that is wrong, set --encoding."
            )
        if self.reading.names is None and not self.sheet.is_typed:
            message += " If the file has no header, name its columns with --names."
        return MissingColumnError(message)

    def frame(
        self, names: Iterable[str], as_labels: Collection[str], known: Mapping[str, list[str]]
    ) -> pd.DataFrame:
        """``as_labels`` columns are categories, and may mix any cells. ``known`` levels are text."""
        columns = {}
        for name in names:
            cells = self.sheet.columns[self.position(name)]
            typed = (
                cells if self.sheet.is_typed else self._typed(name, cells, name in as_labels, known.get(name))
            )
            if pa.types.is_dictionary(typed.type) and not typed.type.ordered:  # its order is an accident
                typed = typed.cast(typed.type.value_type)
            columns[name] = typed.to_pandas(integer_object_nulls=True).array
        return pd.DataFrame(columns, pd.Index(self.sheet.rows), copy=False)

    def _typed(self, name: str, raw: Any, as_labels: bool, levels: list[str] | None) -> Any:
        if levels is None and (plain := self._plain_numbers(raw)) is not None:
            return plain
        cells, given = pc.utf8_trim_whitespace(raw), self.reading.missing
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
        marks = (
            pc.is_in(pc.utf8_lower(cells), pa.array(_MISSING_NUMBER))
            if given is None
            else pc.is_in(cells, pa.array(given, pa.string()))
        )
        if (
            levels is None
            and (values := self._values(name, pc.if_else(marks, None, cells), as_labels)) is not None
        ):
            self._note_missing(name, cells, marks)
            return values
        marks = pc.is_in(cells, pa.array(_MISSING_TEXT)) if given is None else marks
        is_known = pc.is_in(raw, pa.array(levels or [], pa.string()))
        marks = pc.and_not(marks, is_known)
        self._note_missing(name, cells, marks)
        return pc.if_else(marks, None, pc.if_else(is_known, raw, _composed(cells)))

    def _plain_numbers(self, cells: Any) -> Any:
        """The usual column, by one cast: it has nothing to trim, no marks and no grouping."""
        if self.reading.missing is not None or self.decimal is None:
            return None
        if self.decimal == ",":
            if _any(pc.match_substring(cells, ".")):
                return None
            cells = pc.replace_substring(cells, ",", ".")
        if _any(empty := pc.equal(cells, "")):
            cells = pc.if_else(empty, None, cells)
        try:
            pc.cast(cells[:50], pa.float64())  # text fails here at once
            numbers = pc.cast(cells, pa.float64())
        except pa.ArrowInvalid:
            return None
        if not pc.all(pc.is_finite(numbers)).as_py():
            return None
        return numbers if _any(pc.not_equal(numbers, pc.floor(numbers))) else _whole(cells, numbers)

    def _note_missing(self, name: str, cells: Any, marks: Any) -> None:
        if _any(marks) and self.reading.missing is None:
            found = pc.filter(cells, marks)
            spellings = listing(map(repr, pc.unique(found).to_pylist()))
            self.notes.append(
                f"In {name}, {spellings} was read as missing in {text.counted(len(found), 'row')}; "
                f"--missing sets that."
            )

    @cached_property
    def _evidence(self) -> set[str]:
        """The decimal marks that some column can only be read with."""
        found = set()
        for column in self.sheet.columns:
            cells = pc.utf8_trim_whitespace(column[:_SAMPLE])
            point, comma = (_matches(cells, _pattern(mark)) for mark in ".,")
            if (point | comma).mean() >= 0.5:
                found |= {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}
        return found

    @cached_property
    def decimal(self) -> str | None:
        """The file's decimal mark, or None if it could be either."""
        if self.reading.decimal or self.sheet.is_typed:
            return self.reading.decimal or "."
        if len(self._evidence) == 1:
            return next(iter(self._evidence))
        return "." if self.sheet.separator != ";" and not self._evidence else None

    @property
    def settled_decimal(self) -> str | None:
        """The decimal mark, if it was given or the cells prove it."""
        return self.decimal if self.reading.decimal or len(self._evidence) == 1 else None

    def _values(self, name: str, cells: Any, as_labels: bool) -> Any:
        """Truth values or numbers, or None for text."""
        present = np.asarray(pc.is_valid(cells))
        lower = pc.utf8_lower(cells)
        if present.any() and np.asarray(pc.is_in(lower, pa.array(["true", "false"])))[present].all():
            return pc.equal(lower, "true")
        if present.any() and not _any(pc.match_substring_regex(pc.unique(cells), r"\d")):
            return None
        endless = _matches(lower, r"^[-+]?inf(inity)?$")
        readable = {mark: _matches(cells, _pattern(mark)) | endless for mark in ".,"}
        numeric = np.logical_or.reduce(list(readable.values()))
        marks = [mark for mark, fits in readable.items() if fits[present].all()]
        if not marks:
            if as_labels or numeric.sum() < present.sum() / 2:
                return None
            raise self._stray(name, cells, present & ~max(readable.values(), key=np.sum))
        mark = marks[0] if len(marks) == 1 else self._choose(name, cells, as_labels)
        if mark is None:
            return None
        if (grouped := _matches(cells, "," if mark == "." else r"\.")).any():
            example = cells[int(grouped.argmax())].as_py()
            self.notes.append(
                f"In {name}, {example!r} was read as thousands, with {mark!r} as the decimal mark."
            )
        plain = pc.replace_substring_regex(
            cells, "[" + ("," if mark == "." else ".") + f" '’\u00a0\u202f+{_CURRENCY}]", ""
        )
        plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
        try:
            return _whole(plain, pc.cast(plain, pa.float64()))
        except pa.ArrowInvalid:
            raise self._stray(name, cells, _matches(plain, "^--")) from None

    def _choose(self, name: str, cells: Any, as_labels: bool) -> str | None:
        """The decimal mark of a column, such as 1,234 or 1.234, that can be read both ways."""
        points, commas = _matches(cells, r"\."), _matches(cells, ",")
        if not (points | commas).any():
            return "."
        mark = self.decimal if self.reading.decimal or self._evidence or not commas.any() else None
        if mark is None and as_labels:
            return None
        if mark is None:
            raise InputError(
                f"{name!r} in {self.sheet.source} can be read with a decimal mark or with thousands "
                f"{in_rows(points | commas, self.sheet.rows, np.asarray(cells))}. Say which mark is "
                f"decimal: --decimal . or --decimal ,"
            )
        return mark

    def _stray(self, name: str, cells: Any, wrong: np.ndarray) -> InputError:
        return InputError(
            f"{name!r} in {self.sheet.source} is mostly numbers, but holds something else "
            f"{in_rows(wrong, self.sheet.rows, np.asarray(cells))}. Correct those cells, or list them with "
            f"--missing to leave the rows out. If its values really are categories, write C({name})."
        )


def _composed(cells: Any) -> Any:
    """Text with its accents composed, so that the two ways of storing an é are one level."""
    distinct = pc.drop_null(pc.unique(cells))
    composed = [unicodedata.normalize("NFC", cell) for cell in distinct.to_pylist()]
    return pa.array(composed, pa.string()).take(pc.index_in(cells, distinct))


def _whole(cells: Any, numbers: Any) -> Any:
    """Whole numbers as integers. Codes with leading zeros, or too long for a float, stay text."""
    if not pc.all(pc.match_substring_regex(cells, r"^[-+]?\d+$")).as_py():
        return numbers
    if _any(pc.match_substring_regex(cells, r"^0\d|\d{16}")):
        return cells
    return pc.cast(numbers, pa.int64())
