"""Goodness of fit: measures and tests in one result."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from glmstats.core import text
from glmstats.core.arrays import mean, total
from glmstats.core.documents.model import Cells
from glmstats.core.errors import InputError
from glmstats.core.intervals import FTest, Test, tests_table
from glmstats.core.tables import Display, Shown, Table
from glmstats.inference.diagnostics.specification_tests import ScoreTests, constant_variance, normality
from glmstats.models.capabilities import (
    ALL_ROWS,
    CLASSES,
    GROUPS,
    LIKELIHOOD,
    MAXIMUM,
    NOT_POOLED,
    ONE_MEAN,
    PROBABILITIES,
    ROWS,
    has,
    needs,
)
from glmstats.models.estimation import refit
from glmstats.models.fit import Fit
from glmstats.models.kinds.glm import as_glm
from glmstats.models.outputs import outputs
from glmstats.prediction.auc_and_brier import Ranked

#: A fit is exact, and its residuals only rounding, below this share of the outcome's sum of squares.
_EXACT = 1e-26


_MEASURES = {
    "deviance": "Deviance",
    "null_deviance": "Null deviance",
    "pearson_chi2": "Pearson chi-square",
    "llf": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "deviance_explained": "Share of deviance explained",
    "r_squared": "R²",
    "adjusted_r_squared": "Adjusted R²",
    "mcfadden": "McFadden's R²",
    "cox_snell": "Cox-Snell R²",
    "nagelkerke": "Nagelkerke's R²",
    "tjur": "Tjur's R²",
    "auc": "AUC",
    "brier": "Brier score",
    "log_loss": "Log loss",
}
_PSEUDO = ("mcfadden", "cox_snell", "nagelkerke", "tjur")
_TESTS = {
    "likelihood_ratio": "Likelihood ratio against the null",
    "f_test": "F test against the null",
    "deviance_test": "Deviance",
    "pearson_test": "Pearson",
    "overdispersion": "Overdispersion",
    "hosmer_lemeshow": "Hosmer-Lemeshow",
    "le_cessie": "le Cessie",
    "stukel": "Stukel",
    "link_test": "Link test",
    "normality": "Normal errors",
    "constant_variance": "Constant variance",
}


@dataclass(frozen=True, repr=False)
class GoodnessOfFit(Shown):
    """A measure that does not apply to the model is NaN, and a test that does not is None."""

    outcome: str
    notes: tuple[str, ...]
    #: Those of the notes that are not the fit's.
    footnotes: tuple[str, ...] = field(metadata={"bulky": True})

    deviance: float = np.nan
    null_deviance: float = np.nan
    pearson_chi2: float = np.nan
    llf: float = np.nan
    aic: float = np.nan
    bic: float = np.nan
    deviance_explained: float = np.nan
    r_squared: float = np.nan
    adjusted_r_squared: float = np.nan
    mcfadden: float = np.nan
    cox_snell: float = np.nan
    nagelkerke: float = np.nan
    tjur: float = np.nan
    auc: float = np.nan
    brier: float = np.nan
    log_loss: float = np.nan

    likelihood_ratio: Test | None = None
    f_test: Test | None = None
    deviance_test: Test | None = None
    pearson_test: Test | None = None
    overdispersion: Test | None = None
    hosmer_lemeshow: Test | None = None
    le_cessie: Test | None = None
    stukel: Test | None = None
    link_test: Test | None = None
    normality: Test | None = None
    constant_variance: Test | None = None

    @property
    def measures(self) -> pd.Series:
        """The measures that apply, by their printed names."""
        return pd.Series({label: getattr(self, name) for name, label in _MEASURES.items()}).dropna()

    @property
    def tests(self) -> Table:
        """The tests that apply, by their printed names."""
        made = {label: test for name, label in _TESTS.items() if (test := getattr(self, name)) is not None}
        return Table.of(tests_table(made), "Tests of fit")

    def measure_cells(self, *, with_all_pseudo: bool = True) -> Cells:
        """The measures as text: with every pseudo-R², or only the first."""
        measures = self.measures
        pseudo = [_MEASURES[name] for name in _PSEUDO if _MEASURES[name] in measures]
        rows = [
            [label, text.number(value, 4 if abs(value) < 10 else 5)]
            for label, value in measures.items()
            if with_all_pseudo or label not in pseudo[1:]
        ]
        return Cells(["", ""], rows, [False, True])

    def summary(self) -> Display:
        return Display(
            f"Goodness of fit for {self.outcome}", self.measure_cells(), self.tests.cells(), *self.notes
        )


@needs(ROWS, LIKELIHOOD)
def goodness_of_fit(fit: Fit, *, groups: int = 10) -> GoodnessOfFit:
    """Measure and test how well a model fits the rows that it was fitted to.

    Grouped binomial data count as their single trials in the AUC, Brier score, log loss, R² measures
    and calibration tests. All tests take the rows as independent, so there are none under sampling weights.

    Parameters
    ----------
    groups
        The number of bins of risk in the Hosmer-Lemeshow test.

    References
    ----------
    Hosmer, Hosmer, le Cessie and Lemeshow (1997), Statistics in Medicine 16, 965-980.

    Examples
    --------
    >>> import glmstats as gs
    >>> quality = gs.goodness_of_fit(gs.logit("vote ~ age + party", gs.datasets.election()))
    >>> round(quality.auc, 2), quality.deviance_test.p_value
    (0.92, nan)
    """
    if not isinstance(groups, Integral) or groups < 3:
        raise InputError(f"groups must be a whole number of at least 3, such as 10, not {groups!r}.")
    return goodness_of(fit, groups=groups)


def goodness_of(fit: Fit, *, groups: int = 10, ranked: Ranked | None = None) -> GoodnessOfFit:
    """``ranked`` is a binomial fit's ranking of its rows, if that is at hand."""
    if not has(fit, ONE_MEAN):
        return _of_likelihood(fit)
    no_tests = _why_no_tests(fit)
    with np.errstate(all="ignore"):
        values = _measures(fit)
        ranked = (ranked or _ranked(fit)) if fit.family.is_binomial else None
        values |= {} if ranked is None else _scores(fit, ranked)
        values |= _without_likelihood(fit)
        if not no_tests:
            values |= _tests(fit.as_estimated, ranked if fit.as_estimated is fit else None, bins=groups)
    notes = [no_tests] if no_tests else _on_errors(fit)
    if not no_tests and fit.inflation != 1 and fit.family.is_binomial:
        notes.append("The le Cessie, Stukel and link tests allow for the overdispersion.")
    if has(fit, GROUPS):
        notes.append("The deviance is given the groups' own effects.")
        if fit.family.is_binomial:
            notes.append("The scores of probabilities are averaged over groups.")
    if fit.plan.sampling is not None:
        notes.append(
            "The AUC, Brier score, log loss and Tjur's R² are at the real base rate. The other figures "
            "are those of the rows as they were sampled."
        )
    return GoodnessOfFit(fit.terms.outcome.describe(), (*notes, *fit.notes), tuple(notes), **values)


