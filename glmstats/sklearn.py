"""Estimators for scikit-learn's pipelines and searches. They need the ``sklearn`` extra.

After ``fit``, the attribute ``fit_`` is the glmstats fit, for errors, odds ratios, audits and reports.
"""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from glmstats.core.arguments import Predictors, Values
from glmstats.core.arrays import Matrix, Vector, as_repeats, floats
from glmstats.core.errors import InputError, listing
from glmstats.design.formula.parsing import term_label
from glmstats.design.formula.shrunk_terms import grouping_term
from glmstats.design.frames import Frame, array_names, is_frame, matrix_columns
from glmstats.design.matrix import Design
from glmstats.engine.descent import GradientDescent
from glmstats.models.fit import Fit
from glmstats.models.glm import glm, glm_arrays
from glmstats.models.imputation.prediction import predicted_with_gaps
from glmstats.models.multinomial_and_ordinal import multinomial
from glmstats.models.rows.missing import Missing
from glmstats.models.rows.options import FractionalRepeats
from glmstats.models.rows.reading import unused_name
from glmstats.models.rows.resampling import Sampling
from glmstats.prediction.refining.refine import refine

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError(
        "These estimators need scikit-learn 1.6 or later. Install glmstats[sklearn]."
    ) from error


_FILL_GAPS = 'To fit and predict such rows, use missing="indicator".'
#: Weights that add up to no more than this, which is 1 but for rounding, are shares and not repeats.
_ONE_ROW = 1 + 1e-6


class SeparationWarning(UserWarning):
    """The likelihood has no finite maximum, so a light ridge penalty was added."""


def _has_robust_errors(options: Mapping[str, Any]) -> bool:
    return options.get("cov_type") not in (None, "nonrobust") or options.get("groups") is not None


