"""Interprets an expression on columns, with its exact derivative where one is asked for."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from glmstats.core.arrays import Indices, Vector, floats
from glmstats.core.errors import InputError, in_rows, listing, nearest
from glmstats.design.binned import Lookup
from glmstats.design.columns import Categories, Columns, Kind
from glmstats.design.formula.bands import OUTSIDE
from glmstats.design.formula.expressions import Call, Constant, Expression, Name, Node, walk
from glmstats.design.formula.functions import FUNCTIONS, SUMMARIES
from glmstats.design.formula.levels import as_number, as_numbers, positions
from glmstats.design.formula.transforms import BANDING, BINNABLE, TRANSFORMS, derivative
from glmstats.design.splines.basis import State, between_knots, is_broken_line, spline_lookup
from glmstats.design.values import Values

type Learner = Callable[[Call, Vector, dict[str, State]], Values]


class UndefinedError(InputError):
    """An expression has no finite value in some rows."""


class _Dual(NamedTuple):
    """A value, and its derivative or None where that is zero."""

    value: Any
    slope: Any = None


@dataclass(frozen=True)
class Evaluator:
    """Evaluates expressions on complete rows.

    ``state`` holds what transforms and summaries have learned, by the text of their call. While
    ``learning``, whatever it lacks is learned from these rows and added to it.
    """

    columns: Columns
    state: dict[str, State]
    learning: bool = False
    frequencies: Vector | None = None
    #: For streamed data: from a call, its argument in these rows and the state, the values of all rows.
    learner: Learner | None = None
    #: Whether these are only some of the rows, and so may lack a level that is compared with.
    is_partial: bool = False
    #: A predictor is ranked once, and placed among its knots once, for all the curves that are made of it.
    _learned_from: dict[Node, Values] = field(default_factory=dict, init=False)
    _bins: dict[tuple[Node, bytes], tuple[Indices, Vector]] = field(default_factory=dict, init=False)

    def values(self, node: Node, label: str) -> Any:
        """Categories, a vector, or a basis with a row for each of its columns."""
        if isinstance(node, Name):
            return self.columns[node.column]
        with np.errstate(all="ignore"):
            values = self._evaluate(node, None).value
            if isinstance(node, Call) and node.function in BANDING:
                levels = (*self.state[node.text]["bands"], OUTSIDE)
                codes = np.nan_to_num(values, nan=len(levels)).astype(np.intp) - 1
                return Categories(
                    codes, levels if np.isnan(values).any() else levels[:-1], declared=True, ordered=True
                )
            return self._finite(values, node, label)

    def basis(self, node: Node, label: str) -> Any:
        """As ``values``, except that a broken line, or a binned curve on many rows, is a ``Lookup``."""
        if not isinstance(node, Call) or node.function not in BINNABLE:
            return self.values(node, label)
        (argument,) = node.arguments
        x = self.numbers(argument, label)
        if self.learning and node.text not in self.state:
            self.state[node.text] = self._learn(node, x)
        state = self.state[node.text]
        if not is_broken_line(state):
            return spline_lookup(x, state) or self.values(node, label)
        knots = floats(state["knots"][1:-1])
        if (key := (argument, knots.tobytes())) not in self._bins:
            self._bins[key] = between_knots(x, knots)
        return Lookup(floats(state["mix"]), *self._bins[key])

    def numbers(self, node: Node, label: str) -> Vector:
        """The values of an expression that has to be one numeric column."""
        values = as_numbers(self.values(node, label), label, self.columns.labels)
        if values.ndim != 1:
            raise InputError(f"{label} gives several columns, but only one can stand there.")
        return values

    def slopes(self, expression: Expression, variable: str) -> Vector | None:
        """The derivative of the values by one variable, or None if they only change in steps."""
        with np.errstate(all="ignore"):
            value, slope = self._evaluate(expression.node, variable)
        if slope is None:
            return None
        return np.broadcast_to(np.asarray(slope, dtype=np.float64), np.shape(value))

    def kind(self, node: Node) -> Kind:
        """How the values print as factor levels."""
        if isinstance(node, Name):
            return self.columns.kinds.get(node.column, "float")
        if isinstance(node, Constant):
            return "int" if isinstance(node.value, int) else "float"
        kind = FUNCTIONS[node.function].kind if node.function in FUNCTIONS else "float"
        if kind == "same" and node.function != "power":
            return "int" if all(self.kind(each) in ("int", "bool") for each in node.arguments) else "float"
        return "bool" if kind == "bool" else "float"

    def _finite(self, values: Any, node: Node, label: str) -> Vector:
        """The values as float64, with a constant repeated over the rows. Refuses text, NaN and infinity."""
        if isinstance(values, str):
            raise InputError(f"{label} is a text, not a column. Leave out the quotes, or use backticks.")
        values = np.full(len(self.columns), float(values)) if np.ndim(values) == 0 else values
        if not np.isfinite(values).all():
            wrong = ~np.isfinite(np.atleast_2d(values)).all(axis=0)
            names = [each.column for each in walk(node) if isinstance(each, Name)]
            source = self.columns[names[0]] if len(set(names)) == 1 else None
            shown = source.labels() if isinstance(source, Categories) else source
            raise UndefinedError(
                f"{label} is undefined or infinite {in_rows(wrong, self.columns.labels, shown)}. Correct "
                f"{listing(map(repr, dict.fromkeys(names)))} there, leave those rows out, or use "
                f"another transform."
            )
        return np.asarray(values, dtype=np.float64)

    def _evaluate(self, node: Node, variable: str | None) -> _Dual:
        """The value of a node on every row, and by the chain rule its derivative by ``variable``."""
        if isinstance(node, Constant):
            return _Dual(node.value if isinstance(node.value, str) else np.float64(node.value))
        if isinstance(node, Name):
            return _Dual(self.columns[node.column], 1.0 if node.column == variable else None)
        arguments = [self._evaluate(argument, variable) for argument in node.arguments]
        if node.function in ("equal", "not_equal") and (same := self._same_text(node, arguments)) is not None:
            holds = same if node.function == "equal" else ~same
            return _Dual(holds.astype(np.float64))
        values = [
            self._numeric(each.value, argument_node, node)
            for each, argument_node in zip(arguments, node.arguments, strict=True)
        ]
        if node.function not in FUNCTIONS:
            return self._learned(node, _Dual(self._finite(values[0], node, node.text), arguments[0].slope))
        function = FUNCTIONS[node.function]
        if function.partials is None and self._is_single_precision(node):
            # A step must fall where it does in the columns' own precision: float32(0.1) is not above 0.1.
            values = [np.float32(value).astype(np.float64) for value in values]
        slope = None
        if function.partials is not None and any(each.slope is not None for each in arguments):
            pairs = zip(function.partials(*values), arguments, strict=True)
            slope = sum(
                np.where(partial == 0, 0.0, partial * each.slope)
                for partial, each in pairs
                if each.slope is not None
            )
        return _Dual(function.apply(*values), slope)

    def _is_single_precision(self, node: Call) -> bool:
        kinds = {self.columns.kinds.get(each.column) for each in walk(node) if isinstance(each, Name)}
        return "float32" in kinds and kinds <= {"float32", "bool", "text"}

    def _numeric(self, value: Any, node: Node, call: Call) -> Any:
        if isinstance(value, str):
            raise InputError(
                f"{call.text} uses the text {value!r} as a number. Text only compares, by == or !=."
            )
        return as_numbers(value, node.column, self.columns.labels) if isinstance(node, Name) else value

    def _same_text(self, node: Call, arguments: list[_Dual]) -> Any:
        """The mask of rows where the two arguments are equal, if either is text. None if both are numbers."""
        left, right = sorted(
            (each.value for each in arguments), key=lambda value: not isinstance(value, Categories)
        )
        if not isinstance(left, Categories):
            if not isinstance(left, str) and not isinstance(right, str):
                return None
            left, right = (as_number(side) if isinstance(side, str) else side for side in (left, right))
            if self.learning and (left is None or right is None):
                raise InputError(f"{node.text} compares numbers with a text. Compare them with a number.")
            return np.equal(np.nan if left is None else left, np.nan if right is None else right)
        if isinstance(right, Categories):
            return positions(left.levels, right.levels)[left.codes] == right.codes
        if np.ndim(right):
            return as_numbers(left, node.text, self.columns.labels) == right
        position = positions([right], left.levels)[0]
        if position < 0 and self.learning and not self.is_partial:
            raise InputError(
                f"{node.text} compares with a level that the column does not have."
                f"{nearest(str(right), map(str, left.levels))} Its levels are "
                f"{listing(map(repr, left.levels))}."
            )
        return left.codes == position

    def _learned(self, node: Call, argument: _Dual) -> _Dual:
        """Apply a summary or a transform, after learning its state from these rows if that is still to do."""
        if node.function not in SUMMARIES and node.function not in TRANSFORMS:
            raise InputError(
                f"{node.text} cannot stand there: cbind() is an outcome, and offset() a whole term."
            )
        if self.learning and node.text not in self.state:
            self.state[node.text] = self._learn(node, argument.value)
        state = self.state[node.text]
        if node.function in SUMMARIES:
            return _Dual(np.float64(state["value"]))
        transform = TRANSFORMS[node.function]
        x, slope = argument
        if node.function in BANDING:
            if self._is_single_precision(node):  # float32(0.1) is on a break of 0.1, and not above it
                state = state | {"breaks": np.array(state["breaks"], dtype=np.float32).tolist()}
                x = x.astype(np.float32)
            if (is_outside := np.isnan(numbers := transform.apply(x, state))).any() and self.learning:
                raise InputError(
                    f"{node.text} has no band for the value {in_rows(is_outside, self.columns.labels, x)}. "
                    "Widen the outer breaks, as with -inf and inf, or set include_lowest=True."
                )
            return _Dual(numbers)
        return _Dual(
            transform.apply(x, state), None if slope is None else derivative(transform, x, state) * slope
        )

    def _learn(self, node: Call, x: Vector) -> State:
        if self.learner is None:
            values = self._learned_from.setdefault(node.arguments[0], Values(x, self.frequencies))
        else:
            values = self.learner(node, x, self.state)
        if node.function in SUMMARIES:
            return {"value": SUMMARIES[node.function](values)}
        positional, by_name = node.options
        try:
            return TRANSFORMS[node.function].learn(values, *positional, **dict(by_name))
        except (TypeError, ValueError) as error:
            reason = re.sub(r"^\S+\(\) ", "it ", str(error))
            raise InputError(f"Cannot build {node.text}: {reason}.") from None


def has_steps(node: Node) -> bool:
    """Whether an expression can jump, so that its slope does not tell all of how it changes."""
    calls = [each.function for each in walk(node) if isinstance(each, Call)]
    return any(
        name in ("mod", *BANDING) or (name in FUNCTIONS and FUNCTIONS[name].partials is None)
        for name in calls
    )
