"""Holds a refined model to predictions that never fall, or never rise, along some numbers.

Such a number enters only by its line or its curve, and a curve is straight between its knots. So the
constraints are linear in the coefficients: one for each step from a knot to the next.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
lazy from scipy import optimize

from glmstats.core.arrays import Matrix, Vector, floats, mean
from glmstats.core.errors import InputError, listing, nearest
from glmstats.design.formula.parsing import Term
from glmstats.design.matrix import Design
from glmstats.engine.driver import on_all_rows
from glmstats.engine.families.base import Information
from glmstats.engine.newton import Objective, with_ridge
from glmstats.engine.problem import half_deviance
from glmstats.models.estimation import assemble
from glmstats.models.fit import Fit
from glmstats.models.kinds.base import Optimum
from glmstats.models.kinds.glm import problem_of
from glmstats.prediction.refining.candidates import CandidateTerms

#: Steps end when one is shorter than the root of this, in standard errors.
_SETTLED = 1e-6
_MOST_STEPS = 50


def checked_directions(monotone: Mapping[str, int] | None, fit: Fit) -> dict[str, int]:
    """The option ``monotone``, which must name numbers that are among the fit's predictors."""
    predictors = CandidateTerms(fit.terms.structure, fit.sample.columns, False, None)
    numbers = [name for name in fit.terms.predictors if name in predictors.ranges]
    for name, direction in (monotone or {}).items():
        if name not in numbers:
            raise InputError(
                f"monotone takes numbers that are predictors of the model, and {name!r} is not one."
                f"{nearest(str(name), numbers)} Its numbers are {listing(map(repr, numbers)) or 'none'}."
            )
        if name in fit.terms.other_inputs:
            raise InputError(
                f"{name!r} is also in an offset or a grouping, which monotone cannot hold. Leave it out."
            )
        if direction not in (1, -1):
            raise InputError(
                f"monotone takes 1 for predictions that never fall along {name!r}, or -1 for ones that "
                f"never rise, not {direction!r}."
            )
    return {name: int(direction) for name, direction in (monotone or {}).items()}


def constrained(fit: Fit, monotone: Mapping[str, int]) -> Fit:
    """The penalised optimum among the monotone models. It keeps the fit's strengths and its covariance."""
    if not monotone:
        return fit
    optimum = fit.optimum
    solution = optimum.solution
    rises = _rises(fit, monotone)
    if solution.shrunk is None or (rises @ solution.beta >= 0).all():
        return fit
    problem = problem_of(optimum.sample, fit.family).on(solution.basis.apply(optimum.sample.design))
    if solution.intercepts is not None:  # the groups' effects stay as they are
        effects = solution.intercepts.by_row
        problem = replace(problem, offset=effects if problem.offset is None else problem.offset + effects)
    if (separated := solution.separated) is not None:
        problem = problem.rows(np.flatnonzero(~separated))
    objective = with_ridge(
        half_deviance(problem, Information.EXPECTED), np.zeros(len(solution.beta)), solution.shrunk.ridge
    )
    beta = _minimise_where_rising(objective, solution.beta, rises, solution.shrunk.dispersion)
    eta = problem.predictor(beta)
    solution = replace(
        solution,
        beta=beta,
        deviance=problem.deviance(eta),
        eta=on_all_rows(eta, separated, fill=None if separated is None else solution.eta[separated]),
        shrunk=replace(solution.shrunk, beta=beta),
    )
    optimum = Optimum.of(fit.likelihood, fit.terms, optimum.sample, solution)
    return assemble(optimum, fit.sample, fit.plan, fit.variance, fit.coefs.covariance)


def _rises(fit: Fit, monotone: Mapping[str, int]) -> Matrix:
    """A row for each function of the working coefficients that must not be negative."""
    link = fit.family.link
    sign_of_link = np.sign(link.slope(link.predictor(floats([mean(fit.sample.y, fit.sample.weights)]))))
    structure = fit.terms.structure
    blocks = []
    for name, direction in monotone.items():
        (term,) = structure.terms_by_variable[name]
        steps = _steps(fit, term)
        block = np.zeros((len(steps), len(structure.names)))
        block[:, structure.columns[term]] = direction * sign_of_link * steps
        blocks.append(block)
    return fit.coefs.basis.apply(Design.of(np.vstack(blocks))).transposed().T


def _steps(fit: Fit, term: Term) -> Matrix:
    """How a term's columns change from each knot to the next. A line has one step."""
    if term[0].bare is not None:
        return np.ones((1, 1))
    return np.diff(floats(fit.terms.encoder.state[term[0].source]["mix"]), axis=0)


def _minimise_where_rising(objective: Objective, beta: Vector, rises: Matrix, dispersion: float) -> Vector:
    """Newton's method, with each step projected onto ``rises @ beta >= 0`` in the metric of the Hessian."""
    value = np.inf  # the start breaks the constraints, so the first step is taken whole
    for _ in range(_MOST_STEPS):
        _, gradient, hessian = objective(beta, True)
        assert hessian is not None
        root = np.linalg.cholesky(hessian)
        free = root.T @ beta - np.linalg.solve(root, gradient)
        normals = np.linalg.solve(root, rises.T)
        normals /= np.maximum(np.linalg.norm(normals, axis=0), np.finfo(float).tiny)
        multipliers, _ = optimize.nnls(normals, -free, maxiter=100 * len(rises))
        step = np.linalg.solve(root.T, free + normals @ multipliers) - beta
        while (lower := objective(beta + step, False).value) > value and step.any():
            step /= 2
        beta = beta + step
        value = lower
        if step @ hessian @ step < _SETTLED * dispersion:
            break
    return beta
