"""From named columns to a sample: the usable rows, with their outcome, weights, offset and clusters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arrays import Indices, Mask, Vector, floats, read_only
from glmstats.core.errors import InputError, in_rows, listing
from glmstats.design.columns import Categories, Columns
from glmstats.design.encoder import Encoder
from glmstats.design.formula.evaluation import Evaluator, Learner
from glmstats.design.formula.expressions import Call, Expression
from glmstats.design.formula.levels import as_categories, as_numbers, positions
from glmstats.design.formula.parsing import Formula
from glmstats.design.frames import read_array
from glmstats.design.groupings import group_codes
from glmstats.design.matrix import Design
from glmstats.design.splines.basis import State
from glmstats.models.rows.missing import Filling
from glmstats.models.rows.options import Weighting
from glmstats.models.rows.outcome import Outcome, OutcomeReader
from glmstats.models.rows.sample import RowAccount, Sample, StratumSizes, checksum
from glmstats.models.rows.terms import Terms


class Given(NamedTuple):
    """A formula with the columns that it needs."""

    formula: Formula
    columns: Columns
    #: The column of each option that holds rows; and its name in the caller's data, or None for an array.
    names: Mapping[str, str]
    sources: Mapping[str, str | None]
    #: How the columns' gaps were filled, if they were.
    filling: Filling | None = None
    labels: Mapping[str, str] = {}

    @classmethod
    def of(cls, formula: Formula, columns: Columns, by_row: Mapping[str, Any]) -> Given:
        columns, names = with_options(columns, by_row)
        sources = {option: by_row[option] if isinstance(by_row[option], str) else None for option in names}
        return cls(formula, columns, names, sources)


class Usable(NamedTuple):
    """The rows that are complete and have weight."""

    columns: Columns
    #: By name, whichever there are of var_weights, freq_weights, and cbind's successes and trials.
    amounts: dict[str, Vector]
    account: RowAccount
    #: The ``checksum`` of all rows given.
    checksum: Vector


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


def complete_rows(columns: Columns, sums: Vector) -> tuple[Columns, Mask | None, dict[str, int]]:
    """The rows with no missing value, the mask that chose them, and the missing count by column.

    ``sums`` is the columns' ``checksum``, which shows where to look.
    """
    missing = columns.missing(sums)
    if not missing:
        return columns, None, {}
    complete = ~np.logical_or.reduce(list(missing.values()))
    counts = {name: int(is_missing.sum()) for name, is_missing in missing.items()}
    return columns.rows(np.flatnonzero(complete)), complete, counts


def total_offset(
    evaluator: Evaluator, terms: tuple[Expression, ...], names: Mapping[str, str]
) -> Vector | None:
    """The sum of the formula's offsets, the offset option and the logarithm of the exposure."""
    columns = evaluator.columns
    pieces = [evaluator.numbers(term.node, term.label).copy() for term in terms]
    if "offset" in names:
        pieces.append(_numbers(columns, names["offset"]))
    if "exposure" in names:
        with np.errstate(divide="ignore"):
            pieces.append(np.log(not_negative(columns, names["exposure"], "The exposure")))
    return sum(pieces[1:], pieces[0]) if pieces else None


def not_negative(columns: Columns, name: str, role: str) -> Vector:
    return _checked(_numbers(columns, name), f"{role} {name!r}", columns)


def _numbers(columns: Columns, name: str) -> Vector:
    """A column's numbers, copied if they lie in memory that the caller could still change."""
    values = as_numbers(columns[name], name, columns.labels)
    return values.copy() if name in columns.slots else values


def _checked(values: Vector, subject: str, columns: Columns) -> Vector:
    if values.min(initial=0) < 0:
        raise InputError(
            f"{subject} is negative {in_rows(values < 0, columns.labels, values)}. "
            "Correct those values, or set them to missing to leave the rows out."
        )
    return values