def _without_likelihood(fit: Fit) -> dict[str, float]:
    """Under sampling weights or imputation, what is maximised is no likelihood of the data."""
    holds = has(fit, NOT_POOLED) and not fit.terms.has_sampling_weights
    return {} if holds else dict.fromkeys(("llf", "aic", "bic"), np.nan)


def _on_errors(fit: Fit) -> list[str]:
    return [f"These tests do not use the fit's {fit.cov_type} errors."] if fit.variance.is_robust else []


def _why_no_tests(fit: Fit) -> str | None:
    """None if the tests of fit hold."""
    audit = " Use audit to test the probabilities." if has(fit, PROBABILITIES) else ""
    if has(fit, GROUPS):
        return (
            f"Tests of fit take the rows as independent, so a model with random intercepts has none.{audit}"
        )
    if fit.likelihood.shrinks:
        return f"Tests of fit do not hold for shrunk terms, so there are none.{audit}"
    if fit.optimum.sample.sampling_weights is not None:
        return f"Tests of fit do not hold under sampling weights, so there are none.{audit}"
    if not has(fit, NOT_POOLED):
        return "Tests of fit do not hold for imputed values, which were drawn to agree with the model."
    if (reason := MAXIMUM.lacking(fit)) is not None:
        return f"Tests of fit need the maximum of the likelihood, but {reason}."
    if _is_null_exact(fit):
        return "The null model is already exact, so there is nothing to explain or to test."
    return None


