"""Stata, SPSS and SAS files, and their labels."""

import gzip
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import glmstats as gs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = pd.DataFrame({"N": [1, 2, 3], "X": [0.5, np.nan, 2.0], "TOWN": ["Bonn", "", "Ulm"]})


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    """Reads a file of one column, with these value labels."""

    def write_and_read(values, labels, **options):
        write = getattr(pyreadstat, f"write_{request.param}")
        write(pd.DataFrame({"v": values}), tmp_path / "data", variable_value_labels={"v": labels})
        return gs.read(tmp_path / "data", **options).v

    return write_and_read


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("dta", {}),
        ("dta", {"version": 8}),
        ("sav", {}),
        ("sav", {"compress": True}),
        ("por", {}),
        ("sas7bdat", {}),
        ("xport", {}),
        ("xport", {"file_format_version": 5}),
    ],
)
def test_values_and_variable_labels(tmp_path, kind, options):
    path = tmp_path / "data"
    getattr(pyreadstat, f"write_{kind}")(ROWS, path, column_labels={"X": "Dose"}, **options)
    whole = path.read_bytes()
    for content in (whole, gzip.compress(whole)):
        path.write_bytes(content)
        frame = gs.read(path)
        pd.testing.assert_frame_equal(frame.fillna({"TOWN": "none"}), ROWS.replace("", "none"))
        assert frame.attrs["labels"] == {"X": "Dose"}
    path.write_bytes(whole[:100])
    with pytest.raises(gs.InputError, match=r"not a readable (Stata|SPSS|SAS) file"):
        gs.read(path)


def test_value_labels_are_levels_in_the_order_of_their_codes(labelled):
    column = labelled([10, 2, 1, 2], {10: "Bad", 1: "None", 2: "Mild", 5: "Unused"})
    assert column.tolist() == ["Bad", "Mild", "None", "Mild"]
    assert column.cat.categories.tolist() == ["None", "Mild", "Bad"]
    assert column.cat.ordered


def test_codes_stay_apart_if_they_share_a_label_or_lack_one(labelled):
    column = labelled([1, 4, 8, 9], {1: "Car", 8: "Other", 9: "Other"})
    assert column.cat.categories.tolist() == ["Car", "4", "Other (8)", "Other (9)"]


def test_a_measurement_with_one_label_stays_numbers(labelled):
    with pytest.warns(UserWarning, match="99 is 'Refused'.*missing="):
        assert labelled([31, 45, 99], {99: "Refused"}).tolist() == [31, 45, 99]
    for missing in (99, "Refused"):
        assert labelled([31, 45, 99], {99: "Refused"}, missing=missing).tolist() == [31, 45, pd.NA]


def test_user_missing_values_are_neither_levels_nor_numbers(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"agrees": [1, 9, 2], "age": [30, 40, 999], "sex": ["m", "f", "m"]}),
        tmp_path / "data.sav",
        variable_value_labels={
            "agrees": {1: "No", 2: "Yes", 9: "Refused"},
            "sex": {"m": "Man", "f": "Woman"},
        },
        missing_ranges={"agrees": [9], "age": [{"lo": 900, "hi": 999}]},
    )
    frame = gs.read(tmp_path / "data.sav")
    assert frame.agrees.cat.codes.tolist() == [0, -1, 1]
    assert frame.age.tolist() == [30, 40, pd.NA]
    assert frame.sex.cat.categories.tolist() == ["Woman", "Man"]


@pytest.mark.parametrize("catalog", ["data.sas7bcat", "formats.sas7bcat"])
def test_sas_value_labels_come_from_the_catalog_beside_the_data(tmp_path, monkeypatch, catalog):
    """No library writes a catalog, so its reader is replaced. It names a format with the dot."""
    path = tmp_path / "data.sas7bdat"
    pyreadstat.write_sas7bdat(pd.DataFrame({"sex": [2, 1]}), path, variable_format={"sex": "SEXES8."})
    assert gs.read(path).sex.tolist() == [2, 1]
    (tmp_path / catalog).touch()
    catalogs = {tmp_path / catalog: SimpleNamespace(value_labels={"SEXES.": {1.0: "Man", 2.0: "Woman"}})}
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda file, encoding: (None, catalogs[file]))
    assert gs.read(path).sex.tolist() == ["Woman", "Man"]


def test_yes_comes_after_no_whatever_their_codes(tmp_path):
    labels = {"ill": {1: "Yes", 2: "No", 9: "Refused"}, "smokes": {0: "No", 1: "Yes"}}
    rows = pd.DataFrame({"ill": [1, 2, 9], "smokes": [1, 0, 0], "rooms": [9, 1, 9]})
    pyreadstat.write_sav(rows, tmp_path / "a", variable_value_labels=labels)
    frame = gs.read(tmp_path / "a", missing={"ill": "Refused"})
    assert frame.ill.cat.codes.tolist() == [1, 0, -1]
    assert frame.ill.cat.categories.tolist() == frame.smokes.cat.categories.tolist() == ["No", "Yes"]
    assert frame.rooms.tolist() == [9, 1, 9]
    assert frame.attrs["notes"] == [
        "In ill, missing= blanked 1 cell.",
        "ill is ordered 'No', 'Yes', although 1 is 'Yes', 2 is 'No'.",
    ]


