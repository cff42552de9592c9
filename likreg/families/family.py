"""A family: the log-density of one observation, its parameters, and what else is known of its distribution."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from likreg.errors import DataError, LikregError, NoExpectation, require_choice
from likreg.families.links import LINKS, Domain, Link
from likreg.families.support import just_below
from likreg.formula.nonlinear import Curve
from likreg.formula.response import SUCCESSES_AND_FAILURES, ResponseColumns
from likreg.numerics.arrays import Array, is_jax

# Takes y, q or rng by position, if it needs one, and then by name the parameters, the data columns and `weights`.
# It ignores the names that it has no use for.
FamilyFunction: TypeAlias = Callable[..., Any]

_HOW_TO_ADD = {
    "cdf": "cdf=lambda y, {names}: ...",
    **dict.fromkeys(["logcdf", "logsf"], "cdf=lambda y, {names}: ... (or logcdf= and logsf=), written with jax.numpy,"),
    "quantile": "cdf=lambda y, {names}: ... (or quantile=)",
    "sample": "sample=lambda rng, {names}: ... (or cdf=)",
}


@dataclass(frozen=True)
class Parameter:
    """One parameter of a log-density. In each row its value is `link.inverse(eta)`, for its predictor eta.

    Attributes:
        name: Its keyword in the family's functions.
        label: Its name in results.
        domain: The open interval of its values.
        link: The map from its value to its predictor.
        main: Whether it takes the main formula. Any other is a constant, unless it has a formula of its own.
    """

    name: str
    label: str
    domain: Domain
    link: Link
    main: bool = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Distribution:
    """The distribution of Y given the parameters. Each function gives one value per row, and is None if unknown.

    Attributes:
        logpdf: (y, ...) -> log f(y), a log-probability where y is a point mass.
        mean: (...) -> E Y; for a categorical response, each level's probability, (n, levels).
        variance: (...) -> Var Y. Under censoring, this and the mean are those of the latent response.
        cdf: (y, ...) -> P(Y <= y), for any real y.
        logcdf: (y, ...) -> log P(Y <= y).
        logsf: (y, ...) -> log P(Y > y).
        uncensored: (y, ...) -> log f(y) for a y between the censoring bounds, which spares computing the tails.
        logzero: (...) -> log P(Y = 0), where that is simpler than the log-density at 0.
        quantile: (q, ...) -> the least y with P(Y <= y) >= q.
        sample: (rng, ...) -> one draw per row.
    """

    logpdf: FamilyFunction
    mean: FamilyFunction | None = None
    variance: FamilyFunction | None = None
    cdf: FamilyFunction | None = None
    logcdf: FamilyFunction | None = None
    logsf: FamilyFunction | None = None
    uncensored: FamilyFunction | None = None
    logzero: FamilyFunction | None = None
    quantile: FamilyFunction | None = None
    sample: FamilyFunction | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Support:
    """The values that the response can take. The functions take y and the data columns, but no parameters.

    Attributes:
        response: How the response is coded: "numeric", "binary", "nominal", "ordered", or "incomplete" for a number
            that may be missing by design, and is then NaN. The moments and the cdf are then of a y that is seen.
        span: The ends of the support.
        support: (y, ...) -> whether y is a possible value. None accepts all.
        support_text: The possible values in words, for an error message.
        discrete: Whether y * weights is a count.
        as_counts: If `discrete` was not declared, builds the same family with `discrete=True`.
        atom: (y, ...) -> whether y is a point mass of a family that is otherwise continuous.
        censored_value: (y, ...) -> the bound where y is censored, and y elsewhere. None without censoring.
        censoring: The `Bounds` of each censoring that the response has been through.
        ends: (y, ...) -> the two ends between which the time of a `Surv` response lies, which are equal where it is
            exact. The moments and the cdf are then of that time. None for any other response.
        unseen_censoring: Why the rows' censoring times are not all known, as a sentence; empty if they are.
    """

    response: str = "numeric"
    span: Domain = Domain(-np.inf, np.inf)
    support: FamilyFunction | None = None
    support_text: str = "the values that its support= accepts"
    discrete: bool = False
    as_counts: Callable[[], Family] | None = None
    atom: FamilyFunction | None = None
    censored_value: FamilyFunction | None = None
    censoring: tuple[Any, ...] = ()
    ends: FamilyFunction | None = None
    unseen_censoring: str = ""

    def in_support(self, y: Array, columns: Mapping[str, Array]) -> Array:
        """Whether each y is a possible value."""
        return np.full(np.shape(y), True) if self.support is None else self.support(y, **columns)

    def is_atom(self, y: Array, columns: Mapping[str, Array]) -> Array:
        """Whether the log-density at y is the log of a probability."""
        return self.discrete if self.atom is None else self.atom(y, **columns)

    def below(self, y: Array, weights: Array = 1.0) -> Array:
        """The point at which the cdf is P(Y < y)."""
        return just_below(y, weights, self.discrete)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GlmTraits:
    """What a family declares so as to be treated as a generalised linear model (Nelder and Wedderburn, 1972).

    Attributes:
        glm: It is an exponential dispersion family, and its first parameter is its mean.
        dispersion: The name of the parameter that scales the variance, which Pearson's estimate replaces.
        quasi: `logpdf` is a quasi-likelihood: only the mean and variance are modelled (Wedderburn, 1974).
        gaussian: It is the normal distribution, and its parameters are the mean and the standard deviation.
    """

    glm: bool = False
    dispersion: str | None = None
    quasi: bool = False
    gaussian: bool = False


class Curved(NamedTuple):
    """How a nonlinear model's family is made: `curve` is the first parameter of `base`. `start` is by name."""

    curve: Curve
    base: Family
    start: Mapping[str, float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Family(Distribution, Support, GlmTraits):
    """A model for one observation, y_i ~ f(y; theta_1i, ..., theta_Ki) with link_k(theta_ki) = eta_ki.

    `lr.family` makes one, and calling it calls the log-density. It has the fields of its three bases, and these.

    Attributes:
        name: Its name in results and messages.
        key: With the links, what makes two families equal. It survives pickling.
        parameters: The K parameters. The first is a main one.
        links: The names of the links that the first parameter may have.
        columns: For each data column that the functions take, its keyword and its name in the table.
        takes_weights: Whether the functions take precision weights, as `weights`.
        weights_are_powers: Whether the weights multiply the log-density, which then no longer sums to one.
        start: (y, ...) -> constant start values, by name, for some or all of the parameters.
        margins: (y) -> separation constraints, (n, m, K). Row i's likelihood never falls as its predictors move in the
            direction d if and only if `margins(y)[i] @ d >= 0` (Albert and Anderson, 1984). None: found numerically.
        intercept: Whether the main formula has an intercept.
        has_user_code: Whether any function is a user's. Such a one can change, so a fit freezes the family.
        curved: In a nonlinear model, the curve whose parameters are the main ones; otherwise None.
        recipe: The call that makes it from built-in parts, as a saved model has it; None if a part is a user's.
    """

    name: str
    key: Hashable
    parameters: tuple[Parameter, ...] = ()
    links: tuple[str, ...] = tuple(LINKS)
    columns: Mapping[str, str] = field(default_factory=dict)
    takes_weights: bool = False
    weights_are_powers: bool = False
    start: FamilyFunction | None = None
    margins: FamilyFunction | None = None
    intercept: bool = True
    has_user_code: bool = False
    curved: Curved | None = None
    recipe: Mapping[str, Any] | None = None

    @property
    def levels(self) -> tuple[Any, ...] | None:
        """The response's levels, which only a `CategoricalFamily` has."""
        return None

    @property
    def link_name(self) -> str:
        return self.parameters[0].link.name

    @property
    def is_normal_linear(self) -> bool:
        """Whether the response is its first predictor plus normal noise."""
        return self.gaussian and self.link_name == "identity"

    def prefix(self, parameter: Parameter, formula: int | None) -> str:
        """What the labels of a parameter with this formula start with, as in "sigma.". A sole main one has none."""
        is_named = formula or self.response == "nominal" or sum(each.main for each in self.parameters) > 1
        return f"{parameter.label}." if is_named else ""

    @property
    def response_columns(self) -> tuple[ResponseColumns, ...]:
        """The responses of several columns that the family takes."""
        return (SUCCESSES_AND_FAILURES,) if self.response == "binary" else ()

    @property
    def allows_firth(self) -> bool:
        return self.glm and self.discrete and len(self.parameters) == 1 and not self.quasi

    @cached_property
    def mean_parameter(self) -> int | None:
        """The position of the parameter that is the mean, if `mean` returns one unchanged."""
        probe = {name: np.full(1, np.nan) for name in (*(p.name for p in self.parameters), *self.columns)}
        with np.errstate(all="ignore"):
            returned = self.mean and self.mean(**{"weights": 1.0} | probe)
        return next((k for k, p in enumerate(self.parameters) if returned is probe[p.name]), None)

    @cached_property
    def mean_columns(self) -> tuple[str, ...]:
        """The keyword columns that the mean may read. Bounds are no covariates."""
        keywords = [key for key, name in self.columns.items() if key == name and self.mean]
        asked = getattr(self.mean, "asked", keywords)
        return tuple(key for key in keywords if key in asked)

    def with_link(self, name: str | None) -> Family:
        """The same family with another of its `links`."""
        if name is None or name == self.link_name:
            return self
        require_choice(f"{self.name} link", name, self.links)
        return self._relinked(LINKS[name])

    def _relinked(self, link: Link) -> Family:
        return replace(self, parameters=(replace(self.parameters[0], link=link), *self.parameters[1:]))

    def for_levels(self, levels: Sequence[Any] | None) -> Family:
        """The family for a response with these levels, coded 0, 1, ... Only a `CategoricalFamily` depends on them."""
        return self

    def values(self, etas: Sequence[Array], columns: Mapping[str, Array]) -> dict[str, Array]:
        """The keyword arguments of the family's functions, from each parameter's predictor and the rows' columns."""
        natural = {p.name: p.link.inverse(eta) for p, eta in zip(self.parameters, etas, strict=True)}
        return ({"weights": 1.0} if self.takes_weights else {}) | dict(columns) | natural

    def require(self, name: str, purpose: str) -> FamilyFunction:
        """The function of that name, or an error that says that `purpose` needs it and how to add it."""
        if (function := getattr(self, name)) is not None:
            return function
        missing = f"{purpose[:1].upper()}{purpose[1:]} needs the family's {name}, and {self.name} has none."
        if self.quasi:
            raise LikregError(f"{missing} A quasi family states only a mean and a variance, not a distribution.")
        names = [parameter.name for parameter in self.parameters]
        addition = _HOW_TO_ADD.get(name, name + "=lambda {names}: ...").format(names=", ".join(names))
        rename = f"rename the parameter {name!r} and " if name in names else ""
        raise LikregError(f"{missing} In a family of your own, {rename}add {addition} to @lr.family.")

    def require_censoring_times(self, purpose: str, instead: str) -> None:
        """Refuse what depends on when each row would have been censored, if the data do not say."""
        if self.unseen_censoring:
            needs = f"{purpose[:1].upper()}{purpose[1:]} needs every row's censoring time."
            raise NoExpectation(f"{needs} {self.unseen_censoring} {instead}")

    def __call__(self, y: Array, /, *args: Array, **values: Array) -> Array:
        names = [parameter.name for parameter in self.parameters]
        if len(args) > len(names):
            raise TypeError(f"{self.name} takes y and {', '.join(names)}, but was given {len(args)} parameters.")
        y = y if is_jax(y) else np.asarray(y, dtype=float)
        return self.logpdf(y, **dict(zip(names, args, strict=False)), **values)

    def _identity(self) -> Hashable:
        return self.key, self.discrete, self.parameters, self.link_name, self.levels

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"<family {self.name}({', '.join(p.label for p in self.parameters)}), {self.link_name} link>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CategoricalFamily(Family):
    """A family whose parameters depend on the response's levels. It has no density until `for_levels` gives it some.

    Attributes:
        by_levels: (levels, link) -> the family of the codes 0, 1, ... of those levels.
        level_link: The link, which the density applies itself: its parameters are the predictors.
        levels: The levels, once they are known.
        absorption: By how much the cut points must rise to undo a rise of one in the main predictor: 1, -1, or 0 if
            there are none. The cut points are the parameters on the identity link, other than the main one.
    """

    by_levels: Callable[[tuple[Any, ...], Link], Family]
    level_link: Link
    levels: tuple[Any, ...] | None = None
    absorption: int = 0

    @property
    def link_name(self) -> str:
        return self.level_link.name

    def _relinked(self, link: Link) -> Family:
        return replace(self, level_link=link).for_levels(self.levels)

    def for_levels(self, levels: Sequence[Any] | None) -> Family:
        if levels is None:
            return self
        if len(levels) < 2:
            raise DataError(f"{self.name} needs a response with two levels or more, not {list(levels)}.")
        made = self.by_levels(tuple(levels), self.level_link)
        own = ("name", "key", "response", "intercept", "links", "has_user_code")
        taken = {each.name: getattr(made, each.name) for each in fields(Family) if each.name not in own}
        return replace(self, levels=tuple(levels), **taken)
