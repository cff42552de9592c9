"""The program that JAX traces from a function. It is the function's identity, and the key to its compiled code."""

from __future__ import annotations

import copyreg
import functools
import hashlib
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from likreg.dist.calling import trace_context
from likreg.errors import LikregError
from likreg.numerics.arrays import Array, float64
from likreg.tracing.replay import is_plain_index, is_reverse_rule, replay
from likreg.tracing.snapshot import is_library_file

T = TypeVar("T")

SCALAR = jax.ShapeDtypeStruct((), np.float64)
_MOST_KEPT = 256  # programs and compiled functions, the least recently used of which are dropped
_kept: OrderedDict[Hashable, Any] = OrderedDict()
_lock = threading.Lock()

# By default such a function can be saved but not loaded, as its class cannot be called without arguments.
copyreg.pickle(jax.custom_vjp, lambda function: (object.__new__, (jax.custom_vjp,), vars(function)))


def reused(key: Hashable, build: Callable[[], T]) -> T:
    """What `build` made for this key before, or else a new one."""
    with _lock:
        if key in _kept:
            _kept.move_to_end(key)
            return _kept[key]
    built = build()
    with _lock:
        _kept[key] = built
        if len(_kept) > _MOST_KEPT:
            _kept.popitem(last=False)
    return built


