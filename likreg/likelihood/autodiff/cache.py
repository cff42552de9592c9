"""Reusing compiled code for as long as the function it came from, and all that it reads, is unchanged."""

from __future__ import annotations

import functools
import hashlib
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_LIBRARIES = frozenset({"likreg", "jax", "jaxlib", "numpy", "scipy", "math", "builtins", "functools", "operator"})
_PLAIN = (str, bytes, type(None), bool, int, float, complex, np.generic)
_MOST = 128
_compiled: OrderedDict[Hashable, Any] = OrderedDict()
_lock = threading.Lock()


class _Opaque(Exception):
    """The function reads something whose state cannot be seen."""


def reused(function: Any, shape: Hashable, build: Callable[[], T]) -> T:
    """What `build` made for an identical `function` and `shape`, or else a new one."""
    try:
        key = _fingerprint(function, {}), shape
    except _Opaque:
        return build()
    with _lock:
        if key in _compiled:
            _compiled.move_to_end(key)
            return _compiled[key]
    built = build()
    with _lock:
        _compiled[key] = built
        if len(_compiled) > _MOST:
            _compiled.popitem(last=False)
    return built


def _from_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[str, ...]:
    nested = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return (*code.co_names, *nested)


def _fingerprint(value: Any, seen: dict[int, tuple[int, Any]]) -> Any:
    """A key that changes whenever `value` could behave differently."""
    if isinstance(value, _PLAIN):
        return type(value), repr(value)
    if id(value) in seen:
        return seen[id(value)][0]
    seen[id(value)] = len(seen), value  # holding the value keeps its id from being reused
    if isinstance(value, tuple | list):
        return type(value), *[_fingerprint(item, seen) for item in value]
    if isinstance(value, dict):
        return dict, *[(key, _fingerprint(item, seen)) for key, item in value.items()]
    if isinstance(value, FunctionType):
        return value.__code__, _fingerprint(_read_by(value), seen)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, value.dtype, hashlib.blake2b(value.tobytes()).digest()
    if isinstance(value, functools.partial):
        return _fingerprint([value.func, value.args, value.keywords], seen)
    if isinstance(value, ModuleType) and _from_library(value.__name__):
        return value.__name__
    if hasattr(value, "logpdf") and _from_library(type(value).__module__):  # a family, which a user's may call
        return _fingerprint(value.logpdf, seen)
    if hasattr(value, "__self__") and not isinstance(value.__self__, ModuleType | None):
        return value.__name__, _fingerprint(value.__self__, seen)
    home = getattr(value, "__module__", None) or type(value).__module__
    if _from_library(home) and isinstance(value, Hashable) and (callable(value) or home.startswith("likreg")):
        return value
    raise _Opaque


def _read_by(function: FunctionType) -> list[Any]:
    """A function's defaults, its closure and, unless it is a library's, the globals that it names."""
    try:
        read = [function.__defaults__, function.__kwdefaults__, *(c.cell_contents for c in function.__closure__ or ())]
    except ValueError:  # a variable that is not assigned yet
        raise _Opaque from None
    if not _from_library(function.__globals__.get("__name__")):
        for name in _names(function.__code__):
            if name in function.__globals__:
                read.append(function.__globals__[name])
            elif name in sys.modules and name not in sys.stdlib_module_names:  # perhaps imported in its body
                read.append(sys.modules[name])
    return read
