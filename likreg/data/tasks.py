"""Running a function on Dask's workers: in double precision, and with progress shown."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle
import dask
from dask.base import get_scheduler
from tqdm import tqdm

from likreg.arrays import float64
from likreg.data.threads import claimed_cores

_FAN_IN = 8  # records merged by one task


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


class Kept:
    """Lazy results, computed once and left on the workers. A new cluster or process computes them again."""

    def __init__(self, lazy: list[Any], shortcut: list[Any] | None = None) -> None:
        """`shortcut` gives the same results from what the workers hold now."""
        self.lazy = lazy
        self.held = _persisted(shortcut) if shortcut else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, (self.lazy,)

    def parts(self) -> list[Any]:
        if self.held is None or self.held[0] != get_scheduler():
            self.held = _persisted(self.lazy)
        return self.held[1]


def _persisted(lazy: list[Any]) -> tuple[Any, list[Any]]:
    return get_scheduler(), list(dask.persist(*lazy, optimize_graph=False))


def _call(job: Job, *args: Any) -> Any:
    return job(*args)


def as_task(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, made lazy. However often it is called, it travels to each worker once."""
    return functools.partial(dask.delayed(_call, pure=False), dask.delayed(Job(function), pure=False, traverse=False))


@claimed_cores()  # Dask's threads are then the only ones: with BLAS's fighting them, a pass took twenty times as long
def combined(combine: Callable[..., Any], results: list[Any], *, keep: bool = False) -> Any:
    """Compute `results` and combine them in order, as a tree, so that few are held at once.

    With `keep`, the total stays on its worker, and a lazy object stands for it.
    """
    level, task = results, as_task(combine)
    while len(level) > 1:
        level = [task(*level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
    run = functools.partial(level[0].persist if keep else level[0].compute, optimize_graph=False)
    if not _is_watched():
        return run()
    with tqdm(total=len(results), desc="likreg: reading partitions", delay=0.5, leave=False) as bar:
        client: Any = getattr(get_scheduler(), "__self__", None)
        if not hasattr(client, "gather"):
            keys = {result.key for result in results}
            after_each_task = (None, None, None, lambda key, *_: bar.update(key in keys), None)
            return run(callbacks=[after_each_task])
        from distributed import as_completed

        total, *futures = client.compute([level[0], *results], optimize_graph=False)
        finished = as_completed(futures, loop=client.loop)
        del futures
        for _ in finished:
            bar.update()
        return dask.delayed(total) if keep else total.result()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
