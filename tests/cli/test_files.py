"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import glmstats as gs
from glmstats.cli.commands import main
from tests.data import simulated

FORMULA = "ill ~ größe + pay + city"
SOURCE = simulated(0, 120)
CLEAN = pd.DataFrame(
    {
        "ill": SOURCE.y.map({0: "no", 1: "yes"}),
        "größe": SOURCE.x.round(3),
        "pay": (SOURCE["size"] * 700).astype(int),
        "city": SOURCE.h.map({"p": "Köln", "q": "München", "r": "Bad Tölz"}),
    }
)
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
EUROPEAN = CLEAN.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
VARIANTS = {
    "clean": CSV,
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": CLEAN.assign(pay=CLEAN.pay.map("{:,}".format).str.replace(",", ".")).to_csv(
        index=False, sep=";", decimal=","
    ),
    "money": CLEAN.assign(pay=CLEAN.pay.map("${:,.2f}".format)).to_csv(index=False),
    "minus signs": CSV.replace("-", "−"),
    "decomposed accents": unicodedata.normalize("NFD", CSV),
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CSV.replace("\n", "\r"),
    "title": f"Study of ill health, 2024\n\n{CSV}",
    "padded title": f"ill;;;\n;;;\n{EUROPEAN}",
    "excel's hint": f"sep=;\n{EUROPEAN}",
    "blank rows": CSV.replace("\n", "\n\n,,,\n", 9) + "\n\n",
    "footer": f"{CSV}\nSource: a survey\n",
    "spaces": CSV.replace(",", " , "),
    "spaces and quotes": CLEAN.to_csv(index=False, quoting=1).replace('","', '", "'),
    "trailing separators": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "header case": f"{HEADER.title()}\n{BODY}",
    "mixed outcome": CSV.replace("yes", "Yes", 9).replace("yes", "YES", 9).replace("no", "No", 9),
    "truth values": CSV.replace("yes", "TRUE").replace("no", "False"),
    "row numbers": CLEAN.to_csv(),
    "gzip": gzip.compress(EUROPEAN.encode("utf-16")),
    "percentages": CLEAN.assign(pay=CLEAN.pay.map("{} %".format)).to_csv(index=False),
}


