"""Profile limits, term tests, comparisons, contrasts and marginal effects."""
