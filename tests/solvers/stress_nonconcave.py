"""Random small fits of likelihoods that are not concave, each judged against the best of many SciPy starts.

    python tests/solvers/stress_nonconcave.py [FITS] [FIRST_SEED]

The reference is the highest proper maximum that L-BFGS-B finds in SciPy's densities, from the truth and from `STARTS`
random points. A fit passes if its log-likelihood is at least that, less `TOLERANCE`. An error passes only if SciPy
finds no proper maximum, or a bounded likelihood that is highest at infinity. An end point is not proper if
- it is a spike: a scale is under 1/20 of its true value, a t has df < 0.3, a mixture's component holds no more rows
  than the model has parameters, or a GEV's shape is outside (-0.9, 2); or
- it is at infinity: a skew-normal's |alpha|, or a binary or count model's |predictor| in the median row, passes 25.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr
from scipy import optimize, special

import likreg as lr

STARTS = 24
TOLERANCE = 1e-3
SPIKE = np.log(1 / 20)  # every true scale is one
FAR = 25
normal = lr.dist.normal.logpdf


@lr.family(xi="real", omega="positive", alpha="real")
def skew_normal(y, xi, omega, alpha):
    return np.log(2) + normal(y, xi, omega) + log_ndtr(alpha * (y - xi) / omega)


@lr.family(mu="real", scale="positive")
def cauchy(y, mu, scale):
    return -jnp.log(np.pi * scale) - jnp.log1p(((y - mu) / scale) ** 2)


@lr.family(mu="real", sigma="positive")
def contaminated(y, mu, sigma):
    return jnp.logaddexp(np.log(0.9) + normal(y, mu, sigma), np.log(0.1) + normal(y, mu, 10 * sigma))


@lr.family(mu="real", sv="positive", su="positive")
def frontier(y, mu, sv, su):
    s = jnp.sqrt(sv**2 + su**2)
    return np.log(2) + normal(y, mu, s) + log_ndtr(-(y - mu) * su / sv / s)


@lr.family(mu="real", sigma="positive", shift="real", share="unit")
def shifted_mixture(y, mu, sigma, shift, share):
    return jnp.logaddexp(jnp.log1p(-share) + normal(y, mu, sigma), jnp.log(share) + normal(y, mu + shift, sigma))


@lr.family(mu="real", sigma="positive", xi="real")
def gev(y, mu, sigma, xi):
    z = (y - mu) / sigma
    small = jnp.abs(xi) < 1e-6
    t = jnp.where(small, z - xi * z**2 / 2 + xi**2 * z**3 / 3, jnp.log1p(xi * z) / jnp.where(small, 1.0, xi))
    return -jnp.log(sigma) - (1 + xi) * t - jnp.exp(-t)


def mixture(p, y):
    first, second = (normal(y, p["mu"][k], p["sigma"][k]) for k in range(2))
    return jnp.logaddexp(jnp.log1p(-p["share"]) + first, jnp.log(p["share"]) + second)


def cauchy_line(p, data):
    return cauchy(data["y"], data["x"] @ p["b"], p["scale"])


@dataclass
class Case:
    """`terms` gives each row's log-likelihood by SciPy, from coordinates like `truth`."""

    fit: Callable
    terms: Callable
    truth: np.ndarray
    is_spike: Callable = lambda p: False
    is_infinite: Callable = lambda p: False


def _normal(y, mu, log_sigma):
    return -0.5 * ((y - mu) / np.exp(log_sigma)) ** 2 - log_sigma - 0.5 * np.log(2 * np.pi)


def _t(r, log_sigma, log_df):
    df = np.exp(min(log_df, 14))
    kernel = -(df + 1) / 2 * np.log1p((r / np.exp(log_sigma)) ** 2 / df)
    return kernel - special.betaln(df / 2, 0.5) - np.log(df) / 2 - log_sigma


def _negative_binomial(y, eta, log_theta):
    theta, mu = np.exp(np.clip(log_theta, -20, 12)), np.exp(eta)
    return -special.betaln(y + 1, theta) - np.log(y + theta) - theta * np.log1p(mu / theta) - y * np.log1p(theta / mu)


def _design(rng, n=None, width=None):
    n, width = n or int(np.exp(rng.uniform(np.log(40), np.log(300)))), width or rng.integers(1, 4)
    return np.column_stack([np.ones(n), rng.normal(size=(n, width))]), rng.normal(size=width + 1), n


def _bad_leverage(rng, x, y):
    """Move up to 15% of the rows far out in the predictors, and off the line."""
    bad = rng.integers(0, len(y) * 0.15)
    towards = rng.normal(size=x.shape[1] - 1)
    x[:bad, 1:] = rng.uniform(4, 12) * towards / np.linalg.norm(towards) + 0.5 * rng.normal(size=(bad, len(towards)))
    y[:bad] = rng.normal(0, 25) + rng.normal(size=bad)


