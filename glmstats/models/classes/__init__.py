"""Models of an outcome with many classes: multinomial, ordinal, and codes over binary fits."""
