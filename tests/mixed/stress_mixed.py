"""Random mixed fits, judged by the dense normal density or by direct integration.

    python tests/mixed/stress_mixed.py [count] [first seed]

A fit passes if the independent log-likelihood agrees at its estimates, no start of a general optimiser finds a higher
one, and it warns of nothing but a boundary. Designs are small and unbalanced, with raw units, as those are hardest.
"""

import sys
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special, stats

import likreg as lr

RIGHT = {"ok", "boundary", "unbounded"}  # the last is a refusal of a model that fits every row exactly
LINEAR = ["(1 | g)", "(x | g)", "(x || g)", "(1 | h/g)", "(1 | g) + (1 | c)", "(x | g) + (1 | c)", "(x + w | g)"]
DENSITIES = {
    "binomial": lambda y, eta, _: -np.logaddexp(0, (1 - 2 * y) * eta),
    "poisson": lambda y, eta, _: y * eta - np.exp(eta) - special.gammaln(y + 1),
    "negative_binomial": lambda y, eta, k: (
        -special.betaln(y + 1, k)
        - np.log(y + k)
        - k * np.logaddexp(0, eta - np.log(k))
        - y * np.logaddexp(0, np.log(k) - eta)
    ),
    "gamma": lambda y, eta, k: k * (np.log(k * y) - eta - y * np.exp(-eta)) - np.log(y) - special.gammaln(k),
}


class Case(NamedTuple):
    """`terms` has each term's columns and group, for the standardised x and w."""

    formula: str
    table: pd.DataFrame
    family: str
    options: dict
    terms: list
    x: np.ndarray


