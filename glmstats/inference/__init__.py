"""What a fit says about its predictors, and how well it fits: effects, tests and diagnostics."""
