"""The exact conditional likelihood of matched sets, and its maximum.

A set's likelihood is the chance that just these rows are its cases, given how many it has. With one case
that is a softmax. With k cases, the rows are taken as independent trials whose log-odds are shifted until k
are expected. The chance of exactly k is then never small, and the inverse Fourier transform gives it exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special
lazy from scipy import sparse

from glmstats.core.arrays import Indices, Mask, Matrix, SparseMatrix, Vector, dense, floats, total
from glmstats.core.errors import ConvergenceError
from glmstats.design.matrix import Design
from glmstats.design.parts import Sparse
from glmstats.engine import passes
from glmstats.engine.basis import condition
from glmstats.engine.driver import Search, Solution, Start, maximise
from glmstats.engine.families.registry import find_family
from glmstats.engine.newton import LOGIT_RANGE, NewtonResult, Objective, Point, Stopping, minimise
from glmstats.engine.problem import Problem
from glmstats.engine.separation.estimability import NonEstimable
from glmstats.engine.separation.separated_rows import separated_rows

#: The cases among n trials stray this many times √n from their mean with a chance below 1e-18 (Hoeffding).
_REACH = 4.7
#: The shift is found once the cases expected are this near to those observed, or after so many steps.
_NEAR = 0.05
_MOST_SHIFTS = 200
#: A Hessian with a smaller pivot than this is singular to working precision.
_SINGULAR = 1e-12
#: Separation is found on the differences within pairs of a case and a control, of up to so many numbers.
_MOST_PAIR_NUMBERS = 2e8


@dataclass(frozen=True)
class MatchedRows:
    """Cases and controls, sorted by set. The sets are numbered from 0 with no gaps."""

    design: Design
    y: Vector
    sets: Indices
    repeats: Vector | None
    offset: Vector | None

    def rows(self, rows: Indices) -> MatchedRows:
        sets = self.sets[rows]
        return MatchedRows(
            design=self.design.rows(rows),
            y=self.y[rows],
            sets=np.cumsum(np.diff(sets, prepend=sets[:1]) > 0),
            repeats=None if self.repeats is None else self.repeats[rows],
            offset=None if self.offset is None else self.offset[rows],
        )

    def where(self, kept: Mask) -> MatchedRows:
        return self if kept.all() else self.rows(np.flatnonzero(kept))

    @cached_property
    def starts(self) -> Indices:
        return np.flatnonzero(np.diff(self.sets, prepend=-1))

    def repeated(self, values: Vector) -> Vector:
        return values if self.repeats is None else values * self.repeats

    def by_set(self, values: Vector) -> Vector:
        return floats(np.bincount(self.sets, self.repeated(values)))

    @cached_property
    def cases(self) -> Vector:
        return self.by_set(self.y)

    @cached_property
    def sizes(self) -> Vector:
        return self.by_set(np.ones_like(self.y))

    @property
    def is_informative(self) -> Mask:
        """By set, whether it has both a case and a control."""
        return (self.cases > 0) & (self.cases < self.sizes)

    def predictor(self, beta: Vector) -> Vector:
        eta = passes.times(self.design, beta)
        return eta if self.offset is None else eta + self.offset

    @cached_property
    def _matrix(self) -> Matrix | SparseMatrix:
        return self.design.sparse() if _is_sparse(self.design) else np.ascontiguousarray(self.design.dense())

    def column_sums(self, values: Vector) -> Matrix:
        """A row for each set, with its sum of the design's rows times ``values``."""
        size = len(self.y)
        by_set = sparse.csr_array((self.repeated(values), np.arange(size), np.append(self.starts, size)))
        return dense(by_set @ self._matrix)

    def differences(self, first: Indices | slice, second: Indices) -> Design:
        """Some rows of the design less others. What they share becomes exactly 0."""
        if _is_sparse(self.design):
            matrix: SparseMatrix = self._matrix
            return Design(len(second), (Sparse((matrix[first] - matrix[second]).tocsr()),))
        return Design.of(self._matrix[first] - self._matrix.take(second, axis=0))

    def pairs(self) -> tuple[Indices, Indices]:
        """Each case with each control of its set."""
        cases = np.flatnonzero(self.y)
        controls = np.flatnonzero(self.y == 0)
        in_set = np.bincount(self.sets[controls], minlength=len(self.starts))
        partners = in_set[self.sets[cases]]
        if partners.sum() * self.design.row_size > _MOST_PAIR_NUMBERS:
            raise ConvergenceError(
                "The conditional likelihood seems to have no maximum, and the sets are too large to search "
                "for separation. Merge rare levels, or take a predictor out."
            )
        shifts = (np.cumsum(in_set) - in_set)[self.sets[cases]] - (np.cumsum(partners) - partners)
        return cases.repeat(partners), controls[np.arange(partners.sum()) + shifts.repeat(partners)]


