"""Random small fits over fifteen families, their links, units and sample sizes, each judged without likreg's own code.

    python tests/solvers/stress.py [FITS] [FIRST_SEED]

A fit passes if SciPy's densities give the same log-likelihood, a zero gradient and the same curvature there (on a
boundary: no higher point nearby), and a linear programme finds no separation. An error passes if that programme
finds the separation, or if SciPy's log-likelihood confirms that there is no maximum where the search ended.
"""

import sys
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import likreg as lr

LINKS = {
    "normal": ["identity", "log", "inverse"],
    "student_t": ["identity"],
    "poisson": ["log", "identity", "sqrt"],
    "quasipoisson": ["log", "identity", "sqrt"],
    "binomial": ["logit", "probit", "cloglog", "cauchit", "log"],
    "quasibinomial": ["logit", "probit", "cloglog"],
    "gamma": ["inverse", "log", "identity"],
    "inverse_gaussian": ["inverse_square", "log", "inverse"],
    "negative_binomial": ["log"],
    "beta": ["logit"],
    "multinomial": ["logit"],
    "ordinal": ["logit", "probit"],
    "zero_inflated_poisson": ["log"],
    "zero_inflated_negative_binomial": ["log"],
    "hurdle_poisson": ["log"],
}
MODELS = [(family, link) for family, links in LINKS.items() for link in links]
INVERSE = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "sqrt": lambda eta: np.where(eta > 0, eta**2, np.nan),
    "inverse": lambda eta: 1 / eta,
    "inverse_square": lambda eta: eta**-0.5,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "cauchit": stats.cauchy.cdf,
}
TAILS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l, "cauchit": stats.cauchy}


@dataclass
class Case:
    family: str
    link: str
    table: pd.DataFrame
    x: np.ndarray
    y: np.ndarray

    def fit(self):
        return lr.fit("y ~ .", self.table, family=self.family, link=self.link)


def draw(seed):
    rng = np.random.default_rng(seed)
    family, link = MODELS[seed % len(MODELS)]
    n, width = int(np.exp(rng.uniform(np.log(10), np.log(501)))), rng.integers(1, 4)
    shapes = [
        lambda: rng.normal(size=n),
        lambda: rng.exponential(size=n) - 1,
        lambda: 1.0 * (rng.permutation(n) < 0.3 * n),
    ]
    z = np.column_stack([shapes[rng.integers(3) if k else rng.integers(2)]() for k in range(width)])
    signal = z @ rng.normal(size=width) * rng.choice([0.1, 0.5, 1.5])
    y = _response(rng, family, link, signal)
    x = (z + rng.choice([0, 0, 3, 2000], width)) * 10.0 ** rng.integers(-6, 7, width)
    table = pd.DataFrame(x, columns=[f"x{k}" for k in range(width)]).assign(y=y)
    return Case(family, link, table, x if family == "ordinal" else np.column_stack([np.ones(n), x]), y)


def _response(rng, family, link, signal):
    n, unit, mild = len(signal), 10.0 ** rng.integers(-6, 7), np.exp(np.tanh(signal))
    if family == "normal":
        return unit * (mild * 5 + rng.normal(size=n) * rng.choice([0.01, 0.5]))
    if family == "student_t":
        return unit * (signal + rng.standard_t(rng.choice([2, 5, 50]), n))
    if family == "gamma":
        return unit * rng.gamma(rng.choice([0.5, 3, 100]), mild)
    if family == "inverse_gaussian":
        return unit * rng.wald(mild, rng.choice([2, 50]))
    if family == "beta":
        mean, phi = special.expit(np.clip(signal, -2, 2)), rng.choice([8, 200])
        return rng.beta(mean * phi, (1 - mean) * phi).clip(1e-12, 1 - 1e-12)
    if "binomial" in family and "negative" not in family:
        return 1.0 * (rng.random(n) < special.expit(signal + rng.normal()))
    if family in ("multinomial", "ordinal"):
        y = np.digitize(signal + rng.logistic(size=n), [-0.7, 0.7])
        y[:3] = 0, 1, 2
        return 1.0 * y
    rate = mild * rng.choice([0.4, 3, 200])
    y = rng.poisson(rate * rng.gamma(2, 0.5, n) if "negative" in family and rng.random() < 0.7 else rate)
    return 1.0 * y * (rng.random(n) > rng.choice([0, 0.3]) if "zero" in family or "hurdle" in family else 1)


