"""The bootstrap and cross-validation, against R and against new rows."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import recall_score, roc_auc_score

import glmstats as gs
from glmstats.core import progress
from glmstats.models.rows import folds
from tests.data import BIRTHS, MODELS, R_PREDICTION, drawn, linear, repeated


@pytest.mark.parametrize("name", ["births", "pima"])
def test_the_bootstrap_agrees_with_rms(births, pima, name):
    found = gs.validate(
        gs.logit(BIRTHS, births) if name == "births" else gs.logit("type ~ .", pima[0]),
        resamples=1000,
        folds=None,
    )
    gaps = (found["corrected"] - pd.Series(R_PREDICTION[f"validate_{name}"])) / found["monte_carlo_error"]
    assert gaps.abs().max() < 3.3  # three errors of the difference, since R drew 5,000


def test_pure_noise_validates_to_chance_even_after_tuning():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(120, 60)), rng.random(120) < 0.4
    found = gs.validate(
        gs.glm_cv(x, y, family="binomial", alphas=[0.03, 0.01], folds=3), resamples=None, folds=5
    )
    assert found.loc["auc", "apparent"] > 0.8
    assert abs(found.loc["auc", "cross_validated"] - 0.5) < 0.12


def test_sampling_and_tuning_are_repeated_in_each_resample(table, monkeypatch):
    found = gs.glm_cv("y ~ x + z", table, family="binomial", alphas=3, folds=2, sampling=gs.Undersample())
    sizes, draw = [], gs.Undersample.draw
    monkeypatch.setattr(
        gs.Undersample, "draw", lambda self, sample: sizes.append(len(sample.y)) or draw(self, sample)
    )
    gs.validate(found, resamples=4, folds=None)
    assert len(sizes) == 4 * (1 + 2 + 1)  # the path's range, two folds, and the final fit
    assert max(sizes) < 220  # a resample holds about 63% of the rows


def test_clusters_of_copies_are_not_mistaken_for_more_rows(births):
    copies = gs.logit(BIRTHS, pd.concat([births] * 4), groups="rownames")
    assert_allclose(
        gs.validate(copies, folds=None),
        gs.validate(gs.logit(BIRTHS, births.sort_values("rownames")), folds=None),
        rtol=1e-5,
    )


def test_a_table_of_counts_validates_like_its_rows(table):
    counts = repeated(table).groupby(["g", "h", "y"]).size().rename("n").reset_index()
    grouped, every = (
        gs.validate(gs.logit("y ~ g * h", counts, freq_weights="n")),
        gs.validate(gs.logit("y ~ g * h", repeated(counts))),
    )
    assert_allclose(grouped["apparent"], every["apparent"])
    assert ((grouped["corrected"] - every["corrected"]).abs() < 4 * every["monte_carlo_error"]).all()


def test_cross_validation_matches_glmnet(pima):
    expected = R_PREDICTION["cv"]
    found = gs.glm_cv(
        "type ~ .",
        pima[0],
        family="binomial",
        l1_ratio=0.6,
        alphas=[0.003, 0.01, 0.03, 0.1],
        folds=np.arange(200) % 5,
    )
    assert_allclose(found.curve["estimate"], expected["scores"], rtol=1e-5)
    assert_allclose(found.curve["std_error"], expected["errors"], rtol=1e-4)
    assert_allclose(found.path, expected["path"], rtol=1e-3, atol=1e-6)
    assert (found.alpha, found.alpha_1se) == (expected["best"], expected["within_one"])


@pytest.mark.parametrize("model", ["gaussian", "poisson", "gamma", "tweedie", "probit"])
def test_each_fold_is_an_ordinary_fit_of_its_training_rows(table, model):
    outcome, options = MODELS[model]
    table, options = table.assign(fold=table.index % 3), options | {"var_weights": "w", "offset": "z"}
    found = gs.glm_cv(f"{outcome} ~ x + size + g", table, alphas=[0.05], folds="fold", score="mse", **options)
    errors = [
        (
            held[outcome]
            - gs.glm(f"{outcome} ~ x + size + g", table.drop(held.index), alpha=0.05, **options).predict(held)
        )
        ** 2
        for _, held in table.groupby("fold")
    ]
    assert found.curve["estimate"].iloc[0] == pytest.approx(
        np.average(pd.concat(errors).sort_index(), weights=table.w), rel=1e-4
    )


@pytest.mark.parametrize(
    ("score", "measure"), [("auc", roc_auc_score), ("recall", lambda y, p: recall_score(y, p >= 0.3))]
)
def test_scores_come_from_untouched_rows(score, measure):
    rows = drawn(0, 3000, lambda d: linear(d) - 1).assign(fold=np.arange(3000) % 2)
    sampling = gs.Undersample(correct=False)
    found = gs.glm_cv(
        "y ~ a + b",
        rows,
        family="binomial",
        alphas=[0.01],
        folds="fold",
        score=score,
        threshold=0.3,
        sampling=sampling,
    )
    fits = [gs.logit("y ~ a + b", rows[rows.fold != fold], alpha=0.01, sampling=sampling) for fold in (0, 1)]
    scores = [
        measure(held.y, fit.predict(held)) for fit, (_, held) in zip(fits, rows.groupby("fold"), strict=True)
    ]
    assert found.curve["estimate"].iloc[0] == pytest.approx(np.mean(scores), abs=0.02)


def test_folds_share_out_events_and_keep_groups_whole(table):
    sample = gs.logit("I(x > 1.6) ~ z", table).sample
    events = [held @ sample.y for held in folds.held_out(sample, 5, 0, True)]
    assert max(events) - min(events) <= 1
    sample = gs.logit("y ~ z", table, groups=table.index // 7).sample
    for held in folds.held_out(sample, 5, 0, True):
        assert pd.Series(held).groupby(sample.clusters).nunique().max() == 1


def test_the_lasso_finds_a_few_signals_among_more_columns_than_rows():
    rng = np.random.default_rng(0)
    x = sparse.random_array((150, 900), density=0.3, rng=rng)
    found = gs.glm_cv(
        x, x.tocsc()[:, :3] @ [4, -4, 4] + rng.normal(0, 0.3, 150), family="gaussian", rule="1se"
    )
    assert set(found.best.params[1:].abs().nlargest(3).index) == {"x1", "x2", "x3"}
    assert found.alpha == found.alpha_1se >= found.alpha_best
    assert found.curve["nonzero"].iloc[0] == 0 < found.curve["nonzero"].iloc[1]


def test_theta_is_estimated_along_the_way(table):
    found = gs.glm_cv("spread ~ x + z", table, family="negative_binomial", alphas=8)
    assert found.best.theta == pytest.approx(
        gs.glm("spread ~ x + z", table, family="negative_binomial").theta, rel=0.05
    )


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_progress_bar_shows_only_on_a_terminal(table, monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY", 0)
    gs.validate(gs.logit("y ~ x", table), resamples=3)
    assert ("Bootstrap" in stream.getvalue()) == is_terminal


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"folds": 1}, "from 2"),
        ({"score": "acu"}, "auc"),
        ({"alphas": [0]}, "positive"),
        ({"alpha": 1}, "cannot be 'alpha'"),
        ({"rule": "2se"}, "1se"),
    ],
)
def test_bad_options_are_refused(table, options, words):
    with pytest.raises(gs.InputError, match=words):
        gs.glm_cv("y ~ x", table, family="binomial", **options)


def test_counts_whose_refits_predict_infinity_are_validated():
    rng = np.random.default_rng(92)
    size = int(rng.integers(10, 70))
    rows = {
        "x": rng.normal(size=size).round(),
        "z": rng.integers(0, 3, size),
        "a": rng.choice(list("abcd"), size),
    }
    rows["y"] = 1 * (rng.logistic(size=size) < 2 * rows["x"] - 1)
    table = gs.validate(gs.glm("y ~ x * a", rows, family="poisson"))
    assert table.loc["deviance", "corrected"] > table.loc["deviance", "apparent"]
