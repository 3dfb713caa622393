"""A binomial model whose outputs pass through a repair."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from glmstats.arrays import Vector, floats
from glmstats.errors import InputError
from glmstats.families.links import LOGIT
from glmstats.models.estimates import Linear
from glmstats.models.model import Model
from glmstats.models.sample import Sample


@dataclass(frozen=True)
class Repair:
    """A rising map of the log-odds: a line, or else a curve through some points that is flat beyond them."""

    method: str
    intercept: float = 0.0
    slope: float = 1.0
    points: tuple[tuple[float, float], ...] = ()

    def __call__(self, logits: Vector) -> Vector:
        if self.points:
            return floats(np.interp(logits, *np.transpose(self.points)))
        return self.intercept + self.slope * (logits if self.slope else np.nan_to_num(logits, nan=np.nan))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recalibrated(Model):
    """What ``recalibrate`` returns. It predicts, is saved, and can be audited.

    Under the logit link a straight repair is folded into ``params``. Otherwise they are the
    coefficients from before the repair.
    """

    repairs: tuple[Repair, ...]
    #: The rows that the last repair was made on, and the prevalence that they were declared to hide.
    repaired_on: tuple[Sample, float | None] | None = field(default=None)

    @property
    def is_folded(self) -> bool:
        is_straight = not any(
            repair.points or (repair.slope != 1 and self.has_offset) for repair in self.repairs
        )
        return is_straight and self.family.link == LOGIT and self.encoder.structure.has_intercept

    @cached_property
    def _coefficients(self) -> Linear:
        estimate, errors = super()._coefficients
        for repair in self.repairs if self.is_folded else ():
            estimate = repair.slope * estimate + repair.intercept * (np.arange(len(estimate)) == 0)
        return Linear(estimate, errors)

    @property
    def description(self) -> str:
        return f"{super().description}, recalibrated"

    def logits(self, eta: Vector) -> Vector:
        logits = super().logits(eta)
        for repair in self.repairs:
            logits = repair(logits)
        return logits

    def _on_scale(self, eta: Vector, which: str) -> Vector:
        logits, link = self.logits(eta), self.family.link
        if which == "linear":
            return logits if link == LOGIT else link.predictor(LOGIT.mean(logits))
        return LOGIT.mean(logits)

    def _row_sources(self, interval: str | None, **given: Any) -> dict[str, Any]:
        if interval is not None:
            raise InputError(
                "A recalibrated model has no limits, because the repair is uncertain too. Leave out interval."
            )
        return super()._row_sources(interval, **given)
