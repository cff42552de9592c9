"""Every density and log tail, and its derivatives in the predictors, against mpmath."""

import functools
import itertools
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest

from likreg import dist
from likreg.families.links import LINKS, Domain
from likreg.likelihood.autodiff.kernel import third_derivatives

EPS = np.finfo(float).eps
INVERSES = {"identity": lambda eta: eta, "log": mp.exp, "logit": lambda eta: 1 / (1 + mp.exp(-eta))}
INVERSES["power"] = lambda eta: 1 + INVERSES["logit"](eta)
LINKS = LINKS | {"power": Domain(1, 2).link}


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(110), jax.enable_x64(True):
        yield


def fraction(terms):
    """1 / (b0 + a1 / (b1 + ...)) from the pairs (a, b), by Lentz's method."""
    _, value = next(terms)
    c, d = value, 0
    for a, b in terms:
        c, d = b + a / c, 1 / (b + a * d)
        value *= c * d
        if abs(c * d - 1) < 1e-95:
            break
    return 1 / value


def both(tail, lower):
    return (mp.log(tail), mp.log1p(-tail))[:: 1 if lower else -1]


def gamma_tails(a, x):
    front = mp.exp(a * mp.log(x) - x - mp.loggamma(a))
    if x < a + 30:
        return both(front * mp.hyp1f1(1, a + 1, x, maxterms=10**6) / a, lower=True)
    return both(front * fraction((k * (a - k), x + 2 * k + 1 - a) for k in itertools.count()), lower=False)


def beta_tails(a, b, x):
    if x > (a + 1) / (a + b + 2):
        return beta_tails(b, a, 1 - x)[::-1]

    def numerator(k):
        m = k // 2
        return (-(a + m) * (a + b + m) if k % 2 else m * (b - m)) * x / ((a + k - 1) * (a + k)) if k else 0

    front = mp.exp(a * mp.log(x) + b * mp.log1p(-x) - log_beta(a, b)) / a
    return both(front * fraction((numerator(k), mp.mpf(1)) for k in itertools.count()), lower=True)


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def student_tails(y, mu, sigma, df):
    z = (y - mu) / sigma
    return both(mp.exp(beta_tails(df / 2, mp.mpf(0.5), df / (df + z * z))[0]) / 2 if z else mp.mpf(0.5), z < 0)


def inverse_gaussian_tails(y, mu, phi):
    a, b = (y / mu - 1) / mp.sqrt(phi * y), (y / mu + 1) / mp.sqrt(phi * y)
    second = mp.exp(2 / (phi * mu)) * mp.ncdf(-b)
    return both(mp.ncdf(a) + second if a < 0 else mp.ncdf(-a) - second, a < 0)


def grid(*axes):
    return list(itertools.product(*axes))


def around(means, sd, zs, whole=False):
    """(y, mean) with y some standard deviations from each mean."""
    pairs = [(mu + z * sd(mu), mu) for mu in means for z in zs]
    return [(float(round(y)) if whole else y, mu) for y, mu in pairs if y > 0]


ZS = (-30, -3, -0.4, 0.01, 1.1, 8, 300)
SIZES = (1e-3, 0.3, 1, 2, 7.9, 8.1, 20, 1e3, 1e6, 1e8, 1e10, 1e15)
TRIALS = {"binomial_12": 12.0, "binomial_huge": 1e10, "binomial_large": 1e4, "beta_binomial": 40.0}
AT_ZERO = SimpleNamespace(logpdf=lambda _, mu, theta: dist.negative_binomial.logzero(mu, theta))


def binomial(trials):
    return lambda y, p: (
        y * mp.log(p) + (trials - y) * mp.log1p(-p) - log_beta(y + 1, trials - y + 1) - mp.log(trials + 1)
    )


def module_of(name):
    return (
        AT_ZERO
        if name == "negative_binomial_zero"
        else getattr(dist, "binomial" if name.startswith("binomial") else name.split()[0])
    )


def beta_binomial(y, mu, phi):
    a, b = mu * phi, (1 - mu) * phi
    return log_beta(y + a, 40 - y + b) - log_beta(a, b) - log_beta(y + 1, 41 - y) - mp.log(41)


