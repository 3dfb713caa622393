"""Type II tests of a model's terms, shrunk ones included."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd
from scipy import linalg

from glmstats.core import text
from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.core.errors import ConvergenceError
from glmstats.core.intervals import FTest, Test, tests_table
from glmstats.core.tables import Table
from glmstats.design.formula.parsing import Term, is_shrunk, term_label
from glmstats.engine import passes
from glmstats.engine.shrinkage import Shrunk
from glmstats.inference.refits import refits_of
from glmstats.inference.wald_test import joint_test
from glmstats.models.capabilities import ALL_ROWS, ERRORS, MAXIMUM, MODEL_ERRORS, ROWS, TESTS, has, needs
from glmstats.models.fit import Fit
from glmstats.models.footnotes import name_of_tests
from glmstats.models.tabulation import model_table, without_p_values

#: With fewer residual degrees of freedom, a p-value of 0.05 from chi-square is about 0.055 or more from F.
_FEW_DF = 60
#: A curve's degrees of freedom are rounded up for its test, unless they pass a whole number by less than
#: this.
_ROUNDED_DOWN = 0.05


@needs(ROWS, ERRORS)
def anova(fit: Fit) -> Table:
    """Test each term after all the others, except those that contain it (type II).

    The statistic is the rise in deviance over the full model's scale, against chi-square. A fit with robust
    errors gets the matching Wald tests, since a likelihood ratio would ignore those errors; with CR2 errors
    they are F tests. A term that the others absorb has no degrees of freedom, and no test. Models with
    smooths or random intercepts get Wald tests too, and a smooth gets Wood's (2013).

    References
    ----------
    Fox and Weisberg (2019), An R Companion to Applied Regression, 3rd edition.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + party", gs.datasets.election())
    >>> gs.anova(fit)["df"].tolist()
    [1, 2]
    """
    tests = term_tests(fit)
    frame = tests_table(tests).drop(columns="note")
    footnotes = []
    if any(isinstance(test, FTest) for test in tests.values()):
        frame.insert(
            2, "df_denominator", [getattr(test, "df_denominator", np.nan) for test in tests.values()]
        )
        is_chi_square = frame["df_denominator"].isna() & frame["statistic"].notna()
        others = ", or chi-square where there is no denominator" if is_chi_square.any() else ""
        footnotes.append(f"The statistics are F{others}.")
    if any(_is_penalised(fit, term) for term in fit.terms.structure.terms if term):
        frame.insert(0, "edf", fit.edf)
        footnotes.append(
            "The tests of shrunk terms are approximate. A smooth's is of its whole effect, line and curve."
        )
    if fit.inflation != 1:
        frame["corrected_p_value"] = [fit.corrected_test(test).p_value for test in tests.values()]
    is_scale_estimated = fit.likelihood.estimates_scale or fit.inflation != 1
    if is_scale_estimated and fit.df_resid < _FEW_DF and uses_likelihood_ratio(fit):
        footnotes.append(
            f"Chi-square takes the scale as known. On {text.count(fit.df_resid)} degrees of freedom, that "
            "makes p-values too small. wald_test gives F tests."
        )
    if fit.sample.clusters is not None and (frame["p_value"].isna() & (frame["df"] > 0)).any():
        footnotes.append(
            "A term has no test if the clusters are too few for it, or if it rests on single ones."
        )
    if not has(fit, TESTS):
        frame = without_p_values(frame)
        footnotes = ["The terms were chosen on these rows, so they have no p-values."]
    kind = name_of_tests(fit, by_likelihood=uses_likelihood_ratio(fit))
    return model_table(fit, frame, f"Type II {kind} for {fit.terms.outcome.describe()}", footnotes)


def uses_likelihood_ratio(fit: Fit) -> bool:
    return has(fit, ALL_ROWS, MAXIMUM, MODEL_ERRORS)


def chi_squares(table: pd.DataFrame) -> pd.Series:
    """The statistics of an ``anova`` table, on the scale of chi-square."""
    if "df_denominator" not in table:
        return table["statistic"]
    return table["statistic"] * table["df"].where(table["df_denominator"].notna(), 1)


def term_tests(fit: Fit) -> dict[str, Test]:
    if uses_likelihood_ratio(fit):
        return dict(_likelihood_ratios(fit.as_estimated))
    return {
        term_label(term): shrunk_term_test(fit, term)
        if _is_penalised(fit, term)
        else _wald(fit, term, containing)
        for term, containing in _with_containing(fit)
    }


def joint_term_test(fit: Fit, terms: Sequence[Term]) -> Test:
    """The test that ``anova`` would give of some terms together, which no others contain."""
    if not uses_likelihood_ratio(fit):
        return wald_test_of_terms(fit, terms)
    refits = refits_of(fit.as_estimated)
    (worse, smaller), (better, larger) = (
        refits.without(fit.terms.structure.columns_of(each)) for each in (terms, ())
    )
    return Test.chi_square((worse - better) / fit.corrected_scale, larger - smaller)


def wald_test_of_terms(fit: Fit, terms: Sequence[Term]) -> Test:
    return joint_test(fit, fit.coefs.testable(fit.places_of(terms)).toarray())


def _is_penalised(fit: Fit, term: Term) -> bool:
    return is_shrunk(term) or not has(fit, TESTS)


def _with_containing(fit: Fit) -> Iterator[tuple[Term, frozenset[Term]]]:
    """Each term, with the interactions that contain it."""
    structure = fit.terms.structure
    for term in filter(None, structure.terms):
        related = structure.terms_by_variable[term[0].variables[0]]
        yield term, frozenset(other for other in related if set(term) < set(other))


def _likelihood_ratios(fit: Fit) -> Iterator[tuple[str, Test]]:
    refits = refits_of(fit)

    @cache
    def without(terms: frozenset[Term]) -> tuple[float, int]:
        """The scaled deviance and the rank of the model that lacks some terms."""
        try:
            deviance, rank = refits.without(fit.terms.structure.columns_of(terms))
        except ConvergenceError:
            return np.nan, fit.rank - len(fit.places_of(terms))
        return (deviance / fit.scale if fit.scale > 0 else np.nan), rank

    for term, containing in _with_containing(fit):
        worse, smaller_rank = without(containing | {term})
        better, larger_rank = without(containing)
        statistic = float(np.maximum(worse - better, 0)) if larger_rank > smaller_rank else np.nan
        yield term_label(term), Test.chi_square(statistic, larger_rank - smaller_rank)


def _wald(fit: Fit, term: Term, containing: frozenset[Term]) -> Test:
    """Tests the part of a term's hypothesis that is uncorrelated with the terms containing it."""
    coefs = fit.coefs
    both = coefs.testable(fit.places_of(containing | {term}))
    theirs = coefs.testable(fit.places_of(containing))
    df = both.shape[0] - theirs.shape[0]
    if not coefs.can_test(df):
        return Test(np.nan, df, np.nan)
    if theirs.shape[0] == 0:
        return coefs.wald_test(both.toarray())
    functions = np.vstack([both.toarray(), theirs.toarray()])
    estimates = coefs.for_testing(functions)
    if not (estimates.std_error > 0).all():
        return Test(np.nan, df, np.nan)
    count = both.shape[0]
    uncorrelated = linalg.null_space(estimates.correlation()[count:, :count]).T / estimates.std_error[:count]
    return (
        coefs.wald_test(uncorrelated @ functions[:count])
        if len(uncorrelated) == df
        else Test(np.nan, df, np.nan)
    )


