"""A progress bar, shown only on a terminal or in a notebook."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator

_PATIENCE = 2.0  # seconds before the bar appears, so that a short run prints nothing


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
    has_widgets = _in_notebook() and importlib.util.find_spec("ipywidgets") is not None
    tqdm = importlib.import_module("tqdm.notebook" if has_widgets else "tqdm").tqdm
    with tqdm(total=total, desc=title, unit=f" {unit}", delay=delay or _PATIENCE, leave=False) as bar:
        yield bar.update
