"""Multiplies the values of factors out into the columns of a design."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from glmstats.core.arrays import Indices, Vector
from glmstats.core.errors import InputError
from glmstats.design.binned import Binned, BrokenLines, Lookup
from glmstats.design.columns import Columns
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.parsing import MOST_COEFFICIENTS, Term, term_label
from glmstats.design.layout import Piece, Subterm
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded, Dense, Part

#: The most numbers that a formula may expand to, beyond the data's own: 8 GB.
MOST_NUMBERS = 10**9
#: A factor with no more columns than this is faster as numbers than as codes.
_FEW_COLUMNS = 2
#: Curves with no more numbers than this are faster as numbers than as bins. Ten times as many are, if
#: they have a fine grid of bins, which is slow to read.
_FEW_NUMBERS = 2_000_000
#: Codes take a slot for every combination of levels, so they are used only up to this many for each column.
_MOST_CELLS_PER_COLUMN = 8

#: Each factor's values: codes or numbers of shape (rows,), a basis of shape (columns, rows) or as a
#: ``Lookup``, or None for numbers that are already in ``Columns.block``. A new level's code is -1.
type FactorValues = dict[Expression, Any]


def assemble(
    subterms: Sequence[Subterm], values: FactorValues, columns: Columns, *, is_whole: bool
) -> Design:
    """The design of some subterms. ``is_whole`` says that they are all of the model's.

    Its parts are the columns' block, which is not copied; then dummies, as codes; then one dense part with
    all other columns; and then any binned curves.
    """
    size = len(columns)
    if is_whole:
        _check_size(subterms, values, size)
    dense_products: list[list[Vector]] = []  # for each dense column, the vectors to multiply
    coded: list[Coded] = []
    next_slot = 0 if columns.block is None else columns.block.slots
    # Each column's slot. The dense part's first slot is not known yet, so its columns count from -1 down.
    slots: list[int] = []
    taken: set[int] = set()
    binned: dict[type[Binned], dict[int, tuple[Lookup, ...]]] = {}  # each kind's terms, by their first column
    for subterm in subterms:
        if _is_in_block(subterm, values):
            slot = columns.slots[str(subterm.pieces[0].factor.expression.bare)]
            # A slot serves one column, so a second spelling, as in x + I(x), is copied.
            if slot not in taken:
                taken.add(slot)
                slots.append(slot)
                continue
        if lookups := _lookups(subterm, values):
            kind = BrokenLines if len(lookups) == 1 and lookups[0].shares is not None else Binned
            binned.setdefault(kind, {})[len(slots)] = lookups
            slots += [0] * len(subterm.columns)
            continue
        multiplicands, codes, cells = _crossing(subterm, values, columns)
        first_slots: dict[tuple[int, ...], int] = {}  # of the coded part for each product of vectors
        for choice in product(*reversed(multiplicands)):
            vectors = [each for each in choice if not isinstance(each, int)]
            if codes is None:
                dense_products.append(vectors)
                slots.append(-len(dense_products))
                continue
            if (key := tuple(map(id, vectors))) not in first_slots:
                first_slots[key] = next_slot
                next_slot += cells
                coded.append(Coded(codes, cells, _product(vectors, np.empty(size)) if vectors else None))
            slots.append(first_slots[key] + sum(each for each in choice if isinstance(each, int)))
    parts: list[Part] = [*coded] if columns.block is None else [columns.block, *coded]
    if dense_products:
        parts.append(_dense_part(dense_products, size))
    first_dense = next_slot
    next_slot += len(dense_products)
    for kind, terms in binned.items():
        parts.append(part := kind(tuple(terms.values())))
        for first, (start, end) in zip(terms, pairwise(part.ends), strict=True):
            slots[first : first + end - start] = range(next_slot + start, next_slot + end)
        next_slot += part.slots
    chosen = np.array(slots, dtype=np.intp)
    chosen = np.where(chosen < 0, first_dense - 1 - chosen, chosen)
    design = Design(size, tuple(parts), chosen, spans_references=is_whole)
    return design if is_whole else design.select(np.arange(design.width))


def worked_out(design: Design) -> Design:
    """For a design that will be read many times: with its binned curves as numbers, if those are few."""

    def fastest(part: Part) -> Part:
        if not isinstance(part, Binned):
            return part
        most = _FEW_NUMBERS * (10 if part.is_fine else 1)
        return Dense(part.values) if design.size * part.slots <= most else part

    return replace(design, parts=tuple(map(fastest, design.parts)))


def _lookups(subterm: Subterm, values: FactorValues) -> tuple[Lookup, ...]:
    """The subterm as a product of lookups, or nothing if it is not one."""
    lookups = []
    for factor, _ in subterm.pieces:
        column = values[factor.expression]
        if not (factor.is_centred or isinstance(column, Lookup)):
            return ()
        lookups.append(Lookup(factor.centred_dummies, column) if factor.is_centred else column)
    return () if all(factor.is_centred for factor, _ in subterm.pieces) else tuple(lookups)


def _is_in_block(subterm: Subterm, values: FactorValues) -> bool:
    """Whether the subterm is one numeric column that ``Columns.block`` already holds."""
    return len(subterm.pieces) == 1 and values[subterm.pieces[0].factor.expression] is None


def _dummies(subterm: Subterm) -> list[Piece]:
    """The pieces whose columns are indicators of levels."""
    return [
        piece
        for piece in subterm.pieces
        if piece.factor.levels is not None
        and not (piece.reduced and piece.factor.contrast)
        and not piece.factor.is_centred
    ]


def _stays_coded(subterm: Subterm) -> bool:
    dummies = _dummies(subterm)
    width = prod(factor.width(reduced) for factor, reduced in dummies)
    cells = prod(len(factor.fields) for factor, _ in dummies)
    return width > _FEW_COLUMNS and cells <= _MOST_CELLS_PER_COLUMN * width


class _Crossing(NamedTuple):
    """What a subterm multiplies. Each of its columns takes one entry from every list of ``multiplicands``.

    A cell is a combination of levels of the factors that stay coded. For levels i and j of two factors, the
    first of which has I levels, it is i + I j. A column is the product of its vectors in the rows whose cell
    is the sum of its integers, and 0 in the others.
    """

    #: A list for each piece, with an entry for each of its columns: a vector of shape (rows,), or for a
    #: coded factor the integer that the level adds to the cell.
    multiplicands: list[list[Any]]
    #: Each row's cell, or None if no factor stays coded.
    codes: Indices | None
    cells: int


def _crossing(subterm: Subterm, values: FactorValues, columns: Columns) -> _Crossing:
    as_codes = _stays_coded(subterm)
    multiplicands: list[list[Any]] = []
    codes = None
    cells = 1
    for factor, reduced in subterm.pieces:
        column = values[factor.expression]
        kept = factor.kept(reduced)
        if factor.levels is None:
            column = columns[str(factor.expression.bare)] if column is None else column
            basis = column.basis if isinstance(column, Lookup) else np.atleast_2d(np.asarray(column))
            multiplicands.append([basis[index] for index in kept])
        elif reduced and factor.contrast and kept:
            multiplicands.append([row[column] for row in factor.coding_matrix])
        elif factor.is_centred:
            multiplicands.append(list(factor.centred_dummies[column].T))
        elif as_codes:
            if factor.admits_new_levels and column.min(initial=0) < 0:
                multiplicands.append([column >= 0])
                column = np.maximum(column, 0)
            multiplicands.append([index * cells for index in kept])
            codes = column if codes is None else codes + column * cells
            cells *= len(factor.fields)
        else:
            multiplicands.append([column == index for index in kept])
    return _Crossing(multiplicands, codes, cells)


def _dense_part(products: list[list[Vector]], size: int) -> Dense:
    """A (size, len(products)) part, in which each column is the product of one list of vectors."""
    dense = np.empty((len(products), size))
    for target, vectors in zip(dense, products, strict=True):
        _product(vectors, target)
    return Dense(dense.T)


def _product(vectors: list[Vector], target: Vector) -> Vector:
    """Write the row-by-row product of the vectors into ``target``. That of no vectors is 1."""
    target[:] = vectors[0] if vectors else 1
    for vector in vectors[1:]:
        with np.errstate(over="ignore"):
            target *= vector
    return target


def _check_size(subterms: Sequence[Subterm], values: FactorValues, size: int) -> None:
    """Refuse a design of ``size`` rows that would store more than ``MOST_NUMBERS``."""
    if size * MOST_COEFFICIENTS <= MOST_NUMBERS:
        return
    stored: Counter[Term] = Counter()
    for subterm in subterms:
        if _is_in_block(subterm, values) or _lookups(subterm, values):
            continue
        vectors = len(subterm.columns)
        if _stays_coded(subterm):  # one vector then serves all the dummies
            vectors //= prod(factor.width(reduced) for factor, reduced in _dummies(subterm))
        stored[subterm.term] += vectors
    if size * stored.total() > MOST_NUMBERS:
        widest = term_label(stored.most_common(1)[0][0])
        raise InputError(
            f"The formula expands to {stored.total():,} numeric columns of {size:,} rows, more than "
            f"the limit of {MOST_NUMBERS:,} numbers; {widest!r} has the most. Use fewer terms."
        )
