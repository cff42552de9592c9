"""Monte Carlo studies: how estimators, and their standard errors and intervals, behave when the truth is known."""

from __future__ import annotations

import functools
import html
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from likreg.errors import DataError, LikregWarning, listing, require_choice, warn
from likreg.inference.wald import critical_value
from likreg.numerics.arrays import Floats
from likreg.numerics.checksums import operation
from likreg.resampling.cramer_rao import lower_bounds
from likreg.resampling.draws import generators, require_reps
from likreg.resampling.functions import Called
from likreg.resampling.monte_carlo import Applied, Fitted, Outcome, Wanted, bounds_of, on_responses, on_tables
from likreg.resampling.performance import performance
from likreg.resampling.random_designs import Refitted
from likreg.resampling.refits import Refits
from likreg.results.fit import Fit

Labels = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What `lr.study` returns: every replicate's estimates and standard errors, under each estimator.

    >>> fit = lr.ols("Balance ~ Limit", lr.datasets.credit())
    >>> result = lr.study({"OLS": fit}, fit.simulate(100, seed=1), truth={"Limit": fit.coef["Limit"]})
    >>> result.estimates.shape, result.table().failed.to_dict()
    ((100, 3), {('OLS', 'Limit'): 0})
    """

    _outcomes: Mapping[tuple[Any, ...], Outcome]  # by (estimator,), or by (n, estimator)
    _truth: Mapping[str, float]
    _labels: Labels
    _by_profile: bool

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each replicate, NaN where it failed, and a column for each ([n,] estimator, parameter)."""
        return self._by_replicate("values")

    @property
    def std_errors(self) -> pd.DataFrame:
        """The standard error that each replicate reported, laid out like `estimates`."""
        return self._by_replicate("errors")

    @property
    def errors(self) -> dict[str, str]:
        """The first exception of each function that raised one."""
        errors: dict[str, str] = {}
        for (*size, name), outcome in self._outcomes.items():
            if outcome.error:
                errors.setdefault(name, outcome.error + "".join(f" at n = {n}" for n in size))
        return errors

    @property
    def _sizes(self) -> list[int]:
        return sorted({key[0] for key in self._outcomes if len(key) > 1})

    def _index(self, rows: list[tuple[Any, ...]]) -> pd.MultiIndex:
        """Its levels are in the order given, in which pandas finds a partial key without a warning."""
        names = ["n", "estimator", "parameter"][not self._sizes :]
        codes, levels = zip(*(pd.Index([row[k] for row in rows]).factorize() for k in range(len(names))), strict=True)
        return pd.MultiIndex(levels, codes, names=names)

    def _by_replicate(self, field: str) -> pd.DataFrame:
        columns = [(*key, label) for key, outcome in self._outcomes.items() for label in outcome.bounds.index]
        values = np.hstack([getattr(outcome.refits, field) for outcome in self._outcomes.values()])
        return pd.DataFrame(values, columns=self._index(columns)).rename_axis("replicate")

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each estimator and each parameter in `truth`. A column `x_mcse` is the Monte Carlo error of `x`.

        Failed replicates are counted in `failed`, and take no part in the other columns.

        Args:
            level: That of each fit's own interval, for `coverage`, and of its Wald test of zero, for `rejection`.

        >>> fit = lr.ols("Balance ~ Limit", lr.datasets.credit())
        >>> print(lr.study({"OLS": fit}, fit.simulate(100, seed=1), fit.params).table().rejection["OLS", "Limit"])
        1.0
        """
        critical_value(level)
        rows = {}
        for key, (refits, bounds, *_, is_function) in self._outcomes.items():
            for k, (label, ends) in enumerate(zip(bounds.index, bounds.to_numpy(), strict=True)):
                if label in self._truth or not self._truth:
                    own = refits._replace(failed=np.isnan(refits.values[:, k])) if is_function else refits
                    rows[*key, label] = performance(
                        own, k, ends, self._truth.get(label, np.nan), level, self._by_profile
                    )
        return pd.DataFrame(list(rows.values()), self._index(list(rows)))

    def plot(
        self,
        kind: str | Sequence[str] | None = None,
        ax: Any = None,
        *,
        parameters: str | Sequence[str] | None = None,
        n: int | None = None,
    ) -> Any:
        """Each sampling distribution beside the normal law that its standard errors claim, or each error against n.

        Args:
            kind: "rmse" for the errors against n, beside the Cramér-Rao bounds. Anything else is `parameters`.
            ax: Matplotlib Axes to draw on, one for each parameter.
            parameters: One label or several; by default those in `truth`, or else all.
            n: Which of `sizes` the distributions are for; by default the largest.

        >>> fit = lr.ols("Balance ~ Limit", lr.datasets.credit())
        >>> lr.study({"OLS": fit}, fit.simulate(100, seed=1)).plot("Limit").axes[0].get_xlabel()
        'estimate of Limit'
        """
        from likreg.plots.study import errors_by_size, sampling_distributions

        estimates, errors = self.estimates, self.std_errors
        known, sizes = list(estimates.columns.unique("parameter")), self._sizes
        by_size = isinstance(kind, str) and kind == "rmse" and (bool(sizes) or kind not in known)
        if by_size and not (sizes and self._truth):
            raise DataError("plot('rmse') draws error against n, so the study needs sizes= and truth=.")
        chosen = kind if parameters is None and not by_size else parameters
        chosen = [chosen] if isinstance(chosen, str) else list(chosen or self._truth or known)
        for label in chosen:
            require_choice("parameter", label, list(self._truth) if by_size else known)
        if by_size:
            return errors_by_size(self.table().assign(bound=self.cramer_rao()), chosen, ax)
        if n is not None:
            require_choice("size", n, sizes)
        if sizes:
            estimates, errors = (each.xs(n or max(sizes), axis=1, level="n") for each in (estimates, errors))
        return sampling_distributions(estimates, errors, self._truth, chosen, ax)

    def cramer_rao(self) -> pd.Series:
        """For each row of `table`, the least `sd` of an unbiased estimator if that estimator's model is the true one.

        It needs `sizes`, and is NaN for an estimator without a likelihood. The information is taken at `truth`, with
        other parameters at their median estimates for the largest n, and is averaged over the first tables drawn.

        >>> def draw(rng, n):
        ...     return {"y": rng.poisson(4, n)}
        >>> fit = lr.fit("y ~ 1", {"y": [3, 5]}, "poisson", link="identity")
        >>> lr.study({"ML": fit}, draw, {"Intercept": 4}, sizes=[16], reps=5).cramer_rao().round(6).tolist()
        [0.5]
        """
        if not self._sizes:
            raise DataError("The Cramér-Rao bound is found in a study with sizes=, which may be a single size.")
        index = self.table().index
        return pd.Series([self._lower_bounds.get(row, np.nan) for row in index], index, name="bound")

    @functools.cached_property
    def _lower_bounds(self) -> dict[tuple[Any, ...], float]:
        found: dict[tuple[Any, ...], float] = {}
        for (n, name), outcome in self._outcomes.items() if self._sizes else ():
            last, renaming = self._outcomes[self._sizes[-1], name], self._labels.get(name, {})
            medians = pd.DataFrame(last.refits.values, columns=last.bounds.index).median().to_dict()
            bounds = lower_bounds(outcome.examples, _by_own_labels(medians | dict(self._truth), renaming))
            found |= {(n, name, renaming.get(str(label), label)): bound for label, bound in bounds.items()}
        return found

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the bounds, and not the fits that they come from."""
        outcomes = {key: outcome._replace(examples=()) for key, outcome in self._outcomes.items()}
        return vars(self) | {"_lower_bounds": self._lower_bounds, "_outcomes": outcomes}

    def __repr__(self) -> str:
        return "\n".join([self._brief().to_string(float_format="{:.4g}".format), *self._notes()])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        return self._brief().to_html(border=0, float_format="{:.4g}".format) + notes

    def _notes(self) -> list[str]:
        return [
            f"Where {name} raised an error it counts as failed. The first: {text}" for name, text in self.errors.items()
        ]

    def _brief(self) -> pd.DataFrame:
        return self.table().reindex(
            columns=["truth", "bias", "sd", "rmse", "mean_std_error", "coverage", "rejection", "failed"]
        )


