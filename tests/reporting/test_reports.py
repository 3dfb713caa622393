"""Reports and plots."""

import re
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from numpy.testing import assert_allclose

import glmstats as gs
from tests.data import BIRTHS, MODELS

LABELS = ["<b>", "a|b", "$x_{", "城市", "_a_ *b* `c`", "[x](y) &amp; $1$", "<script>alert(1)</script>", "\\"]


class Page(HTMLParser):
    """The tags of a page, and its text by enclosing tag."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append((self.tags[-1] if self.tags else "", data))

    def within(self, *tags):
        return [text for tag, text in self.texts if tag in tags]


def test_both_formats_hold_the_same_sections(births, tmp_path):
    fit = gs.logit(BIRTHS, births)
    page = Page(gs.report(fit, tmp_path / "births.html").read_text("utf-8"))
    source = gs.report(fit, tmp_path / "my births.md").read_text("utf-8")
    rendered = Page(MarkdownIt("commonmark").enable("table").render(source))
    assert "".join(page.within("h2")).replace("\n", "") == "".join(rendered.within("h2")).replace("\n", "")
    cells = {text.strip() for text in page.within("th", "td")}
    assert {"2.79 (1.29 to 6.05)", "Stukel"} <= cells
    assert cells - {""} <= {text.strip() for text in rendered.within("th", "td")}
    assert "statsmodels agrees" in source
    images = [unquote(value) for name, value in rendered.attributes if name == "src"]
    assert len(images) == page.tags.count("svg") > 15
    assert all(ElementTree.parse(tmp_path / image).getroot().tag.endswith("svg") for image in images)


def test_the_page_needs_no_network(births, tmp_path):
    html = gs.report(gs.logit("low ~ age + lwt", births), tmp_path / "report.html").read_text("utf-8")
    assert not re.search(r"https?:|<script |<link|<img|@import", html)
    assert "decision boundary" in html


@pytest.mark.filterwarnings("ignore:Glyph")
def test_labels_appear_as_typed(table, tmp_path):
    data = table.assign(**{"<i>|$": np.resize(LABELS, len(table))})
    fit = gs.logit("y ~ `<i>|$` * x", data)
    page = Page(gs.report(fit, tmp_path / "report.html", title="<u>").read_text("utf-8"))
    source = gs.report(fit, tmp_path / "report.md", title="<u>").read_text("utf-8")
    rendered, notebook = (
        Page(MarkdownIt("commonmark").enable("table").render(source)),
        Page(fit._repr_html_()),
    )
    for each in (page, rendered, notebook):
        assert not {"b", "i", "u", "em"} & set(each.tags)
        assert each.tags.count("script") == (each is page)  # the calculator's
        assert {f"<i>|$[T.{label}]" for label in sorted(LABELS)[1:]} <= set(each.within("th", "td"))
    assert set(LABELS) <= set(page.within("text"))
    figure = gs.plot.effect(fit, "<i>|$")
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert {label.get_text() for label in figure.axes[0].get_xticklabels()} == set(LABELS)


@pytest.mark.parametrize(
    ("formula", "options"),
    [(f"{outcome} ~ x * h", options) for outcome, options in list(MODELS.values())[2::2]]
    + [
        ("y ~ 1", {"family": "binomial"}),
        ("I(x > z) ~ x + z", {"family": "binomial"}),
        ("I(x > z) ~ x + z", {"family": "binomial", "method": "firth"}),
        ("cbind(count, spread) ~ 0 + g + I(x > 0)", {"family": "binomial", "groups": "n"}),
        ("I(2 * x) ~ x + I(3 * x)", {"family": "gaussian", "freq_weights": "n"}),
    ],
)
def test_every_kind_of_fit_gets_a_report(table, tmp_path, formula, options):
    source = gs.report(gs.glm(formula, table, **options), tmp_path / "report.md", crude=True).read_text(
        "utf-8"
    )
    assert "## Cross-check and versions" in source
    assert not re.search(r"\bnan\b|differ in", source)


def test_a_bad_path_or_option_writes_nothing(table, tmp_path):
    fit = gs.logit("y ~ x", table)
    for name, options in (("report.pdf", {}), ("missing/report.html", {}), ("report.md", {"per": {"q": 2}})):
        with pytest.raises(gs.InputError):
            gs.report(fit, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", gs.plot.__all__)
def test_each_plot_draws_on_the_axes_given(table, name):
    figure, (left, right) = plt.subplots(1, 2)
    arguments = ("x",) if name == "effect" else ()
    formula = "y ~ x + (1 | g)" if name == "random_effects" else "y ~ x + z"
    fit = (gs.glm_cv if name in ("path", "cv_curve") else gs.glm)(formula, table, family="binomial")
    assert getattr(gs.plot, name)(fit, *arguments, ax=right) is figure
    assert right.has_data()
    assert not left.has_data()
    figure.set_layout_engine("constrained")
    figure.draw_without_rendering()
    assert right.get_position().width > 0.15  # no stray artist squeezes the axes


@pytest.mark.parametrize("formula", ["y ~ ns(x, 3) + z + h", "y ~ x * z + h"])
def test_an_effect_curve_is_the_average_prediction(table, formula):
    fit = gs.logit(formula, table)
    x, y = gs.plot.effect(fit, "x", at={"z": 1}).axes[0].lines[0].get_data()
    assert_allclose(y[::10], [fit.predict(table.assign(x=each, z=1)).mean() for each in x[::10]], rtol=1e-5)


def test_the_boundary_curves_with_the_formula():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(-2, 2, (2000, 2)), columns=["a", "b"])
    fit = gs.logit(
        "y ~ poly(a, 2) + poly(b, 2)", data.assign(y=data.a**2 + data.b**2 + rng.logistic(0, 0.2, 2000) < 2)
    )
    line = np.vstack([path.vertices for path in gs.plot.boundary(fit).axes[0].collections[1].get_paths()])
    assert_allclose(fit.predict({"a": line[:, 0], "b": line[:, 1]}), 0.5, atol=1e-3)
    assert_allclose(np.hypot(*line.T), 2**0.5, rtol=0.05)
