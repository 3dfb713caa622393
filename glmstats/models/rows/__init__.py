"""From the caller's columns to a sample: the outcome, weights, clusters and missing values."""