def _in_subset(columns: Columns, name: str) -> Columns:
    """The rows where a column is true; and those where it is missing, which are then counted as such."""
    values = as_numbers(columns[name], name, columns.labels)
    if (is_other := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise InputError(
            f"The subset {name!r} must be true or false, but is not "
            f"{in_rows(is_other, columns.labels, values)}. "
            "Give a comparison, with a value for every row."
        )
    return columns.rows(np.flatnonzero(values != 0))


def usable_rows(given: Given, reader: OutcomeReader) -> Usable:
    outcome = given.formula.outcome
    names = given.names
    inside = _in_subset(given.columns, names["subset"]) if "subset" in names else given.columns
    sums = checksum(inside)
    columns, _, missing = complete_rows(inside, sums)
    complete = len(columns)
    amounts = {
        option: not_negative(columns, names[option], "The weight")
        for option in ("var_weights", "freq_weights")
        if option in names
    }
    if outcome.calls("cbind") and complete:
        amounts["successes"], amounts["trials"] = _grouped(outcome, columns, reader)
    empty = [values == 0 for key, values in amounts.items() if key != "successes" and not values.all()]
    if "exposure" in names and complete:
        empty += _unexposed(outcome, columns, names["exposure"], empty)
    if empty:
        kept = np.flatnonzero(~np.logical_or.reduce(empty))
        columns = columns.rows(kept)
        amounts = {key: values[kept] for key, values in amounts.items()}
    account = RowAccount(
        given=len(given.columns),
        used=len(columns),
        missing=len(inside) - complete,
        missing_by_column=missing,
        weightless=complete - len(columns),
        outside=len(given.columns) - len(inside),
    )
    return Usable(columns, amounts, account, sums)


def learn(
    given: Given,
    reader: OutcomeReader,
    weighting: Weighting,
    *,
    state: Mapping[str, State] | None = None,
    learner: Learner | None = None,
    observations: float | None = None,
) -> tuple[Terms, Sample]:
    """The rows to fit, and what the formula learns from them.

    The options are for a sample of streamed data: what transforms have learned so far, the way to learn
    from all rows, and the size of those.
    """
    usable = usable_rows(given, reader)
    frequencies = usable.amounts.get("freq_weights")
    evaluator = Evaluator(usable.columns, dict(state or {}), True, frequencies, learner)
    sample, outcome = _sample(given, usable, evaluator, reader, weighting)
    if "trials" in usable.amounts and (not sample.y.any() or (sample.y == 1).all()):
        raise InputError(
            f"{outcome.label} has only successes or only failures, so there is nothing to model."
        )
    encoder, design = Encoder.learn(
        given.formula.terms,
        evaluator,
        observations or sample.observations,
        absorbs_constant=bool(given.formula.sets),
    )
    terms = Terms(
        formula=given.formula.text,
        outcome=outcome,
        encoder=encoder,
        offsets=given.formula.offsets,
        row_options=given.sources,
        groupings=given.formula.groupings,
        sets=given.formula.sets,
        filling=given.filling,
        labels=given.labels,
        has_sampling_weights=sample.sampling_weights is not None,
    )
    return terms, sample.on(design)


def encode(given: Given, reader: OutcomeReader, weighting: Weighting, encoder: Encoder) -> Sample:
    """More rows for a model, which teach its formula nothing."""
    sample = without_design(given, reader, weighting, encoder)
    return sample.on(encoder.encode(sample.columns))


def without_design(given: Given, reader: OutcomeReader, weighting: Weighting, encoder: Encoder) -> Sample:
    usable = usable_rows(given, reader)
    return _sample(given, usable, Evaluator(usable.columns, encoder.state), reader, weighting)[0]


def outcomes(given: Given, reader: OutcomeReader, weighting: Weighting) -> Sample:
    """The usable rows, with no design."""
    usable = usable_rows(given, reader)
    return _sample(given, usable, Evaluator(usable.columns, {}, learning=True), reader, weighting)[0]


def _sample(
    given: Given, usable: Usable, evaluator: Evaluator, reader: OutcomeReader, weighting: Weighting
) -> tuple[Sample, Outcome]:
    """The usable rows with their outcome, weights, offset and clusters, and as yet an empty design."""
    columns, amounts, account, sums = usable
    names = given.names
    if account.used == 0:
        raise NoRowsError(account)
    trials = amounts.get("trials")
    var_weights = amounts.get("var_weights")
    frequencies = amounts.get("freq_weights")
    if frequencies is not None:
        frequencies = weighting.frequencies(frequencies, names["freq_weights"], columns.labels)
    if trials is None:
        y, outcome = _single(given.formula.outcome, evaluator, reader, var_weights is not None)
    else:
        y = amounts["successes"] / trials
        outcome = Outcome(given.formula.outcome.label)
    is_single_trial = reader.has_trials and trials is None and bool(outcome.classes or outcome.event)
    if var_weights is not None and is_single_trial:
        weighting.check_trials(var_weights, names["var_weights"], columns.labels)
    weights = weighting.weights(
        frequencies=frequencies,
        var_weights=var_weights,
        trials=trials,
        is_proportion=reader.has_trials and trials is None and not is_single_trial,
    )
    if columns.is_borrowed and account.used < account.given:
        sums = checksum(columns)
    sample = Sample(
        columns=columns,
        y=read_only(y),
        account=account,
        design=Design(len(y), ()),
        **weights._asdict(),
        has_trials=reader.has_trials,
        offset=total_offset(evaluator, given.formula.offsets, names),
        **clustering(given.columns, columns, names, is_survey=weighting.is_survey),
        sets=group_codes(given.formula.sets, columns) if given.formula.sets else None,
        borrowed=(columns, sums) if columns.is_borrowed else None,
    )
    return sample, outcome


def _single(
    outcome: Expression, evaluator: Evaluator, reader: OutcomeReader, has_trials: bool
) -> tuple[Vector, Outcome]:
    values = evaluator.values(outcome.node, outcome.label)
    if not isinstance(values, Categories) and values.ndim != 1:
        raise InputError(f"The outcome {outcome.label} gives several columns. A model has one outcome.")
    return reader.read(
        values, evaluator.kind(outcome.node), outcome.label, evaluator.columns.labels, has_trials
    )


def _grouped(outcome: Expression, columns: Columns, reader: OutcomeReader) -> tuple[Vector, Vector]:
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
            f"{in_rows(impossible, columns.labels)}. Correct the exposure, or leave those rows out."
        )
    return [unexposed]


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
        if account.outside:
            causes.append(f"{account.outside:,} are outside the subset")
        if account.weightless:
            causes.append(f"{account.weightless:,} have a zero weight or no trials")
        return (
            f"None of the {account.given:,} rows can be used: {listing(causes)}. "
            "Take the emptiest column out of the model, or fill it in."
        )


