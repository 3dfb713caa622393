"""The errors that glmstats raises, the checks of options, and the phrases that they share."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

lazy import numpy as np
lazy from numpy.typing import NDArray

from glmstats.core import text

#: The share of their letters that a name and its misspelling have in common: one wrong letter in five.
_SLIP = 0.8
#: A name of up to this many letters is likely to be an acronym.
_ACRONYM = 3


class InputError(ValueError):
    """The data, the formula or an option cannot be used. The message gives the remedy."""


class MissingColumnError(InputError):
    """A column that the model needs is not in the data."""


class ConvergenceError(RuntimeError):
    """The solver did not reach an optimum, so there is no estimate to report."""


def listing(items: Iterable[object], most: int = 6) -> str:
    """Join the first few items, and count the rest."""
    every = list(items)
    shown = [str(item) for item in every[:most]]
    if len(every) <= most:
        return text.separated(shown)
    return text.joined([*shown, f"{len(every) - most:,} more"])


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the most similar known name, or nothing."""
    folded = {str(option).casefold().strip(): option for option in known}
    match = difflib.get_close_matches(name.casefold().strip(), folded, n=1)
    return f" Did you mean {folded[match[0]]!r}?" if match else ""


def misspelt(name: str, known: Iterable[str]) -> str:
    """As ``nearest``, for the names of methods, where a similar name is often another method.

    HAC is not HC3, nor loglog cloglog, nor mape mae. So only a slip inside the name is taken for one,
    and no letter added to an acronym.
    """
    typed = name.casefold().strip()

    def is_slip(option: str) -> bool:
        meant = option.casefold()
        return (
            (typed[:1], typed[-1:]) == (meant[:1], meant[-1:])
            and len(typed) - len(meant) in ((-1, 0) if len(meant) <= _ACRONYM else (-1, 0, 1))
            and difflib.SequenceMatcher(None, typed, meant).ratio() >= _SLIP
        )

    return nearest(name, filter(is_slip, map(str, known)))


def missing_column(name: str, known: Collection[str]) -> MissingColumnError:
    """The error for a column that the data does not have."""
    known = [each for each in known if not str(each).startswith("\0")]  # which are hidden
    return MissingColumnError(
        f"There is no column {name!r} in the data.{nearest(name, known)} The columns are "
        f"{listing(map(repr, known), 12)}."
    )


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not among an option's choices."""
    if not isinstance(value, str) or value not in choices:
        hint = misspelt(str(value), choices)
        raise InputError(f"{option} cannot be {value!r}.{hint} Choose from {', '.join(choices)}.")


def check_names(options: Iterable[str], known: Collection[str]) -> None:
    """Refuse an option that a call with ``**options`` does not have."""
    for name in options:
        check_choice("An option here", name, sorted(known))


def check_positive(option: str, value: object, *, whole: bool = False) -> None:
    """Refuse anything but a positive, finite number."""
    if not (isinstance(value, Real) and 0 < float(value) < float("inf")) or (whole and float(value) % 1):
        kind = "whole number" if whole else "number"
        raise InputError(f"{option} must be a positive {kind}, not {value!r}.")


def check_share(option: str, value: object, *, closed: bool = False) -> None:
    """Refuse anything but a number between 0 and 1, or with ``closed`` also those two."""
    if not isinstance(value, Real) or not (0 < float(value) < 1 or (closed and float(value) in (0, 1))):
        raise InputError(f"{option} must lie between 0 and 1, such as 0.2 for 20%, not {value!r}.")


def check_seed(seed: object) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.")


def in_rows(
    wrong: NDArray[np.bool_], labels: Sequence[Any] | NDArray[Any], values: NDArray[Any] | None = None
) -> str:
    """Count the wrong rows and show the first few, by the caller's own row labels."""
    positions = wrong.nonzero()[0].tolist()
    shown = [
        f"{labels[row]}" if values is None else f"{labels[row]}: {_shown(values[row])}"
        for row in positions[:4]
    ]
    more = ", ..." if len(positions) > len(shown) else ""
    return f"in {len(positions):,} row{'s' * (len(positions) > 1)} (row {', row '.join(shown)}{more})"


def _shown(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else repr(str(value))


def check_digits(digits: int | None) -> None:
    if digits is not None and not (isinstance(digits, Integral) and 0 <= digits <= 15):
        raise InputError(f"digits is a number of decimals from 0 to 15, not {digits!r}.")
