"""Refitting a fit to whole new data sets: in batches where they give the very same model, and otherwise alone."""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from likreg.errors import ConvergenceError, DataError
from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import covariance_of
from likreg.likelihood.batch import MOST_ROWS
from likreg.numerics.threads import quiet_blas
from likreg.resampling.monte_carlo import HELD_CELLS, Advance, Fitted, Outcome, Wanted, bounds_of
from likreg.resampling.refits import PILOT, Refits, Refitter

_FEWEST = 8  # data sets that are worth encoding together


class Refitted:
    """A fit, as it is `Applied` to a study's tables. The first few are fitted alone, and one leads the batches."""

    def __init__(self, name: str, fitted: Fitted, reps: int, wanted: Wanted, names: Mapping[str, str]) -> None:
        self.name, (self.original, self.cov), self.wanted = name, fitted, wanted
        self.read = self.original.likelihood.reader(names)
        self.refits = Refits.failing(reps, len(self.original.labels))
        self.pilots: list[tuple[int, Estimate]] = []
        self.refusal: DataError | None = None
        self.refitter: Refitter | None = None
        self.is_batched = not wanted.profiled

    def add(self, first: int, tables: list[Any], advance: Advance) -> None:
        datasets = {}
        for k, table in enumerate(tables, first):
            try:
                datasets[k] = self.read(table)
            except DataError as error:
                self.refusal = self.refusal or error
        while datasets and self._needs_pilots():
            k = next(iter(datasets))
            if (estimate := self._alone(k, datasets.pop(k))) is not None:
                self.pilots.append((k, estimate))
        if datasets and self.is_batched:
            with quiet_blas():
                self._together(list(datasets.items()))
        left = [k for k in datasets if self.refits.failed[k]]
        advance(len(tables) - len(left))
        for k in left:
            self._alone(k, datasets[k])
            advance(1)

    def outcome(self) -> Outcome:
        if self.refusal is not None and self.refits.failed.all():
            raise DataError(f"{self.name} cannot be fitted to what draw returns. {self.refusal}") from self.refusal
        examples = tuple(estimate for _, estimate in self.pilots) if self.wanted.examples else ()
        return Outcome(self.refits, bounds_of(self.original), examples)

    def _needs_pilots(self) -> bool:
        if not self.pilots:
            return True
        nobs = self.pilots[0][1].nobs
        return len(self.pilots) < max(PILOT if nobs <= MOST_ROWS else 1, self.wanted.n_examples(nobs))

    def _alone(self, k: int, data: Any) -> Estimate | None:
        original = self.original
        try:
            estimate = original.estimator.fit_like(original, original.likelihood.with_data(data))
            _require_same_parameters(original, estimate)
        except ConvergenceError:
            return None
        except DataError as error:  # by chance, as when a level is not drawn, or else every time
            self.refusal = self.refusal or error
            return None
        self.refits.enter(k, estimate, self.cov, self.wanted.profiled)
        return estimate

    @cached_property
    def _leader(self) -> Estimate | None:
        """A regular fit with the commonest number of rows, whose coding and working coordinates the batches share."""
        searches = [each.search for _, each in self.pilots if each.search is not None]
        if any(each.others or each.plateau or each.path.has_convex_row for each in searches):
            return None  # only a single fit searches for the highest of several maxima
        regular = [each for k, each in self.pilots if np.isfinite(self.refits.errors[k]).all() and not each.is_exact]
        regular = [each for each in regular if not each.optimum.boundaries and each.nobs <= MOST_ROWS]
        nobs = statistics.mode([each.nobs for each in regular] or [0])
        return next((each for each in regular if each.nobs == nobs), None)

    def _together(self, numbered: list[tuple[int, Any]]) -> None:
        """Enter those that a batch can fit. If it refuses them for the sake of some, try each half."""
        if (leader := self._leader) is None or len(numbered) < _FEWEST or not self.is_batched:
            return
        numbers, datasets = zip(*numbered, strict=True)
        try:
            if len(numbered) * leader.nobs * leader.n_params > 2 * HELD_CELLS:
                raise DataError("Their designs are too large to hold at once.")
            stacked = leader.likelihood.stacked(datasets)
        except DataError:
            self._together(numbered[: len(numbered) // 2])
            self._together(numbered[len(numbered) // 2 :])
            return
        if stacked is None or not len(stacked[1]):
            return
        batch, which = stacked
        if self.refitter is None:
            self.refitter = Refitter(leader, covariance_of(leader, self.cov.kind, **self.cov.options), batch, {})
            self.is_batched = self.refitter.errors is not None
        if self.is_batched:
            for own, found in zip(self.refits, self.refitter.together(batch)[0], strict=True):
                own[np.array(numbers)[which]] = found


def _require_same_parameters(original: Estimate, estimate: Estimate) -> None:
    before, after = original.likelihood.parameters, estimate.likelihood.parameters
    if before.labels != after.labels or (before.aliased != after.aliased).any():
        raise DataError(f"It estimates {list(np.array(after.labels)[~after.aliased].tolist())}, unlike the fit itself.")
