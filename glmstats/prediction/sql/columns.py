"""A table's columns as a model reads them: filled, held in range, transformed and matched to levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from glmstats.core.arguments import Level
from glmstats.design.formula.expressions import Call, Constant, Name, Node
from glmstats.design.formula.functions import FUNCTIONS, SUMMARIES
from glmstats.design.formula.levels import as_number, positions
from glmstats.design.formula.transforms import BANDING
from glmstats.design.splines.basis import State
from glmstats.models.rows.missing import Filling
from glmstats.prediction.sql.functions import call
from glmstats.prediction.sql.query import LARGEST, Query, case, literal, number

#: The code of a level that the model does not know.
NEW = -1


@dataclass(frozen=True, kw_only=True)
class TableColumns:
    """The counterpart of ``Evaluator``. Each method gives the name of a step."""

    query: Query
    filling: Filling
    state: Mapping[str, State]
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    #: Steps that stand in for columns.
    given: Mapping[str, str] = field(default_factory=dict)
    #: The steps without which a row has no prediction.
    required: list[str] = field(default_factory=list)

    def require(self, expression: str) -> str:
        self.required.append(step := self.query.step(expression))
        return step

    def _is_gap(self, name: str) -> str:
        """NULL or NaN. Databases that have a NaN sort it above every number."""
        return f"({self.query.read_is_null(name)} = 1 OR {self.query.read_number(name)} > 1.79e308)"

    def number(self, name: str) -> str:
        if name in self.given:
            value = self.given[name]
        elif name in self.filling.indicators:
            value = self.query.step(case([(self._is_gap(self.filling.indicators[name]), 1)], 0))
        else:
            read = self.query.read_number(name)
            branches = [(f"ABS({read}) <= {LARGEST}", read)]
            if (filled := as_number(self.filling.values.get(name, ""))) is not None:
                branches.append((self._is_gap(name), number(filled)))
            value = self.require(case(branches))
        if name not in self.ranges:
            return value
        low, high = map(number, self.ranges[name])
        return self.query.step(case([(f"{value} < {low}", low), (f"{value} > {high}", high)], value))

    def _may_be_text(self, node: Node) -> bool:
        if not isinstance(node, Name):
            return False
        is_number = node.column in (*self.ranges, *self.given, *self.filling.indicators)
        return not is_number and not isinstance(self.filling.values.get(node.column), float)

    def code(self, node: Node, levels: Sequence[Level]) -> str:
        """The position among some levels, or ``NEW``. The number 2 and the text "2" are one level."""
        if isinstance(node, Call) and node.function in BANDING:
            state = self.state[node.text]
            x = self.require(self.value(node.arguments[0]))
            bands = zip(_band_tests(x, state), positions(state["bands"], levels), strict=True)
            return self.query.step(case(bands, NEW))
        numbers = [as_number(level) for level in levels]
        by_number = [
            (number(value), code)
            for code, value in enumerate(numbers)
            if value is not None and (not isinstance(levels[code], str) or numbers.count(value) == 1)
        ]
        if not isinstance(node, Name) or not self._may_be_text(node):
            return self.query.step(case(by_number, NEW, of=self.require(self.value(node))))
        name = node.column
        filled = positions([self.filling.values[name]], levels)[0] if name in self.filling.values else "NULL"
        if by_number:
            code = case([(self._is_gap(name), filled)], case(by_number, NEW, of=self.query.read_number(name)))
        else:
            code = case([(f"{self.query.read_text(name)} IS NULL", filled)], NEW)
        by_text = [(literal(level), code) for code, level in enumerate(levels) if isinstance(level, str)]
        return self.require(case(by_text, code, of=self.query.read_text(name)) if by_text else code)

    def value(self, node: Node) -> str:
        if isinstance(node, Name):
            return self.number(node.column)
        if isinstance(node, Constant):
            value = as_number(node.value) if isinstance(node.value, str) else node.value
            # A text that spells no number equals none.
            return self.query.step(number(np.inf if value is None else value))
        if node.function in ("equal", "not_equal") and (same := self._same_text(*node.arguments)):
            return self.query.step(same if node.function == "equal" else f"1 - {same}")
        if node.function in FUNCTIONS:
            return call(self.query, node.function, *map(self.value, node.arguments))
        state = self.state[node.text]
        x = self.require(self.value(node.arguments[0]))
        if node.function in SUMMARIES:
            return self.query.step(number(state["value"]))
        if node.function in BANDING:
            return self.query.step(case((test, band) for band, test in enumerate(_band_tests(x, state), 1)))
        return call(self.query, "divide", f"{x} - {number(state['center'])}", number(state["scale"]))

    def _same_text(self, left: Node, right: Node) -> str | None:
        """1 where two sides are equal and 0 elsewhere; or None if they can only be numbers."""
        match left, right:
            case (Name() as name, Constant(level)) | (Constant(level), Name() as name):
                return case([(f"{self.code(name, [level])} = 0", 1)], 0)
            case Name(first), Name(second) if self._may_be_text(left) and self._may_be_text(right):
                same_number = f"{self.query.read_number(first)} = {self.query.read_number(second)}"
                self.code(left, [0])
                self.code(right, [0])
                return case([(f"{self._text(first)} = {self._text(second)} OR {same_number}", 1)], 0)
        return None

    def _text(self, name: str) -> str:
        return f"COALESCE({self.query.read_text(name)}, {literal(str(self.filling.values.get(name)))})"


def _band_tests(x: str, state: State) -> list[str]:
    breaks = [number(float(each)) for each in state["breaks"]]
    above, below = (">", "<=") if state["right"] else (">=", "<")
    lower = [f"{x} {above} {each}" for each in breaks[:-1]]
    upper = [f"{x} {below} {each}" for each in breaks[1:]]
    if state["closed"]:
        lower[0], upper[-1] = f"{x} >= {breaks[0]}", f"{x} <= {breaks[-1]}"
    return [f"{low} AND {high}" for low, high in zip(lower, upper, strict=True)]
