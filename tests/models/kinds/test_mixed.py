"""Random intercepts, against lme4, glmmTMB and integrals on a fine grid."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import expit, logsumexp

import glmstats as gs
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded
from glmstats.engine.cholesky import Cholesky
from glmstats.engine.mixed import laplace
from glmstats.engine.mixed.integral import OutcomeDistribution
from glmstats.engine.mixed.laplace import Laplace
from glmstats.engine.mixed.quadrature import Quadrature
from glmstats.engine.problem import Problem
from tests.data import MODELS, R_SHRUNK, fit_as_r_did, grouped, repeated, simulated

GRID = np.linspace(-9, 9, 3001)


def joint_on_grid(frame, intercept, slope, sd):
    """The log of each group's likelihood times the prior mass, at each point of the grid."""
    eta = (intercept + slope * frame.x.to_numpy())[:, None] + sd * GRID
    by_group = pd.DataFrame(frame.y.to_numpy()[:, None] * eta - np.logaddexp(0, eta)).groupby(frame.g).sum()
    return by_group.to_numpy() + stats.norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])


@pytest.mark.parametrize("name", R_SHRUNK["groups"])
def test_estimates_are_those_of_r(name):
    case = R_SHRUNK["groups"][name]
    fit = fit_as_r_did(case)
    assert (np.abs(fit.params - case["params"]) < 1e-3 * np.array(case["bse"])).all()
    assert_allclose(fit.bse, case["bse"], rtol=1e-3)
    assert_allclose(np.sort(fit.group_sd), case["sd"], rtol=1e-3, atol=2e-3)
    if "llf" in case:
        assert_allclose(fit.llf, case["llf"], rtol=1e-8)
    if "pvalues" in case:
        assert_allclose(fit.scale, case["scale"], rtol=1e-4)
        assert_allclose(np.log(fit.pvalues), np.log(case["pvalues"]), rtol=5e-3)
    assert gs.crosscheck(fit).agrees is not False


