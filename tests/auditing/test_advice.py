"""The audit's advice, its repair and its picture, on rows whose true probabilities are known."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from scipy.stats import binomtest

import glmstats as gs
from tests.data import drawn, linear

FORMULA = "y ~ a + b + c + g"
FEATURES = ["a", "b", "c", "g"]


def curved(rows):
    return linear(rows) + 0.4 * rows.c**2


def points(stated, true):
    return 100 * np.abs(np.asarray(stated) - np.asarray(true)).mean()


def log_loss(stated, true):
    return -(true * np.log(stated) + (1 - true) * np.log1p(-stated)).mean()


@pytest.mark.parametrize(
    ("truth", "stated", "call"),
    [
        (linear, lambda rows: linear(rows) + 0.7, 'method="intercept"'),
        (linear, lambda rows: 1.8 * linear(rows), 'method="slope"'),
        (curved, linear, "y, p, features"),
        (curved, lambda rows: 2 * rows.a, "y, p, features"),
    ],
)
def test_the_simplest_repair_that_mends_is_advised_and_keeps_its_promise(truth, stated, call):
    rows, fresh = drawn(0, 8000, truth), drawn(1, 20_000, truth)
    audit = gs.audit_predictions(rows.y, expit(stated(rows)), rows[FEATURES])
    assert call in audit.sentences[2]
    before = expit(stated(fresh))
    after = audit.repair.predict(before, fresh[FEATURES])
    assert points(after, fresh.p) < points(before, fresh.p) / 3
    promised = float(re.search(r"([\d.]+)% off", audit.sentences[2])[1]) / 100
    assert 0.5 < promised / (1 - log_loss(after, fresh.p) / log_loss(before, fresh.p)) < 2


def test_a_fit_s_repair_is_what_refine_makes_of_it():
    fit = gs.logit(FORMULA, drawn(0, 4000, curved))
    assert_allclose(gs.audit(fit).repair.fittedvalues, gs.refine(fit).fittedvalues)


@pytest.mark.parametrize("options", [{"alpha": 0.2, "l1_ratio": 0}, {}])
def test_there_is_no_repair_if_none_is_advised_or_it_needs_other_rows(options):
    audit = gs.audit(gs.logit(FORMULA, drawn(1, 4000, linear), **options))
    assert audit.diagnosis == ("miscalibrated" if options else "sound")
    assert audit.repair is None


def test_one_repair_serves_every_class():
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(5000, 2)), columns=["a", "b"])
    scores = np.outer(features.a, [1, 0, -1])
    true = softmax(scores + np.outer(features.b, [0, 1, 0]), axis=1)
    y = np.array(["low", "mid", "high"])[(rng.random((5000, 1)) > true.cumsum(axis=1)).sum(axis=1)]
    stated = pd.DataFrame(softmax(scores, axis=1), columns=["low", "mid", "high"])
    audit = gs.audit_predictions(y, stated, features)
    assert list(audit.by_class) == list(stated)
    assert "features" in audit.sentences[2]
    assert points(audit.repair.predict(stated, features), true) < points(stated, true) / 4


def test_the_print_has_one_measure_and_one_piece_of_advice():
    audit = gs.audit(gs.logit(FORMULA, drawn(0, 6000, lambda rows: curved(rows) + 0.5 * rows.a * rows.b)))
    printed = " ".join(str(audit).split())
    assert len(audit.findings) > 1
    assert not re.search(f"{audit.verdict}|factor|more rows|Try:", printed, re.IGNORECASE)
    assert not any(finding.remedy in printed for finding in audit.findings)


@pytest.mark.parametrize("decimals", [0, 1, 2])
def test_outputs_of_0_and_1_keep_both_limits_of_the_points(decimals):
    rows = drawn(2, 4000, linear)
    stated = expit(3 * linear(rows)).round(decimals)
    estimate, low, high = gs.audit_predictions(rows.y, stated, rows[FEATURES]).points
    assert estimate / 1.5 < low < points(stated, rows.p) < high < estimate * 1.5


def test_a_few_certain_outputs_do_not_displace_a_curve():
    rows = drawn(0, 6000, curved)
    stated = gs.logit(FORMULA, drawn(1, 20_000, curved)).predict(rows)
    stated[rows.index[rows.y == 1][:2]] = 0.0
    assert "follow c " in gs.audit_predictions(rows.y, stated, rows[FEATURES]).sentences[0]


def test_the_noise_allows_for_clusters():
    """With equal clusters and an intercept alone, the estimate's error is that of the clusters' means."""
    rng = np.random.default_rng(0)
    cluster = np.arange(12).repeat(200)
    rows = pd.DataFrame({"g": cluster, "y": rng.logistic(size=2400) < rng.normal(size=12)[cluster]})
    audit = gs.audit(gs.logit("y ~ 1", rows, groups="g"))
    error = 100 * rows.groupby("g").y.mean().sem()
    assert audit.answer.points_and_noise[1] == pytest.approx(np.sqrt(2 / np.pi) * error, rel=0.2)
    assert "12 clusters are too few" in audit.sentences[0]


def test_the_picture_has_the_rates_and_exact_limits_at_each_value():
    rows = drawn(0, 6000, linear)
    rows["step"] = np.arange(6000) % 5
    rows["y"] = np.random.default_rng(0).logistic(size=6000) < linear(rows) + (rows.step == 2)
    fit = gs.logit(f"{FORMULA} + step", rows)
    ax = Figure().add_subplot()
    gs.plot.audit(gs.audit(fit), ax)
    stated, observed = ax.lines
    assert ax.get_xlabel() == "step"
    assert_allclose(stated.get_ydata(), fit.fittedvalues.groupby(rows.step).mean())
    assert_allclose(observed.get_ydata(), rows.groupby("step").y.mean())
    limits = binomtest(int(rows.y[rows.step == 0].sum()), 1200).proportion_ci()
    assert_allclose(ax.collections[0].get_segments()[0][:, 1], limits)


def test_the_picture_of_an_interaction_has_both_sides_and_that_of_a_base_rate_is_reliability():
    rows = drawn(0, 3000, lambda rows: linear(rows) + 0.3 * rows.a * rows.b)
    ax = Figure().add_subplot()
    gs.plot.audit(gs.audit(gs.logit(FORMULA, rows)), ax)
    assert [each.get_text()[:10] for each in ax.get_legend().get_texts()[2:]] == ["b is below", "b is at le"]
    ax = Figure().add_subplot()
    gs.plot.audit(gs.audit_predictions(rows.y, rows.p / 2), ax)
    assert ax.get_xlabel() == "Stated probability"


def test_a_repair_that_cannot_learn_a_faint_defect_says_so():
    told = []
    for seed in range(25):
        rows = drawn(seed, 400, lambda rows: linear(rows) + 0.25 * (rows.c**2 - 1))
        audit = gs.audit_predictions(rows.y, expit(linear(rows)), rows[FEATURES])
        if audit.diagnosis == "misspecified" and audit.findings[0].terms:
            is_bent = re.search(r"\b(s|ti|rule)\(", audit.repair.formula) is not None
            told.append("too few for it to learn" in audit.sentences[-1])
            assert told[-1] is not is_bent
    assert set(told) == {True, False}
