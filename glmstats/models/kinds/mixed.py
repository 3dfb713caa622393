"""Generalized linear models with normal random intercepts, and perhaps with smooths as well."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np

from glmstats.core.arrays import Indices, Vector, count, floats, total
from glmstats.core.errors import InputError
from glmstats.design.columns import Categories, Columns
from glmstats.design.encoder import Encoder
from glmstats.design.formula.shrunk_terms import Grouping, grouping_term
from glmstats.design.groupings import Groups, group_codes
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded
from glmstats.engine import passes
from glmstats.engine.driver import Solution
from glmstats.engine.families.averaged import normal_atoms
from glmstats.engine.families.links import Link
from glmstats.engine.mixed.integral import OutcomeDistribution
from glmstats.engine.mixed.marginal import MixedSolution, solve_mixed
from glmstats.engine.mixed.objective import SampleLikelihood
from glmstats.engine.mixed.system import is_nested
from glmstats.models.coefficients import Coefficients
from glmstats.models.kinds.additive import Additive
from glmstats.models.kinds.base import Nudged, Optimum, Solver
from glmstats.models.kinds.glm import Predicted, as_glm, problem_of
from glmstats.models.kinds.random_intercepts import RandomIntercept, RowEffects
from glmstats.models.rows.sample import Sample
from glmstats.models.variance.base import Covariance, ShapeCovariance
from glmstats.models.variance.degrees_of_freedom import VarianceComponents

#: The step in the groups' total variance for a derivative, as a share of it.
_NUDGE = 1e-5


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixed(Additive):
    groupings: tuple[Grouping, ...]
    #: Whether a linear model is fitted by REML.
    is_restricted: bool = True
    intercepts: tuple[RandomIntercept, ...] = ()
    #: The grouping that makes the rows most dependent, whose groups serve as clusters.
    clusters: int = 0
    #: The mean of each column, by the rows' information. A shift along it is what the groups' effects take
    #: up.
    centre: Vector = field(default_factory=lambda: np.zeros(0))
    #: The optimum, for a model that was fitted and not loaded.
    fitted: MixedSolution | None = None
    #: For particular rows, their effects. Otherwise every group is a new one.
    row_effects: RowEffects | None = None

    kind: ClassVar[str] = "mixed"

    @property
    def group_variance(self) -> float:
        return sum(intercept.sd**2 for intercept in self.intercepts)

    # Predicting

    def conditional_on(self, encoder: Encoder, columns: Columns) -> Self:
        more_variance = super().conditional_on(encoder, columns).new_level_variance
        return replace(self, row_effects=RowEffects.of(self.intercepts, columns, more_variance))

    @property
    def _effects(self) -> RowEffects:
        return self.row_effects or RowEffects(unknown_variance=self.group_variance)

    @property
    def mean_link(self) -> Link:
        return self._averaged(partial(self._effects.atoms, self.family.link))

    def predict(self, coefs: Coefficients, design: Design, offset: Vector | None, which: str) -> Any:
        values = super().predict(coefs, design, offset, which)
        return values + self._effects.mean if which == "linear" else values

    def nudged(self) -> Nudged | None:
        if (step := _NUDGE * self.group_variance) == 0:
            return None
        wider = replace(self._effects, unknown_variance=self._effects.unknown_variance + step)
        return Nudged(replace(self, row_effects=wider), step)

    def predicted(self, coefs: Coefficients, design: Design, offset: Vector | None, which: str) -> Predicted:
        """A seen group's error is approximate: it takes the group's rows to be like all rows."""
        effects = self._effects
        eta = super().predicted(coefs, design, offset, which).eta
        link = self._averaged(partial(normal_atoms, self.family.link, 0.0, effects.unknown_variance))
        if (covariance := coefs.covariance) is None:
            return Predicted(eta._replace(value=eta.value + effects.mean), link, effects.unknown_variance)
        working = coefs.basis.apply(design)
        with_centre = covariance.matrix @ self.centre
        share = effects.absorbed_share
        variance = eta.std_error**2 + effects.known_variance + effects.doubt_variance
        variance += share * (share * (self.centre @ with_centre) - 2 * passes.times(working, with_centre))
        if which == "mean" and covariance.shape is not None and (nudged := self.nudged()) is not None:
            # A new group's mean moves with the groups' variance, as it would with this much of eta.
            mean, slope = self.mean_link.mean_and_slope(eta.value)
            by_shape = (as_glm(nudged.likelihood).mean_link.mean(eta.value) - mean) / (nudged.step * slope)
            variance += covariance.shape.added_variance(
                working, np.where(share == 0, np.nan_to_num(by_shape), 0.0)
            )
        eta = eta._replace(value=eta.value + effects.mean, std_error=np.sqrt(variance))
        if covariance.varies_df:
            # The more a seen group's own rows settle its mean, the less the groups' variance matters to it.
            odds = np.maximum(share / np.maximum(1 - share, 1e-9), 1)
            eta = eta._replace(df=np.minimum(eta.df * odds**2, covariance.df))
        return Predicted(eta, link, effects.unknown_variance)

    # Fitting

    @property
    def shape_parameters(self) -> int:
        return super().shape_parameters + len(self.groupings)

    def maximise(self, sample: Sample, solver: Solver, has_intercept: bool) -> tuple[Self, Solution]:
        assert self.penalties is not None
        learned = [Groups.learn(grouping, sample.columns) for grouping in self.groupings]
        factors = [Coded(codes, len(groups)) for groups, codes in learned]
        self._check_groups(sample, factors)

        def rows(kept: Indices | None) -> SampleLikelihood:
            used = sample if kept is None else sample.rows(kept)

            def log_likelihood(shape: OutcomeDistribution, eta: Vector) -> float:
                weights = used.or_ones(used.row_weights)
                return total(
                    shape.family.log_density(used.y, eta, weights, shape.dispersion), used.frequencies
                )

            return SampleLikelihood(count(used.y, used.frequencies), log_likelihood)

        fitted = solve_mixed(
            problem_of(sample, self.family),
            self.penalties.blocks,
            factors,
            rows,
            estimates_theta=self.estimates_theta,
            is_restricted=self.is_restricted and self.family.is_least_squares,
            prior=self.penalties.prior,
        )
        solution = fitted.solution
        errors = np.sqrt(fitted.covariance.diagonal()[len(solution.beta) :])
        intercepts = tuple(
            RandomIntercept(
                groups=groups,
                sizes=floats(np.bincount(codes, sample.sizes)),
                sd=float(sd),
                sd_error=float(error) or np.nan,
                posterior=posterior,
                doubt=doubt,
            )
            for (groups, codes), sd, error, posterior, doubt in zip(
                learned, fitted.sds, errors, fitted.posteriors, fitted.doubts, strict=False
            )
        )
        likelihood = replace(
            self,
            family=fitted.shape.family,
            shrunk_terms=self.terms_at(solution),
            intercepts=intercepts,
            clusters=_most_dependent(factors, fitted.sds),
            fitted=fitted,
        )
        with np.errstate(all="ignore"):
            information = likelihood.working_values(sample, solution)[1] * sample.or_ones(sample.frequencies)
        centre = passes.transposed_times(solution.basis.apply(sample.design), information) / information.sum()
        return replace(likelihood, centre=centre), solution

    def _check_groups(self, sample: Sample, factors: Sequence[Coded]) -> None:
        """Refuse a deviation that the rows cannot determine."""
        family = self.family
        labels = [grouping_term(grouping) for grouping in self.groupings]
        for label, factor in zip(labels, factors, strict=True):
            if factor.slots == 1:
                raise InputError(f"{label} has only one group in the rows used. Take it out of the formula.")
            sizes = factor.transposed_times(sample.or_ones(sample.sizes))
            if sizes.max() == 1 and (family.estimates_scale or family.is_binomial or self.estimates_theta):
                raise InputError(
                    f"Every group of {label} has one observation, so its variance cannot be told from the "
                    "outcome's own. Take it out of the formula."
                )
            shares = factor.transposed_times(sample.y) / np.bincount(factor.codes)
            is_alike = np.abs(sample.y - factor.times(shares)) <= 1e-12 * np.abs(sample.y)
            if is_alike.all() and (family.estimates_scale or (family.is_binomial and not sample.has_shares)):
                raise InputError(
                    f"The outcome never varies within a group of {label}, so the variance has no finite "
                    "estimate. Fit one row for each group instead."
                )
        for (label, first), (other, second) in combinations(zip(labels, factors, strict=True), 2):
            if first.slots == second.slots and is_nested(first, second):
                raise InputError(f"{label} and {other} have the same groups. Take one out of the formula.")

    def clustered(self, sample: Sample) -> Sample:
        codes = group_codes(self.groupings[self.clusters], sample.columns)
        return (
            sample
            if codes.max() == 0
            else replace(sample, clusters=codes, cluster_labels=tuple(range(codes.max() + 1)))
        )

    def resampled(self, sample: Sample, frequencies: Vector) -> Sample:
        """A cluster that is drawn twice must become two, and so must each group within it."""
        copies = np.round(frequencies / sample.or_ones(sample.frequencies)).astype(np.intp)
        rows = np.repeat(np.arange(len(copies)), copies)
        copy = np.arange(len(rows)) - np.repeat(np.cumsum(copies) - copies, copies)
        clusters = group_codes(self.groupings[self.clusters], sample.columns)
        relabelled = {}
        for grouping in self.groupings:
            codes = group_codes(grouping, sample.columns)
            if is_nested(Coded(codes, int(codes.max()) + 1), Coded(clusters, int(clusters.max()) + 1)):
                distinct, codes = np.unique(codes[rows] * copies.max() + copy, return_inverse=True)
                relabelled[grouping[-1]] = Categories(codes, tuple(distinct.tolist()))
        drawn = sample.rows(rows)
        return replace(drawn, columns=drawn.columns.replacing(relabelled))

    def by_maximum_likelihood(self) -> Self:
        return replace(self, is_restricted=False) if self.family.is_least_squares else self

    def dispersion(self, optimum: Optimum) -> float:
        assert self.fitted is not None
        return self.fitted.shape.dispersion

    def log_likelihood(self, sample: Sample, solution: Solution, dispersion: float) -> float:
        if solution.intercepts is None or self.fitted is None:  # the null model, which has no groups
            return super().log_likelihood(sample, solution, dispersion)
        return self.fitted.llf

    def covariance(self, optimum: Optimum) -> Covariance:
        assert self.fitted is not None
        joint = self.fitted.covariance
        width = len(optimum.solution.beta)
        by_sd = np.zeros(len(joint))  # the derivatives of the groups' total variance
        by_sd[width : width + len(self.intercepts)] = 2 * self.fitted.sds
        covariance = Covariance(
            matrix=joint[:width, :width],
            shape=ShapeCovariance((joint @ by_sd)[:width], float(by_sd @ joint @ by_sd)),
            method="model-based",
        )
        if (components := self.fitted.components) is None:
            return covariance
        most = optimum.df_resid if self.family.estimates_scale else np.inf
        return replace(
            covariance, df=most, small_sample=VarianceComponents(**components._asdict(), most=most)
        )


def _most_dependent(factors: Sequence[Coded], sds: Vector) -> int:
    """The factor whose clusters hold the most covariance between rows, counting factors within it."""
    pairs = [float((np.bincount(factor.codes) ** 2.0).sum()) for factor in factors]
    held = [
        sum(
            sd**2 * count
            for inner, sd, count in zip(factors, sds, pairs, strict=True)
            if is_nested(inner, outer)
        )
        for outer in factors
    ]
    return int(np.argmax(held))
