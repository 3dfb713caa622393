"""Tables for papers, against statsmodels, pandas and closed forms."""

import csv
import re

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from glmstats.core import text

MODEL = "low ~ lwt + smoke + C(race)"


def reference(formula, rows):
    return smf.logit(formula, rows).fit(disp=0, tol=1e-12)


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ((1.01, 1.0019, 1.03), "1.01 (1.00 to 1.03)"),
        ((1.04, 1.038, 1.042), "1.040 (1.038 to 1.042)"),
        ((-5.54e-5, -9e-5, 1e-5), "-0.000055 (-0.000090 to 0.000010)"),
        ((0.5, 0.002, 120), "0.500 (0.002 to 120.000)"),
        ((-0.3, -0.6, -0.001), "-0.300 (-0.600 to -0.001)"),
    ],
)
def test_the_rule_for_digits(values, shown):
    assert text.interval(*values) == shown


def test_a_round_unit_is_the_same_in_tables_plots_and_sentences(births):
    fit = gs.logit("low ~ grams", births.assign(grams=454 * births.lwt))
    figures = text.interval(*np.exp(1e4 * np.array([fit.params["grams"], *fit.conf_int().loc["grams"]])))
    assert gs.table(fit).loc["grams, per 10,000"].iloc[0] == figures
    assert gs.plot.forest(fit).axes[0].texts[0].get_text() == figures
    assert f"odds ratio {figures.split()[0]}" in gs.interpret(fit)[1]
    assert re.search(rf"per 10,000 .* {figures.split()[0]} ", str(gs.effects(fit)))
    assert gs.effects(fit).loc["grams", "estimate"] == pytest.approx(np.exp(fit.params["grams"]))


@pytest.mark.parametrize("figures", [True, False])
def test_a_long_label_keeps_its_unit_and_leaves_room_for_the_forest(births, figures):
    labels = {"lwt": "Mother's weight in pounds at the last menstrual period before the pregnancy"}
    figure = gs.plot.forest(gs.logit(MODEL, births), labels=labels, figures=figures)
    figure.draw_without_rendering()
    ax = figure.axes[0]
    assert ax.get_yticklabels()[0].get_text().endswith(", per 10")
    assert ax.get_position().width * figure.get_figwidth() > 2


@pytest.mark.parametrize("suffix", ["docx", "xlsx", "tex", "md", "html", "csv"])
def test_each_format_holds_the_figures_and_keeps_text_as_text(births, tmp_path, suffix):
    table = gs.table({"A & B": gs.logit(MODEL, births)}, labels={"smoke": "=1+1 <b>_x_"})
    path = table.save(tmp_path / f"table.{suffix}")
    if suffix == "docx":
        words = " ".join(cell.text for row in docx.Document(path).tables[0].rows for cell in row.cells)
    elif suffix == "xlsx":
        cells = [cell for row in openpyxl.load_workbook(path).active for cell in row]
        assert "f" not in {cell.data_type for cell in cells}
        words = " ".join(str(cell.value) for cell in cells)
    else:
        words = path.read_text("utf-8")
    assert "2.89 (1.38 to 6.06)" in words
    assert ("<b>" in words.replace("\\<", "")) == (suffix in ("docx", "xlsx", "csv"))
    assert suffix != "csv" or not re.search(r"(?m)^\"?=", words)


@pytest.mark.parametrize(
    ("label", "written"), [("+1", "'+1"), ("-", "'-"), ("-e5", "'-e5"), ("-1e5", "'-1e5"), ("-1.5", "-1.5")]
)
def test_csv_leaves_only_a_printed_number_unescaped(births, tmp_path, label, written):
    path = gs.table(gs.logit(MODEL, births), labels={"smoke": label}).save(tmp_path / "table.csv")
    rows = csv.reader(path.read_text("utf-8").splitlines())
    assert [written, "", "", "", ""] in list(rows)


def test_bands_are_those_of_pandas(births, tmp_path):
    for term, bands in {
        "cut(age, [0, 20, 25, inf])": pd.cut(births.age, [0, 20, 25, np.inf]),
        "cut(age, c(14, 20, 45), right=FALSE, include.lowest=TRUE)": pd.cut(
            births.age, [14, 20, 46], right=False
        ),
        "qcut(lwt, 4)": pd.qcut(births.lwt, 4),
    }.items():
        fit = gs.logit(f"low ~ {term}", births)
        fit.save(tmp_path / "model.json")
        expected = births.low.groupby(bands, observed=True).transform("mean")
        assert_allclose(gs.load(tmp_path / "model.json").predict(births), expected)
    with pytest.raises(gs.InputError, match="no band"):
        gs.logit("low ~ cut(age, [20, 25, 50])", births)


