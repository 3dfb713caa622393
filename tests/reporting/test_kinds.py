"""A report on each kind of model, as a browser shows it."""

import re

import numpy as np
import pandas as pd
import pytest

import glmstats as gs
from tests.data import drawn, linear

FORMULA, CLASSES = "y ~ a + b + g", "kind ~ a + g"
ROWS = drawn(0, 400, linear).assign(
    kind=lambda rows: np.digitize(rows.a + rows.c, [-0.6, 0.6]),
    cost=lambda rows: np.exp(rows.a / 2 + rows.c / 3),
)
#: How each is made, and words that its page must and must not hold.
KINDS = {
    "logistic": (lambda: gs.logit(FORMULA, ROWS), "Thresholds and decisions", "Rate ratios"),
    "gamma": (lambda: gs.glm("cost ~ a + g", ROWS, family="gamma", link="log"), "gamma", "odds"),
    "lasso": (lambda: gs.glm_cv(FORMULA, ROWS, family="binomial", alphas=8), "Within one error", "p value"),
    "stopped": (
        lambda: gs.logit(FORMULA, ROWS, solver=gs.GradientDescent(learning_rate=0.01, max_iter=9)),
        "maximum",
        "p value",
    ),
    "undersampled": (
        lambda: gs.logit(FORMULA, ROWS, sampling=gs.Undersample()),
        "Undersampled",
        "Rate ratios",
    ),
    "repaired": (
        lambda: gs.recalibrate(gs.logit(FORMULA, ROWS), prevalence=0.1),
        "Recalibrated",
        "Rate ratios",
    ),
    "multinomial": (lambda: gs.multinomial(CLASSES, ROWS), "Class by class", "Thresholds and decisions"),
    "ordinal": (lambda: gs.ordinal(CLASSES, ROWS), "proportional", "Thresholds and decisions"),
    "codes": (lambda: gs.multiclass(CLASSES, ROWS), "not probabilities", "Supported"),
    "comparison": (
        lambda: {"Short": gs.logit("y ~ a", ROWS), "Long": gs.logit(FORMULA, ROWS)},
        "AIC",
        "Model 1",
    ),
}


@pytest.fixture(scope="module", params=KINDS)
def written(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("reports") / f"{request.param}.html"
    return gs.report(KINDS[request.param][0](), path)


def words(path):
    return re.sub(r"<style>.*?</style>|<svg.*?</svg>|<[^>]*>", " ", path.read_text("utf-8"), flags=re.DOTALL)


def test_the_sections_fit_the_model(written):
    _, present, absent = KINDS[written.stem]
    assert present in words(written)
    assert absent not in words(written)
    assert not re.search(r"\bnan\b|None", words(written))


def test_it_fits_a_phone_and_asks_for_nothing(written, browser):
    page, requests = browser.new_page(viewport={"width": 400, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(written.as_uri())
    assert requests == [written.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert page.locator("details:not([open])").count() >= 2
    page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert page.locator("svg").count() == page.locator("[role=img][aria-label]").count()
    page.close()


def test_the_answer_comes_first_and_the_evidence_after(tmp_path):
    path = gs.report(
        gs.logit("y ~ a + b", drawn(0, 4000, lambda rows: rows.a**2 - 1)), tmp_path / "r.md", data=ROWS
    )
    source = path.read_text("utf-8")
    titles = re.findall(r"^## (.*)", source, re.MULTILINE)
    order = (
        "Effects",
        "Fit",
        "Calibration",
        "Thresholds",
        "Rows",
        "Methods",
        "Cross-check",
    )
    places = [next(place for place, title in enumerate(titles) if title.startswith(word)) for word in order]
    assert places == sorted(places)
    assert source.index("true probabilities on the held-out rows?") < source.index("## Effects")


@pytest.mark.parametrize(("rows", "levels"), [(1_000_000, 5), (30_000, 500)])
def test_a_large_model_gives_a_small_page(tmp_path, rows, levels):
    frame = drawn(0, rows, linear).assign(g=pd.Categorical(np.arange(rows) % levels))
    assert gs.report(gs.logit(FORMULA, frame), tmp_path / "report.html").stat().st_size < 2_000_000
