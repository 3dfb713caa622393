"""Repairs of another model's probabilities that read features, against known truths."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from sklearn.metrics import log_loss

import glmstats as gs
from tests.crossing.cases import reloaded
from tests.data import drawn, linear, repeated

FEATURES = ["a", "b", "g"]


def scored(seed, size=2000):
    """The stated probabilities miss a curve in b and a level of g."""
    rows = drawn(seed, size, lambda each: linear(each) + 0.6 * each.b**2 - 1.0 * (each.g == "r") - 0.4)
    return rows.assign(stated=expit(linear(rows)))


ROWS, NEW = scored(0), scored(1)


def error(p, true=NEW.p):
    return np.abs(np.asarray(p) - np.asarray(true)).mean()


@pytest.fixture(scope="module")
def repair():
    return gs.recalibrate(ROWS.y, ROWS.stated, ROWS[FEATURES])


@pytest.fixture(scope="module")
def repaired(repair):
    return repair.predict(NEW.stated, NEW).to_numpy()


def test_features_mend_what_a_slope_cannot(repaired):
    assert error(repaired) < error(gs.recalibrate(ROWS.y, ROWS.stated).predict(NEW.stated)) / 3


def test_features_that_add_nothing_leave_the_slope_repair():
    rows = drawn(0, 3000, linear)
    stated = expit(2 * linear(rows) + 1)
    by_slope = gs.recalibrate(rows.y, stated).predict(stated)
    assert error(gs.recalibrate(rows.y, stated, rows[["c"]]).predict(stated, rows), by_slope) < 0.01


def test_outputs_come_back_in_the_form_given(repair, repaired):
    assert isinstance(repair.predict(NEW.stated.to_numpy(), NEW), np.ndarray)
    shuffled = NEW.sample(frac=1, random_state=0)
    by_index = repair.predict(shuffled.stated, NEW)
    assert by_index.index.equals(shuffled.index)
    assert_allclose(by_index.sort_index(), repaired)
    pair = np.column_stack([1 - NEW.stated, NEW.stated])
    assert_allclose(repair.predict(pair, NEW), np.column_stack([1 - repaired, repaired]))
    assert_allclose(repair.predict(NEW), repaired)
    assert_allclose(repair.predict(NEW.stated[:1], NEW[:1]), repaired[:1])
    with pytest.raises(gs.InputError, match="also reads the features"):
        repair.predict(NEW.stated)
    with pytest.raises(gs.InputError, match="10 rows for 2,000"):
        repair.predict(NEW.stated.to_numpy(), NEW[:10])


def test_shuffled_indexes_are_matched(repaired):
    y, p, x = (ROWS.sample(frac=1, random_state=seed) for seed in range(3))
    assert_allclose(gs.recalibrate(y.y, p.stated, x[FEATURES]).predict(NEW.stated, NEW), repaired, atol=1e-5)


def test_gaps_and_new_levels_that_it_never_saw(repair):
    odd = pd.DataFrame({"a": [np.nan, 0, 0, 0], "b": [0, None, 0, 0], "g": ["p", "p", "new", None]})
    stated = np.full(4, 0.3)
    predicted = repair.predict(stated, odd)
    by_level = repair.predict(stated[:3], {"a": [0] * 3, "b": [0] * 3, "g": list("pqr")})
    assert by_level.min() - 0.05 < predicted.min() <= predicted.max() < by_level.max() + 0.05
    assert_allclose(reloaded(repair).predict(stated, odd), predicted)
    assert np.isnan(repair.predict([np.nan, 0.5], NEW[:2])).tolist() == [True, False]


@pytest.mark.parametrize("kind", ["number", "text", "boolean"])
def test_a_gap_can_carry_the_signal(kind):
    rows = drawn(0, 3000, lambda each: each.a + 2 * (each.c > 0.5) - 1)
    column = {"number": rows.b, "text": rows.g, "boolean": (rows.b > 0).astype("boolean")}[kind]
    features = column.mask(rows.c > 0.5).to_frame("x")
    stated = expit(rows.a)
    assert error(gs.recalibrate(rows.y, stated, features).predict(stated, features), rows.p) < 0.03


FORMS = {
    "polars": lambda rows: pl.from_pandas(rows[FEATURES]),
    "matrix": lambda rows: np.column_stack([rows.a, rows.b, rows.g == "r"]),
    "numbered": lambda rows: rows[FEATURES].set_axis(range(3), axis=1),
    "odd names": lambda rows: rows[FEATURES].set_axis(["y", "b ~ (it's)", "stated"], axis=1),
    "function names": lambda rows: rows[FEATURES].set_axis(["clip", "log_odds", "class"], axis=1),
    "boolean": lambda rows: rows[["a", "b"]].assign(r=rows.g == "r"),
    "category": lambda rows: rows[FEATURES].astype({"g": pd.CategoricalDtype(list("srqp"))}),
    "identifier": lambda rows: rows[FEATURES].assign(id=rows.c.map("id{}".format)),
    "constant or empty": lambda rows: rows[FEATURES].assign(one=1, word="w", none=np.nan, again=rows.b),
    "the outputs": lambda rows: rows[[*FEATURES, "stated"]],
    "date": lambda rows: rows[FEATURES].assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta((30 * rows.c).round(), "D")
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_features_of_any_form(form):
    repair = gs.recalibrate(ROWS.y, ROWS.stated, FORMS[form](ROWS))
    predicted = repair.predict(NEW.stated, FORMS[form](NEW))
    assert error(predicted) < error(NEW.stated) / 3
    assert_allclose(reloaded(repair).predict(NEW.stated, FORMS[form](NEW)), predicted)


def test_a_new_level_of_a_feature_that_had_one_or_two():
    repair = gs.recalibrate(
        ROWS.y, ROWS.stated, {"two": np.where(ROWS.g == "r", "r", "s"), "one": ["w"] * 2000}
    )
    r, s, new = repair.predict([0.4] * 3, {"two": ["r", "s", "t"], "one": ["w", "w", "v"]})
    assert r < new < s


def test_the_outcome_is_no_feature():
    with pytest.raises(gs.InputError, match="'y' is the outcome"):
        gs.recalibrate(ROWS.y, ROWS.stated, ROWS[["a", "y"]])


def test_weights_are_repeated_rows():
    rows = ROWS[:700].assign(n=np.arange(700) % 4)
    rows.loc[::9, "a"] = np.nan
    long = repeated(rows)
    weighted = gs.recalibrate(rows.y, rows.stated, rows[FEATURES], freq_weights=rows.n)
    expected = gs.recalibrate(long.y, long.stated, long[FEATURES])
    assert_allclose(weighted.predict(NEW.stated, NEW), expected.predict(NEW.stated, NEW), atol=1e-4)


def test_what_clusters_share_by_chance_is_no_curve():
    rows = repeated(drawn(0, 200, linear).assign(n=10, cluster=range(200)))
    rng = np.random.default_rng(0)
    y = rng.logistic(size=2000) < linear(rows) + rng.normal(0, 2, 200)[rows.cluster]
    assert "s(c)" in gs.recalibrate(y, rows.p, rows[["c"]]).formula
    assert "s(c)" not in gs.recalibrate(y, rows.p, rows[["c"]], groups=rows.cluster).formula


def test_a_prevalence_undoes_sampling_by_outcome():
    rows = scored(2, 6000)
    sampled = rows[(rows.y == 1) | (rows.index % 4 == 0)]
    repair = gs.recalibrate(sampled.y, sampled.stated, sampled[FEATURES], prevalence=rows.y.mean())
    assert error(repair.predict(NEW.stated, NEW)) < error(NEW.stated) / 3


OUTPUTS = {
    "hard": lambda p: 1.0 * (p > 0.4),
    "rounded": lambda p: np.round(expit(3 * logit(p)), 1),
    "extreme": lambda p: expit(40 * logit(p)),
    "tiny": lambda p: p * 1e-30,
    "constant": lambda p: 0 * p + 0.5,
    "all zero": lambda p: 0 * p,
    "reversed": lambda p: 1 - p,
}


@pytest.mark.parametrize("kind", OUTPUTS)
def test_any_outputs_are_ordinary_input(kind):
    repair = gs.recalibrate(ROWS.y, OUTPUTS[kind](ROWS.stated), ROWS[FEATURES])
    assert error(repair.predict(OUTPUTS[kind](NEW.stated), NEW)) < error(NEW.stated) / 3
    ends = repair.predict([0, 1e-300, 1 - 1e-16, 1], NEW[:4])
    assert ((ends > 0) & (ends < 1)).all()


@pytest.mark.parametrize("method", ["intercept", "slope", "isotonic"])
@pytest.mark.parametrize("kind", ["hard", "rounded", "extreme"])
def test_no_simpler_repair_claims_certainty(kind, method):
    stated = OUTPUTS[kind](ROWS.stated)
    predicted = gs.recalibrate(ROWS.y, stated, method=method).predict(stated, ROWS)
    assert ((predicted > 0) & (predicted < 1)).all()
    assert predicted.mean() == pytest.approx(ROWS.y.mean(), abs=0.01)


def test_hard_outputs_become_the_rate_on_each_side():
    stated = OUTPUTS["hard"](ROWS.stated)
    assert_allclose(gs.recalibrate(ROWS.y, stated).predict([0, 1]), ROWS.y.groupby(stated).mean(), atol=1e-3)


def test_a_text_outcome_whose_event_sorts_first(repaired):
    y = ROWS.y.map({1: "bad", 0: "good"})
    repair = reloaded(gs.recalibrate(y, ROWS.stated, ROWS[FEATURES], event="bad"))
    assert_allclose(repair.predict(NEW.stated, NEW), repaired)
    assert_allclose(repair.predict(np.column_stack([NEW.stated, 1 - NEW.stated]), NEW)[:, 0], repaired)
    named = pd.DataFrame({"good": 1 - NEW.stated, "bad": NEW.stated})
    assert_allclose(repair.predict(named, NEW).bad, repaired)


@pytest.mark.parametrize("first", ["isotonic", "refine"])
@pytest.mark.parametrize("second", ["slope", "isotonic", "refine"])
def test_a_repair_of_a_repair(first, second):
    once = gs.recalibrate(ROWS.y, ROWS.stated, ROWS[FEATURES], method=first)
    later = drawn(3, 2000, lambda each: logit(scored(3).p) + 1).assign(stated=scored(3).stated)
    twice = gs.recalibrate(once, later, method=second)
    predicted = twice.predict(NEW.stated, NEW)
    assert predicted.mean() == pytest.approx(expit(logit(NEW.p) + 1).mean(), abs=0.03)
    assert_allclose(reloaded(twice).predict(NEW.stated, NEW), predicted)


def of_classes(seed):
    """The outputs are too extreme, and ignore b."""
    rows = drawn(seed, 1500, linear)[FEATURES]
    logits = np.column_stack([rows.a, rows.b, 0 * rows.a])
    codes = (logits + np.random.default_rng([seed, 1]).gumbel(size=logits.shape)).argmax(axis=1)
    return rows, codes, softmax(np.outer(rows.a, [2, 0, 0]), axis=1), softmax(logits, axis=1)


@pytest.mark.parametrize("classes", [["a", "b", "c"], [2, 10, 33]])
def test_many_classes_by_order_or_by_name(classes):
    rows, codes, stated, _ = of_classes(0)
    new, _, new_stated, true = of_classes(1)
    y = np.array(classes)[codes]
    predicted = gs.recalibrate(y, stated, rows).predict(new_stated, new)
    assert_allclose(predicted.sum(axis=1), 1)
    assert error(predicted, true) < error(new_stated, true) / 3
    named = reloaded(gs.recalibrate(y, pd.DataFrame(stated, columns=classes).iloc[:, ::-1], rows))
    given = pd.DataFrame(new_stated, columns=classes).iloc[::-1, [1, 2, 0]]
    assert_allclose(named.predict(given, new), predicted[::-1, [1, 2, 0]])


@pytest.mark.parametrize("times", [0, 1, 3])
@pytest.mark.parametrize("method", ["slope", "isotonic", "refine"])
def test_a_rare_or_absent_class_stays_rare(times, method):
    rows, codes, stated, _ = of_classes(0)
    codes[:times] = 3
    stated = pd.DataFrame(np.column_stack([stated, 0 * rows.a]), columns=[0, 1, 2, 3])
    predicted = reloaded(gs.recalibrate(codes, stated, rows, method=method)).predict(stated, rows)
    assert_allclose(predicted.sum(axis=1), 1)
    assert 0 < predicted[3].min() <= predicted[3].mean() < 0.005
    assert log_loss(codes, predicted, labels=range(4)) < log_loss(codes, stated, labels=range(4))


def test_columns_that_name_no_class_are_refused():
    rows, codes, stated, _ = of_classes(0)
    with pytest.raises(gs.InputError, match="Name the columns by class"):
        gs.recalibrate(codes, pd.DataFrame(stated, columns=list("uvw")))
    repair = gs.recalibrate(codes, stated)
    with pytest.raises(gs.InputError, match="add up to 1"):
        repair.predict(stated / 2)
    with pytest.raises(gs.InputError):
        gs.audit(repair, rows)