def beta_binomial_tails(y, mu, phi):
    masses = [mp.binomial(40, k) * mp.rf(mu * phi, k) * mp.rf((1 - mu) * phi, 40 - k) for k in range(41)]
    lower, upper = mp.fsum(masses[: int(y) + 1]), mp.fsum(masses[int(y) + 1 :])
    return both(min(lower, upper) / (lower + upper), lower < upper)


@functools.cache
def tweedie_series(y, phi, power):
    """Over every term that is within 1e-30 of the largest. Which those are depends only on the rounded arguments."""
    shape, peak = (2 - power) / (power - 1), round(float(y ** (2 - power) / (phi * (2 - power))) + 0.123)
    z = shape * mp.log(y / (power - 1)) - (1 + shape) * mp.log(phi) - mp.log(2 - power)
    reach = int(12.123 * np.sqrt(peak * float(power - 1)) + 28.123 * float(power - 1) + 4)
    counts = range(max(peak - reach, 1), peak + reach)
    return mp.log(mp.fsum(mp.exp(j * z - mp.loggamma(j + 1) - mp.loggamma(j * shape)) for j in counts) / y)


def tweedie(y, mu, phi, p):
    return (y * mu ** (1 - p) / (1 - p) - mu ** (2 - p) / (2 - p)) / phi + (tweedie_series(y, phi, p) if y else 0)


