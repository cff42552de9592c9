"""Likelihoods that users write: no rescaling, no start values, and advice for each mistake."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likreg as lr

Y = np.random.default_rng(0).normal(3, 2, 50)
SINGLE = jnp.log(2 * jnp.pi)


def test_raw_units_need_no_rescaling():
    credit = lr.datasets.credit()
    data = {"x": np.column_stack([np.ones(400), credit.Limit, credit.Student == "Yes"]), "y": credit.Balance}
    fit = lr.mle(
        lambda p, d: lr.dist.normal.logpdf(d["y"], d["x"] @ p["b"], p["s"]),
        {"s": 1.0, "b": np.zeros(3)},
        data,
        constraints={"s": "positive"},
    )
    assert list(fit.params.index) == ["s", "b[0]", "b[1]", "b[2]"]
    assert_allclose(fit.params, [198.924273405, -334.729937247, 0.171953833276, 404.403643849], rtol=1e-9)
    assert_allclose(fit.se, [7.03303513338, 22.9826289759, 0.00431455460262, 33.154645363], rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_family_needs_no_start(unit):
    @lr.family(mu="real", scale="positive")
    def gumbel(y, mu, scale):
        z = (y - mu) / scale
        return -z - jnp.exp(-z) - jnp.log(scale)

    fit = lr.fit("y ~ 1", {"y": (Y + 1000) * unit}, family=gumbel)
    assert_allclose(fit.params / unit - [1000, 0], stats.gumbel_r.fit(Y), rtol=1e-6)


def test_collinear_parameters_keep_their_standard_errors():
    table = {"y": Y, "t": np.linspace(2015, 2020, 50)}

    def loglik(p, d):
        return lr.dist.normal.logpdf(d["y"], p["b"][0] + p["b"][1] * d["t"] + p["b"][2] * d["t"] ** 2, p["s"])

    fit = lr.mle(loglik, {"b": np.zeros(3), "s": 1}, table, constraints={"s": "positive"})
    want = lr.fit("y ~ t + I(t^2)", table).with_cov("observed")
    assert_allclose([fit.params, fit.se], [want.params, want.se], rtol=1e-7)


def test_a_curved_valley_is_followed_from_afar():
    x = np.linspace(50, 125, 16)
    y = 0.0056 * np.exp(6181 / (x + 345)) + np.random.default_rng(1).normal(size=16)

    def loglik(p, _):
        return lr.dist.normal.logpdf(y, p["b"][0] * jnp.exp(p["b"][1] / (x + p["b"][2])), p["s"])

    fit = lr.mle(loglik, {"b": [0.02, 4000, 250], "s": 1e4}, constraints={"s": "positive"})
    want = optimize.least_squares(
        lambda b: y - b[0] * np.exp(b[1] / (x + b[2])), [0.0056, 6181, 345], x_scale="jac", xtol=1e-14
    )
    assert_allclose(fit.params[:3], want.x, rtol=1e-5)


def test_simplex_ordered_and_interval_domains():
    counts = np.array([10, 30, 60])
    fit = lr.mle(lambda p, _: counts @ jnp.log(p["w"]), {"w": np.ones(3) / 3}, constraints={"w": "simplex"})
    assert_allclose([fit.params, fit.se], [counts / 100, np.sqrt(counts * (100 - counts) / 1e6)], rtol=1e-9)
    for domain in ("ordered", (-5, 7)):
        fit = lr.mle(
            lambda p, _: -jnp.sum((p["m"] - np.array([-1, 4])) ** 2) / 2, {"m": [0, 1]}, constraints={"m": domain}
        )
        assert_allclose([fit.params, fit.se], [[-1, 4], [1, 1]], rtol=1e-9)


def test_fixed_parameters_leave_the_results():
    fit = lr.mle(lambda p, y: lr.dist.normal.logpdf(y, p["m"], p["s"]), {"m": 0, "s": 1}, Y, fixed={"s": 2})
    assert (list(fit.params.index), fit.n_params) == (["m"], 1)
    assert_allclose([fit.params["m"], fit.se["m"]], [Y.mean(), 2 / 50**0.5])
    credit = lr.datasets.credit()
    held = lr.fit("Balance ~ Limit + Income", credit, fixed={"Limit": 0.25})
    assert_allclose(held.table(), lr.fit("Balance ~ Income + offset(0.25 * Limit)", credit).table(), rtol=1e-8)


def test_numpy_on_the_data_alone_is_fine():
    counts = np.array([5, 0, 1, 1, 3])
    fit = lr.mle(lambda p, y: y * p["eta"] - jnp.exp(p["eta"]) - special.gammaln(y + 1), {"eta": 0}, counts)
    assert_allclose(fit.loglik, stats.poisson.logpmf(counts, 2).sum())


def test_a_masked_nan_stays_out_of_the_derivatives():
    y = np.append(Y, np.nan)
    fit = lr.mle(lambda p, y: jnp.where(jnp.isnan(y), 0, -((y - p["m"]) ** 2) / 2), {"m": 0}, y)
    assert_allclose([fit.params["m"], fit.se["m"]], [Y.mean(), 50**-0.5])


def assign(a):
    a[0] = 1
    return a


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        (lambda b, y: np.exp(b[0]) * y, "jax.numpy"),
        (lambda b, y: y if b[0] > 0 else -y, "jnp.where"),
        (lambda b, y: b[0] if y > 0 else b[1], "jnp.where"),
        (lambda b, y: math.log(b[0]) * y, "jax.numpy"),
        (lambda b, y: (y * b[0])[y > b[1]], "jnp.where"),
        (lambda b, y: assign(b)[0] * y, r"\.at\["),
        (lambda b, y: None, "returns None"),
        (lambda b, y: b[y] * y, r"astype\(int\)"),
        (lambda b, y: -((y - b[0]) ** 2) - SINGLE, "float32"),
        (lambda b, y: -((y - b[0]) ** 2) - b[2] ** 2, "out of range"),
        (lambda b, y: -((y - b[(y > 0).astype(int) + 1]) ** 2), "out of range"),
        (lambda b, y: -((y - jax.lax.scan(lambda _, k: (0, b[k]), 0, jnp.arange(3))[1].sum()) ** 2), "out of range"),
        (lambda b, y: -((y - b[jnp.arange(2)[(y > 0) * 2]]) ** 2), "out of range"),
        (lambda b, y: -((y - jax.vmap(lambda k: b[k])((y > 0) * 2)) ** 2), "out of range"),
        (lambda b, y: -((y[:, None] - b[0] * y) ** 2), "ravel"),
        (lambda b, y: jnp.log(y * b[0]), f"nan at the start.*rows {np.argmax(Y < 0)}"),
        (lambda b, y: -jnp.sqrt(b[0] - 1) * y, "derivatives are not finite"),
    ],
)
def test_a_mistake_gets_advice(term, advice):
    with pytest.raises(lr.LikregError, match=advice):
        lr.mle(lambda p, y: term(p["b"], y), {"b": [1.0, 1.0]}, Y)


@pytest.mark.parametrize(
    ("density", "advice"),
    [
        (lambda y, mu: -np.square(y - mu), "jax.numpy"),
        (lambda y, mu: -jnp.sum((y - mu) ** 2), "one value per row"),
        (lambda y, mu: -((y - mu) ** 2) - SINGLE, "float32"),
        (lambda y, mu: -((y - mu) ** 2) - jnp.ones(3)[y.astype(int)], "out of range"),
    ],
)
def test_a_mistake_in_a_family_gets_advice(density, advice):
    with pytest.raises(lr.LikregError, match=advice):
        lr.fit("y ~ 1", {"y": Y}, family=lr.family(mu="real")(density))


KEY = jax.random.key(0)
STEPS = np.array([0.0, 1.0, 2.0])


def steps_below(y):
    return jax.lax.while_loop(lambda k: (k < 3) & (jnp.asarray(STEPS)[k] < y), lambda k: k + 1, 0)


@pytest.mark.parametrize(
    ("part", "want"),
    [
        (lambda y: y + 0 * jax.random.normal(KEY, y.shape), Y),
        (lambda y: y.at[jnp.arange(50) + 1].get(mode="fill", fill_value=0.0), np.append(Y[1:], 0)),
        (lambda y: y.at[jnp.arange(50) + 1].get(mode="clip"), np.append(Y[1:], Y[-1])),
        (lambda y: y.at[y.argmax() + 50].get(mode="clip") + y, Y + Y[-1]),
        (lambda y: y.at[jnp.array([0, 99])].set(0, mode="drop"), np.append(0, Y[1:])),
        (lambda y: y + jnp.bincount((y > 0) + (y > 4) * 5, length=2)[0], Y + (Y <= 0).sum()),
        (lambda y: jnp.arange(4.0)[jax.vmap(steps_below)(y)], np.searchsorted(STEPS, Y)),
        (lambda y: jnp.where(jnp.arange(50) < 49, y[jnp.arange(50) + 1], 0), np.append(Y[1:], 0)),
    ],
)
def test_valid_jax_is_accepted(part, want):
    assert_allclose(lr.mle(lambda p, y: -((part(y) - p["mu"]) ** 2), {"mu": 0}, Y).params, want.mean())


def test_valid_jax_is_accepted_in_a_family():
    def density(y, mu):
        return -((jnp.arange(4.0)[steps_below(y)] + 0 * jax.random.normal(KEY, (5,)).mean() - mu) ** 2)

    assert_allclose(lr.fit("y ~ 1", {"y": Y}, lr.family(mu="real")(density)).params, np.searchsorted(STEPS, Y).mean())


def test_new_formulas_and_row_counts_compile_nothing():
    credit, compiled = lr.datasets.credit(), []
    lr.fit("Cards ~ Age", credit, "poisson")
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compiled.append(event))
    for n, terms in [(399, "Income"), (120, "Age * Student"), (17, "poly(Limit, 2)")]:
        lr.fit(f"Cards ~ {terms}", credit.head(n), "poisson")
    assert not compiled
    lr.fit("Cards ~ Age", credit, lr.family(mu="real")(lambda y, mu: -((y - mu) ** 4)))
    assert compiled