def write(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def assert_clean(result, rows=CLEAN):
    assert json.loads(result.stdout)["params"] == pytest.approx(
        gs.logit(FORMULA, rows).params.to_dict(), rel=1e-9
    )


@pytest.mark.parametrize("formula", [FORMULA, "ill ~ größe + ."])
@pytest.mark.parametrize("variant", VARIANTS)
def test_text_files(run, variant, formula):
    if (variant, formula) == ("header case", "ill ~ größe + ."):
        formula = "ill ~ größe + pay + city + ."
    assert_clean(run("fit", write(VARIANTS[variant]), formula, "--json"))


def test_other_sources(run):
    CLEAN.to_parquet("data.parquet")
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame({"about": ["a survey"]}).to_excel(book, sheet_name="notes")
        CLEAN.to_excel(book, sheet_name="rows", index=False, startrow=2, startcol=1)
    for name in ("data.parquet", "data.xlsx"):
        assert_clean(run("fit", name, FORMULA, "--json"))
    assert_clean(run("fit", "-", FORMULA, "--json", stdin=EUROPEAN.encode()))
    assert_clean(run("fit", write(BODY), FORMULA, "--json", "--names", HEADER))
    assert "--names" in run("fit", write(BODY), FORMULA, code=2).stderr


def test_numbers_typed_as_text_in_a_workbook(run):
    typed = {
        "größe": CLEAN["größe"].astype(str).str.replace(".", ","),
        "pay": CLEAN.pay.map("{:,}".format).str.replace(",", "."),
    }
    CLEAN.assign(**typed).to_excel("data.xlsx", index=False)
    assert_clean(run("fit", "data.xlsx", FORMULA, "--json"))


def test_two_sheets_that_fit_need_a_choice(run):
    with pd.ExcelWriter("data.xlsx") as book:
        CLEAN[:50].to_excel(book, sheet_name="old")
        CLEAN.to_excel(book, sheet_name="new")
    assert "--sheet" in run("fit", "data.xlsx", FORMULA, code=2).stderr
    assert_clean(run("fit", "data.xlsx", FORMULA, "--json", "--sheet", "new"))


def test_a_legacy_encoding_is_stated_and_can_be_overridden(run):
    name = write(
        CSV.replace("city", "城市").replace("größe", "x").replace("ö", "o").replace("ü", "u").encode("gbk")
    )
    assert "was read as" not in run("fit", name, "ill ~ 城市", "--encoding", "gbk").stdout
    error = run("fit", name, "ill ~ 城市", "--encoding", "cp1252", code=2).stderr
    assert re.search("no column '城市'.*read as cp1252.*--encoding", error)
    assert "was read as" in run("fit", write(VARIANTS["windows"]), FORMULA).stdout
    assert "was read as" not in run("fit", write(VARIANTS["utf-16"]), FORMULA).stdout


def with_pay(cell):
    return write(CLEAN.assign(pay=CLEAN.pay.astype(object).where(CLEAN.index != 7, cell)).to_csv(index=False))


@pytest.mark.parametrize(("cell", "value"), [("?", np.nan), ("n/a", np.nan), ("NA", np.nan), ("1,234", 1234)])
def test_a_stray_mark_never_makes_a_factor_and_is_reported(run, cell, value):
    result = run("fit", with_pay(cell), FORMULA, "--json")
    assert_clean(result, CLEAN.assign(pay=CLEAN.pay.where(CLEAN.index != 7, value)))
    assert f"In pay, {cell!r} was read as" in json.loads(result.stdout)["notes"][0]


@pytest.mark.parametrize("cell", ["about 9", "<5", "12%", "-", "1.2.3"])
def test_any_other_stray_is_refused_by_its_row(run, cell):
    assert f"row 9: {cell!r}" in run("fit", with_pay(cell), FORMULA, code=2).stderr
    assert_clean(run("fit", "data.csv", FORMULA, "--json", "--missing", cell), CLEAN.drop(7))


@pytest.mark.parametrize(("mark", "values"), [(",", [1.234, 2.5, 7]), (".", [1234, 2500, 7])])
def test_an_ambiguous_mark_needs_an_option(run, mark, values):
    name = write("y;x\n1;1,234\n2;2,500\n4;7\n")
    assert "--decimal" in run("fit", name, "y ~ x", "--family", "gaussian", code=2).stderr
    result = run("fit", name, "y ~ x", "--family", "gaussian", "--decimal", mark, "--json")
    assert json.loads(result.stdout)["params"]["x"] == pytest.approx(np.polyfit(values, [1, 2, 4], 1)[0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV + "yes,1,2,5,Köln\n", "Row 122 of data.csv has 5 cells"),
        (CSV + "yes,1", "Row 122 of data.csv has 2 cells"),
        (CSV.replace("Köln", '"Köln', 1), "never closes"),
        (CSV + "Total,3,4,\n", "row of totals"),
        (CSV.replace("pay", "city"), "no column 'pay'|2 columns named 'city'"),
        (CLEAN.assign(pay="31.01.2024").to_csv(index=False), "'pay' holds dates"),
        (HEADER, "no rows"),
        ("", "is empty"),
        (b"PK\x03\x04 broken", "not a readable workbook"),
        (b"PAR1 broken", "not a whole Parquet file"),
        (bytes(range(256)) * 9, "not text"),
    ],
    ids=range(11),
)
def test_a_broken_file_is_refused_with_its_cause(run, content, cause):
    assert re.search(cause, run("fit", write(content), FORMULA, code=2).stderr)


def test_a_dot_names_every_unusable_column_at_once(run):
    rows = CLEAN.assign(weight=[f"{kg} kg" for kg in range(120)], code=["x", *range(119)])
    error = run("fit", write(rows.to_csv(index=False)), "ill ~ .", code=2).stderr
    assert re.search(r"2 columns cannot be used.\n- 'weight'.*'kg'.*\n- 'code'.*row 2: 'x'.*--missing", error)
    assert_clean(run("fit", "data.csv", "ill ~ . - weight - code", "--json"))


@pytest.mark.parametrize("spelling", ["£{}", "{} €", "{}°C"])
@pytest.mark.parametrize("rows", [100, 5000])
def test_a_misjudged_encoding_does_not_turn_amounts_into_a_factor(run, spelling, rows):
    lines = [f"{row % 2},{spelling.format(row % 37)}\n" for row in range(rows)]
    name = write(("y,amount\n" + "".join(lines)).encode("cp1252"))
    result = CliRunner().invoke(main, ["fit", name, "y ~ amount"])
    assert "amount[T." not in result.output
    assert "--encoding" in result.output


