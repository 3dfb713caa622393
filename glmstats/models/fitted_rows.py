"""Recognises the rows that a model was fitted to, so that they do not pass for held-out ones."""

import numpy as np

from glmstats.core.arrays import Vector, count
from glmstats.models.drift_baseline import has_fitted_totals
from glmstats.models.fit import Fit
from glmstats.models.kinds.glm import problem_of
from glmstats.models.model import Model
from glmstats.models.outputs import settled_predictor
from glmstats.models.rows.missing import imputed_rows
from glmstats.models.rows.same_rows import are_same_rows
from glmstats.models.rows.sample import Sample

#: Scores that cancel to this many standard errors have been solved for, on these very rows.
_SOLVED = 1e-5


def are_rows_of_classes(fit: Fit, sample: Sample) -> bool:
    """For a fit of many classes, going by a random combination of columns and class."""
    multipliers = np.random.default_rng(0).uniform(1, 2, sample.design.width)

    def fingerprints(rows: Sample) -> Vector:
        return rows.design.times(multipliers) + np.pi * rows.y

    own = fit.sample.rows(np.flatnonzero(~imputed_rows(fit.terms.predictors, fit.sample.columns)))
    return are_same_rows(own, fingerprints(own), sample, fingerprints(sample))


def are_rows_of_loaded(model: Model, sample: Sample) -> bool:
    """For a model that holds no rows. With a penalty or groups, its own solve no plain score equations."""
    if model.is_recalibrated:
        return False
    is_plain = model.penalty is None and not model.likelihood.shrinks
    return _solve_score_equations(model, sample) or (not is_plain and has_fitted_totals(model, sample))


def _solve_score_equations(model: Model, sample: Sample) -> bool:
    """Whether some rows solve the model's score equations, which only its own rows do."""
    if count(sample.y, sample.frequencies) != model.nobs:
        return False
    linear = settled_predictor(model, sample.design, None)
    rows = np.flatnonzero(np.isfinite(linear))
    problem = problem_of(sample, model.family).rows(rows)
    score, weight = problem.score_and_information(
        linear[rows] + (0 if problem.offset is None else problem.offset)
    )
    return all(
        abs(score @ z) <= _SOLVED * np.sqrt(model.scale * weight @ z**2)
        for z in (linear[rows], np.ones(len(rows)))
    )
