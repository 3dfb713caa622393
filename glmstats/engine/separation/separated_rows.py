"""Finds the rows that a fit can match perfectly by sending coefficients to infinity.

A direction separates when it leaves some rows unchanged and moves every other row towards its
outcome (Albert and Anderson 1984). The directions that do so form a cone.
"""

import numpy as np

from glmstats.core.arrays import Indices, Mask, Vector, mean
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.basis import condition
from glmstats.engine.problem import Problem
from glmstats.engine.separation.cones import Cone
from glmstats.engine.separation.estimability import independent_blocks, signed_moves

#: A row is suspect once its fitted mean is this much closer to its outcome than the average mean is.
#: A wrong guess costs only time: suspects are tested exactly, and the test is repeated after a refit.
_SUSPECT = 1e-2
#: Once this share of the rows is suspect, it is quicker to test all than to wait for the rest, if there are
#: no more columns than this.
_MOST_ROWS = 0.9
_NARROW = 50


def separation_signs(problem: Problem, rows: slice = slice(None)) -> Vector | None:
    """For each row, the sign of the infinite eta that would fit it perfectly, or 0."""
    family = problem.family
    result = None
    for end, edge in family.edges:
        if np.isinf(edge):
            signs = family.at_end(problem.y[rows], end) * np.sign(edge)
            result = signs if result is None else result + signs
    return result


def pure_levels(problem: Problem) -> Mask | None:
    """The rows of factor levels whose outcomes all lie at one end. This needs only counts.

    Setting such rows aside can leave another level pure, so the counts repeat until none is.
    """
    design = problem.design
    if not design.has_factors or not any(np.isinf(edge) for _, edge in problem.family.edges):
        return None
    factors = list(design.indicators())
    separated = None
    while factors:

        def counts(block: Design, rows: slice, separated: Mask | None = separated) -> list[Indices]:
            """For each factor, four counts a level: rows of sign -1, 0 and 1, and those set aside."""
            signs = separation_signs(problem, rows)
            assert signs is not None
            kind = signs.astype(np.intp) + 1
            if separated is not None:
                kind[separated[rows]] = 3
            return [
                np.bincount(4 * part.codes + kind, None, 4 * part.slots) for part, _ in block.indicators()
            ]

        pure_rows = None
        for (part, spanned), tally in zip(factors, passes.add_up(design, counts), strict=True):
            has_negative, has_zero, has_positive, _ = tally.reshape(-1, 4).T > 0
            pure = spanned & (has_negative != has_positive) & ~has_zero
            if pure.any():
                pure_rows = pure[part.codes] if pure_rows is None else pure_rows | pure[part.codes]
        if pure_rows is None:
            break
        separated = pure_rows if separated is None else separated | pure_rows
    return separated


def separated_rows(problem: Problem, signs: Vector, eta: Vector) -> Mask:
    """Of the rows that an unfinished fit matches almost perfectly, those that truly separate."""
    end = np.clip(problem.y, 0, None)
    distance = np.abs(problem.family.link.mean(eta) - end)
    typical = mean(problem.family.starting_mean(problem.y, None), None)
    suspect = (signs != 0) & (distance <= _SUSPECT * np.abs(typical - end))
    separated = np.zeros(len(signs), dtype=bool)
    if not suspect.any():
        return separated
    is_nearly_complete = problem.design.width <= _NARROW and suspect.mean() > _MOST_ROWS
    # In ill-conditioned columns, rounding could make rows on the dividing plane look separated.
    if is_nearly_complete and condition(problem.design).basis.is_plain:
        suspect = signs != 0
    other_rows = condition(problem.design.rows(np.flatnonzero(~suspect)))
    if not other_rows.dependencies:
        return separated
    rows = np.flatnonzero(suspect)
    suspects = problem.design if suspect.all() else problem.design.rows(rows)
    moves = signed_moves(suspects, signs[rows], other_rows.null_vectors())
    for block_rows, _, block in independent_blocks(moves):
        separated[rows[block_rows]] = Cone(block).strict_rows()
    return separated
