"""The likelihood of `lr.mle`: any function of named parameters and data, differentiated whole."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from likreg.design.block import Rows
from likreg.errors import SHOWN, DataError, FirstFew, LikregError
from likreg.likelihood import batch
from likreg.likelihood.autodiff.tracing import Traced
from likreg.likelihood.batch import Batch, EvaluateBatch
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.evaluation import Evaluation
from likreg.likelihood.observations import ClusterLabels, labels_by_position, numbered_rows
from likreg.likelihood.parameters import ParameterMap
from likreg.likelihood.protocol import Likelihood
from likreg.likelihood.user_defined.columns_read import as_read_by
from likreg.likelihood.user_defined.layout import Layout, arguments_at, parameter_map
from likreg.numerics.arrays import Array, Floats, float64
from likreg.numerics.linalg import ScaledSymmetric
from likreg.tables.fitted import not_pickled, pickled_columns
from likreg.tables.table import as_columns, column_names
from likreg.tracing import reverse
from likreg.tracing.advice import explained
from likreg.tracing.program import Program, reused, trace
from likreg.tracing.snapshot import snapshot

Loglik = Callable[[dict[str, Array], Any], Array]
# A callback may not take a batch. XLA's batched factorisations wait for the pool that they run in, and can deadlock.
_UNBATCHED = {"pure_callback", "cholesky", "triangular_solve", "lu", "qr", "geqrf", "svd", "eig", "eigh"}


class Derivatives:
    """A traced `terms(theta, arrays)`, and its derivatives, compiled when first used."""

    def __init__(self, terms: Traced, *shapes: Any) -> None:
        has_rule = terms.is_reverse_only
        second = reverse.second_derivative(terms, *shapes) if has_rule else reverse.forward

        def total(theta: Array, arrays: list[Array], counts: Array) -> Array:
            return jnp.sum(terms(theta, arrays) * counts)

        def over(differentiate: Callable[..., Any]) -> Callable[..., Any]:
            def evaluate(theta: Array, arrays: list[Array], counts: Array, directions: Array = None) -> Any:
                directions = jnp.eye(len(theta)) if directions is None else directions

                def column(along: Array) -> tuple[Array, Array]:
                    return second(lambda at: differentiate(total)(at, arrays, counts), theta, along)

                together = min(len(theta), 16) if second is reverse.forward else None
                scores, changes = jax.lax.map(column, directions.T, batch_size=together)
                hessian = changes @ directions
                return total(theta, arrays, counts), scores[0] @ directions, -(hessian + hessian.T) / 2

            return jax.jit(evaluate)

        def scores_in_reverse(theta: Array, arrays: list[Array]) -> Array:
            """Differentiating the pullback takes a pass for each parameter, where `jacrev` takes one for each term."""
            values, pullback = jax.vjp(lambda at: terms(at, arrays), theta)
            return jax.jacrev(pullback)(values)[0].T

        def scores_by_term(theta: Array, arrays: list[Array]) -> Array:
            values, pullback = jax.vjp(lambda at: terms(at, arrays), theta)
            places = jnp.arange(len(values))
            return jax.lax.map(lambda k: pullback((places == k).astype(float))[0], places)

        @functools.cache
        def scores() -> Callable[..., Array]:
            if not has_rule:
                return jax.jit(jax.jacfwd(terms.__call__))
            return jax.jit(scores_in_reverse if reverse.compiles(scores_in_reverse, *shapes) else scores_by_term)

        self.terms, self.scores = terms, lambda theta, arrays: scores()(theta, arrays)
        self.pointwise = jax.jit(terms.__call__)
        self.can_batch = second is reverse.forward and _UNBATCHED.isdisjoint(terms.primitives)
        # Reverse mode is the cheaper, but cannot pass through a while loop unless a custom rule hides it.
        self.forward = over(jax.grad if has_rule else jax.jacfwd)
        self.preferred = self.forward if "while" in terms.primitives or has_rule else over(jax.grad)


@dataclass(frozen=True, eq=False)
class UserDefined(Likelihood):
    """l(theta) = sum_i w_i loglik(params, data)[i].

    Attributes:
        traced: `loglik` as JAX traced it, with the parameters and `arrays` as its arguments.
        layout, data: What the user gave.
        program: `traced` as a function of theta, with its derivatives.
        n_terms: How many values it returns; None if it returns only their sum.
        counts: The frequencies w_i, or 1.
        is_loaded: Whether it came from a pickle, and so lacks the columns that `loglik` does not read.
    """

    traced: Program
    layout: Layout
    data: Any
    parameters: ParameterMap
    program: Derivatives
    n_terms: int | None
    nobs: int
    arrays: Sequence[Array] = ()
    has_observations: bool = True
    counts: Array = 1.0
    is_loaded: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        kept = self._without_unread_columns()
        return _loaded, (kept.traced, self.layout, kept.data, self.nobs)

    def _without_unread_columns(self) -> UserDefined:
        """The same likelihood on less data. A function can also read a column without its name, so this is checked."""
        call = cast(_Call, self.traced.copy)

        def run(watch: Callable[[Any], Any]) -> None:
            trace(replace(call, loglik=lambda params, data: call.loglik(params, watch(data))), *self.traced.arguments)

        with float64(), np.errstate(all="ignore"), contextlib.suppress(Exception):  # of any kind, from the user's code
            data = as_read_by(run, self.data, pickled_columns(()))
            if len(jax.tree.leaves(data)) < len(call.leaves):
                kept = user_defined(call.loglik, self.layout, data)
                theta = np.random.default_rng(0).uniform(0.1, 0.3, self.parameters.size)
                old, new = (np.asarray(each.program.pointwise(theta, each.arrays)) for each in (self, kept))
                is_same = kept.traced.checksum == self.traced.checksum and np.array_equal(old, new, equal_nan=True)
                return kept if is_same and np.isfinite(old).any() else self
        return self

    def evaluate(self, theta: Floats) -> Evaluation:
        return self._along(theta, np.eye(len(theta)))

    def _along(self, theta: Floats, directions: Floats) -> Evaluation:
        """The derivatives along the columns of `directions`."""
        # With a count for each term from the first, subsets of the terms need no second compilation.
        counts = self.counts * np.ones(self.nobs) if self._has_subsets and not np.ndim(self.counts) else self.counts

        def by(mode: Callable[..., Any]) -> Evaluation:
            with float64():
                value, score, information = explained(lambda: mode(theta, self.arrays, counts, directions))
                return Evaluation(float(value), np.asarray(score), np.asarray(information))

        at = by(self.program.preferred)
        # Reverse mode lets a NaN that `where` masks into the derivatives.
        return by(self.program.forward) if np.isfinite(at.value) and not at.finite else at

    def inverse_information(self, theta: Floats, space: Subspace, information: Floats) -> Floats:
        """Differentiate again along axes that whiten the information, which recovers digits lost to collinearity."""
        if not (information.size and (factor := ScaledSymmetric(information)).is_definite()):
            return space.inverse(information)
        axes = space.basis @ factor.inverse_root
        return axes @ ScaledSymmetric(self._along(theta, axes).information).solve(axes.T)

    def rows(self) -> Rows:
        return numbered_rows(self._require_terms(), self.counts if np.ndim(self.counts) else None)

    def pointwise(self, theta: Floats) -> Floats:
        self._require_terms()
        with float64():
            return np.asarray(self.program.pointwise(theta, self.arrays))

    def row_scores(self, theta: Floats) -> Floats:
        self._require_terms()
        with float64():
            return np.asarray(self.program.scores(theta, self.arrays))

    def _require_terms(self) -> int:
        if self.n_terms is None:
            raise LikregError("This needs each observation's log-likelihood: return them from loglik without summing.")
        return self.n_terms

    def impossible(self, theta: Floats) -> FirstFew:
        where = np.flatnonzero(~np.isfinite(self.pointwise(theta))).tolist() if self.has_observations else []
        return FirstFew(tuple(where[:SHOWN]), len(where))

    def cluster_labels(self, by: Any) -> ClusterLabels:
        columns = self.data if isinstance(self.data, Mapping) else {}
        if self.is_loaded and isinstance(by, str) and by not in columns:
            raise not_pickled(by)
        return labels_by_position(by, columns, self._require_terms())

    def with_counts(self, counts: Floats) -> UserDefined:
        return replace(self, counts=counts, nobs=round(counts.sum()))

    def with_response(self, y: Floats) -> UserDefined:
        return self.with_data(y)

    def with_data(self, data: Any) -> UserDefined:
        data, call = _as_arrays(data), cast(_Call, self.traced.copy)
        if call.takes(data) and self.traced.arguments[1] == _shapes(data):
            return _of_program(self.traced, self.layout, data)
        return user_defined(call.loglik, self.layout, data)

    def reader(self, names: Mapping[str, str]) -> Callable[[Any], Any]:
        """Data that were a vector, or a tuple of them, are found in a drawn table by their names."""
        wanted, is_tuple = cast(_Call, self.traced.copy).columns, isinstance(self.data, tuple)

        def read(drawn: Any) -> Any:
            if not (is_tuple or isinstance(self.data, np.ndarray)) or (keys := column_names(drawn)) is None:
                return drawn
            usual = [("y",), tuple(keys)] if not is_tuple else [("X", "y")] * (np.ndim(self.data[0]) == 2)
            for chosen in (wanted, *usual):
                if len(chosen) == len(wanted) and set(chosen) <= set(keys):
                    parts = [drawn[key] for key in chosen]
                    return getattr(self.data, "_make", tuple)(parts) if is_tuple else parts[0]
            raise DataError(
                "Its data were arrays without names, so it is not clear which of the table's columns they are. "
                "Fit it to a drawn table or to named columns of one."
            )

        return read

    def stacked(self, datasets: Sequence[Any]) -> tuple[Batch, Array] | None:
        if not self.arrays or self.program.terms.indexes:  # a single fit checks that the indices are in range
            return None
        call, shapes = cast(_Call, self.traced.copy), [array.shape for array in self.arrays]
        found = {}
        for k, data in enumerate(map(_as_arrays, datasets)):
            arrays = list(filter(_is_numeric, jax.tree.leaves(data)))
            if call.takes(data) and [array.shape for array in arrays] == shapes:
                found[k] = arrays
        columns = dict(enumerate(map(np.stack, zip(*found.values(), strict=True))))
        return (Batch(arrays=columns), np.array(list(found))) if found else None

    def support(self) -> tuple[Callable[[Floats], Array], str]:
        if getattr(self.data, "shape", None) != (self.nobs,):
            raise DataError(
                "The data of an lr.mle fit are not one vector, so it is not clear which part the responses replace. "
                "Pass a function draw(rng) that returns all the data."
            )
        return super().support()

    def batched(self, start: Floats, example: Batch) -> EvaluateBatch | None:
        from likreg.likelihood.autodiff.batched import of_user_defined

        if not self.program.can_batch:
            return None
        # A function that holds its data as constants is compiled anew for other data.
        same_program = example.responses is None or self.with_data(example.responses[0]).program is self.program
        return of_user_defined(self, start) if same_program and self.nobs <= batch.MOST_ROWS else None

    @property
    def _has_subsets(self) -> bool:
        return self.n_terms is not None and self.n_terms <= batch.MOST_ROWS

    def random_rows(self, size: int, seed: int) -> UserDefined | None:
        if not self._has_subsets:
            return None
        counts = self.rows().counts
        return self.with_counts(1.0 * np.random.default_rng(seed).multinomial(size, counts / counts.sum()))

    def prepared(self, start: Floats, fixed: Collection[str]) -> UserDefined:
        with float64():
            self.program.terms.check_indices(start, self.arrays)
        return self


@dataclass(frozen=True, eq=False)
class _Call:
    """`loglik` as a function of the parameters and of the data's arrays.

    Attributes:
        tree: The containers of the data.
        leaves: What they hold, with None in place of each array that is an argument.
        columns: The name that the data had, or that each member of a tuple had; None where there was none.
    """

    loglik: Loglik
    names: tuple[str, ...]
    tree: Any
    leaves: list[Any]
    columns: tuple[Any, ...]

    def __call__(self, values: list[Array], arrays: list[Array]) -> Array:
        given = iter(arrays)
        data = jax.tree.unflatten(self.tree, [next(given) if leaf is None else leaf for leaf in self.leaves])
        return self.loglik(dict(zip(self.names, values, strict=True)), data)

    def takes(self, data: Any) -> bool:
        """Whether `data` differ only in the arguments."""
        leaves, tree = jax.tree.flatten(data)
        return tree == self.tree and all(
            _is_numeric(new) if old is None else np.isscalar(new) and type(new) is type(old) and new == old
            for old, new in zip(self.leaves, leaves, strict=True)
        )


def user_defined(loglik: Loglik, layout: Layout, data: Any) -> UserDefined:
    """Trace `loglik`, with the data as arguments, so that other data of the same shape need no compiling."""
    parts = data if isinstance(data, tuple) else [data]
    columns = getattr(data, "_fields", None) or tuple(getattr(part, "name", None) for part in parts)
    data = _as_arrays(data)
    leaves, tree = jax.tree.flatten(data)
    arguments = [jax.ShapeDtypeStruct(each.shape, np.float64) for each in layout], _shapes(data)

    def traced(leaves: list[Any]) -> Program:
        call = _Call(loglik, tuple(each.name for each in layout), tree, leaves, columns)
        return Program(call, snapshot(call), arguments)

    def program() -> Program:
        try:
            return traced([None if _is_numeric(leaf) else leaf for leaf in leaves])
        except (TypeError, IndexError):  # JAX's errors for a traced value where only a plain one will do
            return traced(leaves)  # NumPy on the data alone is fine: they become constants

    with np.errstate(all="ignore"):
        return _of_program(explained(program), layout, data)


def _is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) and leaf.dtype == np.float64


def _shapes(data: Any) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(leaf.shape, np.float64) for leaf in jax.tree.leaves(data) if _is_numeric(leaf)]


def _of_program(traced: Program, layout: Layout, data: Any) -> UserDefined:
    parameters = parameter_map(layout)

    def terms(theta: Array, arrays: list[Array]) -> Array:
        return jnp.sum(traced(arguments_at(layout, theta), arrays), axis=tuple(range(1, len(traced.shape))))

    _refuse_broadcast(traced.shape)
    with float64():
        arrays = [jnp.asarray(leaf) for leaf in jax.tree.leaves(data) if _is_numeric(leaf)]
        theta = jax.ShapeDtypeStruct((parameters.size,), np.float64)
        built = reused((traced.key, layout), lambda: Derivatives(Traced(terms, theta, arrays), theta, _shapes(data)))
    n_terms = traced.shape[0] if traced.shape else None
    nobs = max((len(array) for array in arrays if array.ndim), default=1) if n_terms is None else n_terms
    if nobs == 0:
        raise DataError("There are no observations.")
    return UserDefined(traced, layout, data, parameters, built, n_terms, nobs, arrays, n_terms is not None)


def _loaded(traced: Program, layout: Layout, data: Any, nobs: int) -> UserDefined:
    return replace(_of_program(traced, layout, data), nobs=nobs, is_loaded=True)


def _refuse_broadcast(shape: tuple[int, ...]) -> None:
    if len(shape) > 1 and shape[0] == shape[1] > 1:
        raise LikregError(
            f"The log-likelihood has shape {shape}, as when a column (n, 1) meets a vector (n,). "
            "Return one value per observation: flatten the column with .ravel()."
        )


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
