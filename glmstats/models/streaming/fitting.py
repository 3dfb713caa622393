"""Fits a Dask frame: from the fit of a sample, Newton's method on sums over the partitions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from glmstats.core.arrays import Vector
from glmstats.core.errors import ConvergenceError, InputError
from glmstats.design.formula.expressions import Call
from glmstats.design.frames import Frame
from glmstats.design.splines.basis import State
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.driver import Search, Solution, Start, maximise
from glmstats.engine.families.registry import find_family
from glmstats.engine.newton import NewtonResult, Point, Stopping, minimise
from glmstats.engine.theta import alternate
from glmstats.engine.threads import serial_blas
from glmstats.models.combinations import Feature, check_built
from glmstats.models.estimation import Request, assemble, covariance_at, estimate, fit_given
from glmstats.models.fit import Fit, Stream
from glmstats.models.kinds.base import Optimum
from glmstats.models.kinds.glm import Glm
from glmstats.models.plan import Plan
from glmstats.models.rows.outcome import FamilyReader
from glmstats.models.rows.preparation import learn
from glmstats.models.rows.reading import parsed_for, read_parsed
from glmstats.models.rows.sample import Sample
from glmstats.models.streaming.first_pass import FirstPass, first_pass, joined
from glmstats.models.streaming.learning import StreamedValues
from glmstats.models.streaming.partitions import Partitions, Source
from glmstats.models.streaming.sums import Closing, Pass, PassSums, merge_results
from glmstats.models.variance.last_step import LastStep

#: A step that moves a typical row's predictor less than this is the last. Its own error is its square.
_SETTLED = 2e-6
#: After a step this small the next is likely to be the last.
_NEAR = 2e-4
#: Points this near each other are the same.
_SAME = 1e-8
_MOST_PASSES = 40
_MOST_PILOTS = 12
#: Theta's score is differenced over this step in its logarithm, and has settled at this one.
_THETA_STEP = 1e-4
_THETA_SETTLED = 2e-8
#: Theta starts no higher than this, and beyond the second it is infinite.
_THETA_START = 1e4
_THETA_INFINITE = 1e8
_IN_MEMORY = "Fit a sample that is in memory instead, as in frame.sample(frac=0.01).compute()."


class _CounterexampleError(Exception):
    """Some rows contradict the pilot. They are the first argument."""


@serial_blas()
def fit_streamed(formula: str, frame: Any, request: Request) -> Fit:
    by_row = request.by_row
    if arrays := [
        option for option, given in by_row.items() if given is not None and not isinstance(given, str)
    ]:
        raise InputError(f"With a Dask frame, {arrays[0]} must be the name of a column. Add it to the frame.")
    source = Source(parsed_for(formula, tuple(map(str, frame.columns)), by_row), by_row)
    Frame(frame._meta).read(source.needed)  # refuses a missing column before any data is read
    check_built(source.formula, request.plan, *_features(request))
    partitions = Partitions(frame, source)
    scan = first_pass(partitions, request.reader, not isinstance(request.reader, FamilyReader))
    if len(scan.rows) == scan.account.used:
        fit = fit_given(read_parsed(source.formula, Frame(scan.rows), by_row), request)
        return replace(fit, sample=replace(fit.sample, account=scan.account))
    check_built(source.formula, request.plan, Feature.STREAMING)
    fit = _from_pilots(partitions, scan, request)
    return replace(fit, stream=Stream(frame, partitions.reads))


def _features(request: Request) -> Iterator[Feature]:
    yield Feature.DASK
    if request.weighting.is_survey or request.by_row["second_groups"] or request.by_row["subset"]:
        yield Feature.WHOLE_DESIGN
    if request.missing != "drop":
        yield Feature.INDICATORS if request.missing == "indicator" else Feature.IMPUTATION


def _from_pilots(partitions: Partitions, scan: FirstPass, request: Request) -> Fit:
    """Fit a pilot and then all rows, again and again until no row contradicts the pilot."""
    source = partitions.source
    sizes = scan.sizes
    weighting = replace(request.weighting, mean_weight=sizes.weights / sizes.repeats)
    are_trials = request.reader.has_trials and not weighting.is_robust
    observations = max(sizes.weighted_trials if are_trials else sizes.trials, scan.account.used)

    def on_all_rows(call: Call, held: Vector, state: dict[str, State]) -> StreamedValues:
        return StreamedValues(
            held, None, partitions=partitions, reader=request.reader, call=call, state=state
        )

    rows = scan.rows
    multiples = scan.multiples()
    state = None
    for _ in range(_MOST_PILOTS):
        given = read_parsed(source.formula, Frame(rows), source.by_row)
        terms, sample = learn(
            given, request.reader, weighting, state=state, learner=on_all_rows, observations=observations
        )
        state = terms.encoder.state
        scaled_up = replace(sample, frequencies=multiples * sample.or_ones(sample.frequencies))
        pilot = estimate(terms, scaled_up, request.likelihood(terms), Plan(), with_errors=False).optimum
        first = Pass(
            source=source,
            terms=terms,
            likelihood=pilot.likelihood,
            weighting=weighting,
            variance=request.plan.variance,
            solution=_without_rows(pilot.solution),
            null=_without_rows(pilot.totals.null),
        )
        held = replace(sample.rows(np.flatnonzero(scan.is_uniform)), account=scan.account)
        try:
            return _StreamedSearch(partitions, pilot, first, scan.account.used).fit(held, request.plan)
        except _CounterexampleError as error:
            rows = joined([rows, error.args[0]])
            multiples = np.append(multiples, np.ones(len(error.args[0])))
    raise ConvergenceError(
        "The predictors separate the outcome almost completely, in a way that a sample cannot pin down. "
        f"{_IN_MEMORY}"
    )


def _without_rows(solution: Solution) -> Solution:
    classes = solution.classes
    if classes.infinite_margins is not None:
        classes = classes._replace(infinite_margins=classes.infinite_margins[:, :0])
    return replace(solution, eta=np.zeros(0), separated=None, classes=classes)


class _StreamedSearch(Search):
    """The passes for one pilot. The null model is fitted along the way, a step in each."""

    def __init__(self, partitions: Partitions, pilot: Optimum, first: Pass, rows: int) -> None:
        if pilot.solution.on_edge is not None:
            raise ConvergenceError(
                "The optimum lies on the edge of the link's range, which streaming cannot follow. Use the "
                f"default link. {_IN_MEMORY}"
            )
        self.partitions = partitions
        self.pilot = pilot
        self.rows = rows
        #: The next pass; and the last one, with its sums and the least deviance that it promised the null
        #: model.
        self.next = replace(first, is_first=True)
        self.last: Pass | None = None
        self.sums = PassSums({})
        self.null_deviance = np.nan
        family = pilot.likelihood.glm_family
        self.has_exact_hessian = family is None or family.is_canonical
        self.is_quadratic = family is not None and family.is_least_squares
        # Steps are measured against the noise of one typical row.
        assert pilot.solution.inverse is not None
        information = np.linalg.inv(pilot.solution.inverse).diagonal()
        scale = pilot.scale if pilot.scale > 0 else 1.0
        self.stopping = Stopping(np.sqrt(information / pilot.totals.nobs / scale), _SETTLED)

    @property
    def budgets(self) -> tuple[int, ...]:
        return (_MOST_PASSES,)

    def start(self) -> Start:
        return Start(self.next.solution.beta)

    def attempt(self, start: Start, budget: int) -> NewtonResult:
        stopping = self.stopping if self.has_exact_hessian else replace(self.stopping, move=_SETTLED / 20)
        return minimise(self._objective, start.beta, stopping, budget, learn=not self.has_exact_hessian)

    def solution(self, result: NewtonResult, history: tuple[float, ...]) -> Solution:
        self.next = self.next.at(result.beta)
        return replace(self.next.solution, deviance=2 * result.value, history=(*history, 2 * result.value))

    def failure(self, iterations: int) -> str:
        return (
            f"The streamed fit did not converge in {self.partitions.reads} reads of the data. Use the "
            "default link, or fewer terms."
        )

    def _objective(self, beta: Vector, with_hessian: bool) -> Point:
        self._read(self._closing(beta) if self._may_close(beta) else self.next.at(beta))
        return self.sums.point()

    def _read(self, this: Pass) -> None:
        """Run a pass, check that it saw the same rows as the last, and take the null model's step."""
        sums: PassSums = self.partitions.reduce(this.sums, PassSums.merge, this.condensed)
        if sums.counterexamples is not None:
            raise _CounterexampleError(sums.counterexamples)
        fingerprint = sums.values["fingerprint"]
        if fingerprint[0] != self.rows or not np.allclose(
            fingerprint, self.sums.values.get("fingerprint", fingerprint), 1e-11, 0
        ):
            raise InputError(
                "The Dask frame gave other rows when it was read again. Persist it, or seed its sampling."
            )
        self.last = this
        self.sums = sums
        value, gradient, hessian = sums.point("null_")
        factor = None if hessian is None else Cholesky.of(hessian)
        step = np.zeros_like(gradient) if factor is None else factor.solve(gradient)
        self.null_deviance = 2 * value - float(step @ gradient)
        self.next = replace(
            this, null=replace(this.null, beta=this.null.beta - step), closing=None, is_first=False
        )

    def _inverse(self) -> Any:
        hessian = self.sums.values["hessian"]
        factor = Cholesky.of(hessian) or Cholesky.damped(hessian)
        assert factor is not None
        return factor.inverse()

    def _closing(self, beta: Vector) -> Pass:
        """The pass that takes the fit's statistics, from what the last one found close to ``beta``."""
        assert self.last is not None
        value, gradient, _ = self.sums.point()
        deviance = 2 * value + float((beta - self.last.solution.beta) @ gradient)
        nobs = self.sums.values["repeats"]
        closing = Closing(self.pilot.scale, (deviance / nobs, self.null_deviance / nobs))
        return replace(
            self.next,
            solution=replace(self.next.solution, beta=beta, inverse=self._inverse()),
            closing=closing,
        )

    def _may_close(self, beta: Vector) -> bool:
        """Whether a pass at ``beta`` is likely to be the last, and so should take the statistics too."""
        if (
            self.last is None
            or self.next.thetas
            or (self.next.variance.needs_exact_inverse and not self.is_quadratic)
        ):
            return False
        return self.is_quadratic or self.stopping.moved(beta - self.last.solution.beta) < _NEAR

    def _has_closed(self, beta: Vector) -> bool:
        """Whether the last pass took the statistics so near ``beta`` that even a rare level's are exact."""
        assert self.last is not None
        design = self.pilot.sample.design
        rarest = float(design.squares(np.ones(design.size)).min(initial=design.size)) / design.size
        moved = self.stopping.moved(beta - self.last.solution.beta)
        null_moved = np.abs(self.next.null.beta - self.last.null.beta).max(initial=0)
        return self.last.closing is not None and bool(max(moved, null_moved) <= _SAME * rarest**0.5)

    def _maximise_with_theta(self, likelihood: Glm) -> Solution:
        """Newton's method on log theta, whose score comes with each pass."""
        family = likelihood.family

        def solve_at(theta: float, _: Solution | None) -> Solution:
            self.next = replace(
                self.next,
                likelihood=replace(
                    likelihood, family=find_family(family.name, family.link.name, theta=theta)
                ),
                thetas=() if np.isinf(theta) else (theta, theta * np.exp(_THETA_STEP)),
            )
            return maximise(self)

        def next_theta(theta: float, _: Solution) -> float:
            if theta >= _THETA_INFINITE:
                return np.inf
            here, there = self.sums.values["theta_scores"]
            step = np.clip(_THETA_STEP * here / (here - there), -2, 2) if here > there else 2 * np.sign(here)
            return float(theta * np.exp(step))

        solution = alternate(
            solve_at, next_theta, min(family.parameters["theta"], _THETA_START), _THETA_SETTLED
        )[1]
        self.next = replace(self.next, thetas=())
        return solution

    def fit(self, held: Sample, plan: Plan) -> Fit:
        """The fit of all rows, which holds a random sample of them."""
        likelihood = self.pilot.likelihood
        if isinstance(likelihood, Glm) and likelihood.estimates_theta:
            solution = self._maximise_with_theta(likelihood)
        else:
            solution = maximise(self)
        with np.errstate(all="ignore"):
            if not self._has_closed(solution.beta):
                self._read(self._closing(solution.beta))
            solution = replace(solution, inverse=self._inverse())
            final = replace(self.next, solution=solution)
            likelihood = final.likelihood
            on_held = likelihood.evaluate(held, likelihood.locate(held, solution)[0])
        if self.sums.values["separated_rows"] and on_held.separated is None:
            on_held = replace(on_held, separated=np.zeros(len(held.y), dtype=bool))
        optimum = Optimum.of(likelihood, final.terms, held, on_held)
        optimum = replace(optimum, totals=optimum.totals.replaced_by(self.sums.values), pilot=self.pilot)

        def over_rows(work: Callable[[LastStep], Any]) -> Any:
            return self.partitions.reduce(partial(final.on_last_step, work), merge_results)

        covariance = covariance_at(optimum, plan.variance, self.sums.for_variance, over_rows)
        return assemble(optimum, held, plan, plan.variance, covariance)
