"""From a file and formulas, or a saved model, to the frame that they need."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from glmstats.cli.models import Fitted, fitter, named_columns
from glmstats.design.expressions import Call, Constant, Expression, Name, walk
from glmstats.design.formula import Formula, outcome_of, parse_formula
from glmstats.errors import InputError
from glmstats.files.chunks import Chunks, in_chunks, is_streamed
from glmstats.files.column_types import ColumnParser
from glmstats.files.options import ReadOptions
from glmstats.files.raw_table import RawTable, fold
from glmstats.files.read import read_table
from glmstats.models.model import Model
from glmstats.progress import with_progress
from glmstats.spelling import command_line

#: Stand-ins for the columns of a dot, until the file's own are known.
_SOME_COLUMNS = ("\0a", "\0b")
_LABELS = ("groups", "second_groups", "strata")


def fit_file(
    location: str, formulas: Sequence[str], reading: ReadOptions, options: Mapping[str, Any], stream: bool
) -> list[Fitted]:
    """Fit each formula to a file. The formulas and options are checked before the file is opened."""
    fit = fitter(options)
    by_row, clusters = named_columns(options)
    named = dict.fromkeys(by_row)
    for formula in formulas:
        first = parse_formula(formula, _SOME_COLUMNS)
        named |= dict.fromkeys((*first.outcome.variables, *first.mentioned))
    chunks = in_chunks(location, reading, named) if is_streamed(location, stream) else None
    table = read_table(location, reading, named) if chunks is None else chunks.first
    parser = ColumnParser(table, reading)
    header = _header(parser, named)
    parsed = [
        parse_formula(formula, tuple(name for name in header if name not in by_row)) for formula in formulas
    ]
    used = dict.fromkeys([*(name for formula in parsed for name in formula.variables), *by_row])
    labels = [name for name in _label_columns(parsed) | set(clusters) if name in used]
    order = list(dict.fromkeys([*(name for name in header if name in used or name in named), *used]))
    frame = parser.frame(used, labels).reindex(columns=order)
    notes = [note.text for note in parser.notes]
    if chunks is not None:
        if len(chunks.loaders) > 1 and not table.is_typed:
            notes = [f"In the first part of the file: {note}" for note in notes]
        frame = _streamed(chunks, frame, list(used), labels)
    if any(set(formula.predictors) - set(formula.mentioned) for formula in parsed):
        if "" in parser.names:
            notes.append("A column with no name in the header is not among the predictors.")
        for name in table.index_names:
            if name not in header:
                notes.append(f"{name} is the file's index, and is a predictor only if the formula names it.")
    return [Fitted.of(fit(formula, frame), notes) for formula in formulas]


def _header(parser: ColumnParser, named: Collection[str]) -> list[str]:
    """The ``named`` columns as the user spells them, and the others that a dot stands for, in order."""
    spelled = {parser.position(name): name for name in named}
    return [
        spelled.get(position, name)
        for position, name in enumerate(parser.names)
        if position in spelled or (name and name not in parser.table.index_names)
    ]


def _streamed(chunks: Chunks, first: pd.DataFrame, used: list[str], labels: list[str]) -> Any:
    """A Dask frame of the chunks. A column that is text in the ``first`` is text in all."""
    try:
        from dask import config, dataframe
    except ImportError:
        raise InputError(
            f"{chunks.first.source} is to be streamed, which needs Dask. Install glmstats[dask]."
        ) from None
    texts: dict[str, list[str]] = {
        name: [] for name in used if pd.api.types.infer_dtype(first[name]) == "string"
    }
    read = partial(
        _partition, reading=chunks.options, used=used, labels=labels, texts=texts, order=list(first.columns)
    )
    with config.set({"dataframe.convert-string": False}):
        return dataframe.from_map(read, chunks.loaders, meta=first.iloc[:0], enforce_metadata=False)


def _partition(
    load: Callable[[], RawTable],
    reading: ReadOptions,
    used: list[str],
    labels: list[str],
    texts: dict[str, list[str]],
    order: list[str],
) -> pd.DataFrame:
    with command_line():  # a worker does not inherit it
        return ColumnParser(load(), reading).frame(used, labels, texts).reindex(columns=order)


def _label_columns(formulas: Iterable[Formula]) -> set[str]:
    """The columns that a formula itself declares to be categories."""
    names: set[str] = set()
    for formula in formulas:
        names |= {str(factor.bare) for factor in formula.factors if factor.coding and factor.bare}
        names.update(formula.sets, *formula.groupings)
        names |= _compared_with_text((formula.outcome, *formula.factors))
    return names


def _compared_with_text(expressions: Iterable[Expression]) -> set[str]:
    calls = [node for expression in expressions for node in walk(expression.node) if isinstance(node, Call)]
    texts = [
        call
        for call in calls
        if any(isinstance(each, Constant) and isinstance(each.value, str) for each in call.arguments)
    ]
    return {each.column for call in texts for each in call.arguments if isinstance(each, Name)}


def frames_to_score(
    location: str, model: Model, reading: ReadOptions, options: Mapping[str, Any], stream: bool
) -> Iterator[tuple[ColumnParser, pd.DataFrame]]:
    """The columns that a model needs: of the whole file, or of each chunk of a large one."""
    remembered = {option: name for option, name in model.terms.row_options.items() if option in options}
    sources = [remembered.get(option) if given is None else given for option, given in options.items()]
    needed = [*model.terms.inputs, *(source for source in sources if isinstance(source, str))]
    tables: Iterable[RawTable]
    if is_streamed(location, stream):
        chunks = in_chunks(location, reading, needed)
        tables = (load() for load in with_progress(chunks.loaders, "Scoring"))
        reading = chunks.options
    else:
        tables = [read_table(location, reading, needed)]
    for table in tables:
        parser = ColumnParser(table, reading)
        yield parser, _frame_for(parser, [model], needed)


def _frame_for(parser: ColumnParser, models: Iterable[Model], needed: Iterable[str]) -> pd.DataFrame:
    """Columns that were text when any of the models was fitted stay text."""
    labels: set[str] = set()
    texts: dict[str, list[str]] = {}
    for own_labels, own_texts in map(_text_columns, models):
        labels |= own_labels
        texts |= own_texts
    return parser.frame(dict.fromkeys(needed), labels, texts)


def _text_columns(model: Model) -> tuple[set[str], dict[str, list[str]]]:
    """The columns that hold labels; and the levels of those that were text."""
    factors = model.terms.structure.factors
    texts = {
        str(factor.expression.bare): list(factor.fields)
        for factor in factors
        if any(isinstance(level, str) for level in factor.levels or ())
    }
    for intercept in model.random_intercepts:
        for name, levels in zip(intercept.groups.variables, intercept.groups.levels, strict=True):
            if any(isinstance(level, str) for level in levels):
                texts[name] = list(map(str, levels))
    if any(isinstance(each, str) for each in model.terms.outcome.classes):
        texts[model.terms.outcome.label] = list(map(str, model.terms.outcome.classes))
    labels = _compared_with_text([outcome_of(model.formula), *(factor.expression for factor in factors)])
    labels |= {name for option, name in model.terms.row_options.items() if name and option in _LABELS}
    labels.update(*model.terms.groupings)
    return labels, texts


def labelled_frame(
    location: str,
    models: Sequence[Model],
    reading: ReadOptions,
    more: Sequence[str] = (),
    *,
    has_outcome: bool = True,
) -> tuple[pd.DataFrame, list[str]]:
    """Rows to judge models on, with the outcome and any weights there are; and the notes on them."""
    needed = [*(name for model in models for name in model.terms.inputs), *more]
    options = {}
    if has_outcome:
        needed += [name for model in models for name in outcome_of(model.formula).variables]
        options = {
            name: option for model in models for option, name in model.terms.row_options.items() if name
        }
    parser = ColumnParser(read_table(location, reading, needed), reading)
    present = set(map(fold, parser.names))
    needed += [
        name for name, option in options.items() if option in ("offset", "exposure") or fold(name) in present
    ]
    frame = _frame_for(parser, models, needed)
    return frame, [note.text for note in parser.notes]


def named_frame(
    location: str, names: Sequence[str], reading: ReadOptions, groups: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Some columns, of which ``groups`` holds labels; and the notes on them."""
    parser = ColumnParser(read_table(location, reading, names), reading)
    frame = parser.frame(dict.fromkeys(names), as_labels=[groups] if groups else [])
    return frame, [note.text for note in parser.notes]