def _regression(family, x, y, terms, truth, link=None, **rules):
    """A case whose `terms` take the predictor, and then the other coordinates."""
    k = x.shape[1]
    return Case(lambda: lr.fit(x, y, family, link=link), lambda p: terms(x @ p[:k], *p[k:]), np.array(truth), **rules)


def _skew_normal(rng):
    (x, b, n), alpha = _design(rng), rng.choice([0, 1, -2, 4])
    y = x @ b + (alpha * np.abs(rng.normal(size=n)) + rng.normal(size=n)) / np.hypot(1, alpha)

    def terms(eta, s, a):
        return np.log(2) + _normal(y, eta, s) + special.log_ndtr(a * (y - eta) / np.exp(s))

    return _regression(skew_normal, x, y, terms, [*b, 0, alpha], is_infinite=lambda p: abs(p[-1]) > FAR)


def _student_t(rng):
    (x, b, n), df = _design(rng), rng.choice([2, 5, 50])
    _bad_leverage(rng, x, y := x @ b * 3 + rng.standard_t(df, n))
    rule = {"is_spike": lambda p: p[-2] < SPIKE or p[-1] < np.log(0.3)}
    return _regression("student_t", x, y, lambda eta, s, d: _t(y - eta, s, d), [*b * 3, 0, 1], **rule)


def _cauchy(rng):
    x, b, n = _design(rng)
    _bad_leverage(rng, x, y := x @ b * 3 + rng.standard_t(2, n))
    return _regression(cauchy, x, y, lambda eta, s: _t(y - eta, s, 0), [*b * 3, 0])


def _cauchy_by_mle(rng):
    x, b, n = _design(rng, 60, 1)  # one shape, so that it is compiled once
    _bad_leverage(rng, x, y := x @ b * 3 + rng.standard_t(2, n))
    start, data = {"b": np.zeros(2), "scale": y.std()}, {"x": x, "y": y}
    return Case(
        lambda: lr.mle(cauchy_line, start, data, constraints={"scale": "positive"}),
        lambda p: _t(y - x @ p[:2], p[2], 0),
        np.array([*b * 3, 0]),
    )


def _contaminated(rng):
    x, b, n = _design(rng)
    _bad_leverage(rng, x, y := x @ b * 3 + rng.normal(size=n))

    def terms(eta, s):
        return np.logaddexp(np.log(0.9) + _normal(y, eta, s), np.log(0.1) + _normal(y, eta, s + np.log(10)))

    return _regression(contaminated, x, y, terms, [*b * 3, 0])


def _frontier(rng):
    (x, b, n), su = _design(rng), rng.choice([0.3, 1, 2])
    y = x @ b + rng.normal(size=n) - su * np.abs(rng.normal(size=n))

    def terms(eta, v, u):
        s = np.logaddexp(2 * v, 2 * u) / 2
        return np.log(2) + _normal(y, eta, s) + special.log_ndtr(-(y - eta) * np.exp(u - v - s))

    return _regression(frontier, x, y, terms, [*b, 0, np.log(su)], is_infinite=lambda p: p[-1] - p[-2] > np.log(FAR))


def _shifted_mixture(rng):
    (x, b, n), shift, share = _design(rng), rng.choice([-5, 2, 3]), rng.uniform(0.1, 0.5)
    y = x @ b + shift * (rng.random(n) < share) + rng.normal(size=n)

    def terms(eta, s, d, w):
        return np.logaddexp(special.log_expit(-w) + _normal(y, eta, s), special.log_expit(w) + _normal(y, eta + d, s))

    rule = {"is_spike": lambda p: n * special.expit(-abs(p[-1])) <= len(p)}
    return _regression(shifted_mixture, x, y, terms, [*b, 0, shift, special.logit(share)], **rule)


def _mixture(rng):
    n, gap, share = 150, rng.uniform(2, 6), rng.uniform(0.15, 0.5)
    y = rng.normal(size=n) + gap * (rng.random(n) < share)
    start = {"mu": np.sort(rng.choice(y, 2, replace=False)), "sigma": np.full(2, y.std()), "share": 0.5}
    return Case(
        lambda: lr.mle(mixture, start, y, constraints={"sigma": "positive", "share": "unit"}),
        lambda p: np.logaddexp(
            special.log_expit(-p[4]) + _normal(y, p[0], p[2]), special.log_expit(p[4]) + _normal(y, p[1], p[3])
        ),
        np.array([0, gap, 0, 0, special.logit(share)]),
        is_spike=lambda p: min(p[2:4]) < SPIKE or n * special.expit(-abs(p[4])) <= len(p),
    )


