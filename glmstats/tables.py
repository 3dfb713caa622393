"""The frames and summaries that results are returned in, and how they print."""

import html
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import floats
from glmstats.documents.model import Block, Cells, Document, Paragraph, Section
from glmstats.errors import check_digits
from glmstats.storage import Location
lazy from glmstats.documents.saving import TABLE_FORMATS, check_path, write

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
            part.as_html() if isinstance(part, Cells) else f"<p>{html.escape(part)}</p>"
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
        **facts: Any,
    ) -> Table:
        """``footnotes`` explain this table. ``model_notes`` stand under every table of its model."""
        table = cls(frame)
        footnotes = tuple(footnotes)
        table.attrs = {"title": title, "notes": (*footnotes, *model_notes), "footnotes": footnotes, **facts}
        return table

    @property
    def title(self) -> str:
        return str(self.attrs.get("title", ""))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self.attrs.get("notes", ()))

    @property
    def footnotes(self) -> tuple[str, ...]:
        return tuple(self.attrs.get("footnotes", ()))

    def _limit_groups(self) -> Iterator[tuple[str, list[str]]]:
        """Each column of estimates, with those of its limits and errors."""
        for name in map(str, self.columns):
            is_main = name == self.attrs.get("estimate", "estimate")
            prefixes = (
                ("", "corrected_")
                if is_main
                else (f"{name.removesuffix('_estimate')}_", f"{name}_corrected_")
            )
            if limits := [
                each + side for each in prefixes for side in ("low", "high") if each + side in self
            ]:
                yield name, limits + [each + "std_error" for each in prefixes if each + "std_error" in self]

    def _figures(self, rows: pd.DataFrame, digits: int | None) -> dict[str, list[str]]:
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
            if self.attrs.get("merged"):
                low, high = (columns.pop(each) for each in limits[:2])
                columns[name] = [
                    a + (f" ({b} to {c})" if b else "")
                    for a, b, c in zip(columns[name], low, high, strict=True)
                ]
                columns |= {each: [""] * len(rows) for each in limits[:2]}
        return columns

    def _column(self, name: Any, values: pd.Series, significant: int, digits: int | None) -> list[str]:
        if name in self.attrs.get("shares", ()):
            return ["" if np.isnan(share) else f"{share:.1%}" for share in values.tolist()]
        kind = "n" if name in self.attrs.get("counts", ()) else str(name).replace("p_interaction", "p_value")
        if digits is not None and values.dtype.kind == "f" and not text.is_count_or_test(kind):
            return [text.fixed(value, digits) for value in values.tolist()]
        significant = 2 if name in self.attrs.get("rough", ()) else significant
        return [text.cell(kind, value, significant) for value in values.tolist()]

    def cells(self, most: int | None = None, significant: int = 4, digits: int | None = None) -> Cells:
        """The table as text, without the columns that are empty or that repeat the row labels."""
        frame = in_round_units(self).iloc[:most]
        shown = self.attrs.get("label_digits")
        header = [str(frame.index.name or "")]
        columns = [[text.plain(label) if shown is None else f"{label:.{shown}g}" for label in frame.index]]
        numeric = [False]
        figures = self._figures(frame, digits)
        for name, values in frame.items():
            column = figures.get(name) or self._column(name, values, significant, digits)
            if any(column) and name not in self.attrs.get("unprinted", ()):
                spaced = _HEADINGS.get(str(name), str(name).replace("_", " "))
                if name == "estimate" and self.attrs.get("merged"):
                    spaced = self.attrs.get("measure", spaced)
                header.append(spaced if self.attrs.get("spaced", True) else str(name))
                columns.append(column)
                numeric.append(values.dtype.kind in "fiu" or self.attrs.get("holds_figures", False))
        rows = [list(row) for row in zip(*columns, strict=True)]
        return Cells(
            header, rows, numeric, frozenset(self.attrs.get("indented", ())), self.attrs.get("summary_from")
        )

    def summary(self, digits: int | None = None) -> Display:
        """The table as it prints. ``digits`` sets the decimals."""
        check_digits(digits)
        more = (
            f"The first {_MOST_PRINTED} of {len(self):,} rows are shown." if len(self) > _MOST_PRINTED else ""
        )
        units = (
            "Some effects print for a round unit. The frame holds them for 1."
            if "round_units" in self.attrs
            else ""
        )
        cells = self.cells(_MOST_PRINTED, digits=digits)
        if self.attrs.get("merged") and "headings" in self.attrs:
            cells = under_headings(cells, self.iloc[:_MOST_PRINTED])
        return Display(self.title, cells, more, units, *self.notes)

    def blocks(
        self, most: int | None = None, *, digits: int | None = None, with_model_notes: bool = True
    ) -> Iterator[Block]:
        """The table between its title and its notes, for a document."""
        if self.title:
            yield Paragraph(self.title, "caption")
        cells = self.cells(most, self.attrs.get("digits", 3), digits)
        yield under_headings(cells, self.iloc[:most]) if "headings" in self.attrs else cells
        if most is not None and len(self) > most:
            yield Paragraph(f"The first {most:,} of {len(self):,} rows are shown.", "note")
        yield from (Paragraph(note, "note") for note in (self.notes if with_model_notes else self.footnotes))

    def save(self, path: Location, *, digits: int | None = None) -> Path:
        """Write the table with its title and notes, as docx, xlsx, tex, md, html or csv. Gives the path."""
        check_digits(digits)
        target = check_path(path, TABLE_FORMATS)
        return write(Document("", "", [Section("", list(self.blocks(digits=digits)))]), target)


def in_round_units(table: pd.DataFrame) -> pd.DataFrame:
    """A table of effects as it is read, where an unreadable unit of 1 gives way to a round one."""
    units = table.attrs.get("round_units")
    if not units or "comparison" not in table:
        return table
    frame = pd.DataFrame(table).copy()
    sizes = floats([units.get(label, 1) for label in frame.index])
    with np.errstate(all="ignore"):
        for name in [name for name in frame if name.endswith(("estimate", "low", "high", "std_error"))]:
            frame[name] = (
                frame[name] ** sizes if name in table.attrs.get("ratios", ()) else frame[name] * sizes
            )
    frame["comparison"] = frame["comparison"].where(sizes == 1, [f"per {text.unit(size)}" for size in sizes])
    frame.attrs = {name: value for name, value in table.attrs.items() if name != "round_units"}
    return frame


def outline(table: pd.DataFrame) -> Iterator[tuple[str, bool, int | None]]:
    """Each line of a table set out under its ``headings``: its label, whether it is indented, and its row."""
    headings = table.attrs.get("headings", {})
    last = None
    for place, label in enumerate(table.index):
        heading, level = headings.get(label, (str(label), ""))
        if level and heading != last:
            yield heading, False, None
        yield level or heading, bool(level), place
        last = heading if level else None


def under_headings(cells: Cells, table: pd.DataFrame) -> Cells:
    """The headings say what is compared, so that column goes."""
    kept = [place for place, name in enumerate(cells.header) if place and name != "comparison"]
    lines = list(outline(table))
    is_reference = list(table["comparison"] == "reference") if "comparison" in table else [False] * len(table)
    rows = [
        [label, *[""] * len(kept)]
        if row is None
        else [
            f"{label} (reference)" if is_reference[row] else label,
            *(cells.rows[row][place] for place in kept),
        ]
        for label, _, row in lines
    ]
    header = ["", *(cells.header[place] for place in kept)]
    return Cells(
        header,
        rows,
        [False, *(cells.numeric[place] for place in kept)],
        {number for number, line in enumerate(lines) if line[1]},
    )
