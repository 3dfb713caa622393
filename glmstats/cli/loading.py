"""From a file to the frame that a model or a command needs."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from glmstats.core.errors import InputError
from glmstats.core.progress import with_progress
from glmstats.design.formula.expressions import Call, Constant, Expression, Name, walk
from glmstats.design.formula.parsing import outcome_of
from glmstats.files.chunks import in_chunks, should_stream
from glmstats.files.column_types import ColumnParser
from glmstats.files.raw_table import RawTable, ReadOptions, fold
from glmstats.files.read import read_table
from glmstats.models.class_repair import ClassRepair
from glmstats.models.drift_baseline import weight_columns
from glmstats.models.load import load
from glmstats.models.model import Model

_LABELS = ("groups", "second_groups", "strata")


def compared_with_text(expressions: Iterable[Expression]) -> set[str]:
    calls = [node for expression in expressions for node in walk(expression.node) if isinstance(node, Call)]
    texts = [
        call
        for call in calls
        if any(isinstance(each, Constant) and isinstance(each.value, str) for each in call.arguments)
    ]
    return {each.column for call in texts for each in call.arguments if isinstance(each, Name)}


def load_model(location: str) -> Model:
    """A saved model, for a command that cannot use a repair of many classes."""
    if isinstance(model := load(location), ClassRepair):
        raise InputError(
            f"{location} is a repair of the probabilities of many classes, which only predict takes. Score a "
            "file with it, and give that file's new columns to --probability."
        )
    return model


def frames_to_score(
    location: str, models: Sequence[Model], needed: Sequence[str], reading: ReadOptions, stream: bool
) -> Iterator[tuple[ColumnParser, pd.DataFrame]]:
    """Some columns, as these models read them: of the whole file, or of each chunk of a large one."""
    tables: Iterable[RawTable]
    if should_stream(location, stream):
        chunks = in_chunks(location, reading, needed)
        tables = (load() for load in with_progress(chunks.loaders, "Scoring"))
        reading = chunks.options
    else:
        tables = [read_table(location, reading, needed)]
    for table in tables:
        parser = ColumnParser(table, reading)
        yield parser, _frame_for(parser, models, needed)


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
    labels = compared_with_text([outcome_of(model.formula), *(factor.expression for factor in factors)])
    labels |= {name for option, name in model.terms.row_options.items() if name and option in _LABELS}
    labels.update(*model.terms.groupings)
    return labels, texts


def frame_for_models(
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
    if not has_outcome:
        named = (name for model in models for names in weight_columns(model).values() for name in names)
        options = dict.fromkeys(filter(None, named), "weights")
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
