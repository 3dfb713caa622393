"""Any one field of a saved model may be deleted or retyped. It then works, or raises InputError."""

import contextlib
import json

import pytest

import glmstats as gs
from tests.crossing.cases import KINDS, rows

DELETED = object()
EDITS = (DELETED, None, "nan", -1, [])
#: Each model, and the parts of its file to damage. None stands for all.
MODELS = {
    "mixed": (lambda data: gs.ols("height ~ x + (1 | site)", data), None),
    "smooth": (lambda data: gs.logit("y ~ s(x, k=4)", data), ("model", "factors")),
    "transforms": (
        lambda data: gs.ols("level ~ scale(x) + qcut(z, 2) + gappy", data, missing="indicator"),
        ("learned", "filling"),
    ),
    "separated": (KINDS["separated"], ("non_estimable",)),
    "one-vs-one": (KINDS["one-vs-one"], ("model", "outcome")),
}


def places(entry, place=()):
    """The place of every field, and of the first item of every list."""
    if place:
        yield place
    if isinstance(entry, dict):
        for key, value in entry.items():
            yield from places(value, (*place, key))
    elif isinstance(entry, list) and entry:
        yield from places(entry[0], (*place, 0))


def edited(text, place, value):
    document = holder = json.loads(text)
    for key in place[:-1]:
        holder = holder[key]
    if value is DELETED:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value
    return json.dumps(document)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", MODELS)
def test_a_damaged_field_is_refused_or_harmless(kind, tmp_path):
    fitter, parts = MODELS[kind]
    path = tmp_path / "model.json"
    fitter(rows(0)).save(path)
    text = path.read_text()
    new = rows(1, 20).eval("site = site + 3")
    for place in places(json.loads(text)):
        for value in EDITS if parts is None or place[0] in parts else ():
            path.write_text(edited(text, place, value))
            with contextlib.suppress(gs.InputError):
                model = gs.load(path)
                model.predict(new)
                str(model)
                gs.drift(model, new)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("model", "random_intercepts", 0, "sd"), -1),
        (("model", "random_intercepts", 0, "sd"), "nan"),
        (("model", "random_intercepts", 0, "levels", 0, 0), 1),
        (("model", "random_intercepts", 0, "variables"), ["h"]),
        (("estimation", "nobs"), float("nan")),
    ],
)
def test_an_impossible_value_is_refused_as_the_file_is_read(place, value, tmp_path):
    path = tmp_path / "model.json"
    KINDS["linear mixed"](rows(0)).save(path)
    path.write_text(edited(path.read_text(), place, value))
    with pytest.raises(gs.InputError, match=r"model\.json"):
        gs.load(path)
