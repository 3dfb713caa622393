"""What each kind of model is called, what its effects are called, and how its equation is written."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from glmstats.core import text
from glmstats.core.arrays import Vector
from glmstats.core.errors import listing
from glmstats.engine.families.base import Family
from glmstats.engine.families.registry import Measure, effect_measure
from glmstats.models.kinds.additive import Additive
from glmstats.models.kinds.base import Likelihood
from glmstats.models.kinds.classes import ClassLikelihood
from glmstats.models.kinds.conditional import Conditional
from glmstats.models.kinds.glm import Glm
from glmstats.models.kinds.mixed import Mixed
from glmstats.models.kinds.multiclass import STRATEGIES, OutputCodes, separation
from glmstats.models.kinds.multinomial import Multinomial
from glmstats.models.kinds.ordinal import Ordinal
from glmstats.models.rows.outcome import Outcome
from glmstats.models.rows.terms import Terms


class EffectScale(NamedTuple):
    """One linear predictor to report effects on: what it is of, its weights on the K, and its class."""

    outcome: str
    contrast: Vector
    name: Any = None

    def label(self, row: str) -> str:
        return row if self.name is None else f"{self.name}: {row}"


@dataclass(frozen=True)
class Words(ABC):
    likelihood: Likelihood

    @property
    @abstractmethod
    def description(self) -> str:
        """The kind of model, as a title."""

    @property
    def qualifiers(self) -> list[str]:
        """What sets it apart from the plain model of that description."""
        return []

    @property
    def in_a_sentence(self) -> str:
        """The description, to follow "modelled by"."""
        return self.description[0].lower() + self.description[1:]

    @property
    def criterion(self) -> str:
        """What a plain fit maximises or minimises, to follow "fitted by"."""
        return "maximum likelihood"

    @abstractmethod
    def modelled(self, outcome: Outcome) -> str:
        """The quantity that a prediction is."""

    @property
    def measure(self) -> Measure:
        """What an effect is called."""
        return Measure("odds ratio", "odds", is_ratio=True)

    def effect_scales(self, outcome: Outcome) -> list[EffectScale]:
        """The linear predictors that have effects to report."""
        return [EffectScale(outcome.describe(), np.ones(1))]

    def compared(self, outcome: Outcome) -> str:
        """What the coefficients and effects are for, in a table's title."""
        return self.effect_scales(outcome)[0].outcome

    @property
    def rule(self) -> str | None:
        """How a class is chosen, where that is not simply the likeliest."""
        return None

    def equation(self, terms: Terms, values: Vector) -> list[str]:
        """The model written out with these coefficients, a term to a line."""
        return []


class GlmWords(Words):
    likelihood: Glm

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def _has_own_name(self) -> bool:
        family = self.family
        return family.is_least_squares or (family.is_binomial and family.is_canonical and not family.quasi)

    @property
    def description(self) -> str:
        family = self.family
        if self._has_own_name:
            return "Linear regression" if family.is_least_squares else "Logistic regression"
        return f"{family.name.replace('_', ' ').capitalize()} model with the {family.link.name} link"

    @property
    def in_a_sentence(self) -> str:
        is_eponym = self.family.name in ("gaussian", "poisson", "tweedie")
        words = self.description if is_eponym and not self.family.is_least_squares else super().in_a_sentence
        if self._has_own_name:
            return words
        return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"

    @property
    def criterion(self) -> str:
        if self.family.is_least_squares:
            return "least squares"
        return super().criterion if self.family.has_likelihood else "quasi-likelihood"

    def modelled(self, outcome: Outcome) -> str:
        if outcome.event is not None:
            return f"the probability that {outcome.describe()}"
        if not self.family.is_binomial:
            return f"the mean of {outcome.label}"
        if self.family.quasi:  # which also takes shares of no stated trials
            return f"the expected proportion in {outcome.label}"
        return f"the probability of a success in {outcome.label}"

    @property
    def measure(self) -> Measure:
        return effect_measure(self.family)

    def equation(self, terms: Terms, values: Vector) -> list[str]:
        outcome = terms.outcome
        link = self.family.link.name
        expected = f"P({outcome.describe()})" if self.family.is_binomial else f"E({outcome.describe()})"
        left = {"identity": expected, "inverse": f"1 / {expected}", "inverse_squared": f"1 / {expected}²"}
        return linear_sum(left.get(link, f"{link} {expected}"), terms.structure.names, values, terms)


class AdditiveWords(GlmWords):
    likelihood: Additive

    @property
    def qualifiers(self) -> list[str]:
        if self.likelihood.is_refined:
            return ["refined"]
        return ["with smooths"] if self.likelihood.shrunk_terms else []

    @property
    def criterion(self) -> str:
        return (
            "penalised likelihood, with the strength of each penalty chosen by restricted maximum likelihood"
        )

    def equation(self, terms: Terms, values: Vector) -> list[str]:
        has_curves = any(
            factor.expression.term and factor.levels is None for factor in terms.structure.factors
        )
        return [] if has_curves or self.likelihood.is_refined else super().equation(terms, values)


class MixedWords(AdditiveWords):
    likelihood: Mixed

    @property
    def qualifiers(self) -> list[str]:
        if self.likelihood.shrunk_terms and not self.likelihood.is_refined:
            return ["with smooths and random intercepts"]
        return [*super().qualifiers, "with random intercepts"]

    @property
    def criterion(self) -> str:
        if self.family.is_least_squares:
            return (
                "restricted maximum likelihood (REML)"
                if self.likelihood.is_restricted
                else "maximum likelihood"
            )
        has_nodes = any(intercept.posterior.atoms for intercept in self.likelihood.intercepts)
        how = "adaptive Gauss-Hermite quadrature" if has_nodes else "Laplace's approximation"
        what = "maximum likelihood" if self.family.has_likelihood else "extended quasi-likelihood"
        return f"{what}, with the random intercepts integrated out by {how}"

    def equation(self, terms: Terms, values: Vector) -> list[str]:
        lines = super().equation(terms, values)
        effects = [
            f"  + u({each.groups.label}), normal with deviation {text.number(each.sd, 5)}"
            for each in self.likelihood.intercepts
        ]
        return lines and [*lines, *effects]


