"""The frames and summaries that results are returned in, and how they print."""

import html
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arrays import floats
from glmstats.core.documents.model import Block, Cells, Document, Paragraph, Section
from glmstats.core.errors import check_digits
from glmstats.core.storage import Location
lazy from glmstats.core.documents.saving import TABLE_FORMATS, check_path, format_of, write

#: A printed table shows this many rows; the frame holds them all.
_MOST_PRINTED = 200
#: How columns are headed, where their names with spaces would not do.
_HEADINGS = {
    **{name: name.upper() for name in ("aic", "auc", "bic", "f1", "gvif", "npv", "psi", "sd")},
    "auc_p_value": "AUC p value",
    "p_interaction": "p for interaction",
    "llf": "log-likelihood",
    "cooks_distance": "Cook's distance",
    "cross_validated": "cross-validated",
}


class Display(str):
    """Text that prints as it stands, and shows as HTML in a notebook."""

    parts: tuple[str | Cells, ...]

    def __new__(cls, *parts: str | Cells) -> Display:
        blocks = [
            part.as_text() if isinstance(part, Cells) else text.paragraph(part) for part in parts if part
        ]
        display = super().__new__(cls, "\n\n".join(blocks))
        display.parts = tuple(part for part in parts if part)
        return display

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.parts

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        parts = (
            part.as_html() if isinstance(part, Cells) else f"<p>{html.escape(text.printable(part))}</p>"
            for part in self.parts
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Shown:
    """A result that prints, and shows in a notebook, as its summary."""

    def summary(self) -> Display:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class Line(NamedTuple):
    """A table's row: a term, or a level beneath it. Rows of different terms or levels are never merged."""

    term: tuple[str, ...]
    #: The term in the reader's words.
    heading: str
    #: Empty for the heading's own row.
    level: tuple[str, ...] = ()
    #: The level in the reader's words.
    label: str = ""
    is_total: bool = False

    @classmethod
    def total(cls, heading: str, *term: str) -> Line:
        """One of the rows that sum a table up."""
        return cls(term, heading, is_total=True)

    def beneath(self, label: str, *level: str) -> Line:
        return self._replace(level=level, label=label)


class Column(NamedTuple):
    """A column of a table of text. The ``key`` tells it from others that have the same heading."""

    heading: str
    key: Hashable = None


class Layout(NamedTuple):
    """How a frame is set out. It names rows and columns as the frame does, so it holds for a selection."""

    #: The column that ``low`` and ``high`` are the limits of, and what that is called.
    estimate: str = "estimate"
    measure: str = "estimate"
    #: Columns by their kind. A rough one gets two digits.
    ratios: tuple[str, ...] = ()
    counts: tuple[Hashable, ...] = ()
    rough: tuple[str, ...] = ()
    unprinted: tuple[str, ...] = ()
    #: Whether limits stand in brackets after their estimate.
    merged: bool = False
    #: Whether the columns' names are our own, so that an underscore stands for a space.
    spaced: bool = True
    #: Significant digits in a document, and of row labels that are numbers.
    digits: int = 3
    label_digits: int | None = None
    #: By row: its place under a heading, and any round unit that it is read in.
    lines: Mapping[str, Line] = {}
    round_units: Mapping[str, float] = {}
    references: tuple[str, ...] = ()
    #: For a table of text, which holds its headings as rows: each of its rows, in order.
    text_rows: tuple[Line, ...] = ()
    #: The notes that explain this table alone, and the status of the fit behind it.
    footnotes: tuple[str, ...] = ()
    status: str | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Layout:
        layout = frame.attrs.get("layout")
        return layout if isinstance(layout, cls) else cls()

    def __deepcopy__(self, memo: object) -> Layout:
        """pandas copies ``attrs`` at every step, and a layout never changes."""
        return self


PLAIN = Layout()
type TextCells = dict[Line, dict[Column, str]]


class Table(Shown, pd.DataFrame):  # type: ignore[misc]
    """A DataFrame that prints with its title and notes, which are also in ``attrs``.

    Anything derived from it is a plain DataFrame.
    """

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        title: str,
        footnotes: Iterable[str] = (),
        model_notes: Iterable[str] = (),
        layout: Layout = PLAIN,
    ) -> Table:
        """``footnotes`` explain this table. ``model_notes`` stand under every table of its model."""
        table = cls(frame)
        layout = layout._replace(footnotes=tuple(footnotes))
        table.attrs = {"title": title, "notes": (*layout.footnotes, *model_notes), "layout": layout}
        return table

    @classmethod
    def of_text(
        cls,
        cells: TextCells,
        columns: Iterable[Column],
        title: str,
        footnotes: Iterable[str] = (),
        model_notes: Iterable[str] = (),
    ) -> Table:
        """Each term with its levels beneath, and then the totals; in the columns that hold anything."""
        by_heading: dict[Line, list[Line]] = {}
        for line in sorted(cells, key=lambda line: line.is_total):
            levels = by_heading.setdefault(line.beneath(""), [])
            if line.level:
                levels.append(line)
        lines = tuple(line for heading, levels in by_heading.items() for line in (heading, *levels))
        filled = [column for column in columns if any(row.get(column) for row in cells.values())]
        frame = pd.DataFrame(
            [[cells.get(line, {}).get(column, "") for column in filled] for line in lines],
            index=[line.label if line.level else line.heading for line in lines],
            columns=[column.heading for column in filled],
        )
        return cls.of(frame, title, footnotes, model_notes, Layout(text_rows=lines))

    @property
    def title(self) -> str:
        return str(self.attrs.get("title", ""))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self.attrs.get("notes", ()))

    @property
    def footnotes(self) -> tuple[str, ...]:
        return Layout.of(self).footnotes

    def _limit_groups(self) -> Iterator[tuple[str, list[str]]]:
        """Each column of estimates, with those of its limits and errors."""
        for name in map(str, self.columns):
            is_main = name == Layout.of(self).estimate
            prefixes = (
                ("", "corrected_")
                if is_main
                else (f"{name.removesuffix('_estimate')}_", f"{name}_corrected_")
            )
            if limits := [
                each + side for each in prefixes for side in ("low", "high") if each + side in self
            ]:
                yield name, limits + [each + "std_error" for each in prefixes if each + "std_error" in self]

    def _figures(self, rows: pd.DataFrame, digits: int | None, merged: bool) -> dict[str, list[str]]:
        """The columns that follow the rule for digits, as text. An error keeps two digits of its own."""
        columns: dict[str, list[str]] = {}
        for name, others in self._limit_groups():
            limits = [each for each in others if not each.endswith("std_error")]
            numbers = {each: rows[each].astype(float).tolist() for each in (name, *others)}
            ends = list(zip(*(numbers[each] for each in limits[:2]), strict=True))
            numbers[name] = [
                text.without_noise(value, *each) for value, each in zip(numbers[name], ends, strict=True)
            ]
            decimals = [
                text.decimals_for(value, *each) if digits is None else digits
                for value, each in zip(numbers[name], ends, strict=True)
            ]
            for each in (name, *others):
                is_error = digits is None and each.endswith("std_error")
                columns[each] = [
                    text.fixed(value, text.decimals_for(value, least=places) if is_error else places)
                    for value, places in zip(numbers[each], decimals, strict=True)
                ]
            if merged:
                low, high = (columns.pop(each) for each in limits[:2])
                columns[name] = [
                    a + (f" ({b} to {c})" if b else "")
                    for a, b, c in zip(columns[name], low, high, strict=True)
                ]
                columns |= {each: [""] * len(rows) for each in limits[:2]}
        return columns

    def _column(self, name: Any, values: pd.Series, significant: int, digits: int | None) -> list[str]:
        layout = Layout.of(self)
        if name == "information_lost":
            return ["" if np.isnan(share) else f"{share:.1%}" for share in values.tolist()]
        kind = "n" if name in layout.counts else "p_value" if name == "p_interaction" else str(name)
        if digits is not None and values.dtype.kind == "f" and not text.is_count_or_test(kind):
            return [text.fixed(value, digits) for value in values.tolist()]
        return [
            text.cell(kind, value, 2 if name in layout.rough else significant) for value in values.tolist()
        ]

    def _heading(self, name: Any, merged: bool) -> str:
        layout = Layout.of(self)
        if name == "estimate" and merged:
            return layout.measure
        return _HEADINGS.get(str(name), str(name).replace("_", " ")) if layout.spaced else str(name)

    def cells(
        self,
        most: int | None = None,
        significant: int = 4,
        digits: int | None = None,
        *,
        merged: bool = False,
        outlined: bool = False,
    ) -> Cells:
        """The table as text, without its empty columns. ``outlined`` sets its rows under their headings."""
        layout = Layout.of(self)
        frame = in_round_units(self).iloc[:most]
        if layout.text_rows:
            return _text_cells(frame, layout.text_rows[:most])
        outlined = outlined and bool(layout.lines)
        # The headings say what is compared, so that column goes.
        unprinted = (*layout.unprinted, "comparison") if outlined else layout.unprinted
        shown = layout.label_digits
        header = [str(frame.index.name or "")]
        columns = [[text.plain(label) if shown is None else f"{label:.{shown}g}" for label in frame.index]]
        values = [frame.index.tolist() if shown else columns[0]]
        numeric = [False]
        figures = self._figures(frame, digits, merged)
        for name, series in frame.items():
            column = figures.get(name) or self._column(name, series, significant, digits)
            if any(column) and name not in unprinted:
                header.append(self._heading(name, merged))
                columns.append(column)
                values.append(series.tolist())
                numeric.append(series.dtype.kind in "fiu")
        rows = [list(row) for row in zip(*columns, strict=True)]
        cells = Cells(header, rows, numeric, values=list(zip(*values, strict=True)))
        return _under_headings(cells, frame) if outlined else cells

    def summary(self, digits: int | None = None) -> Display:
        """The table as it prints. ``digits`` sets the decimals."""
        check_digits(digits)
        layout = Layout.of(self)
        remarks = []
        if len(self) > _MOST_PRINTED:
            remarks.append(f"The first {_MOST_PRINTED} of {len(self):,} rows are shown.")
        if layout.round_units:
            remarks.append("Some effects print for a round unit. The frame holds them for 1.")
        cells = self.cells(_MOST_PRINTED, digits=digits, merged=layout.merged, outlined=layout.merged)
        return Display(self.title, cells, *remarks, *self.notes)

    def blocks(
        self,
        most: int | None = None,
        *,
        digits: int | None = None,
        with_model_notes: bool = True,
        may_merge: bool = True,
    ) -> Iterator[Block]:
        """The table between its title and its notes, for a document."""
        layout = Layout.of(self)
        if self.title:
            yield Paragraph(self.title, "caption")
        yield self.cells(most, layout.digits, digits, merged=may_merge and layout.merged, outlined=True)
        if most is not None and len(self) > most:
            yield Paragraph(f"The first {most:,} of {len(self):,} rows are shown.", "note")
        yield from (Paragraph(note, "note") for note in (self.notes if with_model_notes else self.footnotes))

    def save(self, path: Location, *, digits: int | None = None) -> Path:
        """Write the table with its title and notes, as docx, xlsx, tex, md, html or csv. Gives the path."""
        check_digits(digits)
        target = check_path(path, TABLE_FORMATS)
        blocks = self.blocks(digits=digits, may_merge=format_of(target) != ".xlsx")
        return write(Document("", "", [Section("", list(blocks))]), target)


