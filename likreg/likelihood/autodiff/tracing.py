"""Tracing a user's function with JAX, and saying what to change when it cannot be trusted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr

from likreg.errors import LikregError

_BRANCH = "branches in Python (if, and, or, max, min) on an array. Write jnp.where(condition, a, b) or jnp.maximum"
_ADVICE: list[tuple[type[Exception], str, str]] = [
    (
        jax.errors.TracerArrayConversionError,
        "",
        "passes a traced value to NumPy or SciPy. Use jax.numpy (jnp.exp for np.exp), jax.scipy or lr.dist",
    ),
    (jax.errors.TracerBoolConversionError, "", _BRANCH),
    (ValueError, "truth value of an array", _BRANCH),
    (jax.errors.NonConcreteBooleanIndexError, "", "selects by a mask, as in x[x > 0]. Write jnp.where(x > 0, x, 0)"),
    (jax.errors.JAXTypeError, "", "needs a plain number (math.log, float, range) from a traced value. Use jax.numpy"),
    (TypeError, "immutable", "assigns into an array. Write x = x.at[i].set(value)"),
    (TypeError, "ndexer must have integer", "indexes with floats, as data arrive as float64. Index with .astype(int)"),
    (NotImplementedError, "", "uses a function that JAX cannot differentiate twice. Look for it in lr.dist"),
]
_INDEXING = ("gather", "dynamic_slice", "dynamic_update_slice", "scatter")


def explained(run: Callable[[], Any], subject: str = "The log-likelihood") -> Any:
    """Call `run`, turning JAX's errors about a user's code into advice."""
    try:
        return run()
    except Exception as error:
        for kind, phrase, advice in _ADVICE:
            if isinstance(error, kind) and phrase in str(error):
                raise LikregError(f"{subject} {advice}.") from error
        raise


class Traced:
    """A function of arrays that returns one, frozen as it is now: later edits of what it reads do not reach it."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        def program() -> ClosedJaxpr:
            return explained(lambda: jax.make_jaxpr(lambda *a: jnp.asarray(function(*a)))(*arguments))

        traced = program()
        if _single_precision(traced):
            jax.clear_caches()  # JAX may be holding a float32 copy of a float64 constant, from an earlier use
            traced = program()
        if _single_precision(traced):
            raise LikregError(
                "The log-likelihood uses a float32 value, which would cost half its digits. Make constants with NumPy "
                "(np.log(2 * np.pi), np.array) rather than jnp outside the function, and cast integers and booleans "
                "with .astype(float) before taking logs."
            )
        self._program, self._constants = traced.jaxpr, [np.array(constant) for constant in traced.consts]
        self.primitives = {equation.primitive.name for inner in _programs(traced.jaxpr) for equation in inner.eqns}
        self.indexes = any(name.startswith(_INDEXING) for name in self.primitives)

    def __call__(self, *arguments: Any) -> Any:
        return jax.core.eval_jaxpr(self._program, self._constants, *jax.tree.leaves(arguments))[0]

    def check_indices(self, *arguments: Any) -> None:
        """Refuse an index out of range, which JAX would silently clamp."""
        if self.indexes and (problem := self._checked(*arguments)[0].get()):
            raise LikregError(f"The log-likelihood uses an index out of range; indices start at 0. ({problem.strip()})")

    @cached_property
    def _checked(self) -> Callable[..., Any]:
        from jax.experimental import checkify

        return jax.jit(checkify.checkify(self.__call__, errors=checkify.index_checks))


def _programs(program: Any) -> Iterator[Jaxpr]:
    """A program and all those nested in it."""
    yield program
    for equation in program.eqns:
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple | list) else [value]:
                if isinstance(inner, Jaxpr | ClosedJaxpr):
                    yield from _programs(getattr(inner, "jaxpr", inner))


def _single_precision(traced: ClosedJaxpr) -> bool:
    for program in _programs(traced.jaxpr):
        for variable in [*program.outvars, *(v for equation in program.eqns for v in equation.invars)]:
            if getattr(variable.aval, "dtype", None) in (np.float32, np.float16):
                return True
    return False
