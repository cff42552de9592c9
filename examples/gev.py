"""A generalised extreme value distribution for yearly maxima, with profile intervals for its return levels.

The likelihood of a return level is skewed, so the delta method's symmetric interval stops too low.
"""

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import stats

import likreg as lr

TRUTH = {"Intercept": 30.0, "scale": 8.0, "shape": 0.25}


def over_shape(function, x, shape, curvature):
    """function(shape * x) / shape, which is 0 / 0 in Gumbel's limit and so needs a series there."""
    is_small = jnp.abs(shape) < 1e-6
    safe = jnp.where(is_small, 1e-6, shape)
    return jnp.where(is_small, x + curvature * shape * x**2 / 2, function(safe * x) / safe)


@lr.family(
    location="real",
    scale="positive",
    shape=(-1, 1),
    start=lambda y: {"location": np.median(y), "scale": y.std(), "shape": 0.01},
)
def gev(y, location, scale, shape):
    reduced = over_shape(jnp.log1p, (y - location) / scale, shape, -1)
    return -jnp.log(scale) - (1 + shape) * reduced - jnp.exp(-reduced)


def return_level(p, years):
    """The value that is exceeded once in so many years, on average."""
    reduced = -np.log(-np.log1p(-1 / years))
    return p["Intercept"] + p["scale"] * over_shape(jnp.expm1, reduced, p["shape"], 1)


def simulate(n=120, seed=1):
    maxima = stats.genextreme(-TRUTH["shape"], TRUTH["Intercept"], TRUTH["scale"])
    return pd.DataFrame({"rain": maxima.rvs(n, np.random.default_rng(seed))})


def fit(years):
    return lr.fit("rain ~ 1", years, family=gev)


def return_levels(result, method):
    return result.derive(lambda p: {f"{years} years": return_level(p, years) for years in (10, 100)}, method=method)


if __name__ == "__main__":
    result = fit(simulate())
    print(result.summary())
    for method in ("wald", "profile"):
        print(f"\nReturn levels, with {method} intervals:")
        print(return_levels(result, method)[["estimate", "conf_low", "conf_high"]].round(1))
