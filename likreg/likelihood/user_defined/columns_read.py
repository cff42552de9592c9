"""Which entries of its data's dicts a function reads, so that a pickle can leave out the others."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from typing import Any

import jax


class _Watched(dict[Any, Any]):
    """A dict that reports each key that is looked up, inside `jit` and `scan` too."""

    def __init__(self, entries: Any, report: Callable[[Any], None]) -> None:
        super().__init__(entries)
        self.report = report

    def __getitem__(self, key: Any) -> Any:
        self.report(key)
        return super().__getitem__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        self.report(key)
        return super().get(key, default)


jax.tree_util.register_pytree_node(
    _Watched,
    lambda watched: (tuple(watched.values()), (tuple(watched), watched.report)),
    lambda known, values: _Watched(zip(known[0], values, strict=True), known[1]),
)


def as_read_by(run: Callable[[Callable[[Any], Any]], Any], data: Any, also: Collection[str]) -> Any:
    """`data` with only the keys that are looked up, and those in `also`. `run(watch)` must read `watch(data)`."""
    read: set[tuple[Any, ...]] = {(name,) for name in also}

    def watched(path: tuple[Any, ...], entries: dict[Any, Any]) -> Any:
        return _Watched(entries, lambda key: read.add((*path, key)))

    with contextlib.suppress(Exception):  # a function that needs a plain dict keeps them all
        run(lambda given: _with_dicts(watched, given))
        return _with_dicts(lambda path, entries: {k: v for k, v in entries.items() if (*path, k) in read}, data)
    return data


def _with_dicts(change: Callable[..., Any], data: Any, path: tuple[Any, ...] = ()) -> Any:
    """`data` with `change(path, entries)` in place of each dict, at any depth."""

    def changed(place: tuple[Any, ...], value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        here = (*path, *place)
        return change(here, {key: _with_dicts(change, item, (*here, key)) for key, item in value.items()})

    return jax.tree_util.tree_map_with_path(changed, data, is_leaf=lambda value: isinstance(value, dict))
