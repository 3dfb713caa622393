"""The rows that a model is fitted to: chosen, checked and accounted for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from glmstats.arrays import Indices, Mask, Vector, count, floats, read_only
from glmstats.design.columns import Categories, Columns, read_array
from glmstats.design.evaluation import Evaluator, Learner
from glmstats.design.expressions import Call, Expression
from glmstats.design.formula import Formula
from glmstats.design.levels import as_categories, as_numbers
from glmstats.design.matrix import Design
from glmstats.design.transforms import State
from glmstats.engine import passes
from glmstats.errors import InputError, in_rows, listing
from glmstats.models.outcome import Outcome, Reader

#: The options that hold a value for each row: a column's name, or an array.
ROW_OPTIONS = ("var_weights", "freq_weights", "offset", "exposure", "groups")


@dataclass(frozen=True)
class RowAccount:
    """What became of the rows given."""

    given: int
    used: int
    #: Rows dropped for a missing value, and how many of them each column lacks.
    missing: int = 0
    missing_by_column: Mapping[str, int] = field(default_factory=dict)
    #: Rows with a zero weight or no trials.
    weightless: int = 0


@dataclass(frozen=True)
class Sample:
    """The rows used. For grouped binomial data ``y`` is a share, and ``variance_weights`` the trials."""

    columns: Columns
    y: Vector
    account: RowAccount
    variance_weights: Vector | None = None
    frequencies: Vector | None = None
    offset: Vector | None = None
    groups: Indices | None = None

    @property
    def weights(self) -> Vector | None:
        """Both kinds of weight together, which is all that the estimates depend on."""
        if self.variance_weights is None or self.frequencies is None:
            return self.frequencies if self.variance_weights is None else self.variance_weights
        return self.variance_weights * self.frequencies

    @property
    def precisions(self) -> Vector:
        """The variance weights, or ones where none were given."""
        return np.ones_like(self.y) if self.variance_weights is None else self.variance_weights

    @property
    def has_shares(self) -> bool:
        """Whether a binomial outcome is ever a share of several trials."""
        return bool(self.y @ (1 - self.y))

    def observations(self, is_binomial: bool) -> float:
        """How many individuals the rows stand for, and at least one each."""
        return max(len(self.y), count(self.y, self.weights if is_binomial else self.frequencies))

    def individuals(self) -> tuple[Indices, Sample]:
        """A binomial sample as outcomes of 0 and 1, with frequencies; and the row that each came from."""
        if not self.has_shares:
            return np.arange(len(self.y)), self
        trials = np.ones_like(self.y) if self.weights is None else self.weights
        counts = np.column_stack([1 - self.y, self.y]) * trials[:, None]
        counts = np.where(np.abs(counts - counts.round()) < 1e-6, counts.round(), counts)
        rows, outcomes = np.nonzero(counts)
        single = replace(self.rows(rows), y=floats(outcomes), account=self.account)
        return rows, replace(single, variance_weights=None, frequencies=counts[rows, outcomes])

    def repeated(self, frequencies: Vector) -> tuple[Indices, Sample]:
        """The rows with new frequencies, as in a fold or a resample. Those with none are left out."""
        rows = np.flatnonzero(frequencies)
        kept = frequencies[rows]
        return rows, replace(self.rows(rows), frequencies=None if (kept == 1).all() else kept)

    def rows(self, rows: Indices, in_place: bool = False) -> Sample:
        """``in_place`` is for a sample whose columns will seldom be read."""

        def taken(values: Any) -> Any:
            return None if values is None else values[rows]

        held = (self.variance_weights, self.frequencies, self.offset, self.groups)
        return Sample(
            self.columns.rows(rows, in_place),
            self.y[rows],
            RowAccount(len(rows), len(rows)),
            *map(taken, held),
        )


def with_options(columns: Columns, options: Mapping[str, Any]) -> tuple[Columns, dict[str, str]]:
    """Add the options that came as arrays to the columns, and give each option's column name."""
    names: dict[str, str] = {}
    read = {}
    for option, given in options.items():
        if isinstance(given, str):
            names[option] = given
        elif given is not None:
            name = names[option] = option if option not in columns else f"{option} (array)"
            read[name] = read_array(given, option, columns.labels)
    return (columns.adding(read) if read else columns), names


def complete_rows(columns: Columns) -> tuple[Columns, Mask | None, dict[str, int]]:
    """The rows with no missing value, the mask that chose them, and the missing count by column."""
    block = Design(len(columns), () if columns.block is None else (columns.block,))
    with np.errstate(all="ignore"):
        missing = columns.missing(
            passes.add_up(block, lambda part, _: [part.transposed_times(np.ones(part.size))])[0]
        )
    if not missing:
        return columns, None, {}
    complete = ~np.logical_or.reduce(list(missing.values()))
    return (
        columns.rows(np.flatnonzero(complete)),
        complete,
        {name: int(m.sum()) for name, m in missing.items()},
    )


def total_offset(
    evaluator: Evaluator, terms: tuple[Expression, ...], names: Mapping[str, str]
) -> Vector | None:
    """The sum of the formula's offsets, the offset option and the logarithm of the exposure."""
    columns = evaluator.columns
    pieces = [evaluator.numbers(term.node, term.label) for term in terms]
    if "offset" in names:
        pieces.append(as_numbers(columns[names["offset"]], names["offset"], columns.labels))
    if "exposure" in names:
        with np.errstate(divide="ignore"):
            pieces.append(np.log(not_negative(columns, names["exposure"], "The exposure")))
    return sum(pieces[1:], pieces[0]) if pieces else None


def not_negative(columns: Columns, name: str, role: str) -> Vector:
    return _checked(as_numbers(columns[name], name, columns.labels), f"{role} {name!r}", columns)


