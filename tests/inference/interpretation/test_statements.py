"""What tables and sentences state, against the truth."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmstats as gs


def test_each_subgroup_has_its_own_counts_and_crude_ratio(table):
    table["exposed"] = 1 * (table.x > 0)
    rows = gs.odds_ratios(gs.logit("y ~ exposed * h + z", table), crude=True, variables="exposed")[1:]
    cells = table.groupby(["h", "exposed"]).y.agg(["size", "sum"]).unstack()
    odds = cells["sum"] / (cells["size"] - cells["sum"])
    assert_allclose(rows[["n", "events"]], cells[[("size", 1), ("sum", 1)]])
    assert_allclose(rows["crude_estimate"], odds[1] / odds[0])


def test_a_root_of_a_variable_with_zeros_is_compared_at_stated_values(table):
    fit = gs.ols("level ~ sqrt(n)", table)
    rows = gs.effects(fit).query("comparison != 'reference'")
    assert (rows["estimate"] != 0).all()
    assert not rows["comparison"].str.contains("per 0$").any()


def test_a_risk_s_limits_are_risks(table):
    table["rare"] = np.where(table.h == "r", table.index == table.index[table.h == "r"][0], table.y)
    risks = gs.adjusted_risks(gs.logit("rare ~ h + x", table), "h").query("measure == 'risk'")
    assert risks["low"].min() > 0
    assert risks["high"].max() < 1


def test_a_contrast_is_that_of_the_repaired_predictions(table):
    repaired = gs.recalibrate(gs.logit("y ~ x", table[:150], alpha=0.3, l1_ratio=0), table[150:])
    step = np.diff(repaired.predict({"x": [0, 1]}, which="linear"))
    assert_allclose(gs.contrast(repaired, {"x": 1})["estimate"], step)
    with pytest.raises(gs.InputError, match="repair"):
        gs.contrast(gs.recalibrate(gs.logit("y ~ x", table), method="isotonic"), {"x": 1})


def test_a_report_that_is_told_the_prevalence_prints_the_population_s_risks(table, tmp_path):
    def risks(fit, **options):
        page = gs.report(fit, tmp_path / "report.md", **options).read_text("utf-8")
        return re.search(r"## Effects(.*?)## Work out", page, re.DOTALL)[1]

    corrected = gs.logit("y ~ x + h", table, sampling=gs.CaseControl(0.01))
    assert risks(gs.logit("y ~ x + h", table), prevalence=0.01) == risks(corrected)


def test_a_class_s_name_does_not_change_what_a_report_calls_the_model(table, tmp_path):
    fit = gs.multinomial("h ~ x", table.assign(h=table.h.replace("p", "A vs B")))
    assert "binary fits" not in gs.report(fit, tmp_path / "report.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("family", "link"), [("gamma", "inverse"), ("poisson", "identity"), ("poisson", "sqrt")]
)
def test_a_light_penalty_with_no_intercept_is_near_the_maximum(table, family, link):
    plain, light = (
        gs.glm("cost ~ 0 + g", table, family=family, link=link, alpha=alpha) for alpha in (0, 1e-6)
    )
    assert_allclose(light.params, plain.params, rtol=1e-3)
