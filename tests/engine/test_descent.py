"""Gradient descent, against the maximum and against the textbook loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import glmstats as gs
from tests.data import MODELS


@pytest.mark.parametrize("solver", ["gd", "sgd", "minibatch"])
@pytest.mark.parametrize("model", MODELS)
def test_the_defaults_end_within_a_tenth_of_an_error(table, model, solver):
    outcome, options = MODELS[model]
    formula, options = f"{outcome} ~ x + z + size + I(size**2) + g", options | {"freq_weights": "n"}
    best, fit = gs.glm(formula, table, **options), gs.glm(formula, table, solver=solver, **options)
    assert fit.status == "converged"
    assert ((fit.params - best.params).abs() / best.bse).max() < 0.1
    assert_allclose(fit.bse, best.bse, rtol=0.02)
    assert fit.history["loss"].is_monotonic_decreasing


def test_the_textbook_form_is_the_plain_loop(table):
    x, y = np.column_stack([np.ones(300), table.x, table["size"]]), table.y.to_numpy()
    beta, losses = np.zeros(3), [np.log(2)]
    while len(losses) < 2 or abs(losses[-1] - losses[-2]) >= 1e-5:
        beta -= 0.05 * x.T @ (expit(x @ beta) - y) / 300
        losses.append(np.mean(np.logaddexp(0, x @ beta) - y * (x @ beta)))
    fit = gs.logit(
        "y ~ x + size",
        table,
        solver=gs.GradientDescent(learning_rate=0.05, standardize=False, loss_change=1e-5),
    )
    assert_allclose(fit.params, beta)
    assert_allclose(fit.history["loss"], losses)
    best = gs.logit("y ~ x + size", table)
    assert (fit.status, fit.pvalues.isna().all(), gs.crosscheck(fit).agrees) == ("stopped", True, False)
    assert f"{np.sqrt(fit.deviance - best.deviance):.3g} standard errors short" in fit.notes[0]


def test_standardising_is_descent_on_scaled_columns(table):
    x = table[["x", "size"]].to_numpy()
    unit = (x - x.mean(axis=0)) / x.std(axis=0)
    scaled, plain = (
        gs.glm_arrays(
            columns,
            table.level,
            family="gaussian",
            solver=gs.GradientDescent(learning_rate=0.1, gradient_norm=0.05, standardize=standardize),
        )
        for columns, standardize in ((x, True), (unit, False))
    )
    assert scaled.iterations == plain.iterations > 5
    assert_allclose(scaled.fittedvalues, plain.fittedvalues)


@pytest.mark.parametrize("rate", [None, 0.05])
def test_batches_are_seeded(table, rate):
    def params(seed):
        return gs.logit(
            "y ~ x + z",
            table,
            solver=gs.GradientDescent(learning_rate=rate, batch_size=8, max_iter=30, seed=seed),
        ).params

    assert params(1).equals(params(1))
    assert not params(1).equals(params(2))
    assert_allclose(params(1), gs.logit("y ~ x + z", table).params, atol=0.1)


def test_separation_and_aliasing_are_not_hidden(table):
    table = table.assign(y=table.y.where(table.g != "d", 0), twice=2 * table.x)
    fit, best = (gs.logit("y ~ x + twice + g", table, solver=solver) for solver in ("minibatch", "auto"))
    assert fit.status == "separated"
    assert_allclose(fit.params, best.params, atol=0.04)
    early = gs.logit("y ~ x + twice + g", table, solver=gs.GradientDescent(learning_rate=0.5, max_iter=50))
    assert (early.status, "no maximum" in early.notes[0]) == ("stopped", True)
    assert early.params.isna().tolist() == best.params.isna().tolist()
    assert_allclose(early.predict(table), early.fittedvalues)


def test_a_step_that_is_too_long_is_an_error(table):
    with pytest.raises(gs.ConvergenceError, match="learning_rate"):
        gs.ols("level ~ size", table, solver=gs.GradientDescent(learning_rate=5, standardize=False))
    with pytest.raises(gs.InputError, match="batch_size"):
        gs.GradientDescent(batch_size=2.5)