class _Estimator(BaseEstimator):  # type: ignore[misc]
    fit_: Fit
    fit_intercept: bool
    alpha: float
    l1_ratio: float
    cov_type: str | None
    formula: str | None
    missing: Missing | None
    refine: bool
    monotone: Mapping[Any, int] | None
    unseen: Literal["error", "missing", "average"]
    options: Mapping[str, Any] | None

    @property
    def _by_name(self) -> bool:
        """Whether X is read as a table, by a formula, and not as a matrix of numbers."""
        return self.formula is not None or self.missing is not None or self.refine or bool(self.options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._by_name
        tags.input_tags.allow_nan = self.missing is not None
        return tags

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """A matrix's columns are named x1, x2 and so on."""
        if reset or not is_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
        if is_frame(X):
            frame = Frame(X)
            return pd.DataFrame({name: frame.raw(name).array for name in frame.names})
        matrix = check_array(X, dtype=None, ensure_all_finite=False)
        return pd.DataFrame(matrix, columns=getattr(self, "feature_names_in_", array_names(matrix.shape[1])))

    def _call(
        self, by_formula: Callable[..., Fit], by_arrays: Callable[..., Fit], X: Any, y: Any
    ) -> Callable[..., Fit]:
        """What fits these rows, given the other options."""
        if self.monotone and not self.refine:
            raise InputError("monotone is an option of refining. Set refine=True, or leave it out.")
        if not self._by_name:
            return partial(by_arrays, X, y, intercept=self.fit_intercept)
        left, _, right = (self.formula or ".").rpartition("~")
        outcome = unused_name(left.strip() if left.strip().isidentifier() else "y", X)
        formula = f"{outcome} ~ {right.strip()}{'' if self.fit_intercept else ' - 1'}"

        def fit_with(**options: Any) -> Fit:
            given = {name: value for name, value in options.items() if value is not None}
            fit = by_formula(formula, X.assign(**{outcome: y}), missing=self.missing or "drop", **given)
            if self.missing is None and fit.rows.missing:
                raise InputError(f"{listing(map(repr, fit.rows.missing_by_column))} has NaN. {_FILL_GAPS}")
            return refine(fit, monotone=self._directions()) if self.refine else fit

        return fit_with

    def _directions(self) -> dict[str, int]:
        """``monotone``, with each position in X turned into that column's name."""
        names = dict(enumerate(self._columns))
        return {names.get(column, column): sign for column, sign in (self.monotone or {}).items()}

    def _predicted(self, X: Any) -> Matrix:
        """By name: the mean, or a column for each class."""
        check_is_fitted(self)
        table = self._table(X, reset=False)
        is_array = self.fit_.terms.row_options.get("exposure", "") is None
        exposure = 1 if is_array else None
        values = floats(self.fit_.predict(table, unseen=self.unseen, exposure=exposure))
        has_gap = table[self.fit_.terms.predictors].isna().any(axis=1).to_numpy()
        if self.missing not in (None, "drop", "indicator") and has_gap.any():
            values = values.copy()
            values[has_gap] = predicted_with_gaps(self.fit_, table[has_gap], exposure).T.squeeze()
        if self.missing is None and self.unseen != "missing" and np.isnan(values).any():
            raise InputError(f"Some rows have NaN, or values that the fit leaves undetermined. {_FILL_GAPS}")
        return values

    def _read(self, X: Any, y: Any, sample_weight: Any, **checks: Any) -> tuple[Any, Any, Vector | None]:
        if self._by_name:
            X = self._table(X, reset=True)
            self._columns = list(X.columns)
            y = column_or_1d(y, warn=True)
            check_consistent_length(X, y)
        else:
            X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, **checks)
            if hasattr(self, "feature_names_in_") and not hasattr(X, "tocsr"):
                X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        if sample_weight is None:
            return X, y, None
        weights = check_array(
            np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight,
            ensure_2d=False,
            dtype=np.float64,
            input_name="sample_weight",
        )
        if weights.shape != (len(y),) or not weights.any():
            raise InputError(
                f"sample_weight must hold one weight for each of the {len(y):,} rows, and not all be zero."
            )
        return X, y, as_repeats(weights) if weights.sum() <= _ONE_ROW else weights

    def _options(self, weights: Vector | None, **of_kind: Any) -> dict[str, Any]:
        """The fitting call's options: those of every kind of fit, of this kind, and the caller's own."""
        options = {"alpha": self.alpha, "l1_ratio": self.l1_ratio, "cov_type": self.cov_type}
        if "missing" in (self.options or {}):
            raise InputError("Give missing to the estimator itself, and not in options.")
        options |= of_kind | dict(self.options or {})
        if weights is None:
            return options
        name = "var_weights" if _has_robust_errors(options) else "freq_weights"
        if options.get(name) is not None or options.get("survey") is not None:
            raise InputError("Give the weights once: as sample_weight, or in options.")
        return options | {name: weights if name == "var_weights" else FractionalRepeats(weights)}

    def _keep(self, fit_with: Callable[..., Fit], options: dict[str, Any]) -> None:
        """Fit with these options. Every row needs a prediction, so separation gets a ridge."""
        fit = fit_with(**options)
        if fit.status == "separated":
            separation = fit.warnings[0]
            warnings.warn(
                f"{separation} This estimator has used a ridge penalty with alpha = 1 / n instead.",
                SeparationWarning,
                stacklevel=3,
            )
            ridge = {"alpha": 1 / fit.optimum.totals.weight, "l1_ratio": 0.0}
            unused = ("solver", "method") if "var_weights" in options else ("solver", "method", "cov_type")
            fit = fit_with(**{name: value for name, value in options.items() if name not in unused} | ridge)
        self.fit_ = fit
        self.n_iter_ = max(fit.iterations, 1)
        coefficients = self._by_design_column()
        has_intercept = fit.terms.structure.has_intercept
        self.intercept_: Any = coefficients[:, 0].copy() if has_intercept else np.zeros(len(coefficients))

    def _by_design_column(self) -> Matrix:
        """The finite coefficients, of shape (classes or 1, the design's columns)."""
        stack = self.fit_.likelihood.stack(self.fit_.sample.design.width)
        return self._for_every_class(stack.coefficients(self.fit_.coefs.finite))

    def _by_feature(self) -> Matrix:
        """The slopes, of shape (classes or 1, X's columns). Raises ``AttributeError`` if there are none."""
        check_is_fitted(self)
        coefficients = self._by_design_column()
        structure = self.fit_.terms.structure
        if not self._by_name:
            return coefficients[:, int(structure.has_intercept) :].copy()
        slopes = np.zeros((len(coefficients), len(self._columns)))
        others = list(map(grouping_term, self.fit_.terms.groupings))
        for term in filter(None, structure.terms):
            name = term[0].bare
            if len(term) == 1 and name in self._columns and structure.by_expression[term[0]].levels is None:
                slopes[:, self._columns.index(name)] = coefficients[:, structure.columns[term][0]]
            else:
                others.append(term_label(term))
        if others:
            raise AttributeError(
                f"coef_ needs one slope for each column of X, and this model has {listing(others)}. "
                "Use fit_.params, which names its coefficients."
            )
        return slopes

    @staticmethod
    def _for_every_class(by_predictor: Matrix) -> Matrix:
        """With more than two classes each gets a row, and they add up to zero, as scikit-learn's do."""
        if len(by_predictor) == 1:
            return by_predictor
        every = np.vstack([np.zeros(by_predictor.shape[1]), by_predictor])
        return floats(every - every.mean(axis=0))

    def _linear(self, X: Predictors) -> Matrix:
        """A column for each predictor: its finite part, so that every row has a prediction."""
        check_is_fitted(self)
        columns = matrix_columns(validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False))
        assert columns.block is not None
        design = Design(len(columns), (columns.block,))
        if self.fit_intercept:
            design = Design.of(np.ones((design.size, 1))).beside(design)
        return self._for_every_class(self.fit_.likelihood.predictors(self.fit_.coefs, design, None)).T


class GLMRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A generalized linear model as a regressor. The parameters are those of ``glmstats.glm``.

    There is no penalty unless ``alpha`` is set. ``sample_weight`` counts repeats of a row, which may be
    fractions; with a robust ``cov_type`` it holds sampling weights. Weights that add up to 1 or less, as in
    boosting, are scaled to an average of 1.

    Parameters
    ----------
    formula
        The terms, such as ``"ns(age, 3) + region"``, in the columns of X. A name before a ``~`` only labels
        the outcome.
    missing, refine, unseen
        What to do with NaN, which is otherwise refused; whether to ``refine`` the fit; and what to predict
        for a new level.
    monotone
        With ``refine``: by a column's name, or its position from 0, 1 if predictions must never fall along
        it, or -1 if they must never rise. A classifier's prediction is the probability of its second class.
    options
        Any more of ``glm``'s, which may name columns of X, as in ``{"exposure": "years"}``.

    Examples
    --------
    >>> from glmstats.sklearn import GLMRegressor
    >>> model = GLMRegressor(family="poisson").fit([[0], [0], [1], [1]], [1, 3, 5, 11])
    >>> model.predict([[0], [1]]).round(6).tolist(), round(float(model.fit_.bse["x1"]), 3)
    ([2.0, 8.0], 0.559)
    """

    def __init__(
        self,
        family: str = "gaussian",
        *,
        link: str | None = None,
        power: float | None = None,
        theta: float | None = None,
        alpha: float = 0.0,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        solver: str | GradientDescent = "auto",
        cov_type: str | None = None,
        formula: str | None = None,
        missing: Missing | None = None,
        refine: bool = False,
        monotone: Mapping[Any, int] | None = None,
        unseen: Literal["error", "missing", "average"] = "error",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.family = family
        self.link = link
        self.power = power
        self.theta = theta
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.cov_type = cov_type
        self.formula = formula
        self.missing = missing
        self.refine = refine
        self.monotone = monotone
        self.unseen = unseen
        self.options = options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    def fit(
        self, X: Predictors, y: Values, sample_weight: Values | None = None, exposure: Values | None = None
    ) -> Self:
        """Fit the model. With an ``exposure``, predictions are rates for one unit of it."""
        X, y, weights = self._read(X, y, sample_weight, y_numeric=True)
        shape = {"family": self.family, "link": self.link, "power": self.power, "theta": self.theta}
        exposure = None if exposure is None else np.asarray(exposure, dtype=np.float64)
        self._keep(
            self._call(glm, glm_arrays, X, y),
            self._options(weights, **shape, solver=self.solver, exposure=exposure),
        )
        self.intercept_ = float(self.intercept_[0])
        return self

    @property
    def coef_(self) -> Vector:
        """A slope for each column of X, in its order. It is 0 for one that is aliased or not in the formula.

        A model with factors, curves or interactions has no ``coef_``. Its coefficients are ``fit_.params``.
        """
        return floats(self._by_feature()[0])

    def predict(self, X: Predictors) -> Vector:
        """The mean of the outcome."""
        if self._by_name:
            return self._predicted(X)
        eta = self._linear(X)[:, 0]
        with np.errstate(all="ignore"):
            return floats(self.fit_.family.link.mean(eta))


class GLMClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A binomial model for two classes, and a multinomial one for more. The parameters are those of ``glm``.

    There is no penalty unless ``alpha`` is set, or the classes are separated: that raises a
    ``SeparationWarning`` and adds a light ridge. ``sample_weight``, ``formula`` and the parameters after it
    are as in ``GLMRegressor``.

    Examples
    --------
    >>> from glmstats.sklearn import GLMClassifier
    >>> model = GLMClassifier().fit([[0], [0], [0], [1], [1], [1]], list("aababb"))
    >>> model.predict_proba([[1]]).round(3).tolist(), model.fit_.event
    ([[0.333, 0.667]], 'b')
    """

    def __init__(
        self,
        *,
        link: str = "logit",
        alpha: float = 0.0,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        method: str = "ml",
        solver: str | GradientDescent = "auto",
        sampling: Sampling | None = None,
        cov_type: str | None = None,
        formula: str | None = None,
        missing: Missing | None = None,
        refine: bool = False,
        monotone: Mapping[Any, int] | None = None,
        unseen: Literal["error", "missing", "average"] = "error",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.link = link
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.method = method
        self.solver = solver
        self.sampling = sampling
        self.cov_type = cov_type
        self.formula = formula
        self.missing = missing
        self.refine = refine
        self.monotone = monotone
        self.unseen = unseen
        self.options = options

    def fit(self, X: Predictors, y: Values, sample_weight: Values | None = None) -> Self:
        """Fit the model."""
        X, labels, weights = self._read(X, y, sample_weight)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels if weights is None else labels[weights > 0])
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, {self.classes_[0]!r}, so there is nothing to model.")
        is_binary = len(self.classes_) == 2
        if not is_binary and (self.link, self.method, self.solver, self.sampling) != (
            "logit",
            "ml",
            "auto",
            None,
        ):
            raise InputError(
                "link, method, solver and sampling are for two classes. Leave them at their defaults."
            )
        codes = np.searchsorted(self.classes_, labels).clip(0, len(self.classes_) - 1)
        outcome = pd.Series(pd.Categorical.from_codes(codes, self.classes_))

        if is_binary:
            options = {
                "family": "binomial",
                "link": self.link,
                "method": self.method,
                "solver": self.solver,
                "sampling": self.sampling,
            }
            self._keep(self._call(glm, glm_arrays, X, outcome), self._options(weights, **options))
        else:
            self._keep(self._call(multinomial, multinomial, X, outcome), self._options(weights))
        return self

    @property
    def coef_(self) -> Matrix:
        """As ``GLMRegressor``'s, in one row; or, with more than two classes, in a row for each."""
        return self._by_feature()

    def decision_function(self, X: Predictors) -> Matrix:
        """The log-odds of the second class; or, with more classes, each one's linear predictor."""
        if self._by_name:
            p = self._predicted(X)
            if p.ndim == 1:
                return floats(special.logit(p))
            logs = np.log(p.clip(np.finfo(float).tiny))
            return floats(logs - logs.mean(axis=1, keepdims=True))
        eta = self._linear(X)
        with np.errstate(all="ignore"):
            return eta if eta.shape[1] > 1 else floats(self.fit_.family.link.logits(eta[:, 0]))

    def predict_log_proba(self, X: Predictors) -> Matrix:
        """The logarithm of each class's probability."""
        scores = self.decision_function(X)
        return floats(
            special.log_softmax(scores, axis=1)
            if scores.ndim == 2
            else special.log_expit(np.outer(scores, [-1, 1]))
        )

    def predict_proba(self, X: Predictors) -> Matrix:
        """Each class's probability, in the order of ``classes_``."""
        scores = self.decision_function(X)
        return floats(
            special.softmax(scores, axis=1) if scores.ndim == 2 else special.expit(np.outer(scores, [-1, 1]))
        )

    def predict(self, X: Predictors) -> NDArray[np.generic]:
        """The likeliest class."""
        scores = self.decision_function(X)
        if np.isnan(scores).any():
            raise InputError(f"Some rows have no probability, and so no class. {_FILL_GAPS}")
        return np.asarray(
            self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp)]
        )
