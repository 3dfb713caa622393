"""The linear predictor: the terms' sum, and what aliasing and separation add to it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmstats.core.arrays import SparseMatrix, Vector
from glmstats.design.encoder import Encoder
from glmstats.design.formula.expressions import Call
from glmstats.design.layout import Factor, Piece, Subterm
from glmstats.engine.separation.estimability import CANCELS
from glmstats.models.coefficients import OBEYS_ALIAS, Coefficients
from glmstats.prediction.sql.columns import NEW, TableColumns
from glmstats.prediction.sql.curves import curve
from glmstats.prediction.sql.query import INFINITE, LARGEST, case, joined, multipliable, number, total

#: From a weight for each column of a factor, their weighted sum.
type Combination = Callable[[Vector], str]


def lookup(code: str, values: Iterable[float], otherwise: float = 0.0) -> str:
    """The value at each row's code."""
    branches = [(place, number(value)) for place, value in enumerate(values) if value != otherwise]
    return case(branches, number(otherwise), of=code)


@dataclass(frozen=True, kw_only=True)
class Predictor:
    columns: TableColumns
    encoder: Encoder
    #: Codes that stand in for those of some factors.
    codes: Mapping[Factor, str]

    @cached_property
    def _combinations(self) -> dict[Factor, Combination]:
        held = replace(self.columns, ranges=self.encoder.ranges)
        return {factor: self._combination(factor, held) for factor in self.encoder.structure.factors}

    def _combination(self, factor: Factor, columns: TableColumns) -> Combination:
        node = factor.expression.node
        if factor.levels is not None:
            code = self.codes.get(factor) or columns.code(node, factor.levels)
            if not factor.admits_new_levels:
                own = self.codes.get(factor) or self.columns.code(node, factor.levels)
                columns.require(f"NULLIF({own}, {NEW})")
            return lambda weights: lookup(code, weights)
        if factor.fields and isinstance(node, Call):
            x = columns.require(columns.value(node.arguments[0]))
            return curve(columns.query, node, self.encoder.state[node.text], x)
        value = columns.require(multipliable(columns.value(node), 1))
        return lambda weights: value if weights[0] == 1 else f"{number(weights[0])} * {value}"

    def _weighted(self, piece: Piece, weights: Vector) -> str:
        """The sum of a piece's columns with these weights."""
        factor, reduced = piece
        if reduced and factor.contrast:
            by_field = weights @ factor.coding_matrix
        else:
            by_field = np.zeros(factor.width(reduced=False))
            by_field[factor.kept(reduced)] = weights
        return self._combinations[factor](by_field - by_field.mean() if factor.is_centred else by_field)

    def _subterm(self, subterm: Subterm, weights: Vector) -> str:
        """The widest piece is summed first, at each combination of the others' columns."""
        if not subterm.pieces:
            return number(weights[0])
        if len(subterm.pieces) == 1:
            return self._weighted(subterm.pieces[0], weights)
        widths = [factor.width(reduced) for factor, reduced in subterm.pieces]
        *others, widest = np.argsort(widths, kind="stable").tolist()
        table = weights.reshape(widths, order="F").transpose(*others, widest)
        products = []
        for places in np.argwhere(table.any(axis=-1)):
            factors = [self._multiplicand(subterm, widest, table[*places])]
            for other, place in zip(others, places, strict=True):
                factors.append(self._multiplicand(subterm, other, np.eye(1, widths[other], place)[0]))
            products.append(" * ".join(factors))
        return total(products)

    def _multiplicand(self, subterm: Subterm, place: int, weights: Vector) -> str:
        piece = subterm.pieces[place]
        value = self._weighted(piece, weights)
        if piece.factor.levels is not None:
            return value
        return multipliable(self.columns.query.step(value), len(subterm.pieces))

    def _linear(self, weights: Vector) -> str:
        """The design's row, times a weight for each column."""
        return total(
            self._subterm(subterm, weights[subterm.columns])
            for subterm in self.encoder.structure.subterms
            if weights[subterm.columns].any()
        )

    def value(self, coefs: Coefficients, offset: str) -> str:
        step = self.columns.query.step
        _ = self._combinations  # a row needs even the predictors whose coefficients are 0
        eta = step(f"{self._linear(coefs.finite)} + {offset}")
        if (open_part := coefs.non_estimable) is None:
            return eta

        def design_column(place: int) -> str:
            return self._linear(np.eye(1, len(coefs.finite), place)[0])

        aliases = self._products(design_column, open_part.null_space, OBEYS_ALIAS)
        directions = self._products(design_column, open_part.separating_directions, CANCELS)
        moves = self._products(directions.__getitem__, open_part.rays, CANCELS)
        breaks_alias = joined("OR", [f"{each} <> 0" for each in aliases], "1 = 0")
        rises = joined("OR", [f"{each} > 0" for each in moves], "1 = 0")
        falls = joined("OR", [f"{offset} < -{LARGEST}", *(f"{each} < 0" for each in moves)], "")
        is_open = f"{eta} IS NULL OR {breaks_alias} OR ({rises} AND {falls})"
        return step(case([(is_open, "NULL"), (rises, INFINITE), (falls, f"-{INFINITE}")], eta))

    def _products(self, entry: Callable[[int], str], directions: SparseMatrix, tolerance: float) -> list[str]:
        """A row times each direction, or 0 where its summands cancel but for rounding."""
        products = []
        for direction in directions.T.toarray():
            summands = [f"{number(direction[at])} * {entry(int(at))}" for at in np.flatnonzero(direction)]
            product = total(summands)
            if len(summands) > 1:
                size = total(f"ABS({each})" for each in summands)
                is_real = f"ABS({product}) > {number(tolerance)} * {size}"
                product = self.columns.query.step(case([(is_real, product)], 0))
            products.append(product)
        return products
