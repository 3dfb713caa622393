"""Estimators of the coefficients' covariance, and their degrees of freedom."""
