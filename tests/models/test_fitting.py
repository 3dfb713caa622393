"""Outcomes, rows, options and predictions."""

import dataclasses
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import glmstats as gs
from tests.data import simulated


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        (False, True),
        ("no", "yes"),
        ("control", "case"),
        ("alive", "dead"),
        ("no default", "default"),
        ("否", "是"),
        ("0", "1"),
    ],
)
def test_the_event_is_the_affirmative_class(table, no, yes):
    fit = gs.logit("outcome ~ x", table.assign(outcome=table.y.map({0: no, 1: yes})))
    assert fit.event == str(yes)
    assert f"outcome = {yes}" in str(fit)
    assert_allclose(fit.params, gs.logit("y ~ x", table).params)


def test_the_event_can_be_chosen(table):
    plain, words = gs.logit("y ~ x", table).params, table.y.map({0: "no", 1: "yes"})
    assert_allclose(gs.logit("y ~ x", table.assign(y=pd.Categorical(words, ["yes", "no"]))).params, -plain)
    assert_allclose(gs.logit("y ~ x", table.assign(y=words), event="No").params, -plain)
    assert_allclose(gs.logit("y ~ x", table, event=0).params, -plain)
    assert_allclose(gs.logit("y ~ x", table.assign(y=table.y + 1), event=2).params, plain)


def test_spellings_of_one_class_are_merged(table):
    words = [
        ["no", "No", " NO"][row % 3] if y == 0 else ["yes", "Yes", "YES "][row % 3]
        for row, y in enumerate(table.y)
    ]
    assert_allclose(gs.logit("y ~ x", table.assign(y=words)).params, gs.logit("y ~ x", table).params)


def test_grouped_data_equal_their_single_trials(table):
    single = gs.logit("y ~ g + h", table)
    groups = table.groupby(["g", "h"], as_index=False).y.agg(["sum", "size", "mean"])
    for fit in (
        gs.logit("cbind(sum, size - sum) ~ g + h", groups),
        gs.logit("mean ~ g + h", groups, var_weights="size"),
    ):
        assert fit.nobs == 12
        assert_allclose([fit.params, fit.bse], [single.params, single.bse], rtol=1e-6)
        assert_allclose(gs.marginal_effects(fit), gs.marginal_effects(single), rtol=1e-6)
        ours, theirs = gs.goodness_of_fit(fit), gs.goodness_of_fit(single)
        for name in ("auc", "brier", "log_loss", "mcfadden", "nagelkerke", "tjur"):
            assert getattr(ours, name) == pytest.approx(getattr(theirs, name))


def test_rows_are_accounted_for(table):
    table.loc[[0, 1], "x"], table.loc[[1, 2], "g"], table.loc[3, "z"] = np.nan, None, np.nan
    fit = gs.logit("y ~ x + g", table, freq_weights="n")
    kept = table.drop([0, 1, 2]).query("n > 0")
    assert (fit.rows.given, fit.rows.missing, fit.rows.used) == (300, 3, len(kept))
    assert (fit.rows.weightless, dict(fit.rows.missing_by_column)) == (297 - len(kept), {"x": 2, "g": 2})
    assert fit.fittedvalues.index.equals(kept.index)
    assert fit.nobs == kept.n.sum()


def spoil(name, value):
    return lambda data: data.assign(**{name: data[name].where(data.index != 7, value)})


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("y ~ x", spoil("x", np.inf), {}, r"'x' is infinite in 1 row \(row 7: inf\)"),
        ("y ~ z + x", lambda d: d.assign(x=d.x * 1e-200), {}, "'x' is too large or too small"),
        ("y ~ z + x", lambda d: d.assign(x=d.x * 1e200), {}, "'x' is too large or too small"),
        ("cost ~ x", lambda d: d.assign(cost=d.cost * 1e-170), {"family": "gamma"}, "'cost' reaches"),
        (
            "level ~ x",
            lambda d: d.assign(x=d.x * 1e-155),
            {"family": "gaussian"},
            "'x' is too large or too small",
        ),
        ("y ~ x", spoil("y", 2), {}, r"'y' must lie between 0 and 1.*row 7: 2"),
        ("y ~ x", lambda d: d.assign(y=d.y + 1), {}, "values 1 and 2.*event=2"),
        ("y ~ x", lambda d: d.assign(y=0), {}, "'y' is 0 in every row"),
        ("y ~ x", lambda d: d.assign(y=d.w / 2), {}, "number of trials is unknown"),
        ("h ~ x", lambda d: d, {}, "'h' has 3 classes"),
        ("y ~ x", lambda d: d, {"event": "maybe"}, "not a value of 'y'"),
        ("y ~ x", spoil("w", -1), {"var_weights": "w"}, "'w' is negative.*row 7"),
        ("y ~ x", lambda d: d, {"var_weights": [1, 2]}, "2 values for 300 rows"),
        ("y ~ x", lambda d: d, {"offset": pd.Series(0.0, range(1, 301))}, "index does not match"),
        ("y ~ x", lambda d: d, {"exposure": "w"}, "needs the log or cloglog link"),
        ("y ~ x", lambda d: d, {"cov_type": "cluster"}, "groups"),
        ("y ~ x", lambda d: d.assign(x=np.nan), {}, "'x' is missing in 300"),
        ("y ~ x", lambda d: d[:0], {}, "no rows"),
        ("y ~ x", lambda d: pd.concat([d, d.x], axis=1), {}, "Several columns are named 'x'"),
        ("cbind(count, n - count) ~ x", lambda d: d, {}, "failures.* is negative"),
        ("count ~ x", spoil("count", -1), {"family": "poisson"}, "'count' must not be negative.*row 7"),
        ("count ~ x", lambda d: d, {"family": "gamma"}, "'count' must be positive"),
        ("count ~ x", lambda d: d, {"family": "poisson", "exposure": "n"}, "'n' is 0 where 'count' is not"),
        ("cost ~ x", lambda d: d, {"family": "gamma", "method": "firth"}, "Firth's method is for"),
    ],
)
def test_invalid_input_names_the_column_and_rows(table, formula, change, options, message):
    with pytest.raises(gs.InputError, match=message):
        gs.glm(formula, change(table), **{"family": "binomial"} | options)


