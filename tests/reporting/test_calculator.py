"""The report's calculator, in a browser, against the model's own predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import glmstats as gs
from glmstats.core.documents.model import Document, Section
from glmstats.core.documents.saving import html_page
from glmstats.reporting import contents
from glmstats.reporting.calculator import calculator


def _rows(size=600):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "age": generator.integers(18, 91, size),
            "x": generator.normal(size=size),
            "dose": generator.lognormal(0, 2, size),
            "g": generator.choice(["a", "b", "c"], size, p=[0.5, 0.3, 0.2]),
            "flag": generator.random(size) < 0.4,
            "site": generator.choice(list("pqrstuvw"), size),
            "years": generator.uniform(1, 3, size),
        }
    )
    eta = np.sin(2 * rows.x) + (rows.age > 65) - (rows.g == "b") + (rows.site < "s") - 0.5
    return rows.assign(
        y=(generator.random(size) < expit(eta)).astype(int),
        count=generator.poisson(rows.years * np.exp(eta / 2)),
        cost=generator.gamma(9, np.exp(eta / 4)),
        gappy=rows.x.mask(generator.random(size) < 0.15),
    )


ROWS = _rows()
#: Rows of the data, and then values on the breaks and beside them.
TRIALS = pd.concat(
    [ROWS[:30], ROWS[:8].assign(age=[65, 65.001, 64.999, 40, 40.5, 18, 90, 30], x=[0, 0.5, 0.5001, -1] * 2)],
    ignore_index=True,
).assign(years=1)
FITS = {
    "curves": lambda: gs.logit("y ~ s(x) + poly(age, 3) + log(dose) + g + flag", ROWS),
    "steps": lambda: gs.logit("y ~ I(age > 65) + I(age / 10 >= 4) + cut(x, [-9, -1, 0.5, 9])", ROWS),
    "point": lambda: gs.logit("y ~ I(age == 40) + qcut(dose, 4)", ROWS),
    "pairs": lambda: gs.logit("y ~ ns(x, 3) * g + I(age > 65) * x + x:dose", ROWS),
    "rule": lambda: gs.logit("y ~ x + age + g + rule((age >= 65) & (x < 0.5) & (g == 'a'))", ROWS),
    "gaps": lambda: gs.logit("y ~ gappy * g + age", ROWS, missing="indicator"),
    "separated": lambda: gs.logit("y ~ x + g", ROWS.assign(y=ROWS.y * (ROWS.g != "c"))),
    "exposure": lambda: gs.glm("count ~ ns(x, 4) + g", ROWS, family="poisson", exposure="years"),
    "mixed counts": lambda: gs.glm("count ~ x + (1 | site)", ROWS, family="poisson"),
    **{
        link: lambda link=link: gs.glm("y ~ poly(x, 3) + g", ROWS, family="binomial", link=link)
        for link in ("probit", "cloglog", "cauchit")
    },
    **{
        link: lambda link=link: gs.glm("cost ~ ns(x, 3) + g", ROWS, family="gamma", link=link)
        for link in ("identity", "inverse", "sqrt", "inverse_squared")
    },
}
ENTER = """rows => rows.map(row => {
    for (const control of document.querySelectorAll('#calculator :is(input, select)')) {
        control.value = row[control.name];
        control.dispatchEvent(new Event('input', {bubbles: true}));
    }
    return Number(document.querySelector('output[name=prediction]').dataset.value);
})"""


@pytest.fixture(autouse=True)
def only_the_calculator(monkeypatch):
    """The other sections take most of a report's time."""

    def of_model(subject, title):
        return Document("Report", "", [Section("Calculator", list(calculator(subject)))])

    monkeypatch.setattr(contents, "of_model", of_model)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def opened(tab, tmp_path):
    def open_report(model, **options):
        tab.goto(gs.report(model, tmp_path / "report.html", **options).as_uri())
        return tab

    return open_report


def calculated(page, rows):
    typed = rows.assign(flag=rows.flag.astype(int)).astype(object).fillna("")
    return np.array(page.evaluate(ENTER, typed.map(str).to_dict("records")), dtype=float)


def close_to(expected, model):
    tolerance = {"abs": 0.005} if model.family.is_binomial else {"rel": 0.01}
    return pytest.approx(np.asarray(expected), **tolerance)


