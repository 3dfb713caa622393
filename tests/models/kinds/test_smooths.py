"""Penalised splines and their products, against mgcv and known truths."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.design import assembly
from glmstats.design.binned import Binned
from glmstats.design.splines import smooths
from tests.data import R_SHRUNK, drawn, fit_as_r_did, repeated, simulated


def wavy(frame):
    return np.sin(1.5 * frame.a) + 0.5 * frame.b


@pytest.mark.parametrize("name", R_SHRUNK["smooths"])
def test_curves_are_those_of_mgcv(name):
    """The bases differ a little, and mgcv's gam lets the weights move with the strengths."""
    case = R_SHRUNK["smooths"][name]
    fit = fit_as_r_did(case)
    ours = fit.predict(which="linear", interval="confidence").iloc[case["rows"]]
    assert (np.abs(ours["estimate"] - case["eta"]) < 0.2 * np.array(case["error"])).all()
    assert_allclose(ours["std_error"], case["error"], rtol=0.1)
    assert_allclose(fit.edf.sum(), sum(case["edf"]), rtol=0.03)
    assert_allclose(fit.deviance, case["deviance"], rtol=0.01)
    assert gs.crosscheck(fit).agrees


def test_a_smooth_is_straight_beyond_the_data():
    frame = drawn(0, 2000, wavy)
    far = pd.DataFrame({"a": frame.a.max() + np.arange(4.0), "b": 0.0})
    eta = gs.logit("y ~ s(a) + b", frame).predict(far, which="linear")
    assert_allclose(np.diff(eta, 2), 0, atol=1e-9)


def test_units_and_origin_change_nothing():
    frame = drawn(1, 800, wavy)
    formula = "y ~ s(a) + s(b) + ti(a, b)"
    moved = frame.assign(a=1.7e9 + 1e6 * frame.a, b=1e-5 * frame.b)
    assert_allclose(gs.logit(formula, moved).predict(), gs.logit(formula, frame).predict(), atol=1e-4)


def test_frequencies_are_repeated_rows():
    frame = simulated(2, 500)
    weighted = gs.glm("count ~ s(x) + s(z, by=h) + h", frame, family="poisson", freq_weights="n")
    plain = gs.glm(weighted.formula, repeated(frame), family="poisson")
    assert_allclose(weighted.predict(frame), plain.predict(frame), rtol=1e-4)
    assert_allclose(weighted.edf, plain.edf, atol=0.01)


def test_binning_shows_in_no_printed_digit(monkeypatch):
    monkeypatch.setattr(assembly, "_FEW_NUMBERS", 0)
    frame = drawn(3, 120_000, wavy)
    binned = gs.logit("y ~ s(a) + b", frame)
    monkeypatch.setattr(smooths, "BINNED_FROM", 10**9)
    exact = gs.logit("y ~ s(a) + b", frame)
    assert [Binned in map(type, fit.sample.design.parts) for fit in (binned, exact)] == [True, False]
    assert_allclose(binned.predict(), exact.predict(), atol=5e-5)
    assert_allclose([binned.params["b"], binned.bse["b"]], [exact.params["b"], exact.bse["b"]], rtol=5e-5)


def test_bands_cover_and_tests_keep_their_level():
    covered, p_values = [], []
    for seed in range(120):
        frame = drawn(seed, 600, wavy)
        fit = gs.logit("y ~ s(a) + b + s(c) + ti(a, b)", frame)
        band = fit.predict(interval="confidence")
        covered.append(frame.p.between(band["low"], band["high"]).mean())
        p_values.append(gs.anova(fit)["p_value"])
    assert 0.92 < np.mean(covered) < 0.99
    rejected = (pd.DataFrame(p_values) < 0.05).mean()
    assert rejected["s(a)"] == 1
    assert rejected[["s(c)", "ti(a, b)"]].between(0.005, 0.11).all()


def test_a_product_is_found():
    frame = drawn(4, 4000, lambda each: np.tanh(each.a) * each.b + each.c * (each.g == "q"))
    fit = gs.logit("y ~ s(a) + s(b) + c + g + ti(a, b) + ti(c, g)", frame)
    assert (gs.anova(fit)["p_value"][["ti(a, b)", "ti(c, g)"]] < 1e-10).all()
    assert np.abs(fit.predict() - frame.p).mean() < 0.025


@pytest.mark.parametrize("term", ["s(x)", "(1 | h)"])
@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda formula, rows: gs.multinomial(formula.replace("y", "g"), rows), "many classes"),
        (lambda formula, rows: gs.logit(formula, rows, alpha=0.1), "lasso"),
        (lambda formula, rows: gs.glm_cv(formula, rows, family="binomial"), "lasso"),
        (lambda formula, rows: gs.logit(formula, rows, method="firth"), "Firth"),
        (lambda formula, rows: gs.logit(formula, rows, solver="gd"), "gradient descent"),
        (lambda formula, rows: gs.logit(formula, dd.from_pandas(rows, 2)), "Dask"),
    ],
)
def test_what_is_not_built_is_refused_by_name(table, term, fit, message):
    with pytest.raises(gs.InputError, match=message) as refusal:
        fit(f"y ~ z + {term}", table)
    assert term in str(refusal.value)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(x, z)", "ti"),
        ("te(x, z)", "not built"),
        ("ti(x, x)", "itself"),
        ("s(x) * g", "by=g"),
        ("s(x, k=2)", "k"),
        ("s(I(x > 0))", "distinct"),
        ("(x | g)", "random slopes"),
        ("(1 | log(size))", "must be columns"),
        ("g + (1 | g)", "both a factor"),
    ],
)
def test_a_wrong_term_names_its_remedy(table, terms, message):
    with pytest.raises(gs.InputError, match=message):
        gs.logit(f"y ~ {terms}", table)


@pytest.mark.parametrize(
    ("levels", "terms"), [(300, "s(x, by=shop)"), (150, "s(x, by=shop) + s(z, k=8, by=shop)")]
)
def test_too_many_curves_by_level_are_refused(levels, terms):
    frame = simulated(0, 3000).assign(shop=np.arange(3000) % levels)
    message = rf"each of {levels} levels of 'shop'.* limit is 2,000. Write s\(x\) \+ ti\(x, C\(shop\)\)"
    with pytest.raises(gs.InputError, match=message):
        gs.logit(f"y ~ {terms}", frame)
