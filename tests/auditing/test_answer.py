"""The audit's three sentences, on rows whose true probabilities are known."""

import json
import pickle
import re

import numpy as np
import pytest
from scipy.special import expit, logit, ndtr

import glmstats as gs
from glmstats.auditing import reference
from glmstats.auditing.findings import riley_rows
from glmstats.cli.results import plain_data
from tests.data import drawn, linear

FORMULA = "y ~ a + b + c + g"


def curved(rows):
    return linear(rows) + 0.4 * rows.c**2


def with_a_pocket(rows):
    return linear(rows) + 1.8 * (rows.b > 0.85) * (rows.c < -0.85) * (rows.g == "r")


def own(seed, size, truth, formula=FORMULA):
    return gs.audit(gs.logit(formula, drawn(seed, size, truth)))


def held_out(size, truth):
    return gs.audit(gs.logit(FORMULA, drawn(0, 20_000, linear)), drawn(1, size, truth))


@pytest.mark.parametrize(
    ("audited", "diagnosis", "advice"),
    [
        (lambda: own(1, 4000, linear), "sound", "Nothing needs mending"),
        (lambda: own(1, 150, linear), "imprecise", "Riley"),
        (lambda: own(1, 4000, curved), "misspecified", "gs.refine"),
        (lambda: own(1, 4000, linear, "y ~ 1"), "uninformative", "Find predictors"),
        (lambda: own(1, 4000, linear, "y ~ c"), "uninformative", "Find predictors"),
        (lambda: held_out(100, linear), "imprecise", "held-out rows"),
        (lambda: held_out(3000, lambda d: linear(d) - 0.8), "miscalibrated", 'method="intercept"'),
        (lambda: held_out(3000, lambda d: 0.5 * (linear(d) + 0.55) - 0.5), "miscalibrated", 'method="slope"'),
    ],
)
def test_each_situation_gets_its_diagnosis_and_its_advice(audited, diagnosis, advice):
    audit = audited()
    assert audit.diagnosis == diagnosis
    assert advice in audit.sentences[2]
    printed = " ".join(str(audit).split())
    assert printed.startswith(f"Probability audit of y = 1 {' '.join(audit.sentences)} The AUC is")
    assert printed.count("given these predictors") == 1


@pytest.mark.parametrize("truth", [linear, curved])
def test_the_points_are_near_the_true_gap_and_their_bounds_hold_it(truth):
    ratios, held = [], []
    for seed in range(12):
        rows = drawn(seed, 2000, truth)
        fit = gs.logit(FORMULA, rows)
        gap = 100 * np.abs(fit.fittedvalues - rows.p).mean()
        points = gs.audit(fit).points
        ratios.append(points.estimate / gap)
        held.append(points.low <= gap <= points.high)
    assert 0.8 < np.median(ratios) < 1.35
    assert sum(held) >= 10


@pytest.mark.parametrize(("slope", "shift"), [(1, 0.7), (2, 0), (0.4, -0.3)])
def test_outside_predictions_are_measured_in_points(slope, shift):
    rows = drawn(13, 20_000, linear)
    stated = expit(shift + slope * logit(rows.p))
    gap = 100 * np.abs(stated - rows.p).mean()
    assert gs.audit_predictions(rows.y, stated).points.estimate == pytest.approx(gap, rel=0.1)


@pytest.mark.parametrize(("truth", "rel"), [(curved, 0.1), (linear, 0.6)])
def test_the_points_of_many_rows_come_from_some_of_them(monkeypatch, truth, rel):
    monkeypatch.setattr(reference, "_MOST_ROWS", 8000)
    rows = drawn(3, 30_000, truth)
    fit = gs.logit(FORMULA, rows)
    gap = 100 * np.abs(fit.fittedvalues - rows.p).mean()
    assert gs.audit(fit).points.estimate == pytest.approx(gap, rel=rel)


def test_odds_that_are_all_off_by_a_factor_have_that_error():
    rows = drawn(2, 40_000, lambda d: linear(d) - 3)
    audit = gs.audit_predictions(rows.y, expit(logit(rows.p) + np.log(258)))
    assert audit.error.estimate == pytest.approx(258, rel=0.1)


def test_the_gain_that_is_promised_is_the_one_on_new_rows():
    fit = gs.logit(FORMULA, drawn(4, 8000, curved))
    new = drawn(5, 50_000, curved)
    before, after = (gs.calibration(each, new).log_loss.score for each in (fit, gs.refine(fit)))
    promised = float(re.search(r"about ([\d.]+)% off", gs.audit(fit).sentences[2])[1])
    assert promised == pytest.approx(100 * (1 - after / before), abs=1)


