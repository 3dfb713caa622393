"""A factor of many levels is eliminated first, and must give the answers of plain linear algebra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import glmstats as gs
from glmstats.engine.cholesky import Cholesky


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40_000, 4)) + 3, columns=list("abcd"))
    site = rng.integers(200, size=len(frame))
    frame = frame.assign(site=pd.Categorical(site), kind=pd.Categorical(rng.integers(3, size=len(frame))))
    frame["arm"], frame["region"] = (
        pd.Categorical(rng.integers(4, size=len(frame))),
        pd.Categorical(site // 50),
    )
    return frame.assign(y=rng.random(len(frame)) < expit(frame.a - frame.b + rng.normal(0, 0.4, 200)[site]))


def matrix_of(rows):
    dummies = pd.get_dummies(rows[["kind", "site", "arm"]], drop_first=True, dtype=float)
    return np.column_stack([np.ones(len(rows)), dummies, rows[list("abcd")]])


def test_the_factor_solves_and_inverts(rows):
    x = matrix_of(rows)
    gram, right = x.T @ x, np.random.default_rng(1).normal(size=(x.shape[1], 3))
    factor = Cholesky.of(gram)
    assert len(factor.lower) < 20
    assert_allclose(factor.solve(right), np.linalg.solve(gram, right), rtol=1e-8)
    assert_allclose(factor.inverse(), np.linalg.inv(gram), rtol=1e-7, atol=1e-14)
    assert_allclose(factor.log_determinant, np.linalg.slogdet(gram)[1])
    half = factor.half_solve(right)
    assert_allclose(half.T @ half, right.T @ np.linalg.solve(gram, right))


def test_a_band_of_zeros_is_not_taken_for_a_diagonal_block():
    gram = np.eye(300)
    gram[40, 250] = gram[250, 40] = 0.5
    assert_allclose(Cholesky.of(gram).inverse(), np.linalg.inv(gram), atol=1e-15)


def test_estimates_solve_the_score_equations(rows):
    fit, x = gs.logit("y ~ kind + site + arm + a + b + c + d", rows), matrix_of(rows)
    p = expit(x @ fit.params.to_numpy())
    covariance = np.linalg.inv((x.T * (p * (1 - p))) @ x)
    assert_allclose(covariance @ (x.T @ (rows.y - p)), 0, atol=1e-9)
    assert_allclose(fit.bse, np.sqrt(covariance.diagonal()), rtol=1e-6)


def test_the_later_of_aliased_columns_is_left_out(rows):
    plain = gs.logit("y ~ site + a", rows)
    for formula, gone in ("y ~ site + region + a", "region"), ("y ~ region + site + a", "site"):
        fit = gs.logit(formula, rows)
        assert [name.split("[")[0] for name in fit.params.index[fit.params.isna()]] == [gone] * 3
        assert_allclose([fit.params["a"], fit.bse["a"]], [plain.params["a"], plain.bse["a"]], rtol=1e-6)
