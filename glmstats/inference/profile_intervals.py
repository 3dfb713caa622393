"""Profile-likelihood limits."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import pandas as pd
lazy from scipy import sparse
lazy from scipy.optimize import brentq

from glmstats.core import text
from glmstats.core.arguments import one_or_several
from glmstats.core.arrays import SparseMatrix, Vector
from glmstats.core.errors import ConvergenceError
from glmstats.core.intervals import Test, critical_value
from glmstats.core.tables import Table
from glmstats.inference.contrast import check_coefficients
from glmstats.inference.refits import refits_of
from glmstats.models.capabilities import ALL_ROWS, MAXIMUM, MODEL_ERRORS, ONE_PREDICTOR, needs
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.models.tabulation import model_table

#: A limit is located to this share of its distance from the last point inside.
_PRECISION = 1e-9
#: Each step outwards at most triples, so this many reach any limit that float64 can hold apart.
_MOST_STEPS = 40
#: A profile whose root deviance rises by less than this over a whole step has levelled off.
_LEVEL = 1e-7
#: Stands in for the infinite deviance of a value that no coefficients can meet.
_FAR_OUTSIDE = 100.0
PROFILE_NEEDS = (ALL_ROWS, ONE_PREDICTOR, MAXIMUM, MODEL_ERRORS)


@needs(*PROFILE_NEEDS)
def profile_intervals(fit: Fit, level: float = 0.95, names: Iterable[str] | None = None) -> Table:
    """Profile-likelihood limits for the coefficients, with likelihood-ratio p-values.

    A limit is where the deviance, refitted with that coefficient held, has risen by the chi-square
    quantile times the scale. Under separation the limits are one-sided. For a Firth fit the deviance
    is penalised (Heinze and Schemper 2002). The rows must be independent and the variance right.

    Parameters
    ----------
    names
        The coefficients to profile; by default all.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("y ~ x", {"x": [0, 0, 0, 0, 1, 1, 1], "y": [0, 0, 0, 1, 1, 1, 1]})
    >>> gs.profile_intervals(fit).loc["x", ["low", "high"]].round(2).tolist()
    [0.52, inf]
    """
    params = fit.params
    chosen = list(params.index) if names is None else one_or_several(names)
    check_coefficients(chosen, params.index)
    positions = params.index.get_indexer(chosen)
    estimate = params.to_numpy()[positions]
    error = fit.bse.to_numpy()[positions]
    defined = ~np.isin(positions, fit.coefs.aliased)
    rows = sparse.eye_array(len(params), format="csr")[positions].multiply(defined[:, None]).tocsr()
    frame = pd.DataFrame(
        {"estimate": estimate, **profile_limits(fit, rows, estimate, error, level)}, index=chosen
    )
    title = f"{text.percent(level)} {limits_name(fit)} limits for {fit.terms.outcome.describe()}"
    is_open = frame[["low", "high"]][defined].isna().to_numpy().any()
    footnotes = ["A blank limit is one that could not be located."] if is_open else []
    return model_table(fit, frame, title, footnotes)


def limits_name(model: Model) -> str:
    return "penalised profile-likelihood" if model.method == "firth" else "profile-likelihood"


def profile_limits(
    fit: Fit, rows: SparseMatrix, estimate: Vector, error: Vector, level: float
) -> dict[str, Vector]:
    """Limits and likelihood-ratio p-values for linear functions of the coefficients. Zeros get NaN."""
    fit = fit.as_estimated
    z = critical_value(level, np.inf)
    widths = {"": z} | ({"corrected_": z * fit.inflation**0.5} if fit.inflation != 1 else {})
    limits = {
        prefix + side: np.full(len(estimate), np.nan)
        for prefix in widths
        for side in ("low", "high", "p_value")
    }
    for index in range(len(estimate)):
        row = rows[[index]].toarray()[0]
        if not row.any() or not fit.scale > 0:
            continue
        search = (
            None if fit.family.is_least_squares else _LimitSearch(fit, row, estimate[index], error[index])
        )
        root = abs(estimate[index] / error[index]) if search is None else search.root_at_zero()
        for prefix, width in widths.items():
            limits[prefix + "p_value"][index] = Test.normal(root * z / width).p_value
            for side, sign in (("low", -1), ("high", 1)):
                exact = estimate[index] + sign * width * error[index]  # a quadratic deviance needs no search
                limits[prefix + side][index] = exact if search is None else search.limit(sign, width)
    return limits


class _LimitSearch:
    """Finds where the root of the scaled deviance rise, which is nearly linear, reaches a value."""

    def __init__(self, fit: Fit, row: Vector, estimate: float, error: float) -> None:
        refits = refits_of(fit)
        profile = refits.profile(row)
        best = refits.best
        self.estimate = estimate
        self.step = error
        if not error > 0:
            size = (
                1.0 if fit.family.link.unitless else 0.1 * float(np.abs(fit.optimum.totals.null.eta).mean())
            )
            last = int(np.setdiff1d(np.flatnonzero(row), fit.coefs.aliased)[-1])
            column = fit.sample.design.column(last) / row[last]
            self.step = size / float(column.std() or np.abs(column).max())

        @cache
        def root_rise(value: float) -> float:
            if value == estimate:
                return 0.0
            return min(float(np.sqrt(max(profile(value) - best, 0) / fit.scale)), _FAR_OUTSIDE)

        self.root_rise: Callable[[float], float] = root_rise

    def root_at_zero(self) -> float:
        try:
            return np.nan if np.isnan(self.estimate) else self.root_rise(0.0)
        except ConvergenceError:
            return np.nan

    def limit(self, sign: int, width: float) -> float:
        if np.isnan(self.estimate) or self.estimate == sign * np.inf:
            return sign * np.inf
        try:
            if np.isfinite(self.estimate):
                return self._outwards(self.estimate, sign * width * self.step, width)
            inside = 0.0
            step = -sign * self.step
            for _ in range(_MOST_STEPS):
                if self.root_rise(inside) < width:
                    return self._outwards(inside, -step / 2, width)
                inside = inside + step
                step = 2 * step
        except ConvergenceError:
            pass
        return np.nan

    def _outwards(self, inside: float, step: float, width: float) -> float:
        for _ in range(_MOST_STEPS):
            before = self.root_rise(inside)
            after = self.root_rise(inside + step)
            if after >= width:
                miss = lambda value: self.root_rise(value) - width  # noqa: E731
                tolerance = _PRECISION * max(abs(step), self.step)
                return float(brentq(miss, inside, inside + step, xtol=tolerance))
            if (
                np.isfinite(self.estimate)
                and before > 0
                and abs(after - before) < _LEVEL
                and abs(step) > self.step
            ):
                break
            # Aim a little past the limit, by the slope so far.
            stretch = 1.3 * (width - after) / (after - before) if after > before else 3
            inside = inside + step
            step = step * min(max(stretch, 1e-3), 3)
        return float(np.copysign(np.inf, step))
