"""Folds and bootstrap resamples, as frequencies of the rows. They draw clusters, or else individuals."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from glmstats.core.arrays import Indices, Vector, floats
from glmstats.core.errors import InputError, check_positive
from glmstats.engine.families.base import Family
from glmstats.models.rows.sample import Sample


def for_resampling(sample: Sample, family: Family, with_columns: bool = False) -> Sample:
    """With trials as individuals. Every subset copies the predictors' columns, so they go unless wanted.

    A quasibinomial row's trials vary together, so they stay together, like a cluster.
    """
    size = len(sample.y)
    if not with_columns:
        sample = sample.without_predictors().on(sample.design)
    if not family.is_binomial:
        return sample
    if (
        family.quasi
        and sample.clusters is None
        and (sample.has_shares or sample.variance_weights is not None)
    ):
        sample = replace(sample, clusters=np.arange(size))
    return sample.individuals()


def _individuals(sample: Sample) -> Vector | None:
    """How many are drawn singly from each row; or None if rows or clusters are drawn whole.

    A frequency that is a fraction is shared among the nearest whole number of them, and at least one.
    """
    if sample.clusters is not None or sample.frequencies is None:
        return None
    individuals = np.maximum(sample.frequencies.round(), 1)
    return individuals if individuals.max() > 1 else None


def _units(sample: Sample) -> Indices:
    return (
        np.arange(len(sample.y))
        if sample.clusters is None
        else np.unique(sample.clusters, return_inverse=True)[1]
    )


def _strata_of(units: Indices, strata: Indices) -> Indices:
    owners = np.empty(units.max() + 1, dtype=np.intp)
    owners[units] = strata
    return owners


def _within_strata(strata: Indices, generator: np.random.Generator) -> Vector:
    """Rao and Wu's (1988) bootstrap: of a stratum's n units, n - 1 are drawn, and weighted up to n."""
    order = np.argsort(strata, kind="stable")
    sizes = np.bincount(strata)
    draws = np.where(sizes > 1, sizes - 1, sizes)
    places = np.repeat(np.cumsum(sizes) - sizes, draws) + generator.integers(np.repeat(sizes, draws))
    return floats(np.bincount(order[places], minlength=len(strata)) * sizes[strata] / draws[strata])


def draws_whole_rows(sample: Sample) -> bool:
    return sample.clusters is None and _individuals(sample) is None


def most_folds(sample: Sample) -> int:
    individuals = _individuals(sample)
    return int(_units(sample).max() + 1 if individuals is None else individuals.sum())


def held_out(sample: Sample, folds: int, seed: int, is_stratified: bool) -> Iterator[Vector]:
    """For each fold, how many repeats of each row it holds."""
    check_positive("folds", folds, whole=True)
    folds = int(folds)
    available = most_folds(sample)
    if not 2 <= folds <= available:
        what = "rows" if sample.clusters is None else "groups"
        raise InputError(f"folds must be from 2 to the number of {what}, {available:,.0f}, not {folds}.")
    generator = np.random.default_rng(seed)
    repeats = sample.or_ones(sample.frequencies)
    if (individuals := _individuals(sample)) is not None:
        left = individuals.astype(np.int64)
        for fold in range(folds):
            drawn = generator.binomial(left, 1 / (folds - fold))
            left = left - drawn
            yield floats(np.where(drawn == individuals, repeats, drawn * (repeats / individuals)))
        return
    units = _units(sample)
    order = generator.permutation(units.max() + 1)
    if is_stratified:
        order = order[np.argsort(np.bincount(units, (sample.y > 0) * repeats)[order], kind="stable")]
    if sample.strata is not None:
        order = order[np.argsort(_strata_of(units, sample.strata)[order], kind="stable")]
    assigned = np.empty(len(order), dtype=np.intp)
    assigned[order] = np.arange(len(order)) % folds
    for fold in range(folds):
        yield repeats * (assigned == fold)[units]


def resamples(sample: Sample, number: int, seed: int) -> Iterator[Vector]:
    """For each bootstrap resample, how many times it holds each row."""
    generator = np.random.default_rng(seed)
    repeats = sample.or_ones(sample.frequencies)
    individuals = _individuals(sample)
    units = _units(sample)
    size = int(units.max()) + 1
    for _ in range(number):
        if sample.strata is not None and individuals is None:
            yield repeats * _within_strata(_strata_of(units, sample.strata), generator)[units]
        elif individuals is None:
            yield repeats * np.bincount(generator.integers(size, size=size), minlength=size)[units]
        else:
            drawn = generator.multinomial(int(individuals.sum()), individuals / individuals.sum())
            yield floats(drawn * (repeats / individuals))
