"""Folds and bootstrap resamples, as frequencies of the rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from glmstats.arrays import Indices, Vector, floats
from glmstats.design.columns import Columns
from glmstats.errors import InputError, check_positive
from glmstats.models.sample import Sample


def bare(sample: Sample) -> Sample:
    """Without the predictors' columns, which the design already holds and every subset would copy."""
    return replace(sample, columns=Columns(np.arange(len(sample.y)), {}, {}))  # type: ignore[arg-type]


def frequencies(sample: Sample) -> Vector:
    return np.ones_like(sample.y) if sample.frequencies is None else sample.frequencies


def _counts_individuals(sample: Sample) -> bool:
    return sample.groups is None and sample.frequencies is not None and not (sample.frequencies % 1).any()


def _units(sample: Sample) -> Indices:
    return (
        np.arange(len(sample.y))
        if sample.groups is None
        else np.unique(sample.groups, return_inverse=True)[1]
    )


def most_folds(sample: Sample) -> int:
    return int(frequencies(sample).sum() if _counts_individuals(sample) else _units(sample).max() + 1)


def held_out(sample: Sample, folds: int, seed: int, is_stratified: bool) -> Iterator[Vector]:
    """For each fold, how many repeats of each row it holds.

    Groups stay whole. Otherwise the individuals behind a frequency are dealt out one by one.
    """
    check_positive("folds", folds, whole=True)
    generator, repeats, folds = np.random.default_rng(seed), frequencies(sample), int(folds)
    units, available = _units(sample), most_folds(sample)
    if not 2 <= folds <= available:
        what = "rows" if sample.groups is None else "groups"
        raise InputError(f"folds must be from 2 to the number of {what}, {available:,.0f}, not {folds}.")
    if _counts_individuals(sample):
        left = repeats.astype(np.int64)
        for fold in range(folds):
            drawn = generator.binomial(left, 1 / (folds - fold))
            left = left - drawn
            yield floats(drawn)
        return
    order = generator.permutation(units.max() + 1)
    if is_stratified:
        order = order[np.argsort(np.bincount(units, (sample.y > 0) * repeats)[order], kind="stable")]
    assigned = np.empty(len(order), dtype=np.intp)
    assigned[order] = np.arange(len(order)) % folds
    for fold in range(folds):
        yield repeats * (assigned == fold)[units]


def resamples(sample: Sample, number: int, seed: int) -> Iterator[Vector]:
    """For each bootstrap resample, how many times it holds each row. Groups are drawn whole."""
    generator, repeats = np.random.default_rng(seed), frequencies(sample)
    units = _units(sample)
    size, by_individual = int(units.max()) + 1, _counts_individuals(sample)
    for _ in range(number):
        if by_individual:
            yield floats(generator.multinomial(int(repeats.sum()), repeats / repeats.sum()))
        else:
            yield repeats * np.bincount(generator.integers(size, size=size), minlength=size)[units]
