"""Options that a command passes on, and remedies that it names."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmstats as gs


@pytest.mark.parametrize("kind", ["reliability", "actual-expected", "random-effects"])
def test_a_plot_has_the_level_asked_for(run, kind):
    gs.datasets.election().to_csv("voters.csv", index=False)
    for level in ("0.5", "0.95"):
        run("plot", kind, "voters.csv", "vote ~ age + (1 | party)", "--level", level, "-o", f"{level}.png")
    assert Path("0.5.png").read_bytes() != Path("0.95.png").read_bytes()


def test_held_out_columns_are_read_as_any_of_the_models_needs(run):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"x": rng.normal(size=300), "g": ["1", "2", "3a"] * 100, "y": rng.integers(0, 2, 300)}
    )
    rows.to_csv("fitted.csv", index=False)
    rows[(rows.g != "3a") | (rows.index < 3)].to_csv("new.csv", index=False)
    formulas = ["y ~ x + C(g)", "y ~ x"]
    for order in (formulas, formulas[::-1]):
        assert "y ~ x + C(g)" in run("compare", "fitted.csv", *order, "--external", "new.csv").stdout


def test_a_subgroup_outside_the_model_is_to_be_added(run):
    gs.datasets.election().to_csv("voters.csv", index=False)
    result = run("subgroups", "voters.csv", "vote ~ age", "--variable", "age", "--by", "party", code=2)
    assert "Add it to the formula" in result.stderr


def test_drift_reads_the_models_weights(run):
    rows = pd.DataFrame({"g": ["a", "a", "b", "b"], "y": [0, 1, 0, 1], "n": [900, 500, 20, 30]})
    rows.to_csv("counts.csv", index=False)
    run("fit", "counts.csv", "y ~ g", "--freq-weights", "n", "--save", "model.json")
    printed = run("drift", "model.json", "counts.csv").stdout
    assert printed.count("small") == 2
    assert "lack the weights" not in printed
