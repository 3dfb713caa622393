"""A rule, such as "age is at least 80 and smoker = yes": as a term of a formula, and in words."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from glmstats.core import text
from glmstats.core.arguments import Level
from glmstats.core.arrays import int_if_whole
from glmstats.design.formula.expressions import Call, Constant, Expression, Name, walk, written
from glmstats.design.formula.levels import MISSING
from glmstats.design.formula.parsing import Term

#: By the formula's function: its symbol, and its words.
_RELATIONS = {"equal": ("==", "="), "less": ("<", "is below"), "greater_equal": (">=", "is at least")}


class Condition(NamedTuple):
    name: str
    #: "equal", "less" or "greater_equal".
    relation: str
    value: Level

    @property
    def source(self) -> str:
        value = int_if_whole(float(self.value)) if isinstance(self.value, float) else self.value
        return f"{written(self.name)} {_RELATIONS[self.relation][0]} {value!r}"

    def words(self, labels: Mapping[str, str] = {}) -> str:
        name = self.name.removesuffix(f" {MISSING}")
        label = labels.get(name, name)
        if name != self.name:  # the indicator of a number's gaps
            return f"{label} is {'missing' if self.value else 'known'}"
        if self.value == MISSING:
            return f"{label} is missing"
        return f"{label} {_RELATIONS[self.relation][1]} {text.plain(self.value)}"


def in_words(conditions: Iterable[Condition], labels: Mapping[str, str] = {}) -> str:
    return " and ".join(condition.words(labels) for condition in conditions)


def rule_term(conditions: Iterable[Condition]) -> Term:
    """The term that is 1 where all the conditions hold."""
    tests = " & ".join(f"({condition.source})" for condition in conditions)
    return (Expression.parse(f"rule({tests})"),)


def conditions_of(term: Term) -> list[Condition]:
    """The conditions of a term from ``rule_term``. Any other term has none."""
    if len(term) != 1 or not term[0].calls("rule"):
        return []
    conditions = []
    for node in walk(term[0].node)[1:]:
        match node:
            case Call(relation, (Name(name), Constant(value))) if relation in _RELATIONS:
                conditions.append(Condition(name, relation, value))
            case Call(relation, (Name(name), Call("negative", (Constant(size),)))) if relation in _RELATIONS:
                conditions.append(Condition(name, relation, -size))
            case Call(function) if function not in ("logical_and", "negative"):
                return []
    return sorted(conditions, key=lambda condition: term[0].source.find(condition.source))


def is_rule(term: Term) -> bool:
    return bool(conditions_of(term))
