"""Weighted least squares by the normal equations, which needs no Newton loop."""

import numpy as np

from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.all_rows import solution_on_all_rows
from glmstats.engine.basis import Basis, condition, is_strong, reweight
from glmstats.engine.driver import Solution
from glmstats.engine.problem import Problem, half_deviance
from glmstats.engine.starts import regress
from glmstats.errors import ConvergenceError
from glmstats.families.base import Information

#: With no smaller pivot than this, the normal equations already give some twelve digits.
_REFINE_BELOW = 1e-2
#: On fewer rows than this, the second solve is so cheap that it is always made.
_FEW_ROWS = 10_000


def least_squares(problem: Problem) -> Solution:
    """One direct solve. Where columns are close, a second one on the residuals restores lost digits."""
    beta, factor = regress(problem, problem.y, problem.weights)
    conditioned = None
    working = problem
    if not is_strong(factor):
        conditioned = condition(problem.design)
        if problem.weights is not None:
            conditioned = reweight(problem.design, conditioned, problem.weights)
        working = problem.on(conditioned.design)
        beta, factor = regress(working, problem.y, problem.weights)
    if factor is None:
        raise ConvergenceError("The weights differ too much to solve the least squares. Check the largest.")
    if factor.smallest_pivot < _REFINE_BELOW or len(problem.y) < _FEW_ROWS:
        beta = beta - factor.solve(half_deviance(working, Information.NONE)(beta, False).gradient)
    eta = np.empty_like(problem.y)

    def residual_squares(block: Design, rows: slice) -> list[float]:
        eta[rows] = working.block_predictor(block, rows, beta)
        return [float(problem.weighted((problem.y[rows] - eta[rows]) ** 2, rows).sum())]

    (deviance,) = passes.add_up(working.design, residual_squares)
    basis = Basis.plain(len(beta)) if conditioned is None else conditioned.basis
    solution = Solution(
        basis=basis,
        beta=beta,
        inverse=factor.inverse(),
        eta=eta,
        deviance=deviance,
        history=(np.nan, deviance),
    )
    if conditioned is None:
        return solution
    return solution_on_all_rows(problem, solution, conditioned, separated=None)
