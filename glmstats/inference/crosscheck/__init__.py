"""Fits a model again with statsmodels, and compares the two."""
