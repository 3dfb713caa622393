"""An outcome of two classes in the Poisson and Gaussian families."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs

pytestmark = pytest.mark.parametrize("family", ["poisson", "quasipoisson", "gaussian"])

#: The risk is 10 of 40 in the unexposed, and 30 of 40 in the exposed.
ROWS = pd.DataFrame({"x": [0] * 40 + [1] * 40, "ill": ["Yes"] * 10 + ["No"] * 40 + ["Yes"] * 30})


def test_the_slope_is_a_ratio_or_difference_of_risks(family):
    slope = 0.5 if family == "gaussian" else np.log(3)
    fit = gs.glm("ill ~ x", ROWS, family=family, cov_type="HC0")
    assert (fit.event, fit.params["x"]) == ("Yes", pytest.approx(slope))
    assert gs.crosscheck(fit).agrees
    assert gs.glm("ill ~ x", ROWS, family=family, event="no").params["x"] == pytest.approx(-slope)
    coded = ROWS.assign(ill=ROWS.ill.map({"Yes": 1, "No": 2}), w=0.5)
    weighted = gs.glm("ill ~ x", coded, family=family, event=1, var_weights="w")
    assert weighted.params["x"] == pytest.approx(slope)


def test_a_saved_model_reads_held_out_rows_by_its_event(family, tmp_path):
    gs.glm("ill ~ x", ROWS, family=family, event="No").save(tmp_path / "model.json")
    model = gs.load(tmp_path / "model.json")
    counted = ROWS.assign(ill=(ROWS.ill == "No") * 1)
    plain = gs.glm("ill ~ x", counted, family=family)
    assert model.event == "No"
    assert_allclose(
        gs.actual_expected(model, ROWS[5:]).select_dtypes("number"),
        gs.actual_expected(plain, counted[5:]).select_dtypes("number"),
    )


def test_streamed_parts_may_lack_a_class(family, monkeypatch):
    monkeypatch.setattr("glmstats.models.streaming.first_pass.SAMPLE_ROWS", 100)
    rows = ROWS.loc[ROWS.index.repeat(100)].reset_index(drop=True)
    fit = gs.glm("ill ~ x", dd.from_pandas(rows, npartitions=4), family=family, event="No")
    assert fit.stream is not None
    assert_allclose(fit.predict({"x": [0, 1]}), [0.75, 0.25])


def test_numbers_as_text_stay_numbers(family):
    rows = ROWS.assign(ill=ROWS.ill.map({"Yes": "5", "No": "1"}))
    assert_allclose(gs.glm("ill ~ x", rows, family=family).predict({"x": [0, 1]}), [2, 4])
    with pytest.raises(gs.InputError, match="must be numeric"):
        gs.glm("ill ~ x", rows.replace("1", "unknown"), family=family)