def test_a_trend_is_the_slope_of_the_scores(births):
    table = gs.table(gs.logit("low ~ qcut(lwt, 4) + smoke", births), trend=True)
    scored = reference("low ~ score + smoke", births.assign(score=pd.qcut(births.lwt, 4, labels=False)))
    assert table.loc["p for trend", "Odds ratio (95% CI)"] == f"{scored.pvalues['score']:.3f}"
    with pytest.raises(gs.InputError, match="ordered levels"):
        gs.table(
            gs.logit("low ~ h", births.assign(h=births.race.map({1: "low", 2: "mid", 3: "high"}))), trend="h"
        )


def test_a_tariff_has_exposure_observed_rates_and_a_base():
    rows = {"area": list("aabb"), "claims": [3, 5, 9, 3], "years": [100, 300, 150, 50]}
    table = gs.table(gs.glm("claims ~ area", rows, family="poisson", exposure="years"))
    assert table.loc["b", ["Events", "Exposure", "Observed rate"]].tolist() == ["12", "200", "0.0600"]
    assert table.loc["b", "Rate ratio (95% CI)"].startswith("3.00 (")
    assert table.loc["Base rate", "Rate ratio (95% CI)"].startswith("0.020 (")


def test_coefficients_over_errors_hide_fixed_effects(births):
    theirs = smf.ols("bwt ~ smoke + C(race)", births).fit()
    table = gs.table(gs.ols("bwt ~ smoke + C(race)", births), variables="smoke", style="coefficients")
    figures = [f"{theirs.params['smoke']:.3f}***", f"({theirs.bse['smoke']:.3f})"]
    assert table["Coefficient"].tolist() == [*figures, "Yes", "189", f"{theirs.rsquared:.3f}"]


def test_table_one(births):
    rows = births.assign(lwt=births.lwt.mask(births.index < 9))
    table = gs.describe(rows, by="smoke", variables=["lwt", "ht"])
    moments = rows.groupby("smoke").lwt.agg(["mean", "std"])
    difference = abs(moments["mean"].diff().iloc[1]) / np.sqrt((moments["std"] ** 2).mean())
    assert table.iloc[0, 1:].tolist() == [
        *(f"{m:.1f} ({s:.1f})" for m, s in moments.values),
        f"{difference:.2f}",
    ]
    assert table.loc["Missing, n"].iloc[0] == "9"
    weighted = gs.describe({"a": [0, 0, 1], "w": [1, 1, 6]}, survey=gs.Survey("w"))
    assert weighted.loc["1"].tolist() == ["1 (75.0)"]


@pytest.mark.parametrize(("by", "term"), [("race", "C(race)"), ("age > 25", "I(age > 25)")])
def test_subgroups_come_from_the_interaction(births, by, term):
    table = gs.subgroups(gs.logit(MODEL, births), "smoke", by=by, data=births).iloc[1:]
    small = reference(f"{MODEL} + {term}", births)
    large = reference(f"low ~ lwt + C(race) + {term} + {term}:smoke", births)
    assert_allclose(table["estimate"], np.exp(large.params.filter(like="smoke")), rtol=1e-6)
    assert table["p_interaction"].iloc[0] == pytest.approx(
        stats.chi2.sf(2 * (large.llf - small.llf), len(table) - 1)
    )
    assert table["events"].tolist() == births.groupby(births.eval(by)).low.sum().tolist()


def test_wald_tests_are_those_of_statsmodels(births):
    hypotheses = ("C(race)[T.2] = 2 * C(race)[T.3]", "smoke = 0.5")
    ours = gs.wald_test(gs.logit(MODEL, births), *hypotheses, "2 * smoke = 1")
    theirs = reference(MODEL, births).wald_test(", ".join(hypotheses), scalar=True)
    assert_allclose([ours.statistic, ours.df, ours.p_value], [theirs.statistic, 2, theirs.pvalue], rtol=1e-6)
    linear = "bwt ~ lwt + smoke + C(race)"
    assert gs.wald_test(gs.ols(linear, births), *hypotheses).p_value == pytest.approx(
        smf.ols(linear, births).fit().f_test(", ".join(hypotheses)).pvalue
    )
    for wrong in (("smoke = 0", "smoke = 1"), ("smok = 0",), ("smoke * lwt = 0",), ("1 = 1",)):
        with pytest.raises(gs.InputError):
            gs.wald_test(gs.logit(MODEL, births), *wrong)


def test_a_dose_response_curve_and_its_test(births):
    theirs = reference("low ~ lwt + I(lwt**2) + smoke", births)
    axes = gs.plot.effect(gs.logit("low ~ poly(lwt, 2) + smoke", births), "lwt", reference=120).axes[0]
    x, y = axes.lines[0].get_data()
    assert_allclose(
        np.log(y), theirs.params.iloc[1] * (x - 120) + theirs.params.iloc[2] * (x**2 - 120**2), atol=1e-6
    )
    assert axes.get_title("left") == f"Test for a curve: p = {theirs.pvalues.iloc[2]:.3f}"
    for formula in ("low ~ lwt", "low ~ log(lwt)"):
        assert not gs.plot.effect(gs.logit(formula, births), "lwt", reference=120).axes[0].get_title("left")


