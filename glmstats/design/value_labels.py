"""A labelled variable of Stata, SPSS or SAS, which one batch of rows gives as labels and another as codes."""

from collections.abc import Iterable

import pandas as pd

from glmstats.core import text
from glmstats.core.arguments import Level
from glmstats.core.word_pairs import folded
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.formula.levels import as_number


def as_fitted(columns: Columns, name: str, known: Iterable[Level]) -> Column:
    """A column as labels if a model's ``known`` levels include any of them, and otherwise as codes."""
    column = columns[name]
    codes = columns.codes.get(name)
    if not codes:
        return column
    is_labelled = isinstance(column, Categories) and column.declared
    if {folded(level) for level in known if isinstance(level, str)}.isdisjoint(map(folded, codes)):
        # A label such as "10" for the code 1 was the number that the model was fitted to.
        has_numbers_as_labels = any(as_number(label) not in (None, code) for label, code in codes.items())
        if not isinstance(column, Categories) or not is_labelled or has_numbers_as_labels:
            return column
        return Categories(column.codes, tuple(codes.get(str(level), level) for level in column.levels))
    if is_labelled:
        return column
    if not isinstance(column, Categories):
        places, values = pd.factorize(column, sort=True)
        column = Categories(places, tuple(values.tolist()))
    labels = {code: label for label, code in codes.items()}
    return Categories(column.codes, tuple(labels.get(code, text.plain(code)) for code in column.levels))
