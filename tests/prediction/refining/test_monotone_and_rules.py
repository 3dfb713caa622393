"""Directions that a refined model is held to, and the rules that it adds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit, log_expit

import glmstats as gs
from glmstats.design.frames import Frame
from tests.crossing.cases import reloaded
from tests.data import drawn


def wavy(seed=0, size=1200):
    """The risk falls along b on the whole, but rises in the middle, and more so where a is high."""
    rows = drawn(seed, size, lambda each: each.a - 0.8 * each.b + (1.5 + each.a / 2) * np.sin(2 * each.b))
    rng = np.random.default_rng([seed, 1])
    return rows.assign(
        site=rng.integers(0, 15, size), cost=rng.gamma(8, (1 + rows.p) / 8), count=rng.poisson(4 * rows.p)
    )


def steps_along_b(model, rows):
    """For each of some rows, how its prediction changes as b rises."""
    grid = rows[:12].drop(columns="b").merge(pd.DataFrame({"b": np.linspace(-5, 5, 201)}), how="cross")
    return np.diff(model.predict(grid).to_numpy().reshape(12, -1))


FITS = {
    "logit": lambda rows: gs.logit("y ~ a + b + g", rows),
    "in a product": lambda rows: gs.logit("y ~ a * b + ns(b, 3):g", rows),
    "only transformed": lambda rows: gs.logit("y ~ a + I(b**2)", rows),
    "gaps": lambda rows: gs.logit("y ~ a + b", rows.assign(b=rows.b.mask(rows.c > 1)), missing="indicator"),
    "falling link": lambda rows: gs.glm("cost ~ a + b", rows, family="gamma", link="inverse"),
    "negative binomial": lambda rows: gs.glm("count ~ a + b", rows, family="negative_binomial"),
    "mixed": lambda rows: gs.logit("y ~ a + b + (1 | site)", rows),
    "clustered": lambda rows: gs.logit("y ~ a + b", rows, groups="site"),
}


@pytest.mark.parametrize("kind", FITS)
def test_no_prediction_rises(kind):
    rows = wavy()
    held = gs.refine(FITS[kind](rows), monotone={"b": -1})
    steps = steps_along_b(held, rows)
    assert steps.max() < 1e-10
    assert steps.sum(axis=1).mean() < -0.2
    assert_allclose(steps_along_b(reloaded(held), rows), steps)


def test_a_line_the_wrong_way_is_level_and_one_the_right_way_is_untouched():
    rows = drawn(0, 800, lambda each: each.a - each.b)
    plain = gs.logit("y ~ a + b", rows)
    assert_allclose(gs.refine(plain, monotone={"a": 1, "b": -1}).params, gs.refine(plain).params, rtol=1e-4)
    level = gs.refine(plain, monotone={"b": 1})
    assert np.abs(steps_along_b(level, rows)).max() < 1e-10
    assert level.params["a"] == pytest.approx(gs.logit("y ~ a", rows).params["a"], rel=0.05)


def test_the_curve_is_the_constrained_optimum():
    rows = wavy(size=500)
    held = gs.refine(gs.logit("y ~ a + b", rows), monotone={"b": -1})
    solution = held.optimum.solution
    grid = pd.DataFrame({"a": 0.0, "b": np.linspace(rows.b.min(), rows.b.max(), 3000)})
    x = solution.basis.apply(held.sample.design).transposed().T
    along = solution.basis.apply(held.terms.encoder.encode(Frame(grid).read(["a", "b"]))).transposed().T
    slopes = np.diff(along, axis=0) / np.diff(grid.b)[:, None]
    ridge = solution.shrunk.ridge
    signs = 2 * rows.y.to_numpy() - 1
    best = optimize.minimize(
        lambda beta: -log_expit(signs * (x @ beta)).sum() + beta @ (ridge * beta) / 2,
        np.zeros(x.shape[1]),
        jac=lambda beta: x.T @ (expit(x @ beta) - rows.y) + ridge * beta,
        constraints=optimize.LinearConstraint(np.unique(slopes.round(9), axis=0), ub=0),
        method="SLSQP",
        options={"ftol": 1e-12, "maxiter": 500},
    )
    assert np.isclose(slopes @ best.x, 0, atol=1e-6).any()
    assert_allclose(held.predict(rows), expit(x @ best.x), atol=1e-4)


def test_effects_and_validation_keep_the_direction():
    rows = wavy(size=600)
    plain = gs.logit("y ~ a + b", rows)
    held = gs.refine(plain, monotone={"b": -1})
    assert gs.contrast(held, {"b": 0.6}, {"b": -0.6})["estimate"].iloc[0] < 1e-8
    assert gs.contrast(gs.refine(plain), {"b": 0.6}, {"b": -0.6})["estimate"].iloc[0] > 0.5
    ratios = gs.effects(held, at={"b": [-1, -0.5, 0, 0.5, 1]}).filter(like="b[", axis=0)["estimate"]
    assert np.diff(ratios[sorted(ratios.index, key=lambda label: float(label[2:-1]))]).max() < 1e-8
    level = gs.refine(gs.logit("y ~ a", rows), monotone={"a": -1})
    assert gs.validate(level, resamples=2, folds=3).loc["auc"].dropna().max() < 0.56


@pytest.mark.parametrize(
    ("monotone", "message"), [({"g": 1}, "'g' is not one"), ({"c": 1}, "'c' is not one"), ({"a": 0}, "not 0")]
)
def test_a_bad_direction_is_refused(monotone, message):
    with pytest.raises(gs.InputError, match=message):
        gs.refine(gs.logit("y ~ a + g", wavy(size=100)), monotone=monotone)


def with_rule(levels, seed=0, size=5000):
    """Only the first level, with a and b both high, has a raised risk."""
    rng = np.random.default_rng([seed, 1])
    codes = rng.integers(0, len(levels), size)
    rows = drawn(seed, size, lambda each: 3.5 * ((codes == 0) & (each.a > 0) & (each.b > 0)) - 1.5)
    return rows.assign(**{"kind of": pd.Series(levels).take(codes).array})


@pytest.mark.parametrize(
    ("levels", "term"),
    [
        (['it\'s "a" \\ `b` & c | (d) ~', "other", "more"], "`kind of`"),
        (["01", "1", "2"], "C(`kind of`)"),
        ([True, False], "`kind of`"),
        ([False, True], "`kind of`"),
        ([-2.5, 1.0, 3.0], "C(`kind of`)"),
        (pd.Categorical([7, 8, 9]), "`kind of`"),
    ],
)
def test_a_rule_is_found_saved_and_loaded(levels, term):
    refined = gs.refine(gs.logit(f"y ~ a + b + {term}", with_rule(levels)))
    new = with_rule(levels, seed=1)
    assert "rule(" in refined.formula
    assert (refined.predict(new) - new.p).abs().mean() < 0.03
    loaded = reloaded(refined)
    assert loaded.formula == refined.formula
    assert_allclose(loaded.predict(new), refined.predict(new))
    gappy = new[:2].assign(a=[np.nan, 1.0])
    assert loaded.predict(gappy).isna().tolist() == [True, False]


def test_a_repair_adds_the_rule_and_takes_new_levels():
    rows, new = (with_rule(["u", "v", "w"], seed) for seed in (0, 1))
    stated = np.full(len(rows), 0.25)
    repair = gs.recalibrate(rows.y, stated, rows[["a", "b", "kind of"]])
    assert "kind of = u" in repair.notes[0]
    assert np.abs(repair.predict(stated, new) - new.p).mean() < 0.03
    odd = {"a": [1, None, 1], "b": [1, 1, 1], "kind of": ["new", "u", None]}
    assert np.isfinite(repair.predict(stated[:3], odd)).all()


def test_a_number_that_is_held_joins_no_rule():
    rows = with_rule(["u", "v"])
    assert (
        steps_along_b(gs.refine(gs.logit("y ~ a + b + `kind of`", rows), monotone={"b": 1}), rows).min()
        > -1e-10
    )
