"""Weibull regression of lifetimes, each right-censored at the end of its own follow-up."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy.special import gammaln

import likreg as lr

TRUTH = {"Intercept": 2.0, "load": -0.5, "coated[T.yes]": 0.4, "shape": 1.7}


@lr.family(
    scale="positive",
    shape="positive",
    support="positive",
    mean=lambda scale, shape: scale * jnp.exp(gammaln(1 + 1 / shape)),
    logsf=lambda y, scale, shape: -((y / scale) ** shape),
)
def weibull(y, scale, shape):
    log_hazard = shape * (jnp.log(y) - lr.dist.log(scale))
    return jnp.log(shape / y) + log_hazard - jnp.exp(log_hazard)


def simulate(n=1000, seed=1):
    rng = np.random.default_rng(seed)
    load, coated, follow_up = rng.normal(size=n), rng.random(n) < 0.5, rng.uniform(5, 20, n)
    scale = np.exp(TRUTH["Intercept"] + TRUTH["load"] * load + TRUTH["coated[T.yes]"] * coated)
    time = np.minimum(scale * rng.weibull(TRUTH["shape"], n), follow_up)
    return pd.DataFrame({"time": time, "follow_up": follow_up, "load": load, "coated": np.where(coated, "yes", "no")})


def fit(parts):
    return lr.fit("time ~ load + coated", parts, family=lr.censored(weibull, right="follow_up"))


if __name__ == "__main__":
    result = fit(simulate())
    print(result.summary())
    print("\nMean lifetime at no load, uncoated and coated:")
    print(result.predict_interval({"load": [0, 0], "coated": ["no", "yes"], "follow_up": [20, 20]}))