@operation
def study(
    fits: Mapping[str, Fit | Callable[[Any], Any]],
    responses: Any,
    truth: Mapping[str, float] | None = None,
    *,
    labels: Labels | None = None,
    reps: int | None = None,
    seed: Any = None,
    sizes: Sequence[int] | None = None,
    intervals: str = "wald",
) -> Study:
    """Run a Monte Carlo study: refit each fit with its covariance, or apply each function, to many simulated data sets.

    Args:
        fits: A name for each fit, or function of a data set that returns a fit, a dict or a table with `estimate`.
        responses: An array of shape (reps, nobs) or, for a random design, a function `draw(rng)` that returns a table.
        truth: The true values, by label, which bias and coverage need. Each fit must have one of the labels.
        labels: New labels for some fits' parameters, as in `{"ML": {"b[1]": "x"}}`.
        reps: How many tables to draw, if `responses` is a function.
        seed: Makes those draws repeatable.
        sizes: Sample sizes, each of which gets `reps` tables from `draw(rng, n)`.
        intervals: Whose coverage to measure: "wald" or "profile".

    >>> fit = lr.fit("Cards ~ Age", lr.datasets.credit(), family="poisson")
    >>> result = lr.study({"ML": fit}, fit.simulate(2000, seed=1), truth=fit.params)
    >>> bool(abs(result.table().coverage["ML", "Age"] - 0.95) < 0.02)
    True
    """
    if not (
        isinstance(fits, Mapping) and fits and all(isinstance(each, Fit) or callable(each) for each in fits.values())
    ):
        raise DataError(
            "study takes a dict that names each fit or function, as in {'ML': lr.fit(...), 'median': lambda data: ...}."
        )
    require_choice("intervals", intervals, ["wald", "profile"])
    renamings, known, by_profile = _read_labels(labels, fits), _read_truth(truth), intervals == "profile"
    fitted = {name: _fitted(each) for name, each in fits.items() if isinstance(each, Fit)}
    blank = Outcome(Refits.failing(0, 0), pd.DataFrame())
    labelled = functools.partial(_labelled, renamings, known)
    labelled(
        {name: blank._replace(bounds=bounds_of(fitted[name].estimate)) if name in fitted else blank for name in fits}
    )
    if by_profile and not known:
        raise DataError("intervals='profile' measures how often they hold the truth, so it needs truth=.")
    for name, (_, cov) in fitted.items() if by_profile else ():
        cov.require_model_based(f"The profile interval of {name}")
    wanted = {
        name: Wanted(_by_own_labels(known, renamings.get(name, {})) if by_profile else {}, sizes is not None)
        for name in fits
    }

    def applied(name: str, count: int) -> Applied:
        if isinstance(each := fits[name], Fit):
            return Refitted(name, fitted[name], count, wanted[name], renamings.get(name, {}))
        return Called(name, lambda data: _fitted(each(data)), count, wanted[name])

    def drawn(*size: int) -> dict[str, Outcome]:
        estimators = {name: applied(name, count) for name in fits}
        return on_tables(estimators, lambda k: responses(generator(k), *size), count, labelled)

    def given(name: str) -> Outcome:
        if name in fitted:
            return on_responses(name, fitted[name], responses, wanted[name])
        return on_tables({name: applied(name, len(responses))}, responses.__getitem__, len(responses), len)[name]

    with warnings.catch_warnings(action="ignore", category=LikregWarning):
        if callable(responses):
            count, generator = require_reps(reps), generators(seed)
            runs = {size: labelled(drawn(*size)) for size in _read_sizes(sizes, responses)}
        elif reps is not None or seed is not None or sizes is not None:
            raise DataError("reps, seed and sizes go with a function that draws tables. Given responses need none.")
        else:
            responses = _read_responses(responses)
            runs = {(): labelled({name: given(name) for name in fits})}
    outcomes = {(*size, name): each for size, run in runs.items() for name, each in run.items()}
    result = Study({key: _with_rows(each, known) for key, each in outcomes.items()}, known, renamings, by_profile)
    for note in result._notes():
        warn(note)
    return result


