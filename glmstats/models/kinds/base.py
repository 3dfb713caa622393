"""What makes a kind of model: its likelihood and its predictions. Its words are in ``models/words.py``.

A model has K linear predictors on one design, and gives M outputs for each row, such as a mean or the
probability of each class. Arrays of either have a row for each, and a column for each row of the data.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, NoReturn, Protocol, Self

import numpy as np
import pandas as pd

from glmstats.core.arrays import Indices, Mask, Matrix, Vector, count, total
from glmstats.core.intervals import Test
from glmstats.design.columns import Columns
from glmstats.design.encoder import Encoder
from glmstats.design.matrix import Design
from glmstats.engine.descent import GradientDescent
from glmstats.engine.driver import Solution
from glmstats.engine.families.base import Family
from glmstats.engine.newton import Objective
from glmstats.engine.penalised.elastic_net import Penalty
from glmstats.engine.stacks import Stack
from glmstats.models.coefficients import Coefficients
from glmstats.models.kinds.overdispersion import Overdispersion
from glmstats.models.rows.outcome import KnownReader, Outcome
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms
from glmstats.models.variance.base import Covariance
from glmstats.models.variance.last_step import LastStep

#: From weights on the K predictors, what separation and aliasing add to that combination in each row.
type InfinitePart = Callable[[Vector], Vector]


@dataclass(frozen=True, kw_only=True)
class Solver:
    """What to maximise, and how."""

    method: str = "ml"
    algorithm: str | GradientDescent = "auto"
    penalty: Penalty | None = None
    #: Coefficients to begin from, where those of a similar fit are known. They affect only the time.
    start: Vector | None = field(default=None, compare=False)


class Response(Protocol):
    """The outputs of some rows, with their derivatives by the predictors."""

    @property
    def outputs(self) -> Matrix:
        """M by rows."""

    def slopes(self, output: int) -> Matrix:
        """The derivative of one output by each predictor: K by rows."""

    def second_derivatives(self, output: int, change: Matrix) -> Matrix:
        """The derivative of ``slopes`` along a change in the predictors."""


class Nudged(NamedTuple):
    """A likelihood with the parameter of its covariance's ``shape`` raised by a small step."""

    likelihood: Likelihood
    step: float


