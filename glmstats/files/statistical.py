"""Stata, SPSS and SAS files with their labels, through pyreadstat."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import pyreadstat

from glmstats.core import text
from glmstats.core.errors import InputError
from glmstats.files.raw_table import ArrowColumn, Code, RawTable, keyword

_PROGRAMS = {"dta": "Stata", "sav": "SPSS", "por": "SPSS", "sas7bdat": "SAS", "xport": "SAS"}
#: pyreadstat decodes through iconv, which knows Python's other encodings by their own names.
_ICONV_NAMES = {"utf-8-sig": "utf-8", "mac-roman": "macintosh", "mac-latin2": "mac-centraleurope"}
#: The record above a transport file's rows. From version 8 it counts them.
_ROWS_RECORD = rb"HEADER RECORD\*{7}OBS.{5}HEADER RECORD!{7} *(\d{0,15})"
_RECORD_BYTES = 80


def read_statistical(data: bytes, file_format: str, source: str, encoding: str | None) -> RawTable:
    """The values as they are coded, and their labels. Those that the file declares missing are missing."""
    program = _PROGRAMS[file_format]
    read = getattr(pyreadstat, f"read_{file_format}")
    failures = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError, LookupError)
    try:
        if encoding is not None and file_format != "por":
            encoding = codecs.lookup(encoding).name
            encoding = _ICONV_NAMES.get(encoding, encoding.replace("_", "-"))
            read = partial(read, encoding=encoding)
        frame, metadata = read(io.BytesIO(data))
        if file_format == "xport":
            _check_whole(data, row_bytes=sum(metadata.variable_storage_width.values()))
        label_sets = metadata.value_labels
        if program == "SAS" and (catalog := _catalog(source)):
            label_sets = pyreadstat.read_sas7bcat(catalog, encoding=encoding)[1].value_labels
    except failures as error:
        raise InputError(
            f"{source} is not a readable {program} file ({error}). "
            f"Save it again, or if its text is at fault, set {keyword('encoding')}."
        ) from None
    # pyreadstat turns a duration into a time of day, without its days, and widens a float32.
    if times := [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "time"]:
        elapsed, _ = read(io.BytesIO(data), usecols=times, disable_datetime_conversion=True)
        frame[times] = elapsed[times].apply(pd.to_timedelta, unit="ms" if program == "Stata" else "s")
    if program == "Stata":
        singles = [name for name, kind in metadata.readstat_variable_types.items() if kind == "float"]
        frame = frame.astype(dict.fromkeys(frame[singles].select_dtypes(float), "float32"))
    set_name = _format_name if program == "SAS" else str
    levels = {set_name(name): _levels(labels) for name, labels in label_sets.items()}
    sets = {name: set_name(own) for name, own in metadata.variable_to_label.items()}
    return RawTable(
        source=source,
        header=tuple(frame.columns),
        columns=tuple(_cells(frame[name]) for name in frame),
        rows=np.arange(1, len(frame) + 1),
        is_typed=True,
        labels={name: label for name, label in metadata.column_names_to_labels.items() if label},
        value_labels={name: levels[own] for name, own in sets.items() if own in levels},
    )


def _check_whole(data: bytes, row_bytes: int) -> None:
    """A transport file ends with whole rows, and then spaces that fill its last record."""
    record = re.search(_ROWS_RECORD, data)
    if record is not None and len(data) % _RECORD_BYTES == 0:
        rows, left_over = divmod(len(data) - record.start() - _RECORD_BYTES, row_bytes)
        if rows >= int(record[1] or 0) and data.endswith(b" " * left_over):
            return
    raise ValueError("it was cut short")


def _catalog(source: str) -> Path | None:
    """The file beside a SAS data set in which SAS keeps its value labels, if there is one."""
    path = Path(source.removesuffix(".gz")).expanduser()
    candidates = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next(filter(Path.is_file, candidates), None)


def _format_name(sas_format: str) -> str:
    """Without its width and dot: the formats SEXES8. and SEXES. are both SEXES."""
    return sas_format.rstrip(".0123456789").upper()


def _levels(labels: Mapping[Code, str]) -> dict[Code, str]:
    """Each code's label, followed by the code if several share it."""
    uses = Counter(labels.values())
    return {
        code: label if uses[label] == 1 else f"{label} ({text.plain(code)})"
        for code, label in labels.items()
        if label and pd.notna(code)
    }


def _cells(values: pd.Series) -> ArrowColumn:
    """Empty text is missing. Whole numbers become integers, which SPSS and SAS do not have."""
    cells = pa.array(values.mask(values.isin([""])), from_pandas=True)
    if values.dtype.kind != "f":
        return cells
    is_whole = (values % 1 == 0) & (values.abs() < 2 / np.finfo(values.to_numpy().dtype).eps)
    return cells.cast(pa.int64()) if (is_whole | values.isna()).all() else cells
