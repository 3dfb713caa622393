"""The one sample of a large fit's report: what rests on it, and when it must be larger."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.metrics import roc_auc_score

import glmstats as gs
from glmstats.core.documents.model import Cells, Figures
from glmstats.reporting import sampling

ROWS = 6000


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sampling, "_LEAST_ROWS", 1000)
    monkeypatch.setattr(sampling, "_LEAST_EFFECTIVE", 400)
    monkeypatch.setattr(sampling, "_EFFECTIVE_PER_COEFFICIENT", 40)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    frame = pd.DataFrame({"x": x, "k": rng.choice(["a", "b"], ROWS), "site": rng.integers(30, size=ROWS)})
    frame["y"] = rng.random(ROWS) < special.expit(x)
    frame["rare"] = rng.random(ROWS) < 0.01
    frame["w"] = np.where(np.arange(ROWS) < 3, 10_000, 1)
    frame.loc[:3, ["k", "y"]] = [["scarce", True], ["scarce", False]] * 2
    return frame


def tables(report, title):
    (section,) = [each for each in report.document.sections if each.title == title]
    return [block.rows for block in section.blocks if isinstance(block, Cells)]


def test_only_calibration_and_residual_plots_rest_on_the_sample(data, monkeypatch, tmp_path):
    fit = gs.logit("y ~ x + k", data, groups="site")
    report = gs.report(fit, seed=3)
    words = report.save(tmp_path / "report.md").read_text("utf-8").replace("\\", "")
    assert words.count("one random sample of 1,000 of the 6,000 rows (seed 3)") == 2
    assert "bootstrap" not in words

    rows = sampling.on_sample(fit, 3).sample.index
    in_sample = roc_auc_score(data.y[rows], fit.predict(data.loc[rows]))
    shown = re.search(r"In the sample of the rows fitted.*?AUC\W+(0\.\d+)", words, re.DOTALL)
    assert_allclose(float(shown[1]), in_sample, atol=5e-4)

    (strip,) = [block for block in report.document.sections[0].blocks if isinstance(block, Figures)]
    assert f"{roc_auc_score(data.y, fit.predict(data)):.2f}" in str(strip)
    monkeypatch.setattr(sampling, "_LEAST_ROWS", ROWS)
    monkeypatch.setattr("glmstats.reporting.subject._MOST_WORK", 1e8)  # spares the test a bootstrap
    whole = gs.report(fit, seed=3)
    for title in (
        "Effects",
        "Coefficients",
        "Fit and term tests",
        "Actual against expected",
        "Thresholds and decisions",
        "Residuals, influence and collinearity",
        "Rows used and dropped",
    ):
        assert tables(report, title) == tables(whole, title) != []


def test_held_out_rows_are_all_used(data, tmp_path):
    fit = gs.logit("y ~ x", data[:3000])
    words = gs.report(fit, tmp_path / "report.md", data=data[3000:]).read_text("utf-8")
    shown = re.search(r"In the held-out rows, with.*?AUC\W+(0\.\d+)", words, re.DOTALL)
    assert_allclose(float(shown[1]), roc_auc_score(data.y[3000:], fit.predict(data[3000:])), atol=5e-4)


def test_the_sample_keeps_each_rows_outcome_weight_and_prediction(data):
    weighted = data.assign(years=1 + data.site / 30, repeats=1 + data.site % 3)
    fit = gs.glm("site ~ x", weighted, family="poisson", exposure="years", freq_weights="repeats")
    sampled = sampling.on_sample(fit, 0)
    rows = weighted.loc[sampled.sample.index]
    assert_allclose(sampled.sample.y, rows.site)
    assert_allclose(sampled.sample.frequencies, rows.repeats)
    assert_allclose(sampled.means, rows.years * np.exp(fit.params["Intercept"] + fit.params["x"] * rows.x))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("rare ~ x", {}),
        ("y ~ x", {"freq_weights": "w"}),
        ("y ~ x * C(site) + k:C(site)", {}),
        ("y ~ x", {"sampling": gs.Undersample()}),
    ],
    ids=["rare events", "a few heavy rows", "many coefficients", "undersampled"],
)
def test_all_rows_are_used_where_a_sample_would_say_too_little(data, formula, options):
    assert sampling.on_sample(gs.logit(formula, data[1:], **options), 0) is None