@dataclass(frozen=True)
class Likelihood(ABC):
    """A kind of model. Its ``kind`` stands in saved files."""

    kind: ClassVar[str]
    #: The values that ``predict`` takes for ``which``, with the default first.
    predictions: ClassVar[tuple[str, ...]]
    #: False for a model that is put together from other fits. Its methods of fitting are ``not_built``.
    is_maximised: ClassVar[bool] = True
    #: False where the outputs cancel out of the likelihood, which then gives only effects.
    has_outputs: ClassVar[bool] = True
    #: The sign with which an offset enters each predictor.
    offset_sign: ClassVar[int] = 1
    #: The output that is averaged over levels, for a row with a new one.
    averaged_output: ClassVar[str]
    #: Whether some effects are shrunk, so that the estimates are no plain maximum.
    shrinks: ClassVar[bool] = False

    @property
    def glm_family(self) -> Family | None:
        """The distribution and link, in a model of one mean."""
        return None

    # The coefficients

    @abstractmethod
    def stack(self, width: int) -> Stack:
        """How the predictors' coefficients on a design of so many columns stand in one vector."""

    @abstractmethod
    def names(self, terms: Terms) -> pd.Index:
        """A name for each coefficient in the stack."""

    @abstractmethod
    def shaped(self, values: Vector, terms: Terms) -> pd.Series | pd.DataFrame:
        """A value for each coefficient, in the shape of ``params``."""

    # Predicting

    def conditional_on(self, encoder: Encoder, columns: Columns) -> Self:
        """This likelihood with what it knows of the groups of some rows. Otherwise all groups are new."""
        return self

    def nudged(self) -> Nudged | None:
        return None

    @abstractmethod
    def from_averaged(self, averaged: Matrix, which: str) -> Matrix:
        """What ``which`` asks for, from values of ``averaged_output``."""

    def predictors(self, coefs: Coefficients, design: Design, offset: Vector | None) -> Matrix:
        """The finite part of each linear predictor."""
        eta = design.times_each(self.stack(design.width).coefficients(coefs.finite))
        return eta if offset is None else eta + self.offset_sign * offset

    def infinite_part(self, coefs: Coefficients, design: Design) -> InfinitePart | None:
        if coefs.non_estimable is None:
            return None

        def along(contrast: Vector) -> Vector:
            part = coefs.infinite_part(self.stack(design.width).along(design, contrast))
            assert part is not None
            return part

        return along

    @abstractmethod
    def response(self, eta: Matrix, infinite_part: InfinitePart | None) -> Response: ...

    def respond(self, coefs: Coefficients, design: Design, offset: Vector | None) -> Response:
        """The response of some rows. Separation gives exact ends, and NaN where it leaves the answer open."""
        return self.response(self.predictors(coefs, design, offset), self.infinite_part(coefs, design))

    @abstractmethod
    def predict(self, coefs: Coefficients, design: Design, offset: Vector | None, which: str) -> Matrix:
        """What ``which`` asks for, as numbers. A class is its position."""

    @abstractmethod
    def labelled(
        self, values: Matrix, which: str, index: pd.Index, outcome: Outcome
    ) -> pd.Series | pd.DataFrame:
        """The result of ``predict``, as the caller gets it."""

    def reader(self, outcome: Outcome) -> KnownReader:
        """Reads the outcome of more rows."""
        return KnownReader(outcome, self.glm_family)

    # Fitting

    @property
    def estimates_scale(self) -> bool:
        return False

    @property
    def shape_parameters(self) -> int:
        """How many parameters the likelihood estimates beside the coefficients."""
        return 0

    def with_shape_held(self) -> Self:
        """This likelihood with any parameter of its shape, such as theta, fixed where it stands."""
        return self

    def averaged(self, fitted: Sequence[Likelihood]) -> Self:
        """This likelihood with the mean shape of some like it."""
        return self

    def by_maximum_likelihood(self) -> Self:
        """This likelihood, or if it is a restricted one the full one, which can compare fixed effects."""
        return self

    def clustered(self, sample: Sample) -> Sample:
        """Some rows, in the clusters that the model itself says they are dependent within."""
        return sample

    def resampled(self, sample: Sample, frequencies: Vector) -> Sample:
        """The rows of a fold or a resample, which has them so many times."""
        return sample.repeated(frequencies)

    def dispersion(self, optimum: Optimum) -> float:
        """The scale, if it is estimated."""
        return optimum.totals.pearson_chi2 / optimum.df_resid if optimum.df_resid > 0 else np.nan

    def covariance(self, optimum: Optimum) -> Covariance | None:
        """That of the coefficients, if it does not come from the last step."""
        return None

    @property
    def has_tests(self) -> bool:
        """Whether p-values hold. They do not for terms that were chosen on the rows fitted."""
        return True

    @abstractmethod
    def maximise(self, sample: Sample, solver: Solver, has_intercept: bool) -> tuple[Self, Solution]:
        """The optimum, and this likelihood with the shape that it found."""

    @abstractmethod
    def null_solution(self, sample: Sample, has_intercept: bool) -> Solution:
        """The optimum on ``null_design``, keeping the offset."""

    @abstractmethod
    def locate(self, sample: Sample, solution: Solution) -> tuple[Solution, Mask | None]:
        """Marks the rows that a solution's separation fits perfectly; and masks any that contradict it."""

    @abstractmethod
    def objective(self, sample: Sample, located: Solution) -> Objective:
        """Half the deviance of the rows that are not separated, as a function of the solution's ``beta``."""

    def null_objective(self, sample: Sample, null: Solution) -> Objective:
        """The same for the null model, on its design. Its value matters only where a scale is estimated."""
        return self.objective(sample, null)

    @abstractmethod
    def evaluate(self, sample: Sample, located: Solution) -> Solution:
        """The solution with the deviance, and any ``eta``, of these rows."""

    @abstractmethod
    def last_step(self, sample: Sample, solution: Solution) -> LastStep: ...

    def log_likelihood(self, sample: Sample, solution: Solution, dispersion: float) -> float:
        return -solution.deviance / 2

    def pearson_chi2(self, sample: Sample, solution: Solution) -> float:
        return np.nan

    @abstractmethod
    def row_losses(self, coefs: Coefficients, design: Design, offset: Vector | None, y: Vector) -> Vector:
        """Each row's negative log-likelihood at unit weight and scale, but for a term in ``y`` alone."""

    def overdispersion(self, optimum: Optimum) -> Overdispersion | None:
        return None

    def assumption_tests(self, optimum: Optimum) -> dict[str, Test] | None:
        """Tests of an assumption of its own, such as proportional odds: of all terms, and then of each."""
        return None

    def cancelled(self, coefs: Coefficients) -> Indices:
        """The aliased coefficients that its own findings explain."""
        return coefs.aliased[:0]


def not_built(likelihood: Likelihood, *arguments: Any, **options: Any) -> NoReturn:
    """Stands for a method that one kind of model cannot have. ``combinations`` keeps callers from it."""
    raise TypeError(f"A model of the kind {likelihood.kind!r} has no such method.")


def null_design(size: int, has_intercept: bool) -> Design:
    return Design.of(np.ones((size, int(has_intercept))))


