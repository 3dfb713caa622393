"""Surveys, subsets and clusters two ways, against R and closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.models.rows import folds
from tests.data import R_DESIGNS

PEOPLE = pd.DataFrame(R_DESIGNS["people"])
DESIGN = gs.Survey("w", strata="stratum", psu="psu", fpc="units")


@pytest.mark.parametrize(
    ("case", "outcome", "options"),
    [
        ("logit", "y", {"family": "binomial"}),
        ("probit", "y", {"family": "binomial", "link": "probit"}),
        ("poisson", "count", {"family": "poisson"}),
        ("domain", "y", {"family": "binomial", "subset": "older"}),
    ],
)
def test_a_survey_fit_is_svyglms(case, outcome, options):
    fit = gs.glm(f"{outcome} ~ x + g", PEOPLE, survey=DESIGN, **options)
    expected = R_DESIGNS[case]
    for name in ("params", "bse", "pvalues", "df_resid"):
        assert_allclose(getattr(fit, name), expected[name], rtol=1e-5)
    assert gs.anova(fit).loc["g", "p_value"] == pytest.approx(expected["term_p"], rel=1e-5)
    assert gs.crosscheck(fit).agrees
    assert "lone_strata" in [note.code for note in fit.findings]


def test_an_ordinal_fit_is_svyolrs():
    fit = gs.ordinal("grade ~ x + g", PEOPLE, survey=DESIGN)
    assert_allclose(
        [fit.params, fit.bse], [R_DESIGNS["ordinal"][name][:3] for name in ("params", "bse")], rtol=1e-3
    )


def test_two_classes_of_a_multinomial_fit_are_the_logistic_one():
    for design in (DESIGN, gs.Survey("w", strata="stratum")):
        classes, binary = (call("y ~ x + g", PEOPLE, survey=design) for call in (gs.multinomial, gs.logit))
        assert_allclose(classes.pvalues.iloc[:, 0], binary.pvalues, rtol=1e-6)


def test_arrays_and_the_order_of_the_rows_change_nothing():
    rows = PEOPLE.sample(frac=1, random_state=0)
    design = gs.Survey(rows.w.to_numpy(), strata=rows.stratum.astype(str), psu=rows.psu, fpc=rows.units)
    fit = gs.logit("y ~ x + g", rows, survey=design, subset=rows.older)
    assert_allclose(fit.bse, R_DESIGNS["domain"]["bse"], rtol=1e-5)


def test_rows_with_a_missing_value_stay_in_the_design():
    fit = gs.logit("y ~ x + g", PEOPLE.assign(x=PEOPLE.x.where(PEOPLE.older)), survey=DESIGN)
    assert_allclose(fit.bse, R_DESIGNS["domain"]["bse"], rtol=1e-5)


def test_a_subset_of_plain_rows_is_a_filter():
    fit = gs.logit("y ~ ns(x, 3)", PEOPLE, subset="older")
    assert_allclose(fit.bse, gs.logit("y ~ ns(x, 3)", PEOPLE[PEOPLE.older]).bse)
    assert (fit.rows.outside, fit.rows.missing) == ((~PEOPLE.older).sum(), 0)


def test_likelihoods_are_not_shown_for_a_survey():
    small, large = (gs.logit(formula, PEOPLE, survey=DESIGN) for formula in ("y ~ x", "y ~ x + g"))
    assert gs.compare(small, large)[["llf", "aic", "bic", "p_value"]].isna().all(axis=None)
    assert "AIC" not in f"{large} {gs.goodness_of_fit(large)}"


def test_the_error_of_the_auc_follows_the_strata():
    """It is near the jackknife's, which leaves out one unit at a time."""
    rows = PEOPLE[PEOPLE.stratum < 8].assign(p=lambda d: 1 / (1 + np.exp(-d.x)))
    design = gs.Survey(rows.w, strata=rows.stratum, psu=rows.psu)
    found = gs.calibration(rows.y, rows.p, survey=design).auc
    squares = 0
    for stratum, psu in rows.groupby(["stratum", "psu"]).groups:
        weights = rows.w * np.where(rows.stratum == stratum, 1.5 * (rows.psu != psu), 1)
        squares += (
            gs.calibration(rows.y, rows.p, var_weights=weights, cov_type="HC0").auc.estimate - found.estimate
        ) ** 2
    assert found.std_error == pytest.approx((squares * 2 / 3) ** 0.5, rel=0.05)


def test_resamples_and_folds_draw_whole_units_within_strata():
    sample = gs.logit("y ~ x", PEOPLE, survey=DESIGN).sample
    units = [PEOPLE.stratum, PEOPLE.psu]
    for frequencies in folds.resamples(sample, 5, 0):
        by_unit = pd.Series(frequencies).groupby(units)
        assert (by_unit.nunique() == 1).all()
        assert by_unit.first().groupby(level=0).sum().tolist() == [3] * 8 + [1]
    for held in folds.held_out(sample, 3, 0, is_stratified=True):
        assert pd.Series(held).groupby(units).first().groupby(level=0).sum()[:8].tolist() == [1] * 8


def test_a_design_with_too_few_units_gives_no_tests():
    fit = gs.logit("y ~ x + g + C(wave)", PEOPLE[PEOPLE.stratum < 2], survey=DESIGN)
    assert fit.pvalues.isna().all()
    assert "4 degrees of freedom" in " ".join(fit.notes)


def test_clusters_two_ways_are_vcovcls():
    for groups in (["stratum", "wave"], PEOPLE[["wave", "stratum"]], (PEOPLE.wave, "stratum")):
        fit = gs.logit("y ~ x + g", PEOPLE, groups=groups)
        assert_allclose(fit.bse, R_DESIGNS["two_way"]["bse"], rtol=1e-6)
    assert fit.coefs.df == 5
    assert gs.crosscheck(fit).agrees


def test_a_negative_two_way_variance_gives_no_error():
    fit = gs.ols("count ~ x + C(wave) + C(stratum)", PEOPLE, groups=["stratum", "wave"])
    assert fit.bse.isna().any()
    assert not (fit.bse == 0).any()
    assert "negative variance" in " ".join(fit.notes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"survey": DESIGN, "groups": "wave"}, "own weights and clusters"),
        ({"survey": DESIGN, "cov_type": "HC0"}, "sets its errors"),
        ({"survey": "w"}, "gs.Survey"),
        ({"survey": gs.Survey("w", strata="stratum", fpc="units")}, "units in its population"),
        ({"survey": gs.Survey("w", strata="stratum", psu="psu", fpc=PEOPLE.wave + 50)}, "only some rows"),
        ({"survey": gs.Survey("w", strata="stratum", psu="stratum")}, "one sampling unit in each"),
        ({"subset": "wave"}, "true or false"),
        ({"subset": PEOPLE.wave > 9}, "outside the subset"),
        ({"groups": ["wave", "psu", "stratum"]}, "one way or two"),
    ],
)
def test_a_design_that_cannot_be_is_refused(options, words):
    with pytest.raises(gs.InputError, match=words):
        gs.logit("y ~ x", PEOPLE, **options)
