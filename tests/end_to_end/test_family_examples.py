"""The examples run, and recover the values that made their data."""

import runpy
from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.parametrize("name", ["weibull", "garch", "mixture", "heckman"])
def test_an_example_recovers_its_truth(name, capsys):
    script = runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"), run_name="__main__")
    fit, truth = script["fit"](script["simulate"]()), pd.Series(script["TRUTH"])
    assert list(fit.params.index) == list(truth.index)
    assert ((fit.params - truth).abs() < 3 * fit.se).all()
    assert (fit.se < 0.5 * truth.abs()).all()
    printed = capsys.readouterr().out
    assert all(label in printed for label in truth.index)
