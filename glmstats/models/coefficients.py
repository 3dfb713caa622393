"""A model's coefficients with their covariance, and estimates of functions of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import linalg, sparse

from glmstats.core.arrays import Indices, Matrix, SparseMatrix, Vector, floats, read_only
from glmstats.core.intervals import FTest, Test
from glmstats.design.matrix import Design
from glmstats.design.parts import Sparse
from glmstats.engine import passes
from glmstats.engine.basis import Basis
from glmstats.engine.separation.estimability import NonEstimable, products
from glmstats.models.variance.base import Covariance

#: A row obeys the dependency behind an aliased column if it does so to this share of its terms' size.
#: That lets through data that was rounded to single precision.
OBEYS_ALIAS = 1e-6
#: A correlation matrix with a smaller eigenvalue than this is singular, as with fewer clusters than columns.
_SINGULAR = 1e-13
#: Dependencies are exact to about twelve digits, so a smaller relative singular value among them is zero.
_RANK = 1e-9
_NONE: Indices = read_only(np.zeros(0, dtype=np.intp))


class Estimates(NamedTuple):
    """Functions of the coefficients, before they are tabulated. A value with no error has NaN for one."""

    value: Vector
    std_error: Vector
    #: The degrees of freedom of all, or of each. Infinite means z tests.
    df: float | Vector
    #: Gives their covariance matrix. It is a call, since most tables need only the errors.
    covariance: Callable[[], Matrix]
    #: If they are pooled over imputations, the share of each one's variance that is due to missing values.
    information_lost: Vector | None = None

    def correlation(self) -> Matrix:
        return self.covariance() / np.outer(self.std_error, self.std_error)

    def inflated(self, dispersion: float, df: float) -> Estimates:
        """Corrected for overdispersion, whose estimate has ``df`` degrees of freedom."""
        return self._replace(
            std_error=self.std_error * dispersion**0.5,
            df=df,
            covariance=lambda: self.covariance() * dispersion,
        )

    def without(self, is_unknown: ArrayLike) -> Estimates:
        """With some of them blank."""
        value, std_error = np.where(is_unknown, np.nan, [self.value, self.std_error])
        return self._replace(value=value, std_error=std_error)


@dataclass(frozen=True, eq=False, kw_only=True)
class Coefficients:
    """``beta`` and its covariance are finite, and in the working basis, where they are accurate.

    Every function here takes linear functions of the model's own coefficients, as the rows of a design.
    """

    basis: Basis
    beta: Vector
    non_estimable: NonEstimable | None = None
    #: None where Wald inference would be wrong: under a penalty, or short of the maximum.
    covariance: Covariance | None = None
    #: Whether the optimum is on an edge, which fixes some functions exactly and leaves them no Wald error.
    is_on_edge: bool = False
    #: The coefficients of main effects that are aliased whole, and so are simply not in the model.
    redundant: Indices = field(default_factory=lambda: _NONE)
    #: The coefficients of main effects that other terms absorb, whose values mean nothing.
    absorbed: Indices = field(default_factory=lambda: _NONE)

    @cached_property
    def finite(self) -> Vector:
        """Coefficients that give the right value for every estimable function, with no NaN or infinity."""
        return read_only(self.basis.expand(self.beta))

    @property
    def aliased(self) -> Indices:
        """The positions of the coefficients that earlier columns determine."""
        return _NONE if self.non_estimable is None else self.non_estimable.aliased

    @cached_property
    def values(self) -> Vector:
        """Each coefficient: NaN if aliased, and infinite or NaN if it diverges under separation."""
        if self.non_estimable is None:
            return self.finite
        values = self.finite + self.non_estimable.infinite_part(self._identity)
        values[self.aliased] = np.nan
        return read_only(values)

    @property
    def _identity(self) -> SparseMatrix:
        return sparse.eye_array(self.basis.width, format="csr")

    @cached_property
    def _matrix(self) -> Matrix:
        if self.covariance is None:
            return np.broadcast_to(np.nan, (self.basis.width,) * 2)
        return self.basis.expand_covariance(self.covariance.matrix)

    @cached_property
    def std_errors(self) -> Vector:
        errors = self._errors(self.values, self._matrix.diagonal())
        for unknown in (self.on_one_cluster, self.absorbed):
            if len(unknown):
                errors[unknown] = np.nan
        return read_only(errors)

    @cached_property
    def on_one_cluster(self) -> Indices:
        """The positions of the finite coefficients that rest on one cluster."""
        if self.covariance is None or self.covariance.on_one_cluster is None:
            return _NONE
        excess = self.basis.expand_covariance(self.covariance.on_one_cluster).diagonal()
        return np.flatnonzero((excess > 0) & np.isfinite(self.values))

    @cached_property
    def df(self) -> float | Vector:
        """The degrees of freedom of the coefficients' tests: of all, or of each."""
        if self.covariance is not None and self.covariance.coefficient_df is not None:
            return self.covariance.coefficient_df
        if self.covariance is None or self.covariance.small_sample is None:
            return np.inf if self.covariance is None else self.covariance.df
        identity = Design(self.basis.width, (Sparse(self._identity),))
        return self._df(identity, self.basis.apply(identity), self.std_errors, are_many=False)

    @property
    def estimates(self) -> Estimates:
        lost = None
        if self.covariance is not None and self.covariance.within is not None:
            lost = _share_lost(
                self.basis.expand_covariance(self.covariance.within).diagonal(), self.std_errors
            )
        return Estimates(self.values, self.std_errors, self.df, self.covariance_matrix, lost)

    def covariance_matrix(self) -> Matrix:
        """The covariance of the model's own coefficients, with NaN for those that have no error."""
        return _where_known(self._matrix, self.std_errors)

    def for_saving(self) -> Coefficients:
        """Without anything that tells of single clusters. Each coefficient keeps its degrees of freedom."""
        if self.covariance is None or self.covariance.small_sample is None:
            return self
        summary = self.covariance.small_sample.summary
        return replace(
            self, covariance=replace(self.covariance, small_sample=summary, coefficient_df=floats(self.df))
        )

    # What aliasing and separation leave open

    @cached_property
    def for_effects(self) -> Coefficients:
        """As an effect sees them: a redundant term does not hold the others fixed."""
        if self.non_estimable is None or len(self.redundant) == 0:
            return self
        binding = self.non_estimable.null_space[:, np.flatnonzero(~np.isin(self.aliased, self.redundant))]
        return replace(self, non_estimable=replace(self.non_estimable, null_space=binding))

    @cached_property
    def _involved(self) -> Indices:
        """The coefficients that aliasing or separation bears on."""
        assert self.non_estimable is not None
        directions = (self.non_estimable.null_space, self.non_estimable.separating_directions)
        return np.union1d(*(each.tocsc().indices for each in directions)).astype(np.intp)

    def infinite_part(self, functions: Design) -> Vector | None:
        """What separation and aliasing add to each function's finite value: 0, an infinity, or NaN."""
        non_estimable = self.non_estimable
        if non_estimable is None:
            return None
        # Most rows are zero in every column that matters here, and one product finds the others.
        involved = self._involved
        probe = np.random.default_rng(0).uniform(1, 2, len(involved))

        def work(block: Design, _: slice) -> Vector:
            result = np.zeros(block.size)
            touched = np.flatnonzero(block.select(involved).times(probe))
            if len(touched):
                rows = block.rows(touched).sparse()
                result[touched] = non_estimable.infinite_part(rows)
                breaks_alias = np.diff(products(rows, non_estimable.null_space, OBEYS_ALIAS).indptr) > 0
                result[touched[breaks_alias]] = np.nan
            return result

        return passes.by_row(functions, work)

    def testable(self, places: Indices) -> SparseMatrix:
        """The hypothesis that some coefficients are 0: rows that span their estimable functions."""
        unit_rows = self._identity[places]
        if self.non_estimable is None:
            return unit_rows
        dependencies = (unit_rows @ self.non_estimable.null_space).tocsr()
        is_tied = np.diff(dependencies.indptr) > 0
        if not is_tied.any():
            return unit_rows
        tied = dependencies[np.flatnonzero(is_tied)][:, np.unique(dependencies.indices)].toarray()
        sizes = np.abs(tied).max(axis=1)
        tied /= sizes[:, None]
        free = linalg.null_space((tied / np.abs(tied).max(axis=0)).T, _RANK).T / sizes
        combined = sparse.csr_array(free) @ unit_rows[np.flatnonzero(is_tied)]
        return sparse.vstack([unit_rows[np.flatnonzero(~is_tied)], combined], format="csr")

    # Functions of the coefficients

    def times(self, functions: Design) -> Vector:
        """The finite part of each function's value."""
        return passes.times(self.basis.apply(functions), self.beta)

    def linear(self, functions: Design, *, are_many: bool = False) -> Estimates:
        """Linear functions. One that the data do not determine is NaN.

        Where degrees of freedom vary, those of functions that ``are_many``, as predictions are, come
        from the summary that a saved model keeps.
        """
        working = self.basis.apply(functions)
        value = passes.times(working, self.beta)
        if (infinite := self.infinite_part(functions)) is not None:
            value += infinite
        return self._estimates(value, functions, working, are_many)

    def for_testing(self, functions: Matrix) -> Estimates:
        """Linear functions for a joint test, which has no use for the degrees of freedom of each."""
        covariance = self.covariance and replace(self.covariance, small_sample=None, coefficient_df=None)
        return replace(self, covariance=covariance).linear(Design.of(functions))

    def delta(self, value: Vector, gradients: Matrix) -> Estimates:
        """Smooth functions with these values and gradients, by the delta method.

        A column of ``gradients`` after the coefficients' is by the covariance's ``shape``.
        """
        functions = Design.of(gradients[:, : self.basis.width])
        working = self.basis.apply(functions)
        with np.errstate(all="ignore"):
            estimates = self._estimates(value, functions, working, are_many=False)
        if (
            self.covariance is None
            or (shape := self.covariance.shape) is None
            or gradients.shape[1] == functions.width
        ):
            return estimates
        by_shape = gradients[:, -1]
        one_side = np.outer(working.times(shape.with_coefficients) + by_shape * shape.variance / 2, by_shape)
        errors = self._errors(value, estimates.std_error**2 + 2 * one_side.diagonal())
        return estimates._replace(
            std_error=errors, covariance=lambda: estimates.covariance() + one_side + one_side.T
        )

    def _estimates(self, value: Vector, functions: Design, working: Design, are_many: bool) -> Estimates:
        covariance = self.covariance
        if covariance is None:
            return Estimates(value, value * np.nan, np.inf, lambda: np.full((len(value),) * 2, np.nan))
        errors = self._errors(value, passes.quadratic_forms(working, covariance.matrix))
        if covariance.on_one_cluster is not None:
            errors[passes.quadratic_forms(working, covariance.on_one_cluster) > 0] = np.nan
        df = self._df(functions, working, errors, are_many) if covariance.varies_df else covariance.df

        def joint() -> Matrix:
            return _where_known(working.times_each(working.times_each(covariance.matrix).T), errors)

        if covariance.within is None:
            return Estimates(value, errors, df, joint)
        return Estimates(
            value, errors, df, joint, _share_lost(passes.quadratic_forms(working, covariance.within), errors)
        )

    def _errors(self, value: Vector, variance: Vector) -> Vector:
        is_known = np.isfinite(value)
        if self.is_on_edge or (self.covariance is not None and self.covariance.may_be_negative):
            is_known &= variance > 0
        return np.where(is_known, np.sqrt(np.maximum(variance, 0)), np.nan)

    def _df(self, functions: Design, working: Design, errors: Vector, are_many: bool) -> Vector:
        """Each function's degrees of freedom."""
        assert self.covariance is not None
        small_sample = self.covariance.small_sample
        df = np.full(len(errors), np.nan)
        rows = np.flatnonzero(errors > 0)
        if len(rows) == 0:
            return df
        if small_sample is not None:
            df[rows] = (small_sample.summary if are_many else small_sample).df(working.rows(rows))
            if are_many or self.covariance.coefficient_df is None:
                return df
        # In a saved model, a multiple of one coefficient agrees with that coefficient's test. An older file
        # can give any other function only the least among the coefficients that it involves.
        entries = functions.rows(rows).sparse()
        entries.eliminate_zeros()
        by_entry = np.fmin(self.df, self.covariance.df)[entries.indices]
        least = np.minimum.reduceat(by_entry, entries.indptr[:-1])
        df[rows] = least if small_sample is None else np.where(np.diff(entries.indptr) == 1, least, df[rows])
        return df

    def can_test(self, functions: int) -> bool:
        """Whether so many functions can be tested together. G clusters allow fewer than G."""
        return self.covariance is not None and 0 < functions < (self.covariance.clusters or np.inf)

    def wald_test(self, functions: Matrix, against: Vector | float = 0.0) -> Test:
        """That independent functions have some values. Where degrees of freedom vary the test is F."""
        count = len(functions)
        covariance = self.covariance
        blank = Test(np.nan, count, np.nan)
        if covariance is None or not self.can_test(count):
            return blank
        estimates = self.for_testing(functions)
        if not (estimates.std_error > 0).all():
            return blank
        values, axes = np.linalg.eigh(estimates.correlation())
        if (values < _SINGULAR).any():
            return blank
        gaps = estimates.value - against
        statistic = float(((gaps / estimates.std_error @ axes) ** 2 / values).sum())
        if covariance.small_sample is not None:
            scale, df = covariance.small_sample.joint(self.basis.functionals(functions), gaps)
            return FTest.of(statistic * scale / count, count, df) if df > 0 else blank
        if covariance.clusters is not None and not np.isinf(covariance.df):
            return FTest.of(statistic / count, count, covariance.df)
        return Test.chi_square(statistic, count)


def _share_lost(within: Vector, errors: Vector) -> Vector:
    with np.errstate(all="ignore"):
        return floats(np.maximum(1 - within / errors**2, 0))


def _where_known(covariance: Matrix, errors: Vector) -> Matrix:
    is_known = ~np.isnan(errors)
    return np.where(np.outer(is_known, is_known), covariance, np.nan)
