"""What a colleague sees first: the figures, the answer, and the strongest effects."""

import re

import docx
import numpy as np
import pytest
from sklearn.metrics import d2_tweedie_score, roc_auc_score

import glmstats as gs
from glmstats.reporting import marks
from tests.data import drawn, linear

ARCH = drawn(0, 2500, lambda rows: 0.3 * rows.a + 0.6 * rows.b - rows.c**2 + 0.5)


def first_page(model, folder, **options):
    return gs.report(model, folder / "report.md", **options).read_text("utf-8").partition("# Appendix")[0]


def effect_rows(page):
    table = page.partition("## Effects")[2].partition("\n## ")[0]
    return [line.strip("|").split(" | ") for line in table.splitlines() if line.startswith("|")][2:]


def test_a_missed_curve_comes_first_and_its_slope_says_nothing(tmp_path):
    fit = gs.logit("y ~ a + b + c", ARCH)
    page = first_page(fit, tmp_path)
    assert f"| AUC | {roc_auc_score(ARCH.y, fit.fittedvalues):.2f} |" in page
    assert (
        page.index("| Agrees |")
        < page.index("Misspecified")
        < page.index("audit.svg")
        < page.index("## Effects")
    )
    rows = effect_rows(page)
    assert [row[0].strip() for row in rows] == ["c, per 1 (wrong form)", "b, per 1", "a, per 1"]
    assert [bool(row[-2].strip()) for row in rows] == [False, True, True]
    assert "no association" not in page
    assert "draw no conclusion" in page


def test_a_curve_and_a_pair_take_one_row_each_in_markdown_and_word(tmp_path):
    fit = gs.logit("y ~ a * g + b + ns(c, 3)", ARCH)
    rows = effect_rows(first_page(fit, tmp_path))
    assert [(row[0].strip(), re.search(r"curve|mark", row[-1])[0]) for row in rows] == [
        ("c", "curve"),
        ("b, per 1", "mark"),
        ("a with g", "curve"),
    ]
    table = docx.Document(gs.report(fit, tmp_path / "report.docx")).tables[1]
    assert [row.cells[0].text for row in table.rows[1:]] == ["c", "b, per 1", "a with g"]
    assert all("a:blip" in row._tr.xml for row in table.rows)


def test_held_out_rows_supply_the_one_answer(tmp_path):
    fit = gs.logit("y ~ a + b + g", drawn(0, 3000, linear))
    page = first_page(fit, tmp_path, data=drawn(1, 3000, lambda rows: linear(rows) - 1))
    assert re.findall(r"Sound|Miscalibrated", page) == ["Miscalibrated"]


def test_the_deviance_explained_on_held_out_rows(tmp_path):
    rows = ARCH.assign(cost=np.exp(ARCH.a / 2 + ARCH.c / 3))
    fit = gs.glm("cost ~ a", rows[:1000], family="gamma", link="log")
    share = d2_tweedie_score(rows.cost[1000:], fit.predict(rows[1000:]), power=2)
    assert f"explained on 1,500 held out | {share:.0%} |" in first_page(fit, tmp_path, data=rows[1000:])


@pytest.mark.parametrize("is_ratio", [True, False])
def test_a_mark_stands_under_the_ticks_of_its_figures(is_ratio):
    axis = marks.Axis.of(np.array([[1.0, 0.5, 2.0]]), is_ratio=is_ratio)
    ticks = {words: float(x) for x, words in re.findall(r'<text x="([\d.]+)".*?>(.*?)<', axis.ticks().svg)}
    _, bar, square = re.findall(
        r'points="([\d.]+),\S+ ([\d.]+)', axis.mark("m", [1, 0.5, 2], is_faint=False).svg
    )
    assert list(map(float, bar)) == pytest.approx([ticks["0.5"], ticks["2"]])
    assert np.mean(list(map(float, square))) == pytest.approx(ticks["1"], abs=0.1)


def test_an_ordinal_fit_s_gap_is_put_down_to_proportional_odds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    grade = np.where(rng.logistic(size=4000) < 1.5 * x - 1.5, 2, rng.integers(2, size=4000))
    assert "multinomial" in gs.audit(gs.ordinal("grade ~ x", {"grade": grade, "x": x})).sentences[2]
