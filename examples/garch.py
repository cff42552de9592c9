"""GARCH(1, 1): returns whose variance follows a recursion, so the rows depend on each other."""

import jax
import jax.numpy as jnp
import numpy as np

import likreg as lr

TRUTH = {"mu": 0.05, "omega": 0.1, "alpha": 0.12, "beta": 0.8}


def next_variance(p, variance, shock):
    return p["omega"] + p["alpha"] * shock**2 + p["beta"] * variance


def loglik(p, returns):
    """Each return's log-density given those before it. The recursion starts from the sample variance."""

    def step(variance, shock):
        return next_variance(p, variance, shock), variance

    _, variances = jax.lax.scan(step, jnp.var(returns), returns - p["mu"])
    return lr.dist.normal.logpdf(returns, p["mu"], jnp.sqrt(variances))


def simulate(n=3000, seed=1):
    variance, returns = TRUTH["omega"] / (1 - TRUTH["alpha"] - TRUTH["beta"]), []
    for noise in np.random.default_rng(seed).normal(size=n):
        shock = noise * np.sqrt(variance)
        returns.append(TRUTH["mu"] + shock)
        variance = next_variance(TRUTH, variance, shock)
    return np.array(returns)


def fit(returns):
    start = {"mu": 0.0, "omega": returns.var() / 2, "alpha": 0.25, "beta": 0.25}
    return lr.mle(loglik, start, returns, constraints={"omega": "positive", "alpha": "unit", "beta": "unit"})


if __name__ == "__main__":
    result = fit(simulate()).with_cov("HC0")  # valid even if the shocks are not normal
    print(result.summary())
    print("\nPersistence:")
    print(result.derive(lambda p: p["alpha"] + p["beta"]))
