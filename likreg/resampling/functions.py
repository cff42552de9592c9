"""A user's function as an estimator in a study."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import DataError
from likreg.estimation.estimate import Estimate
from likreg.resampling.monte_carlo import Advance, Fitted, Outcome, Wanted, private
from likreg.resampling.refits import Refits


class Called:
    """A function, as it is `Applied` to a study's tables. Its labels are all those that it ever returns."""

    def __init__(self, name: str, function: Callable[[Any], Any], reps: int, wanted: Wanted) -> None:
        self.name, self.function, self.wanted = name, function, wanted
        self.refits = Refits.failing(reps, 0)
        self.places: dict[Any, int] = {}
        self.bounds: list[Any] = []
        self.examples: list[Estimate] = []
        self.error = ""

    def add(self, first: int, tables: list[Any], advance: Advance) -> None:
        for k, table in enumerate(tables, first):
            table = private(table)
            try:
                result = self.function(table)
            except Exception as error:
                self.error = self.error or f"{type(error).__name__}: {error} (replicate {k})"
            else:
                self._enter_fit(k, result) if isinstance(result, Fitted) else self._enter_numbers(k, result)
            advance(1)

    def outcome(self) -> Outcome:
        bounds = pd.DataFrame(np.reshape(self.bounds, (-1, 2)), pd.Index(list(self.places), tupleize_cols=False))
        return Outcome(self.refits, bounds, tuple(self.examples), self.error, is_function=True)

    def _enter_fit(self, k: int, fitted: Fitted) -> None:
        estimate, one = fitted.estimate, Refits.failing(1, len(fitted.estimate.labels))
        one.enter(0, estimate, fitted.cov, {} if fitted.cov.robust else self.wanted.profiled)
        places = self._places(estimate.labels, estimate.bounds)
        for own, found in zip(self.refits, one, strict=True):
            own[(k, places) if own.ndim == 2 else k] = found[0]
        if len(self.examples) < self.wanted.n_examples(estimate.nobs):
            self.examples.append(estimate)

    def _enter_numbers(self, k: int, result: Any) -> None:
        is_table = isinstance(result, pd.DataFrame) and "estimate" in result
        try:
            estimates = result["estimate"] if is_table else result
            if not isinstance(estimates, Mapping | pd.Series):
                raise TypeError
            labels, values = list(estimates.keys()), [np.asarray(each, float).item() for _, each in estimates.items()]
            errors = result["std_error"].to_numpy(float) if is_table and "std_error" in result else np.nan
            if len(set(labels)) < len(labels):
                raise ValueError
        except (TypeError, ValueError):
            raise DataError(
                f"{self.name} must return a Fit, a dict with one number for each label, or a pandas table with a row "
                f"for each label and a column 'estimate'. It returned {result!r:.200}."
            ) from None
        places, refits = self._places(labels, [(-np.inf, np.inf)] * len(labels)), self.refits
        refits.values[k, places], refits.errors[k, places], refits.df[k, places] = values, errors, np.inf
        refits.failed[k] = np.isnan(values).all()

    def _places(self, labels: Iterable[Any], bounds: Iterable[Any]) -> list[int]:
        """The labels' columns in `refits`, which grows by those that are new."""
        if new := [(label, ends) for label, ends in zip(labels, bounds, strict=True) if label not in self.places]:
            self.places |= {label: k for k, (label, _) in enumerate(new, len(self.places))}
            self.bounds += [ends for _, ends in new]
            self.refits = self.refits.widened(len(new))
        return [self.places[label] for label in labels]
