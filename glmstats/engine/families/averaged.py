"""A link whose mean is averaged over an effect that is not known exactly."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from glmstats.core.arrays import Vector, floats
from glmstats.engine.families.base import Family
from glmstats.engine.families.links import Link

#: A value of the effect and its probability: one for all rows, or one for each.
type Atom = tuple[Vector | float, Vector | float]
#: The trapezoid rule is right to about six digits with points this far apart, on the scale of the linear
#: predictor and in deviations; and this many deviations from the centre of the integrand.
_SPACING = 0.6
_SPACING_IN_DEVIATIONS = 0.9
_REACH = 5.5


def normal_atoms(link: Link, centre: Vector | float, variance: Vector | float) -> Iterator[Atom]:
    """Points for a normal effect.

    A link with units gets three. They are exact for the identity and the root, and keep clear of a pole.
    """
    spread = np.sqrt(variance)
    widest = float(np.max(spread, initial=0))
    nodes: Vector
    if widest == 0:
        nodes, weights = np.zeros(1), np.ones(1)
    elif link.unitless:
        spacing = min(_SPACING / widest, _SPACING_IN_DEVIATIONS)
        # Under the log link, and in the tail of a probability, the integrand's centre moves up by the
        # variance.
        half = int(np.ceil((_REACH + min(widest, _REACH)) / spacing))
        nodes = floats(spacing * np.arange(-half, half + 1))
        weights = special.softmax(-(nodes**2) / 2)
    else:
        nodes, weights = floats([[-(3**0.5), 0, 3**0.5], [1 / 6, 2 / 3, 1 / 6]])
    return ((centre + spread * node, weight) for node, weight in zip(nodes, weights, strict=True))


@dataclass(frozen=True, eq=False)
class Averaged(Link):
    """The mean at eta plus an effect, averaged over ``atoms``. Impossible means are left out."""

    family: Family
    atoms: Callable[[], Iterable[Atom]]

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def unitless(self) -> bool:
        return self.family.link.unitless

    def _average(self, eta: Vector, function: Callable[[Vector], Iterable[Vector]]) -> list[Vector]:
        low, high = self.family.valid_range
        sums: Vector | float = 0.0
        mass: Vector | float = 0.0
        for shift, weight in self.atoms():
            shifted = eta + shift
            values = floats(list(function(shifted)))
            if not self.family.is_unbounded:
                weight = floats(weight * (((shifted > low) & (shifted < high)) | ~np.isfinite(shifted)))
                values = np.where(weight > 0, values, 0.0)
            sums = sums + weight * values
            mass = mass + weight
        return list(floats(sums / mass))

    def predictor(self, mu: Vector) -> Vector:
        raise NotImplementedError("An averaged mean has no inverse in closed form.")

    def mean(self, eta: Vector) -> Vector:
        return self._average(eta, lambda shifted: [self.family.link.mean(shifted)])[0]

    def mean_and_slope(self, eta: Vector) -> tuple[Vector, Vector]:
        mean, slope = self._average(eta, self.family.link.mean_and_slope)
        return mean, slope

    def slope(self, eta: Vector) -> Vector:
        return self._average(eta, lambda shifted: [self.family.link.slope(shifted)])[0]

    def second_derivative_ratio(self, eta: Vector) -> Vector:
        def derivatives(shifted: Vector) -> list[Vector]:
            slope = self.family.link.slope(shifted)
            return [
                slope,
                np.where(slope == 0, 0.0, slope * self.family.link.second_derivative_ratio(shifted)),
            ]

        first, second = self._average(eta, derivatives)
        return second / first

    def logits(self, eta: Vector) -> Vector:
        def both_sides(shifted: Vector) -> list[Vector]:
            logits = self.family.link.logits(shifted)
            return [special.expit(logits), special.expit(-logits)]

        p, q = self._average(eta, both_sides)
        return floats(np.log(p) - np.log(q))
