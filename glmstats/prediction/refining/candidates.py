"""The terms that a refined model starts from, and those that it may add."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod

from glmstats.design.columns import Categories, Columns
from glmstats.design.encoder import Structure
from glmstats.design.formula.expressions import FULL_CODINGS, Coding, Expression, written
from glmstats.design.formula.levels import as_categories
from glmstats.design.formula.parsing import Term, term_variables
from glmstats.design.formula.shrunk_terms import Grouping, coded_as
from glmstats.design.layout import Factor
from glmstats.prediction.refining import constants

#: Every round of every fold asks for the same few calls.
_parsed = lru_cache(maxsize=4096)(Expression.parse)


@dataclass(frozen=True)
class CandidateTerms:
    """The predictors of a fit, as some of its rows have them."""

    structure: Structure
    columns: Columns
    #: Whether a factor with very many levels may become a random intercept.
    allows_groupings: bool
    searched: tuple[str, ...] | None
    #: The numbers that are held to a direction. Each enters by its line or its curve alone.
    monotone: Collection[str] = ()

    def _is_searched(self, name: str) -> bool:
        return self.searched is None or name in self.searched

    @cached_property
    def factors(self) -> dict[str, Expression]:
        """The predictors that are categorical, each as it was first written."""
        coded = {
            factor.expression.bare: factor.expression
            for factor in reversed(self.structure.factors)
            if factor.levels is not None and factor.expression.bare
        }
        return {
            name: coded.get(name, Expression.column(name))
            for name in self.structure.terms_by_variable
            if name in coded or isinstance(self.columns.values.get(name), Categories)
        }

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number of levels of each factor; and for each number, whether it has 1, 2 or more values."""
        sizes = {}
        for name in self.structure.terms_by_variable:
            column = self.columns[name]
            if name in self.factors or isinstance(column, Categories):
                sizes[name] = len(as_categories(column, "float", name).observed().levels)
            else:
                low, high = self.ranges[name]
                sizes[name] = 1 + (low < high) + bool(((column > low) & (column < high)).any())
        return sizes

    @cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return {
            name: (float(column.min()), float(column.max()))
            for name in self.structure.terms_by_variable
            if name not in self.factors and not isinstance(column := self.columns[name], Categories)
        }

    @cached_property
    def groupings(self) -> tuple[Grouping, ...]:
        many = [name for name in self.factors if self.sizes[name] > constants.MOST_LEVELS_AS_COLUMNS]
        return tuple((name,) for name in many) if self.allows_groupings else ()

    def _as_factor(self, expression: Expression, levels: int) -> Term:
        factor = coded_as(expression, "shrunk")
        is_group = levels > 2 and expression.bare is not None
        return (
            replace(factor, term=f"(1 | {written(factor.label)})" if is_group else self._typed(expression)),
        )

    def _typed(self, expression: Expression) -> str:
        if expression.bare in self.factors and isinstance(
            self.columns.values.get(expression.bare), Categories
        ):
            return written(expression.bare)
        return f"C({written(expression.bare)})" if expression.bare in self.factors else expression.spelled

    def _kept(self, factors: list[Factor]) -> Term | None:
        """One of the fit's own terms, with its factors shrunk. Its curves are left to be chosen afresh."""
        if any(factor.levels is None and factor.fields for factor in factors) or factors[0].expression.term:
            return None
        if len(factors) == 1:
            expression = factors[0].expression
            return (
                (expression,)
                if factors[0].levels is None
                else self._as_factor(expression, len(factors[0].fields))
            )
        first, *others = (
            each.expression if each.levels is None else coded_as(each.expression, "shrunk")
            for each in factors
        )
        return (replace(first, term=":".join(self._typed(each.expression) for each in factors)), *others)

    @cached_property
    def starting_terms(self) -> tuple[Term, ...]:
        """The intercept, the fit's own terms, and a main effect for each predictor that lacks one."""
        grouped = {name for (name,) in self.groupings}
        terms: dict[Term, None] = {(): None}
        for term in filter(None, self.structure.terms):
            kept = self._kept([self.structure.by_expression[expression] for expression in term])
            if kept is not None and {*grouped, *self.monotone}.isdisjoint(term_variables(term)):
                terms[kept] = None
        covered = grouped.union(*(term_variables(term) for term in terms if len(term) == 1))
        terms |= {
            self.main_effect(name): None for name in self.structure.terms_by_variable if name not in covered
        }
        return tuple(sorted(terms, key=len))

    def as_fixed(self, term: Term) -> Term:
        """One of the starting terms, with its factors coded as the fit had them."""
        fixed = {
            factor.expression.node: factor.expression
            for factor in self.structure.factors
            if factor.levels is not None
            and (factor.expression.coding or Coding()).contrast not in FULL_CODINGS
        }
        return tuple(
            fixed.get(each.node) or _parsed(self._typed(each)) if each.coding else replace(each, term=None)
            for each in term
        )

    def main_effect(self, name: str) -> Term:
        if name in self.factors:
            return self._as_factor(self.factors[name], self.sizes[name])
        return (Expression.column(name),)

    @cached_property
    def curves(self) -> list[Term]:
        terms: list[Term] = []
        for name in filter(self._is_searched, self.ranges):
            if self.sizes[name] > 2:
                label = f"s({written(name)})"
                curve = _parsed(f"ranked_curve({written(name)}, {constants.CURVE_WAVES})")
                terms.append((replace(curve, label=label, term=label),))
        return terms

    @cached_property
    def free(self) -> list[str]:
        """The predictors that may enter pairs and rules."""
        searched = filter(self._is_searched, self.sizes)
        return [name for name in searched if self.sizes[name] > 1 and name not in self.monotone]

    @cached_property
    def pairable(self) -> list[str]:
        return [name for name in self.free if self.sizes[name] <= constants.MOST_LEVELS_IN_PAIRS]

    def margin(self, name: str, waves: int) -> Expression:
        if name in self.factors:
            return coded_as(self.factors[name], "centred")
        waves = 1 if self.sizes[name] == 2 else waves
        return replace(_parsed(f"ranked_margin({written(name)}, {waves})"), label=name)

    def width(self, names: Iterable[str], waves: int) -> int:
        """The columns of a pair."""
        return prod(
            self.sizes[name] if name in self.factors or self.sizes[name] == 2 else waves for name in names
        )

    def pair(self, first: str, second: str, waves: int) -> Term:
        names = (self._typed(self.factors.get(name) or Expression.column(name)) for name in (first, second))
        label = f"ti({', '.join(names)})"
        return replace(self.margin(first, waves), term=label, label=f"{label}.{first}"), self.margin(
            second, waves
        )
