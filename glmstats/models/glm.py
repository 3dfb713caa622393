"""The calls that fit a model."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Unpack

from glmstats.core.arguments import ByRow, Data, Level, Predictors, Values
from glmstats.core.errors import check_names
from glmstats.engine.descent import GradientDescent
from glmstats.models.estimation import Request, fit_given
from glmstats.models.fit import Fit
from glmstats.models.other_packages import naming_counterparts
from glmstats.models.plan import GlmOptions
from glmstats.models.rows.missing import Impute, Missing
from glmstats.models.rows.options import Clusters, Survey
from glmstats.models.rows.preparation import Given
from glmstats.models.rows.reading import (
    check_formula_comes_first,
    check_keeps_intercept,
    is_streamed,
    read_arrays,
    read_either,
)
from glmstats.models.rows.resampling import Sampling
lazy from glmstats.models.imputation.fitting import auxiliary_roles, fit_imputed
lazy from glmstats.models.streaming.fitting import fit_streamed


def fit_data(first: Any, second: Any, request: Request, *, intercept: bool = True) -> Fit:
    """Fit a formula to a frame of any kind, or else a matrix to its outcome."""
    if is_streamed(second):
        check_keeps_intercept(intercept)
        return fit_streamed(first, second, request)
    return _fit_read(partial(read_either, first, second, intercept=intercept, is_wide=False), request)


def _fit_read(read: Callable[[Mapping[str, Any]], Given], request: Request) -> Fit:
    if not isinstance(request.missing, Impute):
        return fit_given(read(request.by_row), request)
    return fit_imputed(read({**request.by_row, **auxiliary_roles(request.missing)}), request, request.missing)


@naming_counterparts
def glm(
    formula: str,
    data: Data,
    *,
    family: str,
    link: str | None = None,
    power: float | None = None,
    theta: float | None = None,
    event: Level | None = None,
    var_weights: ByRow | None = None,
    freq_weights: ByRow | None = None,
    offset: ByRow | None = None,
    exposure: ByRow | None = None,
    cov_type: str | None = None,
    groups: Clusters | None = None,
    survey: Survey | None = None,
    subset: ByRow | None = None,
    missing: Missing = "drop",
    method: str = "ml",
    alpha: float = 0.0,
    l1_ratio: float | None = None,
    solver: str | GradientDescent = "auto",
    sampling: Sampling | None = None,
) -> Fit:
    """Fit a generalized linear model by maximum likelihood.

    Rows are taken as independent, unless ``groups`` clusters them. By default, rows with a missing value
    are dropped and counted in ``fit.rows``. Options that hold rows take a column's name or an array.

    Parameters
    ----------
    formula
        Such as ``"y ~ age + C(race) * smoke + ns(weight, 3)"``. With ``strata(set)``, a logistic model is
        conditional on matched sets.
    data
        A pandas, polars, Arrow or Dask table, or a dict of columns.
    family
        gaussian, binomial, poisson, gamma, inverse_gaussian, negative_binomial, tweedie,
        quasibinomial or quasipoisson.
    link
        identity, log, logit, probit, cloglog, cauchit, inverse, sqrt or inverse_squared.
        The default is R's, and log for the Tweedie.
    power, theta
        The Tweedie's variance power; and the negative binomial's theta, if it is not to be estimated.
    event
        The class of a binary outcome to model, in the binomial, Poisson or Gaussian family.
    var_weights, freq_weights
        A row's precision, or its number of trials; and how many whole times the row is repeated. With robust
        errors, ``var_weights`` are sampling weights, unless they are the trials of a proportion.
    offset, exposure
        Added to the linear predictor, the exposure as its logarithm.
    cov_type, groups
        ``"HC0"`` to ``"HC3"``. ``groups`` give bias-reduced cluster errors (CR2), or with ``"CR1"`` the
        classical ones. A pair of ``groups`` clusters both ways.
    survey, subset
        A ``Survey``'s design; and a true or false for each row. Rows outside the subset stay in the design.
    missing
        For predictors with gaps: ``"drop"`` the rows; ``"impute"``, or an ``Impute``, for effects; or
        ``"indicator"``, for predictions.
    method
        ``"ml"``, or ``"firth"`` for Firth's penalty, which keeps estimates finite under separation.
    alpha, l1_ratio
        The strength of an elastic net penalty, as glmnet defines it, and the lasso's share of it:
        1 by default, and 0 for ridge. A penalised fit has no standard errors.
    solver
        ``"irls"`` uses expected information and ``"newton"`` observed. ``"auto"`` reaches the same
        optimum with the least work. ``"gd"``, ``"sgd"``, ``"minibatch"`` or a ``GradientDescent``
        descend by the gradient alone.
    sampling
        ``Undersample()``, ``Oversample()`` or ``CaseControl(prevalence)``, for a binomial model.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    ConvergenceError
        If no optimum was reached.

    References
    ----------
    McCullagh and Nelder (1989), Generalized Linear Models, 2nd edition.

    Examples
    --------
    >>> import glmstats as gs
    >>> doctors = {"deaths": [101, 630], "smokes": [0, 1], "years": [39_220, 142_247]}
    >>> fit = gs.glm("deaths ~ smokes", doctors, family="poisson", exposure="years")
    >>> print(f"{gs.effects(fit).loc['smokes', 'estimate']:.2f}")
    1.72
    """
    request = Request.of_glm(locals())
    check_formula_comes_first(formula)
    return fit_data(formula, data, request)


def logit(formula: str, data: Data, **options: Unpack[GlmOptions]) -> Fit:
    """Fit a logistic regression. This is ``glm`` with the binomial family, and takes its options.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + education", gs.datasets.election())
    >>> fit.event
    'Dole'
    """
    return glm(formula, data, family="binomial", **options)


def ols(formula: str, data: Data, **options: Unpack[GlmOptions]) -> Fit:
    """Fit a linear regression by least squares. This is ``glm`` with the Gaussian family.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.ols("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 8]}).params.round(6).tolist()
    [0.5, 3.5]
    """
    return glm(formula, data, family="gaussian", **options)


@naming_counterparts
def glm_arrays(
    X: Predictors, y: Values, *, family: str, intercept: bool = True, **options: Unpack[GlmOptions]
) -> Fit:
    """Fit a generalized linear model to a matrix. The options are those of ``glm``.

    Parameters
    ----------
    X
        A dense or SciPy sparse matrix, whose columns are named x1, x2 and so on; or a frame. A large
        array is not copied, so leave it unchanged while you still use the fit.
    y
        The outcome; or, for grouped binomial data, two columns of successes and failures.
    intercept
        Whether to put a column of ones first.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.glm_arrays([[0], [0], [1], [1]], [1, 3, 5, 11], family="poisson")
    >>> fit.predict([[0], [1]]).round(6).tolist()
    [2.0, 8.0]
    """
    check_names(options, GlmOptions.__optional_keys__)
    request = Request.of_glm({"family": family, **options})
    is_wide = request.plan.solver.penalty is not None
    return _fit_read(partial(read_arrays, X, y, intercept=intercept, is_wide=is_wide), request)
