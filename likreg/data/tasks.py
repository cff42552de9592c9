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

    def __init__(self, lazy: list[Any]) -> None:
        self.lazy = lazy
        self._held: tuple[Any, list[Any]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Kept, (self.lazy,)

    @property
    def is_ready(self) -> bool:
        return self._held is not None and self._held[0] == get_scheduler()

    def adopt(self, parts: list[Any]) -> None:
        """Take the same results, persisted in some other way."""
        self._held = get_scheduler(), parts

    def parts(self) -> list[Any]:
        if not self.is_ready:
            self.adopt(persisted(self.lazy, self.lazy))
        assert self._held is not None
        return self._held[1]


def _call(job: Job, *args: Any) -> Any:
    return job(*args)


def as_task(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, made lazy. However often it is called, it travels to each worker once."""
    return functools.partial(dask.delayed(_call, pure=False), dask.delayed(Job(function), pure=False, traverse=False))


def tree(combine: Callable[..., Any], results: list[Any]) -> Any:
    """Lazy `results` combined in order, a few at a time, so that few are held at once."""
    task = as_task(combine)
    while len(results) > 1:
        results = [task(*results[start : start + _FAN_IN]) for start in range(0, len(results), _FAN_IN)]
    return results[0]


@claimed_cores()  # Dask's threads are then the only ones: with BLAS's fighting them, a pass took twenty times as long
def persisted(wanted: list[Any], steps: list[Any]) -> list[Any]:
    """Compute `wanted` in one pass and leave it on the workers. Progress counts `steps`, which it depends on."""
    persist = functools.partial(dask.persist, *wanted, optimize_graph=False)
    if not _is_watched():
        return list(persist())
    with tqdm(total=len(steps), desc="likreg: reading partitions", delay=0.5, leave=False) as bar:
        client: Any = getattr(get_scheduler(), "__self__", None)
        if not hasattr(client, "gather"):
            keys = {step.key for step in steps}
            after_each_task = (None, None, None, lambda key, *_: bar.update(key in keys), None)
            return list(persist(callbacks=[after_each_task]))
        from distributed import as_completed, futures_of

        held = persist(*steps)
        finished = as_completed(futures_of(held[len(wanted) :]), loop=client.loop)
        held = held[: len(wanted)]  # so that each step's result is freed once it is used
        for _ in finished:
            bar.update()
        return list(held)


@claimed_cores()
def fetched(result: Any) -> Any:
    """The value of a lazy result. Nothing else brings anything to the client."""
    return result.compute(optimize_graph=False)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
