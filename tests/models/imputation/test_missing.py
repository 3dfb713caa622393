"""Imputation, pooling and indicators, against known truths, R and closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from glmstats.models.procedure import Procedure
from tests.data import R_DESIGNS, repeated, simulated

PEOPLE = pd.DataFrame(R_DESIGNS["people"])


def completed(formula="y ~ x + g"):
    return [gs.logit(formula, PEOPLE.assign(g=[*fill, *PEOPLE.g[120:]])) for fill in R_DESIGNS["fills"]]


def with_gaps(seed=0, size=400):
    rows = simulated(seed, size)
    rng = np.random.default_rng([seed, 2])
    return rows.assign(x=rows.x.mask(rng.random(size) < 0.25), g=rows.g.mask(rng.random(size) < 0.15))


def rubin(estimates, errors):
    between = (1 + 1 / len(estimates)) * np.var(estimates, axis=0, ddof=1)
    variance = np.mean(np.square(errors), axis=0) + between
    return np.mean(estimates, axis=0), variance**0.5, between / variance


@pytest.mark.parametrize(
    "table",
    [gs.Fit.coefficients, gs.marginal_effects, lambda fit: gs.adjusted_risks(fit, "g").iloc[3:5]],
    ids=["coefficients", "margins", "risk differences"],
)
def test_each_table_pools_by_rubins_rules(table):
    fits = completed()
    each = list(map(table, fits))
    expected = rubin(*([one[name] for one in each] for name in ("estimate", "std_error")))
    assert_allclose(
        table(gs.pool(fits))[["estimate", "std_error", "information_lost"]].T, expected, atol=1e-12
    )


def test_degrees_of_freedom_are_barnard_and_rubins():
    table = gs.pool(completed()).coefficients()
    lost = table["information_lost"]
    df = 1 / (lost**2 / 4 + 399 / (397 * 396 * (1 - lost)))
    assert_allclose(table["p_value"], 2 * stats.t.sf(table["statistic"].abs(), df))


def test_a_joint_test_is_d1():
    row = gs.anova(gs.pool(completed())).loc["g", ["statistic", "df", "df_denominator", "p_value"]]
    assert_allclose(row.astype(float), R_DESIGNS["d1"], rtol=1e-5)


def test_fits_with_their_own_knots_are_pooled_on_the_same_ones():
    tables = [PEOPLE.assign(x=PEOPLE.x.mask(PEOPLE.index < 80, fill)) for fill in (-1, 0, 2)]
    fits = [gs.logit("y ~ scale(x)", each) for each in tables]
    slopes = [gs.logit("y ~ x", each).params["x"] for each in tables]
    assert gs.pool(fits).params.iloc[1] == pytest.approx(np.mean(slopes) * tables[0].x.std())


def test_fits_of_different_models_are_not_pooled():
    with pytest.raises(gs.InputError, match="differ in their terms"):
        gs.pool([completed()[0], completed("y ~ x")[1]])
    with pytest.raises(gs.InputError, match="at least two"):
        gs.pool(completed()[:1])


def test_separation_in_one_imputation_leaves_no_finite_estimate():
    rows = PEOPLE.assign(rare=(PEOPLE.index < 9) & (PEOPLE.y == 1))
    pooled = gs.pool([gs.logit("y ~ x + rare", each) for each in (rows.assign(rare=PEOPLE.index < 9), rows)])
    assert (pooled.status, np.isinf(pooled.params).tolist()) == ("separated", [False, False, True])


@pytest.mark.parametrize(
    ("formula", "name", "term"),
    [("x * z", "x:z", lambda x, z: x * z), ("x + z + I(x**2)", "I(x ** 2)", lambda x, z: x**2)],
)
def test_imputation_keeps_the_models_interactions_and_curves(formula, name, term):
    gaps = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=1500)
        x = 0.5 * z + rng.normal(size=1500)
        rows = pd.DataFrame({"x": x, "z": z, "y": x + z + term(x, z) + rng.normal(size=1500)})
        gappy = rows.assign(x=rows.x.mask(rng.logistic(size=1500) < 0.5 * z - 0.8))
        gaps.append(gs.ols(f"y ~ {formula}", gappy, missing=gs.Impute(m=4)).params[name] - 1)
    assert abs(np.mean(gaps)) < 0.04


@pytest.mark.parametrize("call", [gs.logit, gs.multinomial, gs.ordinal])
def test_a_factor_missing_by_the_outcome_gets_its_effect_back(call):
    rng = np.random.default_rng(0)
    z = rng.normal(size=6000)
    g = np.where(rng.logistic(size=6000) < z, "b", "a")
    rows = pd.DataFrame({"z": z, "g": g, "y": 1 * (rng.logistic(size=6000) < (g == "b") + 0.5 * z)})
    rows["y"] += (call is not gs.logit) * rows.y * (rng.random(6000) < 0.3)
    gappy = rows.assign(g=rows.g.mask(rng.random(6000) < 0.1 + 0.6 * (rows.y > 0) * (z > 0)))
    whole, dropped = (np.ravel(call("y ~ z + g", each).params) for each in (rows, gappy))
    imputed = np.ravel(call("y ~ z + g", gappy, missing=gs.Impute(m=5)).params)
    assert np.abs(imputed - whole).max() < 0.12 < 0.3 < np.abs(dropped - whole).max()


def test_imputed_values_keep_a_heap_at_0_and_the_others_stay():
    rows = with_gaps().assign(x=lambda d: np.maximum(d.x, 0).round(1))
    fit = gs.logit("y ~ sqrt(x) + g + z", rows, missing=gs.Impute(m=3))
    for each in fit.imputations:
        x = pd.Series(each.sample.columns["x"])
        assert x.min() == 0
        assert x[rows.x.notna()].equals(rows.x.dropna())
        assert 0.3 < (x[rows.x.isna()] == 0).mean() < 0.7


def test_a_helpful_column_saves_information():
    rows = with_gaps().assign(proxy=simulated(0, 400).x + 0.1 * np.cos(np.arange(400)))
    lost = [
        gs.logit("y ~ x + z", rows, missing=gs.Impute(using=using))
        .coefficients()
        .loc["x", "information_lost"]
        for using in (None, "proxy")
    ]
    assert lost[1] < 0.05 < lost[0]


def test_a_value_that_a_cluster_shares_is_imputed_from_it():
    rng = np.random.default_rng(0)
    site = np.arange(600) // 15
    x = rng.normal(size=40)[site]
    rows = pd.DataFrame({"site": site, "x": np.where(rng.random(600) < 0.3, np.nan, x), "y": rng.normal(x)})
    fit = gs.ols("y ~ x", rows, groups="site", missing=gs.Impute(m=3))
    assert np.corrcoef(fit.imputations[-1].sample.columns["x"], x)[0, 1] > 0.98


def test_the_draws_survive_separation():
    rows = with_gaps().assign(flag=lambda d: (d.z > 0).astype(float).mask(d.index % 5 == 0))
    assert gs.logit("y ~ z + flag", rows, missing=gs.Impute(m=3)).bse.notna().all()
    fit = gs.logit("y ~ x + h", rows.assign(y=rows.y * (rows.h != "r")), missing=gs.Impute(m=3))
    assert (fit.params["h[T.r]"], fit.bse["x"] < 0.5) == (-np.inf, True)


def test_the_seed_fixes_the_result_and_the_frame_is_left_alone():
    rows = with_gaps()
    first, again, other = (
        gs.logit("y ~ x + g", rows, missing=gs.Impute(m=2, seed=seed)).params for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)
    assert rows.equals(with_gaps())


def test_each_repeat_of_a_row_is_imputed():
    rows = with_gaps()
    fits = [
        gs.logit("y ~ x + z", data, missing=gs.Impute(m=10), **options)
        for data, options in ((rows, {"freq_weights": "n"}), (repeated(rows), {}))
    ]
    assert fits[0].nobs == fits[1].nobs
    assert_allclose(fits[0].bse, fits[1].bse, rtol=0.15)


def test_a_saved_imputed_model_keeps_its_pooled_table(tmp_path):
    fit = gs.logit("y ~ ns(x, 2) + g", with_gaps(), missing=gs.Impute(m=3))
    fit.save(tmp_path / "model.json")
    loaded = gs.load(tmp_path / "model.json")
    assert_allclose(loaded.coefficients(), fit.coefficients())
    each = [one.predict(simulated(1), which="linear") for one in fit.imputations]
    assert_allclose(loaded.predict(simulated(1), which="linear"), np.mean(each, axis=0))
    assert gs.crosscheck(fit).agrees


def test_with_no_gaps_there_is_nothing_to_impute(table):
    assert gs.logit("y ~ x", table, missing="impute").bse.equals(gs.logit("y ~ x", table).bse)


def test_an_indicator_is_the_median_and_a_flag(tmp_path):
    rows, new = with_gaps(), with_gaps(1)

    def by_hand(frame):
        return frame.assign(x=frame.x.fillna(rows.x.median()), gap=frame.x.isna(), g=frame.g.fillna("none"))

    gs.logit("y ~ ns(x, 3) + g + z", rows, missing="indicator").save(tmp_path / "model.json")
    expected = gs.logit("y ~ ns(x, 3) + g + z + gap", by_hand(rows)).predict(by_hand(new))
    assert_allclose(gs.load(tmp_path / "model.json").predict(new), expected, rtol=1e-6)


def test_a_gap_in_a_column_that_had_none_gets_the_median_or_the_average():
    rows = with_gaps()
    fit = gs.logit("y ~ x + z + h", rows, missing="indicator")
    new = pd.DataFrame({"x": 0.0, "z": [np.nan, 0], "h": ["p", None]})
    stand_ins = new.assign(z=[rows.z.median(), 0], h=["p", "new"])
    assert_allclose(fit.predict(new), fit.predict(stand_ins, unseen="average"))
    assert fit.predict(pd.concat([new, stand_ins]), unseen="missing").isna().tolist() == [False] * 3 + [True]
    with pytest.raises(gs.InputError, match="unseen"):
        fit.predict(stand_ins)


def test_columns_that_were_missing_together_can_be_missing_apart():
    rows = with_gaps().assign(z=lambda d: d.z.mask(d.x.isna()))
    fit = gs.logit("y ~ x + z", rows, missing="indicator")
    assert fit.predict({"x": [0, np.nan], "z": [np.nan, 0]}).notna().all()


def test_matrices_and_coded_factors_are_filled_too():
    rows = with_gaps().assign(k=lambda d: d.n.mask(d.index % 9 == 0))
    matrix = rows[["x", "z"]].to_numpy()
    fit = gs.glm_arrays(matrix, rows.y, family="binomial", missing="indicator")
    assert_allclose(fit.predict(matrix), gs.logit("y ~ x + z", rows, missing="indicator").fittedvalues)
    coded = gs.logit("y ~ C(k)", rows, missing="indicator")
    assert coded.predict({"k": [np.nan]}).iloc[0] == pytest.approx(rows.y[rows.k.isna()].mean())


def test_a_fold_learns_its_own_median():
    rows = with_gaps()
    fold = Procedure(gs.logit("y ~ x + I(x**2)", rows, missing="indicator")).refit(
        1.0 * (rows.index < 100), 0
    )
    assert_allclose(fold.params, gs.logit("y ~ x + I(x**2)", rows[:100], missing="indicator").params)


def test_dropped_rows_that_differ_get_a_note():
    rows = simulated(0, 2000)
    alike, unlike = (rows.assign(x=rows.x.mask(rows.index % 10 < share)) for share in (2, 1 + 3 * rows.y))
    assert "not like the others" not in " ".join(gs.logit("y ~ x", alike).input_notes)
    rates = unlike.groupby(unlike.x.notna()).y.mean()
    assert f"{rates[False]:.1%}, against {rates[True]:.1%}" in " ".join(gs.logit("y ~ x", unlike).input_notes)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x", {"missing": "mean"}, "indicator"),
        ("y ~ s(x)", {"missing": "impute"}, "imputed values"),
        ("y ~ x", {"missing": "impute", "alpha": 0.1}, "not built for a penalty"),
        ("y ~ empty", {"missing": "impute"}, "missing in every row"),
        ("y ~ empty", {"missing": "indicator"}, "missing in every row"),
        ("y ~ x", {"missing": gs.Impute(using="absent")}, "absent"),
    ],
)
def test_what_cannot_be_filled_is_refused(formula, options, words):
    with pytest.raises(gs.InputError, match=words):
        gs.logit(formula, with_gaps().assign(empty=np.nan), **options)
