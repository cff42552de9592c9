"""Sharing the cores between blocks of work, without a fight with BLAS's own threads."""

from __future__ import annotations

import collections
import contextlib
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
_one_team, _counting = threading.Lock(), threading.Lock()
_limit: Any = None
_holders = 0
BLOCK_SIZES = (512, 4096, 12288)  # JAX hands a column over 100 kB to another thread to copy


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def quiet_blas() -> Iterator[None]:
    """Keep BLAS to one thread. Its own would fight ours for the cores, and spin on after each call."""
    global _limit, _holders
    with _counting:
        _limit = _limit if _holders else _blas().limit(limits=1)
        _holders += 1
    try:
        yield
    finally:
        with _counting:
            _holders -= 1
            if not _holders:
                _limit.restore_original_limits()


def quiet_blas_for(n_rows: int) -> contextlib.AbstractContextManager[None]:
    """`quiet_blas` around all the work on rows that fill several blocks."""
    return quiet_blas() if n_rows > BLOCK_SIZES[-1] else contextlib.nullcontext()


@contextlib.contextmanager
def claimed_cores() -> Iterator[bool]:
    """Whether the cores are ours: threads that are already at work start no more."""
    ours = _one_team.acquire(blocking=False)
    try:
        with quiet_blas():
            yield ours
    finally:
        if ours:
            _one_team.release()


def in_parallel(function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """`function` on each item, in threads, with the results in order."""
    if len(items) < 2 or THREADS < 2:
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

        others = [_pool(os.getpid()).submit(work) for _ in range(THREADS - 1)]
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
