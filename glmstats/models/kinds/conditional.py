"""Logistic regression within matched sets. Each set's own level cancels, so there are no probabilities."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from glmstats.core.arrays import Indices, Matrix, Vector
from glmstats.core.errors import InputError
from glmstats.design.formula.expressions import written
from glmstats.design.matrix import Design
from glmstats.engine.driver import Solution
from glmstats.engine.matched import MatchedRows, solve_matched
from glmstats.models.coefficients import Coefficients
from glmstats.models.kinds.base import Optimum, Solver, not_built
from glmstats.models.kinds.glm import Glm
from glmstats.models.rows.sample import Sample

#: A set with several cases takes time in proportion to its rows times the root of its cases and controls. It
#: may take as long as this many single rows do, which is some tens of seconds.
MOST_SET_ROWS = 100_000
#: A set of a few rows that hold counts is as slow as one of this many.
_LEAST_SET_ROWS = 2000


def matched_rows(sample: Sample) -> tuple[MatchedRows, Indices]:
    """The cases and controls by set, and the sample's row that each is from."""
    assert sample.sets is not None
    rows = np.arange(len(sample.y))
    if sample.sizes is None and not sample.has_shares:
        every = MatchedRows(sample.design, sample.y, sample.sets, None, sample.offset)
    else:
        rows, people = sample.individuals_by_row()
        if (people.or_ones(people.frequencies) % 1).any():
            raise InputError("Matched sets need whole cases and controls. Write cbind(cases, controls).")
        every = MatchedRows(people.design, people.y, sample.sets[rows], people.frequencies, people.offset)
    steps = np.diff(every.sets, prepend=0)
    if ((steps == 0) | (steps == 1)).all() and steps[0] == 0:
        return every, rows
    order = np.argsort(every.sets, kind="stable")
    return every.rows(order), rows[order]


@dataclass(frozen=True)
class Conditional(Glm):
    #: The columns in strata(), for messages.
    set_columns: tuple[str, ...] = field(default=(), compare=False)

    kind: ClassVar[str] = "conditional"
    predictions: ClassVar[tuple[str, ...]] = ("linear",)
    averaged_output: ClassVar[str] = "linear"
    has_outputs: ClassVar[bool] = False

    def predict(self, coefs: Coefficients, design: Design, offset: Vector | None, which: str) -> Matrix:
        return super().predict(coefs.for_effects, design, offset, which)

    def from_averaged(self, averaged: Matrix, which: str) -> Matrix:
        return averaged

    # Fitting

    # A GLM's are sums over single rows, which would ignore the sets.
    locate = objective = evaluate = last_step = row_losses = not_built

    def with_shape_held(self) -> Conditional:
        return self

    def maximise(self, sample: Sample, solver: Solver, has_intercept: bool) -> tuple[Conditional, Solution]:
        every, rows = matched_rows(sample)
        if not (is_used := every.is_informative[every.sets]).any():
            raise InputError(
                "No set has both a case and a control, so there is nothing to compare. Check the column in "
                "strata()."
            )
        used = every.where(is_used)
        self._check_sizes(used)
        solution = solve_matched(used)
        if solution.separated is None:
            return self, solution
        separated = np.zeros(len(sample.y), dtype=bool)
        separated[rows[is_used][solution.separated]] = True
        return self, replace(solution, separated=separated)

    def _check_sizes(self, rows: MatchedRows) -> None:
        work = np.maximum(np.bincount(rows.sets), _LEAST_SET_ROWS) * np.sqrt(rows.sizes)
        is_too_large = (rows.cases > 1) & (work > MOST_SET_ROWS * np.sqrt(MOST_SET_ROWS))
        if is_too_large.any():
            columns = [written(column) for column in self.set_columns]
            factor = ":".join(f"C({column})" for column in columns)
            raise InputError(
                f"A set of strata({', '.join(columns)}) has {rows.sizes[is_too_large].max():,.0f} cases and "
                "controls, which is too many for the exact likelihood. With several cases, the limit is "
                f"{MOST_SET_ROWS:,} rows in a set, or fewer if they hold counts. Write {factor} in place of "
                "strata(): large sets then give almost the same estimates."
            )

    def null_solution(self, sample: Sample, has_intercept: bool) -> Solution:
        return self.maximise(sample, Solver(), has_intercept)[1]

    def log_likelihood(self, sample: Sample, solution: Solution, dispersion: float) -> float:
        return -solution.deviance / 2

    def pearson_chi2(self, sample: Sample, solution: Solution) -> float:
        return np.nan

    def overdispersion(self, optimum: Optimum) -> None:
        return None

    def cancelled(self, coefs: Coefficients) -> Indices:
        if coefs.non_estimable is None:
            return coefs.aliased
        return np.compress(np.diff(coefs.non_estimable.null_space.tocsc().indptr) == 1, coefs.aliased)
