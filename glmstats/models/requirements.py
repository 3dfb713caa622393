"""What a function of a fit may require of its argument, and the errors that say what to pass instead."""

from __future__ import annotations

from typing import Any, Protocol

import pandas as pd

from glmstats.errors import InputError
from glmstats.models.estimates import Estimates
from glmstats.models.fit import Fit, Fitted
from glmstats.tables import Shown

NO_ROWS = "A loaded or recalibrated model holds no rows, and this needs them. Refit the model to its data."


def chosen(model: Any) -> Any:
    """A model as it stands, or the one that a cross-validation chose."""
    return (
        getattr(model, "best", model)
        if isinstance(model, Shown) and not isinstance(model, pd.DataFrame)
        else model
    )


def require_fit(fit: object) -> Fit:
    """Refuse anything that does not carry the rows it was fitted to."""
    if isinstance(fit, Fit):
        return fit
    if chosen(fit) is not fit:
        raise InputError("This needs one fit. Pass the one that the cross-validation chose: its .best.")
    if isinstance(fit, Fitted):
        raise InputError(
            f"This is for generalized linear models, not for this one: {fit.description.lower()}."
        )
    if isinstance(fit, Estimates):
        raise InputError(NO_ROWS)
    raise InputError(
        f"This needs a fit from glmstats.glm, logit, ols or glm_arrays, not a {type(fit).__name__}."
    )


class _HasLikelihood(Protocol):
    @property
    def obstacle(self) -> str | None: ...

    @property
    def holds_all_rows(self) -> bool: ...


def require_maximum(fit: object, what: str, *, refits: bool = False) -> Fit:
    """The fit whose likelihood the estimates maximise, or an error that says why ``what`` cannot be had."""
    found = require_fit(fit).as_estimated
    check_maximum(found, what, refits=refits)
    return found


def check_maximum(found: _HasLikelihood, what: str, *, refits: bool = False) -> None:
    if found.obstacle is not None:
        raise InputError(f"{what} need the maximum of the likelihood, but {found.obstacle}.")
    if refits and not found.holds_all_rows:
        raise InputError(
            f"{what} need all the rows, but a streamed fit keeps only a sample. Use its Wald limits and "
            "tests, or fit a frame that is in memory."
        )
