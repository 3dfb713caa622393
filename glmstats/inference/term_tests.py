"""Type II tests of a model's terms."""

from __future__ import annotations

from functools import cache

import numpy as np

from glmstats.arrays import Indices, Matrix
from glmstats.design.formula import Term, term_label
from glmstats.engine.threads import serial_blas
from glmstats.errors import ConvergenceError
from glmstats.inference.refits import without_columns
from glmstats.models.classes.fit import ClassFit, require_either
from glmstats.models.fit import Fit
from glmstats.models.requirements import check_maximum
from glmstats.tables import Table, Test, tests_table

#: A correlation matrix with a smaller eigenvalue than this is singular, as with fewer clusters than columns.
_SINGULAR = 1e-13


@serial_blas()
def anova(fit: Fit | ClassFit) -> Table:
    """Test each term after all the others, except those that contain it (type II).

    The statistic is the rise in deviance over the full model's scale, against chi-square. A fit with
    robust errors gets the matching Wald tests, since a likelihood ratio would ignore those errors.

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
    given, fit = fit, require_either(fit).as_estimated
    check_maximum(fit, "Term tests")
    structure, is_wald = fit.encoder.structure, fit.is_robust or not fit.holds_all_rows
    covariance = fit.cov_params().to_numpy() if is_wald else None

    @cache
    def without(terms: frozenset[Term]) -> tuple[float, int]:
        dropped = structure.columns_of(terms)
        if covariance is not None:
            return _wald(fit, covariance, fit.places_of(dropped))
        try:
            deviance, rank = (
                fit.without(dropped) if isinstance(fit, ClassFit) else without_columns(fit, dropped)
            )
        except ConvergenceError:
            return np.nan, fit.rank - len(dropped)
        return (deviance / fit.scale if fit.scale > 0 else np.nan), rank

    tests = {}
    for term in filter(None, structure.terms):
        holding = structure.holding[term[0].variables[0]]
        above = frozenset(other for other in holding if set(term) < set(other))
        (worse, smaller), (better, larger) = without(above | {term}), without(above)
        statistic = float(np.maximum(worse - better, 0)) if larger > smaller else np.nan
        tests[term_label(term)] = Test.chi_square(statistic, larger - smaller)
    frame = tests_table(tests).drop(columns="note")
    if fit.inflation != 1:
        frame["corrected_p_value"] = [
            Test.chi_square(t.statistic / fit.inflation, t.df).p_value for t in tests.values()
        ]
    kind = (
        "Wald tests" + f", with {fit.cov_type} errors," * fit.is_robust
        if is_wald
        else "likelihood-ratio tests"
    )
    penalised = "penalised " * (fit.method == "firth" and not is_wald)
    return given.annotated(frame, f"Type II {penalised}{kind} for {fit.outcome.describe()}", 0.95)


def _wald(fit: Fit | ClassFit, covariance: Matrix, dropped: Indices) -> tuple[float, int]:
    """The Wald statistic for these coefficients being zero, and the rank left."""
    dropped = dropped[~np.isin(dropped, fit.aliased)]
    rank, errors = fit.rank - len(dropped), fit.std_errors[dropped]
    if not (errors > 0).all():
        return np.nan, rank
    correlation = covariance[np.ix_(dropped, dropped)] / np.outer(errors, errors)
    values, axes = np.linalg.eigh(correlation)
    if (values < _SINGULAR).any():
        return np.nan, rank
    return float(((fit.estimates[dropped] / errors @ axes) ** 2 / values).sum()), rank
