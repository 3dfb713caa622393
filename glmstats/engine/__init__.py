"""Passes over rows, likelihoods and solvers. It takes float64 arrays, and neither prints nor warns."""
