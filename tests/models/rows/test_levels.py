"""The order of an outcome's classes is declared or plain, and never invented."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs


def test_an_unordered_categorical_is_not_ranked_by_the_alphabet(table):
    grade = pd.cut(table.level, [-9, -0.5, 0.5, 9], labels=["low", "medium", "high"])
    with pytest.raises(gs.InputError, match="order"):
        gs.ordinal("grade ~ x", table.assign(grade=grade.astype(str).astype("category")))
    assert gs.ordinal("grade ~ x", table.assign(grade=grade.cat.as_unordered())).params["x"] > 0


@pytest.mark.parametrize("ascending", [True, False])
def test_dask_s_unknown_categories_declare_nothing(table, ascending):
    rows = table.assign(reply=np.where(table.y, "yes", "no")).sort_values(
        "y", ascending=ascending, ignore_index=True
    )
    lazy = dd.from_pandas(rows, npartitions=5).astype({"reply": "category", "g": "category"})
    assert_allclose(gs.logit("reply ~ x + g", lazy).params, gs.logit("y ~ x + g", table).params, rtol=1e-7)


@pytest.mark.parametrize(("event", "other"), [("违约", "未违约"), ("合格", "不合格"), ("claim", "no claim")])
def test_the_event_is_the_class_that_the_other_denies(table, event, other):
    assert gs.logit("state ~ x", table.assign(state=np.where(table.y, event, other))).event == event
