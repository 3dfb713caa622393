"""Tests of a model's form: score tests of added columns, and tests of a linear model's residuals."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
lazy from scipy.stats import shapiro

from glmstats.core.arrays import Matrix, Vector, floats, mean, total
from glmstats.core.intervals import Test
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.glm import solve
from glmstats.engine.problem import Problem
from glmstats.inference.diagnostics.residuals import residual_values
from glmstats.models.fit import Fit

#: An added column is already in the model if no more than this share of its square is new.
_NOTHING_NEW = 1e-12
#: The sizes for which the Shapiro-Wilk p-value is valid.
_SHAPIRO_ROWS = range(3, 5001)
_SATURATED = Test.unavailable("the model already fits every risk pattern")


class ScoreTests:
    """Rao's tests for adding columns, which need no refit. They use the model's own variance."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.rows = fit.optimum.last_step()
        self.score, self.weight = (
            self.rows.repeated(values, slice(None)) for values in self.rows.single_terms()
        )

    @cached_property
    def eta(self) -> Vector:
        return np.where(self.weight > 0, self.fit.eta, 0.0)

    def _new_directions(self, added: Sequence[Vector]) -> Matrix:
        """The added columns, made orthonormal to the design and to each other under the weights.

        These columns can be all but linear in the design, so sums of squares, as in ``engine.score_tests``,
        would lose what is new in them.
        """
        design = self.rows.design
        independent: list[Vector] = []
        for column in added:
            size = self.weight @ column**2
            column = column - passes.times(
                design, self.rows.inverse @ passes.transposed_times(design, self.weight * column)
            )
            for earlier in independent:
                column -= (self.weight * earlier) @ column * earlier
            if (left := self.weight @ column**2) > _NOTHING_NEW * size:
                independent.append(column / np.sqrt(left))
        return floats(independent).reshape(len(independent), len(self.weight))

    def _z(self, added: Sequence[Vector]) -> Vector:
        with np.errstate(all="ignore"):
            return floats(self._new_directions(added) @ self.score / np.sqrt(self.fit.corrected_scale))

    def _chi_square(self, added: Sequence[Vector]) -> Test:
        z = self._z(added)
        return Test.chi_square(float(z @ z), len(z)) if len(z) else _SATURATED

    def link(self) -> Test:
        """Pregibon's (1980) test: add the square of the linear predictor."""
        centre = (
            mean(self.eta, self.weight) if self.weight.any() and self.fit.terms.structure.has_intercept else 0
        )
        return self._chi_square([(self.eta - (centre if self.fit.sample.offset is None else 0)) ** 2])

    def stukel(self) -> Test:
        """Stukel's (1988) test: let each tail of the link bend by itself."""
        return self._chi_square([self.eta**2 * (self.eta >= 0), self.eta**2 * (self.eta < 0)])

    def le_cessie(self) -> Test:
        """The unweighted sum-of-squares test (le Cessie and van Houwelingen 1991; Hosmer et al. 1997).

        The sum of squared residuals, less its expectation, is the score in one direction.
        """
        with np.errstate(all="ignore"):
            p, slope = self.fit.family.link.mean_and_slope(self.eta)
            z = self._z([np.where((self.weight > 0) & (slope != 0), (1 - 2 * p) * p * (1 - p) / slope, 0.0)])
        return Test.normal(float(z[0])) if len(z) else _SATURATED


def normality(fit: Fit) -> Test:
    """Shapiro and Wilk's test of the residuals, or Jarque and Bera's for samples too large for it."""
    errors = residual_values(fit, "pearson")
    repeats = fit.sample.frequencies
    if fit.nobs in _SHAPIRO_ROWS and (repeats is None or not (repeats % 1).any()):
        every = errors if repeats is None else np.repeat(errors, repeats.astype(np.intp))
        statistic, p_value = shapiro(every / np.abs(every).max())
        return Test(float(statistic), np.nan, float(p_value), "Shapiro-Wilk")
    errors = errors - mean(errors, repeats)
    second, third, fourth = (mean(errors**power, repeats) for power in (2, 3, 4))
    return Test.chi_square(
        fit.nobs * (third**2 / second**3 + (fourth / second**2 - 3) ** 2 / 4) / 6, 2, "Jarque-Bera"
    )


def constant_variance(fit: Fit) -> Test:
    """Breusch and Pagan's test in Koenker's (1981) form: regress the squared residuals on the design."""
    squares = residual_values(fit, "pearson") ** 2
    repeats = fit.sample.frequencies
    design = fit.sample.design
    if not fit.terms.structure.has_intercept:
        design = design.beside(Design.of(np.ones((design.size, 1))))
    solution = solve(Problem(design, squares, fit.family, repeats))
    spread = total((squares - mean(squares, repeats)) ** 2, repeats)
    explained = 1 - solution.deviance / spread if spread > 0 else 0.0
    return Test.chi_square(fit.nobs * explained, solution.rank - 1, "Breusch-Pagan")
