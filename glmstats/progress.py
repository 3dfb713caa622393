"""Progress bars for long runs."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
#: A run that ends within this many seconds shows nothing.
DELAY = 1.0


def is_shown() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def with_progress(items: Iterable[_Item], label: str, total: int | None = None) -> Iterable[_Item]:
    """The items, with a bar on standard error if that is a terminal."""
    if not is_shown():
        return items
    from tqdm import tqdm

    bar: Iterable[_Item] = tqdm(items, label, total, leave=False, delay=DELAY)
    return bar
