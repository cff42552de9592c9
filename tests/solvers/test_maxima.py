"""A returned fit is a maximum, whatever the units and the order of the rows."""

import numpy as np
import pytest
import stress
from hypothesis import given, settings
from hypothesis import strategies as st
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
@settings(max_examples=4)
@given(draw=st.integers(0, 1000), power=st.integers(-9, 9))
def test_units_row_order_and_repeated_rows_change_nothing(model, draw, power):
    case = stress.draw(model + draw * len(stress.MODELS))
    counts = np.random.default_rng(draw).integers(1, 3, len(case.y))

    def outcome(table, **options):
        try:
            return lr.fit("y ~ .", table, case.family, link=case.link, **options).table().iloc[:, :2]
        except lr.ConvergenceError as error:
            return type(error)

    want = outcome(case.table, freq_weights=counts)
    got = outcome(
        case.table.loc[case.table.index.repeat(counts)].sample(frac=1, random_state=draw).eval(f"x0 = x0 * 1e{power}")
    )
    if isinstance(want, type):
        assert got is want
        return
    got.loc[got.index.str.endswith("x0")] *= 10.0**power
    assert_allclose(got.div(want.std_error, axis=0), want.div(want.std_error, axis=0), rtol=1e-7, atol=1e-5)


def test_random_fits_pass_an_independent_check():
    assert stress.main(330) == 0


def test_that_check_refuses_a_fit_of_other_data():
    case = stress.draw(4)
    fit = case.fit()
    assert stress.judge_maximum(case, fit) is None
    case.y[0] += 1
    assert stress.judge_maximum(case, fit) is not None
