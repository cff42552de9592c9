"""The level and power of each test of `check()`, by simulation.

    python tests/inference/check_levels.py [replicates] [family ...]

For each family and design it prints the percentage of samples in which a test rejects: under the true model, under the
departure that the test names, and under a departure that should leave it alone.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import likreg as lr

DESIGNS = [(50, 2), (50, 10), (300, 2), (300, 30)]  # rows and coefficients
TRIALS = 10
expit = special.expit


@lr.family(rate="positive", mean=lambda rate: rate, variance=lambda rate: rate * (1 + rate), discrete=True,
           cdf=lambda y, rate: 1 - (rate / (1 + rate)) ** (y + 1))  # fmt: skip
def geometric(y, rate):
    return y * lr.dist.log(rate) - (y + 1) * lr.dist.log(1 + rate)


def negative_binomial(u, mu, theta):
    return stats.nbinom.ppf(u, theta, theta / (theta + mu))


def count(u, mu, mixing):
    """A Poisson count, or a negative binomial one if its rate has the squared CV `mixing`."""
    return negative_binomial(u, mu, 1 / mixing) if mixing else stats.poisson.ppf(u, mu)


def positive_count(u, mu, mixing):
    zero = (1 + mixing * mu) ** (-1 / mixing) if mixing else np.exp(-mu)
    return count(zero + u * (1 - zero), mu, mixing)


def with_zeros(u, share, draw):
    return np.where(u < share, 0, draw(np.clip((u - share) / (1 - share), 1e-9, 1)))


def proportion(u, p, mixing):
    size = 3 / (mixing or 1)
    k = stats.betabinom.ppf(u, TRIALS, p * size, (1 - p) * size) if mixing else stats.binom.ppf(u, TRIALS, p)
    return k / TRIALS


def level(u, etas):
    return (u[:, None] > special.softmax(np.column_stack(etas), axis=1).cumsum(axis=1)).sum(axis=1)


def surges(n, s):
    """A tail that no negative binomial has: every 25th rate is six times as high."""
    return np.where((np.arange(n) % 25 == 0) & (s > 0), 6, 1)


def rate(eta):
    return np.exp(1.2 + eta)


# Each gives the family, and the response from a uniform u, the predictor and s: a scale, or a count's extra mixing.
MEASUREMENTS = {
    "normal": ("normal", lambda u, eta, s: eta + 0.5 * s * special.ndtri(u)),
    "student_t": ("student_t", lambda u, eta, s: eta + 0.4 * s * special.stdtrit(5, u)),
    "gamma": ("gamma", lambda u, eta, s: np.exp(eta) * special.gammaincinv(5 / s**2, u) * s**2 / 5),
    "inverse_gaussian": (
        "inverse_gaussian",
        lambda u, eta, s: stats.invgauss.ppf(u, np.exp(eta) * s**2 / 8, scale=8 / s**2),
    ),
    "beta": ("beta", lambda u, eta, s: special.betaincinv(expit(eta) * 20 / s**2, expit(-eta) * 20 / s**2, u)),
    "censored": (lr.censored("normal", left=-0.4), lambda u, eta, s: np.maximum(eta + s * special.ndtri(u) / 2, -0.4)),
}
COUNTS = {
    "poisson": ("poisson", lambda u, eta, s: count(u, rate(eta), s)),
    "sparse_poisson": ("poisson", lambda u, eta, s: count(u, rate(eta - 2), s)),
    "quasipoisson": ("quasipoisson", lambda u, eta, s: 2 * count(u, rate(eta), s)),
    "grouped_binomial": ("binomial", lambda u, eta, s: proportion(u, expit(eta - 0.7), s)),
    "quasibinomial": ("quasibinomial", lambda u, eta, s: proportion(u, expit(eta - 0.7), s + 0.3)),
    "negative_binomial": ("negative_binomial", lambda u, eta, s: count(u, rate(eta) * surges(len(u), s), 0.3)),
    "zero_inflated_poisson": (
        "zero_inflated_poisson",
        lambda u, eta, s: with_zeros(u, 0.25, lambda v: count(v, rate(eta), s)),
    ),
    "zero_inflated_negative_binomial": (
        "zero_inflated_negative_binomial",
        lambda u, eta, s: with_zeros(u, 0.25, lambda v: count(v, rate(eta) * surges(len(u), s), 0.3)),
    ),
    "hurdle_poisson": (
        "hurdle_poisson",
        lambda u, eta, s: with_zeros(u, 0.25, lambda v: positive_count(v, rate(eta), s)),
    ),
    "truncated": (lr.truncated("poisson", left=0), lambda u, eta, s: positive_count(u, rate(eta), s)),
    "users": (geometric, lambda u, eta, s: count(u, rate(eta), 1 + 2 * s)),
}
CATEGORIES = {
    "binomial": ("binomial", lambda u, eta, s: 1.0 * (u < expit(2 * eta))),
    "ordinal": ("ordinal", lambda u, eta, s: np.digitize(2 * eta + s * special.logit(u), [-0.8, 0.8])),
    "multinomial": ("multinomial", lambda u, eta, s: level(u, [0 * eta, 2 * eta, -2 * eta])),
}
FAMILIES = MEASUREMENTS | COUNTS | CATEGORIES
NAMED = {
    "curved": "linearity",
    "serial": "independence",
    "spread": "constant variance",
    "skewed": "distribution",
    "mixed": "overdispersion",
    "zeros": "excess zeros",
    "fanned": "proportional odds",
}


def departures(name):
    extra = ["spread", "skewed"] if name in MEASUREMENTS else ["mixed", "zeros"] if name in COUNTS else []
    extra += ["fanned"] * (name == "ordinal")
    return ["none", "curved", "serial", *(each for each in extra if (name, each) != ("truncated", "zeros"))]


def sample(rng, name, departure, n, p):
    """A design whose first column alone matters, and a response with one departure from the family."""
    X = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    x, z = X[:, 1], rng.normal(size=n)
    if departure == "serial":
        for i in range(1, n):
            z[i] = 0.5 * z[i - 1] + np.sqrt(0.75) * z[i]
    if departure == "skewed":
        z = (np.exp(z / 2) - 1.13) / 0.8
    u = special.ndtr(np.clip(z, -6, 6))
    eta = 0.5 * x - (0.25 * (np.minimum(x**2, 6) - 1) if departure == "curved" else 0)
    s = 0.5 * (departure == "mixed") if name in COUNTS else np.exp(0.3 * x * (departure in ("spread", "fanned")))
    y = FAMILIES[name][1](u, eta, s)
    return X, y * (rng.random(n) > 0.2) if departure == "zeros" else y


def rejections(name, departure, n, p, replicates, seed=0):
    """The share of samples in which each test rejects, among those that could be fitted."""
    rng, found = np.random.default_rng(seed), []
    options = {"link": "log"} if name in ("gamma", "inverse_gaussian") else {}
    if name in ("grouped_binomial", "quasibinomial"):
        options = {"weights": np.full(n, TRIALS)}
    for _ in range(replicates):
        X, y = sample(rng, name, departure, n, p)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lr.LikregWarning)
            try:
                fit = lr.fit(X[:, 1:] if name == "ordinal" else X, y, FAMILIES[name][0], **options)
            except lr.LikregError:
                continue
        found.append(fit.check().table.p_value.to_dict())
    return (pd.DataFrame(found) < 0.05).mean().rename({"normality": "distribution"})


def report(name, replicates):
    """Each test's level in each design. Then, with two coefficients, its power and its rate under a wrong variance."""
    table = {f"{n} x {p}": rejections(name, "none", n, p, replicates) for n, p in DESIGNS}
    for n in sorted({n for n, _ in DESIGNS}):
        rates = {d: rejections(name, d, n, 2, replicates // 4) for d in departures(name)[1:]}
        table[f"power, {n}"] = pd.Series({NAMED[d]: each.get(NAMED[d]) for d, each in rates.items()}, dtype=float)
        if (other := rates.get("spread", rates.get("mixed"))) is not None:
            table[f"variance wrong, {n}"] = other.filter(["linearity", "independence", "excess zeros"])
    return (100 * pd.DataFrame(table)).dropna(how="all").to_string(na_rep="", float_format="{:.0f}".format)


if __name__ == "__main__":
    for name in sys.argv[2:] or FAMILIES:
        print(f"\n{name}\n{report(name, int(sys.argv[1]) if sys.argv[1:] else 100)}", flush=True)
