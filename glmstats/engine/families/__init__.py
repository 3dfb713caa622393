"""Distributions and links, written on the linear predictor with no clipping."""
