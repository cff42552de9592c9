"""A returned fit is a maximum, whatever the units and the order of the rows."""

from dataclasses import replace

import numpy as np
import pytest
import stress
from numpy.testing import assert_allclose

import likreg as lr


def test_quasipoisson_takes_any_non_negative_number_in_any_unit():
    credit = lr.datasets.credit()
    with pytest.raises(lr.DataError, match="quasipoisson"):
        lr.fit("Income ~ Age", credit, "poisson")
    want = lr.fit("Balance ~ Age", credit, "quasipoisson").table().loc["Age"]
    for unit in (1e-14, 1e14):
        fit = lr.fit(f"I(Balance * {unit}) ~ Age", credit, "quasipoisson")
        assert_allclose(fit.table().loc["Age"], want, rtol=1e-8)
    assert not hasattr(fit, "loglik")


@pytest.mark.filterwarnings("ignore::likreg.LikregWarning")
@pytest.mark.parametrize("model", range(len(stress.MODELS)), ids=lambda k: "-".join(stress.MODELS[k]))
def test_units_row_order_and_repeated_rows_change_nothing(model):
    def outcome(case, table, **options):
        try:
            return lr.fit("y ~ .", table, case.family, link=case.link, **options).table().iloc[:, :2]
        except lr.ConvergenceError as error:
            return error

    compared = 0
    for draw, power in enumerate([-9, -2, 4, 9]):
        case, rng = stress.draw(model + draw * len(stress.MODELS)), np.random.default_rng(draw)
        counts = rng.integers(1, 3, len(case.y))
        rows = rng.permutation(np.arange(len(counts)).repeat(counts))
        want = outcome(case, case.table, freq_weights=counts)
        got = outcome(case, case.table.iloc[rows].eval(f"x0 = x0 * 1e{power}"))
        assert type(got) is type(want)
        if isinstance(want, lr.ConvergenceError):
            assert stress.judge_failure(replace(case, x=case.x[rows], y=case.y[rows]), want) is None
            continue
        got.loc[got.index.str.endswith("x0")] *= 10.0**power
        inside = want.std_error > 0  # the others are on a boundary
        assert inside["x0" if "x0" in inside else "1.x0"]
        assert_allclose(got[~inside], want[~inside])
        scale = want.std_error[inside]
        assert_allclose(
            got[inside].div(scale, axis=0), want[inside].div(scale, axis=0), rtol=1e-7, atol=1e-5, equal_nan=False
        )
        compared += 1
    assert compared >= 2


def test_random_fits_pass_an_independent_check():
    assert stress.main(330) == 0


def test_that_check_refuses_a_fit_of_other_data():
    case = stress.draw(4)
    fit = case.fit()
    assert stress.judge_maximum(case, fit) is None
    case.y[0] += 1
    assert stress.judge_maximum(case, fit) is not None
