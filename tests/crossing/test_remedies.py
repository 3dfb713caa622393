"""Every remedy that a note names must run on the model that it is said of."""

import re

import numpy as np
import pytest

import glmstats as gs
from tests.crossing import cases
from tests.crossing.cases import KINDS, ROW_OPTIONS
from tests.crossing.test_crossing import each_of, fitted

ROWS = cases.rows(0, 240)
OUTCOMES = ["y", "clumped", "bent", "split", "spread", "loss", "level", "height"]
#: Data that give each kind of fit something to complain of.
TROUBLES = {
    "none": ROWS,
    "uneven gaps": ROWS.assign(x=ROWS.x.mask(ROWS[OUTCOMES].rank().sum(axis=1).rank() > 170)),
    "separation": ROWS.assign(**{name: ROWS[name].where(ROWS.h != "r", 0) for name in OUTCOMES[:6]}),
    "odd spread": ROWS.assign(
        level=ROWS.level * np.exp(ROWS.x), height=ROWS.height * np.exp(ROWS.x), spread=ROWS.spread * 1.5
    ),
}
FAMILIES = "quasipoisson|quasibinomial|negative_binomial"


def said_of(model):
    sentences = [*model.notes, *getattr(model, "input_notes", ())]
    if (
        model.status == "separated"
        and model.likelihood.has_outputs
        and getattr(model, "event", 1) is not None
    ):
        sentences += [finding.remedy for finding in gs.audit(model).findings if finding.cause == "separation"]
    return " ".join(sentences)


def remedies(words):
    yield from ({name: value} for name, value in re.findall(r'(\w+)="(\w+)"', words))
    for sentence in re.findall(r"(?:[Rr]efit with|use) the [\w ]+ family", words):
        yield from ({"family": family} for family in re.findall(FAMILIES, sentence))


@pytest.mark.parametrize("row_option", ["plain", "survey"])
@each_of([kind for kind in KINDS if kind not in ("recalibrated", "isotonic", "loaded")])
def test_each_remedy_in_a_note_runs(kind, row_option):
    for data in TROUBLES.values():
        model = fitted(kind, data, ROW_OPTIONS[row_option])
        words = said_of(getattr(model, "best", model))
        for remedy in remedies(words):
            quick = {"missing": gs.Impute(m=2)} if remedy == {"missing": "impute"} else remedy
            assert fitted(kind, data, ROW_OPTIONS[row_option], quick).summary()
        if "gs.refine" in words:
            assert gs.refine(model).status == "converged"


def test_the_troubles_call_for_each_remedy():
    kinds = ("logit", "linear", "overdispersed")
    words = " ".join(said_of(fitted(kind, data, {})) for kind in kinds for data in TROUBLES.values())
    named = {value for remedy in remedies(words) for value in remedy.values()}
    assert named == {"impute", "indicator", "firth", "HC3", "quasipoisson", "negative_binomial"}
