"""Fitting a Dask frame: one scan for a sample, and then sums over its partitions."""
