"""The built-in families, by name."""

from __future__ import annotations

from likreg.errors import DataError, require_choice
from likreg.families.builtin import continuous, counts, levels
from likreg.families.family import Family

FAMILIES: dict[str, Family] = {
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


def resolve(family: str | Family) -> Family:
    """The family of that name, or the family itself.

    >>> resolve("gamma")
    <family gamma(mu, shape), inverse link>
    """
    if isinstance(family, Family):
        return family
    if callable(family):
        raise DataError(f"{getattr(family, '__name__', family)} is not a family yet: decorate it with @lr.family(...).")
    require_choice("family", family, FAMILIES)
    return FAMILIES[family]
