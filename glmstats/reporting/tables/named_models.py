"""Several models by name, and the options that each of them knows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from glmstats.core.errors import InputError, listing, nearest
from glmstats.models.model import Model


def by_name[Named](fits: Named | Sequence[Named] | Mapping[str, Named]) -> dict[str, Named]:
    """One by itself has an empty name."""
    if isinstance(fits, Mapping):
        return {str(name): each for name, each in fits.items()}
    if isinstance(fits, Sequence) and not isinstance(fits, str):
        return {f"Model {number}": each for number, each in enumerate(fits, 1)}
    return {"": fits}


def known_to(fit: Model, settings: Any) -> Any:
    """One of several models need not have every predictor that is named."""
    names = {
        *fit.terms.structure.terms_by_variable,
        *(each.expression.label for each in fit.terms.structure.factors),
    }
    if isinstance(settings, Mapping):
        return {name: value for name, value in settings.items() if name in names}
    return [name for name in settings if name in names] if isinstance(settings, list) else settings


def check_known(fits: Sequence[Model], names: Iterable[str]) -> None:
    predictors = dict.fromkeys(name for fit in fits for name in fit.terms.structure.terms_by_variable)
    for name in names:
        if not any(known_to(fit, [name]) for fit in fits):
            raise InputError(
                f"{name!r} is not a predictor in {'any' if len(fits) > 1 else 'this'} "
                f"model.{nearest(str(name), predictors)} The predictors are "
                f"{listing(map(repr, predictors), 12)}."
            )
