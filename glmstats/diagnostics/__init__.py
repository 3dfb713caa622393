"""Goodness of fit, residuals, influence, collinearity and the cross-check."""
