"""Reads a formula, and evaluates its terms without running any code."""
