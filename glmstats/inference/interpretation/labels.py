"""What variables and levels are called in tables, plots and sentences."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from glmstats.core import text
from glmstats.core.errors import InputError
from glmstats.core.tables import Line
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.transforms import BANDING
from glmstats.inference.interpretation.settings import Comparison
from glmstats.inference.variables import Setting
from glmstats.models.model import Model
from glmstats.models.rows.outcome import Outcome
from glmstats.models.rows.terms import Terms
from glmstats.models.words import EffectScale


class _Condition(Outcome):
    """A comparison, such as ``bmi >= 30``, says by itself what the event is."""

    def describe(self) -> str:
        return self.label


@dataclass(frozen=True)
class Labels:
    """Words by a variable's name, or by a level's, as in ``"race[2]"``."""

    words: Mapping[str, str]

    @classmethod
    def merged(cls, from_file: Mapping[str, str], given: Mapping[str, str] | None) -> Labels:
        if given is not None and not (
            isinstance(given, Mapping) and all(isinstance(each, str) for each in given.values())
        ):
            raise InputError(
                "labels takes words by name, as in {'bmi': 'Body mass index', 'race[1]': 'White'}."
            )
        return cls({**from_file, **(given or {})})

    @classmethod
    def of(
        cls, terms: Terms, given: Mapping[str, str] | None, borrowed: Mapping[str, str] | None = None
    ) -> Labels:
        """The labels ``borrowed`` from other models serve where this one's file had none."""
        labels = cls.merged({**(borrowed or {}), **terms.labels}, given)
        factors = (factor.expression for factor in terms.structure.factors if factor.expression.bare is None)
        return cls({each.label: labels.expression(each) for each in factors} | dict(labels.words))

    def variable(self, name: str) -> str:
        return self.words.get(name, name)

    def expression(self, expression: Expression) -> str:
        """A factor or its bands go by their column, and arithmetic loses its I()."""
        if expression.label in self.words:
            return self.words[expression.label]
        if expression.bare or (any(map(expression.calls, BANDING)) and len(expression.variables) == 1):
            return self.variable(expression.variables[0])
        return expression.label[2:-1] if expression.label.startswith("I(") else expression.label

    def level(self, name: str, value: object) -> str:
        return self.words.get(f"{name}[{text.plain(value)}]", text.level(value))

    def setting(self, at: Setting) -> str:
        return text.separated(
            f"{self.variable(name)} = {self.level(name, value)}" for name, value in at.items()
        )

    def renamed(self, outcome: Outcome) -> Outcome:
        if outcome.label.startswith("I(") and outcome.label not in self.words and outcome.event == "True":
            return _Condition(outcome.label[2:-1], outcome.event, outcome.classes)
        event = outcome.event and self.words.get(f"{outcome.label}[{outcome.event}]", outcome.event)
        return replace(outcome, label=self.variable(outcome.label), event=event)

    def outcome(self, outcome: Outcome) -> str:
        return self.renamed(outcome).describe()

    def modelled(self, model: Model) -> str:
        return model.words.modelled(self.renamed(model.terms.outcome))

    def line(self, comparison: Comparison, scale: EffectScale) -> Line:
        """Where a comparison stands in a table. A slope's unit is part of its heading."""
        term = (scale.label(comparison.variable),)
        name = scale.label(self.variable(comparison.variable))
        at = [f"{other}[{text.plain(value)}]" for other, value in comparison.at.items()]
        where = self.setting(comparison.at)
        if comparison.high is None:
            return Line(term, f"{name}, {comparison.in_round_unit.words}").beneath(
                where and f"at {where}", *at
            )
        level = comparison.sides[0]
        label = comparison.words if comparison.unit else self.level(comparison.variable, level)
        return Line(term, name).beneath(f"{label}, at {where}" if where else label, level, *at)
