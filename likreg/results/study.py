"""Monte Carlo studies: how estimators, and their standard errors and intervals, behave when the truth is known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import DataError, listing, require_choice
from likreg.inference.wald import critical_value
from likreg.numerics.arrays import Floats
from likreg.numerics.checksums import operation
from likreg.resampling.draws import require_reps
from likreg.resampling.monte_carlo import on_responses, on_tables
from likreg.resampling.performance import performance
from likreg.resampling.refits import Refits
from likreg.results.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What `lr.study` returns: every replicate's estimates and standard errors, under each estimator.

    >>> fit = lr.ols("Balance ~ Limit", lr.datasets.credit())
    >>> result = lr.study({"OLS": fit}, fit.simulate(100, seed=1), truth={"Limit": fit.coef["Limit"]})
    >>> result.estimates.shape, result.table().failed.to_dict()
    ((100, 3), {('OLS', 'Limit'): 0})
    """

    _refits: Mapping[str, Refits]
    _bounds: Mapping[str, pd.DataFrame]  # each estimator's parameters, with their domains
    _truth: Mapping[str, float]

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each replicate, NaN where it failed, and a column for each (estimator, parameter)."""
        return self._by_replicate("values")

    @property
    def std_errors(self) -> pd.DataFrame:
        """The standard error that each replicate reported, laid out like `estimates`."""
        return self._by_replicate("errors")

    def _by_replicate(self, field: str) -> pd.DataFrame:
        frames = {
            name: pd.DataFrame(getattr(refits, field), columns=self._bounds[name].index, copy=True)
            for name, refits in self._refits.items()
        }
        return pd.concat(frames, axis=1, names=["estimator", "parameter"]).rename_axis("replicate")

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each estimator and each parameter in `truth`. A column `x_mcse` is the Monte Carlo error of `x`.

        Failed replicates are counted in `failed`, and take no part in the other columns.

        Args:
            level: That of each fit's own Wald interval, for `coverage`, and of its test of zero, for `rejection`.

        >>> fit = lr.ols("Balance ~ Limit", lr.datasets.credit())
        >>> print(lr.study({"OLS": fit}, fit.simulate(100, seed=1), fit.params).table().rejection["OLS", "Limit"])
        1.0
        """
        critical_value(level)
        rows = {
            (name, label): performance(refits, k, bounds.to_numpy(), self._truth.get(str(label), np.nan), level)
            for name, refits in self._refits.items()
            for k, (label, bounds) in enumerate(self._bounds[name].iterrows())
            if label in self._truth or not self._truth
        }
        index = pd.MultiIndex.from_tuples(rows, names=["estimator", "parameter"])
        return pd.DataFrame(list(rows.values()), index)

    def plot(self, parameters: str | Sequence[str] | None = None, ax: Any = None) -> Any:
        """Each sampling distribution, beside the normal law that the estimator's own standard errors claim.

        Args:
            parameters: One label or several; by default those in `truth`, or else all.
            ax: Matplotlib Axes to draw on, one for each parameter.

        >>> fit = lr.ols("Balance ~ Limit", lr.datasets.credit())
        >>> lr.study({"OLS": fit}, fit.simulate(100, seed=1)).plot("Limit").axes[0].get_xlabel()
        'estimate of Limit'
        """
        from likreg.plots.study import sampling_distributions

        known = list(self.estimates.columns.unique("parameter"))
        chosen = [parameters] if isinstance(parameters, str) else list(parameters or self._truth or known)
        for label in chosen:
            require_choice("parameter", label, known)
        return sampling_distributions(self.estimates, self.std_errors, self._truth, chosen, ax)

    def __repr__(self) -> str:
        return self._brief().to_string(float_format="{:.4g}".format)

    def _repr_html_(self) -> str:
        return self._brief().to_html(border=0, float_format="{:.4g}".format)

    def _brief(self) -> pd.DataFrame:
        return self.table()[["truth", "bias", "sd", "rmse", "mean_std_error", "coverage", "rejection", "failed"]]


