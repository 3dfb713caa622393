"""Performance on rows that a fit has not seen: folds, resamples, and the choice of a penalty."""
