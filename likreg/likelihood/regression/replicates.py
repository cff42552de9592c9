"""A regression on replicates of its rows: other responses, other frequencies, and draws from the model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from likreg.design.block import Rows
from likreg.errors import LikregError
from likreg.families.family import Family
from likreg.likelihood.constraints import Subspace
from likreg.likelihood.protocol import Draw
from likreg.likelihood.regression.preconditioner import sample_of
from likreg.numerics.arrays import Array, Floats, float64, namespace
from likreg.sources.memory import MemorySource

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression

_MOST_REPEATED = 10**8  # observations that frequencies may be written out to
_RANK_DEFICIENT = 1e-13  # the ratio of a Gram matrix's extreme eigenvalues that is only rounding


def on_rows(likelihood: Regression, rows: Rows) -> Regression:
    source = MemorySource(rows, likelihood.source.block_size)
    data = replace(likelihood.data, source=source, nobs=round(float(np.asarray(rows.counts).sum())))
    sample = sample_of(source, max(len(design.labels) for design in data.designs))
    return replace(likelihood, data=data, nobs=data.nobs, source=source, sample=sample)


def with_response(likelihood: Regression, y: Floats) -> Regression:
    rows = likelihood.rows()
    with float64():
        return on_rows(likelihood, replace(rows, y=namespace(rows.y).asarray(y)))


def with_counts(likelihood: Regression, counts: Floats) -> Regression:
    rows, drawn = likelihood.rows(), np.flatnonzero(counts)
    with float64():
        return on_rows(likelihood, replace(rows[drawn], freq=namespace(rows.y).asarray(counts[drawn])))


def ungrouped(likelihood: Regression) -> Regression:
    likelihood.family.require_censoring_times(
        "Drawing responses", "The pairs bootstrap, which resamples rows, needs none."
    )
    if (rows := likelihood.rows()).freq is None:
        return likelihood
    likelihood.require_unweighted("Drawing responses", "The pairs bootstrap keeps each row's weight.")
    if likelihood.nobs > _MOST_REPEATED:
        raise LikregError(
            f"This needs a response for each of {likelihood.nobs:,} observations, and the limit is "
            f"{_MOST_REPEATED:,}. The pairs bootstrap works on the frequencies as they are."
        )
    with float64():
        repeated = rows[np.repeat(np.arange(len(rows)), np.asarray(rows.freq).astype(np.intp))]
    return on_rows(likelihood, replace(repeated, freq=None))


def fitted_values(likelihood: Regression, theta: Floats) -> dict[str, Array]:
    """The arguments of the family's functions, at all rows."""
    rows = likelihood.rows()
    etas = likelihood.block_function(theta, lambda _, etas: list(map(np.asarray, etas)))(rows)
    with float64(), np.errstate(all="ignore"):
        return likelihood.family.values(etas, rows.numpy_columns)


def sampler(likelihood: Regression, theta: Floats) -> Draw:
    family, n = likelihood.family, likelihood.nobs
    family.require("sample", "simulation")
    values = fitted_values(likelihood, theta)

    def draw(rng: np.random.Generator, count: int) -> Floats:
        # A user's sampler is written for one value per row, so the replicates are laid end to end.
        tiled = {name: np.tile(value, count) if np.ndim(value) else value for name, value in values.items()}
        return drawn(family, rng, tiled, count, n)

    return draw


def drawn(family: Family, rng: np.random.Generator, values: dict[str, Array], count: int, n: int) -> Floats:
    """`count` replicates of n responses, whose `values` are laid end to end."""
    responses = np.asarray(family.require("sample", "simulation")(rng, **values), dtype=float)
    if responses.shape != (count * n,):
        raise LikregError(f"sample= of {family.name} must draw one value for each value of its first parameter.")
    return responses.reshape(count, n)


def has_full_rank(likelihood: Regression, space: Subspace) -> bool:
    predictors, identity = likelihood.predictors, np.eye(len(likelihood.predictors.each))[:, :, None]
    gram = likelihood.sum(space.origin, lambda rows, _: predictors.curvature(rows, identity * np.ones(len(rows))))
    sizes = np.linalg.eigvalsh(space.basis.T @ gram @ space.basis)
    return not (sizes.size and sizes[0] <= _RANK_DEFICIENT * sizes[-1])
