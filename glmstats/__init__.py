"""Generalized linear models: fast, cross-checked and explained.

Each name loads its module when it is first used, so ``import glmstats`` is instant, and statsmodels and
matplotlib load only for a cross-check or a plot.
"""

lazy from glmstats import datasets, plot
lazy from glmstats.auditing.api import audit, audit_predictions
lazy from glmstats.diagnostics.collinearity import vif
lazy from glmstats.diagnostics.crosscheck.api import crosscheck
lazy from glmstats.diagnostics.goodness import goodness_of_fit
lazy from glmstats.diagnostics.residuals import dfbetas, influence, residuals
lazy from glmstats.engine.descent import GradientDescent
lazy from glmstats.errors import ConvergenceError, InputError
lazy from glmstats.files.read import read
lazy from glmstats.inference.contrasts import contrast
lazy from glmstats.inference.hypotheses import wald_test
lazy from glmstats.inference.margins import adjusted_risks, marginal_effects
lazy from glmstats.inference.profiles import profile_intervals
lazy from glmstats.inference.random_effects import random_effects
lazy from glmstats.inference.term_tests import anova
lazy from glmstats.interpretation.effect_tables import effects, odds_ratios
lazy from glmstats.interpretation.importance import importance
lazy from glmstats.interpretation.sentences import interpret
lazy from glmstats.models.api import glm, glm_arrays, logit, ols
lazy from glmstats.models.class_api import multinomial, ordinal
lazy from glmstats.models.fit import Fit
lazy from glmstats.models.imputation.api import pool
lazy from glmstats.models.model import Model, load
lazy from glmstats.models.multiclass import multiclass
lazy from glmstats.probability.calibration import calibration
lazy from glmstats.probability.comparison import compare
lazy from glmstats.probability.decisions import decision_curve, thresholds
lazy from glmstats.probability.experience import actual_expected
lazy from glmstats.probability.recalibration import recalibrate
lazy from glmstats.probability.stability import drift
lazy from glmstats.publishing.description import describe
lazy from glmstats.publishing.side_by_side import table
lazy from glmstats.publishing.subgroups import subgroups
lazy from glmstats.refining.api import refine
lazy from glmstats.reporting.pages import Page
lazy from glmstats.reporting.writing import report
lazy from glmstats.rows.missing import Impute
lazy from glmstats.rows.options import Survey
lazy from glmstats.rows.resampling import CaseControl, Oversample, Undersample
lazy from glmstats.validation.optimism import validate
lazy from glmstats.validation.tuning import glm_cv

__version__ = "0.3.0"

__all__ = [
    "CaseControl",
    "ConvergenceError",
    "Fit",
    "GradientDescent",
    "Impute",
    "InputError",
    "Model",
    "Oversample",
    "Page",
    "Survey",
    "Undersample",
    "actual_expected",
    "adjusted_risks",
    "anova",
    "audit",
    "audit_predictions",
    "calibration",
    "compare",
    "contrast",
    "crosscheck",
    "datasets",
    "decision_curve",
    "describe",
    "dfbetas",
    "drift",
    "effects",
    "glm",
    "glm_arrays",
    "glm_cv",
    "goodness_of_fit",
    "importance",
    "influence",
    "interpret",
    "load",
    "logit",
    "marginal_effects",
    "multiclass",
    "multinomial",
    "odds_ratios",
    "ols",
    "ordinal",
    "plot",
    "pool",
    "profile_intervals",
    "random_effects",
    "read",
    "recalibrate",
    "refine",
    "report",
    "residuals",
    "subgroups",
    "table",
    "thresholds",
    "validate",
    "vif",
    "wald_test",
]  # fmt: skip
