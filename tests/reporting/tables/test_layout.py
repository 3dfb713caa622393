"""Tables keep every estimate and caveat, whatever their labels, and fit their page in every format."""

import json
import re
import shutil
import subprocess

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import glmstats as gs

LONG = "Mother's weight in pounds at the last menstrual period before the pregnancy, recalled"
FORMATS = ["docx", "xlsx", "tex", "md", "html", "csv"]


@pytest.fixture
def four_models(births):
    sides = ["lwt", "lwt + smoke", "lwt + smoke + C(race)", "lwt + smoke + C(race) + ht"]
    return [gs.logit(f"low ~ {side}", births) for side in sides]


@pytest.mark.parametrize("style", ["effects", "coefficients"])
def test_terms_and_levels_with_one_label_keep_their_estimates(births, style):
    formula = "bwt ~ smoke + ht + C(race)"
    labels = {"smoke": "Same", "ht": "Same", "race": "Same", "race[2]": "Other", "race[3]": "Other"}
    table = gs.table(gs.ols(formula, births), labels=labels, style=style, digits=3)
    for estimate in smf.ols(formula, births).fit().params.iloc[1:]:
        assert f"{estimate:,.3f}" in str(table)


def test_models_named_like_other_columns_keep_their_own(births):
    fit = gs.logit("low ~ smoke", births)
    table = gs.table({"n": fit, "low": fit, "high": fit})
    assert table.columns.tolist() == ["n", "Events", "n", "low", "high"]
    assert str(table).count("2.02 (1.08 to 3.78)") == 3


def test_groups_with_one_label_keep_their_columns():
    rows = {"x": [1, 3, 5, 9], "arm": list("aabb")}
    table = gs.describe(rows, by="arm", labels={"arm[a]": "Same", "arm[b]": "Same"})
    assert table.iloc[0, 1:3].tolist() == ["2.0 (1.4)", "7.0 (2.8)"]


def test_curves_with_one_label_are_all_drawn(births):
    fit = gs.logit("low ~ lwt * C(race)", births)
    figure = gs.plot.effect(fit, "lwt", labels={"race[2]": "Other", "race[3]": "Other"})
    assert len(figure.axes[0].get_legend().get_texts()) == 3


def test_a_product_has_one_row_in_either_order(births):
    fits = [gs.ols(f"bwt ~ {side}", births) for side in ("age * C(race)", "C(race) * age")]
    row = gs.table(fits, style="coefficients").loc["age × race: 3"]
    expected = smf.ols("bwt ~ age * C(race)", births).fit().params["age:C(race)[T.3]"]
    assert row.tolist() == [f"{expected:.3f}"] * 2


def test_classes_are_not_read_out_of_names(births):
    rows = births.assign(race=births.race.map("race {}: x".format))
    fit = gs.multinomial("race ~ lwt + smoke", rows)
    table = gs.table(fit, style="coefficients", variables="smoke", digits=3)
    expected = smf.mnlogit("race ~ lwt + smoke", births).fit(disp=0).params.loc["smoke", 1]
    assert table.loc["race 3: x: smoke", "Coefficient"].startswith(f"{expected:.3f}")
    assert "of Origin (race 1: x" in gs.interpret(fit, labels={"race": "Origin"})[0]


def test_a_warning_is_kept_for_the_rows_that_are_shown(births):
    fit = gs.logit("low ~ smoke + C(ftv)", births)  # the one mother with six visits had no event
    for make in (gs.table, gs.effects, lambda fit, **shown: gs.table(fit, style="coefficients", **shown)):
        assert "Separation" in " ".join(make(fit, variables="ftv").notes)
        assert "Separation" not in " ".join(make(fit, variables="smoke").notes)


def test_a_table_says_that_indicators_can_bias_it(births):
    rows = births.assign(lwt=births.lwt.mask(births.index % 5 == 0))
    table = gs.table(gs.logit("low ~ smoke + lwt", rows, missing="indicator"), variables="smoke")
    assert "can bias the effects" in " ".join(table.notes)


