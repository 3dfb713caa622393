"""A model knows the rows that it was fitted to: they show no drift, and are not held out."""

import numpy as np
import pandas as pd
import pytest

import glmstats as gs
from tests.crossing.cases import reloaded


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1200)
    site = rng.integers(0, 30, 1200)
    trials = 1 + 9 * (x > 0)
    return pd.DataFrame(
        {
            "x": x,
            "site": site,
            "g": np.where(x > 0, "a", rng.choice(["a", "b"], 1200)),
            "gappy": np.where(rng.random(1200) < 0.4, np.nan, rng.normal(size=1200)),
            "n": trials,
            "k": rng.binomial(trials, 0.3),
            "y": 1 * (rng.logistic(size=1200) < np.sin(2 * x) + np.cos(site)),
        }
    ).assign(is_adult=lambda frame: frame.x > -0.5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {"freq_weights": "n"}),
        ("y ~ x + g", {"var_weights": "n"}),
        ("y ~ x + g", {"survey": gs.Survey("n", psu="site"), "subset": "is_adult"}),
        ("cbind(k, n - k) ~ x + g", {}),
        ("y ~ x + g + gappy", {"missing": gs.Impute(m=2)}),
        ("y ~ x + g + gappy", {"missing": "indicator"}),
    ],
)
def test_no_predictor_drifts_in_the_rows_fitted(rows, formula, options):
    fit = gs.logit(formula, rows, **options)
    for model in (fit, reloaded(fit)):
        assert gs.drift(model, rows)["psi"].drop("prediction").max() < 1e-4


def test_rows_without_the_weights_are_said_to_be(rows):
    fit = gs.logit("y ~ x", rows, freq_weights="n")
    assert gs.drift(fit, rows).loc["prediction", "psi"] < 1e-9
    assert ["lack the weights" in str(gs.drift(fit, each)) for each in (rows, rows[["x"]])] == [False, True]


def test_new_groups_are_counted(rows):
    moved = rows.assign(site=rows.site + 20)
    drift = gs.drift(gs.logit("y ~ x + (1 | site)", rows), moved)
    assert drift.loc["(1 | site)", "unseen"] == (moved.site >= 30).sum()


@pytest.mark.parametrize(
    "fitter",
    [
        lambda rows: gs.logit("y ~ s(x) + (1 | site)", rows),
        lambda rows: gs.logit("y ~ x + g", rows, alpha=0.01),
        lambda rows: gs.refine(gs.logit("y ~ x + g", rows)),
    ],
    ids=["mixed", "penalised", "refined"],
)
def test_a_saved_model_that_is_no_plain_maximum_knows_its_rows(rows, fitter):
    fit = fitter(rows)
    own = gs.calibration(reloaded(fit), rows[::-1])
    assert not own.is_held_out
    assert own.auc.estimate == pytest.approx(gs.calibration(fit).auc.estimate)
    assert gs.calibration(reloaded(fit), rows.assign(y=rows.y.to_numpy()[::-1])).is_held_out
