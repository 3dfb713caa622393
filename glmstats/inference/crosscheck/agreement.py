"""The result of a cross-check, and the table that sets two fits' quantities side by side."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arrays import Vector, floats
from glmstats.core.errors import listing
from glmstats.core.tables import Display, Layout, Shown, Table

#: By the name of a quantity: ours, theirs, and a floor.
type Pairs = Mapping[str, tuple[Any, Any, Any]]


@dataclass(frozen=True, repr=False)
class CrossCheck(Shown):
    """The two fits side by side.

    Attributes
    ----------
    agrees
        True, False, or None where statsmodels has no answer.
    higher_likelihood
        Where they differ: "glmstats", "statsmodels", or None if neither.
    quantities
        For each kind of quantity, both values where they differ most.
    rows
        How many rows were checked.
    """

    agrees: bool | None
    verdict: str
    rows: int = 0
    higher_likelihood: str | None = None
    quantities: Table = field(default_factory=Table)
    coefficients: Table = field(default_factory=Table)
    fitted: pd.DataFrame = field(default_factory=pd.DataFrame, metadata={"bulky": True})
    notes: tuple[str, ...] = ()
    #: Those of the notes that are not the fit's.
    footnotes: tuple[str, ...] = field(default=(), metadata={"bulky": True})

    def summary(self) -> Display:
        tables = [table.cells(50) for table in (self.quantities, self.coefficients) if len(table)]
        return Display(self.verdict, *tables, *self.notes)


def agreement(pairs: Pairs, tolerance: float, rows: int) -> CrossCheck:
    """Compare ours with theirs. A difference is a share of their size plus the floor."""
    table = {}
    for name, (ours, theirs, floor) in pairs.items():
        ours = floats(ours).ravel()
        theirs = floats(theirs).ravel()
        if not np.isnan(ours).all():
            gaps = np.nan_to_num(
                np.abs(ours - theirs) / np.maximum(np.abs(theirs) + floor, 1e-300), nan=np.inf
            )
            worst = int(gaps.argmax())
            table[name] = (ours[worst], theirs[worst], gaps[worst], bool(gaps[worst] <= tolerance))
    frame = pd.DataFrame(table.values(), list(table), ["glmstats", "statsmodels", "difference", "agrees"])
    compared = text.joined(list(table))
    verdict = f"statsmodels agrees: its {compared} match to within {100 * tolerance:g}%."
    if not frame["agrees"].all():
        verdict = f"glmstats and statsmodels differ in: {listing(frame.index[~frame['agrees']])}."
    return CrossCheck(
        bool(frame["agrees"].all()),
        verdict,
        rows,
        quantities=Table.of(
            frame, "Largest relative differences", layout=Layout(digits=6, rough=("difference",))
        ),
    )


def side_by_side(names: Any, ours: tuple[Vector, Vector], theirs: tuple[Vector, Vector]) -> Table:
    """The finite coefficients and their errors."""
    sides = {
        "estimate": ours[0],
        "statsmodels_estimate": theirs[0],
        "std_error": ours[1],
        "statsmodels_std_error": theirs[1],
    }
    return Table.of(
        pd.DataFrame(sides, names)[np.isfinite(ours[0])], "Coefficients side by side", layout=Layout(digits=6)
    )
