"""Degrees of freedom for bias-reduced cluster errors (Bell and McCaffrey 2002; Pustejovsky and Tipton 2018).

The estimated covariance of two functions s and t is a quadratic form in the errors, with a matrix P_st that
has a row and a column for each cluster. Its first two moments are matched to those of a Wishart matrix.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from glmstats.core.arrays import Indices, Matrix, SparseMatrix, Vector, dense, floats
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded
from glmstats.engine import passes
from glmstats.engine.cholesky import Cholesky
from glmstats.models.variance.base import FReference, in_dense_pieces

#: The terms between clusters are left out where they would take more operations than this. That takes
#: hundreds of clusters, and they then change the degrees of freedom by about one.
_MOST_WORK = 3e10
#: Up to this many coefficients the summary is exact. Its size grows as their fourth power.
_MOST_EXACT = 20


@dataclass(frozen=True, kw_only=True)
class Satterthwaite:
    """From the directions of the clusters that were diagonalised, less those of leverage 1."""

    directions: SparseMatrix | Matrix
    leverage: Vector
    #: Each direction's cluster, counted from 0.
    owners: Indices
    inverse: Matrix
    #: The metric of the directions, and the coefficients' covariance under the working model. Both are the
    #: inverse, unless there are sampling weights.
    metric: Matrix
    covariance: Matrix
    #: The number of other clusters, and their share of that covariance, which they bear evenly.
    light_clusters: int
    light_covariance: Matrix | None

    @cached_property
    def _clusters(self) -> int:
        return int(self.owners.max(initial=-1)) + 1

    def _loadings(self, functions: Matrix) -> tuple[Matrix, Matrix]:
        """The functions' weights on the directions' errors; and their covariance from the other clusters."""
        moves = np.zeros((len(self.metric), len(functions)))
        moves[-len(self.inverse) :] = self.inverse @ functions.T
        light = np.zeros((len(functions), len(functions)))
        if self.light_covariance is not None:
            light = functions @ self.light_covariance @ functions.T
        return floats(self.directions @ moves), light

    def _affords(self, pairs: int) -> bool:
        sizes = (self._clusters, len(self.metric))
        return pairs * min(sizes) ** 2 * max(sizes) <= _MOST_WORK

    def df(self, functions: Design) -> Vector:
        with_cross_terms = self._affords(functions.size)
        return floats([self._wishart_df(function[None], with_cross_terms) for function in functions.dense()])

    def joint(self, functions: Matrix, gaps: Vector) -> FReference:
        """Hotelling's T-squared, as in the test that Pustejovsky and Tipton (2018) call HTZ."""
        df = self._wishart_df(functions, self._affords(len(functions) ** 2))
        spare = df - len(functions) + 1
        return FReference(spare / df, spare)

    def _wishart_df(self, functions: Matrix, with_cross_terms: bool) -> float:
        """q (q + 1) over the total variance of the q functions' standardised covariance."""
        count = len(functions)
        loadings, light = self._loadings(functions)
        expected = Cholesky.in_order(loadings.T @ loadings + light)
        if expected is None:
            return np.nan
        loadings = expected.half_solve(loadings.T).T
        light = expected.half_solve(expected.half_solve(light).T)
        variance = self._within_clusters(loadings) + _total_variance(light) / max(self.light_clusters - 1, 1)
        if with_cross_terms and self._clusters:
            variance += self._between_clusters(loadings)
        return count * (count + 1) / variance

    def _within_clusters(self, loadings: Matrix, weights: Vector | float = 1.0) -> float:
        """The variance's terms from the diagonals of the P_st. ``loadings`` is directions by functions."""
        by_cluster = Coded(self.owners, self._clusters)
        traces = by_cluster.transposed_times(weights * (loadings**2).sum(axis=1))
        squares = sum(
            float((by_cluster.totals(loadings, weights * column) ** 2).sum()) for column in loadings.T
        )
        return squares + float(traces @ traces)

    def _adjusted_sums(self, loadings: Matrix) -> Matrix:
        """m, by function and cluster, such that P_st[g, h] = -m[s, g] @ metric @ m[t, h] off the diagonal."""
        adjusted = loadings / np.sqrt(1 - self.leverage)[:, None]
        by_cluster = (Coded(self.owners, self._clusters, column).sparse() for column in adjusted.T)
        return floats([dense(each.T @ self.directions) for each in by_cluster])

    def _forms(self, loadings: Matrix, weights: Vector | float) -> Matrix:
        """For each cluster, the weighted sum over its directions of the loadings' products."""
        by_cluster = Coded(self.owners, self._clusters)
        return np.stack([by_cluster.totals(loadings, weights * column) for column in loadings.T], axis=1)

    def _between_clusters(self, loadings: Matrix) -> float:
        """The terms off those diagonals."""
        right = self._adjusted_sums(loadings)
        left = right @ self.metric
        every = _trace_of_squares(np.hstack(list(left)), np.hstack(list(right)))
        every += sum(_trace_of_squares(one, right) for one in left)
        return every - self._within_clusters(loadings, self.leverage / (1 - self.leverage))

    @cached_property
    def summary(self) -> ClusterMoments:
        factor = Cholesky.in_order(self.covariance) or Cholesky.damped(self.covariance, in_order=True)
        assert factor is not None
        root = factor.lower
        # Every function is a mixture of these, which are uncorrelated and have a variance of 1.
        loadings, light = self._loadings(factor.half_solve(np.eye(len(root))))
        mean = loadings.T @ loadings + light
        if len(root) <= _MOST_EXACT:
            spread = self._exact_spread(loadings, light)
        else:
            mean = root @ mean @ root.T
            spread = root @ self._rough_spread(loadings, light) @ root.T
        return ClusterMoments(
            root=root if len(root) <= _MOST_EXACT else None,
            mean=(mean + mean.T) / 2,
            spread=(spread + spread.T) / 2,
        )

    def _exact_spread(self, loadings: Matrix, light: Matrix) -> Matrix:
        """The sum of the squares of a function's P, as a form in the products of pairs of its weights."""
        of_light = in_pairs(light)
        spread = np.outer(of_light, of_light) / max(self.light_clusters - 1, 1)
        if self._clusters == 0:
            return spread
        diagonal = in_pairs(self._forms(loadings, 1.0))
        counted_twice = in_pairs(self._forms(loadings, self.leverage / (1 - self.leverage)))
        right = self._adjusted_sums(loadings)
        products = in_pairs(np.einsum("sga,tgb->abst", right @ self.metric, right, optimize=True))
        every = np.tensordot(products, products, ([0, 1], [1, 0]))
        return floats(spread + diagonal.T @ diagonal + every - counted_twice.T @ counted_twice)

    def _rough_spread(self, loadings: Matrix, light: Matrix) -> Matrix:
        """A form in the weights themselves, whose ratio to the mean is about 1 / df, or more.

        Each cluster's share of a variance is bounded by Cauchy and Schwarz. It is exact if all are alike.
        """
        in_order = loadings[np.argsort(self.owners, kind="stable")]
        pieces = []
        for own in np.split(in_order, np.cumsum(np.bincount(self.owners))[:-1]):
            shares, rotation = np.linalg.eigh(own @ own.T)
            shares = np.clip(shares, 0, 0.99)  # from a half on, one degree of freedom is left
            pieces.append((rotation * np.sqrt(shares / (1 - shares))).T @ own)
        scaled = np.vstack(pieces)
        return floats(scaled.T @ scaled + light @ light / max(self.light_clusters - 1, 1))


