"""A model without its rows: it predicts, gives its coefficients, and can be saved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Matrix, SparseMatrix, Vector, read_only
from glmstats.design.columns import Columns, Frame, read_matrix
from glmstats.design.encoder import Encoder
from glmstats.design.evaluation import Evaluator
from glmstats.design.expressions import Expression
from glmstats.design.formula import term_variables
from glmstats.design.matrix import Design
from glmstats.engine import passes
from glmstats.engine.basis import Basis
from glmstats.engine.separation import Limits, products
from glmstats.errors import InputError, check_choice, listing
from glmstats.families.base import Family
from glmstats.models.outcome import Outcome
from glmstats.models.sample import complete_rows, total_offset, with_options
from glmstats.storage import Location
from glmstats.tables import Display, Shown, Table, critical_value, wald_table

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
    #: The formula's offsets, and the columns given as ``offset`` and ``exposure``: None for an array.
    offset_terms: tuple[Expression, ...]
    offset_options: Mapping[str, str | None]
    #: ``beta`` and ``covariance`` are finite, and in the working basis, where they are accurate.
    basis: Basis
    beta: Vector
    covariance: Matrix
    limits: Limits | None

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

    def wald(self, level: float = 0.95) -> pd.DataFrame:
        """The bare coefficient table."""
        return wald_table(*self._coefficients, self.df_inference, level, self.encoder.structure.names.view())

    @property
    def tvalues(self) -> pd.Series:
        """The Wald statistics: t where the scale is estimated, and z otherwise or with robust errors."""
        return self._series(self.wald()["statistic"])

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided Wald p-values."""
        return self._series(self.wald()["p_value"])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald limits that miss with probability ``alpha``, in the columns ``low`` and ``high``."""
        if not 0 < alpha < 0.5:
            raise InputError(f"alpha is the chance of a miss, such as 0.05 for 95% limits, not {alpha}.")
        return self.wald(1 - alpha)[["low", "high"]]

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients."""
        known, names = ~np.isnan(self._coefficients.std_error), self.encoder.structure.names
        return pd.DataFrame(
            np.where(np.outer(known, known), self._covariance, np.nan), names.view(), names.view()
        )

    def coefficients(self, level: float = 0.95) -> Table:
        """The coefficients with their errors, Wald limits and tests."""
        return self.annotated(self.wald(level), f"Coefficients for {self.outcome.describe()}", level)

    def annotated(self, frame: pd.DataFrame, title: str, level: float, *notes: str, **facts: Any) -> Table:
        """A table of this model's estimates, with everything that its reader must be told."""
        return Table.of(frame, title, (*notes, *self.notes), level=level, event=self.event, **facts)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know about these estimates, in sentences."""
        params = self.params
        if self.status != "separated":
            return ()
        assert self.limits is not None
        diverging = params.index[~np.isfinite(params)].difference(
            params.index[self.limits.aliased], sort=False
        )
        return (
            f"Separation: there is no finite estimate for {listing(diverging)}. For finite estimates "
            'refit with Firth\'s method (method="firth").',
        )

    def summary(self) -> Display:
        """The model and its coefficients, as text that is a table in a notebook."""
        table = self.coefficients()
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
        self._check_interval(interval, var_weights)
        options = self._offset_sources({"offset": offset, "exposure": exposure}) | {
            "var_weights": var_weights
        }
        labels, complete, design, shift, weights = self._rows_to_predict(data, options)
        eta, error = self.linear(design, interval is not None)
        with np.errstate(all="ignore"):
            eta = eta if shift is None else eta + shift
            found = self._on_scale(eta, error, which, interval, level, weights)
        if complete is not None:
            found = {name: _scattered(values, complete) for name, values in found.items()}
        if interval is None:
            return pd.Series(found["estimate"], pd.Index(labels), name="prediction")
        return pd.DataFrame(found, pd.Index(labels))

    def _check_interval(self, interval: str | None, var_weights: Any) -> None:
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

    def _rows_to_predict(self, data: Any, options: dict[str, Any]) -> tuple[Any, Any, Design, Any, Any]:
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
        return (
            given.labels,
            complete,
            self.encoder.encode(columns),
            total_offset(evaluator, self.offset_terms, names),
            weights,
        )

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

    def _on_scale(
        self,
        eta: Vector,
        error: Vector,
        which: str,
        interval: str | None,
        level: float,
        weights: Vector | None,
    ) -> dict[str, Vector]:
        link = self.family.link
        estimate = eta if which == "linear" else link.mean(eta)
        if interval is None:
            return {"estimate": estimate}
        if interval == "prediction":
            error = np.sqrt(error**2 + self.scale / (1 if weights is None else weights))
        margin = critical_value(level, self.df_inference) * error
        low, high = eta - margin, eta + margin
        if which == "mean":
            # Limits stop at the ends of the link's range, so that they never wrap round a pole.
            start, end = self.family.valid_range
            inside = (eta >= start) & (eta <= end)
            ends = [link.mean(np.where(inside, np.clip(side, start, end), side)) for side in (low, high)]
            low, high, error = np.minimum(*ends), np.maximum(*ends), error * np.abs(link.slope(eta))
        return {"estimate": estimate, "std_error": error, "low": low, "high": high}

    def save(self, path: Location) -> None:
        """Write the model as JSON, with no training rows. ``glmstats.load`` reads it back."""
        from glmstats.models.saving import save

        save(self, path)


def _scattered(values: Vector, complete: np.ndarray) -> Vector:
    result = np.full(len(complete), np.nan)
    result[complete] = values
    return result


def array_names(width: int) -> list[str]:
    """The names of a matrix's columns."""
    return [f"x{number}" for number in range(1, width + 1)]


def matrix_columns(matrix: Any) -> Columns:
    """A matrix as columns named x1, x2 and so on."""
    block = read_matrix(matrix)
    slots = {name: slot for slot, name in enumerate(array_names(block.slots))}
    return Columns(range(block.values.shape[0]), {}, {}, block, slots)
