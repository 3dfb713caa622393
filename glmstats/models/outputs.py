"""The one path from a design to a model's outputs. A new level gets the average over those known."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.core.errors import InputError
from glmstats.core.spelling import option
from glmstats.design.columns import Categories
from glmstats.design.matrix import Design
from glmstats.design.parts import Coded, Sparse
from glmstats.engine.families.base import Family
from glmstats.engine.families.links import Link
from glmstats.engine.families.registry import for_calibration, has_exposure
from glmstats.models.coefficients import Estimates
from glmstats.models.kinds.glm import as_glm
from glmstats.models.parts import Correction, Parts
from glmstats.models.rows.new_rows import NewRows

#: A row with new levels of several factors is averaged over at most this many combinations, evenly spaced.
MOST_COMBINATIONS = 10_000
_ROWS_AT_ONCE = 200_000

#: Takes a model, a design and an offset to a row for each output.
type Outputs = Callable[[Parts, Design, Vector | None], Matrix]


def outputs(model: Parts, design: Design, offset: Vector | None, which: str) -> Matrix:
    """What ``which`` asks for, after any repairs: a row for each output, and a column for each row."""
    with np.errstate(all="ignore"):
        if not model.repairs:
            return model.likelihood.predict(model.coefs, design, offset, which)
        repaired = stated(model, design, offset)
        family = model.likelihood.glm_family
        assert family is not None
        link = for_calibration(family).link
        if which != "linear":
            return link.mean(repaired)[None]
        return (repaired if family.link == link else family.link.predictor(link.mean(repaired)))[None]


def to_calibration_scale(family: Family, link: Link, eta: Vector) -> Vector:
    """The means that ``link`` gives a family, on the scale of their calibration."""
    if family.is_binomial:
        return link.logits(eta)
    scale = for_calibration(family).link
    return eta if link == scale else scale.predictor(link.mean(eta))


def stated(model: Parts, design: Design, offset: Vector | None) -> Vector:
    """A model's means after any repairs, on the scale of their calibration. For probabilities, log-odds."""
    with np.errstate(all="ignore"):
        eta = model.likelihood.predictors(model.coefs, design, offset)[0]
        infinite = model.coefs.infinite_part(design)
        return _stated_at(model, eta if infinite is None else eta + infinite, offset)


def _stated_at(model: Parts, eta: Vector, offset: Vector | None) -> Vector:
    glm = as_glm(model.likelihood)
    values = to_calibration_scale(glm.family, glm.mean_link, eta)
    exposure = offset if offset is not None and has_exposure(glm.family) else 0.0
    for repair in model.repairs:
        rates = values - exposure
        rates = _corrected(repair, rates) if isinstance(repair, Correction) else repair(rates)
        values = np.where(np.isinf(exposure), values, rates + exposure)
    return values


@np.errstate(all="ignore")
def link_of_prediction(model: Parts, eta: Vector, offset: Vector | None = None) -> Vector:
    """The family's link of the means that are predicted where the coefficients, with any offset, give eta."""
    if is_link_linear(model):
        return eta
    family = as_glm(model.likelihood).family
    values = _stated_at(model, eta, offset)
    scale = for_calibration(family).link
    return values if family.link == scale else family.link.predictor(scale.mean(values))


def is_link_linear(model: Parts) -> bool:
    """Whether the link of a prediction is the linear predictor, with no repair and no average over groups."""
    glm = as_glm(model.likelihood)
    return not model.repairs and glm.mean_link is glm.family.link


def _corrected(correction: Correction, rates: Vector) -> Vector:
    model, columns = correction.model, correction.columns
    assert columns is not None
    assert model.terms.stated is not None
    columns = columns.adding({model.terms.stated: (np.nan_to_num(rates), "float")})
    repaired = stated(model.conditional_on(columns), model.terms.encoder.encode(columns), None)
    return np.where(np.isnan(rates), np.nan, repaired)


def settled_predictor(model: Parts, design: Design, offset: Vector | None) -> Vector:
    """A generalized linear model's predictor, with its finite part wherever the data leave it open."""
    eta: Vector = model.likelihood.predictors(model.coefs, design, offset)[0]
    infinite = model.coefs.infinite_part(design)
    return eta if infinite is None else eta + np.where(np.isnan(infinite), 0, infinite)


class _Expansion(NamedTuple):
    """Some rows, each repeated at every combination of levels, which have these ``shares``."""

    rows: Indices
    shares: Vector
    model: Parts
    design: Design
    offset: Vector | None

    def weights(self, values: Matrix) -> Matrix:
        """Rows by combinations. One that the fitted rows leave undetermined does not count."""
        weights = self.shares * ~np.isnan(values).any(axis=0).reshape(len(self.rows), -1)
        return floats(weights / weights.sum(axis=1, keepdims=True))

    def averaged(self, values: Matrix) -> Matrix:
        by_combination = np.where(np.isnan(values), 0.0, values).reshape(len(values), len(self.rows), -1)
        return floats((by_combination * self.weights(values)).sum(axis=2))


