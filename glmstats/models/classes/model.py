"""A multinomial or ordinal model without its rows: it predicts, gives its coefficients, and is saved."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from glmstats import text
from glmstats.arrays import Indices, Matrix, Vector, floats
from glmstats.design.columns import Level
from glmstats.design.matrix import Design
from glmstats.engine.classes import stack_for
from glmstats.engine.stacks import Stack
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError, check_choice
from glmstats.families.classes import ClassFamily, Softmax
from glmstats.models.estimates import Estimates
from glmstats.models.new_rows import NewRows
from glmstats.tables import Display, Table, wald_table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classifier(Estimates):
    """Any model whose outcome is one of several classes."""

    @property
    def classes(self) -> list[Level]:
        """The classes, in the model's order."""
        return list(self.outcome.classes)

    def labelled(self, codes: Indices, index: Any) -> pd.Series:
        """Classes by their position, where -1 is a row with no prediction."""
        classes = pd.Index(self.classes)
        labels = (
            classes.take(codes)
            if codes.min(initial=0) >= 0
            else np.array([*classes, None], dtype=object)[codes]
        )
        return pd.Series(labels, pd.Index(index), name="prediction")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassModel(Classifier):
    """A multinomial or ordinal model's estimates.

    For a multinomial model ``params``, ``bse``, ``tvalues`` and ``pvalues`` are frames, with a column
    for each class after the first. For an ordinal model they are the slopes, beside ``thresholds``.
    """

    family: ClassFamily

    @property
    def is_ordinal(self) -> bool:
        return self.family.is_parallel

    @cached_property
    def stack(self) -> Stack:
        return stack_for(self.family, len(self.encoder.structure.names))

    @cached_property
    def names(self) -> pd.Index:
        """A name for every coefficient, thresholds included."""
        columns = self.encoder.structure.names
        if self.is_ordinal:
            return pd.Index([*(f"{low}|{high}" for low, high in pairwise(self.classes)), *columns[1:]])
        return pd.Index([f"{each}: {column}" for each in self.classes[1:] for column in columns])

    def aliased_columns(self) -> Indices:
        return np.flatnonzero(np.isin(self.stack.places, self.aliased).all(axis=0))

    def places_of(self, columns: Indices) -> Indices:
        return np.unique(self.stack.places[:, columns])

    def _shaped(self, values: Any) -> pd.Series | pd.DataFrame:
        table, columns = floats(values)[self.stack.places], self.encoder.structure.names
        if self.is_ordinal:
            return pd.Series(table[0, 1:], columns[1:])
        return pd.DataFrame(table.T, columns.view(), self.classes[1:])

    def _wald(self, level: float = 0.95) -> pd.DataFrame:
        return wald_table(*self._coefficients, np.inf, level, self.names)

    @property
    def params(self) -> pd.Series | pd.DataFrame:
        """The coefficients: NaN if aliased, and infinite or NaN if they diverge under separation."""
        return self._shaped(self._coefficients.estimate)

    @property
    def bse(self) -> pd.Series | pd.DataFrame:
        return self._shaped(self._coefficients.std_error)

    @property
    def tvalues(self) -> pd.Series | pd.DataFrame:
        return self._shaped(self._wald()["statistic"])

    @property
    def pvalues(self) -> pd.Series | pd.DataFrame:
        return self._shaped(self._wald()["p_value"])

    @property
    def thresholds(self) -> pd.Series:
        """An ordinal model's thresholds: logit P(Y <= j) is threshold j, less the linear predictor."""
        if not self.is_ordinal:
            raise AttributeError("Only an ordinal model has thresholds.")
        return self._wald()["estimate"].iloc[: self.stack.predictors].rename(None)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald limits that miss with probability ``alpha``, in the columns ``low`` and ``high``."""
        return self._wald(self._level(alpha))[["low", "high"]]

    def cov_params(self) -> pd.DataFrame:
        """The covariance of all the coefficients."""
        return self._covariance_frame(self.names)

    def coefficients(self, level: float = 0.95) -> Table:
        """Every coefficient with its error, Wald limits and test."""
        against = "" if self.is_ordinal else f", each class against {self.classes[0]}"
        title = (
            f"{'Thresholds and coefficients' if self.is_ordinal else 'Coefficients'} for {self.outcome.label}"
        )
        return self.annotated(self._wald(level), title + against, level)

    @property
    def description(self) -> str:
        return (
            "Proportional odds model" if self.is_ordinal else "Multinomial logistic regression"
        ) + self._penalty_words

    @property
    def modelled(self) -> str:
        joined = (" < " if self.is_ordinal else ", ").join(map(str, self.classes))
        return f"the probability of each class of {self.outcome.label} ({joined})"

    def summary(self, level: float = 0.95) -> Display:
        table = self.coefficients(level)
        modelled = f"It models {self.modelled}, and was fitted to {text.counted(self.nobs, 'observation')}."
        return Display(f"{self.description}: {self.formula}", modelled, table.cells(), *table.notes)

    def predictors(self, design: Design, offset: Vector | None) -> Matrix:
        """The finite part of each linear predictor, a row for each."""
        eta = design.times_each(self.stack.coefficients(self.finite_params))
        return eta if offset is None else eta - offset

    def _drifts(self, design: Design, contrast: Vector, for_effects: bool) -> Vector:
        rows = self.stack.functionals(design, np.tile(contrast, (design.size, 1)))
        drift = self.drift(rows, self.flat_for_effects if for_effects else None)
        assert drift is not None
        return drift

    def probabilities(self, design: Design, offset: Vector | None, for_effects: bool = False) -> Matrix:
        """A row for each class. Separation gives exact zeros, and NaN where it leaves the answer open."""
        eta = self.predictors(design, offset)
        if self.limits is None:
            return self.family.probabilities(eta)
        if self.is_ordinal:
            drifts = [self._drifts(design, axis, for_effects) for axis in np.eye(len(eta))]
            return self.family.probabilities(eta + drifts)
        every, axes = Softmax.with_reference(eta), np.eye(self.family.classes)[:, 1:]
        unsure = []
        for first, second in combinations(range(len(every)), 2):
            drift = self._drifts(design, axes[first] - axes[second], for_effects)
            every[second, drift > 0], every[first, drift < 0] = -np.inf, -np.inf
            unsure.append((first, second, np.flatnonzero(np.isnan(drift))))
        result = floats(special.softmax(every, axis=0))
        for first, second, rows in unsure:
            result[:, rows[np.isfinite(every[first, rows] + every[second, rows])]] = np.nan
        return result

    def predict(
        self, data: Any = None, *, which: Literal["probability", "class"] = "probability", offset: Any = None
    ) -> pd.DataFrame | pd.Series:
        """Each class's probability, as a frame with a column for each; or the likeliest class.

        A row is NaN, or has no class, if a predictor is missing or if aliasing or separation leaves it
        undetermined.
        """
        check_choice("which", which, ("probability", "class"))
        if offset is not None and "offset" not in self.row_options:
            raise InputError("The model was fitted without the offset option, so leave it out here too.")
        options = {"offset": self.row_options.get("offset") if offset is None else offset}
        if self.is_streamed(data):
            return self._predict_streamed(data, which=which, offset=offset)
        with serial_blas(), np.errstate(all="ignore"):
            rows: NewRows = self._rows_to_predict(data, options)
            p = np.array([rows.scattered(each) for each in self.probabilities(rows.design, rows.offset)])
        if which == "class":
            return self.labelled(np.where(np.isnan(p).any(axis=0), -1, p.argmax(axis=0)), rows.labels)
        return pd.DataFrame(p.T, pd.Index(rows.labels), self.classes, copy=False)