def loglik(case, params):
    """The log-likelihood by SciPy. `params` is in likreg's order, and may be at a limit."""
    family, y, width = case.family, case.y, case.x.shape[1]
    eta, rest = (case.x @ params[:width].astype(np.longdouble)).astype(float), params[width:]
    if family == "multinomial":
        etas = np.column_stack([0 * eta, eta, case.x @ rest])
        return special.log_softmax(etas, axis=1)[np.arange(len(y)), y.astype(int)].sum()
    if family == "ordinal":
        cuts, law = np.array([-np.inf, *rest, np.inf]), TAILS[case.link]
        low, high = cuts[y.astype(int)] - eta, cuts[y.astype(int) + 1] - eta
        return np.log(np.where(low > 0, law.sf(low) - law.sf(high), law.cdf(high) - law.cdf(low))).sum()
    if family.endswith("binomial") and "negative" not in family and case.link != "log":
        return np.where(y, TAILS[case.link].logcdf(eta), TAILS[case.link].logsf(eta)).sum()
    mu = INVERSE[case.link](eta)
    if family.startswith(("zero", "hurdle")):
        counts, zero = _counts(family, mu, rest[0]), rest[-1]
        if not 0 <= zero <= 1:
            return -np.inf
        if family == "hurdle_poisson":
            return np.where(y == 0, np.log(zero), np.log1p(-zero) + counts(y) - np.log(-np.expm1(-mu))).sum()
        return np.logaddexp(np.log(zero * (y == 0)), np.log1p(-zero) + counts(y)).sum()
    terms = {
        "normal": lambda sigma: stats.norm.logpdf(y, mu, sigma),
        "student_t": lambda sigma, df: stats.t.logpdf(y, df, mu, sigma),
        "binomial": lambda: stats.bernoulli.logpmf(y, mu),
        "gamma": lambda shape: stats.gamma.logpdf(y, shape, scale=mu / shape),
        "inverse_gaussian": lambda phi: stats.invgauss.logpdf(y, mu * phi, scale=1 / phi),
        "beta": lambda phi: stats.beta.logpdf(y, mu * phi, (1 - mu) * phi),
    }.get(family, lambda theta=None: _counts(family, mu, theta)(y))
    return terms(*rest).sum()


def _counts(family, mu, theta):
    if "negative" not in family or theta == np.inf:
        return lambda y: stats.poisson.logpmf(y, mu)
    # SciPy's own nbinom loses its digits at a large theta.
    return lambda y: (
        -special.betaln(y + 1, theta) - np.log(y + theta) - theta * np.log1p(mu / theta) - y * np.log1p(theta / mu)
    )


def is_separated(case):
    """Whether some direction raises a row's likelihood and lowers none, by one dense linear programme."""
    y, family = case.y, case.family
    x = np.linalg.qr(case.x if family != "ordinal" else case.x - case.x.mean(axis=0))[0] * len(y) ** 0.5
    if family == "multinomial":
        pick = np.eye(3)[:, 1:]
        rows = [np.kron(pick[int(own)] - pick[other], row) for row, own in zip(x, y, strict=True) for other in range(3)]
    elif family == "ordinal":
        rows = [[*-row, *np.eye(2)[int(own)]] for row, own in zip(x, y, strict=True) if own < 2]
        rows += [[*row, *-np.eye(2)[int(own) - 1]] for row, own in zip(x, y, strict=True) if own > 0]
    elif family in ("binomial", "quasibinomial") and case.link != "log":
        rows = x * (2 * y - 1)[:, None]
    elif family == "hurdle_poisson":
        rows = np.vstack([-x[y > 0], x[y > 1]])
    elif case.link == "log" and ("poisson" in family or "binomial" in family):
        rows = np.vstack([-x, x[y > 0]])
    else:
        return False
    rows = np.reshape(rows, (-1, np.shape(rows)[-1]))
    return -optimize.linprog(-rows.sum(axis=0), A_ub=-rows, b_ub=np.zeros(len(rows)), bounds=(-1, 1)).fun > 1e-6


def judge_maximum(case, fit):
    params = fit.params.to_numpy()
    maximum = loglik(case, params)
    if not case.family.startswith("quasi") and not abs(maximum - fit.loglik) < 1e-7 * (1 + abs(maximum)):
        return f"the log-likelihood is {maximum}, not {fit.loglik}"
    # The axes of the covariance, taken before the units make it too ill-conditioned to hold them.
    covariance, known = fit.with_cov("observed")._covariance.matrix, np.isfinite(fit.se.to_numpy())
    errors = np.sqrt(covariance.diagonal()).clip(1e-300)
    sizes, axes = np.linalg.eigh(covariance / errors / errors[:, None])
    if not sizes.max() > 1e-12:
        return "the covariance is zero, or not a number"
    for size, axis in zip(sizes, axes.T, strict=True):
        step = known * (fit._estimate.jacobian @ (axis * errors * max(size, 0) ** 0.5))  # its curvature is one
        if size > 1e-12 and not any(_is_maximum(case, params, step * h, h, maximum) for h in (1e-2, 1e-3, 1e-4, 1e-5)):
            return "the gradient is not zero, or the curvature is not the information"
    return None


def _is_maximum(case, params, step, h, maximum):
    up, down = loglik(case, params + step) - maximum, loglik(case, params - step) - maximum
    return abs(up - down) < 2e-4 * h + 1e-9 and abs(up + down + h**2) < 0.02 * h**2 + 1e-9


