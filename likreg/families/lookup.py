"""The built-in families, by name."""

from __future__ import annotations

import functools
from dataclasses import replace

from likreg.errors import DataError, require_choice
from likreg.families.builtin import categorical as levels
from likreg.families.builtin import continuous, counts
from likreg.families.family import Family
from likreg.families.probing import settled

_PLAIN = {
    member.name: member
    for member in [
        continuous.normal,
        continuous.student_t,
        counts.poisson,
        counts.quasipoisson,
        counts.binomial,
        counts.quasibinomial,
        continuous.gamma,
        continuous.inverse_gaussian,
        counts.negative_binomial,
        continuous.beta,
        levels.multinomial,
        levels.ordinal,
    ]
}
_COMBINED = {
    "zero_inflated_poisson": ("zero_inflated", "poisson"),
    "zero_inflated_negative_binomial": ("zero_inflated", "negative_binomial"),
    "hurdle_poisson": ("hurdle", "poisson"),
}
NAMES = (*_PLAIN, *_COMBINED)


def resolve(family: str | Family) -> Family:
    """The family of that name, or the family itself.

    >>> resolve("gamma")
    <family gamma(mu, shape), inverse link>
    """
    if isinstance(family, Family):
        return settled(family) if family.as_counts and family.cdf else family
    if callable(family):
        raise DataError(f"{getattr(family, '__name__', family)} is not a family yet: decorate it with @lr.family(...).")
    require_choice("family", family, NAMES, known_as={"gaussian": "normal"})
    return _PLAIN[family] if family in _PLAIN else _combined(family)


@functools.cache
def _combined(name: str) -> Family:
    from likreg.families import combinators  # which take names too, and so import this module

    combinator, base = _COMBINED[name]
    return replace(getattr(combinators, combinator)(base), name=name)
