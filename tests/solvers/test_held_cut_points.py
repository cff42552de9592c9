"""A cut point that is held beyond its neighbours' start values."""

import numpy as np
import pytest
from scipy import optimize, special

import likreg as lr

RNG = np.random.default_rng(0)
X = RNG.normal(size=200)
TABLE = {"x": X, "y": np.digitize(X + RNG.logistic(size=200), [-2, -1, 0, 1, 2])}


@pytest.mark.parametrize("held", [{0: 3.0}, {4: -6.0}, {2: 12.0}, {0: 2.0, 3: 2.5}])
def test_the_other_cut_points_give_way(held):
    fit = lr.fit("y ~ x", TABLE, "ordinal", fixed={f"{k}|{k + 1}": value for k, value in held.items()})
    free = [k for k in range(5) if k not in held]

    def minus_loglik(params):
        cuts = np.array([-np.inf, *(held[k] if k in held else params[1 + free.index(k)] for k in range(5)), np.inf])
        high, low = (cuts[TABLE["y"] + side] - params[0] * X for side in (1, 0))
        between = special.expit(high) * special.expit(-low) * -np.expm1(low - high)  # which does not cancel
        return -np.log(between).sum() if (high > low).all() else np.inf

    assert -minus_loglik(fit.params.to_numpy()) == pytest.approx(fit.loglik)
    assert -optimize.minimize(minus_loglik, fit.params, method="Nelder-Mead").fun < fit.loglik + 1e-6


def test_a_likelihood_ratio_test_goes_as_far():
    full, held = (lr.fit("y ~ x", TABLE, "ordinal", fixed=fixed) for fixed in (None, {"0|1": 3.0}))
    assert full.test("0|1 = 3", "lr").statistic == pytest.approx(2 * (full.loglik - held.loglik))


def test_held_values_in_the_wrong_order_are_refused():
    with pytest.raises(lr.ConvergenceError, match="at the start"):
        lr.fit("y ~ x", TABLE, "ordinal", fixed={"0|1": 1.0, "3|4": 0.0})
