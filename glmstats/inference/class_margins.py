"""Average marginal effects on each class's probability, in a multinomial or ordinal model."""

from __future__ import annotations

import numpy as np

from glmstats.arrays import Matrix
from glmstats.design.matrix import Design
from glmstats.inference.averages import Average, everywhere
from glmstats.inference.settings import Setting, Variables
from glmstats.models.classes.fit import ClassFit


class ClassAverages:
    """Like ``Averages``, with a result for each class."""

    def __init__(self, fit: ClassFit) -> None:
        self.fit, self.variables = fit, Variables(fit)
        weights = np.ones(fit.design.size) if fit.repeats is None else fit.repeats
        self.shares, self.offset = weights / weights.sum(), fit.sample.offset
        self.unknown = Average(np.nan, np.full(len(fit.beta), np.nan))

    def _gradient(self, by_predictor: Matrix) -> np.ndarray:
        return self.fit.basis.functionals(self.fit.stack.gathered(by_predictor)[None, :])[0]  # type: ignore[no-any-return]

    def means(self, setting: Setting) -> list[Average]:
        """Each class's average probability if every row had this setting."""
        fit = self.fit
        design = fit.encoder.encode(everywhere(self.variables, setting))
        p = fit.probabilities(design, self.offset, for_effects=True)
        slopes = (
            design.transposed_times_each(fit.family.slopes(p, each) * self.shares) for each in range(len(p))
        )
        return [
            Average(float(own @ self.shares), self._gradient(slope))
            for own, slope in zip(p, slopes, strict=True)
        ]

    def slopes(self, name: str) -> list[Average] | None:
        """The average derivative of each probability by one variable, or None if it acts only in steps."""
        fit = self.fit
        if not (pieces := list(fit.encoder.derivatives(self.variables.columns, name))):
            return None
        coefficients, p = (
            fit.stack.coefficients(fit.finite_params),
            fit.probabilities(fit.design, self.offset),
        )
        change = sum(
            (design.times_each(coefficients[:, places]) for places, design in pieces), np.zeros((1, 1))
        )
        found = []
        for each in range(len(p)):
            first, direct = fit.family.slopes(p, each) * self.shares, np.zeros_like(coefficients)
            for places, design in pieces:
                direct[:, places] += design.transposed_times_each(first)
            curving = fit.design.transposed_times_each(fit.family.bends(p, each, change) * self.shares)
            drift = fit.drift(Design.of(fit.stack.gathered(direct)[None, :]), fit.flat_for_effects)
            is_known = first.any() and (drift is None or drift[0] == 0)
            found.append(
                Average(float((direct * coefficients).sum()), self._gradient(direct + curving))
                if is_known
                else self.unknown
            )
        return found
