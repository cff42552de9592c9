"""A family: a per-row log-density, its parameters, and whichever optional pieces it has."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from likreg.errors import LikregError, require_choice
from likreg.families.links import LINKS, Domain, Link
from likreg.families.support import just_below
from likreg.formula.response import SUCCESSES_AND_FAILURES, ResponseColumns
from likreg.numerics.arrays import Array, is_jax

Piece: TypeAlias = Callable[..., Any]

_HOW_TO_ADD = {
    "mean": "mean=lambda {names}: ...",
    "variance": "variance=lambda {names}: ...",
    "cdf": "cdf=lambda y, {names}: ...",
    "logcdf": "cdf=lambda y, {names}: ... (or logcdf= and logsf=), written with jax.numpy,",
    "logsf": "cdf=lambda y, {names}: ... (or logcdf= and logsf=), written with jax.numpy,",
    "quantile": "cdf=lambda y, {names}: ... (or quantile=)",
    "sample": "sample=lambda rng, {names}: ... (or cdf=)",
}


@dataclass(frozen=True)
class Parameter:
    """One argument of a log-density. A `main` one takes the main formula; `label` is what users see."""

    name: str
    domain: Domain
    link: Link
    main: bool = False
    label: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", self.label or self.name)


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    """What `lr.family` makes. Calling it calls the log-density.

    A piece takes its first argument, if any, and then by name all parameters, the data columns and `weights`. It
    ignores the names it has no use for. `start`, `support`, `atom` and `censored_value` need no parameters.
    A missing piece is None.
    """

    name: str
    key: Hashable  # with the links, what makes two families equal, also across processes
    parameters: tuple[Parameter, ...]
    logpdf: Piece
    columns: Mapping[str, str] = field(default_factory=dict)  # keyword of the pieces -> column of the table
    takes_weights: bool = False
    weights_are_powers: bool = False  # weights multiply the log-density, which then no longer sums to one

    mean: Piece | None = None
    variance: Piece | None = None
    cdf: Piece | None = None
    logcdf: Piece | None = None
    logsf: Piece | None = None
    logzero: Piece | None = None  # log P(Y = 0), where that is simpler than the log-density at 0
    quantile: Piece | None = None
    sample: Piece | None = None
    start: Piece | None = None
    margins: Piece | None = None  # a row's likelihood never falls along d iff margins(y) @ d >= 0
    atom: Piece | None = None  # where a family that is not discrete has a point mass
    censored_value: Piece | None = None  # the value that a response stands for: its bound, if it is censored
    support: Piece | None = None
    support_text: str = "the values that its support= accepts"
    span: Domain = Domain(-float("inf"), float("inf"))  # the response lies between these ends

    discrete: bool = False
    as_counts: Callable[[], Family] | None = None  # the family with discrete=True, if it has not said which it is
    glm: bool = False  # an exponential dispersion family whose first parameter is its mean
    dispersion: str | None = None  # the parameter that Pearson's estimate replaces
    quasi: bool = False
    gaussian: bool = False  # the normal distribution, whose parameters are its mean and its standard deviation
    response: str = "numeric"  # or "binary", "nominal", "ordered"
    intercept: bool = True

    links: tuple[str, ...] = tuple(LINKS)
    levels: tuple[Any, ...] | None = None
    by_levels: Callable[[tuple[Any, ...], Link], Family] | None = None
    level_link: Link | None = None  # a categorical family applies its link itself

    @property
    def link_name(self) -> str:
        return (self.level_link or self.parameters[0].link).name

    @property
    def response_columns(self) -> tuple[ResponseColumns, ...]:
        """The responses of several columns that the family takes."""
        return (SUCCESSES_AND_FAILURES,) if self.response == "binary" else ()

    @property
    def allows_firth(self) -> bool:
        return self.glm and self.discrete and len(self.parameters) == 1 and not self.quasi

    @property
    def mean_parameter(self) -> int | None:
        """The position of the parameter that is the mean, if `mean` returns one unchanged."""
        probe = {name: np.full(1, np.nan) for name in (*(p.name for p in self.parameters), *self.columns)}
        with np.errstate(all="ignore"):
            returned = self.mean and self.mean(**{"weights": 1.0} | probe)
        return next((k for k, p in enumerate(self.parameters) if returned is probe[p.name]), None)

    def with_link(self, name: str | None) -> Family:
        """The same family with another link for its first parameter."""
        if name is None or name == self.link_name:
            return self
        require_choice(f"{self.name} link", name, self.links)
        if self.by_levels is None:
            return replace(self, parameters=(replace(self.parameters[0], link=LINKS[name]), *self.parameters[1:]))
        relinked = replace(self, level_link=LINKS[name])
        return relinked if self.levels is None else relinked.for_levels(self.levels)

    def for_levels(self, levels: Sequence[Any] | None) -> Family:
        """The family for a response with these levels, coded 0, 1, ... Only categorical families depend on them."""
        if self.by_levels is None or self.level_link is None or levels is None:
            return self
        made = self.by_levels(tuple(levels), self.level_link)
        shared = ("name", "key", "response", "intercept", "links", "by_levels", "level_link")
        return replace(made, levels=tuple(levels), **{name: getattr(self, name) for name in shared})

    def values(self, etas: Sequence[Array], columns: Mapping[str, Array]) -> dict[str, Array]:
        """What the pieces take, from each parameter's predictor and the rows' columns."""
        natural = {p.name: p.link.inverse(eta) for p, eta in zip(self.parameters, etas, strict=True)}
        return ({"weights": 1.0} if self.takes_weights else {}) | dict(columns) | natural

    def require(self, piece: str, purpose: str) -> Piece:
        """The piece, or an error that says what `purpose` needs."""
        found = getattr(self, piece)
        if found is not None:
            return found
        missing = f"{purpose[:1].upper()}{purpose[1:]} needs the family's {piece}, and {self.name} has none."
        if self.quasi:
            raise LikregError(f"{missing} A quasi family states only a mean and a variance, not a distribution.")
        names = ", ".join(parameter.name for parameter in self.parameters)
        addition = _HOW_TO_ADD.get(piece, f"{piece}=").format(names=names)
        rename = f"rename the parameter {piece!r} and " if piece in names.split(", ") else ""
        raise LikregError(f"{missing} In a family of your own, {rename}add {addition} to @lr.family.")

    def below(self, y: Array, weights: Array = 1.0) -> Array:
        """The point at which the cdf is P(Y < y)."""
        return just_below(y, weights, self.discrete)

    def __call__(self, y: Array, /, *args: Array, **values: Array) -> Array:
        names = [parameter.name for parameter in self.parameters]
        if len(args) > len(names):
            raise TypeError(f"{self.name} takes y and {', '.join(names)}, but was given {len(args)} parameters.")
        y = y if is_jax(y) else np.asarray(y, dtype=float)
        return self.logpdf(y, **dict(zip(names, args, strict=False)), **values)

    def _identity(self) -> Hashable:
        return self.key, self.discrete, self.parameters, self.level_link, self.levels

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"<family {self.name}({', '.join(p.label for p in self.parameters)}), {self.link_name} link>"
