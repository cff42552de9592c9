"""Where a regression starts: every parameter at one constant, and then at the fits to subsets of the rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from likreg.design.block import Rows
from likreg.families.family import Parameter
from likreg.numerics.arrays import Array, Floats, float64
from likreg.numerics.threads import quiet_blas_for
from likreg.sources.memory import MemorySource
from likreg.sources.protocol import Source

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression

_NEARLY_AS_GOOD = 0.05  # in log-likelihood per row: within this of the best candidate, the simpler one is preferred
_CENTRAL = 0.6  # the share of rows kept, so that a cluster of a third of them is left out
_PILOT = 512  # rows that are enough for the columns' medians


def constant_start(likelihood: Regression) -> Floats:
    """The family's own start values, with a search for any that it does not give."""
    return constants_and_start(likelihood)[1]


def constants_and_start(likelihood: Regression) -> tuple[list[float], Floats]:
    """Each predictor's starting value, and the theta that comes closest to those."""
    family, kernel, predictors = likelihood.family, likelihood.kernel, likelihood.predictors
    is_sample = likelihood.is_large

    def per_block(rows: Rows, _: list[Array]) -> tuple[list[float], Floats]:
        typical: Any = slice(None)
        if is_sample:  # a subsample favours some rows, so undo that by its weights
            ends = np.cumsum(rows.counts)
            typical = np.searchsorted(ends, np.linspace(0, ends[-1], 8192, endpoint=False))
        y = np.asarray(rows.y)[typical]
        columns = {name: np.asarray(values)[typical] for name, values in rows.columns.items()}
        given = family.start(y, **({"weights": 1.0} if family.takes_weights else {}) | columns) if family.start else {}
        options = [_candidates(p, y, given.get(p.name)) for p in family.parameters]
        every = slice(None, None, -(-len(y) // kernel.size))
        some = {name: values[every] for name, values in columns.items()}

        def arguments(constants: list[float]) -> tuple[Any, ...]:
            pairs = zip(predictors.each, constants, strict=True)
            return y[every], [np.float64(c) if p.formula is None else np.full(len(y[every]), c) for p, c in pairs], some

        constants = _search(options, lambda trial: float(kernel(*arguments(trial))[0].sum()) / len(y[every]))
        if kernel.logpdf.indexes:
            kernel.check(*arguments(constants))
        if predictors.centring is not None and (offset := rows.offsets[0]) is not None:  # for cut points to absorb
            constants = list(constants + predictors.centring.shares * float(offset.mean()))
        pairs = zip(predictors.each, constants, strict=True)
        return constants, np.concatenate([p.closest_to(constant, rows) for p, constant in pairs])

    with quiet_blas_for(likelihood.source.n_rows):
        return likelihood.sample.gathered(likelihood.block_function(np.zeros(predictors.size), per_block))


def _candidates(parameter: Parameter, y: Floats, given: float | None) -> list[float]:
    """Candidates on the link's scale, the simplest first. The last is the likeliest to have a finite likelihood."""
    low, high = max(parameter.domain.low, parameter.link.range[0]), min(parameter.domain.high, parameter.link.range[1])
    if (
        given is not None
        and parameter.domain.low < given < parameter.domain.high
        and np.isfinite(parameter.link.forward(np.float64(given)))
    ):
        return [float(parameter.link.forward(np.float64(given)))]
    y = y if (seen := y == y).all() else y[seen] if seen.any() else np.ones(1)  # it may be missing by design
    mean = y.sum() / len(y)
    spread = np.sqrt((y - mean) @ (y - mean) / len(y))
    if np.isfinite(low) and np.isfinite(high):
        natural = [(low + high) / 2, mean]
    elif low == 0 and parameter.main:
        natural = [abs(mean), 1.0, 1 / mean, np.abs(y).sum() / len(y) or 1.0]
    elif low == 0:
        natural = [1.0, 5.0, mean, 1 / mean, 1 / spread, spread**2, (mean / spread) ** 2, spread]
    else:
        natural = [0.0, low + 1, high - 1, 0.1, np.log(mean), -np.log(mean), y.min() - spread, y.max() + spread]
        natural += [mean] if parameter.main else [0.1]
    distinct = [value for k, value in enumerate(natural) if value not in natural[k + 1 :]]
    return [float(parameter.link.forward(np.float64(value))) for value in distinct if low < value < high]


def _search(options: list[list[float]], mean_loglik: Callable[[list[float]], float]) -> list[float]:
    """One parameter at a time, take the first candidate that is nearly as good as the best."""
    constants = [candidates[-1] for candidates in options]
    undecided = [k for k, candidates in enumerate(options) if len(candidates) > 1]
    at = cache(lambda *trial: mean_loglik(list(trial)))  # the second sweep mostly repeats the first
    for k in undecided[::-1] + undecided[1:]:
        logliks = [at(*constants[:k], value, *constants[k + 1 :]) for value in options[k]]
        logliks = [loglik if math.isfinite(loglik) else -math.inf for loglik in logliks]
        constants[k] = options[k][[loglik >= max(logliks) - _NEARLY_AS_GOOD for loglik in logliks].index(True)]
    return constants


def random_rows(size: int, seed: int, rows: Rows) -> Rows:
    """`size` observations, drawn with replacement."""
    ends = np.cumsum(np.asarray(rows.counts))
    return replace(rows[np.searchsorted(ends, np.random.default_rng(seed).random(size) * ends[-1])], freq=None)


def central_rows(rows: Rows) -> Rows:
    """The rows nearest to the columns' medians, in median absolute deviations, which far rows cannot inflate."""
    dense = np.hstack([np.asarray(matrix.dense) for matrix in rows.matrices])
    every = slice(None, None, -(-len(dense) // _PILOT))
    deviations = np.abs(dense - np.median(dense[every], axis=0))
    spreads = np.median(deviations[every], axis=0)
    distances = deviations**2 @ np.where(spreads > 0, spreads, np.inf) ** -2.0
    return rows[np.flatnonzero(distances <= np.quantile(distances[every], _CENTRAL))]


def on_chosen(likelihood: Regression, choose: Callable[[Rows], Rows]) -> Regression:
    """The likelihood of the rows that `choose` takes from the sample. It serves for `evaluate` alone."""
    sample: Any = likelihood.sample
    if sample.rows is None:
        return likelihood.on(cast(Source, _ChosenOnWorker(sample, choose)))
    with float64():
        return likelihood.on(replace(sample, rows=choose(sample.rows)))


@dataclass(frozen=True, eq=False)
class _ChosenOnWorker:
    """Sums over some rows of a sample that must stay on its worker."""

    sample: Source
    choose: Callable[[Rows], Rows]

    def sum(self, per_block: Callable[[Rows], Any]) -> Any:
        choose, size = self.choose, self.sample.block_size
        return self.sample.gathered(lambda rows: MemorySource(choose(rows), size).sum(per_block))
