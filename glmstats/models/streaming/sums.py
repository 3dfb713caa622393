"""What a piece of a Dask frame adds to a fit. The likelihoods and variances are those of rows in memory.

The fit of a sample is the *pilot*. It supplies the working basis, and says which directions are aliased or
separating. A row that contradicts it is a *counterexample*: it joins the sample, and the pilot is fitted
again. When no row does, what the pilot cannot estimate is what all the rows cannot.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.core.arrays import Mask, Vector, evenly_spaced, floats
from glmstats.engine.driver import Solution
from glmstats.engine.newton import Point
from glmstats.engine.theta import theta_score
from glmstats.models.kinds.base import Likelihood, Totals, null_design
from glmstats.models.kinds.glm import problem_of
from glmstats.models.rows.options import Weighting
from glmstats.models.rows.preparation import NoRowsError, encode
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms
from glmstats.models.streaming.first_pass import joined
from glmstats.models.streaming.partitions import Source
from glmstats.models.variance.base import Mergeable, Variance
from glmstats.models.variance.last_step import LastStep

#: The most counterexamples that one pass brings back, and that one piece does.
_MOST_COUNTEREXAMPLES = 20_000
_MOST_FROM_PIECE = 500


class PassSums(NamedTuple):
    #: Numbers and arrays that add up, by name.
    values: dict[str, Any]
    counterexamples: pd.DataFrame | None = None
    #: What the estimator of the variance needs.
    for_variance: Any = None

    @classmethod
    def merge(cls, parts: Sequence[PassSums]) -> PassSums:
        if contradicting := [part.counterexamples for part in parts if part.counterexamples is not None]:
            return cls({}, joined(contradicting).iloc[:_MOST_COUNTEREXAMPLES])
        values = {name: sum(part.values[name] for part in parts) for name in parts[0].values}
        if parts[0].for_variance is None:
            return cls(values)
        return cls(values, None, merge_results([part.for_variance for part in parts]))

    def point(self, prefix: str = "") -> Point:
        return Point(*(self.values[prefix + name] for name in Point._fields))


def merge_results(parts: Sequence[Mergeable]) -> Any:
    return type(parts[0]).merge(parts)


class Closing(NamedTuple):
    """What the last pass needs: the scale, and the mean deviances of the model and of the null."""

    scale: float
    dispersions: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Pass:
    """One read of the frame, at some coefficients. It holds no rows, since it is sent to every worker."""

    source: Source
    terms: Terms
    likelihood: Likelihood
    weighting: Weighting
    variance: Variance
    #: The pilot's basis and non-estimable directions, with the present coefficients; and the null model's.
    solution: Solution
    null: Solution
    closing: Closing | None = None
    #: The values of theta whose scores are wanted.
    thetas: tuple[float, ...] = ()
    #: Whether these are the pilot's own coefficients, so that an impossible mean is a counterexample.
    is_first: bool = False

    def _read(self, piece: pd.DataFrame, with_groups: bool) -> Sample | None:
        given = self.source.read(piece)
        if not with_groups:
            given = given._replace(
                names={option: name for option, name in given.names.items() if option != "groups"}
            )
        try:
            return encode(
                given, self.likelihood.reader(self.terms.outcome), self.weighting, self.terms.encoder
            )
        except NoRowsError:
            return None

    def sums(self, piece: pd.DataFrame, _: object) -> PassSums | None:
        if (sample := self._read(piece, with_groups=self.closing is not None)) is None:
            return None
        likelihood = self.likelihood
        has_intercept = self.terms.structure.has_intercept
        solution, contradicts = likelihood.locate(sample, self.solution)
        if contradicts is not None and contradicts.any():
            return _counterexamples(piece, sample, contradicts)
        point = likelihood.objective(sample, solution)(solution.beta, True)
        family = likelihood.glm_family
        if self.is_first and family is not None and not np.isfinite(point.value):
            eta = likelihood.evaluate(sample, solution).eta
            return _counterexamples(piece, sample, ~np.isfinite(family.unit_deviance(sample.y, eta)))
        constant = sample.on(null_design(len(sample.y), has_intercept))
        null_point = likelihood.null_objective(constant, self.null)(self.null.beta, True)
        values = {
            **point._asdict(),
            **{f"null_{name}": value for name, value in null_point._asdict().items()},
            "repeats": sample.or_ones(sample.frequencies).sum(),
            "fingerprint": _fingerprint(sample),
        }
        if self.thetas and family is not None:
            problem = problem_of(sample, family)
            eta = likelihood.evaluate(sample, solution).eta
            values["theta_scores"] = floats([theta_score(problem, eta, theta) for theta in self.thetas])
        if self.closing is None:
            return PassSums(values)
        solution = likelihood.evaluate(sample, solution)
        totals = Totals(
            likelihood=likelihood,
            sample=sample,
            solution=solution,
            has_intercept=has_intercept,
            shared_null=self.null,
            shared_dispersions=self.closing.dispersions,
        )
        if not self.variance.is_robust:
            return PassSums(values | totals.all())
        for_variance = self.variance.sums(likelihood.last_step(sample, solution), self.closing.scale)
        return PassSums(values | totals.all(), None, for_variance)

    def condensed(self, sums: PassSums) -> PassSums:
        """Run on a worker, so that no row for each cluster need leave it."""
        return (
            sums
            if sums.for_variance is None
            else sums._replace(for_variance=self.variance.condensed(sums.for_variance))
        )

    def on_last_step(
        self, work: Callable[[LastStep], Mergeable], piece: pd.DataFrame, _: object
    ) -> Mergeable | None:
        if (sample := self._read(piece, with_groups=True)) is None:
            return None
        solution = self.likelihood.evaluate(sample, self.likelihood.locate(sample, self.solution)[0])
        return work(self.likelihood.last_step(sample, solution))

    def at(self, beta: Vector, **changes: Any) -> Pass:
        return replace(self, solution=replace(self.solution, beta=beta), **changes)


def _counterexamples(piece: pd.DataFrame, sample: Sample, contradicts: Mask) -> PassSums:
    places = sample.columns.row_numbers[contradicts]
    return PassSums({}, piece.take(places[evenly_spaced(len(places), _MOST_FROM_PIECE)]))


def _fingerprint(sample: Sample) -> Vector:
    """Sums that are the same in every read of the same rows, in any order. The first is their number."""
    design = sample.design
    return floats([len(sample.y), np.abs(sample.y).sum(), np.abs(design.column(design.width - 1)).sum()])
