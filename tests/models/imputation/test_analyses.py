"""What is imputed, and what is made from an imputed fit, against known truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import glmstats as gs
from glmstats.sklearn import GLMClassifier, GLMRegressor
from tests.data import simulated

FEW = gs.Impute(m=3)


def people(seed, size):
    rng = np.random.default_rng(seed)
    age = rng.normal(size=size)
    return rng, pd.DataFrame({"age": age, "dose": 0.6 * age + rng.normal(size=size)})


def hidden(rows, rng, chance=0.4):
    return rows.assign(dose=rows.dose.mask(rng.random(len(rows)) < chance))


def imputed_values(fit, name, rows):
    return np.concatenate([each.sample.columns[name][rows[name].isna()] for each in fit.imputations])


@pytest.mark.parametrize("kind", ["overdispersed", "risks", "unequal variances"])
def test_imputation_trusts_no_more_than_the_robust_errors(kind):
    rng, rows = people(0, 6000)
    rows["dose"] = rows.dose.clip(-2, 2)
    rows["y"] = {
        "overdispersed": rng.poisson(rng.gamma(1, np.exp(2 + 0.3 * rows.dose))),
        "risks": 1 * (rng.random(6000) < np.exp(-0.7 + 0.3 * rows.dose)),
        "unequal variances": 0.3 * rows.dose + rng.normal(size=6000) * np.exp(rows.dose / 2),
    }[kind]
    family = "gaussian" if kind == "unequal variances" else "poisson"
    fit = gs.glm("y ~ dose + age", hidden(rows, rng), family=family, cov_type="HC1", missing=FEW)
    whole = gs.glm("y ~ dose + age", rows, family=family, cov_type="HC1")
    assert abs(fit.params["dose"] - whole.params["dose"]) < 2 * whole.bse["dose"]


def test_a_tail_in_which_nothing_was_observed_is_filled():
    rng, rows = people(0, 3000)
    rows["y"] = rows.dose + rng.normal(size=3000) / 2
    rows["dose"] = rows.dose.mask(rows.y > 0.5)
    fit = gs.ols("y ~ dose", rows, missing=FEW)
    assert imputed_values(fit, "dose", rows).max() > rows.dose.max() + 1
    assert fit.params["dose"] == pytest.approx(1, abs=0.05)


def test_imputed_values_stay_where_they_can_be():
    rng, rows = people(0, 500)
    rows = rows.assign(visits=rng.poisson(np.exp(2 + rows.age / 2)), ratio=np.exp(rows.dose) - 0.5)
    rows["y"] = np.log(rows.ratio + 0.5) + rows.visits / 10 + rng.normal(size=500)
    rows[["visits", "ratio"]] = rows[["visits", "ratio"]].mask(rng.random((500, 2)) < 0.3)
    fit = gs.ols("y ~ log(ratio + 0.5) + visits + age", rows, missing=FEW)
    visits = imputed_values(fit, "visits", rows)
    assert visits.min() >= 0
    assert not (visits % 1).any()
    assert imputed_values(fit, "ratio", rows).min() > -0.5


def test_the_size_limit_counts_repeats():
    rng, rows = people(0, 50)
    with pytest.raises(gs.InputError, match="each repeat written out"):
        gs.ols("age ~ dose", hidden(rows, rng).assign(n=10**7), freq_weights="n", missing="impute")


@pytest.mark.parametrize("by", ["site", "age > 0", "qcut(age, 2)"])
def test_subgroups_impute_again_with_their_interaction(by):
    rng, rows = people(0, 3000)
    is_second = rows.age > 0
    rows = rows.assign(site=np.where(is_second, "b", "a"), y=rows.dose * is_second + rng.normal(size=3000))
    rows = hidden(rows, rng)
    table = gs.subgroups(gs.ols("y ~ dose + age", rows, missing=FEW), "dose", by=by, data=rows)
    whole = gs.subgroups(gs.ols("y ~ dose + age", rows), "dose", by=by, data=rows)
    assert_allclose(table["estimate"][1:], whole["estimate"][1:], atol=0.08)
    assert_allclose(table["estimate"][1:], [0, 1], atol=0.12)


def test_subgroups_count_the_rows_in_none_and_refuse_other_rows():
    rows = simulated(0).assign(h=lambda d: d.h.mask(d.index < 40))
    fit = gs.logit("y ~ x", rows)
    table = gs.subgroups(fit, "x", by="h", data=rows.sample(frac=1, random_state=0))
    assert "h is missing for 40 of the 300" in " ".join(str(table).split())
    with pytest.raises(gs.InputError, match="not the table that was fitted"):
        gs.subgroups(fit, "x", by="h", data=rows[::-1].reset_index(drop=True))


@pytest.mark.parametrize("is_pooled", [False, True])
def test_validation_finds_no_skill_in_imputed_noise(is_pooled):
    aucs = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.normal(size=(200, 5))).add_prefix("x").mask(rng.random((200, 5)) < 0.5)
        rows["y"] = rng.integers(0, 2, 200)
        fit = gs.logit("y ~ .", rows, missing=gs.Impute(m=2))
        if is_pooled:
            fit = gs.pool([gs.logit("y ~ .", each.sample.columns.to_frame(rows)) for each in fit.imputations])
        aucs.append(gs.validate(fit, resamples=None, folds=2).loc["auc", "cross_validated"])
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.05)


def test_the_estimators_score_a_gap_by_the_average_over_it():
    rng, rows = people(0, 8000)
    eta = 1.5 * rows.dose - 1
    new = pd.DataFrame({"age": [-1.0, 1.0, 1.0], "dose": [np.nan, np.nan, 2.0]})
    classifier = GLMClassifier(missing=FEW).fit(hidden(rows, rng), rng.logistic(size=8000) < eta)
    doses = 0.6 * new.age.to_numpy()[:2, None] + np.random.default_rng(1).normal(size=100_000)
    expected = [*expit(1.5 * doses - 1).mean(axis=1), expit(2)]
    assert_allclose(classifier.predict_proba(new)[:, 1], expected, atol=0.03)
    assert_allclose(classifier.predict_proba(new[:1]), classifier.predict_proba(new)[:1])
    regressor = GLMRegressor(missing=FEW).fit(hidden(rows, rng), eta + rng.normal(size=8000))
    assert_allclose(regressor.predict(new), [-1.9, -0.1, 2], atol=0.08)
    three = GLMClassifier(missing=FEW).fit(
        hidden(rows, rng)[:900], pd.qcut(eta[:900] + rows.age[:900] ** 3, 3).cat.codes
    )
    assert_allclose(three.predict_proba(new).sum(axis=1), 1)


def test_the_audit_sees_a_curve_that_the_imputations_hide():
    rng, rows = people(0, 8000)
    eta = -1.5 + 0.6 * rows.dose + 0.35 * rows.dose**2
    gappy = hidden(rows.assign(y=1 * (rng.logistic(size=8000) < eta)), rng, 0.5)
    fit = gs.logit("y ~ dose + age", gappy, missing=FEW)
    audit = gs.audit(fit)
    assert audit.findings[0].cause == "nonlinearity"
    assert audit.points.low < 100 * np.abs(fit.predict(rows) - expit(eta)).mean() < audit.points.high
    assert gs.audit(fit, gappy).p_value == audit.p_value


def test_gaps_that_follow_the_outcome_are_no_defect_and_are_told_on_held_out_rows():
    rng, rows = people(0, 8000)
    rows["y"] = 1 * (rng.logistic(size=8000) < rows.dose - 1)
    rows = hidden(rows, rng, 0.05 + 0.5 * rows.y)
    fit = gs.logit("y ~ dose + age", rows[:4000], missing=FEW)
    assert gs.audit(fit).diagnosis == "sound"
    later = rows[4000:]
    for judged in (
        gs.calibration(fit, later),
        gs.audit(fit, later),
        gs.calibration(later.y, fit.predict(later)),
    ):
        assert "not like the others" in " ".join(str(judged).split())


def test_an_audit_with_no_complete_row_is_inconclusive():
    rows = simulated(0, 200)
    rows[["x", "z", "size", "w"]] = rows[["x", "z", "size", "w"]].mask(np.eye(4, dtype=bool)[rows.index % 4])
    assert gs.audit(gs.logit("y ~ x + z + size + w", rows, missing=FEW)).verdict == "inconclusive"


def test_pool_lines_rows_up_by_their_index_and_refuses_others():
    rows = simulated(0)
    second = rows.assign(x=rows.x.mask(rows.index < 50, rows.z))
    fits = [gs.logit("y ~ x + g", each) for each in (rows, second, second[::-1])]
    assert_allclose(gs.pool(fits[::2]).bse, gs.pool(fits[:2]).bse)
    for others in (rows[:200], simulated(1), second[::-1].reset_index(drop=True)):
        with pytest.raises(gs.InputError, match="rows"):
            gs.pool([fits[0], gs.logit("y ~ x + g", others)])
