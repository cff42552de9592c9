"""Loading large libraries without waiting for Python's garbage collector."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

_MANY = 5000  # objects: fewer than a library makes, and more than Python itself freezes


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """Pause the collector. Imports make many objects and little garbage, and it would take a fifth of their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _MANY > gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()  # which leaves them in the oldest generation, unread
            gc.enable()
