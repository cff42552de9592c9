"""A progress bar, for someone who is watching a long run."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator

_PATIENCE = 2.0  # seconds before the bar appears


@contextlib.contextmanager
def progress(total: int, title: str) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with each number of fits done."""
    in_notebook = "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
    if not (in_notebook or (sys.stderr is not None and sys.stderr.isatty())):
        yield lambda done: None
        return
    has_widgets = in_notebook and importlib.util.find_spec("ipywidgets") is not None
    tqdm = importlib.import_module("tqdm.notebook" if has_widgets else "tqdm").tqdm
    with tqdm(total=total, desc=title, unit=" fits", delay=_PATIENCE, leave=False) as bar:
        yield bar.update
