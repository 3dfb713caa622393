"""Parquet files, and folders of them, through Arrow."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import fs, parquet
lazy from pyarrow import dataset

from glmstats.core.errors import InputError, listing
from glmstats.files.raw_table import RawTable, ReadingNote

_ENDINGS = (".parquet", ".pq", ".parq")
#: Table formats that keep removed rows in their Parquet files, by what marks their folders.
_VERSIONED = {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
#: Small row groups are gathered into chunks of this many rows.
_CHUNK_ROWS = 200_000
#: What pandas and Dask call an index that has no name.
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


@contextmanager
def _arrow_errors(source: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is not a whole Parquet file ({error}). Export it again.") from None


def read_parquet(data: bytes, source: str) -> RawTable:
    with _arrow_errors(source):
        file = parquet.ParquetFile(pa.BufferReader(data))
        return _raw_table(_with_ranges(file.read(), file.metadata), source)


def read_folder(path: Path, source: str) -> RawTable:
    with _arrow_errors(source):
        files, notes = _dataset(path, source)
        tables = [_with_ranges(file.to_table(files.schema), file.metadata) for file in files.get_fragments()]
        return _raw_table(pa.concat_tables(tables), source, notes=notes)


def parquet_chunks(path: Path, source: str) -> Iterator[Callable[[], RawTable]]:
    """For each run of row groups in a file or folder, a function that reads it."""
    with _arrow_errors(source):
        files, notes = _dataset(path, source)
        for file in files.get_fragments():
            name = str(source / Path(file.path).relative_to(path))
            groups = []
            rows_before = rows = 0
            for group in file.row_groups:
                groups.append(group.id)
                rows += group.num_rows
                if rows >= _CHUNK_ROWS or (rows and group.id == file.num_row_groups - 1):
                    part = file.subset(row_group_ids=groups)
                    yield partial(_read_part, part, files.schema, name, rows_before, notes)
                    groups = []
                    rows_before += rows
                    rows = 0


def _read_part(
    part: dataset.Fragment, schema: pa.Schema, source: str, rows_before: int, notes: tuple[ReadingNote, ...]
) -> RawTable:
    with _arrow_errors(source):
        table = _with_ranges(part.to_table(schema), part.metadata, rows_before)
        return _raw_table(table, source, rows_before, notes)


def _dataset(path: Path, source: str) -> tuple[dataset.Dataset, tuple[ReadingNote, ...]]:
    """A file, or a folder's files in order, with their columns matched by name; and a note if some lack any.

    Subfolders named like ``year=2024`` give a column. Names that start with "." or "_" are passed over.
    """
    files = [path.as_posix()]
    if path.is_dir():
        listed = dataset.dataset(path, schema=pa.schema([]), format="parquet").files
        files = sorted((file for file in listed if file.lower().endswith(_ENDINGS)), key=_natural_order)
        folders = {folder for file in listed for folder in Path(file).parents}
        for kind, mark in _VERSIONED.items():
            if any(any(folder.glob(mark)) for folder in folders):
                raise InputError(
                    f"{source} holds a table in the {kind} format, whose files keep the rows that were "
                    "removed. Export its current rows as plain Parquet."
                )
    if not files:
        raise InputError(f"The folder {source} holds no Parquet files. Name one file, or a folder of them.")
    options = dataset.FileSystemFactoryOptions(
        partition_base_dir=path.as_posix(), partitioning=dataset.HivePartitioning.discover()
    )
    factory = dataset.FileSystemDatasetFactory(
        fs.LocalFileSystem(), files, dataset.ParquetFileFormat(), options
    )
    schemas = []
    for file in files:
        with _arrow_errors(str(source / Path(file).relative_to(path))):
            metadata = parquet.read_metadata(file)
            schemas.append(_with_ranges(parquet.read_schema(file).empty_table(), metadata).schema)
    schema = _common_schema(schemas)
    notes = []
    lacking = set(schema.names) - set.intersection(*(set(each.names) for each in schemas))
    if names := sorted(name for name in lacking if not name.startswith(_UNNAMED_INDEX)):
        text = f"Some files of {source} have no column {listing(map(repr, names))}; there it is missing."
        notes.append(ReadingNote(text, affects_numbers=True))
    for column in factory.inspect_schemas()[-1]:  # those of the subfolders
        if column.name not in schema.names:
            is_code = any(re.search(rf"/{re.escape(column.name)}=0\d", file) for file in files)
            schema = schema.append(column.with_type(pa.string()) if is_code else column)
    return factory.finish(schema), tuple(notes)


def _with_ranges(table: pa.Table, file: parquet.FileMetaData, rows_before: int = 0) -> pa.Table:
    """With a column for a named RangeIndex, which pandas keeps only in the file's metadata."""
    saved = file.schema.to_arrow_schema()
    index, *_ = (saved.pandas_metadata or {}).get("index_columns") or [None]
    if not isinstance(index, dict) or index["name"] in (None, *saved.names):
        return table
    values = range(index["start"], index["stop"], index["step"])
    if len(values) != file.num_rows:  # the metadata outlives a filter of the rows
        return table
    column = pa.array(values[rows_before:][: len(table)], pa.int64())
    place = table.schema.get_field_index(str(index["name"]))
    if place < 0:
        return table.append_column(str(index["name"]), column)
    return table.set_column(place, table.field(place), column.cast(table.field(place).type))


def _natural_order(name: str) -> list[str | int]:
    """A key that puts part.2 before part.10."""
    return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"(\d+)", name))]


def _common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Every column, in a type that holds its values in all the files: text, if no other does."""
    versions = defaultdict(list)
    for schema in schemas:
        for column in schema:
            versions[column.name].append(pa.schema([column.with_nullable(True)]))
    columns = []
    for name, alike in versions.items():
        try:
            columns.append(pa.unify_schemas(alike, promote_options="permissive").field(0))
        except pa.ArrowException:
            columns.append(pa.field(name, pa.string()))
    return pa.schema(columns, schemas[0].metadata)


def _raw_table(
    table: pa.Table, source: str, rows_before: int = 0, notes: tuple[ReadingNote, ...] = ()
) -> RawTable:
    """Without an unnamed index. A dictionary stays one only if pandas or its own flag declares an order."""
    pandas = table.schema.pandas_metadata or {}
    categoricals = {
        column["name"] for column in pandas.get("columns", ()) if column["pandas_type"] == "categorical"
    }
    indexes = [each["name"] if isinstance(each, dict) else each for each in pandas.get("index_columns", ())]
    header = []
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.startswith(_UNNAMED_INDEX):
            continue
        if pa.types.is_dictionary(column.type) and not column.type.ordered and name not in categoricals:
            column = column.cast(column.type.value_type)
        header.append(name)
        columns.append(column)
    return RawTable(
        source=source,
        header=tuple(header),
        columns=tuple(columns),
        rows=rows_before + np.arange(1, len(table) + 1),
        is_typed=True,
        notes=notes,
        index_names=tuple(name for name in header if name in indexes),
    )
