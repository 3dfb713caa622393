"""Examines outputs on the rows that they were fitted to, through the plain fit of those rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmstats.auditing.constants import NO_INFORMATION
from glmstats.auditing.misfit_tests import Examination, examine_maximum, examine_with_gap
from glmstats.auditing.rows import AuditRows
from glmstats.core.arrays import Vector
from glmstats.core.errors import ConvergenceError
from glmstats.design.columns import Column
from glmstats.design.matrix import Design
from glmstats.engine.families.links import LOGIT, Link
from glmstats.engine.families.registry import find_family
from glmstats.engine.glm import solve
from glmstats.engine.problem import Problem
from glmstats.models.capabilities import ONE_MEAN, as_fit, has
from glmstats.models.fit import Fit
from glmstats.models.imputation.complete_rows import complete_rows
from glmstats.models.outputs import settled_predictor
from glmstats.prediction.binomial_counts import BinomialCounts
from glmstats.prediction.scored import Scored

#: Outputs whose deviance is this close to the plain fit's are that fit. Chance gives 1 for each coefficient.
_SAME_FIT_DEVIANCE = 0.02
#: A shrunk coefficient with more effective degrees of freedom than this is refitted freely before the tests.
#: The others stay as they are, which makes the tests a little cautious.
_REFITTED_ABOVE_EDF = 0.25
#: The most coefficients in a plain fit that is made only to compare with, to bound time.
_MOST_COLUMNS = 3000


class _PlainFit(NamedTuple):
    """The unpenalised maximum of some rows' likelihood, along the model's columns."""

    rows: AuditRows
    coefficients: int


def without_imputed(scored: Scored) -> Scored:
    """An imputed fit's own rows give way to those of them that can test it."""
    fit = scored.own_fit
    if fit is None or not fit.imputations:
        return scored
    rows, sample, footnotes = complete_rows(fit)
    return replace(
        scored,
        sample=replace(sample, y=scored.y[rows], offset=scored.sample.rows(rows).offset),
        eta=scored.eta[rows],
        footnotes=(*scored.footnotes, *footnotes),
        model_notes=(),
    )


def _logit_slopes(link: Link, eta: Vector) -> Vector:
    if link == LOGIT:
        return np.ones_like(eta)
    tails = link.tails(eta)
    return tails.reverse_hazard + tails.hazard


def _shrunk_fit(scored: Scored) -> Fit | None:
    fit = as_fit(scored.model)
    return fit if fit is not None and fit.likelihood.shrinks else None


def _well_estimated(fit: Fit, design: Design) -> Design:
    """The columns that a shrunk fit has learned much of. A refit of only these can test its form."""
    solution = fit.optimum.solution
    assert solution.shrunk is not None
    return solution.basis.apply(design).select(np.flatnonzero(solution.shrunk.edf > _REFITTED_ABOVE_EDF))


def _plain_fit(
    scored: Scored, logits: Vector, counts: BinomialCounts, features: Mapping[str, Column]
) -> _PlainFit | None:
    """The model itself if it is a plain fit, or else a refit. None if the rows cannot carry one."""
    model = scored.model
    design = scored.sample.design
    offset = scored.sample.offset
    if (shrunk := _shrunk_fit(scored)) is not None:
        # The outputs have learned a little from these rows along the other columns too, which is no defect.
        design = _well_estimated(shrunk, design).beside(Design.of(logits[:, None]))
    problem = Problem(design, scored.y, find_family("binomial"), weights=counts.trials, offset=logits)
    is_in_span = (
        model is not None and has(model, ONE_MEAN) and not (model.is_recalibrated or model.likelihood.shrinks)
    )
    if model is not None and is_in_span and scored.prevalence is None:
        problem = replace(problem, family=model.family, offset=offset)
    if model is not None and scored.is_maximum:
        basis = model.coefs.basis
        eta = settled_predictor(model, design, offset)
    elif design.width > min(counts.events.sum(), counts.others.sum(), _MOST_COLUMNS):
        return None
    else:
        try:
            solution = solve(problem)
        except ConvergenceError:
            return None
        basis = solution.basis
        eta = solution.eta
    link = problem.family.link
    rows = AuditRows(
        counts=counts,
        logits=link.logits(eta),
        stated=logits,
        design=basis.apply(design),
        features=features,
        logit_slopes=_logit_slopes(link, eta),
        clusters=scored.sample.clusters,
        frequencies=scored.sample.frequencies,
    )
    is_finite = np.isfinite(rows.logits)
    if not is_finite.all():
        rows = rows.taken(np.flatnonzero(is_finite))
    return _PlainFit(
        rows,
        coefficients=len(basis.kept) if shrunk is None else round(shrunk.optimum.solution.effective_rank),
    )


def examine_fitted_rows(
    scored: Scored,
    logits: Vector,
    counts: BinomialCounts,
    features: Mapping[str, Column],
    log_tolerance: float,
) -> Examination | None:
    """Examine the plain fit, and then the outputs' gap from it. None if there is no plain fit to examine."""
    plain = _plain_fit(scored, logits, counts, features)
    if plain is None:
        return None
    rows = plain.rows
    if rows.counts.information(rows.logits).sum() < NO_INFORMATION:
        return None
    examination = examine_maximum(rows, plain.coefficients, log_tolerance)
    # Shrinking by the marginal likelihood is no defect, so only a base rate or averaging over groups leaves a
    # gap.
    is_as_fitted = _shrunk_fit(scored) is not None and scored.is_as_estimated and not scored.prevalence
    if scored.is_maximum or is_as_fitted:
        return examination
    gap = 2 * (rows.counts.log_likelihood(rows.logits) - counts.log_likelihood(logits))
    if gap <= _SAME_FIT_DEVIANCE:
        return examination
    return examine_with_gap(examination, counts, logits, gap, rows.clusters)
