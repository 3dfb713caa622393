"""A model without its rows: it predicts, gives its coefficients, and can be saved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Indices, Matrix, SparseMatrix, Vector, read_only
from glmstats.design.encoder import Encoder
from glmstats.design.expressions import Expression
from glmstats.design.formula import Term, term_variables
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.basis import Basis
from glmstats.engine.separation import Limits, products
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError, check_choice
from glmstats.families.base import Family
from glmstats.models.new_rows import NewRows
from glmstats.models.outcome import Outcome
from glmstats.storage import Location
from glmstats.tables import Display, Shown, Table, through, wald_table

#: A row obeys the dependency behind an aliased column if it does so to this share of its terms' size.
#: That lets through data that was rounded to single precision.
_OBEYS_ALIAS = 1e-6


class Linear(NamedTuple):
    """Linear functions of the coefficients, with their standard errors."""

    estimate: Vector
    std_error: Vector


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Shown):
    """A generalized linear model's estimates. ``load`` returns one, and a ``Fit`` is one.

    Attributes
    ----------
    status
        ``"converged"``; ``"separated"`` if some coefficients are infinite; or ``"boundary"`` if
        the optimum lies on the edge of the possible values.
    scale
        The dispersion: 1, or Pearson's chi-square over the residual degrees of freedom.
    """

    formula: str
    family: Family
    outcome: Outcome
    status: str
    method: str
    cov_type: str
    nobs: float
    df_resid: float
    scale: float
    encoder: Encoder
    #: The formula's offsets; and the columns given as offset, exposure and var_weights, or None for an array.
    offset_terms: tuple[Expression, ...]
    row_options: Mapping[str, str | None]
    #: ``beta`` and ``covariance`` are finite, and in the working basis, where they are accurate.
    basis: Basis
    beta: Vector
    covariance: Matrix
    limits: Limits | None
    #: What a saved model keeps of the findings on its rows. A Fit works them out instead.
    saved_notes: tuple[str, ...] = ()
    saved_inflation: float = 1.0

    @property
    def event(self) -> str | None:
        """The class of a binary outcome whose probability is modelled."""
        return self.outcome.event

    @property
    def theta(self) -> float | None:
        """The negative binomial's shape: the variance is mu + mu**2 / theta."""
        return self.family.parameters.get("theta")

    @property
    def is_robust(self) -> bool:
        return self.cov_type != "nonrobust"

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of Wald tests. Infinite means z tests."""
        return self.df_resid if self.family.estimates_scale and not self.is_robust else np.inf

    @property
    def aliased(self) -> Indices:
        """The positions of the coefficients that earlier columns determine."""
        return np.zeros(0, dtype=np.intp) if self.limits is None else self.limits.aliased

    @cached_property
    def finite_params(self) -> Vector:
        """Coefficients that give the right value for every estimable function, with no NaN or infinity."""
        return read_only(self.basis.expand(self.beta))

    @cached_property
    def _covariance(self) -> Matrix:
        return self.basis.expand_covariance(self.covariance)

    @cached_property
    def _coefficients(self) -> Linear:
        estimate, variance = self.finite_params, self._covariance.diagonal()
        if self.limits is not None:
            from scipy import sparse

            estimate = estimate + self.limits.drift(sparse.eye_array(len(estimate), format="csr"))
            estimate[self.aliased] = np.nan
        return Linear(estimate, self._errors(estimate, variance))

    def _errors(self, estimate: Vector, variance: Vector) -> Vector:
        known = np.isfinite(estimate)
        if self.status == "boundary":
            known &= variance > 0  # a value that the edge fixes has no Wald error
        return np.where(known, np.sqrt(np.maximum(variance, 0)), np.nan)

    def _series(self, values: Any) -> pd.Series:
        return pd.Series(np.array(values), self.encoder.structure.names.view(), copy=False)

    @property
    def params(self) -> pd.Series:
        """The coefficients: NaN if aliased, and infinite or NaN if they diverge under separation."""
        return self._series(self._coefficients.estimate)

    @property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return self._series(self._coefficients.std_error)

    def _wald(self, level: float = 0.95) -> pd.DataFrame:
        return wald_table(*self._coefficients, self.df_inference, level, self.encoder.structure.names.view())

    @property
    def tvalues(self) -> pd.Series:
        """The Wald statistics: t where the scale is estimated, and z otherwise or with robust errors."""
        return self._series(self._wald()["statistic"])

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided Wald p-values."""
        return self._series(self._wald()["p_value"])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald limits that miss with probability ``alpha``, in the columns ``low`` and ``high``."""
        if not 0 < alpha < 0.5:
            raise InputError(f"alpha is the chance of a miss, such as 0.05 for 95% limits, not {alpha}.")
        return self._wald(1 - alpha)[["low", "high"]]

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients."""
        known, names = ~np.isnan(self._coefficients.std_error), self.encoder.structure.names
        return pd.DataFrame(
            np.where(np.outer(known, known), self._covariance, np.nan), names.view(), names.view()
        )

    @property
    def inflation(self) -> float:
        """The dispersion by which the variances are too small, or 1 if no correction is called for."""
        return self.saved_inflation

    def inference(self, found: Linear, level: float, index: Any) -> pd.DataFrame:
        """Wald inference. Under overdispersion the quasi-likelihood's stands beside it."""
        frame = wald_table(*found, self.df_inference, level, index)
        if self.inflation == 1:
            return frame
        corrected = wald_table(found.estimate, found.std_error * self.inflation**0.5, self.df_resid, level)
        names = ("std_error", "low", "high", "p_value")
        return frame.assign(**{f"corrected_{name}": corrected[name].to_numpy() for name in names})

    def coefficients(self, level: float = 0.95) -> Table:
        """The coefficients with their errors, Wald limits and tests."""
        frame = self.inference(self._coefficients, level, self.encoder.structure.names.view())
        return self.annotated(frame, f"Coefficients for {self.outcome.describe()}", level)

    def annotated(self, frame: pd.DataFrame, title: str, level: float, *notes: str, **facts: Any) -> Table:
        """A table of this model's estimates, with everything that its reader must be told."""
        return Table.of(
            frame, title, (*notes, *self.notes), level=level, event=self.event, status=self.status, **facts
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know about these estimates, in sentences."""
        return self.saved_notes

    def summary(self, level: float = 0.95) -> Display:
        """The model and its coefficients, as text that is a table in a notebook."""
        table = self.coefficients(level)
        heading = f"{self.description}: {self.formula}"
        modelled = f"It models {self.modelled}, and was fitted to {text.counted(self.nobs, 'observation')}."
        return Display(heading, modelled, table.cells(), *table.notes)

    @property
    def description(self) -> str:
        """The kind of model, in words."""
        family = self.family
        if family.is_least_squares:
            return "Linear regression"
        kind = f"{family.name.replace('_', ' ').capitalize()} model with the {family.link.name} link"
        if family.is_binomial and family.is_canonical and not family.quasi:
            kind = "Logistic regression"
        return kind + ", by Firth's method" * (self.method == "firth")

    @property
    def modelled(self) -> str:
        """The quantity that a prediction is, in words."""
        if self.event is not None:
            return f"the probability that {self.outcome.describe()}"
        return (
            f"the {'probability of a success in' if self.family.is_binomial else 'mean of'} "
            f"{self.outcome.label}"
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
        return Linear(estimate, self._errors(estimate, passes.quadratic_forms(working, self.covariance)))

    @cached_property
    def redundant(self) -> tuple[Term, ...]:
        """The main effects that are aliased whole, and so are simply not in the model."""
        aliased = set(self.aliased.tolist())
        columns = self.encoder.structure.columns
        return tuple(
            term for term in columns if len(term) == 1 and aliased.issuperset(columns[term].tolist())
        )

    @cached_property
    def flat_for_effects(self) -> SparseMatrix | None:
        """The aliasing that bears on effects: a redundant term does not hold the others fixed."""
        if self.limits is None:
            return None
        gone = self.encoder.structure.columns_of(self.redundant)
        return self.limits.flat[:, np.flatnonzero(~np.isin(self.aliased, gone))]

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the formula needs for a prediction."""
        return tuple(dict.fromkeys([*self.encoder.structure.holding, *term_variables(self.offset_terms)]))

    def predict(
        self,
        data: Any = None,
        *,
        which: Literal["mean", "linear"] = "mean",
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
        offset: Any = None,
        exposure: Any = None,
        var_weights: Any = None,
    ) -> pd.Series | pd.DataFrame:
        """Predict one value for each row given.

        Parameters
        ----------
        data
            A frame, whose columns are matched by name; or a matrix, for a model from ``glm_arrays``.
        which
            The mean, or the linear predictor.
        interval
            Add limits for the mean, or, in a linear model, for a new observation.
        offset, exposure
            By default these come from the columns that the fit used. A name, an array or one number
            overrides that: ``exposure=1`` gives rates.
        var_weights
            Likewise the weights of the new observations, for a prediction interval.

        Returns
        -------
        A Series, or with ``interval`` a frame of ``estimate``, ``std_error``, ``low`` and ``high``.
        A row is NaN if a predictor is missing, or if aliasing or separation leaves it undetermined.
        """
        check_choice("which", which, ("mean", "linear"))
        options = self._row_sources(interval, offset=offset, exposure=exposure, var_weights=var_weights)
        with serial_blas(), np.errstate(all="ignore"):
            rows = self._rows_to_predict(data, options)
            eta, error = self.linear(rows.design, interval is not None)
            eta = rows.scattered(eta if rows.offset is None else eta + rows.offset)
            if interval is None:
                values = eta if which == "linear" else self.family.link.mean(eta)
                return pd.Series(values, pd.Index(rows.labels), name="prediction")
            if interval == "prediction":
                error = np.sqrt(error**2 + self.scale / (1 if rows.weights is None else rows.weights))
        return self.with_limits(Linear(eta, rows.scattered(error)), which, level, pd.Index(rows.labels))

    def _row_sources(self, interval: str | None, **given: Any) -> dict[str, Any]:
        """Where each option's values come from: the caller, or the column that the fit used."""
        if interval is not None:
            check_choice("interval", interval, ("confidence", "prediction"))
        if interval == "prediction" and not self.family.is_least_squares:
            raise InputError("Prediction intervals are for the linear model. Use interval='confidence' here.")
        for option in ("offset", "exposure"):
            if given[option] is not None and option not in self.row_options:
                raise InputError(
                    f"The model was fitted without the {option} option, so leave it out here too."
                )
        if interval != "prediction":
            del given["var_weights"]
        return {
            option: self.row_options.get(option) if value is None else value
            for option, value in given.items()
        }

    def _rows_to_predict(self, data: Any, options: dict[str, Any]) -> NewRows:
        if data is None:
            raise InputError("A loaded model has no rows of its own. Pass the data to predict.")
        for option, source in options.items():
            if source is None and option in self.row_options:
                raise InputError(
                    f"The model was fitted with an array as its {option}. Pass {option}= for these rows."
                )
        return NewRows.read(data, self.encoder, self.offset_terms, options)

    def with_limits(self, found: Linear, which: str, level: float, index: Any = None) -> pd.DataFrame:
        """Linear predictors with their errors and limits, as they are or carried over to the mean."""
        frame = self.inference(found, level, index)
        frame = frame.drop(columns=[name for name in frame if name.endswith(("statistic", "p_value"))])
        if which == "linear":
            return frame
        # Limits stop at the ends of the link's range, so that they never wrap round a pole.
        start, end = self.family.valid_range
        inside = (found.estimate >= start) & (found.estimate <= end)
        for name in frame.columns[frame.columns.str.endswith(("low", "high"))]:
            frame[name] = np.where(inside, np.clip(frame[name], start, end), frame[name])
        return through(frame, self.family.link.mean, self.family.link.slope)

    def save(self, path: Location) -> None:
        """Write the model as JSON, with no training rows. ``glmstats.load`` reads it back."""
        from glmstats.models.saving import save

        save(self, path)
