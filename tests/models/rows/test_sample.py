"""Drawing some of a sample's rows, and telling whether two samples are the same."""

import numpy as np
import pandas as pd

import glmstats as gs
from glmstats.models.rows.same_rows import differences

ROWS = pd.DataFrame({"x": np.arange(100.0), "y": np.arange(100.0) % 7, "one": 1, "two": 2})


def test_a_draw_is_in_order_and_keeps_clusters_whole():
    sample = gs.ols("y ~ x", ROWS).sample
    assert sample.at_most(100) is sample
    drawn = sample.at_most(30).index
    assert len(set(drawn)) == 30
    assert drawn.is_monotonic_increasing
    clusters = np.arange(100) % 20
    assert set(np.bincount(clusters[sample.at_most(30, by=clusters).index])) == {0, 5}


def test_differences_name_what_differs():
    def against_plain(rows, **options):
        return differences(gs.ols("y ~ x", ROWS).sample, gs.ols("y ~ 1", rows, **options).sample)

    assert against_plain(ROWS, freq_weights="one") == set()
    assert against_plain(ROWS, freq_weights="two", offset="x") == {"weights", "offset"}
    assert against_plain(ROWS[::-1]) == {"index", "y"}
    assert "index" in against_plain(ROWS[1:])
