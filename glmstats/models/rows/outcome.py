"""Reads an outcome: checks it against its family, finds the event, or puts many classes in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from glmstats.core import text
from glmstats.core.arguments import Level
from glmstats.core.arrays import Mask, Vector, floats
from glmstats.core.errors import InputError, in_rows, listing, nearest
from glmstats.core.spelling import either, option
from glmstats.core.word_pairs import PAIRS, affirmative, folded
from glmstats.design.columns import Categories, Column, Kind
from glmstats.design.formula.levels import as_categories, as_number, as_numbers, positions, recode
from glmstats.engine.families.base import Family

#: The cube of a larger outcome, which a variance can be, would overflow.
_EXTREME = 1e90
#: An outcome with more classes than this is a measurement or an identifier.
MOST_CLASSES = 200


@dataclass(frozen=True)
class Outcome:
    """What is modelled. ``event`` is set for a binary outcome, and names the class that counts as 1."""

    label: str
    event: str | None = None
    #: The classes of an outcome that has more than two, in the model's order; or the two, the event last.
    classes: tuple[Level, ...] = ()

    def describe(self) -> str:
        return self.label if self.event is None else f"{self.label} = {self.event}"


class OutcomeReader(Protocol):
    """Turns an outcome's column into numbers."""

    @property
    def has_trials(self) -> bool:
        """Whether each observation falls in a class, so that a variance weight counts observations."""

    @property
    def takes_counts(self) -> bool:
        """Whether the outcome may be ``cbind(successes, failures)``."""

    def read(
        self, column: Column, kind: Kind, name: str, labels: Sequence[Any], has_weights: bool
    ) -> tuple[Vector, Outcome]: ...


class FamilyReader(NamedTuple):
    """Reads the outcome of a generalized linear model that is about to be fitted."""

    family: Family
    event: Any

    @property
    def has_trials(self) -> bool:
        return self.family.is_binomial

    @property
    def takes_counts(self) -> bool:
        return self.family.is_binomial and self.event is None

    def read(
        self, column: Column, kind: Kind, name: str, labels: Sequence[Any], has_weights: bool
    ) -> tuple[Vector, Outcome]:
        if self.family.is_binomial:
            return binomial_outcome(
                column, kind, name, labels, event=self.event, allows_shares=has_weights or self.family.quasi
            )
        if self.family.takes_two_classes and (self.event is not None or _is_two_words(column)):
            return binomial_outcome(column, kind, name, labels, event=self.event, allows_shares=False)
        if self.event is not None:
            raise InputError(
                f"event names a class of a binary outcome. Leave it out for the {self.family.name} family."
            )
        y = numeric_outcome(column, name, labels, self.family)
        if self.family.support[0] == 0 and not y.any():
            raise InputError(f"The outcome {name!r} is 0 in every row used, so there is nothing to model.")
        return y, Outcome(name)


class KnownReader(NamedTuple):
    """Reads more rows of an outcome that a model already knows. They need not hold every class."""

    outcome: Outcome
    family: Family | None

    @property
    def has_trials(self) -> bool:
        return self.family is None or self.family.is_binomial

    @property
    def takes_counts(self) -> bool:
        return True

    def read(
        self, column: Column, kind: Kind, name: str, labels: Sequence[Any], has_weights: bool
    ) -> tuple[Vector, Outcome]:
        outcome = self.outcome
        if self.family is not None and not self.family.is_binomial and outcome.event is None:
            return numeric_outcome(column, name, labels, self.family), outcome
        if (
            outcome.event in ("1", "True")
            and not isinstance(column, Categories)
            and not (column * (1 - column)).any()
        ):
            return column, outcome
        if outcome.event is None and not outcome.classes:
            _check_shares(y := as_numbers(column, name, labels), name, labels, True)
            return y, outcome
        observed = as_categories(column, kind, name).observed()
        known = outcome.classes or _with_other(observed.levels, str(outcome.event))
        alike = positions(list(map(folded, observed.levels)), list(map(folded, known)))
        exact = positions(observed.levels, known)
        spelled = [
            known[index] if index >= 0 else level
            for index, level in zip(np.where(exact < 0, alike, exact), observed.levels, strict=True)
        ]
        return floats(recode(Categories(observed.codes, tuple(spelled)), known, name, labels)), outcome


def _is_two_words(column: Column) -> bool:
    """Whether an outcome holds at most two classes, and neither is a number."""
    if not isinstance(column, Categories):
        return False
    words = set(map(folded, column.observed().levels))
    return len(words) <= 2 and all(as_number(word) is None for word in words)


