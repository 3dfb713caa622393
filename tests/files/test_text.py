"""What ``read`` makes of delimited text and workbooks, with no formula to guide it."""

import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

import glmstats as gs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = pd.DataFrame({"y": [0, 1] * 10, "x": np.arange(20) / 4 - 1.75, "town": ["Bad Tölz", "Köln"] * 10})
CSV = ROWS.to_csv(index=False, lineterminator="\n")
EUROPEAN = ROWS.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
VARIANTS = {
    "plain": CSV,
    "decimal commas": EUROPEAN,
    "title": f"A study\n{CSV}",
    "title with commas": f"Health, wealth, and 2024\n\n{CSV}",
    "titles with another separator": f"Study, final\nby A, B\n{EUROPEAN}",
    "date of export": f"Exported,at,2024\n{CSV}",
    "comments": f"# made by hand\n{CSV}".replace("Köln\n", "Köln\n# checked\n", 1),
    "blank row under the header": CSV.replace("\n", "\n\n", 1),
    "padded footer": f"{EUROPEAN};;\nSource: a survey;;\n",
    "aligned": ROWS.to_csv(index=False, sep="\t", quoting=2).replace("\t", "   "),
    "mixed line ends": CSV.replace("\n", "\r\n", 5),
    "row numbers": ROWS.to_csv(),
    "gzip": gzip.compress(CSV.encode()),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return gs.read(path, **options)

    return write_and_read


def column(*cells):
    return "y;x\n" + "".join(f"1;{cell}\n" for cell in cells)


@pytest.mark.parametrize("variant", VARIANTS)
def test_layouts(read, variant):
    frame = read(VARIANTS[variant])
    pd.testing.assert_frame_equal(frame, ROWS, check_index_type=True)


def test_a_workbook_with_a_title_and_a_sheet_of_remarks(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"about": ["a survey"]}).to_excel(book, sheet_name="notes", index=False)
        ROWS.to_excel(book, sheet_name="rows", index=False, startrow=2, startcol=1)
        book.sheets["rows"]["A1"] = "A study"
    pd.testing.assert_frame_equal(gs.read(tmp_path / "data.xlsx"), ROWS)
    assert gs.read(tmp_path / "data.xlsx", sheet="notes").about.tolist() == ["a survey"]


def test_a_file_with_no_header(read):
    body = CSV.partition("\n")[2]
    with pytest.warns(UserWarning, match="give names="):
        read(body)
    pd.testing.assert_frame_equal(read(body, names=list(ROWS)), ROWS)
    assert read("1,,\n2,3,4\n5,6,7\n", names=["a", "b", "c"]).a.tolist() == [1, 2, 5]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("every", [2, 15])
def test_rows_may_omit_their_last_cells(read, separator, every):
    lines = [[str(row), "seen"] if row % every == 0 else [str(row)] for row in range(30)]
    with pytest.warns(UserWarning, match="fewer cells than the header, starting with row 3"):
        frame = read("\n".join(map(separator.join, [["id", "remark"], *lines])))
    assert frame.id.tolist() == list(range(30))
    assert frame.remark.notna().tolist() == [row % every == 0 for row in range(30)]


def test_short_rows_keep_their_quoted_cells_and_their_order(read):
    with pytest.warns(UserWarning, match="3 rows with fewer cells"):
        frame = read('name,n,z\n"a\nb",1\nc,2,3\nd\ne,4,5,,\nf\n')
    assert frame.name.tolist() == ["a\nb", "c", "d", "e", "f"]
    assert frame.z.fillna(0).tolist() == [0, 3, 0, 5, 0]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("a b c\n1 2 3\n4  6\n7 8 9\n", {}, "Row 3 of .* has 2 cells"),
        (CSV + "1,2,x,y\n", {}, "Row 22 of .* has 4 cells"),
        (CSV + '1,2,"x\n', {}, "Row 22 of .* never closes"),
        (gzip.compress(CSV.encode())[:-20], {}, "not a whole gzip file"),
        (CSV.encode("cp1252"), {"encoding": "utf-8"}, "encoding with encoding="),
        (CSV, {"encoding": "no such"}, "cannot be read as no such"),
        (CSV, {"names": ["a"]}, "names= gives 1 names"),
        (CSV, {"separator": "::"}, "separator must be one plain character"),
        (CSV, {"decimal": ";"}, "decimal cannot be ';'"),
    ],
    ids=range(9),
)
def test_refusals_name_the_cause_and_pythons_options(read, content, options, cause):
    with pytest.raises(gs.InputError, match=cause):
        read(content, **options)


@pytest.mark.parametrize(
    ("cells", "values", "warning"),
    [
        (["12.5%", "-3 %", "", "100%"], [12.5, -3, np.nan, 100], "12% is 12"),
        (["05%", "12%"], [5, 12], "12% is 12"),
        (["12,5\u00a0%", "7%"], [12.5, 7], "12% is 12"),
        (["₹1,200.50", "-₹3"], [1200.5, -3], "read as thousands"),
        (["$1", "€2"], [1, 2], "as if in one currency"),
    ],
)
def test_spellings_of_numbers(read, cells, values, warning):
    with pytest.warns(UserWarning, match=warning):
        frame = read(column(*cells))
    np.testing.assert_array_equal(frame.x, values)
    assert warning in frame.attrs["notes"][0]