def _of_likelihood(fit: Fit) -> GoodnessOfFit:
    """For many classes or matched sets. The Brier score sums over the classes, so it runs from 0 to 2."""
    sample = fit.sample
    weight = fit.optimum.totals.weight
    values: dict[str, Any] = {
        name: getattr(fit, name) for name in ("deviance", "null_deviance", "llf", "aic", "bic")
    }
    if has(fit, CLASSES):
        p = outputs(fit, sample.design, sample.offset, "probability").T
        misses = p - np.eye(len(fit.classes))[sample.y.astype(int)]
        values |= {"brier": mean((misses**2).sum(axis=1), sample.weights), "log_loss": -fit.llf / weight}
    with np.errstate(all="ignore"):
        values |= _pseudo_r_squared(fit.llf, fit.llnull, weight, True) | _without_likelihood(fit)
    if not (no_tests := _why_no_tests(fit)):
        values["likelihood_ratio"] = Test.chi_square(fit.null_deviance - fit.deviance, fit.df_model)
    notes = (no_tests,) if no_tests else tuple(_on_errors(fit))
    return GoodnessOfFit(fit.terms.outcome.label, (*notes, *fit.notes), notes, **values)


def _is_null_exact(fit: Fit) -> bool:
    """Whether the null model leaves nothing but rounding to explain, as for a constant outcome."""
    if not has(fit, ONE_MEAN):
        return not fit.null_deviance > 0
    means = fit.family.link.mean(fit.optimum.totals.null.eta)
    return not fit.null_deviance > 0 or np.allclose(means, fit.optimum.sample.y, rtol=_EXACT**0.5, atol=0)


def share_explained(fit: Fit) -> float:
    """Of the null deviance, if there is any."""
    return np.nan if _is_null_exact(fit) else 1 - fit.deviance / fit.null_deviance


def _measures(fit: Fit) -> dict[str, Any]:
    family = fit.family
    names = ("deviance", "null_deviance", "pearson_chi2", "llf", "aic", "bic")
    values = {name: float(getattr(fit, name)) for name in names}
    if has(fit, GROUPS):  # the deviance is given the groups' effects, which would count as explained
        return values
    if np.isnan(explained := share_explained(fit)):
        return values
    if family.is_least_squares:
        spare = fit.df_resid if fit.df_resid > 0 and fit.penalty is None else np.nan
        adjusted = 1 - (1 - explained) * (fit.df_resid + fit.df_model) / spare
        return values | {"r_squared": explained, "adjusted_r_squared": adjusted}
    values["deviance_explained"] = explained
    if family.is_binomial and not family.quasi:
        floor = fit.optimum.totals.saturated_loss
        size = fit.optimum.totals.weight
        return values | _pseudo_r_squared(
            -fit.deviance / 2 - floor, -fit.null_deviance / 2 - floor, size, True
        )
    return values | (
        _pseudo_r_squared(fit.llf, fit.llnull, fit.nobs, family.is_count) if family.has_likelihood else {}
    )


