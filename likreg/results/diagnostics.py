"""The report that `Fit.check` returns."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from likreg.results.report import Report, p_text, significant


@dataclass(frozen=True, repr=False)
class Checks(Report):
    """What `check()` found. It prints as a report, and `table` has a row for each test."""

    table: pd.DataFrame


def report_checks(table: pd.DataFrame, notes: list[str], level: float) -> Checks:
    """The specification tests in `table`, each read at the significance level `level`, and then the `notes`."""
    if table.empty:
        none = "No check applies: the fit is exact, or its family lacks a mean, variance and cdf."
        return Checks(tuple(notes or [none]), table)
    cells = {
        "Test": table.test,
        "Statistic": table.statistic.map(significant),
        "df": ["" if np.isnan(df) else f"{df:g}" for df in table.df],
        "p-value": table.p_value.map(p_text),
        "": np.where(table.p_value < level, "doubtful", "ok"),
    }
    lines = [
        *(
            f"{str(name)[0].upper() + str(name)[1:] if not str(name).startswith('k of') else name}. {reading}"
            for name, reading in table.reading.items()
        ),
        *notes,
        f"Each is read at p < {level}. With many rows, even a harmless departure shows: see plot('diagnostics').",
    ]
    return Checks((pd.DataFrame(cells), *(f"\n{textwrap.fill(line, 100)}" for line in lines)), table)