def _with_other(levels: tuple[Level, ...], event: str) -> tuple[Level, ...]:
    """The two classes, for a model that knows only its event."""
    others = [level for level in levels if positions([folded(level)], [folded(event)])[0] < 0]
    return (others[0] if others else "", event)


def binomial_outcome(
    column: Column, kind: Kind, name: str, labels: Sequence[Any], event: Any, allows_shares: bool
) -> tuple[Vector, Outcome]:
    """The outcome as 0 and 1, or as shares of trials."""
    if not isinstance(column, Categories):
        low = column.min()
        high = column.max()
        is_binary = low >= 0 and high <= 1 and not column @ (1 - column)
        if event is None and is_binary and low < high:
            return column, Outcome(name, "True", (False, True)) if kind == "bool" else Outcome(
                name, "1", (0, 1)
            )
        if event is None and not is_binary:
            _check_shares(column, name, labels, allows_shares)
            return column, Outcome(name)
        column = as_categories(
            column, "int" if kind.startswith("float") and not (column % 1).any() else kind, name
        )
    classes = _classes(column.observed(), name, labels)
    index = _default_event(classes, name) if event is None else _chosen_event(classes.levels, event, name)
    pair = (classes.levels[1 - index], classes.levels[index])
    return (classes.codes == index).astype(np.float64), Outcome(name, str(pair[1]), pair)


def _check_shares(y: Vector, name: str, labels: Sequence[Any], allows_shares: bool) -> None:
    outside = (y < 0) | (y > 1)
    if outside.any() and len(values := np.unique(y)) == 2:
        raise _needs_event(name, *map(text.plain, values))
    if outside.any():
        raise InputError(
            f"The outcome {name!r} must lie between 0 and 1 for a binomial model, but is outside that "
            f"{in_rows(outside, labels, y)}. Correct those values, use cbind(successes, failures) for "
            f"grouped counts, or choose another {option('family')}."
        )
    if not allows_shares:
        raise InputError(
            f"The outcome {name!r} is a fraction {in_rows(y % 1 != 0, labels, y)}, but the number of trials "
            f"is unknown. Give it as {option('var_weights')}, or use the quasibinomial family for plain "
            "proportions."
        )


def _needs_event(name: str, first: str, second: str) -> InputError:
    return InputError(
        f"The outcome {name!r} takes the values {first} and {second}, not 0 and 1. "
        f"Say which one is the event, as in {either(python=f'event={second}', shell=f'--event {second}')}."
    )


def _classes(column: Categories, name: str, labels: Sequence[Any]) -> Categories:
    """The two classes. Spellings that differ in case or spaces are one, unless they are all there is."""
    words = list(dict.fromkeys(map(folded, column.levels)))
    is_one_word = len(words) == 1 and any(words[0] in pair for pair in PAIRS)
    if len(column.levels) > 2 or is_one_word:
        merged = np.array([words.index(folded(level)) for level in column.levels[:50]], dtype=np.intp)
        if len(words) <= 2 and len(merged) == len(column.levels):
            counts = np.bincount(column.codes)
            commonest = [int(np.argmax(counts * (merged == index))) for index in range(len(words))]
            column = Categories(
                merged[column.codes], tuple(column.levels[i] for i in commonest), column.declared
            )
    if len(column.levels) == 1:
        raise InputError(
            f"The outcome {name!r} is {column.levels[0]!r} in every row used, so there is nothing to model. "
            "Check the filter on the rows, and the missing values of the other columns."
        )
    if len(column.levels) > 2:
        rare = np.isin(column.codes, np.argsort(-np.bincount(column.codes), kind="stable")[2:])
        raise InputError(
            f"The outcome {name!r} has {len(column.levels):,} classes "
            f"({listing(map(repr, column.levels))}), but a model of an event needs two. The rarer ones are "
            f"{in_rows(rare, labels, column.labels())}. Set those to missing, use "
            f"{either(python='', shell='--family ')}multinomial or ordinal, or model one class against the "
            f"rest with I({name} == {column.levels[-1]!r}) ~ ..."
        )
    return column


def _default_event(classes: Categories, name: str) -> int:
    if classes.declared:
        return 1
    if (index := affirmative(classes.levels)) is not None:
        return index
    numbers = [as_number(level) for level in classes.levels]
    if None not in numbers:
        if set(numbers) != {0, 1}:
            raise _needs_event(name, *map(folded, classes.levels))
        return numbers.index(1)
    return int(str(classes.levels[1]) > str(classes.levels[0]))


def follows_alphabet(outcome: Outcome) -> bool:
    """Whether a binary outcome's event is one that nothing but the alphabet would choose."""
    if len(outcome.classes) != 2 or not all(isinstance(each, str) for each in outcome.classes):
        return False
    other, event = outcome.classes
    return str(event) > str(other) and affirmative(outcome.classes) != 1 and as_number(event) != 1