# name: links, reference, points (y, *parameters)
DENSITIES = {
    "normal": (
        ("identity", "log"),
        lambda y, mu, sigma: -(((y - mu) / sigma) ** 2) / 2 - mp.log(sigma * mp.sqrt(2 * mp.pi)),
        grid([-1e6, 0, 2.5], [0, 1e5], [1e-30, 0.7, 1e30]),
    ),
    "student_t": (
        ("identity", "log", "log"),
        lambda y, mu, sigma, df: (
            -(df + 1) / 2 * mp.log1p(((y - mu) / sigma) ** 2 / df) - log_beta(df / 2, 0.5) - mp.log(sigma * mp.sqrt(df))
        ),
        grid([-1e9, -40, 0, 1e-5, 0.9, 6], [0], [1.5], SIZES),
    ),
    "poisson": (
        ("log",),
        lambda y, mu: y * mp.log(mu) - mu - mp.loggamma(y + 1),
        grid([0, 1, 2.5, 7, 8, 9, 170, 1e9], [1e-100, 1e-8, 0.9, 8.3, 1e4, 1e100])
        + around([30, 1e3, 1e8, 1e15], np.sqrt, ZS, whole=True),
    ),
    "binomial_12": (("logit",), binomial(12), grid([0, 1, 6, 11, 12], [1e-40, 1e-9, 0.1, 0.5, 0.93, 1 - 1e-12])),
    "binomial_huge": (
        ("logit",),
        binomial(10**10),
        [(y, mu / 1e10) for y, mu in around([3, 1e4, 4e9], np.sqrt, ZS, whole=True)],
    ),
    "gamma": (
        ("log", "log"),
        lambda y, mu, a: a * mp.log(a * y / mu) - a * y / mu - mp.loggamma(a) - mp.log(y),
        grid([1e-60, 1e-3, 1.85, 2.5, 1e8], [2], SIZES)
        + [(*point, a) for a in (50, 1e6, 1e12) for point in around([1], lambda _, a=a: a**-0.5, ZS)],
    ),
    "inverse_gaussian": (
        ("log", "log"),
        lambda y, mu, phi: -((y - mu) ** 2) / (2 * phi * mu**2 * y) - mp.log(2 * mp.pi * phi * y**3) / 2,
        grid([1e-9, 0.5, 2.1, 1e7], [1e-4, 2, 1e6], [1e-10, 0.4, 1e8]),
    ),
    "negative_binomial": (
        ("log", "log"),
        lambda y, mu, t: t * mp.log(t / (t + mu)) + y * mp.log(mu / (t + mu)) - log_beta(t, y + 1) - mp.log(t + y),
        grid([0, 1, 7, 40, 1e4, 1e9], [1e-30, 1e-3, 3, 41.5, 1.01e4, 1e9 + 2e4], SIZES),
    ),
    "negative_binomial_zero": (
        ("log", "log"),
        lambda _, mu, theta: -theta * mp.log1p(mu / theta),
        grid([0], [1e-30, 1e-3, 0.79, 0.82, 3, 41.5, 1.01e4, 1e9], SIZES),
    ),
    "beta": (
        ("logit", "log"),
        lambda y, mu, phi: (
            (mu * phi - 1) * mp.log(y) + ((1 - mu) * phi - 1) * mp.log1p(-y) - log_beta(mu * phi, (1 - mu) * phi)
        ),
        grid([1e-30, 0.02, 0.5, 0.52, 1 - 1e-10], [1e-12, 0.03, 0.5, 1 - 1e-9], (4, 6, 16, *SIZES)),
    ),
    "beta_binomial": (
        ("logit", "log"),
        beta_binomial,
        grid([0, 1, 19, 40], [1e-12, 0.03, 0.5, 1 - 1e-9], SIZES),
    ),
    "tweedie": (
        ("log", "log", "power"),
        tweedie,
        grid([0, 1e-30, 2.1], [1e-6, 2], [1e4, 0.7], [1.02, 1.5, 1.97])
        # Each side of where the series becomes an integral, and beyond.
        + [
            (1, 1.1, 1 / (count * (2 - p)), p)
            for p, edge in ((1.1, 25.6), (1.5, 15), (1.97, 29.1))
            for count in (0.99 * edge, 1.01 * edge, 120)
        ],
    ),
    # Where no row has a large count, a shorter form serves.
    "tweedie few": (("log", "log", "power"), tweedie, grid([0, 1e-30, 2.1], [2], [1e4, 1.2], [1.02, 1.5, 1.97])),
    "weibull": (
        ("log", "log"),
        lambda y, scale, k: mp.log(k / y) + k * mp.log(y / scale) - (y / scale) ** k,
        grid([1e-30, 1.9, 50], [2], [0.01, 1, 30]),
    ),
    "categorical": (
        ("identity",) * 3,
        lambda y, *etas: -mp.log1p(sum(mp.exp(eta - etas[int(y)]) for k, eta in enumerate(etas) if k != y)),
        grid([0, 1, 2], [0], [-800, -30, 0, 1.5, 800], [0, 2, 40]),
    ),
}
TAILS = {
    "normal": (
        ("identity", "log"),
        lambda y, mu, sigma: both(mp.ncdf(-abs(y - mu) / sigma), y < mu),
        grid([-1e8, -1e5, -1e3, -37.6, -20.1, -10.1, -9.9, -3, 0, 0.5, 7.9, 9.9, 10.1, 30, 1e4], [0], [1]),
    ),
    "student_t": (
        ("identity", "log", "log"),
        student_tails,
        grid([-1e9, -40, -3, 0, 1e-5, 0.9, 9], [0], [1.5], [0.05, 1, 4.5, 60, 1e6, 1e15]),
    ),
    "poisson": (
        ("log",),
        lambda y, mu: gamma_tails(y + 1, mu)[::-1],
        grid([0, 1, 7, 170], [1e-60, 1e-3, 0.9, 8.3, 1e4, 1e30]) + around([30, 1e5], np.sqrt, ZS, whole=True),
    ),
    "binomial_12": (
        ("logit",),
        lambda y, p: beta_tails(12 - y, y + 1, 1 - p),
        grid([0, 1, 6, 11], [1e-20, 0.1, 0.5, 0.93, 1 - 1e-12]),
    ),
    "binomial_large": (
        ("logit",),
        lambda y, p: beta_tails(10**4 - y, y + 1, 1 - p),
        [(y, mu / 1e4) for y, mu in around([3, 4e3], np.sqrt, ZS[:-1], whole=True)],
    ),
    "gamma": (
        ("log", "log"),
        lambda y, mu, a: gamma_tails(a, a * y / mu),
        grid([1e-60, 1e-3, 1.85, 5, 2500, 1e8], [2], [1e-3, 0.3, 1, 7.9, 1e3])
        + [(*point, a) for a in (50, 1e5) for point in around([1], lambda _, a=a: a**-0.5, ZS)],
    ),
    "inverse_gaussian": (
        ("log", "log"),
        inverse_gaussian_tails,
        grid([1e-6, 0.5, 2, 2.1, 30, 1e3], [2], [1e-8, 1e-2, 0.4, 50]),
    ),
    "negative_binomial": (
        ("log", "log"),
        lambda y, mu, theta: beta_tails(theta, y + 1, theta / (theta + mu)),
        grid([0, 7, 1e3], [1e-9, 3, 1.01e3, 1e7], [1e-3, 0.3, 8.1, 1e3, 1e8, 1e15]),
    ),
    "beta": (
        ("logit", "log"),
        lambda y, mu, phi: beta_tails(mu * phi, (1 - mu) * phi, y),
        grid([1e-30, 0.02, 0.5, 0.52, 1 - 1e-10], [0.03, 0.5, 0.99], [0.1, 4, 16, 1e4]),
    ),
    "beta_binomial": (("logit", "log"), beta_binomial_tails, grid([0, 19, 39], [1e-3, 0.5, 0.9], [0.01, 4, 1e4])),
    "weibull": (
        ("log", "log"),
        lambda y, scale, k: (mp.log(-mp.expm1(-((y / scale) ** k))), -((y / scale) ** k)),
        grid([1e-30, 1.9, 5], [2], [0.01, 1, 5]),
    ),
    "lognormal": (
        ("log", "log"),
        lambda y, median, sigma: both(mp.ncdf(-abs(mp.log(y / median)) / sigma), y < median),
        grid([1e-30, 1.9, 1e30], [2], [0.01, 1, 30]),
    ),
    "loglogistic": (
        ("log", "log"),
        lambda y, median, k: (-mp.log1p((median / y) ** k), -mp.log1p((y / median) ** k)),
        grid([1e-30, 1.9, 1e30], [2], [0.01, 1, 5]),
    ),
}


