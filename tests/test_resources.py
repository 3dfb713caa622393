"""Imports, threads and memory."""

import subprocess
import sys
import threading
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from threadpoolctl import threadpool_info, threadpool_limits

import glmstats as gs
from glmstats.design.matrix import Design


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400_000, 40)).astype(np.float32).astype(float)
    return x, 1.0 * (rng.random(len(x)) < expit(x[:, 0] - x[:, 1]))


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from glmstats.cli.commands import main; main(['-h'], standalone_mode=False)", {"numpy", "pandas"}),
        (
            "import glmstats as gs; gs.logit('vote ~ age', gs.datasets.election()).summary()",
            {"dask", "sklearn"},
        ),
    ],
)
def test_only_what_is_used_is_imported(code, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert "glmstats" in loaded.split()
    assert not (absent | {"matplotlib", "statsmodels"}) & set(loaded.split())


@pytest.mark.parametrize("limit", [1, 2])
def test_a_thread_limit_is_kept_to_and_left_as_it_was(large, monkeypatch, limit):
    used, times = set(), Design.times
    monkeypatch.setattr(Design, "times", lambda *given: (used.add(threading.get_ident()), times(*given))[1])
    with threadpool_limits(limit):
        before = threadpool_info()
        gs.glm_arrays(*large, family="binomial")
        with pytest.raises(gs.InputError):
            gs.glm_arrays(large[0], large[1] + 1, family="binomial")
        assert threadpool_info() == before
    assert used
    assert len(used - {threading.get_ident()}) <= limit * (limit > 1)


def test_a_fit_on_another_thread_leaves_the_limits_to_the_user():
    code = """
import concurrent.futures, threadpoolctl, glmstats as gs
pool = concurrent.futures.ThreadPoolExecutor()
pool.submit(lambda: gs.logit("vote ~ age", gs.datasets.election())).result()
threadpoolctl.threadpool_limits(1)
print(max(each["num_threads"] for each in threadpoolctl.threadpool_info()))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "1"


def test_the_cross_check_is_quiet_from_the_first_call():
    fit = "gs.glm('vote ~ party', gs.datasets.election(), family='binomial', link='identity')"
    done = subprocess.run(
        [sys.executable, "-c", f"import glmstats as gs; gs.crosscheck({fit})"], capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


LAYOUTS = {
    "rows": np.array,
    "columns": np.asfortranarray,
    "float32": np.float32,
    "frame": lambda x: pd.DataFrame(x).add_prefix("x"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_large_input_is_read_in_place(large, layout):
    expected, x = gs.glm_arrays(*large, family="binomial"), LAYOUTS[layout](large[0])
    with threadpool_limits(2):
        tracemalloc.start()
        fit = gs.glm_arrays(x, large[1], family="binomial")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < np.asarray(x).nbytes / 2
    assert_allclose(fit.params, expected.params, atol=1e-10)
    assert_allclose(fit.bse, expected.bse, rtol=1e-7)


def test_a_fit_never_reads_a_frame_that_was_changed_later(large):
    frame = LAYOUTS["frame"](large[0]).assign(y=large[1])
    fit = gs.logit("y ~ .", frame)
    before = gs.influence(fit)["leverage"].to_numpy()
    frame.iloc[:1000, 0] = 50.0
    if pd.__version__.startswith("2."):  # it does not copy on write
        with pytest.raises(gs.InputError, match="changed"):
            gs.influence(fit)
    else:
        assert_array_equal(gs.influence(fit)["leverage"], before)


@pytest.mark.parametrize(
    "fitter", [partial(gs.glm_arrays, family="binomial"), gs.multinomial, gs.ordinal, gs.multiclass]
)
def test_a_fit_notices_that_its_array_was_changed(large, fitter):
    x, y = large[0][:150_000].copy(), large[1][:150_000]
    fit = fitter(x, y if isinstance(fitter, partial) else y + (np.arange(len(y)) % 2))
    assert fit.predict().equals(fit.predict(x))
    x[:10] = x[10:20]
    with pytest.raises(gs.InputError, match="changed"):
        fit.predict()
