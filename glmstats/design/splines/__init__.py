"""The bases of curves: regression splines and smooths."""
