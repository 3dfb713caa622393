"""Families and links by name, and what a coefficient means under each pair."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from glmstats.core.errors import InputError, check_choice
from glmstats.core.spelling import option
from glmstats.engine.families import links
from glmstats.engine.families.base import Family
from glmstats.engine.families.continuous import Gamma, Gaussian, InverseGaussian, Tweedie
from glmstats.engine.families.discrete import Binomial, NegativeBinomial, Poisson

#: Each family's class and default link.
_FAMILIES: dict[str, tuple[type[Family], str]] = {
    "gaussian": (Gaussian, "identity"),
    "binomial": (Binomial, "logit"),
    "poisson": (Poisson, "log"),
    "gamma": (Gamma, "inverse"),
    "inverse_gaussian": (InverseGaussian, "inverse_squared"),
    "negative_binomial": (NegativeBinomial, "log"),
    "tweedie": (Tweedie, "log"),
    "quasibinomial": (Binomial, "logit"),
    "quasipoisson": (Poisson, "log"),
}
FAMILY_NAMES = tuple(_FAMILIES)
_PROBABILITY_LINKS = (links.LOGIT, links.PROBIT, links.CLOGLOG, links.CAUCHIT)


def find_family(
    name: str, link: str | None = None, power: float | None = None, theta: float | None = None
) -> Family:
    """The family with this name and link, after checking that they go together."""
    check_choice("family", name, _FAMILIES)
    link = _FAMILIES[name][1] if link is None else link
    check_choice("link", link, links.LINKS)
    return _build(name, links.LINKS[link], power, theta)


@lru_cache(maxsize=64)
def _build(name: str, link: links.Link, power: float | None, theta: float | None) -> Family:
    kind = _FAMILIES[name][0]
    if link in _PROBABILITY_LINKS and kind is not Binomial:
        raise InputError(
            f"The {link.name} link is for probabilities, so it needs the binomial or quasibinomial "
            f"family. For the {name} family use a link such as log or identity."
        )
    if power is not None and kind is not Tweedie:
        raise InputError(f"power belongs to the tweedie family. Leave it out for the {name} family.")
    if theta is not None and kind is not NegativeBinomial:
        raise InputError(f"theta belongs to the negative_binomial family. Leave it out for {name}.")
    if kind is Tweedie:
        if power is None or not 1 < power < math.inf:
            raise InputError(
                f"The tweedie family needs a power above 1, not {power}. Use one between 1 and 2 for "
                f"outcomes with exact zeros, such as {option('power', 1.5)}. Power 0 is gaussian, and 1 is "
                "quasipoisson."
            )
        return Tweedie(name, link, power=float(power))
    if theta is not None:
        if not theta > 0:
            raise InputError(f"theta must be positive, not {theta}. Leave it out to have it estimated.")
        return NegativeBinomial(name, link, theta=float(theta))
    return kind(name, link, quasi=name.startswith("quasi"))


@dataclass(frozen=True)
class Measure:
    """What a difference in the linear predictor is called, once it is exponentiated if it is a ratio."""

    name: str
    quantity: str
    is_ratio: bool

    @property
    def plural(self) -> str:
        return self.name.replace("ratio", "ratios").replace("difference", "differences")


def effect_measure(family: Family) -> Measure:
    """The effect that a coefficient measures under this family and link."""
    if family.is_binomial:
        average = "risk"
    elif family.is_count:
        average = "rate"
    else:
        average = "mean"
    ratios = {links.LOGIT: "odds", links.LOG: average, links.CLOGLOG: "hazard"}
    if family.link in ratios:
        return Measure(f"{ratios[family.link]} ratio", ratios[family.link], is_ratio=True)
    if family.link == links.IDENTITY:
        return Measure(f"{average} difference", average, is_ratio=False)
    scale = family.link.name.replace("_", " ")
    return Measure(f"difference on the {scale} scale", f"{scale} of the {average}", is_ratio=False)


def for_calibration(family: Family) -> Family:
    """The family with the link on which its means are calibrated: the logit, the log or the identity."""
    if family.is_binomial:
        return find_family("binomial")
    return replace(
        family, link=links.LOG if family.support[0] == 0 or family.link == links.LOG else links.IDENTITY
    )


def has_exposure(family: Family) -> bool:
    """Whether an offset multiplies the mean, which is then a rate times an exposure."""
    return family.link == links.LOG and not family.is_binomial


def allows_firth(family: Family) -> bool:
    """Whether Firth's penalty is defined here: a binomial or Poisson likelihood with no edge."""
    return isinstance(family, Binomial | Poisson) and not family.quasi and family.is_unbounded