def test_a_series_option_is_matched_by_its_index(table):
    shuffled = gs.ols("level ~ x", table, var_weights=table.w.sample(frac=1, random_state=0))
    assert shuffled.params.equals(gs.ols("level ~ x", table, var_weights="w").params)


def test_predict_keeps_every_row_and_matches_columns_by_name(table):
    fit = gs.glm("count ~ x + g + offset(z)", table, family="poisson", exposure="w")
    new = table[::-1][["w", "g", "z", "x"]].copy()
    new.loc[4, "x"], new.loc[9, "g"], new.loc[20, "w"] = np.nan, None, np.nan
    want = fit.fittedvalues[::-1].mask(new.isna().any(axis=1))
    assert fit.predict(new).index.equals(new.index)
    assert_allclose(fit.predict(new), want)
    assert_allclose(fit.predict(pl.from_pandas(new), which="linear"), np.log(want))
    assert_allclose(fit.predict(table, exposure=1), fit.fittedvalues / table.w)


def test_predict_refuses_what_it_cannot_know(table):
    fit = gs.glm("count ~ g", table, family="poisson", exposure=table.w.to_numpy())
    with pytest.raises(gs.InputError, match="Pass exposure="):
        fit.predict(table)
    with pytest.raises(
        gs.InputError, match=r"'g' has a level that the model does not know, 'B'.*Did you mean 'b'"
    ):
        fit.predict({"g": ["a", "B"]}, exposure=1)
    with pytest.raises(gs.InputError, match="no column 'g'"):
        fit.predict({"G": ["a"]}, exposure=1)
    with pytest.raises(gs.InputError, match="for the linear model"):
        fit.predict(interval="prediction")


def test_a_prediction_interval_remembers_the_weights(table):
    fits = [gs.ols("level ~ x", table.assign(w=table.w * by), var_weights="w") for by in (1, 1e6)]
    limits = [
        fit.predict(table.assign(w=table.w * by), interval="prediction")
        for fit, by in zip(fits, (1, 1e6), strict=True)
    ]
    assert_allclose(*limits)
    with pytest.raises(gs.InputError, match="no column 'w'"):
        fits[0].predict({"x": [0]}, interval="prediction")


def test_a_fit_is_immutable_and_owns_its_rows(table):
    fit = gs.logit("y ~ x + log(size) + g", table)
    before, params = gs.marginal_effects(fit), fit.params
    table.loc[:, ["x", "size"]] = 1.0
    params.iloc[0] = 99
    assert fit.params.iloc[0] != 99
    assert gs.marginal_effects(fit).equals(before)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.scale = 2


def test_a_fit_pickles_whole(table):
    fit = gs.glm("spread ~ bs(x, df=4) + C(g, contr.sum) * h", table, family="negative_binomial", groups="n")
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy) == str(fit)
    assert gs.marginal_effects(copy).equals(gs.marginal_effects(fit))


def test_threaded_fits_repeat_and_leave_blas_as_it_was():
    data = simulated(0, 120_000)

    def params(_):
        return gs.logit("y ~ x + z + g", data).params

    first, before = params(0), threadpool_info()
    assert params(0).equals(first)
    with ThreadPoolExecutor(3) as pool:  # BLAS may run threaded here, and then rounds differently
        others = pool.map(params, range(6))
        assert_allclose([params(0), *others], [first] * 7, rtol=1e-12)
    assert threadpool_info() == before


def test_heavy_libraries_load_only_when_used():
    script = (
        "import sys, glmstats as gs; assert 'pandas' not in sys.modules;"
        "print(gs.logit('vote ~ age + party', gs.datasets.election()));"
        "assert not {'statsmodels', 'matplotlib', 'jinja2', 'scipy.stats', 'scipy.optimize'} & "
        "set(sys.modules);"
        "[getattr(gs, name) for name in gs.__all__]"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""
