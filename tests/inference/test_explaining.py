"""A prediction in parts, against coefficients and against predictions for rows moved by hand."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import glmstats as gs
from tests.data import drawn, linear

ROWS = drawn(0, 1500, linear).assign(
    size=lambda rows: np.exp(rows.c),
    count=lambda rows: np.random.default_rng(0).poisson(np.exp(rows.a / 2 + (rows.index % 7) / 5)),
    site=lambda rows: "s" + (rows.index % 7).astype(str),
    years=lambda rows: 1 + rows.index % 3,
)
GAPPY = ROWS.assign(a=ROWS.a.mask(ROWS.index % 9 == 0), g=ROWS.g.mask(ROWS.index % 11 == 0))
MODELS = {
    "pairs": lambda: gs.logit("y ~ ns(a, 3) * g + b:c + log(size)", ROWS),
    "bands and gaps": lambda: gs.logit("y ~ cut(a, [-inf, -1, 1, inf]) + b * g", GAPPY, missing="indicator"),
    "smooth": lambda: gs.logit("y ~ s(a) + b + ti(a, b)", ROWS),
    "probit": lambda: gs.logit("y ~ a + g", ROWS, link="probit"),
    "mixed counts": lambda: gs.glm("count ~ a + (1 | site)", ROWS, family="poisson"),
    "repaired": lambda: gs.recalibrate(gs.logit("y ~ a + g", ROWS[:700]), ROWS[700:]),
}


def link(model, rows):
    return model.family.link.predictor(model.predict(rows).to_numpy())


def reference_row(rows):
    return {name: each.median() if each.dtype.kind in "if" else each.mode()[0] for name, each in rows.items()}


@pytest.mark.parametrize("kind", MODELS)
def test_a_part_is_the_change_when_its_predictor_alone_moves(kind, tmp_path):
    model = MODELS[kind]()
    fitted = {"bands and gaps": GAPPY, "repaired": ROWS[:700]}.get(kind, ROWS)
    rows = fitted[:40]
    parts = gs.explain(model, rows)
    reference = pd.DataFrame(reference_row(fitted) | {"site": "s0"}, rows.index)
    assert_allclose(parts["base"], link(model, reference), atol=1e-7)
    for name in parts.columns.intersection(rows.columns):
        moved = reference.assign(**{name: rows[name]})
        assert_allclose(parts[name], link(model, moved) - parts["base"], atol=1e-7)
    assert "remainder" not in parts
    assert_allclose(parts.sum(axis=1), link(model, rows), atol=1e-7)
    model.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(gs.explain(gs.load(tmp_path / "model.json"), rows), parts)


@pytest.mark.parametrize("kind", MODELS)
def test_rows_that_share_their_values_have_the_parts_that_each_has_alone(kind):
    model = MODELS[kind]()
    rows = (GAPPY if kind == "bands and gaps" else ROWS)[:60].astype({"g": object, "site": object})
    rows.loc[3, ["g", "site"]] = "new"
    rows.loc[4, "a"] = np.nan
    order = np.random.default_rng(0).integers(0, len(rows), 5000)
    pd.testing.assert_frame_equal(
        gs.explain(model, rows.iloc[order], unseen="average", reasons=2),
        gs.explain(model, rows, unseen="average", reasons=2).iloc[order],
        atol=1e-12,
    )


def test_sets_that_overlap_count_what_they_share_once():
    fit = gs.logit("y ~ a:b:c + a:b:size", ROWS)
    parts = gs.explain(fit, ROWS[:20], against={"c": 1})
    assert list(parts)[-3:] == ["a:b", "a:b:c", "a:b:size"]
    assert_allclose(parts.sum(axis=1), link(fit, ROWS[:20]))
    with pytest.raises(gs.InputError, match="a:b:c"):
        gs.scorecard(fit)


def test_a_rule_is_one_part_and_one_row():
    fit = gs.logit("y ~ a + b + g + rule((a >= -5) & (b < 1) & (g == 'r'))", ROWS)
    words = "a is at least -5 and b is below 1 and g = r"
    parts = gs.explain(fit, ROWS)
    assert_allclose(parts[words], fit.params.iloc[-1] * ((ROWS.b < 1) & (ROWS.g == "r")))
    assert_allclose(parts.sum(axis=1), link(fit, ROWS), atol=1e-12)
    assert gs.scorecard(fit).query("term == @words")["part"].tolist() == pytest.approx([fit.params.iloc[-1]])


@pytest.mark.parametrize(
    "make",
    [
        lambda: gs.logit("I(count > 1) ~ a + g + (1 | site)", ROWS),
        lambda: gs.recalibrate(gs.logit("y ~ a + g", ROWS[:700]), ROWS[700:], method="isotonic"),
        lambda: gs.recalibrate(gs.logit("y ~ a + g", ROWS[:700]), ROWS[700:], method="refine"),
        lambda: gs.logit("y ~ a + g", ROWS),
    ],
)
def test_a_remainder_holds_what_is_not_a_sum(make):
    model = make()
    rows = ROWS[:30].assign(g=["new", None, *ROWS.g[2:30]])
    parts = gs.explain(model, rows, unseen="average")
    assert "remainder" in parts
    assert_allclose(parts.sum(axis=1, skipna=False), logit(model.predict(rows, unseen="average")))


def test_a_separated_part_is_infinite_and_is_the_first_reason():
    rows = ROWS.assign(y=ROWS.y.where(ROWS.site != "s3", 1))
    fit = gs.logit("y ~ a + site", rows)
    parts = gs.explain(fit, {"a": [3, 3], "site": ["s3", "s0"]}, reasons=2)
    assert parts["site"].tolist() == [np.inf, 0]
    assert parts.filter(like="reason").fillna("").to_numpy().tolist() == [["site", "a"], ["a", ""]]
    assert gs.scorecard(fit).loc["site[s3]", "points"] == np.inf
    assert any("∞" in each.get_text() for each in gs.plot.nomogram(fit, Figure().add_subplot()).axes[0].texts)


def test_the_reasons_raise_the_mean_where_the_link_falls():
    fit = gs.glm("size ~ c", ROWS.assign(c=ROWS.c.clip(-1, 1)), family="gamma", link="inverse")
    assert gs.explain(fit, {"c": [1, -1]}, reasons=1)["reason_1"].isna().tolist() == [False, True]


def test_a_rating_table_multiplies_to_the_rates():
    fit = gs.glm("count ~ cut(a, [-inf, 0, inf]) * g + (1 | site)", ROWS, family="poisson", exposure="years")
    ratio = gs.scorecard(fit)["ratio"]
    rows = ROWS[:50]
    rates = [
        ratio[["base", f"a[{band}]", f"g[{g}]", f"site[{site}]", f"a:g[{band}, {g}]"]].prod()
        for band, g, site in zip(
            np.where(rows.a > 0, "(0, inf]", "(-inf, 0]"), rows.g, rows.site, strict=True
        )
    ]
    assert_allclose(rates, fit.predict(rows, exposure=1))
    assert_allclose(gs.explain(fit, rows)["offset"], np.log(rows.years), atol=1e-12)


def test_values_cover_the_rows_and_leave_out_the_undefined():
    fit = gs.logit("y ~ log(size)", ROWS)
    values = gs.scorecard(fit)["value"].dropna()
    assert values.min() < ROWS["size"].quantile(0.1) < ROWS["size"].quantile(0.999) < values.max()
    assert gs.scorecard(fit, at={"size": [-1, 0, 2]})["value"].dropna().tolist() == [2]


def test_a_nomogram_read_by_its_scales_gives_the_probability():
    fit = gs.logit("y ~ a + g", ROWS)
    ax = gs.plot.nomogram(fit, Figure().add_subplot()).axes[0]
    scales = {label.get_text(): {} for label in ax.get_yticklabels()}
    for each in ax.texts:
        scales[list(scales)[round(-each.get_position()[1])]][each.get_text()] = each.get_position()[0]
    totals = scales["Total points"]
    place = np.interp(scales["a"]["1"] + scales["g"]["r"], list(map(float, totals)), list(totals.values()))
    ticks = scales["Probability"]
    read = expit(np.interp(place, list(ticks.values()), logit([float(each[:-1]) / 100 for each in ticks])))
    assert read == pytest.approx(fit.predict([{"a": 1, "g": "r"}]).item())


def test_older_files_serve_as_far_as_they_hold_typical_values(tmp_path):
    fit = gs.logit("y ~ a + years", ROWS)
    fit.save(path := tmp_path / "model.json")
    path.write_text(re.sub(r', "median": [^}]*', "", path.read_text()))
    assert_allclose(gs.explain(gs.load(path), ROWS), gs.explain(fit, ROWS), atol=0.005)
    fixtures = Path(__file__).parents[1] / "fixtures"
    with pytest.raises(gs.InputError, match="against"):
        gs.scorecard(gs.load(fixtures / "model_v1_penalised.json"))


@pytest.mark.parametrize("options", [{"against": {"A": 1}}, {"at": {"A": [1]}}, {"double": 0}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(gs.InputError, match=next(iter(options))):
        gs.scorecard(gs.logit("y ~ a", ROWS), **options)
