"""The calls that fit a model."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from glmstats.arrays import count, read_only
from glmstats.design.columns import Columns, Frame, matrix_columns, read_array
from glmstats.design.encoder import Encoder
from glmstats.design.evaluation import Evaluator
from glmstats.design.expressions import Expression, written
from glmstats.design.formula import MOST_COEFFICIENTS, Formula, Term, parse_formula
from glmstats.design.parts import Dense
from glmstats.engine.basis import ExtremeColumnError
from glmstats.engine.problem import Problem
from glmstats.engine.solve import SOLVERS, Solution, solve
from glmstats.engine.theta import solve_with_theta
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError, check_choice, missing_column
from glmstats.families.base import Family
from glmstats.families.discrete import NegativeBinomial
from glmstats.families.links import CLOGLOG, LOG
from glmstats.families.registry import allows_firth, find_family
from glmstats.models.covariance import COV_TYPES, AtOptimum, sandwich
from glmstats.models.fit import Fit, pearson_chi2
from glmstats.models.outcome import Outcome
from glmstats.models.sample import ROW_OPTIONS, Sample, prepare, with_options

#: A matrix with more numbers than this is used where it lies, because a copy would slow the fit.
_COPY_UP_TO = 500_000
#: With no more rows than this, BLAS's threads do less harm than it costs to hold them.
_FEW_ROWS = 500


@dataclass(frozen=True)
class Plan:
    """How to fit, apart from the rows and the terms."""

    family: Family
    method: str
    cov_type: str
    solver: str
    estimates_theta: bool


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
    solver: str = "auto",
) -> Fit:
    """Fit a generalized linear model by maximum likelihood.

    Rows are taken as independent, unless ``groups`` clusters them. Rows with a missing value are
    dropped and counted in ``fit.rows``. Options that hold rows take a column's name or an array.

    Parameters
    ----------
    formula
        Such as ``"y ~ age + C(race) * smoke + ns(weight, 3)"``.
    data
        A pandas or polars frame.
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
    solver
        ``"irls"`` uses expected information and ``"newton"`` observed. ``"auto"`` reaches the same
        optimum with the least work.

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
    plan = _plan(by_row, family, link, power, theta, cov_type, method, solver)
    if not isinstance(formula, str):
        raise InputError(
            f"The formula comes first, as a text such as 'y ~ x + z', not a {type(formula).__name__}."
        )
    frame, named = Frame(data), _names(by_row)
    parsed = parse_formula(formula, tuple(name for name in frame.names if name not in named))
    for name in parsed.mentioned:
        if name not in frame:
            raise missing_column(name, frame.names)
    columns = frame.read(dict.fromkeys([*parsed.variables, *named]), parsed.main_effects)
    return _fit_columns(parsed, columns, by_row, plan, event)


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
    solver: str = "auto",
) -> Fit:
    """Fit a generalized linear model to a matrix. The options are those of ``glm``.

    Parameters
    ----------
    X
        A dense or SciPy sparse matrix, whose columns are named x1, x2 and so on; or a frame. A large
        float64 array is not copied, so leave it unchanged while you still use the fit.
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
    plan = _plan(by_row, family, link, power, theta, cov_type, method, solver)
    borrows = False
    if hasattr(X, "columns"):
        frame = Frame(X)
        predictors = tuple(name for name in frame.names if name not in _names(by_row))
        columns = frame.read(frame.names, predictors)
    else:
        columns = matrix_columns(X)
        predictors = tuple(columns.slots)
        if isinstance(columns.block, Dense):
            borrows = columns.block.values.size > _COPY_UP_TO
            columns = columns if borrows else replace(columns, block=Dense(columns.block.values.copy("K")))
    if len(predictors) + intercept > MOST_COEFFICIENTS:
        raise InputError(
            f"X has {len(predictors):,} columns, but the limit is {MOST_COEFFICIENTS:,} coefficients."
        )
    pair = np.ndim(y) == 2 and np.shape(y)[1] == 2
    outcome = "y" if not isinstance(getattr(y, "name", None), str) or not y.name else y.name
    given = dict(zip(("successes", "failures"), np.asarray(y).T, strict=True)) if pair else {outcome: y}
    read = {
        name + "_" * (name in columns): read_array(values, name, columns.labels)
        for name, values in given.items()
    }
    columns = replace(
        columns,
        values={**columns.values, **{name: column for name, (column, _) in read.items()}},
        kinds={**columns.kinds, **{name: kind for name, (_, kind) in read.items()}},
    )
    fit = _fit_columns(_array_formula(tuple(read), predictors, bool(intercept)), columns, by_row, plan, event)
    return replace(fit, borrows=True) if borrows else fit


def _names(by_row: Mapping[str, Any]) -> list[str]:
    return [value for value in by_row.values() if isinstance(value, str)]


@lru_cache(maxsize=64)
def _array_formula(outcomes: tuple[str, ...], predictors: tuple[str, ...], intercept: bool) -> Formula:
    outcome = Expression.column(outcomes[0])
    if len(outcomes) == 2:
        outcome = Expression.parse(f"cbind({', '.join(outcomes)})")
    shown = list(map(written, predictors)) if len(predictors) <= 12 else ["."]
    left = outcome.label if len(outcomes) == 2 else written(outcome.label)
    text = f"{left} ~ {' + '.join(shown if intercept else ('0', *shown)) or '1'}"
    terms: list[Term] = [(Expression.column(name),) for name in predictors]
    return Formula(text, outcome, ((), *terms) if intercept else tuple(terms))


def _plan(
    by_row: Mapping[str, Any],
    name: str,
    link: str | None,
    power: float | None,
    theta: float | None,
    cov_type: str | None,
    method: str,
    solver: str,
) -> Plan:
    family = find_family(name, link, power, theta)
    has_groups = by_row["groups"] is not None
    cov_type = cov_type or ("cluster" if has_groups else "nonrobust")
    cov_type = cov_type.upper() if str(cov_type).lower().startswith("hc") else cov_type
    check_choice("cov_type", cov_type, COV_TYPES)
    check_choice("method", method, ("ml", "firth"))
    check_choice("solver", solver, SOLVERS)
    if has_groups != (cov_type == "cluster"):
        raise InputError("cov_type='cluster' and groups go together. Give both, or neither.")
    if method == "firth" and not allows_firth(family):
        raise InputError(
            "Firth's method is for the binomial family with the logit, probit, cloglog or cauchit link, "
            f"and the poisson family with the log link, not {family.name} with {family.link.name}."
        )
    if by_row["exposure"] is not None and family.link not in (LOG, CLOGLOG):
        raise InputError(
            f"An exposure multiplies a rate, so it needs the log or cloglog link, not {family.link.name}. "
            "Use offset to add something else to the linear predictor."
        )
    return Plan(family, method, cov_type, solver, isinstance(family, NegativeBinomial) and theta is None)


def _fit_columns(
    formula: Formula, columns: Columns, by_row: Mapping[str, Any], plan: Plan, event: Any
) -> Fit:
    columns, names = with_options(columns, by_row)
    sources: dict[str, str | None] = {
        option: by_row[option] if isinstance(by_row[option], str) else None
        for option in ("offset", "exposure", "var_weights")
        if option in names
    }
    with serial_blas() if len(columns) > _FEW_ROWS else nullcontext():
        sample, outcome, evaluator = prepare(formula, columns, names, plan.family, event)
        return _fit(formula.text, formula.terms, sample, evaluator, plan, outcome, formula.offsets, sources)


@serial_blas()
def refit(fit: Fit, *, terms: tuple[Term, ...] | None = None, rows: Any = None) -> Fit:
    """The same model with some of its terms, or on some of its rows. Transforms keep what they learned."""
    sample = fit.sample if rows is None else fit.sample.rows(rows)
    plan = Plan(fit.family, fit.method, fit.cov_type, fit.solver, fit.estimates_theta)
    evaluator = Evaluator(sample.columns, fit.encoder.state)
    terms = fit.encoder.structure.terms if terms is None else terms
    return _fit(fit.formula, terms, sample, evaluator, plan, fit.outcome, fit.offset_terms, fit.row_options)


def _solve(problem: Problem, plan: Plan, encoder: Encoder) -> tuple[Problem, Solution]:
    try:
        if plan.estimates_theta:
            return solve_with_theta(problem, plan.solver)
        return problem, solve(problem, plan.solver, firth=plan.method == "firth")
    except ExtremeColumnError as error:
        name = encoder.structure.names[error.args[0]]
        raise InputError(
            f"{name!r} is too large or too small to square. Rescale it by a power of ten."
        ) from None


def _fit(
    text: str,
    terms: tuple[Term, ...],
    sample: Sample,
    evaluator: Evaluator,
    plan: Plan,
    outcome: Outcome,
    offset_terms: tuple[Expression, ...],
    row_options: Mapping[str, str | None],
) -> Fit:
    weights, nobs = sample.weights, count(sample.y, sample.frequencies)
    observations = max(len(sample.y), count(sample.y, weights) if plan.family.is_binomial else nobs)
    encoder, design = Encoder.learn(terms, evaluator, observations)
    problem = Problem(design, sample.y, plan.family, weights, sample.offset)
    problem, solution = _solve(problem, plan, encoder)
    nobs = int(nobs) if nobs % 1 == 0 else nobs
    df_resid, scale, covariance, alone = nobs - solution.rank, 1.0, solution.inverse, 0
    if plan.family.estimates_scale:
        scale = pearson_chi2(problem, solution) / df_resid if df_resid > 0 else np.nan
        covariance = covariance * scale
    if plan.cov_type != "nonrobust":
        covariance, alone = sandwich(
            AtOptimum.of(problem, solution, sample), sample, plan.cov_type, df_resid, scale
        )
        covariance = (covariance + covariance.T) / 2 if df_resid > 0 else covariance * np.nan
    read_only(solution.eta)
    is_poisson_limit = plan.estimates_theta and problem.family.parameters["theta"] == np.inf
    return Fit(
        formula=text,
        family=problem.family,
        outcome=outcome,
        status="boundary" if is_poisson_limit and solution.status == "converged" else solution.status,
        method=plan.method,
        cov_type=plan.cov_type,
        nobs=nobs,
        df_resid=df_resid,
        scale=scale,
        encoder=encoder,
        offset_terms=offset_terms,
        row_options=row_options,
        basis=solution.basis,
        beta=read_only(solution.beta),
        covariance=read_only(covariance),
        limits=solution.limits,
        solver=plan.solver,
        estimates_theta=plan.estimates_theta,
        solution=solution,
        lone_rows=alone,
        held_sample=sample,
        held_problem=problem,
    )
