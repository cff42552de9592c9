"""A log-likelihood in its working coordinates, traced once and checked for what JAX would let pass in silence."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp

from likreg.errors import LikregError
from likreg.likelihood.autodiff.overflow import without_overflow
from likreg.tracing.advice import explained
from likreg.tracing.program import equations, is_single_precision, trace
from likreg.tracing.replay import is_plain_index, replay
from likreg.tracing.reverse import needs_reverse_mode, without_reverse_rules

_ROUNDING = 1e-9  # two compilations of one program agree to this share
_MANY_TERMS = 32


class Traced:
    """A function of arrays that returns one, as a program that can be called, differentiated and compiled."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._program = explained(lambda: trace(function, *arguments))
        if is_single_precision(self._program):
            raise LikregError(
                "The log-likelihood uses a float32 value, which would cost half its digits. Make constants with NumPy "
                "(np.log(2 * np.pi), np.array) rather than jnp outside the function, and cast integers and booleans "
                "with .astype(float) before taking logs."
            )
        self.is_reverse_only = needs_reverse_mode(self._program)
        safer = without_overflow(self._program)
        self._safer = safer if self.is_reverse_only else without_reverse_rules(safer)
        self.primitives = {equation.primitive.name for equation in equations(self._program)}
        self.indexes = any(map(is_plain_index, equations(self._program)))

    def __call__(self, *arguments: Any) -> Any:
        return jax.core.eval_jaxpr(self._safer.jaxpr, self._safer.consts, *jax.tree.leaves(arguments))[0]

    @cached_property
    def widest(self) -> int:
        """The size of the largest array that it computes."""
        outputs = (output for equation in equations(self._program) for output in equation.outvars)
        return max((getattr(output.aval, "size", 1) for output in outputs), default=1)

    @cached_property
    def has_series(self) -> bool:
        """Whether each of its values takes many terms, in a loop or along an axis."""
        loops = (each.params["length"] for each in equations(self._program) if each.primitive.name == "scan")
        return max([self.widest // self._program.out_avals[0].size, *loops]) >= _MANY_TERMS

    def check_indices(self, *arguments: Any) -> None:
        """Refuse a result that depends on an index out of range, which JAX would silently clamp."""
        if self.indexes and not self._is_in_range(*arguments):
            raise LikregError(
                "The log-likelihood uses an index out of range; indices start at 0. If that is meant, say what it "
                "should give, as in x.at[i].get(mode='clip') or mode='fill'."
            )

    @cached_property
    def _is_in_range(self) -> Callable[..., Any]:
        def agrees(*arguments: Any) -> Any:
            strict = replay(self._program, *jax.tree.leaves(arguments), strict=True)[0]
            return jnp.allclose(strict, self(*arguments), _ROUNDING, _ROUNDING, equal_nan=True)

        return jax.jit(agrees)
