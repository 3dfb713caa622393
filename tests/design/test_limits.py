"""Text that is no factor, and models that are too large."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs


@pytest.mark.parametrize("stray", ["?", "n/a", "1,234"])
def test_numbers_with_a_stray_cell_are_not_a_factor(table, stray):
    table["dose"] = table.n.astype(str).where(table.index != 7, stray)
    with pytest.raises(gs.InputError, match=r"'dose' is mostly numbers.*row 7: .*C\(dose\)"):
        gs.logit("y ~ dose", table)
    assert f"C(dose)[T.{stray}]" in gs.ols("level ~ C(dose)", table).params


@pytest.mark.parametrize(
    "spelling", [None, "%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y", "%b %d, %Y", "%d-%b-%Y", "%Y-%m-%dT%H:%M"]
)
def test_dates_are_not_a_factor(table, spelling):
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(table.n, "D")
    with pytest.raises(gs.InputError, match="'day' holds dates"):
        gs.logit("y ~ day", table.assign(day=days.dt.strftime(spelling) if spelling else days))


def test_levels_that_differ_in_case_stay_apart_and_are_pointed_out(table):
    fit = gs.logit("y ~ gene", table.assign(gene=table.h.map({"p": "AA", "q": "Aa", "r": "aa"})))
    assert len(fit.params) == 3
    assert "'AA' and 'Aa' and 'aa'" in " ".join(fit.input_notes)


@pytest.mark.parametrize(
    ("terms", "named"),
    [
        ("id", "'id' has 30,000 levels"),
        ("C(v0)", "'v0' has 30,000 levels"),
        ("C(a) * C(b)", r"'C\(a\):C\(b\)' alone"),
        (" * ".join(f"v{index}" for index in range(25)), "too many terms"),
        (f"({' + '.join(f'v{index}' for index in range(25))})**12", "too many terms"),
    ],
)
def test_what_would_explode_is_refused_before_memory_is_taken(terms, named):
    rng, size = np.random.default_rng(0), 30_000
    data = pd.DataFrame(rng.random((size, 25))).add_prefix("v")
    data = data.assign(y=rng.integers(0, 2, size), id=[f"u{row}" for row in range(size)])
    data[["a", "b"]] = rng.integers(0, 900, (size, 2))
    tracemalloc.start()
    try:
        with pytest.raises(gs.InputError, match=named):
            gs.logit(f"y ~ {terms}", data)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_thousands_of_levels_give_their_group_means():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"zip": rng.integers(0, 2000, 20_000), "y": rng.poisson(0.3, 20_000)})
    fit = gs.glm("y ~ C(zip)", data, family="poisson")
    assert fit.status == "separated"
    assert_allclose(fit.predict(data), data.groupby("zip").y.transform("mean"), rtol=1e-9)


def test_a_large_matrix_is_not_copied():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400_000, 50)), rng.integers(0, 2, 400_000)
    tracemalloc.start()
    try:
        fit = gs.glm_arrays(x, y, family="binomial")
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 2
    finally:
        tracemalloc.stop()
    x[0] += 1
    with pytest.raises(gs.InputError, match="changed after the fit"):
        gs.influence(fit)