def _combinations(shares: Sequence[Vector]) -> tuple[list[Indices], Vector]:
    """The level of each factor in each combination, and the combinations' shares."""
    if len(shares) == 1 or prod(map(len, shares)) <= MOST_COMBINATIONS:
        codes = [each.ravel() for each in np.indices([len(each) for each in shares])]
        weights = floats(np.prod([each[code] for each, code in zip(shares, codes, strict=True)], axis=0))
        return [each[weights > 0] for each in codes], weights[weights > 0]
    generator = np.random.default_rng(0)
    points = (np.arange(MOST_COMBINATIONS) + 0.5) / MOST_COMBINATIONS
    codes = [generator.permutation(np.searchsorted(np.cumsum(each), points)) for each in shares]
    return codes, np.full(MOST_COMBINATIONS, 1 / MOST_COMBINATIONS)


def _shares_of(model: Parts, names: Sequence[str]) -> list[Vector]:
    known: Mapping[str, Sequence[float]] = model.level_shares
    if any(name not in known for name in names):
        raise InputError(
            f"This model was saved without the shares of the levels of {names[0]!r}, so it cannot average "
            f"over them. Refit and save it again, or use {option('unseen', 'missing')}."
        )
    return [floats(known[name]) for name in names]


def _expansions(model: Parts, rows: NewRows) -> Iterator[_Expansion]:
    encoder = model.terms.encoder
    levels = {factor.name: factor.levels for factor in encoder.structure.factors if factor.levels}
    names = np.array(list(rows.unseen))
    patterns, kinds = np.unique(np.column_stack(list(rows.unseen.values())), axis=0, return_inverse=True)
    for kind in np.flatnonzero(patterns.any(axis=1)):
        new = names[patterns[kind]].tolist()
        codes, shares = _combinations(_shares_of(model, new))
        alike = np.flatnonzero(kinds == kind)
        for some in np.array_split(alike, min(len(alike), len(alike) * len(shares) // _ROWS_AT_ONCE + 1)):
            repeated = some.repeat(len(shares))
            columns = rows.columns.rows(repeated)
            stand_ins = {
                name: Categories(np.tile(each, len(some)), levels[name])
                for name, each in zip(new, codes, strict=True)
            }
            yield _Expansion(
                rows=some,
                shares=shares,
                model=model.conditional_on(columns),
                design=encoder.encode(columns, stand_ins),
                offset=None if rows.offset is None else rows.offset[repeated],
            )


def averages_over_levels(model: Parts, rows: NewRows, compute: Outputs) -> Iterator[tuple[Indices, Matrix]]:
    """In blocks: the rows that have a new level, and the averages of what ``compute`` gives them."""
    for expansion in _expansions(model, rows):
        with np.errstate(all="ignore"):
            averages = expansion.averaged(compute(expansion.model, expansion.design, expansion.offset))
        yield expansion.rows, averages


def average_outputs(model: Parts, rows: NewRows, which: str, values: Matrix) -> None:
    """Overwrite the ``values`` of the rows that have a new level. It is means that are averaged."""
    likelihood = model.likelihood
    for some, averages in averages_over_levels(
        model, rows, partial(outputs, which=likelihood.averaged_output)
    ):
        with np.errstate(all="ignore"):
            values[:, some] = likelihood.from_averaged(averages, which)


def average_predictors(model: Parts, rows: NewRows, eta: Estimates) -> Estimates:
    """With the link of the average mean in rows that have a new level, and its delta-method error."""
    family = model.likelihood.glm_family
    assert family is not None
    value, error, df = floats(np.broadcast_arrays(eta.value, eta.std_error, eta.df)).copy()
    for expansion in _expansions(model, rows):
        response = expansion.model.likelihood.respond(model.coefs, expansion.design, expansion.offset)
        link = family.link.predictor(expansion.averaged(response.outputs)[0])
        weights = expansion.weights(response.outputs).ravel() * np.nan_to_num(response.slopes(0)[0])
        owners = np.arange(len(link)).repeat(len(expansion.shares))
        gradients = (
            Coded(owners, len(link), weights / family.link.slope(link)[owners]).sparse().T
            @ expansion.design.sparse()
        )
        estimates = replace(model.coefs, non_estimable=None).linear(
            Design(len(link), (Sparse(gradients.tocsr()),)), are_many=True
        )
        value[expansion.rows] = link
        error[expansion.rows] = estimates.std_error
        df[expansion.rows] = estimates.df
    return eta._replace(value=value, std_error=error, df=df if np.ndim(eta.df) else eta.df)
