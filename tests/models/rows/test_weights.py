"""What weights mean is declared, and is the same in every function."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.sklearn import GLMClassifier
from tests.data import drawn, linear, repeated


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: gs.logit("y ~ x", rows, weights="w"),
        lambda rows: gs.logit("y ~ x", rows, var_weights="w"),
        lambda rows: gs.ols("level ~ x", rows, freq_weights="w"),
        lambda rows: gs.multinomial("g ~ x", rows, var_weights="w"),
        lambda rows: gs.audit_predictions(rows.y, rows.w / 3, freq_weights=rows.w),
        lambda rows: gs.calibration(gs.logit("y ~ x", rows), rows, var_weights="w"),
    ],
)
def test_a_refusal_names_the_three_kinds(table, call):
    with pytest.raises(gs.InputError, match=r"freq_weights are.*var_weights are.*sampling weights"):
        call(table)


def test_sampling_weights_get_the_sandwich_and_count_rows(table):
    fit = gs.logit("y ~ x", table.assign(w=1000 * table.w), var_weights="w", cov_type="HC0")
    x, p = np.column_stack([np.ones(len(table)), table.x]), fit.fittedvalues.to_numpy()
    bread = np.linalg.inv(x.T * (table.w * p * (1 - p)).to_numpy() @ x)
    scores = x * (table.w * (table.y - p)).to_numpy()[:, None]
    assert_allclose(fit.cov_params(), bread @ scores.T @ scores @ bread)
    assert gs.effects(fit).loc["x", ["n", "events"]].tolist() == [len(table), table.y.sum()]
    auc, plain = (gs.calibration(each).auc for each in (fit, gs.logit("y ~ x", table)))
    assert 1 < (auc.high - auc.low) / (plain.high - plain.low) < 1.25


def test_trials_stay_trials_under_robust_errors():
    doses = {
        "dose": [0, 1, 2, 3],
        "dead": [2, 9, 14, 19],
        "n": [20, 20, 20, 20],
        "share": [0.1, 0.45, 0.7, 0.95],
    }
    counts = gs.logit("cbind(dead, n - dead) ~ dose", doses, cov_type="HC0")
    shares = gs.logit("share ~ dose", doses, var_weights="n", cov_type="HC0")
    assert_allclose(counts.bse, shares.bse)
    assert [gs.effects(fit).loc["dose", "n"] for fit in (counts, shares)] == [80, 80]


def test_a_held_out_table_with_other_counts_is_judged_by_them():
    cells = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [900, 100, 100, 900]})
    fit = gs.logit("y ~ x", cells, freq_weights="n")
    audit = gs.audit(fit, cells.assign(n=1000 - cells.n))
    assert (audit.verdict, audit.is_held_out) == ("refuted", True)
    assert not gs.audit(fit, repeated(cells).assign(n=1)).is_held_out


def test_validation_draws_the_individuals_behind_trials():
    people = drawn(0, 3000, linear).assign(a=lambda rows: rows.a.round())
    cells = people.groupby(["a", "g"], as_index=False).agg(events=("y", "sum"), n=("y", "size"))
    grouped = gs.validate(gs.logit("cbind(events, n - events) ~ a + g", cells), resamples=50)
    single = gs.validate(gs.logit("y ~ a + g", people), resamples=50)
    assert_allclose(grouped.loc[["auc", "brier"]], single.loc[["auc", "brier"]], atol=0.01)


def test_an_estimator_s_sample_weight_is_a_count_that_may_be_a_fraction(table):
    def errors(scale, **options):
        return GLMClassifier(**options).fit(table[["x"]], table.y, sample_weight=scale * table.w).fit_.bse

    assert_allclose(errors(1), 2 * errors(4))
    assert_allclose(errors(1, cov_type="HC0"), errors(4, cov_type="HC0"))
