"""Fits a Dask frame: from the fit of a sample, Newton's method on sums over the partitions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Matrix, Vector, floats, read_only
from glmstats.design.columns import Frame
from glmstats.design.matrix import Design
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.classes import solve_classes
from glmstats.engine.newton import Descent, Point, Stopping, minimise
from glmstats.engine.solve import solve
from glmstats.engine.threads import serial_blas
from glmstats.errors import ConvergenceError, InputError
from glmstats.families.registry import find_family
from glmstats.models.classes.covariance import HAT_POWERS
from glmstats.models.classes.fit import ClassFit, estimate_classes
from glmstats.models.classes.model import ClassModel
from glmstats.models.covariance import robust_covariance
from glmstats.models.estimates import rebuilt
from glmstats.models.estimation import Terms, whole
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.models.outcome import FamilyReader, Reader
from glmstats.models.reading import Given, parsed_for, read_parsed
from glmstats.models.sample import Sample, prepare
from glmstats.models.streaming import sums
from glmstats.models.streaming.fits import StreamedClassFit, StreamedFit
from glmstats.models.streaming.learning import StreamedValues
from glmstats.models.streaming.partitions import Partitions, Source
from glmstats.models.streaming.sums import Request, Summer
from glmstats.models.streaming.survey import Survey, joined, survey

#: A step that moves a typical row's predictor less than this is the last. Its own error is its square.
_SETTLED = 2e-6
#: After a step this small the next is likely to be the last. Points as near as the second are the same.
_NEAR, _SAME = 2e-4, 1e-8
_MOST_PASSES, _MOST_GUIDES = 40, 12
#: Theta's score is differenced over this step in its logarithm, and has settled at this one.
_THETA_STEP, _THETA_SETTLED = 1e-4, 2e-8
_IN_MEMORY = "Fit a sample that is in memory instead, as in frame.sample(frac=0.01).compute()."

Estimator = Callable[[Terms, Sample, Design], Any]


class _WitnessError(Exception):
    """Some rows contradict the guide. They are the first argument."""


@serial_blas()
def fit_streamed(
    formula: str,
    frame: Any,
    by_row: Mapping[str, Any],
    reader: Reader,
    in_memory: Callable[[Given], Any],
    estimator: Estimator,
    cov_type: str,
    obstacle: str | None,
) -> Any:
    """``in_memory`` fits data that proves small, and ``estimator`` the guide. ``obstacle`` refuses more."""
    for option in (
        option for option, given in by_row.items() if given is not None and not isinstance(given, str)
    ):
        raise InputError(f"With a Dask frame, {option} must be the name of a column. Add it to the frame.")
    names = tuple(map(str, frame.columns))
    source = Source(parsed_for(formula, names, by_row), by_row)
    Frame(frame._meta).read(source.needed)  # refuses a missing column before any data is read
    partitions = Partitions(frame, source)
    found = survey(partitions, reader, not isinstance(reader, FamilyReader))
    if len(found.rows) == found.account.used:
        return _with_account(in_memory(read_parsed(source.formula, Frame(found.rows), by_row)), found)
    if obstacle is not None:
        raise InputError(
            f"{obstacle} cannot be used on streamed data of {found.account.used:,} rows. {_IN_MEMORY}"
        )
    rows, multiples, state = found.rows, found.multiples(), None
    for _ in range(_MOST_GUIDES):
        given = read_parsed(source.formula, Frame(rows), by_row)
        names_used = {option: name for option, name in given.names.items() if option != "groups"}
        learner = partial(_values, partitions, reader)
        sample, outcome, evaluator = prepare(given.formula, given.columns, names_used, reader, state, learner)
        terms, design = Terms.learn(given, outcome, evaluator, found.observations)
        guide, state = (
            estimator(
                terms,
                replace(
                    sample, frequencies=multiples * (1 if sample.frequencies is None else sample.frequencies)
                ),
                design,
            ),
            evaluator.state,
        )
        uniform = np.flatnonzero(found.is_uniform)
        held = replace(sample.rows(uniform), account=found.account), design.rows(uniform)
        if "groups" in given.names:
            held = replace(held[0], groups=pd.factorize(rows[by_row["groups"]].iloc[uniform])[0]), held[1]
        try:
            run = _Run(partitions, guide, found.account.used, cov_type)
            return run.finish(frame, *held)
        except _WitnessError as error:
            rows = joined([rows, error.args[0]])
            multiples = np.append(multiples, np.ones(len(error.args[0])))
    raise ConvergenceError(
        f"The predictors separate the outcome almost completely, in a way that a sample cannot pin down. "
        f"{_IN_MEMORY}"
    )


def _values(partitions: Partitions, reader: Reader, call: Any, held: Vector, state: Any) -> StreamedValues:
    return StreamedValues(held, None, partitions, reader, call, state)


def _with_account(fit: Any, found: Survey) -> Any:
    changes = {"held_sample": replace(fit.held_sample, account=found.account)}
    return replace(
        fit,
        **changes,
        **({"given": replace(fit.given, account=found.account)} if hasattr(fit, "given") else {}),
    )


class _Run:
    """The passes for one guide. The null model is fitted along the way, a step in each."""

    def __init__(self, partitions: Partitions, guide: Fit | ClassFit, rows: int, cov_type: str) -> None:
        self.partitions, self.guide, self.rows = partitions, guide, rows
        self.cov_type = cov_type
        self.last: dict[str, Any] = {}
        self.thetas: tuple[float, ...] = ()
        constant, has_intercept = (
            Design.of(np.ones((guide.design.size, 1))),
            guide.encoder.structure.has_intercept,
        )
        if isinstance(guide, ClassFit):
            model = rebuilt(ClassModel, guide, covariance=None, cov_type=cov_type)
            self.summer = Summer(partitions.source, model, guide.solution.columns, guide.solution.plane)
            self.null = solve_classes(replace(guide.problem, design=constant)).beta * has_intercept
        elif guide.solution.held is not None:
            raise ConvergenceError(
                f"The optimum lies on the edge of the link's range, which streaming cannot follow. Use the "
                f"default link. {_IN_MEMORY}"
            )
        else:
            self.summer = Summer(
                partitions.source,
                rebuilt(Model, guide, covariance=None, cov_type=cov_type),
            )
            self.null = solve(guide.problem.on(constant)).beta if has_intercept else np.zeros(0)
        self.has_intercept = has_intercept
        # Steps are measured against the noise of one typical row.
        information = np.linalg.inv(guide.solution.inverse).diagonal()  # type: ignore[arg-type]
        scale = guide.scale if guide.scale > 0 else 1.0
        self.stopping = Stopping(np.sqrt(information / guide.nobs / scale), _SETTLED)

    def _sum(self, request: Request) -> dict[str, Any]:
        found = self.partitions.reduce(partial(self.summer, request), sums.merge, sums.without_clusters)
        if found.witnesses is not None:
            raise _WitnessError(found.witnesses)
        if found.values["rows"] != self.rows:
            raise InputError(
                "The Dask frame gave other rows when it was read again. Persist it, or seed its sampling."
            )
        size = len(request.beta)
        return {"value": 0.0, "gradient": np.zeros(size), "curvature": np.zeros((size, size)), **found.values}

    def _closing(self, beta: Vector) -> Request:
        """The request for a fit's statistics, from what the last pass found close to ``beta``."""
        last, nobs = self.last, self.last["nobs"]
        value = last["value"] + float((beta - last["beta"]) @ last["gradient"]) / 2
        factor = Cholesky.of(last["curvature"]) or Cholesky.damped(last["curvature"])
        assert factor is not None
        dispersions = (2 * value / nobs, 2 * last["null_value"] / nobs)
        return Request(beta, self.null, factor.inverse(), self.guide.scale, dispersions)

    def _may_close(self, beta: Vector) -> bool:
        """Whether a pass at ``beta`` is likely to be the last, and so should take the statistics too."""
        if not self.last or self.thetas or self.cov_type in HAT_POWERS:  # leverages need the final inverse
            return False
        is_near = self.stopping.moved(beta - self.last["beta"]) < _NEAR
        return is_near or (isinstance(self.guide, Fit) and self.guide.family.is_least_squares)

    def objective(self, beta: Vector, _: bool) -> Point:
        is_closing = self._may_close(beta)
        request = Request(beta, self.null, thetas=self.thetas, is_first=not self.last)
        found = self._sum(self._closing(beta) if is_closing else request)
        found = self.last = found | {"beta": beta, "is_closing": is_closing, "null": self.null}
        if self.has_intercept and (factor := Cholesky.of(found["null_curvature"])):
            step = factor.solve(found["null_gradient"])
            self.null, found["null_value"] = (
                self.null - step,
                found["null_value"] - step @ found["null_gradient"] / 2,
            )
        return Point(found["value"], found["gradient"], found["curvature"])

    def _has_closed(self, beta: Vector) -> bool:
        """Whether the last pass took the statistics so near ``beta`` that even a rare level's are exact."""
        design = self.guide.design
        rarest = float(design.squares(np.ones(design.size)).min(initial=design.size)) / design.size
        moves = (
            self.stopping.moved(beta - self.last["beta"]),
            np.abs(self.null - self.last["null"]).max(initial=0),
        )
        return bool(self.last["is_closing"] and max(moves) <= _SAME * rarest**0.5)

    def _descend(self, beta: Vector) -> Descent:
        guide, stopping = self.guide, self.stopping
        is_exact = isinstance(guide, ClassFit) or guide.family.is_canonical or guide.family.is_least_squares
        descent = minimise(
            self.objective,
            beta,
            stopping if is_exact else replace(stopping, move=_SETTLED / 20),
            _MOST_PASSES,
            learn=not is_exact,
        )
        if not descent.converged:
            raise ConvergenceError(
                f"The streamed fit did not converge in {self.partitions.reads} reads of the data. Use the "
                f"default link, or fewer terms."
            )
        return descent

    def _descend_with_theta(self, guide: Fit) -> Descent:
        """Newton's method on log theta, between descents of the coefficients."""
        theta, beta, model = float(guide.theta or np.inf), guide.beta, self.summer.guide
        theta = min(theta, 1e4)
        for _ in range(_MOST_PASSES):
            family = find_family(guide.family.name, guide.family.link.name, theta=theta)
            self.summer = replace(self.summer, guide=rebuilt(Model, model, family=family))
            self.thetas = () if np.isinf(theta) else (theta, theta * np.exp(_THETA_STEP))
            beta = (descent := self._descend(beta)).beta
            if np.isinf(theta):
                return descent
            here, there = self.last["theta_scores"]
            step = float(
                np.clip(_THETA_STEP * here / (here - there), -2, 2) if here > there else 2 * np.sign(here)
            )
            if abs(step) < _THETA_SETTLED:
                return descent
            theta = theta * np.exp(step) if theta < 1e8 else np.inf
        raise ConvergenceError(
            "Theta did not settle. Give theta a fixed value, or use the quasipoisson family."
        )

    def finish(self, frame: Any, sample: Sample, design: Design) -> Fit | ClassFit:
        guide = self.guide
        descent = (
            self._descend_with_theta(guide)
            if isinstance(guide, Fit) and guide.estimates_theta
            else self._descend(guide.beta)
        )
        assert descent.factor is not None
        nobs = whole(self.last["nobs"])
        found = self.last if self._has_closed(descent.beta) else self._sum(self._closing(descent.beta))
        factor, df_resid = Cholesky.of(found["curvature"]) or descent.factor, nobs - guide.rank
        inverse: Matrix = factor.inverse()
        scale = (
            found["pearson_chi2"] / df_resid
            if isinstance(guide, Fit) and guide.family.estimates_scale
            else 1.0
        )
        covariance = inverse * scale
        if self.cov_type != "nonrobust":
            if found.get("clusters", 2) < 2:
                raise InputError(
                    "Cluster errors need at least two groups, but there is one. Use cov_type='HC1'."
                )
            covariance = robust_covariance(
                inverse, found["meat"], self.cov_type, nobs, df_resid, found.get("clusters")
            )
        deviance = float(found.get("deviance", 2 * found["value"]))
        found.setdefault("null_deviance", 2 * found.get("null_value", np.nan))
        solved: dict[str, Any] = {
            "beta": descent.beta,
            "deviance": deviance,
            "history": (*(2 * each for each in descent.history), deviance),
        }
        fields: dict[str, Any] = {
            "frame": frame,
            "sums": {name: value for name, value in found.items() if np.ndim(value) == 0},
            "reads": self.partitions.reads,
            "beta": read_only(descent.beta),
            "covariance": read_only(covariance),
            "cov_type": self.cov_type,
            "nobs": nobs,
            "df_resid": df_resid,
            "held_sample": sample,
        }
        if isinstance(guide, ClassFit):
            local = (
                estimate_classes(Terms.of(guide), sample, design, guide.family, "nonrobust", None)
                if guide.is_ordinal
                else None
            )
            fields |= {
                "solution": replace(guide.solution, inverse=inverse, **solved),
                "problem": replace(
                    guide.problem,
                    design=design,
                    y=sample.y.astype(np.intp),
                    weights=sample.weights,
                    offset=sample.offset,
                ),
            }
            return rebuilt(
                StreamedClassFit, guide, **fields, sample_tests={} if local is None else local.odds_tests
            )
        return self._as_fit(guide, fields, solved | {"known_inverse": inverse}, sample, design, scale)

    def _as_fit(
        self,
        guide: Fit,
        fields: dict[str, Any],
        solved: dict[str, Any],
        sample: Sample,
        design: Design,
        scale: float,
    ) -> Fit:
        model = replace(self.summer.guide, beta=fields["beta"])
        assert isinstance(model, Model)
        eta = read_only(floats(model.settled_predictor(design, sample.offset)))
        separated = np.isinf(eta) if guide.solution.separated is not None else None
        is_poisson_limit = model.theta == np.inf and guide.estimates_theta and separated is None
        fields |= {
            "family": model.family,
            "status": "boundary" if is_poisson_limit else guide.solution.status,
            "scale": scale,
            "base_rate": fields["sums"]["events"] / fields["sums"]["weight"]
            if model.family.is_binomial
            else None,
            "plan": replace(guide.plan, cov_type=self.cov_type),
            "lone_rows": fields["sums"].get("lone_rows", 0),
            "solution": replace(guide.solution, eta=eta, separated=separated, **solved),
            "held_problem": replace(
                guide.held_problem,
                design=design,
                y=sample.y,
                family=model.family,
                weights=sample.weights,
                offset=sample.offset,
            ),
        }
        return rebuilt(StreamedFit, guide, **fields, guide=guide)
