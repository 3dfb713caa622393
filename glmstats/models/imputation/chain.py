"""The chain of imputations (Bartlett and others 2015).

A missing value is drawn in proportion to its chance given the other predictors, times the chance of the row's
outcome under the model. So every curve and interaction of the model is in the draws.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil, log

import numpy as np

from glmstats.arrays import Indices, Mask, Matrix, Vector, floats
from glmstats.coefficients import Coefficients
from glmstats.design.columns import Categories, Column, Columns
from glmstats.design.encoder import Encoder
from glmstats.errors import ConvergenceError, InputError
from glmstats.likelihoods.base import Likelihood, Solver
from glmstats.models.imputation.proposals import Donors, Levels, Proposal
from glmstats.rows.sample import Sample

#: A factor can be imputed, or help to impute others, with up to so many levels.
_MOST_LEVELS = 50
#: The regression of a factor on the other predictors has at most so many coefficients.
_MOST_COEFFICIENTS = 2000
#: Imputations are so many sweeps apart that their correlation should be below this, within these limits.
_CORRELATION = 0.05
_SWEEPS = (2, 20)
#: A sweep forgets the last at about the largest share of a column that is missing, plus this.
_SLACK = 0.1
#: The first imputation waits this many times as long.
_BURN_IN = 3
#: Donors are offered again until this share of the gaps would have moved, for up to so many rounds.
_MOVED = 0.7
_MOST_ROUNDS = 10
#: Under separation, a candidate that makes the outcome impossible has this much more loss than the best.
_IMPOSSIBLE = 7.0
#: Candidates are scored in blocks of about so many numbers.
_BLOCK_NUMBERS = 2_000_000


@dataclass(eq=False)
class _Variable:
    """A predictor's present values: numbers, or a factor's codes."""

    name: str
    values: Vector
    #: The factor, if it is one; and where it has gaps.
    factor: Categories | None
    gaps: Indices
    #: If it is discrete, its values.
    distinct: Vector | None

    @classmethod
    def of(cls, name: str, column: Column, gaps: Mask | None, is_factor: bool) -> _Variable:
        factor = column if isinstance(column, Categories) else None
        values = floats(column.codes) if isinstance(column, Categories) else column.copy()
        distinct = np.unique(values)
        rows = np.zeros(0, dtype=np.intp) if gaps is None else np.flatnonzero(gaps)
        return cls(
            name, values, factor, rows, distinct if is_factor or factor or len(distinct) <= 2 else None
        )

    def column(self, values: Vector) -> Column:
        return values if self.factor is None else replace(self.factor, codes=values.astype(np.intp))

    def regressors(self) -> Matrix:
        """Its standardised columns, as rows."""
        if self.distinct is None:
            rows = self.values[None]
        else:
            rows = floats(
                self.values == self.distinct[1:, None][: _MOST_LEVELS * (len(self.distinct) <= _MOST_LEVELS)]
            )
        centred = rows - rows.mean(axis=1, keepdims=True)
        return floats(centred / np.maximum(np.sqrt((centred**2).mean(axis=1, keepdims=True)), 1e-300))


def _others_means(rows: Matrix, groups: Indices) -> Matrix:
    """For each row of values, the mean of the other members of each one's group."""
    others = np.maximum(np.bincount(groups) - 1, 1)[groups]
    return floats([(np.bincount(groups, row)[groups] - row) / others for row in rows]).reshape(rows.shape)