class ConditionalWords(GlmWords):
    @property
    def description(self) -> str:
        return "Conditional logistic regression"

    @property
    def criterion(self) -> str:
        return "the exact conditional likelihood"

    def modelled(self, outcome: Outcome) -> str:
        return f"the odds of {outcome.describe()} within a matched set"

    def equation(self, terms: Terms, values: Vector) -> list[str]:
        left = f"logit P({terms.outcome.describe()}) - the set's own level"
        return linear_sum(left, terms.structure.names, values, terms)


class ClassWords(Words):
    likelihood: ClassLikelihood
    #: Between the classes, where they are listed.
    separator: ClassVar[str]

    def modelled(self, outcome: Outcome) -> str:
        return (
            f"the probability of each class of {outcome.label} "
            f"({self.separator.join(map(str, outcome.classes))})"
        )


class MultinomialWords(ClassWords):
    separator = ", "

    @property
    def description(self) -> str:
        return "Multinomial logistic regression"

    @property
    def measure(self) -> Measure:
        return Measure("relative-risk ratio", "odds", is_ratio=True)

    def effect_scales(self, outcome: Outcome) -> list[EffectScale]:
        reference, *others = outcome.classes
        return [
            EffectScale(f"{outcome.label} = {each} rather than {reference}", axis, each)
            for each, axis in zip(others, np.eye(len(others)), strict=True)
        ]

    def compared(self, outcome: Outcome) -> str:
        return f"each class of {outcome.label} against {outcome.classes[0]}"

    def equation(self, terms: Terms, values: Vector) -> list[str]:
        label = terms.outcome.label
        names = terms.structure.names
        reference, *others = terms.outcome.classes
        lines = []
        for each, coefficients in zip(others, values.reshape(-1, len(names)), strict=True):
            left = f"log(P({label} = {each}) / P({label} = {reference}))"
            lines += [*linear_sum(left, names, coefficients, terms), ""]
        return lines[:-1]


class OrdinalWords(ClassWords):
    separator = " < "

    @property
    def description(self) -> str:
        return "Proportional odds model"

    @property
    def in_a_sentence(self) -> str:
        return "a proportional odds model"

    def effect_scales(self, outcome: Outcome) -> list[EffectScale]:
        return [EffectScale(f"a higher {outcome.label}", -np.eye(self.likelihood.family.classes - 1)[0])]

    def equation(self, terms: Terms, values: Vector) -> list[str]:
        cuts = self.likelihood.family.classes - 1
        thresholds = zip(terms.outcome.classes, values[:cuts], strict=False)
        return [
            f"logit P({terms.outcome.label} ≤ j) = threshold(j) − score",
            "",
            *linear_sum("score", terms.structure.names[1:], values[cuts:], terms),
            "",
            *(f"threshold({each}) = {text.number(value, 5)}" for each, value in thresholds),
        ]


class OutputCodesWords(Words):
    likelihood: OutputCodes

    @property
    def description(self) -> str:
        fits = text.counted(self.likelihood.decoder.codes.shape[1], "logistic fit")
        return f"{STRATEGIES[self.likelihood.strategy]} over {fits}"

    def modelled(self, outcome: Outcome) -> str:
        return f"the class of {outcome.label} ({listing(outcome.classes, 12)})"

    @property
    def rule(self) -> str:
        decoder = self.likelihood.decoder
        if self.likelihood.strategy == "ovr":
            best = "the highest probability" if decoder.accuracy is None else "the most accurate fit"
            return f"the fit that says yes; among several, {best}"
        if self.likelihood.strategy == "ovo":
            return "majority vote; a tie goes to the more confident fits"
        measure = "loss" if decoder.decoding == "loss" else f"{decoder.decoding.capitalize()} distance"
        return (
            f"least {measure}; any two classes differ in at least "
            f"{text.counted(separation(decoder.codes), 'fit')}"
        )


_BY_KIND: dict[type[Likelihood], type[Words]] = {
    Glm: GlmWords,
    Additive: AdditiveWords,
    Mixed: MixedWords,
    Conditional: ConditionalWords,
    Multinomial: MultinomialWords,
    Ordinal: OrdinalWords,
    OutputCodes: OutputCodesWords,
}


def words_of(likelihood: Likelihood) -> Words:
    return _BY_KIND[type(likelihood)](likelihood)


def linear_sum(left: str, names: Iterable[str], values: Vector, terms: Terms) -> list[str]:
    """``left`` equals the coefficients that are not zero, and then the model's offsets."""
    lines = []
    for name, value in zip(names, values, strict=True):
        if value != 0:
            size = text.number(abs(value), 5)
            lines.append(f"{'−' if value < 0 else '+'} {size if name == 'Intercept' else f'{size} × {name}'}")
    lines += [f"+ {offset.source[1:-1]}" for offset in terms.offsets]
    for option, column in terms.offset_options.items():
        lines.append(f"+ log({column or option})" if option == "exposure" else f"+ {column or option}")
    first, *rest = lines or ["+ 0"]
    return [
        f"{left} =",
        f"  {first.replace('+', ' ', 1) if first[0] == '+' else first}",
        *(f"  {line}" for line in rest),
    ]
