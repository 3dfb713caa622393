"""The best deviance that a fit's rows allow when coefficients are fixed."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.core.errors import ConvergenceError
from glmstats.engine import passes
from glmstats.engine.basis import Basis
from glmstats.engine.families.base import Information
from glmstats.engine.glm import stopping_rule
from glmstats.engine.newton import NewtonResult, Objective, Point, Stopping, minimise, restricted
from glmstats.engine.problem import compacted, firth_likelihood, half_deviance
from glmstats.engine.starts import InfeasibleError
from glmstats.models.capabilities import ONE_MEAN, has
from glmstats.models.fit import Fit
from glmstats.models.kinds.base import Solver
from glmstats.models.kinds.glm import problem_of

_FIRTH_BUDGET = 1000
#: From this many columns a Hessian costs several gradients.
_SHARED_FROM = 8
#: A step of this many standard errors changes a statistic by about its square.
_SETTLED = 1e-4
#: A search whose steps shrink more slowly than this, more than a few times, is done afresh.
_WORTH_SHARING = 0.9
_SHARED_BUDGET = 5


def refits_of(fit: Fit) -> Refits:
    return FirthRefits(fit) if fit.method == "firth" else Refits(fit)


class Refits:
    """A fit's rows fitted again, with some coefficients dropped or one combination of them held."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    @property
    def best(self) -> float:
        """The deviance with nothing held."""
        return self.fit.deviance

    def profile(self, row: Vector) -> Callable[[float], float]:
        """The deviance as a function of the value that ``row @ params`` is held at."""
        return _Profile(self.fit, row).deviance

    def without(self, dropped: Indices) -> tuple[float, int]:
        """The deviance and rank of the model that lacks some columns."""
        return self._without(dropped) if len(dropped) else (self.best, self.fit.rank)

    def _without(self, dropped: Indices) -> tuple[float, int]:
        fit = self.fit
        if self._hessian is not None and len(dropped) < fit.rank:
            with np.errstate(all="ignore"):
                result = self._from_shared_hessian(self._hessian, dropped)
            if result.converged:
                return 2 * result.value, fit.rank - len(dropped)
        design = fit.sample.design
        sample = fit.sample.on(design.select(np.setdiff1d(np.arange(design.width), dropped)))
        _, solution = fit.likelihood.with_shape_held().maximise(
            sample, Solver(), fit.terms.structure.has_intercept
        )
        return solution.deviance, solution.rank

    @cached_property
    def _objective(self) -> Objective:
        return half_deviance(compacted(problem_of(self.fit.sample, self.fit.family)), Information.EXPECTED)

    @cached_property
    def _hessian(self) -> Matrix | None:
        """That of a plain maximum with a canonical link. It serves all submodels, at a few gradients each."""
        fit = self.fit
        basis = fit.coefs.basis
        is_plain = has(fit, ONE_MEAN) and fit.status == "converged" and fit.scale > 0
        is_plain = is_plain and fit.family.is_canonical and fit.family.is_unbounded
        if is_plain and len(basis.kept) == basis.width >= _SHARED_FROM and not basis.replaced:
            return self._objective(fit.coefs.beta, True).hessian
        return None

    def _from_shared_hessian(self, hessian: Matrix, dropped: Indices) -> NewtonResult:
        fit = self.fit
        kept = np.setdiff1d(np.arange(fit.rank), dropped)
        own = hessian[kept][:, kept]
        along = fit.optimum.inverse[:, dropped]
        start = fit.coefs.beta - along @ np.linalg.solve(along[dropped], fit.coefs.beta[dropped])

        def objective(beta: Vector, with_hessian: bool) -> Point:
            point = self._objective(floats(np.bincount(kept, beta, fit.rank)), False)
            return Point(point.value, point.gradient[kept], own if with_hessian else None)

        stopping = Stopping(column_sizes=np.sqrt(own.diagonal() / fit.scale), move=_SETTLED)
        return minimise(
            objective, start[kept], stopping, _SHARED_BUDGET, reuse_below=_WORTH_SHARING, learn=True
        )


