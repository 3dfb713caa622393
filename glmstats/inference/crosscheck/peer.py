"""Has statsmodels build the design and fit a model, and puts its answers in our conventions."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.genmod import families
lazy from statsmodels.genmod.generalized_linear_model import GLM

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.core.quiet import ignoring_warnings
from glmstats.engine.families.base import Family
from glmstats.engine.families.continuous import Gamma, Gaussian, InverseGaussian, Tweedie
from glmstats.engine.families.discrete import NegativeBinomial
from glmstats.inference.crosscheck.translation import ENGINE_LOCK, Translation
from glmstats.models.fit import Fit
from glmstats.models.rows.sample import Sample
from glmstats.models.variance.last_step import FULL_LEVERAGE

_LINK_CLASSES = {
    "cloglog": "CLogLog",
    "cauchit": "Cauchy",
    "inverse": "InversePower",
    "inverse_squared": "InverseSquared",
}
#: statsmodels stops when its coefficients, on unit columns, move by less than this.
_TOLERANCE = 1e-10
_MOST_ITERATIONS = 200
#: A column whose deviation is below this share of its mean is constant.
_CONSTANT = 1e-12
#: Its models other than the GLM take numerical derivatives or stop early, so they give fewer digits.
ROUGH_TOLERANCE = 1e-3
#: They are slow beyond so many coefficients.
MOST_COEFFICIENTS = 300


class NoAnswerError(Exception):
    """statsmodels has no usable fit. The text completes the sentence "statsmodels ..."."""


@dataclass(frozen=True)
class PeerFit:
    """statsmodels' answers for the columns that the glmstats fit estimates."""

    params: Vector
    bse: Vector
    deviance: float
    llf: float
    mean: Vector
    eta: Vector
    #: The calls whose values statsmodels was given, because its formulas cannot express them.
    supplied: tuple[str, ...]


def peer_family(family: Family) -> Any:
    link = getattr(families.links, _LINK_CLASSES.get(family.link.name, family.link.name.capitalize()))()
    named = {Gaussian: families.Gaussian, Gamma: families.Gamma, InverseGaussian: families.InverseGaussian}
    if type(family) in named:
        return named[type(family)](link, check_link=False)
    if isinstance(family, Tweedie):
        return families.Tweedie(link, var_power=family.power, check_link=False)
    if isinstance(family, NegativeBinomial) and np.isfinite(family.theta):
        return families.NegativeBinomial(link, alpha=1 / family.theta, check_link=False)
    return (families.Binomial if family.is_binomial else families.Poisson)(link, check_link=False)


def standardised(design: Matrix, weights: Vector | None, *, has_intercept: bool) -> tuple[Matrix, Matrix]:
    """Columns with a deviation of 1, centred if the first is an intercept. A constant one stays as it is.

    The second matrix takes coefficients of these columns back to those of the ``design``.
    """
    centre = np.average(design, axis=0, weights=weights)
    spread = np.sqrt(np.average((design - centre) ** 2, axis=0, weights=weights))
    varies = spread > _CONSTANT * np.abs(centre)
    centre = np.where(varies & has_intercept, centre, 0)
    spread = np.where(varies, spread, 1)
    back = np.diag(1 / spread)
    back[0] -= centre / spread
    return (design - centre) / spread, back


def peer_fit(fit: Fit, rows: Indices) -> PeerFit:
    """Fit some of a fit's rows with statsmodels, or raise ``NoAnswerError``."""
    with running_statsmodels():
        return _peer_fit(fit, rows, Translation(fit))


@contextmanager
def running_statsmodels() -> Iterator[None]:
    """Run statsmodels quietly, and turn its failures into ``NoAnswerError``."""
    with ENGINE_LOCK:
        if "statsmodels.tools.sm_exceptions" not in sys.modules:
            with warnings.catch_warnings():  # its first import turns its warnings on for good
                import_module("statsmodels.tools.sm_exceptions")
    with ignoring_warnings(), np.errstate(all="ignore"):
        try:
            yield
        except NoAnswerError:
            raise
        except Exception as error:  # its failures come in many types, and none may stop a report
            raise NoAnswerError(
                f"did not converge: it stopped with the error {str(error)[:200]!r}"
            ) from error


