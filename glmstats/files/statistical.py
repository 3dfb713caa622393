"""Stata, SPSS and SAS files with their labels, through pyreadstat."""

import io
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import pyreadstat

from glmstats import text
from glmstats.errors import InputError, listing
from glmstats.files.options import ReadOptions, keyword
from glmstats.files.raw_table import ArrowColumn, RawTable, ReadingNote

type Code = float | str

_PROGRAMS = {"dta": "Stata", "sav": "SPSS", "por": "SPSS", "sas7bdat": "SAS", "xport": "SAS"}


def read_statistical(data: bytes, file_format: str, source: str, options: ReadOptions) -> RawTable:
    """Values that the file declares to be missing are missing, and value labels become ordered levels."""
    settings = {}
    if options.encoding is not None and file_format != "por":
        settings["encoding"] = options.encoding
    try:
        frame, metadata = getattr(pyreadstat, f"read_{file_format}")(io.BytesIO(data), **settings)
        label_sets = metadata.value_labels
        if file_format == "sas7bdat" and (catalog := _catalog(source)):
            label_sets = pyreadstat.read_sas7bcat(catalog, encoding=options.encoding)[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(
            f"{source} is not a readable {_PROGRAMS[file_format]} file ({error}). "
            f"Save it again, or if its text is at fault, set {keyword('encoding')}."
        ) from None
    columns = []
    notes = []
    for name, values in frame.items():
        set_name = metadata.variable_to_label.get(name, "")
        if file_format == "sas7bdat":
            set_name = set_name.rstrip(".0123456789")  # the format SEXES8. is SEXES at a width of 8
        labels = label_sets.get(set_name, {})
        column, note = _labelled(name, _without_missing(values, labels, options.missing or ()), labels)
        columns.append(column)
        if note is not None:
            notes.append(note)
    return RawTable(
        source=source,
        header=tuple(frame.columns),
        columns=tuple(columns),
        rows=np.arange(1, len(frame) + 1),
        is_typed=True,
        notes=tuple(notes),
        labels={name: label for name, label in metadata.column_names_to_labels.items() if label},
    )


def _catalog(source: str) -> Path | None:
    """The file beside a SAS data set in which SAS keeps its value labels, if there is one."""
    path = Path(source).expanduser()
    candidates = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next(filter(Path.is_file, candidates), None)


def _without_missing(values: pd.Series, labels: Mapping[Code, str], missing: Collection[str]) -> pd.Series:
    """Empty text is missing, and so are the values that ``missing`` lists by their code or their label."""
    codes: list[Code] = [""]
    if missing:
        distinct = values.dropna().unique().tolist()
        codes += [code for code in distinct if text.plain(code) in missing or labels.get(code) in missing]
    return values.mask(values.isin(codes))


def _labelled(
    name: str, values: pd.Series, labels: Mapping[Code, str]
) -> tuple[ArrowColumn, ReadingNote | None]:
    """Ordered levels if most of the distinct values have labels; or else the values, with a note on any."""
    codes = sorted(values.dropna().unique().tolist()) if labels else []
    labelled = [code for code in codes if labels.get(code)]
    if 2 * len(labelled) > len(codes):
        levels = [labels.get(code) or text.plain(code) for code in codes]
        uses = Counter(levels)
        distinct_levels = [
            level if uses[level] == 1 else f"{level} ({text.plain(code)})"
            for code, level in zip(codes, levels, strict=True)
        ]
        ordered = pd.Categorical(values, codes, ordered=True).rename_categories(distinct_levels)
        return pa.array(ordered), None
    cells = pa.array(values, from_pandas=True)
    if pa.types.is_floating(cells.type) and _are_whole(values.dropna()):  # SPSS and SAS have no integers
        cells = cells.cast(pa.int64())
    if not labelled:
        return cells, None
    meanings = listing(f"{text.plain(code)} is {labels[code]!r}" for code in labelled)
    note = ReadingNote(
        f"{name} keeps its values, since few have labels: {meanings}. If any of these mean missing, list "
        f"them with {keyword('missing')}.",
        affects_numbers=True,
    )
    return cells, note


def _are_whole(numbers: pd.Series) -> bool:
    return bool(((numbers % 1 == 0) & (numbers.abs() < 2**53)).all())