def test_numbered_text_is_a_factor_if_the_formula_says_so(run):
    rows = CLEAN.assign(
        rate=[f"{row % 3}%" for row in range(120)], pack=[f"{row % 15} kg" for row in range(120)]
    )
    result = run("fit", write(rows.to_csv(index=False)), "ill ~ C(rate) + C(pack)", "--json")
    assert {"C(rate)[T.2%]", "C(pack)[T.14 kg]"} <= set(json.loads(result.stdout)["params"])


def test_a_pandas_categorical_in_parquet_decides_the_event(run):
    CLEAN.astype({"ill": pd.CategoricalDtype(["yes", "no"])}).to_parquet("data.parquet")
    assert json.loads(run("fit", "data.parquet", FORMULA, "--json").stdout)["event"] == "no"


def test_an_index_in_parquet_is_a_predictor_only_by_name(run):
    CLEAN.set_axis(pd.Index(np.arange(120) ** 2, name="id")).to_parquet("data.parquet")
    result = run("fit", "data.parquet", "ill ~ .", "--json")
    assert_clean(result)
    assert "id is the file's index" in result.stdout
    assert list(json.loads(run("fit", "data.parquet", "ill ~ id", "--json").stdout)["params"])[1:] == ["id"]


def test_a_stata_file_is_fitted_and_scored_by_its_labels(run):
    CLEAN.rename(columns={"größe": "x"}).astype({"ill": "category", "city": "category"}).to_stata(
        "data.dta", write_index=False, version=118
    )
    run("fit", "data.dta", "ill ~ x + pay + city", "--save", "model.json")
    run("predict", "model.json", "data.dta", "-o", "scored.csv")
    scored = pd.read_csv("scored.csv")
    assert scored.city.tolist() == CLEAN.city.tolist()
    assert scored.prediction.tolist() == pytest.approx(gs.logit(FORMULA, CLEAN).fittedvalues.tolist())
    assert "can be streamed" in run("fit", "data.dta", "ill ~ x", "--stream", code=2).stderr


def test_codes_and_missing_by_column(run):
    rows = pd.DataFrame({"agree": [1, 2, 3, 9, 1, 2, 3], "y": [1, 5, 9, 0, 3, 5, 7]})
    labels = {"agree": {1: "Low", 2: "Middle", 3: "High", 9: "Refused"}}
    rows.to_stata("data.dta", write_index=False, value_labels=labels)
    options = ("--family", "gaussian", "--codes", "agree", "--missing", "agree=8,9")
    run("fit", "data.dta", "y ~ agree", *options, "--save", "model.json")
    run("predict", "model.json", "data.dta", "--missing", "agree=9", "-o", "scored.csv")
    scored = pd.read_csv("scored.csv")
    np.testing.assert_allclose(scored.prediction, [2, 5, 8, np.nan, 2, 5, 8])
    assert scored.agree.tolist()[:4] == ["Low", "Middle", "High", "Refused"]
    assert "Refused" not in run("describe", "data.dta", "--codes", ".").stdout
    assert (
        "must name one column" in run("fit", "data.dta", "y ~ 1", *options, "--missing", "0", code=2).stderr
    )


@pytest.mark.parametrize("options", [(), ("--stream",)])
def test_scoring_keeps_a_named_index_and_durations(run, monkeypatch, options):
    monkeypatch.setattr("glmstats.files.parquet._CHUNK_ROWS", 2)
    stays = pd.to_timedelta([26, 2, None, 3], unit="h")
    rows = pd.DataFrame(
        {"x": [1, 2, 3, 5], "y": [1, 3, 2, 4], "stay": stays}, pd.RangeIndex(7, 11, name="id")
    )
    rows.to_parquet("data.parquet", row_group_size=2)
    gs.ols("y ~ x", rows).save("model.json")
    run("predict", "model.json", "data.parquet", "-o", "scored.csv", *options)
    scored = pd.read_csv("scored.csv")
    assert scored.id.tolist() == [7, 8, 9, 10]
    assert pd.to_timedelta(scored.stay).tolist() == stays.tolist()
