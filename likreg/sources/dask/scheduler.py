"""Running a function on Dask's workers: in double precision, and with progress shown."""

from __future__ import annotations

import asyncio
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle
import dask
from dask.base import get_scheduler

from likreg.errors import RowsGone
from likreg.numerics.arrays import float64
from likreg.numerics.progress import is_watched, progress
from likreg.numerics.threads import claimed_cores

_FAN_IN = 8  # partial sums merged by one task: more would need more memory, and fewer more tasks
_BAR_DELAY = 0.5  # seconds: a fit makes many passes, so even a short one is worth showing


class Job:
    """A function, closures included, that travels to a worker and runs there in float64."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function: Callable[..., Any] | None = function
        self.needs_jax = "jax" in sys.modules

    @functools.cached_property
    def pickled(self) -> bytes:
        return cloudpickle.dumps(self.function)

    def __getstate__(self) -> dict[str, Any]:
        return {"function": None, "needs_jax": self.needs_jax, "pickled": self.pickled}

    def __call__(self, *args: Any) -> Any:
        if self.needs_jax:
            importlib.import_module("jax")
        with float64():  # while unpickling too, or a JAX array in the closure would be rounded
            if self.function is None:
                self.function = cloudpickle.loads(self.pickled)
            return self.function(*args)


class Persisted:
    """Lazy results, computed once and left on the workers. A new cluster or process computes them again."""

    def __init__(self, lazy: list[Any]) -> None:
        self.lazy = lazy
        self._scheduler: Any = None
        self._parts: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Persisted, (self.lazy,)

    @property
    def is_ready(self) -> bool:
        return bool(self._parts) and self._scheduler == get_scheduler() and not _is_lost(self._parts)

    def adopt(self, parts: list[Any]) -> None:
        """Take the same results, persisted as part of another pass."""
        self._scheduler, self._parts = get_scheduler(), parts

    def parts(self) -> list[Any]:
        if not self.is_ready:
            self.adopt(persisted(self.lazy, self.lazy))
        return self._parts


def _call(job: Job, *args: Any) -> Any:
    return job(*args)


def as_task(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, made lazy. However often it is called, it travels to each worker once."""
    return functools.partial(dask.delayed(_call, pure=False), dask.delayed(Job(function), pure=False, traverse=False))


def tree_reduce(combine: Callable[..., Any], results: list[Any]) -> Any:
    """Lazy `results` combined in order, a few at a time, so that few are in memory at once."""
    task = as_task(combine)
    while len(results) > 1:
        results = [task(*results[start : start + _FAN_IN]) for start in range(0, len(results), _FAN_IN)]
    return results[0]


@claimed_cores()  # BLAS's threads, competing with Dask's, can make a pass twenty times slower
def persisted(wanted: list[Any], steps: list[Any]) -> list[Any]:
    """Compute `wanted` in one pass and leave it on the workers. Progress counts `steps`, which it depends on."""
    if _is_lost(wanted[:1]):
        raise RowsGone(
            "This needs the fit's rows, but they were persisted on a cluster that has closed or restarted. Ask for it "
            "while the cluster runs, or fit a table that can be read again."
        )
    client: Any = getattr(get_scheduler(), "__self__", None)
    steps = steps if is_watched() else []
    with progress(len(steps), "likreg: reading partitions", "partitions", _BAR_DELAY) as advance:
        if hasattr(client, "gather"):
            return _on_cluster(client, wanted, steps, advance)
        keys = {step.key for step in steps}
        after_each_task = (None, None, None, lambda key, *_: advance(key in keys), None)
        return list(dask.persist(*wanted, optimize_graph=False, callbacks=[after_each_task] if steps else None))


def _on_cluster(client: Any, wanted: list[Any], steps: list[Any], advance: Callable[[int], Any]) -> list[Any]:
    """Persist on a cluster. Wait and raise any error, as the local scheduler does, so that no failure is cached."""
    from distributed import as_completed, futures_of

    results = client.persist([*wanted, *steps], optimize_graph=False)
    finished = as_completed(futures_of(results[len(wanted) :]), loop=client.loop)
    del results[len(wanted) :]  # so that each step's result is freed once it is used
    while next(finished, None) is not None:
        advance(1)
    futures = list(as_completed(futures_of(results), loop=client.loop))
    try:
        for future in futures:
            if future.status != "finished":
                future.result()
    except Exception:
        for future in futures:
            future.release()  # or the scheduler would give the same error to a second try
        client.sync(asyncio.sleep, 0)  # the releases are queued on the client's loop
        raise
    return results


def _is_lost(lazy: list[Any]) -> bool:
    """Whether these rest on results of a cluster that has closed or restarted."""
    distributed = sys.modules.get("distributed")
    return distributed is not None and any(future.cancelled() for future in distributed.futures_of(lazy))


@claimed_cores()
def fetched(result: Any) -> Any:
    """The value of a lazy result. Nothing else brings anything to the client."""
    return result.compute(optimize_graph=False)
