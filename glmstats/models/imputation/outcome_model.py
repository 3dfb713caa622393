"""The chance of a row's outcome, given a candidate for its missing value.

It trusts no more of the model than the fit's errors do. A likelihood that claims too little noise would pull
each imputed value towards whatever explains its outcome, and so inflate the effect. So an outcome of 0 or 1
is binomial whatever the family, and any other has the dispersion that its residuals show. Under robust
errors, that dispersion may also change with the predictors.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from glmstats.arrays import Indices, Vector, floats
from glmstats.coefficients import Coefficients
from glmstats.design.matrix import Design
from glmstats.engine.penalties import Penalty
from glmstats.families.registry import find_family
from glmstats.likelihoods.base import Likelihood, Solver
from glmstats.likelihoods.glm import Glm
from glmstats.rows.sample import Sample

#: A mean that is no probability, as a Poisson or linear model can give, is held this far inside 0 to 1.
_LEAST_CHANCE = 0.005
#: The regression of the squared residuals is drawn towards a constant as if by so many rows.
_PRIOR_ROWS = 10
#: This is added to the squared residuals, whose mean is 1, since the gamma family allows no 0.
_LEAST_SQUARE = 0.01


def _is_binary(sample: Sample) -> bool:
    is_single_trial = sample.variance_weights is None or not sample.has_trials
    return is_single_trial and bool(((sample.y == 0) | (sample.y == 1)).all())


def _trend_of(squares: Vector, sample: Sample) -> Coefficients:
    """A log-linear regression of squared residuals on the model's own terms."""
    rows = replace(sample, y=np.nan_to_num(squares) + _LEAST_SQUARE, variance_weights=None, offset=None)
    ridge = Solver(penalty=Penalty(alpha=_PRIOR_ROWS / len(squares), l1_ratio=0))
    _, solution = Glm(find_family("gamma", "log")).maximise(rows, ridge, has_intercept=True)
    return Coefficients(basis=solution.basis, beta=solution.beta)


@dataclass(frozen=True, eq=False, kw_only=True)
class OutcomeModel:
    """One draw of the model's parameters."""

    sample: Sample
    likelihood: Likelihood
    coefs: Coefficients
    dispersion: float = 1.0
    #: The log of each row's dispersion over the mean one, if that may vary.
    dispersion_trend: Coefficients | None = None
    #: Whether an outcome of 0 or 1 is fitted by a family that is not the binomial.
    is_binary_in_disguise: bool = False

    @classmethod
    def fitted(
        cls, sample: Sample, likelihood: Likelihood, solver: Solver, *, has_intercept: bool, is_robust: bool
    ) -> OutcomeModel:
        likelihood, solution = likelihood.maximise(sample, solver, has_intercept)
        coefs = Coefficients(basis=solution.basis, beta=solution.beta, non_estimable=solution.non_estimable)
        coefs = replace(coefs, redundant=coefs.aliased).for_effects
        model = cls(sample=sample, likelihood=likelihood, coefs=coefs)
        if (family := likelihood.glm_family) is None:
            return model
        if _is_binary(sample):
            # Beside an exposure, an event that ends the time at risk does have the Poisson likelihood.
            is_timed = family.is_count and sample.offset is not None
            return replace(model, is_binary_in_disguise=not (family.is_binomial or is_timed))
        dispersion = likelihood.pearson_chi2(sample, solution) / max(len(sample.y) - solution.rank, 1) or 1.0
        if not (is_robust and has_intercept):
            return replace(model, dispersion=dispersion)
        residuals = family.pearson_residuals(sample.y, solution.eta)
        squares = residuals**2 * sample.or_ones(sample.variance_weights) / dispersion
        return replace(model, dispersion=dispersion, dispersion_trend=_trend_of(squares, sample))

    def losses(self, rows: Indices, design: Design) -> Vector:
        """The negative log-chance of some rows' outcomes, if they had this design."""
        sample = self.sample
        y = sample.y[rows]
        offset = None if sample.offset is None else sample.offset[rows]
        if self.is_binary_in_disguise:
            means = self.likelihood.predict(self.coefs, design, offset, "mean")[0]
            risks = means.clip(_LEAST_CHANCE * np.mean(sample.y), 1 - _LEAST_CHANCE)
            return floats(-np.log(np.where(y == 1, risks, 1 - risks)))
        precisions = sample.or_ones(sample.variance_weights)[rows] / self.dispersion
        losses = self.likelihood.row_losses(self.coefs, design, offset, y) * precisions
        if self.dispersion_trend is None:
            return losses
        log_dispersions = self.dispersion_trend.times(design)
        return floats(losses * np.exp(-log_dispersions) + log_dispersions / 2)
