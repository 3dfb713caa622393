"""Carries a plan out on some rows, for any likelihood. Folds, resamples and refits all come through here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from glmstats.core.arrays import Indices, int_if_whole, mean, read_only
from glmstats.core.errors import InputError
from glmstats.design.encoder import Encoder
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.parsing import Term
from glmstats.engine.basis import ExtremeColumnError
from glmstats.engine.families.links import LOGIT
from glmstats.engine.threads import serial_blas, serial_blas_for
from glmstats.models.aliasing import with_aliased_terms
from glmstats.models.choose_likelihood import likelihood_for
from glmstats.models.coefficients import Coefficients
from glmstats.models.fit import Fit
from glmstats.models.kinds.base import Likelihood, Optimum, Solver
from glmstats.models.plan import Plan, checked_glm
from glmstats.models.rows.dropped import fillable, with_dropped_compared, with_indicators
from glmstats.models.rows.missing import Impute, checked_missing
from glmstats.models.rows.options import Weighting, by_role
from glmstats.models.rows.outcome import ClassReader, FamilyReader, KnownReader, OutcomeReader
from glmstats.models.rows.preparation import Given, learn
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms
from glmstats.models.variance.base import AtMaximum, Covariance, RowSource, Variance
from glmstats.models.variance.heteroskedastic import Heteroskedastic


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that a fitting call asks for, apart from its formula and data."""

    #: The options that have a value for each row, by their role.
    by_row: Mapping[str, Any]
    reader: OutcomeReader
    weighting: Weighting
    #: Gives the likelihood, once the outcome's classes and the design's width are known.
    likelihood: Callable[[Terms], Likelihood]
    plan: Plan
    missing: Literal["drop", "indicator"] | Impute

    @classmethod
    def of_glm(cls, options: Mapping[str, Any]) -> Request:
        """From the options of ``glm`` by name. Those absent have their defaults; others are not read."""
        plan = Plan.of(options)
        glm = checked_glm(plan, options)
        reader = FamilyReader(glm.family, options.get("event"))
        return cls._of(options, plan, reader, lambda _: glm, is_quasi=glm.family.quasi)

    @classmethod
    def of_classes(
        cls, options: Mapping[str, Any], reader: ClassReader, likelihood: Callable[[Terms], Likelihood]
    ) -> Request:
        return cls._of(options, Plan.of(options), reader, likelihood, is_quasi=False)

    @classmethod
    def _of(
        cls,
        options: Mapping[str, Any],
        plan: Plan,
        reader: OutcomeReader,
        likelihood: Callable[[Terms], Likelihood],
        *,
        is_quasi: bool,
    ) -> Request:
        by_row = by_role(options)
        return cls(
            by_row=by_row,
            reader=reader,
            weighting=plan.weighting(by_row, is_quasi=is_quasi),
            likelihood=likelihood,
            plan=plan,
            missing=checked_missing(options.get("missing", "drop")),
        )


def prepared(given: Given, request: Request) -> tuple[Terms, Sample]:
    """The rows to fit, with any gaps dropped or filled."""
    if request.missing == "indicator":
        given = with_indicators(given, request.reader, request.weighting)
    terms, sample = learn(given, request.reader, request.weighting)
    if sample.account.missing and (family := request.likelihood(terms).glm_family) is not None:
        reader = KnownReader(terms.outcome, family)
        sample = with_dropped_compared(sample, given, fillable(given), reader, request.weighting)
    return terms, sample


def fit_given(given: Given, request: Request) -> Fit:
    """Fit columns that are in memory."""
    with serial_blas_for(len(given.columns)):
        terms, sample = prepared(given, request)
        return estimate(terms, sample, request.likelihood(terms), request.plan)


def _is_logit(likelihood: Likelihood) -> bool:
    return likelihood.glm_family is not None and likelihood.glm_family.link == LOGIT


def as_drawn(sample: Sample, likelihood: Likelihood, plan: Plan) -> Sample:
    """The rows that a plan fits: those that its sampling draws, with the correction for it."""
    if plan.sampling is None:
        return sample
    drawn = plan.sampling.draw(sample)
    return drawn.corrected(_is_logit(likelihood)) if plan.sampling.correct else drawn.sample


@contextmanager
def naming_extreme_columns(terms: Terms) -> Iterator[None]:
    try:
        yield
    except ExtremeColumnError as error:
        name = terms.structure.names[error.args[0]]
        raise InputError(
            f"{name!r} is too large or too small to square. Rescale it by a power of ten."
        ) from None