def _is_sparse(design: Design) -> bool:
    return design.width > 10 * design.row_size


class _Moments(NamedTuple):
    """With z marking the cases: the log-likelihood, E(z), and E(X'z z'X) as X' diag(own) X + ``joint``."""

    log_likelihood: float
    chances: Vector
    own: Vector
    joint: Matrix | float


def _one_case(rows: MatchedRows, eta: Vector, with_hessian: bool) -> _Moments:
    eta = eta - np.maximum.reduceat(eta, rows.starts)[rows.sets]
    odds = np.exp(eta)
    totals = rows.by_set(odds)
    chances = odds / totals[rows.sets]
    return _Moments(float(eta @ rows.y - np.log(totals).sum()), chances, chances, 0.0)


def _shifted(rows: MatchedRows, eta: Vector) -> Vector:
    """Log-odds at which each set expects the cases that it has, by Newton's method within a bracket."""
    level = special.logit(rows.cases / rows.sizes)
    low = level - np.maximum.reduceat(eta, rows.starts)
    high = level - np.minimum.reduceat(eta, rows.starts)
    shift = level - rows.by_set(eta) / rows.sizes
    for _ in range(_MOST_SHIFTS):
        p = special.expit(eta + shift[rows.sets])
        excess = rows.by_set(p) - rows.cases
        if not (is_far := np.abs(excess) > _NEAR).any():
            break
        low = np.where(excess < 0, shift, low)
        high = np.where(excess > 0, shift, high)
        newton = shift - excess / rows.by_set(p * (1 - p))
        shift = np.where(is_far, np.where((low < newton) & (newton < high), newton, (low + high) / 2), shift)
    return floats(eta + shift[rows.sets])