def test_small_binary_groups_get_the_exact_likelihood_and_posterior():
    frame = grouped(0, 150, 3, sd=2.0)
    fit = gs.logit("y ~ x + (1 | g)", frame)
    sd = fit.group_sd["g"]

    def llf(parameters):
        return logsumexp(joint_on_grid(frame, *parameters), axis=1).sum()

    assert_allclose(fit.llf, llf([*fit.params, sd]), atol=1e-3)
    assert_allclose(approx_fprime([*fit.params, sd], llf, 1e-6), 0, atol=0.01)
    joint = joint_on_grid(frame, *fit.params, sd)
    posterior = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    effects = gs.random_effects(fit)
    assert_allclose(effects["estimate"], posterior @ (sd * GRID), atol=1e-3)
    assert (effects["n"] == 3).all()

    new = pd.DataFrame({"g": [4, -1], "x": 0.3})
    risks = expit(fit.params @ [1, 0.3] + sd * GRID)
    prior = stats.norm.pdf(GRID) * (GRID[1] - GRID[0])
    assert_allclose(fit.predict(new), [posterior[4] @ risks, prior @ risks], atol=1e-4)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("model", ["logit", "probit", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("method", ["quadrature", "laplace"])
def test_gradients_of_the_integrals(model, method):
    frame = simulated(3, 120)
    outcome, options = MODELS[model]
    family = gs.glm(f"{outcome} ~ x", frame, **options).family
    design = Design.of(np.column_stack([np.ones(120), frame.x]))
    problem = Problem(design, frame[outcome].to_numpy(float), family, weights=frame.w.to_numpy())
    codes = np.arange(120) % 15
    if method == "quadrature":
        integral, parameters = Quadrature(problem, codes, 33), np.array([0.2, 0.3, 0.6])
    else:
        factors = [Coded(codes, 15), Coded(pd.factorize(frame.g)[0], 4)]
        integral, parameters = Laplace(problem, factors, None), np.array([0.2, 0.3, 0.6, 0.4])
    shape = OutcomeDistribution(family, 0.8)

    def value(at):
        return integral.at(at, shape, True).value

    steps = 1e-3 * np.eye(len(parameters))
    numerical = [(value(parameters + step) - value(parameters - step)) / 2e-3 for step in steps]
    assert_allclose(integral.at(parameters, shape, True).gradient, numerical, rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("model", ["logit", "probit", "poisson", "gamma", "REML"])
@pytest.mark.parametrize("layout", ["one", "crossed", "nested", "three"])
def test_laplace_s_hessian_is_the_slope_of_its_gradient(model, layout, monkeypatch):
    monkeypatch.setattr("glmstats.engine.mixed.system._DENSE_NUMBERS", 50)
    frame = simulated(3, 120)
    outcome, options = MODELS.get(model, ("z", {"family": "gaussian"}))
    family = gs.glm(f"{outcome} ~ x", frame, **options).family
    design = Design.of(np.column_stack([np.ones(120), frame.x]))
    problem = Problem(design, frame[outcome].to_numpy(float), family, weights=frame.w.to_numpy())
    rows = np.arange(120)
    crossing = Coded(pd.factorize(frame.g)[0], 4)
    outer = Coded(rows % 5, 5)
    others = {"one": [], "crossed": [crossing], "nested": [outer], "three": [outer, crossing]}[layout]
    integral = Laplace(problem, [Coded(rows % 15, 15), *others], np.arange(2) if model == "REML" else None)
    parameters = np.array([0.2, 0.3, 0.6, -0.4, 0.1])[: 3 + len(others)]
    shape = OutcomeDistribution(family, 0.8)

    def gradient(at):
        return integral.at(at, shape, False).gradient

    steps = 1e-4 * np.eye(len(parameters))
    numerical = [(gradient(parameters + step) - gradient(parameters - step)) / 2e-4 for step in steps]
    assert_allclose(integral.hessian(parameters, shape, exact_from=0), numerical, rtol=1e-4, atol=1e-4)


def test_large_crossed_factors_take_few_factorisations_and_give_the_same_answers(monkeypatch):
    rng = np.random.default_rng(7)
    frame = grouped(7, 450, 18, sd=0.8).assign(h=rng.integers(0, 460, 8100))
    frame["y"] = rng.logistic(size=8100) < 0.7 * frame.x - 0.5 + frame.u + rng.normal(0, 0.8, 460)[frame.h]
    sizes = []
    in_order = Cholesky.in_order

    def counted(matrix):
        sizes.append(len(matrix))
        return in_order(matrix)

    monkeypatch.setattr(Cholesky, "in_order", counted)
    monkeypatch.setattr(laplace, "_NUMBERS_FOR_ERRORS", 0)
    fit = gs.logit("y ~ x + (1 | g) + (1 | h)", frame)
    assert sizes.count(450) <= 7

    monkeypatch.setattr(laplace, "_COSTLY_FROM", np.inf)
    monkeypatch.setattr(laplace, "_COLUMNS_FOR_ERRORS", 450)
    direct = gs.logit("y ~ x + (1 | g) + (1 | h)", frame)
    assert (np.abs(fit.params - direct.params) < 1e-3 * direct.bse).all()
    assert_allclose([*fit.bse, *fit.group_sd], [*direct.bse, *direct.group_sd], rtol=2e-4)
    assert_allclose(fit.llf, direct.llf, atol=1e-6)


@pytest.mark.parametrize(("outcome", "family"), [("y", "binomial"), ("level", "gaussian")])
def test_no_variance_is_an_ordinary_result(outcome, family):
    alike = pd.concat([grouped(1, 1, 40).assign(g=g) for g in range(20)], ignore_index=True)
    fit = gs.glm(f"{outcome} ~ x + (1 | g)", alike, family=family)
    plain = gs.glm(f"{outcome} ~ x", alike, family=family)
    assert (fit.status, fit.group_sd["g"]) == ("converged", 0)
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse], rtol=1e-4)
    assert "no_group_variance" in [note.code for note in fit.findings]


def test_a_hundred_thousand_groups_fit():
    fit = gs.glm("count ~ x + (1 | g)", grouped(2, 100_000, 2, sd=0.6), family="poisson")
    assert_allclose([*fit.params, fit.group_sd["g"]], [-0.5, 0.7, 0.6], atol=0.015)


def test_tweedie_claims_that_are_mostly_zero_give_the_groups_deviation():
    frame = grouped(3, 300, 200, sd=0.5)
    rng = np.random.default_rng(3)
    mean = np.exp(0.3 * frame.x + frame.u)
    frame["loss"] = rng.gamma(rng.poisson(mean**0.5 / 20).astype(float), 20 * mean**0.5)
    fit = gs.glm("loss ~ x + (1 | g)", frame, family="tweedie", power=1.5)
    assert (frame.loss == 0).mean() > 0.9
    assert_allclose([fit.group_sd["g"], fit.scale], [0.5, 40], rtol=0.15)


@pytest.mark.parametrize("groups", ["(1 | g)", "(1 | g) + (1 | h)", "(1 | h / g)"])
def test_frequencies_offsets_and_row_order(groups):
    frame = grouped(4, 40, 10).assign(h=np.arange(400) % 7, n=np.arange(400) % 3)
    fit = gs.glm(f"count ~ x + {groups}", frame, family="poisson", freq_weights="n")
    shuffled = repeated(frame).sample(frac=1, random_state=0)
    other = gs.glm(f"count ~ x + offset(0.25 * x) + {groups}", shuffled, family="poisson")
    assert_allclose(fit.params, other.params + np.array([0, 0.25]), atol=1e-4)
    assert_allclose([*fit.bse, *fit.group_sd], [*other.bse, *other.group_sd], atol=1e-4)


def test_intervals_cover():
    fixed, seen = [], []
    for seed in range(100):
        frame = grouped(seed, 40, 15, sd=0.8)
        fit = gs.logit("y ~ x + (1 | g)", frame)
        fixed.append(np.abs(fit.params - [-0.5, 0.7]) < 1.96 * fit.bse)
        band = fit.predict(frame, interval="confidence")
        seen.append(expit(0.7 * frame.x - 0.5 + frame.u).between(band["low"], band["high"]).mean())
    assert (np.mean(fixed, axis=0) > 0.89).all()
    assert 0.92 < np.mean(seen) < 0.97


def test_linear_models_are_compared_by_maximum_likelihood():
    import statsmodels.formula.api as smf

    frame = grouped(5, 30, 6)
    peers = [smf.mixedlm(f"level ~ {terms}", frame, groups="g").fit(reml=False).llf for terms in ("1", "x")]
    fits = [gs.glm(f"level ~ {terms} + (1 | g)", frame, family="gaussian") for terms in ("1", "x")]
    assert_allclose(gs.compare(*fits)["statistic"].iloc[-1], 2 * (peers[1] - peers[0]), rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"g": 1}, {}, "only one group"),
        ({"g": np.arange(200)}, {}, "one observation"),
        ({"y": np.arange(200) // 10 % 2}, {}, "never varies within"),
        ({}, {"cov_type": "HC0"}, "robust errors"),
    ],
)
def test_a_deviation_that_cannot_be_estimated_is_refused(change, options, message):
    with pytest.raises(gs.InputError, match=message):
        gs.logit("y ~ x + (1 | g)", grouped(6, 20, 10).assign(**change), **options)


def test_crossed_groups_of_a_few_rows_with_rare_events_are_refused_and_not_given_vast_deviations():
    rng = np.random.default_rng(0)
    g, h = rng.integers(0, 200, (2, 800))
    eta = -4 + rng.normal(0, 0.5, 200)[g] + rng.normal(0, 0.5, 200)[h]
    rows = pd.DataFrame({"g": g, "h": h, "y": rng.logistic(size=800) < eta})
    with pytest.raises(gs.ConvergenceError, match="Keep one grouping factor"):
        gs.logit("y ~ (1 | g) + (1 | h)", rows)
    assert gs.logit("y ~ (1 | g)", rows).group_sd.item() < 3
