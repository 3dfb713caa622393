"""What a piece of a Dask frame adds to a fit. The likelihoods are those of rows in memory.

The fit of the sample is the *guide*. It supplies the working basis, and says which directions are
aliased or separating. A row that contradicts it is a *witness*: it joins the sample, and the guide is
fitted again. When no row does, the guide's limits are those of all the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.arrays import Mask, Matrix, Vector, count, floats, mean, total
from glmstats.design.columns import Categories
from glmstats.design.matrix import Design
from glmstats.engine.basis import Basis
from glmstats.engine.classes import ClassProblem
from glmstats.engine.newton import Point, restricted
from glmstats.engine.problem import Problem, likelihood
from glmstats.engine.separation import pulls
from glmstats.engine.solve import Solution, compacted, fastest_form
from glmstats.engine.theta import theta_score
from glmstats.families.base import Information
from glmstats.models.classes.covariance import HAT_POWERS, class_cluster_sums, class_meat
from glmstats.models.classes.fit import class_problem
from glmstats.models.classes.model import ClassModel
from glmstats.models.covariance import AtOptimum, cluster_sums, meat
from glmstats.models.fit import log_likelihood, pearson_chi2
from glmstats.models.model import Model
from glmstats.models.outcome import KnownReader
from glmstats.models.sample import NoRowsError, Sample, prepare
from glmstats.models.streaming.partitions import POSITION, Source
from glmstats.models.streaming.survey import joined

#: The most witnesses that one pass brings back, and that one piece does.
_MOST_WITNESSES, _MOST_FROM_PIECE = 20_000, 500


class Sums(NamedTuple):
    """Numbers that add up, by name; rows that contradict the guide; and scores by cluster."""

    values: dict[str, Any]
    witnesses: pd.DataFrame | None = None
    clusters: pd.DataFrame | None = None


def merge(parts: Sequence[Sums]) -> Sums:
    names = dict.fromkeys(name for part in parts for name in part.values)
    witnesses = [part.witnesses for part in parts if part.witnesses is not None]
    clusters = [part.clusters for part in parts if part.clusters is not None]
    return Sums(
        {name: sum(part.values[name] for part in parts if name in part.values) for name in names},
        joined(witnesses).iloc[:_MOST_WITNESSES] if witnesses else None,
        pd.concat(clusters).groupby(level=0, sort=False).sum() if clusters else None,
    )


def without_clusters(sums: Sums) -> Sums:
    """Only the clusters' products leave the workers, not a row for each cluster."""
    if sums.clusters is None:
        return sums
    scores = sums.clusters.to_numpy()
    return Sums(sums.values | {"meat": scores.T @ scores, "clusters": len(scores)}, sums.witnesses)


@dataclass(frozen=True)
class Request:
    """What one pass is to add up. With ``inverse`` it is the last, and takes the fit's statistics too."""

    beta: Vector
    #: The null model's intercept or thresholds.
    null: Vector
    inverse: Matrix | None = None
    scale: float = 1.0
    #: The mean deviances of the model and of the null, at which their log-likelihoods are taken.
    dispersions: tuple[float, float] = (1.0, 1.0)
    thetas: tuple[float, ...] = ()
    #: Whether ``beta`` is the guide's own, so that a row to which it gives an impossible mean is a witness.
    is_first: bool = False


