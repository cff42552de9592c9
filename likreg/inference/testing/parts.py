"""The estimate behind each part of a hypothesis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from likreg.estimation.estimate import Estimate
from likreg.inference.covariance.kinds import Covariance
from likreg.inference.wald import Parts, two_sided_p, wald_columns
from likreg.numerics.arrays import Floats


@np.errstate(all="ignore")
def estimated_parts(estimate: Estimate, covariance: Covariance, rows: Floats, targets: Floats) -> Parts:
    """For each of the equations `rows @ values = targets`: its left side, with a Wald test against the right."""
    parameters, signs = estimate.likelihood.parameters, np.where((rows > 0).any(axis=1), 1, -1)
    rows, targets, shown = rows * signs[:, None], targets * signs + 0.0, (rows * signs[:, None])[:, estimate.shown]
    values = np.where(shown != 0, shown * estimate.values, 0).sum(axis=1)
    values += rows @ [estimate.fixed.get(label, 0.0) for label in parameters.labels]
    jacobian = shown @ np.where((shown.any(axis=0) & ~estimate.undetermined)[:, None], estimate.jacobian, 0)
    errors = np.where(shown[:, estimate.undetermined].any(axis=1), np.nan, covariance.std_errors(jacobian))
    is_one_parameter = (np.count_nonzero(rows, axis=1) == 1) & (rows.sum(axis=1) == 1)
    bounds = np.where(is_one_parameter[:, None], parameters.bounds[rows.argmax(axis=1)], [-np.inf, np.inf])
    columns = wald_columns(values, errors, df := covariance.df_of(jacobian), 0.95, bounds)
    is_inside = (bounds[:, 0] < targets) & (targets < bounds[:, 1])
    columns[:, 2] = np.where(is_inside & (errors > 0), (values - targets) / errors, np.nan)
    columns[:, 3] = two_sided_p(columns[:, 2], df)
    return Parts(
        [_equation(row, target, parameters.labels) for row, target in zip(rows, targets, strict=True)], columns
    )


def _equation(row: Floats, target: float, labels: Sequence[str]) -> str:
    """Such as "z - 2*w", or "x = 3" where the right side is not zero."""
    order = [*np.flatnonzero(row > 0), *np.flatnonzero(row < 0)]
    terms = (
        f"{'+' if row[k] > 0 else '-'} {f'{abs(row[k]):g}*' if abs(row[k]) != 1 else ''}{labels[k]}" for k in order
    )
    return (" ".join(terms).removeprefix("+ ") or "0") + (f" = {target:g}" if target else "")
