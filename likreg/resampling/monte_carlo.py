"""A Monte Carlo study's replicates: given responses, or tables that are drawn and shown to every estimator."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from likreg.errors import DataError
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import Covariance
from likreg.likelihood.batch import Batch
from likreg.numerics.arrays import Floats
from likreg.numerics.progress import progress
from likreg.resampling.draws import ungrouped
from likreg.resampling.refits import Refits, refit

HELD_CELLS = 2**21  # of the tables that are held at once
_MOST_HELD = 4096  # tables, beyond which a larger batch gains nothing
_CHECKED_CELLS = 2**15  # responses checked at once, few enough to stay in the cache
_PATIENCE = 50  # a refusal of every table so far is then no chance, and ends the study
_EXAMPLES, _EXAMPLE_ROWS = 100, 10_000  # fits that are kept, either enough to average their information to a few %

Advance = Callable[[int], object]


class Fitted(NamedTuple):
    estimate: Estimate
    cov: Covariance


class Wanted(NamedTuple):
    """What a study needs beyond estimates and standard errors.

    Attributes:
        profiled: The values at which to find likelihood ratio statistics, by the estimator's own labels.
        examples: Whether to keep the first few fits, from which a Cramer-Rao bound can be found.
    """

    profiled: Mapping[str, float]
    examples: bool

    def n_examples(self, nobs: int) -> int:
        return min(_EXAMPLES, -(-_EXAMPLE_ROWS // nobs)) if self.examples else 0


class Outcome(NamedTuple):
    """One estimator's results.

    Attributes:
        refits: A row for each replicate, and a column for each label.
        bounds: Each label's domain.
        examples: The first few fits, if they were `Wanted` and it has any.
        error: The first that a user's function raised; empty if there was none.
        is_function: Whether it is a user's function, for which NaN means that it gave no estimate of that label.
    """

    refits: Refits
    bounds: pd.DataFrame
    examples: tuple[Estimate, ...] = ()
    error: str = ""
    is_function: bool = False


class Applied(Protocol):
    """An estimator, as it is applied to a study's tables in order."""

    def add(self, first: int, tables: list[Any], advance: Advance) -> None:
        """Enter the replicates `first`, `first` + 1, ..., and leave their tables as they were."""

    def outcome(self) -> Outcome:
        """The results so far, or a `DataError` if every table was refused."""


def bounds_of(estimate: Estimate) -> pd.DataFrame:
    return pd.DataFrame(estimate.bounds, estimate.labels)


def on_responses(name: str, fitted: Fitted, responses: Floats, wanted: Wanted) -> Outcome:
    """Keep the design, and put each row of `responses` in place of the response."""
    estimate = ungrouped(fitted.estimate)
    if responses.shape[1] != estimate.nobs:
        raise DataError(
            f"responses has shape {responses.shape}, but {name} has {estimate.nobs:,} observations. "
            f"Give one row for each replicate: (reps, {estimate.nobs})."
        )
    possible, allowed = estimate.likelihood.support()
    run = max(1, _CHECKED_CELLS // estimate.nobs)

    def batch(start: int, stop: int) -> Batch:
        some = responses[start:stop]
        with np.errstate(invalid="ignore"):
            fine = np.concatenate([possible(some[k : k + run]) for k in range(0, len(some), run)])
        if not fine.all():
            row, column = np.argwhere(~fine)[0]
            raise DataError(f"responses[{start + row}, {column}] is {some[row, column]:g}, but {name} needs {allowed}.")
        return Batch(some)

    return Outcome(refit(estimate, batch, len(responses), name, fitted.cov, wanted.profiled), bounds_of(estimate))


def on_tables(
    applied: Mapping[str, Applied], draw: Callable[[int], Any], reps: int, check: Callable[[dict[str, Outcome]], object]
) -> dict[str, Outcome]:
    """Apply every estimator to each table `draw(k)`. `check` sees the first results, so that it can refuse early."""
    first = 0
    with progress(reps * len(applied), "study") as advance:
        while first < reps:
            tables = [private(draw(first))]  # `draw` may fill one array or table again and again
            stop = first + np.clip(HELD_CELLS // max(_cells(tables[0]), 1), 1, _MOST_HELD)
            tables += [
                private(draw(k)) for k in range(first + 1, min(stop, reps, reps if first >= _PATIENCE else _PATIENCE))
            ]
            for each in applied.values():
                each.add(first, tables, advance)
            if (first := first + len(tables)) == _PATIENCE:
                check({name: each.outcome() for name, each in applied.items()})
    return {name: each.outcome() for name, each in applied.items()}


def private(data: Any) -> Any:
    """A copy that shares nothing that can be changed."""
    if isinstance(data, np.ndarray):
        return data.copy()
    if type(data) is dict:
        return {name: private(values) for name, values in data.items()}
    return tuple(map(private, data)) if type(data) is tuple else copy.deepcopy(data)


def _cells(data: Any) -> int:
    if isinstance(data, Mapping | tuple):
        return sum(map(_cells, data.values() if isinstance(data, Mapping) else data))
    return (
        len(data)
        if isinstance(data, list)
        else int(np.prod([n for n in getattr(data, "shape", ()) if isinstance(n, int)]))
    )