@dataclass(frozen=True)
class Summer:
    """Reads pieces for one guide, which holds no rows."""

    source: Source
    guide: Model | ClassModel
    #: For a model of many classes: the working columns, and the way from its coefficients to their stack.
    columns: Basis | None = None
    plane: Matrix | None = None

    def __call__(self, request: Request, piece: pd.DataFrame, _: object) -> Sums | None:
        given, guide = self.source.read(piece), self.guide
        reader = KnownReader(guide.outcome, guide.family if isinstance(guide, Model) else None)
        names = {option: name for option, name in given.names.items() if option != "groups"}
        try:
            sample = prepare(given.formula, given.columns, names, reader, guide.encoder.state)[0]
        except NoRowsError:
            return None
        labels = None
        if "groups" in given.names and request.inverse is not None:
            column = sample.columns[given.names["groups"]]
            codes, labels = pd.factorize(column.labels() if isinstance(column, Categories) else column)
            sample = replace(sample, groups=codes)
        design = guide.encoder.encode(sample.columns)
        values, contrary = (
            self._of_glm(guide, sample, design, request)
            if isinstance(guide, Model)
            else self._of_classes(guide, sample, design, request)
        )
        if contrary is not None and contrary.any():
            places = np.asarray(sample.columns[POSITION], dtype=np.intp)[contrary]
            return Sums({}, piece.take(places[:: len(places) // _MOST_FROM_PIECE + 1]))
        values |= {
            "rows": len(sample.y),
            "nobs": count(sample.y, sample.frequencies),
            "weight": count(sample.y, sample.weights),
        }
        scores = values.pop("by_cluster", None)
        return Sums(
            values,
            None,
            None
            if scores is None
            else pd.DataFrame(scores.toarray() if hasattr(scores, "toarray") else scores, labels),
        )

    def _of_glm(
        self, guide: Model, sample: Sample, design: Design, request: Request
    ) -> tuple[dict[str, Any], Mask | None]:
        problem = Problem(design, sample.y, guide.family, sample.weights, sample.offset)
        working, drift, separated = problem.on(guide.basis.apply(design)), guide.drift(design), None
        if drift is not None and drift.any():
            pull = pulls(problem)
            separated = np.zeros(len(drift), bool) if pull is None else drift == pull * np.inf
            if (contrary := (drift != 0) & ~separated).any():
                return {}, contrary
        rest = working if separated is None else working.rows(np.flatnonzero(~separated))
        values = (
            _named("", likelihood(compacted(rest), Information.EXPECTED)(request.beta, True))
            if len(rest.y) and len(request.beta)
            else {}
        )
        if request.is_first and not np.isfinite(values.get("value", 0)):
            return {}, ~np.isfinite(guide.family.unit_deviance(sample.y, working.predictor(request.beta)))
        constant = problem.on(Design.of(np.ones((len(sample.y), len(request.null)))))
        values |= _named("null_", likelihood(_pooled(constant), Information.EXPECTED)(request.null, True))
        if request.inverse is None and not request.thetas:
            return values, None
        eta = working.predictor(request.beta) + (0 if drift is None else drift)
        if request.inverse is None:
            return values | {
                "theta_scores": floats([theta_score(problem, eta, theta) for theta in request.thetas])
            }, None
        solution = Solution(
            guide.basis, request.beta, request.inverse, eta, problem.deviance(eta), (), separated=separated
        )
        return values | _statistics(
            problem, sample, solution, constant.predictor(request.null), request, guide.cov_type
        ), None

    def _of_classes(
        self, guide: ClassModel, sample: Sample, design: Design, request: Request
    ) -> tuple[dict[str, Any], Mask | None]:
        assert self.columns is not None
        problem, infinite = class_problem(sample, design, guide.family), None
        if guide.limits is not None:
            used = ~np.isnan(problem.margins(np.zeros(problem.stack.size)))
            drift = np.zeros(used.shape)
            drift[used] = guide.drift(problem.margin_rows(used).design)
            if (contrary := ~(drift.min(axis=0) >= 0)).any():
                return {}, contrary
            infinite = drift > 0
        working: ClassProblem = replace(
            problem, design=fastest_form(self.columns.apply(design)), infinite=infinite
        )
        plane = np.eye(len(request.beta)) if self.plane is None else self.plane
        values = _named("", restricted(working.objective, np.zeros(len(plane)), plane)(request.beta, True))
        constant = replace(problem, design=Design.of(np.ones((len(sample.y), 1))))
        values |= _named("null_", constant.objective(request.null, True))
        values["separated"] = 0 if infinite is None else int(infinite.any(axis=0).sum())
        if request.inverse is not None and sample.groups is not None:
            values["by_cluster"] = class_cluster_sums(working, plane @ request.beta, sample.groups) @ plane
        elif request.inverse is not None and guide.is_robust:
            found = class_meat(
                working,
                plane @ request.beta,
                sample,
                HAT_POWERS.get(guide.cov_type, 0),
                plane @ request.inverse @ plane.T,
            )
            values["meat"] = plane.T @ found @ plane
        return values, None


def _pooled(constant: Problem) -> Problem:
    """One row with the same score and information, where the deviance itself is not needed for a scale."""
    if constant.offset is not None or constant.family.estimates_scale:
        return constant
    y, weights = constant.y, constant.weights
    return Problem(
        Design.of(np.ones((1, constant.design.width))),
        floats([mean(y, weights)]),
        constant.family,
        floats([count(y, weights)]),
    )


def _named(prefix: str, point: Point) -> dict[str, Any]:
    return {prefix + name: value for name, value in point._asdict().items()}


def _statistics(
    problem: Problem, sample: Sample, solution: Solution, null_eta: Vector, request: Request, cov_type: str
) -> dict[str, Any]:
    least = problem.family.least_loss(sample.y)
    values: dict[str, Any] = {
        "deviance": solution.deviance,
        "null_deviance": problem.deviance(null_eta),
        "pearson_chi2": pearson_chi2(problem, solution),
        "llf": log_likelihood(problem.family, sample, solution.eta, request.dispersions[0]),
        "llnull": log_likelihood(problem.family, sample, null_eta, request.dispersions[1]),
        "floor": 0.0 if least is None else total(least, problem.weights),
        "events": total(sample.y, problem.weights),
        "separated": 0 if solution.separated is None else int(solution.separated.sum()),
    }
    if cov_type == "nonrobust":
        return values
    rows = AtOptimum.of(problem, solution, sample)
    if sample.groups is not None:
        return values | {
            "by_cluster": cluster_sums(
                rows.design,
                rows.score * (1 if sample.frequencies is None else sample.frequencies),
                sample.groups,
            )
        }
    return values | dict(zip(("meat", "lone_rows"), meat(rows, sample, cov_type, request.scale), strict=True))
