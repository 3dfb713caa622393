"""From a file and formulas, or a saved model, to the frame that they need."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from glmstats.cli.cells import Typer
from glmstats.cli.sheets import Reading, read_sheet
from glmstats.design.expressions import Call, Constant, Expression, Name, walk
from glmstats.design.formula import Formula, parse_formula
from glmstats.models.fit import Fit
from glmstats.models.fitting import glm
from glmstats.models.model import Model
from glmstats.models.sample import ROW_OPTIONS

#: Stand-ins for the columns of a dot, until the file's own are known.
_SOME_COLUMNS = ("\0a", "\0b")


def fit_file(
    location: str, formulas: Sequence[str], reading: Reading, options: Mapping[str, Any]
) -> list[Fit]:
    """Fit each formula to a file. The formulas are checked before the file is opened."""
    by_row = [options[option] for option in ROW_OPTIONS if options.get(option)]
    named = dict.fromkeys(by_row)
    for formula in formulas:
        first = parse_formula(formula, _SOME_COLUMNS)
        named |= dict.fromkeys((*first.outcome.variables, *first.mentioned))
    typer = Typer(read_sheet(location, reading, named), reading)
    spelled = {typer.position(name): name for name in named}
    header = tuple(spelled.get(index, name) for index, name in enumerate(typer.names) if name)
    parsed = [
        parse_formula(formula, tuple(name for name in header if name not in by_row)) for formula in formulas
    ]
    used = dict.fromkeys([*(name for formula in parsed for name in formula.variables), *by_row])
    if "" in typer.names and any(set(formula.predictors) - set(formula.mentioned) for formula in parsed):
        typer.notes.append("A column with no name in the header is not among the predictors.")
    labels = _label_columns(parsed) | {options.get("groups")}
    frame = typer.frame(used, [name for name in used if name in labels], {})
    frame = frame.reindex(
        columns=list(dict.fromkeys([*(name for name in header if name in used or name in named), *used]))
    )
    return [glm(formula, frame, **options).with_remarks(*typer.notes) for formula in formulas]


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


def frame_to_score(
    location: str, model: Model, reading: Reading, options: Mapping[str, Any]
) -> tuple[Typer, pd.DataFrame]:
    """Read the columns that a model needs. Those that were text when it was fitted stay text."""
    remembered = {option: name for option, name in model.row_options.items() if option in options}
    sources = [remembered.get(option) if given is None else given for option, given in options.items()]
    needed = [*model.inputs, *(source for source in sources if isinstance(source, str))]
    typer, factors = Typer(read_sheet(location, reading, needed), reading), model.encoder.structure.factors
    texts = {
        str(factor.expression.bare): list(factor.fields)
        for factor in factors
        if any(isinstance(level, str) for level in factor.levels or ())
    }
    labels = _compared_with_text(factor.expression for factor in factors)
    return typer, typer.frame(dict.fromkeys(needed), labels, texts)