@pytest.mark.parametrize("codes", ["v", ["V"], True])
def test_codes_can_be_kept(labelled, codes):
    column = labelled([2, 1, 9], {1: "Low", 2: "High", 9: "Refused"}, codes=codes, missing="Refused")
    assert column.tolist() == [2, 1, pd.NA]


@pytest.mark.parametrize("options", [{"codes": ["w"]}, {"missing": {"w": 9}}])
def test_an_option_for_an_absent_column_is_refused(labelled, options):
    with pytest.raises(gs.InputError, match="no column 'w'"):
        labelled([1, 2], {1: "Low"}, **options)


def test_labels_used_as_numbers_point_to_their_codes(labelled):
    frame = pd.DataFrame({"v": labelled([1, 2, 3], {1: "Low", 2: "Middle", 3: "High"}), "y": [1, 3, 2]})
    for formula in ("y ~ log(v)", "v ~ y"):
        with pytest.raises(gs.InputError, match=r"holds labels.*codes=\['v'\]"):
            gs.ols(formula, frame)


@pytest.mark.parametrize(
    ("formula", "labels", "batches"),
    [
        ("y ~ v", {1: "Least", 5: "Most"}, [[1, 5], [5], [1, 2, 5]]),
        ("y ~ C(v)", {1: "Least", 5: "Most"}, [[1, 5]]),
        ("y ~ v", {1: "Car", 2: "Bus", 4: "Other", 5: "Other"}, [[4], [3], [1, 3]]),
        ("y ~ I(v == 'Car')", {1: "Car", 2: "Bus", 4: "Tram"}, [[1, 3, 5]]),
        ("y ~ (1 | v)", {1: "Car", 2: "Bus", 4: "Tram"}, [[1, 3, 5], [2]]),
        ("y ~ (1 | v)", {1: "Car"}, [[1]]),
        ("y ~ log(v)", {1: "10", 2: "20", 3: "30", 4: "40", 5: "50"}, [[2, 3]]),
    ],
)
def test_any_batch_is_scored_as_the_fitted_rows_were(labelled, tmp_path, formula, labels, batches):
    warnings.filterwarnings("ignore", "v keeps its values")
    codes = np.tile([1, 2, 3, 4, 5], 8)
    frame = labelled(codes, labels).to_frame().assign(y=codes**2 + np.sin(np.arange(40)))
    fit = gs.ols(formula, frame)
    fit.save(tmp_path / "model.json")
    model = gs.load(tmp_path / "model.json")
    for batch in batches:
        labelled(batch, labels)
        expected = fit.predict(frame).to_numpy()[np.array(batch) - 1]
        np.testing.assert_allclose(model.predict(gs.read(tmp_path / "data")), expected)


def test_a_stata_float_stays_single(tmp_path):
    pd.DataFrame({"x": np.float32([5.7, -99.9])}).to_stata(tmp_path / "a", write_index=False)
    column = gs.read(tmp_path / "a", missing=-99.9).x
    pd.testing.assert_series_equal(column, pd.Series([5.7, np.nan], dtype="float32", name="x"))


@pytest.mark.parametrize(
    ("kind", "shown_as", "per_second"),
    [("sav", "DTIME11", 1), ("sas7bdat", "TIME8.", 1), ("dta", "%tcHH:MM:SS", 1000)],
)
def test_a_duration_keeps_its_days(tmp_path, kind, shown_as, per_second):
    stays = pd.DataFrame({"stay": np.array([90_000, np.nan, 60]) * per_second})
    getattr(pyreadstat, f"write_{kind}")(stays, tmp_path / "a", variable_format={"stay": shown_as})
    np.testing.assert_array_equal(gs.read(tmp_path / "a").stay.dt.total_seconds(), [90_000, np.nan, 60])


@pytest.mark.parametrize(
    ("encoding", "word"), [("latin_1", "Köln"), ("mac_roman", "Köln"), ("euc_kr", "서울"), ("utf_8", "Köln")]
)
def test_pythons_names_of_encodings(tmp_path, encoding, word):
    stand_in = "q" * len(word.encode(encoding))
    pd.DataFrame({"town": [stand_in]}).to_stata(tmp_path / "a", write_index=False)
    content = (tmp_path / "a").read_bytes().replace(stand_in.encode(), word.encode(encoding))
    (tmp_path / "a").write_bytes(content)
    assert gs.read(tmp_path / "a", encoding=encoding).town.tolist() == [word]


@pytest.mark.parametrize(("version", "lost"), [(5, 43), (5, 80), (8, 43), (8, 240)])
def test_a_transport_file_that_was_cut_short_is_refused(tmp_path, version, lost):
    """Rows of 24 bytes: 80 fewer end within a row, and 240 fewer leave whole rows and whole records."""
    rows = pd.DataFrame(np.arange(1.0, 91).reshape(30, 3), columns=["A", "B", "C"])
    pyreadstat.write_xport(rows, tmp_path / "a", file_format_version=version)
    assert len(gs.read(tmp_path / "a")) == 30
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-lost])
    with pytest.raises(gs.InputError, match="cut short"):
        gs.read(tmp_path / "a")
