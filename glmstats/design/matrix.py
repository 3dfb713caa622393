"""The design matrix, held as parts so that dummies and copies are never needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from math import prod

import numpy as np
lazy from scipy import sparse

from glmstats.core.arrays import Indices, Mask, Matrix, Rows, SparseMatrix, Vector, floats
from glmstats.design.binned import BrokenLines
from glmstats.design.parts import Bundle, Coded, Dense, Part, Single, Sparse
from glmstats.design.products import cross, row_products

#: The most combinations, and levels, in a bundle: its table must stay small beside a block of rows.
_BUNDLE_CELLS = 3000
_BUNDLE_SLOTS = 100
#: For the same reason, a bundle needs this many rows for each combination.
_ROWS_PER_CELL = 10
#: Up to this many vectors meet a factor one at a time. More are faster all at once.
_ONE_BY_ONE = 20


@dataclass(frozen=True, slots=True)
class Design:
    """A matrix whose columns are chosen slots of some parts.

    The products here are meant for one block of rows; ``engine.passes`` runs them over all rows.
    """

    size: int
    parts: tuple[Part, ...]
    #: The slot of each column, counting through the parts in order. None takes every slot as it comes.
    column_slots: Indices | None = None
    #: Whether the columns also span the indicators of the factor slots that are not chosen.
    spans_references: bool = False

    @classmethod
    def of(cls, matrix: Matrix) -> Design:
        """A plain matrix as a design."""
        return cls(len(matrix), (Dense(matrix),))

    @property
    def slots(self) -> int:
        return sum(part.slots for part in self.parts)

    @property
    def width(self) -> int:
        return self.slots if self.column_slots is None else len(self.column_slots)

    @property
    def row_size(self) -> int:
        """The numbers stored for each row."""
        return sum(part.row_size for part in self.parts)

    @property
    def _is_plain(self) -> bool:
        return self.column_slots is None and len(self.parts) == 1

    def _slot_of_column(self) -> Indices:
        """The slot of each column."""
        return np.arange(self.slots) if self.column_slots is None else self.column_slots

    def _column_of_slot(self) -> Indices:
        """Shape (slots,). A slot that is not chosen gets ``width``: a spare column, which callers drop."""
        width = self.width
        column_of_slot = np.full(self.slots, width)
        column_of_slot[self._slot_of_column()] = np.arange(width)
        return column_of_slot

    def _unbundled_parts(self) -> list[Single]:
        return [
            each for part in self.parts for each in (part.members if isinstance(part, Bundle) else [part])
        ]

    def bundled(self) -> Design:
        """The same matrix with its small factors bundled, which is faster over many rows."""
        others: list[tuple[Part, slice]] = []
        groups: list[list[tuple[Coded, slice]]] = [[]]
        most_cells = min(_BUNDLE_CELLS, self.size / _ROWS_PER_CELL)
        for part, span in sorted(_spans(self.parts), key=lambda pair: pair[0].slots):
            if not isinstance(part, Coded) or part.values is not None:
                others.append((part, span))
                continue
            sizes = [part.slots, *(member.slots for member, _ in groups[-1])]
            if groups[-1] and (prod(sizes) > most_cells or sum(sizes) > _BUNDLE_SLOTS):
                groups.append([])
            groups[-1].append((part, span))
        if max(map(len, groups)) < 2:
            return self
        members = [tuple(member for member, _ in group) for group in groups]
        parts = [part for part, _ in others] + [Bundle.of(each) if each[1:] else each[0] for each in members]
        order = np.concatenate([np.arange(self.slots)[span] for _, span in chain(others, *groups)])
        return replace(self, parts=tuple(parts), column_slots=np.argsort(order)[self._slot_of_column()])

    def rows(self, rows: Rows) -> Design:
        """Some rows. A slice makes no copy."""
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        return Design(
            size, tuple(part.rows(rows) for part in self.parts), self.column_slots, self.spans_references
        )

    def rows_in_place(self, rows: Indices) -> Design:
        """Like ``rows``, with no numbers copied until they are read."""
        parts = (
            part.rows_in_place(rows) if isinstance(part, Dense) else part.rows(rows) for part in self.parts
        )
        return replace(self, size=len(rows), parts=tuple(parts))

    def select(self, columns: Indices) -> Design:
        """Some columns, without a copy."""
        chosen = self._slot_of_column()[columns]
        used = np.zeros(self.slots, dtype=bool)
        used[chosen] = True
        parts = []
        kept = np.zeros(self.slots, dtype=bool)
        for part, span in _spans(self.parts):
            if used[span].any():
                parts.append(part)
                kept[span] = True
        return Design(self.size, tuple(parts), (np.cumsum(kept) - 1)[chosen])

    def narrowed(self, columns: Indices) -> Design:
        """Some columns, with the numbers among them copied, so that products skip the rest."""
        chosen = self._slot_of_column()[columns]
        used = np.bincount(chosen, minlength=self.slots) > 0
        parts: list[Part] = []
        for part, span in _spans(self.parts):
            if isinstance(part, Dense | Sparse) and used[span].any():
                parts.append(part.columns(np.flatnonzero(used[span])))
            elif used[span].any():
                parts.append(part)
                used[span] = True
        return Design(self.size, tuple(parts), (np.cumsum(used) - 1)[chosen])

    def beside(self, other: Design) -> Design:
        """This design with another's columns after its own."""
        chosen = np.concatenate([self._slot_of_column(), self.slots + other._slot_of_column()])
        return replace(self, parts=self.parts + other.parts, column_slots=chosen)

    def column(self, index: int) -> Vector:
        """One column's values."""
        slot = int(self._slot_of_column()[index])
        part, span = next((part, span) for part, span in _spans(self.parts) if slot < span.stop)
        if isinstance(part, Dense):
            return part.column(slot - span.start)
        return part.times(floats(np.arange(part.slots) == slot - span.start))

    def times(self, beta: Vector) -> Vector:
        """X @ beta."""
        if self._is_plain:
            return self.parts[0].times(beta)
        if self.column_slots is not None:
            beta = floats(np.bincount(self.column_slots, beta, self.slots))
        products = (part.times(beta[span]) for part, span in _spans(self.parts))
        result = next(products, None)
        if result is None:
            return np.zeros(self.size)
        for product in products:
            result += product
        return result

    def transposed_times(self, values: Vector) -> Vector:
        """X.T @ values."""
        if self._is_plain:
            return self.parts[0].transposed_times(values)
        sums = np.concatenate([np.zeros(0), *(part.transposed_times(values) for part in self.parts)])
        return floats(sums if self.column_slots is None else sums[self.column_slots])

    def times_each(self, betas: Matrix) -> Matrix:
        """X @ beta for each row of ``betas``, as rows."""
        if len(betas) == 1:
            return self.times(betas[0])[None]
        on_slots = np.zeros((len(betas), self.slots))
        on_slots[:, self._slot_of_column()] = betas
        result = np.zeros((len(betas), self.size))
        for part, span in _spans(self.parts):
            if isinstance(part, Dense | Sparse) and part.slots > 1:
                result += on_slots[:, span] @ part.values.T
            elif isinstance(part, Coded) and len(betas) > _ONE_BY_ONE:
                result += part.scaled(on_slots[:, span].take(part.codes, axis=1))
            else:
                for target, beta in zip(result, on_slots[:, span], strict=True):
                    target += part.times(beta)
        return result

    def transposed_times_each(self, values: Matrix) -> Matrix:
        """X.T @ v for each row v of ``values``, as rows."""
        if len(values) == 1:
            return self.transposed_times(values[0])[None]
        sums = [np.zeros((len(values), 0))]
        for part in self.parts:
            if isinstance(part, Dense | Sparse) and not isinstance(part, BrokenLines):
                sums.append(values @ part.values)
            elif len(values) > _ONE_BY_ONE:
                sums.append(part.totals(values.T, np.ones(self.size)).T)
            else:
                sums.append(floats([part.transposed_times(each) for each in values]).reshape(-1, part.slots))
        return floats(np.hstack(sums)[:, self._slot_of_column()])

    def group_sums(self, values: Vector, groups: Indices, count: int) -> Matrix | SparseMatrix:
        """diag(values) @ X, added up within each of ``count`` groups: a row for each."""
        by_group = Coded(groups, count)
        if count * self.slots > 4 * self.size * self.row_size:
            # Many groups and many levels: each group touches few of the columns.
            return by_group.sparse().multiply(values[:, None]).T.tocsr() @ self.sparse()
        sums = np.hstack([np.zeros((count, 0)), *(cross(by_group, part, values) for part in self.parts)])
        return sums if self.column_slots is None else sums[:, self.column_slots]

    def squares(self, weights: Vector) -> Vector:
        """The diagonal of X.T @ diag(weights) @ X."""
        return floats(np.concatenate([part.squares(weights) for part in self.parts])[self._slot_of_column()])

    def gram_pieces(self, weights: Vector | None) -> list[Matrix]:
        """X.T @ diag(weights) @ X in a compact form that adds up over blocks of rows.

        There is a (left.slots, right.slots) array for each pair of parts, in the order of ``_pairs``. A coded
        part with itself gives only its diagonal.
        """
        if len(self.parts) == 1:
            return [self.parts[0].gram(weights)]
        row_weights = np.ones(self.size) if weights is None else weights
        return [
            left.gram(weights) if left_span == right_span else cross(left, right, row_weights)
            for left, left_span, right, right_span in _pairs(self.parts)
        ]

    @property
    def gram_size(self) -> int:
        """The numbers in ``gram_pieces``."""
        slots = [part.slots for part in self.parts]
        within_parts = sum(part.slots if isinstance(part, Coded) else part.slots**2 for part in self.parts)
        between_parts = (sum(slots) ** 2 - sum(count**2 for count in slots)) // 2
        return within_parts + between_parts

    def gram_from(self, pieces: Sequence[Matrix]) -> Matrix:
        """The (width, width) Gram matrix, from the result of ``gram_pieces``."""
        if self._is_plain and pieces[0].ndim == 2:
            return pieces[0]
        width = self.width
        gram = np.zeros((width + 1, width + 1))
        column_of_slot = self._column_of_slot()
        for (_, left_span, _, right_span), piece in zip(_pairs(self.parts), pieces, strict=True):
            if piece.ndim == 1:
                gram[column_of_slot[left_span], column_of_slot[left_span]] = piece
            else:
                rows = column_of_slot[left_span, None]
                columns = column_of_slot[right_span]
                gram[columns, rows] = piece
                gram[rows, columns] = piece
        return gram[:width, :width]

    def on_slots(self, matrix: Matrix) -> Matrix:
        """A (width, width) matrix as (slots, slots), with zeros at unused slots, for ``quadratic_forms``."""
        if self.column_slots is None:
            return matrix
        padded = np.zeros((self.slots, self.slots))
        padded[np.ix_(self.column_slots, self.column_slots)] = matrix
        return padded

    def quadratic_forms(self, on_slots: Matrix) -> Vector:
        """x @ matrix @ x for each row x, for a symmetric matrix."""
        result = np.zeros(self.size)
        for left, left_span, right, right_span in _pairs(self._unbundled_parts()):
            copies = 1 if left_span == right_span else 2
            result += copies * row_products(left, right, on_slots[left_span, right_span])
        return result

    def dense(self) -> Matrix:
        """The whole matrix. Only for few rows."""
        return self.parts[0].dense() if self._is_plain else self.transposed().T

    def transposed(self) -> Matrix:
        """A new array, with each column as a row."""
        if self.column_slots is None and self.parts:
            return np.concatenate(
                [part.dense().T for part in self.parts], out=np.empty((self.width, self.size))
            )
        result = np.empty((self.width + 1, self.size))
        column_of_slot = self._column_of_slot()
        for part, span in _spans(self.parts):
            result[column_of_slot[span]] = part.dense().T
        return result[:-1]

    def sparse(self) -> SparseMatrix:
        """The whole matrix in compressed rows."""
        stacked = sparse.hstack([part.sparse() for part in self.parts], format="csr")
        return stacked if self.column_slots is None else stacked[:, self.column_slots]

    @property
    def has_factors(self) -> bool:
        return any(
            isinstance(part, Bundle) or (isinstance(part, Coded) and part.values is None)
            for part in self.parts
        )

    def indicators(self) -> Iterator[tuple[Coded, Mask]]:
        """Each factor, with the slots whose indicators are in the span of the columns."""
        used = np.full(self.slots, self.spans_references)
        used[self._slot_of_column()] = True
        for part, span in _spans(self._unbundled_parts()):
            if isinstance(part, Coded) and part.values is None:
                yield part, used[span]


def _spans[Piece: Part](parts: Sequence[Piece]) -> Iterator[tuple[Piece, slice]]:
    """Each part with its slots."""
    for part, end in zip(parts, accumulate(part.slots for part in parts), strict=True):
        yield part, slice(end - part.slots, end)


def _pairs[Piece: Part](parts: Sequence[Piece]) -> Iterator[tuple[Piece, slice, Piece, slice]]:
    """Each part with itself and with every later one."""
    spans = list(_spans(parts))
    for first, (left, left_span) in enumerate(spans):
        for right, right_span in spans[first:]:
            yield left, left_span, right, right_span
