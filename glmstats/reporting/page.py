"""A page of your own, in the style of the reports."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

import pandas as pd
lazy from matplotlib.axes import Axes

from glmstats.core.documents.model import Block, Document, Gallery, Paragraph, Section
from glmstats.core.documents.saving import check_path, write
from glmstats.core.storage import Location
from glmstats.core.tables import Layout, Table
from glmstats.reporting.blocks import FOOTER, picture

_MOST_ROWS = 1000


class Page:
    """Collects sections of text, tables and plots, and saves them as HTML, Markdown or Word.

    All text is shown as it is typed, so it needs no escaping.

    Examples
    --------
    >>> import glmstats as gs, tempfile
    >>> fit = gs.logit("vote ~ party", gs.datasets.election())
    >>> page = gs.Page("Voters").section("Party").text("It matters.").table(gs.odds_ratios(fit))
    >>> page = page.plot("A forest plot", lambda ax: gs.plot.forest(fit, ax))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page.save(f"{folder}/voters.md").read_text("utf-8").splitlines()[:3]
    ['# Voters', '', '## Party']
    """

    def __init__(self, title: str) -> None:
        self.title = title
        self._sections: list[tuple[str, list[Block]]] = []
        self._pictures = 0

    @property
    def _blocks(self) -> list[Block]:
        return (self._sections or self.section("Summary")._sections)[-1][1]

    def section(self, title: str) -> Self:
        self._sections.append((title, []))
        return self

    def text(self, paragraph: str, *, is_key: bool = False) -> Self:
        """Add a paragraph. A key one stands in a box."""
        self._blocks.append(Paragraph(paragraph, "open" if is_key else "plain"))
        return self

    def table(self, frame: pd.DataFrame, title: str | None = None) -> Self:
        """Add a DataFrame. One from glmstats brings its own title and notes."""
        if isinstance(frame, Table):
            table = Table(frame)
            table.attrs = frame.attrs | {"title": frame.title if title is None else title}
        else:
            label_digits = 4 if frame.index.dtype.kind == "f" else None
            table = Table.of(frame, title or "", layout=Layout(spaced=False, label_digits=label_digits))
        self._blocks.extend(table.blocks(_MOST_ROWS))
        return self

    def plot(
        self, description: str, draw: Callable[[Axes], object], size: tuple[float, float] = (4.6, 3.3)
    ) -> Self:
        """Add what ``draw`` puts on the axes that it is given. Plots in a row stand side by side."""
        self._pictures += 1
        pictures = [picture(f"plot-{self._pictures}", description, size, draw)]
        if self._blocks and isinstance(last := self._blocks[-1], Gallery):
            pictures = [*last.pictures, *pictures]
            self._blocks.pop()
        self._blocks.append(Gallery(pictures))
        return self

    def save(self, path: Location) -> Path:
        """Write the page, as ``report`` would."""
        return write(
            Document(self.title, "", [Section(*each) for each in self._sections], FOOTER), check_path(path)
        )
