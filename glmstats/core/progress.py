"""Progress bars for long runs."""

import sys
from collections.abc import Iterable

lazy from tqdm import tqdm

#: A run that ends within this many seconds shows nothing.
DELAY = 1.0


def is_shown() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def with_progress[Item](items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """The items, with a bar on standard error if that is a terminal."""
    if not is_shown():
        return items
    bar: Iterable[Item] = tqdm(items, label, total, leave=False, delay=DELAY)
    return bar
