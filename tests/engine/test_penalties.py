"""The elastic net, against its optimality conditions, closed forms and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import ElasticNet, LogisticRegression

import glmstats as gs
from glmstats.engine.penalised import elastic_net
from glmstats.models.kinds.glm import problem_of
from tests.data import MODELS, repeated


def worst_violation(fit, x):
    """How far the subgradient is from zero, on standardised columns, as a share of alpha."""
    with np.errstate(divide="ignore"):
        score = problem_of(fit.sample, fit.family).score_and_information(fit.eta)[0] / len(x)
    spread, beta, penalty = x.std(axis=0), fit.params.to_numpy()[1:], fit.penalty
    slope = score @ (x - x.mean(axis=0)) / spread - penalty.alpha * (1 - penalty.l1_ratio) * beta * spread
    l1 = penalty.alpha * penalty.l1_ratio
    gaps = np.where(beta == 0, np.abs(slope) - l1, np.abs(slope - l1 * np.sign(beta)))
    return max(gaps.max(), abs(score.sum())) / penalty.alpha


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
def test_every_family_reaches_its_optimum(table, model, l1_ratio):
    outcome, options = MODELS[model]
    x = table[["x", "z", "size", "w", "n"]].to_numpy()
    assert (
        worst_violation(gs.glm_arrays(x, table[outcome], alpha=0.02, l1_ratio=l1_ratio, **options), x) < 1e-6
    )


@pytest.mark.parametrize("seed", range(12))
def test_wide_correlated_and_repeated_columns(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(40, 300)) + rng.choice([0, 3]) * rng.normal(size=(40, 1))
    x[:, 5], family = x[:, 0], ("gaussian", "binomial", "poisson")[seed % 3]
    y = {
        "gaussian": x[:, 0] - x[:, 1],
        "binomial": x[:, 0] > x[:, 1],
        "poisson": rng.poisson(np.exp(x[:, 0] - x[:, 1]).clip(0, 50)),
    }
    fit = gs.glm_arrays(
        x, y[family], family=family, alpha=10 ** rng.uniform(-3, -1), l1_ratio=rng.choice([1, 1, 0.5])
    )
    assert worst_violation(fit, x) < 1e-5


def test_ridge_has_its_closed_form_and_the_rest_match_scikit_learn(table):
    x, y = table[["x", "z", "size"]].to_numpy(), table.level.to_numpy()
    unit = (x - x.mean(axis=0)) / x.std(axis=0)

    def slopes(outcome, **options):
        return gs.glm_arrays(x, outcome, **options).params[1:] * x.std(axis=0)

    assert_allclose(
        slopes(y, family="gaussian", alpha=0.3, l1_ratio=0),
        np.linalg.solve(unit.T @ unit / 300 + 0.3 * np.eye(3), unit.T @ y / 300),
    )
    assert_allclose(
        slopes(y, family="gaussian", alpha=0.2, l1_ratio=0.7),
        ElasticNet(0.2, l1_ratio=0.7, tol=1e-12).fit(unit, y).coef_,
        atol=1e-9,
    )
    expected = LogisticRegression(alpha=20, solver="newton-cholesky", tol=1e-12).fit(unit, table.y).coef_[0]
    assert_allclose(
        slopes(table.y, family="binomial", alpha=1 / (0.05 * 300), l1_ratio=0), expected, rtol=1e-7
    )


@pytest.mark.parametrize("outcome", ["y", "level"])
def test_order_units_and_frequencies_change_nothing(table, outcome):
    def fitted(data, **options):
        family = "binomial" if outcome == "y" else "gaussian"
        return gs.glm(
            f"{outcome} ~ x + z + g + flat",
            data.assign(flat=0.1),
            family=family,
            alpha=0.02,
            l1_ratio=0.8,
            **options,
        )

    expected = fitted(repeated(table))
    assert expected.params["flat"] == 0
    assert_allclose(fitted(table[::-1], freq_weights="n").params, expected.params, atol=1e-8)
    moved = table.assign(x=1.7e9 + 100 * table.x, z=table.z / 1e6, flat=0.1)
    assert_allclose(
        fitted(repeated(moved)).predict(moved), expected.predict(table.assign(flat=0.1)), atol=1e-7
    )


@pytest.mark.parametrize("l1_ratio", [0, 0.3])
def test_sparse_dense_and_curvature_free_agree(monkeypatch, l1_ratio):
    rng = np.random.default_rng(0)
    x = sparse.random_array((200, 400), density=0.1, rng=rng)
    y, options = (
        rng.random(200) < 0.2 + 0.5 * x.toarray()[:, 0],
        {"family": "binomial", "alpha": 0.03, "l1_ratio": l1_ratio},
    )
    expected = gs.glm_arrays(x.toarray(), y, **options).params
    assert_allclose(gs.glm_arrays(x, y, **options).params, expected, atol=1e-7)
    monkeypatch.setattr(elastic_net, "_MOST_CANDIDATES", 20)
    assert_allclose(gs.glm_arrays(x, y, **options).params, expected, atol=1e-5)


def test_more_columns_than_an_ordinary_fit_allows(tmp_path):
    x = sparse.random_array((300, 12_000), density=0.01, rng=np.random.default_rng(0), format="csr")
    fit = gs.glm_arrays(x, np.arange(300) % 3 == 0, family="binomial", alpha=0.05)
    fit.save(tmp_path / "model.json")
    assert (gs.load(tmp_path / "model.json").predict(x) == fit.fittedvalues).all()


def test_a_penalised_fit_gives_no_wald_inference(table, tmp_path):
    fit = gs.logit("I(x > z) ~ x + z + g", table, alpha=0.01)
    fit.save(tmp_path / "model.json")
    for model in (fit, gs.load(tmp_path / "model.json")):
        assert (model.status, model.alpha, np.isfinite(model.params).all()) == ("converged", 0.01, True)
        assert model.pvalues.isna().all()
    assert gs.odds_ratios(fit)["low"].isna().all()
    assert gs.crosscheck(fit).agrees
    for call in (gs.anova, gs.profile_intervals, gs.influence, gs.vif):
        with pytest.raises(gs.InputError, match="penalised"):
            call(fit)


def test_the_cross_check_notices_a_wrong_penalised_answer(table, monkeypatch):
    solve = elastic_net.solve_path_to
    monkeypatch.setattr(
        elastic_net, "solve_path_to", lambda loss, _: solve(loss, elastic_net.Penalty(0.05, 1.0))
    )
    assert gs.crosscheck(gs.logit("y ~ x + z + g", table, alpha=0.01)).agrees is False
