"""What a report is about, with the results that several of its sections share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from glmstats.diagnostics.agreement import CrossCheck
from glmstats.diagnostics.crosschecking import crosscheck
from glmstats.inference.settings import Variables
from glmstats.interpretation.effect_tables import effects
from glmstats.models.classes.fit import ClassFit
from glmstats.models.classes.model import Classifier
from glmstats.models.estimates import Estimates
from glmstats.models.fit import Fit, Fitted
from glmstats.models.model import Model
from glmstats.probability.auditing import audit
from glmstats.probability.scored import Scored, of_model
from glmstats.probability.verdicts import Audit
from glmstats.reporting.document import Block, Paragraph, table_blocks
from glmstats.tables import Table
from glmstats.validation.tuning import CrossValidation

#: A part that needs a pass or a refit for each level, term or resample is left out when it would touch
#: more numbers than this, which takes a few seconds. The report then names the call that gives it.
_MOST_WORK = 2e9
#: A refit costs about this many passes over the rows.
PASSES_IN_A_FIT = 12
SMALL, THIRD = (4.3, 3.1), (3.25, 2.6)


@dataclass(frozen=True)
class Subject:
    model: Estimates
    search: CrossValidation | None
    #: Held-out rows, if there are any.
    data: Any
    level: float
    #: The options of ``effects``, and of ``audit``.
    effect_options: Mapping[str, Any]
    tolerance: float
    prevalence: float | None
    seed: int

    @property
    def glm(self) -> Fit | None:
        return self.model if isinstance(self.model, Fit) else None

    @property
    def fit(self) -> Fit | ClassFit | None:
        """The model, if it has rows and a likelihood."""
        return self.model if isinstance(self.model, Fit | ClassFit) else None

    @property
    def is_binomial(self) -> bool:
        return isinstance(self.model, Model) and self.model.family.is_binomial

    @property
    def has_rows(self) -> bool:
        return isinstance(self.model, Fitted) or getattr(self.model, "repaired_on", None) is not None

    @cached_property
    def variables(self) -> Variables:
        assert isinstance(self.model, Fitted)
        return Variables(self.model)

    @cached_property
    def effects(self) -> Table | None:
        return None if self.fit is None else effects(self.fit, level=self.level, **self.effect_options)

    @cached_property
    def check(self) -> CrossCheck | None:
        return crosscheck(self.model) if isinstance(self.model, Fitted) else None

    @cached_property
    def audit(self) -> Audit | None:
        """On the held-out rows if there are any, and else on the model's own."""
        if not (self.is_binomial or isinstance(self.model, Classifier)) or not (
            self.has_rows or self.data is not None
        ):
            return None
        return audit(self.model, self.data, tolerance=self.tolerance, prevalence=self.prevalence)

    @cached_property
    def apparent(self) -> Scored | None:
        prevalence = self.prevalence if self.data is None else None
        return of_model(self.model, None, prevalence) if self.is_binomial and self.has_rows else None

    @cached_property
    def external(self) -> Scored | None:
        if not self.is_binomial or self.data is None:
            return None
        scored = of_model(self.model, self.data, self.prevalence)
        return scored if scored.is_held_out or not self.has_rows else None

    def affords(self, passes: float) -> bool:
        assert isinstance(self.model, Fitted)
        design, width = self.model.design, len(self.model.beta)
        predictors = max(width // design.width, 1)
        return passes * (design.size * (design.row_size + 10) * predictors**2 + width**3 / 500) <= _MOST_WORK

    def table(self, table: Table, most: int = 1000) -> Iterator[Block]:
        """A table with its own notes. The model's are among the warnings."""
        yield from table_blocks(table, most, self.model.notes)
        if any(str(name).startswith("corrected_") for name in table):
            yield Paragraph("The corrected columns allow for the overdispersion. Use those.", "note")
