"""A mixture of two normals. The shares are a simplex, and ordering the means says which component is which."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp

import likreg as lr

SHARE, MU, SIGMA = np.array([0.35, 0.65]), np.array([54.0, 80.0]), np.array([5.0, 7.0])
TRUTH = {f"{name}[{k}]": v[k] for name, v in {"share": SHARE, "mu": MU, "sigma": SIGMA}.items() for k in (0, 1)}


def loglik(p, y):
    return logsumexp(jnp.log(p["share"]) + lr.dist.normal.logpdf(y[:, None], p["mu"], p["sigma"]), axis=1)


def simulate(n=600, seed=1):
    rng = np.random.default_rng(seed)
    component = rng.choice(2, n, p=SHARE)
    return rng.normal(MU[component], SIGMA[component])


def fit(y):
    start = {"share": [0.5, 0.5], "mu": np.quantile(y, [0.25, 0.75]), "sigma": [y.std(), y.std()]}
    return lr.mle(loglik, start, y, constraints={"share": "simplex", "mu": "ordered", "sigma": "positive"})


if __name__ == "__main__":
    print(fit(simulate()).summary())
