"""The thread pool, and keeping BLAS's own threads out of its way.

BLAS threads spin for a tenth of a second after each call, and NumPy and SciPy each bring a set.
Left on, they take the cores from the pool.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

#: More threads than this only queue for memory and for the interpreter lock.
_MOST_THREADS = 8


class _Threads:
    def __init__(self) -> None:
        self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self.counts: list[int] = [library.num_threads for library in self.libraries]
        # BLAS's thread count carries the user's wishes: OMP_NUM_THREADS, joblib, CPU affinity.
        allowed = max(self.counts, default=os.cpu_count() or 1)
        self.pool = ThreadPoolExecutor(min(allowed, _MOST_THREADS), "glmstats")
        self.lock = threading.Lock()
        self.holder: int | None = None

    def set_blas(self, serial: bool) -> None:
        for library, count in zip(self.libraries, self.counts, strict=True):
            library.set_num_threads(1 if serial else count)


_threads = cache(_Threads)
if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but none of its threads
    os.register_at_fork(after_in_child=_threads.cache_clear)


@contextmanager
def serial_blas() -> Iterator[ThreadPoolExecutor]:
    """Hold BLAS to one thread, and yield the pool. It nests, and also decorates a function.

    The thread that sets the limit is the one that lifts it, because threadpoolctl ignores any other.
    """
    threads = _threads()
    if not threads.lock.acquire(blocking=False):
        yield threads.pool
        return
    try:
        threads.holder = threading.get_ident()
        threads.counts = [library.num_threads for library in threads.libraries]
        threads.set_blas(serial=True)
        yield threads.pool
    finally:
        threads.set_blas(serial=False)
        threads.holder = None
        threads.lock.release()


@contextmanager
def parallel_blas() -> Iterator[None]:
    """Give BLAS its threads back for one large factorisation."""
    threads = _threads()
    if threads.holder != threading.get_ident():
        yield
        return
    threads.set_blas(serial=False)
    try:
        yield
    finally:
        threads.set_blas(serial=True)
