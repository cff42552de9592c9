"""Every built-in family through each of its links, over each predictor's whole range, against mpmath.

The values come from the kernel that fits use. One predictor moves at a time, and the others stay at ordinary values.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import jax.scipy.stats as jst
import mpmath as mp
import numpy as np
import pytest

import likreg as lr
from likreg.families import NAMES, resolve
from likreg.likelihood.autodiff.kernel import kernel_for

FAR = [3, 45, 240, 400, 700]
EXPONENTS = [0.3, *FAR, *(-eta for eta in FAR)]
POWERS = [1e-150, 1e-110, 1e-80, 1e-9, 0.3, 1e9, 1e80, 1e110, 1e150]
LINE = [*EXPONENTS, 1e9, -1e9, 1e80, -1e80, 1e150, -1e150]
RANGES = {
    "log": EXPONENTS,
    "cloglog": EXPONENTS,
    "loglog": EXPONENTS,
    "identity": [*POWERS, 1e300, -2.0, -1e80, -1e150, -1e300],
}
RANGES |= {"probit": [*EXPONENTS, 1e9, -1e9], "logit": [*EXPONENTS, 1e9, -1e9], "cauchit": LINE}


def normal_tail(x):
    return mp.ncdf(x) if abs(x) < 1e5 else mp.mpf(x > 0) - mp.npdf(x) / x * (1 - x**-2 + 3 * x**-4)


# Each gives the parameter and one minus it.
INVERSES = {
    "identity": lambda eta: (eta, 1 - eta),
    "log": lambda eta: (mp.exp(eta), -mp.expm1(eta)),
    "sqrt": lambda eta: (eta**2, None),
    "inverse": lambda eta: (1 / eta, None),
    "inverse_square": lambda eta: (1 / mp.sqrt(eta), None),
    "logit": lambda eta: (1 / (1 + mp.exp(-eta)), 1 / (1 + mp.exp(eta))),
    "probit": lambda eta: (normal_tail(eta), normal_tail(-eta)),
    "cloglog": lambda eta: (-mp.expm1(-mp.exp(eta)), mp.exp(-mp.exp(eta))),
    "loglog": lambda eta: (mp.exp(-mp.exp(-eta)), -mp.expm1(-mp.exp(-eta))),
    "logit on (1, 2)": lambda eta: (1 + 1 / (1 + mp.exp(-eta)), None),
    "cauchit": lambda eta: (mp.atan2(1, -eta) / mp.pi, mp.atan2(1, eta) / mp.pi),
}
lgamma = mp.loggamma


def poisson(y, mu):
    return y * mp.log(mu[0]) - mu[0] - lgamma(y + 1)


def negative_binomial(y, mu, theta):
    mu, t = mu[0], theta[0]
    return -t * mp.log1p(mu / t) - y * mp.log1p(t / mu) + mp.fsum(mp.log((t + k) / (k + 1)) for k in range(int(y)))


def bernoulli(y, mu):
    return y * mp.log(mu[0]) + (1 - y) * mp.log(mu[1])


def student_t(y, mu, sigma, df):
    square, df = ((y - mu[0]) / sigma[0]) ** 2, df[0]
    constant = lgamma((df + 1) / 2) - lgamma(df / 2) - mp.log(df * mp.pi) / 2
    return constant - mp.log(sigma[0]) - (df + 1) / 2 * mp.log1p(square / df)


def gamma(y, mu, shape):
    return shape[0] * (mp.log(shape[0] * y / mu[0]) - y / mu[0]) - lgamma(shape[0]) - mp.log(y)


def beta(y, mu, phi):
    a, b = mu[0] * phi[0], mu[1] * phi[0]
    return (a - 1) * mp.log(y) + (b - 1) * mp.log1p(-y) + lgamma(phi[0]) - lgamma(a) - lgamma(b)


def loglogistic(y, median, shape):
    z = abs(shape[0] * mp.log(y / median[0]))
    return mp.log(shape[0] / y) - z - 2 * mp.log1p(mp.exp(-min(z, 10**4)))


def inflated(base):
    def logpdf(y, *parameters):
        *own, (zero, rest) = parameters
        return mp.log(rest) + base(y, *own) if y else mp.log(zero + rest * mp.exp(base(y, *own)))

    return logpdf


def hurdle(base):
    def logpdf(y, *parameters):
        *own, (zero, rest) = parameters
        return mp.log(rest) + base(y, *own) - mp.log(-mp.expm1(base(0, *own))) if y else mp.log(zero)

    return logpdf


@functools.cache
def tweedie_series(y, phi, power, digits):
    shape = (2 - power) / (power - 1)
    z = shape * mp.log(y / (power - 1)) - (1 + shape) * mp.log(phi) - mp.log(2 - power)
    return mp.log(mp.fsum(mp.exp(j * z - lgamma(j + 1) - lgamma(j * shape)) for j in range(1, 40)) / y)


def tweedie(y, mu, phi, power):
    mu, phi, p = mu[0], phi[0], power[0]
    return (y * mu ** (1 - p) / (1 - p) - mu ** (2 - p) / (2 - p)) / phi + (
        tweedie_series(y, phi, p, mp.mp.dps) if y else 0
    )


def beta_binomial(y, mu, phi):
    """Of four trials."""
    rising = [(mu[0], int(4 * y)), (mu[1], int(4 - 4 * y))]
    ways = mp.log(mp.binomial(4, 4 * y)) - mp.fsum(mp.log(1 + k / phi[0]) for k in range(4))
    return ways + mp.fsum(mp.log(share + k / phi[0]) for share, count in rising for k in range(count))


def multinomial(y, *etas):
    etas = [0, *(eta[0] for eta in etas)]
    return -mp.log(mp.fsum(mp.exp(eta - etas[int(y)]) for eta in etas))


def ordinal(link, y, eta, *cuts):
    ends = [(0, 1), *(INVERSES[link](cut[0] - eta[0]) for cut in cuts), (1, 0)]
    (below, from_here), (through, above) = ends[int(y)], ends[int(y) + 1]
    return mp.log(through - below if through < 0.5 else from_here - above)


# name: log-density, responses
TRUTH = {
    "normal": (lambda y, mu, s: -(((y - mu[0]) / s[0]) ** 2) / 2 - mp.log(s[0] * mp.sqrt(2 * mp.pi)), [2.5]),
    "student_t": (student_t, [2.5]),
    "laplace": (lambda y, mu, s: -abs(y - mu[0]) / s[0] - mp.log(2 * s[0]), [2.5]),
    "poisson": (poisson, [0, 12]),
    "quasipoisson": (lambda y, mu: (y * mp.log(mu[0] / y) if y else 0) - mu[0] + y, [0, 2.5]),
    "binomial": (bernoulli, [0, 1]),
    "quasibinomial": (bernoulli, [0.25]),
    "gamma": (gamma, [2.5, 1e-7]),
    "inverse_gaussian": (
        lambda y, mu, phi: -((y / mu[0] - 1) ** 2) / (2 * phi[0] * y) - mp.log(2 * mp.pi * phi[0] * y**3) / 2,
        [2.5],
    ),
    "negative_binomial": (negative_binomial, [0, 1, 12]),
    "beta": (beta, [0.25]),
    "weibull": (lambda y, s, k: mp.log(k[0] / y) + (z := k[0] * mp.log(y / s[0])) - mp.exp(min(z, 1000)), [2.5]),
    "exponential": (lambda y, mu: -y / mu[0] - mp.log(mu[0]), [2.5]),
    "lognormal": (lambda y, m, s: -((mp.log(y / m[0]) / s[0]) ** 2) / 2 - mp.log(y * s[0] * mp.sqrt(2 * mp.pi)), [2.5]),
    "loglogistic": (loglogistic, [2.5]),
    "multinomial": (multinomial, [0, 1, 2]),
    "ordinal": (ordinal, [0, 1, 2]),
    "zero_inflated_poisson": (inflated(poisson), [0, 3]),
    "zero_inflated_negative_binomial": (inflated(negative_binomial), [0, 3]),
    "hurdle_poisson": (hurdle(poisson), [0, 1, 3]),
    "hurdle_negative_binomial": (hurdle(negative_binomial), [0, 1, 3]),
    "beta_binomial": (beta_binomial, [0, 0.25, 1]),
    "tweedie": (tweedie, [0, 2.5]),
}


def exact(function, etas, scales):
    """The value, gradient and Hessian, by central differences."""
    steps, unit = [mp.mpf(scale) / 10**20 for scale in scales], np.eye(len(etas), dtype=int)

    @functools.cache
    def at(*direction):
        return function([mp.mpf(eta) + step * int(k) for eta, step, k in zip(etas, steps, direction, strict=True)])

    def bend(direction):
        return at(*direction) + at(*-direction) - 2 * at(*0 * direction)

    gradient = [(at(*e) - at(*-e)) / (2 * step) for e, step in zip(unit, steps, strict=True)]
    hessian = [
        (bend(unit[j]) if j == k else (bend(unit[j] + unit[k]) - bend(unit[j]) - bend(unit[k])) / 2)
        / (steps[j] * steps[k])
        for j, k in itertools.product(range(len(etas)), repeat=2)
    ]
    return np.array([float(each) for each in (at(*0 * unit[0]), *gradient, *hessian)])


def points(family, moving):
    """Predictors inside their links' limits, with one of the first `moving` anywhere in its range."""
    ordinary = [-0.6 if p.link.limits(p.domain)[1] == 0 else 0.7 + 0.6 * k for k, p in enumerate(family.parameters)]
    for k, parameter in enumerate(family.parameters[:moving]):
        low, high = parameter.link.limits(parameter.domain)
        # Far beyond 700, rounding cut - eta is what limits an ordinal model.
        link = "log" if family.name == "ordinal" else family.link_name if family.levels else parameter.link.name
        for eta in RANGES.get(link, POWERS):
            etas = [*ordinary[:k], eta, *ordinary[k + 1 :]]
            if low < eta < high and not (family.name == "ordinal" and etas[1] >= etas[2]):
                yield etas


