"""Plots of a fit. Each draws on ``ax``, or on a new figure, and returns the figure."""

from glmstats.plot.checks import binned_residuals, influence, qq
from glmstats.plot.curves import boundary, effect
from glmstats.plot.defect import audit
from glmstats.plot.forests import forest, random_effects
from glmstats.plot.nomograms import nomogram
from glmstats.plot.probabilities import actual_expected, decision_curve, precision_recall, reliability, roc
from glmstats.plot.training import cv_curve, loss, path

__all__ = [
    "actual_expected", "audit",
    "binned_residuals", "boundary", "cv_curve", "decision_curve", "effect", "forest", "influence", "loss",
    "nomogram", "path", "precision_recall", "qq", "random_effects", "reliability", "roc",
]  # fmt: skip
