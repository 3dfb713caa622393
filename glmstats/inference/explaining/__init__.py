"""A prediction in parts, and the tables of those parts."""
