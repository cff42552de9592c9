"""Families, their links, and the combinators that make one family from another."""

from likreg.families.builtin.categorical import multinomial, ordinal
from likreg.families.builtin.compound import tweedie
from likreg.families.builtin.continuous import beta, gamma, inverse_gaussian, normal, student_t
from likreg.families.builtin.counts import (
    beta_binomial,
    binomial,
    negative_binomial,
    poisson,
    quasibinomial,
    quasipoisson,
)
from likreg.families.builtin.lifetimes import exponential, loglogistic, lognormal, weibull
from likreg.families.builtin.quantiles import laplace
from likreg.families.combinators.censoring import censored
from likreg.families.combinators.truncation import truncated
from likreg.families.combinators.zeros import hurdle, zero_inflated
from likreg.families.decorator import categorical, family
from likreg.families.family import Family
from likreg.families.lookup import BUILT_IN, register, resolve

__all__ = ["NAMES", "Family", "categorical", "censored", "family", "hurdle", "resolve", "truncated", "zero_inflated"]

register(normal, student_t, poisson, quasipoisson, binomial, quasibinomial, gamma, inverse_gaussian, negative_binomial)
register(beta, beta_binomial, tweedie, laplace, multinomial, ordinal, weibull, lognormal, loglogistic, exponential)
register(zero_inflated_poisson=zero_inflated("poisson"))
register(zero_inflated_negative_binomial=zero_inflated("negative_binomial"), hurdle_poisson=hurdle("poisson"))
register(hurdle_negative_binomial=hurdle("negative_binomial"))
NAMES = tuple(BUILT_IN)