class Chain:
    """``sample`` is complete, with starting values in the ``gaps``. ``encoder`` builds the working model."""

    def __init__(
        self,
        sample: Sample,
        encoder: Encoder,
        likelihood: Likelihood,
        solver: Solver,
        gaps: Mapping[str, Mask],
        seed: int,
    ) -> None:
        self.sample = sample
        self.columns = sample.columns
        self.encoder = encoder
        self.likelihood = likelihood
        self.solver = solver
        self.generator = np.random.default_rng(seed)
        factors = {each.expression.bare for each in encoder.structure.factors if each.levels is not None}
        self.variables = [
            _Variable.of(name, self.columns[name], gaps.get(name), name in factors)
            for name in encoder.structure.terms_by_variable
        ]
        self.regressors = {each.name: each.regressors() for each in self.variables}
        self.proposals = {
            each: self._proposal(each) for each in self.variables if len(each.gaps) and np.ptp(each.values)
        }
        self.groupings = [
            each for each in (sample.strata, sample.groups, sample.second_groups) if each is not None
        ]
        self.coefs: Coefficients | None = None
        self.scale = 1.0

    def _proposal(self, variable: _Variable) -> Proposal:
        if variable.distinct is None:
            return Donors(np.delete(variable.values, variable.gaps))
        levels = len(variable.distinct)
        if (
            levels > _MOST_LEVELS
            or (levels - 1) * sum(map(len, self.regressors.values())) > _MOST_COEFFICIENTS
        ):
            raise InputError(
                f"{variable.name!r} has {levels:,} levels, which are too many to impute beside these "
                "predictors. Merge rare levels, or leave out the rows that lack it."
            )
        return Levels(variable.distinct)

    def imputations(self, number: int) -> Iterator[Columns]:
        share = max((len(each.gaps) for each in self.proposals), default=0) / len(self.sample.y)
        sweeps = int(np.clip(ceil(log(_CORRELATION) / log(min(share + _SLACK, 0.99))), *_SWEEPS))
        for index in range(number):
            with np.errstate(all="ignore"):
                for _ in range(sweeps * (1 if index else _BURN_IN)):
                    self._draw_outcome_model()
                    for variable, proposal in self.proposals.items():
                        self._redraw(variable, proposal)
            yield self.columns

    def _random_weights(self) -> Vector:
        """The Bayesian bootstrap's, shared within a cluster."""
        groups = self.sample.groups
        if groups is None:
            return self.generator.standard_exponential(len(self.sample.y))
        return floats(self.generator.standard_exponential(groups.max() + 1)[groups])

    def _draw_outcome_model(self) -> None:
        weights = self._random_weights()
        sample = replace(
            self.sample, design=self.encoder.encode(self.columns), frequencies=weights / weights.mean()
        )
        start = None if self.coefs is None or self.coefs.non_estimable else self.coefs.finite
        with suppress(
            *(() if self.coefs is None else (ConvergenceError,))
        ):  # the last draw then serves again
            self.likelihood, solution = self.likelihood.maximise(
                sample, replace(self.solver, start=start), self.encoder.structure.has_intercept
            )
            coefs = Coefficients(
                basis=solution.basis, beta=solution.beta, non_estimable=solution.non_estimable
            )
            self.coefs = replace(coefs, redundant=coefs.aliased).for_effects
            if self.likelihood.estimates_scale:
                self.scale = self.likelihood.pearson_chi2(sample, solution) / max(
                    len(sample.y) - solution.rank, 1
                )

    def _redraw(self, variable: _Variable, proposal: Proposal) -> None:
        own = self.regressors[variable.name]
        others = [rows for name, rows in self.regressors.items() if name != variable.name]
        shared = [_others_means(own, groups) for groups in self.groupings]
        weights = self._random_weights() * self.sample.or_ones(self.sample.sampling_weights)
        proposal.refit(variable.values, np.vstack([np.ones(len(weights)), *others, *shared]), weights)
        gaps = variable.gaps
        values = variable.values.copy()
        unmoved = 1.0
        for _ in range(_MOST_ROUNDS):
            candidates, log_weights = proposal.candidates(variable.values, gaps, self.generator)
            if not proposal.is_exhaustive:
                candidates[0] = values[gaps]
            chosen = self._choose(log_weights - self._losses(variable, candidates))
            values[gaps] = proposal.plausible(candidates[chosen, np.arange(len(gaps))])
            unmoved *= float(np.mean(chosen == 0))
            if proposal.is_exhaustive or unmoved < 1 - _MOVED:
                break
        variable.values = values
        self.regressors[variable.name] = variable.regressors()
        self.columns = self.columns.rewritten({variable.name: variable.column(values)})

    def _choose(self, log_weights: Matrix) -> Indices:
        """A row for each column, in proportion to its weight."""
        cumulative = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
        points = self.generator.random(cumulative.shape[1]) * cumulative[-1]
        return np.asarray((cumulative < points).sum(axis=0), dtype=np.intp)

    def _losses(self, variable: _Variable, candidates: Matrix) -> Matrix:
        """The negative log-likelihood of each gap's outcome, with each candidate in it."""
        assert self.coefs is not None
        sample = self.sample
        blocks = candidates.size * (len(self.variables) + sample.design.row_size) // _BLOCK_NUMBERS + 1
        losses = np.empty_like(candidates)
        for some in np.array_split(np.arange(len(variable.gaps)), min(blocks, len(variable.gaps))):
            rows = np.tile(variable.gaps[some], len(candidates))
            columns = replace(self.columns, labels=np.arange(len(sample.y))).rows(rows)  # type: ignore[arg-type]
            design = self.encoder.encode(
                columns.rewritten({variable.name: variable.column(candidates[:, some].ravel())})
            )
            offset = None if sample.offset is None else sample.offset[rows]
            losses[:, some] = self.likelihood.row_losses(self.coefs, design, offset, sample.y[rows]).reshape(
                len(candidates), -1
            )
        losses *= sample.or_ones(sample.variance_weights)[variable.gaps] / (self.scale or 1.0)
        if (is_possible := np.isfinite(losses)).all():
            return losses
        least = np.nan_to_num(np.where(is_possible, losses, np.inf).min(axis=0), posinf=0.0)
        return np.where(is_possible, losses, least + _IMPOSSIBLE)


def starting_values(column: Column, is_used: Mask, gaps: Mask, seed: int) -> Column:
    """The column with its gaps filled from the values in the rows used, so that its quantiles stay."""
    values = column.codes if isinstance(column, Categories) else column
    observed = np.sort(values[is_used & ~gaps])
    filled = np.where(gaps, observed[0], values)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(gaps & is_used))
    filled[rows] = observed[
        ((np.arange(len(rows)) + 0.5) * len(observed) / max(len(rows), 1)).astype(np.intp)
    ]
    return replace(column, codes=filled) if isinstance(column, Categories) else filled
