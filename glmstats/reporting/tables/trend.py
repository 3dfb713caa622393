"""The test for a trend across ordered levels, from a refit with one more column."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from glmstats.core.arrays import floats
from glmstats.core.errors import InputError
from glmstats.core.intervals import Test
from glmstats.design.columns import Categories, Column
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.levels import as_number
from glmstats.design.formula.parsing import Term
from glmstats.design.layout import Factor
from glmstats.inference.anova import wald_test_of_terms
from glmstats.inference.interpretation.settings import Predictor
from glmstats.inference.variables import Variables
from glmstats.models.estimation import refit
from glmstats.models.fit import Fit
from glmstats.models.imputation.pool import from_each
from glmstats.models.rows.reading import unused_name

#: The slope across two levels is only their comparison again.
_FEWEST_LEVELS = 3


def ordered_factor(variables: Variables, predictor: Predictor, *, is_named: bool) -> Factor | None:
    """The predictor's factor, if its levels rise. Naming it says so of numbers and of declared levels."""
    if len(predictor.terms) > 1 or len(predictor.terms[0]) > 1:
        return None
    factor = variables.structure.by_expression[predictor.terms[0][0]]
    if factor.levels is None or len(factor.levels) < _FEWEST_LEVELS:
        return None
    categories = variables.fit.terms.encoder.categories(factor, variables.columns)
    coding = factor.expression.coding
    is_listed = categories.declared or (coding is not None and coding.levels is not None)
    numbers = [number for number in map(as_number, factor.levels) if number is not None]
    rises = len(numbers) == len(factor.levels) and numbers == sorted(numbers)
    return factor if categories.ordered or (is_named and (is_listed or rises)) else None


def trend_test(fit: Fit, factor: Factor) -> Test:
    """Wald's test of the slope, in the model that scores the levels 1, 2, 3 and so on."""
    score = (spare_column(fit),)
    terms = [score if term == (factor.expression,) else term for term in fit.terms.structure.terms]

    def scored(each: Fit) -> Fit:
        return with_column(each, floats(each.terms.encoder.codes(factor, each.sample.columns) + 1), terms)

    return wald_test_of_terms(from_each(fit, scored), [score])


def no_ordered_levels() -> InputError:
    return InputError(
        "A trend needs a factor with three or more ordered levels, and in no interaction. Use cut or qcut, "
        "or an ordered categorical; or name a factor whose levels are numbers or are listed in order, as in "
        "trend='grade'."
    )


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