@dataclass(frozen=True, eq=False, kw_only=True)
class Totals:
    """The statistics that are sums over rows. Each is computed when first asked for."""

    likelihood: Likelihood
    sample: Sample
    solution: Solution
    has_intercept: bool
    #: For a piece of streamed rows: the null model, and the mean deviances of the model and of that.
    shared_null: Solution | None = None
    shared_dispersions: tuple[float, float] | None = None

    def all(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in _SUMS}

    def replaced_by(self, sums: Mapping[str, float]) -> Totals:
        """With the values for all rows of streamed data, of which these rows are a sample."""
        totals = Totals(**{field.name: getattr(self, field.name) for field in fields(self)})
        vars(totals).update({name: sums[name] for name in _SUMS})
        return totals

    @cached_property
    def nobs(self) -> float:
        return count(self.sample.y, self.sample.frequencies)

    @cached_property
    def size(self) -> float:
        """The individuals observed."""
        return count(self.sample.y, self.sample.sizes)

    @cached_property
    def events(self) -> float:
        return float(self.sample.events.sum())

    @cached_property
    def weight(self) -> float:
        return count(self.sample.y, self.sample.weights)

    @cached_property
    def weighted_outcome(self) -> float:
        return total(self.sample.y, self.sample.weights)

    @cached_property
    def separated_rows(self) -> int:
        return 0 if self.solution.separated is None else int(self.solution.separated.sum())

    @cached_property
    def saturated_loss(self) -> float:
        """The loss that grouping binomial trials hides from the deviance."""
        family = self.likelihood.glm_family
        return 0.0 if family is None else family.saturated_loss(self.sample.y, self.sample.weights)

    @cached_property
    def deviance(self) -> float:
        return self.solution.deviance

    @cached_property
    def pearson_chi2(self) -> float:
        return self.likelihood.pearson_chi2(self.sample, self.solution)

    @cached_property
    def null(self) -> Solution:
        sample = self.sample.on(null_design(len(self.sample.y), self.has_intercept))
        with np.errstate(all="ignore"):
            if self.shared_null is None:
                return self.likelihood.null_solution(sample, self.has_intercept)
            return self.likelihood.evaluate(sample, self.shared_null)

    @cached_property
    def null_deviance(self) -> float:
        return self.null.deviance

    @cached_property
    def llf(self) -> float:
        dispersion = (
            self.deviance / self.nobs if self.shared_dispersions is None else self.shared_dispersions[0]
        )
        return self.likelihood.log_likelihood(self.sample, self.solution, dispersion)

    @cached_property
    def llnull(self) -> float:
        shared = self.shared_dispersions
        dispersion = self.null_deviance / self.nobs if shared is None else shared[1]
        return self.likelihood.log_likelihood(self.sample, self.null, dispersion)


_SUMS: Sequence[str] = (
    *("nobs", "size", "events", "weight", "weighted_outcome", "separated_rows", "saturated_loss"),
    *("deviance", "pearson_chi2", "null_deviance", "llf", "llnull"),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Optimum:
    """The rows that the estimates rest on, with the solution there and the totals of all those rows."""

    likelihood: Likelihood
    terms: Terms
    sample: Sample
    solution: Solution
    totals: Totals
    #: For streamed data, where ``sample`` is a random part: the fit of a sample that holds every level.
    pilot: Optimum | None = None

    @classmethod
    def of(cls, likelihood: Likelihood, terms: Terms, sample: Sample, solution: Solution) -> Optimum:
        has_intercept = terms.structure.has_intercept
        totals = Totals(likelihood=likelihood, sample=sample, solution=solution, has_intercept=has_intercept)
        return cls(likelihood=likelihood, terms=terms, sample=sample, solution=solution, totals=totals)

    @property
    def inverse(self) -> Matrix:
        """The inverse information, for a fit that maximises a likelihood."""
        assert self.solution.inverse is not None
        return self.solution.inverse

    @property
    def df_resid(self) -> float:
        intercepts = self.solution.intercepts
        return self.totals.nobs - self.solution.effective_rank - (0 if intercepts is None else intercepts.edf)

    @property
    def scale(self) -> float:
        return self.likelihood.dispersion(self) if self.likelihood.estimates_scale else 1.0

    def last_step(self) -> LastStep:
        with np.errstate(all="ignore"):
            return self.likelihood.last_step(self.sample, self.solution)

    @cached_property
    def overdispersion(self) -> Overdispersion | None:
        with np.errstate(all="ignore"):
            return None if self.solution.inverse is None else self.likelihood.overdispersion(self)

    @cached_property
    def assumption_tests(self) -> dict[str, Test] | None:
        with np.errstate(all="ignore"):
            return self.likelihood.assumption_tests(self)