def _many_cases(rows: MatchedRows, eta: Vector, with_hessian: bool) -> _Moments:
    """Each expectation is a weighted sum over frequencies. Their number is odd, so no factor is 0."""
    eta = _shifted(rows, eta)
    p = special.expit(eta)
    q = special.expit(-eta)
    largest = rows.sizes.max()
    points = int(min(largest, _REACH * largest**0.5 + 1)) | 1
    angles = 2 * np.pi * np.arange(points // 2 + 1) / points
    repeats = 1 if rows.repeats is None else rows.repeats
    transforms = np.array(
        [np.multiply.reduceat((q + p * np.exp(1j * angle)) ** repeats, rows.starts) for angle in angles]
    )
    weights = transforms * np.exp(-1j * np.outer(angles, rows.cases)) * np.where(angles > 0, 2, 1)[:, None]
    of_count = weights.real.sum(axis=0)
    chances, squares = np.zeros((2, len(eta)))
    joint: Matrix | float = 0.0
    for angle, weight in zip(angles, weights / of_count, strict=True):
        turned = p * np.exp(1j * angle)
        share = turned / (q + turned)
        weighted = weight[rows.sets] * share
        chances += weighted.real
        if with_hessian:
            squares += (weighted * share).real
            sums = rows.column_sums(share.real) + 1j * rows.column_sums(share.imag)
            joint = joint + ((sums.T * weight) @ sums).real
    independent = total(special.log_expit(np.where(rows.y > 0, eta, -eta)), rows.repeats)
    return _Moments(independent - float(np.log(of_count / points).sum()), chances, chances - squares, joint)


def _batches(rows: MatchedRows) -> Iterator[MatchedRows]:
    """The sets of one case; and the others by size, so that a large set does not slow the small ones."""
    kinds = np.where(rows.cases == 1, 0, np.log2(rows.sizes) // 2 + 1)
    return (rows.where((kinds == kind)[rows.sets]) for kind in np.unique(kinds))


def conditional_likelihood(rows: MatchedRows) -> Objective:
    """The negative log-likelihood of informative sets."""
    batches = list(_batches(rows))

    def objective(beta: Vector, with_hessian: bool) -> Point:
        value = 0.0
        gradient = np.zeros(len(beta))
        hessian = np.zeros((len(beta), len(beta)))
        for batch in batches:
            moments = (_one_case if batch.cases[0] == 1 else _many_cases)(
                batch, batch.predictor(beta), with_hessian
            )
            value -= moments.log_likelihood
            gradient += passes.transposed_times(batch.design, batch.repeated(moments.chances - batch.y))
            if with_hessian:
                means = batch.column_sums(moments.chances)
                hessian += (
                    passes.gram(batch.design, batch.repeated(moments.own)) + moments.joint - means.T @ means
                )
        return Point(value, gradient, hessian if with_hessian else None)

    return objective


def solve_matched(rows: MatchedRows) -> Solution:
    """Maximise the likelihood of informative sets, or raise ``ConvergenceError``."""
    return maximise(_MatchedSearch(rows))


class _MatchedSearch(Search):
    """A row is separated once it beats, or loses to, every row of the other outcome in its set."""

    def __init__(self, rows: MatchedRows) -> None:
        self.all_rows = rows
        self.is_finite = np.ones(len(rows.y), dtype=bool)

    def start(self) -> Start:
        self.rows = rows = self.all_rows.where(self.is_finite)
        self.conditioned = condition(rows.differences(slice(None), rows.starts[rows.sets]))
        self.working = replace(rows, design=self.conditioned.design)
        return Start(np.zeros(self.working.design.width))

    def attempt(self, start: Start, budget: int) -> NewtonResult:
        objective = conditional_likelihood(self.working)
        if len(start.beta) == 0:
            value = objective(start.beta, False).value
            return NewtonResult(start.beta, value, factor=None, converged=True, history=[value])
        root = len(self.rows.y) ** 0.5
        stopping = Stopping(self.conditioned.norms / min(root, 30), longest=LOGIT_RANGE * max(root / 30, 1))
        result = minimise(objective, start.beta, stopping, budget)
        if result.factor is None or result.factor.smallest_pivot <= _SINGULAR:
            return result._replace(converged=False)
        # Far into separation, rounding can make the gradient vanish with the information.
        information = result.factor.diagonal / self.conditioned.norms**2
        return result._replace(converged=result.converged and bool(information.min() > _SINGULAR))

    def set_aside_separated(self, result: NewtonResult) -> bool:
        cases, controls = self.rows.pairs()
        eta = self.working.predictor(result.beta)
        pairs = Problem(self.rows.differences(cases, controls), np.ones(len(cases)), find_family("binomial"))
        is_infinite = separated_rows(pairs, pairs.y, eta[cases] - eta[controls])
        has_rival = np.zeros(len(eta), dtype=bool)
        has_rival[cases[~is_infinite]] = has_rival[controls[~is_infinite]] = True
        self.is_finite[self.is_finite] = has_rival
        return not has_rival.all()

    def solution(self, result: NewtonResult, history: tuple[float, ...]) -> Solution:
        non_estimable: NonEstimable | None
        if is_separated := not self.is_finite.all():
            cases, controls = self.all_rows.pairs()
            is_infinite = ~(self.is_finite[cases] & self.is_finite[controls])
            moves = self.all_rows.differences(cases[is_infinite], controls[is_infinite])
            non_estimable = NonEstimable.of(self.conditioned, moves, np.ones(moves.size))
        else:
            non_estimable = NonEstimable.of_aliasing(self.conditioned)
        deviance = max(2 * result.value, 0.0)
        return Solution(
            basis=self.conditioned.basis,
            beta=result.beta,
            inverse=np.zeros((0, 0)) if result.factor is None else result.factor.inverse(),
            deviance=deviance,
            history=(*history, deviance),
            non_estimable=non_estimable,
            separated=~self.is_finite if is_separated else None,
        )

    def failure(self, iterations: int) -> str:
        return (
            f"The conditional likelihood did not converge in {iterations} iterations. Try fewer terms, or a "
            "look at extreme values."
        )
