"""A family as it is when a fit begins, so that no later change to what its functions read reaches that fit."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from likreg.families.family import Family, FamilyFunction
from likreg.families.one_row import not_one_row
from likreg.families.support import varying
from likreg.numerics.arrays import Array, is_jax
from likreg.tracing.advice import explained
from likreg.tracing.snapshot import is_self_contained, keyed_snapshot

if TYPE_CHECKING:
    from likreg.tracing.program import Program


@dataclass(frozen=True, eq=False)
class TracedDensity:
    """A log-density that JAX computes by its traced program.

    Attributes:
        function: A snapshot of it, for NumPy's arrays.
        program: It, for one row, as a function of y and then of `names`.
        names: The parameters and columns.
        n_parameters: How many of the first names are parameters.
    """

    function: FamilyFunction
    program: Program
    names: tuple[str, ...]
    n_parameters: int

    def __call__(self, y: Array, /, **values: Array) -> Array:
        from likreg.tracing.rows import over_rows

        if is_jax(y, *values.values()) and set(varying(values)) == set(self.names):
            return over_rows(self._differentiable(), y, *(values[name] for name in self.names))
        return self.function(y, **values)

    def _differentiable(self) -> FamilyFunction:
        """The program, in a form that kernels can differentiate forward."""
        from likreg.tracing.program import reused
        from likreg.tracing.reverse import needs_reverse_mode, with_forward_rules

        if not needs_reverse_mode(self.program.jaxpr):
            return self.program
        sizes = self.n_parameters, len(self.names) - self.n_parameters
        return reused((self.program.key, "forward", sizes), lambda: with_forward_rules(self.program, *sizes))


def frozen(requested: Family, family: Family, weighted: bool) -> tuple[Family, Family]:
    """Snapshots of a family as it was given and as it was matched to the response, with the log-density traced."""
    if not requested.has_user_code:
        return requested, family
    names = (*(parameter.name for parameter in family.parameters), *family.columns, *["weights"] * weighted)
    if isinstance(family.logpdf, TracedDensity) and family.logpdf.names == names:
        return requested, family
    from likreg.tracing.program import SCALAR, Program, reused
    from likreg.tracing.rows import reduces_rows

    live, ((requested, family), key) = family, keyed_snapshot((requested, family))

    def traced() -> Program:
        now, copy = (functools.partial(by_position, each.logpdf, names) for each in (live, family))
        program = explained(lambda: Program(now, copy, [SCALAR] * (1 + len(names))))
        if reduces_rows(program.jaxpr):
            raise not_one_row(f"The log-density of {family.name}")
        return program

    # Tracing takes many times as long as a small fit.
    is_constant = family is not live and reused((key, "is constant"), lambda: is_self_contained(live.logpdf))
    program = reused((key, names), traced) if is_constant else traced()
    density = TracedDensity(family.logpdf, program, names, len(family.parameters))
    matched = replace(family, logpdf=density)
    if requested.logpdf is family.logpdf:
        requested = matched if requested is family else replace(requested, logpdf=density)
    return requested, matched


def same_density(one: Family, other: Family) -> bool:
    """Whether two fits have one family, and nothing that its log-density reads changed between them."""
    keys = [each.logpdf.program.key if isinstance(each.logpdf, TracedDensity) else None for each in (one, other)]
    return one == other and keys[0] == keys[1]


def by_position(function: FamilyFunction, names: tuple[str, ...], y: Array, *values: Array) -> Array:
    return function(y, **{"weights": 1.0} | dict(zip(names, values, strict=True)))
