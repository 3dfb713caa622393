"""The one refined model of an audit's rows, which gives its points, its formulas and its repair.

On a fit's own rows it is ``refine`` of the fit. On held-out rows it is the correction of the stated log-odds.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmstats.core.errors import ConvergenceError, InputError
from glmstats.engine.families.registry import find_family
from glmstats.engine.threads import serial_blas
from glmstats.models.capabilities import applies
from glmstats.models.fit import Fit
from glmstats.models.kinds.glm import Glm
from glmstats.models.rows.sample import some_rows
from glmstats.prediction.correction import Corrected, corrected, plan_for
from glmstats.prediction.refining.refine import refine
from glmstats.prediction.refining.selection import Refinement
from glmstats.prediction.scored import Scored
from glmstats.prediction.worst_group import MOST_SEARCHED

#: With more rows, the model is fitted to half this many. With more columns there is none. Both bound time.
_MOST_ROWS = 100_000
_MOST_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class Reference:
    """It is fitted when first asked for. ``suspects`` are the features, with those in a finding first."""

    scored: Scored
    suspects: tuple[str, ...]

    @property
    def has_all_rows(self) -> bool:
        return len(self.scored.y) <= _MOST_ROWS

    @property
    def is_whole(self) -> bool:
        """Whether it searches all the rows and features, as a repair does."""
        return self.has_all_rows and len(self.scored.features.names) <= MOST_SEARCHED

    @cached_property
    def rows(self) -> Scored:
        scored = self.scored
        scored.sample.check_unchanged()
        return scored if self.has_all_rows else scored.rows(some_rows(len(scored.y), _MOST_ROWS // 2))

    @cached_property
    def correction(self) -> Corrected | None:
        """For held-out rows."""
        with suppress(ConvergenceError, InputError), np.errstate(all="ignore"), serial_blas():
            return corrected(self.rows, searched=self.suspects[:MOST_SEARCHED], with_errors=True)
        return None

    @cached_property
    def fit(self) -> Fit | None:
        """None if the rows cannot carry one, or if the model is very wide."""
        rows = self.rows
        if rows.model is None or rows.is_held_out:
            return self.correction and self.correction.fit
        if rows.sample.design.width > _MOST_COLUMNS:
            return None
        with suppress(ConvergenceError, InputError), np.errstate(all="ignore"):
            if self.is_refined_fit:
                assert rows.own_fit is not None
                return refine(rows.own_fit)
            glm = Glm(rows.model.likelihood.glm_family or find_family("binomial"))
            refinement = Refinement(
                replace(rows.model.terms, groupings=()), glm, self.suspects[:MOST_SEARCHED]
            )
            return refinement.run(rows.sample, plan_for(rows.sample), with_errors=True)
        return None

    @property
    def is_refined_fit(self) -> bool:
        """Whether it is just what ``refine`` makes of the fit."""
        fit = self.scored.own_fit
        if fit is None or fit.sample is not self.rows.sample or not self.scored.is_as_estimated:
            return False
        return isinstance(fit.plan.tuning, Refinement) or (self.is_whole and applies(refine, fit))
