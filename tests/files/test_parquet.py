"""Parquet files and folders."""

from decimal import Decimal

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import glmstats as gs

ROWS = pd.DataFrame({"n": range(24), "year": [2023] * 12 + [2024] * 12})


@pytest.mark.parametrize("ordered", [False, True])
def test_pandas_categoricals_are_restored(tmp_path, ordered):
    frame = pd.DataFrame({"state": pd.Categorical(["ill", "well", None], ["well", "dead", "ill"], ordered)})
    frame.to_parquet(tmp_path / "a.parquet")
    for path in (tmp_path, tmp_path / "a.parquet"):
        pd.testing.assert_frame_equal(gs.read(path), pd.read_parquet(path))


def test_another_dictionary_is_plain_text(tmp_path):
    parquet.write_table(pa.table({"state": pa.array(["well", "ill"]).dictionary_encode()}), tmp_path / "a")
    pd.testing.assert_frame_equal(gs.read(tmp_path / "a"), pd.DataFrame({"state": ["well", "ill"]}))


def test_listed_values_are_missing(tmp_path):
    pd.DataFrame({"n": [-99, 1], "work": ["paid", "?"]}).to_parquet(tmp_path / "a")
    frame = gs.read(tmp_path / "a", missing=[-99, "?"])
    assert frame.isna().to_dict("list") == {"n": [True, False], "work": [False, True]}


def test_dasks_parts_come_in_order_and_without_its_index(tmp_path):
    dd.from_pandas(ROWS, npartitions=12).to_parquet(tmp_path)
    pd.testing.assert_frame_equal(gs.read(tmp_path), ROWS)


def test_hidden_and_foreign_files_are_passed_over(tmp_path):
    folder = tmp_path / "_exports" / "run=1"
    for name in ("a.parquet", "_temporary/0/a.parquet", ".checkpoints/a.parquet", "_a.parquet"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        ROWS.to_parquet(folder / name)
    (folder / "README.txt").write_text("Exports")
    pd.testing.assert_frame_equal(gs.read(folder), ROWS)


@pytest.mark.parametrize("stored", [["n"], ["n", "year"]])
def test_subfolders_give_a_column(tmp_path, stored):
    for year, part in ROWS.groupby("year"):
        (tmp_path / f"year={year}").mkdir()
        part[stored].to_parquet(tmp_path / f"year={year}" / "a.parquet")
    assert gs.read(tmp_path).to_dict("list") == ROWS.to_dict("list")


def test_files_may_differ_in_their_columns_and_types(tmp_path):
    pd.DataFrame({"x": [1], "code": [7], "remark": [None]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"remark": ["r"], "z": [3.0], "code": ["b"], "x": [2.5]}).to_parquet(tmp_path / "b.parquet")
    with pytest.warns(UserWarning, match="have no column 'z'"):
        frame = gs.read(tmp_path)
    assert frame[["x", "code"]].to_dict("list") == {"x": [1, 2.5], "code": ["7", "b"]}
    assert frame[["remark", "z"]].isna().to_numpy().tolist() == [[True, True], [False, False]]


def test_an_empty_folder_and_a_broken_part_are_named(tmp_path):
    with pytest.raises(gs.InputError, match="holds no Parquet files"):
        gs.read(tmp_path)
    ROWS.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "b.parquet").write_bytes(b"PAR1 broken")
    with pytest.raises(gs.InputError, match=r"b\.parquet is not a whole Parquet file"):
        gs.read(tmp_path)


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([1.5, -99.9], pa.float32()),
        pa.array([Decimal("1.5"), Decimal("-99.9")]),
        pa.array([2**60 + 1, 7], pa.uint64()),
        pa.array(pd.Categorical([1, 7], ordered=True)),
    ],
    ids=["float32", "decimal", "unsigned", "categorical"],
)
def test_missing_codes_match_every_type_of_number(tmp_path, cells):
    parquet.write_table(pa.table({"x": cells, "flag": [True, False]}), tmp_path / "a")
    frame = gs.read(tmp_path / "a", missing=[-99.9, 7, 0])
    assert frame.isna().to_dict("list") == {"x": [False, True], "flag": [False, False]}
    assert frame.attrs["notes"] == ["In x, missing= blanked 1 cell."]


def test_a_subfolders_code_keeps_its_leading_zeros(tmp_path):
    pd.DataFrame({"n": [1, 2], "zip": ["01", "10"]}).to_parquet(tmp_path, partition_cols=["zip"])
    assert gs.read(tmp_path).zip.tolist() == ["01", "10"]


def test_each_files_named_range_index_is_a_column(tmp_path):
    indexes = {"a": pd.RangeIndex(10, 14, 2), "b": pd.Index([7, 3]), "c": pd.RangeIndex(20, 22)}
    for name, index in indexes.items():
        pd.DataFrame({"x": [1, 2]}, index.rename("id")).to_parquet(tmp_path / f"{name}.parquet")
    assert gs.read(tmp_path / "a.parquet").id.tolist() == [10, 12]
    assert gs.read(tmp_path).id.tolist() == [10, 12, 7, 3, 20, 21]


def test_a_delta_lake_table_is_refused_by_name(tmp_path):
    (tmp_path / "sales/_delta_log").mkdir(parents=True)
    ROWS.to_parquet(tmp_path / "sales", partition_cols=["year"])
    for folder in ("", "sales", "sales/year=2023"):
        with pytest.raises(gs.InputError, match="Delta Lake"):
            gs.read(tmp_path / folder)