def _fitted(result: Any) -> Any:
    return Fitted(result._estimate, result._covariance) if isinstance(result, Fit) else result


def _by_own_labels(values: Mapping[Any, float], renaming: Mapping[str, str]) -> dict[str, float]:
    """Values by the study's labels, under those that an estimator had before `renaming`."""
    kept = {label: value for label, value in values.items() if label not in renaming}
    return kept | {old: values[new] for old, new in renaming.items() if new in values}


def _labelled(labels: Labels, truth: Mapping[str, float], outcomes: dict[str, Outcome]) -> dict[str, Outcome]:
    """Rename the parameters, and check them against `truth`. A function that has returned nothing yet has none."""
    own = {name: each.bounds for name, each in outcomes.items() if len(each.bounds)}
    for name in own.keys() & labels.keys():
        for label in labels[name]:
            require_choice(f"parameter of {name}", label, own[name].index)
        own[name] = own[name].rename(index=dict(labels[name]))
        for label in own[name].index[own[name].index.duplicated()]:
            raise DataError(f"labels would give {name} two parameters called {label!r}.")
    for label in truth if len(own) == len(outcomes) else ():
        require_choice("parameter", label, {label: None for bounds in own.values() for label in bounds.index})
    for name, bounds in own.items():
        if truth and truth.keys().isdisjoint(bounds.index):
            raise DataError(
                f"{name} estimates nothing that is in truth: its labels are {listing(map(repr, bounds.index))}. "
                f"Add one to truth, or rename it, as in labels={{{name!r}: {{'its label': {next(iter(truth))!r}}}}}."
            )
    return {name: each._replace(bounds=own.get(name, each.bounds)) for name, each in outcomes.items()}


