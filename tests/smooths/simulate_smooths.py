"""The coverage of bands, the level of the test of a smooth, and that of the check of k, by simulation.

python tests/smooths/simulate_smooths.py [REPS]
"""

import sys

import numpy as np

import likreg as lr

DRAWS = {
    "normal": lambda rng, eta: rng.normal(eta),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "binomial": lambda rng, eta: rng.random(len(eta)) < 1 / (1 + np.exp(-eta)),
}


def replicate(family, rng, n=200, with_check=True):
    """The share of rows whose band has the truth, and whether each true null is rejected at 5%."""
    x, z, hour, a, b = rng.random((5, n))
    truth = np.sin(2 * np.pi * x) + x
    data = {"x": x, "z": z, "hour": hour, "a": a, "b": b, "y": DRAWS[family](rng, truth)}
    fit = lr.fit("y ~ s(x) + s(z) + s(hour, bs='cc') + ridge(a, b)", data, family)
    band, rejected = fit.predict_interval(scale="link"), fit.smooths().p_value.iloc[1:] < 0.05
    too_small = fit.check().table.p_value["k of s(x)"] < 0.05 if with_check else np.nan
    return [((band.conf_low < truth) & (truth < band.conf_high)).mean(), *rejected, too_small]


def main(reps=1000):
    print(
        "| Family | Coverage of 95% bands | Level, `s(z)` | Cyclic | `ridge` | Check of `k` |" + "\n" + "|---" * 6 + "|"
    )
    for family in DRAWS:
        rng = np.random.default_rng(0)
        shares = np.mean([replicate(family, rng) for _ in range(int(reps))], axis=0)
        print(f"| {family} | " + " | ".join(f"{share:.1%}" for share in shares) + " |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