def draw_case(seed):
    rng = np.random.default_rng(seed)
    family = rng.choice(["normal", *DENSITIES], p=[0.6, 0.15, 0.15, 0.05, 0.05])
    random = rng.choice(LINEAR) if family == "normal" else rng.choice(LINEAR[:2], p=[0.85, 0.15])
    levels = int(rng.choice([4, 6, 10, 25] if family == "normal" else [8, 15, 40]))
    sizes = 1 + rng.poisson(rng.choice([3, 6] if family != "binomial" else [5, 10]) * rng.gamma(2, 0.5, levels))
    g = np.repeat(np.arange(levels), sizes + 2 * random.count("x") + random.count("w"))
    n = len(g)
    x, w = rng.normal(size=(2, n)) + rng.choice([0, 1]) * rng.normal(size=levels)[g]
    groups = {"g": g, "h": g % max(levels // 3, 2), "c": rng.permutation(n) % rng.integers(3, 8)}
    one = np.ones(n)
    terms = {
        "(1 | g)": [([one], "g")],
        "(x | g)": [([one, x], "g")],
        "(x || g)": [([one], "g"), ([x], "g")],
        "(1 | h/g)": [([one], "h"), ([one], "g")],
        "(1 | g) + (1 | c)": [([one], "g"), ([one], "c")],
        "(x | g) + (1 | c)": [([one, x], "g"), ([one], "c")],
        "(x + w | g)": [([one, x, w], "g")],
    }[random]
    terms = [(np.column_stack(columns), groups[name]) for columns, name in terms]
    eta = 0.3 + 0.4 * x
    for columns, codes in terms:
        scale = rng.choice([0, 0.2, 1, 3, 30] if family == "normal" else [0, 0.3, 0.7, 1.5]) / columns.shape[1]
        root = np.tril(rng.normal(size=(columns.shape[1],) * 2)) if columns.shape[1] > 1 else np.ones((1, 1))
        eta = eta + (columns * (rng.normal(size=(codes.max() + 1, len(root))) @ root.T * scale)[codes]).sum(axis=1)
    y = {
        "normal": lambda: (eta + rng.normal(size=n) + rng.choice([0, 1e4])) * 10.0 ** rng.integers(-6, 7),
        "binomial": lambda: rng.binomial(1, special.expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(np.minimum(eta, 7))),
        "negative_binomial": lambda: rng.poisson(np.exp(np.minimum(eta, 6) + 1) * rng.gamma(2, 0.5, n)),
        "gamma": lambda: np.exp(eta) * rng.gamma(3, 1 / 3, n),
    }[family]()
    origin = 0 if "||" in random else rng.choice([0, 5, 2000])  # moving x changes an uncorrelated model
    table = pd.DataFrame({"y": y, "x": (x + origin) * 10.0 ** rng.integers(-4, 5), "w": w, **groups})
    options = {"reml": bool(rng.integers(2))} if family == "normal" else {"link": "log"} if family == "gamma" else {}
    return Case(f"y ~ x + {random}", table.iloc[rng.permutation(n)], str(family), options, terms, x)


def roots_of(case, entries):
    roots = []
    for columns, _ in case.terms:
        roots.append(np.zeros((columns.shape[1],) * 2))
        lower = np.tril_indices(len(roots[-1]))
        roots[-1][lower], entries = entries[: len(lower[0])], entries[len(lower[0]) :]
    return roots


def dense_normal(case):
    """The log-likelihood in the roots of the covariances over sigma^2, with the coefficients and sigma profiled out."""
    table, is_restricted = case.table.sort_index(), case.options["reml"]
    n, y = len(table), table.y.to_numpy() - table.y.mean()
    both, df = np.column_stack([np.ones(n), case.x, y]), n - 2 * is_restricted
    same = [codes[:, None] == codes for _, codes in case.terms]

    def loglik(entries):
        loadings = [columns @ root for (columns, _), root in zip(case.terms, roots_of(case, entries), strict=True)]
        factor = np.linalg.cholesky(np.eye(n) + sum(z @ z.T * mask for z, mask in zip(loadings, same, strict=True)))
        r = np.abs(np.linalg.qr(linalg.solve_triangular(factor, both, lower=True), "r").diagonal())
        restriction = is_restricted * np.log(r[0] * r[1] * table.x.std(ddof=0) / case.x.std())
        return -np.log(factor.diagonal()).sum() - restriction - df / 2 * (1 + np.log(2 * np.pi * r[2] ** 2 / df))

    return loglik


def integrated(case):
    """The log-likelihood in the intercept, the slope, the root and the log of any shape, by the trapezoid rule."""
    [(columns, codes)], y, density = case.terms, case.table.sort_index().y.to_numpy(), DENSITIES[case.family]
    q, starts = columns.shape[1], np.searchsorted(codes, np.arange(codes.max() + 1))
    unit = np.stack(np.meshgrid(*[np.linspace(-1, 1, 101 if q == 1 else 31)] * q)).reshape(q, -1)

    def loglik(p):
        z, shape = columns @ roots_of(case, p[2:])[0], np.exp(min(p[-1], 25))
        centre, axes = np.zeros((len(starts), q, 1)), np.tile(7 * np.eye(q), (len(starts), 1, 1))
        for _ in range(2 * q + 1):  # each pass lays the grid over where the last one found the mass
            v = centre + axes @ unit
            eta = (p[0] + p[1] * case.x)[:, None] + np.einsum("na,nam->nm", z, v[codes])
            logs = np.add.reduceat(density(y[:, None], eta, shape), starts) + stats.norm.logpdf(v).sum(axis=1)
            total = special.logsumexp(logs, axis=1)
            value = (total + np.linalg.slogdet(axes)[1] + q * np.log(2 / (unit.shape[1] ** (1 / q) - 1))).sum()
            mass = np.exp(logs - total[:, None])[:, None]
            centre = (v * mass).sum(axis=2, keepdims=True)
            spread = ((v - centre) * mass) @ (v - centre).transpose(0, 2, 1) + axes @ axes.transpose(0, 2, 1) / 4000
            axes = (10 if q == 1 else 8) * np.linalg.cholesky(spread)
        return value

    return loglik


def standardised(case, fit):
    """The fit's estimates as arguments of the independent log-likelihood."""
    slope, origin = np.polyfit(case.x, case.table.sort_index().x, 1)
    values, entries = fit.params.iloc[2:].drop(["sigma", "theta", "shape"], errors="ignore").to_numpy(), []
    for columns, _ in case.terms:
        q = columns.shape[1]
        own, values = values[: q * (q + 1) // 2], values[q * (q + 1) // 2 :]
        correlation = np.eye(q)
        correlation[np.triu_indices(q, 1)] = correlation[np.triu_indices(q, 1)[::-1]] = np.nan_to_num(own[q:])
        change = np.eye(q) * (slope if q == 1 and columns.std() else 1)
        if q > 1:
            change[:2, 1] = origin, slope
        sizes, vectors = np.linalg.eigh(correlation)
        root = np.linalg.qr((change @ (own[:q, None] * vectors * np.sqrt(sizes.clip(0)))).T, "r").T
        entries += list(root[np.tril_indices(q)])
    if case.family == "normal":
        return np.array(entries) / fit.params["sigma"]
    shape = np.log(fit.params.filter(["theta", "shape"]).clip(upper=1e10))
    return np.array([fit.coef @ [1, origin], fit.coef["x"] * slope, *entries, *shape])


@np.errstate(all="ignore")
def verdict(seed):
    """One of `RIGHT`, or what went wrong."""
    case = draw_case(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fit = lr.fit(case.formula, case.table, case.family, **case.options)
        except lr.LikregError as error:
            design = np.column_stack([case.x, pd.get_dummies(case.table.sort_index().g)]).astype(float)
            is_unbounded = "exactly" in str(error) and np.linalg.matrix_rank(design) == len(design)
            return "unbounded" if is_unbounded else f"failed: {error}"
    if others := [str(each.message) for each in caught if "on the boundary" not in str(each.message)]:
        return f"warned: {others[0]}"
    is_exact, at = case.family == "normal", standardised(case, fit)
    loglik, tolerance = (dense_normal(case), 1e-4) if is_exact else (integrated(case), 1e-2)
    if not abs(gap := loglik(at) - fit.loglik) < tolerance:
        return f"wrong value: by {gap:.2g}"
    rng = np.random.default_rng(seed)
    starts = [scale * rng.normal(size=len(at)) for scale in (0.1, 1, 10)] if is_exact else [at + 0.05]
    for start in starts if is_exact or case.terms[0][0].shape[1] == 1 else []:
        try:
            best = optimize.minimize(lambda p: -loglik(p), start, method="L-BFGS-B", options={"maxfun": 400})
        except (np.linalg.LinAlgError, ValueError):
            continue
        if -best.fun > loglik(at) + tolerance / 10:
            return f"false maximum: by {-best.fun - fit.loglik:.2g}"
    if not (fit.se[fit.coef.index] > 0).all():
        return "no standard error"
    return "boundary" if caught else "ok"


if __name__ == "__main__":
    count, first = [*map(int, sys.argv[1:]), 1000, 0][0], int(sys.argv[2]) if len(sys.argv) > 2 else 0
    tally = Counter()
    for seed in range(first, first + count):
        tally[(found := verdict(seed)).partition(":")[0]] += 1
        if found not in RIGHT:
            case = draw_case(seed)
            print(seed, case.family, case.formula, case.options, len(case.table), found, flush=True)
    print(dict(tally))
    sys.exit(bool(tally.keys() - RIGHT))
