"""From a file and formulas, or a saved model, to the frame that they need."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from glmstats.cli import pieces
from glmstats.cli.cells import Typer
from glmstats.cli.models import fitter
from glmstats.cli.sheets import Reading, Sheet, fold, read_sheet
from glmstats.design.expressions import Call, Constant, Expression, Name, walk
from glmstats.design.formula import Formula, outcome_of, parse_formula
from glmstats.errors import InputError
from glmstats.models.estimates import Estimates
from glmstats.models.sample import ROW_OPTIONS
from glmstats.progress import with_progress

#: Stand-ins for the columns of a dot, until the file's own are known.
_SOME_COLUMNS = ("\0a", "\0b")


def fit_file(
    location: str, formulas: Sequence[str], reading: Reading, options: Mapping[str, Any], is_streamed: bool
) -> list[Any]:
    """Fit each formula to a file. The formulas and options are checked before the file is opened."""
    fit, by_row = fitter(options), [options[option] for option in ROW_OPTIONS if options.get(option)]
    named = dict.fromkeys(by_row)
    for formula in formulas:
        first = parse_formula(formula, _SOME_COLUMNS)
        named |= dict.fromkeys((*first.outcome.variables, *first.mentioned))
    found = pieces.in_pieces(location, reading, named) if pieces.is_streamed(location, is_streamed) else None
    typer = Typer(read_sheet(location, reading, named) if found is None else found.first, reading)
    spelled = {typer.position(name): name for name in named}
    header = tuple(spelled.get(index, name) for index, name in enumerate(typer.names) if name)
    parsed = [
        parse_formula(formula, tuple(name for name in header if name not in by_row)) for formula in formulas
    ]
    used = dict.fromkeys([*(name for formula in parsed for name in formula.variables), *by_row])
    if "" in typer.names and any(set(formula.predictors) - set(formula.mentioned) for formula in parsed):
        typer.notes.append("A column with no name in the header is not among the predictors.")
    labels = _label_columns(parsed) | {options.get("groups")}
    order = list(dict.fromkeys([*(name for name in header if name in used or name in named), *used]))
    frame, notes = (
        typer.frame(used, [name for name in used if name in labels], {}).reindex(columns=order),
        typer.notes,
    )
    if found is not None:
        notes = [
            note if note in found.first.notes else f"In the first part of the file: {note}" for note in notes
        ]
        frame = _streamed(found, frame, list(used), [name for name in used if name in labels])
    return [fit(formula, frame).with_remarks(*notes) for formula in formulas]


def _streamed(found: pieces.Pieces, first: pd.DataFrame, used: list[str], labels: list[str]) -> Any:
    """A Dask frame of the pieces. A column that is text in the first is text in all."""
    try:
        from dask import config, dataframe
    except ImportError:
        raise InputError(
            f"{found.first.source} is to be streamed, which needs Dask. Install glmstats[dask]."
        ) from None
    texts: dict[str, list[str]] = {
        name: [] for name in used if pd.api.types.infer_dtype(first[name]) == "string"
    }
    read = partial(
        _piece, reading=found.reading, used=used, labels=labels, texts=texts, order=list(first.columns)
    )
    with config.set({"dataframe.convert-string": False}):
        return dataframe.from_map(read, found.loaders, meta=first.iloc[:0], enforce_metadata=False)


def _piece(
    load: Callable[[], Sheet],
    reading: Reading,
    used: list[str],
    labels: list[str],
    texts: dict[str, list[str]],
    order: list[str],
) -> pd.DataFrame:
    return Typer(load(), reading).frame(used, labels, texts).reindex(columns=order)


def _label_columns(formulas: Iterable[Formula]) -> set[str]:
    """The columns that a formula itself declares to be categories."""
    found: set[str] = set()
    for formula in formulas:
        found |= {str(factor.bare) for factor in formula.factors if factor.coding and factor.bare}
        found |= _compared_with_text((formula.outcome, *formula.factors))
    return found


def _compared_with_text(expressions: Iterable[Expression]) -> set[str]:
    calls = [node for expression in expressions for node in walk(expression.node) if isinstance(node, Call)]
    texts = [
        call
        for call in calls
        if any(isinstance(each, Constant) and isinstance(each.value, str) for each in call.arguments)
    ]
    return {each.column for call in texts for each in call.arguments if isinstance(each, Name)}


def frames_to_score(
    location: str, model: Estimates, reading: Reading, options: Mapping[str, Any], is_streamed: bool
) -> Iterator[tuple[Typer, pd.DataFrame]]:
    """The columns that a model needs: of the whole file, or of each piece of a large one."""
    remembered = {option: name for option, name in model.row_options.items() if option in options}
    sources = [remembered.get(option) if given is None else given for option, given in options.items()]
    needed = [*model.inputs, *(source for source in sources if isinstance(source, str))]
    sheets: Iterable[Sheet]
    if pieces.is_streamed(location, is_streamed):
        found = pieces.in_pieces(location, reading, needed)
        sheets, reading = (load() for load in with_progress(found.loaders, "Scoring")), found.reading
    else:
        sheets = [read_sheet(location, reading, needed)]
    for sheet in sheets:
        yield (typer := Typer(sheet, reading)), _frame_for(typer, model, needed)


def _frame_for(typer: Typer, model: Estimates, needed: Iterable[str]) -> pd.DataFrame:
    """Columns that were text when the model was fitted stay text."""
    factors = model.encoder.structure.factors
    texts = {
        str(factor.expression.bare): list(factor.fields)
        for factor in factors
        if any(isinstance(level, str) for level in factor.levels or ())
    }
    if any(isinstance(each, str) for each in model.outcome.classes):
        texts[model.outcome.label] = list(map(str, model.outcome.classes))
    labels = _compared_with_text([outcome_of(model.formula), *(factor.expression for factor in factors)])
    return typer.frame(dict.fromkeys(needed), labels, texts)


def labelled_frame(
    location: str, models: Sequence[Estimates], reading: Reading
) -> tuple[pd.DataFrame, list[str]]:
    """Rows to judge models on, with the outcome and any weights there are; and the notes on them."""
    needed = [name for model in models for name in (*model.inputs, *outcome_of(model.formula).variables)]
    options = {name: option for model in models for option, name in model.row_options.items() if name}
    typer = Typer(read_sheet(location, reading, needed), reading)
    present = set(map(fold, typer.names))
    needed += [
        name for name, option in options.items() if option in ("offset", "exposure") or fold(name) in present
    ]
    return _frame_for(typer, models[-1], needed), typer.notes


def named_frame(location: str, names: Sequence[str], reading: Reading) -> tuple[pd.DataFrame, list[str]]:
    typer = Typer(read_sheet(location, reading, names), reading)
    return typer.frame(dict.fromkeys(names), (), {}), typer.notes
