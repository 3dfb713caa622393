"""Predictions, outcomes and groupings belong to the same rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import glmstats as gs


@pytest.fixture
def shuffled(table):
    return table.assign(p=expit(2 * table.x)).sample(frac=1, random_state=1)


@pytest.mark.parametrize("method", ["slope", "isotonic"])
def test_a_repair_gives_back_the_kind_that_it_was_given(shuffled, method, tmp_path):
    gs.recalibrate(shuffled.y, shuffled.p, method=method).save(tmp_path / "repair.json")
    repair = gs.load(tmp_path / "repair.json")
    labelled = repair.predict(shuffled.p)
    assert labelled.index.equals(shuffled.index)
    p = shuffled.p.to_numpy()
    for plain in (p, p.tolist()):
        repaired = repair.predict(plain)
        assert isinstance(repaired, np.ndarray)
        assert_allclose(repaired, labelled)
    assert_allclose(repair.predict(np.column_stack([1 - p, p])), np.column_stack([1 - labelled, labelled]))


def test_predictions_for_a_matrix_are_not_matched_to_a_shuffled_index(shuffled):
    matrix = shuffled[["x", "z"]].to_numpy()
    fit = gs.glm_arrays(matrix, shuffled.y.to_numpy(), family="binomial")
    by_name = gs.logit("y ~ x + z", shuffled)
    for p in (fit.predict(matrix), fit.predict(), by_name.predict({"x": matrix[:, 0], "z": matrix[:, 1]})):
        with pytest.raises(gs.InputError, match="no index"):
            gs.calibration(shuffled.y, p)
        assert_allclose(gs.calibration(shuffled.y, p.to_numpy()).gini, gs.calibration(by_name).gini)
    in_order = by_name.predict(shuffled.sort_index().reset_index(drop=True))
    assert_allclose(gs.calibration(shuffled.y, in_order).gini, gs.calibration(by_name).gini)


def test_totals_are_grouped_by_names_values_or_several_of_those(shuffled):
    fit = gs.glm("count ~ x", shuffled, family="poisson")
    rows = shuffled.assign(x=shuffled.x.mask(shuffled.index < 10))
    used = rows.dropna().assign(expected=fit.predict)
    for by in (rows.g.sort_index(), rows.g.to_numpy(), rows.g.tolist(), ["g"]):
        totals = gs.actual_expected(fit, rows, by=by)
        assert_allclose(totals[["observed", "expected"]], used.groupby("g")[["count", "expected"]].sum())
    for by in (["g", "h"], ["g", rows.h.sort_index()]):
        totals = gs.actual_expected(fit, rows, by=by)
        assert totals.index[1] == "a, q"
        assert_allclose(totals["observed"], used.groupby(["g", "h"])["count"].sum())


@pytest.mark.parametrize("by", [3, [], [1, 2], pd.Series(["a", "b"]), {"g": 1}, np.zeros((300, 2))])
def test_what_cannot_group_the_rows_is_refused_by_name(table, by):
    with pytest.raises(gs.InputError, match=r"^by "):
        gs.actual_expected(gs.logit("y ~ x", table), table, by=by)


def test_a_mixed_model_expects_its_predictions_and_a_true_one_looks_right():
    rng = np.random.default_rng(2)
    rows = pd.DataFrame({"site": np.arange(300).repeat(4), "x": rng.normal(size=1200)})
    rows["y"] = 1 * (rng.logistic(size=1200) < rows.x + rng.normal(0, 2.5, 300).repeat(4))
    fit = gs.logit("y ~ x + (1 | site)", rows)
    by_sign = gs.actual_expected(fit, rows, by=rows.x > 0)
    assert_allclose(by_sign["expected"], fit.predict().groupby(rows.x > 0).sum())
    by_band = gs.actual_expected(fit)
    assert_allclose(by_band["expected"].sum(), fit.predict().sum())
    assert ((by_band["low"] < 1) & (by_band["high"] > 1)).all()
    assert "averaged over the groups" in " ".join(gs.calibration(fit).notes)
