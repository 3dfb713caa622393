"""Changes to the input that must not change the answer."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import glmstats as gs
from glmstats.engine import passes
from tests.data import MODELS, simulated

pytestmark = pytest.mark.parametrize("model", MODELS)


def fit(model, data, terms="x + z + g * h", **more):
    outcome, options = MODELS[model]
    return gs.glm(f"{outcome} ~ {terms}", data, **options, **more)


def assert_same(one, other, rtol=1e-6):
    for name in (
        "params",
        "bse",
        "deviance",
        "null_deviance",
        "pearson_chi2",
        "llf",
        "nobs",
        "df_resid",
        "bic",
    ):
        assert_allclose(getattr(one, name), getattr(other, name), rtol=rtol, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("seed", range(3))
def test_row_order(model, seed):
    data = simulated(seed)
    shuffled = fit(model, data.sample(frac=1, random_state=seed))
    assert_same(shuffled, fit(model, data))
    assert_allclose(shuffled.fittedvalues.sort_index(), fit(model, data).fittedvalues, rtol=1e-7)


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e12, 0), (3600, 1.7e9), (-0.5, 2000)])
def test_rescaling_a_predictor(model, table, factor, shift):
    plain, scaled = fit(model, table), fit(model, table.assign(x=table.x * factor + shift))
    assert_allclose(scaled.params["x"] * factor, plain.params["x"], rtol=1e-6)
    assert_allclose(scaled.bse["x"] * abs(factor), plain.bse["x"], rtol=1e-6)
    assert_allclose(scaled.fittedvalues, plain.fittedvalues, rtol=1e-6, atol=1e-8)


def test_reference_level(model, table):
    plain, other = fit(model, table), fit(model, table, "x + z + C(g, ref='c') * C(h, contr.sum)")
    limits = [each.predict(table, interval="confidence") for each in (plain, other)]
    assert_allclose(*limits, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("cov_type", [None, "HC1", "HC3", "cluster"])
def test_frequency_weights_are_repeated_rows(model, table, cov_type):
    table["block"] = np.arange(len(table)) % 40
    options = {"terms": "poly(x, 2) + ns(size, 3) + scale(z) + g", "cov_type": cov_type}
    options |= {"groups": "block"} if cov_type == "cluster" else {}
    weighted = fit(model, table, freq_weights="n", **options)
    repeated = fit(model, table.loc[table.index.repeat(table.n)], **options)
    assert_same(weighted, repeated)
    for result in (gs.marginal_effects, gs.anova, gs.importance, lambda f: gs.effects(f, per="iqr")):
        assert_allclose(
            *(result(each).select_dtypes("number") for each in (weighted, repeated)), rtol=1e-5, atol=1e-9
        )
    qualities = [gs.goodness_of_fit(each) for each in (weighted, repeated)]
    assert_allclose(*(each.measures for each in qualities), rtol=1e-6)
    assert_allclose(*(each.tests["p_value"] for each in qualities), rtol=1e-4)


@pytest.mark.parametrize("rows", [7, 64])
def test_block_size_and_factor_codes(model, table, monkeypatch, rows):
    whole = fit(model, table, "x + z + g * h + size:g", var_weights="w", cov_type="HC2")
    monkeypatch.setattr(passes, "BLOCK_ROWS", rows)
    monkeypatch.setattr("glmstats.engine.problem.PLAIN_BELOW", 0)
    monkeypatch.setattr("glmstats.engine.problem._BUNDLE_FROM", 0)
    assert_same(fit(model, table, "x + z + g * h + size:g", var_weights="w", cov_type="HC2"), whole)


def test_every_way_of_passing_the_data(model, table):
    outcome, options = MODELS[model]
    plain, matrix = fit(model, table, "x + z"), table[["x", "z"]].to_numpy()
    assert_same(fit(model, pl.from_pandas(table), "x + z"), plain)
    for x in (
        np.ascontiguousarray(matrix),
        np.asfortranarray(matrix),
        sparse.csc_matrix(matrix),
        table[["x", "z"]],
    ):
        from_arrays = gs.glm_arrays(x, table[outcome].to_numpy(), **options)
        assert_same(from_arrays, plain)
        assert_allclose(from_arrays.predict(x), plain.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("order", ["x", "outcome", "rare"])
def test_the_fast_path_for_large_data_is_exact(model, order):
    data = simulated(1, 30_000)
    data["rare"] = np.where(np.arange(len(data)) % 1500 == 7, "rare", data.h)
    data = data.sort_values(MODELS[model][0] if order == "outcome" else order)
    fast, plain = (
        fit(model, data, "x + z + size + g + rare", solver=solver) for solver in ("auto", "newton")
    )
    assert_same(fast, plain)
