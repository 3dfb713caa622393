"""Finds a kind of model by the name in a saved file, which is that of its module."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from glmstats.likelihoods.base import Likelihood


def find_likelihood(kind: object) -> type[Likelihood] | None:
    if kind not in [module.name for module in iter_modules([str(Path(__file__).parent)])]:
        return None
    for member in vars(import_module(f"{__package__}.{kind}")).values():
        if (
            isinstance(member, type)
            and issubclass(member, Likelihood)
            and getattr(member, "kind", None) == kind
        ):
            return member
    return None
