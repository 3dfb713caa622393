"""Drift at heaped values, in single precision, and in small batches."""

import numpy as np
import pandas as pd
import pytest

import glmstats as gs


def index_of(fitted, new):
    fitted, new = np.array(fitted), np.array(new)
    return (new - fitted) @ np.log(new / fitted)


def fitted_to(frame, terms=".", **options):
    outcome = frame.iloc[:, 0] + np.random.default_rng(0).normal(size=len(frame))
    return gs.ols(f"v ~ {terms}", frame.assign(v=outcome), **options)


@pytest.mark.parametrize("others", [(-2, -1), (1, 2), (-1, -1), (-1, 1)], ids=str)
def test_rows_that_leave_a_heap_are_seen_wherever_it_lies(others):
    def rows(heaped):
        return pd.DataFrame({"x": np.r_[np.zeros(heaped), np.linspace(*others, 10_000 - heaped)]})

    table = gs.drift(fitted_to(rows(9300)), rows(5000))
    assert table["psi"].tolist() == pytest.approx([index_of([0.93, 0.07], [0.5, 0.5])] * 2, rel=0.01)


@pytest.mark.parametrize("terms", ["dose", "C(dose)", "month", "heaped"])
@pytest.mark.parametrize("types", [("float64", "float32"), ("float32", "float64")], ids=str)
def test_single_precision_is_no_shift(terms, types):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "dose": rng.choice([0.1, 0.2, 0.3, 0.7, 1.1], 2000),
            "month": 2020 + rng.integers(0, 12, 2000) / 12,
            "heaped": np.where(rng.random(2000) < 0.5, 0.1, rng.normal(size=2000)),
        }
    )
    table = gs.drift(fitted_to(rows.astype(types[0]), terms), rows.astype(types[1]))
    assert table["psi"].max() < 1e-4
    assert not table[["unseen", "beyond_range"]].any(axis=None)


@pytest.mark.parametrize("options", [{}, {"var_weights": "w", "cov_type": "HC0"}], ids=["plain", "weighted"])
def test_chance_is_rarely_called_a_shift(options):
    rng = np.random.default_rng(0)

    def rows(size):
        return pd.DataFrame(rng.normal(size=(size, 3)), columns=list("abc")).assign(
            w=rng.lognormal(size=size)
        )

    fit = fitted_to(rows(5000), "a + b + c", **options)
    tables = [gs.drift(fit, rows(60)) for _ in range(60)]
    assert np.mean([table["psi"].max() > 0.1 for table in tables]) > 0.9
    assert np.mean([table["shift"].isin(["moderate", "large"]).any() for table in tables]) < 0.15
    assert "chance alone" in str(tables[0])
    assert gs.drift(fit, rows(60).eval("a = a + 3")).loc["a", "shift"] == "large"
    assert gs.drift(fit, rows(5000).eval("a = a + 0.4")).loc["a", "shift"] == "moderate"


def test_weights_that_add_up_to_one_do_not_hide_a_shift():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=1000), "y": rng.integers(0, 2, 1000), "share": 1 / 1000})
    later = rows.assign(x=rows.x + 1)
    plain, weighted = (gs.logit("y ~ x", rows, alpha=1e-4, var_weights=each) for each in (None, "share"))
    assert gs.drift(weighted, later).loc["x", "psi"] == pytest.approx(gs.drift(plain, later).loc["x", "psi"])
