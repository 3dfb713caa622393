"""``report`` takes a saved model with held-out rows."""

from pathlib import Path

import pytest

import glmstats as gs


@pytest.fixture
def report(run):
    voters = gs.datasets.election()
    gs.logit("vote ~ income", voters[:700]).save("model.json")
    voters[700:900].to_csv("new.csv", index=False)
    return lambda *arguments, code=0: run("report", "new.csv", *arguments, code=code)


def test_the_rows_are_held_out(report):
    report("--model", "model.json", "-o", "checked.md", "--label", "income=Earnings", "--seed", "1")
    page = Path("checked.md").read_text("utf-8")
    assert "200 held-out observations" in page
    assert "Earnings" in page


@pytest.mark.parametrize(
    "option",
    [
        "--family binomial",
        "--refine",
        "--cv 5",
        "--missing impute",
        "--crude",
        "--stream",
        "--external new.csv",
    ],
)
def test_an_option_for_fitting_is_refused_by_name(report, option):
    flag, *value = option.split()
    assert f"Leave out {flag}" in report("--model", "model.json", flag, *value, code=2).stderr


@pytest.mark.parametrize("arguments", [(), ("vote ~ age", "--model", "model.json")])
def test_it_takes_a_formula_or_a_model(report, arguments):
    assert "either a FORMULA" in report(*arguments, code=2).stderr


def test_the_output_cannot_be_the_model(report):
    saved = Path("model.json").rename("model.html").read_bytes()
    assert "also an input" in report("--model", "model.html", "-o", "model.html", code=2).stderr
    assert Path("model.html").read_bytes() == saved
