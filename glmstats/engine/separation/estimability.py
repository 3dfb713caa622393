"""What aliasing and separation leave open: the directions in which the rows do not pin coefficients down."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from glmstats.core.arrays import Indices, Mask, Matrix, SparseMatrix, Vector, floats
from glmstats.design.matrix import Design
from glmstats.design.parts import Sparse
from glmstats.engine.basis import Conditioned, condition
from glmstats.engine.separation.cones import Cone

#: A product along a direction is zero when it cancels to this share of the size of its terms.
CANCELS = 1e-11


#: Rows that are this full are multiplied faster as dense ones, up to this many numbers.
_FULL = 0.5


_MOST_DENSE = 50_000_000


def _is_full(matrix: SparseMatrix) -> bool:
    return bool(matrix.nnz > _FULL * matrix.shape[0] * matrix.shape[1])


def products(rows: SparseMatrix, directions: SparseMatrix, tolerance: float = CANCELS) -> SparseMatrix:
    """rows @ directions, with the entries that are only rounding removed."""
    if _is_full(rows) and rows.shape[0] * directions.shape[1] <= _MOST_DENSE:
        return _dense_products(rows.toarray(), directions.toarray(), tolerance)
    product = (rows @ directions).tocsr()
    if directions.format == "csc" and np.diff(directions.indptr).max(initial=0) <= 1:  # nothing can cancel
        return product
    result = product.multiply(abs(product) > tolerance * (abs(rows) @ abs(directions))).tocsr()
    result.eliminate_zeros()
    return result


def _dense_products(rows: Matrix, directions: Matrix, tolerance: float) -> SparseMatrix:
    product = rows @ directions
    is_kept = np.abs(product) > np.abs(rows) @ (tolerance * np.abs(directions))
    columns = np.broadcast_to(np.arange(product.shape[1], dtype=np.int32), product.shape)[is_kept]
    starts = np.append(0, np.cumsum(np.count_nonzero(is_kept, axis=1))).astype(np.int32)
    return sparse.csr_array((product[is_kept], columns, starts), shape=product.shape)


def signed_moves(design: Design, signs: Vector, directions: SparseMatrix) -> SparseMatrix:
    """diag(signs) @ X @ directions: how far each direction moves each row towards its outcome."""
    if (
        not design.has_factors
        and design.row_size > _FULL * design.width
        and design.size * design.width <= _MOST_DENSE
    ):
        return _dense_products(design.dense() * signs[:, None], directions.toarray(), CANCELS)
    moves = products(design.sparse(), directions)
    moves.data *= signs.repeat(np.diff(moves.indptr))
    return moves


def independent_blocks(moves: SparseMatrix) -> Iterator[tuple[Indices, Indices, Matrix]]:
    """Split the matrix into groups that share no row or column: the rows, columns and entries of each."""
    lengths = np.diff(moves.indptr)
    if len(lengths) and lengths.min() > 0 and lengths.max() == moves.shape[1]:  # one row joins all columns
        yield np.arange(moves.shape[0]), np.arange(moves.shape[1]), moves.toarray()
        return
    pattern = (moves != 0).astype(np.float32)
    _, column_groups = connected_components(pattern.T @ pattern, directed=False)
    rows = np.flatnonzero(lengths)
    row_groups = column_groups[moves.indices[moves.indptr[rows]]]
    for group in np.unique(row_groups):
        group_rows = rows[row_groups == group]
        group_columns = np.flatnonzero(column_groups == group)
        yield group_rows, group_columns, moves[group_rows][:, group_columns].toarray()


@dataclass(frozen=True)
class NonEstimable:
    """The directions in which the rows do not pin the coefficients down, as sparse columns."""

    #: The columns that earlier ones determine on all rows.
    aliased: Indices
    #: For each aliased column, a direction that changes no row.
    null_space: SparseMatrix
    #: A basis of the directions that change only separated rows.
    separating_directions: SparseMatrix
    #: Combinations of those that raise the likelihood for ever. They span them all, and between
    #: them they show each sign that a coefficient can take.
    rays: SparseMatrix

    @classmethod
    def of_aliasing(cls, conditioned: Conditioned) -> NonEstimable | None:
        """Where no rows are separated. None if no column is aliased either."""
        if not conditioned.dependencies:
            return None
        aliased = np.array(sorted(conditioned.dependencies), dtype=np.intp)
        null_space = conditioned.null_vectors()
        return cls(aliased, null_space, null_space[:, :0], rays=_diagonal(np.zeros(0)))

    @classmethod
    def of(cls, conditioned: Conditioned, separated: Design, signs: Vector) -> NonEstimable:
        """From the analysis of the ordinary rows, and the separated rows with their separation signs."""
        dependent = np.array(sorted(conditioned.dependencies), dtype=np.intp)
        directions = conditioned.null_vectors()  # those that change no ordinary row
        moves = signed_moves(separated, signs, directions)
        sides, is_implied = _one_sided(moves)
        if is_implied.all():  # as for separated levels: each direction is by itself a ray, or moves no row
            separating, still = np.flatnonzero(sides), np.flatnonzero(sides == 0)
            rays = _diagonal(sides[separating])
            return cls(dependent[still], directions[:, still], directions[:, separating], rays)
        on_separated = condition(
            Design.of(moves.toarray()) if _is_full(moves) else Design(len(signs), (Sparse(moves),))
        )
        separating = on_separated.basis.kept
        is_full_rank = len(separating) == len(dependent)
        return cls(
            aliased=np.delete(dependent, separating),
            null_space=products(directions, on_separated.null_vectors()).tocsc(),
            separating_directions=directions[:, separating],
            rays=_rays(moves if is_full_rank else moves[:, separating], directions[:, separating]),
        )

    def without_separation(self) -> NonEstimable:
        """Only the aliasing."""
        return NonEstimable(
            self.aliased, self.null_space, self.separating_directions[:, :0], self.rays[:0, :0]
        )

    def infinite_part(self, rows: SparseMatrix) -> Vector:
        """What to add to each row's finite value: 0, an infinity, or NaN if the sign is open."""
        moves = products(products(rows, self.separating_directions), self.rays)
        row_of_move = np.arange(rows.shape[0]).repeat(np.diff(moves.indptr))
        with np.errstate(invalid="ignore"):  # infinities of both signs add up to NaN
            return floats(np.bincount(row_of_move, np.inf * moves.data, rows.shape[0]))


