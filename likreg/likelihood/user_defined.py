"""The free-form likelihood: any function of named parameters and data, differentiated whole."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from likreg.errors import SHOWN, DataError, FirstFew, LikregError, require_choice
from likreg.families.links import as_domain
from likreg.likelihood.autodiff.cache import reused
from likreg.likelihood.autodiff.tracing import Traced, explained
from likreg.likelihood.parameters import Linked, Ordered, ParameterMap, Segment, Simplex
from likreg.likelihood.protocol import Evaluation
from likreg.numerics.arrays import Array, Floats
from likreg.tables.table import as_columns

Loglik = Callable[[dict[str, Array], Any], Array]
Layout = tuple[tuple[str, tuple[int, ...], Any], ...]  # each parameter's name, shape and domain


class Program:
    """A traced `terms(theta, arrays)`, and its derivatives, compiled when first used."""

    def __init__(self, terms: Traced) -> None:
        def total(theta: Array, arrays: list[Array], counts: Array) -> Array:
            return jnp.sum(terms(theta, arrays) * counts)

        def over(differentiate: Callable[..., Any]) -> Callable[..., Any]:
            def evaluate(theta: Array, arrays: list[Array], counts: Array, directions: Array = None) -> Any:
                directions = jnp.eye(len(theta)) if directions is None else directions

                def column(along: Array) -> tuple[Array, Array]:
                    return jax.jvp(lambda at: differentiate(total)(at, arrays, counts), (theta,), (along,))

                scores, changes = jax.lax.map(column, directions.T, batch_size=min(len(theta), 16))
                hessian = changes @ directions
                return total(theta, arrays, counts), scores[0] @ directions, -(hessian + hessian.T) / 2

            return jax.jit(evaluate)

        self.terms = terms
        self.pointwise = jax.jit(terms.__call__)
        self.scores = jax.jit(jax.jacfwd(terms.__call__))
        # Reverse mode is the cheaper, but lets a NaN that `where` masks into the derivatives.
        self.reverse, self.forward = over(jax.grad), over(jax.jacfwd)


@dataclass(frozen=True, eq=False)
class UserDefined:
    """The `Likelihood` of `lr.mle`."""

    loglik: Loglik
    layout: Layout
    data: Any
    parameters: ParameterMap
    program: Program
    arrays: list[Array]
    n_terms: int | None  # None if the function returns only the sum
    nobs: int
    counts: Array = 1.0  # how often each term counts
    dispersion = 1.0

    def __reduce__(self) -> tuple[Any, ...]:
        return user_defined, (self.loglik, self.layout, self.data)

    def evaluate(self, theta: Floats, directions: Floats | None = None) -> Evaluation:
        """The derivatives are along the columns of `directions`, by default the coordinates."""
        along = np.eye(len(theta)) if directions is None else directions

        def by(mode: Callable[..., Any]) -> Evaluation:
            with jax.enable_x64(True):
                value, score, information = explained(lambda: mode(theta, self.arrays, self.counts, along))
                return Evaluation(float(value), np.asarray(score), np.asarray(information))

        try:
            at = by(self.program.reverse)
        except ValueError:  # a while loop has no reverse mode
            self.program.reverse = self.program.forward
            return by(self.program.forward)
        return by(self.program.forward) if np.isfinite(at.value) and not at.finite else at

    def score(self, theta: Floats) -> Floats:
        return self.evaluate(theta).score

    def impossible(self, theta: Floats) -> FirstFew:
        where = [] if self.n_terms is None else np.flatnonzero(~np.isfinite(self.pointwise(theta))).tolist()
        return FirstFew(tuple(where[:SHOWN]), len(where))

    def pointwise(self, theta: Floats) -> Floats:
        """What the user's function returns: a value per observation, or their sum."""
        with jax.enable_x64(True):
            return np.asarray(self.program.pointwise(theta, self.arrays))

    def row_scores(self, theta: Floats) -> Floats:
        """Each observation's score, (n, size)."""
        self.require_terms()
        with jax.enable_x64(True):
            return np.asarray(self.program.scores(theta, self.arrays))

    def require_terms(self) -> None:
        if self.n_terms is None:
            raise LikregError("This needs each observation's log-likelihood: return them from loglik without summing.")

    def check(self, theta: Floats) -> None:
        """Refuse a function that indexes out of range."""
        with jax.enable_x64(True):
            self.program.terms.check_indices(theta, self.arrays)