def test_a_trend_needs_three_levels(births):
    with pytest.raises(gs.InputError, match="three or more"):
        gs.table(gs.logit("low ~ qcut(lwt, 2)", births), trend=True)
    table = gs.table(gs.logit("low ~ qcut(lwt, 2) + qcut(age, 3)", births), trend=True)
    assert table.index.tolist().count("p for trend") == 1


def test_a_selection_keeps_its_layout_and_pandas_can_store_it(births):
    effects = gs.effects(gs.logit("low ~ smoke + C(race)", births))
    assert gs.plot.forest(effects.iloc[2:]).axes[0].get_xscale() == "log"
    assert json.loads(json.dumps(effects.attrs))["title"] == effects.title


def test_a_workbook_holds_unrounded_numbers(births, tmp_path):
    fit = gs.logit("low ~ smoke", births)
    theirs = smf.logit("low ~ smoke", births).fit(disp=0, tol=1e-12)
    expected = np.exp([theirs.params["smoke"], *theirs.conf_int().loc["smoke"]])
    for table in (gs.effects(fit), gs.subgroups(fit, "smoke", by="age > 25", data=births)):
        sheet = openpyxl.load_workbook(table.save(tmp_path / "table.xlsx")).active
        cells = [cell for row in sheet for cell in row if cell.number_format == "#,##0.00"]
        for value in expected:
            assert any(cell.value == pytest.approx(value, rel=1e-7) for cell in cells)
    sheet = openpyxl.load_workbook(gs.table(fit).save(tmp_path / "table.xlsx")).active
    assert all(isinstance(value, str | None) for row in sheet.values for value in row)


@pytest.mark.parametrize("suffix", FORMATS)
def test_characters_that_xml_forbids_are_spelled_out(births, tmp_path, suffix):
    table = gs.table(gs.logit("low ~ smoke", births), labels={"smoke": "a\x0b\uffffz", "low": "\ud800"})
    path = table.save(tmp_path / f"table.{suffix}")
    if suffix == "docx":
        words = docx.Document(path).element.xml
    elif suffix == "xlsx":
        words = str(list(openpyxl.load_workbook(path).active.values))
    else:
        words = path.read_text("utf-8")
    assert all(spelled in words for spelled in ("x0b", "uffffz", "ud800"))


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_write_that_runs_out_of_room_leaves_the_old_file(births, tmp_path, suffix):
    resource = pytest.importorskip("resource")
    table = gs.table(gs.logit("low ~ smoke + C(race)", births))
    path = table.save(tmp_path / f"table.{suffix}")
    before = path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(gs.InputError, match="Cannot write"):
            table.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


@pytest.mark.parametrize("crude", [False, True])
def test_word_gives_figures_room_within_the_page(four_models, tmp_path, crude):
    file = docx.Document(gs.table(four_models, labels={"lwt": LONG}, crude=crude).save(tmp_path / "a.docx"))
    page = file.sections[0]
    for table in file.tables:
        assert sum(each.width for each in table.columns) <= 1.001 * (page.page_width - 2 * page.left_margin)
        cell = table.rows[1].cells[-1]
        assert cell.width.pt > 8 * cell.paragraphs[0].runs[0].font.size.pt  # an interval is 7.2 ems in Times


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_stays_within_the_page(four_models, tmp_path):
    labels = {"lwt": LONG, "smoke": "TNF-α, µg, λΩά, SpO₂, 10⁻³", "ht": "x_" * 42}
    many = pd.DataFrame({"y": np.arange(200) % 7, "g": np.arange(200) % 50})
    tables = [
        gs.table(four_models, labels=labels),
        gs.table(four_models, labels=labels, crude=True),
        gs.table([gs.ols("y ~ C(g)", many)] * 8, labels={"g": LONG}),
    ]
    source = "".join(table.save(tmp_path / "table.tex").read_text("utf-8") for table in tables)
    preamble = "".join(re.findall(r"% Needs (.*)", source))
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}{preamble}\begin{{document}}{source}\end{{document}}", "utf-8"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert b"Overfull" not in run.stdout