def _checked(values: Vector, subject: str, columns: Columns) -> Vector:
    if values.min(initial=0) < 0:
        raise InputError(
            f"{subject} is negative {in_rows(values < 0, columns.labels, values)}. "
            "Correct those values, or set them to missing to leave the rows out."
        )
    return values


def usable_rows(
    formula: Formula, columns: Columns, names: Mapping[str, str], reader: Reader
) -> tuple[Columns, dict[str, Vector], RowAccount]:
    """The rows that are complete and have weight; their weights and counts, by kind; and the account."""
    given = len(columns)
    columns, _, missing = complete_rows(columns)
    complete = len(columns)
    weights = {
        option: not_negative(columns, names[option], "The weight")
        for option in ("var_weights", "freq_weights")
        if option in names
    }
    if formula.outcome.calls("cbind") and complete:
        weights["successes"], weights["trials"] = _grouped(formula.outcome, columns, reader)
    empty = [values == 0 for key, values in weights.items() if key != "successes" and not values.all()]
    if "exposure" in names and complete:
        empty += _unexposed(formula.outcome, columns, names["exposure"], empty)
    if empty:
        kept = np.flatnonzero(~np.logical_or.reduce(empty))
        columns, weights = columns.rows(kept), {key: values[kept] for key, values in weights.items()}
    return (
        columns,
        weights,
        RowAccount(given, len(columns), given - complete, missing, complete - len(columns)),
    )


def prepare(
    formula: Formula,
    columns: Columns,
    names: Mapping[str, str],
    reader: Reader,
    state: Mapping[str, State] | None = None,
    learner: Learner | None = None,
) -> tuple[Sample, Outcome, Evaluator]:
    """Choose the rows, and read their outcome, weights and offset.

    With a ``state``, transforms keep what they learned from other rows. With a ``learner`` they learn
    from it.
    """
    columns, weights, account = usable_rows(formula, columns, names, reader)
    if account.used == 0:
        raise NoRowsError(account)
    frequencies, variance_weights = weights.get("freq_weights"), weights.get("var_weights")
    evaluator = Evaluator(
        columns, dict(state or {}), state is None or learner is not None, frequencies, learner
    )
    if "trials" in weights:
        y, outcome = weights["successes"] / weights["trials"], Outcome(formula.outcome.label)
        variance_weights = weights["trials"] * weights.get("var_weights", 1.0)
        if state is None and (not y.any() or (y == 1).all()):
            raise InputError(
                f"{outcome.label} has only successes or only failures, so there is nothing to model."
            )
    else:
        y, outcome = _single(formula.outcome, evaluator, reader, variance_weights is not None)
    offset = total_offset(evaluator, formula.offsets, names)
    groups = _groups(columns, names["groups"]) if "groups" in names else None
    return (
        Sample(columns, read_only(y), account, variance_weights, frequencies, offset, groups),
        outcome,
        evaluator,
    )


def _single(
    outcome: Expression, evaluator: Evaluator, reader: Reader, has_trials: bool
) -> tuple[Vector, Outcome]:
    values = evaluator.values(outcome.node, outcome.label)
    if not isinstance(values, Categories) and values.ndim != 1:
        raise InputError(f"The outcome {outcome.label} gives several columns. A model has one outcome.")
    return reader.read(
        values, evaluator.kind(outcome.node), outcome.label, evaluator.columns.labels, has_trials
    )


def _grouped(outcome: Expression, columns: Columns, reader: Reader) -> tuple[Vector, Vector]:
    if not reader.takes_counts:
        raise InputError(
            f"{outcome.label} counts successes and failures, so it needs the binomial or quasibinomial "
            "family, and no event: the first count is the event."
        )
    assert isinstance(outcome.node, Call)
    evaluator = Evaluator(columns, {}, True)
    successes, failures = (
        _checked(evaluator.numbers(node, outcome.label), f"The number of {what} in {outcome.label}", columns)
        for node, what in zip(outcome.node.arguments, ("successes", "failures"), strict=True)
    )
    return successes, successes + failures


def _unexposed(outcome: Expression, columns: Columns, name: str, already: list[Mask]) -> list[Mask]:
    """A row with no exposure and no event says nothing. One with an event is impossible."""
    exposure = not_negative(columns, name, "The exposure")
    if exposure.all():
        return []
    unexposed = np.logical_and.reduce([exposure == 0, *(~mask for mask in already)])
    y = Evaluator(columns, {}, True).numbers(outcome.node, outcome.label)
    if (impossible := unexposed & (y != 0)).any():
        raise InputError(
            f"The exposure {name!r} is 0 where {outcome.label!r} is not, "
            f"{in_rows(impossible, columns.labels)}. "
            "Correct the exposure, or leave those rows out."
        )
    return [unexposed]


def _groups(columns: Columns, name: str) -> Indices:
    groups = as_categories(columns[name], "float", name).observed()
    if len(groups.levels) < 2:
        raise InputError(
            f"Cluster errors need at least two groups, but {name!r} has one. Use cov_type='HC1'."
        )
    return groups.codes


class NoRowsError(InputError):
    """None of the rows given can be used."""

    def __init__(self, account: RowAccount) -> None:
        super().__init__(account)
        self.account = account

    def __str__(self) -> str:
        account = self.account
        if account.given == 0:
            return "The data has no rows. Check the filter or the file that it came from."
        worst = sorted(account.missing_by_column.items(), key=lambda item: -item[1])
        causes = [f"{name!r} is missing in {rows:,}" for name, rows in worst]
        causes += [f"{account.weightless:,} have a zero weight or no trials"] * (account.weightless > 0)
        return (
            f"None of the {account.given:,} rows can be used: {listing(causes)}. "
            "Take the emptiest column out of the model, or fill it in."
        )
