"""A user's function of one row, applied to arrays of rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from likreg.errors import LikregError
from likreg.families.support import varying
from likreg.numerics.arrays import Array, Floats, float64, is_jax
from likreg.tracing.snapshot import snapshot

if TYPE_CHECKING:
    from likreg.tracing.program import Program

_ARITHMETIC = {"add", "sub", "mul", "div", "neg", "pow", "integer_pow", "convert_element_type"}
_SAME = 1e-6  # a row's value alone and among others may differ by this share, as a quadrature's can


def not_one_row(title: str) -> LikregError:
    return LikregError(
        f"{title} sees one row at a time: y, each parameter and each column are single numbers, and it must return one "
        "value per row. So it cannot combine, count or index rows, as y.mean(), jnp.sum(y), len(y) and y[:, None] do, "
        "or read an array with a value for each row. Put such a value in a column of the table and take it by keyword, "
        "as in def density(y, mu, *, y_mean). If the rows depend on each other, use lr.mle."
    )


@dataclass(eq=False)
class OneRow:
    """Calls `function` as if once for each element of its broadcast arguments.

    Attributes:
        function: As the user wrote it, with JAX or else with NumPy and SciPy.
        title: What error messages call it.
        asked: The names that it takes. It is given no others.
        by_level: Whether it may return a vector, as the mean of a categorical response does.
        is_frozen: Whether it is a snapshot, which needs to be traced only once.
    """

    function: Callable[..., Any]
    title: str
    asked: Sequence[str]
    by_level: bool = False
    is_frozen: bool = False
    _is_checked: bool = False
    _programs: dict[tuple[Any, ...], Program | None] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_programs": {}}

    def __snapshot__(self) -> tuple[Any, ...]:
        return object.__new__, (OneRow,), self.__getstate__() | {"is_frozen": True}

    def __call__(self, *leading: Array, **values: Array) -> Array:
        values = {name: values.get(name, 1.0) for name in self.asked if name in values or name == "weights"}
        names = varying(values)
        row = _Positional(self.function, names, {name: values[name] for name in values if name not in names})
        arguments = [*leading, *(values[name] for name in names)]
        if not arguments:
            return row()
        if is_jax(*arguments):
            return self._in_jax(row, arguments)
        return self._in_numpy(row, [np.asarray(value, dtype=float) for value in arguments])

    def _in_jax(self, row: _Positional, arguments: list[Array]) -> Array:
        from likreg.tracing.rows import over_rows

        self._refuse_counting(row, len(arguments))
        if not any(map(np.ndim, arguments)):
            return self._single(row(*arguments))
        if self._program(row, len(arguments)) is None:
            return row(*arguments)  # SciPy may be applied to those arguments that are data
        return over_rows(lambda *one: self._single(row(*one)), *arguments)

    def _in_numpy(self, row: _Positional, arguments: list[Floats]) -> Array:
        from likreg.tracing.program import equations
        from likreg.tracing.rows import in_blocks

        program = self._program(row, len(arguments))
        if program and not program.shape and all(e.primitive.name in _ARITHMETIC for e in equations(program.jaxpr)):
            with float64():
                return np.asarray(row(*arguments))  # which spares compiling it
        shape = np.broadcast_shapes(*map(np.shape, arguments))
        columns = [np.broadcast_to(value, shape).ravel() for value in arguments]
        with float64():
            found = in_blocks(program, *columns) if program else self._untraced(row, columns)
        each = self._single(np.empty(found.shape[1:])).shape
        return found.reshape((*shape, *each))[()]

    def _single(self, result: Array) -> Array:
        """One row's result, which must be one number."""
        if np.size(result) == 1:
            return result.reshape(()) if np.ndim(result) else result
        if not self.by_level:
            raise not_one_row(self.title)
        return result

    def _refuse_counting(self, row: _Positional, count: int) -> None:
        from likreg.tracing.rows import counts_rows

        if not self._is_checked and counts_rows(row if self.is_frozen else snapshot(row), count):
            raise not_one_row(self.title)
        self._is_checked = True

    def _program(self, row: _Positional, count: int) -> Program | None:
        """None if JAX cannot trace the function for one row."""
        from likreg.tracing.program import SCALAR, Program
        from likreg.tracing.rows import reduces_rows

        if not (self.is_frozen and row.names in self._programs):
            try:
                program = Program(row, row if self.is_frozen else snapshot(row), [SCALAR] * count)
            except Exception:  # NumPy and SciPy fail in many ways, and a real fault recurs on plain numbers
                program = None
            if program:
                self._refuse_counting(row, count)
                if reduces_rows(program.jaxpr):
                    raise not_one_row(self.title)
            self._programs[row.names] = program
        return self._programs[row.names]

    def _untraced(self, row: _Positional, columns: list[Floats]) -> Floats:
        """On all rows at once if the function takes arrays, and otherwise on one number at a time."""

        def on(rows: Any) -> Floats | None:
            given = [column[rows].copy() for column in columns]
            try:
                result = np.asarray(row(*given), dtype=float)
            except (TypeError, ValueError, IndexError):  # a series, an integral or an `if`
                return None
            return result if result.shape[:1] == given[0].shape else None

        n = len(columns[0])
        if (found := on(slice(None))) is not None:
            ends = [(k, on([k])) for k in {0, n - 1} if n > 1]
            if all(alone is not None and np.allclose(alone[0], found[k], _SAME, 1e-300, True) for k, alone in ends):
                return found
            if on([0, 0, 0]) is not None:  # otherwise a series merely has as many terms as there are rows
                raise not_one_row(self.title)
        return np.array([self._single(np.asarray(row(*one), dtype=float)) for one in zip(*columns, strict=True)])


@dataclass(frozen=True, eq=False)
class _Positional:
    """`function`, given by position first its positional arguments and then those in `names`."""

    function: Callable[..., Any]
    names: tuple[str, ...]
    constant: Mapping[str, Any]

    def __call__(self, *arguments: Array) -> Any:
        split = len(arguments) - len(self.names)
        named: Sequence[Array] = arguments[split:]
        return self.function(*arguments[:split], **dict(zip(self.names, named, strict=True)), **self.constant)
