"""Average outputs at many values of one predictor, for the price of a few.

Where the predictor interacts with nothing, each of its values only shifts every row's linear predictor.
The average is a smooth function of that shift, so a Chebyshev series through a few shifts gives them all.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from glmstats.arrays import Matrix, floats
from glmstats.design.matrix import Design
from glmstats.inference.averages import Average, Averages, at_setting
from glmstats.inference.variables import Setting

#: The series' degree doubles from here, until its last terms are below the tolerance's share of the averages.
_FIRST_DEGREE = 8
_EXACT = 1e-13


def means_along(
    averages: Averages, name: str, values: Sequence[Any], tolerance: float = _EXACT
) -> list[list[Average]]:
    """For each value, what ``averages.means`` gives."""
    is_shift = (
        averages.stack.predictors == 1
        and averages.outputs == 1
        and averages.fit.status in ("converged", "separated")
        and not averages.variables.partners(name)
    )
    known = (
        _by_shifts(averages, name, values, tolerance) if is_shift and len(values) > 2 * _FIRST_DEGREE else {}
    )
    return [known.get(place) or averages.means({name: value}) for place, value in enumerate(values)]


def _by_shifts(
    averages: Averages, name: str, values: Sequence[Any], tolerance: float
) -> dict[int, list[Average]]:
    """By place among the values, the averages that need no pass of their own."""
    variables = averages.variables
    anchor = {name: variables.typical(name)}
    columns = variables.at([anchor, *({name: value} for value in values)], [name])
    places, design = averages.fit.terms.encoder.encode_terms(
        columns, variables.structure.terms_by_variable[name]
    )
    own = design.dense()
    changes = np.zeros((len(values), averages.design.width))
    changes[:, places] = own[1:] - own[0]
    infinite = averages.coefs.infinite_part(Design.of(changes))
    infinite = np.zeros(len(values)) if infinite is None else infinite
    finite = np.flatnonzero(infinite == 0)
    means = _by_series(averages, anchor, changes[finite], tolerance)
    known = {int(place): [mean] for place, mean in zip(finite, means, strict=False)}
    if infinite.any() and not np.any(averages.coefs.infinite_part(at_setting(variables, anchor).design)):
        # Each separated level sends every row to the same end, and each aliased one leaves every row open.
        for alike in map(np.flatnonzero, (infinite > 0, infinite < 0, np.isnan(infinite))):
            if len(alike):
                known |= dict.fromkeys(alike.tolist(), averages.means({name: values[int(alike[0])]}))
    return known


def _by_series(averages: Averages, anchor: Setting, changes: Matrix, tolerance: float) -> list[Average]:
    """The average after each change to the design's row at the anchor. Nothing, if that saves no passes."""
    if len(changes) <= _FIRST_DEGREE:
        return []
    shifts = changes @ averages.coefficients[0]
    middle = (shifts.max() + shifts.min()) / 2
    half = max(float(np.ptp(shifts)) / 2, 0.01 * averages.fit.family.link.unitless)
    known: dict[float, Matrix] = {}
    degree = _FIRST_DEGREE
    while half > 0 and degree < len(changes):
        nodes = np.cos(np.pi * np.arange(degree + 1) / degree)
        for node in set(nodes) - known.keys():
            (mean,) = averages.means(anchor, middle + half * node)
            known[node] = np.append(mean.value, mean.gradient)
        heights = floats([known[node] for node in nodes])
        if not np.isfinite(heights).all():
            break
        series = np.linalg.solve(chebyshev.chebvander(nodes, degree), heights)
        if np.abs(series[-2:, 0]).max() <= tolerance * np.abs(heights[:, 0]).min():
            at = (shifts - middle) / half
            means = chebyshev.chebvander(at, degree) @ series
            slopes = chebyshev.chebval(at, chebyshev.chebder(series[:, 0])) / half
            means[:, 1 : 1 + changes.shape[1]] += slopes[:, None] * changes
            return [Average(float(row[0]), row[1:]) for row in means]
        degree *= 2
    return []
