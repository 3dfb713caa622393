"""The test for a trend across ordered levels."""

from glmstats.arrays import floats
from glmstats.design.layout import Factor
from glmstats.design.levels import as_number
from glmstats.errors import InputError
from glmstats.inference.term_tests import wald_test_of_terms
from glmstats.inference.variables import Variables
from glmstats.interpretation.comparisons import Predictor
from glmstats.intervals import Test
from glmstats.models.fit import Fit
from glmstats.models.pooling import from_each
from glmstats.publishing.refitting import spare_column, with_column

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
