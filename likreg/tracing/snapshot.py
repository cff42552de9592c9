"""A deep copy of functions, with the globals, closures, classes and modules that they read.

`copy.deepcopy` shares functions, and cloudpickle saves those of an importable module by name, so after either a change
to a global still reaches them. Here all that is not a library's is copied, by a round trip through pickle.
"""

from __future__ import annotations

import abc
import contextlib
import copyreg
import dis
import functools
import hashlib
import importlib
import io
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Hashable
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

from likreg.errors import warn
from likreg.numerics.arrays import is_jax

T = TypeVar("T")

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_LIBRARIES = tuple(os.path.join(folder, "") for folder in (str(Path(__file__).parents[1]), *_INSTALLED))
_IMPORT_CONTEXT = ("__name__", "__package__", "__file__", "__builtins__")
_CLASS_MACHINERY = ("__dict__", "__weakref__", "_abc_impl")
_FUNCTION_STATE = ("__defaults__", "__kwdefaults__", "__dict__", "__name__", "__qualname__", "__module__")
_MATHEMATICAL = ("likreg", "jax", "numpy", "math", "functools", "builtins")
# The ways in which those reach files, the clock, chance or the interpreter.
_OUTSIDE = frozenset(
    {"open", "input", "load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "lib", "ctypeslib"}
    | {"datetime64", "random", "config", "id", "hash", "eval", "exec", "globals"}
)


def snapshot(value: T) -> T:
    """A copy of `value` that no later change reaches. What cannot be copied, such as an open file, is shared."""
    return keyed_snapshot(value)[0]


def keyed_snapshot(value: T) -> tuple[T, Hashable]:
    """A `snapshot`, and a key that another has if it copies the same and shares the same, while this one lives."""
    names: set[str] = set()
    try:
        while True:
            known, stream = len(names), io.BytesIO()
            copier = _Copier(stream, names)
            copier.dump(value)
            if not copier.met_module or len(names) == known:  # else a later function may read more of that module
                shared = (each.__code__ if isinstance(each, FunctionType) else id(each) for each in copier.shared)
                key = hashlib.blake2b(stream.getbuffer()).digest(), *shared
                return _Loader(stream.getvalue(), copier.shared).load(), key
    except Exception as error:  # some object's own code for pickling failed
        warn(f"Your function reads an object that cannot be copied ({error!r}). Change nothing that it reads.")
        return value, object()


def is_self_contained(function: Any) -> bool:
    """Whether a function surely reads nothing but its snapshot and mathematical libraries, so that it cannot change."""
    copier = _Copier(io.BytesIO(), set())
    copier.dump(function)
    return not copier.met_module and all(map(_is_constant, copier.shared))


def _is_constant(shared: Any) -> bool:
    if isinstance(shared, FunctionType) and not _is_library(shared.__globals__.get("__name__")):
        names = _names(shared.__code__)
        return names.isdisjoint(_OUTSIDE) and not any(name.startswith("__") for name in names)
    if is_jax(shared) or hasattr(type(shared), "__snapshot__"):
        return True
    if not (callable(shared) or isinstance(shared, ModuleType)):
        return False
    home = shared.__name__ if isinstance(shared, ModuleType) else getattr(shared, "__module__", "")
    path = [*str(home).split("."), getattr(shared, "__name__", "")]
    return path[0] in _MATHEMATICAL and _OUTSIDE.isdisjoint(path)


def is_library_file(path: str | None) -> bool:
    """Whether the file is likreg's, Python's or an installed package's."""
    return path is not None and path.startswith(_LIBRARIES)


def _is_library(name: Any) -> bool:
    if name == "__main__" or not isinstance(name, str) or (module := sys.modules.get(name)) is None:
        return False
    package, path = name.partition(".")[0], vars(module).get("__file__")
    if path is None:  # compiled into Python or into its package
        return package in sys.stdlib_module_names or (package != name and _is_library(package))
    return is_library_file(path)


class _Copier(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, names: set[str]) -> None:
        super().__init__(stream, protocol=5)
        self.names, self.met_module = names, False
        self.shared: list[Any] = []
        self._namespaces: dict[int, dict[str, Any]] = {}
        self._cells: dict[int, CellType] = {}

    def reducer_override(self, value: Any) -> Any:
        if value is _shared:
            return NotImplemented
        reduced = self._reduced(value)
        return reduced if isinstance(reduced, tuple) else self._share(value)

    def _share(self, value: Any) -> tuple[Any, ...]:
        self.shared.append(value)
        return _shared, (len(self.shared) - 1,)

    def _reduced(self, value: Any) -> Any:
        """How to make a copy, as `__reduce__` gives it; anything but a tuple if the value is to be shared."""
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return _class(value)
        if (callable(value) and _belongs_to_library(value)) or is_jax(value):
            return None
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType):
            return MethodType, (value.__func__, value.__self__)
        if isinstance(value, staticmethod | classmethod):
            return type(value), (value.__func__,)
        if isinstance(value, property):
            return property, (value.fget, value.fset, value.fdel)
        reduce = getattr(type(value), "__snapshot__", copyreg.dispatch_table.get(type(value)))
        try:
            return reduce(value) if reduce else value.__reduce_ex__(5)
        except Exception:  # each class refuses in its own way
            return None

    def _function(self, function: FunctionType) -> Any:
        own, read = function.__globals__, {}
        # A function that names `globals` or `eval` may read any global, so it keeps them all.
        if _is_library(own.get("__name__")) or not _names(function.__code__).isdisjoint({"globals", "eval"}):
            namespace = own
        else:
            namespace = self._namespaces.setdefault(id(own), {key: own[key] for key in _IMPORT_CONTEXT if key in own})
            self.names.update(names := _names(function.__code__))
            read = {name: own[name] for name in names if name in own and name not in _IMPORT_CONTEXT}
        # A closure may hold the function itself, so the cells are filled once the function exists.
        cells = [self._cells.setdefault(id(cell), CellType()) for cell in function.__closure__ or ()]
        contents = {}
        for k, cell in enumerate(function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # a variable that is not assigned yet
                contents[k] = cell.cell_contents
        empty = FunctionType(function.__code__, namespace, closure=tuple(cells))
        state = read, contents, {key: getattr(function, key) for key in _FUNCTION_STATE}
        return *self._share(empty), state, None, None, _fill

    def _module(self, module: ModuleType) -> Any:
        if _is_library(module.__name__):
            return None
        self.met_module = True
        read = {name: value for name, value in vars(module).items() if name in self.names and name[:2] != "__"}
        return _Module, (module.__name__,), read, None, None, _set_attributes


class _Loader(pickle.Unpickler):
    def __init__(self, pickled: bytes, shared: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._shared = shared

    def find_class(self, module: str, name: str) -> Any:
        return self._shared.__getitem__ if name == "_shared" else super().find_class(module, name)


def _shared(position: int) -> None:
    """A name in the pickle, which `_Loader` answers with the value at that position."""


class _Module:
    """Copies of those attributes of a user's module that the copied functions name."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return getattr(importlib.import_module(self.__name__), attribute)


def _belongs_to_library(value: Any) -> bool:
    home, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    return isinstance(name, str) and _is_library(home) and vars(sys.modules[str(home)]).get(name) is value


def _class(kind: type) -> Any:
    """A user's plain class is copied with its attributes and methods. One that is registered somewhere is shared."""
    if _is_library(kind.__module__):
        return None
    jax = sys.modules.get("jax")
    is_plain = type(kind) in (type, abc.ABCMeta) and "__slots__" not in vars(kind)
    if not is_plain or issubclass(kind, tuple | BaseException) or (jax and jax.tree_util.is_tree_node(kind)):
        return None
    state = {key: item for key, item in vars(kind).items() if key not in _CLASS_MACHINERY}
    return type(kind), (kind.__name__, kind.__bases__, {}), state, None, None, _set_attributes


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> frozenset[str]:
    """The globals and attributes that the code names, with `__import__` for an import."""
    imports = {"__import__"} if dis.opmap["IMPORT_NAME"] in code.co_code[::2] else set()
    nested = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return frozenset(code.co_names).union(imports, *nested)


def _fill(function: Any, state: tuple[dict[str, Any], dict[int, Any], dict[str, Any]]) -> None:
    read, contents, attributes = state
    function.__globals__.update(read)
    for k, value in contents.items():
        function.__closure__[k].cell_contents = value
    _set_attributes(function, attributes)


def _set_attributes(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)