def _runs_off(x):
    return lambda p: np.median(np.abs(x @ p[: x.shape[1]])) > FAR


def _zero_inflated(rng):
    (x, b, n), theta, zero = _design(rng), rng.choice([0.7, 3, 50]), rng.choice([0.05, 0.3, 0.6])
    b = b / 2 + np.eye(len(b))[0]
    y = 1.0 * rng.poisson(np.exp(x @ b) * rng.gamma(theta, 1 / theta, n)) * (rng.random(n) > zero)

    def terms(eta, t, z):
        counts = special.log_expit(-z) + _negative_binomial(y, eta, t)
        return np.where(y == 0, np.logaddexp(special.log_expit(z), counts), counts)

    truth = [*b, np.log(theta), special.logit(zero)]
    return _regression("zero_inflated_negative_binomial", x, y, terms, truth, is_infinite=_runs_off(x))


TRUNCATED = lr.truncated("negative_binomial", left=0)


def _truncated(rng):
    x, b, n = _design(rng)
    y = np.ceil(np.exp(rng.normal(x @ b / 3, rng.choice([0.7, 1.3]))))

    def terms(eta, t):
        theta = np.exp(np.clip(t, -20, 12))
        return _negative_binomial(y, eta, t) - np.log(-np.expm1(-theta * np.log1p(np.exp(eta) / theta)))

    return _regression(TRUNCATED, x, y, terms, [*b / 3, 0])


def _gev(rng):
    (x, b, n), xi = _design(rng), rng.choice([-0.3, 0.1, 0.5])
    y = x @ b + (rng.exponential(size=n) ** -xi - 1) / xi

    def terms(eta, s, shape):
        t = np.log1p(shape * (y - eta) / np.exp(s)) / shape
        return -s - (1 + shape) * t - np.exp(-t)

    return _regression(gev, x, y, terms, [*b, 0, xi], is_spike=lambda p: p[-2] < SPIKE or not -0.9 < p[-1] < 2)


def _cauchit(rng):
    x, b, n = _design(rng)
    y = 1.0 * (x @ b * 2 + rng.standard_cauchy(n) > 0)
    x[: rng.integers(0, n * 0.1), 1:] *= -6

    def terms(eta):
        return np.log(np.arctan2(1, (1 - 2 * y) * eta) / np.pi)

    return _regression("binomial", x, y, terms, b * 2, link="cauchit", is_infinite=_runs_off(x))


MODELS = [
    _skew_normal,
    _student_t,
    _cauchy,
    _cauchy_by_mle,
    _contaminated,
    _frontier,
    _shifted_mixture,
    _mixture,
    _zero_inflated,
    _truncated,
    _gev,
    _cauchit,
]


def draw(seed):
    return MODELS[seed % len(MODELS)](np.random.default_rng(seed))


@np.errstate(all="ignore")
def reference(seed):
    """SciPy's highest proper maximum, and its highest value at infinity. Each is -inf if there is none."""
    case, rng = draw(seed), np.random.default_rng([seed, 1])
    proper = infinite = -np.inf

    def loss(p):
        value = -case.terms(p).sum()
        return value if np.isfinite(value) else 1e10

    for k in range(STARTS + 1):
        start = case.truth * (k % 2 == 0) + rng.normal(size=len(case.truth)) * (k and rng.choice([0.3, 1, 2]))
        found = optimize.minimize(loss, start, method="L-BFGS-B", options={"maxiter": 200, "ftol": 1e-12})
        if found.fun == 1e10 or case.is_spike(found.x):
            continue
        if case.is_infinite(found.x):
            infinite = max(infinite, -found.fun)
        elif np.abs(found.jac).max() < 0.01:
            proper = max(proper, -found.fun)
    return proper, infinite


def judge(seed, proper, infinite):
    """What is wrong with the fit, if anything."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lr.LikregWarning)
        try:
            loglik = draw(seed).fit().loglik
        except lr.ConvergenceError as error:
            return None if infinite >= proper else str(error)
    return None if loglik > proper - TOLERANCE else f"the log-likelihood is {proper - loglik:.4g} below SciPy's"


def main(fits=300, first=1000, reference=reference):
    missed = Counter()
    for seed in range(first, first + fits):
        if fault := judge(seed, *reference(seed)):
            missed[name := MODELS[seed % len(MODELS)].__name__[1:]] += 1
            print(f"seed {seed}, {name}: {fault}", flush=True)
    print(f"{fits - missed.total()} of {fits} fits reach SciPy's best; missed: {dict(missed)}")
    return missed.total()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
