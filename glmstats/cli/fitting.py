"""Fits a command's formulas to its file, whole or streamed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import pandas as pd

from glmstats.cli import options
from glmstats.cli.loading import compared_with_text
from glmstats.cli.models import Fitted, fitter, option_columns
from glmstats.core.errors import InputError
from glmstats.core.spelling import command_line
from glmstats.design.formula.parsing import Formula, parse_formula
from glmstats.files.chunks import Chunks, in_chunks, should_stream
from glmstats.files.column_types import ColumnParser
from glmstats.files.raw_table import RawTable, ReadOptions
from glmstats.files.read import read_table

#: Stand-ins for the columns of a dot, until the file's own are known.
_SOME_COLUMNS = ("\0a", "\0b")


def fits_of(data: str, formulas: tuple[str, ...], given: dict[str, Any]) -> list[Fitted]:
    """A fit for each formula. The options that it takes are removed from ``given``."""
    scheduler = given.pop("scheduler")
    stream = given.pop("stream")
    with scheduled(scheduler):
        model = options.take_model(given)
        return fit_file(data, formulas, options.take_reading(given), model, stream or scheduler is not None)


@contextmanager
def scheduled(scheduler: str | None) -> Iterator[None]:
    """Run Dask's work on one of its own schedulers, or on the cluster at an address."""
    if scheduler is None:
        yield
        return
    try:
        import dask

        is_local = scheduler in ("threads", "processes", "synchronous")
        if not is_local and ":" not in scheduler:
            raise InputError(
                f"--scheduler must be threads, processes, synchronous or an address such as "
                f"tcp://host:8786, not {scheduler!r}."
            )
        context = (
            dask.config.set(scheduler=scheduler)
            if is_local
            else import_module("distributed").Client(scheduler, timeout=15)
        )
    except ImportError:
        raise InputError("--scheduler needs Dask. Install glmstats[dask].") from None
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler}. Check the address, and that it is running."
        ) from None
    with context:
        yield


def fit_file(
    location: str, formulas: Sequence[str], reading: ReadOptions, options: Mapping[str, Any], stream: bool
) -> list[Fitted]:
    """Fit each formula to a file. The formulas and options are checked before the file is opened."""
    fit = fitter(options)
    by_row, clusters = option_columns(options)
    named = dict.fromkeys(by_row)
    for formula in formulas:
        first = parse_formula(formula, _SOME_COLUMNS)
        named |= dict.fromkeys((*first.outcome.variables, *first.mentioned))
    chunks = in_chunks(location, reading, named) if should_stream(location, stream) else None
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
        names |= compared_with_text((formula.outcome, *formula.factors))
    return names
