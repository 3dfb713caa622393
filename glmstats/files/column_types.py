"""Gives a table's columns their types: numbers in any common spelling, truth values, labels or text."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from glmstats.core import text
from glmstats.core.arguments import Codebook
from glmstats.core.arrays import Mask
from glmstats.core.errors import InputError, MissingColumnError, in_rows, listing, nearest
from glmstats.core.spelling import option
from glmstats.core.word_pairs import affirmative
from glmstats.files import numbers
from glmstats.files.numbers import NUMBER, PERCENT_SIGN, THOUSANDS_MARK, matches
from glmstats.files.raw_table import ArrowColumn, RawTable, ReadingNote, ReadOptions, fold, keyword, tidy

#: Cells that mean "missing" in any column, and, in any letter case, those that do so among numbers.
_MISSING_TEXT = ("NA", "N/A", "n/a", "#N/A", "NULL", "NaN", "<NA>", "\\N")
_MISSING_NUMBER = (*(cell.lower() for cell in _MISSING_TEXT), "?", ".", "none", "missing", "n.a.")
#: Among text these stay levels, with a note. "None" is too often a real answer to be one of them.
_PERHAPS_MISSING = {*_MISSING_NUMBER, "-", "--", "..", "??"} - {"none"}
_TEXT = (pa.string(), pa.large_string())
#: Cells that a sample needs to show a file's decimal mark.
_SAMPLE = 2000


class ColumnParser:
    """Turns a table's columns into pandas', and notes each liberty that it takes."""

    def __init__(self, table: RawTable, options: ReadOptions) -> None:
        self.table = table
        self.options = options
        self.notes = list(table.notes)
        self.names = [tidy(name) for name in table.header]
        self._has_usual_marks = not isinstance(options.missing, tuple)
        self._listed_everywhere = options.missing if isinstance(options.missing, tuple) else ()
        by_column = options.missing if isinstance(options.missing, Mapping) else {}
        self._listed = {self.position(name): cells for name, cells in by_column.items()}
        self._coded = set(map(self.position, options.codes if isinstance(options.codes, tuple) else ()))

    def position(self, name: str) -> int:
        """Where a column is. Its letter case may differ from the header's, if that leaves no doubt."""
        positions = [index for index, each in enumerate(self.names) if each == name]
        positions = positions or [index for index, each in enumerate(self.names) if fold(each) == fold(name)]
        if len(positions) > 1:
            raise InputError(
                f"{self.table.source} has {len(positions)} columns named {name!r}. Rename all but one."
            )
        if positions:
            return positions[0]
        message = (
            f"There is no column {name!r} in {self.table.source}.{nearest(name, self.names)} "
            f"The columns are {listing(map(repr, self.names), 12)}.{self._doubt_about_encoding()}"
        )
        if self.options.names is None and not self.table.is_typed:
            message += f" If the file has no header, name its columns with {keyword('names')}."
        raise MissingColumnError(message)

    def frame(
        self,
        names: Iterable[str],
        as_labels: Collection[str] = (),
        known_levels: Mapping[str, Sequence[str]] | None = None,
    ) -> pd.DataFrame:
        """Some columns, indexed by the rows' numbers. One error names all that cannot be used.

        Columns in ``as_labels`` are categories, and may mix any cells. Those with ``known_levels`` are text.
        """
        columns = {}
        problems = []
        for name in names:
            try:
                levels = (known_levels or {}).get(name)
                position = self.position(name)
                columns[name] = self.column(position, name, as_labels=name in as_labels, levels=levels)
            except InputError as error:
                problems.append(error)
        if len(problems) == 1:
            raise problems[0]
        if problems:
            lines = [f"{len(problems)} columns cannot be used.", *(f"- {error}" for error in problems)]
            raise InputError("\n".join(lines))
        frame = pd.DataFrame(columns, pd.Index(self.table.rows), copy=False)
        frame.attrs = self.labels(columns)
        return frame

    def labels(self, names: Iterable[str]) -> dict[str, Any]:
        """For a frame's ``attrs``: the columns' labels, and the code of each value label."""
        labels = {}
        codes = Codebook()
        for name in names if self.table.labels or self.table.value_labels else ():
            saved = self.table.header[self.position(name)]
            if saved in self.table.labels:
                labels[name] = self.table.labels[saved]
            if levels := self.table.value_labels.get(saved):
                codes[name] = {level: code for code, level in levels.items()}
        return {"labels": labels, "codes": codes} if codes else {"labels": labels}

    def column(
        self, position: int, name: str, *, as_labels: bool = False, levels: Sequence[str] | None = None
    ) -> pd.api.extensions.ExtensionArray:
        """One column, which messages call ``name``. Given ``levels``, even none, it is read as text."""
        cells = self.table.columns[position]
        listed = set(self._listed.get(position, self._listed_everywhere)) - {""}
        for code, level in self.table.value_labels.get(self.table.header[position], {}).items():
            if listed & {level, level.removesuffix(f" ({text.plain(code)})")}:
                listed.add(text.plain(code))
        blanked = 0
        if not self.table.is_typed:
            if listed := listed.difference(levels or ()):
                is_listed = _among(pc.utf8_trim_whitespace(cells), listed)
                blanked = int(np.count_nonzero(is_listed))
                cells = pc.if_else(is_listed, "", cells)
            values = self._values(name, cells, as_labels) if levels is None else None
            cells = self._text(name, cells, levels or ()) if values is None else values
        if listed:  # by value too, since -99 is also -99.0
            is_listed = _is_listed(cells, listed)
            blanked += int(is_listed.sum())
            cells = pc.if_else(is_listed, None, cells)
        if blanked:
            self.note(f"In {name}, {keyword('missing')} blanked {text.counted(blanked, 'cell')}.")
        cells = self.labelled(position, cells)
        if cells.type in _TEXT and levels is None and not as_labels:
            self._check_affix(name, cells)
        if cells.null_count and (pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)):
            nullable = pd.array(pa.array([], cells.type).to_numpy(zero_copy_only=False)).dtype
            return cells.to_pandas(types_mapper=lambda _: nullable).array
        return cells.to_pandas().array

    def labelled(self, position: int, cells: ArrowColumn) -> ArrowColumn:
        """Ordered levels if most of the distinct values have labels; or else the values, with a note."""
        labels = self.table.value_labels.get(self.table.header[position])
        if not labels or self.options.codes is True or position in self._coded:
            return cells
        name = self.names[position]
        codes = sorted(pc.unique(cells).drop_null().to_pylist())
        meanings = [f"{text.plain(code)} is {labels[code]!r}" for code in codes if code in labels]
        if 2 * len(meanings) <= len(codes):
            if meanings:
                self.warn(
                    f"{name} keeps its values, since few have labels: {listing(meanings)}. If any of these "
                    f"mean missing, list them with {keyword('missing')}."
                )
            return cells
        levels = [labels.get(code, text.plain(code)) for code in codes]
        if affirmative(levels) == 0:
            codes.reverse()
            levels.reverse()
            self.note(f"{name} is ordered {levels[0]!r}, {levels[1]!r}, although {listing(meanings)}.")
        distinct = pa.array(levels).dictionary_encode()
        places = distinct.indices.take(pc.index_in(cells, pa.array(codes, cells.type)))
        return pa.DictionaryArray.from_arrays(places, distinct.dictionary, ordered=True)

    @cached_property
    def _proven_decimals(self) -> set[str]:
        """The decimal marks that some column can only be read with."""
        proven = set()
        for column in self.table.columns:
            cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(column[:_SAMPLE]), PERCENT_SIGN, "")
            with_point = matches(cells, NUMBER["."])
            with_comma = matches(cells, NUMBER[","])
            if np.count_nonzero(with_point | with_comma) >= len(cells) / 2:
                if (with_point & ~with_comma).any():
                    proven.add(".")
                if (with_comma & ~with_point).any():
                    proven.add(",")
        return proven

    @cached_property
    def settled_decimal(self) -> str | None:
        """The file's decimal mark, if it was given or the cells prove it."""
        if self.options.decimal or self.table.is_typed:
            return self.options.decimal or "."
        return next(iter(self._proven_decimals)) if len(self._proven_decimals) == 1 else None

    @cached_property
    def decimal(self) -> str | None:
        """The settled decimal mark, or a point if nothing speaks against one. None if it could be either."""
        if self.settled_decimal is None and not self._proven_decimals and self.table.separator != ";":
            return "."
        return self.settled_decimal

    def _text(self, name: str, raw: ArrowColumn, levels: Sequence[str]) -> ArrowColumn:
        """Trimmed text. A cell that is exactly one of the ``levels`` is kept as it is."""
        cells = _trimmed(raw)
        marks = _MISSING_TEXT if self._has_usual_marks else ()
        is_known = _among(raw, levels)
        is_missing = pc.and_not(_among(cells, marks), is_known)
        self._note_missing(name, cells, is_missing)
        cells = pc.if_else(is_missing, None, cells)
        distinct = pc.drop_null(pc.unique(cells))
        # The two ways of storing an é are one level.
        composed = [unicodedata.normalize("NFC", cell) for cell in distinct.to_pylist()]
        doubtful = [cell for cell in composed if cell.lower() in _PERHAPS_MISSING and cell not in levels]
        if doubtful and self._has_usual_marks:
            self.note(
                f"In {name}, {listing(map(repr, doubtful))} was read as a level. "
                f"If it means missing, list it with {keyword('missing')}."
            )
        return pc.if_else(is_known, raw, pa.array(composed, pa.string()).take(pc.index_in(cells, distinct)))

    def _values(self, name: str, raw: ArrowColumn, as_labels: bool) -> ArrowColumn | None:
        """Truth values or numbers, or None if the column is text."""
        if self.decimal is not None and (plain := numbers.plain_numbers(raw, self.decimal)) is not None:
            return plain
        trimmed = _trimmed(raw)
        lower = pc.utf8_lower(trimmed)
        is_missing = _among(lower, _MISSING_NUMBER if self._has_usual_marks else ())
        cells = pc.if_else(is_missing, None, trimmed)
        words = pc.drop_null(pc.unique(pc.if_else(is_missing, None, lower)))
        if pc.all(_among(words, ("true", "false"))).as_py():
            values = pc.equal(pc.utf8_lower(cells), "true")
        elif len(words) == 0 or matches(words, r"\d").any():
            values = self._numbers(name, cells, as_labels)
        else:
            values = None
        if values is not None:
            self._note_missing(name, trimmed, is_missing)
        return values

    def _numbers(self, name: str, cells: ArrowColumn, as_labels: bool) -> ArrowColumn | None:
        """The numbers in trimmed cells, or None if most are text. A few cells of text are refused."""
        is_present = np.asarray(pc.is_valid(cells))
        has_percent = matches(cells, PERCENT_SIGN)
        is_percentage = not as_labels and has_percent.sum() > is_present.sum() / 2
        bare = pc.replace_substring_regex(cells, PERCENT_SIGN, "") if is_percentage else cells
        is_infinite = matches(bare, r"(?i)^[-+]?inf(inity)?$")
        readable = {mark: matches(bare, pattern) | is_infinite for mark, pattern in NUMBER.items()}
        if is_percentage:  # a bare 0.5 among percentages could mean 0.5% or 50%
            readable = {mark: is_read & has_percent for mark, is_read in readable.items()}
        marks = [mark for mark, is_read in readable.items() if is_read[is_present].all()]
        if not marks:
            if as_labels or (readable["."] | readable[","]).sum() < is_present.sum() / 2:
                return None
            is_wrong = is_present & ~max(readable.values(), key=np.count_nonzero)
            raise InputError(
                f"{name!r} in {self.table.source} is mostly numbers, but holds something else "
                f"{in_rows(is_wrong, self.table.rows, np.asarray(cells))}.{self._doubt_about_encoding()} "
                f"Correct those cells, or list them with {keyword('missing')} to leave the rows out. "
                f"If its values really are categories, write C({name})."
            )
        decimal = marks[0] if len(marks) == 1 else self._choose_decimal(name, cells, as_labels)
        if decimal is None:
            return None
        self._note_spelling(name, cells, decimal, is_percentage)
        values = numbers.as_numbers(bare, decimal)
        return pc.cast(values, pa.float64()) if is_percentage else values  # 05% is no code

    def _choose_decimal(self, name: str, cells: ArrowColumn, as_labels: bool) -> str | None:
        """The decimal mark of a column, such as 1,234 or 1.234, that can be read both ways.

        If nothing tells, labels stay text, which None stands for, and numbers are refused.
        """
        has_mark = matches(cells, "[.,]")
        if not has_mark.any():
            return "."
        decimal = self.settled_decimal if matches(cells, ",").any() else self.decimal
        if decimal is None and not as_labels:
            raise InputError(
                f"{name!r} in {self.table.source} can be read with a decimal mark or with thousands "
                f"{in_rows(has_mark, self.table.rows, np.asarray(cells))}. Say which mark is decimal: "
                f"{option('decimal', '.')} or {option('decimal', ',')}"
            )
        return decimal

    def _check_affix(self, name: str, cells: ArrowColumn) -> None:
        """Refuse amounts that a unit or currency would turn into a factor, and note other numbered text."""
        affix = numbers.common_affix(cells)
        if affix is None:
            return
        if affix.is_measurement:
            raise InputError(
                f"{name!r} in {self.table.source} holds numbers with the text {affix.text!r}, such as "
                f"{affix.example!r}.{self._doubt_about_encoding()} To use the numbers, remove that text. "
                f"If its values really are categories, write C({name})."
            )
        self.note(
            f"{name} was read as categories, such as {affix.example!r}. To use its numbers, "
            f"remove the {affix.text!r}."
        )

    def _doubt_about_encoding(self) -> str:
        """A sentence for an error that a misjudged encoding could cause, or nothing if the file is UTF."""
        encoding = self.table.legacy_encoding
        if encoding is None:
            return ""
        return f" The file was read as {encoding}; if that is wrong, set {keyword('encoding')}."

    def note(self, sentence: str) -> None:
        self.notes.append(ReadingNote(sentence))

    def warn(self, sentence: str) -> None:
        self.notes.append(ReadingNote(sentence, affects_numbers=True))

    def _note_missing(self, name: str, cells: ArrowColumn, is_missing: ArrowColumn) -> None:
        marks = pc.filter(cells, is_missing)
        if len(marks):
            self.note(
                f"In {name}, {listing(map(repr, pc.unique(marks).to_pylist()))} was read as missing in "
                f"{text.counted(len(marks), 'row')}; {keyword('missing')} sets that."
            )

    def _note_spelling(self, name: str, cells: ArrowColumn, decimal: str, is_percentage: bool) -> None:
        """Note thousands marks, percentages and mixed currencies."""
        has_thousands = matches(cells, f"[{THOUSANDS_MARK[decimal]}]")
        if has_thousands.any():
            example = cells[int(has_thousands.argmax())].as_py()
            self.warn(f"In {name}, {example!r} was read as thousands, with {decimal!r} as the decimal mark.")
        if is_percentage:
            self.warn(f"In {name}, percentages were read as points, so that 12% is 12.")
        amounts = pc.filter(cells, matches(cells, f"[{numbers.CURRENCY_SIGNS}]"))
        signs = [sign for sign in numbers.CURRENCY_SIGNS if pc.any(pc.match_substring(amounts, sign)).as_py()]
        if len(signs) > 1:
            self.warn(f"In {name}, amounts in {listing(signs)} were read as if in one currency.")


def _trimmed(raw: ArrowColumn) -> ArrowColumn:
    """Without the spaces around each cell. An empty one is missing."""
    cells = pc.utf8_trim_whitespace(raw)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def _is_listed(cells: ArrowColumn, listed: Collection[str]) -> Mask:
    """Which cells are listed. Numbers are compared in their own precision."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type in _TEXT:
        return np.asarray(_among(cells, listed))
    if pa.types.is_decimal(cells.type):  # a direct cast can miss the nearest float
        cells = cells.cast(pa.string()).cast(pa.float64())
    values = cells.to_numpy(zero_copy_only=False)
    if values.dtype.kind not in "iuf":
        return np.zeros(len(values), dtype=bool)
    codes = pd.to_numeric(list(listed), errors="coerce")
    return np.isin(values, codes.astype(values.dtype) if values.dtype.kind == "f" else codes)


def _among(cells: ArrowColumn, choices: Collection[str]) -> ArrowColumn:
    return pc.is_in(cells, pa.array(list(choices), pa.string()))