def exact_derivatives(function, etas):
    """Value, gradient and Hessian of each output, by central differences in many digits."""
    step, unit = mp.mpf(10) ** -22, np.eye(len(etas), dtype=int)

    def at(direction):
        return np.array(
            function([mp.mpf(eta) + step * int(k) for eta, k in zip(etas, direction, strict=True)]), ndmin=1
        )

    here, up, down = at(0 * unit[0]), [at(e) for e in unit], [at(-e) for e in unit]
    bend = [u + d - 2 * here for u, d in zip(up, down, strict=True)]
    hessian = np.empty((len(etas), len(etas), len(here)), dtype=object)
    for i, j in itertools.combinations_with_replacement(range(len(etas)), 2):
        mixed = (
            bend[i] if i == j else (at(unit[i] + unit[j]) + at(-unit[i] - unit[j]) - 2 * here - bend[i] - bend[j]) / 2
        )
        hessian[i, j] = hessian[j, i] = mixed / step**2
    gradient = [(u - d) / (2 * step) for u, d in zip(up, down, strict=True)]
    return [np.array(part, dtype=float) for part in (here, gradient, hessian)]


def compare(name, table, outputs, rtol, atol):
    links, reference, points = table[name]
    module = module_of(name)
    y, *parameters = np.array(points, dtype=float).T
    etas = np.array([LINKS[link].forward(values) for link, values in zip(links, parameters, strict=True)])

    def ours(shift, y, etas):
        values = [LINKS[link].inverse(eta + shift[k]) for k, (link, eta) in enumerate(zip(links, etas, strict=True))]
        trials = [TRIALS[name]] if name in TRIALS else []
        return jnp.stack([getattr(module, output)(y, *values, *trials) for output in outputs], axis=-1)

    orders = [ours, jax.jacfwd(ours), jax.jacfwd(jax.jacfwd(ours))]
    found = jax.jit(lambda *a: [order(*a) for order in orders])(np.zeros(len(links)), y, etas)
    value, gradient, hessian = (np.moveaxis(np.asarray(part), 1, -1) for part in found)
    wrong = []
    for row, point in enumerate(points):

        def theirs(at, row=row):
            return reference(mp.mpf(y[row]), *(INVERSES[link](eta) for link, eta in zip(links, at, strict=True)))

        f, g, h = exact_derivatives(theirs, etas[:, row])
        # Rounding a parameter moves each order by the next one, and no formula can undo that.
        rounding = 4 * EPS * (1 + np.abs(etas[:, row, None]))
        moved = [
            (rounding * abs(g)).sum(0),
            (rounding * abs(h)).sum(1),
            rounding.max() * (abs(h).sum(0) + abs(h).sum(1)[:, None]),
        ]
        for order, (got, want) in enumerate([(value[row], f), (gradient[row], g), (hessian[row], h)]):
            allowed = rtol[order] * abs(want) + moved[order] + atol(order, point, f) + 1e-300
            if not (abs(got - want) <= allowed).all():
                wrong.append(f"order {order} at {point}: {got.ravel()} is off by {(got - want).ravel()}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", DENSITIES)
