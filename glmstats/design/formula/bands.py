"""Cuts a number into bands, which are the levels of an ordered factor."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from glmstats.core import text
from glmstats.core.arrays import Vector, floats
from glmstats.design.splines.basis import State, whole_number
from glmstats.design.values import Values

#: Breaks are named to this many digits, or to more where those would not tell them apart.
_DIGITS = 6


#: The level of new rows whose value is in no band.
OUTSIDE = "(outside the breaks)"


class Band(float):
    """A value that stands for all those of its band, and prints as the band."""

    label: str

    @classmethod
    def of(cls, value: float, label: str) -> Band:
        band = cls(value)
        band.label = label
        return band

    def __str__(self) -> str:
        return self.label


def _names(breaks: Vector, *, right: bool, is_closed: bool) -> list[str]:
    """As pandas writes intervals."""
    digits = next(
        each for each in range(_DIGITS, 18) if len({f"{end:.{each}g}" for end in breaks}) == len(breaks)
    )
    ends = [repr(float(f"{end:.{digits}g}") + 0.0).removesuffix(".0") for end in breaks]
    names = [f"({low}, {high}]" if right else f"[{low}, {high})" for low, high in pairwise(ends)]
    if is_closed and right:
        names[0] = "[" + names[0][1:]
    elif is_closed:
        names[-1] = names[-1][:-1] + "]"
    return names


def _state(breaks: Vector, labels: Sequence[object] | None, *, right: bool, is_closed: bool) -> State:
    names = _names(breaks, right=right, is_closed=is_closed) if labels is None else list(map(str, labels))
    if len(set(names)) != len(names) or len(names) != len(breaks) - 1:
        raise ValueError(f"it needs {len(breaks) - 1} different labels, one for each band")
    return {
        "breaks": list(map(text.json_number, breaks)),
        "right": right,
        "closed": is_closed,
        "bands": names,
    }


def learn_cut(
    _: Values,
    /,
    breaks: Sequence[float],
    right: bool = True,
    include_lowest: bool = False,
    labels: Sequence[object] | None = None,
) -> State:
    if np.ndim(breaks) != 1 or len(breaks) < 3 or not (np.diff(floats(breaks)) > 0).all():
        raise ValueError(
            "it needs three or more rising breaks, such as [0, 25, 30, inf]. For quantiles use qcut"
        )
    return _state(floats(breaks), labels, right=bool(right), is_closed=bool(include_lowest))


def learn_qcut(x: Values, /, q: int, labels: Sequence[object] | None = None) -> State:
    """Bands of equal counts. Heaped values can merge some, and the outer ones are open."""
    inner = np.unique(x.quantiles(np.linspace(0, 1, whole_number("the number of bands", q, 2) + 1)[1:-1]))
    inner = inner[inner < x.range[1]]
    if len(inner) == 0:
        raise ValueError(
            "most rows have the highest value, so there is only one band. Give the breaks to cut"
        )
    return _state(floats([-np.inf, *inner, np.inf]), labels, right=True, is_closed=False)


def band_numbers(x: Vector, state: State) -> Vector:
    """From 1 upwards; or NaN outside the breaks."""
    breaks = floats(list(map(float, state["breaks"])))
    numbers = np.searchsorted(breaks, x, side="left" if state["right"] else "right")
    if state["closed"]:
        numbers = np.where((x == breaks[0]) | (x == breaks[-1]), numbers.clip(1, len(breaks) - 1), numbers)
    return floats(np.where((numbers > 0) & (numbers < len(breaks)), numbers, np.nan))
