"""The parts that a model is made of. They are all that is saved, and all that a prediction needs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from glmstats.core.arrays import Indices, Vector, floats, read_only
from glmstats.core.intervals import Test
from glmstats.core.notes import Note, Severity
from glmstats.design.columns import Columns
from glmstats.design.formula.levels import MISSING
from glmstats.design.formula.parsing import Term
from glmstats.engine.families.registry import Measure, for_calibration, has_exposure
from glmstats.engine.penalised.elastic_net import Penalty
from glmstats.models.aliasing import places_of
from glmstats.models.coefficients import Coefficients, Estimates
from glmstats.models.kinds.base import Likelihood
from glmstats.models.rows.histograms import Distribution
from glmstats.models.rows.terms import Terms
from glmstats.models.variance.base import Variance
from glmstats.models.words import Words, words_of


@dataclass(frozen=True)
class Repair:
    """A rising map on the scale of calibration: a line, or a curve through points, flat beyond them."""

    intercept: float = 0.0
    slope: float = 1.0
    points: tuple[tuple[float, float], ...] = ()

    def __call__(self, eta: Vector) -> Vector:
        if self.points:
            return floats(np.interp(eta, *np.transpose(self.points)))
        return self.intercept + self.slope * eta


@dataclass(frozen=True, eq=False)
class Correction:
    """A repair that also reads the predictors. It is a model of those and of its ``terms.stated``."""

    model: Parts
    #: For particular rows, their predictors.
    columns: Columns | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Parts:
    terms: Terms
    likelihood: Likelihood
    variance: Variance
    coefs: Coefficients
    status: str
    method: str = "ml"
    penalty: Penalty | None = None
    nobs: float
    df_resid: float
    scale: float = 1.0
    #: For a binomial model, the share of events that its outputs assume.
    base_rate: float | None = None
    #: Whether the outputs were repaired, and those repairs that could not be folded into the coefficients.
    is_recalibrated: bool = False
    repairs: tuple[Repair | Correction, ...] = ()
    #: What a model with no rows keeps of the findings on them. A fit works them out when asked.
    kept_findings: tuple[Note, ...] = ()
    kept_inflation: float = 1.0
    kept_shares: Mapping[str, Sequence[float]] = field(default_factory=dict)
    kept_distributions: Mapping[str, Distribution] = field(default_factory=dict)

    @property
    def findings(self) -> tuple[Note, ...]:
        """What a reader must know about these estimates, as data. ``notes`` has the same as sentences."""
        return self.kept_findings

    @property
    def warnings(self) -> tuple[Note, ...]:
        """The findings that are more than information."""
        return tuple(note for note in self.findings if note.severity is Severity.WARNING)

    @property
    def words(self) -> Words:
        return words_of(self.likelihood)

    @property
    def measure(self) -> Measure:
        """What its effects are called."""
        return self.words.measure

    @property
    def inflation(self) -> float:
        """The dispersion by which the variances are too small, or 1 if no correction is called for."""
        return self.kept_inflation

    def corrected(self, estimates: Estimates) -> Estimates:
        """Some estimates, corrected for any overdispersion. With none they are the same object."""
        return estimates if self.inflation == 1 else estimates.inflated(self.inflation, self.df_resid)

    def corrected_test(self, test: Test) -> Test:
        """A chi-square test, likewise."""
        return test if self.inflation == 1 else Test.chi_square(test.statistic / self.inflation, test.df)

    @property
    def level_shares(self) -> Mapping[str, Sequence[float]]:
        """By the name of each factor, its levels' shares of the rows fitted."""
        return self.kept_shares

    @property
    def distributions(self) -> Mapping[str, Distribution]:
        """How each predictor, and the prediction, was spread in the rows fitted."""
        return self.kept_distributions

    def reading(self, columns: Columns) -> Self:
        """The model with the predictors of particular rows at hand, for any repairs that read them."""
        if not any(isinstance(each, Correction) for each in self.repairs):
            return self
        repairs = [
            replace(each, columns=columns) if isinstance(each, Correction) else each for each in self.repairs
        ]
        return replace(self, repairs=tuple(repairs)) if repairs else self

    def conditional_on(self, columns: Columns) -> Self:
        """The model for particular rows, with whatever it has learned of their groups."""
        likelihood = self.likelihood.conditional_on(self.terms.encoder, columns)
        model = self if likelihood is self.likelihood else replace(self, likelihood=likelihood)
        model = model.reading(columns)
        if self.terms.filling is None or len(self.coefs.aliased) == 0:
            return model
        # Predictors that were always missing together can be missing apart. An aliased indicator adds
        # nothing.
        is_gap = self.likelihood.names(self.terms).str.contains(MISSING, regex=False)
        return replace(model, coefs=replace(self.coefs, redundant=np.flatnonzero(is_gap)).for_effects)

    @property
    def description(self) -> str:
        """The kind of model, in words."""
        return ", ".join([self.words.description, *self.qualifiers])

    @property
    def qualifiers(self) -> list[str]:
        """What sets this model apart from a plain fit of its kind."""
        words = {
            "by Firth's method": self.method == "firth",
            f"with {self.penalty and self.penalty.name} penalty": self.penalty is not None,
            "recalibrated": self.is_recalibrated,
        }
        return [*self.words.qualifiers, *(phrase for phrase, applies in words.items() if applies)]

    @property
    def modelled(self) -> str:
        """The quantity that a prediction is, in words."""
        return self.words.modelled(self.terms.outcome)

    def places_of(self, terms: Iterable[Term]) -> Indices:
        """The positions of some terms' coefficients."""
        return places_of(terms, self.terms, self.likelihood)

    def as_arguments(self, **changes: object) -> dict[str, Any]:
        """The parts by name, with the findings worked out and some changes, to make a model with no rows."""
        parts = {each.name: getattr(self, each.name) for each in fields(Parts)}
        kept = {
            "kept_findings": "findings",
            "kept_inflation": "inflation",
            "kept_shares": "level_shares",
            "kept_distributions": "distributions",
        }
        return (
            parts
            | {name: getattr(self, source) for name, source in kept.items() if name not in changes}
            | changes
        )


def repaired(model: Parts, *repairs: Repair | Correction) -> Parts:
    """The model with its outputs mapped through these, in order. It has no errors: these are uncertain too.

    Where the link is the scale of the repairs, straight repairs become part of the coefficients.
    """
    repairs = (*model.repairs, *repairs)
    coefs = replace(model.coefs, covariance=None)
    maps = tuple(each for each in repairs if isinstance(each, Repair))
    if len(maps) == len(repairs) and _can_fold(model, maps):
        beta = coefs.beta.copy()
        for repair in maps:
            beta *= repair.slope
            beta[0] += repair.intercept
        coefs = replace(coefs, beta=read_only(beta))
        repairs = ()
    return Parts(**model.as_arguments(coefs=coefs, repairs=repairs, is_recalibrated=True))


def _can_fold(model: Parts, repairs: tuple[Repair, ...]) -> bool:
    family = model.likelihood.glm_family
    terms = model.terms
    if family is None:
        return False
    scales_offset = terms.has_offset and not has_exposure(family)
    are_straight = not any(repair.points or (repair.slope != 1 and scales_offset) for repair in repairs)
    has_intercept = terms.structure.has_intercept and 0 in model.coefs.basis.kept
    return (
        family.link == for_calibration(family).link
        and not model.likelihood.shrinks
        and has_intercept
        and are_straight
    )