def estimate(
    terms: Terms, sample: Sample, likelihood: Likelihood, plan: Plan, *, with_errors: bool = True
) -> Fit:
    """Fit rows whose design is already built."""
    likelihood = likelihood_for(likelihood, terms, plan)
    drawn = as_drawn(sample, likelihood, plan)
    with naming_extreme_columns(terms):
        likelihood, solution = likelihood.maximise(drawn, plan.solver, terms.structure.has_intercept)
    sample = likelihood.clustered(sample)
    optimum = Optimum.of(likelihood, terms, drawn, solution)
    variance = plan.variance
    if drawn.sampling_weights is not None and not variance.is_robust and plan.solver.penalty is None:
        variance = Heteroskedastic("HC0")  # the sampling has weighted the rows
    return assemble(
        optimum, sample, plan, variance, covariance_in_memory(optimum, variance) if with_errors else None
    )


def covariance_in_memory(optimum: Optimum, variance: Variance) -> Covariance | None:
    if optimum.solution.inverse is None:
        return None
    if not variance.is_robust:
        return optimum.likelihood.covariance(optimum) or covariance_at(
            optimum, variance, None, lambda work: work(optimum.last_step())
        )
    step = optimum.last_step()
    with np.errstate(all="ignore"):
        sums = variance.condensed(variance.sums(step, optimum.scale))
        return covariance_at(optimum, variance, sums, lambda work: work(step))


def covariance_at(optimum: Optimum, variance: Variance, sums: Any, over_rows: RowSource) -> Covariance:
    """The covariance from the variance's condensed sums of all rows."""
    assert optimum.solution.inverse is not None
    at_maximum = AtMaximum(
        inverse=optimum.solution.inverse,
        scale=optimum.scale,
        estimates_scale=optimum.likelihood.estimates_scale,
        nobs=optimum.totals.nobs,
        df_resid=optimum.df_resid,
        over_rows=over_rows,
    )
    covariance = variance.covariance(sums, at_maximum)
    if variance.is_robust and (shrunk := optimum.solution.shrunk) is not None:
        # A sandwich is only the estimates' variance. Bayesian errors also allow for the bias of shrinking.
        return replace(covariance, matrix=covariance.matrix + shrunk.smoothing_bias)
    return covariance


def assemble(
    optimum: Optimum, sample: Sample, plan: Plan, variance: Variance, covariance: Covariance | None
) -> Fit:
    """Put a fit together from its parts."""
    solution = optimum.solution
    likelihood = optimum.likelihood
    read_only(solution.eta)
    design_df = None if covariance is None else covariance.df_resid
    coefs = Coefficients(
        basis=solution.basis,
        beta=read_only(solution.beta),
        non_estimable=solution.non_estimable,
        covariance=covariance,
        is_on_edge=solution.status == "boundary",
    )
    return Fit(
        terms=optimum.terms,
        likelihood=likelihood,
        variance=variance,
        coefs=with_aliased_terms(coefs, optimum.terms, likelihood),
        status=solution.status,
        method=plan.solver.method,
        penalty=plan.solver.penalty,
        nobs=int_if_whole(optimum.totals.nobs),
        df_resid=int_if_whole(optimum.df_resid if design_df is None else design_df),
        scale=optimum.scale,
        base_rate=_base_rate(optimum, sample, plan),
        plan=plan,
        sample=sample,
        optimum=optimum,
    )


def _base_rate(optimum: Optimum, sample: Sample, plan: Plan) -> float | None:
    family = optimum.likelihood.glm_family
    if family is None or not family.is_binomial:
        return None
    if plan.sampling is None or not plan.sampling.correct:
        return optimum.totals.weighted_outcome / optimum.totals.weight
    return plan.sampling.known_prevalence or mean(sample.y, sample.weights)


@serial_blas()
def refit(fit: Fit, *, terms: tuple[Term, ...] | None = None, rows: Indices | None = None) -> Fit:
    """The same model on some of its rows, or some of its terms by maximum likelihood.

    Transforms keep what they learned.
    """
    sample = fit.sample if rows is None else fit.sample.rows(rows)
    evaluator = Evaluator(sample.columns, fit.terms.encoder.state)
    encoder, design = Encoder.learn(
        terms or fit.terms.structure.terms,
        evaluator,
        sample.observations,
        absorbs_constant=bool(fit.terms.sets),
    )
    plan = fit.plan if terms is None else replace(fit.plan, solver=Solver(method=fit.method), tuning=None)
    return estimate(replace(fit.terms, encoder=encoder), sample.on(design), fit.likelihood, plan)