def in_round_units(table: pd.DataFrame) -> pd.DataFrame:
    """A table of effects as it is read, where an unreadable unit of 1 gives way to a round one."""
    layout = Layout.of(table)
    if not layout.round_units or "comparison" not in table:
        return table
    frame = pd.DataFrame(table).copy()
    sizes = floats([layout.round_units.get(label, 1) for label in frame.index])
    with np.errstate(all="ignore"):
        for name in [name for name in frame if name.endswith(("estimate", "low", "high", "std_error"))]:
            frame[name] = frame[name] ** sizes if name in layout.ratios else frame[name] * sizes
    frame["comparison"] = frame["comparison"].where(sizes == 1, [f"per {text.unit(size)}" for size in sizes])
    frame.attrs = {**table.attrs, "layout": layout._replace(round_units={})}
    return frame


def outline(table: pd.DataFrame) -> Iterator[tuple[str, bool, int | None]]:
    """Each line of a table set out under its headings: its label, whether it is indented, and its row."""
    lines = Layout.of(table).lines
    above = None
    for place, name in enumerate(table.index):
        line = lines.get(name) or Line((name,), str(name))
        if line.level and line.beneath("") != above:
            yield line.heading, False, None
        yield line.label if line.level else line.heading, bool(line.level), place
        above = line.beneath("")


def _under_headings(cells: Cells, table: pd.DataFrame) -> Cells:
    is_reference = table.index.isin(Layout.of(table).references)
    lines = list(outline(table))
    blank = [""] * len(cells.header)
    rows = []
    for label, _, row in lines:
        marked = f"{label} (reference)" if row is not None and is_reference[row] else label
        rows.append([marked, *(blank if row is None else cells.rows[row])[1:]])
    return cells._replace(
        rows=rows,
        values=[blank if row is None else cells.values[row] for _, _, row in lines],
        indented={place for place, (_, is_level, _) in enumerate(lines) if is_level},
    )


def _text_cells(frame: pd.DataFrame, lines: tuple[Line, ...]) -> Cells:
    return Cells(
        header=["", *map(str, frame.columns)],
        rows=[list(map(str, row)) for row in frame.itertuples(name=None)],
        numeric=[False, *[True] * frame.shape[1]],
        indented={place for place, line in enumerate(lines) if line.level},
        summary_from=next((place for place, line in enumerate(lines) if line.is_total), None),
    )
