"""Repairs that are made from one scored file and applied to another, and monotone fits."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import glmstats as gs
from tests.data import drawn, linear

SCORED = ("first.csv", "--outcome", "y", "--probability", "prediction", "--features", "a,b,g")
CLASSES = ["low", "mid", "top"]


def scored(seed):
    """The outputs miss a curve in b."""
    rows = drawn(seed, 2000, lambda each: linear(each) + 0.7 * each.b**2 - 0.7)
    return rows.assign(prediction=expit(linear(rows)))


def of_classes(seed, classes=CLASSES):
    """The outputs are too extreme, and ignore b."""
    rows = drawn(seed, 1500, linear)[["a", "b", "g"]]
    true = np.column_stack([rows.a, rows.b, 0 * rows.a])
    noise = np.random.default_rng([seed, 1]).gumbel(size=true.shape)
    stated = softmax(np.outer(rows.a, [2, 0, 0]), axis=1)
    rows[[f"probability_{name}" for name in classes]] = stated
    return rows.assign(y=np.array(classes)[(true + noise).argmax(axis=1)]), softmax(true, axis=1)


@pytest.fixture
def other(run):
    scored(0).to_csv("first.csv", index=False)
    rows = scored(1).drop(columns="y")
    rows.loc[0, "b"] = np.nan
    rows.loc[1, "g"] = "new"
    rows.to_csv("other.csv", index=False)
    return rows


@pytest.mark.parametrize("command", [("audit", "--save-repair"), ("recalibrate", "-o")])
def test_a_repair_of_one_file_mends_another(run, other, command):
    run(command[0], *SCORED, command[1], "repair.json")
    run("predict", "repair.json", "other.csv", "-o", "out.csv")
    repaired = pd.read_csv("out.csv").repaired
    assert_allclose(repaired, gs.load("repair.json").predict(other.prediction, other))
    assert (repaired - other.p).abs().mean() < (other.prediction - other.p).abs().mean() / 3
    other.rename(columns={"prediction": "P(y=1)"}).to_csv("renamed.csv", index=False)
    run("predict", "repair.json", "renamed.csv", "--probability", "P(y=1)", "-o", "out.csv")
    assert_allclose(pd.read_csv("out.csv").prediction, repaired)


@pytest.mark.parametrize(
    "command",
    [
        ("audit", "first.csv", "--model", "model.json", "--save-repair"),
        ("recalibrate", "model.json", "first.csv", "--method", "refine", "-o"),
    ],
)
def test_a_saved_model_is_repaired_on_its_predictors(run, other, command):
    model = gs.logit("y ~ a + b", scored(2))
    model.save("model.json")
    run(*command, "repair.json")
    repaired = gs.load("repair.json").predict(other)
    assert (repaired - other.p).abs().mean() < (model.predict(other) - other.p).abs().mean() / 2


def test_true_probabilities_get_no_repair(run):
    drawn(0, 8000, linear).to_csv("true.csv", index=False)
    result = run("audit", "true.csv", "--outcome=y", "--probability=p", "--save-repair=repair.json")
    assert "repair.json was not written" in " ".join(result.stderr.split())
    assert not Path("repair.json").exists()


def test_json_names_the_option_and_holds_no_repair(run, other):
    audit = json.loads(run("audit", *SCORED, "--json").stdout)
    assert "--save-repair" in audit["sentences"][2]
    assert "repair" not in audit


@pytest.mark.parametrize("command", [("audit", "--save-repair"), ("recalibrate", "-o")])
@pytest.mark.parametrize(
    ("classes", "listed"),
    [
        (CLASSES, "probability_top,probability_low,probability_mid"),
        ([10, 2, 3], "2=probability_2, 10=probability_10, 3=probability_3"),
    ],
)
def test_many_classes_are_matched_by_name(run, command, classes, listed):
    of_classes(0, classes)[0].to_csv("first.csv", index=False)
    rows, true = of_classes(1, classes)
    rows.loc[0, f"probability_{classes[0]}"] = np.nan
    rows.iloc[:, ::-1].to_csv("other.csv", index=False)
    arguments = ("first.csv", "--outcome=y", "--probability", listed, "--features=a,b,g")
    run(command[0], *arguments, command[1], "repair.json")
    result = run("predict", "repair.json", "other.csv", "-o", "out.csv")
    assert "1 of 1,500 rows have no prediction" in result.stderr
    written = pd.read_csv("out.csv")[1:]
    repaired = written[[f"repaired_{name}" for name in classes]].to_numpy()
    assert_allclose(repaired.sum(axis=1), 1)
    assert np.abs(repaired - true[1:]).mean() < 0.04
    assert written.repaired.tolist() == np.array(classes)[repaired.argmax(axis=1)].tolist()


def test_a_repair_of_classes_finds_its_columns_and_is_only_for_predict(run):
    rows = of_classes(0)[0].rename(columns=lambda name: name.replace("probability", "p"))
    rows.to_csv("rows.csv", index=False)
    arguments = ("recalibrate", "rows.csv", "--outcome=y", "-o", "repair.json", "--probability")
    assert "CLASS=COLUMN" in run(*arguments, "p_low,p_mid,p_top", code=2).stderr
    run(*arguments, "low=p_low,mid=p_mid,top=p_top")
    expected = run("predict", "repair.json", "rows.csv").stdout.splitlines()[1:]
    rows.rename(columns=lambda name: name.removeprefix("p_")).to_csv("bare.csv", index=False)
    renamed = run("predict", "repair.json", "bare.csv", "--probability=top,mid,low")
    assert renamed.stdout.splitlines()[1:] == expected
    for command in (
        ("validate", "repair.json", "rows.csv"),
        ("drift", "repair.json", "rows.csv"),
        ("audit", "rows.csv", "--model=repair.json"),
        ("recalibrate", "repair.json", "rows.csv", "-o", "again.json"),
    ):
        assert "repair.json is a repair of the probabilities of many classes" in run(*command, code=2).stderr


@pytest.mark.parametrize("listed", ["bad=prediction,good=rest", "good=rest,bad=prediction"])
def test_two_columns_are_one_event(run, listed):
    rows = scored(0)
    rows.assign(y=np.where(rows.y, "bad", "good"), rest=1 - rows.prediction).to_csv("rows.csv", index=False)
    run("recalibrate", "rows.csv", "--outcome=y", "--probability", listed, "--event=bad", "-o", "repair.json")
    expected = gs.recalibrate(rows.y, rows.prediction).predict(rows.prediction)
    assert_allclose(gs.load("repair.json").predict(rows.prediction), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("audit", *SCORED, "--save-repair=first.csv"), "also an input"),
        (("audit", *SCORED, "--save-repair=a.md", "-o", "a.md"), "both a.md"),
        (("recalibrate", "other.csv", "first.csv", "--features=a", "-o", "r.json"), "--method refine"),
        (("fit", "first.csv", "y ~ a", "--monotone=a=1"), "goes with --refine"),
        (("fit", "first.csv", "y ~ a", "--refine", "--monotone=a=up"), "NAME=1 or NAME=-1"),
        (("fit", "first.csv", "y ~ a + g", "--refine", "--monotone=g=1"), "'g' is not one"),
    ],
)
def test_bad_options_are_refused(run, other, arguments, message):
    assert message in run(*arguments, code=2).stderr


def test_monotone_holds_the_saved_model(run):
    scored(0)[:600].to_csv("rows.csv", index=False)
    run("fit", "rows.csv", "y ~ a + b", "--refine", "--monotone", "b=-1,a=1", "--save=model.json")
    steps = np.diff(gs.load("model.json").predict({"a": 0, "b": np.linspace(-4, 4, 200)}))
    assert steps.max() < 1e-12
    assert steps.sum() < -0.3