def faults(family, logpdf, responses, moving=None, weights=None):
    cases = [(y, etas) for y in responses for etas in points(family, moving)]
    columns = {"weights": np.full(len(cases), weights)} if weights else {}
    kernel = kernel_for(family, (True,) * len(family.parameters), tuple(columns), 256)
    ys, predictors = (np.array(part, dtype=float) for part in zip(*cases, strict=True))
    found = np.vstack([part.reshape(-1, len(ys)) for part in kernel(ys, list(predictors.T.copy()), columns)]).T
    links = [parameter.link.name for parameter in family.parameters]
    for (y, etas), got in zip(cases, found, strict=True):
        scales = [scale_of(family, k, eta) for k, eta in enumerate(etas)]

        def function(at, y=y):
            return logpdf(mp.mpf(y), *(INVERSES[link](eta) for link, eta in zip(links, at, strict=True)))

        with mp.workdps(60 + int(max(map(digits_lost, etas, links)))):
            want = exact(function, etas, scales)
        with np.errstate(all="ignore"):
            units = 1 / np.array([1, *scales, *np.outer(scales, scales).ravel()])
            allowed = 1e-9 * abs(want) + 1e-13 * units + 1e-300
            if links[0].startswith("inverse"):  # the chain rule's two terms cancel, each as large as this
                allowed[1 + len(etas)] += 1e-15 * abs(want[1]) / scales[0]
            if (abs(want) < 1e305).all() and not (abs(got - want) <= allowed).all():
                bad = ~(abs(got - want) <= allowed)
                yield f"y = {y} at {etas}: terms {np.flatnonzero(bad)} are {got[bad]}, not {want[bad]}"


