"""Generalized linear models: one linear predictor, a link and a distribution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from glmstats.core.arrays import Mask, Matrix, Rows, Vector, count, floats, mean, total
from glmstats.core.errors import ConvergenceError
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.basis import Basis
from glmstats.engine.descent import GradientDescent, descend
from glmstats.engine.driver import Solution
from glmstats.engine.families.base import Family, Information
from glmstats.engine.families.classes import PairWeights
from glmstats.engine.families.links import Link
from glmstats.engine.families.registry import find_family
from glmstats.engine.glm import solve
from glmstats.engine.newton import Objective, Point
from glmstats.engine.penalised.elastic_net import solve_penalised
from glmstats.engine.problem import Problem, compacted, half_deviance
from glmstats.engine.separation.separated_rows import separation_signs
from glmstats.engine.stacks import Stack
from glmstats.engine.theta import solve_with_theta
from glmstats.models.coefficients import Coefficients, Estimates
from glmstats.models.kinds.base import InfinitePart, Likelihood, Optimum, Solver
from glmstats.models.kinds.overdispersion import Overdispersion, overdispersion
from glmstats.models.rows.outcome import Outcome
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms
from glmstats.models.variance.last_step import LastStep


def problem_of(sample: Sample, family: Family) -> Problem:
    """The rows as the engine sees them."""
    return Problem(sample.design, sample.y, family, sample.weights, sample.offset)


@dataclass(frozen=True)
class _MeanResponse:
    link: Link
    eta: Vector

    @cached_property
    def _mean_and_slope(self) -> tuple[Vector, Vector]:
        return self.link.mean_and_slope(self.eta)

    @property
    def outputs(self) -> Matrix:
        return self._mean_and_slope[0][None]

    def slopes(self, output: int) -> Matrix:
        return self._mean_and_slope[1][None]

    def second_derivatives(self, output: int, change: Matrix) -> Matrix:
        slope = self.slopes(output)
        return np.where(slope == 0, 0.0, slope * self.link.second_derivative_ratio(self.eta) * change)


class Predicted(NamedTuple):
    """Some rows' linear predictors with their errors, and the link that carries their limits to the mean."""

    eta: Estimates
    link: Link
    #: What new groups and levels add to the variance of a new observation's predictor.
    unknown_variance: Vector | float = 0.0


