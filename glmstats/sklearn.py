"""Estimators for scikit-learn's pipelines and searches. They need the ``sklearn`` extra.

After ``fit``, the attribute ``fit_`` is the glmstats fit, for errors, odds ratios, audits and reports.
"""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from glmstats.arrays import Matrix, Vector, floats
from glmstats.errors import InputError
from glmstats.models.classes.fitting import multinomial
from glmstats.models.classes.model import ClassModel
from glmstats.models.fitting import glm_arrays

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "These estimators need scikit-learn 1.6 or later. Install glmstats[sklearn]."
    ) from error


class SeparationWarning(UserWarning):
    """The likelihood has no finite maximum, so a light ridge penalty was added."""


class _Estimator(BaseEstimator):  # type: ignore[misc]
    fit_: Any
    fit_intercept: bool
    alpha: float

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read(self, X: Any, y: Any, sample_weight: Any, **checks: Any) -> tuple[Any, Any, Vector | None]:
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
        return X, y, weights

    def _keep(self, fit: Any, weights: Vector | None, rows: int) -> None:
        """``fit`` takes alpha and l1_ratio. Every row needs a prediction, so separation gets a ridge."""
        found = fit(self.alpha, self.l1_ratio)
        if found.status == "separated":
            warnings.warn(
                f"{found.notes[0]} This estimator has used a ridge penalty with alpha = 1 / n instead.",
                SeparationWarning,
                stacklevel=3,
            )
            found = fit(1 / (rows if weights is None else weights.sum()), 0.0)
        self.fit_, self.n_iter_ = found, max(found.iterations, 1)
        beta = (
            found.stack.coefficients(found.finite_params)
            if isinstance(found, ClassModel)
            else found.finite_params[None, :]
        )
        if isinstance(
            found, ClassModel
        ):  # every class gets a row, and they add up to zero, as scikit-learn's do
            beta = np.vstack([np.zeros(beta.shape[1]), beta])
            beta -= beta.mean(axis=0)
        self.coef_ = beta[:, int(bool(self.fit_intercept)) :].copy()
        self.intercept_ = beta[:, 0].copy() if self.fit_intercept else np.zeros(len(beta))

    def _linear(self, X: Any) -> Matrix:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return floats(X @ self.coef_.T + self.intercept_)


class GLMRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A generalized linear model as a regressor. The parameters are those of ``glmstats.glm``.

    There is no penalty unless ``alpha`` is set. ``sample_weight`` counts repeats of a row. An aliased
    column gets a coefficient of 0 in ``coef_``.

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
        solver: Any = "auto",
        cov_type: str | None = None,
    ) -> None:
        self.family, self.link, self.power, self.theta = family, link, power, theta
        self.alpha, self.l1_ratio, self.fit_intercept = alpha, l1_ratio, fit_intercept
        self.solver, self.cov_type = solver, cov_type

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Fit the model. With an ``exposure``, predictions are rates for one unit of it."""
        X, y, weights = self._read(X, y, sample_weight, y_numeric=True)
        options: dict[str, Any] = {
            "family": self.family,
            "link": self.link,
            "power": self.power,
            "theta": self.theta,
        }
        options |= {
            "intercept": self.fit_intercept,
            "freq_weights": weights,
            "exposure": None if exposure is None else floats(exposure),
        }

        def fit(alpha: float, l1_ratio: float) -> Any:
            own: dict[str, Any] = (
                {"solver": self.solver, "cov_type": self.cov_type} if alpha == self.alpha else {}
            )
            return glm_arrays(X, y, alpha=alpha, l1_ratio=l1_ratio, **options, **own)

        self._keep(fit, weights, len(y))
        self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])
        return self

    def predict(self, X: Any) -> Vector:
        """The mean of the outcome."""
        eta = self._linear(X)
        with np.errstate(all="ignore"):
            return floats(self.fit_.family.link.mean(eta))


class GLMClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A binomial model for two classes, and a multinomial one for more. The parameters are those of ``glm``.

    There is no penalty unless ``alpha`` is set, or the classes are separated: that raises a
    ``SeparationWarning`` and adds a light ridge. ``sample_weight`` counts repeats of a row.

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
        solver: Any = "auto",
        sampling: Any = None,
        cov_type: str | None = None,
    ) -> None:
        self.link, self.alpha, self.l1_ratio, self.fit_intercept = link, alpha, l1_ratio, fit_intercept
        self.method, self.solver, self.sampling, self.cov_type = method, solver, sampling, cov_type

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        X, y, weights = self._read(X, y, sample_weight)
        check_classification_targets(y)
        self.classes_ = np.unique(y if weights is None else y[weights > 0])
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
        codes = np.searchsorted(self.classes_, y).clip(0, len(self.classes_) - 1)
        outcome = pd.Series(pd.Categorical.from_codes(codes, self.classes_))

        def fit(alpha: float, l1_ratio: float) -> Any:
            options: dict[str, Any] = {
                "alpha": alpha,
                "l1_ratio": l1_ratio,
                "intercept": self.fit_intercept,
                "freq_weights": weights,
            }
            options |= {"cov_type": self.cov_type} if alpha == self.alpha else {}
            if not is_binary:
                return multinomial(X, outcome, **options)
            options |= {"solver": self.solver} if alpha == self.alpha else {}
            return glm_arrays(
                X,
                outcome,
                family="binomial",
                link=self.link,
                method=self.method,
                sampling=self.sampling,
                **options,
            )

        self._keep(fit, weights, len(y))
        return self

    def decision_function(self, X: Any) -> Matrix:
        """The log-odds of the second class; or, with more classes, each one's linear predictor."""
        eta = self._linear(X)
        with np.errstate(all="ignore"):
            return eta if eta.shape[1] > 1 else floats(self.fit_.logits(eta[:, 0]))

    def predict_log_proba(self, X: Any) -> Matrix:
        """The logarithm of each class's probability."""
        scores = self.decision_function(X)
        return floats(
            special.log_softmax(scores, axis=1)
            if scores.ndim == 2
            else special.log_expit(np.outer(scores, [-1, 1]))
        )

    def predict_proba(self, X: Any) -> Matrix:
        """Each class's probability, in the order of ``classes_``."""
        scores = self.decision_function(X)
        return floats(
            special.softmax(scores, axis=1) if scores.ndim == 2 else special.expit(np.outer(scores, [-1, 1]))
        )

    def predict(self, X: Any) -> Any:
        """The likeliest class."""
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp)]
