"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import glmstats as gs
from glmstats.sklearn import GLMClassifier, GLMRegressor, SeparationWarning
from tests.data import drawn


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "estimator",
    [GLMClassifier(), GLMClassifier(alpha=0.01), GLMRegressor(), GLMRegressor("poisson", alpha=0.01)],
    ids=str,
)
def test_the_estimator_checks_pass(estimator):
    assert sum(each["status"] == "passed" for each in check_estimator(estimator)) > 50


@pytest.mark.parametrize("outcome", ["y", "h"])
def test_probabilities_and_coefficients_match_scikit_learns(table, outcome):
    x = table[["x", "z"]]
    ours = GLMClassifier().fit(x, table[outcome], table.w)
    theirs = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(x, table[outcome], table.w)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-8)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert gs.odds_ratios(ours.fit_)["variable"].unique().tolist() == ["x", "z"]


def test_an_exposure_gives_rates(table):
    x = table[["x", "z"]]
    theirs = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(
        x, table["count"] / table.w, table.w
    )
    assert_allclose(
        GLMRegressor("poisson").fit(x, table["count"], exposure=table.w).predict(x), theirs.predict(x)
    )


def test_a_pipeline_can_be_searched_and_exposes_its_fit(pima):
    x, y = pima[0].drop(columns="type"), pima[0]["type"]
    pipeline = make_pipeline(StandardScaler(), GLMClassifier()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"glmclassifier__alpha": [0, 5]}, scoring="neg_log_loss").fit(x, y)
    assert_allclose(
        search.best_estimator_[-1].fit_.pvalues[1:], gs.logit("type ~ .", pima[0]).pvalues[1:], rtol=1e-5
    )


def test_separation_warns_and_still_predicts(iris):
    with pytest.warns(SeparationWarning, match="ridge"):
        model = GLMClassifier().fit(iris.iloc[::2, :4], iris.Species[::2])
    assert model.score(iris.iloc[1::2, :4], iris.Species[1::2]) > 0.93


@pytest.mark.parametrize("options", [{"cov_type": "HC0"}, {"groups": "income"}])
def test_robust_errors_in_options_make_the_weights_sampling_weights(options):
    voters = gs.datasets.election()
    weights = 1 + 10.0 * voters.tv_news
    fitted = (
        GLMRegressor(formula="age + income", options=options)
        .fit(voters[["age", "income"]], voters.conservatism, weights)
        .fit_
    )
    expected = gs.ols("conservatism ~ age + income", voters, var_weights=weights, **options)
    assert_allclose(fitted.bse, expected.bse)
    assert fitted.nobs == len(voters)


def test_many_classes_score_alike_by_formula_and_by_matrix():
    voters = gs.datasets.election()
    x = voters[["age", "income"]]
    by_matrix, by_formula = (
        GLMClassifier(formula=each).fit(x, voters.party) for each in (None, "age + income")
    )
    assert_allclose(by_formula.decision_function(x), by_matrix.decision_function(x), atol=1e-9)


@pytest.mark.parametrize("outcome", ["y", "h"])
def test_coef_follows_the_columns_of_x_and_not_the_formula(table, outcome):
    x = table[["x", "size", "z"]]
    ours = GLMClassifier(formula="z + x").fit(x, table[outcome])
    theirs = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(
        x[["x", "z"]], table[outcome]
    )
    assert_allclose(ours.coef_, np.insert(theirs.coef_, 1, 0, axis=1), atol=1e-7)


def test_a_regressors_coef_gives_its_predictions(table):
    x = table[["z", "x"]].to_numpy()
    model = GLMRegressor(formula="x2 + x1").fit(x, table.level)
    assert_allclose(x @ model.coef_ + model.intercept_, model.predict(x))


@pytest.mark.parametrize("formula", ["x + g", "ns(x, 2)", "x * z", "log(size)", "x + (1 | g)"])
def test_a_model_that_is_not_one_slope_a_column_has_no_coef(table, formula):
    model = GLMRegressor(formula=formula).fit(table[["x", "z", "size", "g"]], table.level)
    with pytest.raises(AttributeError, match=r"fit_\.params"):
        _ = model.coef_


@pytest.mark.parametrize("total", [1, 0.3])
@pytest.mark.parametrize("formula", ["ns(x, 4)", "rcs(x, 4)", "qcut(x, 4)", "scale(x)", "s(x)"])
def test_equal_shares_as_weights_change_nothing(table, formula, total):
    x = table[["x"]]
    plain = GLMRegressor(formula=formula).fit(x, table.level)
    weighted = GLMRegressor(formula=formula).fit(x, table.level, np.full(len(x), total / len(x)))
    assert_allclose(weighted.fit_.params, plain.fit_.params, atol=1e-7)


@pytest.mark.parametrize("estimator", [GLMClassifier, GLMRegressor])
def test_monotone_takes_names_or_positions(estimator):
    rows = drawn(0, 600, lambda each: each.b**2 - each.b + each.a - 1)
    x = rows[["a", "b"]]
    grid = pd.DataFrame({"a": 0.0, "b": np.linspace(-3, 3, 100)})
    named = estimator(refine=True, monotone={"b": -1}).fit(x, rows.y)
    placed = estimator(refine=True, monotone={1: -1}).fit(x.to_numpy(), rows.y)
    along = named.fit_.predict(grid)
    assert np.diff(along).max() < 1e-12
    assert_allclose(placed.fit_.predict(grid.set_axis(["x1", "x2"], axis=1)), along)
    with pytest.raises(gs.InputError, match="refine=True"):
        estimator(monotone={"b": -1}).fit(x, rows.y)
    with pytest.raises(gs.InputError, match="2 is not one"):
        estimator(refine=True, monotone={2: 1}).fit(x, rows.y)
