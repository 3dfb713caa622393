"""Saved models."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.core.storage import replacing
from glmstats.models.saving.migration import as_python_reads
from tests.data import MODELS, simulated

FIXTURES = Path(__file__).parents[2] / "fixtures"
CASES = [(f"{outcome} ~ x * g + ns(size, 3)", options) for outcome, options in MODELS.values()] + [
    (
        "y ~ 0 + poly(x, 2) + scale(z):h + C(n, contr.helmert) + I(size - size.mean())",
        {"family": "binomial", "method": "firth"},
    ),
    (
        "count ~ cr(x, df=4) + cc(z, df=3) + bs(size, df=4) + offset(log(w))",
        {"family": "poisson", "cov_type": "HC3"},
    ),
    ("spread ~ `odd name` + C(flag) + I(g == 'b')", {"family": "poisson", "exposure": "w", "offset": "z"}),
    ("level ~ year + I(year**2) + x + twice", {"family": "gaussian", "var_weights": "w"}),
    ("never_c ~ x + C(g, ref='c')", {"family": "binomial"}),
    ("flag ~ z + x", {"family": "binomial"}),
    ("never_c ~ g", {"family": "binomial", "link": "identity"}),
    ("y ~ 1", {"family": "negative_binomial"}),
]


def extended(seed):
    data = simulated(seed)
    more = {"odd name": data.x, "flag": data.z > 0, "year": 2000 + 9 * data.z, "twice": 2 * data.x}
    return data.assign(**more, never_c=data.y.where(data.g != "c", 0))


@pytest.mark.parametrize(("formula", "options"), CASES)
def test_a_loaded_model_is_identical(tmp_path, formula, options):
    fit, new = gs.glm(formula, extended(0), **options), extended(1)
    fit.save(tmp_path / "model.json")
    model = gs.load(tmp_path / "model.json")
    interval = "prediction" if options["family"] == "gaussian" else "confidence"
    assert model.predict(new, interval=interval).equals(fit.predict(new, interval=interval))
    assert str(model.coefficients()) == str(fit.coefficients())
    assert model.cov_params().equals(fit.cov_params())
    model.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "model.json").read_bytes()


@pytest.mark.parametrize("width", [2, 30])
def test_a_model_of_arrays_is_saved(tmp_path, width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, width))
    fit = gs.glm_arrays(x, rng.integers(1, 9, (200, 2)), family="binomial", intercept=False)
    fit.save(tmp_path / "model.json")
    assert gs.load(tmp_path / "model.json").predict(x).equals(fit.predict(x))


@pytest.mark.parametrize("formula", ["y ~ x + g", "I(x > z) ~ x + z"])
def test_the_file_holds_no_rows(tmp_path, formula):
    data = simulated(0, 5000)
    gs.logit(formula, data).save(tmp_path / "model.json")
    content = (tmp_path / "model.json").read_text()
    assert len(content) < 3500
    assert not any(f"{abs(value):.9f}"[:-1] in content for value in data.x)


@pytest.mark.parametrize("name", ["splines", "separated"])
def test_version_1_files_still_open(name):
    model, want = gs.load(FIXTURES / f"model_v1_{name}.json"), pd.read_csv(FIXTURES / f"model_v1_{name}.csv")
    found = model.predict(want, interval="confidence")
    assert_allclose(found, want[found.columns], rtol=1e-10)


@pytest.mark.parametrize("name", ["penalised", "recalibrated", "multinomial", "ordinal", "multiclass"])
def test_version_1_files_of_other_kinds_still_open(name):
    rows = pd.read_csv(FIXTURES / "model_v1_kinds.csv")
    found = pd.DataFrame(gs.load(FIXTURES / f"model_v1_{name}.json").predict(rows))
    want = rows.filter(like=name).set_axis(found.columns, axis=1)
    pd.testing.assert_frame_equal(found.astype(want.dtypes), want, rtol=1e-10)


def test_a_version_1_file_keeps_its_meaning_and_saves_as_the_present_one(tmp_path):
    document = json.loads((FIXTURES / "model_v1_separated.json").read_text())
    model = gs.load(FIXTURES / "model_v1_separated.json")
    assert list(model.notes) == document["notes"]
    assert model.findings[0].severity == "warning"
    model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 3
    assert str(gs.load(tmp_path / "model.json")) == str(model)
    assert as_python_reads("I(s == 1 | t == 1)") == "I(s == (1 or t) == 1)"


EXPECTED = json.loads((FIXTURES / "model_v2_expected.json").read_text())


@pytest.mark.parametrize("name", [name for name in EXPECTED if name != "rows"])
def test_version_2_files_still_open(name):
    model, want = gs.load(FIXTURES / f"model_v2_{name}.json"), pd.DataFrame(EXPECTED[name]["predictions"])
    has_limits = model.coefs.covariance is not None and "family" in dir(model)
    predictions = model.predict(EXPECTED["rows"], interval="confidence" if has_limits else None)
    ours = pd.DataFrame(pd.DataFrame(predictions).to_numpy().tolist())
    pd.testing.assert_frame_equal(ours, want, check_dtype=False, rtol=1e-10)
    assert [note.code for note in model.findings] == EXPECTED[name]["findings"]


def test_a_version_2_repair_takes_probabilities_alone():
    expected = pd.read_csv(FIXTURES / "model_v2_outside.csv")
    repair = gs.load(FIXTURES / "model_v2_outside.json")
    assert_allclose(repair.predict(expected.score.to_numpy(), expected), expected.repaired, rtol=1e-10)


@pytest.mark.parametrize("name", ["features", "corrected", "classes", "held"])
def test_version_3_files_still_open(name):
    rows = pd.read_csv(FIXTURES / "model_v3_expected.csv")
    model = gs.load(FIXTURES / f"model_v3_{name}.json")
    predicted = model.predict(rows[["p", "q", "r"]], rows) if name == "classes" else model.predict(rows)
    assert_allclose(pd.DataFrame(predicted), rows.filter(like=name), rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("features", {"stated": "other"}),
        ("classes", {"classes": ["p", "q"]}),
        ("classes", {"classes": ["p", "q", "q"]}),
        ("classes", {"columns": ["one"]}),
        ("classes", {"by_class": [1, 2, 3]}),
        ("corrected", {"repairs": [{"correction": {}}]}),
    ],
)
def test_a_damaged_repair_is_refused(tmp_path, name, change):
    document = json.loads((FIXTURES / f"model_v3_{name}.json").read_text()) | change
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(gs.InputError, match=r"model\.json is damaged"):
        gs.load(tmp_path / "model.json")


def test_a_file_that_requires_an_unknown_feature_is_refused(tmp_path):
    document = json.loads((FIXTURES / "model_v2_counts.json").read_text()) | {"requires": ["telepathy"]}
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(gs.InputError, match=r"telepathy.*Upgrade"):
        gs.load(tmp_path / "model.json")


@pytest.mark.parametrize("field", ["formula", "source", "both"])
def test_loading_runs_no_code(tmp_path, table, field):
    path, attack = (
        tmp_path / "model.json",
        f"I(__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch())",
    )
    gs.logit("y ~ log(size)", table).save(path)
    document = json.loads(path.read_text())
    if field != "source":
        document["formula"] = f"y ~ {attack}"
    if field != "formula":
        document["factors"][0]["source"] = attack
    path.write_text(json.dumps(document))
    with pytest.raises(gs.InputError, match="not allowed in a formula"):
        gs.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 4}, "Upgrade glmstats"), ({"format": "other"}, "not a whole glmstats model")]
    + [
        ({key: value}, "damaged")
        for key, value in (
            ("coefficients", {"values": [1]}),
            ("learned", {}),
            ("covariance", "AAAA"),
            ("terms", [[9]]),
        )
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, table, change, message):
    path = tmp_path / "model.json"
    gs.logit("y ~ ns(x, 2)", table).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(gs.InputError, match=f"model.json.*{message}"):
        gs.load(path)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")

    def write_half():
        with replacing(path) as stream:
            stream.write(b"half")
            raise OSError(28, "No space left on device")

    with pytest.raises(gs.InputError, match="No space left"):
        write_half()
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("kept.txt", "old")]
