"""The products of two parts of a design, each in the way that is fastest for their kinds."""

import numpy as np

from glmstats.core.arrays import Matrix, Vector, floats
from glmstats.design.binned import BrokenLines
from glmstats.design.parts import Bundle, Coded, Dense, Part, Single, Sparse

#: From this many numbers, one sparse product beats a count for each column. It also lets other threads run.
_AT_ONCE_FROM = 30_000


def cross(left: Part, right: Part, weights: Vector) -> Matrix:
    """left.T @ diag(weights) @ right, of shape (left.slots, right.slots)."""
    if isinstance(left, BrokenLines):
        return left.cross(right, weights)
    if isinstance(right, BrokenLines):
        return right.cross(left, weights).T
    if isinstance(left, Coded) and isinstance(right, Coded):
        cells = left.codes * right.slots
        cells += right.codes
        sums = np.bincount(cells, left.scaled(right.scaled(weights)), left.slots * right.slots)
        return floats(sums).reshape(left.slots, right.slots)
    if (
        isinstance(left, Dense)
        and isinstance(right, Coded | Bundle)
        and (left.slots - 2) * len(weights) > _AT_ONCE_FROM
    ):
        return right.totals(left.values, weights).T
    if isinstance(left, Dense) and (not isinstance(right, Dense) or left.slots == 1):
        return np.array([right.transposed_times(column * weights) for column in left.values.T])
    if isinstance(left, Dense) and isinstance(right, Dense) and left.slots <= right.slots:
        return floats((left.values.T * weights) @ right.values)
    if isinstance(left, Bundle) and not isinstance(right, Dense):
        return np.vstack([cross(member, right, weights) for member in left.members])
    if isinstance(right, Dense | Bundle):
        return cross(right, left, weights).T
    return floats((left.sparse().multiply(weights[:, None]).T @ right.sparse()).toarray())


def row_products(left: Single, right: Single, middle: Matrix) -> Vector:
    """left[i] @ middle @ right[i] for each row i. ``middle`` has shape (left.slots, right.slots)."""
    if isinstance(left, Coded) and isinstance(right, Coded):
        return left.scaled(right.scaled(middle[left.codes, right.codes]))
    if isinstance(right, Coded):
        return row_products(right, left, middle.T)
    if isinstance(left, Coded):
        left_product = (
            middle[left.codes] if left.values is None else middle[left.codes] * left.values[:, None]
        )
    elif isinstance(left, Dense) and left.values.strides[0] < left.values.strides[1]:
        left_product = (middle.T @ left.values.T).T  # in the memory order of the other operand
    else:
        left_product = left.values @ middle
    if isinstance(right, Sparse):
        return floats(right.values.multiply(left_product).sum(axis=1))
    return floats(np.einsum("ij,ij->i", left_product, right.values))
