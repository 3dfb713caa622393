"""Tests that a shrunk term is zero, which allow for its strength having been chosen from the same rows."""

import numpy as np

from glmstats.arrays import Indices, Matrix, Vector, floats
from glmstats.design.formula import Term
from glmstats.engine import passes
from glmstats.engine.shrinkage import Shrunk
from glmstats.intervals import Test
from glmstats.models.fit import Fit

#: A curve's degrees of freedom are rounded up for its test, unless they pass a whole number by less than
#: this.
_ROUNDED_DOWN = 0.05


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
