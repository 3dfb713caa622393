"""The chain of imputations (Bartlett and others 2015).

A missing value is drawn in proportion to its chance given the other predictors, times the chance of the row's
outcome under the model. So every curve and interaction of the model is in the draws.

The chance of a row's outcome, given a candidate for its missing value.
It trusts no more of the model than the fit's errors do. A likelihood that claims too little noise would pull
each imputed value towards whatever explains its outcome, and so inflate the effect. So an outcome of 0 or 1
is binomial whatever the family, and any other has the dispersion that its residuals show. Under robust
errors, and for overdispersed counts, that dispersion may change with the predictors. Such counts may also
have excess zeros.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, log

import numpy as np
from scipy import special

from glmstats.core.arrays import Indices, Matrix, Vector, evenly_spaced, floats, total
from glmstats.core.errors import ConvergenceError, InputError
from glmstats.design.columns import Columns
from glmstats.design.encoder import Encoder, defined_rows
from glmstats.design.matrix import Design
from glmstats.engine.families.registry import find_family
from glmstats.engine.penalised.elastic_net import Penalty
from glmstats.models.coefficients import Coefficients
from glmstats.models.imputation.proposals import (
    MOST_LEVELS,
    Donors,
    Levels,
    Proposal,
    Variable,
    regressors,
    variables_of,
)
from glmstats.models.kinds.base import Likelihood, Solver
from glmstats.models.kinds.glm import Glm
from glmstats.models.plan import Plan
from glmstats.models.rows.sample import Sample

#: The regression of a factor on the other predictors has at most so many coefficients.
_MOST_COEFFICIENTS = 2000
#: An imputation takes so many sweeps that no more than this should be left of its start, within these limits.
_LEFT_OF_START = 0.01
_SWEEPS = (2, 20)
#: A sweep forgets the last at about the largest share of a column that is missing, plus this.
_SLACK = 0.1
#: Donors are offered again until this share of the gaps would have moved, for up to so many rounds.
_MOVED = 0.7
_MOST_ROUNDS = 10
#: Under separation, a candidate that makes the outcome impossible has this much more loss than the best.
_IMPOSSIBLE = 7.0
#: Candidates are scored in blocks of about so many numbers.
_BLOCK_NUMBERS = 2_000_000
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


def _others_means(rows: Matrix, groups: Indices) -> Matrix:
    """For each row of values, the mean of the other members of each one's group."""
    others = np.maximum(np.bincount(groups) - 1, 1)[groups]
    return floats([(np.bincount(groups, row)[groups] - row) / others for row in rows]).reshape(rows.shape)


def _normal_scores(values: Vector) -> Vector:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return floats(special.ndtri((np.cumsum(counts) - counts / 2) / len(values))[places])


