"""The chance of a row's outcome, given a candidate for its missing value.

It trusts no more of the model than the fit's errors do. A likelihood that claims too little noise would pull
each imputed value towards whatever explains its outcome, and so inflate the effect. So an outcome of 0 or 1
is binomial whatever the family, and any other has the dispersion that its residuals show. Under robust
errors, and for overdispersed counts, that dispersion may change with the predictors. Such counts may also
have excess zeros.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from glmstats.arrays import Indices, Vector, evenly_spaced, floats, total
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
#: A count's variance is taken as at least this share above the Poisson's, where the two cannot be told apart.
_LEAST_EXCESS = 1e-3
#: The share of excess zeros is the likeliest of these, in about so many rows.
_SHARES_OF_ZEROS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8)
_ROWS_FOR_ZEROS = 2000


def _is_binary(sample: Sample) -> bool:
    is_single_trial = sample.variance_weights is None or not sample.has_trials
    return is_single_trial and bool(((sample.y == 0) | (sample.y == 1)).all())


def _trend_of(squares: Vector, sample: Sample) -> Coefficients:
    """A log-linear regression of squared residuals on the model's own terms."""
    rows = replace(sample, y=np.nan_to_num(squares) + _LEAST_SQUARE, variance_weights=None, offset=None)
    ridge = Solver(penalty=Penalty(alpha=_PRIOR_ROWS / len(squares), l1_ratio=0))
    _, solution = Glm(find_family("gamma", "log")).maximise(rows, ridge, has_intercept=True)
    return Coefficients(basis=solution.basis, beta=solution.beta)


def _count_losses(counts: Vector, means: Vector, variances: Vector, excess_zeros: float) -> Vector:
    """The negative log-chances under a zero-inflated negative binomial with these means and variances."""
    others = 1 - excess_zeros
    other_means = means / others
    other_variances = (variances + means**2) / others - other_means**2
    excess = np.maximum(other_variances / other_means - 1, _LEAST_EXCESS)
    sizes = other_means / excess
    log_ways = special.gammaln(counts + sizes) - special.gammaln(sizes)
    log_chances = np.log(others) + log_ways - sizes * np.log1p(excess) - counts * np.log1p(1 / excess)
    return floats(-np.where(counts == 0, np.log(excess_zeros + np.exp(log_chances)), log_chances))


@dataclass(frozen=True, eq=False, kw_only=True)
class OutcomeModel:
    """One draw of the model's parameters."""

    sample: Sample
    likelihood: Likelihood
    coefs: Coefficients
    dispersion: float = 1.0
    #: The log of each row's dispersion over the mean one, if that may vary.
    dispersion_trend: Coefficients | None = None
    #: The share of a count's rows that are 0 whatever their mean.
    excess_zeros: float = 0.0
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
        model = replace(model, dispersion=dispersion)
        if has_intercept and (is_robust or model.is_overdispersed_count):
            residuals = family.pearson_residuals(sample.y, solution.eta)
            squares = residuals**2 * sample.or_ones(sample.variance_weights) / dispersion
            model = replace(model, dispersion_trend=_trend_of(squares, sample))
        return model._with_likeliest_zeros() if model.is_overdispersed_count else model

    @property
    def is_overdispersed_count(self) -> bool:
        family = self.likelihood.glm_family
        return family is not None and family.is_count and (self.dispersion > 1 or bool(family.parameters))

    def _with_likeliest_zeros(self) -> OutcomeModel:
        sample = self.sample
        rows = np.arange(len(sample.y))[evenly_spaced(len(sample.y), _ROWS_FOR_ZEROS)]
        design = sample.design.rows(rows)
        models = [replace(self, excess_zeros=share) for share in _SHARES_OF_ZEROS]
        return min(
            models,
            key=lambda model: total(model.losses(rows, design), sample.or_ones(sample.frequencies)[rows]),
        )

    def losses(self, rows: Indices, design: Design) -> Vector:
        """The negative log-chance of some rows' outcomes, if they had this design."""
        sample = self.sample
        y = sample.y[rows]
        offset = None if sample.offset is None else sample.offset[rows]
        if self.is_binary_in_disguise:
            means = self.likelihood.predict(self.coefs, design, offset, "mean")[0]
            risks = means.clip(_LEAST_CHANCE * np.mean(sample.y), 1 - _LEAST_CHANCE)
            return floats(-np.log(np.where(y == 1, risks, 1 - risks)))
        weights = sample.or_ones(sample.variance_weights)[rows]
        dispersions = np.full(len(rows), self.dispersion)
        if self.dispersion_trend is not None:
            dispersions *= np.exp(self.dispersion_trend.times(design))
        family = self.likelihood.glm_family
        if family is not None and self.is_overdispersed_count:
            means = self.likelihood.predict(self.coefs, design, offset, "mean")[0]
            variances = dispersions * family.variance(means) * weights
            return _count_losses(y * weights, means * weights, variances, self.excess_zeros)
        losses = self.likelihood.row_losses(self.coefs, design, offset, y) * weights / dispersions
        # A density falls with the root of its dispersion. The chance of an outcome at its lowest does not.
        has_density = family is None or family.is_least_squares or y > 0
        return floats(losses + has_density * np.log(dispersions) / 2)