def best_nearby(case, params):
    """How much SciPy's Nelder-Mead gains from a point, in coordinates that undo the units."""
    width = case.x.shape[1]
    whiten = np.linalg.inv(np.linalg.qr(case.x)[1]) * np.abs(case.x @ params[:width]).mean()

    def moved(u):
        rest = np.where(params[width:] == 0, np.abs(u[width:]), params[width:] * np.exp(u[width:]))
        rest = np.where(np.isinf(rest), 1 / np.abs(u[width:] * 0.01), rest)
        return np.concatenate([params[:width] + whiten @ u[:width], np.where(rest > 1e6, np.inf, rest)])

    simplex = np.vstack([np.zeros(len(params)), 1e-3 * np.eye(len(params))])
    found = optimize.minimize(
        lambda u: np.nan_to_num(-loglik(case, moved(u)), nan=np.inf),
        simplex[0],
        method="Nelder-Mead",
        options={"initial_simplex": simplex, "maxfev": 150},
    )
    return -found.fun - loglik(case, params)


def has_run_off(case, error):
    """Under zero inflation a zero's mean may also go to infinity, which the linear programme does not cover."""
    params, width = error.partial.params.to_numpy(), case.x.shape[1]
    if not case.family.startswith("zero"):
        return False
    return (case.x @ params[:width]).max() > 30 and best_nearby(case, params) < 1e-3


def judge_limit(case, fit):
    """A limiting fit is right if SciPy gives its log-likelihood at the far point, and finds none higher nearby."""
    params = fit._estimate.likelihood.parameters.natural(fit._estimate.theta)
    if not (is_separated(case) or case.family.startswith(("zero", "hurdle"))):
        return "there is no separation"
    if not case.family.startswith("quasi") and not abs(loglik(case, params) - fit.loglik) < 1e-5:
        return f"the log-likelihood is {loglik(case, params)}, not {fit.loglik}"
    return None if (gain := best_nearby(case, params)) < 1e-5 else f"a nearby point is {gain} higher"


def judge_error(case, error):
    """A ConvergenceError is right where the search ended on a path to infinity, or on a flat ridge."""
    params, width = error.partial.params.to_numpy(), case.x.shape[1]
    if case.family == "student_t":  # unbounded: a hyperplane through a few rows, with a vanishing sigma and df
        return params[width] < 1e-6 * case.y.std()
    if case.family == "hurdle_poisson" and np.linalg.matrix_rank(np.linalg.qr(case.x)[0][case.y > 0], 1e-9) < width:
        return True  # too few positive counts to identify the coefficients
    mu = INVERSE[case.link](case.x @ params[:width])
    if case.link == "inverse" and case.family == "inverse_gaussian":
        return bool(mu.max() > 1e12 * case.y.max())
    if case.family.endswith(("poisson", "binomial")):
        # Saturated rows, and rows whose term is linear in the predictor, give no curvature.
        weights = mu * (1 - mu) if case.family in ("binomial", "quasibinomial") else mu
        weights = case.y if case.link == "identity" else weights
        weights = 1 - case.y if (case.family, case.link) == ("binomial", "log") else weights
        q = np.linalg.qr(case.x)[0]
        return has_run_off(case, error) or np.linalg.cond(q.T * weights @ q) > 1e11
    return False


@np.errstate(all="ignore")
def judge_failure(case, error):
    """What is wrong with the error that a fit raised, if anything."""
    if isinstance(error, lr.SeparationError):
        return None if is_separated(case) or has_run_off(case, error) else "there is no separation"
    return None if judge_error(case, error) and not is_separated(case) else str(error)


@np.errstate(all="ignore")
def judge(seed):
    """The outcome's name, and what is wrong with it, if anything."""
    case = draw(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fit = case.fit()
        except lr.ConvergenceError as error:
            return "separation" if isinstance(error, lr.SeparationError) else "no maximum", judge_failure(case, error)
    if any(warning.category is lr.SeparationWarning for warning in caught):
        return "partial separation", judge_limit(case, fit)
    if is_separated(case):
        return "maximum", "the data are separated"
    if any("boundary" in str(warning.message) for warning in caught):
        gain = best_nearby(case, fit.params.to_numpy())
        return "boundary", judge_maximum(case, fit) or (None if gain < 1e-6 else f"a nearby point is {gain} higher")
    return "maximum", judge_maximum(case, fit)


def main(fits=5000, first=0):
    outcomes, faults = Counter(), 0
    for seed in range(first, first + fits):
        outcome, fault = judge(seed)
        outcomes[outcome] += 1
        if fault:
            faults += 1
            print(f"seed {seed} {MODELS[seed % len(MODELS)]}, n = {len(draw(seed).y)}, {outcome}: {fault}", flush=True)
    print(f"{fits} fits: {dict(outcomes)}; {faults} wrong")
    return faults


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])) > 0)