def scale_of(family, k, eta):
    """The change in a predictor that matters: its own size, if its parameter is a power of it."""
    parameter = family.parameters[k]
    if family.levels or parameter.link.name in ("log", "logit"):
        return 1
    is_location = parameter.link.name == "identity" and parameter.domain.low < 0
    return abs(eta) if abs(eta) > 1e3 or (abs(eta) < 1e-3 and not is_location) else 1


def digits_lost(eta, link):
    """A derivative may be as much smaller than the value as the square of the parameter is far from one."""
    return min(abs(eta), 700) / 2.2 if 1e-3 < abs(eta) < 1e3 else 2 * abs(np.log10(abs(eta)))


@pytest.mark.parametrize(("name", "link"), [(name, link) for name in TRUTH for link in resolve(name).links])
def test_built_in_family(name, link):
    family, (logpdf, responses) = resolve(name).with_link(link).for_levels("abc"), TRUTH[name]
    logpdf = functools.partial(logpdf, link) if name == "ordinal" else logpdf
    moving = None if link == resolve(name).link_name or family.levels else 1  # the others do not depend on the link
    moving = 1 if name == "tweedie" else moving  # the true series would need 1e300 terms
    trials = 4.0 if name == "beta_binomial" else None
    assert not (found := list(faults(family, logpdf, responses, moving, trials))), "\n".join(found)


def test_no_family_is_left_out():
    assert set(TRUTH) == set(NAMES)


@pytest.mark.parametrize("name", ["normal", "student_t", "gamma", "inverse_gaussian", "binomial"])
def test_with_weights(name):
    def logpdf(y, mu, *rest):
        if name == "binomial":
            return 4 * bernoulli(y, mu) + mp.log(4)
        factor = {"gamma": 4, "inverse_gaussian": 0.25}.get(name, 0.5)
        return TRUTH[name][0](y, mu, (rest[0][0] * factor,), *rest[1:])

    family = resolve(name).with_link("log" if name in ("gamma", "inverse_gaussian") else None)
    assert not (found := list(faults(family, logpdf, [0.25], weights=4.0))), "\n".join(found)


def in_a_loop(y, mu):
    return jax.lax.fori_loop(0, 2, lambda _, total: total - (y / mu + jnp.log(mu)) / 2, jnp.zeros_like(y))


@pytest.mark.parametrize(
    "density",
    [
        lambda y, mu: -y / mu - jnp.log(mu),
        lambda y, mu: jnp.log(mu**-1) - y * mu**-1,
        lambda y, mu: -y * mu**-1.0 - 2 * jnp.log(mu**0.5),
        lambda y, mu: jst.expon.logpdf(y, scale=mu),
        lambda y, mu: jst.gamma.logpdf(y, 2.0, scale=mu) - jnp.log(y / mu),
        jax.jit(lambda y, mu: -y / mu + 2 * jnp.log(jax.lax.rsqrt(mu))),
        in_a_loop,
    ],
)
def test_a_plainly_written_density(density):
    family = lr.family(mu="positive")(lambda y, mu: density(y, mu))
    assert not (found := list(faults(family, lambda y, mu: -y / mu[0] - mp.log(mu[0]), [2.5]))), "\n".join(found)
