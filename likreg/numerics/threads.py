"""Sharing the cores between blocks of work, without competing with BLAS's own threads."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = min(_CORES, 8)  # beyond this the interpreter's lock is the limit
_cores_claimed, _blas_limited = threading.Lock(), threading.Lock()
_this_thread = threading.local()
# Few sizes, since JAX compiles for each. No longer, since JAX hands a column over 100 kB to another thread to copy.
BLOCK_SIZES = (512, 4096, 12288)
_WORTH_THREADS = 500_000  # cells that a pass reads


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@functools.cache
def has_small_kernels() -> bool:
    """Whether BLAS multiplies small matrices without first copying them, as OpenBLAS does with AVX-512."""
    return any(each.get("architecture") in ("SkylakeX", "Cooperlake", "SapphireRapids") for each in _blas().info())


@contextlib.contextmanager
def quiet_blas() -> Iterator[None]:
    """Keep BLAS to one thread. Its own would compete with ours, and keep spinning after each call."""
    if not _blas_limited.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1) as limiter:  # only the thread that set OpenBLAS's limit can lift it
            _this_thread.limiter = limiter
            yield
    finally:
        _this_thread.limiter = None
        _blas_limited.release()


def quiet_blas_for(n_rows: int) -> contextlib.AbstractContextManager[None]:
    """`quiet_blas` around all the work on rows that fill several blocks."""
    return quiet_blas() if n_rows > BLOCK_SIZES[-1] else contextlib.nullcontext()


def full_blas() -> contextlib.AbstractContextManager[Any]:
    """Give one long call the threads that this thread's `quiet_blas` took, unless our own are at work."""
    if (limiter := getattr(_this_thread, "limiter", None)) is None or _cores_claimed.locked():
        return contextlib.nullcontext()
    return _blas().limit(limits=limiter.get_original_num_threads())


@contextlib.contextmanager
def claimed_cores() -> Iterator[bool]:
    """Yield whether the caller may start threads. Only one claim succeeds at a time, so that threads do not nest."""
    with OneThread() as ours, quiet_blas():
        yield ours


class OneThread:
    """A context that keeps work on this thread, as its calls are so short that threads would slow it down."""

    def __enter__(self) -> bool:
        self.ours = _cores_claimed.acquire(blocking=False)
        return self.ours

    def __exit__(self, *_: object) -> None:
        if self.ours:
            _cores_claimed.release()


class cached_in_parallel(functools.cached_property[T]):
    """A `cached_property` that threads compute at once for their own objects. Python 3.11's makes them take turns."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self.lock = contextlib.nullcontext()


def threads_for(n_cells: int) -> contextlib.AbstractContextManager[Any]:
    """`OneThread` for light work, if it reads few cells."""
    return OneThread() if n_cells < _WORTH_THREADS else contextlib.nullcontext()


def in_parallel(function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """`function` on each item, in threads, with the results in order."""
    if len(items) < 2 or THREADS < 2 or _cores_claimed.locked():
        return [function(item) for item in items]
    with claimed_cores() as ours:
        if not ours:
            return [function(item) for item in items]
        results: list[Any] = [None] * len(items)
        queue = enumerate(items)

        def work() -> None:
            try:
                for k, item in queue:
                    results[k] = function(item)
            finally:
                collections.deque(queue, maxlen=0)  # after an error, the others stop too

        others = []
        with contextlib.suppress(RuntimeError):  # once the main thread has ended, the pool takes no work
            for _ in range(THREADS - 1):
                others.append(_pool(os.getpid()).submit(contextvars.copy_context().run, work))
        try:
            work()
        finally:
            wait(others)
        for other in others:
            other.result()
        return results


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(THREADS - 1, "likreg")
