"""Dask frames, against the same rows in memory. The rows are sorted, so no partition has every level."""

import os
import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.models.streaming import first_pass, partitions
from tests.data import MODELS, simulated


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(first_pass, "SAMPLE_ROWS", 1500)


@pytest.fixture(scope="module")
def rows():
    frame = simulated(1, 9000).sort_values("g", ignore_index=True)
    frame.loc[::97, "x"] = np.nan
    frame.loc[[5, 4000, 8000], ["h", "y", "count"]] = "rare", 0, 0
    # Its extremes agree with separation, so only a row that no sample is likely to hold disproves it.
    frame["spike"] = 0.0
    frame.loc[[17, 5000, 7001], ["spike", "y"]] = [[1, 0], [2, 1], [3, 0]]
    return frame.assign(cluster=frame.index % 211, twice=2 * frame.x, grade=frame["count"].clip(0, 3))


def both(rows, call, *arguments, **options):
    streamed, whole = (
        call(*arguments, data, **options) for data in (dd.from_pandas(rows, npartitions=5), rows)
    )
    assert (streamed.reads > 1, streamed.status, streamed.rows) == (True, whole.status, whole.rows)
    for name in ("params", "bse", "deviance", "null_deviance", "llf", "llnull", "aic", "nobs"):
        assert_allclose(getattr(streamed, name), getattr(whole, name), rtol=1e-8, atol=1e-9, err_msg=name)
    return streamed, whole


@pytest.mark.parametrize("model", MODELS)
def test_every_family(rows, model):
    outcome, options = MODELS[model]
    both(rows, gs.glm, f"{outcome} ~ x + z + g", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC1", "freq_weights": "n"},
        {"cov_type": "HC3", "var_weights": "w"},
        {"groups": "cluster", "exposure": "w"},
    ],
)
def test_weights_offsets_and_robust_errors(rows, options):
    both(rows, gs.glm, "count ~ x * g", family="poisson", **options)


def test_a_model_with_no_intercept(rows):
    both(rows, gs.ols, "level ~ 0 + g + x")


def test_the_last_step_and_the_statistics_share_a_read(rows):
    assert both(rows, gs.ols, "level ~ x + z")[0].reads == 3


def test_transforms_learn_from_all_rows(rows):
    both(
        rows,
        gs.logit,
        "y ~ ns(x, 4) + center(z) + poly(size, 2) + bs(log(w), 4) + I(z > median(z)) + C(n)",
        freq_weights="n",
    )


def test_grouped_counts_and_a_text_outcome(rows):
    both(rows, gs.logit, "cbind(count, spread) ~ x + g")
    both(rows.assign(y=rows.y.map({0: "no", 1: "yes"})).sort_values("y"), gs.logit, "y ~ x + I(g == 'b')")


def test_separation_and_aliasing(rows):
    streamed, whole = both(rows, gs.logit, "y ~ x + twice + h + spike")
    assert [note.partition(" For finite")[0] for note in streamed.notes[:2]] == [
        note.partition(" For finite")[0] for note in whole.notes
    ]
    assert "Firth" not in streamed.notes[0]  # which needs the rows in memory


@pytest.mark.parametrize("kind", [gs.multinomial, gs.ordinal])
@pytest.mark.parametrize(
    ("formula", "options"), [("grade ~ x + g", {"cov_type": "HC3"}), ("grade ~ x + h", {"groups": "cluster"})]
)
def test_many_classes(rows, kind, formula, options):
    streamed, whole = both(rows, kind, formula, **options)
    assert_allclose(streamed.predict().compute(), whole.predict(rows), atol=1e-8)


def test_what_uses_a_sample_says_so(rows, tmp_path):
    fit, whole = both(rows, gs.logit, "y ~ x + z + g")
    assert fit.reads <= 6
    assert_allclose(
        fit.predict(dd.from_pandas(rows, npartitions=3), interval="confidence").compute(),
        whole.predict(rows, interval="confidence"),
    )
    found, exact = gs.goodness_of_fit(fit), gs.goodness_of_fit(whole)
    assert (found.mcfadden, found.log_loss, found.auc) == (
        pytest.approx(exact.mcfadden),
        pytest.approx(exact.log_loss),
        pytest.approx(exact.auc, abs=0.04),
    )
    for result in (found, gs.audit(fit), gs.marginal_effects(fit), gs.calibration(fit), gs.thresholds(fit)):
        assert "random sample of 1,500" in " ".join(result.notes)
    assert "statsmodels agrees" in gs.report(fit, tmp_path / "report.md").read_text("utf-8")
    with pytest.raises(gs.InputError, match="only a sample"):
        gs.profile_intervals(fit)


def test_a_small_frame_is_an_ordinary_fit(rows):
    few = rows[::10].astype({"g": "category"})
    fit, whole = (
        gs.logit("y ~ x + g", data, method="firth") for data in (dd.from_pandas(few, npartitions=4), few)
    )
    assert (fit.params.equals(whole.params), fit.rows) == (True, whole.rows)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ q", {}, "no column 'q'"),
        ("y ~ x", {"offset": np.zeros(9000)}, "name of a column"),
        ("y ~ x", {"alpha": 0.1}, "streamed data"),
        ("g ~ x", {}, "4 classes"),
        ("y ~ log(z)", {}, "undefined"),
    ],
)
def test_bad_input_is_refused(rows, formula, options, words):
    with pytest.raises(gs.InputError, match=words):
        gs.logit(formula, dd.from_pandas(rows, npartitions=3), **options)


def test_a_cluster_gives_the_answer_though_a_worker_dies(rows, tmp_path, monkeypatch):
    fuse, results, computed = tmp_path / "fuse", [], partitions._computed

    def fatal(partition):
        try:
            fuse.unlink()
        except FileNotFoundError:
            return partition
        return os._exit(1)

    def watched(result, leaves, label):
        if label == "Pass 3":
            fuse.touch()
        results.append(computed(result, leaves, label))
        return results[-1]

    monkeypatch.setattr(partitions, "_computed", watched)
    frame = dd.from_pandas(rows, npartitions=6).map_partitions(fatal, meta=rows[:0])
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=60
    )
    with cluster, Client(cluster):
        fit = gs.logit("y ~ x + z + g", frame, groups="cluster", cov_type="CR1")
    assert not fuse.exists()
    assert_allclose(
        fit.coefficients(),
        gs.logit("y ~ x + z + g", rows, groups="cluster", cov_type="CR1").coefficients(),
        rtol=1e-7,
        atol=1e-9,
    )
    assert len(results[0].rows) < 2200
    assert max(len(pickle.dumps(sums)) for sums in results[1:]) < 20_000
