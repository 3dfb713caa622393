"""A model refitted with one more column, for tests of trend and of interaction."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from glmstats.design.columns import Categories, Column
from glmstats.design.expressions import Expression
from glmstats.design.formula import Term
from glmstats.models.estimation import refit
from glmstats.models.fit import Fit
from glmstats.rows.reading import unused_name


def spare_column(fit: Fit) -> Expression:
    """A column that the fit does not have."""
    return Expression.column(unused_name("(added)", fit.sample.columns))


def with_column(fit: Fit, column: Column, terms: Iterable[Term]) -> Fit:
    """The fit of some terms, which may use ``spare_column``. Rows with no level in it are left out."""
    is_factor = isinstance(column, Categories)
    columns = fit.sample.columns.adding({spare_column(fit).label: (column, "text" if is_factor else "float")})
    has_gaps = isinstance(column, Categories) and column.codes.min() < 0
    rows = np.flatnonzero(column.codes >= 0) if isinstance(column, Categories) and has_gaps else None
    return refit(replace(fit, sample=replace(fit.sample, columns=columns)), terms=tuple(terms), rows=rows)
