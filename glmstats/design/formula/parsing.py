"""From a formula's text to its outcome, terms and offsets.

formulaic parses the operators. They are expanded here, so that a formula that would explode is
refused before it does.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

lazy from formulaic.errors import FormulaicError
lazy from formulaic.parser import DefaultFormulaParser

from glmstats.core.errors import InputError
from glmstats.design.formula.expressions import Call, Constant, Expression, Masked
from glmstats.design.formula.shrunk_terms import STAND_IN, Grouping, shrunk_term, without_groupings

#: The most coefficients, and so the most terms, in a model. Its covariance then takes 800 MB.
MOST_COEFFICIENTS = 10_000
_LONGEST_TEXT = 500_000
#: Interactions of interactions are mostly repeats, so the pairs tried are bounded as well as those kept.
_MOST_PAIRS = 300_000

#: The factors that a term multiplies. The intercept has none.
type Term = tuple[Expression, ...]
type _Terms = dict[frozenset[Expression], Term]
_GROUPS = Expression(STAND_IN, STAND_IN, Constant(1), term="A random intercept")
_SETS = Expression("strata()", "strata()", Constant(1))
_STRATA = re.compile(r"\s*strata\s*\((.*)\)\s*")


def term_label(term: Term) -> str:
    if is_shrunk(term):
        return str(term[0].term)
    return ":".join(factor.label for factor in term) or "Intercept"


def is_shrunk(term: Term) -> bool:
    return bool(term) and term[0].term is not None


def term_variables(term: Term) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for factor in term for name in factor.variables))


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    outcome: Expression
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...] = ()
    #: Every column that the text names, even if only to remove it.
    mentioned: tuple[str, ...] = ()
    groupings: tuple[Grouping, ...] = ()
    #: The columns in ``strata()``, whose combinations are matched sets. Those take the intercept's place.
    sets: Grouping = ()

    @cached_property
    def factors(self) -> tuple[Expression, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        return term_variables(self.factors)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        names = term_variables((self.outcome, *self.factors, *self.offsets))
        return tuple(dict.fromkeys(chain(names, self.sets, *self.groupings)))

    @cached_property
    def main_effects(self) -> tuple[str, ...]:
        """The columns that enter as they stand."""
        alone = (term[0] for term in self.terms if len(term) == 1 and term[0].coding is None)
        return tuple(factor.bare for factor in alone if factor.bare is not None)


def parse_formula(text: str, available: tuple[str, ...]) -> Formula:
    """Parse a formula. A dot stands for the available columns that are not used elsewhere."""
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"The formula is longer than {_LONGEST_TEXT:,} characters. Use '.' for all columns.")
    return _parse(text, available if "." in text else ())


@lru_cache(maxsize=256)
def _parse(text: str, available: tuple[str, ...]) -> Formula:
    masked = Masked(text.replace("\n", " "))
    left, tilde, right = masked.text.partition("~")
    if not (tilde and left.strip() and right.strip()):
        raise InputError(f"The formula {text!r} needs an outcome, a ~ and predictors, as in 'y ~ x + z'.")
    outcome = masked.expression(left)
    right, groupings = without_groupings(masked, right)
    try:
        tree = DefaultFormulaParser().get_ast(right)
        expansion = _Expansion(masked, [name for name in available if name not in outcome.variables], text)
        terms = list(expansion.terms(tree).values())
    except FormulaicError, SyntaxError, RecursionError, MemoryError, IndexError:
        raise InputError(
            f"Cannot read the formula {text[:300]!r}. Check its operators and brackets, and put a "
            "column name that has spaces or punctuation in backticks: `body mass`."
        ) from None
    offsets = [_offset(term) for term in terms if any(factor.calls("offset") for factor in term)]
    # A dot must not also bring in a column that serves as an offset, as groups, or in a smooth.
    smooths = [term[0] for term in terms if term and term[0].calls("s")]
    sets = tuple(dict.fromkeys(expansion.sets))
    if any(_SETS in term and len(term) > 1 for term in terms):
        raise InputError("strata() cannot be part of an interaction. Add it as a term of its own.")
    taken = chain(term_variables((*offsets, *smooths)), sets, *groupings)
    left_out = {Expression.column(name) for name in taken} - expansion.named | {_GROUPS, _SETS}
    terms = [term for term in terms if term or not sets]
    terms = [
        term for term in terms if not any(factor.calls("offset") or factor in left_out for factor in term)
    ]
    if (outcome,) in terms:
        raise InputError(
            f"{outcome.label!r} is both the outcome and a predictor. Take it off the right side."
        )
    if sets and not terms:
        raise InputError(f"The formula {text!r} has no predictor to compare within the sets. Add one.")
    if not terms:
        raise InputError(
            f"The formula {text!r} has no terms. For a model with only an intercept write '~ 1'."
        )
    named = term_variables(tuple(sorted(expansion.named, key=lambda factor: factor.label)))
    return Formula(
        text,
        outcome,
        terms=tuple(sorted(terms, key=len)),
        offsets=tuple(offsets),
        mentioned=tuple(dict.fromkeys(chain(named, sets, *groupings))),
        groupings=tuple(groupings),
        sets=sets,
    )


def _offset(term: Term) -> Expression:
    node = term[0].node
    if len(term) > 1 or not isinstance(node, Call):
        raise InputError(f"{term_label(term)} puts an offset in an interaction. Add it as a term of its own.")
    inner = term[0].source.removeprefix("offset")
    return Expression(term[0].label, inner, node.arguments[0])


class _Expansion:
    """Expands formulaic's syntax tree into terms, in formulaic's order."""

    def __init__(self, masked: Masked, available: list[str], text: str) -> None:
        self.masked = masked
        self.available = available
        self.text = text
        #: The factors that the text spells out, as opposed to those that a dot brings.
        self.named: set[Expression] = set()
        self.sets: list[str] = []
        self.pairs = 0

    def terms(self, tree: Any) -> _Terms:
        steps = []  # a long sum is a deep tree, so its spine is walked without recursion
        while hasattr(tree, "operator") and tree.operator.symbol in "+-" and len(tree.args) == 2:
            steps.append((tree.operator.symbol, tree.args[1]))
            tree = tree.args[0]
        result = self._operation(tree) if hasattr(tree, "operator") else self._leaf(tree)
        for symbol, operand in reversed(steps):
            if symbol == "+":
                self._extend(result, self.terms(operand).values())
            else:
                for key in self.terms(operand):
                    result.pop(key, None)
        return result

    def _leaf(self, token: Any) -> _Terms:
        if token.token == "1":
            return {frozenset(): ()}
        if token.token == STAND_IN:
            return {frozenset([_GROUPS]): (_GROUPS,)}
        if match := _STRATA.fullmatch(token.token):
            if None in (names := [self.masked.expression(each).bare for each in match[1].split(",")]):
                raise InputError("strata() takes columns, as in strata(set) or strata(age_band, sex).")
            self.sets += map(str, names)
            return {frozenset([_SETS]): (_SETS,)}
        if (term := shrunk_term(self.masked, token.token)) is not None:
            self.named.update(term)
            return {frozenset(term): term}
        factor = self.masked.expression(token.token)
        if not factor.variables:
            raise InputError(
                f"{factor.label} in the formula is not a column. Put arithmetic inside I(), as in "
                "I(2 * x), and a name that is a number in backticks."
            )
        self.named.add(factor)
        return {frozenset([factor]): (factor,)}

    def _operation(self, tree: Any) -> _Terms:
        symbol = tree.operator.symbol
        if symbol == ".":
            return self._extend({}, ((Expression.column(name),) for name in self.available))
        if symbol in "+-":
            return self.terms(tree.args[0]) if symbol == "+" else {}
        if symbol == "**":
            return self._power(self.terms(tree.args[0]), getattr(tree.args[1], "token", ""))
        if symbol not in ("*", ":", "/", "in"):
            raise InputError(
                f"The formula has a {symbol} that cannot stand there. A model has one outcome, and a random "
                "intercept goes in brackets: (1 | g)."
            )
        left, right = (self.terms(side) for side in (tree.args[::-1] if symbol == "in" else tree.args))
        if symbol == ":":
            return self._extend({}, self._products(left.values(), right.values()))
        if symbol == "*":
            crossed = self._products(list(left.values()), right.values())
            return self._extend(self._extend(left, right.values()), crossed)
        parents = tuple(factor for term in left.values() for factor in term)
        return self._extend(left, self._products([parents], right.values()))

    def _power(self, base: _Terms, exponent: str) -> _Terms:
        if len(base) == 1:
            label = term_label(next(iter(base.values())))
            raise InputError(
                f"In a formula, {label}^{exponent} crosses {label} with itself, which changes nothing. "
                f"For the power write I({label}**{exponent}), or use poly({label}, {exponent})."
            )
        if not exponent.isdecimal() or int(exponent) < 1:
            raise InputError("A power of terms needs a positive whole number, as in (a + b + c)**2.")
        result = base
        for _ in range(min(int(exponent), len(base)) - 1):
            result = self._extend({}, self._products(result.values(), base.values()))
        return result

    def _products(self, left: Iterable[Term], right: Iterable[Term]) -> Iterable[Term]:
        for first in left:
            for second in right:
                self.pairs += 1
                if (
                    first
                    and second
                    and first != second
                    and (shrunk := [t for t in (first, second) if is_shrunk(t)])
                ):
                    raise InputError(
                        f"{term_label(shrunk[0])} cannot be part of an interaction. For a curve at each "
                        "level write s(x, by=g), and for a shrunk interaction add ti(x, z)."
                    )
                yield tuple(dict.fromkeys(first + second))

    def _extend(self, terms: _Terms, more: Iterable[Term]) -> _Terms:
        for term in more:
            terms.setdefault(frozenset(term), term)
            if len(terms) > MOST_COEFFICIENTS or self.pairs > _MOST_PAIRS:
                raise InputError(
                    f"The formula {self.text[:300]!r} expands to too many terms: the limit is "
                    f"{MOST_COEFFICIENTS:,}. Use fewer variables or interactions of lower order."
                )
        return terms


def outcome_of(text: str) -> Expression:
    """The outcome of a formula that is known to be sound."""
    masked = Masked(text.replace("\n", " "))
    return masked.expression(masked.text.partition("~")[0])
