"""The audit, on rows whose true probabilities are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, ndtr
from scipy.stats import ncx2

import glmstats as gs
from glmstats.auditing.bounds import _noncentralities
from tests.data import drawn, linear, repeated

FORMULA = "y ~ a + b + c + g"
DEFAULT = "default ~ balance + income + student"
DEFECTS = {
    "curve": (lambda d: linear(d) + 0.4 * d.c**2, "nonlinearity", {"c"}),
    "product": (lambda d: linear(d) + 0.6 * d.a * d.c, "interaction", {"a", "c"}),
    "slope by level": (lambda d: linear(d) + 1.2 * d.c * (d.g == "r"), "interaction", {"c", "g"}),
    "label noise": (lambda d: logit(0.12 + 0.76 * expit(4 * linear(d))), "link", set()),
    "wave": (lambda d: linear(d) + 0.7 * np.sin(15 * d.b), "nonlinearity", {"b"}),
    "spike": (lambda d: linear(d) + 3 * (abs(d.c - 0.4) < 0.04), "nonlinearity", {"c"}),
    "chequers": (
        lambda d: linear(d) + 0.6 * np.sign(np.sin(4 * d.a) * np.sin(4 * d.c)),
        "interaction",
        {"a", "c"},
    ),
}


def true_error(truth, stated):
    gap = logit(stated) - logit(truth)
    return np.exp(np.sqrt(np.average(gap**2, weights=(stated - truth) / gap)))


def causes(audit):
    return [finding.cause for finding in audit.findings]


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_material_defect_is_refuted_named_and_measured(defect):
    truth, cause, terms = DEFECTS[defect]
    rows = drawn(1, 20_000, truth)
    fit = gs.logit(FORMULA, rows)
    audit = gs.audit(fit)
    assert (audit.verdict, audit.findings[0].cause, set(audit.findings[0].terms)) == ("refuted", cause, terms)
    assert audit.error.low <= true_error(rows.p, fit.fittedvalues) <= audit.error.high


@pytest.mark.parametrize("defect", ["curve", "product", "slope by level"])
def test_the_suggested_formula_repairs_the_model(defect):
    rows = drawn(2, 20_000, DEFECTS[defect][0])
    assert (
        gs.audit(gs.logit(gs.audit(gs.logit(FORMULA, rows)).findings[0].formula, rows)).verdict == "supported"
    )


def test_a_suggested_formula_keeps_quoted_names_factors_and_offsets():
    rows = drawn(2, 9000, DEFECTS["curve"][0]).rename(columns={"c": "body mass", "y": "is ill"})
    audit = gs.audit(gs.logit("`is ill` ~ a + `body mass` + C(g) + offset(-b / 2)", rows))
    assert audit.findings[0].formula == "`is ill` ~ a + s(`body mass`) + C(g) + offset(-b / 2)"


@pytest.mark.parametrize(
    "defect",
    [
        lambda d: 0.3 * d.a * d.b * d.c,
        lambda d: 0.2 * (d.c**2 - 1) * d.b,
        lambda d: 0.36 * np.sin(12 * d.c),
    ],
    ids=["three-way", "curved product", "wave"],
)
def test_a_defect_just_beyond_the_tolerance_is_not_supported(defect):
    for seed in range(3):
        rows = drawn(seed, 6000, lambda d: 0.6 * d.a - 0.5 + defect(d))
        fit = gs.logit("y ~ a + b + c", rows)
        assert 1.25 < true_error(rows.p, fit.fittedvalues) < 1.4
        assert gs.audit(fit).verdict != "supported"


@pytest.mark.parametrize(("statistic", "df"), [(12, 1), (30, 7), (30, 30), (400, 200), (5000, 40)])
def test_the_bounds_on_a_noncentrality_are_near_the_exact_ones(statistic, df):
    bounds = _noncentralities(statistic, df)
    levels = (np.arange(len(bounds)) + 0.5) / len(bounds)
    assert_allclose(ncx2.sf(statistic, df, bounds[bounds > 0]), levels[bounds > 0], atol=0.02)


def test_two_defects_are_both_named():
    rows = drawn(3, 20_000, lambda d: linear(d) + 0.4 * d.c**2 + 0.5 * d.a * d.b)
    assert {each.terms for each in gs.audit(gs.logit(FORMULA, rows)).findings} == {("c",), ("a", "b")}


@pytest.mark.parametrize(
    "audited",
    [
        lambda rows: gs.audit(gs.logit(FORMULA, rows)),
        lambda rows: gs.audit(gs.logit(FORMULA, rows, method="firth")),
        lambda rows: gs.audit_predictions(rows.y, rows.p, rows[list("abcg")]),
        lambda rows: gs.audit(
            gs.logit(FORMULA, rows, var_weights=np.exp(1 + np.cos(rows.index) / 2), cov_type="HC0")
        ),
        lambda rows: gs.audit(gs.logit(FORMULA, pd.concat([rows] * 3).reset_index(), groups="index")),
    ],
    ids=["plain", "firth", "held out", "sampling weights", "clusters of copies"],
)
def test_a_right_model_seldom_raises_an_alarm(audited):
    # At a true rate of 5%, more than 12 alarms in 100 has a chance of 0.15%.
    assert sum(audited(drawn(seed, 400, linear)).p_value < 0.05 for seed in range(100)) <= 12


def test_weights_that_follow_the_outcome_are_taken_at_their_word():
    rows, new = (drawn(seed, 10_000, linear) for seed in (10, 11))
    fit = gs.logit(FORMULA, rows.assign(weight=1 + 2 * rows.y), var_weights="weight", cov_type="HC0")
    assert gs.audit(fit).verdict == "supported"
    assert gs.audit(fit, new.assign(weight=1 + 2 * new.y)).verdict == "supported"
    unweighted = gs.audit(fit, new)
    assert (unweighted.verdict, causes(unweighted)[0]) == ("refuted", "base_rate")


def test_the_alphabet_does_not_choose_the_event_against_the_probabilities():
    rows = drawn(3, 2000, linear)
    state = np.where(rows.y, "ill", "well")
    with pytest.raises(gs.InputError, match='event="ill"'):
        gs.audit_predictions(state, rows.p)
    assert gs.audit_predictions(state, rows.p, event="ill").verdict != "refuted"
    assert gs.audit_predictions(state, 1 - rows.p).outcome.endswith("well")


def test_harmless_misfit_is_found_but_supported():
    rows = drawn(4, 300_000, lambda d: linear(d) + 0.05 * d.a**2)
    audit = gs.audit(gs.logit(FORMULA, rows))
    assert (audit.verdict, audit.findings[0].terms, audit.p_value < 1e-3) == ("supported", ("a",), True)
    assert "too small to matter" in str(audit)
    assert "No audit can see" in str(audit)
    assert gs.audit(gs.logit(FORMULA, rows), tolerance=1.02).verdict == "refuted"


@pytest.mark.parametrize("base", [-0.5, -4])
def test_thinning_measures_the_same_error(monkeypatch, base):
    rows = drawn(5, 60_000, lambda d: base + 0.6 * d.a + 0.5 * d.a * d.b)
    fit = gs.logit(FORMULA, rows)
    monkeypatch.setattr("glmstats.auditing.rows._MOST_ROWS", 8000)
    audit = gs.audit(fit)
    assert "of the rows, drawn" in str(audit)
    assert audit.error.estimate == pytest.approx(true_error(rows.p, fit.fittedvalues), rel=0.08)
    assert_allclose(gs.audit(gs.logit(FORMULA, rows[::-1])).error, audit.error, rtol=1e-3)


def test_the_rows_asked_for_decide_it():
    audit = gs.audit(gs.logit(FORMULA, drawn(6, 1200, linear)))
    assert (audit.verdict, audit.findings) == ("inconclusive", ())
    verdicts = [
        gs.audit(gs.logit(FORMULA, drawn(seed, int(1.5 * (1200 + audit.more_rows)), linear))).verdict
        for seed in range(10)
    ]
    assert verdicts.count("supported") >= 7


def test_too_few_events_are_overfitting(births):
    audit = gs.audit(gs.logit("low ~ age + lwt + C(race) + smoke + ht + ui", births))
    assert (audit.verdict, causes(audit)) == ("refuted", ["overfitting"])
    assert (audit.diagnosis, "too few" in audit.sentences[0]) == ("imprecise", True)


def test_order_units_frequencies_and_grouping_change_nothing(table):
    table = table.assign(x=table.x.round(1), n=table.n * 3)
    every = repeated(table)
    grouped = every.groupby(["x", "g"]).y.agg(events="sum", trials="size").reset_index()
    expected = gs.audit(gs.logit("y ~ x + g", every))
    for fit in (
        gs.logit("y ~ x + g", every.sample(frac=1, random_state=0)),
        gs.logit("y ~ x + g", every.assign(x=1e9 + 1e3 * every.x)),
        gs.logit("y ~ x + g", table, freq_weights="n"),
        gs.logit("cbind(events, trials - events) ~ x + g", grouped),
    ):
        audit = gs.audit(fit)
        assert_allclose([audit.p_value, *audit.error], [expected.p_value, *expected.error], rtol=2e-3)


@pytest.mark.parametrize(
    ("link", "inverse"), [("probit", ndtr), ("cloglog", lambda eta: -np.expm1(-np.exp(eta)))]
)
def test_another_link_is_supported_where_it_is_right(link, inverse):
    rows = drawn(7, 30_000, lambda d: logit(np.clip(inverse(1.3 * linear(d)), 1e-12, 1 - 1e-12)))
    assert gs.audit(gs.logit(FORMULA, rows, link=link)).verdict == "supported"
    assert f'link="{link}"' in gs.audit(gs.logit(FORMULA, rows)).findings[0].remedy


def test_a_wrong_offset_is_found():
    rows = drawn(8, 20_000, linear)
    assert gs.audit(gs.logit("y ~ b + g + offset(0.8 * a)", rows)).verdict == "supported"
    audit = gs.audit(gs.logit("y ~ b + g + offset(2 * a)", rows))
    assert (audit.verdict, audit.findings[0].terms) == ("refuted", ("the offset",))


def test_separation_forbids_support():
    rows = drawn(9, 20_000, linear)
    rows.loc[rows.index[rows.y == 0][:5], "g"] = "rare"
    audit = gs.audit(gs.logit(FORMULA, rows))
    assert (audit.verdict, causes(audit)[0], audit.findings[0].terms) == (
        "inconclusive",
        "separation",
        ("g",),
    )
    assert gs.audit(gs.logit("I(a > b) ~ a + b", rows[:200])).verdict == "refuted"


def test_clusters_can_refute_but_not_support():
    options = {"groups": np.arange(20_000) // 10}
    audit = gs.audit(gs.logit(FORMULA, drawn(1, 20_000, linear), **options))
    assert (audit.verdict, audit.diagnosis) == ("inconclusive", "sound")
    assert gs.audit(gs.logit(FORMULA, drawn(1, 20_000, DEFECTS["curve"][0]), **options)).verdict == "refuted"


def test_the_error_allows_for_ten_clusters():
    cluster = np.arange(5000) % 10
    errors = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=5000)
        y = rng.random(5000) < ndtr(0.4 * x + rng.normal(0, 0.75, 10)[cluster])
        fit = gs.logit("y ~ x", {"x": x, "y": y}, link="probit", groups=cluster)
        truth = true_error(ndtr(0.4 * x / np.hypot(1, 0.75)), fit.fittedvalues)
        errors.append([truth, *gs.audit(fit).error])
    truth, estimate, low, high = np.log(errors).T
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert np.sqrt(np.mean(estimate**2) / np.mean(truth**2)) == pytest.approx(1, abs=0.3)


def test_a_balanced_subsample_is_flagged_refuted_and_repaired(default):
    full = gs.calibration(gs.logit(DEFAULT, default)).brier.score
    ratios = []
    for seed in range(9):
        balanced = default.groupby("default").sample(333, random_state=seed)
        fit = gs.logit(DEFAULT, balanced)
        fitted = gs.audit(fit)
        everyone = gs.audit(fit, default)
        assert (causes(fitted)[0], fitted.verdict != "supported") == ("base_rate", True)
        assert (everyone.verdict, causes(everyone)[0]) == ("refuted", "base_rate")
        ratios.append(gs.calibration(gs.recalibrate(fit, prevalence=0.0333), default).brier.score / full)
    assert np.median(ratios) < 1.03
    assert gs.audit(fit, prevalence=0.0333).verdict == "refuted"
    assert "base_rate" not in causes(gs.audit(fit, prevalence=0.5))
    assert "base_rate" not in causes(gs.audit(gs.logit(DEFAULT, balanced, sampling=gs.CaseControl(0.0333))))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"alpha": 0.3, "l1_ratio": 0}, "shrinkage"),
        ({"solver": gs.GradientDescent(learning_rate=0.1, max_iter=25)}, "shrinkage"),
        ({"sampling": gs.Undersample(correct=False)}, "base_rate"),
        ({"sampling": gs.Oversample(correct=False)}, "base_rate"),
    ],
)
def test_an_adjusted_fit_is_judged_on_its_own_and_on_new_rows(options, cause):
    rows, new = (drawn(seed, 10_000, lambda d: 1.5 * linear(d)) for seed in (10, 11))
    fit = gs.logit(FORMULA, rows, **options)
    for audit, data in ((gs.audit(fit), rows), (gs.audit(fit, new), new)):
        assert (audit.verdict, cause in causes(audit)) == ("refuted", True)
        assert audit.error.estimate == pytest.approx(true_error(data.p, fit.predict(data)), rel=0.06)


@pytest.mark.parametrize("options", [{"alpha": 1e-4}, {"solver": "sgd"}, {"sampling": gs.Undersample()}])
def test_a_harmless_adjustment_is_supported(options):
    assert gs.audit(gs.logit(FORMULA, drawn(12, 20_000, linear), **options)).verdict == "supported"


def test_more_columns_than_rows_asks_for_held_out_rows():
    x = np.random.default_rng(0).normal(size=(60, 200))
    audit = gs.audit(gs.glm_arrays(x, x[:, 0] > 0.2, family="binomial", alpha=0.05))
    assert (audit.verdict, "held-out" in audit.notes[-1]) == ("inconclusive", True)


def test_a_wide_model_and_a_large_factor_are_searched():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 70))
    y = rng.random(20_000) < expit(x[:, 0] - 0.5 + 0.6 * x[:, 40] * x[:, 63])
    assert set(gs.audit(gs.glm_arrays(x, y, family="binomial")).findings[0].terms) == {"x41", "x64"}
    shop = rng.integers(150, size=20_000)
    rows = {
        "x": x[:, 0],
        "shop": shop,
        "y": rng.random(20_000) < expit(rng.normal(0, 0.6, 150)[shop] * x[:, 0] - 0.4),
    }
    audit = gs.audit(gs.logit("y ~ x + C(shop)", rows))
    assert (audit.verdict, set(audit.findings[0].terms)) == ("refuted", {"x", "shop"})


@pytest.mark.parametrize(
    ("slope", "shift", "cause"), [(2, 0, "overfitting"), (0.4, -0.3, "shrinkage"), (1, 1, "base_rate")]
)
def test_any_predictions_are_measured(slope, shift, cause):
    rows = drawn(13, 20_000, linear)
    stated = expit(shift + slope * logit(rows.p))
    audit = gs.audit_predictions(rows.y, stated)
    assert (audit.verdict, causes(audit)[0]) == ("refuted", cause)
    assert audit.error.low <= true_error(rows.p, stated) <= audit.error.high


def test_errors_that_cancel_show_only_with_features():
    rows = drawn(14, 20_000, lambda d: d.a * np.sign(d.b) - 0.3)
    stated = np.full(20_000, rows.y.mean())
    blind = gs.audit_predictions(rows.y, stated)
    assert (blind.verdict, "No predictors were given" in str(blind)) == ("supported", True)
    features = rows[list("abc")].assign(c=rows.c.where(rows.c > -1))
    assert set(gs.audit_predictions(rows.y, stated, features).findings[0].terms) == {"a", "b"}


def test_a_certainty_that_fails_is_refuted():
    rows = drawn(15, 2000, linear)
    audit = gs.audit_predictions(rows.y, rows.p.where(rows.index != rows.y.idxmax(), 0))
    assert (audit.verdict, audit.error.estimate) == ("refuted", np.inf)


def test_missing_features_are_filled_as_in_repeated_rows():
    rows = drawn(1, 2500, DEFECTS["curve"][0])
    rows = rows.assign(stated=expit(linear(rows)), c=rows.c.where(rows.b > -0.5), n=1 + 3 * (rows.c > 0))
    every = repeated(rows)
    weighted = gs.audit_predictions(rows.y, rows.stated, rows[list("abc")], freq_weights=rows.n)
    assert_allclose(weighted.error, gs.audit_predictions(every.y, every.stated, every[list("abc")]).error)


def test_certain_outputs_are_counted_as_in_repeated_rows():
    rows = drawn(15, 500, linear).assign(n=3)
    rows.loc[:9, "p"] = 0
    every = repeated(rows)
    weighted = gs.audit_predictions(rows.y, rows.p, freq_weights=rows.n)
    assert weighted.findings[0].description == gs.audit_predictions(every.y, every.p).findings[0].description


def test_leverage_under_sampling_weights_is_that_of_repeated_rows():
    rows = drawn(1, 600, DEFECTS["curve"][0])
    rows = rows.assign(n=1 + rows.index % 4, weight=np.exp(np.cos(rows.index)))
    options = {"var_weights": "weight", "cov_type": "HC0"}
    weighted = gs.audit(gs.logit(FORMULA, rows, freq_weights="n", **options))
    expected = gs.audit(gs.logit(FORMULA, repeated(rows), **options))
    assert_allclose([weighted.p_value, *weighted.error], [expected.p_value, *expected.error], rtol=1e-6)


def test_outputs_whose_information_underflows_are_refuted():
    audit = gs.audit_predictions(drawn(15, 200, linear).y, np.full(200, 1e-320))
    assert (audit.verdict, audit.error.estimate) == ("refuted", np.inf)


def test_held_out_rows_in_the_wrong_units_are_refuted():
    rows, new = (drawn(seed, 200, linear) for seed in (7, 8))
    audit = gs.audit(gs.logit("y ~ 0 + a", rows), new.assign(a=1e7 * new.a))
    assert (audit.verdict, audit.error.estimate) == ("refuted", np.inf)


def test_a_calibration_line_that_cannot_be_fitted_does_not_stop_the_audit():
    rows = drawn(186, 8, linear)
    assert gs.audit_predictions(rows.y, expit(1000 * rows.a)).verdict == "refuted"


def test_own_rows_are_known_when_passed_as_new(tmp_path):
    rows = drawn(16, 1500, linear)
    fit = gs.logit(FORMULA, rows)
    fit.save(tmp_path / "model.json")
    for model in (fit, gs.load(tmp_path / "model.json")):
        audit = gs.audit(model, rows[::-1])
        assert not audit.is_held_out
        assert_allclose(audit.error, gs.audit(fit).error, rtol=1e-4)
        assert gs.calibration(model, rows).slope is None


def test_many_classes_are_audited_one_by_one():
    rng = np.random.default_rng(0)
    rows = drawn(17, 20_000, linear)
    scores = np.column_stack([0 * rows.a, rows.a - 0.3, 0.5 * rows.b**2 - 1]) + rng.gumbel(size=(20_000, 3))
    rows["y"] = np.array(["u", "v", "w"])[scores.argmax(axis=1)]
    audit = gs.audit(gs.multinomial("y ~ a + b", rows))
    assert (audit.verdict, list(audit.by_class), audit.by_class["w"].findings[0].terms) == (
        "refuted",
        ["u", "v", "w"],
        ("b",),
    )
    assert gs.audit(gs.multinomial("y ~ a + I(b**2)", rows[:15_000]), rows[15_000:]).verdict != "refuted"
    assert gs.audit(gs.multinomial("y ~ a + I(b**2)", rows)).verdict == "supported"
    assert gs.audit(gs.ordinal("y ~ a + I(b**2)", rows, order=["u", "v", "w"])).verdict == "refuted"
    rows["grade"] = np.digitize(rows.a + rng.logistic(size=20_000), [-1, 1])
    assert gs.audit(gs.ordinal("grade ~ a", rows)).verdict == "supported"
    assert "votes are not" in str(gs.audit(gs.multiclass("y ~ a + b", rows[:3000]))).replace("\n", " ")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda t: gs.audit(gs.ols("level ~ x", t)), "binomial"),
        (lambda t: gs.audit(gs.logit("y ~ x", t), tolerance=0.2), "above 1"),
        (lambda t: gs.audit(gs.logit("y ~ x", t), t.drop(columns="y")), "no column 'y'"),
        (lambda t: gs.audit(gs.logit("y ~ x", t), t.assign(y=t.g)), "does not know"),
        (lambda t: gs.audit(gs.logit("y ~ x", t), t[t.y == 1]), "both outcomes"),
        (lambda t: gs.audit(gs.logit("y ~ x", t), prevalence=3), "between 0 and 1"),
        (lambda t: gs.audit_predictions(t.y, 100 * expit(t.x)), "percentages"),
        (lambda t: gs.audit_predictions(t.y, expit(t.x).to_numpy()[:5]), "5 values for 300"),
        (lambda t: gs.audit_predictions(t.y, expit(t.x), t[["z"]].to_numpy()[:9]), "9 rows"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(table, call, words):
    with pytest.raises(gs.InputError, match=words):
        call(table)


def test_many_rows_with_factors_are_audited():
    frame = drawn(0, 200_000, linear)
    assert gs.audit(gs.logit("y ~ a + b + g", frame)).verdict == "supported"
    assert gs.audit(gs.logit("y ~ a + b + g", frame), frame.assign(a=frame.a / 2)).verdict == "refuted"