@operation
def study(
    fits: Mapping[str, Fit],
    responses: Any,
    truth: Mapping[str, float] | None = None,
    *,
    labels: Mapping[str, Mapping[str, str]] | None = None,
    reps: int | None = None,
    seed: Any = None,
) -> Study:
    """Run a Monte Carlo study: refit each fit, with its covariance, to many simulated data sets.

    Args:
        fits: A name for each fit.
        responses: An array of shape (reps, nobs) or, for a random design, a function `draw(rng)` that returns a table.
        truth: The true values, by label, which bias and coverage need. Each fit must have one of the labels.
        labels: New labels for some fits' parameters, as in `{"ML": {"b[1]": "x"}}`.
        reps: How many tables to draw, if `responses` is a function.
        seed: Makes those draws repeatable.

    >>> fit = lr.fit("Cards ~ Age", lr.datasets.credit(), family="poisson")
    >>> result = lr.study({"ML": fit}, fit.simulate(2000, seed=1), truth=fit.params)
    >>> bool(abs(result.table().coverage["ML", "Age"] - 0.95) < 0.02)
    True
    """
    if not (isinstance(fits, Mapping) and fits and all(isinstance(fit, Fit) for fit in fits.values())):
        raise DataError("study takes a dict that names each fit, as in {'ML': lr.fit(...), 'OLS': lr.ols(...)}.")
    bounds = {name: pd.DataFrame(fit._estimate.bounds, fit._estimate.labels) for name, fit in fits.items()}
    bounds = _renamed(bounds, {} if labels is None else labels)
    truth = _read_truth(truth, bounds)
    named = {name: (fit._estimate, fit._covariance) for name, fit in fits.items()}
    if callable(responses):
        return Study(on_tables(named, responses, require_reps(reps), seed), bounds, truth)
    if reps is not None or seed is not None:
        raise DataError("reps and seed go with a function that draws tables. Given responses need neither.")
    responses = _read_responses(responses)
    return Study({name: on_responses(name, each, responses) for name, each in named.items()}, bounds, truth)


def _renamed(bounds: dict[str, pd.DataFrame], labels: Any) -> dict[str, pd.DataFrame]:
    if not (isinstance(labels, Mapping) and all(isinstance(each, Mapping) for each in labels.values())):
        raise DataError("labels must give each estimator's new labels, as in labels={'ML': {'b[1]': 'x'}}.")
    for name, renaming in labels.items():
        require_choice("estimator", name, bounds)
        for label in renaming:
            require_choice(f"parameter of {name}", label, bounds[name].index)
        renamed = bounds[name].rename(index=dict(renaming))
        for label in renamed.index[renamed.index.duplicated()]:
            raise DataError(f"labels would give {name} two parameters called {label!r}.")
        bounds = bounds | {name: renamed}
    return bounds


def _read_truth(truth: Any, bounds: dict[str, pd.DataFrame]) -> dict[str, float]:
    labels = list({label: None for frame in bounds.values() for label in frame.index})
    try:
        values = {label: float(value) for label, value in ({} if truth is None else truth).items()}
    except (AttributeError, TypeError, ValueError):
        raise DataError(f"truth must map labels to numbers, as in truth={{{labels[0]!r}: 1.0}}.") from None
    for label in values:
        require_choice("parameter", label, labels)
    for name, frame in bounds.items():
        if values and values.keys().isdisjoint(frame.index):
            raise DataError(
                f"{name} estimates nothing that is in truth: its labels are {listing(map(repr, frame.index))}. Add one "
                f"to truth, or rename it, as in labels={{{name!r}: {{'its label': {next(iter(values))!r}}}}}."
            )
    return values


def _read_responses(responses: Any) -> Floats:
    try:
        numbers = np.asarray(responses, dtype=float)
    except (TypeError, ValueError):
        raise DataError("responses must be numbers, shape (reps, nobs), with any levels coded 0, 1, ...") from None
    if numbers.ndim != 2 or not len(numbers):
        raise DataError(f"responses must have a row for each replicate, (reps, nobs), but has shape {numbers.shape}.")
    return numbers
