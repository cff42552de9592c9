"""The bootstrap (Efron, 1979): refits to replicates of the data."""

from __future__ import annotations

from typing import Any

from likreg.errors import ConvergenceError, DataError, require_choice
from likreg.estimation.estimate import Estimate
from likreg.likelihood.batch import Batch
from likreg.numerics.arrays import Array
from likreg.resampling import draws
from likreg.resampling.refits import Refits, refit

KINDS = ("pairs", "parametric", "residual", "wild")


def bootstrap(estimate: Estimate, reps: int, kind: str, by: Any, seed: Any) -> tuple[Estimate, Refits, Array | None]:
    """Refit `estimate` to `reps` replicates of its data. Also gives it as resampled, and each row's cluster."""
    require_choice("bootstrap", kind, KINDS)
    reps = draws.require_reps(reps, 2)
    if by is not None and kind not in ("pairs", "wild"):
        raise DataError(f"The {kind} bootstrap draws each row alone. For clusters, use kind='pairs' or kind='wild'.")
    by = estimate.likelihood.unit() if by is None and kind == "pairs" else by
    estimate = estimate if kind == "pairs" else draws.ungrouped(estimate)
    clusters = None if by is None else draws.cluster_codes(estimate, by)
    if kind == "pairs":
        draw, width = draws.from_rows(estimate, clusters), len(estimate.likelihood.rows())
    elif kind == "parametric":
        draw, width = draws.from_model(estimate), estimate.nobs
    else:
        draw, width = draws.from_residuals(estimate, kind == "wild", clusters), estimate.nobs
    between = draws.seeded(draw, width, seed)
    as_batch = (lambda counts: Batch(counts=counts)) if kind == "pairs" else Batch
    refits = refit(estimate, lambda *ends: as_batch(between(*ends)), reps, "bootstrap")
    if (~refits.failed).sum() < 2:
        raise ConvergenceError(
            f"{refits.failed.sum():,} of {reps:,} replicates had no estimate, as when the rows drawn miss a rare level "
            "or can be predicted perfectly. Merge rare levels, drop terms, or use another kind of bootstrap."
        )
    return estimate, refits, clusters