class Chain:
    """``sample`` has stand-ins where its columns mark values as imputed. ``encoder`` builds the model."""

    def __init__(self, sample: Sample, encoder: Encoder, likelihood: Likelihood, plan: Plan) -> None:
        assert plan.imputation is not None
        self.sample = sample
        self.columns = sample.columns
        self.encoder = encoder
        self.likelihood = likelihood
        self.plan = plan
        self.generator = np.random.default_rng(plan.imputation.seed)
        self.variables = variables_of(encoder.structure, self.columns)
        self.regressors = {each.name: each.regressors() for each in self.variables}
        self.proposals = {
            each: self._proposal(each) for each in self.variables if len(each.gaps) and np.ptp(each.values)
        }
        self.groupings = [
            each for each in (sample.strata, sample.clusters, sample.second_clusters) if each is not None
        ]

    def _proposal(self, variable: Variable) -> Proposal:
        if variable.distinct is None:
            return Donors(variable.observed)
        levels = len(variable.distinct)
        if (
            levels > MOST_LEVELS
            or (levels - 1) * sum(map(len, self.regressors.values())) > _MOST_COEFFICIENTS
        ):
            raise InputError(
                f"{variable.name!r} has {levels:,} levels, which are too many to impute beside these "
                "predictors. Merge rare levels, or leave out the rows that lack it."
            )
        return Levels(variable.distinct)

    def imputations(self, number: int) -> Iterator[Columns]:
        share = max((len(each.gaps) for each in self.proposals), default=0) / len(self.sample.y)
        sweeps = int(np.clip(ceil(log(_LEFT_OF_START) / log(min(share + _SLACK, 0.99))), *_SWEEPS))
        model = None
        for _ in range(number):
            with np.errstate(all="ignore"):
                self._start()
                for _ in range(sweeps):
                    model = self._drawn_model(model)
                    for variable, proposal in self.proposals.items():
                        self._redraw(variable, proposal, model)
            yield self.columns

    def _start(self) -> None:
        """Give each number a value from its regression on the outcome too, in the rows that have it.

        Where gaps follow the outcome, a tail may hold no observed value. The sweeps would be slow to find it
        and to vary it, so each imputation starts afresh from here.
        """
        outcome = regressors(_normal_scores(self.sample.y), None)
        for variable in self.proposals:
            if variable.distinct is None:
                proposal = Donors(variable.observed, least_window=len(variable.values))
                weights = self._random_weights() * self.sample.or_ones(self.sample.sampling_weights)
                weights[variable.gaps] = 0
                proposal.refit(variable.values, np.vstack([self._others(variable), outcome]), weights)
                donated = proposal.candidates(variable.values, variable.gaps, self.generator).values[-1:]
                self._fill(variable, self._where_defined(variable, donated)[0])

    def _random_weights(self) -> Vector:
        """The Bayesian bootstrap's, shared within a cluster."""
        groups = self.sample.clusters
        repeats = self.sample.or_ones(self.sample.frequencies)
        if groups is None:
            return self.generator.standard_gamma(repeats)
        return floats(repeats * self.generator.standard_exponential(groups.max() + 1)[groups])

    def _drawn_model(self, last: OutcomeModel | None) -> OutcomeModel:
        weights = self._random_weights()
        sample = replace(
            self.sample, design=self.encoder.encode(self.columns), frequencies=weights / weights.mean()
        )
        start = None if last is None or last.coefs.non_estimable else last.coefs.finite
        try:
            return OutcomeModel.fitted(
                sample,
                self.likelihood if last is None else last.likelihood,
                Solver(method=self.plan.solver.method, start=start),
                has_intercept=self.encoder.structure.has_intercept,
                is_robust=self.plan.variance.is_robust,
            )
        except ConvergenceError:
            if last is None:
                raise
            return last

    def _others(self, variable: Variable) -> Matrix:
        """What a variable is regressed on: a constant, the other predictors, and its clusters' means."""
        others = [rows for name, rows in self.regressors.items() if name != variable.name]
        shared = [_others_means(self.regressors[variable.name], groups) for groups in self.groupings]
        return np.vstack([np.ones(len(variable.values)), *others, *shared])

    def _redraw(self, variable: Variable, proposal: Proposal, model: OutcomeModel) -> None:
        weights = self._random_weights() * self.sample.or_ones(self.sample.sampling_weights)
        proposal.refit(variable.values, self._others(variable), weights)
        gaps = variable.gaps
        drawn = variable.values[gaps]
        unmoved = 1.0
        for _ in range(_MOST_ROUNDS):
            candidates, log_weights = proposal.candidates(variable.values, gaps, self.generator)
            if not proposal.is_exhaustive:
                candidates[0] = drawn
            candidates = self._where_defined(variable, candidates)
            chosen = self._choose(log_weights - self._losses(variable, candidates, model))
            drawn = candidates[chosen, np.arange(len(gaps))]
            unmoved *= float(np.mean(chosen == 0))
            if proposal.is_exhaustive or unmoved < 1 - _MOVED:
                break
        self._fill(variable, drawn)

    def _fill(self, variable: Variable, drawn: Vector) -> None:
        variable.values = variable.values.copy()
        variable.values[variable.gaps] = drawn
        self.regressors[variable.name] = variable.regressors()
        self.columns = self.columns.rewritten({variable.name: variable.column(variable.values)})

    def _choose(self, log_weights: Matrix) -> Indices:
        """A row for each column, in proportion to its weight."""
        cumulative = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
        points = self.generator.random(cumulative.shape[1]) * cumulative[-1]
        return np.asarray((cumulative < points).sum(axis=0), dtype=np.intp)

    def _tried(self, variable: Variable, candidates: Matrix) -> Iterator[tuple[Indices, Indices, Columns]]:
        """In blocks: some of the gaps; their rows, once for each candidate; and those rows with it."""
        blocks = candidates.size * (len(self.variables) + self.sample.design.row_size) // _BLOCK_NUMBERS + 1
        numbered = replace(self.columns, labels=np.arange(len(self.sample.y)))  # type: ignore[arg-type]
        for some in np.array_split(np.arange(len(variable.gaps)), min(blocks, len(variable.gaps))):
            rows = np.tile(variable.gaps[some], len(candidates))
            column = variable.column(candidates[:, some].ravel())
            yield some, rows, numbered.rows(rows).rewritten({variable.name: column})

    def _where_defined(self, variable: Variable, candidates: Matrix) -> Matrix:
        """The candidates, with the gap's present value in place of any that makes a term undefined."""
        uses = [each.expression for each in self.encoder.structure.factors]
        if all(each.bare is not None for each in uses if variable.name in each.variables):
            return candidates
        is_defined = np.empty(candidates.shape, dtype=bool)
        for some, _, columns in self._tried(variable, candidates):
            is_defined[:, some] = defined_rows(self.encoder, columns, variable.name).reshape(-1, len(some))
        return np.where(is_defined, candidates, variable.values[variable.gaps])

    def _losses(self, variable: Variable, candidates: Matrix, model: OutcomeModel) -> Matrix:
        """The negative log-chance of each gap's outcome, with each candidate in it."""
        losses = np.empty_like(candidates)
        for some, rows, columns in self._tried(variable, candidates):
            losses[:, some] = model.losses(rows, self.encoder.encode(columns)).reshape(-1, len(some))
        if (is_possible := np.isfinite(losses)).all():
            return losses
        least = np.nan_to_num(np.where(is_possible, losses, np.inf).min(axis=0), posinf=0.0)
        return np.where(is_possible, losses, least + _IMPOSSIBLE)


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