def _trace_of_squares(left: Matrix, right: Matrix) -> float:
    """The trace of the square of left @ right', through the smaller product; summed over a stack of them."""
    products = left @ right.mT if left.shape[0] < left.shape[1] else right.mT @ left
    return float((products * products.mT).sum())


def _total_variance(mean: Matrix) -> float:
    """The summed variances of the entries of a Wishart matrix with this mean, on one degree of freedom."""
    return float((mean**2).sum() + np.trace(mean) ** 2)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusterMoments:
    """The mean of a function's estimated variance, and half its variance, as forms in the function's weights.

    With a ``root``, the weights are first multiplied by it, and ``spread`` is a form in their products in
    pairs. That is exact. Without, it is a form in the weights, and its ratio to the mean stands for 1 / df.
    Neither depends on how the model's columns were coded.
    """

    root: Matrix | None
    mean: Matrix
    spread: Matrix

    @property
    def summary(self) -> Self:
        return self

    def df(self, functions: Design) -> Vector:
        with np.errstate(all="ignore"):
            if self.root is not None:
                df = in_dense_pieces(functions, self._exact_df, len(self.spread))
            else:
                df = passes.quadratic_forms(functions, self.mean) / passes.quadratic_forms(
                    functions, self.spread
                )
        return np.maximum(df, 1)

    def _exact_df(self, functions: Matrix) -> Vector:
        assert self.root is not None
        weights = functions @ self.root
        first, second = np.triu_indices(weights.shape[1])
        pairs = weights[:, first] * weights[:, second]
        return floats((pairs @ in_pairs(self.mean)) ** 2 / np.einsum("ij,ij->i", pairs @ self.spread, pairs))

    def joint(self, functions: Matrix, gaps: Vector) -> FReference:
        """There is no test, since that of several functions needs the clusters."""
        return FReference(np.nan, np.nan)


def in_pairs(forms: Matrix) -> Matrix:
    """Quadratic forms, on the last two axes, as the coefficients of u[i] * u[j] for i <= j."""
    first, second = np.triu_indices(forms.shape[-1])
    return floats(forms[..., first, second] + (first != second) * forms[..., second, first])
