import numpy as np
import pytest

from likreg.numerics import cross_products


@pytest.mark.parametrize("has_small_kernels", [False, True])
@pytest.mark.parametrize("shape", [(30, 5), (2049, 5), (4096, 32), (5000, 17), (3000, 33)])
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
@pytest.mark.parametrize("signs", [None, (1,), (-1,), (1, -1)])
def test_every_route_gives_the_exact_sums_of_whole_numbers(monkeypatch, has_small_kernels, shape, layout, signs):
    monkeypatch.setattr(cross_products, "has_small_kernels", lambda: has_small_kernels)
    rng = np.random.default_rng(0)
    whole = rng.integers(-9, 10, shape)
    weights = (
        rng.choice([0, 1, 4, 9], len(whole)) * rng.choice(signs, len(whole)) if signs else np.ones_like(whole[:, 0])
    )
    x = np.repeat(whole * 1.0, 2, axis=1)[:, ::2] if layout == "strided" else np.array(whole, float, order=layout)
    found = cross_products.cross_product(x, weights * 1.0 if signs else None, x)
    np.testing.assert_array_equal(found, (whole.T * weights) @ whole)
    np.testing.assert_array_equal(x, whole)


def test_a_long_design_is_summed_over_all_its_blocks():
    rng = np.random.default_rng(0)
    whole, weights = rng.integers(-9, 10, (30_001, 6)), rng.integers(-3, 4, 30_001)
    np.testing.assert_array_equal(cross_products.long_gram(whole * 1.0, weights * 1.0), (whole.T * weights) @ whole)
