"""Which columns each term gets, and their names: formulaic's, in formulaic's order."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
lazy from formulaic.transforms.contrasts import ContrastsRegistry

from glmstats.core.arguments import Level
from glmstats.core.arrays import Indices, Matrix, floats
from glmstats.core.errors import InputError
from glmstats.design.formula.expressions import FULL_CODINGS, Expression
from glmstats.design.formula.parsing import MOST_COEFFICIENTS, Term, term_label

#: The most categorical factors in one interaction. Working out its columns doubles with each.
_MOST_CROSSED = 8
_MOST_CENTRED = 8


@dataclass(frozen=True)
class Factor:
    """An expression, with what the fitted rows showed about it."""

    expression: Expression
    #: The levels of a categorical factor, or the numbers of a basis's columns. One number has none.
    fields: tuple[str, ...] = ()
    levels: tuple[Level, ...] | None = None
    reference: int = 0
    #: Whether its columns add up to a constant, so that one is dropped beside an intercept.
    spans: bool = False

    @property
    def name(self) -> str:
        """Its column, or else its expression as written."""
        return self.expression.bare or self.expression.label

    @property
    def contrast(self) -> str | None:
        """The name of a coding other than dummies."""
        coding = self.expression.coding
        return (
            None
            if coding is None or coding.contrast in ("treatment", "sas", *FULL_CODINGS)
            else coding.contrast
        )

    @property
    def admits_new_levels(self) -> bool:
        """Whether its levels are shrunk towards 0, which is then the effect of a new one."""
        return self.expression.coding is not None and self.expression.coding.contrast in ("shrunk", "centred")

    @property
    def is_centred(self) -> bool:
        """Whether its dummies have their mean taken off. Many levels stay codes, and lose little by it."""
        coding = self.expression.coding
        return coding is not None and coding.contrast == "centred" and len(self.fields) <= _MOST_CENTRED

    @cached_property
    def centred_dummies(self) -> Matrix:
        """A row for each level, and a last one of zeros for a new level."""
        levels = len(self.fields)
        return np.vstack([np.eye(levels) - 1 / levels, np.zeros(levels)])

    @cached_property
    def _scheme(self) -> Any:
        return getattr(ContrastsRegistry, str(self.contrast))()

    @cached_property
    def coding_matrix(self) -> Matrix:
        """A row for each column of the reduced coding, with its value at each level."""
        return floats(self._scheme.get_coding_matrix(list(self.fields))).T

    def kept(self, reduced: bool) -> list[int]:
        """The levels or basis columns that get a coefficient."""
        return [index for index in range(len(self.fields) or 1) if not (reduced and index == self.reference)]

    def width(self, reduced: bool) -> int:
        columns = len(self.fields) or 1
        return columns - 1 if reduced else columns

    def names(self, reduced: bool) -> list[str]:
        label = self.expression.label
        if not self.fields:
            return [label]
        if reduced and self.contrast and len(self.fields) > 1:
            pattern = self._scheme.get_factor_format(self.fields)
            fields = self._scheme.get_coding_column_names(list(self.fields))
            return [pattern.format(name=label, field=field) for field in fields]
        mark = "T." if reduced and self.levels is not None else ""
        return [f"{label}[{mark}{self.fields[index]}]" for index in self.kept(reduced)]


class Piece(NamedTuple):
    """A factor as one subterm uses it: with all its columns, or ``reduced`` by its reference column."""

    factor: Factor
    reduced: bool


class Subterm(NamedTuple):
    """Adjacent columns of one term: every product of one column from each piece.

    The first piece varies fastest. ``a:b`` beside only an intercept has two subterms: reduced b, and
    reduced a by full b.
    """

    term: Term
    pieces: tuple[Piece, ...]
    columns: Indices

    @property
    def names(self) -> list[str]:
        choices = product(*(factor.names(reduced) for factor, reduced in reversed(self.pieces)))
        return [":".join(reversed(choice)) or "Intercept" for choice in choices]


type _Pieces = tuple[Piece, ...]


def lay_out(
    terms: tuple[Term, ...], factors: dict[Expression, Factor], absorbs_constant: bool
) -> tuple[Subterm, ...]:
    """Give each term the columns that add what earlier terms do not span."""
    spanned: set[frozenset[tuple[Expression, bool]]] = {frozenset()} if absorbs_constant else set()
    subterms: list[Subterm] = []
    width = 0
    for term in terms:
        term_factors = [factors[expression] for expression in term]
        if sum(factor.spans for factor in term_factors) > _MOST_CROSSED:
            raise InputError(f"{term_label(term)} crosses more than {_MOST_CROSSED} factors. Use fewer.")
        new_products = []
        # A factor that spans the constant splits into its reduced columns and that constant, None.
        alternatives = [
            (Piece(factor, reduced=True), None) if factor.spans else (Piece(factor, reduced=False),)
            for factor in term_factors
        ]
        for choice in product(*alternatives):
            pieces = tuple(piece for piece in choice if piece)
            if (key := frozenset((factor.expression, reduced) for factor, reduced in pieces)) not in spanned:
                spanned.add(key)
                new_products.append(pieces)
        for pieces in _merged(new_products):
            size = prod(factor.width(reduced) for factor, reduced in pieces)
            if width + size > max(MOST_COEFFICIENTS, len(terms)):  # a penalised matrix may be wider
                raise _too_wide(subterms, term, size)
            subterms.append(Subterm(term, pieces, np.arange(width, width + size)))
            width += size
    return tuple(subterms)


def _merged(products: list[_Pieces]) -> list[_Pieces]:
    """Shorten a list of products by the rule: P + P:(reduced a) spans the same columns as P:(full a)."""
    result: list[_Pieces] = []
    for longer in sorted(products, key=len):
        for shorter in result:
            extra = [piece for piece in longer if piece not in shorter]
            if len(longer) == len(shorter) + 1 and len(extra) == 1 and extra[0].reduced:
                joined = tuple(
                    Piece(piece.factor, reduced=False) if piece is extra[0] else piece for piece in longer
                )
                result = _merged([*(other for other in result if other is not shorter), joined])
                break
        else:
            result.append(longer)
    return result


def _too_wide(subterms: list[Subterm], term: Term, size: int) -> InputError:
    sizes = Counter({term: size})
    for subterm in subterms:
        sizes[subterm.term] += len(subterm.columns)
    widest, most = sizes.most_common(1)[0]
    return InputError(
        f"The model would have more than {MOST_COEFFICIENTS:,} coefficients; {term_label(widest)!r} alone "
        f"has {most:,}. Take out an identifier, group rare levels, or drop an interaction."
    )