def _labels(columns: Columns, names: Mapping[str, str], role: str) -> Categories | None:
    return as_categories(columns[names[role]], "float", names[role]) if role in names else None


def clustering(given: Columns, used: Columns, names: Mapping[str, str], *, is_survey: bool) -> dict[str, Any]:
    """The fields of a ``Sample`` of the rows ``used``. A survey's sizes count all the rows ``given``."""
    clusters = _labels(used, names, "groups")
    if is_survey:
        return _survey(given, used, names, clusters)
    if clusters is None:
        return {}
    first = clusters.observed()
    if (second := _labels(used, names, "second_groups")) is None:
        return {"clusters": first.codes, "cluster_labels": first.levels}
    fewer, more = sorted((first, second.observed()), key=lambda each: len(each.levels))
    return {"clusters": fewer.codes, "cluster_labels": fewer.levels, "second_clusters": more.codes}


def _survey(
    given: Columns, used: Columns, names: Mapping[str, str], psu: Categories | None
) -> dict[str, Any]:
    every = _labels(given, names, "strata") or Categories(np.zeros(len(given), dtype=np.intp), ("",))
    ours = every if used is given else _labels(used, names, "strata")
    strata = np.zeros(len(used), dtype=np.intp)
    if ours is not None:
        strata = positions(ours.levels, every.levels)[ours.codes]
    units = _units_in_each(every, psu if used is given else _labels(given, names, "groups"))
    population = _populations(used, names["fpc"], strata, every, units) if "fpc" in names else np.inf
    fields: dict[str, Any] = {"strata": strata, "stratum_sizes": StratumSizes(units, units / population)}
    if psu is not None:
        clusters = pd.factorize(strata * len(psu.levels) + psu.codes, sort=True)[0]
        fields |= {"clusters": clusters, "cluster_labels": tuple(range(clusters.max() + 1))}
    return fields


def _units_in_each(strata: Categories, psu: Categories | None) -> Vector:
    """Units are numbered within strata, so the same label in two strata is two units."""
    owners = strata.codes[strata.codes >= 0]
    if psu is not None:
        is_known = (strata.codes >= 0) & (psu.codes >= 0)
        owners = pd.unique((strata.codes * len(psu.levels) + psu.codes)[is_known]) // len(psu.levels)
    return floats(np.bincount(owners, minlength=len(strata.levels)))


def _populations(used: Columns, name: str, strata: Indices, every: Categories, units: Vector) -> Vector:
    sizes = as_numbers(used[name], name, used.labels)
    population = np.full(len(units), np.inf)
    population[strata] = sizes
    if (is_wrong := (sizes != population[strata]) | (sizes < units[strata])).any():
        stratum = strata[is_wrong.argmax()]
        where = f"stratum {text.plain(every.levels[stratum])}" if len(units) > 1 else "the survey"
        varies = "" if sizes[is_wrong][0] < units[stratum] else " in only some rows"
        raise InputError(
            f"{name!r} must hold one number for each stratum: the units in its population. In {where}, "
            f"which has {text.counted(units[stratum], 'unit')} in the sample, it is "
            f"{text.plain(sizes[is_wrong][0])}{varies}. "
            "For a sampling fraction, divide the units sampled by it."
        )
    return population