@dataclass(frozen=True)
class Glm(Likelihood):
    family: Family
    estimates_theta: bool = False

    kind: ClassVar[str] = "glm"
    predictions: ClassVar[tuple[str, ...]] = ("mean", "linear")
    averaged_output: ClassVar[str] = "mean"

    @property
    def glm_family(self) -> Family:
        return self.family

    def stack(self, width: int) -> Stack:
        return Stack(1, width)

    def names(self, terms: Terms) -> pd.Index:
        return terms.structure.names.view()

    def shaped(self, values: Vector, terms: Terms) -> pd.Series:
        return pd.Series(np.array(values), self.names(terms), copy=False)

    # Predicting

    @property
    def mean_link(self) -> Link:
        """What takes the coefficients' predictor to the mean."""
        return self.family.link

    def predicted(self, coefs: Coefficients, design: Design, offset: Vector | None, which: str) -> Predicted:
        """What limits are made from."""
        eta = coefs.linear(design, are_many=True)
        return Predicted(eta if offset is None else eta._replace(value=eta.value + offset), self.mean_link)

    def from_averaged(self, averaged: Matrix, which: str) -> Matrix:
        return self.family.link.predictor(averaged) if which == "linear" else averaged

    def predictors(self, coefs: Coefficients, design: Design, offset: Vector | None) -> Matrix:
        eta = coefs.times(design)
        return (eta if offset is None else eta + offset)[None]

    def response(self, eta: Matrix, infinite_part: InfinitePart | None) -> _MeanResponse:
        return _MeanResponse(
            self.mean_link, eta[0] if infinite_part is None else eta[0] + infinite_part(np.ones(1))
        )

    def predict(self, coefs: Coefficients, design: Design, offset: Vector | None, which: str) -> Matrix:
        eta = self.response(self.predictors(coefs, design, offset), self.infinite_part(coefs, design)).eta
        return (eta if which == "linear" else self.mean_link.mean(eta))[None]

    def labelled(self, values: Matrix, which: str, index: pd.Index, outcome: Outcome) -> pd.Series:
        return pd.Series(values[0], index, name="prediction")

    # Fitting

    @property
    def estimates_scale(self) -> bool:
        return self.family.estimates_scale

    @property
    def shape_parameters(self) -> int:
        return self.family.extra_parameters + self.estimates_theta

    def with_shape_held(self) -> Glm:
        return Glm(self.family)

    def averaged(self, fitted: Sequence[Likelihood]) -> Self:
        if not self.estimates_theta:
            return self
        inverse = np.mean([1 / each.family.parameters["theta"] for each in fitted if isinstance(each, Glm)])
        return replace(
            self,
            family=find_family(
                self.family.name, self.family.link.name, theta=float(1 / inverse) if inverse else np.inf
            ),
        )

    def maximise(self, sample: Sample, solver: Solver, has_intercept: bool) -> tuple[Glm, Solution]:
        algorithm = solver.algorithm

        def best(problem: Problem, start: Vector | None) -> Solution:
            if solver.penalty is not None:
                return solve_penalised(problem, solver.penalty, has_intercept)
            newton = algorithm if isinstance(algorithm, str) else "auto"
            return solve(problem, newton, firth=solver.method == "firth", start=start)

        problem = problem_of(sample, self.family)
        problem, solution = (
            solve_with_theta(problem, best)
            if self.estimates_theta
            else (problem, best(problem, solver.start))
        )
        fitted = Glm(problem.family, self.estimates_theta)
        if isinstance(algorithm, GradientDescent):
            spare = max(count(sample.y, sample.frequencies) - solution.rank, 1)
            scale = fitted.pearson_chi2(sample, solution) / spare if self.estimates_scale else 1.0
            solution = descend(problem, algorithm, solution, scale, has_intercept)
        return fitted, solution

    def null_solution(self, sample: Sample, has_intercept: bool) -> Solution:
        beta = np.zeros(0)
        if has_intercept and sample.offset is None:
            beta = self.family.link.predictor(np.array([mean(sample.y, sample.weights)]))
        elif has_intercept:
            try:
                return solve(problem_of(sample, self.family))
            except ConvergenceError:
                beta = np.array([np.nan])
        return self.evaluate(sample, Solution(basis=Basis.plain(len(beta)), beta=beta, deviance=np.nan))

    def locate(self, sample: Sample, solution: Solution) -> tuple[Solution, Mask | None]:
        coefs = Coefficients(basis=solution.basis, beta=solution.beta, non_estimable=solution.non_estimable)
        infinite = coefs.infinite_part(sample.design)
        if infinite is None or not infinite.any():
            return replace(solution, separated=None), None
        signs = separation_signs(problem_of(sample, self.family))
        separated = np.zeros(len(infinite), dtype=bool) if signs is None else infinite == signs * np.inf
        return replace(solution, separated=separated), (infinite != 0) & ~separated

    def objective(self, sample: Sample, located: Solution) -> Objective:
        problem = problem_of(sample.on(located.basis.apply(sample.design)), self.family)
        if located.separated is not None:
            problem = problem.rows(np.flatnonzero(~located.separated))
        if len(problem.y) == 0 or len(located.beta) == 0:
            return lambda beta, _: Point(0.0, np.zeros(len(beta)), np.zeros((len(beta),) * 2))
        return half_deviance(compacted(problem), Information.EXPECTED)

    def null_objective(self, sample: Sample, null: Solution) -> Objective:
        problem = problem_of(sample, self.family)
        if sample.offset is None and not self.estimates_scale:  # one row has the same score and information
            rate, weight = floats([[mean(sample.y, sample.weights)], [count(sample.y, sample.weights)]])
            problem = Problem(sample.design.rows(slice(1)), rate, self.family, weight)
        return half_deviance(problem, Information.EXPECTED)

    def evaluate(self, sample: Sample, located: Solution) -> Solution:
        problem = problem_of(sample, self.family)
        eta = problem.on(located.basis.apply(sample.design)).predictor(located.beta)
        if located.separated is not None and (signs := separation_signs(problem)) is not None:
            eta[located.separated] = signs[located.separated] * np.inf
        return replace(located, eta=eta, deviance=problem.deviance(eta))

    def working_values(self, sample: Sample, solution: Solution) -> tuple[Vector, Vector]:
        """The score and expected information of one repeat of each row. At an end of the range both are 0."""
        score = np.empty_like(sample.y)

        def work(_: Design, rows: slice) -> Vector:
            score[rows], information = self.family.score_and_information(sample.y[rows], solution.eta[rows])
            return information

        weight = passes.by_row(sample.design, work)
        for at_end in (solution.separated, solution.on_edge):
            if at_end is not None:
                score[at_end] = weight[at_end] = 0
        if sample.row_weights is None:
            return score, weight
        return score * sample.row_weights, weight * sample.row_weights

    def last_step(self, sample: Sample, solution: Solution) -> LastStep:
        assert solution.inverse is not None
        score, weight = self.working_values(sample, solution)

        def terms(block: Design, rows: Rows, with_information: bool) -> tuple[Matrix, PairWeights]:
            return score[None, rows], {(0, 0): weight[rows]}

        design = solution.basis.apply(sample.design)
        return LastStep(
            sample=sample,
            design=design,
            stack=self.stack(design.width),
            terms=terms,
            inverse=solution.inverse,
        )

    def log_likelihood(self, sample: Sample, solution: Solution, dispersion: float) -> float:
        if not self.family.has_likelihood:
            return np.nan
        if self.estimates_scale and dispersion == 0:
            return np.inf
        with np.errstate(all="ignore"):
            densities = self.family.log_density(
                sample.y, solution.eta, sample.or_ones(sample.row_weights), dispersion
            )
            return total(densities, sample.frequencies)

    def pearson_chi2(self, sample: Sample, solution: Solution) -> float:
        if self.family.is_least_squares:
            return solution.deviance
        with np.errstate(all="ignore"):
            return problem_of(sample, self.family).pearson_chi2(solution.eta)

    def row_losses(self, coefs: Coefficients, design: Design, offset: Vector | None, y: Vector) -> Vector:
        return self.family.unit_deviance(y, self.predict(coefs, design, offset, "linear")[0]) / 2

    def overdispersion(self, optimum: Optimum) -> Overdispersion | None:
        """For streamed data the dispersion is that of all rows, and its test that of the sample."""
        sample = optimum.sample
        df = optimum.df_resid
        held_df = df if optimum.pilot is None else count(sample.y, sample.frequencies)
        if (p_value := overdispersion(self.family, sample, optimum.solution.eta, held_df)) is None:
            return None
        pearson = optimum.totals.pearson_chi2
        return Overdispersion(pearson, df, p_value, dispersion=pearson / df)


def as_glm(likelihood: Likelihood) -> Glm:
    """The likelihood of a model that is known to have one mean."""
    assert isinstance(likelihood, Glm)
    return likelihood
