"""A probability's log-likelihood is never set beside a density's."""

import dask.dataframe as dd
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy.special import gammaln
from jax.scipy.stats import beta, norm

import likreg as lr

rng = np.random.default_rng(2)
X = rng.normal(size=80)
DATA = pd.DataFrame({"x": X, "amount": np.maximum(1 + X + rng.normal(size=80), 0), "yes": rng.integers(2, size=80)})
DATA["count"] = rng.negative_binomial(2, 0.4, 80)
DATA["share"] = rng.beta(2, 3, 80)
TOBIT = lr.censored("normal", left=0)


@lr.family(mu="positive")
def own_poisson(y, mu):
    return y * jnp.log(mu) - mu - gammaln(y + 1)


@lr.family(mu="real", sigma="positive")
def own_normal(y, mu, sigma):
    return -(((y - mu) / sigma) ** 2) / 2 - jnp.log(sigma * jnp.sqrt(2 * jnp.pi))


@lr.family(p="unit")
def own_bernoulli(y, p):
    return y * jnp.log(p) + (1 - y) * jnp.log(1 - p)


@lr.family(mu="real", sigma="positive")
def own_tobit(y, mu, sigma):
    return jnp.where(y > 0, norm.logpdf(y, mu, sigma), norm.logcdf(0, mu, sigma))


@lr.family(mu="unit", phi="positive")
def own_beta(y, mu, phi):
    return beta.logpdf(y, mu * phi, (1 - mu) * phi)


def compared(response, *families, data=DATA):
    return lr.compare({str(k): lr.fit(f"{response} ~ x", data, family) for k, family in enumerate(families)})


@pytest.mark.parametrize(
    ("response", "one", "other", "reason"),
    [
        ("count", "poisson", "normal", "not a density, for different observations (80 and 0 of 80)"),
        ("count", own_poisson, own_normal, "not a density"),
        ("yes", own_bernoulli, "normal", "not a density"),
        ("amount", TOBIT, "normal", "not a density"),
        ("amount", lr.hurdle("gamma"), "normal", "not a density"),
        ("amount", TOBIT, lr.censored("normal", left=0, right=2), "not a density"),
        ("count", "poisson", lr.censored("poisson", right=4), "different censoring"),
    ],
)
def test_other_point_masses_cannot_be_compared(response, one, other, reason):
    comparison = compared(response, one, other)
    assert reason in comparison.notes[-1] and "AIC" not in comparison._statistics.index
    with pytest.raises(lr.DataError, match="cannot be compared"):
        lr.lr_test(lr.fit(f"{response} ~ 1", DATA, one), lr.fit(f"{response} ~ x", DATA, other))


@pytest.mark.parametrize(
    ("response", "one", "other"),
    [
        ("amount", TOBIT, lr.hurdle("gamma")),
        ("amount", lr.censored("normal", left=-1), own_normal),
        ("count", own_poisson, "negative_binomial"),
        ("count", "poisson", lr.hurdle("poisson")),
        ("yes", own_bernoulli, "binomial"),
        ("yes", "ordinal", "binomial"),
        ("share", "beta", "gamma"),
    ],
)
@pytest.mark.filterwarnings("ignore:The bound left=-1 censors no row")
def test_the_same_point_masses_can(response, one, other):
    comparison = compared(response, one, other)
    assert len(comparison.notes) == 1 and "AIC" in comparison._statistics.index


def test_a_family_that_does_not_say_is_named_and_hides_no_difference():
    assert "not known whether 0 gives" in compared("amount", own_tobit, TOBIT).notes[-1]
    assert "1 and 2 have a probability" in compared("amount", own_tobit, TOBIT, "normal").notes[-1]
    assert "AIC" in compared("share", own_beta, "beta")._statistics.index


def test_bounds_in_columns_dask_and_frequencies():
    data = DATA.assign(low=np.where(DATA.index == DATA.amount.nlargest(2).index[0], 9, 0))
    data["other"] = np.where(DATA.index == DATA.amount.nlargest(2).index[1], 9, 0)
    families = [lr.censored("normal", left=name) for name in ("low", "other")]
    assert "different censoring" in compared("amount", *families, data=dd.from_pandas(data, npartitions=2)).notes[-1]
    grouped = lr.fit("amount ~ x", DATA.assign(n=2), TOBIT, freq_weights="n")
    for family, n_notes in [(lr.hurdle("gamma"), 1), ("normal", 2)]:
        assert (
            len(lr.compare({"a": grouped, "b": lr.fit("amount ~ x", pd.concat([DATA] * 2), family)}).notes) == n_notes
        )
