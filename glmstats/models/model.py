"""A model without its rows: it predicts, gives its coefficients, and can be saved."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Vector
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError, check_choice
from glmstats.families.base import Family
from glmstats.models.estimates import Estimates, Linear
from glmstats.tables import Display, Table, through, wald_columns, wald_table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Estimates):
    """A generalized linear model's estimates. ``load`` returns one, and a ``Fit`` is one.

    Attributes
    ----------
    status
        ``"converged"``; ``"separated"`` if some coefficients are infinite; ``"boundary"`` if the
        optimum lies on the edge of the possible values; or ``"stopped"`` if a descent ended short of it.
    scale
        The dispersion: 1, or Pearson's chi-square over the residual degrees of freedom.
    """

    family: Family
    method: str
    scale: float
    #: What a saved model keeps of the overdispersion in its rows. A Fit works it out instead.
    saved_inflation: float = 1.0
    #: For a binomial model, the share of events that its outputs assume.
    base_rate: float | None = None

    @property
    def theta(self) -> float | None:
        """The negative binomial's shape: the variance is mu + mu**2 / theta."""
        return self.family.parameters.get("theta")

    @property
    def df_inference(self) -> float:
        """The degrees of freedom of Wald tests. Infinite means z tests."""
        return self.df_resid if self.family.estimates_scale and not self.is_robust else np.inf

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
        return self._wald(self._level(alpha))[["low", "high"]]

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients."""
        return self._covariance_frame(self.encoder.structure.names)

    @property
    def inflation(self) -> float:
        """The dispersion by which the variances are too small, or 1 if no correction is called for."""
        return self.saved_inflation

    def _wald_columns(self, found: Linear, level: float, with_tests: bool) -> dict[str, Vector]:
        columns = wald_columns(*found, self.df_inference, level, with_tests)
        if self.inflation == 1:
            return columns
        wider = wald_columns(
            found.estimate, found.std_error * self.inflation**0.5, self.df_resid, level, with_tests
        )
        return columns | {
            f"corrected_{name}": wider[name] for name in wider if name not in ("estimate", "statistic")
        }

    def inference(self, found: Linear, level: float, index: Any) -> pd.DataFrame:
        """Wald inference. Under overdispersion the quasi-likelihood's stands beside it."""
        return pd.DataFrame(self._wald_columns(found, level, True), index)

    def coefficients(self, level: float = 0.95) -> Table:
        """The coefficients with their errors, Wald limits and tests."""
        frame = self.inference(self._coefficients, level, self.encoder.structure.names.view())
        return self.annotated(frame, f"Coefficients for {self.outcome.describe()}", level)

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
        kind = f"{family.name.replace('_', ' ').capitalize()} model with the {family.link.name} link"
        if family.is_least_squares:
            kind = "Linear regression"
        if family.is_binomial and family.is_canonical and not family.quasi:
            kind = "Logistic regression"
        return kind + ", by Firth's method" * (self.method == "firth") + self._penalty_words

    @property
    def modelled(self) -> str:
        """The quantity that a prediction is, in words."""
        if self.event is not None:
            return f"the probability that {self.outcome.describe()}"
        return (
            f"the {'probability of a success in' if self.family.is_binomial else 'mean of'} "
            f"{self.outcome.label}"
        )

    def settled_predictor(self, design: Design, offset: Vector | None) -> Vector:
        """The linear predictor, with the finite part standing in wherever the data leave it open."""
        eta = passes.times(self.basis.apply(design), self.beta)
        if (drift := self.drift(design)) is not None:
            eta += np.where(np.isnan(drift), 0, drift)
        return eta if offset is None else eta + offset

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
        if self.is_streamed(data):
            return self._predict_streamed(data, which=which, interval=interval, level=level, **options)
        with serial_blas(), np.errstate(all="ignore"):
            rows = self._rows_to_predict(data, options)
            eta, error = self.linear(rows.design, interval is not None)
            eta = rows.scattered(eta if rows.offset is None else eta + rows.offset)
            if interval is None:
                return pd.Series(self._on_scale(eta, which), pd.Index(rows.labels), name="prediction")
            if interval == "prediction":
                error = np.sqrt(error**2 + self.scale / (1 if rows.weights is None else rows.weights))
        return self.with_limits(Linear(eta, rows.scattered(error)), which, level, pd.Index(rows.labels))

    def _on_scale(self, eta: Vector, which: str) -> Vector:
        return eta if which == "linear" else self.family.link.mean(eta)

    def logits(self, eta: Vector) -> Vector:
        """The log-odds of a binomial model's predictions."""
        return self.family.link.logits(eta)

    @property
    def has_offset(self) -> bool:
        return bool(self.offset_terms) or "offset" in self.row_options or "exposure" in self.row_options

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

    def with_limits(self, found: Linear, which: str, level: float, index: Any = None) -> pd.DataFrame:
        """Linear predictors with their errors and limits, as they are or carried over to the mean."""
        columns = self._wald_columns(found, level, False)
        if which == "linear":
            return pd.DataFrame(columns, index)
        # Limits stop at the ends of the link's range, so that they never wrap round a pole.
        start, end = self.family.valid_range
        inside = (found.estimate >= start) & (found.estimate <= end)
        for name, values in columns.items():
            if name.endswith(("low", "high")) and np.isfinite([start, end]).any():
                columns[name] = np.where(inside, np.clip(values, start, end), values)
        return through(columns, self.family.link.mean, self.family.link.slope, index)