def shrunk_term_test(fit: Fit, term: Term) -> Test:
    shrunk = fit.optimum.solution.shrunk
    assert shrunk is not None
    structure = fit.terms.structure
    columns = structure.columns[term]
    if shrunk.ridge[_working(fit, columns)].all() and np.isin(columns, fit.coefs.basis.kept).all():
        return _variance_test(fit, shrunk, _working(fit, columns))
    curves = columns.reshape(-1, len(structure.by_expression[term[0]].fields))
    functions = np.vstack([_best_determined(fit, shrunk, curve) for curve in curves])
    return fit.coefs.wald_test(_estimable(fit, functions, columns))


def _estimable(fit: Fit, functions: Matrix, columns: Indices) -> Matrix:
    """Functions of a term's ``columns``, made free of any line that it shares with another term.

    Beside a common curve, the curves by level are tested for how their slopes differ, and the common curve
    takes their mean slope.
    """
    if fit.coefs.non_estimable is None or len(fit.coefs.aliased) == 0:
        return functions
    null_space = fit.coefs.non_estimable.null_space.toarray()
    changed = np.intersect1d(columns, fit.coefs.aliased)
    if len(changed) == 0:
        changed = np.setdiff1d(np.arange(len(null_space)), columns)
    estimable = functions.copy()
    estimable[:, changed] -= np.linalg.lstsq(null_space[changed].T, (functions @ null_space).T)[0].T
    return estimable


def _working(fit: Fit, columns: Indices) -> Indices:
    return np.flatnonzero(np.isin(fit.coefs.basis.kept, columns))


def _best_determined(fit: Fit, shrunk: Shrunk, columns: Indices) -> Matrix:
    """What Wood (2013) tests of a curve: as many principal components as it has degrees of freedom."""
    columns = columns[np.isfinite(fit.coefs.std_errors[columns])]
    rank = min(int(np.ceil(shrunk.test_df[_working(fit, columns)].sum() - _ROUNDED_DOWN)), len(columns))
    sample = fit.optimum.sample
    sizes, axes = np.linalg.eigh(passes.gram(sample.design.narrowed(columns), sample.weights))
    root = (axes * np.sqrt(np.maximum(sizes, 0))).T
    covariance = fit.coefs.basis.expand_covariance(shrunk.inverse)[np.ix_(columns, columns)]
    components = np.linalg.eigh(root @ covariance @ root.T)[1][:, len(columns) - rank :]
    functions = np.zeros((rank, fit.coefs.basis.width))
    functions[:, columns] = components.T @ root
    return functions


def _variance_test(fit: Fit, shrunk: Shrunk, places: Indices) -> Test:
    """For a term that is shrunk whole: the score test that its coefficients' variance is 0 (Lin 1997).

    The statistic is a weighted sum of chi-squares, which is matched to one by its first three moments.
    """
    assert fit.coefs.covariance is not None
    block = np.ix_(places, places)
    scales = shrunk.ridge[places] ** -0.5
    precision = np.linalg.inv(shrunk.inverse[block] / np.outer(scales, scales))
    scores: Vector = precision @ (shrunk.beta[places] / scales)
    covariance = fit.coefs.covariance.matrix[block] / np.outer(scales, scales)
    weights = np.maximum(np.linalg.eigvalsh(precision @ covariance @ precision) - shrunk.dispersion, 0)
    first, second, third = floats([(weights**power).sum() for power in (1, 2, 3)])
    if not third > 0:
        return Test(np.nan, 0, np.nan)
    df = float(second**3 / third**2)
    return Test.chi_square(max(float((scores @ scores - first) * second / third + df), 0), df)