def test_density(name):
    # A slope in theta or df is as small as 1 / theta, and must keep its digits even so.
    vanishing = name in ("student_t", "negative_binomial", "negative_binomial_zero", "beta_binomial")
    terms = 40 * 39 / 2 if name == "beta_binomial" else 1  # its slope is a difference of sums over pairs of trials
    compare(
        name,
        DENSITIES,
        ["logpdf"],
        (1e-12, 1e-10, 1e-9),
        lambda order, point, f: (1e-13 + EPS * abs(f)) / max(1, vanishing * order and point[-1] / terms),
    )


@pytest.mark.parametrize("name", TAILS)
def test_both_log_tails(name):
    # The log of a probability near one is tiny, and the allowance shrinks with it. A slope that is far smaller
    # than the value is only good to the value's rounding.
    compare(
        name,
        TAILS,
        ["logcdf", "logsf"],
        (1e-10, 1e-9, 1e-8),
        lambda order, _, f: 1e-11 * np.minimum(1, abs(f)) + 1e-14 * abs(f),
    )


def exact_third_derivatives(function, etas):
    """By a central difference in each of three directions, in many digits."""
    step, unit = mp.mpf(10) ** -20, np.eye(len(etas), dtype=int)
    at = functools.cache(lambda shift: function([mp.mpf(eta) + step * k for eta, k in zip(etas, shift, strict=True)]))
    corners, third = list(itertools.product((1, -1), repeat=3)), np.empty((len(etas),) * 3)
    for axes in np.ndindex(third.shape):
        terms = [int(np.prod(signs)) * at(tuple((signs @ unit[list(axes)]).tolist())) for signs in corners]
        third[axes] = sum(terms) / (2 * step) ** 3
    return third


@pytest.mark.parametrize(
    ("name", "output"),
    [*((name, "logpdf") for name in DENSITIES), *itertools.product(["normal", "poisson"], ["logcdf", "logsf"])],
)
def test_third_derivatives(name, output):
    """Laplace's approximation takes them beside the Hessian, so that is what their error is measured against."""
    links, reference, points = (DENSITIES if output == "logpdf" else TAILS)[name]
    module = module_of(name)
    points = points[:: 1 + 4 * (len(points) > 100)]
    y, *parameters = np.array(points, dtype=float).T
    etas = tuple(LINKS[link].forward(values) for link, values in zip(links, parameters, strict=True))

    def ours(at):
        values = [LINKS[link].inverse(eta) for link, eta in zip(links, at, strict=True)]
        return getattr(module, output)(y, *values, *([TRIALS[name]] if name in TRIALS else []))

    found = np.reshape(jax.jit(lambda at: third_derivatives(ours, at)[0])(etas), (-1, len(links), len(y)))
    wrong = []
    for row, point in enumerate(points):

        def theirs(at, row=row):
            value = reference(mp.mpf(y[row]), *(INVERSES[link](eta) for link, eta in zip(links, at, strict=True)))
            return value if output == "logpdf" else value[output == "logsf"]

        at = [eta[row] for eta in etas]
        want = exact_third_derivatives(theirs, at).reshape(-1, len(links))
        value, _, hessian = exact_derivatives(theirs, at)
        allowed = 1e-8 * abs(want).max() + 1e-10 * abs(hessian).max() + 1e-13 + EPS * abs(value)
        if not (abs(found[..., row] - want) <= allowed).all():
            wrong.append(f"at {point}: {found[..., row].ravel()} is off by {(found[..., row] - want).ravel()}")
    assert not wrong, "\n".join(wrong)