def layout_of(start: Mapping[str, Any], constraints: Mapping[str, Any]) -> tuple[Layout, Floats]:
    """The parameters' names, shapes and domains, and the start values as one vector."""
    if not isinstance(start, Mapping) or not start:
        raise DataError("start must be a dict that gives each parameter a number or an array.")
    for name in constraints:
        require_choice("parameter", name, start)
    values = {name: np.asarray(value, dtype=float) for name, value in start.items()}
    domains = {name: spec if isinstance(spec, str) else tuple(spec) for name, spec in constraints.items()}
    layout = tuple((name, value.shape, domains.get(name, "real")) for name, value in values.items())
    return layout, np.concatenate([value.ravel() for value in values.values()])


def user_defined(loglik: Loglik, layout: Layout, data: Any) -> UserDefined:
    """Trace `loglik`, with the data as arguments, so that other data of the same shape need no compiling."""
    parameters = ParameterMap([_segment(*entry) for entry in layout])
    data = _as_arrays(data)
    leaves, tree = jax.tree.flatten(data)
    numeric = [k for k, leaf in enumerate(leaves) if isinstance(leaf, np.ndarray) and leaf.dtype == np.float64]
    theta = jax.ShapeDtypeStruct((parameters.size,), np.float64)

    def program(arguments: list[int]) -> Program:
        def terms(theta: Array, arrays: list[Array]) -> Array:
            given = dict(zip(arguments, arrays, strict=False))
            named = {}
            for (name, shape, _), segment, span in zip(layout, parameters.segments, parameters.spans, strict=True):
                # Shaping first lets a link remember the exact logs of the very value that the user gets.
                own = theta[span].reshape(shape) if isinstance(segment, Linked) else theta[span]
                named[name] = segment.natural(own)
            result = jnp.asarray(
                loglik(named, jax.tree.unflatten(tree, [given.get(k, leaf) for k, leaf in enumerate(leaves)]))
            )
            _refuse_broadcast(result.shape)
            return result.sum(axis=tuple(range(1, result.ndim)))

        return Program(Traced(terms, theta, arrays))

    with jax.enable_x64(True), np.errstate(all="ignore"):
        arrays = [jnp.asarray(leaves[k]) for k in numeric]
        others = [leaf for k, leaf in enumerate(leaves) if k not in numeric]
        shape = layout, tree, tuple(numeric), tuple(array.shape for array in arrays)
        try:
            built = reused((loglik, others), shape, lambda: program(numeric))
        except (LikregError, TypeError):  # NumPy on the data alone is fine, with the data as constants
            built = program([])
        returned = jax.eval_shape(built.pointwise, theta, arrays).shape
    n_terms = returned[0] if returned else None
    nobs = max((len(array) for array in arrays if array.ndim), default=1) if n_terms is None else n_terms
    if nobs == 0:
        raise DataError("There are no observations.")
    return UserDefined(loglik, layout, data, parameters, built, arrays, n_terms, nobs)


def _refuse_broadcast(shape: tuple[int, ...]) -> None:
    if len(shape) > 1 and shape[0] == shape[1] > 1:
        raise LikregError(
            f"The log-likelihood has shape {shape}, as when a column (n, 1) meets a vector (n,). "
            "Return one value per observation: flatten the column with .ravel()."
        )


def _segment(name: str, shape: tuple[int, ...], domain: Any) -> Segment:
    labels = [f"{name}[{','.join(map(str, index))}]" if shape else name for index in np.ndindex(shape)]
    vectors: dict[str, Callable[[list[str]], Segment]] = {"simplex": Simplex, "ordered": Ordered}
    if isinstance(domain, str):
        require_choice("domain", domain, ["real", "positive", "unit", *vectors])
    if domain not in vectors:
        return Linked(labels, as_domain(domain), as_domain(domain).link)
    if len(shape) != 1 or shape[0] < 2:
        raise DataError(f"{name} is {domain}, so its start must be a vector of two or more values.")
    return vectors[domain](labels)


def _as_arrays(data: Any) -> Any:
    """Private float64 copies of lists and columns, in the containers that they came in."""
    if hasattr(data, "__dask_graph__"):
        raise DataError("lr.mle needs its data in memory. Pass data.compute(), or use @lr.family and lr.fit on Dask.")
    if hasattr(data, "columns"):
        data = as_columns(data)
    if isinstance(data, Mapping):
        return {name: _as_arrays(value) for name, value in data.items()}
    if isinstance(data, tuple) and not all(np.isscalar(item) for item in data):
        return getattr(data, "_make", tuple)(map(_as_arrays, data))
    if isinstance(data, list | tuple | range) or (hasattr(data, "__array__") and not np.isscalar(data)):
        try:
            array = np.array(data, dtype=np.float64)
        except (TypeError, ValueError):  # text, or lists of unequal lengths
            return [_as_arrays(item) for item in data] if isinstance(data, list) else np.array(data)
        array.flags.writeable = False
        return array
    return data
