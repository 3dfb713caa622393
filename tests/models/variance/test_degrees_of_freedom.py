"""Each prediction and contrast has its own degrees of freedom, however the model is coded or kept."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmstats as gs
from glmstats.models.streaming import first_pass
from glmstats.models.variance import cluster_leverage, clusters, satterthwaite
from tests.crossing.cases import reloaded


def sites(size=240, count=6):
    rng = np.random.default_rng(0)
    site = rng.choice(count, size, p=np.arange(1, count + 1) / np.arange(count + 1).sum())
    rows = pd.DataFrame(
        {"site": site, "arm": site % 2, "year": rng.normal(size=size), "z": rng.normal(size=size)}
    )
    eta = 0.3 * rows.year + rng.normal(size=count)[site]
    return rows.assign(
        level=eta + rng.normal(size=size),
        y=(rng.logistic(size=size) < eta) * 1,
        grade=np.digitize(eta + rng.logistic(size=size), [-1, 1]),
        w=rng.lognormal(size=size),
        gappy=rows.z.mask(rows.index % 4 == 0),
    )


FITS = {
    "linear mixed": lambda rows: gs.ols("level ~ year * arm + (1 | site)", rows),
    "logistic mixed": lambda rows: gs.logit("y ~ year * arm + (1 | site)", rows),
    "clusters": lambda rows: gs.logit("y ~ year * arm", rows, groups="site"),
    "weighted clusters": lambda rows: gs.ols("level ~ year * arm", rows, groups="site", var_weights="w"),
    "wide clusters": lambda rows: gs.ols("level ~ year * arm + ns(z, 20)", rows, groups="site"),
    "pooled": lambda rows: gs.pool(
        [gs.ols("level ~ year * arm + gappy", rows.fillna({"gappy": each})) for each in (-1, 0, 2)]
    ),
    "pooled clusters": lambda rows: gs.pool(
        [
            gs.ols("level ~ year * arm + gappy", rows.fillna({"gappy": each}), groups="site")
            for each in (-1, 2)
        ]
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_limits_depend_neither_on_an_origin_nor_on_saving(name):
    new = pd.DataFrame({"year": [0, 1, -2], "arm": [0, 1, 1], "z": 0.0, "gappy": 0.0, "site": [99, 99, 1]})
    bands = []
    contrasts = []
    for origin in (0, 50, 2020):
        fit = FITS[name](sites().eval(f"year = year + {origin}"))
        loaded = reloaded(fit)
        rows = new.assign(year=new.year + origin)
        bands += [model.predict(rows, interval="confidence") for model in (fit, loaded)]
        contrasts.append(gs.contrast(loaded, {"arm": 1, "year:arm": origin + 1})[["low", "high"]])
        if name != "wide clusters":
            contrasts.append(gs.contrast(fit, {"arm": 1, "year:arm": origin + 1})[["low", "high"]])
        assert str(loaded.coefficients()) == str(fit.coefficients())
    for tables in (bands, contrasts):
        for table in tables[1:]:
            assert_allclose(table, tables[0], rtol=2e-3)


def multiples_of_errors(fit, rows):
    band = fit.predict(rows, interval="confidence")
    return (band["high"] - band["estimate"]) / band["std_error"]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("most_adjusted", [2000, 10])
def test_a_prediction_has_the_limits_of_its_contrast(weights, most_adjusted, monkeypatch):
    monkeypatch.setattr(clusters, "ALL_ADJUSTED_UP_TO", most_adjusted)
    monkeypatch.setattr(clusters, "LOW_LEVERAGE", 0.1)
    rows = sites(count=20)
    fit = gs.ols("level ~ year + arm", rows, groups="site", var_weights=weights)
    exact = gs.contrast(fit, np.column_stack([np.ones(5), rows.year[:5], rows.arm[:5]]))
    band = fit.predict(rows[:5], interval="confidence")
    assert_allclose(band[["low", "high"]], exact[["low", "high"]], rtol=1e-8)


def test_a_wide_models_summary_is_cautious_and_exact_for_like_clusters(monkeypatch):
    rows = sites(count=20)
    exact = multiples_of_errors(gs.ols("level ~ year + arm", rows, groups="site"), rows)
    monkeypatch.setattr(satterthwaite, "_MOST_EXACT", 0)
    rough = multiples_of_errors(gs.ols("level ~ year + arm", rows, groups="site"), rows)
    assert (rough / exact).between(0.99, 1.25).all()
    alike = rows.assign(site=rows.index // 30, year=rows.index % 30)
    assert_allclose(
        multiples_of_errors(gs.ols("level ~ year", alike, groups="site"), alike), stats.t.ppf(0.975, 7)
    )


def test_an_older_file_takes_the_least_among_its_coefficients(tmp_path):
    fit = gs.ols("level ~ year + arm", sites(), groups="site")
    fit.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["covariance"]["function_df"]["mean"]["shape"] = [2, 2]
    path.write_text(json.dumps(document))
    with pytest.raises(gs.InputError, match="damaged"):
        gs.load(path)
    del document["covariance"]["function_df"]
    path.write_text(json.dumps(document))
    assert_allclose(gs.contrast(gs.load(path), [0, 1, 1])["df"], fit.coefficients()["df"].iloc[1:].min())


@pytest.mark.parametrize(
    "make",
    [
        lambda rows, **options: gs.logit("y ~ year + arm", rows, groups="site", **options),
        lambda rows, **options: gs.ordinal("grade ~ year + arm", rows, groups="site", **options),
        lambda rows, **options: gs.multinomial("grade ~ year + arm", rows, groups="site", **options),
    ],
)
def test_sampling_weights_give_the_same_errors_by_every_route(make, monkeypatch):
    rows = sites(900).assign(nearly_even=lambda rows: 1 + 1e-9 * rows.w)
    assert_allclose(
        make(rows, var_weights="nearly_even").coefficients(), make(rows).coefficients(), rtol=1e-5
    )
    expected = make(rows, var_weights="w").coefficients()
    monkeypatch.setattr(first_pass, "SAMPLE_ROWS", 300)
    assert_allclose(
        make(dd.from_pandas(rows, npartitions=3), var_weights="w").coefficients(), expected, rtol=1e-5
    )
    monkeypatch.setattr(cluster_leverage, "_LARGE_CLUSTER", 20)
    assert_allclose(make(rows, var_weights="w").coefficients(), expected, rtol=1e-8)
