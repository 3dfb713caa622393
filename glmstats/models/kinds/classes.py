"""What models of many classes share: their labels, and the likelihood of a distribution over the classes."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from glmstats.core.arrays import Mask, Matrix, Rows, Vector, count, floats
from glmstats.core.errors import InputError
from glmstats.design.formula.parsing import MOST_COEFFICIENTS
from glmstats.design.matrix import Design
from glmstats.engine.basis import Basis
from glmstats.engine.classes import ClassProblem, on_plane, solve_classes, solve_penalised_classes, stack_for
from glmstats.engine.driver import Solution
from glmstats.engine.families.classes import ClassFamily, PairWeights
from glmstats.engine.newton import Objective
from glmstats.engine.problem import fastest_form
from glmstats.engine.stacks import Stack
from glmstats.models.coefficients import Coefficients
from glmstats.models.kinds.base import InfinitePart, Likelihood, Solver
from glmstats.models.rows.outcome import Outcome
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms
from glmstats.models.variance.last_step import LastStep


def likeliest(probabilities: Matrix) -> Matrix:
    """One output: the position of each row's likeliest class, or NaN if its probabilities are unknown."""
    return np.where(np.isnan(probabilities).any(axis=0), np.nan, probabilities.argmax(axis=0))[None]


def by_class(values: Matrix, which: str, index: pd.Index, outcome: Outcome) -> pd.Series | pd.DataFrame:
    """Positions of classes as their labels, with none for NaN; or else a column of values for each class."""
    classes = pd.Index(outcome.classes)
    if which != "class":
        return pd.DataFrame(values.T, index, classes, copy=False)
    codes = np.nan_to_num(values[0], nan=-1).astype(np.intp)
    labels = (
        classes.take(codes) if codes.min(initial=0) >= 0 else np.array([*classes, None], dtype=object)[codes]
    )
    return pd.Series(labels, index, name="prediction")


@dataclass(frozen=True)
class _ClassResponse:
    family: ClassFamily
    outputs: Matrix

    def slopes(self, output: int) -> Matrix:
        return self.family.slopes(self.outputs, output)

    def second_derivatives(self, output: int, change: Matrix) -> Matrix:
        return self.family.second_derivatives(self.outputs, output, change)


class Questions(NamedTuple):
    """Yes-or-no questions about a row's class. ``sides`` has a row for each: 1, -1 or 0 for each class."""

    names: list[str]
    sides: Matrix


@dataclass(frozen=True)
class ManyClasses(Likelihood):
    """Any model that predicts one of many classes."""

    def labelled(
        self, values: Matrix, which: str, index: pd.Index, outcome: Outcome
    ) -> pd.Series | pd.DataFrame:
        return by_class(values, which, index, outcome)

    @abstractmethod
    def questions(self, outcome: Outcome) -> Questions:
        """The binary events whose probabilities the model states."""

    @abstractmethod
    def question_logits(
        self, coefs: Coefficients, design: Design, offset: Vector | None, most: int
    ) -> Matrix:
        """The stated log-odds of the first of those."""


def as_many_classes(likelihood: Likelihood) -> ManyClasses:
    """The likelihood of a model that is known to have many classes."""
    assert isinstance(likelihood, ManyClasses)
    return likelihood


