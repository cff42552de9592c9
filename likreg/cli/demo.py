"""`likreg demo`: a linear model by two methods, and a likelihood written by hand."""

from __future__ import annotations

from argparse import Namespace

import likreg as lr

_FORMULA = "Balance ~ Limit + Student"
_COUNTS = [5, 0, 1, 1, 0, 3, 2, 3, 4, 1]


def run(_: Namespace) -> None:
    comparison = lr.mle_vs_ols(_FORMULA, lr.datasets.credit())
    _section("1. Credit card balances, by maximum likelihood", comparison.mle.summary())
    _section("2. Maximum likelihood against least squares", comparison)

    poisson = lr.mle(
        lambda p, y: lr.dist.poisson.logpdf(y, p["rate"]), {"rate": 1.0}, _COUNTS, constraints={"rate": "positive"}
    )
    n, total = len(_COUNTS), sum(_COUNTS)
    _section(
        "3. A Poisson sample, from its log-density alone",
        f"Counts: {', '.join(map(str, _COUNTS))}\n"
        f"Log-likelihood: l(rate) = {total} log(rate) - {n} rate - sum(log y!)\n"
        f"Its maximum:    {poisson.loglik:.6f}\n"
        f"MLE:            {poisson.params['rate']:.6f}   (the sample mean is {total / n:.6f})\n"
        f"Standard error: {poisson.se['rate']:.6f}   (sqrt(mean / n) is {total**0.5 / n:.6f})",
    )


def _section(title: str, body: object) -> None:
    print(f"{title}\n{'=' * len(title)}\n{body}\n", flush=True)
