"""Effect tables, sentences and importance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import glmstats as gs
from tests.data import BIRTHS

LIMITS = ["estimate", "low", "high"]


def ratio_between(fit, data, high, low):
    one = data[:1]
    return float(
        np.exp(
            fit.predict(one.assign(**high), which="linear") - fit.predict(one.assign(**low), which="linear")
        ).iloc[0]
    )


def test_a_table_to_publish(births):
    fit = gs.logit(BIRTHS, births)
    table = gs.odds_ratios(fit, crude=True, per={"age": 10, "lwt": "sd"})
    assert isinstance(table, pd.DataFrame)
    assert round(table.loc["smoke", "estimate"], 2) == 2.79
    assert table.loc["race[1]", ["comparison", "estimate"]].tolist() == ["reference", 1]
    assert_allclose(
        table.loc[["race[1]", "race[2]", "race[3]"], ["events", "n"]],
        births.groupby("race").low.agg(["sum", "size"]),
    )
    assert_allclose(table.loc["smoke", "crude_estimate"], 30 / 44 / (29 / 86))
    for name, unit in (("age", 10), ("lwt", births.lwt.std())):
        assert_allclose(
            table.loc[name, LIMITS].astype(float), np.exp(unit * fit.coefficients().loc[name, LIMITS])
        )
    spread = births.lwt.quantile(0.75) - births.lwt.quantile(0.25)
    assert_allclose(gs.odds_ratios(fit, per="iqr").loc["lwt", "estimate"], np.exp(spread * fit.params["lwt"]))
    assert "low = 1" in str(table)


def test_crude_effects_use_the_same_rows(table):
    table.loc[:99, "z"] = np.nan
    found = gs.odds_ratios(gs.logit("y ~ x + z", table), crude=True)
    assert_allclose(found.loc["x", "crude_estimate"], np.exp(gs.logit("y ~ x", table[100:]).params["x"]))


def test_profile_limits_of_any_comparison(table):
    fit = gs.logit("y ~ x * h", table)
    found = gs.odds_ratios(fit, interval="profile", per={"x": 2}, level=0.9).loc["x at h = q", LIMITS]
    want = gs.profile_intervals(gs.logit("y ~ x * C(h, ref='q')", table), 0.9).loc["x", LIMITS]
    assert_allclose(found.astype(float), np.exp(2 * want), rtol=1e-6)


def test_an_interaction_is_shown_at_stated_values(table):
    fit = gs.logit("y ~ x * h + z", table)
    found = gs.odds_ratios(fit, at={"x": [0.5, 2]})["estimate"]
    assert not {"x", "h[q]"} & set(found.index)
    assert_allclose(found["x at h = r"], ratio_between(fit, table, {"x": 1, "h": "r"}, {"x": 0, "h": "r"}))
    assert_allclose(found["h[q] at x = 2"], ratio_between(fit, table, {"x": 2, "h": "q"}, {"x": 2, "h": "p"}))


@pytest.mark.parametrize(
    "terms", ["ns(size, 3)", "size + I(size**2)", "sqrt(size)", "size + I(size > 3)", "log(size + 1)"]
)
def test_a_curve_is_compared_at_stated_values(table, terms):
    fit = gs.logit(f"y ~ {terms} + x", table)
    assert "size" not in gs.odds_ratios(fit).index
    found = gs.odds_ratios(fit, at={"size": [2, 5]})
    assert found.loc["size[2]", "comparison"] == "reference"
    assert_allclose(found.loc["size[5]", "estimate"], ratio_between(fit, table, {"size": 5}, {"size": 2}))


@pytest.mark.parametrize("terms", ["log(size)", "np.log10(size / 7)", "log2(size)"])
def test_a_logarithm_is_per_doubling(table, terms):
    fit = gs.logit(f"y ~ {terms} + x", table)
    assert_allclose(
        gs.odds_ratios(fit).loc["size", "estimate"], ratio_between(fit, table, {"size": 6}, {"size": 3})
    )
    assert gs.interpret(fit)[1].startswith("Each doubling of size")


@pytest.mark.parametrize(
    ("terms", "row"),
    [
        ("scale(size)", "size"),
        ("I(size / 10)", "size"),
        ("I(size / w**2)", "I(size / w ** 2)"),
        ("I(size > 3)", "I(size > 3)[True]"),
    ],
)
def test_a_lone_linear_term_keeps_its_own_unit(table, terms, row):
    fit = gs.logit(f"y ~ {terms} + x", table)
    assert_allclose(gs.odds_ratios(fit).loc[row, "estimate"], np.exp(fit.params.iloc[1]))


def test_the_table_does_not_depend_on_the_coding(table):
    plain, *others = (
        gs.odds_ratios(gs.logit(f"y ~ {terms}", table))[LIMITS]
        for terms in ("g + x", "C(g, contr.sum) + x", "0 + g + x")
    )
    for other in others:
        assert_allclose(other, plain, rtol=1e-6)


@pytest.mark.parametrize(
    ("outcome", "family", "link", "measure"),
    [
        ("y", "binomial", "log", "risk ratio"),
        ("y", "binomial", "cloglog", "hazard ratio"),
        ("y", "binomial", "identity", "risk difference"),
        ("y", "binomial", "probit", "difference on the probit scale"),
        ("count", "poisson", "log", "rate ratio"),
        ("cost", "gamma", "log", "mean ratio"),
        ("level", "gaussian", "identity", "mean difference"),
    ],
)
def test_effects_are_named_for_the_link(table, tmp_path, outcome, family, link, measure):
    fit = gs.glm(f"{outcome} ~ z", table, family=family, link=link)
    found, beta = gs.effects(fit).loc["z"], fit.params["z"]
    assert (found["measure"], found["estimate"]) == (
        measure,
        pytest.approx(np.exp(beta) if "ratio" in measure else beta),
    )
    # The audit of a binomial model measures its error on the odds, whatever the link.
    assert ("odds ratio" if family == "binomial" else "odds") not in gs.report(
        fit, tmp_path / "report.md"
    ).read_text("utf-8").lower()
    with pytest.raises(gs.InputError, match=measure):
        gs.odds_ratios(fit)


def test_sentences_give_direction_size_interval_and_absolute_risk(births):
    fit = gs.logit(BIRTHS, births)
    sentences = gs.interpret(fit)
    smoking = next(each for each in sentences if "smoke" in each)
    before, after = (fit.predict(births.assign(smoke=value)).mean() for value in (0, 1))
    for phrase in (
        "associated with higher odds of low = 1",
        "2.79",
        "1.29 to 6.05",
        f"from {before:.1%} to {after:.1%}",
    ):
        assert phrase in smoking
    assert "direction is uncertain" in sentences[1]
    assert "do not show that changing a predictor would change the outcome" in sentences[-1]


def test_three_times_the_coefficient_is_not_three_times_the_importance():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x1": rng.normal(0, 3, 20_000), "x2": rng.normal(0, 1, 20_000)})
    data["y"] = rng.random(20_000) < expit(data.x1 + 3 * data.x2 - 1)
    found, rescaled = (
        gs.importance(gs.logit("y ~ x1 + x2", rows)).loc["x2"]
        for rows in (data, data.assign(x2=data.x2 * 1000 + 5))
    )
    assert found["raw_ratio"] == pytest.approx(3, rel=0.05)
    assert 0.9 < found["low"] < 1 < found["high"] < 1.1
    assert found["share"] == pytest.approx(0.5, abs=0.02)
    assert rescaled["raw_ratio"] == pytest.approx(found["raw_ratio"] / 1000)
    free_of_units = ["standardised_ratio", "low", "high", "share"]
    assert_allclose(rescaled[free_of_units], found[free_of_units], rtol=1e-6)
