"""From a fit of the rows that are not separated to a result for every row."""

from dataclasses import replace

import numpy as np

from glmstats.arrays import Mask
from glmstats.engine.basis import Conditioned
from glmstats.engine.driver import Solution
from glmstats.engine.estimability import NonEstimable
from glmstats.engine.problem import Problem
from glmstats.engine.separation import separation_signs


def on_all_rows(values: np.ndarray, separated: Mask | None, fill: object) -> np.ndarray:
    """An array over all rows, with ``fill`` in the separated ones and ``values`` in the others."""
    if separated is None:
        return values
    result = np.empty(len(separated), dtype=values.dtype)
    result[~separated] = values
    result[separated] = fill
    return result


def solution_on_all_rows(
    problem: Problem, solution: Solution, conditioned: Conditioned, separated: Mask | None
) -> Solution:
    """Add the separated rows, at their infinite linear predictors, and what cannot be estimated.

    ``problem`` holds all rows. ``solution`` and ``conditioned`` are of those that are not separated.
    """
    if separated is None:
        aliasing = NonEstimable.of_aliasing(conditioned)
        return solution if aliasing is None else replace(solution, non_estimable=aliasing)
    separated_rows = problem if separated.all() else problem.rows(np.flatnonzero(separated))
    signs = separation_signs(separated_rows)
    assert signs is not None
    return replace(
        solution,
        eta=on_all_rows(solution.eta, separated, fill=signs * np.inf),
        deviance=solution.deviance + separated_rows.deviance(signs * np.inf),
        non_estimable=NonEstimable.of(conditioned, separated_rows.design, signs),
        separated=separated,
        on_edge=None if solution.on_edge is None else on_all_rows(solution.on_edge, separated, fill=False),
    )
