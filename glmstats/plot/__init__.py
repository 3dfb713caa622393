"""Plots of a fit. Each draws on ``ax``, or on a new figure, and returns the figure."""

from glmstats.plot.checks import binned_residuals, influence, qq
from glmstats.plot.curves import boundary, effect
from glmstats.plot.intervals import forest

__all__ = ["binned_residuals", "boundary", "effect", "forest", "influence", "qq"]
