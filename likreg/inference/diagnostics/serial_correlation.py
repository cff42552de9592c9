"""The test that neighbouring rows are independent, and the orders of rows that leave nothing to test."""

from __future__ import annotations

import numpy as np
from scipy import special

from likreg.design.block import Rows
from likreg.estimation.estimate import Estimate
from likreg.inference.diagnostics.conditional_moments import free_inverse, partialled, total
from likreg.inference.diagnostics.findings import LEVEL, Finding, confirmed
from likreg.inference.prediction.fitted_model import FittedModel
from likreg.inference.prediction.predict import ByRow
from likreg.inference.wald import Test, chi_square_or_f
from likreg.numerics.arrays import Array, Floats

_RUN = 3  # steps in order for each step back, as in sorted groups of four rows; a series seldom has so many
_ENOUGH = 6  # steps in one direction, with none back, that chance seldom gives
_SMOOTH = 0.01  # the level at which a predictor is found to move as a series does


def serial_correlation(estimate: Estimate, model: FittedModel, rows: Rows, residual: ByRow) -> Finding | str:
    """The test of Breusch (1978) and Godfrey (1978) at lag one, or the reason why it cannot be made."""
    regression = estimate.likelihood.as_regression("A check")
    values, eta = regression.per_row(estimate.theta, lambda b, _: np.column_stack([residual(b), model.etas(b)[0]])).T
    pairs = np.zeros((rows.position[-1] + 1, 2))
    pairs[rows.position[1:], 0], pairs[rows.position, 1] = values[:-1], values
    raw, left, _ = partialled(estimate, lambda block: pairs[block.position])
    test = chi_square_or_f("Breusch-Godfrey", estimate.nobs * left[0, 1] ** 2 / (left[0, 0] * left[1, 1]), 1)
    if test.p_value < LEVEL and _is_sorted(rows) and not _is_series(np.asarray(rows.y), eta):
        return "The rows are sorted by the response, wholly or within groups, so their independence cannot be tested."
    failed = (
        f"Neighbouring rows' residuals correlate by {raw[0, 1] / raw[1, 1]:.2f}. If the rows are in order of time or "
        "of groups, use with_cov('HAC', lags=...) or with_cov('cluster', by=...)."
    )
    test = confirmed(test, lambda: _robust_test(estimate, values))
    return Finding(test, "No sign that neighbouring rows' residuals correlate.", failed)


def _robust_test(estimate: Estimate, residuals: Floats) -> Test:
    """A test of neighbours' products that allows for a changing spread, and for the correlation that fitting causes."""
    main = estimate.likelihood.as_regression("A check").predictors.of_formula(0)
    gram, lagged = total(estimate, lambda b: (main.gram(b), main.cross(b[1:], None, main.matrix(b)[:-1])))
    shared = np.sum(free_inverse(estimate, gram) * (lagged @ main.transform))  # the hat matrix, beside its diagonal
    products = residuals[1:] * residuals[:-1]
    excess = products.sum() + shared * (residuals @ residuals) / estimate.df_resid
    return chi_square_or_f("Breusch-Godfrey, robust", excess**2 / (len(products) * products.var()), 1)


def _is_sorted(rows: Rows) -> bool:
    """Whether the response moves one way: throughout, within the design's groups, or in long runs that start afresh."""
    steps, matrix = np.diff(np.asarray(rows.y)), rows.matrices[0]
    same_group: Array = np.ones(len(steps), dtype=bool)
    for column in (*np.asarray(matrix.dense).T, *(indicator.codes for indicator in matrix.indicators)):
        if (same := column[1:] == column[:-1]).mean() >= 0.5:
            same_group &= same
    for some in (steps, steps[same_group]):
        back, onward = sorted((-some[some < 0], some[some > 0]), key=len)
        if not len(back) and len(onward) >= min(_ENOUGH, max(np.count_nonzero(steps) / 3, 1)):
            return True
        # A new group starts far back, whereas a trend only dips.
        if len(onward) >= _RUN * len(back) > 0 and back.mean() > 2 * np.median(onward):
            return True
    return False


def _is_series(y: Floats, eta: Floats) -> bool:
    """Whether the predictor keeps its direction, as it does in time. In sorted rows it does so in one step of three."""
    moves = np.sign(np.diff(eta)) * (np.diff(y) != 0)  # rows with the same response may be in any order
    turns = moves[1:] * moves[:-1]
    kept, turned = (turns > 0).sum(), (turns < 0).sum()
    return bool(kept > turned and special.bdtrc(kept - 1, kept + turned, 1 / 3) < _SMOOTH)