class FirthRefits(Refits):
    """The deviances include Firth's penalty, which stays that of the full model."""

    @property
    def best(self) -> float:
        return self.fit.optimum.solution.history[-1]

    def profile(self, row: Vector) -> Callable[[float], float]:
        plane = _FirthPlane(self.fit, row[None, :])
        return lambda value: plane.deviance(np.array([value]))

    def _without(self, dropped: Indices) -> tuple[float, int]:
        basis = self.fit.coefs.basis
        dropped = np.intersect1d(dropped, basis.kept)
        plane = _FirthPlane(self.fit, np.eye(basis.width)[dropped])
        return plane.deviance(np.zeros(len(dropped))), self.fit.rank - len(dropped)


class _FirthPlane:
    """Firth's objective with ``rows @ params`` held at chosen values."""

    def __init__(self, fit: Fit, rows: Matrix) -> None:
        problem = compacted(problem_of(fit.sample, fit.family).on(fit.coefs.basis.apply(fit.sample.design)))
        with np.errstate(all="ignore"):
            self._objective = firth_likelihood(problem)
            self._stopping = stopping_rule(problem, np.sqrt(passes.gram(problem.design).diagonal()))
        self._rows = fit.coefs.basis.functionals(rows)
        column_sizes = self._stopping.column_sizes
        self._free = (
            np.linalg.qr((self._rows / column_sizes).T, mode="complete")[0][:, len(rows) :]
            / column_sizes[:, None]
        )
        along = fit.optimum.inverse @ self._rows.T
        self._trace = along @ np.linalg.inv(self._rows @ along)
        self._known = [fit.coefs.beta]

    def deviance(self, values: Vector) -> float:
        """The penalised deviance. The search starts from the nearest point already solved."""
        nearest = min(self._known, key=lambda beta: float(np.abs(self._rows @ beta - values).sum()))
        origin = nearest + self._trace @ (values - self._rows @ nearest)
        size = self._free.shape[1]
        with np.errstate(all="ignore"):
            objective = restricted(self._objective, origin, self._free)
            stopping = replace(self._stopping, column_sizes=np.ones(size))
            result = minimise(objective, np.zeros(size), stopping, _FIRTH_BUDGET, learn=True)
        if not result.converged:
            raise ConvergenceError("Firth's fit did not converge with a coefficient held fixed.")
        self._known.append(origin + self._free @ result.beta)
        return 2 * result.value


class _Profile:
    """The deviance as a function of one linear combination of the coefficients.

    The combination's column moves into the offset, so each point is an ordinary fit, separation and all.
    """

    def __init__(self, fit: Fit, row: Vector) -> None:
        self._likelihood = fit.likelihood.with_shape_held()
        design = fit.sample.design
        width = len(row)
        usable = np.setdiff1d(np.arange(width), fit.coefs.aliased)
        *others, pivot = usable[row[usable] != 0].tolist()
        mixes = {
            column: floats(np.bincount([column, pivot], [1, -row[column] / row[pivot]], width))
            for column in others
        }
        self._kept = usable[usable != pivot]
        self._sample = fit.sample.on(Basis(width, self._kept, mixes).apply(design))
        self._column = design.column(pivot) / row[pivot]
        self._known: list[tuple[float, Vector]] = []
        if fit.status == "converged":
            along = fit.coefs.basis.expand(fit.optimum.inverse @ fit.coefs.basis.functionals(row[None, :])[0])
            self._trace = along[self._kept] / (row @ along)
            self._known.append((float(row @ fit.coefs.finite), fit.coefs.finite[self._kept]))

    def deviance(self, value: float) -> float:
        start = None
        offset = self._sample.offset
        if self._known:
            at, beta = min(self._known, key=lambda known: abs(known[0] - value))
            start = beta + (value - at) * self._trace
        shifted = replace(self._sample, offset=value * self._column + (0 if offset is None else offset))
        try:
            solution = self._likelihood.maximise(shifted, Solver(start=start), has_intercept=False)[1]
        except InfeasibleError:
            return np.inf
        if self._known:
            self._known.append((value, solution.basis.expand(solution.beta)))
        return solution.deviance
