"""A family's functions see one row. Series work, and a reduction over rows is refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import special as jsp
from jax.scipy import stats as jstats
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import likreg as lr

RNG = np.random.default_rng(0)
X = RNG.normal(size=200)  # as many rows as a series below has terms
COUNTS = {"x": X, "y": RNG.poisson(np.exp(0.5 + 0.4 * X)) * (RNG.random(200) > 0.2)}
Y = {"x": X, "y": 3 + X + RNG.normal(size=200)}
K = np.arange(200.0)


def log_terms(rate):
    return K * lr.dist.log(rate) - special.gammaln(K + 1)


@lr.family(
    rate="positive",
    mean=lambda rate: jax.nn.softmax(log_terms(rate)) @ K,
    variance=lambda rate: np.sum((K - rate) ** 2 * stats.poisson.pmf(K, rate)),
    cdf=lambda y, rate: jnp.sum(jnp.where(y >= K, jax.nn.softmax(log_terms(rate)), 0)),
)
def by_series(y, rate):
    return y * jnp.log(rate) - jsp.gammaln(y + 1) - jsp.logsumexp(log_terms(rate))


@pytest.mark.parametrize(
    "combine",
    [lambda f: f, lr.zero_inflated, lr.hurdle, lambda f: lr.censored(f, right=3), lambda f: lr.truncated(f, right=12)],
)
def test_a_series_in_every_function(combine):
    mine, theirs = (lr.fit("y ~ x", COUNTS, combine(family)) for family in (by_series, "poisson"))
    for result in (
        lambda fit: fit.table(),
        lambda fit: fit.predict(),
        lambda fit: fit.predict(quantile=0.8),
        lambda fit: fit.residuals("pearson"),
    ):
        assert_allclose(result(mine), result(theirs), rtol=1e-6)


def test_a_family_with_a_series_takes_arrays():
    y, rate = np.arange(3.0)[:, None], np.array([0.5, 2.0])
    assert_allclose(by_series(y, rate), stats.poisson.logpmf(y, rate))
    assert by_series([], 1.0).shape == (0,)
    fit = lr.mle(lambda p, y: by_series(y, p["rate"]), {"rate": 1}, COUNTS["y"], constraints={"rate": "positive"})
    assert_allclose(fit.params, COUNTS["y"].mean())


OVER_ROWS = {
    "mean": lambda y: y.mean(),
    "sum": jnp.sum,
    "max": lambda y: y.max(),
    "np.std": np.std,
    "len": len,
    "size": lambda y: np.log(y.size + 1),
    "shape": lambda y: y.shape[0],
    "first": lambda y: y[0],
    "cumsum": jnp.cumsum,
    "median": jnp.median,
    "sort": jnp.sort,
    "roll": lambda y: jnp.roll(y, 1),
    "dot": lambda y: jnp.dot(y, y),
    "any": lambda y: jnp.any(y > 3),
    "logsumexp": jsp.logsumexp,
    "jitted": jax.jit(lambda y: jnp.log(y * y).mean()),
    "closure": lambda y: X,
    "beside a series": lambda y: jsp.logsumexp(K * y.mean()),
}


@pytest.mark.parametrize("name", OVER_ROWS)
def test_a_reduction_over_rows_is_refused_with_the_remedy(name):
    def density(y, mu):
        return -((y - mu - OVER_ROWS[name](y)) ** 2)

    family = lr.family(mu="real")(density)
    in_tail = lr.family(mu="real", logcdf=density, discrete=False)(lambda y, mu: -((y - mu) ** 2))
    for use in (
        lambda: lr.fit("y ~ x", Y, family),
        lambda: lr.fit("y ~ x", Y, lr.censored(in_tail, left=2)),
        lambda: lr.mle(lambda p, y: family(y, p["mu"]), {"mu": 0}, Y["y"]),
        lambda: family(Y["y"], 1.0),
    ):
        with pytest.raises(lr.LikregError, match=r"one row.*column.*lr\.mle"):
            use()


@pytest.mark.parametrize(
    "cdf",
    [
        lambda y, mu: stats.norm.cdf(y - np.mean(y), mu),
        lambda y, mu: stats.norm.cdf(y / np.max(y), mu),
        lambda y, mu: stats.norm.cdf(y, mu) / len(y),
        lambda y, mu: stats.norm.cdf(y, mu + X),
    ],
)
def test_a_reduction_in_scipy_is_refused(cdf):
    family = lr.family(mu="real", cdf=cdf)(lambda y, mu: -((y - mu) ** 2))
    with pytest.raises(lr.LikregError, match="cdf= sees one row"):
        lr.fit("y ~ x", Y, family).residuals("quantile")


def masked(y, mu):
    result = np.zeros(len(y))
    result[y > -50] = special.ndtr(y - mu)[y > -50]
    return result


@pytest.mark.parametrize(
    "cdf",
    [
        lambda y, mu: stats.norm.cdf(y, mu),
        lambda y, mu: integrate.quad(stats.norm(mu).pdf, -40, y)[0],
        lambda y, mu: special.ndtr(y - mu) if y > -50 else 0.0,
        lambda y, mu: jnp.mean(jnp.stack([jsp.ndtr(y - mu), 1 - jsp.ndtr(mu - y)])),
        masked,
    ],
)
def test_a_cdf_in_any_style(cdf):
    family, y = lr.family(mu="real", cdf=cdf)(lambda y, mu: -((y - mu) ** 2)), np.array([0.0, 1.0, 3.0])
    assert_allclose(family.cdf(y, mu=0.5), stats.norm.cdf(y, 0.5))


def test_jax_functions_of_one_number_are_not_taken_for_reductions():
    grid = np.linspace(0, 5, 6)
    functions = [
        *(jsp.log_ndtr, jsp.i0e, jsp.digamma, jsp.exp1, jsp.spence, jnp.sinc, jax.nn.softplus, jax.grad(jnp.sin)),
        lambda y: jsp.hyp1f1(1.0, 2.0, y) + jsp.betainc(2.0, 3.0, y / 9) + jsp.gammainc(2.0, y) + jsp.zeta(y + 2, 1.0),
        lambda y: jstats.truncnorm.logpdf(y, -1, 4) + jstats.t.logpdf(y, 3) + jstats.vonmises.logpdf(y, 1.0),
        lambda y: jnp.interp(y, grid, grid**2) + jnp.polyval(grid, y) + jnp.select([y > 1], [y], 0),
        lambda y: jnp.piecewise(y, [y > 1], [jnp.log, jnp.exp]) + jnp.cumsum(jnp.stack([y]), axis=0)[0],
        lambda y: jax.lax.while_loop(lambda x: jnp.any(x > 1), lambda x: x / 2, y) + jnp.ones(jnp.shape(y)),
    ]
    for function in functions:
        family = lr.family(mu="real")(lambda y, mu: function(y) + mu)  # noqa: B023
        with jax.enable_x64(True):
            assert jax.eval_shape(lambda y, family=family: family(y, 0.0), np.ones(3)).shape == (3,)


def test_a_categorical_mean_has_a_value_for_each_level():
    @lr.categorical()
    def softmax(levels, link):
        @lr.family(a="real", b="real", main=["a", "b"], mean=lambda a, b: jax.nn.softmax(jnp.array([0, a, b])))
        def density(y, a, b):
            return jax.nn.log_softmax(jnp.array([0, a, b]))[y.astype(int)]

        return density

    table = {"x": X, "y": np.array(list("abc"))[np.minimum(COUNTS["y"], 2)]}
    assert_allclose(*(lr.fit("y ~ x", table, family).predict() for family in (softmax, "multinomial")), rtol=1e-6)


def bernoulli(y, p):
    return y * lr.dist.log(p) + (1 - y) * lr.dist.log1m(p)


@pytest.mark.parametrize("density", [bernoulli, jax.jit(bernoulli), lambda y, p: jax.jit(bernoulli)(y, p)])
def test_remembered_logs_stay_exact(density):
    family, table = lr.family(p="unit")(density), {"y": [0, 1, 1, 0, 0, 1], "far": [0, 0, 0, 0, 800, -800]}
    mine, theirs = (lr.fit("y ~ offset(far)", table, each) for each in (family, "binomial"))
    assert_allclose([mine.loglik, mine.se.iloc[0]], [theirs.loglik, theirs.se.iloc[0]], rtol=1e-12)
    for function in (density, family):
        fit = lr.mle(lambda p, y, f=function: f(y, p["p"]), {"p": 0.5}, [0, 1], constraints={"p": "unit"})
        assert_allclose(fit._estimate.likelihood.pointwise(np.array([800.0])), [-800, 0])