def test_a_small_group_that_is_far_off_is_named_and_forbids_support():
    rows = drawn(6, 40_000, with_a_pocket)
    fit = gs.logit(FORMULA, rows)
    audit = gs.audit(fit)
    worst = audit.worst
    query = worst.description.replace("is at least", ">=").replace("is below", "<").replace("= r", "== 'r'")
    named = rows.assign(stated=fit.fittedvalues).query(query)
    assert (worst.rows, worst.stated, worst.observed) == pytest.approx(
        (len(named), named.stated.mean(), named.y.mean())
    )
    assert worst.stated + 0.1 < worst.low < named.p.mean() < worst.high
    assert (audit.diagnosis, audit.verdict != "supported") == ("misspecified", True)
    assert "too small to matter" not in str(audit)


def test_overstated_highest_risks_are_named():
    audit = own(7, 40_000, lambda d: np.minimum(linear(d), 0.8))
    assert audit.worst.high < audit.worst.stated


def test_no_group_is_invented():
    assert [own(seed, 5000, linear).worst for seed in range(15)] == [None] * 15


def test_rileys_criteria_take_the_largest_size():
    # Here the criterion of a shrinkage factor of 0.9 asks for 623 rows, and that of optimism for more.
    assert np.ceil(riley_rows(parameters=24, r_squared=0.288, rate=0.174)) == 662


def test_the_events_asked_for_end_the_imprecision():
    rows = int(re.search(r"in ([\d,]+) rows", own(1, 150, linear).sentences[2])[1].replace(",", ""))
    assert own(2, int(1.2 * rows), linear).diagnosis != "imprecise"
    assert own(2, rows // 2, linear).diagnosis == "imprecise"


def test_more_rows_is_stable_or_absent():
    rows = drawn(6, 1500, linear)
    totals = [
        size + (gs.audit(gs.logit(FORMULA, rows[:size])).more_rows or np.nan)
        for size in range(700, 1500, 100)
    ]
    assert np.nanmax(totals) < 1.3 * np.nanmin(totals)
    assert own(1, 1000, curved).more_rows is None


def test_a_suggested_formula_gains_on_new_rows_beyond_the_fitted_range():
    def truth(d):
        return linear(d) + 1.5 * np.sqrt(np.maximum(d.c - 1, 0))

    rows, new = (drawn(seed, 8000, truth).assign(c=lambda d: np.maximum(d.c - 1, 0)) for seed in (8, 9))
    fit = gs.logit(FORMULA, rows[rows.c < 2])
    better = gs.logit(gs.audit(fit).findings[0].formula, rows[rows.c < 2])
    assert gs.calibration(better, new).log_loss.score < gs.calibration(fit, new).log_loss.score


def test_a_probability_that_rounds_to_one_has_a_finite_loss():
    rows = drawn(1, 2000, linear)
    rows.loc[rows.y.idxmin(), "a"] = 80
    fit = gs.logit(FORMULA, drawn(2, 2000, linear))
    eta = fit.predict(rows, which="linear")
    expected = np.logaddexp(0, np.where(rows.y == 1, -eta, eta)).mean()
    assert gs.calibration(fit, rows).log_loss.score == pytest.approx(expected)
    assert np.isfinite(gs.audit(fit, rows).gain)


def test_an_audit_survives_pickling_and_json():
    audit = own(1, 4000, curved)
    assert pickle.loads(pickle.dumps(audit)).sentences == audit.sentences
    plain = json.loads(json.dumps(plain_data(audit)))
    assert (plain["diagnosis"], plain["points"]["estimate"]) == (audit.diagnosis, audit.points.estimate)
    assert plain["findings"][0]["formula"] == "y ~ a + b + s(c) + g"


def test_held_out_rows_supply_the_one_answer_of_a_report(tmp_path):
    fit = gs.logit(FORMULA, drawn(1, 3000, linear))
    page = gs.report(fit, tmp_path / "report.md", data=drawn(2, 3000, lambda d: linear(d) - 1)).read_text()
    assert re.findall(r"true probabilities(.*?)\?\W+(\w+):", page) == [
        (" on the held-out rows", "Miscalibrated")
    ]


def test_a_far_tail_that_is_off_by_a_trifle_is_not_named():
    rows = drawn(3, 300_000, lambda d: logit(ndtr(0.8 * d.a).clip(1e-12, 1 - 1e-12)))
    audit = gs.audit(gs.logit("y ~ a", rows))
    assert (audit.worst, audit.verdict, audit.diagnosis) == (None, "supported", "sound")


def test_a_large_sound_fit_is_measured_with_no_second_model(monkeypatch):
    monkeypatch.setattr(reference, "_MOST_ROWS", 8000)
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    truth = 1 / (1 + np.exp(1 - x))
    fit = gs.logit("y ~ x", {"x": x, "y": rng.random(len(x)) < truth})
    result = gs.audit(fit)
    assert not result.answer.has_draws
    assert result.points.low <= 100 * np.abs(fit.fittedvalues - truth).mean() <= result.points.high
