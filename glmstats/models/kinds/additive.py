"""Generalized linear models with shrunk terms: smooths, their products, and what ``refine`` chooses."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from glmstats.core.arrays import Vector, count, mean
from glmstats.design.columns import Columns
from glmstats.design.encoder import Encoder, Structure
from glmstats.design.formula.parsing import Term, is_shrunk, term_label
from glmstats.design.matrix import Design
from glmstats.engine.additive import DispersionRule, solve_additive
from glmstats.engine.driver import Solution
from glmstats.engine.families.averaged import Atom, Averaged, normal_atoms
from glmstats.engine.families.links import Link
from glmstats.engine.problem import Problem
from glmstats.engine.shrinkage import SETTLED, Blocks, Hyperprior
from glmstats.engine.theta import solve_with_theta
from glmstats.models.coefficients import Coefficients
from glmstats.models.kinds.base import Solver
from glmstats.models.kinds.glm import Glm, Predicted, problem_of
from glmstats.models.rows.sample import Sample


@dataclass(frozen=True, kw_only=True)
class ShrunkTerm:
    """What a model keeps of one term that is shrunk."""

    label: str
    edf: float
    #: For a factor's main effect, the variance of its levels' effects, and so of a new level's.
    level_variance: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothingPenalties:
    """Which of a design's columns are penalised, and what is known of the strengths beforehand."""

    structure: Structure
    blocks: Blocks
    prior: Hyperprior | None = None
    #: The coefficients and strengths of a similar fit, to start from; and how exact the optimum must be.
    start: Vector | None = None
    strengths: Vector | None = None
    settled: float = SETTLED

    @classmethod
    def as_written(cls, structure: Structure) -> SmoothingPenalties:
        """Each curve has its own strength, and its line is free. All of a product shares one strength."""
        blocks = np.full(len(structure.names), -1)
        for term in filter(is_shrunk, structure.terms):
            columns = structure.columns[term]
            if term[0].calls("s"):
                for curve in columns.reshape(-1, len(structure.by_expression[term[0]].fields)):
                    blocks[curve[1:]] = blocks.max() + 1
            else:
                blocks[columns] = blocks.max() + 1
        return cls(structure=structure, blocks=Blocks(blocks, np.ones(len(blocks))))


@dataclass(frozen=True, eq=False, kw_only=True)
class Additive(Glm):
    #: What to fit. A model that was loaded has none.
    penalties: SmoothingPenalties | None = None
    shrunk_terms: tuple[ShrunkTerm, ...] = ()
    #: Whether the terms were chosen on the rows fitted.
    is_refined: bool = False
    #: For particular rows, the variance that their new levels add to the linear predictor. With none, 0.
    new_level_variance: Vector | float = field(default=0.0, repr=False)

    kind: ClassVar[str] = "additive"
    shrinks: ClassVar[bool] = True

    @property
    def has_tests(self) -> bool:
        return not self.is_refined

    def with_shape_held(self) -> Self:
        return replace(self, estimates_theta=False)

    # Predicting

    def conditional_on(self, encoder: Encoder, columns: Columns) -> Self:
        variance: Vector | float = 0.0
        factors = {factor.expression.term: factor for factor in encoder.structure.factors}
        for term in self.shrunk_terms:
            if term.level_variance and (is_new := encoder.codes(factors[term.label], columns) < 0).any():
                variance = variance + term.level_variance * is_new
        has_none = isinstance(variance, float) and isinstance(self.new_level_variance, float)
        return self if has_none else replace(self, new_level_variance=variance)

    def _averaged(self, atoms: partial[Iterator[Atom]]) -> Link:
        return Averaged(self.family.link.name, self.family, atoms)

    @property
    def mean_link(self) -> Link:
        if isinstance(self.new_level_variance, float):
            return self.family.link
        return self._averaged(partial(normal_atoms, self.family.link, 0.0, self.new_level_variance))

    def predicted(self, coefs: Coefficients, design: Design, offset: Vector | None, which: str) -> Predicted:
        return (
            super().predicted(coefs, design, offset, which)._replace(unknown_variance=self.new_level_variance)
        )

    # Fitting

    def noise(self, sample: Sample) -> DispersionRule:
        """Counts that vary more than their family allows must not pass for patterns when terms are chosen."""
        may_be_overdispersed = (
            self.is_refined and not self.estimates_theta and (self.family.is_count or sample.has_shares)
        )
        least = 0.0 if self.family.estimates_scale else 1.0 if may_be_overdispersed else None
        weights = sample.sampling_weights
        return DispersionRule(
            nobs=count(sample.y, sample.frequencies),
            least_dispersion=least,
            design_effect=1.0 if weights is None or least is not None else mean(weights, sample.weights),
        )

    def maximise(self, sample: Sample, solver: Solver, has_intercept: bool) -> tuple[Self, Solution]:
        penalties = self.penalties
        assert penalties is not None
        strengths = penalties.strengths

        def best(problem: Problem, start: Vector | None) -> Solution:
            nonlocal strengths
            solution = solve_additive(
                problem,
                penalties.blocks,
                self.noise(sample),
                prior=penalties.prior,
                start=penalties.start if start is None else start,
                strengths=strengths,
                settled=penalties.settled,
            )
            strengths = solution.shrunk.strengths if solution.shrunk else None
            return solution

        problem = problem_of(sample, self.family)
        if self.estimates_theta:
            problem, solution = solve_with_theta(problem, best, settled=penalties.settled**0.5)
        else:
            solution = best(problem, None)
        return replace(self, family=problem.family, shrunk_terms=self.terms_at(solution)), solution

    def terms_at(self, solution: Solution) -> tuple[ShrunkTerm, ...]:
        assert self.penalties is not None
        assert solution.shrunk is not None
        structure = self.penalties.structure
        shrunk = solution.shrunk
        edf, ridge = (
            np.bincount(solution.basis.kept, each, solution.basis.width)
            for each in (shrunk.edf, shrunk.ridge)
        )

        def level_variance(term: Term) -> float:
            is_factor = len(term) == 1 and structure.by_expression[term[0]].admits_new_levels
            return shrunk.dispersion / float(ridge[structure.columns[term][0]]) if is_factor else 0.0

        return tuple(
            ShrunkTerm(
                label=term_label(term),
                edf=float(edf[structure.columns[term]].sum()),
                level_variance=level_variance(term),
            )
            for term in filter(is_shrunk, structure.terms)
        )
