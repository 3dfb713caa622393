"""Exact dependencies are found in every order and scale, and near ones are still estimated."""

from itertools import permutations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.models.streaming import first_pass


def calendar(rng, size):
    """The year, the month, and the months since some year began."""
    first = rng.integers(1900, 2020)
    year = first + rng.integers(0, rng.integers(20, 60), size)
    month = rng.integers(1, 13, size)
    return {"year": year, "t": 12 * (year - first) + month, "month": month}


def clock(rng, size):
    day, hour, minute = (rng.integers(0, most, size) for most in (3000, 24, 60))
    return {"day": 18_000 + day, "hour": hour, "minute": minute, "t": 1440 * day + 60 * hour + minute}


def chain(rng, size):
    """Each column is near the one before, and the last is a sum of their differences."""
    a, b, c = np.cumsum(rng.integers(-20, 20, (3, size)) / np.array([[1], [64], [4096]]), axis=0)
    return {"a": a, "b": b, "c": c, "d": 1024 * (c - b) + (b - a)}


def with_outcomes(columns, rng):
    frame = pd.DataFrame(columns)
    size = len(frame)
    return frame.assign(
        level=rng.gamma(4, size=size),
        count=rng.poisson(3, size),
        y=rng.integers(0, 2, size),
        grade=rng.integers(0, 3, size),
        site=np.arange(size) // 6,
    )


def assert_only_the_last_is_aliased(fit_terms, names):
    fit = fit_terms(" + ".join(names))
    without = fit_terms(" + ".join(names[:-1]))
    assert [name for name in names if np.isnan(fit.params.loc[name]).any()] == [names[-1]]
    assert_allclose(fit.bse.drop(names[-1]), without.bse, rtol=1e-5)
    assert fit.llf == pytest.approx(without.llf)


@pytest.mark.parametrize("make", [calendar, clock, chain])
@pytest.mark.parametrize("seed", range(3))
def test_the_last_column_of_a_dependency_is_aliased_in_every_order_and_scale(make, seed):
    rng = np.random.default_rng(seed)
    columns = make(rng, 300)
    for names in permutations(columns):
        scaled = {name: columns[name] * 10.0 ** rng.integers(-3 * seed, 3 * seed + 1) for name in names}
        data = with_outcomes(scaled, rng)
        assert_only_the_last_is_aliased(lambda terms, data=data: gs.ols(f"level ~ {terms}", data), names)


FITS = {
    "logit": lambda terms, data: gs.logit(f"y ~ {terms}", data),
    "poisson": lambda terms, data: gs.glm(f"count ~ {terms}", data, family="poisson"),
    "gamma": lambda terms, data: gs.glm(f"level ~ {terms}", data, family="gamma"),
    "multinomial": lambda terms, data: gs.multinomial(f"grade ~ {terms}", data),
    "ordinal": lambda terms, data: gs.ordinal(f"grade ~ {terms}", data),
    "matched": lambda terms, data: gs.logit(f"y ~ {terms} + strata(site)", data),
    "streamed": lambda terms, data: gs.logit(f"y ~ {terms}", dd.from_pandas(data, npartitions=2)),
}


@pytest.mark.parametrize("kind", FITS)
def test_a_running_month_is_aliased_in_every_kind_of_fit(kind, monkeypatch):
    monkeypatch.setattr(first_pass, "SAMPLE_ROWS", 200)
    rng = np.random.default_rng(0)
    for _ in range(3):
        data = with_outcomes(calendar(rng, 400), rng)
        assert_only_the_last_is_aliased(
            lambda terms, data=data: FITS[kind](terms, data), ["year", "t", "month"]
        )


@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-6])
def test_a_nearly_dependent_column_is_estimated(noise):
    """Its slope and error are those of its own small part, which is well conditioned."""
    rng = np.random.default_rng(0)
    data = with_outcomes(calendar(rng, 400), rng).assign(part=noise * rng.normal(size=400))
    near = gs.logit("y ~ year + t + I(month + part)", data)
    apart = gs.logit("y ~ year + t + part", data)
    assert_allclose(near.coefficients().iloc[-1], apart.coefficients().iloc[-1], rtol=1e-4)