@pytest.mark.parametrize("name", FITS)
def test_it_gives_the_models_prediction(opened, name):
    fit = FITS[name]()
    page = opened(fit)
    assert calculated(page, TRIALS) == close_to(fit.predict(TRIALS), fit)
    assert "remainder" not in page.inner_text("main")
    assert ("for one unit of exposure" in page.inner_text("main")) == (name == "exposure")


def test_a_loaded_model_has_one(opened, tmp_path):
    fit = FITS["curves"]()
    fit.save(tmp_path / "model.json")
    page = opened(gs.load(tmp_path / "model.json"), data=ROWS)
    assert calculated(page, TRIALS) == close_to(fit.predict(TRIALS), fit)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gs.logit("y ~ x + age + (1 | site)", ROWS),
        lambda: gs.recalibrate(gs.logit("y ~ x + age", ROWS[:300]), ROWS[300:], method="isotonic"),
    ],
)
def test_it_adds_up_the_parts_and_owns_to_a_remainder(opened, make):
    model = make()
    page = opened(model, data=ROWS)
    parts = gs.explain(model, TRIALS).drop(columns="remainder").sum(axis=1, skipna=False)
    assert calculated(page, TRIALS) == pytest.approx(expit(parts.to_numpy()), abs=0.005, nan_ok=True)
    assert "leaves a remainder" in page.inner_text("main")


def test_a_prevalence_corrects_the_risks(opened):
    page = opened(gs.logit("y ~ x", ROWS), prevalence=0.02)
    shift = np.log(0.02 / 0.98) - np.log(ROWS.y.mean() / (1 - ROWS.y.mean()))
    risks = gs.logit("y ~ x", ROWS).predict(TRIALS).to_numpy()
    assert calculated(page, TRIALS) == pytest.approx(expit(np.log(risks / (1 - risks)) + shift), abs=0.001)


@pytest.mark.parametrize(("typed", "words"), [("91", "Age is beyond the range"), ("", "a number for Age")])
def test_a_value_that_it_cannot_serve_is_named(opened, typed, words):
    page = opened(gs.logit("y ~ age + x", ROWS), labels={"age": "Age"})
    page.fill("[name=age]", typed)
    assert words in page.inner_text(".problem")
    assert page.get_attribute("output", "data-value") == "NaN"
    page.fill("[name=age]", "90")
    assert page.inner_text(".problem") == ""


def test_a_value_in_no_band_has_no_prediction(opened):
    page = opened(gs.logit("y ~ cut(age, [0, 40, 40.9, 99])", ROWS))
    page.fill("[name=age]", "40.5")
    assert "no prediction" in page.inner_text(".problem")


def test_names_and_levels_stay_text(opened):
    level = "</select></script><b>"
    rows = ROWS.assign(dataset=ROWS.g.replace("b", level), addEventListener=ROWS.x)
    fit = gs.logit("y ~ dataset + addEventListener", rows)
    page = opened(fit, labels={"dataset[c]": "Third"})
    page.select_option("[name=dataset]", label=level)
    expected = fit.predict({"dataset": level, "addEventListener": ROWS.x.median()}).iloc[0]
    assert float(page.get_attribute("output", "data-value")) == pytest.approx(expected, abs=0.005)
    assert set(page.locator("option").all_text_contents()) == {"a", level, "Third"}


def test_without_its_script_it_shows_the_reference_row(browser, tmp_path):
    fit = gs.logit("y ~ age + g", ROWS)
    page = browser.new_page(java_script_enabled=False)
    page.goto(gs.report(fit, tmp_path / "report.html").as_uri())
    assert page.inner_text("output") == f"{fit.predict({'age': ROWS.age.median(), 'g': 'a'}).iloc[0]:.1%}"
    assert page.is_disabled("[name=age]")


@pytest.mark.parametrize(
    ("formula", "reason"),
    [("y ~ x * age * g", "three or more predictors"), ("y ~ I(x > years - 2)", "larger tables")],
)
def test_a_page_with_no_calculator_says_why_and_allows_no_script(formula, reason):
    page = html_page(gs.report(gs.logit(formula, ROWS)).document)
    assert reason in page
    assert "script" not in page


def test_markdown_has_the_scorecard_and_cuts_a_long_one(tmp_path):
    fit = gs.glm("cost ~ x + g", ROWS.assign(g=(ROWS.index % 250).astype(str)), family="gamma", link="log")
    source = gs.report(fit, tmp_path / "report.md").read_text("utf-8")
    assert "Rating table for cost" in source
    assert "The first 200 of" in source
