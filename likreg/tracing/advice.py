"""JAX's errors about a user's code, turned into advice."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from likreg.errors import LikregError

_BRANCH = "branches in Python (if, and, or, max, min) on an array. Write jnp.where(condition, a, b) or jnp.maximum"
_ADVICE: list[tuple[str, str, str]] = [
    (
        "TracerArrayConversionError",
        "",
        "passes a traced value to NumPy or SciPy. Use jax.numpy (jnp.exp for np.exp), jax.scipy or lr.dist",
    ),
    ("TracerBoolConversionError", "", _BRANCH),
    ("ValueError", "truth value of an array", _BRANCH),
    ("NonConcreteBooleanIndexError", "", "selects by a mask, as in x[x > 0]. Write jnp.where(x > 0, x, 0)"),
    ("JAXTypeError", "", "needs a plain number (math.log, float, range) from a traced value. Use jax.numpy"),
    ("TypeError", "immutable", "assigns into an array. Write x = x.at[i].set(value)"),
    (
        "TypeError",
        "ndexer must have integer",
        "indexes with floats, as data arrive as float64. Index with .astype(int)",
    ),
    ("TypeError", "len() of unsized", "takes len() of one number, as a family sees one row. Use a column, or lr.mle"),
    ("ValueError", "None is not a valid value", "returns None. End it with `return`"),
    (
        "JaxRuntimeError",
        "Expected: float64, Actual: float32",
        'has a callback that JAX ran in single precision. First call jax.config.update("jax_enable_x64", True)',
    ),
    ("NotImplementedError", "", "uses a function that JAX cannot differentiate twice. Look for it in lr.dist"),
]


def explained(run: Callable[[], Any], subject: str = "The log-likelihood") -> Any:
    """Call `run`, turning JAX's errors about a user's code into advice."""
    try:
        return run()
    except Exception as error:
        kinds = [kind.__name__ for kind in type(error).__mro__]  # by name, so that JAX need not be imported
        for kind, phrase, advice in _ADVICE:
            if kind in kinds and phrase in str(error):
                raise LikregError(f"{subject} {advice}.") from error
        raise