def test_whole_numbers_and_truth_values_keep_their_types_beside_missing_cells(read):
    frame = read("n,flag,k\n1,TRUE,1\n,,2\n3,false,3\n")
    assert frame.dtypes.astype(str).tolist() == ["Int64", "boolean", "int64"]


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["1", "2", "about 3"], "row 4: 'about 3'"),
        (["5%", "6%", "0.07"], "row 4: '0.07'"),
        (["1,234", "2,500", "7"], 'decimal="."'),
    ],
)
def test_a_doubtful_column_stays_text_and_the_fit_refuses_it(read, cells, warning):
    with pytest.warns(UserWarning, match=f"x was kept as text.*{warning}"):
        frame = read(column(*cells))
    assert frame.to_dict("list") == {"y": [1, 1, 1], "x": cells}
    with pytest.raises(gs.InputError, match="'x'"):
        gs.ols("y ~ x", frame.assign(y=[1, 2, 4]))


@pytest.mark.parametrize(
    "spelling", ["{} kg", "CHF {}", "R$ {}", "Ł{}", "Â£{}", "{}°C", "{} m2", "({})", "{}-", "v{}.5", "{}元"]
)
def test_amounts_with_a_unit_are_warned_of(read, spelling):
    cells = [spelling.format(number) for number in range(20)]
    with pytest.warns(UserWarning, match="holds numbers with the text"):
        assert read(column(*cells, "0", "unknown")).x.tolist()[:20] == cells


@pytest.mark.parametrize(("spelling", "levels"), [("{} mg", 3), ("site {}", 30), ("P{}", 30), ("医院{}", 30)])
def test_doses_and_serial_numbers_are_categories_with_a_note(read, spelling, levels):
    frame = read(column(*map(spelling.format, range(levels))))
    assert frame.x.nunique() == levels
    assert "x was read as categories" in frame.attrs["notes"][0]


def test_bands_and_dates_are_plain_text(read):
    frame = read("band,day\n18-24,2024-01-02\n25-34,2024-01-03\n")
    assert frame.iloc[0].tolist() == ["18-24", "2024-01-02"]
    assert frame.attrs == {"notes": [], "labels": {}}


def test_a_question_mark_among_text_is_a_level_until_it_is_listed(read):
    content = column("a", " ?", "b")
    assert (
        "'?' was read as a level. If it means missing, list it with missing="
        in read(content).attrs["notes"][0]
    )
    assert read(content, missing="?").x.isna().tolist() == [False, True, False]


def test_a_number_that_means_missing_is_matched_by_its_value(read):
    frame = read(column("-99", "-99,00", "1,5", "?"), missing=[-99, "?"])
    assert frame.x.isna().tolist() == [True, True, False, True]


def test_columns_of_one_name_are_both_kept(read):
    frame = read("y,x,x\n1,2,3\n")
    assert (list(frame), frame.to_numpy().tolist()) == (["y", "x", "x"], [[1, 2, 3]])


def test_missing_codes_by_column_add_to_the_usual_marks(read):
    frame = read("age,income\n99,99\nNA,99.0\n40,NA\n50,7\n", missing={"income": 99})
    assert frame.fillna(-1).to_dict("list") == {"age": [99, -1, 40, 50], "income": [-1, -1, -1, 7]}
    assert "In income, missing= blanked 2 cells." in frame.attrs["notes"]


def test_a_guessed_encoding_is_shown_by_a_word(read):
    with pytest.warns(UserWarning, match="gives 'Tölz'.*encoding="):
        read(CSV.encode("cp1252"))
    assert read(CSV.encode("cp1252"), encoding="cp1252").attrs["notes"] == []


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_rs_row_names_are_left_out(read, separator):
    table = '"x" "arm"\n"1" 5.5 "a"\n"2" 6 "b"\n"4" 7 "a"\n'.replace(" ", separator)
    expected = {"x": [5.5, 6, 7], "arm": ["a", "b", "a"]}
    assert read(table).to_dict("list") == expected
    if separator != ",":
        with pytest.warns(UserWarning, match="row names"):
            assert read(table.replace('"', "")).to_dict("list") == expected


def test_a_title_one_word_short_is_no_header_of_rs(read):
    assert read("My study\ny x z\n1 2 3\n4 5 6\n").to_dict("list") == {"y": [1, 4], "x": [2, 5], "z": [3, 6]}


def test_a_workbooks_errors_and_durations(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ("bmi", "stay"),
        ("#DIV/0!", datetime.timedelta(hours=26)),
        (21, datetime.timedelta(hours=2)),
    ]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.warns(UserWarning, match="In bmi, an error .*row 2: '#DIV/0!'"):
        frame = gs.read(tmp_path / "a.xlsx")
    assert frame.bmi.tolist() == [pd.NA, 21]
    assert pd.to_timedelta(frame.stay).tolist() == [pd.Timedelta(hours=26), pd.Timedelta(hours=2)]
