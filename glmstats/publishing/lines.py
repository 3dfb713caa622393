"""A table of text that is built line by line: variables with their levels beneath, and then totals."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from glmstats.tables import Table


class Lines:
    def __init__(self) -> None:
        #: Cells by heading, then by the line beneath it ("" for the heading's own), then by column.
        self._cells: dict[str, dict[str, dict[str, str]]] = {}
        self._totals: dict[str, dict[str, str]] = {}

    def put(self, heading: str, line: str, cells: Mapping[str, str]) -> None:
        self._cells.setdefault(heading, {"": {}}).setdefault(line, {}).update(cells)

    def total(self, label: str, cells: Mapping[str, str]) -> None:
        self._totals.setdefault(label, {}).update(cells)

    def _in_order(self) -> Iterator[tuple[str, bool, dict[str, str]]]:
        for heading, lines in self._cells.items():
            yield from ((line or heading, bool(line), cells) for line, cells in lines.items())
        yield from ((label, False, cells) for label, cells in self._totals.items())

    def table(
        self, columns: Iterable[str], title: str, footnotes: Iterable[str], model_notes: Iterable[str] = ()
    ) -> Table:
        """Those of the columns that hold anything."""
        lines = list(self._in_order())
        filled = {name: [cells.get(name, "") for _, _, cells in lines] for name in columns}
        frame = pd.DataFrame(
            {name: cells for name, cells in filled.items() if any(cells)}, [line[0] for line in lines]
        )
        return Table.of(
            frame,
            title,
            footnotes,
            model_notes,
            indented=tuple(place for place, line in enumerate(lines) if line[1]),
            summary_from=len(lines) - len(self._totals) if self._totals else None,
            holds_figures=True,
            spaced=False,
        )


def distinct(label: str, taken: set[str]) -> str:
    """Two variables with one label must not share their lines."""
    while label in taken:
        label += "\N{NO-BREAK SPACE}"
    taken.add(label)
    return label
