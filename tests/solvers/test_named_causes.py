"""A failure names its real cause: a minus sign, a formula that is 0/0 at one point, or rows that were dropped."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import likreg as lr

RNG = np.random.default_rng(3)
X = RNG.normal(size=80)
DATA = pd.DataFrame({"x": X, "y": np.exp(2 + 0.3 * X + 0.3 * RNG.normal(size=80))})
DATA = DATA.assign(k=RNG.poisson(np.exp(0.5 + X / 2)), event=1.0 * (X + RNG.logistic(size=80) > 0))
normal = lr.dist.normal.logpdf


@pytest.mark.parametrize(
    ("response", "domains", "logpdf"),
    [
        ("y", {"mu": "real", "sigma": "positive"}, normal),
        ("k", {"mu": "positive"}, lr.dist.poisson.logpdf),
        ("event", {"mu": "unit"}, lr.dist.binomial.logpdf),
        ("y", {"mu": "real", "s": "positive"}, lambda y, mu, s: (mu - y) / s - jnp.exp((mu - y) / s) - jnp.log(s)),
    ],
)
def test_a_negative_log_likelihood(response, domains, logpdf):
    family = lr.family(**domains)(lambda y, **values: -logpdf(y, **values))
    with pytest.raises(lr.ConvergenceError, match="negative log-likelihood"):
        lr.fit(f"{response} ~ x", DATA, family)
    with pytest.raises(lr.ConvergenceError, match="negative log-likelihood"):
        lr.mle(lambda p, y: -logpdf(y, **p).sum(), dict.fromkeys(domains, 0.9), DATA[response], constraints=domains)


def test_a_negative_log_likelihood_that_is_bounded():
    def mixture(p, x):
        return -jnp.log(p["w"] * jnp.exp(normal(x, -0.5)) + (1 - p["w"]) * jnp.exp(normal(x, 0.5)))

    with pytest.warns(lr.LikregWarning, match="negative log-likelihood|boundary") as caught:
        lr.mle(mixture, {"w": 0.5}, X, constraints={"w": "unit"})
    assert "negative log-likelihood" in str(caught[0].message)


def box_cox(y, mu, sigma, shape):
    return normal((y**shape - 1) / shape, mu, sigma) + (shape - 1) * jnp.log(y)


def gev(y, mu, sigma, shape):
    t = 1 + shape * (y - mu) / sigma
    return -jnp.log(sigma) - (1 + 1 / shape) * jnp.log(t) - t ** (-1 / shape)


@pytest.mark.parametrize("density", [box_cox, gev])
def test_a_formula_that_is_zero_over_zero_at_one_point(density):
    family = lr.family(mu="real", sigma="positive", shape="real")(density)
    fit = lr.fit("y ~ x", DATA, family)
    for at_zero in (
        lambda: fit.test("shape = 0", method="lr"),
        lambda: fit.test("shape = 0", method="score"),
        lambda: lr.fit("y ~ x", DATA, family, fixed={"shape": 0}),
        lambda: lr.fit("y ~ x", DATA, family, start={"shape": 0}),
        lambda: lr.mle(lambda p, y: density(y, **p), {"mu": 5, "sigma": 3, "shape": 0}, DATA.y),
    ):
        with pytest.raises(lr.ConvergenceError, match=r"exactly shape = 0,.*0/0"):
            at_zero()
    assert np.isfinite(fit.test("shape = 1e-5", method="lr").statistic)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + g", {}), ("event ~ x", {"family": "binomial"}), ("label ~ x", {"family": "binomial"})],
)
def test_a_failure_that_follows_from_dropped_rows(formula, options, lazy):
    table = DATA.assign(x=X + np.where(DATA.event, np.nan, 0), g=np.where(DATA.event, "a", "b"))
    table = table.assign(label=table.g)
    n = int(DATA.event.sum())
    with pytest.raises(lr.LikregError, match=rf"{n} rows were dropped for missing values \('x' misses {n}\)"):
        lr.fit(formula, pytest.importorskip("dask.dataframe").from_pandas(table, 2) if lazy else table, **options)


def test_dropped_rows_are_named_for_arrays_and_for_an_aliased_column():
    x = X + np.where(DATA.event, np.nan, 0)
    with pytest.raises(lr.ConvergenceError, match="rows were dropped.*'X' misses"):
        lr.fit(np.c_[np.ones(80), x], DATA.event, "binomial")
    with pytest.warns(lr.LikregWarning, match="estimated for event.*rows were dropped.*'x' misses"):
        lr.ols("y ~ x + event", DATA.assign(x=x))


def test_dropped_rows_are_named_when_they_took_a_levels_events():
    table = DATA.assign(g=np.arange(80) % 2)
    table = table.assign(x=table.x.mask((table.g == 1) & (table.event == 1)))
    with pytest.warns(lr.SeparationWarning, match="rows were dropped.*'x' misses"):
        lr.fit("event ~ x + g", table, "binomial")
