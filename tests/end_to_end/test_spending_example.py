"""The spending example, on a table with known effects."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SCRIPT = Path(__file__).parents[2] / "examples" / "spending.py"


def run(path):
    return subprocess.run([sys.executable, SCRIPT, path], capture_output=True, text=True)


def test_it_finds_the_effects_that_made_the_table(tmp_path):
    rng, n = np.random.default_rng(0), 1500
    choices = {
        "Age": ["Young", "Middle", "Old"],
        "Gender": ["Female", "Male"],
        "OwnHome": ["Own", "Rent"],
        "Married": ["Married", "Single"],
        "Location": ["Close", "Far"],
        "Salary": np.arange(100, 1500) * 100,
        "Children": [0, 1, 2, 3],
        "History": ["Low", "Medium", "High", "NA"],
        "Catalogs": [6, 12, 18, 24],
    }
    table = pd.DataFrame({name: rng.choice(values, n) for name, values in choices.items()})
    table["AmountSpent"] = (
        table.Salary / 50 * np.exp(0.04 * table.Catalogs - 0.2 * table.Children + rng.normal(0, 0.2, n))
    )
    table.to_csv(tmp_path / "customers.csv", index=False)

    result = run(tmp_path / "customers.csv")
    assert result.returncode == 0, result.stderr
    assert f"Yes. Each catalog goes with {np.polyfit(table.Catalogs, table.AmountSpent, 1)[0]:+.2f}" in result.stdout
    assert (
        f"Each 1,000 of salary goes with {np.polyfit(table.Salary / 1000, table.AmountSpent, 1)[0]:+.2f}"
        in result.stdout
    )
    assert "Yes. Without children" in result.stdout and "Each child changes that by -" in result.stdout
    assert "on 1500 observations: log(Salary) + Children + Catalogs\n" in result.stdout
    spent = re.search(r"customers is (\S+), and 95% spend between (\S+) and (\S+)\.", result.stdout).groups()
    expected = 1200 * np.exp(0.48 - 0.2 + 0.2 * np.array([0, -1.96, 1.96]))
    assert [float(text.replace(",", "")) for text in spent] == pytest.approx(expected, rel=0.03)


def test_a_missing_file_is_a_message(tmp_path):
    result = run(tmp_path / "absent.csv")
    assert result.returncode == 1 and "absent.csv" in result.stderr and "Traceback" not in result.stderr
