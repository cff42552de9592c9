"""Links and domains, and the logs that a link remembers."""

import gc

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest

import likreg as lr
from likreg.dist import logs
from likreg.families.links import LINKS, as_domain

SMALLER_TAIL = {
    "logit": lambda eta: 1 / (1 + mp.exp(abs(eta))),
    "probit": lambda eta: mp.ncdf(-abs(eta)),
    "cauchit": lambda eta: mp.atan2(1, abs(eta)) / mp.pi,
    "cloglog": lambda eta: -mp.expm1(-mp.exp(eta)) if eta < 0 else mp.exp(-mp.exp(eta)),
    "log": lambda eta: mp.exp(eta),
}
ETAS = [1e-3, 0.3, 1, 2.99, 3.01, 3.7, 6.4, 7.9, 9.9, 10.1, 20.1, 30, 37.6, 40, 400, 800, 1e5]
DOMAINS = [(-2, 5), (3, np.inf), (None, -1)]


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def slope(function):
    return lambda x: jax.jvp(function, (x,), (jnp.ones_like(x),))[1]


@pytest.mark.parametrize("name", SMALLER_TAIL)
def test_bernoulli_density_is_exact_in_both_tails(name):
    most = {"log": 0, "cloglog": 500}.get(name, np.inf)
    y, eta = np.array([(y, eta) for y in (0, 1) for size in ETAS for eta in (-size, size) if eta < most]).T

    def ours(eta):
        return lr.dist.binomial.logpdf(y, LINKS[name].inverse(eta))

    def theirs(y, eta):
        tail = SMALLER_TAIL[name](eta)
        return mp.log(tail) if (y == 1) == (eta < 0) else mp.log1p(-tail)

    found = jax.jit(lambda eta: [ours(eta), slope(ours)(eta), slope(slope(ours))(eta)])(eta)
    with mp.workdps(60):
        for order, got in enumerate(found):
            want = [float(mp.diff(lambda x, a=a: theirs(a, x), b, order)) for a, b in zip(y, eta, strict=True)]
            straight = (name in ("logit", "cloglog", "log")) & (order == 2) & (abs(eta) > 100)
            np.testing.assert_allclose(got[~straight], np.array(want)[~straight], rtol=1e-11, atol=1e-60)
            np.testing.assert_allclose(got[straight], np.array(want)[straight], rtol=1e-11, atol=1e-50)


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog", "cauchit"])
def test_four_derivatives_at_zero(name):
    exact = {
        "logit": lambda x: 1 / (1 + mp.exp(-x)),
        "probit": mp.ncdf,
        "cloglog": lambda x: 1 - mp.exp(-mp.exp(x)),
        "cauchit": lambda x: 0.5 + mp.atan(x) / mp.pi,
    }[name]

    def all_orders(x):
        functions = [LINKS[name].inverse]
        for _ in range(4):
            functions.append(slope(functions[-1]))
        return [function(x) for function in functions]

    want = [float(mp.diff(exact, 0, order)) for order in range(5)]
    np.testing.assert_allclose(jax.jit(all_orders)(0.0), want, atol=1e-14)


@pytest.mark.parametrize("link", [*LINKS.values(), *(as_domain(d).link for d in DOMAINS)], ids=lambda link: link.name)
def test_a_link_agrees_with_itself(link):
    eta = np.array([0.05, 0.7, 2.2])
    mu = link.inverse(eta)
    assert isinstance(mu, np.ndarray)
    np.testing.assert_allclose(link.forward(mu), eta, rtol=1e-12)
    on_jax = jax.jit(lambda x: (link.inverse(x), link.slope(x), slope(link.inverse)(x)))(eta)
    np.testing.assert_allclose(on_jax, [mu, link.slope(eta), link.slope(eta)], rtol=1e-13)


@pytest.mark.parametrize(
    ("link", "domain", "limits"),
    [
        ("log", "unit", (-np.inf, 0)),
        ("identity", "unit", (0, 1)),
        *[(name, "positive", (0, np.inf)) for name in ("identity", "sqrt", "inverse", "inverse_square")],
        *[(name, "real", (-np.inf, np.inf)) for name in ("identity", "log", "inverse")],
        *[(name, "unit", (-np.inf, np.inf)) for name in ("logit", "probit", "cloglog", "cauchit")],
    ],
)
def test_limits(link, domain, limits):
    assert LINKS[link].limits(as_domain(domain)) == limits


@pytest.mark.parametrize("spec", ["real", "positive", "unit", *DOMAINS, (0.1, 0.7), (-0.3, 0.1)])
def test_a_domains_link_covers_it_exactly(spec):
    domain = as_domain(spec)
    assert domain.link.limits(domain) == (-np.inf, np.inf)
    assert domain.link == as_domain(spec).link
    values = domain.link.inverse(np.array([-20.0, 0.0, 20.0]))
    assert ((domain.low < values) & (values < domain.high)).all()


@pytest.mark.parametrize("spec", ["postive", "01", (1, 1), (2, 1), (0, np.nan), (1, 2, 3), 4, None, ("a", "b")])
def test_a_bad_domain_is_refused(spec):
    with pytest.raises(lr.DataError, match="domain"):
        as_domain(spec)


def test_remembered_logs_go_with_their_value():
    gc.collect()
    before = len(logs._remembered)
    p = LINKS["logit"].inverse(jnp.array(800.0))
    assert (p, lr.dist.log1m(p), lr.dist.log1m(p + 0)) == (1, -800, -np.inf)
    del p
    assert len(logs._remembered) == before