def _peer_fit(fit: Fit, rows: Indices, translation: Translation) -> PeerFit:
    design = translation.design()
    sample = fit.sample.rows(rows)
    if design.shape[1] != fit.coefs.basis.width:
        raise NoAnswerError(
            f"built {design.shape[1]} columns for this formula, where glmstats has {fit.coefs.basis.width}"
        )
    design = design[np.ix_(rows, fit.coefs.basis.kept)]
    sizes = np.sqrt((design**2).mean(axis=0))  # it loses rank on badly scaled columns
    weights = {"var_weights": sample.row_weights, "freq_weights": sample.frequencies}
    model = GLM(sample.y, design / sizes, peer_family(fit.family), sample.offset, hasconst=False, **weights)
    unit = 1.0 if fit.family.link.unitless else float(np.abs(fit.eta[rows]).mean() or np.abs(sample.y).mean())
    options = {"tol_criterion": "params", "atol": _TOLERANCE * unit, "rtol": 100 * _TOLERANCE}
    result = model.fit(maxiter=_MOST_ITERATIONS, scale=1.0, **options)
    if (
        result.fit_history["iteration"] <= 1
    ):  # coefficients of 0 pass for converged, with its starting weights
        result = model.fit(result.params, maxiter=_MOST_ITERATIONS, scale=1.0, **options)
    if not result.converged or not np.isfinite(result.deviance):
        raise NoAnswerError(f"did not converge in {_MOST_ITERATIONS} iterations")
    eta = model.exog @ result.params + (0 if sample.offset is None else sample.offset)
    errors = np.sqrt(_covariance(fit, model, result, sample).diagonal())
    llf = _log_likelihood(fit, model, result) if fit.family.has_likelihood else np.nan
    supplied = tuple(translation.supplied)
    return PeerFit(
        params=result.params / sizes,
        bse=errors / sizes,
        deviance=float(result.deviance),
        llf=llf,
        mean=result.mu,
        eta=eta,
        supplied=supplied,
    )


def _covariance(fit: Fit, model: Any, result: Any, sample: Sample) -> Matrix:
    """Its own robust errors use observed information and ignore HC1 to HC3, so its scores serve."""
    bread = floats(result.normalized_cov_params)
    repeats = model.freq_weights
    scale = result.pearson_chi2 / fit.df_resid if fit.family.estimates_scale and fit.df_resid else fit.scale
    if not fit.variance.is_robust:
        return floats(bread * scale)
    scores = model.score_factor(result.params, scale=1.0)
    if sample.clusters is not None or sample.strata is not None:
        by_row = pd.DataFrame(model.exog * scores[:, None])
        meat = (
            _cluster_meat(by_row, sample, fit.sample)
            if sample.strata is None
            else _survey_meat(by_row, sample)
        )
        return floats(bread @ meat @ bread)
    weights = model.hessian_factor(result.params, 1.0, observed=False)
    leverage = weights / repeats * ((model.exog @ bread) * model.exog).sum(axis=1)
    divisor = {"HC0": 1.0, "HC1": fit.df_resid / fit.nobs, "HC2": 1 - leverage, "HC3": (1 - leverage) ** 2}
    squares = scores**2 / (repeats * divisor[fit.cov_type])
    if fit.cov_type in ("HC2", "HC3"):
        squares = np.where(leverage > FULL_LEVERAGE, scale * weights, squares)
    return floats(bread @ (model.exog.T * squares) @ model.exog @ bread)


def _cluster_meat(scores: pd.DataFrame, sample: Sample, whole: Sample) -> Matrix:
    """``whole`` has the separated rows too, whose clusters count."""

    def one_way(*names: str) -> Matrix:
        sums = scores.groupby([getattr(sample, name) for name in names]).sum().to_numpy()
        clusters = len(pd.DataFrame({name: getattr(whole, name) for name in names}).drop_duplicates())
        return floats(sums.T @ sums * clusters / (clusters - 1))

    if sample.second_clusters is None:
        return one_way("clusters")
    return one_way("clusters") + one_way("second_clusters") - one_way("clusters", "second_clusters")


def _survey_meat(scores: pd.DataFrame, sample: Sample) -> Matrix:
    """The squares of the units' totals about their stratum's mean, with zeros for absent units."""
    assert sample.stratum_sizes is not None
    meat = np.zeros((scores.shape[1],) * 2)
    units = scores.index if sample.clusters is None else sample.clusters
    for stratum, totals in scores.groupby([sample.strata, units]).sum().groupby(level=0):
        size, share = (each[stratum] for each in sample.stratum_sizes)
        centre = totals.sum().to_numpy() / size * (size > 1)
        centred = totals.to_numpy() - centre
        squares = centred.T @ centred + (size - len(totals)) * np.outer(centre, centre)
        meat += (1 - share) * size / max(size - 1, 1) * squares
    return meat


def _log_likelihood(fit: Fit, model: Any, result: Any) -> float:
    """At the dispersion that R uses, and with weights as trials or exposures where they are."""
    family = model.family
    y = model.endog
    weights = model.var_weights
    repeats = model.freq_weights
    if fit.family.is_binomial:
        family.n = weights
        return float(family.loglike(y, result.mu, 1.0, repeats))
    dispersion = result.deviance / fit.nobs if fit.family.estimates_scale else 1.0
    return float(family.loglike(y, result.mu, weights, repeats, dispersion))
