"""Families for a categorical response, whose levels are coded 0, 1, ..."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from likreg import dist
from likreg.families.decorator import categorical, family
from likreg.families.family import Family
from likreg.families.links import PROBABILITY_LINKS, Link
from likreg.numerics.arrays import Array, Floats, namespace


@categorical()
def multinomial(levels: tuple[Any, ...], link: Link) -> Family:
    """P(Y = j) = exp(eta_j) / sum_k exp(eta_k), with eta_0 = 0 for the first level."""
    names = [f"eta{code}" for code in range(1, len(levels))]

    def probabilities(**etas: Array) -> Array:
        xp = namespace(*etas.values())
        predictors = xp.stack(xp.broadcast_arrays(0.0, *(etas[name] for name in names)))
        odds = xp.exp(predictors - predictors.max(axis=0))
        return xp.moveaxis(odds / odds.sum(axis=0), 0, -1)

    def start(y: Floats) -> dict[str, float]:
        shares = _shares(y, len(levels))
        return dict(zip(names, np.log(shares[1:] / shares[0]).tolist(), strict=True))

    def margins(y: Floats) -> Floats:
        """Separation constraints: a row's own predictor must not fall against any other level's."""
        predictors = np.eye(len(levels))[:, 1:]
        return np.stack([np.delete(own - predictors, k, axis=0) for k, own in enumerate(predictors)])[y.astype(int)]

    @family(
        **dict.fromkeys(names, "real"),
        main=names,
        labels=dict(zip(names, map(str, levels[1:]), strict=True)),
        discrete=True,
        mean=probabilities,
        sample=lambda rng, **etas: _draw(rng, probabilities(**etas)),
        vectorised=True,
        start=start,
        support=(0, len(levels) - 1),
        margins=margins,
    )
    def density(y: Array, **etas: Array) -> Array:
        return dist.categorical.logpdf(y, 0.0, *(etas[name] for name in names))

    return density


@categorical(ordered=True, intercept=False, absorption=1, links=PROBABILITY_LINKS)
def ordinal(levels: tuple[Any, ...], link: Link) -> Family:
    """The cumulative link model, P(Y <= j) = F(cut_j - eta), where F is the link's inverse (McCullagh, 1980)."""
    names = [f"cut{code}" for code in range(1, len(levels))]

    def tails(code: Array, eta: Array, cuts: dict[str, Array]) -> tuple[Array, Array]:
        """The logs of P(Y <= code) and P(Y > code)."""
        xp = namespace(code, eta, *cuts.values())
        p = link.inverse(dist.categorical.choose(code, *(cuts[name] for name in names)) - eta)
        under, over = code < 0, code >= len(names)
        return (
            xp.where(under, -np.inf, xp.where(over, 0.0, dist.log(p))),
            xp.where(under, 0.0, xp.where(over, -np.inf, dist.log1m(p))),
        )

    def probabilities(eta: Array, **cuts: Array) -> Array:
        xp = namespace(eta, *cuts.values())
        cumulative = link.inverse(xp.stack(xp.broadcast_arrays(*(cuts[name] - eta for name in names))))
        return xp.moveaxis(xp.diff(cumulative, axis=0, prepend=0.0, append=1.0), 0, -1)

    def cdf(y: Array, eta: Array, **cuts: Array) -> Array:
        return link.inverse(sum(np.where(y == k, cuts[name], 0.0) for k, name in enumerate(names)) - eta)

    def start(y: Floats) -> dict[str, float]:
        cuts = link.forward(np.cumsum(_shares(y, len(levels)))[:-1])
        return {"eta": 0.0, **dict(zip(names, cuts.tolist(), strict=True))}

    def margins(y: Floats) -> Floats:
        """Separation constraints: cut - eta must not fall at the top of a row's level, nor rise at its bottom."""
        by_level = np.zeros((len(levels), 2, len(levels)))
        cut_less_eta = np.column_stack([-np.ones(len(names)), np.eye(len(names))])
        by_level[:-1, 0], by_level[1:, 1] = cut_less_eta, -cut_less_eta
        return by_level[y.astype(int)]

    @family(
        eta="real",
        **dict.fromkeys(names, "real"),
        labels={name: f"{low}|{high}" for name, (low, high) in zip(names, pairwise(levels), strict=True)},
        discrete=True,
        mean=probabilities,
        cdf=cdf,
        logcdf=lambda y, eta, **cuts: tails(y, eta, cuts)[0],
        logsf=lambda y, eta, **cuts: tails(y, eta, cuts)[1],
        sample=lambda rng, **values: _draw(rng, probabilities(**values)),
        vectorised=True,
        start=start,
        support=(0, len(levels) - 1),
        margins=margins,
    )
    def density(y: Array, eta: Array, **cuts: Array) -> Array:
        return dist.logs.log_between(*tails(y - 1, eta, cuts), *tails(y, eta, cuts))

    return density


def _shares(y: Floats, n_levels: int) -> Floats:
    """Each level's share of the rows, where an empty level counts as half a row."""
    counts = np.maximum(np.bincount(y.astype(int), minlength=n_levels), 0.5)
    return counts / counts.sum()


def _draw(rng: np.random.Generator, probabilities: Floats) -> Floats:
    """One code for each row of `probabilities`."""
    passed = np.cumsum(probabilities[..., :-1], axis=-1) <= rng.random((*probabilities.shape[:-1], 1))
    return passed.sum(axis=-1).astype(float)
