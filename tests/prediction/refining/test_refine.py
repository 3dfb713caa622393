"""What refine finds, what it leaves alone, and what it says."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import glmstats as gs
from tests.data import MODELS, drawn, grouped, linear, simulated

ALL = "y ~ a + b + c + g"


def bent(frame):
    return np.sin(2 * frame.a) + 0.8 * frame.b * frame.c - 0.5


def expected_loss(model, frame):
    p = model.predict(frame)
    return -(frame.p * np.log(p) + (1 - frame.p) * np.log1p(-p)).mean()


def said(fit, code):
    return next(note.values for note in fit.findings if note.code == code)


@pytest.fixture(scope="module")
def fits():
    plain = gs.logit(ALL, drawn(0, 4000, bent))
    return plain, gs.refine(plain)


def test_it_finds_the_curve_and_the_pair_and_says_what_they_gain(fits):
    plain, refined = fits
    assert "a" in said(refined, "refined")["curves"]
    assert said(refined, "refined")["pairs"] == [["b", "c"]]
    new = drawn(1, 50_000, bent)
    gain = said(refined, "gain_on_folds")
    true_gain = 1 - expected_loss(refined, new) / expected_loss(plain, new)
    assert abs(gain["gain"] - true_gain) < 2.5 * gain["error"] < true_gain / 3
    assert gs.audit(plain).p_value < 0.001 < gs.audit(refined).p_value


def test_a_saved_model_keeps_the_gain_only_once_it_is_measured(tmp_path):
    refined = gs.refine(gs.logit("y ~ a", drawn(0, 300, bent)))
    refined.save(tmp_path / "before.json")
    assert "held-out" not in " ".join(gs.recalibrate(refined, prevalence=0.1).notes)
    gs.scorecard(refined)
    assert refined.costly_finding.note is None
    gain = said(refined, "gain_on_folds")
    refined.save(tmp_path / "after.json")
    assert [note.code for note in gs.load(tmp_path / "before.json").findings] == ["refined"]
    assert said(gs.load(tmp_path / "after.json"), "gain_on_folds") == gain


def test_it_has_no_p_values_and_holds_its_last_values(fits):
    refined = fits[1]
    assert refined.pvalues.isna().all()
    far = pd.DataFrame({"a": [10, 1e6], "b": [-10, -1e6], "c": [10, 1e9], "g": "p"})
    assert np.ptp(refined.predict(far)) == 0
    assert gs.refine(refined) is refined


def test_it_changes_little_where_the_plain_model_is_right():
    new = drawn(99, 20_000, linear)
    for seed in range(6):
        plain = gs.logit(ALL, drawn(seed, 1500, linear))
        assert expected_loss(gs.refine(plain), new) < 1.004 * expected_loss(plain, new)


def test_two_strong_slopes_are_not_shrunk_away_with_many_idle_ones():
    rng = np.random.default_rng(0)
    plain_errors, refined_errors = [], []
    for _ in range(10):
        rows = pd.DataFrame(rng.normal(size=(5400, 30))).add_prefix("x")
        truth = expit(rows.x0 - 0.7 * rows.x1 - 2.5)
        plain = gs.logit("y ~ .", rows.assign(y=rng.random(len(rows)) < truth)[:400])
        for errors, model in (plain_errors, plain), (refined_errors, gs.refine(plain)):
            errors.append((model.predict(rows) - truth)[400:].abs().mean())
    assert np.mean(refined_errors) < 2 / 3 * np.mean(plain_errors)


def test_the_audit_of_a_refined_right_model_seldom_alarms():
    """Many weak predictors, whose shrunk slopes have each learned a little from these rows."""
    alarms = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(500, 25))
        fit = gs.glm_arrays(x, rng.logistic(size=500) < x @ rng.normal(0, 0.08, 25) - 1, family="binomial")
        alarms += gs.audit(gs.refine(fit)).p_value < 0.05
    assert alarms <= 2


def test_it_mends_separation():
    frame = drawn(2, 300, linear)
    frame.loc[frame.g == "r", "y"] = 0
    plain = gs.logit(ALL, frame)
    refined = gs.refine(plain)
    assert (plain.status, refined.status) == ("separated", "converged")
    assert 0 < refined.predict()[frame.g == "r"].mean() < 0.05


def test_a_new_level_lies_among_the_others():
    refined = gs.refine(gs.logit(ALL, drawn(3, 2000, lambda each: linear(each) + (each.g == "r"))))
    p = refined.predict(pd.DataFrame({"a": 0.0, "b": 0.0, "c": 0.0, "g": list("pqrz")}))
    assert p[:3].min() < p[3] < p[:3].max()


def test_what_clusters_share_is_not_taken_for_curves():
    frame = grouped(4, 50, 100, sd=0.7)
    shared = pd.DataFrame(np.random.default_rng(4).normal(size=(50, 3)), columns=list("abc"))
    refined = gs.refine(gs.logit("y ~ a + b + c + x", frame.join(shared, on="g"), groups="g"))
    changes = said(refined, "refined")
    assert set(changes["curves"]) <= {"x"}
    assert changes["pairs"] == []


def test_very_many_levels_become_a_random_intercept():
    refined = gs.refine(gs.glm("level ~ x + C(g)", grouped(5, 600, 5), family="gaussian"))
    assert_allclose(refined.group_sd["g"], 1, atol=0.1)


@pytest.mark.parametrize("model", MODELS)
def test_every_family_finds_a_curve(model):
    outcome, options = MODELS[model]
    frame = simulated(6, 1200)
    frame["turned"] = np.where(frame.x > 0, frame.x, -4 - frame.x)  # the mean jumps, and then runs backwards
    refined = gs.refine(gs.glm(f"{outcome} ~ turned + z + g", frame, **options))
    assert "turned" in said(refined, "refined")["curves"]
    assert said(refined, "gain_on_folds")["gain"] > 0


def test_the_outcomes_units_change_nothing():
    frame = simulated(7, 500).assign(level=lambda each: each.level + np.sin(3 * each.x))
    small, large = (
        gs.refine(gs.glm("level ~ x + z + g", frame.assign(level=unit * frame.level), family="gaussian"))
        for unit in (1, 1e6)
    )
    assert small.formula == large.formula
    assert_allclose(large.predict() / 1e6, small.predict(), atol=1e-3)


def test_validation_repeats_the_choice():
    """On noise, a refit of the terms that were chosen would look better than chance."""
    rng = np.random.default_rng(8)
    refined = gs.refine(gs.glm_arrays(rng.normal(size=(300, 15)), rng.random(300) < 0.5, family="binomial"))
    scores = gs.validate(refined, resamples=None, folds=5).loc["auc"]
    assert scores["cross_validated"] < 0.56 < scores["apparent"]


def confounded_by_site(seed=0):
    rng = np.random.default_rng(seed)
    level, site = rng.normal(size=25), rng.integers(25, size=700)
    treated = 1 * (rng.logistic(size=700) < 2 * level[site])
    y = 1 * (rng.logistic(size=700) < 0.7 * level[site])
    return pd.DataFrame({"treated": treated, "site": [f"s{each}" for each in site], "y": y})


@pytest.mark.parametrize(
    "analysis",
    [
        lambda fit: gs.effects(fit),
        lambda fit: gs.contrast(fit, {"treated": 1}, {"treated": 0}),
        lambda fit: gs.contrast(fit, {"treated": 1}),
        lambda fit: gs.marginal_effects(fit),
        lambda fit: gs.adjusted_risks(fit, "treated"),
    ],
)
def test_with_no_curve_or_pair_the_effects_are_the_plain_fits(analysis):
    plain = gs.logit("y ~ treated + site", confounded_by_site())
    refined = gs.refine(plain)
    assert abs(refined.params["treated"] - plain.params["treated"]) > 0.05
    found, expected = (analysis(each)[["estimate", "low", "high"]] for each in (refined, plain))
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    assert " ".join(str(analysis(refined)).split()).count("unshrunk") == 1


def test_tables_sentences_and_reports_give_the_unshrunk_effect(tmp_path):
    plain = gs.logit("y ~ treated + site", confounded_by_site())
    refined = gs.refine(plain)
    ratio = f"{np.exp(plain.params['treated']):.2f}"
    page = gs.report(refined, tmp_path / "report.md", focus="treated").read_text("utf-8")
    for words in (gs.table(refined), gs.interpret(refined, variables="treated"), page):
        assert ratio in str(words)
        assert " ".join(str(words).split()).count("unshrunk") == 1


def test_a_separated_effect_of_a_refined_fit_is_infinite_and_its_predictions_are_not():
    rows = confounded_by_site().assign(y=lambda rows: rows.y | rows.treated)
    for formula in ("y ~ treated + site", "y ~ treated"):
        refined = gs.refine(gs.logit(formula, rows))
        assert gs.effects(refined).loc["treated", "estimate"] == np.inf
        assert refined.predict(rows).max() < 1


def test_a_contrast_of_a_loaded_refined_model_has_no_limits(tmp_path):
    gs.refine(gs.logit("y ~ treated + site", confounded_by_site())).save(tmp_path / "model.json")
    table = gs.contrast(gs.load(tmp_path / "model.json"), {"treated": 1})
    assert table[["low", "high"]].isna().all(axis=None)
    assert "not fully adjusted" in " ".join(str(table).split())


def test_rows_that_repeat_their_cluster_s_outcome_earn_no_curves():
    rows = drawn(0, 300, linear).assign(person=range(300))
    visits = rows.loc[rows.index.repeat(10)].reset_index(drop=True)
    refined = gs.refine(gs.logit("y ~ a + b + c", visits, groups="person"))
    assert refined.formula == gs.refine(gs.logit("y ~ a + b + c", rows)).formula
    assert np.abs(refined.predict(rows) - rows.p).mean() < 0.1
