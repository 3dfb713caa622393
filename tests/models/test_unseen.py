"""Predictions for levels that a model has not seen."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from tests.data import simulated

FITS = {
    "logit": lambda rows: gs.logit("y ~ x * g + h", rows),
    "weighted": lambda rows: gs.glm("count ~ x + g + h", rows, family="poisson", freq_weights="n"),
    "lasso": lambda rows: gs.logit("y ~ x + g + h", rows, alpha=0.01),
    "smooth": lambda rows: gs.logit("y ~ s(x, by=g) + g + h", rows),
    "multinomial": lambda rows: gs.multinomial("n ~ x + g + h", rows),
    "ordinal": lambda rows: gs.ordinal("n ~ x + g + h", rows),
}
NEW = pd.DataFrame({"x": [0.3, -1.0, 0.5], "g": ["a", "new", "new"], "h": ["p", "q", "other"]})


@pytest.mark.parametrize("kind", FITS)
def test_the_average_is_over_the_levels_as_often_as_they_were_fitted(table, kind, tmp_path):
    FITS[kind](table).save(tmp_path / "model.json")
    model = gs.load(tmp_path / "model.json")
    counts = table.n if kind == "weighted" else pd.Series(1, table.index)
    g, h = (counts.groupby(table[name]).sum() / counts.sum() for name in "gh")

    def at(**levels):
        return np.asarray(model.predict(NEW.assign(**levels)))

    expected = [
        at(g="a", h="p")[0],
        sum(g[level] * at(g=level, h="q")[1] for level in g.index),
        sum(g[first] * h[second] * at(g=first, h=second)[2] for first in g.index for second in h.index),
    ]
    assert_allclose(model.predict(NEW, unseen="average"), expected)
    missing = pd.DataFrame(model.predict(NEW, unseen="missing"))
    assert missing.isna().all(axis=1).tolist() == [False, True, True]
    with pytest.raises(gs.InputError, match=r"'new'.*unseen"):
        model.predict(NEW)


def test_the_error_of_an_average_is_by_the_delta_method(table):
    fit = gs.logit("y ~ x + g", table)
    shares = table.g.value_counts(normalize=True).sort_index().to_numpy()
    design = np.column_stack([np.ones(4), np.full(4, -1.0), np.eye(4)[:, 1:]])
    p = fit.predict(pd.DataFrame({"x": -1.0, "g": list("abcd")})).to_numpy()
    gradient = (shares * p * (1 - p)) @ design
    row = fit.predict(NEW, unseen="average", interval="confidence").iloc[1]
    assert_allclose(row["std_error"] ** 2, gradient @ fit.cov_params().to_numpy() @ gradient)
    assert row["low"] < row["estimate"] < row["high"]


def test_a_file_without_the_shares_says_what_to_do():
    fixtures = Path(__file__).parents[1] / "fixtures"
    model = gs.load(fixtures / "model_v1_splines.json")
    rows = pd.read_csv(fixtures / "model_v1_splines.csv").assign(g="new")
    with pytest.raises(gs.InputError, match="Refit and save"):
        model.predict(rows, unseen="average")


@pytest.mark.parametrize("call", [gs.logit, gs.multinomial, gs.ordinal, gs.multiclass])
def test_held_out_rows_with_a_new_level_are_judged_as_they_are_predicted(call):
    rows = simulated(0, 600).assign(k=lambda rows: rows.y + (call is not gs.logit) * (rows.level > 1))
    fit, later = call("k ~ x + g", rows[:400]), rows[400:].replace({"g": {"d": "new"}})
    assert "Averaged over the known levels" in " ".join(gs.audit(fit, later, unseen="average").notes)
    if call is not gs.multiclass:
        p = fit.predict(later, unseen="average").to_numpy()
        own = np.where(later.k, p, 1 - p) if p.ndim == 1 else p[np.arange(200), later.k]
        losses = gs.compare(fit, fit, data=later, unseen="average")["log_loss"]
        assert losses.iloc[0] == pytest.approx(-np.log(own).mean())


def test_a_mixed_model_gives_limits_beside_a_row_with_a_gap():
    rows = simulated(0)
    fit = gs.logit("y ~ x + (1 | g)", rows)
    new = rows[:5].assign(x=rows.x[:5].mask(rows.index[:5] == 2))
    limits = fit.predict(new, interval="confidence")
    assert limits.loc[2].isna().all()
    np.testing.assert_allclose(limits.drop(2), fit.predict(new.drop(2), interval="confidence"))
