"""What both ways of integrating the random intercepts out have in common.

A group's effect is its factor's standard deviation times a standard normal v. The parameters are the
coefficients and then those deviations, which may take either sign. So 0 is an ordinary point, not an edge.
"""

from typing import NamedTuple, Protocol

from glmstats.core.arrays import Matrix, Vector
from glmstats.engine.families.base import Family
from glmstats.engine.newton import Point

MOST_MODE_STEPS = 100
#: A step to a mode that raises the loss by less than this share of it is not halved, since that is rounding.
LOSS_ROUNDING = 1e-10


class OutcomeDistribution(NamedTuple):
    """The distribution of an outcome, given its mean."""

    family: Family
    dispersion: float = 1.0


class Atoms(NamedTuple):
    """Each group's posterior on the points ``modes + spreads * nodes``, with weights by (group, node)."""

    modes: Vector
    spreads: Vector
    nodes: Vector
    weights: Matrix


class Posterior(NamedTuple):
    """The effects of one factor's groups, given the outcomes. Without ``atoms`` they are taken as normal."""

    means: Vector
    variances: Vector
    atoms: Atoms | None = None


class Integral(Protocol):
    def at(self, parameters: Vector, shape: OutcomeDistribution, with_hessian: bool) -> Point:
        """Minus the log marginal likelihood, less that of a perfect fit. The Hessian may be approximate."""

    def posteriors(self, parameters: Vector, shape: OutcomeDistribution) -> list[Posterior]:
        """One for each factor."""
