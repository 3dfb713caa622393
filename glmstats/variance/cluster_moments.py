"""The degrees of freedom of bias-reduced cluster errors, from sums over all the clusters."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from glmstats.arrays import Matrix, Vector, floats
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.variance.base import FReference, in_dense_pieces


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
