"""The groups of a random intercept: learning them from some rows, and finding them in others."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices
from glmstats.design.columns import Columns
from glmstats.design.formula.levels import as_categories, categories_of, positions
from glmstats.design.formula.shrunk_terms import Grouping, grouping_label
from glmstats.design.value_labels import as_fitted


def group_codes(grouping: Grouping, columns: Columns) -> Indices:
    """Numbers the combinations of levels that occur, in order."""
    first, *others = (categories_of(columns, name).observed() for name in grouping)
    codes = first.codes
    for column in others:
        codes = pd.factorize(codes * len(column.levels) + column.codes, sort=True)[0]
    return codes


@dataclass(frozen=True, eq=False)
class Groups:
    variables: Grouping
    #: The levels of each variable; and a row for each group, with the position of its level of each.
    levels: tuple[tuple[Level, ...], ...]
    cells: Indices

    @classmethod
    def learn(cls, grouping: Grouping, columns: Columns) -> tuple[Groups, Indices]:
        """The groups, and each row's."""
        read = {name: categories_of(columns, name).observed() for name in grouping}
        codes = group_codes(grouping, columns.replacing(read))
        cells = np.empty((codes.max() + 1, len(grouping)), dtype=np.intp)
        cells[codes] = np.column_stack([column.codes for column in read.values()])
        return cls(grouping, tuple(column.levels for column in read.values()), cells), codes

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def label(self) -> str:
        return grouping_label(self.variables)

    @property
    def names(self) -> list[Level]:
        """Each group's level, or its levels joined by colons."""
        by_variable = [
            [levels[code] for code in codes] for levels, codes in zip(self.levels, self.cells.T, strict=True)
        ]
        if len(by_variable) == 1:
            return by_variable[0]
        return [":".join(map(str, each)) for each in zip(*by_variable, strict=True)]

    @cached_property
    def _index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(list(self.cells.T))

    def codes(self, columns: Columns) -> Indices:
        """Each row's group, or -1 for one that was not seen."""
        known = []
        for name, levels in zip(self.variables, self.levels, strict=True):
            column = as_categories(as_fitted(columns, name, levels), columns.kinds.get(name, "float"), name)
            known.append(positions(column.levels, levels).take(column.codes))
        if len(known) == 1:
            return known[0]
        return np.asarray(self._index.get_indexer(pd.MultiIndex.from_arrays(known)), dtype=np.intp)
