"""What a model knows of each predictor's values: the typical one, and those worth listing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil, floor, log10

import numpy as np

from glmstats.core.arguments import Level
from glmstats.core.errors import InputError, listing, nearest
from glmstats.core.spelling import option
from glmstats.design.formula.bands import Band
from glmstats.design.formula.expressions import Call, Name
from glmstats.design.formula.levels import MISSING
from glmstats.design.formula.transforms import BANDING
from glmstats.models.model import Model

#: A number is listed at about this many round values at most.
_MOST_STEPS = 10
#: A step that holds so many deciles is divided again.
_CROWDING_DECILES = 3


@dataclass(frozen=True, kw_only=True)
class Predictor:
    name: str
    #: The median, or the commonest level.
    reference: Level
    #: A factor's levels, or a number's bands. A number that is not only cut into bands has none.
    levels: tuple[Level, ...] = ()
    #: A number's fitted range.
    ends: tuple[float, ...] = ()
    is_whole: bool = False
    #: About where its deciles are.
    cuts: tuple[float, ...] = ()
    #: Whether its gaps have an effect of their own.
    has_gaps: bool = False

    @property
    def is_number(self) -> bool:
        """Whether it takes any value in its range, even if the model then cuts that into bands."""
        return bool(self.ends) and all(isinstance(level, Band) for level in self.levels)

    @property
    def listed(self) -> list[Level]:
        """Its levels, its bands, or round values over its range; and then any gap."""
        values = list(self.levels) or (self._over_range() if self.ends else [])
        return [*(values or [self.reference]), *([MISSING] if self.has_gaps else [])]

    def _over_range(self) -> list[Level]:
        """Even steps, with finer ones where the rows crowd, and values near both ends."""
        low, high = self.ends
        values = round_values(low, high, is_whole=self.is_whole)
        for start, end in pairwise([low, *values, high]):
            if sum(start <= cut <= end for cut in self.cuts) >= _CROWDING_DECILES:
                values += round_values(start, end, is_whole=self.is_whole, most=5)
        values = sorted(set(values))
        if len(values) > 1:
            first = round_values(low, values[0], is_whole=self.is_whole)[0]
            last = round_values(values[-1], high, is_whole=self.is_whole)[-1]
            values += [first] if values[0] - first > (values[1] - values[0]) / 4 else []
            values += [last] if last - max(values) > (high - low) / (4 * _MOST_STEPS) else []
        return [*sorted(values)]


def round_values(low: float, high: float, *, is_whole: bool = False, most: int = _MOST_STEPS) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, from one end of a range to the other."""
    if not low < high:
        return [low]
    power = 10.0 ** floor(log10((high - low) / most))
    step = next(power * each for each in (1, 2, 5, 10) if (high - low) / (power * each) <= most)
    step = max(step, 1) if is_whole else step
    multiples = range(ceil(round(low / step, 9)), floor(round(high / step, 9)) + 1)
    return [float(f"{multiple * step:.15g}") for multiple in multiples]


def predictors_of(model: Model, against: Mapping[str, Level] | None) -> dict[str, Predictor]:
    """In the formula's order. The grouping of a random intercept is a factor."""
    against = against or {}
    terms = model.terms
    known = {name: _with_levels(name, model) for name in terms.predictors if name in model.distributions}
    for intercept in model.random_intercepts:
        groups = intercept.groups
        for name, levels, codes in zip(groups.variables, groups.levels, groups.cells.T, strict=True):
            commonest = levels[np.bincount(codes, intercept.sizes).argmax()]
            known.setdefault(name, Predictor(name=name, reference=commonest, levels=levels))
    names = list(dict.fromkeys([*terms.predictors, *known]))
    check_predictors("against", against, names)
    if lacking := [name for name in names if name not in known and name not in against]:
        raise InputError(
            f"This model does not hold the typical values of {listing(map(repr, lacking))}. Give a value "
            f"for each in {option('against')}."
        )
    factors = {factor.expression.bare: factor.levels for factor in terms.structure.factors if factor.levels}
    for name, value in against.items():
        if np.ndim(value):
            raise InputError(f"{option('against')} takes one value for {name!r}, not {value!r}.")
        unknown = Predictor(name=name, reference=value, levels=factors.get(name, ()))
        known[name] = replace(known.get(name, unknown), reference=value)
    return {name: known[name] for name in names}


def check_predictors(subject: str, given: Mapping[str, object], names: list[str]) -> None:
    for name in given:
        if name not in names:
            raise InputError(
                f"{option(subject)} names {name!r}, which is no predictor of the model."
                f"{nearest(str(name), names)} Choose from {listing(map(repr, names))}."
            )


def _with_levels(name: str, model: Model) -> Predictor:
    distribution = model.distributions[name]
    filling = model.terms.filling
    return Predictor(
        name=name,
        reference=distribution.typical,
        levels=distribution.levels or _bands(name, model),
        ends=distribution.ends,
        is_whole=distribution.is_whole,
        cuts=distribution.cuts,
        has_gaps=filling is not None and name in filling.gappy,
    )


def _bands(name: str, model: Model) -> tuple[Band, ...]:
    """A value within each band that has rows, if a number enters the model by one set of bands alone."""
    factor, *others = [each for each in model.terms.structure.factors if name in each.expression.variables]
    node = factor.expression.node
    is_banded = isinstance(node, Call) and node.function in BANDING and node.arguments == (Name(name),)
    if others or not (is_banded and isinstance(node, Call)):
        return ()
    state = model.terms.encoder.state[node.text]
    low, high = model.distributions[name].ends
    breaks = np.clip(list(map(float, state["breaks"])), low - 1, high + 1)
    middles = (sum(ends) / 2 for ends in pairwise(breaks))
    bands = map(Band.of, middles, state["bands"], strict=True)
    return tuple(band for band in bands if band.label in (factor.levels or ()))
