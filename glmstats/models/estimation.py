"""Carries a plan out on some rows. Folds, resamples and refits all come through here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from glmstats.arrays import Indices, Vector, count, mean, read_only
from glmstats.design.encoder import Encoder
from glmstats.design.evaluation import Evaluator
from glmstats.design.expressions import Expression
from glmstats.design.formula import Term
from glmstats.design.matrix import Design
from glmstats.engine.basis import ExtremeColumnError
from glmstats.engine.descent import GradientDescent, descend
from glmstats.engine.penalties import solve_penalised
from glmstats.engine.problem import Problem
from glmstats.engine.solve import Solution, solve
from glmstats.engine.theta import solve_with_theta
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError
from glmstats.families.links import LOGIT
from glmstats.models.covariance import AtOptimum, sandwich
from glmstats.models.estimates import Estimates, rebuilt
from glmstats.models.fit import Fit, SampledFit, pearson_chi2
from glmstats.models.outcome import Outcome
from glmstats.models.plan import Plan
from glmstats.models.reading import Given
from glmstats.models.sample import Sample


@dataclass(frozen=True)
class Terms:
    """A formula with what it learned from the rows. These are the fields that every model has for it."""

    formula: str
    outcome: Outcome
    encoder: Encoder
    offset_terms: tuple[Expression, ...]
    row_options: Mapping[str, str | None]

    @classmethod
    def of(cls, model: Estimates) -> Terms:
        return cls(model.formula, model.outcome, model.encoder, model.offset_terms, model.row_options)

    @classmethod
    def learn(
        cls, given: Given, outcome: Outcome, evaluator: Evaluator, observations: float
    ) -> tuple[Terms, Design]:
        encoder, design = Encoder.learn(given.formula.terms, evaluator, observations)
        return cls(given.formula.text, outcome, encoder, given.formula.offsets, given.sources), design

    def too_extreme(self, error: ExtremeColumnError) -> InputError:
        name = self.encoder.structure.names[error.args[0]]
        return InputError(f"{name!r} is too large or too small to square. Rescale it by a power of ten.")


def whole(number: float) -> float:
    return int(number) if number % 1 == 0 else number


def problem_of(sample: Sample, design: Design, plan: Plan) -> Problem:
    return Problem(design, sample.y, plan.family, sample.weights, sample.offset)


def as_drawn(sample: Sample, design: Design, plan: Plan) -> tuple[Sample, Design]:
    """The rows that a plan fits: those that its sampling draws, with the correction for it."""
    if plan.sampling is None:
        return sample, design
    drawn = plan.sampling.draw(sample)
    corrected = drawn.corrected(plan.family.link == LOGIT) if plan.sampling.correct else drawn.sample
    return corrected, (
        design if np.array_equal(drawn.rows, np.arange(design.size)) else design.rows(drawn.rows)
    )


def estimate(terms: Terms, sample: Sample, design: Design, plan: Plan) -> Fit:
    """Fit rows whose design is already built."""
    if plan.sampling is None:
        return _estimate(terms, sample, design, plan)
    is_weighted = plan.sampling.repeats_rows or (plan.sampling.correct and plan.family.link != LOGIT)
    cov_type = (
        "HC0" if is_weighted and plan.cov_type == "nonrobust" and plan.penalty is None else plan.cov_type
    )
    drawn = _estimate(terms, *as_drawn(sample, design, plan), replace(plan, sampling=None, cov_type=cov_type))
    rows, given = sample.individuals() if sample.has_shares else (None, sample)
    design, population = design if rows is None else design.rows(rows), plan.sampling.population(given)
    problem = problem_of(population, design, plan)
    with np.errstate(all="ignore"):
        eta = drawn.settled_predictor(design, population.offset)
    return rebuilt(
        SampledFit,
        drawn,
        plan=plan,
        solution=replace(drawn.solution, eta=read_only(eta), separated=None, held=None),
        held_sample=population,
        held_problem=problem,
        base_rate=mean(problem.y, problem.weights) if plan.sampling.correct else drawn.base_rate,
        drawn=drawn,
        given=given,
    )


def _solve(problem: Problem, plan: Plan, has_intercept: bool) -> tuple[Problem, Solution]:
    def best(problem: Problem, start: Vector | None) -> Solution:
        if plan.penalty is not None:
            return solve_penalised(problem, plan.penalty, has_intercept)
        solver = plan.solver if isinstance(plan.solver, str) else "auto"
        return solve(problem, solver, firth=plan.method == "firth", start=start)

    problem, solution = (
        solve_with_theta(problem, best) if plan.estimates_theta else (problem, best(problem, None))
    )
    if isinstance(plan.solver, GradientDescent):
        spare = count(problem.y, problem.weights) - solution.rank
        scale = pearson_chi2(problem, solution) / max(spare, 1) if plan.family.estimates_scale else 1.0
        solution = descend(problem, plan.solver, solution, scale, has_intercept)
    return problem, solution


def _estimate(terms: Terms, sample: Sample, design: Design, plan: Plan) -> Fit:
    try:
        problem, solution = _solve(
            problem_of(sample, design, plan), plan, terms.encoder.structure.has_intercept
        )
    except ExtremeColumnError as error:
        raise terms.too_extreme(error) from None
    nobs = whole(count(sample.y, sample.frequencies))
    df_resid, scale, covariance, alone = nobs - solution.rank, 1.0, solution.known_inverse, 0
    if plan.family.estimates_scale:
        scale = pearson_chi2(problem, solution) / df_resid if df_resid > 0 else np.nan
        covariance = None if covariance is None else covariance * scale
    if plan.cov_type != "nonrobust" and covariance is not None:
        covariance, alone = sandwich(
            AtOptimum.of(problem, solution, sample), sample, plan.cov_type, df_resid, scale
        )
    read_only(solution.eta)
    is_poisson_limit = plan.estimates_theta and problem.family.parameters["theta"] == np.inf
    return Fit(
        **vars(terms),
        family=problem.family,
        status="boundary" if is_poisson_limit and solution.status == "converged" else solution.status,
        method=plan.method,
        cov_type=plan.cov_type,
        penalty=plan.penalty,
        nobs=nobs,
        df_resid=df_resid,
        scale=scale,
        base_rate=mean(problem.y, problem.weights) if plan.family.is_binomial else None,
        basis=solution.basis,
        beta=read_only(solution.beta),
        covariance=None if covariance is None else read_only(covariance),
        limits=solution.limits,
        plan=plan,
        solution=solution,
        lone_rows=alone,
        held_sample=sample,
        held_problem=problem,
    )


@serial_blas()
def refit(fit: Fit, *, terms: tuple[Term, ...] | None = None, rows: Indices | None = None) -> Fit:
    """The same model on some of its rows, or some of its terms by maximum likelihood.

    Transforms keep what they learned.
    """
    fit.check_unchanged()
    sample = fit.as_given if rows is None else fit.as_given.rows(rows)
    encoder, design = Encoder.learn(
        fit.encoder.structure.terms if terms is None else terms,
        Evaluator(sample.columns, fit.encoder.state),
        sample.observations(fit.family.is_binomial),
    )
    plan = fit.plan if terms is None else replace(fit.plan, penalty=None, tuning=None, solver="auto")
    return estimate(replace(Terms.of(fit), encoder=encoder), sample, design, plan)
