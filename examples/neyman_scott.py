"""Neyman and Scott (1948): when each pair of rows brings a mean of its own, more data do not cure ML's bias.

With T rows in each of G groups, the effects use up G of the GT degrees of freedom. So RSS / n tends to
sigma^2 (T - 1) / T however large G is, while S^2 = RSS / (n - p) tends to sigma^2. The slope is consistent in both.
"""

import numpy as np
import pandas as pd

import likreg as lr

SLOPE, VARIANCE = 0.5, 4.0


def simulate(groups, size, seed=1):
    rng = np.random.default_rng(seed)
    group = np.arange(groups).repeat(size)
    mean = rng.normal(0, 3, groups)[group]
    x = mean / 3 + rng.normal(size=len(group))
    return pd.DataFrame({"group": group, "x": x, "y": rng.normal(mean + SLOPE * x, np.sqrt(VARIANCE))})


def estimates(groups, size):
    both = lr.mle_vs_ols("y ~ x | group", simulate(groups, size))
    limit = VARIANCE * (size - 1) / size
    return {"slope": both.mle.coef["x"], "ML's sigma^2": both.sigma2_mle, "its limit": limit, "S^2": both.s2}


def table():
    shapes = [(groups, size) for size in (2, 10) for groups in (50, 500, 5_000, 50_000)]
    index = pd.MultiIndex.from_tuples(shapes, names=["groups", "rows in each"])
    return pd.DataFrame([estimates(*shape) for shape in shapes], index)


if __name__ == "__main__":
    print(f"The truth: slope = {SLOPE}, sigma^2 = {VARIANCE}\n")
    print(table().round(3))
