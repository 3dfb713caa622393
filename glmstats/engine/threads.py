"""The thread pool, and keeping BLAS's own threads out of its way.

BLAS threads spin for a tenth of a second after each call, and NumPy and SciPy each bring a set.
Left on, they take the cores from the pool.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

#: More threads than this only queue for memory and for the interpreter lock.
_MOST_THREADS = 8
#: With no more rows than this, BLAS's threads do less harm than it costs to hold them.
_FEW_ROWS = 500
_THREAD_LIMITS = ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def _allowed_without_blas() -> int:
    """The limit where threadpoolctl knows no BLAS, as with Apple's Accelerate."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = (os.environ.get(name, "").partition(",")[0].strip() for name in _THREAD_LIMITS)
    return min([cores, *(int(limit) for limit in limits if limit.isdecimal() and int(limit) > 0)])


class _Threads:
    def __init__(self) -> None:
        self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        #: BLAS's own limits, while they are set aside.
        self.saved_limits: list[int] | None = None
        self.pools: dict[int, ThreadPoolExecutor] = {}
        self.per_thread = threading.local()

    def counts(self) -> list[int]:
        return self.saved_limits or [library.num_threads for library in self.libraries]

    def set_blas(self, serial: bool) -> None:
        for library, count in zip(self.libraries, self.counts(), strict=True):
            library.set_num_threads(1 if serial else count)

    def allowed(self) -> int:
        """BLAS's own count carries the limits of OMP_NUM_THREADS, threadpoolctl, joblib and affinity."""
        return min(min(self.counts(), default=0) or _allowed_without_blas(), _MOST_THREADS)

    def pool(self, size: int) -> ThreadPoolExecutor:
        if size not in self.pools:
            pool = ThreadPoolExecutor(size, thread_name_prefix="glmstats", initializer=self._mark_worker)
            self.pools.setdefault(size, pool)
        return self.pools[size]

    def _mark_worker(self) -> None:
        self.per_thread.is_worker = True


_threads = cache(_Threads)
if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but none of its threads
    os.register_at_fork(after_in_child=_threads.cache_clear)


def _may_set_limits() -> bool:
    """Only the main thread does. threadpoolctl obeys the first thread to set one, and ignores all others."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, and then put its limit back. It nests, and also decorates a function."""
    threads = _threads()
    if threads.saved_limits is not None or not _may_set_limits():
        yield
        return
    try:
        threads.saved_limits = threads.counts()
        threads.set_blas(serial=True)
        yield
    finally:
        threads.set_blas(serial=False)
        threads.saved_limits = None


def serial_blas_for(rows: int) -> AbstractContextManager[None]:
    """``serial_blas``, unless the rows are few."""
    return serial_blas() if rows > _FEW_ROWS else nullcontext()


def in_parallel[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The results in order, on as many threads as BLAS was allowed. Call it under ``serial_blas``."""
    threads = _threads()
    size = threads.allowed()
    is_worker = getattr(threads.per_thread, "is_worker", False)
    if size == 1 or is_worker:  # a worker must not wait for workers
        return map(work, items)
    return threads.pool(size).map(work, items)


@contextmanager
def as_worker() -> Iterator[None]:
    """Keep work on this thread, because another scheduler already shares out the cores."""
    per_thread = _threads().per_thread
    before = getattr(per_thread, "is_worker", False)
    per_thread.is_worker = True
    try:
        yield
    finally:
        per_thread.is_worker = before


@contextmanager
def parallel_blas() -> Iterator[None]:
    """Give BLAS its threads back for one large factorisation."""
    threads = _threads()
    if threads.saved_limits is None or not _may_set_limits():
        yield
        return
    threads.set_blas(serial=False)
    try:
        yield
    finally:
        threads.set_blas(serial=True)