def _tests(fit: Fit, ranked: Ranked | None, bins: int) -> dict[str, Test | None]:
    """``ranked`` is this fit's ranking of its rows, if that is at hand."""
    local = fit if has(fit, ALL_ROWS) else refit(fit, rows=np.arange(len(fit.sample.y)))
    family = fit.family
    score_tests = ScoreTests(local)
    gain = np.float64(fit.null_deviance - fit.deviance)
    tests: dict[str, Test | None] = {
        "likelihood_ratio": Test.chi_square(float(gain / fit.scale), fit.df_model),
        "link_test": score_tests.link(),
    }
    if family.is_least_squares and fit.df_resid > 0:
        tests |= _linear(fit, local)
    if family.is_binomial:
        tests |= {"le_cessie": score_tests.le_cessie(), "stukel": score_tests.stukel()}
        if not family.quasi:
            ranked = ranked if ranked is not None and local is fit else _ranked(local)
            tests["hosmer_lemeshow"] = ranked.hosmer_lemeshow(bins)
    return tests if family.estimates_scale else tests | _residual_tests(fit)


def _pseudo_r_squared(llf: float, null: float, size: float, is_discrete: bool) -> dict[str, float]:
    cox_snell = float(-np.expm1(2 * (null - llf) / size))
    if not is_discrete:  # the other two divide by a log-density, which changes with the units
        return {"cox_snell": cox_snell}
    nagelkerke = float(cox_snell / -np.expm1(2 * null / size))
    return {"cox_snell": cox_snell, "mcfadden": float(1 - np.float64(llf) / null), "nagelkerke": nagelkerke}


def _ranked(fit: Fit) -> Ranked:
    link = as_glm(fit.likelihood).mean_link
    eta = fit.population_eta
    return Ranked.of(link.logits(eta), link.mean(eta), fit.population.y, fit.population.weights)


def _scores(fit: Fit, ranked: Ranked) -> dict[str, float]:
    totals = fit.optimum.totals  # which, unlike a streamed fit's sample, are of all rows
    log_loss = (
        ranked.log_loss
        if has(fit, ALL_ROWS)
        else (totals.deviance / 2 + totals.saturated_loss) / totals.weight
    )
    return {"auc": ranked.auc, "brier": ranked.brier, "tjur": ranked.tjur, "log_loss": log_loss}


def _linear(fit: Fit, local: Fit) -> dict[str, Test | None]:
    values: dict[str, Test | None] = {}
    if fit.df_model > 0:
        statistic = float(np.float64(fit.null_deviance - fit.deviance) / fit.df_model / fit.scale)
        test = FTest.of(statistic, fit.df_model, fit.df_resid)
        values["f_test"] = Test(statistic, test.df, test.p_value, f"{text.count(fit.df_resid)} residual df")
    if fit.deviance <= _EXACT * total(fit.sample.y**2, fit.sample.weights):
        return values | dict.fromkeys(
            ("normality", "constant_variance", "link_test"), Test.unavailable("the fit is exact")
        )
    return values | {"normality": normality(local), "constant_variance": constant_variance(local)}


def _residual_tests(fit: Fit) -> dict[str, Test | None]:
    """The deviance and Pearson's statistic are chi-square only when each row expects several events."""
    sample = fit.sample
    is_binomial = fit.family.is_binomial
    expected = np.minimum(fit.means, 1 - fit.means) if is_binomial else fit.means
    expected = expected * sample.or_ones(sample.variance_weights)
    reason = ""
    caution = ""
    if is_binomial and fit.family.least_loss(sample.y) is None:
        reason = "no p-value: it means nothing for ungrouped binary data"
    elif mean(expected, sample.frequencies) < 1:
        reason = "no p-value: the expected counts are too small"
    elif mean((expected < 5).astype(np.float64), sample.frequencies) > 0.2:
        caution = "rough: many expected counts are below 5"
    tests: dict[str, Test | None] = {"overdispersion": fit.overdispersion}
    for name, statistic in (("deviance_test", fit.deviance), ("pearson_test", fit.pearson_chi2)):
        tests[name] = (
            Test(statistic, fit.df_resid, np.nan, reason)
            if reason
            else Test.chi_square(statistic, fit.df_resid, caution)
        )
    return tests
