"""Runs all that made a fit again on reweighted rows, as in a fold or a resample."""

from dataclasses import replace

import numpy as np

from glmstats.core.arrays import Indices, Vector
from glmstats.core.errors import InputError
from glmstats.engine.problem import fastest_form
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit
from glmstats.models.imputation.fitting import imputed_again
from glmstats.models.imputation.prediction import averaged_over_gaps, imputed_gaps
from glmstats.models.kinds.glm import as_glm
from glmstats.models.outputs import settled_predictor
from glmstats.models.rows import folds
from glmstats.models.rows.missing import Impute
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms

#: A refit needs only its estimates, for which a few imputations are enough.
_IMPUTATIONS_IN_REFIT = 3
#: How many times longer a refit takes if it must shrink, choose its penalty or terms, or impute.
_SHRUNK_COST = 3
_TUNING_COST = 100
_IMPUTING_COST = 40


def refit_cost(fit: Fit) -> int:
    """About how many plain fits take as long as one run of this fit's procedure."""
    cost = 1
    if fit.likelihood.shrinks:
        cost *= _SHRUNK_COST
    if fit.plan.tuning is not None:
        cost *= _TUNING_COST
    if fit.imputations:
        cost *= _IMPUTING_COST
    return cost


def _refilled(sample: Sample, terms: Terms) -> Sample:
    """Rows whose gaps are filled, with the medians of other rows in them."""
    assert terms.filling is not None
    columns = terms.filling.refilled(sample.columns)
    return replace(sample, columns=columns, design=terms.encoder.encode(columns))


class Procedure:
    """A fit's sampling, imputation or filling, tuning and estimation, on its rows as individuals."""

    def __init__(self, fit: Fit, *, with_columns: bool = False) -> None:
        self.fit = fit
        has_gaps = bool(fit.terms.filling or fit.imputations)
        sample = folds.for_resampling(
            fit.sample, fit.family, with_columns or fit.likelihood.shrinks or has_gaps
        )
        self.sample = sample.on(fastest_form(sample.design))
        self.frequencies = sample.or_ones(sample.frequencies)
        self.solver = fit.plan.solver
        # Refits begin at the fit's own optimum, unless theirs may be one of several or lie in other columns.
        if fit.family.link.is_log_concave and fit.plan.tuning is None and not fit.likelihood.shrinks:
            self.solver = replace(self.solver, start=fit.as_estimated.coefs.finite)

    @property
    def notes(self) -> list[str]:
        """How a refit differs from the fit."""
        if not self.fit.imputations:
            return []
        return [
            f"Each refit imputes its own rows {_IMPUTATIONS_IN_REFIT} times. A row with a gap is scored "
            "without its outcome, by the average over what is missing."
        ]

    def refit(self, frequencies: Vector, seed: int) -> Fit:
        """The whole procedure, on so many repeats of each row."""
        fit = self.fit
        sample = (
            self.sample.repeated(frequencies)
            if self.sample.clusters is None
            else fit.likelihood.resampled(self.sample, frequencies)
        )
        if fit.family.is_binomial and not 0 < sample.y.sum() < len(sample.y):
            raise InputError("These rows have only one outcome.")
        sampling = fit.plan.sampling and fit.plan.sampling.reseeded(seed)
        plan = replace(fit.plan, sampling=sampling, solver=self.solver)
        terms = fit.terms
        if fit.imputations:
            imputation = replace(plan.imputation or Impute(), m=_IMPUTATIONS_IN_REFIT, seed=seed)
            return imputed_again(fit, sample, replace(plan, imputation=imputation))
        if terms.filling is not None:
            terms = replace(terms, filling=terms.filling.relearned(sample.columns, sample.population_weights))
            sample = _refilled(sample, terms)
        if plan.tuning is None:
            return estimate(terms, sample, fit.likelihood, plan, with_errors=False)
        if folds.draws_whole_rows(self.sample):  # the copies of a resampled row must stay in one fold
            sample = replace(sample, clusters=np.arange(len(sample.y)))
        chosen: Fit = plan.tuning.refit(terms, sample, fit.likelihood, plan)
        return chosen

    def predictor(self, refit: Fit, rows: Indices | None = None, *, knows_groups: bool) -> Vector:
        """The link of a refit's mean, for some or all of the rows."""
        sample = self.sample if rows is None else self.sample.rows(rows)
        if refit.imputations:
            means = averaged_over_gaps(refit, sample.design, sample.offset, imputed_gaps(refit.terms, sample))
            return refit.family.link.predictor(means[0])
        if refit.terms.filling is not None:
            sample = _refilled(sample, refit.terms)
        elif refit.terms.encoder is not self.fit.terms.encoder:
            sample = sample.on(refit.terms.encoder.encode(sample.columns))
        eta = settled_predictor(refit, sample.design, sample.offset)
        link = as_glm((refit.conditional_on(sample.columns) if knows_groups else refit).likelihood).mean_link
        return eta if link is refit.family.link else refit.family.link.predictor(link.mean(eta))
