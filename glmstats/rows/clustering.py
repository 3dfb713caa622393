"""Reads how rows hang together: their clusters, and a survey's strata."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmstats import text
from glmstats.arrays import Indices, Vector, floats
from glmstats.design.columns import Categories, Columns
from glmstats.design.levels import as_categories, as_numbers, positions
from glmstats.errors import InputError
from glmstats.rows.sample import StratumSizes


def _labels(columns: Columns, names: Mapping[str, str], role: str) -> Categories | None:
    return as_categories(columns[names[role]], "float", names[role]) if role in names else None


def clustering(given: Columns, used: Columns, names: Mapping[str, str], *, is_survey: bool) -> dict[str, Any]:
    """The fields of a ``Sample`` of the rows ``used``. A survey's sizes count all the rows ``given``."""
    groups = _labels(used, names, "groups")
    if is_survey:
        return _survey(given, used, names, groups)
    if groups is None:
        return {}
    first = groups.observed()
    if (second := _labels(used, names, "second_groups")) is None:
        return {"groups": first.codes, "group_labels": first.levels}
    fewer, more = sorted((first, second.observed()), key=lambda each: len(each.levels))
    return {"groups": fewer.codes, "group_labels": fewer.levels, "second_groups": more.codes}


def _survey(
    given: Columns, used: Columns, names: Mapping[str, str], psu: Categories | None
) -> dict[str, Any]:
    every = _labels(given, names, "strata") or Categories(np.zeros(len(given), dtype=np.intp), ("",))
    ours = every if used is given else _labels(used, names, "strata")
    strata = np.zeros(len(used), dtype=np.intp)
    if ours is not None:
        strata = positions(ours.levels, every.levels)[ours.codes]
    units = _units_in_each(every, psu if used is given else _labels(given, names, "groups"))
    population = _populations(used, names["fpc"], strata, every, units) if "fpc" in names else np.inf
    fields: dict[str, Any] = {"strata": strata, "stratum_sizes": StratumSizes(units, units / population)}
    if psu is not None:
        groups = pd.factorize(strata * len(psu.levels) + psu.codes, sort=True)[0]
        fields |= {"groups": groups, "group_labels": tuple(range(groups.max() + 1))}
    return fields


def _units_in_each(strata: Categories, psu: Categories | None) -> Vector:
    """Units are numbered within strata, so the same label in two strata is two units."""
    owners = strata.codes[strata.codes >= 0]
    if psu is not None:
        is_known = (strata.codes >= 0) & (psu.codes >= 0)
        owners = pd.unique((strata.codes * len(psu.levels) + psu.codes)[is_known]) // len(psu.levels)
    return floats(np.bincount(owners, minlength=len(strata.levels)))


def _populations(used: Columns, name: str, strata: Indices, every: Categories, units: Vector) -> Vector:
    sizes = as_numbers(used[name], name, used.labels)
    population = np.full(len(units), np.inf)
    population[strata] = sizes
    if (is_wrong := (sizes != population[strata]) | (sizes < units[strata])).any():
        stratum = strata[is_wrong.argmax()]
        where = f"stratum {text.plain(every.levels[stratum])}" if len(units) > 1 else "the survey"
        varies = "" if sizes[is_wrong][0] < units[stratum] else " in only some rows"
        raise InputError(
            f"{name!r} must hold one number for each stratum: the units in its population. In {where}, "
            f"which has {text.counted(units[stratum], 'unit')} in the sample, it is "
            f"{text.plain(sizes[is_wrong][0])}{varies}. "
            "For a sampling fraction, divide the units sampled by it."
        )
    return population
