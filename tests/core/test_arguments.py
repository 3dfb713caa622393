"""One value stands for a list of it, and a whole number is whole in any type."""

import numpy as np
import pandas as pd
import pytest

import glmstats as gs
from glmstats.core.intervals import Test


@pytest.fixture(scope="module")
def fit():
    return gs.logit("vote ~ age + party", gs.datasets.election())


@pytest.mark.parametrize("value", ["40", 40, [40], np.array([40.0])])
def test_one_value_for_adjusted_risks(fit, value):
    risks = gs.adjusted_risks(fit, "age", value)["estimate"]
    expected = fit.predict(gs.datasets.election().assign(age=40)).mean()
    assert risks.to_dict() == pytest.approx({"risk[40]": expected})


def test_whole_numbers_of_any_type(fit):
    assert gs.goodness_of_fit(fit, groups=np.int64(5)).hosmer_lemeshow.df == 3
    assert gs.crosscheck(fit, max_rows=200.0).rows == 200
    assert "by 2 bootstrap resamples and 3-fold" in gs.validate(fit, resamples=2.0, folds=3.0).title
    assert str(gs.glm_cv(fit.formula, gs.datasets.election(), family="binomial", folds=3.0)).startswith(
        "3-fold"
    )


def test_bad_names_and_seeds_are_refused(fit):
    with pytest.raises(gs.InputError, match="names takes a list of texts"):
        gs.profile_intervals(fit, names=[1])
    with pytest.raises(gs.InputError, match="seed"):
        gs.residuals(fit, "quantile", seed=-1)


def test_two_columns_of_probabilities_may_begin_with_a_gap():
    p = np.array([[np.nan, np.nan], [0.9, 0.1], [0.6, 0.4], [0.65, 0.35], [0.2, 0.8]])
    assert gs.calibration([0, 0, 0, 1, 1], p).auc.estimate == 0.75


def test_a_z_test_prints_as_one():
    assert str(Test.normal(-2.0)) == "z = -2.000, p = 0.046"


def test_chi_square_on_an_estimated_scale_is_flagged_in_few_rows():
    voters = gs.datasets.election()
    few, many = (gs.anova(gs.ols("income ~ age", rows)).footnotes for rows in (voters[::100], voters))
    assert "On 8 degrees of freedom" in few[0]
    assert not many


def test_a_pooled_r_squared_is_that_of_the_deviances_beside_it():
    voters = gs.datasets.election()
    gappy = voters.assign(age=voters.age.mask(voters.index % 2 == 0))
    fit = gs.ols("income ~ age + conservatism", gappy, missing=gs.Impute(m=5))
    explained = 1 - np.mean([each.deviance for each in fit.imputations]) / fit.null_deviance
    assert float(dict(fit.facts().rows)["R²"]) == pytest.approx(explained, rel=1e-3)
    assert gs.goodness_of_fit(fit).r_squared == pytest.approx(explained)


def test_an_outcome_takes_a_name_that_no_column_has():
    x = pd.DataFrame({"y": [0, 1, 2, 4], "y_": [1, 0, 1, 3]})
    assert gs.glm_arrays(x, [1, 2, 4, 3], family="poisson").formula == "y__ ~ y + y_"


@pytest.mark.parametrize(
    ("call", "option", "value"),
    [
        (gs.effects, "level", "0.9"),
        (gs.effects, "crude", "False"),
        (gs.effects, "at", ["age"]),
        (gs.effects, "variables", [1, 2]),
        (gs.adjusted_risks, "variable", ["age"]),
        (gs.importance, "reference", pd.Series([1.0, 2.0])),
        (gs.Fit.coefficients, "level", [0.9]),
        (gs.Fit.save, "path", 3),
        (gs.plot.qq, "ax", "age"),
        (lambda fit, **options: gs.subgroups(fit, "age", **options), "by", pd.Series([1, 2])),
        (
            lambda fit, **options: gs.glm("age ~ 1", gs.datasets.election(), family="tweedie", **options),
            "power",
            "1.5",
        ),
        (lambda fit, **options: gs.Undersample(**options), "correct", "no"),
    ],
)
def test_an_argument_of_a_wrong_kind_is_named(fit, call, option, value):
    with pytest.raises(gs.InputError, match=f"^{option} takes "):
        call(fit, **{option: value})


def test_another_failure_is_not_blamed_on_a_good_argument(fit):
    with pytest.raises(gs.InputError, match="'height' is not a predictor"):
        gs.effects(fit, variables=("height",), level=np.float32(0.9), per=np.int64(10))
