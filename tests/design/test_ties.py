"""Knots and quantiles where values are tied, or weights are small."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.core.arrays import deviation, quantiles
from glmstats.design.splines.regression import learn_rcs
from glmstats.design.values import Values

RMS = json.loads((Path(__file__).parents[1] / "reference" / "r_knots.json").read_text())


@pytest.mark.parametrize(
    ("name", "number"),
    [(name, number) for name in RMS for number, knots in RMS[name]["knots"].items() if knots],
)
def test_rcs_has_the_knots_of_rms(name, number):
    values, counts = np.array([RMS[name]["values"], RMS[name]["counts"]], dtype=float)
    repeated = Values(values.repeat(counts.astype(int)), None)
    weighted = Values(values[counts > 0], counts[counts > 0])
    for x in (repeated, weighted):
        assert_allclose(learn_rcs(x, int(number))["knots"], RMS[name]["knots"][number])


@pytest.mark.parametrize("heap", [0, 20, 40])
@pytest.mark.parametrize("term", ["ns(x, 4)", "bs(x, 5)", "bs(x, 4, degree=1)"])
def test_a_heap_costs_a_spline_no_columns(term, heap):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(1000) < 0.85, heap, rng.integers(0, 41, 1000))
    fit = gs.ols(f"y ~ {term}", {"x": x, "y": np.sin(x / 10) + rng.normal(0, 0.05, 1000)})
    assert fit.params.notna().sum() == 1 + int(term[6])
    grid = np.arange(2, 39)
    assert_allclose(fit.predict({"x": grid}), np.sin(grid / 10), atol=0.15)


def test_a_spline_of_three_values_fits_each_ones_mean():
    x = np.repeat([0, 1, 5], [80, 12, 8])
    y = np.random.default_rng(0).normal(size=100)
    fit = gs.ols("y ~ ns(x, 4)", {"x": x, "y": y})
    assert_allclose(fit.predict({"x": [0, 1, 5]}), [y[x == value].mean() for value in (0, 1, 5)])


@pytest.mark.parametrize(("term", "reason"), [("ns(x, 3)", "3 distinct"), ("ns(x, knots=[0])", "on a bound")])
def test_a_spline_that_can_only_be_a_line_is_refused(term, reason):
    with pytest.raises(gs.InputError, match=reason):
        gs.ols(f"y ~ {term}", {"x": np.repeat([0, 1], [17, 3]), "y": np.arange(20)})


@pytest.mark.parametrize("total", [1e-6, 1, 10, 101])
def test_small_equal_weights_give_the_plain_quantiles_and_deviation(total):
    x = np.random.default_rng(0).normal(size=101)
    weights = np.full(101, total / 101)
    shares = np.linspace(0, 1, 14)
    assert_allclose(quantiles(x, weights, shares), np.quantile(x, shares))
    assert deviation(x, weights) == pytest.approx(x.std(ddof=1))