def _with_rows(outcome: Outcome, truth: Mapping[str, float]) -> Outcome:
    """A function that always failed has no labels, and takes those of `truth`, so that the table has its rows."""
    if len(outcome.bounds):
        return outcome
    bounds = pd.DataFrame(np.tile([-np.inf, np.inf], (len(truth), 1)), list(truth))
    return outcome._replace(refits=outcome.refits.widened(len(truth)), bounds=bounds)


def _read_labels(labels: Any, names: Mapping[str, Any]) -> Labels:
    labels = {} if labels is None else labels
    if not (isinstance(labels, Mapping) and all(isinstance(each, Mapping) for each in labels.values())):
        raise DataError("labels must give each estimator's new labels, as in labels={'ML': {'b[1]': 'x'}}.")
    for name in labels:
        require_choice("estimator", name, names)
    return {name: dict(renaming) for name, renaming in labels.items()}


def _read_truth(truth: Any) -> dict[str, float]:
    try:
        return {label: float(value) for label, value in ({} if truth is None else truth).items()}
    except (AttributeError, TypeError, ValueError):
        raise DataError("truth must map labels to numbers, as in truth={'x': 1.0}.") from None


def _read_sizes(sizes: Any, draw: Callable[..., Any]) -> list[tuple[int, ...]]:
    """What `draw` takes after its generator, for each run of the study."""
    given = [] if sizes is None else list(sizes) if np.iterable(sizes) else [sizes]
    is_valid = all(isinstance(n, Integral) and not isinstance(n, bool) and int(n) > 0 for n in given)
    if sizes is not None and not (given and is_valid and len(set(given)) == len(given)):
        raise DataError(f"sizes must be distinct positive whole numbers, as in sizes=[20, 80], but is {sizes!r}.")
    try:
        inspect.signature(draw).bind(None, *given[:1])
    except TypeError:
        raise DataError("draw is called as draw(rng, n) with sizes=, and as draw(rng) without.") from None
    except ValueError:  # compiled code may have no signature
        pass
    return [(int(n),) for n in given] or [()]


def _read_responses(responses: Any) -> Floats:
    try:
        numbers = np.asarray(responses, dtype=float)
    except (TypeError, ValueError):
        raise DataError("responses must be numbers, shape (reps, nobs), with any levels coded 0, 1, ...") from None
    if numbers.ndim != 2 or not len(numbers):
        raise DataError(f"responses must have a row for each replicate, (reps, nobs), but has shape {numbers.shape}.")
    return numbers
