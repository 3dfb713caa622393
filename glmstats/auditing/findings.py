"""One reason why outputs are not true probabilities."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

#: The diagnosis that each code leads to, where that is not "misspecified". A suspicion leads to none.
_DIAGNOSES = {
    **dict.fromkeys(("level", "extreme", "timid", "penalty", "contradicted"), "miscalibrated"),
    **dict.fromkeys(("few_events", "certain", "resampling"), "imprecise"),
    "balanced": None,
}


@dataclass(frozen=True)
class Finding:
    """One reason why outputs are not, or may not be, true probabilities.

    Attributes
    ----------
    cause
        nonlinearity, interaction, link, overfitting, shrinkage, base_rate or separation.
    terms
        The predictors at fault, if any are.
    size
        The factor by which this defect alone puts the odds off, if that is known.
    """

    cause: str
    terms: tuple[str, ...]
    description: str
    remedy: str
    p_value: float = math.nan
    size: float = math.nan
    #: What showed the defect, such as "curve" or "level". With the cause and the terms, it identifies it.
    code: str = ""
    suggest: Callable[[], str | None] | None = field(
        default=None, repr=False, compare=False, metadata={"bulky": True}
    )

    #: The attributes that are worked out when first asked for.
    COMPUTED: ClassVar[tuple[str, ...]] = ("formula",)

    @cached_property
    def formula(self) -> str | None:
        """A formula to try, if there is one that does better on held-out folds of these rows."""
        return None if self.suggest is None else self.suggest()

    @property
    def diagnosis(self) -> str | None:
        return _DIAGNOSES.get(self.code, "misspecified")

    @property
    def key(self) -> tuple[str, str, tuple[str, ...]]:
        return self.cause, self.code, self.terms

    @property
    def title(self) -> str:
        return self.cause.replace("_", " ").capitalize()

    @property
    def advice(self) -> str:
        return self.remedy + (f" Try: {self.formula}" if self.formula else "")

    def __str__(self) -> str:
        return f"{self.description} {self.advice}"
