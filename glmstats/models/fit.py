"""A model together with the rows that it was fitted to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Vector, mean, total
from glmstats.design.matrix import Design
from glmstats.engine.problem import Problem
from glmstats.engine.solve import Solution, solve
from glmstats.errors import ConvergenceError, InputError
from glmstats.models import wording
from glmstats.models.covariance import AtOptimum
from glmstats.models.dispersion import Overdispersion, overdispersion
from glmstats.models.model import Model
from glmstats.models.new_rows import NewRows
from glmstats.models.sample import RowAccount, Sample
from glmstats.tables import Cells, Display


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Model):
    """A fitted model. It is immutable, and uses statsmodels' names.

    Statistics that are not needed for the coefficients are computed when first asked for.
    """

    solver: str
    estimates_theta: bool
    solution: Solution
    #: The rows of leverage 1 that HC2 or HC3 errors could not use.
    lone_rows: int
    #: The rows and their design. Read them through ``sample`` and ``problem``.
    held_sample: Sample
    held_problem: Problem
    #: Whether the design is the caller's own large array, which was not copied.
    borrows: bool = False
    #: Facts about the input that the reader must know, such as how its file was decoded.
    remarks: tuple[str, ...] = ()

    def _check_unchanged(self) -> None:
        if not self.borrows:
            return
        problem, solution = self.held_problem, self.solution
        with np.errstate(all="ignore"):
            eta = problem.on(solution.basis.apply(problem.design)).predictor(solution.beta)
            changed = ~(np.abs(eta - solution.eta) <= 1e-9 * np.abs(eta).max()) & np.isfinite(solution.eta)
        if changed.any():
            raise InputError("The array X was changed after the fit. Refit, or fit a copy of X.")

    @property
    def sample(self) -> Sample:
        """The rows used, with their outcome and weights."""
        self._check_unchanged()
        return self.held_sample

    @property
    def problem(self) -> Problem:
        """The rows used, as the engine sees them."""
        self._check_unchanged()
        return self.held_problem

    @property
    def rows(self) -> RowAccount:
        """How many rows were given, used and dropped, and why."""
        return self.held_sample.account

    @property
    def repeats(self) -> Vector | None:
        """How many individuals each row stands for: its frequency, times its trials if it is binomial."""
        return self.held_sample.weights if self.family.is_binomial else self.held_sample.frequencies

    @property
    def at_optimum(self) -> AtOptimum:
        return AtOptimum.of(self.problem, self.solution, self.held_sample)

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return self.solution.rank

    @property
    def df_model(self) -> int:
        return self.rank - self.encoder.structure.has_intercept

    @property
    def deviance(self) -> float:
        return self.solution.deviance

    @property
    def iterations(self) -> int:
        return len(self.solution.history) - 1

    @property
    def history(self) -> pd.DataFrame:
        """The deviance at the start and after each iteration. Under Firth's method it is penalised."""
        return pd.DataFrame({"deviance": self.solution.history}).rename_axis("iteration")

    def by_row(self, values: Vector, name: str | None = None) -> pd.Series:
        """Values for the rows used, under the caller's row labels."""
        return pd.Series(values, pd.Index(self.held_sample.columns.labels), name=name)

    @property
    def mean(self) -> Vector:
        """The fitted means as an array."""
        with np.errstate(all="ignore"):
            return self.family.link.mean(self.solution.eta)

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means of the rows used."""
        return self.by_row(self.mean)

    @cached_property
    def pearson_chi2(self) -> float:
        return pearson_chi2(self.held_problem, self.solution)

    @cached_property
    def null_eta(self) -> Vector:
        """The linear predictor of the null model: the offset, and a refitted intercept if there is one."""
        problem, size = self.held_problem, len(self.held_problem.y)
        if not self.encoder.structure.has_intercept:
            return np.zeros(size) if problem.offset is None else problem.offset
        with np.errstate(all="ignore"):
            if problem.offset is None:
                return np.repeat(
                    self.family.link.predictor(np.array([mean(problem.y, problem.weights)])), size
                )
        try:
            return solve(problem.on(Design.of(np.ones((size, 1))))).eta
        except ConvergenceError:
            return np.full(size, np.nan)

    @cached_property
    def null_deviance(self) -> float:
        with np.errstate(all="ignore"):
            return self.held_problem.deviance(self.null_eta)

    @property
    def deviance_explained(self) -> float:
        """The share of the null deviance that the predictors remove. In the linear model it is R²."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance else np.nan

    def _log_likelihood(self, eta: Vector, deviance: float) -> float:
        if not self.family.has_likelihood:
            return np.nan
        if self.family.estimates_scale and deviance == 0:
            return np.inf
        sample = self.held_sample
        weights = sample.precisions
        with np.errstate(all="ignore"):
            return total(
                self.family.log_density(sample.y, eta, weights, deviance / self.nobs), sample.frequencies
            )

    @cached_property
    def llf(self) -> float:
        """The log-likelihood. It is NaN for the quasi families and the Tweedie."""
        return self._log_likelihood(self.solution.eta, self.deviance)

    @cached_property
    def llnull(self) -> float:
        """The log-likelihood of the null model."""
        return self._log_likelihood(self.null_eta, self.null_deviance)

    @property
    def parameters(self) -> int:
        """What AIC and BIC count: the coefficients, and a dispersion or theta that was estimated."""
        return self.rank + self.family.extra_parameters + self.estimates_theta

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * self.parameters - 2 * self.llf

    @cached_property
    def overdispersion(self) -> Overdispersion | None:
        """The test for extra variation in Poisson and grouped binomial models."""
        with np.errstate(all="ignore"):
            return overdispersion(
                self.family, self.held_sample, self.solution.eta, self.pearson_chi2, self.df_resid
            )

    @property
    def inflation(self) -> float:
        """The dispersion by which this fit's variances are too small, or 1 if no correction is called for."""
        found = self.overdispersion
        return found.dispersion if found is not None and found.is_found and not self.is_robust else 1.0

    @cached_property
    def _notes(self) -> tuple[str, ...]:
        return tuple(wording.notes(self.findings))

    @property
    def findings(self) -> wording.Findings:
        return wording.Findings(self, self.held_sample, self.solution, self.overdispersion, self.lone_rows)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know about these estimates, in sentences."""
        return self._notes

    def with_remarks(self, *remarks: str) -> Fit:
        """This fit, with more facts about its input to show in summaries and reports."""
        return replace(self, remarks=(*self.remarks, *remarks))

    @property
    def input_notes(self) -> tuple[str, ...]:
        """What a reader must know about the data, in sentences."""
        return (*self.remarks, *wording.input_notes(self.findings))

    def facts(self) -> Cells:
        """The head of the summary."""
        rows = [
            ["Formula", self.formula],
            ["Models", self.modelled],
            *wording.facts(self.findings),
            [
                "Deviance",
                f"{text.number(self.deviance, 5)} on {text.count(self.df_resid)} degrees of freedom",
            ],
            ["Null deviance", text.number(self.null_deviance, 5)],
        ]
        if self.family.is_least_squares:
            rows.append(["R²", text.number(self.deviance_explained, 4)])
        if self.family.has_likelihood:
            rows.append(["AIC", text.number(self.aic, 5)])
        return Cells(["", ""], rows, [False, False])

    def summary(self, level: float = 0.95) -> Display:
        """The model, its rows and its coefficients, as text that is a table in a notebook."""
        table = self.coefficients(level)
        return Display(self.description, self.facts(), table.cells(), *table.notes, *self.input_notes)

    def _rows_to_predict(self, data: Any, options: dict[str, Any]) -> NewRows:
        if data is not None:
            return super()._rows_to_predict(data, options)
        if any(given is not self.row_options.get(option) for option, given in options.items()):
            raise InputError("To predict with another offset, exposure or weight, pass the data as well.")
        sample = self.sample
        return NewRows(
            sample.columns.labels, None, self.held_problem.design, sample.offset, sample.variance_weights
        )


def pearson_chi2(problem: Problem, solution: Solution) -> float:
    """The sum of squared Pearson residuals."""
    if problem.family.is_least_squares:
        return solution.deviance
    with np.errstate(all="ignore"):
        return total(problem.family.pearson_residuals(problem.y, solution.eta) ** 2, problem.weights)


def require_fit(fit: object) -> Fit:
    """Refuse anything that does not carry the rows it was fitted to."""
    if isinstance(fit, Fit):
        return fit
    if isinstance(fit, Model):
        raise InputError("A loaded model holds no rows, and this needs them. Refit the model to its data.")
    raise InputError(
        f"This needs a fit from glmstats.glm, logit, ols or glm_arrays, not a {type(fit).__name__}."
    )
