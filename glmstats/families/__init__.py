"""Distributions and links: pure mathematics on float64 arrays."""
