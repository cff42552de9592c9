"""The example's table shows what it says it does."""

import runpy
from pathlib import Path

import numpy as np


def test_ml_stays_biased_and_s2_does_not():
    script = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "neyman_scott.py"))
    largest = script["table"]().loc[50_000]
    np.testing.assert_allclose(largest["ML's sigma^2"], [2.0, 3.6], rtol=0.02)
    np.testing.assert_allclose(largest["S^2"], script["VARIANCE"], rtol=0.02)
    np.testing.assert_allclose(largest["slope"], script["SLOPE"], atol=0.03)
