"""A model without its rows: it predicts, gives its coefficients, and can be saved."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Mask, Matrix, SparseMatrix, Vector, read_only
from glmstats.design.columns import Columns, Frame, read_matrix
from glmstats.design.encoder import Encoder
from glmstats.design.evaluation import Evaluator
from glmstats.design.expressions import Expression
from glmstats.design.formula import Term, term_variables
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.basis import Basis
from glmstats.engine.separation import Limits, products
from glmstats.engine.threads import serial_blas
from glmstats.errors import InputError, check_choice
from glmstats.families.base import Family
from glmstats.models.outcome import Outcome
from glmstats.models.sample import complete_rows, total_offset, with_options
from glmstats.storage import Location
from glmstats.tables import Display, Shown, Table, through, wald_table

#: A row obeys the dependency behind an aliased column if it does so to this share of its terms' size.
#: That lets through data that was rounded to single precision.
_OBEYS_ALIAS = 1e-6


class Linear(NamedTuple):
    """Linear functions of the coefficients, with their standard errors."""

    estimate: Vector
    std_error: Vector


class NewRows(NamedTuple):
    """Rows to predict. The design, offset and weights are those of the complete ones."""

    labels: Sequence[Any]
    complete: Mask | None
    design: Design
    offset: Vector | None
    weights: Vector | None

    def scattered(self, values: Vector) -> Vector:
        """Values for the complete rows, with NaN for the others."""
        if self.complete is None:
            return values
        result = np.full(len(self.complete), np.nan)
        result[self.complete] = values
        return result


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
    #: The formula's offsets, and the columns given as ``offset`` and ``exposure``: None for an array.
    offset_terms: tuple[Expression, ...]
    offset_options: Mapping[str, str | None]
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

    @cached_property
    def finite_params(self) -> Vector:
        """Coefficients that give the right value for every estimable function, with no NaN or infinity."""
        return read_only(self.basis.expand(self.beta))

    @cached_property
    def _covariance(self) -> Matrix:
        return self.basis.expand(self.basis.expand(self.covariance).T)

    @cached_property
    def _coefficients(self) -> Linear:
        estimate, variance = self.finite_params, self._covariance.diagonal()
        if self.limits is not None:
            from scipy import sparse

            estimate = estimate + self.limits.drift(sparse.eye_array(len(estimate), format="csr"))
            estimate[self.limits.aliased] = np.nan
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
        return f"the {'probability of a success in' if self.family.is_binomial else 'mean of'} {self.outcome.label}"

    def drift(self, design: Design, flat: SparseMatrix | None = None) -> Vector | None:
        """What separation and aliasing add to each row's finite value: 0, an infinity, or NaN."""
        limits = self.limits
        if limits is None:
            return None
        flat = limits.flat if flat is None else flat

        def work(block: Design, _: slice) -> Vector:
            rows = block.sparse()
            return np.where(
                np.diff(products(rows, flat, _OBEYS_ALIAS).indptr) > 0, np.nan, limits.drift(rows)
            )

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
        aliased = set() if self.limits is None else set(self.limits.aliased.tolist())
        columns = self.encoder.structure.columns
        return tuple(
            term for term in columns if len(term) == 1 and aliased.issuperset(columns[term].tolist())
        )

    @cached_property
    def flat_for_effects(self) -> SparseMatrix | None:
        """The aliasing that bears on effects: a redundant term does not hold the others fixed."""
        if self.limits is None:
            return None
        gone = [column for term in self.redundant for column in self.encoder.structure.columns[term]]
        return self.limits.flat[:, np.flatnonzero(~np.isin(self.limits.aliased, gone))]

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        named = [name for name in self.offset_options.values() if name is not None]
        return tuple(
            dict.fromkeys([*self.encoder.structure.holding, *term_variables(self.offset_terms), *named])
        )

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
            The weights of the new observations, for a prediction interval.

        Returns
        -------
        A Series, or with ``interval`` a frame of ``estimate``, ``std_error``, ``low`` and ``high``.
        A row is NaN if a predictor is missing, or if aliasing or separation leaves it undetermined.
        """
        check_choice("which", which, ("mean", "linear"))
        self._check_interval(interval)
        options = self._offset_sources({"offset": offset, "exposure": exposure}) | {
            "var_weights": var_weights
        }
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

    def _check_interval(self, interval: str | None) -> None:
        if interval is not None:
            check_choice("interval", interval, ("confidence", "prediction"))
        if interval == "prediction" and not self.family.is_least_squares:
            raise InputError("Prediction intervals are for the linear model. Use interval='confidence' here.")

    def _offset_sources(self, given: dict[str, Any]) -> dict[str, Any]:
        for option, value in given.items():
            if value is not None and option not in self.offset_options:
                raise InputError(
                    f"The model was fitted without the {option} option, so leave it out here too."
                )
        return {
            option: self.offset_options.get(option) if value is None else value
            for option, value in given.items()
        }

    def _rows_to_predict(self, data: Any, options: dict[str, Any]) -> NewRows:
        if data is None:
            raise InputError("A loaded model has no rows of its own. Pass the data to predict.")
        for option in self.offset_options:
            if options[option] is None:
                raise InputError(
                    f"The model was fitted with an array as its {option}. Pass {option}= for these rows."
                )
        given, names = with_options(
            self._read(data, [v for v in options.values() if isinstance(v, str)]), options
        )
        columns, complete, _ = complete_rows(given)
        evaluator = Evaluator(columns, self.encoder.state)
        weights = None
        if "var_weights" in names:
            weights = evaluator.numbers(Expression.column(names["var_weights"]).node, names["var_weights"])
        offset = total_offset(evaluator, self.offset_terms, names)
        return NewRows(given.labels, complete, self.encoder.encode(columns), offset, weights)

    def _read(self, data: Any, more: list[str]) -> Columns:
        structure = self.encoder.structure
        variables = list(structure.holding)
        if isinstance(data, Mapping) or hasattr(data, "columns") or variables != array_names(len(variables)):
            plain = [
                term[0]
                for term in structure.terms
                if len(term) == 1 and not structure.by_expression[term[0]].fields
            ]
            needed = dict.fromkeys([*variables, *term_variables(self.offset_terms), *more])
            return Frame(data).read(needed, [str(factor.bare) for factor in plain])
        columns = matrix_columns(data)
        if len(columns.slots) != len(variables):
            raise InputError(
                f"The matrix has {text.counted(len(columns.slots), 'column')}, but the model was fitted to "
                f"{len(variables)}. Give a row for each prediction, without a column for the intercept."
            )
        return columns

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


def array_names(width: int) -> list[str]:
    """The names of a matrix's columns."""
    return [f"x{number}" for number in range(1, width + 1)]


def matrix_columns(matrix: Any) -> Columns:
    """A matrix as columns named x1, x2 and so on."""
    block = read_matrix(matrix)
    slots = {name: slot for slot, name in enumerate(array_names(block.slots))}
    return Columns(range(block.values.shape[0]), {}, {}, block, slots)
