"""Sums over bins give what the columns themselves do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_interp_spline

import glmstats as gs
from glmstats.design import assembly
from glmstats.design.binned import Binned, BrokenLines, Lookup
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded, Dense
from glmstats.design.splines.basis import between_knots
from glmstats.engine import additive, passes

SIZE = 5000


def broken_line(rng, knots, width):
    """A lookup, and SciPy's values of the same curves. The rows are skewed, and reach beyond the knots."""
    knots = np.sort(rng.lognormal(0, 2, knots))
    x = np.concatenate([knots, rng.lognormal(0, 2.5, SIZE - len(knots))])
    table = rng.normal(size=(len(knots), width))
    expected = make_interp_spline(knots, table, k=1)(x.clip(knots[0], knots[-1]))
    return Lookup(table, *between_knots(x, knots)), expected


@pytest.fixture(scope="module")
def design_and_matrix():
    rng = np.random.default_rng(0)
    (a, of_a), (b, of_b), (c, of_c) = (broken_line(rng, *shape) for shape in ((60, 7), (2, 1), (9, 3)))
    codes = rng.integers(0, 4, SIZE)
    factor = Lookup(rng.normal(size=(4, 2)), codes)
    numbers = rng.normal(size=(SIZE, 3))

    def product(first, second):
        return (second[:, :, None] * first[:, None, :]).reshape(SIZE, -1)

    parts = (
        Dense(np.ones((SIZE, 1))),
        Coded(codes, 4, numbers[:, 0]),
        BrokenLines(((a,), (b,), (c,))),
        Dense(numbers),
        Binned(((a, c), (c, factor), (factor, a), (b, c, c))),
    )
    of_factor = factor.table[codes]
    columns = [np.ones((SIZE, 1)), np.eye(4)[codes] * numbers[:, :1], of_a, of_b, of_c, numbers]
    columns += [product(of_a, of_c), product(of_c, of_factor), product(of_factor, of_a)]
    return Design(SIZE, parts), np.hstack([*columns, product(product(of_b, of_c), of_c)])


@pytest.mark.parametrize("block_rows", [50, 700, SIZE])
def test_every_product_is_that_of_the_matrix(design_and_matrix, block_rows, monkeypatch):
    monkeypatch.setattr(passes, "BLOCK_ROWS", block_rows)
    design, matrix = design_and_matrix
    rng = np.random.default_rng(1)
    beta, weights, many = rng.normal(size=design.width), rng.random(SIZE), rng.normal(size=(25, SIZE))
    assert_allclose(design.dense(), matrix, atol=1e-9)
    assert_allclose(passes.times(design, beta), matrix @ beta, atol=1e-9)
    assert_allclose(passes.transposed_times(design, weights), weights @ matrix, atol=1e-8)
    assert_allclose(passes.transposed_times_each(design, many), many @ matrix, atol=1e-8)
    assert_allclose(passes.gram(design, weights), (matrix.T * weights) @ matrix, atol=1e-7)
    assert_allclose(passes.gram(design), matrix.T @ matrix, atol=1e-7)


def test_one_lookup_s_gram_matrix_is_that_of_its_columns():
    rng = np.random.default_rng(2)
    lookup, columns = broken_line(rng, 20, 5)
    weights = rng.random(SIZE)
    assert_allclose(lookup.gram(weights), (columns.T * weights) @ columns, atol=1e-8)


@pytest.fixture(scope="module")
def bent():
    rng = np.random.default_rng(3)
    rows = pd.DataFrame(rng.normal(size=(4000, 14))).add_prefix("x").assign(g=rng.choice(list("abc"), 4000))
    eta = np.sin(2 * rows.x0) + np.abs(rows.x13) + rows.x1 * rows.x2 + rows.x3 * (rows.g == "a")
    return rows.assign(y=1 * (rng.logistic(size=4000) < eta))


def test_the_means_of_large_data_give_the_model_of_small_data(bent, monkeypatch):
    plain = gs.logit("y ~ .", bent)
    usual = gs.refine(plain)
    monkeypatch.setattr(assembly, "_FEW_NUMBERS", 0)
    monkeypatch.setattr(additive, "_COSTLY_FROM", 0)
    monkeypatch.setattr(additive, "_WIDE_FROM", 0)
    large = gs.refine(plain)
    assert BrokenLines in map(type, large.sample.design.parts)
    assert large.formula == usual.formula
    assert {"s(x0)", "s(x13)", "ti(x1, x2)"} <= set(large.formula.split(" ~ ")[1].split(" + "))
    assert_allclose(large.predict(bent), usual.predict(bent), atol=2e-3)
    assert_allclose(large.predict(bent), large.fittedvalues, atol=1e-12)


def test_one_row_is_scored_as_among_many(bent):
    model = gs.refine(gs.logit("y ~ x0 + x1 + x2 + x3 + g", bent))
    rows = pd.concat([bent, bent.assign(x0=3 * bent.x0, x1=3 * bent.x1)])
    some = rows.iloc[::500].to_dict("records")
    assert_allclose([model.predict(row).item() for row in some], model.predict(rows).iloc[::500], rtol=1e-12)
