"""Silences another library's warnings on one thread.

``warnings.catch_warnings`` swaps the filters of the whole process, so two threads that overlap in it can
leave every warning off. The filter here matches only on a thread that asked for it, and so is harmless
anywhere else.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_LOCK = threading.Lock()
#: The identifier of each thread that is quiet, once for each block that it is in.
_QUIET_THREADS: list[int] = []


class _OnQuietThread(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or threading.get_ident() in _QUIET_THREADS


class _AnyWhileQuiet(Warning, metaclass=_OnQuietThread):
    """On a quiet thread, every category of warning counts as one of these."""


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    with _LOCK:
        warnings.simplefilter("ignore", _AnyWhileQuiet)
        _QUIET_THREADS.append(threading.get_ident())
    try:
        yield
    finally:
        with _LOCK, suppress(ValueError):  # someone else may have reset the filters
            _QUIET_THREADS.remove(threading.get_ident())
            if not _QUIET_THREADS:
                warnings.filters.remove(("ignore", None, _AnyWhileQuiet, None, 0))  # type: ignore[attr-defined]
