"""Auditing, repairing and the other kinds of model, from the shell."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from tests.data import drawn, linear


@pytest.fixture
def rows(run):
    frame = drawn(0, 3000, lambda each: linear(each) - 1)
    frame["kind"] = np.array(["low", "mid", "top"])[np.digitize(frame.a + frame.y - frame.c, [-0.5, 0.8])]
    frame.to_csv("rows.csv", index=False)
    return pd.read_csv("rows.csv")


def as_json(run, *arguments):
    return json.loads(run(*arguments, "--json").stdout)


def test_two_columns_are_audited_as_arrays_are(run, rows):
    rows.assign(p=rows.p**2).to_csv("scores.csv", index=False, sep=";", decimal=",")
    arguments = ("audit", "scores.csv", "--outcome", "Y", "--probability", "p", "--features", "a,g")
    found, expected = as_json(run, *arguments), gs.audit_predictions(rows.y, rows.p**2, rows[["a", "g"]])
    assert found["verdict"] == expected.verdict == "refuted"
    assert_allclose(found["error"]["estimate"], expected.error.estimate)
    run(*arguments, "-o", "audit.md")
    assert "Miscalibrated" in Path("audit.md").read_text("utf-8")


@pytest.mark.parametrize("repair", [["rows.csv"], ["rows.csv", "--method=isotonic"], ["--prevalence=0.21"]])
def test_a_saved_model_is_refuted_and_then_repaired(run, rows, repair):
    run("fit", "rows.csv", "y ~ a + b + g", "--sampling=undersample", "--uncorrected", "--save=model.json")
    found = as_json(run, "audit", "rows.csv", "--model", "model.json")
    assert (found["verdict"], found["findings"][0]["cause"]) == ("refuted", "base_rate")
    run("recalibrate", "model.json", *repair, "-o", "better.json")
    run("audit", "rows.csv", "--model", "better.json", "-o", "better.md")
    assert "Miscalibrated" not in Path("better.md").read_text("utf-8")
    run("predict", "better.json", "rows.csv", "-o", "scored.csv")
    assert pd.read_csv("scored.csv").prediction.mean() == pytest.approx(rows.y.mean(), abs=0.015)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--alpha 0.01 --l1-ratio 0.5", {"alpha": 0.01, "l1_ratio": 0.5}),
        ("--sampling oversample --ratio 2 --seed 3", {"sampling": gs.Oversample(2, seed=3)}),
        ("--prevalence 0.01", {"sampling": gs.CaseControl(0.01)}),
        ("--solver minibatch", {"solver": "minibatch"}),
        ("--learning-rate 0.1 --max-iter 5", {"solver": gs.GradientDescent(learning_rate=0.1, max_iter=5)}),
    ],
)
def test_model_options_reach_the_fit(run, rows, flags, options):
    shown = ("--show", "effects,audit,calibration,thresholds,decision-curve,crosscheck")
    found = as_json(run, "fit", "rows.csv", "y ~ a + g", *flags.split(), *shown, "--save", "model.json")
    expected = gs.logit("y ~ a + g", rows, **options)
    assert found["status"] == expected.status
    assert_allclose(gs.load("model.json").params, expected.params, rtol=1e-9)


def test_cross_validation_and_its_plots(run, rows):
    model = ("rows.csv", "y ~ a + b + c", "--cv", "4", "--rule", "1se")
    assert "4-fold" in run("fit", *model, "--save", "model.json").stdout
    expected = gs.glm_cv("y ~ a + b + c", rows, family="binomial", folds=4, rule="1se")
    assert_allclose(gs.load("model.json").params, expected.best.params, rtol=1e-9)
    assert as_json(run, "fit", *model)["alpha"] == pytest.approx(expected.alpha)
    for kind in ("path", "cv-curve", "reliability", "roc", "precision-recall", "decision-curve", "loss"):
        run("plot", kind, *model, "-o", "plot.svg")
        assert "<svg" in Path("plot.svg").read_text("utf-8")


@pytest.mark.parametrize("family", ["multinomial", "ordinal", "ovo", "ovr", "ecoc"])
def test_many_classes_are_fitted_saved_and_scored(run, rows, family):
    order = ["--order", "low,mid,top"] * (family == "ordinal")
    model = ("rows.csv", "kind ~ a + g", "--family", family, *order)
    assert "audit" in as_json(run, "fit", *model, "--show", "audit,crosscheck", "--save", "model.json")
    assert "top" in run("fit", *model).stdout
    run("predict", "model.json", "rows.csv", "-o", "scored.csv")
    scored, expected = pd.read_csv("scored.csv"), gs.load("model.json").predict(rows)
    if isinstance(expected, pd.DataFrame):
        assert_allclose(scored.iloc[:, -3:], expected)
        expected = expected.idxmax(axis=1)
    assert scored.prediction.tolist() == expected.tolist()
    assert (scored.prediction == rows.kind).mean() > 0.5


def test_a_comparison_on_held_out_rows(run, rows):
    drawn(1, 2000, linear).to_csv("new.csv", index=False)
    run("report", "rows.csv", "y ~ a", "y ~ a + b", "--external", "new.csv", "-o", "both.md")
    source = Path("both.md").read_text("utf-8")
    assert "Model 2" in source
    assert "miscalibrated" in source.lower()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("audit rows.csv --outcome y", "--probability"),
        ("audit rows.csv --outcome y --probability a", "between 0 and 1"),
        ("audit rows.csv --outcome y --probability risk", "risk"),
        ("audit rows.csv --outcome y --probability p -o rows.csv", "rows.csv"),
        ("recalibrate rows.csv -o new.json", "--prevalence"),
        ("fit rows.csv y~a --ratio 2", "--sampling"),
        ("fit rows.csv y~a --rule 1se", "--cv"),
        ("fit rows.csv kind~a --family ordinal", "--order"),
        ("fit rows.csv kind~a --family multinomial --link log", "--link"),
    ],
)
def test_mistakes_are_named(run, rows, command, message):
    assert message in run(*command.split(), code=2).stderr
    assert [each.name for each in Path().iterdir()] == ["rows.csv"]


def test_audit_and_recalibrate_take_unseen_as_their_calls_do(run, rows):
    run("fit", "rows.csv", "y ~ a + g", "--save=model.json")
    later = rows[:600].assign(g=rows.g.mask(rows.index % 5 == 0, "new"))
    later.to_csv("later.csv", index=False)
    model = gs.load("model.json")
    run("audit", "later.csv", "--model=model.json", code=2)
    audit = as_json(run, "audit", "later.csv", "--model=model.json", "--unseen=missing")
    assert_allclose(audit["error"]["estimate"], gs.audit(model, later[later.g != "new"]).error.estimate)
    run("recalibrate", "model.json", "later.csv", "--unseen=average", "-o", "better.json")
    assert_allclose(gs.load("better.json").params, gs.recalibrate(model, later, unseen="average").params)
