"""The summary of a model's degrees of freedom, as it is written in a saved model."""

from dataclasses import fields
from typing import Any

import numpy as np

from glmstats.arrays import Matrix, pack, unpack
from glmstats.design.matrix import Design
from glmstats.text import json_number
from glmstats.variance.base import SmallSample
from glmstats.variance.cluster_moments import ClusterMoments
from glmstats.variance.components import VarianceComponents
from glmstats.variance.imputations import CompleteDf, Rubin

#: The records that a file may hold. Their fields' names are part of its format.
_KINDS: dict[str, Any] = {
    "clusters": ClusterMoments,
    "groups": VarianceComponents,
    "imputations": Rubin,
    "complete": CompleteDf,
}


def df_entry(value: Any) -> Any:
    """A summary as JSON; or any of its fields."""
    if isinstance(value, np.ndarray):
        if np.array_equal(value, value.mT):
            return {"shape": value.shape, "triangle": pack(value[_lower(value.shape)])}
        return {"shape": value.shape, "values": pack(value)}
    for kind, record in _KINDS.items():
        if isinstance(value, record):
            return {"kind": kind} | {each.name: df_entry(getattr(value, each.name)) for each in fields(value)}
    return None if value is None else json_number(value)


def df_from_entry(entry: Any, width: int) -> SmallSample | None:
    """For so many working coefficients. A damaged entry fails now, and not in the middle of predicting."""
    if entry is None:
        return None
    summary: SmallSample = _read(entry).summary
    with np.errstate(all="ignore"):
        summary.df(Design.of(np.ones((1, width))))
    return summary


def _read(entry: Any) -> Any:
    if entry is None:
        return None
    if not isinstance(entry, dict):
        return float(entry)
    if "kind" in entry:
        record = _KINDS[entry["kind"]]
        return record(**{each.name: _read(entry[each.name]) for each in fields(record)})
    shape = tuple(entry["shape"])
    if "values" in entry:
        return unpack(entry["values"], shape)
    triangle = unpack(entry["triangle"], (*shape[:-2], shape[-1] * (shape[-1] + 1) // 2))
    matrices: Matrix = np.empty((*shape[:-2], shape[-1], shape[-1]))
    matrices[_lower(shape)] = triangle
    matrices.mT[_lower(shape)] = triangle
    return matrices


def _lower(shape: tuple[int, ...]) -> Any:
    """Indexes the lower triangle of each matrix in a stack."""
    return (..., *np.tril_indices(shape[-1]))
