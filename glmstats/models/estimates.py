"""What every kind of model holds: its terms, its coefficients, and linear functions of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Indices, Matrix, SparseMatrix, Vector, floats, read_only
from glmstats.design.encoder import Encoder
from glmstats.design.expressions import Expression
from glmstats.design.formula import Term, term_variables
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.basis import Basis
from glmstats.engine.penalties import Penalty
from glmstats.engine.separation import Limits, products
from glmstats.errors import InputError
from glmstats.models.new_rows import NewRows
from glmstats.models.outcome import Outcome
from glmstats.storage import Location
from glmstats.tables import Shown, Table, wald_table

#: A row obeys the dependency behind an aliased column if it does so to this share of its terms' size.
#: That lets through data that was rounded to single precision.
_OBEYS_ALIAS = 1e-6


class Linear(NamedTuple):
    """Linear functions of the coefficients, with their standard errors."""

    estimate: Vector
    std_error: Vector


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimates(Shown):
    """The part that generalized linear models and models of many classes share."""

    formula: str
    outcome: Outcome
    status: str
    cov_type: str
    nobs: float
    df_resid: float
    encoder: Encoder
    #: The formula's offsets; and for each option that holds rows its column, or None for an array.
    offset_terms: tuple[Expression, ...]
    row_options: Mapping[str, str | None]
    #: ``beta`` and ``covariance`` are finite, and in the working basis, where they are accurate.
    basis: Basis
    beta: Vector
    #: None where Wald inference would be wrong: under a penalty, or short of the maximum.
    covariance: Matrix | None
    limits: Limits | None
    penalty: Penalty | None = None
    #: What a saved model keeps of the findings on its rows. A fit works them out instead.
    saved_notes: tuple[str, ...] = ()

    @property
    def event(self) -> str | None:
        """The class of a binary outcome whose probability is modelled."""
        return self.outcome.event

    @property
    def alpha(self) -> float:
        """The strength of the penalty, or 0."""
        return 0.0 if self.penalty is None else self.penalty.alpha

    @property
    def _penalty_words(self) -> str:
        return "" if self.penalty is None else f", with {self.penalty.name} penalty"

    @property
    def description(self) -> str:
        """The kind of model, in words."""
        raise NotImplementedError

    @property
    def modelled(self) -> str:
        """The quantity that a prediction is, in words."""
        raise NotImplementedError

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the formula needs for a prediction."""
        return tuple(dict.fromkeys([*self.encoder.structure.holding, *term_variables(self.offset_terms)]))

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know about these estimates, in sentences."""
        return self.saved_notes

    @property
    def is_robust(self) -> bool:
        return self.cov_type != "nonrobust"

    @property
    def aliased(self) -> Indices:
        """The positions of the coefficients that earlier columns determine."""
        return np.zeros(0, dtype=np.intp) if self.limits is None else self.limits.aliased

    def aliased_columns(self) -> Indices:
        """The columns of the design that have no estimate at all."""
        return self.aliased

    def places_of(self, columns: Indices) -> Indices:
        """The positions of the coefficients of some columns of the design."""
        return columns

    @staticmethod
    def _level(alpha: float) -> float:
        if not 0 < alpha < 0.5:
            raise InputError(f"alpha is the chance of a miss, such as 0.05 for 95% limits, not {alpha}.")
        return 1 - alpha

    @cached_property
    def finite_params(self) -> Vector:
        """Coefficients that give the right value for every estimable function, with no NaN or infinity."""
        return read_only(self.basis.expand(self.beta))

    @cached_property
    def _covariance(self) -> Matrix | None:
        return None if self.covariance is None else self.basis.expand_covariance(self.covariance)

    def _covariance_frame(self, names: pd.Index) -> pd.DataFrame:
        if self._covariance is None:
            raise InputError(f"This model has no covariance. {' '.join(self.notes)}")
        known = ~np.isnan(self._coefficients.std_error)
        values = np.where(np.outer(known, known), self._covariance, np.nan)
        return pd.DataFrame(values, names.view(), names.view())

    @cached_property
    def _coefficients(self) -> Linear:
        estimate, covariance = self.finite_params, self._covariance
        variance = estimate * np.nan if covariance is None else covariance.diagonal()
        if self.limits is not None:
            from scipy import sparse

            estimate = estimate + self.limits.drift(sparse.eye_array(len(estimate), format="csr"))
            estimate[self.aliased] = np.nan
        return Linear(estimate, self._errors(estimate, variance))

    @property
    def estimates(self) -> Vector:
        """Every coefficient, as an array."""
        return self._coefficients.estimate

    @property
    def std_errors(self) -> Vector:
        return self._coefficients.std_error

    def _errors(self, estimate: Vector, variance: Vector) -> Vector:
        known = np.isfinite(estimate)
        if self.status == "boundary":
            known &= variance > 0  # a value that the edge fixes has no Wald error
        return np.where(known, np.sqrt(np.maximum(variance, 0)), np.nan)

    def inference(self, found: Linear, level: float, index: Any) -> pd.DataFrame:
        """Wald inference for some linear functions."""
        return wald_table(*found, np.inf, level, index)

    def delta_errors(self, gradients: Matrix) -> Vector:
        """The standard errors of functions with these gradients, in the working basis."""
        if self.covariance is None:
            return np.full(len(gradients), np.nan)
        with np.errstate(all="ignore"):
            return floats(np.sqrt(np.maximum(((gradients @ self.covariance) * gradients).sum(axis=1), 0)))

    def with_limits_of(self, level: float, kind: str = "") -> str:
        """How a title ends."""
        return f", with {text.percent(level)} {kind + ' ' * bool(kind)}limits" * (self.covariance is not None)

    def annotated(self, frame: pd.DataFrame, title: str, level: float, *notes: str, **facts: Any) -> Table:
        """A table of this model's estimates, with everything that its reader must be told."""
        return Table.of(
            frame, title, (*notes, *self.notes), level=level, event=self.event, status=self.status, **facts
        )

    def drift(self, design: Design, flat: SparseMatrix | None = None) -> Vector | None:
        """What separation and aliasing add to each row's finite value: 0, an infinity, or NaN."""
        limits = self.limits
        if limits is None:
            return None
        flat = limits.flat if flat is None else flat

        # Most rows are zero in every column that matters here, and one product finds the others.
        involved = np.union1d(flat.tocoo().row, limits.loose.tocoo().row).astype(np.intp)
        probe = np.random.default_rng(0).uniform(1, 2, len(involved))

        def work(block: Design, _: slice) -> Vector:
            result, touched = np.zeros(block.size), np.flatnonzero(block.select(involved).times(probe))
            if len(touched):
                rows = block.rows(touched).sparse()
                breaks_alias = np.diff(products(rows, flat, _OBEYS_ALIAS).indptr) > 0
                result[touched] = np.where(breaks_alias, np.nan, limits.drift(rows))
            return result

        return passes.by_row(design, work)

    def linear(self, design: Design, with_errors: bool = True, flat: SparseMatrix | None = None) -> Linear:
        """Each row of a design times the coefficients. Predictions and contrasts all come through here.

        A value that the data do not determine is NaN. ``flat`` narrows the aliasing that counts for this.
        """
        working = self.basis.apply(design)
        estimate = passes.times(working, self.beta)
        if (drift := self.drift(design, flat)) is not None:
            estimate += drift
        if not with_errors:
            return Linear(estimate, np.zeros(0))
        if self.covariance is None:
            return Linear(estimate, estimate * np.nan)
        return Linear(estimate, self._errors(estimate, passes.quadratic_forms(working, self.covariance)))

    @cached_property
    def redundant(self) -> tuple[Term, ...]:
        """The main effects that are aliased whole, and so are simply not in the model."""
        aliased = set(self.aliased_columns().tolist())
        columns = self.encoder.structure.columns
        return tuple(
            term for term in columns if len(term) == 1 and aliased.issuperset(columns[term].tolist())
        )

    @cached_property
    def flat_for_effects(self) -> SparseMatrix | None:
        """The aliasing that bears on effects: a redundant term does not hold the others fixed."""
        if self.limits is None:
            return None
        gone = self.places_of(self.encoder.structure.columns_of(self.redundant))
        return self.limits.flat[:, np.flatnonzero(~np.isin(self.aliased, gone))]

    def _rows_to_predict(self, data: Any, options: dict[str, Any]) -> NewRows:
        if data is None:
            raise InputError(
                "A loaded or recalibrated model has no rows of its own. Pass the data to predict."
            )
        for option, source in options.items():
            if source is None and option in self.row_options:
                raise InputError(
                    f"The model was fitted with an array as its {option}. Pass {option}= for these rows."
                )
        return NewRows.read(data, self.encoder, self.offset_terms, options)

    @staticmethod
    def is_streamed(data: Any) -> bool:
        """Whether the data is a Dask frame."""
        return hasattr(data, "map_partitions")

    def _predict_streamed(self, data: Any, **options: Any) -> Any:
        from glmstats.models.streaming.prediction import predict_streamed

        return predict_streamed(self, data, options)

    def save(self, path: Location) -> None:
        """Write the model as JSON, with no training rows. ``glmstats.load`` reads it back."""
        from glmstats.models.saving import save

        save(self, path)


_Kind = TypeVar("_Kind", bound=Estimates)


def rebuilt(kind: type[_Kind], model: Estimates, **changes: Any) -> _Kind:
    """A model of some kind, from the fields that it shares with another, and some changes."""
    shared = {field.name for field in fields(model)} & {field.name for field in fields(kind)}
    return kind(**{**{name: getattr(model, name) for name in shared}, **changes})