def _rays(moves: SparseMatrix, coefficients: SparseMatrix) -> SparseMatrix:
    """Directions d, as columns, that span the cone ``moves @ d >= 0``.

    Every sign that an entry of ``coefficients @ d`` takes in the cone is taken on one of them.
    """
    essential = _essential_rows(moves)
    # A direction that no row shares with another, like a separated level's, is a ray as it stands.
    lengths = np.diff(essential.indptr)
    is_single = lengths == 1
    is_shared = np.zeros(moves.shape[1], dtype=bool)
    is_shared[essential.indices[(~is_single).repeat(lengths)]] = True
    is_alone = is_single & ~is_shared[essential.indices[essential.indptr[:-1].clip(max=essential.nnz - 1)]]
    ray_groups = [essential[np.flatnonzero(is_alone)].T.tocsc()]
    for _, columns, block in independent_blocks(
        essential[np.flatnonzero(~is_alone)] if is_alone.any() else essential
    ):
        involved = coefficients[:, columns].tocsr()
        rays = Cone(block).spanning_rays(involved[np.flatnonzero(np.diff(involved.indptr))].toarray())
        nonzero = sparse.coo_array(rays)
        shape = (moves.shape[1], rays.shape[1])
        ray_groups.append(sparse.csc_array((nonzero.data, (columns[nonzero.row], nonzero.col)), shape=shape))
    return sparse.hstack(ray_groups, format="csc")


def _one_sided(moves: SparseMatrix) -> tuple[Vector, Mask]:
    """The sign to which rows with a single entry hold each direction, or 0; and the rows that these imply."""
    lengths = np.diff(moves.indptr)
    single = moves.indptr[np.flatnonzero(lengths == 1)]
    sides = np.zeros(moves.shape[1])
    if len(single) == 0:
        return sides, lengths == 0
    sides[moves.indices[single]] = np.sign(moves.data[single])
    agreeing = np.append(0, np.cumsum(np.sign(moves.data) == sides[moves.indices]))
    return sides, np.diff(agreeing[moves.indptr]) == lengths


def _diagonal(values: Vector) -> SparseMatrix:
    ends = np.arange(len(values) + 1)
    return sparse.csc_array((values, ends[:-1], ends), shape=(len(values),) * 2)


def _essential_rows(moves: SparseMatrix) -> SparseMatrix:
    """Drop the rows that rows with a single entry imply. Separated levels then form independent blocks."""
    sides, is_implied = _one_sided(moves)
    if not sides.any():
        return moves
    bounds = _diagonal(sides).T[np.flatnonzero(sides)]
    return sparse.vstack([bounds, moves[np.flatnonzero(~is_implied)]], format="csr")