def _chosen_event(levels: tuple[Level, ...], event: Any, name: str) -> int:
    index = int(positions([event], levels)[0])
    if index < 0:
        index = int(positions([folded(event)], [folded(level) for level in levels])[0])
    if index < 0:
        raise InputError(
            f"The event {event!r} is not a value of {name!r}.{nearest(str(event), map(str, levels))} "
            f"Choose {levels[0]!r} or {levels[1]!r}."
        )
    return index


def numeric_outcome(column: Column, name: str, labels: Sequence[Any], family: Family) -> Vector:
    """An outcome that is an amount or a count."""
    y = as_numbers(column, name, labels)
    least = y.min()
    if (largest := max(y.max(), -least)) and not 1 / _EXTREME < largest < _EXTREME:
        raise InputError(
            f"The outcome {name!r} reaches {largest:g}, too extreme for its variance. Rescale it by a "
            f"power of ten."
        )
    if family.support[0] == 0 and least <= 0:
        wrong: Mask = y < 0 if family.allows_zero else y <= 0
        if wrong.any():
            rule, other = (
                ("not be negative", "gaussian") if family.allows_zero else ("be positive", "tweedie")
            )
            raise InputError(
                f"The outcome {name!r} must {rule} for the {family.name} family, but is not so "
                f"{in_rows(wrong, labels, y)}. Correct those values, or use a family such as {other}."
            )
    return y


class ClassReader(NamedTuple):
    """``order`` lists the classes, and ``reference`` moves one to the front."""

    is_ordinal: bool = False
    order: Sequence[Any] | None = None
    reference: Any = None

    @property
    def has_trials(self) -> bool:
        return True

    @property
    def takes_counts(self) -> bool:
        return False

    def read(
        self, column: Column, kind: Kind, name: str, labels: Sequence[Any], has_weights: bool
    ) -> tuple[Vector, Outcome]:
        if not isinstance(column, Categories) and kind.startswith("float") and not (column % 1).any():
            kind = "int"
        column = as_categories(column, kind, name).observed()
        if not 2 <= len(column.levels) <= MOST_CLASSES:
            raise InputError(
                f"The outcome {name!r} has {len(column.levels):,} distinct values in the rows used "
                f"({listing(map(repr, column.levels))}), but this model takes from 2 to {MOST_CLASSES} "
                "classes. Check the column and the filter on the rows; for a measurement, use glm."
            )
        classes = self._ordered(column, name)
        return floats(recode(column, classes, name, labels)), Outcome(name, None, classes)

    def _ordered(self, column: Categories, name: str) -> tuple[Level, ...]:
        levels = column.levels
        if self.order is not None:
            places = [] if isinstance(self.order, str) else positions(list(self.order), levels).tolist()
            if absent := [level for index, level in enumerate(levels) if index not in places]:
                raise InputError(
                    f"order must list every class of {name!r}, from the lowest up, but lacks "
                    f"{listing(map(repr, absent))}."
                )
            return tuple(levels[index] for index in dict.fromkeys(places) if index >= 0)
        numbers = [as_number(level) for level in levels]
        is_declared = _is_ranked(column) if self.is_ordinal else column.declared
        if not is_declared and None not in numbers:
            levels = tuple(levels[index] for index in np.argsort(np.array(numbers), kind="stable"))
        elif not is_declared and self.is_ordinal:
            remedy = either(
                python="order=[...], or make the column an ordered categorical", shell="--order A,B,..."
            )
            raise InputError(
                f"The classes of {name!r} ({listing(map(repr, levels))}) have no declared order, and the "
                f"alphabet does not tell one. List them from the lowest up with {remedy}."
            )
        if self.reference is None:
            return levels
        if (first := int(positions([self.reference], levels)[0])) < 0:
            raise InputError(
                f"The reference {self.reference!r} is not a class of {name!r}."
                f"{nearest(str(self.reference), map(str, levels))} Choose from "
                f"{listing(map(repr, levels), 10)}."
            )
        return (levels[first], *levels[:first], *levels[first + 1 :])


def _is_ranked(classes: Categories) -> bool:
    """Whether someone chose the levels' order. Software lists them by the alphabet, or as they appear."""
    if classes.ordered or not classes.declared:
        return classes.ordered
    words = list(map(str, classes.levels))
    is_alphabetical = words in (sorted(words), sorted(words, key=str.casefold))
    first_rows = np.unique(classes.codes, return_index=True)[1]
    return not is_alphabetical and not (np.diff(first_rows) > 0).all()
