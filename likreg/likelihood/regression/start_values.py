"""Where a regression starts: every parameter at one constant, so that no user has to supply a value."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from likreg.design.block import Rows
from likreg.families.family import Parameter
from likreg.numerics.arrays import Array, Floats
from likreg.numerics.threads import quiet_blas_for

if TYPE_CHECKING:
    from likreg.likelihood.regression.model import Regression

_NEARLY_AS_GOOD = 0.05  # in log-likelihood per row: within this of the best candidate, the simpler one is preferred


def constant_start(likelihood: Regression) -> Floats:
    """The family's own start values, with a search for any that it does not give."""
    family, kernel, predictors = likelihood.family, likelihood.kernel, likelihood.predictors
    is_sample = likelihood.is_large

    def per_block(rows: Rows, _: list[Array]) -> Floats:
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

        constants = _search(options, lambda trial: float(kernel(*arguments(trial))[0].mean()))
        if kernel.logpdf.indexes:
            kernel.check(*arguments(constants))
        if predictors.centring is not None and (offset := rows.offsets[0]) is not None:  # for cut points to absorb
            constants = list(constants + predictors.centring.shares * float(offset.mean()))
        pairs = zip(predictors.each, constants, strict=True)
        return np.concatenate([p.closest_to(constant, rows) for p, constant in pairs])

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
    mean, spread = y.mean(), y.std()
    if np.isfinite(low) and np.isfinite(high):
        natural = [(low + high) / 2, mean]
    elif low == 0 and parameter.main:
        natural = [abs(mean), 1.0, 1 / mean, np.abs(y).mean() or 1.0]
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
    for k in undecided[::-1] + undecided[1:]:
        logliks = np.array([mean_loglik([*constants[:k], value, *constants[k + 1 :]]) for value in options[k]])
        logliks[~np.isfinite(logliks)] = -np.inf
        constants[k] = options[k][np.argmax(logliks >= logliks.max() - _NEARLY_AS_GOOD)]
    return constants