class Program:
    """A function of float64 arrays that returns one array, as it was when it was traced.

    Attributes:
        copy: A snapshot of the function. A pickle holds this, since JAX cannot save a program.
        arguments: The shapes of its arguments, in any nest of containers.
        key: Equal for two programs that have the same operations, constants and derivatives.
        jaxpr: The program.
    """

    def __init__(self, function: Callable[..., Any], copy: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self.copy, self.arguments = copy, arguments
        with float64(), trace_context(object()):
            traced = trace(function, *arguments)
            if is_single_precision(traced):  # JAX may hold a float32 copy of a float64 array, from an earlier use
                traced = trace(function := copy, *arguments)
            self.key = _key(traced)

        def private() -> ClosedJaxpr:
            """The same program from the copy, so that its arrays, callbacks and derivative rules are its own."""
            if function is copy:
                return traced
            with float64():
                again = trace(copy, *arguments)
            return again if _Digest(again).value == _Digest(traced).value else traced

        self.jaxpr = reused(self.key, private)

    def __call__(self, *arguments: Any) -> Array:
        return replay(self.jaxpr, *jax.tree.leaves(arguments))[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.jaxpr.out_avals[0].shape

    @functools.cached_property
    def checksum(self) -> tuple[str, frozenset[bytes]]:
        """What another machine can compare: the version of JAX, and the constants to seven digits."""
        return jax.__version__, frozenset(hashlib.blake2b(value).digest()[:8] for value in constants(self.jaxpr))

    def __getstate__(self) -> dict[str, Any]:
        return {"copy": self.copy, "arguments": self.arguments, "key": self.key, "checksum": self.checksum}

    @functools.cached_property
    def jaxpr(self) -> ClosedJaxpr:
        """After unpickling, the copy is traced again, unless this process still has the program."""

        def traced_again() -> ClosedJaxpr:
            again = Program(self.copy, self.copy, self.arguments)
            if again.checksum[0] == self.checksum[0] and again.checksum != self.checksum:
                raise LikregError(
                    "The log-likelihood no longer computes what it did in the fit. It reads something that could not "
                    "be copied, such as a file, a random number or a module that it imports. Read that outside it."
                )
            return again.jaxpr

        return reused(self.key, traced_again)

    def __snapshot__(self) -> None:
        """Nothing can change a program, so a snapshot shares it."""


def trace(function: Callable[..., Any], *arguments: Any) -> ClosedJaxpr:
    """The function's program. It is wrapped anew, since JAX would reuse its trace of the same function."""
    return jax.make_jaxpr(lambda *given: jnp.asarray(function(*given)))(*arguments)


def nested(program: Any, skip: tuple[str, ...] = ()) -> Iterator[Any]:
    """A program and all those inside it, but for those of the primitives `skip`."""
    yield program
    for equation in program.eqns:
        for value in () if equation.primitive.name in skip else equation.params.values():
            for inner in value if isinstance(value, tuple | list) else [value]:
                if isinstance(inner, Jaxpr | ClosedJaxpr):
                    yield from nested(inner, skip)


def equations(program: Any, skip: tuple[str, ...] = ()) -> Iterator[Any]:
    return (equation for inner in nested(program, skip) for equation in inner.eqns)


def constants(program: Any) -> set[bytes]:
    """The program's numbers and arrays, rounded to float32."""
    values = [v.val for equation in equations(program) for v in equation.invars if isinstance(v, Literal)]
    values += [value for inner in nested(program) for value in getattr(inner, "consts", ())]
    with np.errstate(all="ignore"):
        return {_as_numpy(value).real.astype(np.float32).tobytes() for value in values}


def is_single_precision(program: ClosedJaxpr) -> bool:
    variables = [*program.jaxpr.outvars, *(v for equation in equations(program) for v in equation.invars)]
    return not {np.dtype("float32"), np.dtype("float16")}.isdisjoint(getattr(v.aval, "dtype", 0) for v in variables)


def _as_numpy(value: Any) -> Any:
    is_key = isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value)


def _key(program: ClosedJaxpr) -> str:
    """JAX traces a user's derivative rule only when it is needed, so a program with one is differentiated twice."""
    digests = [digest := _Digest(program)]
    if digest.has_rule:
        value = functools.partial(replay, program)
        every = tuple(range(len(program.in_avals)))
        slope = jax.grad(lambda *at: value(*at)[0].sum(), every) if digest.has_reverse_rule else _tangent(value)
        try:
            digests.append(_Digest(jax.make_jaxpr(_tangent(slope))(*program.in_avals)))
        except (TypeError, ValueError, NotImplementedError):  # it has no second derivative, which a cdf needs not have
            return uuid.uuid4().hex
    return uuid.uuid4().hex if any(each.calls_python for each in digests) else "".join(each.value for each in digests)


def _tangent(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *at: jax.jvp(function, at, at)


class _Digest:
    """A hash of a program, and what in it the hash cannot see."""

    def __init__(self, program: ClosedJaxpr) -> None:
        self.has_rule = self.has_reverse_rule = self.calls_python = False
        self._hash = hashlib.blake2b(digest_size=20)
        self._add_program(program)
        self.value = self._hash.hexdigest()

    def _add_program(self, closed: Any) -> None:
        program, numbers = getattr(closed, "jaxpr", closed), dict[Any, int]()

        def named(variables: Any) -> list[Any]:
            return [
                (v.aval, np.asarray(v.val).tobytes() if isinstance(v, Literal) else numbers.setdefault(v, len(numbers)))
                for v in variables
            ]

        self._add([_as_numpy(value) for value in getattr(closed, "consts", ())])
        self._add_text(named([*program.constvars, *program.invars]))
        for equation in program.eqns:
            name, options = equation.primitive.name, equation.params
            self._add_text((name, is_plain_index(equation), named([*equation.invars, *equation.outvars])))
            if name.startswith(("custom_jvp", "custom_vjp")):
                parts = [getattr(part, "jaxpr", part).debug_info for part in options.values() if _has_source(part)]
                self.has_rule |= not all(is_library_file(part.func_filename) for part in parts)
                self.has_reverse_rule |= is_reverse_rule(equation)
                self._add([options["call_jaxpr"], *(part.func_name for part in parts)])
            else:
                self._add(list(options.values()))
        self._add_text(named(program.outvars))

    def _add(self, value: Any) -> None:
        if isinstance(value, Jaxpr | ClosedJaxpr):
            self._add_program(value)
        elif isinstance(value, tuple | list):
            self._add_text(len(value))
            for item in value:
                self._add(item)
        elif isinstance(value, np.ndarray):
            self._add_text((value.shape, value.dtype))
            self._hash.update(value.tobytes())
        elif " at 0x" in (text := repr(value)) or (callable(value) and not isinstance(value, type | jax.sharding.Mesh)):
            self.calls_python = True
        else:
            self._add_text(text)

    def _add_text(self, value: Any) -> None:
        self._hash.update(repr(value).encode())


def _has_source(part: Any) -> bool:
    return hasattr(getattr(part, "jaxpr", part), "debug_info")
