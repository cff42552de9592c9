"""A progress bar, shown only on a terminal or in a notebook."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib.util
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_PATIENCE = 2.0  # seconds before the bar appears, so that a short run prints nothing
_steps: contextvars.ContextVar[_Steps | None] = contextvars.ContextVar("steps", default=None)


def is_watched() -> bool:
    """Whether anyone would see a bar."""
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextlib.contextmanager
def progress(total: int, title: str, unit: str = "fits", delay: float | None = None) -> Iterator[Callable[..., object]]:
    """Yield a function to call with each number of steps done. The bar appears after `delay` seconds."""
    if not (total and is_watched()):
        yield lambda done: None
        return
    token = _steps.set(_Steps(title, due=float("inf")))  # the fits within it show nothing of their own
    try:
        with _bar(title, unit, total=total, delay=delay or _PATIENCE) as bar:
            yield bar.update
    finally:
        _steps.reset(token)


def _bar(title: str, unit: str, **options: Any) -> Any:
    has_widgets = _in_notebook() and importlib.util.find_spec("ipywidgets") is not None
    tqdm = importlib.import_module("tqdm.notebook" if has_widgets else "tqdm").tqdm
    return tqdm(desc=title, unit=f" {unit}", leave=False, **options)


class _Steps:
    """The count of a solver's steps, whose total is unknown. No bar is made until it is `due`."""

    def __init__(self, title: str, due: float) -> None:
        self.title, self.due, self.count = title, due, 0
        self.bar: Any = None

    def take(self) -> None:
        self.count += 1
        if self.bar is not None:
            self.bar.update()
        elif time.monotonic() >= self.due:
            self.due = float("inf")
            self.bar = _bar(self.title, "steps", initial=self.count, miniters=1) if is_watched() else None


def counting_steps(function: Callable[P, T]) -> Callable[P, T]:
    """Show how many times a long call has reached `count_step`."""

    @functools.wraps(function)
    def counted(*args: P.args, **kwargs: P.kwargs) -> T:
        if _steps.get() is not None:
            return function(*args, **kwargs)
        token = _steps.set(steps := _Steps(function.__name__, time.monotonic() + _PATIENCE))
        try:
            return function(*args, **kwargs)
        finally:
            _steps.reset(token)
            if steps.bar is not None:
                steps.bar.close()

    return counted


def count_step() -> None:
    if (steps := _steps.get()) is not None:
        steps.take()