@dataclass(frozen=True)
class ClassLikelihood(ManyClasses):
    family: ClassFamily

    predictions: ClassVar[tuple[str, ...]] = ("probability", "class")
    averaged_output: ClassVar[str] = "probability"
    family_type: ClassVar[type[ClassFamily]]

    @classmethod
    def of(cls, terms: Terms) -> Self:
        """The likelihood for a formula's classes, unless it has too many coefficients."""
        likelihood = cls(cls.family_type(len(terms.outcome.classes)))
        if (size := likelihood.stack(len(terms.structure.names)).size) > MOST_COEFFICIENTS:
            raise InputError(
                f"With {likelihood.family.classes} classes the model would have {size:,} coefficients, but "
                f"the limit is {MOST_COEFFICIENTS:,}. Use fewer terms, or merge classes."
            )
        return likelihood

    def stack(self, width: int) -> Stack:
        return stack_for(self.family, width)

    # Predicting

    @abstractmethod
    def limiting_probabilities(self, eta: Matrix, infinite_part: InfinitePart) -> Matrix:
        """The probabilities where separation or aliasing bears on the predictors."""

    def response(self, eta: Matrix, infinite_part: InfinitePart | None) -> _ClassResponse:
        if infinite_part is None:
            return _ClassResponse(self.family, self.family.probabilities(eta))
        return _ClassResponse(self.family, self.limiting_probabilities(eta, infinite_part))

    def predict(self, coefs: Coefficients, design: Design, offset: Vector | None, which: str) -> Matrix:
        p = self.respond(coefs, design, offset).outputs
        return likeliest(p) if which == "class" else p

    def from_averaged(self, averaged: Matrix, which: str) -> Matrix:
        return likeliest(averaged) if which == "class" else averaged

    def questions(self, outcome: Outcome) -> Questions:
        return Questions(list(map(str, outcome.classes)), 2 * np.eye(self.family.classes) - 1)

    def question_logits(
        self, coefs: Coefficients, design: Design, offset: Vector | None, most: int
    ) -> Matrix:
        p = self.respond(coefs, design, offset).outputs
        return floats(
            [np.log(p[index] / np.delete(p, index, 0).sum(axis=0)) for index in range(len(p))[:most]]
        )

    # Fitting

    def problem(self, sample: Sample) -> ClassProblem:
        return ClassProblem(
            sample.design, sample.y.astype(np.intp), self.family, sample.weights, sample.offset
        )

    def working_problem(self, sample: Sample, solution: Solution) -> ClassProblem:
        """The rows on a solution's working columns, with its infinite margins."""
        columns, _, infinite_margins = solution.classes
        design = sample.design if columns is None else columns.apply(sample.design)
        return replace(self.problem(sample), design=fastest_form(design), infinite=infinite_margins)

    def maximise(self, sample: Sample, solver: Solver, has_intercept: bool) -> tuple[Self, Solution]:
        if sample.design.width == 0:
            return self, self.null_solution(sample, has_intercept=False)
        if solver.penalty is not None:
            return self, solve_penalised_classes(self.problem(sample), solver.penalty, has_intercept)
        return self, solve_classes(self.problem(sample))

    def null_solution(self, sample: Sample, has_intercept: bool) -> Solution:
        """The classes' own shares; or equal shares, in a model with no intercept."""
        problem = self.problem(sample)
        classes = self.family.classes
        if has_intercept and sample.offset is not None:
            return solve_classes(problem)
        shares = problem.shares if has_intercept else np.full(classes, 1 / classes)
        beta = self.family.predictors(shares) if has_intercept else np.zeros(0)
        deviance = -2 * count(sample.y, sample.weights) * float(problem.shares @ np.log(shares))
        return Solution(basis=Basis.plain(len(beta)), beta=beta, deviance=deviance)

    def locate(self, sample: Sample, solution: Solution) -> tuple[Solution, Mask | None]:
        if solution.non_estimable is None:
            return solution, None
        coefs = Coefficients(basis=solution.basis, beta=solution.beta, non_estimable=solution.non_estimable)
        problem = self.problem(sample)
        used = problem.finite_margins
        infinite = np.zeros(used.shape)
        infinite[used] = coefs.infinite_part(problem.margin_rows(used).design)
        contradicts = np.asarray(~(infinite.min(axis=0) >= 0))
        if solution.classes.infinite_margins is None:
            return solution, contradicts
        separated = np.asarray(infinite.max(axis=0) > 0)
        classes = solution.classes._replace(infinite_margins=infinite > 0)
        return replace(solution, classes=classes, separated=separated), contradicts

    def objective(self, sample: Sample, located: Solution) -> Objective:
        return on_plane(self.working_problem(sample, located).objective, located.classes.plane)

    def evaluate(self, sample: Sample, located: Solution) -> Solution:
        return replace(located, deviance=2 * self.objective(sample, located)(located.beta, False).value)

    def row_losses(self, coefs: Coefficients, design: Design, offset: Vector | None, y: Vector) -> Vector:
        return floats(
            -np.log(self.respond(coefs, design, offset).outputs[y.astype(np.intp), np.arange(len(y))])
        )

    def last_step(self, sample: Sample, solution: Solution) -> LastStep:
        assert solution.inverse is not None
        problem = self.working_problem(sample, solution)
        plane = solution.classes.plane
        coefficients = problem.stack.coefficients(solution.beta if plane is None else plane @ solution.beta)

        def terms(block: Design, rows: Rows, with_information: bool) -> tuple[Matrix, PairWeights]:
            _, score, information = problem.terms(block, rows, coefficients, with_information)
            weight = 1.0 if sample.row_weights is None else sample.row_weights[rows]
            return score * weight, {pair: values * weight for pair, values in information.items()}

        return LastStep(
            sample=sample,
            design=problem.design,
            stack=problem.stack,
            terms=terms,
            inverse=solution.inverse,
            plane=plane,
        )
