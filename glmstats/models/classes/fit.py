"""A multinomial or ordinal model together with the rows that it was fitted to."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Indices, count, read_only, total
from glmstats.design.formula import term_label
from glmstats.design.matrix import Design
from glmstats.engine.basis import ExtremeColumnError
from glmstats.engine.classes import ClassProblem, ClassSolution, solve_classes, solve_penalised_classes
from glmstats.engine.penalties import Penalty
from glmstats.errors import listing
from glmstats.families.classes import ClassFamily
from glmstats.models import wording
from glmstats.models.classes.covariance import class_sandwich, proportional_odds
from glmstats.models.classes.model import ClassModel
from glmstats.models.estimation import Terms, whole
from glmstats.models.fit import Fit, Fitted, history_table
from glmstats.models.requirements import require_fit
from glmstats.models.sample import Sample
from glmstats.tables import Cells, Display, Table, Test, tests_table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassFit(Fitted, ClassModel):
    """A fitted multinomial or ordinal model. It is immutable, and uses statsmodels' names."""

    solution: ClassSolution
    problem: ClassProblem

    @property
    def design(self) -> Design:
        return self.problem.design

    def is_reproduced(self) -> bool:
        problem = self.problem
        own = self.probabilities(problem.design, problem.offset)[problem.y, np.arange(len(problem.y))]
        return bool(
            abs(total(np.log(own), problem.weights) - self.llf) <= 1e-9 * (self.total_weight - self.llf)
        )

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased, thresholds included."""
        return self.solution.rank

    parameters = rank
    scale: ClassVar[float] = 1.0
    inflation: ClassVar[float] = 1.0
    method: ClassVar[str] = "ml"

    @property
    def obstacle(self) -> str | None:
        """Why methods that need the maximum of the likelihood do not apply, if they do not."""
        return None if self.penalty is None else "this one is penalised. Refit without alpha"

    @property
    def as_estimated(self) -> ClassFit:
        return self

    @property
    def df_model(self) -> int:
        return self.rank - self.encoder.structure.has_intercept * self.stack.predictors

    @property
    def deviance(self) -> float:
        return self.solution.deviance

    @property
    def llf(self) -> float:
        return -self.deviance / 2

    @cached_property
    def null_deviance(self) -> float:
        """That of the classes' own shares; or of equal shares, in a model with no intercept."""
        problem, size = self.problem, self.total_weight
        if not self.encoder.structure.has_intercept:
            return 2 * size * float(np.log(self.family.classes))
        if problem.offset is not None:
            return solve_classes(replace(problem, design=Design.of(np.ones((len(problem.y), 1))))).deviance
        return -2 * size * float(problem.shares @ np.log(problem.shares))

    @property
    def total_weight(self) -> float:
        return count(self.held_sample.y, self.problem.weights)

    @property
    def llnull(self) -> float:
        return -self.null_deviance / 2

    @property
    def aic(self) -> float:
        return self.deviance + 2 * self.rank if self.penalty is None else np.nan

    @property
    def bic(self) -> float:
        return self.aic + (float(np.log(self.nobs)) - 2) * self.rank

    @property
    def iterations(self) -> int:
        return len(self.solution.history) - 1

    @property
    def history(self) -> pd.DataFrame:
        """The deviance and the mean loss, at the start and after each iteration, with any penalty."""
        return history_table(self.solution.history, self.total_weight)

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """Each class's probability in the rows used."""
        return self.predict()

    def without(self, columns: Indices) -> tuple[float, int]:
        """The deviance and rank of the model that lacks some columns."""
        self.check_unchanged()
        kept = np.setdiff1d(np.arange(self.design.width), columns)
        if len(kept) == 0:
            return self.null_deviance, 0
        solution = solve_classes(replace(self.problem, design=self.design.select(kept)))
        return solution.deviance, solution.rank

    @cached_property
    def odds_tests(self) -> dict[str, Test]:
        if not self.is_ordinal:
            raise AttributeError("Only an ordinal model assumes proportional odds.")
        self.check_unchanged()
        kept = np.setdiff1d(np.arange(self.design.width), self.aliased_columns())
        columns = {
            term_label(term): np.flatnonzero(np.isin(kept, own))
            for term, own in self.encoder.structure.columns.items()
            if term
        }
        return proportional_odds(self.solution, {"All terms": np.arange(1, len(kept)), **columns})

    @property
    def proportional_odds(self) -> Table:
        """Score tests that each threshold has the same slopes: for all terms together, and for each.

        A small p-value says that one odds ratio does not describe every cut of the outcome.
        """
        notes = ["These tests take the rows as independent."] * self.is_robust
        return Table.of(tests_table(self.odds_tests), "Score tests of proportional odds", notes)

    @cached_property
    def _notes(self) -> tuple[str, ...]:
        return (
            *self._cautions(),
            *wording.aliasing(self),
            *wording.few_clusters(self.totals),
            *self.sample_notes,
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return self._notes

    @property
    def totals(self) -> wording.Totals:
        infinite = self.solution.working.infinite
        return wording.Totals.of(self.held_sample, None if infinite is None else infinite.max(axis=0))

    def _cautions(self) -> Iterator[str]:
        if self.penalty is not None:
            yield wording.PENALISED
        if self.status == "separated":
            yield (
                f"Separation: the predictors rule some class out completely in "
                f"{self.totals.separated:,} of "
                f"{self.rows.used:,} rows. {wording.diverging(self, self.names)}For finite estimates, "
                f"merge rare "
                f"levels or "
                f"classes{'' if self.is_ordinal else ', or add a ridge penalty (alpha, with l1_ratio=0)'}."
            )
        if self.is_ordinal and (test := self.odds_tests["All terms"]).p_value < 0.05:
            worst = sorted(
                (each.p_value, name)
                for name, each in list(self.odds_tests.items())[1:]
                if each.p_value < 0.05
            )
            where = f", most of all for {listing((name for _, name in worst), 3)}" * bool(worst)
            yield (
                f"The odds may not be proportional ({text.p_phrase(test.p_value)}){where}: the odds ratios "
                "differ between cuts of the outcome, and those shown are averages. Compare with multinomial."
            )

    def facts(self) -> Cells:
        """The head of the summary."""
        rows = [
            ["Formula", self.formula],
            ["Models", self.modelled],
            ["Rows", wording.rows_used(self, self.held_sample)],
            ["Status", f"{self.status}, after {text.counted(self.iterations, 'iteration')}"],
            *wording.error_facts(self, self.totals, "z"),
            ["Deviance", text.number(self.deviance, 5)],
            ["Null deviance", text.number(self.null_deviance, 5)],
            *([["AIC", text.number(self.aic, 5)]] * (self.penalty is None)),
        ]
        if self.is_ordinal and np.isfinite(p_value := self.odds_tests["All terms"].p_value):
            rows.append(["Proportional odds", f"score test: {text.p_phrase(p_value)}"])
        return Cells(["", ""], rows, [False, False])

    def summary(self, level: float = 0.95) -> Display:
        """The model, its rows and its coefficients, as text that is a table in a notebook."""
        table = self.coefficients(level)
        return Display(self.description, self.facts(), table.cells(), *table.notes, *self.input_notes)


def class_problem(sample: Sample, design: Design, family: ClassFamily) -> ClassProblem:
    return ClassProblem(design, sample.y.astype(np.intp), family, sample.weights, sample.offset)


def estimate_classes(
    terms: Terms, sample: Sample, design: Design, family: ClassFamily, cov_type: str, penalty: Penalty | None
) -> ClassFit:
    """Fit rows whose design is already built."""
    problem, has_intercept = class_problem(sample, design, family), terms.encoder.structure.has_intercept
    try:
        solution = (
            solve_classes(problem)
            if penalty is None
            else solve_penalised_classes(problem, penalty, has_intercept)
        )
    except ExtremeColumnError as error:
        raise terms.too_extreme(error) from None
    covariance = solution.inverse
    if cov_type != "nonrobust" and covariance is not None:
        covariance = class_sandwich(solution, sample, cov_type)
    nobs = whole(count(sample.y, sample.frequencies))
    return ClassFit(
        **vars(terms),
        family=family,
        status="converged" if solution.working.infinite is None else "separated",
        cov_type=cov_type,
        penalty=penalty,
        nobs=nobs,
        df_resid=nobs - solution.rank,
        basis=solution.basis,
        beta=read_only(solution.beta),
        covariance=None if covariance is None else read_only(covariance),
        limits=solution.limits,
        solution=solution,
        problem=problem,
        held_sample=sample,
    )


def require_either(fit: object) -> Fit | ClassFit:
    """A fit that has a likelihood: a generalized linear, multinomial or ordinal one."""
    return fit if isinstance(fit, ClassFit) else require_fit(fit)