def test_profile_limits_have_likelihood_ratio_p_values(births):
    gain = reference(MODEL, births).llf - reference("low ~ lwt + C(race)", births).llf
    table = gs.effects(gs.logit(MODEL, births), interval="profile")
    assert table.loc["smoke", "p_value"] == pytest.approx(stats.chi2.sf(2 * gain, 1))


def test_the_log_link_on_a_binary_outcome_gives_risk_ratios(births):
    for options, measure in (({}, "risk ratio"), ({"exposure": "age"}, "rate ratio")):
        assert (
            gs.effects(gs.glm("low ~ smoke", births, family="poisson", **options))["measure"].iloc[0]
            == measure
        )


def test_many_levels_are_averaged_as_each_alone_would_be():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=9000), "g": np.arange(9000) % 90})
    fit = gs.logit("y ~ x + C(g)", rows.assign(y=rng.logistic(size=9000) < rows.x + np.sin(rows.g)))
    together, alone = (gs.adjusted_risks(fit, "g", values) for values in (None, [0, 7]))
    assert_allclose(
        together.loc[alone.index, ["estimate", "std_error"]], alone[["estimate", "std_error"]], rtol=1e-9
    )


def test_labels_come_from_a_file_and_reach_a_word_report(births, tmp_path):
    births[["low", "race", "age"]].to_stata(
        tmp_path / "births.dta",
        variable_labels={"race": "Ethnic group"},
        value_labels={"race": {1: "White", 2: "Black", 3: "Other"}},
    )
    fit = gs.logit("low ~ race + age", gs.read(tmp_path / "births.dta"))
    assert gs.table(fit).index[:4].tolist() == ["Ethnic group", "White", "Black", "Other"]
    report = docx.Document(gs.report(fit, tmp_path / "report.docx"))
    assert "Ethnic group" in [row.cells[0].text for table in report.tables for row in table.rows]
    assert len(report.inline_shapes) >= 2


def test_a_report_on_one_exposure_does_not_read_its_confounders(births, tmp_path):
    report = gs.report(gs.logit(MODEL, births), focus="smoke")
    page = report.save(tmp_path / "report.md").read_text("utf-8")
    assert "2.02 (1.08 to 3.78) | 2.89 (1.38 to 6.06)" in page[:1500]
    assert not re.search(r"(?i)having race|threshold|fewer terms", page)
    assert report._repr_html_().startswith("<iframe")


def test_several_curves_on_one_axis_get_colours_and_a_legend(births):
    for draw in (gs.plot.roc, gs.plot.reliability, gs.plot.precision_recall, gs.plot.decision_curve):
        axes = draw(births.low, gs.logit(MODEL, births).fittedvalues, label="full").axes[0]
        draw(gs.logit("low ~ age", births), axes, label="age")
        legend = axes.get_legend()
        assert ["full" in each.get_text() or "age" in each.get_text() for each in legend.get_texts()[:2]] == [
            True
        ] * 2
        assert len({line.get_color() for line in legend.get_lines()[:2]}) == 2


def test_models_side_by_side_share_a_round_unit(births):
    faint, strong = (gs.logit("low ~ lwt", births.assign(lwt=births.lwt / each)) for each in (1, 2))
    assert [gs.table(fit).index[0] for fit in (faint, strong)] == ["lwt, per 10", "lwt, per 1"]
    assert gs.table([faint, strong]).index.tolist() == ["lwt, per 10", "Observations", "Events"]


def test_bands_act_as_a_factor_everywhere(births):
    names = ["young", "middle", "older"]
    banded = gs.logit(f"low ~ cut(age, [10, 20, 25, 50], labels={names}) * smoke", births)
    factor = gs.logit(
        "low ~ age * smoke", births.assign(age=pd.cut(births.age, [10, 20, 25, 50], labels=names))
    )
    for analysis in (
        gs.effects,
        gs.marginal_effects,
        lambda fit: gs.adjusted_risks(fit, "age"),
        lambda fit: gs.marginal_effects(fit, "smoke", by="age"),
    ):
        pd.testing.assert_frame_equal(*(pd.DataFrame(analysis(fit)) for fit in (banded, factor)))
    assert banded.predict({"age": [70, 15], "smoke": [0, 0]}, unseen="missing").isna().tolist() == [
        True,
        False,
    ]


def test_a_wald_test_beside_a_smooth_finds_its_coefficient(births):
    fit = gs.logit("low ~ s(lwt) + smoke", births)
    assert gs.wald_test(fit, "smoke").statistic == pytest.approx(fit.tvalues["smoke"] ** 2)
