"""The calls that fit a model."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from glmstats.engine.descent import GradientDescent
from glmstats.engine.threads import serial_blas
from glmstats.models.estimation import Terms, estimate
from glmstats.models.fit import Fit
from glmstats.models.outcome import FamilyReader
from glmstats.models.plan import Plan
from glmstats.models.reading import Given, read_arrays, read_frame
from glmstats.models.sample import ROW_OPTIONS, prepare
from glmstats.models.sampling import Sampling

#: With no more rows than this, BLAS's threads do less harm than it costs to hold them.
_FEW_ROWS = 500


def glm(
    formula: str,
    data: Any,
    *,
    family: str,
    link: str | None = None,
    power: float | None = None,
    theta: float | None = None,
    event: Any = None,
    var_weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    cov_type: str | None = None,
    groups: Any = None,
    method: str = "ml",
    alpha: float = 0.0,
    l1_ratio: float | None = None,
    solver: str | GradientDescent = "auto",
    sampling: Sampling | None = None,
) -> Fit:
    """Fit a generalized linear model by maximum likelihood.

    Rows are taken as independent, unless ``groups`` clusters them. Rows with a missing value are
    dropped and counted in ``fit.rows``. Options that hold rows take a column's name or an array.

    Parameters
    ----------
    formula
        Such as ``"y ~ age + C(race) * smoke + ns(weight, 3)"``.
    data
        A pandas, polars or Dask frame.
    family
        gaussian, binomial, poisson, gamma, inverse_gaussian, negative_binomial, tweedie,
        quasibinomial or quasipoisson.
    link
        identity, log, logit, probit, cloglog, cauchit, inverse, sqrt or inverse_squared.
        The default is R's, and log for the Tweedie.
    power, theta
        The Tweedie's variance power; and the negative binomial's theta, if it is not to be estimated.
    event
        The class of a binary outcome to model.
    var_weights, freq_weights
        A row's precision, or its number of trials; and how many times the row is repeated.
    offset, exposure
        Added to the linear predictor, the exposure as its logarithm.
    cov_type, groups
        ``"HC0"`` to ``"HC3"``, or ``"cluster"`` with the groups.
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
    by_row = dict(zip(ROW_OPTIONS, (var_weights, freq_weights, offset, exposure, groups), strict=True))
    plan = Plan.of(
        by_row, family=family, link=link, power=power, theta=theta, cov_type=cov_type, method=method,
        alpha=alpha, l1_ratio=l1_ratio, solver=solver, sampling=sampling,
    )  # fmt: skip
    if Fit.is_streamed(data):
        return _fit_streamed(formula, data, by_row, plan, event)
    return fit_given(read_frame(formula, data, by_row), plan, event)


def _fit_streamed(formula: str, frame: Any, by_row: dict[str, Any], plan: Plan, event: Any) -> Fit:
    from glmstats.models.streaming.fitting import fit_streamed

    is_plain = (
        plan.method == "ml"
        and plan.penalty is None
        and plan.sampling is None
        and isinstance(plan.solver, str)
    )
    obstacle = None if is_plain else "Firth's method, a penalty, sampling or gradient descent"
    guide = partial(estimate, plan=replace(plan, cov_type="nonrobust", solver="auto"))
    fit: Fit = fit_streamed(
        formula,
        frame,
        by_row,
        FamilyReader(plan.family, event),
        partial(fit_given, plan=plan, event=event),
        guide,
        plan.cov_type,
        obstacle,
    )
    return fit


def logit(formula: str, data: Any, **options: Any) -> Fit:
    """Fit a logistic regression. This is ``glm`` with the binomial family, and takes its options.

    Examples
    --------
    >>> import glmstats as gs
    >>> fit = gs.logit("vote ~ age + education", gs.datasets.election())
    >>> fit.event
    'Dole'
    """
    return glm(formula, data, family="binomial", **options)


def ols(formula: str, data: Any, **options: Any) -> Fit:
    """Fit a linear regression by least squares. This is ``glm`` with the Gaussian family.

    Examples
    --------
    >>> import glmstats as gs
    >>> gs.ols("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 8]}).params.round(6).tolist()
    [0.5, 3.5]
    """
    return glm(formula, data, family="gaussian", **options)


def glm_arrays(
    X: Any,
    y: Any,
    *,
    family: str,
    intercept: bool = True,
    link: str | None = None,
    power: float | None = None,
    theta: float | None = None,
    event: Any = None,
    var_weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    cov_type: str | None = None,
    groups: Any = None,
    method: str = "ml",
    alpha: float = 0.0,
    l1_ratio: float | None = None,
    solver: str | GradientDescent = "auto",
    sampling: Sampling | None = None,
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
    by_row = dict(zip(ROW_OPTIONS, (var_weights, freq_weights, offset, exposure, groups), strict=True))
    plan = Plan.of(
        by_row, family=family, link=link, power=power, theta=theta, cov_type=cov_type, method=method,
        alpha=alpha, l1_ratio=l1_ratio, solver=solver, sampling=sampling,
    )  # fmt: skip
    return fit_given(read_arrays(X, y, by_row, intercept, plan.penalty is not None), plan, event)


def fit_given(given: Given, plan: Plan, event: Any) -> Fit:
    with serial_blas() if len(given.columns) > _FEW_ROWS else nullcontext():
        sample, outcome, evaluator = prepare(
            given.formula, given.columns, given.names, FamilyReader(plan.family, event)
        )
        terms, design = Terms.learn(given, outcome, evaluator, sample.observations(plan.family.is_binomial))
        return estimate(terms, sample, design, plan)
