"""Profile likelihoods: the supremum over everything else, and the intervals that it gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from likreg.errors import ConvergenceError, warn
from likreg.estimation.estimate import Estimate
from likreg.inference.testing.comparable import for_positions
from likreg.inference.testing.hypothesis import holding
from likreg.inference.testing.profile_path import Profile
from likreg.inference.testing.restricted_fit import RestrictedFits
from likreg.inference.wald import critical_value
from likreg.numerics.arrays import Floats
from likreg.solvers.maximise import Optimum


def profile_intervals(estimate: Estimate, labels: Sequence[str], level: float) -> Floats:
    """A row (low, high) for each label."""
    positions = estimate.shown[estimate.labels.get_indexer(list(labels))]
    by_ml, note = for_positions(estimate, positions)
    if note:
        is_fixed_effect = estimate.likelihood.parameters.is_fixed_effect[positions]
        warn(f"{note} The coefficients' profiles are those of that fit.")
        ends = np.empty((len(labels), 2))
        for fit, some in ((by_ml, is_fixed_effect), (estimate, ~is_fixed_effect)):
            ends[some] = profile_intervals(fit, np.array(labels)[some].tolist(), level)
        return ends
    fits, critical, ends = RestrictedFits(estimate), critical_value(level), np.full((len(labels), 2), np.nan)
    aliased = estimate.likelihood.parameters.aliased[estimate.shown]
    for row, label in zip(ends, labels, strict=True):
        k = estimate.labels.get_loc(label)
        if aliased[k]:
            continue
        if estimate.likelihood.parameters.is_constant[estimate.shown[k]]:
            row[:] = estimate.values[k]
            continue
        if np.isnan(estimate.values[k]):  # not identified, because another parameter is on its boundary
            row[:] = estimate.bounds[k]
            continue
        profile, on_boundary = Profile.of_label(fits, label), bool(estimate.undetermined[k])
        sides = (-1, 1) if profile.link.slope(0.0) > 0 else (1, -1)
        for j, (side, limit) in enumerate(zip(sides, estimate.bounds[k], strict=True)):
            with np.errstate(all="ignore"):
                row[j] = limit if estimate.values[k] == limit else profile.end(side, critical, on_boundary)
    return ends


def profile_loglik(estimate: Estimate, values: Mapping[str, float]) -> float:
    """The supremum with these parameters held; minus infinity where they are impossible.

    It peaks at `estimate.optimum.value`, and twice the fall from there is the LR statistic, for a quasi family too.
    """
    fits = RestrictedFits(estimate)
    try:
        return _scaled_loglik(fits, fits.under(holding(estimate, dict(values))))
    except ConvergenceError as error:
        return np.nan if error.partial is not None and np.isfinite(error.partial.loglik) else -np.inf


@np.errstate(all="ignore")
def profile_curve(estimate: Estimate, label: str, values: Sequence[float] | Floats) -> Floats:
    """`profile_loglik` at each value of one parameter, each started from its neighbour."""
    profile = Profile.of_label(RestrictedFits(estimate), label)
    places = np.asarray(profile.link.forward(np.asarray(values, float)))
    logliks, near = np.full(len(places), -np.inf), {True: profile.first, False: profile.first}
    for k in np.argsort(np.abs(places - profile.maximum.t))[: np.isfinite(places).sum()]:
        above = bool(places[k] > profile.maximum.t)
        try:
            near[above] = profile.on_highest_ridge(profile.at(places[k], near[above]))
            logliks[k] = _scaled_loglik(profile.fits, near[above].optimum)
        except ConvergenceError:
            logliks[k] = profile_loglik(estimate, {label: values[k]})
    return logliks


def _scaled_loglik(fits: RestrictedFits, optimum: Optimum) -> float:
    return float(fits.estimate.optimum.value - fits.lr_statistic(optimum.value) / 2)
