"""A model together with the rows that it was fitted to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Indices, Vector, count, floats, mean, total
from glmstats.design.matrix import Design
from glmstats.engine.problem import Problem
from glmstats.engine.solve import Solution, solve
from glmstats.errors import ConvergenceError, InputError
from glmstats.families.base import Family
from glmstats.models import wording
from glmstats.models.covariance import AtOptimum
from glmstats.models.dispersion import Overdispersion, overdispersion
from glmstats.models.estimates import Estimates
from glmstats.models.model import Model
from glmstats.models.new_rows import NewRows
from glmstats.models.plan import Plan
from glmstats.models.sample import RowAccount, Sample
from glmstats.tables import Cells, Display


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fitted(Estimates):
    """The rows that any kind of fit keeps."""

    held_sample: Sample
    #: Facts about the input that the reader must know, such as how its file was decoded.
    remarks: tuple[str, ...] = ()

    #: A fit to streamed data holds only a sample.
    holds_all_rows: ClassVar[bool] = True

    @property
    def rows(self) -> RowAccount:
        """How many rows were given, used and dropped, and why."""
        return self.held_sample.account

    def by_row(self, values: Vector, name: str | None = None) -> pd.Series:
        """Values for the rows used, under the caller's row labels."""
        return pd.Series(values, pd.Index(self.held_sample.columns.labels), name=name)

    def with_remarks(self, *remarks: str) -> Self:
        """This fit, with more facts about its input to show in summaries and reports."""
        return replace(self, remarks=(*self.remarks, *remarks))

    def is_reproduced(self) -> bool:
        """Whether the design, as it stands now, still gives what the fit found."""
        raise NotImplementedError

    def check_unchanged(self) -> None:
        with np.errstate(all="ignore"):
            if self.held_sample.columns.is_borrowed and self.holds_all_rows and not self.is_reproduced():
                raise InputError(
                    "The array X, or the frame, was changed after the fit. Refit, or fit a copy of it."
                )

    @property
    def sample(self) -> Sample:
        """The rows used, with their outcome and weights."""
        self.check_unchanged()
        return self.held_sample

    @property
    def design(self) -> Design:
        raise NotImplementedError

    @property
    def repeats(self) -> Vector | None:
        """How many individuals each row stands for."""
        return self.held_sample.weights

    def tallies(self, codes: Indices, levels: int) -> tuple[Vector, Vector]:
        """The individuals and the events under each code of the rows used, or NaN where there are none."""
        return floats(np.bincount(codes, self.repeats, levels)), np.full(levels, np.nan)

    @property
    def input_notes(self) -> tuple[str, ...]:
        """What a reader must know about the data, in sentences."""
        return (*self.remarks, *wording.row_notes(self, self.rows))

    @property
    def sample_notes(self) -> tuple[str, ...]:
        """What must be said of any result that is computed from the rows held."""
        return ()

    def facts(self) -> Cells:
        """The head of the summary."""
        raise NotImplementedError

    def _rows_to_predict(self, data: Any, options: dict[str, Any]) -> NewRows:
        if data is not None:
            return super()._rows_to_predict(data, options)
        if any(given is not self.row_options.get(option) for option, given in options.items()):
            raise InputError("To predict with another offset, exposure or weight, pass the data as well.")
        sample = self.sample
        return NewRows(sample.columns.labels, None, self.design, sample.offset, sample.variance_weights)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Fitted, Model):
    """A fitted model. It is immutable, and uses statsmodels' names.

    Statistics that are not needed for the coefficients are computed when first asked for.
    """

    plan: Plan
    solution: Solution
    #: The rows of leverage 1 that HC2 or HC3 errors could not use.
    lone_rows: int
    #: The rows and their design are read through ``sample`` and ``problem``.
    held_problem: Problem

    @property
    def estimates_theta(self) -> bool:
        return self.plan.estimates_theta

    @property
    def as_estimated(self) -> Fit:
        """The fit of the rows that the estimates rest on. Only sampling makes that another fit."""
        return self

    @property
    def as_given(self) -> Sample:
        """The rows used, before any weighting to a population."""
        return self.held_sample

    @property
    def obstacle(self) -> str | None:
        """Why methods that need the maximum of these rows' likelihood do not apply, if they do not."""
        if self.penalty is not None:
            return "this one is penalised. Refit without alpha"
        return (
            'this descent stopped short of it. Refit with solver="auto"' if self.status == "stopped" else None
        )

    def is_reproduced(self) -> bool:
        problem, solution = self.held_problem, self.solution
        eta = problem.on(solution.basis.apply(problem.design)).predictor(solution.beta)
        changed = ~(np.abs(eta - solution.eta) <= 1e-9 * np.abs(eta).max()) & np.isfinite(solution.eta)
        return not changed.any()

    @property
    def design(self) -> Design:
        return self.held_problem.design

    @property
    def problem(self) -> Problem:
        """The rows used, as the engine sees them."""
        self.check_unchanged()
        return self.held_problem

    @property
    def repeats(self) -> Vector | None:
        """How many individuals each row stands for: its frequency, times its trials if it is binomial."""
        return self.held_sample.weights if self.family.is_binomial else self.held_sample.frequencies

    def trials(self) -> tuple[float, float]:
        """For a binomial fit: the loss that grouping hides from the deviance, and the number of trials."""
        y = self.held_sample.y
        least = self.family.least_loss(y)
        return 0.0 if least is None else total(least, self.repeats), count(y, self.repeats)

    def tallies(self, codes: Indices, levels: int) -> tuple[Vector, Vector]:
        """The individuals and the events under each code of the rows used, or NaN where there are none."""
        sample, family = self.as_given, self.family
        sizes = np.bincount(codes, sample.weights if family.is_binomial else sample.frequencies, levels)
        events = np.bincount(codes, sample.y if sample.weights is None else sample.y * sample.weights, levels)
        return floats(sizes), floats(
            events.round(6) * (1.0 if family.is_binomial or family.is_count else np.nan)
        )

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
        """The deviance and the mean loss, at the start and after each iteration, with any penalty."""
        problem = self.as_estimated.held_problem
        return history_table(self.solution.history, count(problem.y, problem.weights))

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
        if self.family.has_likelihood and self.family.estimates_scale and deviance == 0:
            return np.inf
        return log_likelihood(self.family, self.held_sample, eta, deviance / self.nobs)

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
        """Akaike's criterion. It is NaN under a penalty, where a count of coefficients means little."""
        return 2 * self.parameters - 2 * self.llf if self.penalty is None else np.nan

    @property
    def bic(self) -> float:
        return self.aic + (float(np.log(self.nobs)) - 2) * self.parameters

    @cached_property
    def overdispersion(self) -> Overdispersion | None:
        """The test for extra variation in Poisson and grouped binomial models."""
        return None if self.obstacle else self._overdispersion(self.pearson_chi2, self.df_resid)

    def _overdispersion(self, pearson: float, df: float) -> Overdispersion | None:
        with np.errstate(all="ignore"):
            return overdispersion(self.family, self.held_sample, self.solution.eta, pearson, df)

    @property
    def inflation(self) -> float:
        """The dispersion by which this fit's variances are too small, or 1 if no correction is called for."""
        found = self.overdispersion
        return found.dispersion if found is not None and found.is_found and not self.is_robust else 1.0

    @cached_property
    def _notes(self) -> tuple[str, ...]:
        return (*wording.notes(self.findings), *self.sample_notes)

    @property
    def totals(self) -> wording.Totals:
        return wording.Totals.of(self.as_given, self.solution.separated)

    @property
    def findings(self) -> wording.Findings:
        return wording.Findings(
            self, self.held_sample, self.solution, self.overdispersion, self.lone_rows, self.totals
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know about these estimates, in sentences."""
        return self._notes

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
        if np.isfinite(self.aic):
            rows.append(["AIC", text.number(self.aic, 5)])
        return Cells(["", ""], rows, [False, False])

    def summary(self, level: float = 0.95) -> Display:
        """The model, its rows and its coefficients, as text that is a table in a notebook."""
        table = self.coefficients(level)
        return Display(self.description, self.facts(), table.cells(), *table.notes, *self.input_notes)


def _of_drawn(name: str) -> Any:
    return property(lambda self: getattr(self.drawn, name))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SampledFit(Fit):
    """A fit to rows drawn by outcome.

    Its own rows are the untouched ones, weighted to the population, so fitted values, averages and
    scores are at the real base rate. Whatever comes from the likelihood is that of the ``drawn`` rows.
    """

    drawn: Fit
    given: Sample

    as_estimated = _of_drawn("as_estimated")
    null_deviance, llf, llnull = _of_drawn("null_deviance"), _of_drawn("llf"), _of_drawn("llnull")
    pearson_chi2, overdispersion = _of_drawn("pearson_chi2"), _of_drawn("overdispersion")

    @property
    def as_given(self) -> Sample:
        return self.given

    @property
    def fittedvalues(self) -> pd.Series:
        """The predictions for the rows used, whether they were drawn or not."""
        return self.predict().rename(None)

    @property
    def findings(self) -> wording.Findings:
        return replace(self.drawn.findings, sample=self.given, totals=self.totals)

    @property
    def notes(self) -> tuple[str, ...]:
        assert self.plan.sampling is not None
        return (self.plan.sampling.describe(self.given, self.drawn.held_sample), *self.drawn.notes)


def history_table(deviances: tuple[float, ...], size: float) -> pd.DataFrame:
    values = np.array(deviances)
    return pd.DataFrame({"deviance": values, "loss": values / (2 * size)}).rename_axis("iteration")


def log_likelihood(family: Family, sample: Sample, eta: Vector, dispersion: float) -> float:
    if not family.has_likelihood:
        return np.nan
    with np.errstate(all="ignore"):
        return total(family.log_density(sample.y, eta, sample.precisions, dispersion), sample.frequencies)


def pearson_chi2(problem: Problem, solution: Solution) -> float:
    """The sum of squared Pearson residuals."""
    if problem.family.is_least_squares:
        return solution.deviance
    with np.errstate(all="ignore"):
        return total(problem.family.pearson_residuals(problem.y, solution.eta) ** 2, problem.weights)
