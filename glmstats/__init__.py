"""Generalized linear models: fast, cross-checked and explained.

Each name loads its module when it is first used, so ``import glmstats`` is instant, and statsmodels and
matplotlib load only for a cross-check or a plot.
"""

lazy from glmstats import datasets, plot
lazy from glmstats.auditing.audit import audit, audit_predictions
lazy from glmstats.core.errors import ConvergenceError, InputError
lazy from glmstats.engine.descent import GradientDescent
lazy from glmstats.files.read import read
lazy from glmstats.inference.anova import anova
lazy from glmstats.inference.compare import compare
lazy from glmstats.inference.contrast import contrast
lazy from glmstats.inference.crosscheck.crosscheck import crosscheck
lazy from glmstats.inference.diagnostics.goodness_of_fit import goodness_of_fit
lazy from glmstats.inference.diagnostics.influence import dfbetas, influence
lazy from glmstats.inference.diagnostics.residuals import residuals
lazy from glmstats.inference.diagnostics.vif import vif
lazy from glmstats.inference.explaining.explain import explain
lazy from glmstats.inference.explaining.scorecard import scorecard
lazy from glmstats.inference.interpretation.effects import effects, odds_ratios
lazy from glmstats.inference.interpretation.importance import importance
lazy from glmstats.inference.interpretation.interpret import interpret
lazy from glmstats.inference.marginal_effects import adjusted_risks, marginal_effects
lazy from glmstats.inference.profile_intervals import profile_intervals
lazy from glmstats.inference.random_effects import random_effects
lazy from glmstats.inference.wald_test import wald_test
lazy from glmstats.models.fit import Fit
lazy from glmstats.models.glm import glm, glm_arrays, logit, ols
lazy from glmstats.models.imputation.pool import pool
lazy from glmstats.models.load import load
lazy from glmstats.models.model import Model
lazy from glmstats.models.multiclass import multiclass
lazy from glmstats.models.multinomial_and_ordinal import multinomial, ordinal
lazy from glmstats.models.rows.missing import Impute
lazy from glmstats.models.rows.options import Survey
lazy from glmstats.models.rows.resampling import CaseControl, Oversample, Undersample
lazy from glmstats.prediction.actual_expected import actual_expected
lazy from glmstats.prediction.calibration import calibration
lazy from glmstats.prediction.drift import drift
lazy from glmstats.prediction.glm_cv import glm_cv
lazy from glmstats.prediction.recalibrate import recalibrate
lazy from glmstats.prediction.refining.refine import refine
lazy from glmstats.prediction.sql.sql import sql
lazy from glmstats.prediction.thresholds import decision_curve, thresholds
lazy from glmstats.prediction.validate import validate
lazy from glmstats.reporting.page import Page
lazy from glmstats.reporting.report import report
lazy from glmstats.reporting.tables.describe import describe
lazy from glmstats.reporting.tables.subgroups import subgroups
lazy from glmstats.reporting.tables.table import table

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
    "explain",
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
    "scorecard",
    "sql",
    "subgroups",
    "table",
    "thresholds",
    "validate",
    "vif",
    "wald_test",
]  # fmt: skip
