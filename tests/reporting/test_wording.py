"""A report's sentences say what was done, in words that fit the outcome."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import glmstats as gs
from glmstats.core import notes, text
from glmstats.core.errors import listing
from glmstats.core.spelling import command_line
from glmstats.reporting import probability_sections
from glmstats.reporting.blocks import SMALL, picture


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=80), "g": rng.choice(["a", "b"], 80)})
    return frame.assign(
        y=(frame["x"] + rng.logistic(size=80) > 0).astype(int),
        amount=rng.gamma(2, size=80),
        share=rng.beta(2, 3, 80),
        claims=rng.poisson(3, 80),
        years=rng.uniform(1, 2, 80),
    )


def markdown(model, folder, **options):
    return gs.report(model, folder / "report.md", **options).read_text("utf-8")


def test_only_a_plot_that_stands_alone_has_the_caution(rows):
    fit = gs.logit("y ~ x + g", rows.assign(y=rows["y"] * (rows["g"] == "a")))
    in_report = picture("curve", "A curve", SMALL, lambda ax: gs.plot.effect(fit, "x", ax=ax))
    assert b"Separation" not in in_report.image("svg")
    alone = gs.plot.effect(fit, "x", ax=Figure().add_subplot())
    assert "Separation" in alone.axes[0].get_title("left")


def test_a_remedy_is_named_before_its_option():
    note = notes.unequal_variances(factor=2)
    assert str(note).endswith('robust errors (cov_type="HC3").')
    with command_line():
        assert str(note).endswith("robust errors (--cov-type HC3).")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["age", "sex", "dose"], "age, sex and dose"),
        (["Age, years", "sex", "dose"], "Age, years; sex; and dose"),
        (["ns(age, 3)", "(1, 2]", "1,000"], "ns(age, 3), (1, 2] and 1,000"),
        (["Age, years"], "Age, years"),
    ],
)
def test_a_list_keeps_its_labels_apart(labels, expected):
    assert text.joined(labels) == expected


def test_a_shortened_list_keeps_its_labels_apart():
    assert listing(["Leeds, UK", "York"]) == "Leeds, UK; York"
    assert listing(["Leeds, UK", "York", "Hull"], 2) == "Leeds, UK; York; and 1 more"


def test_the_methods_give_the_resamples_and_folds_that_were_run(rows, tmp_path):
    page = markdown(gs.logit("y ~ x", rows.assign(site=np.arange(80) % 8), groups="site"), tmp_path)
    methods = page[page.index("We modelled") :]
    assert "200 bootstrap resamples" in methods
    assert "8-fold cross-validation" in methods
    assert "mean gap between the stated and the true probability" in methods
    assert "tolerance of" not in methods


def test_the_methods_claim_no_bootstrap_that_was_not_run(rows, tmp_path, monkeypatch):
    fit = gs.logit("y ~ x", rows)
    assert "bootstrap" not in markdown(fit, tmp_path, focus="x")
    assert "bootstrap" not in markdown([fit, gs.logit("y ~ x + g", rows)], tmp_path)
    monkeypatch.setattr(probability_sections, "affords", lambda fit, refits: refits < 100)
    page = markdown(fit, tmp_path)
    assert "bootstrap" not in page
    assert "5-fold cross-validation" in page


@pytest.mark.parametrize(("outcome", "family"), [("amount", "quasipoisson"), ("share", "quasibinomial")])
def test_amounts_and_shares_are_not_events(rows, tmp_path, outcome, family):
    fit = gs.glm(f"{outcome} ~ x + g", rows, family=family)
    words = f"{markdown(fit, tmp_path, focus='g')} {fit.summary()} {gs.table(fit)}"
    assert not re.findall(r"(?i)\b(?:events?|risks?|success)\b", words)


def test_a_rate_that_is_weighted_by_its_exposure_counts_events(rows):
    fit = gs.glm("I(claims / years) ~ g", rows, family="quasipoisson", var_weights="years")
    assert re.search(rf"Events\s+{rows['claims'].sum()}\b", str(gs.table(fit)))
