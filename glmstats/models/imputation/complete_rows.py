"""The rows of an imputed fit that can test its form: the complete ones, weighted to stand for all.

Imputed values were drawn to agree with the form, so they would hide its defects. The complete rows alone
would mislead where gaps follow the outcome. So each counts by the inverse of its chance of being complete.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from glmstats.core import text
from glmstats.core.arrays import Indices, Mask, Vector, floats
from glmstats.design.matrix import Design
from glmstats.engine.families.registry import find_family
from glmstats.engine.penalised.elastic_net import Penalty
from glmstats.models.fit import Fit
from glmstats.models.imputation.prediction import imputed_gaps
from glmstats.models.imputation.proposals import Variable, regressors, variables_of
from glmstats.models.kinds.base import Solver
from glmstats.models.kinds.glm import Glm
from glmstats.models.rows.sample import Sample

#: The regression of being complete is drawn towards a constant as if by so many rows.
_PRIOR_ROWS = 2


def _chances(fit: Fit, is_kept: Mask) -> Vector:
    """A logistic regression on the outcome, the columns that have no gaps, and their products with it."""
    sample = fit.sample
    auxiliaries = () if fit.plan.imputation is None else fit.plan.imputation.using or ()
    variables = variables_of(fit.terms.structure, sample.columns)
    variables += [Variable.of(name, sample.columns, is_factor=False) for name in auxiliaries]
    others = np.vstack(
        [np.ones(len(is_kept)), *(each.regressors() for each in variables if not len(each.gaps))]
    )
    outcome = regressors(sample.y, np.unique(sample.y) if fit.likelihood.glm_family is None else None)
    design = Design.of(np.vstack([others, *(each * others for each in outcome)]).T)
    rows = replace(sample, y=floats(is_kept), design=design, variance_weights=None, offset=None)
    ridge = Solver(penalty=Penalty(alpha=_PRIOR_ROWS / len(is_kept), l1_ratio=0))
    return floats(
        special.expit(Glm(find_family("binomial")).maximise(rows, ridge, has_intercept=True)[1].eta)
    )


def complete_rows(fit: Fit) -> tuple[Indices, Sample, tuple[str, ...]]:
    """The rows' positions, the rows, and what must be said of them."""
    sample = fit.sample
    gaps = floats([np.zeros(len(sample.y)), *imputed_gaps(fit.terms, sample).values()]).sum(axis=0)
    # Where the complete rows lack an outcome, rows with the fewest gaps must join them.
    outcomes = sample.y > 0 if fit.likelihood.glm_family is not None else sample.y
    most_gaps = max(gaps[outcomes == each].min() for each in np.unique(outcomes))
    is_kept = gaps <= most_gaps
    if is_kept.all():
        return np.arange(len(gaps)), sample, ()
    rows = np.flatnonzero(is_kept)
    weights = (sample.or_ones(sample.sampling_weights) / _chances(fit, is_kept))[rows]
    which = f"at most {text.counted(int(most_gaps), 'imputed value')}" if most_gaps else "no imputed value"
    note = (
        f"Imputed values cannot test the form that they were drawn from. So this judges the "
        f"{text.counted(len(rows), 'row')} with {which}, weighted to stand for all {len(gaps):,}."
    )
    return rows, replace(sample.rows(rows), sampling_weights=weights / weights.mean()), (note,)
